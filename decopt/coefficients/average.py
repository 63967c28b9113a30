"""The search over gamma for ``min_gamma dec_gamma + gamma radius^2``, which is not convex.

Each solve's prior bounds the sum from below at every gamma. Between two solves their priors are
mixed, which leaves an error of the second order, so some tens of solves close the bracket.
"""

import math
from bisect import insort
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from decopt.classes.parametric.result import ParametricResult
from decopt.coefficients.offset import StepSolver
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.core.errors import AccuracyError
from decopt.core.program import Bracket, End
from decopt.core.references import ReferenceLike
from decopt.core.results import DecResult

_VALUE_SHARE = 1e-6
#: How far a step beyond the gammas tried so far goes, and the range that steps stay in.
_STRIDE = 4.0
_LEAST_GAMMA, _MOST_GAMMA = 1e-100, 1e100
_MOST_SOLVES = 2000


class _Point(NamedTuple):
    """One solve: the sum's bracket there, and its prior's gap at each decision, with an error."""

    gamma: float
    lower: float
    upper: float
    gaps: Floats
    error: float
    step: DecResult


class AverageSearch:
    """Searches one class at one radius. ``gaps`` is the class's table, if it is finite."""

    def __init__(
        self, solver: StepSolver, gaps: Floats | None, radius: float, tolerance: float | None
    ) -> None:
        self._solver, self._gaps, self._tolerance = solver, gaps, tolerance
        self._price, self._start = radius * radius, 1 / radius

    def run(self, reference: ReferenceLike, deadline: Deadline, cutoff: float = 0.0) -> Bracket:
        """Bracket the least sum, or 0 if that is more. Stop once it is at most ``cutoff``.

        The upper end's witness is the solve that achieves it. If the solves had no proof, the
        detail ``estimate`` is what the search found.
        """
        points = [first := self._solve(self._start, reference)]
        while True:
            best = min(points, key=lambda point: point.upper)
            lower, gamma, blur = min(self._stretches(points))
            lower, upper = max(lower, 0.0), max(best.upper, 0.0)
            tolerance = self._tolerance or (
                _VALUE_SHARE * lower + 1e-12 * abs(first.lower) + 2 * (blur + _width(best))
            )
            stuck = len(points) >= _MOST_SOLVES or not _LEAST_GAMMA < gamma < _MOST_GAMMA
            if not upper - lower > tolerance or upper <= cutoff or stuck or deadline.passed:
                self._start = best.gamma if best.upper > cutoff else self._start
                if _estimate(best.step) is None:
                    return Bracket(End(lower), End(upper, best.step), tolerance)
                bound = (best.step.upper + best.gamma * self._price) * (1 + 4 * EPS)
                high = End(bound, best.step)
                return Bracket(End(lower), high, tolerance, details={"estimate": upper})
            insort(points, self._solve(gamma, reference), key=lambda point: point.gamma)

    def _solve(self, gamma: float, reference: ReferenceLike) -> _Point:
        try:
            step = self._solver.solve(gamma, reference=reference)
        except AccuracyError as error:
            if not isinstance(error.result, DecResult):
                raise
            step = error.result
        if self._gaps is None:
            means = np.asarray(step.witness)
            gaps, size = means.max(axis=1, keepdims=True) - means, np.abs(means)
        else:
            gaps = size = self._gaps
        charge = gamma * self._price
        lower = step.lower + charge - 4 * EPS * (min(abs(step.lower), 1e300) + charge)
        upper = step.upper if (estimate := _estimate(step)) is None else estimate
        upper = upper + charge + 4 * EPS * (abs(upper) + charge)
        slip = 4 * (len(gaps) + 4) * EPS * float((step.prior @ size).max())
        return _Point(gamma, lower, upper, step.prior @ gaps, slip, step)

    def _stretches(self, points: list[_Point]) -> Iterator[tuple[float, float, float]]:
        """Yield each stretch of gamma's lower bound, its next gamma, and its solves' widths."""
        first, last = points[0], points[-1]
        yield first.step.lower, first.gamma / _STRIDE, _width(first)
        for left, right in pairwise(points):
            middle = math.sqrt(left.gamma * right.gamma)
            yield self._between(left, right), middle, max(_width(left), _width(right))
        # The last prior's divergence at a decision is at most (its gap - dec) / gamma.
        rises = last.lower >= last.gaps.max() + last.error
        yield last.lower if rises else -math.inf, last.gamma * _STRIDE, _width(last) * rises

    def _between(self, left: _Point, right: _Point) -> float:
        """Bound the sum between two solves.

        Mixing their priors linearly in ``1 / gamma`` puts it above ``(1 - w) left + w right -
        w (1 - w) sag`` for some ``w`` in [0, 1].
        """
        drop = max(float((left.gaps - right.gaps).max()), 0.0) + left.error + right.error
        sag = (right.gamma / left.gamma - 1 + 4 * EPS) * drop
        bound, rise = min(left.lower, right.lower), abs(right.lower - left.lower)
        if sag > rise:
            bound -= (sag - rise) ** 2 / (4 * sag) * (1 + 1e-9) + EPS * (abs(bound) + sag)
        # The DEC never rises with gamma.
        charge = left.gamma * self._price
        return max(bound, right.step.lower + charge - 4 * EPS * (abs(right.step.lower) + charge))


def _estimate(step: DecResult) -> float | None:
    """Return what steers the search in place of the upper end, where a solve has no proof."""
    return step.estimate if isinstance(step, ParametricResult) and not step.proved else None


def _width(point: _Point) -> float:
    """Return the width of a solve that closed, which no search can undercut."""
    closed = (point.step.converged or _estimate(point.step) is not None) and point.upper < math.inf
    return point.upper - point.lower if closed else 0.0
