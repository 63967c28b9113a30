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

from decopt.arrays import EPS, Floats, Ints
from decopt.solvers.jit import BOOL, FLOAT, INT, kernel, reads, record, writes
from decopt.solvers.payoff import Payoff

_PAYOFF = record(
    Payoff, reads(2), reads(1), reads(1), reads(1), reads(2), reads(1, "boolean"), *[FLOAT] * 5
)
_BLOCK = 1024
BATCH, KEEP, EAGER = 4, 5, 20
_FUSED = {"contract"}
_ANY_ORDER = {"contract", "reassoc"}

#: Tableau cells to update before handing control back, so that Ctrl-C is heard.
_PAUSE_AFTER = 2e9


# Certificates: the payoff of every row against p, and of every column against a prior.


@kernel(inline="always")
def _padded(game: Payoff, regret: float, information: float, terms: int, side: float) -> float:
    """Move ``regret - information``, sums of ``terms`` terms, outward by their rounding error."""
    pad = (terms + 3) * EPS * (regret + information) + (9 * EPS + game.rounding) * information
    drift = game.drift * math.sqrt(game.gamma)
    if drift > 0:
        pad += drift * (2 * math.sqrt(information) + drift)
    return regret - information + side * (pad + game.gap_error)


@kernel(_PAYOFF, FLOAT, FLOAT)
def promise(game: Payoff, lower: float, upper: float) -> float:
    """Return the width within which a bracket is closed, more where the inputs were computed."""
    value = max(lower, -upper, 0.0)
    information = game.max_gap + value
    drift = game.drift * math.sqrt(game.gamma)
    computed = max(game.rounding - 8 * EPS, 0.0) * information + game.gap_error
    computed += drift * (2 * math.sqrt(information) + drift)
    return 1e-9 * value + 16 * (len(game.means) + 4) * EPS * game.max_gap + 4 * computed


@kernel(_PAYOFF, reads(1), FLOAT, INT, INT, writes(1), fastmath=_FUSED)
def row_bounds(game: Payoff, p: Floats, side: float, first: int, last: int, out: Floats) -> None:
    """Bound ``G p`` from above (side 1) or below (side -1), for the models in a range."""
    # Four decisions share each pass over the sums, and spare places get weight 0.
    played, weights = np.zeros(len(p) + 3, np.int64), np.zeros(len(p) + 3)
    terms, shared = 0, 0.0
    for a in range(len(p)):
        if p[a] > 0:
            played[terms], weights[terms] = a, p[a]
            terms += 1
            if len(game.spread):
                shared += game.gamma * p[a] * game.spread[a]
    regret, information = np.empty(min(_BLOCK, len(out))), np.empty(min(_BLOCK, len(out)))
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


@kernel(inline="always")
def _information(game: Payoff, model: int, a: int) -> float:
    """Return ``gamma * D`` for one cell."""
    if game.table.size:
        return float(game.gamma * game.table[a, model])
    error = game.means[a, model] - game.center[a]
    spread = game.spread[a] if len(game.spread) else 0.0
    return float(game.gamma * error * error + game.gamma * spread)


@kernel(_PAYOFF, reads(1, "int64"), reads(1), INT, writes(1), fastmath=_FUSED)
def column_bounds(game: Payoff, models: Ints, weights: Floats, terms: int, out: Floats) -> None:
    """Bound ``-prior' G`` from above, for the prior that puts ``weights`` on ``models``."""
    for a in range(len(out)):
        regret, information = 0.0, 0.0
        for k in range(terms):
            regret += weights[k] * (game.best[models[k]] - game.means[a, models[k]])
            information += weights[k] * _information(game, models[k], a)
        out[a] = -_padded(game, regret, information, terms, -1.0)


# The tableau. With n columns in the game, variable j < n is x[j], n is v, n + 1 is sum(x) - 1, and
# n + 2 + s is the slack of working row s. Each line gives a basic variable in terms of the n + 1
# others, and ends with its value. Line 0 is the cost that the dual simplex follows.


class _Tableau(NamedTuple):
    cells: Floats
    #: The variable of each line and of each column; a variable's line, or -1 - its column.
    basic: Ints
    nonbasic: Ints
    place: Ints
    #: The working rows' payoffs, and their positions in the whole game.
    payoffs: Floats
    rows: Ints
    #: For each variable, how far the bracket moves if one unit of it (or its dual) is clipped.
    harm: Floats
    scratch: Floats


