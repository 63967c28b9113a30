"""What the checks of the bounds on minimax regret share."""

from typing import Any

import numpy as np

from decopt.arrays import Ints
from decopt.checking.change_of_measure import regret_table as regret_table
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, prove, require, weights
from decopt.checking.tables import Table, support


def positions(values: Any, name: str, below: int) -> Ints:
    """Require whole numbers from 0 to ``below - 1``."""
    array = np.asarray(values)
    holds = array.dtype.kind in "iu" and ((array >= 0) & (array < below)).all()
    require(holds, f"{name} has an entry that is not a whole number from 0 to {below - 1:,}.")
    return array.astype(np.int64)


def check_blind_play(claim: Claim, table: Table, given: Any) -> None:
    """Check that drawing every round's decision from one distribution achieves ``upper``."""
    p = weights(given, "p", table.listed)
    if claim["upper"] == np.inf:
        return

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        played, shares = support(iv, p)
        regret = (table.gaps(iv, rows[:, None], played) * shares).sum()
        return regret * claim["rounds"], claim["upper"]

    def reason(row: int) -> str:
        return f"Under {table.model_name(row)}, p has a regret above upper."

    prove(sides, table.models, reason, cost=table.width * np.count_nonzero(p))
