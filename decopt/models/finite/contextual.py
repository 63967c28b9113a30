"""Contextual bandits, whose decisions are policies."""

from typing import Any, Self

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError
from decopt.inputs import as_count, as_floats, check_size
from decopt.models.finite.members import Model, Noise, sum_error
from decopt.names import Names


class Contextual(Noise):
    """A context is drawn, and the policy's action pays by the noise of ``cells``.

    ``cells`` has one column for each (context, action). Means and divergences are averaged over
    contexts, an outcome is ``(context, reward)``, and a model's ``parameters`` are the model of
    its cells.
    """

    kind = "contextual"
    compares_means = False

    def __init__(self, cells: Noise, context_probabilities: Floats, policies: Ints) -> None:
        contexts = len(context_probabilities)
        self.cells = cells
        self.context_probabilities = context_probabilities
        self.policies = policies
        self.actions = cells.means.shape[1] // contexts
        self._columns = policies + self.actions * np.arange(contexts)
        super().__init__(self._average(cells.means))
        self.divergence_names = cells.divergence_names
        self.rounding = cells.rounding + sum_error(contexts)
        self.mean_error = sum_error(contexts) * cells.largest_mean

    @property
    def hellinger_constant(self) -> float:
        return self.cells.hellinger_constant

    def take(self, rows: Ints) -> Self:
        return type(self)(self.cells.take(rows), self.context_probabilities, self.policies)

    def member(self, index: int) -> Model:
        return self._model(self.cells.member(index))

    def outside(self, reference: Any, decision_names: Names) -> Model:
        means = as_floats(reference, "reference", ("contexts", "actions"))
        shape = (len(self.context_probabilities), self.actions)
        if means.shape != shape:
            raise InputError(
                f"reference has shape {means.shape}; a contextual class takes means of shape "
                f"(contexts, actions), here {shape}."
            )
        names = [f"context {context}, action {action}" for context, action in np.ndindex(shape)]
        return self._model(self.cells.outside(means.ravel(), names))

    def mix(self, weights: Floats) -> Model:
        return self._model(self.cells.mix(weights))

    def divergences(self, model: Model, divergence: str, reverse: bool = False) -> Floats:
        return self._average(self.cells.divergences(model.parameters, divergence, reverse))

    def drift(self, model: Model, divergence: str) -> float:
        return self.cells.drift(model.parameters, divergence)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self.cells.log_likelihood(*self._cell(decision, outcome))

    def reward(self, decision: int, outcome: Any) -> float:
        return self.cells.reward(*self._cell(decision, outcome))

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> tuple[int, Any]:
        context = int(rng.choice(len(self.context_probabilities), p=self.context_probabilities))
        return context, self.cells.sample(model.parameters, self._columns[decision, context], rng)

    def outcome_probabilities(self) -> Floats | None:
        if (cells := self.cells.outcome_probabilities()) is None:
            return None
        check_size((len(cells), *self._columns.shape, cells.shape[-1]), "The table of outcomes")
        joint = cells[:, self._columns] * self.context_probabilities[:, None]
        return joint.reshape(*self.means.shape, -1)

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
