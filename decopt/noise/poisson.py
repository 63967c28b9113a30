"""Counts with no upper limit."""

import math
from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.inputs import as_count
from decopt.noise.base import Noise
from decopt.noise.divergences import hellinger_terms, kl_terms, times_log


class Poisson(Noise):
    """Poisson counts, with means from 0 to 1e18.

    Examples
    --------
    >>> round(float(Poisson().kl(2.0, 3.0)), 6)
    0.18907
    """

    kind = "poisson"
    mean_range = (0.0, 1e18)
    rounding = 8 * EPS

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        return -2 * np.expm1(-hellinger_terms(first, second, np.subtract(first, second)) / 2)

    def kl(self, first: Floats, second: Floats) -> Floats:
        return kl_terms(first, second, np.subtract(first, second))

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        return times_log(outcome, means) - means - math.lgamma(outcome + 1)

    def sample(self, mean: Any, rng: "np.random.Generator") -> int:
        return int(rng.poisson(mean))

    def cdf(self, means: Floats, outcome: Floats) -> Floats:
        from scipy.special import pdtr

        return np.where(outcome < 0, 0.0, pdtr(np.floor(np.maximum(outcome, 0.0)), means))

    def variance(self, means: Floats) -> Floats:
        return means

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return np.asarray(np.exp(weights @ np.log(means)))

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def check_outcome(self, outcome: Any) -> float:
        return float(as_count(outcome, "outcome", low=0))
