"""Rewards that are not what a decision shows."""

from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.names import Names
from decopt.noise.distributions import Cells, Distributions, Model


class SeparateRewards(Distributions):
    """A decision shows an outcome of ``shown``, and pays a mean reward that is never seen.

    Every divergence, squared error too, is that of the outcomes. A model's ``parameters`` are its
    model in ``shown``. One that the user spelled out has no rewards, and NaN stands for them.
    """

    sees_rewards = compares_means = False

    def __init__(self, shown: Distributions, rewards: Floats) -> None:
        super().__init__(rewards)
        self.shown = shown = shown.unpaid()
        self.kind, self.noise = f"{shown.kind}, with separate rewards", shown.noise
        self.divergence_names, self.mixes = shown.divergence_names, shown.mixes
        self.has_likelihood, self.is_binary = shown.has_likelihood, shown.is_binary
        self.reference_layout = shown.reference_layout
        self.rounding, self.probability_error = shown.rounding, shown.probability_error
        self.largest_squared_error = shown.largest_squared_error

    @property
    def hellinger_constant(self) -> float | None:
        return self.shown.hellinger_constant

    @property
    def scale(self) -> float | None:
        return self.shown.scale

    def take(self, rows: Ints) -> Self:
        return type(self)(self.shown.take(rows), self.means[rows])

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), self.shown.member(index))

    def outside(self, reference: Any, decision_names: Names) -> Model:
        shown = self.shown.outside(reference, decision_names)
        return Model(np.full(len(decision_names), np.nan), shown)

    def mix(self, weights: Floats) -> Model:
        return self.averaged_means(weights)._replace(parameters=self.shown.mix(weights))

    def with_rewards(self, model: Model) -> Model:
        if np.isnan(model.means[0]):
            raise InputError(
                "This needs the model's own mean rewards, but it was given by its outcomes alone, "
                "and this class's rewards are separate. Give a member or a Mixture."
            )
        return model

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        return self.shown.distances(model.parameters, divergence, reverse)

    def squared_errors(self, model: Model) -> Floats:
        return self.shown.squared_errors(model.parameters)

    def drift(self, model: Model, divergence: str) -> float:
        return self.shown.drift(model.parameters, divergence)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self.shown.log_likelihood(decision, outcome)

    def square_loss(self, decision: int, outcome: Any) -> Floats:
        return self.shown.square_loss(decision, outcome)

    def reward(self, decision: int, outcome: Any) -> float:
        raise unseen_rewards()

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Any:
        return self.shown.sample(model.parameters, decision, rng)

    def observed_means(self) -> Floats:
        return self.shown.observed_means()

    def outcome_probabilities(self) -> Floats | None:
        return self.shown.outcome_probabilities()

    def chances_below(self, edges: Floats) -> Floats | None:
        return self.shown.chances_below(edges)

    def probabilities_of(self, model: Model) -> Floats | None:
        return self.shown.probabilities_of(model.parameters)

    def geometric_mean(self, weights: Floats) -> Floats | None:
        return self.shown.geometric_mean(weights)

    def cells(self, divergence: str) -> Cells:
        return self.shown.cells(divergence)

    def cell_model(self, model: Model, divergence: str) -> Model:
        return self.shown.cell_model(model.parameters, divergence)


def unseen_rewards() -> InputError:
    """Explain why what learns from rewards cannot serve a class that hides them."""
    return InputError(
        "This needs the reward of each outcome, but the class was given rewards=, which an "
        "outcome does not tell. E2D and Thompson sampling learn from the outcomes alone."
    )
