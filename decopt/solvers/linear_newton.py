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
from decopt.solvers.whitening import divide_by_root, squares

#: The width to reach, given the value.
Aim = Callable[[float], float]

_MAX_STEPS = 150
_MAX_BACKTRACKS = 30
#: The share of the way to the boundary that a step may go, and the most that V may lose in one.
_TO_BOUNDARY = 0.99
_MOST_SHRINK = 0.9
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

    @property
    def value(self) -> float:
        """The worst case against ``p``."""
        return float(self.p @ self.gaps + self.heights.max())

    def moved(self, p: Floats) -> "Point":
        """Return the same problem at another ``p``."""
        return locate(p, self.features, self.probes, self.chances, self.gaps)


def locate(p: Floats, features: Floats, probes: Floats, chances: Floats, gaps: Floats) -> Point:
    """Whiten a problem at ``p``."""
    # Nearly all of p may sit on one decision, whose offset from the mean would then cancel.
    offsets = features - features[p.argmax()]
    points = divide_by_root(np.concatenate([offsets - p @ offsets, probes]), probes, p @ chances)
    features = points[: len(p)]
    return Point(p, features, points[len(p) :], chances, gaps, squares(features) - gaps)


def first_guess(features: Floats, probes: Floats, chances: Floats, gaps: Floats) -> Point:
    """Weigh the decisions inversely to their gaps, ever more sharply for as long as that pays."""
    offset = float(gaps.max())
    point = locate(_inverse_to(gaps, offset), features, probes, chances, gaps)
    for _ in range(_MAX_STEPS if offset else 0):
        offset /= 16
        sharper = point.moved(_inverse_to(gaps, offset))
        if not 1e-15 * gaps.max() < sharper.value < 0.7 * point.value:
            break
        point = sharper
    return point


def minimise(
    guess: Point, aim: Aim, warm: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats, float]:
    """Return the best ``p`` and prior found from a guess, and their width as a multiple of the aim.

    ``warm`` is the ``p`` and the prior of a similar problem.
    """
    point, room = guess, guess.value
    if warm is not None:
        point = guess.moved(_blend(warm[0], guess.p))
        room = _FRESH_SHARE * point.value
    if not 0 < room < math.inf:
        return guess.p, guess.p, math.inf
    search = _Search(point, room, None if warm is None else warm[1])
    best = (point.p, search.prior, math.inf)
    for _ in range(_MAX_STEPS):
        width, wanted = search.width(), aim(search.point.value)
        if width < best[2] * wanted:
            best = (search.point.p, search.prior, width / wanted)
        if not width > wanted or not search.step(width, wanted):
            break
    return best


