"""A contextual bandit in two tables."""

from pathlib import Path
from typing import Any

import numpy as np

from decopt.errors import InputError
from decopt.files.cells import Layout, reading
from decopt.files.tables import Table, read_numbers, read_table
from decopt.names import listing
from decopt.pac.problem import ContextualBandit

#: The column of the rewards' table that holds each context's chance, in any case.
PROBABILITY = "probability"


def read_bandit(rewards: Path, policies: Path, layout: Layout) -> ContextualBandit:
    """Read mean rewards (contexts by actions) and policies (by contexts, of actions).

    Without a column "probability" among the rewards, the contexts are equally likely.
    """
    means = _frame(read_numbers(rewards, layout, "context", "action"))
    table = read_table(policies, layout, "policy", "context")
    actions = _frame(table)
    if isinstance(table.body, np.ndarray):  # Whole numbers may have been saved as floats.
        actions = actions.map(lambda cell: str(cell).removesuffix(".0"))
    column = next((name for name in means.columns if str(name).lower() == PROBABILITY), None)
    chances = None if column is None else means.pop(column).to_numpy()
    with reading(policies, "table"):
        cells, names = set(map(str, np.unique(actions))), set(map(str, means.columns))
        # Cells are the actions' names. They are positions only if none of them could be a name.
        if all(map(str.isdecimal, cells)) and not cells & names:
            actions = actions.astype(int)
        elif not cells <= names:
            raise InputError(
                f"it has the cells {listing(sorted(cells - names))}, but the actions in "
                f"{rewards} are {listing(sorted(names))}. Fill each cell with one of those."
            )
    return ContextualBandit(chances, means, actions)


def _frame(table: Table) -> Any:
    import pandas as pd

    return pd.DataFrame(table.body, index=table.rows, columns=table.columns)
