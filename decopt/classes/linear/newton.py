"""A primal-dual Newton method for the DEC of a linear class, on ``p`` alone.

In units of ``1 / (4 gamma)``, with ``V(p) = sum_i (p @ chances)[i] probes[i] probes[i]'``::

    min_p  p.gaps + level     subject to     |x_b - X'p|^2 in V(p)^-1  -  gaps[b]  <=  level

The multipliers of those constraints are the adversary's prior. This module only proposes ``p``
and the prior; the caller recomputes the bracket.

In the kernels, ``primal`` is the constraints' slacks and then ``p``. ``dual`` pairs with it: the
prior, and then how much more than the best each decision costs under that prior. Mass moves to or
from the pivot, the heaviest decision, so that ``p`` keeps its sum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decopt.classes.linear.whitening import divide_by_root, squares
from decopt.core.arrays import Floats
from decopt.numerics.jit import FLOAT, INT, kernel, writes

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


#: The width to reach, given the value.
Target = Callable[[float], float]

_MAX_STEPS = 150
_MAX_BACKTRACKS = 30
#: The least share of V that a step keeps, in any direction.
_LEAST_KEPT = 0.1
#: How much of a warm start is replaced by a fresh one, to move it off the boundary.
_FRESH_SHARE = 0.03


class NewtonPoint(NamedTuple):
    """The problem at one ``p``, in coordinates where ``V(p)`` is I and ``X'p`` is 0."""

    p: Floats
    features: Floats
    probes: Floats
    chances: Floats
    gaps: Floats
    #: The left side of each constraint.
    heights: Floats
    #: The least weight of each decision.
    floor: float = 0.0

    @property
    def value(self) -> float:
        """The worst case against ``p``."""
        return float(self.p @ self.gaps + self.heights.max())

    def moved(self, p: Floats, least_kept: float = 0.0) -> "NewtonPoint":
        """Return the same problem at another ``p``."""
        features, probes, heights = rewhiten(
            p, int(p.argmax()), self.features, self.probes, self.chances, self.gaps, least_kept
        )
        return NewtonPoint(p, features, probes, self.chances, self.gaps, heights, self.floor)


def first_guess(
    features: Floats, probes: Floats, chances: Floats, gaps: Floats, floor: float = 0.0
) -> NewtonPoint:
    """Weigh the decisions inversely to their gaps, ever more sharply for as long as that pays."""
    offset, free = float(gaps.max()), 1 - floor * len(gaps)
    p = floor + free * _inverse_to(gaps, offset)
    # This whitening may have far to go, so it is by QR. Each later one starts from the last.
    points = np.concatenate([features - p @ features, probes])
    points = np.ascontiguousarray(divide_by_root(points, probes, p @ chances))
    features, probes = points[: len(p)], points[len(p) :]
    point = NewtonPoint(p, features, probes, chances, gaps, squares(features) - gaps, floor)
    for _ in range(_MAX_STEPS if offset else 0):
        offset /= 16
        sharper = point.moved(floor + free * _inverse_to(gaps, offset))
        if not 1e-15 * gaps.max() < sharper.value < 0.7 * point.value:
            break
        point = sharper
    return point


def minimise(
    guess: NewtonPoint, target: Target, warm: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats, float]:
    """Return the best ``p`` and prior found from a guess, and their width over the target.

    ``warm`` is the ``p`` and the prior of a similar problem.
    """
    point, margin = guess, guess.value
    if warm is not None:
        floor, free = guess.floor, 1 - guess.floor * len(guess.p)
        point = guess.moved(
            floor + free * _blend(np.maximum(warm[0] - floor, 0.0), guess.p - floor)
        )
        margin = _FRESH_SHARE * point.value
    if not 0 < margin < math.inf:
        return guess.p, guess.p, math.inf
    search = _NewtonSearch(point, margin, None if warm is None else warm[1])
    best = (point.p, search.prior, math.inf)
    for _ in range(_MAX_STEPS):
        width, wanted = search.width, target(search.point.value)
        if width < best[2] * wanted:
            best = (search.point.p, search.prior, width / wanted)
        if not width > wanted or not search.step(wanted):
            break
    return best


class _NewtonSearch:
    """The iterate of the interior-point method, laid out as ``kernels`` describes."""

    def __init__(self, point: NewtonPoint, margin: float, prior: Floats | None) -> None:
        slacks = point.heights.max() - point.heights + margin
        fresh = _inverse_to(slacks, 0.0)
        prior = fresh if prior is None else _blend(prior, fresh)
        dual = np.concatenate([prior, prior @ slacks / len(prior) / (point.p - point.floor)])
        self._settle(point, point.heights.max() + margin, slacks, dual)

    def _settle(self, point: NewtonPoint, level: float, slacks: Floats, dual: Floats) -> None:
        self.point, self.level, self.slacks, self.dual = point, level, slacks, dual
        self.pivot, self.highest = int(point.p.argmax()), point.heights.max()
        self.prior = dual[: len(slacks)]
        self.prior /= self.prior.sum()
        self.slopes = differentiate(self.pivot, point.features, point.probes, point.chances)
        self.costs = point.gaps - point.gaps[self.pivot] + self.prior.dot(self.slopes)
        #: The distance between the bounds that ``p`` and the prior give.
        self.width = float(
            self.highest
            - self.prior.dot(point.heights)
            + (point.p - point.floor).dot(self.costs - self.costs.min())
        )

    def step(self, wanted: float) -> bool:
        """Take one step, or tell that rounding allows none."""
        point, pivot, dual, size = self.point, self.pivot, self.dual, len(self.slacks)
        primal = np.concatenate([self.slacks, point.p - point.floor])
        product = primal.dot(dual)
        # The barrier must not fade ahead of the true width, nor far below the width wanted.
        least = max(min(product, 0.01 * self.width), 0.2 * wanted)
        hessian = curvature(pivot, point.features, point.probes, point.chances, self.prior)
        excess = point.heights - self.level + self.slacks
        move, change = np.zeros(2 * size), np.zeros(2 * size)
        rise, primal_step, dual_step = direct(
            pivot, hessian, self.slopes, self.costs, excess, primal, dual, least, move, change
        )

        # Go only as far as the constraints stay near their linear model.
        allowed = max(self.highest - self.level, 0.0) + 3 * product
        for attempt in range(_MAX_BACKTRACKS if primal_step else 0):
            ahead, level = primal + primal_step * move, self.level + primal_step * rise
            shares = ahead[size:] * ((1 - size * point.floor) / ahead[size:].sum())
            trial = point.moved(point.floor + shares, _LEAST_KEPT)
            margin = level - trial.heights
            if margin.min() >= -allowed:
                # A slack far above the true one would hide its constraint until too late.
                slacks = np.minimum(ahead[:size], np.maximum(margin, 0.0) + product)
                self._settle(trial, level, slacks, dual + dual_step * change)
                return True
            primal_step *= 0.7 if attempt else 0.9
        return False


def _inverse_to(gaps: Floats, offset: float) -> Floats:
    weights = (offset + gaps.min()) / (offset + gaps) if gaps.any() else np.ones(len(gaps))
    normalised: Floats = weights / weights.sum()
    return normalised


def _blend(old: Floats, fresh: Floats) -> Floats:
    weights = old + _FRESH_SHARE * fresh
    normalised: Floats = weights / weights.sum()
    return normalised
