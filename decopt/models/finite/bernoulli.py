"""Rewards of 0 or 1."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats, frozen
from decopt.errors import InputError
from decopt.inputs import Axes, refuse_where
from decopt.models.finite.members import Model, Noise, sum_error
from decopt.names import Names
from decopt.noise.divergences import kl_terms

#: Above this mean, a difference of means is taken between the chances of failure.
_NEAR_ONE = 0.75


class Bernoulli(Noise):
    """Bernoulli rewards. A model's ``parameters`` are its chances of failure.

    Those are kept apart from the means because, for a mixture near 1, ``1 - mean`` has no digits.
    """

    kind = "bernoulli"
    divergence_names = ("squared", "hellinger", "kl")
    rounding = 4 * EPS

    @cached_property
    def _failures(self) -> Floats:
        return 1 - self.means

    @cached_property
    def _roots(self) -> Floats:
        """The (outcomes, decisions, models) roots of the chances."""
        roots = np.stack([1 - self.means.T, self.means.T])
        return np.sqrt(roots, out=roots)

    @cached_property
    def _logs(self) -> Floats:
        """The (outcomes, decisions, models) log-likelihoods."""
        logs = np.stack([1 - self.means.T, self.means.T])
        with np.errstate(divide="ignore"):
            return frozen(np.log(logs, out=logs))

    @property
    def hellinger_constant(self) -> float:
        return 1.0

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), 1 - self.means[index])

    def outside(self, reference: Any, decision_names: Names) -> Model:
        means = super().outside(reference, decision_names).means
        check_means(means, "reference", [("decision", decision_names)])
        return Model(means, 1 - means)

    def mix(self, weights: Floats) -> Model:
        error = sum_error(len(weights) + 2)
        means = np.minimum(weights.dot(self.means), 1.0)
        return Model(means, weights.dot(self._failures), error, 2 * error)

    def hellinger_from_mixture(self, weights: Floats) -> Floats:
        """Return the (decisions, models) distances from a mixture, mixing in the same pass."""
        table: Floats = _kernels().from_mixture(self._roots, weights)
        return table

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        reward = int(self.reward(decision, outcome))
        logs: Floats = self._logs[reward, decision]
        return logs

    def reward(self, decision: int, outcome: Any) -> float:
        if not isinstance(outcome, (int, float, np.generic)) or outcome not in (0, 1):
            raise InputError(f"outcome is {outcome!r}; a Bernoulli reward is 0 or 1.")
        return float(outcome)

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> int:
        return int(rng.random() < model.means[decision])

    def outcome_probabilities(self) -> Floats:
        return np.stack([self._failures, self.means], axis=-1)

    def _distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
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
    from decopt.solvers.finite import hellinger

    return hellinger


def check_means(means: Floats, argument: str, axes: Axes) -> None:
    """Refuse means outside [0, 1]."""
    if means.min() < 0 or means.max() > 1:
        remedy = "Bernoulli means lie in [0, 1]. Use Gaussian noise for unbounded rewards."
        refuse_where((means < 0) | (means > 1), means, argument, remedy, axes)
