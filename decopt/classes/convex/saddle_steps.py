"""The compiled Newton equations of :mod:`decopt.classes.convex.saddle`.

With ``G`` the payoffs, ``mu`` the prior, ``A`` and ``E`` the inequalities and the equalities,
``s`` the slacks and ``y`` their multipliers, they are::

    gradient_b = A' y_b + E' beta_b                mu_b y_b s_b = target
    G_b.p + y_b.s_b + shortfall_b = ceiling         mu_b shortfall_b = target
    mu.G(a) - excess_a = floor                      p_a excess_a = target

The unknowns, their steps and the residuals are tables with one row for each decision. Each point's
own system is banded, so a class such as Lipschitz functions on a line costs little. A tridiagonal
one is kept as two columns: its diagonal, and the entries left of that.
"""

from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.jit import BOOL, FLOAT, INT, inlined, inner, kernel, reads, writes
from decopt.numerics.linear_algebra import decompose, dot, solve_many, solve_one, subtract

#: Columns of the unknowns. Then come the slacks, their multipliers, and the equalities' ones. The
#: ceiling and the floor are repeated in every row.
CEILING, FLOOR, P, PRIOR, SHORTFALL, EXCESS, SLACKS = range(7)
#: Columns of the residuals. Then come the products of the inequalities, and the gradient.
ROW, COLUMN, P_PRODUCT, PRIOR_PRODUCT, PRODUCTS = range(5)

#: The fields of ``saddle.Region`` up to its equalities; then its band, with the points' factors.
_REGION = (reads(2), reads(1, "int64"), reads(1, "int64"), reads(1), reads(2))
_POINTS = (INT, reads(3), reads(2, "int64"), reads(2))
_FEW_ENTRIES = 8


@kernel(*_REGION, reads(2), reads(1), reads(2), reads(2))
def measure(
    inequalities: Floats, rows: Ints, columns: Ints, entries: Floats, equalities: Floats,
    state: Floats, p: Floats, payoff: Floats, gradient: Floats,
) -> tuple[Floats, float]:  # fmt: skip
    """Return the residuals at a target of 0, and the sum of all products."""
    count, (faces, size) = len(state), inequalities.shape
    residuals, earned, gap = np.empty((count, PRODUCTS + faces + size)), np.zeros(count), 0.0
    for b in range(count):
        subtract(earned, -state[b, PRIOR], payoff[b])
    for b in range(count):
        own, out = state[b], residuals[b]
        slacks, multipliers = own[SLACKS : SLACKS + faces], own[SLACKS + faces :]
        unmet, prior, products = out[PRODUCTS + faces :], own[PRIOR], dot(slacks, multipliers)
        for at in range(size):
            unmet[at] = gradient[b, at]
        _add_product(unmet, -1.0, columns, entries, rows, multipliers)
        for equality in range(len(equalities)):
            subtract(unmet, multipliers[faces + equality], equalities[equality])
        each = out[PRODUCTS:]
        for face in range(faces):
            each[face] = prior * multipliers[face] * slacks[face]
        out[ROW] = dot(payoff[b], p) + products + own[SHORTFALL] - own[CEILING]
        out[COLUMN] = earned[b] - (own[EXCESS] + own[FLOOR])
        out[P_PRODUCT], out[PRIOR_PRODUCT] = own[P] * own[EXCESS], prior * own[SHORTFALL]
        gap += out[P_PRODUCT] + out[PRIOR_PRODUCT] + prior * products
    return residuals, gap


@kernel(writes(2), reads(2), FLOAT, reads(1))
def correct(trial: Floats, now: Floats, length: float, targets: Floats) -> None:
    """Turn the residuals after a trial step, of any length but 0, into those to cancel.

    What the trial shows beyond the linear model is the equations' curvature on the step.
    """
    for b in range(len(now)):
        own, before = trial[b], now[b]
        for at in range(len(own) if length else 0):
            own[at] = 2 * before[at] + (own[at] - before[at]) / length
        subtract(own[P_PRODUCT : P_PRODUCT + len(targets)], 1.0, targets)


