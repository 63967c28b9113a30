"""The compiled game solver: a simplex over a working set of rows.

The small game of the working rows is solved, every row is scanned for violators, and the worst are
added. Its matrix ``H`` is the payoff, or for a wide table minus its transpose, so that the long
side is always the one scanned.

Building a tableau from a known basis is most of a large warm solve. A pivot reads and writes the
whole tableau, so in a large one a block of them shares a pass. Their lines are brought together
from ``top`` on, and pivot among themselves. Until that pass, any other line is owed each of them,
times its own entry in that pivot's column.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.numerics.games.payoff import (
    PAYOFF_PARTS,
    Payoff,
    column_bounds,
    default_tolerance,
    peaks,
    scan_rows,
    scan_space,
)
from decopt.numerics.games.tableau import (
    Tableau,
    add_row,
    add_scaled,
    basis_size,
    clear,
    drop_slack_rows,
    holds,
    new_tableau,
    pivot,
    read_basis,
    read_strategies,
    refine,
)
from decopt.numerics.jit import BOOL, FLOAT, INT, SMALL, inlined, inner, kernel, not_literal, reads
from decopt.numerics.linear_algebra import repeatable_dot

#: With this many basic columns or more, pivots are made in blocks of this size.
_BLOCK_FROM, _BLOCK = 256, 16
#: Tableau cells to update before handing control back, so that Ctrl-C is heard.
_PAUSE_AFTER = 2e9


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


class Workspace(NamedTuple):
    """All that a solve writes to, so that a run of solves allocates once."""

    table: Tableau
    #: The weights of the columns of ``H``, and the scores of its rows, which end as their weights.
    x: Floats
    scores: Floats
    basis: Ints
    #: The columns' scores and the working rows' weights.
    replies: Floats
    duals: Floats
    #: Every column's position and a spare place, and the rows that a scan found.
    every: Ints
    found: Ints
    played: Ints
    space: Floats


@kernel(inline="always")
def new_workspace(decisions: int, models: int, wide: bool) -> Workspace:
    """Allocate for games of one shape."""
    m, n = (decisions, models) if wide else (models, decisions)
    batch = min(m, n + 4, 52 + n // 16)
    capacity = min(m, 5 * n // 4 + 4 + batch)
    floats, ints = np.empty(n + capacity), np.empty(n + 1 + batch, np.int64)
    played, space = scan_space(max(n, capacity), models)
    return Workspace(
        new_tableau(n, capacity, m * n <= SMALL), np.empty(n), np.empty(m),
        np.empty(n + 2 + capacity, np.int64), floats[:n], floats[n:], ints[: n + 1], ints[n + 1 :],
        played, space,
    )  # fmt: skip


@kernel(inline="always")
def _scan(
    game: Payoff, work: Workspace, by_prior: bool, items: Ints, weights: Floats, out: Floats
) -> None:
    """Bound from above what each reply gets against ``p``, or against a prior."""
    if by_prior:
        column_bounds(game, items, weights, out)
    else:
        first = not_literal(0)
        scan_rows(game, items, weights, 1.0, out, first, len(out), work.played, work.space)


@kernel(*PAYOFF_PARTS, BOOL, reads(1, "int64"), FLOAT, FLOAT, FLOAT, INT)
def solve(
    means: Floats, best: Floats, center: Floats, spread: Floats, divergences: Floats, kept: Mask,
    gamma: float, max_gap: float, rounding: float, gap_error: float, drift: float,
    penalties: Floats,
    wide: bool, start: Ints, tolerance: float, cutoff: float, cancellation: float, largest: int,
) -> tuple[bool, float, float, float, Floats, Floats, Ints]:  # fmt: skip
    """Return whether it paused, the bracket, the width allowed, ``p``, the prior and a basis.

    A basis lists its size k, k columns (the heaviest first), k rows, and then other rows worth
    keeping. ``start`` is one, or empty. A negative ``tolerance`` asks for the default. It
    pauses after much work, or once the basis has more than ``largest`` columns.

    The payoff comes in pieces because passing it whole takes as long as a small solve.
    """
    game = Payoff(
        means, best, center, spread, divergences, kept, gamma, max_gap, rounding, gap_error,
        drift, penalties,
    )  # fmt: skip
    work = new_workspace(means.shape[0], means.shape[1], wide)
    for k in range(len(start)):
        work.basis[k] = start[k]
    paused, lower, upper, allowed, length = iterate(
        game, work, wide, len(start), tolerance, cutoff, cancellation, largest
    )
    p, prior = (work.scores, work.x) if wide else (work.x, work.scores)
    return paused, lower, upper, allowed, p, prior, work.basis[:length]


@inner
def iterate(
    game: Payoff, work: Workspace, wide: bool, length: int, tolerance: float, cutoff: float,
    cancellation: float, largest: int,
) -> tuple[bool, float, float, float, int]:  # fmt: skip
    """Do as :func:`solve` does, from and to the basis of some ``length`` in the workspace."""
    table, x, scores, basis, replies, duals, every, found, _, _ = work
    m, n, batch, capacity, kept = len(scores), len(x), len(found), len(duals), game.kept
    unit = math.ldexp(0.5, math.frexp(max(game.max_gap, 1e-300) if game.max_gap else 2.0)[1])
    # Where scans cost more than pivots, rows that are not violated yet are worth a place too.
    eager = m > 20 * capacity
    clear(table)
    for j in range(n):
        every[j], x[j] = j, 1 / n

    slots, size = not_literal(0), basis[0] if length else 0
    for k in range(size + 1, 2 * size + 1):
        if not len(kept) or kept[basis[k]]:
            add_row(table, game, wide, unit, slots, basis[k], cancellation)
            slots += 1
    waiting = basis[2 * size + 1 : length if eager else 0]
    if not slots:  # Start from the best reply to uniform play, and the best reply to that.
        _scan(game, work, wide, every, x, scores)
        add_row(table, game, wide, unit, slots, peaks(scores, found), cancellation)
        slots, size, waiting = slots + 1, 1, found
        basis[1] = peaks(table.slacks[0, :n], every[n:])
    enter_basis(table, slots, basis[1 : size + 1], cancellation)

    lower, upper, allowed, value = -math.inf, math.inf, 0.0, 0.0
    rounds, idle, effort = 40 + 4 * n, 0, 0.0
    for done in range(rounds):
        # A round that finds no new violator only refines the basis, which helps twice at most.
        idle += 1
        for k in range(len(waiting)):
            row = waiting[k]
            violated = done == 0 or scores[row] > value + allowed / 2
            wanted = (violated or eager) and slots < capacity and (not len(kept) or kept[row])
            if wanted and not holds(table, slots, row):
                add_row(table, game, wide, unit, slots, row, cancellation)
                slots, idle = slots + 1, 0 if violated else idle
        most = int(min(20 * (n + slots), _PAUSE_AFTER / (n * slots) + 1))
        pivots = optimise(table, slots + 2, game.max_gap / unit, cancellation, most, largest)
        effort += (pivots * slots + m) * n
        value = refine(table, slots) * unit
        read_strategies(table, x, duals[:slots])
        _scan(game, work, wide, every, x, scores)
        ceiling, floor = scores[peaks(scores, found)], -math.inf
        if largest < n and basis_size(table) > largest:
            effort = _PAUSE_AFTER
        last = idle > 2 or done == rounds - 1 or effort >= _PAUSE_AFTER
        # The other end is worth computing only once this one has come near the small game's value.
        allowed = default_tolerance(game, value, value) if tolerance < 0 else tolerance
        if ceiling <= max(value + allowed, cutoff) or last or wide:
            _scan(game, work, not wide, table.rows, duals[:slots], replies)
            floor = -replies[peaks(replies, every[n:])]
        lower, upper = (-ceiling, -floor) if wide else (floor, ceiling)
        allowed = default_tolerance(game, lower, upper) if tolerance < 0 else tolerance
        if upper - lower <= allowed or upper <= cutoff:
            effort = 0.0
            break
        if last:
            break
        if capacity < m:
            slots = drop_slack_rows(table, slots, capacity - batch)
        waiting = found

    weights = scores
    for row in range(m):
        weights[row] = 0.0
    for slot in range(slots):
        weights[table.rows[slot]] = duals[slot]
    length = read_basis(table, slots, x, basis)
    return effort >= _PAUSE_AFTER, lower + 0.0, upper + 0.0, allowed, length
