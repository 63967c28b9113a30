"""The offset DEC of ``{f : C f <= c}`` at the means r, under squared error.

With multipliers ``y >= 0``, ``x = f - r`` and ``u = e_b - p - C'y``, the payoff with b best is at
most ``r(b) - p.r + y.(c - C r) + sum_j (u_j x_j - gamma p_j x_j^2)``.
"""

from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from decopt.checking.classes import dec_words
from decopt.checking.continuous import above_upper, check_prior, setting
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import FLOATS, Claim, Rejection, Statement, numbers, prove
from decopt.checking.rounding import DOWN, UP
from decopt.core.arrays import Floats, Ints

_exact: Any = np.frompyfunc(Fraction, 1, 1)


def state(claim: Claim) -> Statement:
    """Word the claim."""
    return Statement(dec_words(claim, " of the polytope"))


def check(claim: Claim) -> str:
    """Check the claim."""
    matrix, bound, names = (claim["class"][key] for key in ("matrix", "bound", "decision_names"))
    gamma, p, prior = setting(claim, names, "squared")
    center = numbers(claim["reference"]["outside"], "reference", len(names))
    multipliers = numbers(claim["multipliers"], "multipliers", *matrix.T.shape, signed=False)
    witness = numbers(claim["witness"], "witness", len(prior), len(names))
    limits = claim["limits"]
    if limits is not None:
        limits = numbers(limits, "limits", 2 * len(names), len(bound), signed=False)
    ranges = cache(lambda iv: _ranges(iv, matrix, bound, limits) - center)

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        shares, y = iv(p).normalised(), iv(multipliers[rows])
        unmet = np.eye(len(names))[rows] - shares - y @ matrix
        gaps = ((center[rows, None] - iv(center)) * shares).sum()
        charges = _largest(unmet, gamma * shares, ranges(iv)).sum()
        return gaps + y @ (bound - iv(matrix) @ center) + charges, claim["upper"]

    prove(sides, len(names), above_upper(names), cost=len(names))

    members = {at: _member(witness[at], matrix, bound) for at in np.flatnonzero(prior)}

    @cache
    def means(iv: Arithmetic) -> Interval:
        """Return those members as floats and what is left, itself to within a float."""
        points = np.array([*members.values()])
        left = points - _exact(near := points.astype(float))
        ends = (np.where(left == 0, 0.0, np.nextafter(left.astype(float), to)) for to in (DOWN, UP))
        return iv(near) + Interval(iv, *ends)

    check_prior(
        claim,
        names,
        lambda iv, _: means(iv),
        lambda iv, _, at: (means(iv) - center)[:, at].square(),
    )
    return "The prior on members proves the lower end, and p with its multipliers the upper."


def _largest(slope: Interval, curvature: Interval, within: Interval) -> Interval:
    """Bound ``slope x - curvature x^2`` by its peak, and on x's range by its tangent at a guess."""
    peak = np.nan_to_num((slope.high / (2 * curvature.high + 1e-300)).astype(float))
    guess = slope.iv(np.clip(peak, within.low.astype(float), within.high.astype(float)))
    tangent = (slope - 2 * curvature * guess) * within + curvature * guess.square()
    return slope.iv.minimum(slope.square() / (4 * curvature), tangent)


def _limited(iv: Arithmetic, matrix: Floats, bound: Floats, limits: Floats) -> Interval:
    """Bound each ``f_j`` and then each ``-f_j`` by a sum of rows, which may miss it a little."""
    axes = np.eye(matrix.shape[1])
    levels, misses = iv(limits) @ bound, abs(iv(limits) @ matrix - np.vstack([axes, -axes])).sum()
    if not misses.max().high < 1:
        return iv(np.full(len(limits), UP))
    size = abs(levels).max() / (1 - misses.max())  # No mean is larger than this.
    return iv(levels + misses * size)


def _ranges(iv: Arithmetic, matrix: Floats, bound: Floats, limits: Floats | None) -> Interval:
    """Return a range for each mean: what each row leaves it, given the others' ranges so far."""
    low, high = (np.full(matrix.shape[1], end, iv.rounding.dtype) for end in (DOWN, UP))
    if limits is not None:
        high, low = _limited(iv, matrix, bound, limits).high.reshape(2, -1) * [[1], [-1]]
    for _ in range(matrix.shape[1] + 1):
        least = (Interval(iv, low, high) * matrix).low
        endless = least == DOWN
        known = Interval(iv, *[np.where(endless, 0.0, least)] * 2)
        limit = (bound[:, None] - known.sum()[:, None] + known) / np.where(matrix, matrix, 1.0)
        usable = endless.sum(axis=1, keepdims=True) == endless
        before = np.sum(low == DOWN) + np.sum(high == UP)
        low = np.maximum(low, np.where(usable & (matrix < 0), limit.low, DOWN).max(axis=0))
        high = np.minimum(high, np.where(usable & (matrix > 0), limit.high, UP).min(axis=0))
        if np.sum(low == DOWN) + np.sum(high == UP) in (0, before):
            break
    return Interval(iv, low, high)


def _member(point: Floats, matrix: Floats, bound: Floats) -> Any:
    """Return an exact member of the polytope, in fractions, at or next to a point.

    Floats can seldom meet an equation, so the point is projected onto each row that it breaks.
    """
    moved, directions = _exact(point), list[Any]()
    for _ in range(len(point) + 1):
        near = moved.astype(float)
        box = Interval(FLOATS, np.nextafter(near, DOWN), np.nextafter(near, UP))
        for at in np.flatnonzero((box @ matrix.T).high > bound):
            used = np.flatnonzero(matrix[at])
            if (excess := _exact(matrix[at, used]) @ moved[used] - Fraction(bound[at])) > 0:
                break
        else:
            return moved
        direction = row = _exact(matrix[at])
        for earlier in directions:
            direction = direction - earlier * (earlier @ row / (earlier @ earlier))
        if not direction.any():
            break
        moved = moved - direction * (excess / (direction @ row))
        directions.append(direction)
    raise Rejection(
        f"A model of the witness breaks row {at}. If two rows make an equation, they must be exact "
        "opposites, or the polytope may be empty."
    )
