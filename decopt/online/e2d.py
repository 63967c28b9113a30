"""Estimation-to-Decisions: estimate the model, solve the DEC there, and play its minimiser."""

import inspect
import math
from typing import Any

from decopt.arrays import Seed
from decopt.coefficients.offset import StepSolver
from decopt.display import DIVERGENCES, Rows
from decopt.errors import AccuracyError, InputError
from decopt.inputs import as_number
from decopt.models.protocol import ModelClass
from decopt.online.agent import Agent, Choice, Gamma, as_gamma, gamma_at, hellinger_constant
from decopt.online.certificate import Ledger, RegretCertificate
from decopt.online.estimator import Estimator, estimator_for, typical_error

_BOLDNESS = 1.0


class E2D(Agent):
    """Each round, plays the ``p`` that attains the DEC at the estimator's reference.

    Parameters
    ----------
    models
        Any model class that ``dec`` takes.
    rounds
        The planned length of the run, from which gamma is chosen. Playing on past it is fine.
    gamma
        A number, or a function of the round, counted from 1. With neither ``gamma`` nor
        ``rounds``, gamma grows as the root of the round.
    divergence, solver, tolerance
        As in ``dec``.
    estimator
        An :class:`Estimator`, which the agent goes on to update. The default is exponential
        weights for a finite class, and least squares otherwise.
    confidence
        A level such as 0.95. The adversary may then use only the members of a confidence set,
        which holds the truth in every round with that probability.
    rng
        A seed or a generator.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> agent = E2D(FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]]), rounds=100, rng=0)
    >>> choice = agent.act()
    >>> choice.p.round(6)
    array([0.5, 0.5])
    >>> agent.update(choice, 1)
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        rounds: int | None = None,
        gamma: Gamma = None,
        divergence: str | None = None,
        estimator: Estimator | None = None,
        confidence: float | None = None,
        solver: str = "auto",
        tolerance: float | None = None,
        rng: Seed = None,
    ) -> None:
        if divergence is None:
            divergence = getattr(estimator, "divergence", None)
        self._solver = StepSolver(models, divergence=divergence, solver=solver, tolerance=tolerance)
        super().__init__(models.decision_names, rounds, rng)
        self.models = models
        self.divergence = self._solver.divergence
        self.gamma = as_gamma(gamma)
        self.estimator: Any = estimator_for(models, estimator, self.divergence)
        self._masks = hasattr(self.estimator, "active") and (
            "active" in inspect.signature(models.program).parameters
        )
        self._delta = None
        if confidence is not None:
            self._delta = 1 - as_number(confidence, "confidence", high=1.0, strict=True)
            if not self._masks:
                raise InputError(
                    "confidence needs a finite class that can mask its members, and an estimator "
                    "with active(delta), such as ExponentialWeights. Leave it out."
                )
        self._rate = _dec_rate(models, self.divergence)
        self._ledger = Ledger()

    def act(self) -> Choice:
        """Solve this round's DEC and draw a decision.

        If the bracket does not close, the best ``p`` found is played, and the certificate counts
        the miss.
        """
        gamma = gamma_at(self.gamma, self.played, self._default_gamma)
        active = self.estimator.active(self._delta) if self._masks else None
        reference = self.estimator.predict(None)
        if reference is None:
            raise InputError("The estimator's predict() returned None; return a reference.")
        try:
            step = self._solver.solve(gamma, reference=reference, active=active)
        except AccuracyError as error:
            if error.result is None:
                raise
            step = error.result
        self._ledger.add(step.upper, gamma, step.converged, self.updates)
        return self._choose(
            step.p,
            step.decisions,
            step.policies,
            gamma=gamma,
            reference=step.reference,
            active=active,
            dec=step.upper,
            dec_lower=step.lower,
        )

    def certificate(self, delta: float = 0.05) -> RegretCertificate:
        """Bound the regret so far, with probability ``1 - delta``.

        With ``confidence``, the chance that the set loses the truth is added to ``delta``.
        """
        delta = as_number(delta, "delta", high=1.0, strict=True)
        same = getattr(self.estimator, "divergence", self.divergence) == self.divergence
        bounded = same and hasattr(self.estimator, "error_bound")
        error = float(self.estimator.error_bound(delta)) if bounded else math.inf
        return self._ledger.certificate(error, min(delta + (self._delta or 0.0), 1.0))

    def _learn(self, choice: Choice, outcome: Any) -> None:
        decision = choice.decision if choice.policy is None else choice.policy
        self.estimator.update(decision, outcome, None)

    def _default_gamma(self) -> float:
        rounds = self._planned()
        error = typical_error(self.estimator, rounds, len(self.decision_names))
        return _BOLDNESS * math.sqrt(self._rate * rounds / error)

    def _rows(self) -> Rows:
        return [
            ("divergence", DIVERGENCES[self.divergence]),
            ("estimator", type(self.estimator).__name__),
            *super()._rows(),
        ]


def _dec_rate(models: Any, divergence: str) -> float:
    """Return the ``c`` in ``dec ~ c / gamma``: a quarter of the class's smallest dimension."""
    sizes = [len(models.decision_names)]
    if hasattr(models, "model_names"):
        sizes.append(len(models.model_names))
    if hasattr(models, "features"):
        sizes.append(models.features.shape[1])
    unit = 1.0 if divergence == "squared" else hellinger_constant(models) or 1.0
    return unit * min(sizes) / 4
