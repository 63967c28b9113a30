"""The compiled game solver: a dense simplex over a working set, and the scans that certify it.

The small game ``min v: H x <= v, sum x = 1, x >= 0`` of the working rows is solved, every row is
scanned for violators, and the worst are added. ``H`` is the payoff, or for a wide table minus its
transpose, so that the long side is always the one scanned.

These kernels call each other, so they share a file (see ``jit.kernel``). They are plain loops
because array expressions and sorting multiply the time to compile.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.arrays import EPS, Floats, Ints, Mask
from decopt.solvers.jit import BOOL, FLOAT, INT, inner, kernel, reads, record, writes
from decopt.solvers.payoff import Payoff
from decopt.solvers.vector import LANES, add_scaled, dot

_PARTS = (reads(2), reads(1), reads(1), reads(1), reads(2), reads(1, "boolean"), *[FLOAT] * 5)
_PAYOFF = record(Payoff, *_PARTS)
_BLOCK = 1024
_FUSED = {"contract"}

#: Tableau cells to update before handing control back, so that Ctrl-C is heard.
_PAUSE_AFTER = 2e9


# Certificates: the payoff of every row against p, and of every column against a prior.


@inner
def _underflow(game: Payoff) -> float:
    """Bound what sums lose below the smallest normal number, and a table lost before them."""
    return 1e-307 + (game.gamma * 1e-320 if game.table.size else 0.0)


@inner
def _padded(game: Payoff, regret: float, information: float, terms: int, side: float) -> float:
    """Move ``regret - information``, sums of ``terms`` terms, outward by their rounding error."""
    pad = (terms + 3) * EPS * (regret + information) + (9 * EPS + game.rounding) * information
    pad += _underflow(game) if regret + information > 0 else 0.0
    drift = game.drift * math.sqrt(game.gamma)
    if drift > 0:
        pad += drift * (2 * math.sqrt(information) + drift)
    return regret - information + side * (pad + game.gap_error)


@kernel(_PAYOFF, FLOAT, FLOAT)
def promise(game: Payoff, lower: float, upper: float) -> float:
    """Return the width within which a bracket is closed, more where the inputs were computed."""
    value = max(lower, -upper, 0.0)
    information = game.max_gap + (max(-lower, upper) if upper - lower < math.inf else value)
    drift = game.drift * math.sqrt(game.gamma)
    computed = max(game.rounding - 8 * EPS, 0.0) * information + game.gap_error + _underflow(game)
    computed += drift * (2 * math.sqrt(information) + drift)
    return 1e-9 * value + 16 * (len(game.means) + 4) * EPS * game.max_gap + 4 * computed


@kernel(_PAYOFF, reads(1, "int64"), reads(1), FLOAT, INT, INT, writes(1), fastmath=_FUSED)
def row_bounds(
    game: Payoff, decisions: Ints, p: Floats, side: float, first: int, last: int, out: Floats
) -> None:
    """Bound ``G p`` from above (side 1) or below (side -1), for the models in a range.

    ``p`` weighs the listed decisions.
    """
    # Four decisions share each pass over the sums, and spare places get weight 0.
    block = min(_BLOCK, len(out))
    played, space = np.empty(len(p) + 3, np.int64), np.empty(len(p) + 3 + 2 * block)
    regret, information, weights = space[:block], space[block : 2 * block], space[2 * block :]
    terms, shared, played[0] = np.int64(0), 0.0, 0
    for k in range(len(p)):
        if p[k] > 0:
            played[terms], weights[terms] = decisions[k], p[k]
            terms += 1
            if len(game.spread):
                shared += game.gamma * p[k] * game.spread[decisions[k]]
    for k in range(terms, terms + 3):
        played[k], weights[k] = played[0], 0.0
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        best, bounds = game.best[start:stop], out[start:stop]
        for i in range(len(best)):
            regret[i], information[i] = 0.0, shared
        for k in range(0, terms, 4):
            a, b, c, d = played[k], played[k + 1], played[k + 2], played[k + 3]
            pa, pb, pc, pd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            qa, qb, qc, qd = game.gamma * pa, game.gamma * pb, game.gamma * pc, game.gamma * pd
            fa, fb = game.means[a, start:stop], game.means[b, start:stop]
            fc, fd = game.means[c, start:stop], game.means[d, start:stop]
            if game.table.size:
                ta, tb = game.table[a, start:stop], game.table[b, start:stop]
                tc, td = game.table[c, start:stop], game.table[d, start:stop]
                for i in range(len(best)):
                    top = best[i]
                    gaps = pa * (top - fa[i]) + pb * (top - fb[i]) + pc * (top - fc[i])
                    regret[i] += gaps + pd * (top - fd[i])
                    information[i] += qa * ta[i] + qb * tb[i] + qc * tc[i] + qd * td[i]
            else:
                ra, rb, rc, rd = game.center[a], game.center[b], game.center[c], game.center[d]
                for i in range(len(best)):
                    top, xa, xb, xc, xd = best[i], fa[i], fb[i], fc[i], fd[i]
                    ea, eb, ec, ed = xa - ra, xb - rb, xc - rc, xd - rd
                    gaps = regret[i] + pa * (top - xa) + pb * (top - xb)
                    regret[i] = gaps + pc * (top - xc) + pd * (top - xd)
                    squares = information[i] + qa * ea * ea + qb * eb * eb
                    information[i] = squares + qc * ec * ec + qd * ed * ed
        for i in range(len(best)):
            bounds[i] = _padded(game, regret[i], information[i], terms, side)
    if len(game.active):
        for model in range(first, last):
            if not game.active[model]:
                out[model] = -math.inf


@inner
def _information(game: Payoff, model: int, a: int) -> float:
    """Return ``gamma * D`` for one cell."""
    if game.table.size:
        return float(game.gamma * game.table[a, model])
    error = game.means[a, model] - game.center[a]
    spread = game.spread[a] if len(game.spread) else 0.0
    return float(game.gamma * error * error + game.gamma * spread)


@kernel(_PAYOFF, reads(1, "int64"), reads(1), writes(1), fastmath=_FUSED)
def column_bounds(game: Payoff, models: Ints, weights: Floats, out: Floats) -> None:
    """Bound ``-prior' G`` from above, for the prior that puts ``weights`` on ``models``."""
    for a in range(len(out)):
        regret, information, terms = 0.0, 0.0, np.int64(0)
        for k in range(len(weights)):
            if weights[k] > 0:
                regret += weights[k] * (game.best[models[k]] - game.means[a, models[k]])
                information += weights[k] * _information(game, models[k], a)
                terms += 1
        out[a] = -_padded(game, regret, information, terms, -1.0)


