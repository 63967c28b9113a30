"""Estimation-to-Decisions: estimate the model, solve the DEC there, and play its minimiser."""

import math
from typing import Any, Literal

from decopt.classes.adapter import declared, divergence_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.linear.model_class import LinearClass
from decopt.classes.mdp.model_class import MDPClass
from decopt.coefficients.constrained import constrained_dec
from decopt.core.arrays import Mask, Seed
from decopt.core.display import DIVERGENCES, Rows
from decopt.core.errors import InputError
from decopt.core.names import Names
from decopt.online.agents.base import Gamma
from decopt.online.agents.linear_steps import InformedSteps, LinearSteps
from decopt.online.agents.schedule import Schedule, dec_unit, linear_prices
from decopt.online.agents.steps import CellSteps, ParticleSteps, Round, Steps
from decopt.online.choice import Choice
from decopt.online.estimators.base import EstimatingAgent, Estimator, abilities, estimator_for
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.weights import ExponentialWeights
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
        features or its own feedback graph.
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
    confidence
        A level such as 0.95. The adversary may then use only the members of a confidence set,
        which holds the truth in every round with that probability.
    floor
        The least probability of each available decision.
    discount
        For drifting rewards: the default estimator remembers about ``1 / (1 - discount)`` rounds.
    sigma
        The noise's sub-Gaussian scale, for a class that has means alone. By default it is
        estimated, and the certificate then has no bound.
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
        confidence: float | None = None,
        solver: str = "auto",
        tolerance: float | None = None,
        floor: float = 0.0,
        discount: float = 1.0,
        sigma: float | None = None,
        rng: Seed = None,
    ) -> None:
        known = declared(models)
        if divergence is None and estimator is not None:
            divergence = abilities(estimator).divergence
        divergence = divergence_of(known, divergence)
        self.models = models
        self.floor = as_floor(
            floor, known.contexts.actions if known.contexts else len(known.decision_names)
        )
        super().__init__(
            models.decision_names,
            estimator_for(known, estimator, divergence, sigma, discount),
            divergence,
            rounds=rounds,
            gamma=None if gamma == "anytime" else gamma,
            confidence=confidence,
            rng=rng,
        )
        self._watch(known)
        can_mask = known.is_finite and known.can_mask
        self._masks = can_mask and self._abilities.masks
        if confidence is not None and not can_mask:
            raise InputError(f"confidence masks members, and a {known.label} cannot. Leave it out.")
        kind: type[Steps] = Steps
        if isinstance(self.estimator, ParticleFilter):
            kind = ParticleSteps
        elif isinstance(known, LinearClass):
            informed = gamma is None and isinstance(self.estimator, LeastSquares)
            kind = InformedSteps if informed else LinearSteps
        elif isinstance(known, FiniteClass) and known.contexts is not None:
            kind = CellSteps
        options = {"divergence": divergence, "solver": solver, "tolerance": tolerance}
        self._steps = kind(models, self.estimator, self.floor, **options)
        self._schedule = None
        weighs = gamma is None and isinstance(self.estimator, ExponentialWeights)
        built_in = isinstance(known, (FiniteClass, MDPClass))
        if weighs and built_in and self._steps.takes_rules(self.estimator.predict()):
            self._schedule = Schedule(known, self.estimator, divergence)
        elif gamma is None and kind is ParticleSteps:
            first = ParticleFilter(**self.estimator.options()).table
            self._schedule = Schedule(first, self.estimator, divergence)
        self._unit = dec_unit(known, divergence)
        #: For Anytime-E2D, the gamma last found and the round that it serves until.
        self._anytime = (0.0, 0) if gamma == "anytime" else None

    def schedule(self, round: int) -> tuple[float, float]:
        """Return the default's gamma and tau in a round with no context.

        :meta private:
        """
        if self._schedule is None:
            raise InputError("This agent does not weigh the evidence, so it has no schedule.")
        return self._schedule.at(self._horizon(round), self._steps.plain.dimension)

    def options(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "models": self.models,
            "confidence": self.confidence,
            "floor": self.floor,
        }
        if self._anytime is not None:
            own["gamma"] = "anytime"
        return super().options() | own | self._steps.options

    def state(self) -> dict[str, Any]:
        return super().state() | {"steps": self._steps.state(), "anytime": self._anytime}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._steps.restore(state.part("steps"))
        if self._anytime is not None and state.has("anytime"):
            gamma, until = state.value("anytime", (list, tuple))
            self._anytime = float(gamma), int(until)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        at = self._steps.plain if context is None else self._steps.read(context)
        if self.floor:
            as_floor(self.floor, len(at.names) if available is None else int(available.sum()))
        kept = self.estimator.active(self._delta) if self._masks else None
        step = self._steps.step(at, available, kept, self._prices, self.played + 1)
        # A step against particles bounds nothing about the rest of the class.
        upper = math.inf if type(self._steps) is ParticleSteps else step.upper
        self._enter(upper, step.gamma, step.converged, self._steps.tau)
        return self._choose(
            step.p,
            step.decisions,
            step.policies,
            context=at.context,
            gamma=step.gamma,
            reference=step.reference,
            kept=step.kept,
            penalties=step.penalties,
            dec=step.upper,
            dec_lower=step.lower,
        )

    def _prices(self, at: Round) -> tuple[float, float]:
        """Return this round's gamma and tau."""
        if self._schedule is not None:
            return self._schedule.at(self._horizon(self.played + 1), at.dimension)
        if isinstance(self._steps, InformedSteps):
            return linear_prices(self._horizon(self.played + 1), self.estimator.sigma)
        if self._anytime is not None:
            if (round := self.played + 1) > self._anytime[
                1
            ]:  # Sought anew as t grows by an eighth.
                self._anytime = self._anytime_gamma(at, round), round + round // 8
            return self._anytime[0], 0.0
        self._rate = self._unit * at.dimension / 4
        return self._next_gamma(), 0.0

    def _anytime_gamma(self, at: Round, round: int) -> float:
        """Return the gamma of the average-constrained DEC, at a squared radius of ``Est / t``."""
        radius = math.sqrt(self._typical_error(round) / round)
        result = constrained_dec(
            at.solver.models if at.columns is None else self.models,
            radius,
            reference=self.estimator.predict(at.shown),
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
        discount = self.estimator.discount
        return horizon if discount == 1 else min(horizon, _MEMORIES / (1 - discount))

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self._steps.learn(decision, outcome, context)

    def _forget(self) -> None:
        self._steps.forget()

    def _names_at(self, context: Any) -> Names:
        return self.decision_names if context is None else self._steps.names_at(context)

    def _check_context(self) -> None:
        """Leave it to the class."""

    def _rows(self) -> Rows:
        return [("divergence", DIVERGENCES[self.divergence]), *super()._rows()]
