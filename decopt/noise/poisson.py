"""Counts with no upper limit."""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import EPS, Floats
from decopt.core.inputs import as_count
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
        from scipy.special import ndtr, pdtr

        count = np.floor(np.maximum(outcome, 0.0))
        # Past a mean of 1e5, pdtr cuts a series short in the upper tail, and errs by up to 2e-6.
        # Temme's expansion of the incomplete gamma function is right to rounding there.
        with np.errstate(all="ignore"):
            excess = count - means + 1
            exponent = kl_terms(count + 1, means, excess)
            score = np.sign(excess) * np.sqrt(2 * exponent)
            eta = np.clip(-score / np.sqrt(count + 1), -1.0, 1.0)
            series = np.polyval([1 / 864, -2 / 135, 1 / 12, -1 / 3], eta)
            series -= (1 / 540 + eta / 288) / (count + 1)
            large = ndtr(score) + series * np.exp(-exponent) / np.sqrt(2 * np.pi * (count + 1))
        is_large = (means > 1e5) & (exponent < 100)
        return np.where(outcome < 0, 0.0, np.where(is_large, large, pdtr(count, means)))

    def variance(self, means: Floats) -> Floats:
        return means

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return np.asarray(np.exp(weights @ np.log(means)))

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def check_outcome(self, outcome: Any) -> float:
        return float(as_count(outcome, "outcome", low=0))
