"""The compiled parts of one step of ``newton``, whose docstring states the problem.

``primal`` is the constraints' slacks and then ``p``. ``dual`` pairs with it: the prior, and then
how much more than the best each decision costs under that prior. Mass moves to or from the pivot,
the heaviest decision, so that ``p`` keeps its sum.
"""

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.jit import FLOAT, INT, kernel, writes

_VECTOR, _MATRIX = writes(1), writes(2)
#: Sums may be reordered, which lets them use vector instructions. NaN keeps its meaning.
_REORDER = {"reassoc", "contract"}


@kernel(fastmath=_REORDER)
def _cholesky(matrix: Floats, ridge: float, shift: float, factor: Floats) -> bool:
    """Factor a matrix with its diagonal times ``1 + ridge``, less ``shift``, if it is definite."""
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            if column == row:
                rest += ridge * rest - shift
            for at in range(column):
                rest -= factor[row, at] * factor[column, at]
            if column < row:
                factor[row, column] = rest / factor[column, column]
            elif rest > 0:
                factor[row, row] = np.sqrt(rest)
            else:
                return False
    return True


@kernel(fastmath=_REORDER)
def _divide(factor: Floats, vector: Floats) -> None:
    """Solve with a lower triangle, in place."""
    for row in range(len(vector)):
        rest = vector[row]
        for at in range(row):
            rest -= factor[row, at] * vector[at]
        vector[row] = rest / factor[row, row]


@kernel()
def _scaled(rows: Floats, scales: Floats) -> Floats:
    scaled = np.empty(rows.shape)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            scaled[row, column] = scales[row] * rows[row, column]
    return scaled


@kernel()
def _less(rows: Floats, vector: Floats) -> Floats:
    difference = np.empty(rows.shape)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            difference[row, column] = rows[row, column] - vector[column]
    return difference


@kernel(_VECTOR, INT, _MATRIX, _MATRIX, _MATRIX, _VECTOR, FLOAT)
def rewhiten(
    p: Floats,
    pivot: int,
    features: Floats,
    probes: Floats,
    chances: Floats,
    gaps: Floats,
    least: float,
) -> tuple[Floats, Floats, Floats]:
    """Return the features, probes and heights at ``p``, from those at a ``p`` not far away.

    The heights are infinite if V falls below ``least`` in any direction.
    """
    design = _scaled(probes, p @ chances).T @ probes
    factor, heights = np.empty(design.shape), np.empty(len(p))
    if not (_cholesky(design, 0.0, least, factor) and _cholesky(design, 0.0, 0.0, factor)):
        heights[:] = np.inf
        return features, probes, heights
    transform = np.zeros(design.shape)
    for row in range(len(design)):
        transform[row, row] = 1.0
        _divide(factor, transform[row])
    # Nearly all of p may sit on the pivot, whose offset from the mean would otherwise cancel.
    offsets = _less(features, features[pivot])
    features = _less(offsets, p @ offsets) @ transform
    for row in range(len(p)):
        heights[row] = features[row] @ features[row] - gaps[row]
    return features, probes @ transform, heights


@kernel(INT, _MATRIX, _MATRIX, _MATRIX)
def differentiate(pivot: int, features: Floats, probes: Floats, chances: Floats) -> Floats:
    """Return the slope of each height (rows) as mass goes from the pivot to each decision."""
    seen = features @ probes.T
    for row in range(seen.shape[0]):
        for column in range(seen.shape[1]):
            seen[row, column] **= 2
    slopes: Floats = seen @ _less(chances, chances[pivot]).T
    pulls = features @ _less(features, features[pivot]).T
    for row in range(len(slopes)):
        for column in range(len(slopes)):
            slopes[row, column] = -slopes[row, column] - 2 * pulls[row, column]
    return slopes