@kernel(fastmath=_FUSED)
def _pivot(table: _Tableau, lines: int, line: int, column: int, noise: float) -> None:
    """Exchange two variables. A cell that cancels to ``noise`` of its size becomes zero.

    That test needs no scale, and it leaves no rounding residue to be taken for a pivot later.
    """
    cells, pivot_line = table.cells, table.scratch
    width = cells.shape[1]
    inverse = 1 / cells[line, column]
    for c in range(width):
        pivot_line[c] = -inverse * cells[line, c]
    pivot_line[column] = inverse
    for r in range(lines):
        factor = cells[r, column]
        if factor != 0 and r != line:
            for c in range(width):
                old = cells[r, c]
                new = old + factor * pivot_line[c]
                cells[r, c] = new if abs(new) > noise * abs(old) else 0.0
            cells[r, column] = factor * inverse
    for c in range(width):
        cells[line, c] = pivot_line[c]
    leaving, entering = table.basic[line], table.nonbasic[column]
    table.basic[line], table.nonbasic[column] = entering, leaving
    table.place[entering], table.place[leaving] = line, -1 - column


@kernel(fastmath=_FUSED)
def _add_terms(table: _Tableau, line: int, factors: Floats, noise: float) -> None:
    """Write ``factors . (x, v)`` into a line, in terms of the nonbasic variables."""
    cells = table.cells
    width = cells.shape[1]
    total, size = table.scratch[:width], table.scratch[width:]
    for c in range(width):
        total[c], size[c] = 0.0, 0.0
    for variable in range(width - 1):
        factor, place = factors[variable], table.place[variable]
        if place < 0:
            total[-1 - place] += factor
        elif factor != 0:
            for c in range(width):
                term = factor * cells[place, c]
                total[c] += term
                size[c] += abs(term)
    for c in range(width):
        cells[line, c] = total[c] if abs(total[c]) > noise * size[c] else 0.0


@kernel()
def _add_row(
    table: _Tableau, game: Payoff, wide: bool, unit: float, slot: int, row: int, noise: float
) -> None:
    """Put a row of the game in a free slot, with its slack ``v - H[row] x`` basic."""
    n = table.payoffs.shape[1] - 1
    factors, deepest = table.payoffs[slot], 0.0
    for j in range(n):
        model, a = (j, row) if wide else (row, j)
        entry = (game.best[model] - game.means[a, model] - _information(game, model, a)) / unit
        factors[j] = entry if wide else -entry
        deepest = max(deepest, factors[j])
        table.harm[j] = max(table.harm[j], -factors[j])
    factors[n] = 1.0
    table.rows[slot], table.harm[n + 2 + slot] = row, deepest
    table.basic[slot + 2], table.place[n + 2 + slot] = n + 2 + slot, slot + 2
    _add_terms(table, slot + 2, factors, noise)


@kernel()
def _holds(table: _Tableau, slots: int, row: int) -> bool:
    known = False
    for slot in range(slots):
        known |= table.rows[slot] == row
    return known


@kernel()
def _drop_slack_rows(table: _Tableau, slots: int, keep: int) -> int:
    """Free the slots of the slackest rows until ``keep`` are left, and return how many are."""
    cells, n = table.cells, table.cells.shape[1] - 2
    while slots > keep:
        line, most = -1, -math.inf
        for r in range(1, slots + 2):
            if table.basic[r] > n + 1 and cells[r, n + 1] > most:
                line, most = r, cells[r, n + 1]
        if line < 0:
            break
        slots -= 1
        freed, moved, last = table.basic[line], n + 2 + slots, slots + 2
        for c in range(n + 2):
            cells[line, c] = cells[last, c]
        table.basic[line] = table.basic[last]
        table.place[table.basic[line]] = line
        if freed != moved:
            for j in range(n + 1):
                table.payoffs[freed - n - 2, j] = table.payoffs[slots, j]
            table.rows[freed - n - 2], table.harm[freed] = table.rows[slots], table.harm[moved]
            place = table.place[freed] = table.place[moved]
            if place < 0:
                table.nonbasic[-1 - place] = freed
            else:
                table.basic[place] = freed
    return slots


