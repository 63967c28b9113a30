"""Branch and bound for ``max_mu min_a [mu.gap(a) - gamma Var_mu f(a)]``.

The variance is ``E f^2 - m^2`` for the mean ``m = mu.f``, and only ``m^2`` is on the wrong side of
concavity. On a box ``low <= m <= high`` its secant leaves ``Var >= E (f - low)(f - high)``, which
is linear in ``mu``. So each box is bounded by one matrix game.
"""

import heapq
from typing import NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.numerics.games.program import GameProgram

#: The default width is this share of the value, plus ``GAP_SHARE`` of the largest gap.
VALUE_SHARE = 1e-4
GAP_SHARE = 1e-9
#: The share of gamma that is given up to cover rounding in the means.
_SLACK = 1e-10
#: How steeply a mean outside its box is charged. Any slope is sound.
_STEEPNESS = 1e3
_ASCENT_STEPS = 30
_BOXES_BETWEEN_ASCENTS = 200
_SVD_WORK_PER_SECOND = 10**8
#: The most numbers that the open boxes may hold.
_MAX_STORED = 5 * 10**7


class _Box(NamedTuple):
    """An open box, ordered for a heap by its bound, with the cut that it is to get."""

    negated_bound: float
    serial: int
    low: Floats
    high: Floats
    cell: int
    cut: float


