"""Finitely many outcomes, each with its reward."""

from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats, Ints, sum_error
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_distributions, as_shaped, check_size
from decopt.core.names import Names
from decopt.noise.arms import Arms
from decopt.noise.base import MeansAlone
from decopt.noise.distributions import Cells, Distributions, Model, Tabulating
from decopt.noise.divergences import geometric_mean, summed_terms, times_log


class Categorical(Tabulating):
    """Outcomes 0, 1, ..., K - 1. In place of a mean stand their K probabilities.

    Examples
    --------
    >>> float(Categorical().hellinger(np.array([1.0, 0, 0]), np.array([0, 0.5, 0.5])).round(9))
    2.0
    """

    kind = "categorical"
    layout = ("outcomes",)

    def hellinger(self, first: Floats, second: Floats) -> Floats:
        return summed_terms("hellinger", first, second)

    def kl(self, first: Floats, second: Floats) -> Floats:
        return summed_terms("kl", first, second)

    def log_likelihood(self, means: Floats, outcome: float) -> Floats:
        index = as_count(outcome, "outcome", low=0, high=means.shape[-1] - 1)
        return times_log(1.0, means[..., index])

    def sample(self, mean: Any, rng: "np.random.Generator") -> int:
        return int(rng.choice(len(mean), p=mean))

    def probabilities(self, means: Floats) -> Floats:
        return means

    def geometric_mean(self, means: Floats, weights: Floats) -> Floats:
        return geometric_mean(means, weights)

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def tabulate(self, means: Floats) -> "Lotteries":
        return Lotteries(means, np.broadcast_to(np.arange(1.0 * means.shape[2]), means.shape[1:]))


class Lotteries(Distributions):
    """Outcomes drawn by ``probabilities[M, a]`` and paying ``rewards[a]``.

    A model's ``parameters`` are its (decisions, outcomes) probabilities.
    """

    noise: Categorical = Categorical()
    kind, mixes = noise.kind, True
    reference_layout = ("decisions", "outcomes")

    def __init__(self, probabilities: Floats, rewards: Floats) -> None:
        super().__init__(np.einsum("mak,ak->ma", probabilities, rewards))
        self.probabilities = probabilities
        self.rewards = rewards
        self.probability_error = sum_error(rewards.shape[1])
        self.rounding = 4 * self.probability_error
        self._largest_reward = float(np.abs(rewards).max())
        self.mean_error = self.probability_error * self._largest_reward

    @property
    def hellinger_constant(self) -> float:
        return float(np.ptp(self.rewards, axis=1).max()) ** 2

    def take(self, rows: Ints) -> Self:
        return type(self)(self.probabilities[rows], self.rewards)

    def member(self, index: int) -> Model:
        return self._model(self.probabilities[index], 0.0)

    def outside(self, reference: Any, decision_names: Names) -> Model:
        layout = self.reference_layout
        if (shape := as_shaped(reference, "reference", layout).shape) != self.rewards.shape:
            raise InputError(
                f"reference has shape {shape}; a categorical class takes probabilities of shape "
                f"(decisions, outcomes), here {self.rewards.shape}."
            )
        axes = [("decision", decision_names)]
        return self._model(as_distributions(reference, "reference", layout, axes), 0.0)

    def mix(self, weights: Floats) -> Model:
        return self._model(np.tensordot(weights, self.probabilities, 1), sum_error(len(weights)))

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self.noise.log_likelihood(self.probabilities[:, decision], outcome)

    def reward(self, decision: int, outcome: Any) -> float:
        return float(self.rewards[decision, self._index(outcome)])

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> int:
        return self.noise.sample(model.parameters[decision], rng)

    def outcome_probabilities(self) -> Floats:
        return self.probabilities

    def probabilities_of(self, model: Model) -> Floats:
        return np.asarray(model.parameters)

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        return summed_terms(divergence, self.probabilities, model.parameters, reverse)

    def geometric_mean(self, weights: Floats) -> Floats:
        used = np.flatnonzero(weights)
        return geometric_mean(self.probabilities[used], weights[used])

    def unpaid(self) -> "Symbols":
        return Symbols(self.probabilities, self.rewards)

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind, "probabilities": self.probabilities, "rewards": self.rewards}

    def _model(self, probabilities: Floats, error: float) -> Model:
        error += self.probability_error
        means = np.einsum("ak,ak->a", probabilities, self.rewards)
        return Model(means, probabilities, error * self._largest_reward, error)

    def _index(self, outcome: Any) -> int:
        return as_count(outcome, "outcome", low=0, high=self.rewards.shape[1] - 1)


class Symbols(Lotteries):
    """Outcomes that pay nothing, and so have no order: squared error compares their chances."""

    compares_means = False
    # Each of the two is sum (P - Q)^2 between two certain outcomes. As no difference of chances
    # exceeds the total variation, that sum is at most twice its square, and so twice H2.
    hellinger_constant = largest_squared_error = 2.0

    def squared_errors(self, model: Model) -> Floats:
        return np.asarray(np.square(self.probabilities - model.parameters).sum(axis=-1))

    def drift(self, model: Model, divergence: str) -> float:
        return super().drift(model, "hellinger")

    def square_loss(self, decision: int, outcome: Any) -> Floats:
        seen = np.arange(self.rewards.shape[1]) == self._index(outcome)
        return np.asarray(np.square(self.probabilities[:, decision] - seen).sum(axis=-1))

    def observed_means(self) -> Floats:
        return self.probabilities

    def cells(self, divergence: str) -> Cells:
        if divergence != "squared":
            return super().cells(divergence)
        count, decisions, outcomes = self.probabilities.shape
        check_size((decisions * outcomes, decisions), "The table of outcomes by decisions")
        chances = Arms(MeansAlone(), self.probabilities.reshape(count, -1))
        chances.mean_error = self.probability_error
        return Cells(chances, np.eye(decisions).repeat(outcomes, axis=0), decisions * outcomes)

    def cell_model(self, model: Model, divergence: str) -> Model:
        if divergence != "squared":
            return model
        return Model(model.parameters.ravel(), None, model.probability_error)
