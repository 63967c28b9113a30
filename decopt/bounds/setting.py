"""The checks that both regret bounds make."""

from typing import Any

from decopt.inputs import as_count, check_size
from decopt.models.finite.table import FiniteClass
from decopt.models.protocol import finite_table

MAX_ROUNDS = 10**12
#: The most models x decisions. A bound holds a dozen tables of this size.
MAX_CELLS = 10**7


def checked(models: Any, rounds: Any, purpose: str) -> tuple[FiniteClass, int]:
    """Return the class's table and the rounds. Means alone say nothing of what a round reveals."""
    count = as_count(rounds, "rounds", high=MAX_ROUNDS)
    table = finite_table(models, purpose)
    check_size(table.means.shape, f"The table of {purpose}", MAX_CELLS)
    if "hellinger" not in table.noise.divergence_names:
        table.divergences(0, "hellinger")  # Raises, and says how to give the class a noise.
    return table, count
