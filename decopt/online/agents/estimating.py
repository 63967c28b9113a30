"""The bases of the agents that rely on a class, and of those that explore around an estimate."""

import math
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from decopt.classes.adapter import decision_set
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask, Seed
from decopt.core.display import Rows
from decopt.core.errors import InputError, warn
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.core.names import Names, as_names, listing
from decopt.online.agents.base import Agent, Gamma
from decopt.online.agents.certificate import Ledger, RegretCertificate
from decopt.online.estimators.base import Estimator, EstimatorBase, RuledOut, declared_estimator
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.summary import MeanRewards
from decopt.online.estimators.weights import ExponentialWeights
from decopt.online.fit.extents import misfit_of
from decopt.online.fit.misfit import FEW, Misfit
from decopt.online.fit.unrelated import chances_of_best
from decopt.online.setting import floored
from decopt.online.state import State
from decopt.online.totals import Repeated


class Refutable(Agent):
    """An agent that relies on a class, and so tests whether any of its models fits.

    If none does, it hands over to Thompson sampling on unrelated decisions, with all its data.
    """

    #: Whether a refutation is also told as a warning, once.
    warns = True
    #: The least probability of each available decision.
    floor = 0.0
    #: The estimator, as it declares itself.
    _learner: EstimatorBase | None = None
    _misfit: Misfit | None = None
    _told = False

    @property
    def refuted(self) -> bool:
        """Whether the outcomes so far fit no model of the class. No certificate then has a bound.

        Where the noise or its scale is known, a right class is ever refuted with a chance of at
        most 0.001.
        """
        return self._refutation() is not None

    @property
    def handed_over(self) -> bool:
        """Whether the class is refuted, and the agent now plays by the rewards alone.

        That needs outcomes which show the rewards of decisions that recur, under a fixed truth.
        """
        misfit = self._misfit
        return bool(misfit and misfit.reason and misfit.hands_over and misfit.tally.sums)

    def state(self) -> dict[str, Any]:
        return super().state() | {"fit": None if self._misfit is None else self._misfit.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        if self._misfit is None:
            return
        if state.has("fit"):
            self._misfit.restore(state.part("fit"))
        for part in filter(state.has, ("estimator", "steps")):
            if state.part(part).has("misfit") and not self._misfit.rounds:
                self._misfit.migrate(state.part(part).part("misfit"))
        if self._shares_tally and not state.has("observed"):
            self._observed.recover()
        self._told = self._misfit.reason is not None

    def _watch(self, models: Any, changing: bool = False) -> None:
        """Start to test a class, or with none the estimator's. Under a discount the truth moves."""
        known, estimator = decision_set(models), self._learner
        if estimator is None:
            self._misfit = misfit_of(known, None, changing)
        elif estimator.discount == 1:
            known = known if known.has_models or estimator.weighed is None else estimator.weighed
            self._misfit = misfit_of(known, estimator.stated_sigma, changing)
        # These take no outcome that the class refuses, so the test can read the agent's own tally.
        checks = isinstance(estimator, (ExponentialWeights, ParticleFilter))
        if checks and (misfit := self._misfit) is not None and misfit.by_decision:
            misfit.tally, misfit.shared, self._shares_tally = self._observed.tally, True, True

    def _mean_rewards(self, context: Any) -> MeanRewards:
        if self._misfit is None or not self.refuted:
            return super()._mean_rewards(context)
        if self._known.contexts is None:  # Only a model tells of a context that is new.
            return self._unrelated(None) if context is None else super()._mean_rewards(context)
        by_cell = self.handed_over and not (self.contextual and context is None)
        found = self._misfit.unrelated(context) if by_cell else None
        return self._unrelated(context) if found is None else MeanRewards.gaussian(*found)

    def _untested(self, pulls: Ints) -> Mask:
        return (pulls < FEW) & (self._known.has_models and not self.refuted)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        try:
            super()._observe(decision, outcome, context)
        except RuledOut as error:
            self._refute_by(outcome, error)

    def _refute_by(self, outcome: Any, error: RuledOut) -> None:
        """Take an outcome that no model gives as a refutation. With no test of fit, refuse it."""
        if self._misfit is None:
            raise error
        self._misfit.refute(f"Every model that was left rules out the outcome {outcome!s:.60}.")

    def _learned_again(self, rows: list[Repeated]) -> None:
        if self._misfit is not None:
            self._misfit.take_again(rows)

    def _learned(self, rounds: Iterable[tuple[Any, Any, Any]]) -> None:
        if self._misfit and self._misfit.take(rounds) and self.warns and not self._told:
            self._told = True
            warn(
                f"{self._refutation()} No certificate holds, and the agent plays {self._sequel()}. "
                "Widen the class or, if the rewards drift, give a discount."
            )

    def _model_free(self, context: Any, available: Mask | None) -> Floats | None:
        """Return this round's ``p`` if the agent has handed over."""
        if self._misfit is None or not (self._misfit.reason and self.handed_over):
            return None
        if (posterior := self._misfit.unrelated(context)) is None:
            return None
        return floored(chances_of_best(posterior, available, self.rng), self.floor, available)

    def _refutation(self) -> str | None:
        """Say why the class is refuted, if it is."""
        reason = None if self._misfit is None else self._misfit.reason
        return reason and f"The outcomes fit no model of the class. {reason}"

    def _sequel(self) -> str:
        """Say how the agent plays, now that its class is refuted."""
        if self.handed_over:
            return "by Thompson sampling on unrelated decisions, with all the data"
        return "on by the class, as no model-free agent can use these data"

    def _rows(self) -> Rows:
        reason = self._refutation()
        rows = [("refuted", reason), ("now plays", self._sequel())] if reason else []
        return [*super()._rows(), *rows]


class EstimatingAgent(Refutable):
    """An agent that pays ``gamma`` for information around an estimate, and keeps the account."""

    #: The ``c`` in ``dec ~ c / gamma``, and the default gamma over ``sqrt(c rounds / error)``.
    _rate: float
    _gamma_factor: float
    _learner: EstimatorBase

    def __init__(
        self,
        decision_names: Names,
        estimator: Any,
        divergence: str,
        *,
        models: ModelClass | None = None,
        rounds: int | None,
        gamma: Gamma,
        delta: float | None = None,
        rng: Seed,
    ) -> None:
        super().__init__(decision_names, rounds, rng)
        self.estimator, self.divergence = estimator, divergence
        self._learner = learner = declared_estimator(estimator, models)
        if (theirs := learner.decision_names) and decision_names:
            _check_same_decisions(theirs, decision_names)
        elif learner is not estimator:
            learner.decision_names = decision_names
        ours = 0 if models is None else len(models.model_names)
        if ours and learner.member_count not in (0, ours):
            raise InputError(
                f"estimator weighs {learner.member_count} models, but the class has {ours}. Build "
                "it on the same class."
            )
        self.gamma = gamma if gamma is None or callable(gamma) else _checked(gamma, "gamma")
        self.delta = None if delta is None else as_number(delta, "delta", high=1.0, strict=True)
        if delta is not None and not learner.has_confidence_set:
            raise InputError(
                "delta needs a finite class and an estimator with active(delta), such as "
                "ExponentialWeights. Leave it out."
            )
        self._ledger = Ledger()

    def certificate(self, delta: float = 0.05) -> RegretCertificate:
        """Bound the regret so far, but for a chance of ``delta``.

        The agent's own ``delta``, the chance that its confidence set loses the truth, is added.

        Examples
        --------
        >>> from decopt import FiniteClass
        >>> from decopt.online import E2D
        >>> E2D(FiniteClass.bernoulli([[1, 0], [0, 1]]), delta=0.1).certificate(0.01).delta
        0.11
        """
        delta = as_number(delta, "delta", high=1.0, strict=True)
        # Penalties take half of delta: by Ville's inequality the truth's weight stays high.
        share = delta / 2 if self._ledger.tau_sum else delta
        same = self._learner.divergence in (None, self.divergence)
        proved = self._learner.guarantee(share)
        proved = proved if same else proved._replace(error=math.inf)
        lost = self.delta if self._learner.has_confidence_set else None
        trusted = "the truth is one model of the class"
        if self.delta and not (proved.error < math.inf and self._ledger.on_time):
            trusted += ", and the confidence set never lost it"
        # Summed in decimals, 0.01 and 0.1 make the 0.11 that a certificate should print.
        total = float(sum(Decimal(repr(chance)) for chance in (delta, lost or 0.0, proved.risk)))
        found = self._ledger.certificate(proved, min(total, 1.0), trusted)
        if reason := self._refutation():
            void: dict[str, Any] = dict.fromkeys(("bound", "estimation_error"), math.inf)
            void |= {"refuted": True, "handed_over": self.handed_over, "assumptions": ()}
            return replace(found, notes=(reason, f"The agent plays {self._sequel()}."), **void)
        return found if self._misfit is None else replace(found, untested=self._misfit.untested())

    def options(self) -> dict[str, Any]:
        return super().options() | {"gamma": self.gamma, "estimator": self.estimator}

    def state(self) -> dict[str, Any]:
        return super().state() | {"ledger": dict(vars(self._ledger))}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._ledger.restore(state.part("ledger"))

    def _model_free(self, context: Any, available: Mask | None) -> Floats | None:
        if (p := super()._model_free(context, available)) is not None:
            self._ledger.add(math.inf, 0.0, self.updates == self.played)  # No DEC covers it.
        return p

    def _next_gamma(self) -> float:
        if callable(self.gamma):
            return _checked(self.gamma(self.played + 1), f"gamma({self.played + 1})")
        return self._default_gamma() if self.gamma is None else self.gamma

    def _default_gamma(self) -> float:
        error = self._learner.typical_error(rounds := self._planned())
        return self._gamma_factor * math.sqrt(self._rate * rounds / error)

    def _rows(self) -> Rows:
        return [("estimator", type(self.estimator).__name__), *super()._rows()]


def estimator_for(
    models: ModelClass,
    estimator: Estimator | None,
    divergence: str,
    sigma: float | None = None,
    discount: float = 1.0,
) -> Estimator:
    """Check an estimator, or build the one that the class declares."""
    if estimator is not None:
        if sigma is not None or discount != 1:
            raise InputError(
                "sigma and discount are for the default estimator, and estimator was given. Give "
                "them to the estimator."
            )
        return estimator
    if models.is_finite:
        unknown = sigma is None and not models.has_likelihood and models.hellinger_constant is None
        scale = "estimate" if unknown else sigma
        return ExponentialWeights(models, divergence=divergence, sigma=scale, discount=discount)
    if models.coordinates:
        return ParticleFilter(models, divergence=divergence, sigma=sigma, discount=discount)
    if models.default_estimator is None:
        raise InputError(
            "estimator is None, but least squares gives means, and this class's reference is "
            "more than those. Give an estimator whose predict() returns one."
        )
    return LeastSquares(models, sigma=sigma, discount=discount)


def _check_same_decisions(theirs: Names, ours: Names) -> None:
    """Refuse an estimator whose decisions differ, unless one side has positions for names."""
    if tuple(theirs) == tuple(ours):
        return
    unnamed = tuple(as_names(None, len(ours), "decisions"))
    if len(theirs) != len(ours) or unnamed not in (tuple(theirs), tuple(ours)):
        raise InputError(
            f"estimator was built for the decisions {listing(theirs)}, but the agent has "
            f"{listing(ours)}. Build both on the same ones, in the same order."
        )


def _checked(gamma: Any, argument: str) -> float:
    return as_number(gamma, argument, high=MAX_MAGNITUDE)
