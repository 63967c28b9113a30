"""Counts and waiting times: the noises whose formulas ``Arms`` lays out as they stand."""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import EPS, Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_count, as_number
from decopt.noise.base import Noise
from decopt.noise.divergences import hellinger_terms, kl_terms, times_log

#: Up to this many trials, the chances of all outcomes are listed, and lose nothing to underflow.
MAX_LISTED_TRIALS = 256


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


class Binomial(Noise):
    """The number of successes in ``trials`` trials. A mean is ``trials`` times the chance of one.

    Parameters
    ----------
    trials
        From 1 to 10^12. Up to 256, mixtures have Hellinger and KL too.

    Examples
    --------
    >>> Binomial(2).probabilities(np.array([1.0])).tolist()
    [[0.25, 0.5, 0.25]]
    """

    kind = "binomial"

    def __init__(self, trials: int | None = None) -> None:
        if trials is None:
            raise InputError(
                "Binomial noise needs its number of trials. Give noise=Binomial(trials) (on the "
                "command line, give --trials)."
            )
        self.trials = as_count(trials, "trials", high=10**12)
        self.mean_range = (0.0, float(self.trials))
        self.rounding = 16 * EPS
        if self.trials <= MAX_LISTED_TRIALS:
            self.probabilities = self._probabilities
            self.rounding += 2 * self.trials * EPS

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        one_trial = np.minimum(self._terms(hellinger_terms, first, second) / self.trials, 2.0)
        with np.errstate(divide="ignore"):
            return np.asarray(-2 * np.expm1(self.trials * np.log1p(-one_trial / 2)))

    def kl(self, first: Floats, second: Floats) -> Floats:
        return self._terms(kl_terms, first, second)

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        trials, failures = self.trials, self.trials - outcome
        ways = math.lgamma(trials + 1) - math.lgamma(outcome + 1) - math.lgamma(failures + 1)
        successes = times_log(outcome, means / trials)
        return ways + successes + times_log(failures, (trials - means) / trials)

    def sample(self, mean: Any, rng: "np.random.Generator") -> int:
        return int(rng.binomial(self.trials, mean / self.trials))

    def variance(self, means: Floats) -> Floats:
        return means * (self.trials - means) / self.trials

    def scale(self, means: Floats) -> float:
        return math.sqrt(self.trials) / 2

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        log_odds = weights @ (np.log(means) - np.log(self.trials - means))
        return np.asarray(self.trials / (1 + np.exp(-log_odds)))

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind, "trials": self.trials}

    def check_outcome(self, outcome: Any) -> float:
        return float(as_count(outcome, "outcome", low=0, high=self.trials))

    def _probabilities(self, means: Floats) -> Floats:
        trials, counts = self.trials, np.arange(self.trials + 1)
        ways = np.array([float(math.comb(trials, count)) for count in range(trials + 1)])
        success, failure = means[..., None] / trials, (trials - means[..., None]) / trials
        return np.asarray(ways * success**counts * failure ** (trials - counts))

    def _terms(self, terms: Any, first: Floats, second: Floats) -> Floats:
        apart = np.subtract(first, second)
        failures = terms(self.trials - first, self.trials - second, -apart)
        return np.asarray(terms(first, second, apart) + failures)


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