@kernel(INT, _MATRIX, _MATRIX, _MATRIX, _VECTOR)
def curvature(
    pivot: int, features: Floats, probes: Floats, chances: Floats, prior: Floats
) -> Floats:
    """Return the Hessian of the prior's average height."""
    offsets, chances = _less(features, features[pivot]), _less(chances, chances[pivot])
    overlaps = probes @ (_scaled(features, prior).T @ features) @ probes.T
    angles = probes @ probes.T
    for row in range(len(probes)):
        for column in range(len(probes)):
            overlaps[row, column] *= angles[row, column]
    hessian: Floats = chances @ overlaps @ chances.T
    direct = offsets @ offsets.T
    cross = chances @ _scaled(probes, probes @ (prior @ features)) @ offsets.T
    for row in range(len(hessian)):
        for column in range(len(hessian)):
            mixed = cross[row, column] + cross[column, row]
            hessian[row, column] = 2 * (hessian[row, column] + direct[row, column] + mixed)
    return hessian


@kernel()
def _reach(values: Floats, change: Floats, share: float) -> float:
    """Return the longest step, at most 1, that goes ``share`` of the way to the first zero."""
    steepest = share
    for at in range(len(values)):
        if -change[at] > steepest * values[at]:
            steepest = -change[at] / values[at]
    return share / steepest


@kernel(INT, _MATRIX, _MATRIX, _VECTOR, _VECTOR, _VECTOR, _VECTOR, FLOAT, _VECTOR, _VECTOR)
def direct(
    pivot: int,
    hessian: Floats,
    slopes: Floats,
    costs: Floats,
    excess: Floats,
    primal: Floats,
    dual: Floats,
    least_barrier: float,
    move: Floats,
    change: Floats,
) -> tuple[float, float, float]:
    """Fill in Mehrotra's predictor-corrector direction: ``move`` and, for the dual, ``change``.

    ``excess`` is each height plus its slack, less the level. Return the level's rise and the
    step that each side can take. The steps are 0 if rounding leaves no direction.
    """
    size = len(costs)
    stiffness, total = np.empty(size), 0.0
    for at in range(size):
        stiffness[at] = dual[at] / primal[at]
        total += stiffness[at]
    mean_slopes = stiffness @ slopes
    for at in range(size):
        mean_slopes[at] /= total
    slopes = _less(slopes, mean_slopes)

    # The level, the slacks and the dual are eliminated, which leaves a definite system in p.
    system, factor = _scaled(slopes, stiffness).T @ slopes, np.empty(hessian.shape)
    for row in range(size):
        system[row, row] += dual[size + row] / primal[size + row]
        for column in range(row + 1):
            system[row, column] += hessian[row, column] + dual[size + pivot] / primal[size + pivot]
            if row == pivot or column == pivot:
                system[row, column] = row == column
    # Where p is not unique, rounding can leave the system just short of definite.
    ridge = 1e-17
    while not _cholesky(system, ridge, 0.0, factor):
        ridge *= 100
        if ridge > 1e-8:
            return 0.0, 0.0, 0.0

    # The dual that would meet the barrier with no move: 0 to predict, and then to correct.
    wanted, pull = np.zeros(2 * size), np.empty(size)
    rise = primal_step = dual_step = 0.0
    for share in (1.0, 0.99):
        rise = 0.0
        for at in range(size):
            pull[at] = wanted[at] - dual[at] + stiffness[at] * excess[at]
            rise += pull[at] / total
        shift = pull @ slopes
        for at in range(size):
            shift[at] = wanted[size + at] - wanted[size + pivot] - costs[at] - shift[at]
        _divide(factor, shift)
        moved = 0.0
        for row in range(size - 1, -1, -1):
            shift[row] /= factor[row, row]
            moved += shift[row]
            for at in range(row):
                shift[at] -= factor[row, at] * shift[row]
        shift[pivot] = -moved

        climbs = slopes @ shift
        for at in range(size):
            move[at], move[size + at] = rise - excess[at] - climbs[at], shift[at]
        rise += float(mean_slopes @ shift)
        for at in range(2 * size):
            change[at] = wanted[at] - dual[at] * (1 + move[at] / primal[at])
        primal_step, dual_step = _reach(primal, move, share), _reach(dual, change, share)

        predicted = 0.0
        for at in range(2 * size):
            predicted += (primal[at] + primal_step * move[at]) * (dual[at] + dual_step * change[at])
        barrier = max(predicted * (predicted / float(primal @ dual)), least_barrier) / (2 * size)
        for at in range(2 * size):
            wanted[at] = (barrier - primal_step * dual_step * move[at] * change[at]) / primal[at]
    return rise, primal_step, dual_step
