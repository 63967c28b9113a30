"""The checks that both regret bounds make."""

from typing import Any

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
