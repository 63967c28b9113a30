"""Estimation-to-Decisions: estimate the model, solve the DEC there, and play its minimiser."""

import math
from typing import Any, Literal

import numpy as np

from decopt.classes.adapter import declared, divergence_of
from decopt.classes.base import AtContext, ModelClass
from decopt.coefficients.constrained import constrained_dec
from decopt.core.arrays import Mask, Seed
from decopt.core.display import DIVERGENCES, Rows
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed
from decopt.core.names import Names
from decopt.core.references import Weighted, is_member
from decopt.online.agents.base import Gamma
from decopt.online.agents.estimating import EstimatingAgent, estimator_for
from decopt.online.agents.schedule import dec_unit, linear_prices, schedule_of
from decopt.online.agents.steps import InformedStepper, SolvedStep, Stepper, class_at, names_at
from decopt.online.choice import Choice
from decopt.online.estimators.base import Belief, Estimator, declared_estimator
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.setting import as_floor
from decopt.online.state import State, stored_as

#: Under a discount, gamma is set for a run of this many times the rounds that are remembered.
_MEMORIES = 4.0


@stored_as("E2D")
class E2D(EstimatingAgent):
    """Each round, plays the ``p`` that attains the DEC at the estimator's reference.

    By default, on a finite class, the adversary pays ``tau log(max w / w_M)`` to use a model of
    weight ``w_M``, so that little is spent on models that the data has all but ruled out.

    Parameters
    ----------
    models
        Any model class that ``dec`` takes. It says what ``act`` takes as a context: a position
        for ``FiniteClass.contextual``, and for a ``LinearClass`` the round's own (decisions, d)
        features or its own feedback graph. A contextual ``ParametricClass`` takes what its
        function does.
    rounds
        The planned length of the run, from which gamma is chosen. Playing on past it is fine.
    gamma
        A number, or a function of the round, counted from 1: the agent then plays the plain
        DEC's minimiser. By default it is a multiple of ``sqrt(c rounds / Est)``, which balances
        the bound ``c rounds / gamma + gamma Est``. ``"anytime"`` is Anytime-E2D's choice: in
        round t, the gamma that minimises ``dec + gamma Est / t``.
    divergence, solver, tolerance
        As in ``dec``. If a bracket does not close, the best ``p`` found is played.
    estimator
        An :class:`Estimator`, which the agent goes on to update. The default is exponential
        weights for a finite class, a ``ParticleFilter`` for a parametric class or a game, and least
        squares otherwise. Against particles, a step is not proved for the whole class.
    delta
        A chance such as 0.05. The adversary may then use only the members of a confidence set,
        which holds the truth in every round with probability ``1 - delta``.
    floor
        The least probability of each available decision.
    discount
        For drifting rewards: the default estimator remembers about ``1 / (1 - discount)`` rounds.
    sigma
        The noise's sub-Gaussian scale, for a class that has means alone. By default it is
        estimated, and the certificate then has no bound.
    allowed
        A rule such as ``no_skipping``. ``allowed(pulls, totals)`` marks the decisions that may be
        played, given the outcomes that have come, and the DEC is solved among those.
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
        gamma: Gamma | Literal["anytime"] = None,
        divergence: str | None = None,
        estimator: Estimator | None = None,
        delta: float | None = None,
        solver: str = "auto",
        tolerance: float | None = None,
        floor: float = 0.0,
        discount: float = 1.0,
        sigma: float | None = None,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        known = declared(models)
        if divergence is None and estimator is not None:
            divergence = declared_estimator(estimator).divergence
        divergence = divergence_of(known, divergence)
        self.models, self._class, self.contextual = models, known, known.needs_context
        self.floor = as_floor(
            floor, known.contexts.actions if known.contexts else len(known.decision_names)
        )
        super().__init__(
            models.decision_names,
            estimator_for(known, estimator, divergence, sigma, discount),
            divergence,
            models=known,
            rounds=rounds,
            gamma=None if gamma == "anytime" else gamma,
            delta=delta,
            rng=rng,
        )
        self._watch(known)
        if allowed is not None and not (known.is_finite or known.is_linear or known.coordinates):
            raise InputError(
                f"allowed bars decisions, and the program of a {known.label} cannot. Use a finite, "
                "linear or parametric class, or ThompsonSampling."
            )
        if delta is not None and not known.can_mask:
            raise InputError(f"delta masks members, and a {known.label} cannot. Leave it out.")
        #: The class in a round with no context, and the last step there with all available.
        self._plain = AtContext(known, known.decision_names, known.dimension)
        self._last: SolvedStep | None = None
        self._stepper = Stepper(divergence, solver, tolerance, self.floor)
        #: With no gamma, the adversary pays for evidence: by the weights, or in the data's norm.
        self._schedule = schedule_of(known, self._learner, divergence) if gamma is None else None
        self._informed: InformedStepper | None = None
        if gamma is None and known.is_linear and isinstance(self.estimator, LeastSquares):
            self._informed = InformedStepper(self._stepper, self.estimator, len(self._plain.names))
        self._unit = dec_unit(known, divergence)
        #: For Anytime-E2D, the gamma last found and the round that it serves until.
        self._anytime = (0.0, 0) if gamma == "anytime" else None

    def schedule(self, round: int) -> tuple[float, float]:
        """Return the default's gamma and tau in a round with no context.

        :meta private:
        """
        if self._schedule is None:
            raise InputError("This agent does not weigh the evidence, so it has no schedule.")
        return self._schedule.at(self._horizon(round), self._plain.dimension)

    def options(self) -> dict[str, Any]:
        own: dict[str, Any] = {"models": self.models, "delta": self.delta, "floor": self.floor}
        if self._anytime is not None:
            own["gamma"] = "anytime"
        own |= {"solver": self._stepper.solver, "tolerance": self._stepper.tolerance}
        return super().options() | own | {"divergence": self.divergence}

    def state(self) -> dict[str, Any]:
        steps = {} if self._informed is None else self._informed.state()
        return super().state() | {"steps": steps, "anytime": self._anytime}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._informed is not None:
            self._informed.restore(state.part("steps"))
        if self._anytime is not None and state.has("anytime"):
            gamma, until = state.value("anytime", (list, tuple))
            self._anytime = float(gamma), int(until)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        at = self._plain if context is None else class_at(self._class, context, self._learner)
        if self.floor:
            as_floor(self.floor, len(at.names) if available is None else int(available.sum()))
        if (p := self._model_free(at.context, available)) is not None:
            return self._choose(p, at.names, context=at.context, gamma=0.0, dec=math.inf)
        belief = self._learner.belief(at.shown, self.delta)
        step = self._step(at, belief, available)
        # A step against a sample bounds nothing about the rest of the class.
        upper = step.upper if belief.sample is None else math.inf
        self._ledger.add(upper, step.gamma, self.updates == self.played, step.closed, step.tau)
        return self._choose(
            step.p,
            step.decisions or at.names,
            step.policies,
            context=at.context,
            gamma=step.gamma,
            reference=step.reference,
            kept=step.kept,
            penalties=step.penalties,
            dec=step.upper,
            dec_lower=step.lower,
        )

    def _step(self, at: AtContext, belief: Belief, available: Mask | None) -> SolvedStep:
        """Solve this round's step, unless the last one still serves."""
        round, usual = self.played + 1, at is self._plain and available is None
        if (informed := self._informed) is not None:
            means = np.asarray(belief.reference)
            if usual and round < informed.expiry:
                return informed.scored(means)
            gamma, tau = linear_prices(self._horizon(round), self.estimator.sigma, means)
            return informed.solve(at, means, available, gamma, tau, round)
        if self._schedule is not None:
            gamma, tau = self._schedule.at(self._horizon(round), at.dimension, belief)
        elif type(self.gamma) is float:
            gamma, tau = self.gamma, 0.0
        else:
            gamma, tau = self._plain_gamma(at, belief, round), 0.0
        last = self._last if usual else None
        if (
            last is not None
            and last.reference is belief.reference  # As once the estimate has settled.
            and (last.gamma, last.tau) == (gamma, tau)
            and (isinstance(last.reference, Weighted) or is_member(last.reference))  # Immutable.
            and (last.kept is belief.kept or np.array_equal(last.kept, belief.kept))  # type: ignore[arg-type]
            # The certificate allows stale penalties, but they would keep it exploring.
            and (not tau or last.p.item(last.p.argmax()) == 1)
        ):
            return last
        step = self._stepper.solve(at, belief, available, gamma, tau)
        self._last = step if usual else None
        return step

    def _plain_gamma(self, at: AtContext, belief: Belief, round: int) -> float:
        """Return gamma, where the adversary pays for no evidence."""
        if self._anytime is None:
            self._rate = self._unit * at.dimension / 4
            return self._next_gamma()
        if round > self._anytime[1]:  # It is sought anew as t grows by an eighth.
            self._anytime = self._anytime_gamma(at, belief, round), round + round // 8
        return self._anytime[0]

    def _anytime_gamma(self, at: AtContext, belief: Belief, round: int) -> float:
        """Return the gamma of the average-constrained DEC, at a squared radius of ``Est / t``."""
        radius = math.sqrt(self._learner.typical_error(round) / round)
        models = at.models if at.columns is None else self._class
        result = constrained_dec(
            models if belief.sample is None else belief.sample,
            radius,
            reference=belief.reference,
            divergence=self.divergence,
            kind="average",
            tolerance=0.01 * radius * math.sqrt(self._unit * at.dimension),  # About 1% of it.
        )
        return float(result.gamma or 0.0)

    def _horizon(self, round: int) -> float:
        """Return the length of run that the schedule is set for."""
        if self.rounds is not None and round <= self.rounds:
            horizon = self.rounds
        else:
            horizon = 4 * self._planned(round) + 100
        discount = self._learner.discount
        return horizon if discount == 1 else min(horizon, _MEMORIES / (1 - discount))

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        if context is not None and self._class.feedback.graph is not None:
            context = None  # The outcome shows which nodes were seen.
        super()._observe(decision, outcome, context)

    def _check_contexts(self, contexts: list[Any]) -> None:
        super()._check_contexts(contexts)
        for context in contexts if self._class.is_linear else ():
            if context is not None:
                class_at(self._class, context, self._learner)

    def _forget(self) -> None:
        self._last, self._stepper.warm = None, (None, None)

    def _names_at(self, context: Any) -> Names:
        return self.decision_names if context is None else names_at(self._class, context)

    def _check_context(self) -> None:
        """Leave it to the class."""

    def _rows(self) -> Rows:
        return [("divergence", DIVERGENCES[self.divergence]), *super()._rows()]
