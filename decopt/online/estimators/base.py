"""What an estimator offers, and the base of the agents that explore around one."""

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from decopt.classes.base import ModelClass
from decopt.core.arrays import Seed
from decopt.core.display import Rows
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.core.names import Names, as_names, listing
from decopt.core.references import Reference
from decopt.online.agents.base import Gamma
from decopt.online.agents.certificate import Ledger, RegretCertificate
from decopt.online.agents.refutable import Refutable
from decopt.online.estimators.least_squares import LeastSquares
from decopt.online.estimators.particles import ParticleFilter
from decopt.online.estimators.weights import SETTLING_RISK, ExponentialWeights
from decopt.online.state import State


class Estimator(Protocol):
    """An online estimate of the true model. Two methods are all that an agent needs.

    Four more members are used if they are there. ``divergence`` names what its error is measured
    in. ``typical_error(rounds)`` is the summed error to tune gamma for. ``error_bound(delta)``
    bounds that sum, and completes the regret certificate. ``active(delta)`` marks the members of
    a confidence set.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online import E2D
    >>> models = FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]])
    >>> agent = E2D(models, estimator=ExponentialWeights(models, prior=[0.9, 0.1]))
    """

    def predict(self, context: Any = None) -> Reference:
        """Estimate the model.

        Parameters
        ----------
        context
            The round's context, or ``None``.

        Returns
        -------
        Reference
            The mean reward of each decision, or for E2D any reference of the class.
        """

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn from one outcome. Raise on an invalid one before changing anything.

        Parameters
        ----------
        decision, outcome, context
            The position of what was played, what it showed, and the round's context or ``None``.
        """


class Abilities(NamedTuple):
    """Which of its optional members an estimator has."""

    divergence: str | None
    tunes: bool
    bounds: bool
    masks: bool
    weighs: bool
    #: How many members it weighs, or 0 if it does not say.
    members: int
    #: The decisions that it was built for, if it says.
    decision_names: Names | None


def abilities(estimator: object) -> Abilities:
    """Look at an estimator once, as it may be the user's own."""
    return Abilities(
        getattr(estimator, "divergence", None),
        tunes=hasattr(estimator, "typical_error"),
        bounds=hasattr(estimator, "error_bound"),
        masks=hasattr(estimator, "active"),
        weighs=hasattr(estimator, "prior") and hasattr(estimator, "weights"),
        members=len(getattr(getattr(estimator, "models", None), "model_names", ())),
        decision_names=getattr(estimator, "decision_names", None),
    )


