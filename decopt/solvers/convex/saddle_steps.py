"""The compiled Newton equations of :mod:`decopt.solvers.convex.saddle`.

With ``G`` the payoffs, ``mu`` the prior, ``A`` and ``E`` the inequalities and the equalities,
``s`` the slacks and ``y`` their multipliers, they are::

    gradient_b = A' y_b + E' beta_b                mu_b y_b s_b = target
    G_b.p + y_b.s_b + shortfall_b = ceiling         mu_b shortfall_b = target
    mu.G(a) - excess_a = floor                      p_a excess_a = target

The unknowns, their steps and the residuals are tables with one row for each decision. Elimination
skips zeros, so a banded class, such as Lipschitz functions on a line, costs little.
"""

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.jit import BOOL, kernel, reads, writes
from decopt.solvers.lu import decompose, solve_many, solve_one, subtract
from decopt.solvers.vectors import dot

#: Columns of the unknowns. Then come the slacks, their multipliers, and the equalities' ones. The
#: ceiling and the floor are repeated in every row.
CEILING, FLOOR, P, PRIOR, SHORTFALL, EXCESS, SLACKS = range(7)
#: Columns of the residuals. Then come the products of the inequalities, and the gradient.
ROW, COLUMN, P_PRODUCT, PRIOR_PRODUCT, PRODUCTS = range(5)

#: The fields of ``saddle.Region``.
_REGION = (reads(2), reads(1, "int64"), reads(1, "int64"), reads(2))
_FEW_ENTRIES = 8


@kernel(*_REGION, reads(2), reads(1), reads(2), reads(2))
def measure(
    inequalities: Floats, starts: Ints, columns: Ints, equalities: Floats,
    state: Floats, p: Floats, payoff: Floats, gradient: Floats,
) -> tuple[Floats, float]:  # fmt: skip
    """Return the residuals at a target of 0, and the sum of all products."""
    count, (faces, size) = len(state), inequalities.shape
    residuals, gap = np.zeros((count, PRODUCTS + faces + size)), 0.0
    for b in range(count):
        own, out = state[b], residuals[b]
        unmet, products = out[PRODUCTS + faces :], 0.0
        subtract(unmet, -1.0, gradient[b])
        for face in range(faces):
            multiplier = own[SLACKS + faces + face]
            products += multiplier * own[SLACKS + face]
            out[PRODUCTS + face] = own[PRIOR] * multiplier * own[SLACKS + face]
            for at in range(starts[face], starts[face + 1]):
                unmet[columns[at]] -= multiplier * inequalities[face, columns[at]]
        for equality in range(len(equalities)):
            subtract(unmet, own[SLACKS + 2 * faces + equality], equalities[equality])
        out[ROW] = dot(payoff[b], p) + products + own[SHORTFALL] - own[CEILING]
        for other in range(count):
            out[COLUMN] += state[other, PRIOR] * payoff[other, b]
        out[COLUMN] -= own[EXCESS] + own[FLOOR]
        out[P_PRODUCT], out[PRIOR_PRODUCT] = own[P] * own[EXCESS], own[PRIOR] * own[SHORTFALL]
        gap += out[P_PRODUCT] + out[PRIOR_PRODUCT] + own[PRIOR] * products
    return residuals, gap


@kernel(*_REGION, reads(2), reads(3))
def factor_points(
    inequalities: Floats,
    starts: Ints,
    columns: Ints,
    equalities: Floats,
    state: Floats,
    curvature: Floats,
) -> tuple[Floats, Ints, Floats]:
    """Factor each point's own system, and return the inequalities' push on each point too."""
    count, (faces, size) = len(state), inequalities.shape
    full = size + len(equalities)
    factors, pivots = np.zeros((count, full, full)), np.zeros((count, full), dtype=np.int64)
    push = np.zeros((count, size))
    for b in range(count):
        matrix = factors[b]
        for face in range(faces):
            multiplier = state[b, SLACKS + faces + face]
            weight = multiplier / state[b, SLACKS + face]
            for at in range(starts[face], starts[face + 1]):
                row = columns[at]
                push[b, row] += multiplier * inequalities[face, row]
                if starts[face + 1] - starts[face] > _FEW_ENTRIES:
                    subtract(
                        matrix[row, :size], -weight * inequalities[face, row], inequalities[face]
                    )
                    continue
                for other in range(starts[face], starts[face + 1]):
                    column = columns[other]
                    matrix[row, column] += (
                        weight * inequalities[face, row] * inequalities[face, column]
                    )
        for row in range(size):
            subtract(matrix[row, :size], -1.0, curvature[b % len(curvature), row])
            # A direction that nothing bends or blocks must not give a pivot of zero.
            matrix[row, row] += 1e-15 * matrix[row, row] + 1e-300
            for equality in range(len(equalities)):
                matrix[row, size + equality] = matrix[size + equality, row] = equalities[
                    equality, row
                ]
        decompose(matrix, pivots[b])
    return factors, pivots, push


