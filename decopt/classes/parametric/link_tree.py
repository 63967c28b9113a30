"""Branch and bound for a class in which each decision depends on one linear predictor.

Against a comparator, the payoff is a sum of curves ``g_a(v_a)``, with ``v = S t`` and ``t`` in the
unit box. For any multipliers ``y``, it is at most ``|S'y|_1 + sum_a max_v (g_a(v) - y_a v)``. That
is exact where the curves are concave, so only the few ranges on which one is not need splitting,
however many parameters there are.
"""

import heapq
import math

import numpy as np

from decopt.classes.parametric.climb import Landscape, Predictors, Rows, climb
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.numerics.backends import interruptibly
from decopt.numerics.intervals import affine
from decopt.numerics.intervals.affine import Affine

#: A predictor's range is cut at these shares, and its curve is bounded by a line on each cell.
_EDGES = np.linspace(0.0, 1.0, 25)
#: The linear program's costs are kept within this many times the gap that is left to close.
_STEEPEST = 1e6


class LinkTree:
    """A ``Tree`` whose nodes are a comparator and a range for each predictor."""

    def __init__(
        self, landscape: Landscape, linear: Predictors, p: Floats, gamma: float, comparators: Mask
    ) -> None:
        self._landscape, self._linear, self._p, self._gamma = landscape, linear, p, gamma
        self._comparators, self._closed = comparators, -math.inf
        reach = np.abs(linear.slopes).sum(axis=1) * (1 + affine.ROUNDING)
        #: A heap of minus the bound, a serial number, the comparator, and the ends of the ranges.
        self._open = [(-math.inf, -1, int(b), -reach, reach) for b in np.flatnonzero(comparators)]
        self.found: list[Rows] = []
        self.best, self.boxes = -math.inf, 0

    @property
    def upper(self) -> float:
        return max(self._closed, -self._open[0][0] if self._open else -math.inf)

    @property
    def finished(self) -> bool:
        return not self._open

    @np.errstate(all="ignore")
    def grow(self, threshold: float) -> None:
        """Bound the highest node, drop its cells that stay under the threshold, and split it."""
        key, _, best, low, high = heapq.heappop(self._open)
        self.boxes += 1
        edges = np.minimum(low[:, None] + (high - low)[:, None] * _EDGES, high[:, None])
        edges[:, -1] = high
        used = np.union1d(np.flatnonzero(self._p), [best])
        curves = self._curves(edges, used, best)
        edges, slopes = edges[used], self._linear.slopes[used]
        rounding = (len(self._p) + slopes.shape[1] + 8) * EPS
        tops = curves.center + curves.error + np.multiply.outer([-1, 1], curves.slopes[:, 0])
        tops = np.where(curves.high < curves.center + curves.error, curves.high, tops)
        gap = min(-key, tops.max(axis=(0, 2)).sum()) - threshold
        multipliers, point = _relax(tops, edges, slopes, gap)

        charges = multipliers[:, None] * np.array([edges[:, :-1], edges[:, 1:]])
        scores = (tops - charges + rounding * (np.abs(tops) + np.abs(charges))).max(axis=0)
        peaks = scores.max(axis=1)
        size = np.abs(peaks).sum() + (np.abs(multipliers) @ np.abs(slopes)).sum()
        total = float(peaks.sum() + np.abs(multipliers @ slopes).sum() + 2 * rounding * size)
        total = math.inf if math.isnan(total) else total
        bound = min(total, -key)
        shortfalls = np.nan_to_num(peaks[:, None] - scores) * (1 - rounding)
        cells = total - shortfalls
        alive = cells > threshold
        if bound <= threshold:
            self._closed = max(self._closed, bound)
            return
        self._closed = max(self._closed, cells[~alive].max(initial=-math.inf))
        self._try(point, best)

        rows, first, last = np.arange(len(used)), alive.argmax(1), -1 - alive[:, ::-1].argmax(1)
        low, high = low.copy(), high.copy()
        low[used], high[used] = edges[rows, first], edges[rows, last]
        # The curve to blame is the one that lies furthest under its bound at the maximiser.
        at = (edges[:, 1:-1] < (slopes @ point)[:, None]).sum(axis=1)
        blames = shortfalls[rows, at] + 2 * curves.error[rows, at]
        row = int((blames if total < math.inf else curves.error.max(axis=1)).argmax())
        side, parts = used[row], [(low, high)]
        if high[side] - low[side] > (edges[row, -1] - edges[row, 0]) / 2:
            cut, middle = np.arange(len(low)) == side, low / 2 + high / 2
            parts = [(low, np.where(cut, middle, high)), (np.where(cut, middle, low), high)]
        if edges[row, -1] - edges[row, 0] <= affine.ROUNDING * np.abs(slopes[row]).sum():
            self._closed, parts = max(self._closed, bound), []
        for serial, ends in enumerate(parts, 2 * self.boxes):
            heapq.heappush(self._open, (-bound, serial, best, *ends))

    def _curves(self, edges: Floats, used: Ints, best: int) -> Affine:
        """Enclose what is at least each used decision's term of the payoff, on each cell."""
        p = self._p[used]
        rewards, offsets, weights, roots = self._linear.enclose(edges, used)
        shares = np.where(used == best, math.fsum(p[used != best]), -p)
        curves = affine.scale(rewards.take(used), shares[:, None])
        if not self._gamma:
            return curves
        prices = -self._gamma * p[:, None] * (1 - (len(p) + 8) * EPS)
        squares = affine.power(roots, 2.0)
        curves = affine.add(curves, affine.scale(offsets, prices))
        for part in np.arange(math.prod(roots.shape)).reshape(roots.shape).T:
            curves = affine.add(curves, affine.scale(squares.take(part), prices * weights))
        return curves

    def _try(self, point: Floats, best: int) -> None:
        """Climb from the relaxation's maximiser, which a steep penalty makes a poor member."""
        low, high = self._landscape.low, self._landscape.high
        rows = self._landscape.rows(np.clip(low + (point + 1) / 2 * (high - low), low, high)[None])
        rows = climb(
            self._landscape, rows, np.array([best]), self._p, self._gamma, steps=2, accuracy=0.0
        )
        self.best = max(self.best, rows.payoffs(self._p, self._gamma)[:, self._comparators].max())
        self.found.append(rows)