# The tableau. With n columns in the game, variable j < n is x[j], n is v, n + 1 is sum(x), and
# n + 2 + s is the slack of working row s. Each line gives a basic variable in terms of the n + 1
# others. Of those, sum(x) is 1 and the rest are 0, so the column of sum(x) holds the values.
# Line 0 is the cost that the dual simplex follows.


class _Tableau(NamedTuple):
    cells: Floats
    #: The variable of each line and of each column; a variable's line, or -1 - its column.
    basic: Ints
    nonbasic: Ints
    place: Ints
    #: Each working row's slack in terms of (x, v), and the row's position in the whole game.
    slacks: Floats
    rows: Ints
    #: For each variable, how far the bracket moves if one unit of it (or its dual) is clipped.
    harm: Floats


@inner
def _pivot(table: _Tableau, lines: int, line: int, column: int, noise: float) -> None:
    """Exchange a line's variable with a column's."""
    cells, solved = table.cells, table.cells[line]
    inverse = 1 / solved[column]
    for c in range(len(solved)):
        solved[c] *= -inverse
    solved[column] = inverse
    for r in range(lines):
        factor = cells[r, column]
        if factor != 0 and r != line:
            add_scaled(cells[r], solved, factor, noise)
            cells[r, column] = factor * inverse
    leaving, entering = table.basic[line], table.nonbasic[column]
    table.basic[line], table.nonbasic[column] = entering, leaving
    table.place[entering], table.place[leaving] = line, -1 - column