class EstimatingAgent(Refutable):
    """An agent that pays ``gamma`` for information around an estimate, and keeps the account."""

    #: The ``c`` in ``dec ~ c / gamma``, and the default gamma over ``sqrt(c rounds / error)``.
    _rate: float
    _gamma_factor: float

    def __init__(
        self,
        decision_names: Names,
        estimator: Any,
        divergence: str,
        *,
        rounds: int | None,
        gamma: Gamma,
        confidence: float | None,
        rng: Seed,
    ) -> None:
        super().__init__(decision_names, rounds, rng)
        self.estimator, self._abilities = estimator, abilities(estimator)
        theirs = self._abilities.decision_names
        if theirs and decision_names and tuple(theirs) != tuple(decision_names):
            _check_same_decisions(theirs, decision_names)
        self.divergence = divergence
        self.gamma = gamma if gamma is None or callable(gamma) else _checked(gamma, "gamma")
        self.confidence = confidence
        self._delta: float | None = None
        if confidence is not None:
            self.confidence = as_number(confidence, "confidence", high=1.0, strict=True)
            self._delta = delta_of(self.confidence)
            if not self._abilities.masks:
                raise InputError(
                    "confidence needs a finite class and an estimator with active(delta), such "
                    "as ExponentialWeights. Leave it out."
                )
        self._ledger = Ledger()

    def certificate(self, delta: float = 0.05) -> RegretCertificate:
        """Bound the regret so far.

        Parameters
        ----------
        delta
            The chance that the bound may fail. With ``confidence``, the chance that the set loses
            the truth is added to it.

        Examples
        --------
        >>> from decopt import FiniteClass
        >>> from decopt.online import E2D
        >>> E2D(FiniteClass.bernoulli([[1, 0], [0, 1]]), confidence=0.9).certificate(0.01).delta
        0.11
        """
        delta = as_number(delta, "delta", high=1.0, strict=True)
        # Penalties take half of delta: by Ville's inequality the truth's weight stays high.
        share = delta / 2 if self._ledger.tau_sum else delta
        same = self._abilities.divergence in (None, self.divergence)
        bounded = same and self._abilities.bounds
        error = float(self.estimator.error_bound(share)) if bounded else math.inf
        chances, surprise = [delta, self._delta or 0.0], math.inf
        assumptions = ["the truth is one model of the class"]
        if self.confidence is not None and not (error < math.inf and self._ledger.on_time):
            assumptions[0] += ", and the confidence set never lost it"
        note = "This estimator gives no bound on its error in this divergence."
        if isinstance(weights := self.estimator, ExponentialWeights):
            surprise = weights.surprise - math.log(share)
            assumptions.append(weights.assumption)
            note = weights.obstacle or note
            chances.append(SETTLING_RISK if share**2 < SETTLING_RISK else 0.0)
        elif isinstance(weights, ParticleFilter):
            note = (
                "Steps against particles are not proved for the whole class, so there is no bound."
            )
        total = float(sum(Decimal(repr(chance)) for chance in chances))
        found = self._ledger.certificate(error, surprise, min(total, 1.0), tuple(assumptions), note)
        if reason := self._refutation():
            void: dict[str, Any] = dict.fromkeys(("bound", "estimation_error"), math.inf)
            return replace(found, refuted=True, assumptions=(), notes=(reason,), **void)
        return found if self._misfit is None else replace(found, untested=self._misfit.untested())

    def options(self) -> dict[str, Any]:
        return super().options() | {"gamma": self.gamma, "estimator": self.estimator}

    def state(self) -> dict[str, Any]:
        return super().state() | {"ledger": dict(vars(self._ledger))}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._ledger.restore(state.part("ledger"))

    def _enter(self, dec: float, gamma: float, closed: bool = True, tau: float = 0.0) -> None:
        """Enter this round's certified DEC in the certificate."""
        self._ledger.add(dec, gamma, closed, self.updates == self.played, tau)

    def _next_gamma(self) -> float:
        if callable(self.gamma):
            return _checked(self.gamma(self.played + 1), f"gamma({self.played + 1})")
        return self._default_gamma() if self.gamma is None else self.gamma

    def _default_gamma(self) -> float:
        rounds = self._planned()
        return self._gamma_factor * math.sqrt(self._rate * rounds / self._typical_error(rounds))

    def _typical_error(self, rounds: int) -> float:
        if self._abilities.tunes:
            return as_number(self.estimator.typical_error(rounds), "typical_error", strict=True)
        # Take it to do as well as an average for each decision.
        return len(self.decision_names) * math.log1p(rounds)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self.estimator.update(decision, outcome, context)

    def _rows(self) -> Rows:
        return [("estimator", type(self.estimator).__name__), *super()._rows()]


def delta_of(confidence: float) -> float:
    """Subtract a level from 1 in decimals, so that 0.95 gives 0.05 as a certificate prints it."""
    return float(1 - Decimal(repr(confidence)))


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
        theirs = abilities(checked_estimator(estimator)).members
        if models.is_finite and theirs not in (0, len(models.model_names)):
            raise InputError(
                f"estimator weighs {theirs} models, but the class has {len(models.model_names)}. "
                "Build it on the same class."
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
    return LeastSquares(models, ridge=None, sigma=sigma, discount=discount)


def checked_estimator(estimator: Estimator) -> Estimator:
    """Refuse what is no estimator."""
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("predict", "update")
    ):
        remedy = "give an object with predict(context) and update(decision, outcome, context)."
        if hasattr(estimator, "partial_fit"):
            remedy = "wrap it as SklearnRegressor(models, regressor)."
        raise InputError(f"estimator is {estimator!r}; {remedy}")
    return estimator


def _check_same_decisions(theirs: Names, ours: Names) -> None:
    """Refuse an estimator whose decisions differ, unless one side has positions for names."""
    unnamed = tuple(as_names(None, len(ours), "decisions"))
    if len(theirs) != len(ours) or unnamed not in (tuple(theirs), tuple(ours)):
        raise InputError(
            f"estimator was built for the decisions {listing(theirs)}, but the agent has "
            f"{listing(ours)}. Build both on the same ones, in the same order."
        )


def _checked(gamma: Any, argument: str) -> float:
    return as_number(gamma, argument, high=MAX_MAGNITUDE)