def _relax(tops: Floats, edges: Floats, slopes: Floats, gap: float) -> tuple[Floats, Floats]:
    """Maximise the sum of the curves' concave envelopes. Return the multipliers, and ``t``."""
    from scipy.optimize import linprog

    count, size = slopes.shape
    if not 0 < gap < math.inf or not np.isfinite(tops).all():
        return np.zeros(count), np.zeros(size)
    values = np.hstack([tops[0], tops[1, :, -1:]])
    values[:, 1:] = np.maximum(values[:, 1:], tops[1])
    costs = np.minimum((values.max(axis=1, keepdims=True) - values) / gap, _STEEPEST)
    units = np.maximum(edges[:, -1] - edges[:, 0], 1e-9 * np.abs(slopes).sum(axis=1) + 1e-300)
    # Each predictor is a mixture of its edges. It may miss at a price, so that ranges which no
    # theta reaches get multipliers that prove it.
    each = np.eye(count)
    places = [np.kron(each, _EDGES), each, -each, -slopes / units[:, None]]
    sums = [each.repeat(len(_EDGES), axis=1), np.zeros((count, 2 * count + size))]
    costs = np.concatenate([costs.ravel(), np.full(2 * count, _STEEPEST), np.zeros(size)])
    limits = np.repeat([[0, np.inf], [-1, 1]], [len(costs) - size, size], axis=0)
    sides = np.append(-edges[:, 0] / units, np.ones(count))
    problem = {"A_eq": np.block([places, sums]), "b_eq": sides, "bounds": limits}
    answer = interruptibly(lambda: linprog(costs, **problem, options={"presolve": False}))
    if answer.status != 0:
        return np.zeros(count), np.zeros(size)
    return -gap * answer.eqlin.marginals[:count] / units, answer.x[-size:]
