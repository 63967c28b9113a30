"""What an estimator offers an agent: a ``Belief`` each round, and a bound on its own error."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from decopt.classes.adapter import reference_of
from decopt.classes.base import ModelClass
from decopt.coefficients.offset import as_mask
from decopt.core.arrays import Floats, Mask
from decopt.core.errors import InputError
from decopt.core.inputs import as_number
from decopt.core.names import Names
from decopt.core.references import Reference, ReferenceLike
from decopt.online.estimators.summary import MeanRewards
from decopt.online.totals import Repeated


class Estimator(Protocol):
    """An online estimate of the true model. Two methods are all that an agent needs.

    Four more members are used if they are there. ``divergence`` names what its error is measured
    in. ``typical_error(rounds)`` is the summed error to tune gamma for. ``error_bound(delta)``
    bounds that sum, and completes the regret certificate. ``active(delta)`` marks the members of
    a confidence set.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online import E2D, ExponentialWeights
    >>> models = FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]])
    >>> agent = E2D(models, estimator=ExponentialWeights(models, prior=[0.9, 0.1]))
    """

    def predict(self, context: Any = None) -> ReferenceLike:
        """Return each decision's mean reward at a context, or for E2D any reference."""

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn what a decision, given by position, showed. Raise before changing anything."""


class RuledOut(InputError):
    """An outcome that the noise allows, and that no model which is weighed could have given."""


class Belief(NamedTuple):
    """What is believed of the true model in one round. All of it is checked already."""

    reference: Reference
    #: The confidence set: the members that may still be the truth. ``None`` stands for all.
    kept: Mask | None = None
    #: The log of each member's weight over the largest, if the members are weighed.
    log_weights: Floats | None = None
    #: The members that stand in for an infinite class, if it is a sample that is weighed.
    sample: ModelClass | None = None


class ErrorBound(NamedTuple):
    """What an estimator adds to a regret certificate."""

    #: A bound on ``sum_t p_t.D(truth, reference_t)``, and what to say if it is infinite.
    error: float = math.inf
    obstacle: str = "This estimator gives no bound on its error in this divergence."
    #: A bound on the log of the largest weight over the truth's.
    surprise: float = math.inf
    assumptions: tuple[str, ...] = ()
    #: The chance of failure that comes on top of delta.
    risk: float = 0.0


class EstimatorBase(ABC):
    """An estimator that declares what it can do. Agents see estimators through this alone."""

    #: What its error is measured in, and the decisions that it was built for, if it says.
    divergence: str | None = None
    decision_names: Names = ()
    #: Each outcome multiplies the weight of all earlier ones by this.
    discount = 1.0
    #: The noise's scale that it assumes, if that was given. A test of fit then assumes it too.
    stated_sigma: float | None = None
    #: The class whose members it weighs, and how many they are, if it weighs any.
    weighed: ModelClass | None = None
    member_count = 0
    #: Whether ``active`` gives a confidence set.
    has_confidence_set = False
    #: Whether it has ``update_again``.
    takes_repeats = False

    @abstractmethod
    def predict(self, context: Any = None) -> ReferenceLike:
        """Estimate the model, at a context if there is one."""

    @abstractmethod
    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn from one outcome, or refuse it before anything changes."""

    def belief(self, context: Any, delta: float | None) -> Belief:
        """Return the estimate, with whatever else narrows the adversary's choice.

        :meta private:
        """
        return Belief(self.predict(context))

    def mean_rewards(self, context: Any, blind: bool) -> MeanRewards | None:
        """Return the posterior, if it has one. ``blind`` says that a context was left out.

        :meta private:
        """
        return None

    def update_again(self, rows: list[Repeated]) -> None:
        """Learn from many more of some outcomes that it has taken, with no context or discount.

        :meta private:
        """
        raise NotImplementedError

    def accepts(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> bool:
        """Tell, without learning, whether ``update`` is sure to take all these rounds.

        :meta private:
        """
        return False

    def active(self, delta: float | None = None) -> Mask | None:
        """Mark the members of a confidence set. ``None`` stands for all."""
        return None

    def typical_error(self, rounds: int) -> float:
        """Return the summed error to tune gamma for: by default, that of an average a decision."""
        return len(self.decision_names) * math.log1p(rounds)

    def error_bound(self, delta: float) -> float:
        """Bound the summed error with probability ``1 - delta``, or return infinity."""
        return math.inf

    def guarantee(self, delta: float) -> ErrorBound:
        """Return that bound, with what it rests on.

        :meta private:
        """
        return ErrorBound(float(self.error_bound(delta)))


def declared_estimator(estimator: Any, models: ModelClass | None = None) -> EstimatorBase:
    """Return an estimator as it is, wrap one that inherits nothing, and refuse what is none."""
    if isinstance(estimator, EstimatorBase):
        return estimator
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("predict", "update")
    ):
        remedy = "give an object with predict(context) and update(decision, outcome, context)."
        if hasattr(estimator, "partial_fit"):
            remedy = "wrap it as SklearnRegressor(models, regressor)."
        raise InputError(f"estimator is {estimator!r}; {remedy}")
    return _OwnEstimator(estimator, models)


class _OwnEstimator(EstimatorBase):
    """A user's estimator of ``models``. It is looked at once, and all that it gives is checked."""

    def __init__(self, given: Any, models: ModelClass | None) -> None:
        self._given, self._models = given, models
        self.divergence = getattr(given, "divergence", None)
        self.decision_names = tuple(getattr(given, "decision_names", None) or ())
        self.member_count = len(getattr(getattr(given, "models", None), "model_names", ()))
        self.has_confidence_set = hasattr(given, "active")
        self._tunes, self._bounds = hasattr(given, "typical_error"), hasattr(given, "error_bound")

    def predict(self, context: Any = None) -> ReferenceLike:
        return self._given.predict(context)

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        self._given.update(decision, outcome, context)

    def belief(self, context: Any, delta: float | None) -> Belief:
        models, kept = self._models, None
        if models is not None and models.can_mask and (kept := self.active(delta)) is not None:
            kept = as_mask(kept, "kept", "model", len(models.model_names))
        if (reference := self.predict(context)) is None:
            raise InputError("The estimator's predict() returned None; return a reference.")
        return Belief(reference_of(models, reference), kept)

    def active(self, delta: float | None = None) -> Mask | None:
        return self._given.active(delta) if self.has_confidence_set else None

    def typical_error(self, rounds: int) -> float:
        if self._tunes:
            return as_number(self._given.typical_error(rounds), "typical_error", strict=True)
        return super().typical_error(rounds)

    def error_bound(self, delta: float) -> float:
        return self._given.error_bound(delta) if self._bounds else math.inf
