"""A primal-dual Newton method for the DEC of a linear class, on ``p`` alone.

In units of ``1 / (4 gamma)``, with ``V(p) = sum_i (p @ chances)[i] probes[i] probes[i]'``::

    min_p  p.gaps + level     subject to     |x_b - X'p|^2 in V(p)^-1  -  gaps[b]  <=  level

The multipliers of those constraints are the adversary's prior. This module only proposes ``p``
and the prior; the caller recomputes the bracket.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.linear import kernels
from decopt.solvers.linear.whitening import divide_by_root, squares

#: The width to reach, given the value.
Target = Callable[[float], float]

_MAX_STEPS = 150
_MAX_BACKTRACKS = 30
#: The least share of V that a step keeps, in any direction.
_LEAST_KEPT = 0.1
#: How much of a warm start is replaced by a fresh one, to move it off the boundary.
_FRESH_SHARE = 0.03


class Point(NamedTuple):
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

    def moved(self, p: Floats, least_kept: float = 0.0) -> "Point":
        """Return the same problem at another ``p``."""
        features, probes, heights = kernels.rewhiten(
            p, int(p.argmax()), self.features, self.probes, self.chances, self.gaps, least_kept
        )
        return Point(p, features, probes, self.chances, self.gaps, heights, self.floor)


def first_guess(
    features: Floats, probes: Floats, chances: Floats, gaps: Floats, floor: float = 0.0
) -> Point:
    """Weigh the decisions inversely to their gaps, ever more sharply for as long as that pays."""
    offset, free = float(gaps.max()), 1 - floor * len(gaps)
    p = floor + free * _inverse_to(gaps, offset)
    # This whitening may have far to go, so it is by QR. Each later one starts from the last.
    points = np.concatenate([features - p @ features, probes])
    points = np.ascontiguousarray(divide_by_root(points, probes, p @ chances))
    features, probes = points[: len(p)], points[len(p) :]
    point = Point(p, features, probes, chances, gaps, squares(features) - gaps, floor)
    for _ in range(_MAX_STEPS if offset else 0):
        offset /= 16
        sharper = point.moved(floor + free * _inverse_to(gaps, offset))
        if not 1e-15 * gaps.max() < sharper.value < 0.7 * point.value:
            break
        point = sharper
    return point


def minimise(
    guess: Point, target: Target, warm: tuple[Floats, Floats] | None = None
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
    search = _Search(point, margin, None if warm is None else warm[1])
    best = (point.p, search.prior, math.inf)
    for _ in range(_MAX_STEPS):
        width, wanted = search.width, target(search.point.value)
        if width < best[2] * wanted:
            best = (search.point.p, search.prior, width / wanted)
        if not width > wanted or not search.step(wanted):
            break
    return best


class _Search:
    """The iterate of the interior-point method, laid out as ``kernels`` describes."""

    def __init__(self, point: Point, margin: float, prior: Floats | None) -> None:
        slacks = point.heights.max() - point.heights + margin
        fresh = _inverse_to(slacks, 0.0)
        prior = fresh if prior is None else _blend(prior, fresh)
        dual = np.concatenate([prior, prior @ slacks / len(prior) / (point.p - point.floor)])
        self._settle(point, point.heights.max() + margin, slacks, dual)

    def _settle(self, point: Point, level: float, slacks: Floats, dual: Floats) -> None:
        self.point, self.level, self.slacks, self.dual = point, level, slacks, dual
        self.pivot, self.highest = int(point.p.argmax()), point.heights.max()
        self.prior = dual[: len(slacks)]
        self.prior /= self.prior.sum()
        self.slopes = kernels.differentiate(self.pivot, point.features, point.probes, point.chances)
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
        hessian = kernels.curvature(pivot, point.features, point.probes, point.chances, self.prior)
        excess = point.heights - self.level + self.slacks
        move, change = np.zeros(2 * size), np.zeros(2 * size)
        rise, primal_step, dual_step = kernels.direct(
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
