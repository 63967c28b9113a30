"""What an estimator offers, and the base of the agents that explore around one."""

import math
from typing import Any, Protocol

from decopt.arrays import Seed
from decopt.display import Rows
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_number
from decopt.names import Names
from decopt.online.agents.base import Agent, Choice, Gamma
from decopt.online.agents.certificate import Ledger, RegretCertificate
from decopt.online.estimators.regression import LeastSquares
from decopt.online.estimators.weights import ExponentialWeights
from decopt.references import Reference

_NOT_BY_MEANS = ("categorical", "contextual")


class Estimator(Protocol):
    """An online estimate of the true model. Two methods are all that an agent needs.

    Four more members are used if they are there. ``divergence`` names what its error is measured
    in. ``typical_error(rounds)`` is the summed error to tune gamma for. ``error_bound(delta)``
    bounds that sum, and completes the regret certificate. ``active(delta)`` marks the members of
    a confidence set.
    """

    def predict(self, context: Any = None) -> Reference:
        """Return the mean reward of each decision, or for E2D any reference of the class."""

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn from one outcome. Raise on an invalid one before changing anything."""


class EstimatingAgent(Agent):
    """An agent that pays ``gamma`` for information around an estimate, and keeps the account."""

    #: The ``c`` in ``dec ~ c / gamma``, and the default gamma over ``sqrt(c rounds / error)``.
    _rate: float
    _boldness: float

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
        self.estimator = estimator
        self.divergence = divergence
        self.gamma = gamma if gamma is None or callable(gamma) else _checked(gamma, "gamma")
        self._delta: float | None = None
        if confidence is not None:
            self._delta = 1 - as_number(confidence, "confidence", high=1.0, strict=True)
            if not hasattr(estimator, "active"):
                raise InputError(
                    "confidence needs a finite class and an estimator with active(delta), such "
                    "as ExponentialWeights. Leave it out."
                )
        self._ledger = Ledger()

    def certificate(self, delta: float = 0.05) -> RegretCertificate:
        """Bound the regret so far, with probability ``1 - delta``.

        With ``confidence``, the chance that the set loses the truth is added to ``delta``.
        """
        delta = as_number(delta, "delta", high=1.0, strict=True)
        same = getattr(self.estimator, "divergence", self.divergence) == self.divergence
        bounded = same and hasattr(self.estimator, "error_bound")
        error = float(self.estimator.error_bound(delta)) if bounded else math.inf
        return self._ledger.certificate(error, min(delta + (self._delta or 0.0), 1.0))

    def _next_gamma(self) -> float:
        if callable(self.gamma):
            return _checked(self.gamma(self.played + 1), f"gamma({self.played + 1})")
        return self._default_gamma() if self.gamma is None else self.gamma

    def _default_gamma(self) -> float:
        rounds = self._planned()
        if hasattr(self.estimator, "typical_error"):
            error = as_number(self.estimator.typical_error(rounds), "typical_error", strict=True)
        else:  # Take it to do as well as an average for each decision.
            error = len(self.decision_names) * math.log1p(rounds)
        return self._boldness * math.sqrt(self._rate * rounds / error)

    def _learn(self, choice: Choice, outcome: Any) -> None:
        decision = choice.decision if choice.policy is None else choice.policy
        self.estimator.update(decision, outcome, choice.context)

    def _rows(self) -> Rows:
        return [("estimator", type(self.estimator).__name__), *super()._rows()]


def estimator_for(models: Any, estimator: Estimator | None, divergence: str) -> Estimator:
    """Check an estimator, or choose one by what the class offers."""
    if estimator is None:
        if hasattr(models, "model_names"):
            return ExponentialWeights(models, divergence=divergence)
        if hasattr(models, "members") and models.members.noise.kind in _NOT_BY_MEANS:
            raise InputError(
                "estimator is None, but least squares gives means, and this hull's reference "
                "is more than those. Give an estimator whose predict() returns one."
            )
        return LeastSquares(models)
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("predict", "update")
    ):
        remedy = "give an object with predict(context) and update(decision, outcome, context)."
        if hasattr(estimator, "partial_fit"):
            remedy = "wrap it as SklearnRegressor(models, regressor)."
        raise InputError(f"estimator is {estimator!r}; {remedy}")
    ours = getattr(models, "model_names", ())
    theirs = getattr(getattr(estimator, "models", None), "model_names", ())
    if len(ours) and len(theirs) not in (0, len(ours)):
        raise InputError(
            f"estimator weighs {len(theirs)} models, but the class has {len(ours)}. Build it on "
            "the same class."
        )
    return estimator


def _checked(gamma: Any, argument: str) -> float:
    return as_number(gamma, argument, high=MAX_MAGNITUDE)
