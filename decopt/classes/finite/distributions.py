"""Distributions that are built on others: with contexts, or with rewards that are not shown."""

from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats, Ints, sum_error
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_floats, check_size
from decopt.core.names import Names
from decopt.noise.distributions import Cells, Distributions, Model


class Contextual(Distributions):
    """A context is drawn, and the policy's action pays by the distributions ``by_cell``.

    Those have one column for each (context, action). Means and divergences are averaged over
    contexts, an outcome is ``(context, reward)``, and a model's ``parameters`` are the model of
    its cells.
    """

    kind = "contextual"
    compares_means = False
    reference_layout = ("contexts", "actions")

    def __init__(self, cells: Distributions, context_probabilities: Floats, policies: Ints) -> None:
        contexts = len(context_probabilities)
        self.by_cell = cells
        self.context_probabilities = context_probabilities
        self.policies = policies
        self.actions = cells.means.shape[1] // contexts
        self._columns = policies + self.actions * np.arange(contexts)
        super().__init__(self._average(cells.means))
        self.noise, self.divergence_names = cells.noise, cells.divergence_names
        self.has_likelihood, self.mixes = cells.has_likelihood, cells.mixes
        self.largest_squared_error = cells.largest_squared_error
        self.rounding = cells.rounding + sum_error(contexts)
        self.mean_error = sum_error(contexts) * cells.largest_mean

    @property
    def hellinger_constant(self) -> float | None:
        return self.by_cell.hellinger_constant

    @property
    def scale(self) -> float | None:
        return self.by_cell.scale

    def draw_context(self, rng: "np.random.Generator") -> int:
        """Draw the position of a context."""
        return int(rng.choice(len(self.context_probabilities), p=self.context_probabilities))

    def columns_at(self, context: Any) -> slice:
        """Check a context's position, and return the columns of ``by_cell`` that it has."""
        last = len(self.context_probabilities) - 1
        first = self.actions * as_count(context, "context", low=0, high=last)
        return slice(first, first + self.actions)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.by_cell.take(rows), self.context_probabilities, self.policies)

    def member(self, index: int) -> Model:
        return self._model(self.by_cell.member(index))

    def outside(self, reference: Any, decision_names: Names) -> Model:
        means = as_floats(reference, "reference", self.reference_layout)
        shape = (len(self.context_probabilities), self.actions)
        if means.shape != shape:
            raise InputError(
                f"reference has shape {means.shape}; a contextual class takes means of shape "
                f"(contexts, actions), here {shape}."
            )
        names = [f"context {context}, action {action}" for context, action in np.ndindex(shape)]
        return self._model(self.by_cell.outside(means.ravel(), names))

    def mix(self, weights: Floats) -> Model:
        return self._model(self.by_cell.mix(weights))

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        return self._average(self.by_cell.distances(model.parameters, divergence, reverse))

    def squared_errors(self, model: Model) -> Floats:
        return self._average(self.by_cell.squared_errors(model.parameters))

    def drift(self, model: Model, divergence: str) -> float:
        return self.by_cell.drift(model.parameters, divergence)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self.by_cell.log_likelihood(*self._cell(decision, outcome))

    def square_loss(self, decision: int, outcome: Any) -> Floats:
        return self.by_cell.square_loss(*self._cell(decision, outcome))

    def reward(self, decision: int, outcome: Any) -> float:
        return self.by_cell.reward(*self._cell(decision, outcome))

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> tuple[int, Any]:
        context = self.draw_context(rng)
        return context, self.by_cell.sample(model.parameters, self._columns[decision, context], rng)

    def outcome_probabilities(self) -> Floats | None:
        if (cells := self.by_cell.outcome_probabilities()) is None:
            return None
        check_size((len(cells), *self._columns.shape, cells.shape[-1]), "The table of outcomes")
        joint = cells[:, self._columns] * self.context_probabilities[:, None]
        return joint.reshape(*self.means.shape, -1)

    def geometric_mean(self, weights: Floats) -> Floats | None:
        cells = self.by_cell.geometric_mean(weights)
        return None if cells is None else cells.reshape(-1, self.actions)

    def cells(self, divergence: str) -> Cells:
        chances, decisions = self.context_probabilities, len(self.policies)
        check_size((len(chances) * self.actions, decisions), "The table of cells by policies")
        played = self.policies.T[:, None] == np.arange(self.actions)[:, None]
        weights = (played * chances[:, None, None]).reshape(-1, decisions)
        return Cells(self.by_cell, weights, float(chances @ played.any(axis=2).sum(axis=1)))

    def cell_model(self, model: Model, divergence: str) -> Model:
        cells: Model = model.parameters
        return cells

    def _average(self, by_cell: Floats) -> Floats:
        """Average the last axis over contexts, for each policy."""
        total = np.zeros((*by_cell.shape[:-1], len(self.policies)))
        for context in np.flatnonzero(self.context_probabilities):
            total += self.context_probabilities[context] * by_cell[..., self._columns[:, context]]
        return total

    def _model(self, cells: Model) -> Model:
        error = cells.mean_error + self.mean_error
        return Model(self._average(cells.means), cells, error, cells.probability_error)

    def _cell(self, decision: int, outcome: Any) -> tuple[int, Any]:
        if not isinstance(outcome, (tuple, list)) or len(outcome) != 2:
            raise InputError(f"outcome is {outcome!r}; give the pair (context, reward).")
        last = len(self.context_probabilities) - 1
        context = as_count(outcome[0], "The outcome's context", low=0, high=last)
        return self._columns[decision, context], outcome[1]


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