@inner
def _write_line(table: _Tableau, line: int, factors: Floats, noise: float) -> None:
    """Write ``factors . (x, v)`` into a line, in terms of the nonbasic variables."""
    target, n = table.cells[line], len(table.nonbasic) - 1
    for c in range(len(target)):
        target[c] = factors[table.nonbasic[c]] if c <= n and table.nonbasic[c] <= n else 0.0
    for j in range(n + 1):
        if table.place[j] >= 0:
            add_scaled(target, table.cells[table.place[j]], factors[j], noise)


@inner
def _add_row(
    table: _Tableau, game: Payoff, wide: bool, unit: float, slot: int, row: int, noise: float
) -> None:
    """Put a row of the game in a free slot, with its slack ``v - H[row] x`` basic."""
    n = len(table.nonbasic) - 1
    factors, deepest, scale = table.slacks[slot], 0.0, (1 if wide else -1) / unit
    for j in range(n):
        model, a = (j, row) if wide else (row, j)
        factor = (game.best[model] - game.means[a, model] - _information(game, model, a)) * scale
        factors[j], deepest, table.harm[j] = (
            factor,
            max(deepest, factor),
            max(table.harm[j], -factor),
        )
    for j in range(n, len(factors)):
        factors[j] = j == n
    table.rows[slot], table.harm[n + 2 + slot] = row, deepest
    table.basic[slot + 2], table.place[n + 2 + slot] = n + 2 + slot, slot + 2
    _write_line(table, slot + 2, factors, noise)


@inner
def _holds(table: _Tableau, slots: int, row: int) -> bool:
    known = False
    for slot in range(slots):
        known |= table.rows[slot] == row
    return known


@inner
def _drop_slack_rows(table: _Tableau, slots: int, keep: int) -> int:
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
            table.rows[freed - n - 2], table.harm[freed] = table.rows[slots], table.harm[moved]
            place = table.place[freed] = table.place[moved]
            if place < 0:
                table.nonbasic[-1 - place] = freed
            else:
                table.basic[place] = freed
    return slots


@inner
def _dual_step(table: _Tableau, lines: int, size: float, slack: float) -> tuple[int, int]:
    """Choose the steepest negative variable to leave, and the column that replaces it."""
    cells, n = table.cells, len(table.nonbasic) - 1
    values = -1 - table.place[n + 1]
    line, column, best = -1, -1, 0.0
    for r in range(1, lines):
        value, variable = cells[r, values], table.basic[r]
        if value < 0 and variable != n:
            harm = max(table.harm[variable], size) if variable < n else 1.0
            steepness = value * value / (1 + dot(cells[r], cells[r]))
            if value * harm < -slack and (line < 0 or steepness > best):
                line, best = r, steepness
    if line < 0:
        return line, column
    # Harris's test: of the columns that nearly tie for the least ratio, the largest pivot.
    reach, best = math.inf, 0.0
    for c in range(n + 1):
        if cells[line, c] > 0:
            variable = table.nonbasic[c]
            harm = 1.0 if variable < n else max(table.harm[variable], size)
            reach = min(reach, (max(cells[0, c], 0.0) + slack / harm / 2) / cells[line, c])
    for c in range(n + 1):
        if cells[0, c] <= reach * cells[line, c] * (1 + 2 * EPS) and cells[line, c] > best:
            column, best = c, cells[line, c]
    return line, column


