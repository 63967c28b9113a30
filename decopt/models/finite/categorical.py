"""Finitely many outcomes, each with its reward."""

from typing import Any, Self

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError
from decopt.inputs import as_count, as_distributions, as_shaped
from decopt.models.finite.members import Model, Noise, sum_error
from decopt.names import Names
from decopt.noise.divergences import TERMS


class Categorical(Noise):
    """Outcomes drawn by ``probabilities[M, a]`` and paying ``rewards[a]``.

    A model's ``parameters`` are its (decisions, outcomes) probabilities.
    """

    kind = "categorical"
    divergence_names = ("squared", "hellinger", "kl")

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
        layout = ("decisions", "outcomes")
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
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities[:, decision, self._index(outcome)])

    def reward(self, decision: int, outcome: Any) -> float:
        return float(self.rewards[decision, self._index(outcome)])

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> int:
        return int(rng.choice(self.rewards.shape[1], p=model.parameters[decision]))

    def outcome_probabilities(self) -> Floats:
        return self.probabilities

    def _distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        first, second = self.probabilities, model.parameters
        if reverse:
            first, second = second, first
        table: Floats = TERMS[divergence](first, second, first - second).sum(axis=-1)
        return table

    def _model(self, probabilities: Floats, error: float) -> Model:
        error += self.probability_error
        means = np.einsum("ak,ak->a", probabilities, self.rewards)
        return Model(means, probabilities, error * self._largest_reward, error)

    def _index(self, outcome: Any) -> int:
        return as_count(outcome, "outcome", low=0, high=self.rewards.shape[1] - 1)
