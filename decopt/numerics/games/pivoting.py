"""The simplex's choice of pivots, and its restart from a known basis."""

import math

from decopt.core.arrays import EPS, Floats, Ints
from decopt.numerics.games.tableau import Tableau, add_scaled, basis_size, pivot
from decopt.numerics.jit import inlined, inner, kernel, not_literal
from decopt.numerics.linear_algebra import repeatable_dot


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


# Building a tableau from a known basis, which is most of a large warm solve.
#
# A pivot reads and writes the whole tableau, so in a large one a block of them shares a pass. Their
# lines are brought together from ``top`` on, and pivot among themselves. Until that pass, any other
# line is owed each of them, times its own entry in that pivot's column.

#: With this many basic columns or more, pivots are made in blocks of this size.
_BLOCK_FROM, _BLOCK = 256, 16


@inlined
def enter_basis(table: Tableau, slots: int, columns: Ints, cancellation: float) -> None:
    """Make ``v`` and the columns basic, in place of the sum and the working rows' slacks."""
    cells, n, lines, spare = table.cells, len(table.nonbasic) - 1, slots + 2, table.scratch[0]
    # The first two pivots subtract a row and a column from all others, so they take the shallowest
    # row and the heaviest column, whose entries are the least likely to swamp the rest.
    shallowest = 0
    for slot in range(slots):
        if table.sensitivity[n + 2 + slot] < table.sensitivity[n + 2 + shallowest]:
            shallowest = slot
    top, waiting = not_literal(2), not_literal(0)
    for k in range(-1, len(columns)):
        column, line = (n, shallowest + 2) if k < 0 else (columns[k], not_literal(1))
        first, end, since = not_literal(0), lines, k - waiting
        if k > 0:
            line = _leaving(
                cells, table.basic, n, lines, top, columns[since:k], column, cancellation
            )
        if k > 0 and line >= 0 and len(columns) >= _BLOCK_FROM:
            _catch_up(cells, line, line + 1, top, columns[since:k], spare, cancellation)
            _swap(cells, table.basic, table.place, line, top + waiting)
            first, line, end, waiting = top, top + waiting, top + waiting + 1, waiting + 1
        if line >= 0:
            pivot(table, first, end, line, column, cancellation)
        if waiting and (waiting == _BLOCK or line < 0 or k == len(columns) - 1):
            block = columns[since : since + waiting]
            _catch_up(cells, not_literal(1), lines, top, block, spare, cancellation)
            top, waiting = top + waiting, not_literal(0)


@inlined
def _leaving(
    cells: Floats, basic: Ints, n: int, lines: int, top: int, block: Ints, column: int,
    cancellation: float,
) -> int:  # fmt: skip
    """Return the slack's line with the largest entry in a column, or -1 if all are 0."""
    line, best = -1, 0.0
    for r in range(top, lines):
        if basic[r] > n + 1:
            entry = cells[r, column]
            for k in range(len(block)):
                total = entry + cells[r, block[k]] * cells[top + k, column]
                entry = total if abs(total) > cancellation * abs(entry) else 0.0
            if abs(entry) > best:
                line, best = r, abs(entry)
    return line


@inner
def _swap(cells: Floats, basic: Ints, place: Ints, one: int, other: int) -> None:
    for c in range(cells.shape[1]):
        cells[one, c], cells[other, c] = cells[other, c], cells[one, c]
    basic[one], basic[other] = basic[other], basic[one]
    place[basic[one]], place[basic[other]] = one, other


@kernel(_nrt=False, fastmath={"contract"})
def _catch_up(
    cells: Floats, first: int, end: int, top: int, block: Ints, owed: Floats, cancellation: float
) -> None:
    """Give the lines from ``first`` up to ``end`` what a block of pivots owes them."""
    for r in range(first, end):
        if top <= r < top + len(block):
            continue
        line = cells[r]
        for c in range(len(line)):
            owed[c] = 0.0
        for k in range(0, len(block) - 3, 4):
            w, x = line[block[k]], line[block[k + 1]]
            y, z = line[block[k + 2]], line[block[k + 3]]
            at = top + k
            for c in range(len(line)):
                two = owed[c] + w * cells[at, c] + x * cells[at + 1, c]
                owed[c] = two + y * cells[at + 2, c] + z * cells[at + 3, c]
        for k in range(len(block) // 4 * 4, len(block)):
            add_scaled(owed, cells[top + k], line[block[k]], 0.0)
        for column in block:
            line[column] = 0.0
        add_scaled(line, owed, 1.0, cancellation)
