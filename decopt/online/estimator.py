"""What an estimator offers, and which one a class gets by default."""

import math
from typing import Any, Protocol

from decopt.errors import InputError
from decopt.online.weights import ExponentialWeights
from decopt.references import Reference


class Estimator(Protocol):
    """An online estimate of the true model. Two methods are all that an agent needs.

    Three more are used if they are there. ``typical_error(rounds)`` is the summed divergence from
    the truth to tune gamma for. ``error_bound(delta)`` bounds that sum, and completes the regret
    certificate. ``active(delta)`` marks the members of a confidence set.
    """

    def predict(self, context: Any = None) -> Reference:
        """Return the mean reward of each decision, or for E2D any reference of the class."""

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        """Learn from one outcome. Raise on an invalid one before changing anything."""


def estimator_for(models: Any, estimator: Estimator | None, divergence: str) -> Estimator:
    """Check an estimator, or choose one by what the class offers."""
    if estimator is None:
        return ExponentialWeights(models, divergence=divergence)
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("predict", "update")
    ):
        remedy = "give an object with predict(context) and update(decision, outcome, context)."
        if hasattr(estimator, "partial_fit"):
            remedy = "wrap it as SklearnRegressor(models, regressor)."
        raise InputError(f"estimator is {estimator!r}; {remedy}")
    return estimator


def typical_error(estimator: Any, rounds: int, decisions: int) -> float:
    """Ask an estimator for its summed error. One that does not say is taken to average by arm."""
    if hasattr(estimator, "typical_error"):
        return float(estimator.typical_error(rounds))
    return decisions * math.log1p(rounds)