@inner
def _primal_step(table: _Tableau, lines: int, size: float, slack: float) -> tuple[int, int]:
    """Choose the steepest column that lowers ``v`` to enter, and the line that it replaces."""
    cells, n = table.cells, len(table.nonbasic) - 1
    values, value_line = -1 - table.place[n + 1], table.place[n]
    line, column, best = -1, -1, 0.0
    for c in range(n + 1):
        cost, variable = cells[value_line, c], table.nonbasic[c]
        harm = 1.0 if variable < n else max(table.harm[variable], size)
        if cost * harm < -slack and c != values:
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
            harm = max(table.harm[variable], size) if variable < n else 1.0
            reach = min(reach, (max(cells[r, values], 0.0) + slack / harm / 2) / -cells[r, column])
    for r in range(1, lines):
        step = -cells[r, column]
        if cells[r, values] <= reach * step * (1 + 2 * EPS) and step > best and r != value_line:
            line, best = r, step
    return line, column


@inner
def _optimise(table: _Tableau, lines: int, gap: float, noise: float, most: int) -> int:
    """Pivot until the small game is solved, at most ``most`` times, and return how many.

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
        if line < 0 or column < 0:
            return pivots
        _pivot(table, lines, line, column, noise)
    return most


@inner
def _refine(table: _Tableau, slots: int, point: Floats, errors: Floats) -> None:
    """Re-solve the basis from the payoffs themselves, for both players.

    This is one step of iterative refinement, with the tableau as the inverse. It makes each
    equation hold to the rounding of its own terms, even where weights differ by 1e20.
    """
    cells, n = table.cells, len(table.nonbasic) - 1
    values, value_line = -1 - table.place[n + 1], table.place[n]
    total = 0.0
    for j in range(n + 1):
        point[j] = cells[table.place[j], values] if table.place[j] >= 0 else 0.0
        errors[j] = 0.0
        total += point[j] if j < n else -1.0
    errors[values] = total
    for slot in range(slots):
        slack, place = dot(table.slacks[slot], point), table.place[n + 2 + slot]
        if place < 0:
            errors[-1 - place] = slack
        else:
            cells[place, values] = slack
    for r in range(1, slots + 2):
        cells[r, values] -= dot(cells[r], errors)

    # v is the duals' combination of the constraints, plus what that leaves over in (x, v).
    for j in range(n + 1):
        errors[j] = -cells[value_line, values] if j < n else 1.0
    for c in range(n + 1):
        if table.nonbasic[c] > n + 1:
            add_scaled(errors, table.slacks[table.nonbasic[c] - n - 2], -cells[value_line, c], 0.0)
    _write_line(table, np.int64(0), errors, 0.0)
    for c in range(n + 1):
        if c != values:
            dual = cells[value_line, c] if table.nonbasic[c] > n else 0.0
            cells[value_line, c] = dual + cells[0, c]


@inner
def _enter_basis(table: _Tableau, slots: int, columns: Ints, noise: float) -> None:
    """Make ``v`` and the columns basic, in place of the sum and the working rows' slacks."""
    n = len(table.nonbasic) - 1
    # The first two pivots subtract a row and a column from all others, so they take the shallowest
    # row and the heaviest column, whose entries are the least likely to swamp the rest.
    shallowest = 0
    for slot in range(slots):
        if table.harm[n + 2 + slot] < table.harm[n + 2 + shallowest]:
            shallowest = slot
    for k in range(-1, len(columns)):
        column = n if k < 0 else columns[k]
        line, best = (shallowest + 2 if k < 0 else 1 if k == 0 else -1), 0.0
        if k > 0:
            for r in range(2, slots + 2):
                if table.basic[r] > n + 1 and abs(table.cells[r, column]) > best:
                    line, best = r, abs(table.cells[r, column])
        if line >= 0:
            _pivot(table, slots + 2, line, column, noise)


