"""Building a tableau from a known basis, which is most of a large warm solve.

A pivot reads and writes the whole tableau, so in a large one a block of them shares a pass. Their
lines are brought together from ``top`` on, and pivot among themselves. Until that pass, any other
line is owed each of them, times its own entry in that pivot's column.
"""

from decopt.arrays import Floats, Ints
from decopt.solvers.finite.tableau import Tableau, add_scaled, pivot
from decopt.solvers.jit import inlined, inner, kernel, not_literal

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