class MixtureSearch:
    """The search for the worst mixture under squared error.

    ``weights`` is the best mixture so far and ``best`` its value. ``upper`` always holds. The first
    upper end takes a small share of ``seconds``.
    """

    def __init__(
        self, table: FiniteClass, gamma: float, tolerance: float | None, seconds: float = 10.0
    ) -> None:
        self.table, self.gamma, self.tolerance = table, gamma, tolerance
        self.cells = table.distributions.cells("squared")
        self.means = self.cells.distributions.means
        self.low, self.high = self.means.min(axis=0), self.means.max(axis=0)
        self.pad = self._pad(table.distributions.mean_error, self.cells.distributions.mean_error)
        # A member as the reference scores 0 at its best decision.
        self.weights, self.best = np.eye(1, len(self.means))[0], 0.0
        self.upper = self._closed_form_bound(seconds)
        self.boxes = 0
        self._settled = 0.0
        self._open: list[_Box] = []

    def width(self, value: float) -> float:
        """Return the widest bracket around ``value`` that counts as closed."""
        if self.tolerance is not None:
            return self.tolerance
        return VALUE_SHARE * abs(value) + GAP_SHARE * self.table.max_gap + 4 * self.pad

    def run(self, deadline: Deadline) -> None:
        """Split the worst box until the bracket closes or the deadline passes."""
        self._ascend(np.full(len(self.means), 1 / len(self.means)), deadline)
        if self.upper <= self._goal():
            return
        self._visit(self.low, self.high, self.upper, deadline)
        room = _MAX_STORED // (2 * len(self.low) + 50)
        while 0 < len(self._open) < room and not deadline.passed:
            if -self._open[0].negated_bound <= self._goal():
                break
            box = heapq.heappop(self._open)
            below, above = box.high.copy(), box.low.copy()
            below[box.cell] = above[box.cell] = box.cut
            self._visit(box.low, below, -box.negated_bound, deadline)
            self._visit(above, box.high, -box.negated_bound, deadline)
        self.upper = max(self._settled, -self._open[0].negated_bound if self._open else 0.0)

    def floor(self) -> float:
        """Bound the best mixture's value from below, with no allowance for rounding in its mean.

        The variance is at most the mean square about any center, the rounded mean included.
        """
        errors = self.cells.by_decision(np.square(self.means - self.weights @ self.means))
        regret = self.weights @ self.table.gaps
        information = self.gamma * (1 + 4 * _SLACK) * (self.weights @ errors)
        rounding = (len(self.means) + 8) * EPS * (regret + information)
        return float((regret - information - rounding).min()) - 2 * self.pad

    def _goal(self) -> float:
        # The margin is for the padding of the lower end, once it is certified.
        return self.best + 0.9 * self.width(self.best)

    def _payoff(self, center: Floats) -> Floats:
        errors = self.means - center
        payoff = self.cells.by_decision(np.square(errors, out=errors))
        payoff *= -self.gamma
        payoff += self.table.gaps
        return payoff

    def _offer(self, weights: Floats) -> Floats:
        """Keep a mixture if it is the best so far, and return its score at each decision."""
        scores = weights @ self._payoff(weights @ self.means)
        if scores.min() > self.best:
            self.weights, self.best = weights, float(scores.min())
        return scores

    def _ascend(self, weights: Floats, deadline: Deadline) -> None:
        """Take the adversary's prior as the next reference, which never lowers the value."""
        value = self._offer(weights).min()
        for _ in range(_ASCENT_STEPS):
            if deadline.passed:
                return
            game = GameProgram.from_payoff(self._payoff(weights @ self.means))
            weights = game.solve_by(deadline, self.width(self.best) / 20).prior
            last, value = value, self._offer(weights).min()
            if value - last <= self.width(value) / 20:
                return

    def _relaxation(self, low: Floats, high: Floats, bound: float) -> Floats:
        """Build a game in which each mixture of the box scores at least its own value.

        Its columns are the secants; the plain gaps, as a variance is at least 0; and the box's
        inner faces, which pay at least ``bound`` to a mixture on the right side of them.
        """
        above, below = self.means - low, high - self.means
        products = self.gamma * (1 - _SLACK) * above * below
        rounding = (len(low) + 8) * EPS
        gaps = self.table.gaps * (1 + rounding) + self.pad
        secants = gaps + self.cells.by_decision(products + rounding * np.abs(products))
        raised, lowered = low > self.low, high < self.high
        slopes = _STEEPNESS * self.gamma * (high - low)
        faces = np.hstack([(above * slopes)[:, raised], (below * slopes)[:, lowered]])
        return np.hstack([secants, gaps, bound + faces + rounding * (bound + np.abs(faces))])

    def _visit(self, low: Floats, high: Floats, bound: float, deadline: Deadline) -> None:
        """Bound a box, learn from its worst mixture, and keep it open if it might beat the best."""
        if deadline.passed:
            self._settled = max(self._settled, bound)
            return
        self.boxes += 1
        game = GameProgram.from_payoff(self._relaxation(low, high, bound))
        solution = game.solve_by(deadline, self.width(bound) / 20, self._goal())
        bound = min(bound, solution.upper)
        if bound > self._goal():
            before = self.best
            scores = self._offer(solution.prior)
            if self.best > before or self.boxes % _BOXES_BETWEEN_ASCENTS == 1:
                self._ascend(solution.prior, deadline)
            # Cut where the secant overstates most, among the decisions that set the bound.
            p = solution.p[: len(scores)].copy()
            p[scores.argmin()] += 0.1 * p.sum() + EPS
            center = (np.clip(solution.prior @ self.means, low, high) * 3 + (low + high) / 2) / 4
            cell = int(np.argmax(self.cells.by_cell(p) * (center - low) * (high - center)))
            if low[cell] < center[cell] < high[cell]:
                heapq.heappush(self._open, _Box(-bound, self.boxes, low, high, cell, center[cell]))
                return
        self._settled = max(self._settled, bound)

    def _pad(self, gap_error: float, cell_error: float) -> float:
        """Bound what errors in the means add, by ``(x - e)^2 >= (1 - t) x^2 - e^2 / t``."""
        return 2 * gap_error + self.gamma * cell_error**2 / _SLACK

    def _closed_form_bound(self, seconds: float) -> float:
        """Return the least of the largest gap, the bandit's DEC and the linear class's."""
        means = self.table.means
        bounds = [self.table.max_gap * (1 + 4 * EPS) + 2 * self.table.distributions.mean_error]
        if self.gamma > 0 and self.table.sees_rewards:
            price = (1 + 2 * _SLACK) / (4 * self.gamma)
            bounds.append(max(min(self.cells.choices, *means.shape) - 1, 0) * price)
            if means.size * min(means.shape) <= _SVD_WORK_PER_SECOND * (seconds + 0.01):
                rank, residual = _affine_rank(means)
                error = residual + self.table.distributions.mean_error
                bounds.append(rank * price + self._pad(error, error))
        return min(bounds)


def _affine_rank(means: Floats) -> tuple[int, float]:
    """Return the dimension of a flat near all rows, and how far an entry can lie off it."""
    offsets = means - means[0]
    _, sizes, directions = np.linalg.svd(offsets, full_matrices=False)
    basis = directions[sizes > max(means.shape) * EPS * np.abs(means).max() * 8]
    coordinates = offsets @ basis.T
    rounding = (len(basis) + 4) * EPS * (np.abs(coordinates) @ np.abs(basis) + np.abs(offsets))
    return len(basis), float((np.abs(offsets - coordinates @ basis) + rounding).max())
