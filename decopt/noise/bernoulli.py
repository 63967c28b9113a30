"""Rewards of 0 or 1."""

from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, frozen, sum_error
from decopt.core.errors import InputError
from decopt.core.names import Names
from decopt.noise.distributions import Distributions, Model, Tabulating, given_means
from decopt.noise.divergences import geometric_mean, hellinger_terms, kl_terms, times_log

#: Above this mean, a difference of means is taken between the chances of failure.
_NEAR_ONE = 0.75


class Bernoulli(Tabulating):
    """Outcomes of 0 or 1.

    Examples
    --------
    >>> round(float(Bernoulli().hellinger(0.0, 0.75)), 6)
    1.0
    """

    kind = "bernoulli"
    mean_range = (0.0, 1.0)
    rounding = 4 * EPS

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        apart = np.subtract(first, second)
        return hellinger_terms(first, second, apart) + hellinger_terms(1 - first, 1 - second, apart)

    def kl(self, first: Floats, second: Floats) -> Floats:
        apart = np.subtract(first, second)
        return kl_terms(first, second, apart) + kl_terms(1 - first, 1 - second, -apart)

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        return times_log(1.0, means if outcome else 1 - means)

    def sample(self, mean: Any, rng: "np.random.Generator") -> int:
        return int(rng.random() < mean)

    def probabilities(self, means: Floats) -> Floats:
        return np.stack([1 - means, means], axis=-1)

    def variance(self, means: Floats) -> Floats:
        return means * (1 - means)

    def scale(self, means: Floats) -> float:
        return 0.5

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return geometric_mean(self.probabilities(means), weights)[..., 1]

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def check_outcome(self, outcome: Any) -> float:
        if not isinstance(outcome, (int, float, np.generic)) or outcome not in (0, 1):
            raise InputError(f"outcome is {outcome!r}; a Bernoulli reward is 0 or 1.")
        return float(outcome)

    def tabulate(self, means: Floats) -> "Coins":
        return Coins(means if means.ndim == 2 else means.reshape(len(means), -1))


class Coins(Distributions):
    """Bernoulli rewards. A model's ``parameters`` are its chances of failure.

    Those are kept apart from the means because, for a mixture near 1, ``1 - mean`` has no digits.
    """

    noise: Bernoulli = Bernoulli()
    kind, rounding = noise.kind, noise.rounding
    mixes = is_binary = True
    hellinger_constant = 1.0

    @cached_property
    def _failures(self) -> Floats:
        return 1 - self.means

    @cached_property
    def _logs(self) -> Floats:
        """The (outcomes, decisions, models) log-likelihoods."""
        logs = np.stack([1 - self.means.T, self.means.T])
        with np.errstate(divide="ignore"):
            return frozen(np.log(logs, out=logs))

    def take(self, rows: Ints) -> Self:
        return type(self)(self.means[rows])

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), 1 - self.means[index])

    def outside(self, reference: Any, decision_names: Names) -> Model:
        means = given_means(self.noise, reference, decision_names)
        return Model(means, 1 - means)

    def mix(self, weights: Floats) -> Model:
        error = sum_error(len(weights) + 2)
        means = np.minimum(weights.dot(self.means), 1.0)
        return Model(means, weights.dot(self._failures), error, 2 * error)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        reward = int(self.noise.check_outcome(outcome))
        logs: Floats = self._logs[reward, decision]
        return logs

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> int:
        return int(rng.random() < model.means[decision])

    def outcome_probabilities(self) -> Floats:
        return np.stack([self._failures, self.means], axis=-1)

    def probabilities_of(self, model: Model) -> Floats:
        return np.stack([model.parameters, model.means], axis=-1)

    def geometric_mean(self, weights: Floats) -> Floats:
        used = np.flatnonzero(weights)
        return self.noise.geometric_mean(self.means[used], weights[used])

    def saved(self) -> dict[str, Any]:
        return {**self.noise.saved(), "means": self.means}

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        means, failures = model.means, model.parameters
        if divergence == "hellinger":
            table: Floats = _kernels().from_means(self.means.T, means, failures, _NEAR_ONE)
            return table.T
        apart = np.where(means > _NEAR_ONE, failures - self._failures, self.means - means)
        if reverse:
            return kl_terms(means, self.means, -apart) + kl_terms(failures, self._failures, apart)
        return kl_terms(self.means, means, apart) + kl_terms(self._failures, failures, -apart)


@cache
def _kernels() -> Any:
    """Load the kernels, and numba with them, at first use."""
    from decopt.numerics import hellinger

    return hellinger
