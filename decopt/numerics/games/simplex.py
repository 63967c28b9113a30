"""The compiled game solver: a simplex over a working set of rows.

The small game of the working rows is solved, every row is scanned for violators, and the worst are
added. Its matrix ``H`` is the payoff, or for a wide table minus its transpose, so that the long
side is always the one scanned.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.numerics.games.payoff import (
    PAYOFF_PARTS,
    Payoff,
    column_bounds,
    default_tolerance,
    peaks,
    scan_rows,
    scan_space,
)
from decopt.numerics.games.pivoting import enter_basis, optimise
from decopt.numerics.games.tableau import (
    Tableau,
    add_row,
    basis_size,
    clear,
    drop_slack_rows,
    holds,
    new_tableau,
    read_basis,
    read_strategies,
    refine,
)
from decopt.numerics.jit import BOOL, FLOAT, INT, SMALL, inner, kernel, not_literal, reads

#: Tableau cells to update before handing control back, so that Ctrl-C is heard.
_PAUSE_AFTER = 2e9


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