@kernel(fastmath=_ANY_ORDER)
def _dot(first: Floats, second: Floats, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += first[k] * second[k]
    return total


@kernel()
def _optimise(table: _Tableau, lines: int, gap: float, noise: float, most: int) -> int:
    """Pivot until the small game is solved, at most ``most`` times, and return how many.

    A warm basis may be feasible for neither player. The dual simplex first follows costs whose
    wrong signs were flipped, then the primal simplex follows the true ones.
    """
    cells, n = table.cells, table.cells.shape[1] - 2
    value_line, fixed = table.place[n], -1 - table.place[n + 1]
    for c in range(n + 1):
        cells[0, c] = abs(cells[value_line, c])
    dual = True
    for pivots in range(most):
        size = gap + abs(cells[value_line, n + 1])
        slack = (n + 8) * EPS / 4 * size
        line, column, best = -1, -1, 0.0
        if dual:
            for r in range(1, lines):
                value, variable = cells[r, n + 1], table.basic[r]
                harm = max(table.harm[variable], size) if variable < n else 1.0
                if value * harm < -slack and variable != n:
                    length = _dot(cells[r], cells[r], n + 1) - cells[r, fixed] ** 2
                    steepness = -value / math.sqrt(1 + abs(length))
                    if line < 0 or steepness > best:
                        line, best = r, steepness
            dual = line >= 0
        if dual:
            # Harris's test: of the columns that nearly tie for the least ratio, the largest pivot.
            reach, best = math.inf, 0.0
            for c in range(n + 1):
                if cells[line, c] > 0 and c != fixed:
                    variable = table.nonbasic[c]
                    harm = 1.0 if variable < n else max(table.harm[variable], size)
                    reach = min(reach, (max(cells[0, c], 0.0) + slack / harm / 2) / cells[line, c])
            for c in range(n + 1):
                if cells[line, c] > best and c != fixed and cells[0, c] <= reach * cells[line, c]:
                    column, best = c, cells[line, c]
        else:
            for c in range(n + 1):
                cost, variable = cells[value_line, c], table.nonbasic[c]
                harm = 1.0 if variable < n else max(table.harm[variable], size)
                if cost * harm < -slack and c != fixed:
                    length = 1.0
                    for r in range(1, lines):
                        length += cells[r, c] ** 2
                    if column < 0 or -cost / math.sqrt(length) > best:
                        column, best = c, -cost / math.sqrt(length)
            if column < 0:
                return pivots
            reach, best = math.inf, 0.0
            for r in range(1, lines):
                if cells[r, column] < 0 and r != value_line:
                    variable = table.basic[r]
                    harm = max(table.harm[variable], size) if variable < n else 1.0
                    room = max(cells[r, n + 1], 0.0) + slack / harm / 2
                    reach = min(reach, room / -cells[r, column])
            for r in range(1, lines):
                step = -cells[r, column]
                if step > best and r != value_line and cells[r, n + 1] <= reach * step:
                    line, best = r, step
        if line < 0 or column < 0:
            return pivots
        _pivot(table, lines, line, column, noise)
    return most


@kernel(fastmath=_FUSED)
def _refine(table: _Tableau, slots: int, point: Floats, errors: Floats) -> None:
    """Re-solve the basis from the payoffs themselves, for both players.

    This is one step of iterative refinement, with the tableau as the inverse. It makes each
    equation hold to the rounding of its own terms, even where weights differ by 1e20.
    """
    cells, n = table.cells, table.cells.shape[1] - 2
    total = 0.0
    for j in range(n + 1):
        point[j] = cells[table.place[j], n + 1] if table.place[j] >= 0 else 0.0
        errors[j] = 0.0
        if j < n:
            total += point[j]
    fixed = -1 - table.place[n + 1]
    errors[fixed] = total - 1
    for slot in range(slots):
        slack, place = _dot(table.payoffs[slot], point, n + 1), table.place[n + 2 + slot]
        if place < 0:
            errors[-1 - place] = slack
        else:
            cells[place, n + 1] = slack
    for r in range(1, slots + 2):
        cells[r, n + 1] -= _dot(cells[r], errors, n + 1)

    # v equals the duals' combination of the constraints, plus what that leaves over in (x, v).
    value_line = table.place[n]
    for j in range(n):
        errors[j] = -cells[value_line, fixed]
    errors[n] = 1.0
    for c in range(n + 1):
        if table.nonbasic[c] > n + 1:
            slot, weight = table.nonbasic[c] - n - 2, cells[value_line, c]
            for j in range(n + 1):
                errors[j] -= weight * table.payoffs[slot, j]
    _add_terms(table, 0, errors, 0.0)
    for c in range(n + 1):
        cells[value_line, c] = cells[0, c] + (cells[value_line, c] if table.nonbasic[c] > n else 0)


@kernel()
def _enter_basis(table: _Tableau, slots: int, columns: Ints, noise: float) -> None:
    """Make ``v`` and the columns basic, in place of the sum and the working rows' slacks."""
    n = table.cells.shape[1] - 2
    # These two pivots subtract a column and a row from all others, so the heaviest column and
    # the shallowest row are used: their entries are the least likely to swamp the rest.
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


@kernel()
def _read_strategies(table: _Tableau, slots: int, x: Floats, duals: Floats) -> None:
    """Read off the columns' weights and the working rows', as distributions whatever happened."""
    cells, n = table.cells, len(x)
    for j in range(n):
        x[j] = cells[table.place[j], n + 1] if table.place[j] >= 0 else 0.0
    for slot in range(slots):
        place = table.place[n + 2 + slot]
        duals[slot] = cells[table.place[n], -1 - place] if place < 0 else 0.0
    for weights, size in ((x, n), (duals, slots)):
        total = 0.0
        for k in range(size):
            weights[k] = weights[k] if weights[k] > 0 else 0.0
            total += weights[k]
        for k in range(size):
            weights[k] = weights[k] / total if 0 < total < math.inf else 1 / size


# The working-set loop.


@kernel(reads(1), writes(1, "int64"))
def peaks(scores: Floats, found: Ints) -> int:
    """Find the highest score in each of ``len(found)`` stretches, and return the highest of all.

    That picks nearly the same rows as a partial sort would, in one pass.
    """
    top = 0
    for k in range(len(found)):
        start = k * len(scores) // len(found)
        stretch = scores[start : (k + 1) * len(scores) // len(found)]
        best, high = 0, stretch[0]
        for i in range(len(stretch)):
            if stretch[i] > high:
                best, high = i, stretch[i]
        found[k] = start + best
        if high > scores[top]:
            top = start + best
    return top


@kernel()
def _scan(
    game: Payoff, for_p: bool, items: Ints, weights: Floats, size: int, scores: Floats
) -> None:
    """Bound from above what each of the opponent's choices gets against ``p``, or a prior."""
    if for_p:
        p = np.zeros(len(game.means))
        for k in range(size):
            p[items[k]] = weights[k]
        row_bounds(game, p, 1.0, 0, len(scores), scores)
    else:
        models, prior, terms = np.empty(size, np.int64), np.empty(size), 0
        for k in range(size):
            if weights[k] > 0:
                models[terms], prior[terms] = items[k], weights[k]
                terms += 1
        column_bounds(game, models, prior, terms, scores)


@kernel(_PAYOFF, BOOL, reads(1, "int64"), FLOAT, FLOAT, FLOAT)
def solve(
    game: Payoff, wide: bool, start: Ints, tolerance: float, cutoff: float, noise: float
) -> tuple[bool, float, float, float, Floats, Floats, Ints]:
    """Return whether it paused, the bracket, the width allowed, ``p``, the prior and a basis.

    A basis lists its size k, k columns (the heaviest first), k rows, and then other rows worth
    keeping. ``start`` is one, or empty. A negative ``tolerance`` asks for :func:`promise`.
    """
    decisions, models = game.means.shape
    m, n = (decisions, models) if wide else (models, decisions)
    unit = math.ldexp(0.5, math.frexp(game.max_gap)[1])
    batch = min(m, BATCH * n // 4 + 4)
    capacity = min(m, KEEP * n // 4 + 4 + batch)
    table = _Tableau(
        np.empty((capacity + 2, n + 2)),
        np.empty(capacity + 2, np.int64),
        np.empty(n + 1, np.int64),
        np.empty(n + 2 + capacity, np.int64),
        np.empty((capacity, n + 1)),
        np.empty(capacity, np.int64),
        np.zeros(n + 2 + capacity),
        np.empty(2 * n + 4),
    )
    every, found = np.empty(n + 1, np.int64), np.empty(batch, np.int64)
    x, duals, scores, replies = np.empty(n), np.empty(capacity), np.empty(m), np.empty(n)
    point, errors = np.empty(n + 1), np.empty(n + 1)
    for j in range(n + 2):
        table.cells[0, j], table.cells[1, j] = 0.0, 1.0 if j < n else n - j
    for j in range(n + 1):
        every[j], table.nonbasic[j], table.place[j] = j, j, -1 - j
    table.basic[1], table.place[n + 1] = n + 1, 1

    slots, size = np.int64(0), start[0] if len(start) else 0
    for row in start[size + 1 : 2 * size + 1]:
        if not len(game.active) or game.active[row]:
            _add_row(table, game, wide, unit, slots, row, noise)
            slots += 1
    if slots:
        columns, waiting = start[1 : size + 1].copy(), start[2 * size + 1 :].copy()
    else:
        for j in range(n):
            x[j] = 1 / n
        _scan(game, not wide, every, x, n, scores)
        _add_row(table, game, wide, unit, slots, peaks(scores, found), noise)
        slots, columns, waiting = slots + 1, np.zeros(1, np.int64), found
        for j in range(n):
            if table.payoffs[0, j] > table.payoffs[0, columns[0]]:
                columns[0] = j
    _enter_basis(table, slots, columns, noise)

    paused, work, lower, upper, allowed = False, 0.0, -math.inf, math.inf, 0.0
    rounds, idle, violation = 40 + 4 * n, 0, -math.inf
    for round_ in range(rounds):
        for row in waiting:
            # A row that is not violated yet is worth a place when scans cost more than pivots.
            wanted = round_ == 0 or m > EAGER * capacity or scores[row] > violation
            playing = not len(game.active) or game.active[row]
            if wanted and playing and slots < capacity and not _holds(table, slots, row):
                _add_row(table, game, wide, unit, slots, row, noise)
                slots += 1
        most = int(min(20 * (n + slots), _PAUSE_AFTER / (n * slots)))
        pivots = _optimise(table, slots + 2, game.max_gap / unit, noise, most)
        work += (pivots * slots + m) * n
        _refine(table, slots, point, errors)
        _read_strategies(table, slots, x, duals)
        _scan(game, not wide, every, x, n, scores)
        _scan(game, wide, table.rows, duals, slots, replies)
        ceiling, floor = scores[peaks(scores, found)], math.inf
        for j in range(n):
            floor = min(floor, -replies[j])
        lower, upper = (-ceiling, -floor) if wide else (floor, ceiling)
        allowed = promise(game, lower, upper) if tolerance < 0 else tolerance
        if upper - lower <= allowed or upper <= cutoff:
            break
        if work >= _PAUSE_AFTER:
            paused = True
            break
        violation = table.cells[table.place[n], n + 1] * unit + allowed / 2
        idle += 1
        for row in found:
            if scores[row] > violation and not _holds(table, slots, row):
                idle = 0
                break
        if idle > 2 or round_ == rounds - 1:
            break
        if capacity < m:
            slots = _drop_slack_rows(table, slots, capacity - batch)
        waiting = found

    weights = np.zeros(m)
    basis, size = np.empty(1 + n + slots, np.int64), 0
    for j in range(n):
        if table.place[j] >= 0:
            size += 1
            basis[size] = j
            if x[j] > x[basis[1]]:
                basis[1], basis[size] = j, basis[1]
    basis[0], tight, loose = size, size + 1, 2 * size + 1
    for slot in range(slots):
        weights[table.rows[slot]] = duals[slot]
        if table.place[n + 2 + slot] < 0:
            basis[tight] = table.rows[slot]
            tight += 1
        else:
            basis[loose] = table.rows[slot]
            loose += 1
    p, prior = (weights, x) if wide else (x, weights)
    return paused, lower + 0.0, upper + 0.0, allowed, p, prior, basis[:loose]
