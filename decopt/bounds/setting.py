"""The checks and the rounded tables that the regret bounds share."""

from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.errors import InputError
from decopt.inputs import as_count, check_size
from decopt.models.adapter import finite_table
from decopt.models.finite.model_class import FiniteClass
from decopt.models.protocol import ModelClass

MAX_ROUNDS = 10**12
#: The most models x decisions. A bound holds a dozen tables of this size.
MAX_CELLS = 10**7


def checked(
    models: ModelClass, rounds: Any, purpose: str, divergence: str
) -> tuple[FiniteClass, int]:
    """Return the class's table and the rounds. Means alone say nothing of what a round reveals."""
    count = as_count(rounds, "rounds", high=MAX_ROUNDS)
    table = finite_table(models, purpose)
    check_size(table.means.shape, f"The table of {purpose}", MAX_CELLS)
    table.distributions.require(divergence)
    return table, count


def least_gaps(table: FiniteClass) -> Floats:
    """Return the gaps, rounded down."""
    return np.maximum(table.gaps * (1 - 2 * EPS) - 2 * table.distributions.mean_error, 0.0)


def largest_gaps(table: FiniteClass) -> Floats:
    """Return the gaps, rounded up."""
    return (table.gaps + 2 * table.distributions.mean_error) * (1 + 2 * EPS)


def finite_outcomes(table: FiniteClass) -> Floats | None:
    """Return the (models, decisions, outcomes) chances, if there are such and they fit in memory."""
    try:
        return table.distributions.outcome_probabilities()
    except InputError:
        return None