@kernel(
    reads(3),
    reads(2, "int64"),
    reads(2),
    reads(2),
    reads(1),
    reads(2),
    reads(3),
    reads(2),
    BOOL,
    BOOL,
)
def factor_joint(
    factors: Floats, pivots: Ints, push: Floats, state: Floats, p: Floats,
    payoff: Floats, slopes: Floats, products: Floats, hold_p: bool, hold_prior: bool,
) -> tuple[Floats, Floats, Ints, Floats]:  # fmt: skip
    """Eliminate the points, and factor what is left: relative steps in ``p`` and the prior.

    Return how each point moves with those steps, the factors, and the rows' scales. The scale of
    a row whose unknown is held is 0.
    """
    count, size = push.shape
    last = 2 * count + 1
    moves = np.zeros((count, factors.shape[1], count + 1))
    joint, scales = np.zeros((last + 1, last + 1)), np.zeros(last + 1)
    for b in range(count):
        prior, move, own = state[b, PRIOR], moves[b], joint[count + b]
        for at in range(size):
            for a in range(count):
                move[at, a] = slopes[b, at, a] * p[a]
            move[at, count] = push[b, at]
        solve_many(factors[b], pivots[b], move)
        for at in range(size):
            for a in range(count):
                force = prior * p[a] * slopes[b, at, a]
                if force != 0:
                    subtract(joint[a, :count], -force, move[at])
                    joint[a, count + b] += force * move[at, count]
            subtract(own[:count], -prior * push[b, at], move[at])
            own[count + b] += prior * push[b, at] * move[at, count]
        for a in range(count):
            joint[a, count + b] += prior * p[a] * payoff[b, a]
            own[a] += prior * p[a] * payoff[b, a]
        joint[b, b] += products[b, 0]
        for at in range(1, products.shape[1]):
            own[count + b] -= products[b, at]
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
    decompose(joint, joint_pivots)
    return moves, joint, joint_pivots, scales


@kernel(
    *_REGION[:3], reads(3), reads(2, "int64"), reads(2), reads(3), reads(2), reads(1, "int64"),
    reads(1), reads(2), reads(3), reads(2), writes(2),
)  # fmt: skip
def step(
    inequalities: Floats, starts: Ints, columns: Ints, factors: Floats, pivots: Ints, push: Floats,
    moves: Floats, joint: Floats, joint_pivots: Ints, scales: Floats,
    state: Floats, slopes: Floats, residuals: Floats, change: Floats,
) -> tuple[Floats, float]:  # fmt: skip
    """Fill ``change`` with the step that cancels some residuals.

    Return the points' steps, and the length at which the step first hits a bound.
    """
    count, (faces, size) = len(state), inequalities.shape
    local, right = np.zeros((count, factors.shape[1])), np.zeros(2 * count + 2)
    right[-2] = right[-1] = 1.0
    for b in range(count):
        own, wanted, drift = state[b], residuals[b], local[b]
        subtract(drift[:size], -1.0, wanted[PRODUCTS + faces :])
        for face in range(faces):
            release = wanted[PRODUCTS + face] / (own[PRIOR] * own[SLACKS + face])
            right[count + b] += wanted[PRODUCTS + face]
            for at in range(starts[face], starts[face + 1]):
                drift[columns[at]] += release * inequalities[face, columns[at]]
        solve_one(factors[b], pivots[b], drift)
        for at in range(size):
            subtract(right[:count], own[PRIOR] * drift[at], slopes[b, at])
        right[count + b] += wanted[PRIOR_PRODUCT] - own[PRIOR] * (wanted[ROW] + dot(push[b], drift))
        right[-2] -= own[PRIOR]
        right[-1] -= own[P]
    for a in range(count):
        right[a] = state[a, P] * (right[a] - residuals[a, COLUMN]) - residuals[a, P_PRODUCT]
    for row in range(len(right)):
        right[row] *= scales[row]
    solve_one(joint, joint_pivots, right)

    points, steepest = np.zeros((count, size)), 1e-3
    for b in range(count):
        own, wanted, out, of_prior = state[b], residuals[b], change[b], right[count + b]
        for at in range(local.shape[1]):
            total = local[b, at] + dot(right[:count], moves[b, at]) + moves[b, at, count] * of_prior
            if at < size:
                points[b, at] = total
            else:
                out[SLACKS + 2 * faces + at - size] = total
        out[CEILING], out[FLOOR] = right[-2], right[-1]
        out[P], out[PRIOR] = own[P] * right[b], own[PRIOR] * of_prior
        out[SHORTFALL] = -wanted[PRIOR_PRODUCT] / own[PRIOR] - own[SHORTFALL] * of_prior
        out[EXCESS] = -wanted[P_PRODUCT] / own[P] - own[EXCESS] * right[b]
        for face in range(faces):
            closing, multiplier = 0.0, own[SLACKS + faces + face]
            for at in range(starts[face], starts[face + 1]):
                closing += inequalities[face, columns[at]] * points[b, columns[at]]
            out[SLACKS + face] = -closing
            force = multiplier * closing - wanted[PRODUCTS + face] / own[PRIOR]
            out[SLACKS + faces + face] = force / own[SLACKS + face] - multiplier * of_prior
        for at in range(P, SLACKS + 2 * faces):
            if -out[at] > steepest * own[at]:
                steepest = -out[at] / own[at]
    return points, 1 / steepest