@inner
def _add_product(
    target: Floats, sign: float, into: Ints, entries: Floats, out_of: Ints, vector: Floats
) -> None:
    """Add a sparse matrix times a vector. Unsigned indices spare a test for negative ones."""
    for at in range(len(entries)):
        target[np.uint64(into[at])] += sign * entries[at] * vector[np.uint64(out_of[at])]


@inlined
def _span(slopes: Floats, b: int, at: int) -> tuple[int, int]:
    """Return the range of decisions whose payoff moves with entry ``at`` of point ``b``."""
    return (0, len(slopes)) if slopes.shape[2] == len(slopes) or at == b else (at, at + 1)


@inlined
def _slope(slopes: Floats, b: int, at: int, a: int) -> Any:
    if slopes.shape[2] == len(slopes):
        return slopes[b, at, a]
    return slopes[b, at, 0] if a == at else 1.0


@inner
def _factor_tridiagonal(
    rows: Ints, columns: Ints, entries: Floats, weights: Floats, bends: Floats, matrix: Floats
) -> None:
    """Fill in the inverse of each pivot, and the multiple of the row before that was taken off."""
    whole, inverse = bends.shape[1] > 1, 0.0
    for j in range(len(matrix)):
        matrix[j, 0], matrix[j, 1] = bends[j, j * whole], bends[j, j - 1] if whole and j else 0.0
    for at in range(len(entries)):
        row, factor = np.uint64(columns[at]), weights[np.uint64(rows[at])] * entries[at]
        matrix[row, 0] += factor * entries[at]
        if at and rows[at - 1] == rows[at]:
            matrix[row, 1] += factor * entries[at - 1]
    for j in range(len(matrix)):
        diagonal, ratio = matrix[j, 0], matrix[j, 1] * inverse
        inverse = 1 / (diagonal + (1e-15 * diagonal + 1e-300) - ratio * matrix[j, 1])
        matrix[j, 0], matrix[j, 1] = inverse, ratio


@inner
def _solve_point(factors: Floats, band: int, pivots: Ints, side: Floats) -> None:
    if factors.shape[1] == len(factors):
        solve_one(factors, band, pivots, side)
        return
    carried = 0.0
    for at in range(len(side)):
        side[at] = carried = side[at] - factors[at, 1] * carried
    carried = 0.0
    for back in range(len(side)):
        j = np.uint64(len(side) - 1 - back)
        side[j] = carried = side[j] * factors[j, 0] - carried
        carried *= factors[j, 1]


@inner
def _solve_sides(factors: Floats, band: int, pivots: Ints, sides: Floats) -> None:
    if factors.shape[1] == len(factors):
        solve_many(factors, band, pivots, sides)
        return
    for at in range(1, len(sides)):
        subtract(sides[at], factors[at, 1], sides[at - 1])
    for at in range(len(sides) - 1, -1, -1):
        after = (at + 1) % len(sides)  # The first row's multiple is 0.
        side, later, inverse, ratio = sides[at], sides[after], factors[at, 0], factors[after, 1]
        for column in range(len(side)):
            side[column] = side[column] * inverse - ratio * later[column]


@kernel(*_REGION, reads(1, "int64"), INT, reads(2), reads(3))
def factor_points(
    inequalities: Floats, rows: Ints, columns: Ints, entries: Floats, equalities: Floats,
    starts: Ints, band: int, state: Floats, curvature: Floats,
) -> tuple[Floats, Ints, Floats]:  # fmt: skip
    """Factor each point's own system, and return the inequalities' push on each point too."""
    count, (faces, size) = len(state), inequalities.shape
    full = size + len(equalities)
    width = 2 if band <= 1 and full > 2 else full
    factors, pivots = np.empty((count, full, width)), np.empty((count, full), dtype=np.int64)
    push, weights = np.zeros((count, size)), np.empty(faces)
    for b in range(count):
        matrix, slacks, multipliers = factors[b], state[b, SLACKS:], state[b, SLACKS + faces :]
        _add_product(push[b], 1.0, columns, entries, rows, multipliers)
        for face in range(faces):
            weights[face] = multipliers[face] / slacks[face]
        bends = curvature[b % len(curvature)]
        if width < full:
            _factor_tridiagonal(rows, columns, entries, weights, bends, matrix)
            continue
        for j in range(full):
            within = matrix[j, max(j - band, 0) : j + band + 1]
            for column in range(len(within)):
                within[column] = 0.0
        for at in range(len(entries)):
            face, row = rows[at], np.uint64(columns[at])
            factor, first, last = weights[face] * entries[at], starts[face], starts[face + 1]
            if last - first > _FEW_ENTRIES and band >= size - 1:
                subtract(matrix[row, :size], -factor, inequalities[face])
                continue
            while first < last:
                matrix[row, np.uint64(columns[first])] += factor * entries[first]
                first += 1
        for j in range(size):
            if bends.shape[1] > 1:
                subtract(matrix[j, :size], -1.0, bends[j])
            else:
                matrix[j, j] += bends[j, 0]
            # A direction that nothing bends or blocks must not give a pivot of zero.
            matrix[j, j] += 1e-15 * matrix[j, j] + 1e-300
            for equality in range(len(equalities)):
                matrix[j, size + equality] = matrix[size + equality, j] = equalities[equality, j]
        decompose(matrix, band, pivots[b])
    return factors, pivots, push


