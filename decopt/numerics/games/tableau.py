"""A dense simplex tableau for the small game ``min v: H x <= v, sum x = 1, x >= 0``.

With n columns in the game, variable j < n is x[j], n is v, n + 1 is sum(x), and n + 2 + s is the
slack of working row s. Each line gives a basic variable in terms of the n + 1 others. Of those,
sum(x) is 1 and the rest are 0, so the column of sum(x) holds the values. Line 0 is the cost that
the dual simplex follows.

These are plain loops, because array expressions and sorting multiply the time to compile.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.games.payoff import Payoff, cell_information
from decopt.numerics.jit import inlined, inner, kernel, not_literal
from decopt.numerics.linear_algebra import repeatable_dot

#: Lines are padded with zeros to a multiple of this, so that vector loops leave no remainder.
_LANES = 8


class Tableau(NamedTuple):
    """Storage for the working rows, of which the first ``slots`` are in use."""

    cells: Floats
    #: The variable of each line and of each column; a variable's line, or -1 - its column.
    basic: Ints
    nonbasic: Ints
    place: Ints
    #: Each working row's slack in terms of (x, v), and the row's position in the whole game.
    slacks: Floats
    rows: Ints
    #: For each variable, how far the bracket moves if one unit of it (or its dual) is clipped.
    sensitivity: Floats
    scratch: Floats
    #: Whether the game may be run uncompiled.
    small: bool


@kernel(inline="always")
def new_tableau(n: int, capacity: int, small: bool) -> Tableau:
    """Allocate the tableau of a game with n columns."""
    lines, variables = capacity + 2, n + 2 + capacity
    width = n + 1 if n < _LANES else (n // _LANES + 1) * _LANES
    floats, ints = np.empty((2 * lines, width)), np.empty(2 * variables + lines, np.int64)
    basic, nonbasic, rest = ints[:lines], ints[lines : variables + 1], ints[variables + 1 :]
    return Tableau(
        floats[:lines], basic, nonbasic, rest[:variables], floats[lines + 2 :],
        rest[variables : variables + capacity], np.empty(variables), floats[lines : lines + 2],
        small,
    )  # fmt: skip


@inlined
def clear(table: Tableau) -> None:
    """Leave the tableau with no working rows."""
    n = len(table.nonbasic) - 1
    for c in range(table.cells.shape[1]):
        table.cells[0, c], table.cells[1, c] = 0.0, c < n
        table.scratch[0, c], table.scratch[1, c] = 0.0, 0.0
    for j in range(n + 1):
        table.nonbasic[j], table.place[j], table.sensitivity[j] = j, -1 - j, 0.0
    table.basic[1], table.place[n + 1] = n + 1, 1


@inlined
def add_scaled(target: Floats, source: Floats, factor: float, cancellation: float) -> None:
    """Do ``target += factor * source``. A cell that cancels to that share of its size becomes 0.

    That test needs no scale, and it leaves no rounding residue to be taken for a pivot later.
    """
    for c in range(len(target)):
        total = target[c] + factor * source[c]
        target[c] = total if abs(total) > cancellation * abs(target[c]) else 0.0


@inlined
def pivot(
    table: Tableau, first: int, end: int, line: int, column: int, cancellation: float
) -> None:
    """Exchange a line's variable with a column's, in the lines from ``first`` up to ``end``."""
    cells, solved = table.cells, table.cells[line]
    inverse = 1 / solved[column]
    for c in range(len(solved)):
        solved[c] *= -inverse
    solved[column] = inverse
    for r in range(first, end):
        factor = cells[r, column]
        if factor != 0 and r != line:
            add_scaled(cells[r], solved, factor, cancellation)
            cells[r, column] = factor * inverse
    leaving, entering = table.basic[line], table.nonbasic[column]
    table.basic[line], table.nonbasic[column] = entering, leaving
    table.place[entering], table.place[leaving] = line, -1 - column


@inlined
def _write_line(table: Tableau, line: int, factors: Floats, cancellation: float) -> None:
    """Write ``factors . (x, v)`` into a line, in terms of the nonbasic variables."""
    target, n = table.cells[line], len(table.nonbasic) - 1
    for c in range(len(target)):
        target[c] = factors[table.nonbasic[c]] if c <= n and table.nonbasic[c] <= n else 0.0
    for j in range(n + 1):
        if table.place[j] >= 0:
            add_scaled(target, table.cells[table.place[j]], factors[j], cancellation)


@inlined
def add_row(
    table: Tableau, game: Payoff, wide: bool, unit: float, slot: int, row: int, cancellation: float
) -> None:
    """Put a row of the game in a free slot, with its slack ``v - H[row] x`` basic."""
    n = len(table.nonbasic) - 1
    factors, deepest, scale = table.slacks[slot], 0.0, (1 if wide else -1) / unit
    for j in range(n):
        model, a = (j, row) if wide else (row, j)
        factor = (
            game.best[model] - game.means[a, model] - cell_information(game, model, a)
        ) * scale
        factors[j], deepest, table.sensitivity[j] = (
            factor,
            max(deepest, factor),
            max(table.sensitivity[j], -factor),
        )
    for j in range(n, len(factors)):
        factors[j] = j == n
    table.rows[slot], table.sensitivity[n + 2 + slot] = row, deepest
    table.basic[slot + 2], table.place[n + 2 + slot] = n + 2 + slot, slot + 2
    _write_line(table, slot + 2, factors, cancellation)


@inlined
def holds(table: Tableau, slots: int, row: int) -> bool:
    """Tell whether a row of the game is a working row."""
    known = False
    for slot in range(slots):
        known |= table.rows[slot] == row
    return known


@inner
def drop_slack_rows(table: Tableau, slots: int, keep: int) -> int:
    """Free the slots of the slackest rows until ``keep`` are left, and return how many are."""
    cells, n = table.cells, len(table.nonbasic) - 1
    values = -1 - table.place[n + 1]
    while slots > keep:
        line, most = -1, -math.inf
        for r in range(1, slots + 2):
            if table.basic[r] > n + 1 and cells[r, values] > most:
                line, most = r, cells[r, values]
        if line < 0:
            break
        slots -= 1
        freed, moved, last = table.basic[line], n + 2 + slots, slots + 2
        for c in range(n + 1):
            cells[line, c] = cells[last, c]
            table.slacks[freed - n - 2, c] = table.slacks[slots, c]
        table.basic[line] = table.basic[last]
        table.place[table.basic[line]] = line
        if freed != moved:
            table.rows[freed - n - 2], table.sensitivity[freed] = (
                table.rows[slots],
                table.sensitivity[moved],
            )
            place = table.place[freed] = table.place[moved]
            if place < 0:
                table.nonbasic[-1 - place] = freed
            else:
                table.basic[place] = freed
    return slots


@inlined
def refine(table: Tableau, slots: int) -> float:
    """Re-solve the basis from the payoffs themselves, for both players, and return ``v``.

    This is one step of iterative refinement, with the tableau as the inverse. It makes each
    equation hold to the rounding of its own terms, even where weights differ by 1e20.
    """
    cells, n = table.cells, len(table.nonbasic) - 1
    values, value_line = -1 - table.place[n + 1], table.place[n]
    point, errors, total = table.scratch[0], table.scratch[1], 0.0
    for j in range(n + 1):
        point[j] = cells[table.place[j], values] if table.place[j] >= 0 else 0.0
        errors[j] = 0.0
        total += point[j] if j < n else -1.0
    errors[values] = total
    for slot in range(slots):
        slack, place = (
            repeatable_dot(table.slacks[slot], point, table.small),
            table.place[n + 2 + slot],
        )
        if place < 0:
            errors[-1 - place] = slack
        else:
            cells[place, values] = slack
    for r in range(1, slots + 2):
        cells[r, values] -= repeatable_dot(cells[r], errors, table.small)

    # v is the duals' combination of the constraints, plus what that leaves over in (x, v).
    for j in range(n + 1):
        errors[j] = -cells[value_line, values] if j < n else 1.0
    for c in range(n + 1):
        if table.nonbasic[c] > n + 1:
            add_scaled(errors, table.slacks[table.nonbasic[c] - n - 2], -cells[value_line, c], 0.0)
    _write_line(table, not_literal(0), errors, 0.0)
    for c in range(n + 1):
        if c != values:
            dual = cells[value_line, c] if table.nonbasic[c] > n else 0.0
            cells[value_line, c] = dual + cells[0, c]
    return float(cells[value_line, values])


@inlined
def _normalise(weights: Floats) -> None:
    """Make a distribution, whatever the pivots left."""
    total = 0.0
    for k in range(len(weights)):
        weights[k] = weights[k] if weights[k] > 0 else 0.0
        total += weights[k]
    for k in range(len(weights)):
        weights[k] = weights[k] / total if 0 < total < math.inf else 1 / len(weights)


@inlined
def read_strategies(table: Tableau, x: Floats, duals: Floats) -> None:
    """Read off the columns' weights and the working rows'."""
    cells, n = table.cells, len(x)
    for j in range(n):
        x[j] = cells[table.place[j], -1 - table.place[n + 1]] if table.place[j] >= 0 else 0.0
    for slot in range(len(duals)):
        place = table.place[n + 2 + slot]
        duals[slot] = cells[table.place[n], -1 - place] if place < 0 else 0.0
    _normalise(x)
    _normalise(duals)


@inlined
def basis_size(table: Tableau) -> int:
    """Count the game's columns that are basic."""
    size = 0
    for j in range(len(table.nonbasic) - 1):
        size += table.place[j] >= 0
    return size


@inlined
def read_basis(table: Tableau, slots: int, x: Floats, basis: Ints) -> int:
    """List the basis in the form that ``simplex.solve`` starts from, and return its length."""
    n, size = len(x), 0
    for j in range(n):
        if table.place[j] >= 0:
            size += 1
            basis[size] = j
            if x[j] > x[basis[1]]:
                basis[1], basis[size] = j, basis[1]
    basis[0], tight, loose = size, size + 1, 2 * size + 1
    for slot in range(slots):
        if table.place[n + 2 + slot] < 0:
            basis[tight], tight = table.rows[slot], tight + 1
        else:
            basis[loose], loose = table.rows[slot], loose + 1
    return loose
