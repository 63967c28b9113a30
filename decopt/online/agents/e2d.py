"""Estimation-to-Decisions: estimate the model, solve the DEC there, and play its minimiser."""

import math
from typing import Any

import numpy as np

from decopt.arrays import EPS, Mask, Seed
from decopt.coefficients.offset import StepSolver
from decopt.display import DIVERGENCES, Rows
from decopt.errors import AccuracyError, InputError
from decopt.models.adapter import declared, finite_table
from decopt.models.finite.model_class import FiniteClass
from decopt.models.mdp.model_class import MDPClass
from decopt.models.protocol import Declared, Finite, ModelClass
from decopt.online.agents.base import Choice, Gamma
from decopt.online.estimators.base import EstimatingAgent, Estimator, abilities, estimator_for
from decopt.references import Reference, Weighted, is_member
from decopt.results import DecResult


class E2D(EstimatingAgent):
    """Each round, plays the ``p`` that attains the DEC at the estimator's reference.

    Parameters
    ----------
    models
        Any model class that ``dec`` takes.
    rounds
        The planned length of the run, from which gamma is chosen. Playing on past it is fine.
    gamma
        A number, or a function of the round, counted from 1. By default it is a small multiple
        of ``sqrt(c rounds / Est)``, which balances the bound ``c rounds / gamma + gamma Est``.
        With no ``rounds`` either, the round itself stands in.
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

    _gamma_factor = 4.0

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
        known = declared(models)
        if divergence is None and estimator is not None:
            divergence = abilities(estimator).divergence
        self._solver = StepSolver(models, divergence=divergence, solver=solver, tolerance=tolerance)
        divergence = self._solver.divergence
        super().__init__(
            models.decision_names,
            estimator_for(known, estimator, divergence),
            divergence,
            rounds=rounds,
            gamma=gamma,
            confidence=confidence,
            rng=rng,
        )
        self.models = models
        self._rate = _dec_rate(known, divergence)
        self._price = _price(known, self.estimator, divergence) if gamma is None else None
        self._step: DecResult | None = None
        can_mask = isinstance(known, Finite) and known.can_mask
        self._masks = can_mask and self._abilities.masks
        if confidence is not None and not can_mask:
            raise InputError(f"confidence masks members, and a {known.label} cannot. Leave it out.")

    def options(self) -> dict[str, Any]:
        step: dict[str, Any] = {"solver": self._solver.solver, "tolerance": self._solver.tolerance}
        own = {"models": self.models, "divergence": self.divergence, "confidence": self.confidence}
        return super().options() | own | step

    def _forget(self) -> None:
        step: dict[str, Any] = {"solver": self._solver.solver, "tolerance": self._solver.tolerance}
        self._solver, self._step = StepSolver(self.models, divergence=self.divergence, **step), None

    def _act(self, context: Any, available: Mask | None) -> Choice:
        """Solve this round's DEC and draw a decision.

        If the bracket does not close, the best ``p`` found is played, and the certificate counts
        the miss.
        """
        if available is not None:
            raise InputError("E2D plays every decision; leave available out.")
        active = self.estimator.active(self._delta) if self._masks else None
        reference = self.estimator.predict(None)
        if reference is None:
            raise InputError("The estimator's predict() returned None; return a reference.")
        gamma = self._next_gamma()
        self._step = step = self._solve(gamma, reference, active)
        self._enter(step.upper, gamma, step.converged)
        return self._choose(
            step.p,
            step.decisions,
            step.policies,
            gamma=gamma,
            reference=step.reference,
            active=step.active,
            dec=step.upper,
            dec_lower=step.lower,
        )

    def _solve(self, gamma: float, reference: Reference, active: Mask | None) -> DecResult:
        """Solve a step, unless it is the last one again, as it is once the estimate settles."""
        last = self._step
        if (
            last is not None
            and last.reference is reference
            and last.gamma == gamma
            and (isinstance(reference, Weighted) or is_member(reference))  # Others can change.
            and (last.active is active or np.array_equal(last.active, active))  # type: ignore[arg-type]
        ):
            return last
        try:
            return self._solver.solve(gamma, reference=reference, active=active)
        except AccuracyError as error:
            if not isinstance(error.result, DecResult):
                raise
            return error.result

    def _default_gamma(self) -> float:
        """Start at what information is worth, and grow as one member takes the weight.

        A small gamma keeps exploring for models that are all but ruled out, and a large one
        overpays for the first bits. The floor and the ceiling keep the regret's rate.
        """
        ceiling = super()._default_gamma()
        if self._price is None:
            return ceiling
        floor = ceiling / 2 * math.sqrt((self.played + 1) / self._planned())
        weights = self.estimator.weights
        others = max(1 - weights.item(weights.argmax()), EPS)
        return min(max(self._price / (2 * others), floor), ceiling)

    def _rows(self) -> Rows:
        return [("divergence", DIVERGENCES[self.divergence]), *super()._rows()]


def _price(models: Declared, estimator: Any, divergence: str) -> float | None:
    """Return Thompson sampling's regret per unit of divergence at the start, given a table."""
    built_in = isinstance(models, (FiniteClass, MDPClass))
    if not (abilities(estimator).weighs and built_in and models.decision_names):
        return None
    table, weights = finite_table(models, "E2D"), estimator.weights
    p = np.bincount(table.means.argmax(axis=1), weights, len(table.decision_names))
    with np.errstate(invalid="ignore"):  # KL may be infinite.
        information = float(weights @ table.divergences(estimator.predict(None), divergence) @ p)
    return float(weights @ table.gaps @ p) / information if information > 0 else None


def _dec_rate(models: Declared, divergence: str) -> float:
    """Return the ``c`` in ``dec ~ c / gamma``: a quarter of the class's smallest dimension."""
    unit = 1.0 if divergence == "squared" else models.hellinger_constant or 1.0
    return unit * models.dimension / 4