@kernel(*_POINTS, reads(2), reads(1), reads(2), reads(3), reads(2), BOOL, BOOL)
def factor_joint(
    band: int, factors: Floats, pivots: Ints, push: Floats, state: Floats, p: Floats,
    payoff: Floats, slopes: Floats, residuals: Floats, hold_p: bool, hold_prior: bool,
) -> tuple[Floats, Ints, Floats]:  # fmt: skip
    """Eliminate the points, and factor what is left: relative steps in ``p`` and the prior.

    Return the factors and the rows' scales. The scale of a row whose unknown is held is 0.
    """
    count, size = push.shape
    last = 2 * count + 1
    moves, pushed = np.empty((factors.shape[1], count)), np.empty(factors.shape[1])
    joint, scales = np.zeros((last + 1, last + 1)), np.zeros(last + 1)
    for b in range(count):
        # How the point moves with relative steps in p, and with one in its own prior.
        prior, own = state[b, PRIOR], joint[count + b]
        for at in range(len(moves)):
            move, pushed[at] = moves[at], push[b, at] if at < size else 0.0
            for a in range(count):
                move[a] = 0.0
            first, stop = _span(slopes, b, at) if at < size else (0, 0)
            for a in range(first, stop):
                move[a] = _slope(slopes, b, at, a) * p[a]
        _solve_sides(factors[b], band, pivots[b], moves)
        _solve_point(factors[b], band, pivots[b], pushed)
        for at in range(size):
            first, stop = _span(slopes, b, at)
            for a in range(first, stop):
                force = prior * p[a] * _slope(slopes, b, at, a)
                subtract(joint[a, :count], -force, moves[at])
                joint[a, count + b] += force * pushed[at]
                own[a] += force * pushed[at]
            own[count + b] += prior * push[b, at] * pushed[at]
        for a in range(count):
            joint[a, count + b] += prior * p[a] * payoff[b, a]
            own[a] += prior * p[a] * payoff[b, a]
        joint[b, b] += residuals[b, P_PRODUCT]
        own[count + b] -= _total(residuals[b, PRIOR_PRODUCT : residuals.shape[1] - size])
        joint[b, last], joint[last, b] = -p[b], p[b]
        own[last - 1], joint[last - 1, count + b] = -prior, prior
    for row in range(last + 1):
        largest = 1e-300
        for column in range(2 * count):
            largest = max(largest, abs(joint[row, column]))
        held = hold_p if row < count or row == last else hold_prior
        scales[row] = 0.0 if held else 1 / largest
        for column in range(last + 1):
            is_held = hold_p if column < count or column == last else hold_prior
            joint[row, column] *= 0.0 if is_held else scales[row]
        joint[row, row] += 1.0 if held else 0.0
    joint_pivots = np.zeros(last + 1, dtype=np.int64)
    decompose(joint, last, joint_pivots)
    return joint, joint_pivots, scales