class _Search:
    """The iterate of Mehrotra's predictor-corrector method.

    ``primal`` is the constraints' slacks and then ``p``. ``dual`` pairs with it: the prior, and
    then how much more than the best each decision costs under that prior.
    """

    def __init__(self, point: Point, room: float, prior: Floats | None) -> None:
        self.size = len(point.p)
        self.level = point.heights.max() + room
        slacks = point.heights.max() - point.heights + room
        fresh = _inverse_to(slacks, 0.0)
        prior = fresh if prior is None else _blend(prior, fresh)
        self.primal = np.concatenate([slacks, point.p])
        self.dual = np.concatenate([prior, prior @ slacks / self.size / point.p])
        self._settle(point)

    @property
    def prior(self) -> Floats:
        return self.dual[: self.size]

    def width(self) -> float:
        """Return the distance between the bounds that ``p`` and the prior give."""
        point = self.point
        above = point.heights.max() - self.prior @ point.heights
        return float(above + point.p @ self.costs - self.costs.min())

    def step(self, width: float, wanted: float) -> bool:
        """Take one step, or tell that rounding allows none."""
        direction = self._linearise()
        if direction is None:
            return False
        primal, dual, size = self.primal, self.dual, self.size
        product = primal @ dual
        move, change, _ = direction(np.zeros(2 * size))
        along, across = _reach(primal, move, 1.0), _reach(dual, change, 1.0)
        predicted = (primal + along * move) @ (dual + across * change)
        # The barrier must not fade ahead of the true width, nor far below the width wanted.
        barrier = max(predicted**2 / product, min(product, 0.01 * width), 0.2 * wanted)
        move, change, rise = direction(barrier / (2 * size) - along * across * move * change)

        along = self._advance(move, rise, product)
        self.dual = dual + _reach(dual, change, _TO_BOUNDARY) * change
        self.dual[:size] /= self.prior.sum()
        if along:
            self._settle(self.point)
        return bool(along)

    def _settle(self, point: Point) -> None:
        """Differentiate each height along each move of mass away from the heaviest decision."""
        self.point, self.pivot = point, int(point.p.argmax())
        features = point.features
        self.offsets = features - features[self.pivot]
        self.extra_chances = point.chances - point.chances[self.pivot]
        seen = np.square(features @ point.probes.T)
        self.slopes = -2 * features @ self.offsets.T - seen @ self.extra_chances.T
        self.costs = point.gaps - point.gaps[self.pivot] + self.prior @ self.slopes

    def _curvature(self) -> Floats:
        """Return the Hessian of the prior's average height."""
        features, probes, chances = self.point.features, self.point.probes, self.extra_chances
        moments = (self.prior * features.T) @ features
        pulls = chances @ (probes * (probes @ (self.prior @ features))[:, None])
        overlaps = probes @ probes.T
        overlaps *= probes @ moments @ probes.T
        half = self.offsets @ (self.offsets + 2 * pulls).T + chances @ overlaps @ chances.T
        curvature: Floats = half + half.T
        return curvature

    def _linearise(self) -> Callable[[Floats], tuple[Floats, Floats, float]] | None:
        """Factor Newton's system. Return the map from wanted ``primal * dual`` to a direction."""
        from scipy.linalg import lapack

        size, pivot, prior = self.size, self.pivot, self.prior
        ratios = self.dual / self.primal
        stiffness, barrier = ratios[:size], ratios[size:]
        shares = stiffness / stiffness.sum()
        mean_slopes = shares @ self.slopes
        slopes = self.slopes - mean_slopes
        system = self._curvature() + (stiffness * slopes.T) @ slopes + barrier[pivot]
        diagonal = np.einsum("ii->i", system)
        diagonal += barrier
        system[pivot] = system[:, pivot] = 0.0
        diagonal[pivot] = 1.0
        # Where p is not unique, rounding can leave the system just short of definite.
        for ridge in (1e-15, 1e-14, 1e-12, 1e-9, 0.0):
            factor, failed = lapack.dpotrf(system, clean=False)
            if not failed:
                break
            diagonal *= 1 + ridge
        else:
            return None
        excess = self.point.heights - self.level + self.primal[:size]

        def direction(products: Floats) -> tuple[Floats, Floats, float]:
            duals = products / self.primal
            pull = duals[:size] - prior + stiffness * excess
            rise = pull.sum() / stiffness.sum()
            force = duals[size:] - duals[size + pivot] - self.costs - pull @ slopes
            shift = lapack.dpotrs(factor, force)[0]
            shift[pivot] = -shift.sum()
            move = np.concatenate([rise - excess - slopes @ shift, shift])
            return move, duals - self.dual - ratios * move, rise + mean_slopes @ shift

        return direction

    def _advance(self, move: Floats, rise: float, product: float) -> float:
        """Move the primal side as far as the constraints stay near their linear model."""
        from scipy.linalg import lapack

        point, shift = self.point, move[self.size :]
        change = (shift @ point.chances * point.probes.T) @ point.probes
        shrink = -lapack.dsyev(change, compute_v=False)[0][0]
        along = min(_reach(self.primal, move, _TO_BOUNDARY), 1 / max(shrink / _MOST_SHRINK, 1.0))
        allowed = max(point.heights.max() - self.level, 0.0) + 3 * product
        for _ in range(_MAX_BACKTRACKS):
            p = point.p + along * shift
            trial = point.moved(p / p.sum())
            level = self.level + along * rise
            if trial.heights.max() - level <= allowed:
                # A slack far above the true one would hide its constraint until too late.
                most = np.maximum(level - trial.heights, 0.0) + product
                slacks = np.minimum((self.primal + along * move)[: self.size], most)
                self.primal = np.concatenate([slacks, trial.p])
                self.point, self.level = trial, level
                return along
            along *= 0.7
        return 0.0


def _reach(values: Floats, change: Floats, share: float) -> float:
    """Return the longest step, at most 1, that goes ``share`` of the way to the first zero."""
    return share / max(share, -float((change / values).min()))


def _inverse_to(gaps: Floats, offset: float) -> Floats:
    weights = (offset + gaps.min()) / (offset + gaps) if gaps.any() else np.ones(len(gaps))
    normalised: Floats = weights / weights.sum()
    return normalised


def _blend(old: Floats, fresh: Floats) -> Floats:
    weights = old + _FRESH_SHARE * fresh
    normalised: Floats = weights / weights.sum()
    return normalised
