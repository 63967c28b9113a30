"""The simplex's choice of pivots: steepest edges, with Harris's ratio test."""

import math

from decopt.arrays import EPS
from decopt.solvers.finite.tableau import Tableau, basis_size, pivot
from decopt.solvers.jit import inlined, not_literal
from decopt.solvers.vectors import repeatable_dot


@inlined
def _dual_step(table: Tableau, lines: int, size: float, slack: float) -> tuple[int, int]:
    """Choose the steepest negative variable to leave, and the column that replaces it."""
    cells, n = table.cells, len(table.nonbasic) - 1
    values = -1 - table.place[n + 1]
    line, column, best = -1, -1, 0.0
    for r in range(1, lines):
        value, variable = cells[r, values], table.basic[r]
        if value < 0 and variable != n:
            sensitivity = max(table.sensitivity[variable], size) if variable < n else 1.0
            steepness = value * value / (1 + repeatable_dot(cells[r], cells[r], table.small))
            if value * sensitivity < -slack and (line < 0 or steepness > best):
                line, best = r, steepness
    if line < 0:
        return line, column
    # Harris's test: of the columns that nearly tie for the least ratio, the largest pivot.
    reach, best = math.inf, 0.0
    for c in range(n + 1):
        if cells[line, c] > 0:
            variable = table.nonbasic[c]
            sensitivity = 1.0 if variable < n else max(table.sensitivity[variable], size)
            reach = min(reach, (max(cells[0, c], 0.0) + slack / sensitivity / 2) / cells[line, c])
    for c in range(n + 1):
        if cells[0, c] <= reach * cells[line, c] * (1 + 2 * EPS) and cells[line, c] > best:
            column, best = c, cells[line, c]
    return line, column


@inlined
def _primal_step(table: Tableau, lines: int, size: float, slack: float) -> tuple[int, int]:
    """Choose the steepest column that lowers ``v`` to enter, and the line that it replaces."""
    cells, n = table.cells, len(table.nonbasic) - 1
    values, value_line = -1 - table.place[n + 1], table.place[n]
    line, column, best = -1, -1, 0.0
    for c in range(n + 1):
        cost, variable = cells[value_line, c], table.nonbasic[c]
        sensitivity = 1.0 if variable < n else max(table.sensitivity[variable], size)
        if cost * sensitivity < -slack and c != values:
            length = 1.0
            for r in range(1, lines):
                length += cells[r, c] * cells[r, c]
            if column < 0 or cost * cost / length > best:
                column, best = c, cost * cost / length
    if column < 0:
        return line, column
    reach, best = math.inf, 0.0
    for r in range(1, lines):
        if cells[r, column] < 0 and r != value_line:
            variable = table.basic[r]
            sensitivity = max(table.sensitivity[variable], size) if variable < n else 1.0
            reach = min(
                reach, (max(cells[r, values], 0.0) + slack / sensitivity / 2) / -cells[r, column]
            )
    for r in range(1, lines):
        step = -cells[r, column]
        if cells[r, values] <= reach * step * (1 + 2 * EPS) and step > best and r != value_line:
            line, best = r, step
    return line, column


@inlined
def optimise(
    table: Tableau, lines: int, gap: float, cancellation: float, most: int, largest: int
) -> int:
    """Pivot until the small game is solved, and return how many times.

    It stops early after ``most`` pivots, or once the basis has more than ``largest`` columns.

    A warm basis may be feasible for neither player. The dual simplex first follows costs whose
    wrong signs were flipped, then the primal simplex follows the true ones.
    """
    cells, n = table.cells, len(table.nonbasic) - 1
    values, value_line = -1 - table.place[n + 1], table.place[n]
    for c in range(n + 1):
        cells[0, c] = abs(cells[value_line, c])
    dual, line, column = True, -1, -1
    for pivots in range(most):
        size = gap + abs(cells[value_line, values])
        slack = (n + 8) * EPS / 4 * size
        if dual:
            line, column = _dual_step(table, lines, size, slack)
            dual = line >= 0
        if not dual:
            line, column = _primal_step(table, lines, size, slack)
        if line < 0 or column < 0 or (largest < n and basis_size(table) > largest):
            return pivots
        pivot(table, not_literal(0), lines, line, column, cancellation)
    return most