@kernel(_nrt=False, fastmath={"reassoc"})
def _total(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@kernel(
    *_REGION[1:4], *_POINTS, reads(2), reads(1, "int64"), reads(1), reads(2), reads(1), reads(3),
    reads(2), writes(2),
)  # fmt: skip
def step(
    rows: Ints, columns: Ints, entries: Floats, band: int, factors: Floats, pivots: Ints,
    push: Floats, joint: Floats, joint_pivots: Ints, scales: Floats,
    state: Floats, p: Floats, slopes: Floats, residuals: Floats, change: Floats,
) -> tuple[Floats, float]:  # fmt: skip
    """Fill ``change`` with the step that cancels some residuals.

    Return the points' steps, and the length at which the step first hits a bound.
    """
    (count, size), faces = push.shape, residuals.shape[1] - PRODUCTS - push.shape[1]
    local, right = np.zeros((count, factors.shape[1])), np.zeros(2 * count + 2)
    by_face, more = np.empty(faces), np.empty(factors.shape[1])
    right[-2] = right[-1] = 1.0
    for b in range(count):
        own, wanted, drift = state[b], residuals[b], local[b]
        slacks, products, prior = own[SLACKS:], wanted[PRODUCTS:], own[PRIOR]
        subtract(drift[:size], -1.0, products[faces:])
        for face in range(faces):
            by_face[face] = products[face] / (prior * slacks[face])
        _add_product(drift, 1.0, columns, entries, rows, by_face)
        _solve_point(factors[b], band, pivots[b], drift)
        for at in range(size):
            first, stop = _span(slopes, b, at)
            for a in range(first, stop):
                right[a] -= prior * drift[at] * _slope(slopes, b, at, a)
        right[count + b] = _total(products[:faces]) + wanted[PRIOR_PRODUCT]
        right[count + b] -= prior * (wanted[ROW] + dot(push[b], drift))
        right[-2] -= prior
        right[-1] -= own[P]
    for a in range(count):
        right[a] = state[a, P] * (right[a] - residuals[a, COLUMN]) - residuals[a, P_PRODUCT]
    for row in range(len(right)):
        right[row] *= scales[row]
    solve_one(joint, len(right), joint_pivots, right)

    points, steepest = np.empty((count, size)), 1e-3
    for b in range(count):
        own, wanted, out, of_prior = state[b], residuals[b], change[b], right[count + b]
        point, prior = points[b], own[PRIOR]
        for at in range(len(more)):
            force = push[b, at] * of_prior if at < size else 0.0
            first, stop = _span(slopes, b, at) if at < size else (0, 0)
            for a in range(first, stop):
                force += _slope(slopes, b, at, a) * p[a] * right[a]
            more[at] = force
        _solve_point(factors[b], band, pivots[b], more)
        for at in range(size):
            point[at] = local[b, at] + more[at]
        for at in range(size, len(more)):
            out[SLACKS + 2 * faces + at - size] = local[b, at] + more[at]
        out[CEILING], out[FLOOR] = right[-2], right[-1]
        out[P], out[PRIOR] = own[P] * right[b], prior * of_prior
        out[SHORTFALL] = -wanted[PRIOR_PRODUCT] / prior - own[SHORTFALL] * of_prior
        out[EXCESS] = -wanted[P_PRODUCT] / own[P] - own[EXCESS] * right[b]
        slacks, multipliers, products = own[SLACKS:], own[SLACKS + faces :], wanted[PRODUCTS:]
        of_slacks, of_multipliers = out[SLACKS:], out[SLACKS + faces :]
        for face in range(faces):
            of_slacks[face] = 0.0
        _add_product(of_slacks, -1.0, rows, entries, columns, point)
        for face in range(faces):
            force = -multipliers[face] * of_slacks[face] - products[face] / prior
            of_multipliers[face] = force / slacks[face] - multipliers[face] * of_prior
        steepest = _steepest(own[P : SLACKS + 2 * faces], out[P:], steepest)
    return points, 1 / steepest


@inner
def _steepest(values: Floats, steps: Floats, steepest: float) -> float:
    """Raise ``steepest`` to the largest relative fall. A vector loop first looks for any."""
    steeper = 0
    for at in range(len(values)):
        steeper += -steps[at] > steepest * values[at]
    for at in range(len(values) if steeper else 0):
        if -steps[at] > steepest * values[at]:
            steepest = -steps[at] / values[at]
    return steepest
