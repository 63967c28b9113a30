"""A finite class's divergences, as weighted sums over the cells that its decisions draw from."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.inputs import check_size
from decopt.models.finite.contextual import Contextual
from decopt.models.finite.members import Model, Noise


class Cells(NamedTuple):
    """``D(a) = sum_k weights[k, a] D(cell k)``, and the same for the means.

    A contextual class has a cell for each (context, action). In any other class the cells are the
    decisions, and ``weights`` is ``None``.
    """

    noise: Noise
    weights: Floats | None
    #: How many cells one draw could come from, on average.
    choices: float

    def by_decision(self, by_cell: Floats) -> Floats:
        """Average the last axis over each decision's cells."""
        return by_cell if self.weights is None else by_cell @ self.weights

    def by_cell(self, p: Floats) -> Floats:
        """Return the chance of drawing from each cell."""
        return p if self.weights is None else self.weights @ p

    def model(self, model: Model) -> Model:
        """Return a model of the class as a model of its cells."""
        return model if self.weights is None else model.parameters


def cells_of(noise: Noise) -> Cells:
    """Split a class's noise into cells."""
    decisions = noise.means.shape[1]
    if not isinstance(noise, Contextual):
        return Cells(noise, None, decisions)
    chances = noise.context_probabilities
    check_size((len(chances) * noise.actions, decisions), "The table of cells by policies")
    played = noise.policies.T[:, None] == np.arange(noise.actions)[:, None]
    weights = (played * chances[:, None, None]).reshape(-1, decisions)
    return Cells(noise.cells, weights, float(chances @ played.any(axis=2).sum(axis=1)))
