"""Waiting times."""

from typing import Any

import numpy as np

from decopt.core.arrays import EPS, Floats
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.noise.base import Noise
from decopt.noise.divergences import hellinger_terms, kl_terms


class Exponential(Noise):
    """Exponential outcomes, given by their means and not by their rates.

    Examples
    --------
    >>> round(float(Exponential().hellinger(1.0, 4.0)), 6)
    0.4
    """

    kind = "exponential"
    mean_range = (1e-150, MAX_MAGNITUDE)
    rounding = 8 * EPS

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        return 2 * hellinger_terms(first, second, np.subtract(first, second)) / (first + second)

    def kl(self, first: Floats, second: Floats) -> Floats:
        return kl_terms(second, first, np.subtract(second, first)) / second

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        return np.asarray(-outcome / means - np.log(means))

    def sample(self, mean: Any, rng: "np.random.Generator") -> float:
        return float(rng.exponential(mean))

    def cdf(self, means: Floats, outcome: Floats) -> Floats:
        return -np.expm1(-np.maximum(outcome, 0.0) / means)

    def variance(self, means: Floats) -> Floats:
        return np.square(means)

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return 1 / (weights @ (1 / means))

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def check_outcome(self, outcome: Any) -> float:
        return as_number(outcome, "outcome", high=MAX_MAGNITUDE)
