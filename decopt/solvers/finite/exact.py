"""The last resort: a small matrix game solved exactly, in integers."""

import numpy as np

from decopt.arrays import Floats


class OutOfWork(Exception):
    """The allowance ran out."""


class ExactSimplex:
    """Solves games by fraction-free pivoting, within one allowance of work for all of them."""

    def __init__(self, allowance: float) -> None:
        self.allowance = allowance

    def solve(self, payoff: Floats) -> tuple[Floats, Floats]:
        """Return the optimal ``p`` and prior of ``min_p max(payoff @ p)``, correctly rounded.

        With the payoff shifted to be positive, this is ``max sum(x)`` under ``payoff @ x <= 1``.
        """
        rows, columns = payoff.shape
        tableau = np.ones((rows + 1, columns + 1), dtype=object)
        tableau[:rows, :columns] = _positive_integers(payoff)
        tableau[rows] = [-1] * columns + [0]
        basic, nonbasic = list(range(columns, columns + rows)), list(range(columns))
        denominator, stalled = 1, False
        while improving := [c for c in range(columns) if tableau[rows, c] < 0]:
            # After a pivot that gained nothing, Bland's rule prevents a cycle.
            order = nonbasic if stalled else tableau[rows]
            column = min(improving, key=order.__getitem__)
            row = _leaving_row(tableau, column, basic)
            pivot, stalled = tableau[row, column], tableau[row, columns] == 0
            self.allowance -= tableau.size * (1 + pivot.bit_length() / 300) ** 2
            if self.allowance < 0:
                raise OutOfWork
            pivot_row, pivot_column = tableau[row].copy(), tableau[:, column].copy()
            tableau = (tableau * pivot - np.outer(pivot_column, pivot_row)) // denominator
            tableau[row], tableau[:, column] = pivot_row, -pivot_column
            tableau[row, column], denominator = denominator, pivot
            basic[row], nonbasic[column] = nonbasic[column], basic[row]

        primal, dual = np.zeros(columns + rows), np.zeros(columns + rows)
        primal[[v for v in basic if v < columns]] = [
            tableau[r, columns] / tableau[rows, columns] for r in range(rows) if basic[r] < columns
        ]
        dual[[v for v in nonbasic if v >= columns]] = [
            tableau[rows, c] / tableau[rows, columns]
            for c in range(columns)
            if nonbasic[c] >= columns
        ]
        return primal[:columns], dual[columns:]


def _positive_integers(payoff: Floats) -> list[list[int]]:
    """Scale and shift the payoff, which changes neither player's strategy."""
    ratios = [[entry.as_integer_ratio() for entry in row] for row in payoff.tolist()]
    scale = max(below for row in ratios for _, below in row)
    whole = [[above * (scale // below) for above, below in row] for row in ratios]
    shift = 1 - min(map(min, whole))
    return [[entry + shift for entry in row] for row in whole]


def _leaving_row(tableau: "np.typing.NDArray[np.object_]", column: int, basic: list[int]) -> int:
    """Return the row of least ratio, and of the lowest variable among ties."""
    rows = sorted((r for r in range(len(basic)) if tableau[r, column] > 0), key=basic.__getitem__)
    best = rows[0]
    for row in rows[1:]:
        if tableau[row, -1] * tableau[best, column] < tableau[best, -1] * tableau[row, column]:
            best = row
    return best