@inner
def _normalise(weights: Floats) -> None:
    """Make a distribution, whatever the pivots left."""
    total = 0.0
    for k in range(len(weights)):
        weights[k] = weights[k] if weights[k] > 0 else 0.0
        total += weights[k]
    for k in range(len(weights)):
        weights[k] = weights[k] / total if 0 < total < math.inf else 1 / len(weights)


@inner
def _read_strategies(table: _Tableau, x: Floats, duals: Floats) -> None:
    """Read off the columns' weights and the working rows'."""
    cells, n = table.cells, len(x)
    for j in range(n):
        x[j] = cells[table.place[j], -1 - table.place[n + 1]] if table.place[j] >= 0 else 0.0
    for slot in range(len(duals)):
        place = table.place[n + 2 + slot]
        duals[slot] = cells[table.place[n], -1 - place] if place < 0 else 0.0
    _normalise(x)
    _normalise(duals)


@inner
def _read_basis(table: _Tableau, slots: int, x: Floats, basis: Ints) -> int:
    """List the basis in the form that ``solve`` starts from, and return the list's length."""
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


# The working-set loop.


@kernel(reads(1), writes(1, "int64"))
def peaks(scores: Floats, found: Ints) -> int:
    """Find the highest score in each of ``len(found)`` stretches, and return the highest of all.

    That picks nearly the same rows as a partial sort would, in one pass.
    """
    top, start = 0, 0
    for k in range(len(found)):
        stop = (k + 1) * len(scores) // len(found)
        stretch = scores[start:stop]
        best, high = 0, stretch[0]
        for i in range(len(stretch)):
            if stretch[i] > high:
                best, high = i, stretch[i]
        found[k] = start + best
        top, start = start + best if high > scores[top] else top, stop
    return top


@kernel(inline="always")
def _scan(game: Payoff, by_prior: bool, items: Ints, weights: Floats, out: Floats) -> None:
    """Bound from above what each reply gets against ``p``, or against a prior."""
    if by_prior:
        column_bounds(game, items, weights, out)
    else:
        row_bounds(game, items, weights, 1.0, 0, len(out), out)


@kernel(*_PARTS, BOOL, reads(1, "int64"), FLOAT, FLOAT, FLOAT)
def solve(
    means: Floats, best: Floats, center: Floats, spread: Floats, divergences: Floats, active: Mask,
    gamma: float, max_gap: float, rounding: float, gap_error: float, drift: float,
    wide: bool, start: Ints, tolerance: float, cutoff: float, noise: float,
) -> tuple[bool, float, float, float, Floats, Floats, Ints]:  # fmt: skip
    """Return whether it paused, the bracket, the width allowed, ``p``, the prior and a basis.

    A basis lists its size k, k columns (the heaviest first), k rows, and then other rows worth
    keeping. ``start`` is one, or empty. A negative ``tolerance`` asks for :func:`promise`.

    The payoff comes in pieces because passing it whole takes as long as a small solve.
    """
    game = Payoff(
        means, best, center, spread, divergences, active, gamma, max_gap, rounding, gap_error, drift
    )
    decisions, models = game.means.shape
    m, n = (decisions, models) if wide else (models, decisions)
    unit = math.ldexp(0.5, math.frexp(max(game.max_gap, 1e-300) if game.max_gap else 2.0)[1])
    batch = min(m, n + 4)
    capacity = min(m, 5 * n // 4 + 4 + batch)
    # Where scans cost more than pivots, rows that are not violated yet are worth a place too.
    eager = m > 20 * capacity

    width, variables = (n // LANES + 1) * LANES, n + 2 + capacity
    grid = np.empty((2 * capacity + 4, width))
    cells, point, errors = grid[2 : capacity + 4], grid[0], grid[1]
    for c in range(width):
        point[c], errors[c], cells[0, c], cells[1, c] = 0.0, 0.0, 0.0, c < n
    indices, numbers = np.empty(5 * variables + batch, np.int64), np.empty(2 * variables + m)
    basic, nonbasic = indices[: capacity + 2], indices[variables : variables + n + 1]
    place, rows = indices[2 * variables : 3 * variables], indices[3 * variables :][:capacity]
    every, found = indices[4 * variables :][: n + 1], indices[5 * variables :]
    harm, scores = numbers[:variables], numbers[2 * variables :]
    replies, all_duals = numbers[variables:][:n], numbers[variables + n :][:capacity]
    table = _Tableau(cells, basic, nonbasic, place, grid[capacity + 4 :], rows, harm)
    for j in range(n + 1):
        every[j], nonbasic[j], place[j], harm[j] = j, j, -1 - j, 0.0
    basic[1], place[n + 1] = n + 1, 1
    x, basis = np.empty(n), np.empty(variables, np.int64)
    for k in range(len(start)):
        basis[k] = start[k]

    slots, size = np.int64(0), basis[0] if len(start) else 0
    for k in range(size):
        if not len(game.active) or game.active[basis[size + 1 + k]]:
            _add_row(table, game, wide, unit, slots, basis[size + 1 + k], noise)
            slots += 1
    waiting = basis[2 * size + 1 : len(start) if eager else 0]
    if not slots:
        for j in range(n):
            x[j] = 1 / n
        _scan(game, wide, every, x, scores)
        _add_row(table, game, wide, unit, slots, peaks(scores, found), noise)
        slots, size, basis[1], waiting = slots + 1, 1, 0, found
        for j in range(n):
            if table.slacks[0, j] > table.slacks[0, basis[1]]:
                basis[1] = j
    _enter_basis(table, slots, basis[1 : size + 1], noise)

    paused, work, lower, upper, allowed = False, 0.0, -math.inf, math.inf, 0.0
    rounds, idle, violation = 40 + 4 * n, 0, -math.inf
    for done in range(rounds):
        for k in range(len(waiting)):
            row = waiting[k]
            wanted = done == 0 or eager or scores[row] > violation
            playing = not len(game.active) or game.active[row]
            if wanted and playing and slots < capacity and not _holds(table, slots, row):
                _add_row(table, game, wide, unit, slots, row, noise)
                slots += 1
        most = int(min(20 * (n + slots), _PAUSE_AFTER / (n * slots)))
        work += (_optimise(table, slots + 2, game.max_gap / unit, noise, most) * slots + m) * n
        _refine(table, slots, point, errors)
        _read_strategies(table, x, all_duals[:slots])
        _scan(game, wide, every, x, scores)
        ceiling, floor = scores[peaks(scores, found)], -math.inf
        violation = cells[place[n], -1 - place[n + 1]] * unit
        last = idle > 1 or done == rounds - 1 or work >= _PAUSE_AFTER
        # The other end is worth computing only once this one has come near the small game's value.
        allowed = promise(game, violation, violation) if tolerance < 0 else tolerance
        if ceiling <= violation + allowed or last or (ceiling <= cutoff or wide):
            _scan(game, not wide, rows, all_duals[:slots], replies)
            floor = -replies[peaks(replies, every[n:])]
        lower, upper = (-ceiling, -floor) if wide else (floor, ceiling)
        allowed = promise(game, lower, upper) if tolerance < 0 else tolerance
        if upper - lower <= allowed or upper <= cutoff:
            break
        if last:
            paused = work >= _PAUSE_AFTER
            break
        violation += allowed / 2
        idle += 1
        for k in range(batch):
            if scores[found[k]] > violation and not _holds(table, slots, found[k]):
                idle = 0
                break
        if capacity < m:
            slots = _drop_slack_rows(table, slots, capacity - batch)
        waiting = found

    for row in range(m):
        scores[row] = 0.0
    for slot in range(slots):
        scores[rows[slot]] = all_duals[slot]
    p, prior = (scores, x) if wide else (x, scores)
    length = _read_basis(table, slots, x, basis)
    return paused, lower + 0.0, upper + 0.0, allowed, p, prior, basis[:length]
