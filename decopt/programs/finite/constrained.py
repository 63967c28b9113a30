"""The constrained DEC: a search for the models to push out of the ball.

HiGHS solves a relaxation, with one binary for each model, scaled to the best value so far. What
it proposes is settled exactly by :class:`Ball`, which returns a cut that rules the proposal out.
So the solver's tolerances can cost another round, and never reach the upper end.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Mask
from decopt.deadline import Deadline
from decopt.programs.finite.ball import Ball, Cut, Play
from decopt.solvers.backends import milp

#: The share of its value to which the bracket is closed.
_TOLERANCE = 1e-6
#: What is conceded to HiGHS's tolerances, in each row and in its bound.
_SLACK = 1e-7
#: The largest coefficient that HiGHS is shown. Rows with larger ones are relaxed.
_LARGEST = 1e4


class Bracket(NamedTuple):
    """The best play found, and a lower bound on every play."""

    lower: float
    play: Play
    tolerance: float
    #: Whether ``lower`` rests on HiGHS's tree.
    searched: bool
    notes: tuple[str, ...] = ()


def solve(
    ball: Ball,
    tolerance: float | None,
    time_limit: float,
    *,
    cutoff: float = -math.inf,
    branch: bool = True,
) -> Bracket:
    """Search until the bracket closes, the time is up, or a play scores at most ``cutoff``.

    Without ``branch``, only the quick descent is tried.
    """
    search = _Search(ball, tolerance, Deadline(time_limit), cutoff)
    search.descend(~ball.stuck)
    search.descend(np.zeros_like(ball.stuck))
    searched = not search.is_closed()
    while branch and search.is_open() and search.branch():
        pass
    return Bracket(min(search.lower, search.best.value), search.best, search.tolerance(), searched)


class _Search:
    """The best play so far, the lower end, and the cuts."""

    def __init__(
        self, ball: Ball, tolerance: float | None, deadline: Deadline, cutoff: float
    ) -> None:
        self.ball, self._tolerance, self._deadline, self._cutoff = ball, tolerance, deadline, cutoff
        p, cut = ball.game(ball.stuck)
        self.lower, self.best = cut.floor, ball.score(p, p)
        self._cuts: list[Cut] = []

    def tolerance(self) -> float:
        return self._tolerance or _TOLERANCE * self.best.value + self.ball.resolution

    def is_closed(self) -> bool:
        return self.best.value - self.lower <= self.tolerance()

    def is_open(self) -> bool:
        wanted = self.best.value > self._cutoff and not self.is_closed()
        return wanted and not self._deadline.passed

    def descend(self, pushed: Mask) -> None:
        """Settle a choice, then push out one hard model after another for as long as that helps."""
        play, cut = self._settle(pushed)
        self._cuts.append(cut)
        while self.is_open():
            needed = self.ball.outside(play.q) & (self.ball.gaps @ play.p >= play.value)
            for model in [*np.flatnonzero(cut.kept & ~self.ball.stuck), None]:
                trial = needed.copy()
                trial[[] if model is None else model] = True
                found = self._settle(trial)
                if found[0].value < play.value * (1 - _TOLERANCE) or not self.is_open():
                    play, cut = found
                    break
            else:
                self._cuts.append(cut)
                return

    def branch(self) -> bool:
        """Ask HiGHS for a better choice, and tell whether it had one."""
        scale = self.best.value
        ceiling = scale - self.tolerance() / 2
        pushed, bound = _Relaxation(self.ball, self.lower / scale, scale).minimize(
            self._cuts, ceiling / scale, max(self._deadline.left, 1e-3)
        )
        floors = [cut.floor for cut in self._cuts]
        self.lower = max(self.lower, min((bound - _SLACK) * scale, ceiling, *floors))
        if pushed is not None:
            self.descend(pushed)
        return pushed is not None

    def _settle(self, pushed: Mask) -> tuple[Play, Cut]:
        play, cut = self.ball.settle(pushed)
        if play.value < self.best.value:
            self.best = play
        return play, cut


class _Relaxation:
    """A mixed-integer program that every play worth less than ``scale`` satisfies.

    Its variables are ``p / units``, ``q`` (for PAC), the value over ``scale``, and a binary for
    each model that may be pushed out.
    """

    def __init__(self, ball: Ball, least: float, scale: float) -> None:
        self.ball, self.least = ball, least
        self.gone = ball.information.min(axis=1) > 1 + _SLACK
        self.free = ~ball.stuck & ~self.gone
        self.gaps = ball.gaps / scale
        # A model that cannot be pushed out caps each entry of p, at a small radius far below 1.
        self.units = 1 / self.gaps.max(axis=0, where=ball.stuck[:, None], initial=1.0)
        self.decisions = len(self.units)
        self.value_at = self.decisions * (2 if ball.pac else 1)
        self.width = self.value_at + 1 + int(self.free.sum())

    def minimize(self, cuts: list[Cut], most: float, seconds: float) -> tuple[Mask | None, float]:
        """Return the models to push out, if any choice seems to help, and a lower bound."""
        rows = [*self._distributions(), self._gap_rows(), self._ball_rows(), self._cut_rows(cuts)]
        positions = np.arange(self.width)
        is_value = positions == self.value_at
        bounds = np.where(is_value, self.least, 0.0), np.where(is_value, most, 1.0)
        point, bound = milp.minimize(
            is_value.astype(float), rows, bounds, positions > self.value_at, seconds
        )
        if point is None:
            return None, bound
        pushed = self.gone.copy()
        pushed[self.free] = point[self.value_at + 1 :] > 0.5
        return pushed, bound

    def _distributions(self) -> list[tuple[Any, Any, Any]]:
        seen = np.where(self.units > _SLACK / 10, self.units, 0.0)
        rows = [(self._rows(seen[None], 0), 1 - (self.units - seen).sum(), 1.0)]
        if self.ball.pac:
            rows.append((self._rows(np.ones((1, self.decisions)), self.decisions), 1.0, 1.0))
        return rows

    def _gap_rows(self) -> tuple[Any, Any, Any]:
        """A model's gap is at most the value, unless it is pushed out."""
        gaps = self.gaps[~self.gone]
        scaled = np.minimum(gaps * self.units, _LARGEST)
        excess = np.maximum(np.minimum(gaps.max(axis=1), scaled.sum(axis=1)) - self.least, 0.0)
        matrix = self._rows(scaled, 0) - self._rows(np.ones((len(gaps), 1)), self.value_at)
        return matrix - self._switches(excess, self.free[~self.gone]), -math.inf, 0.0

    def _ball_rows(self) -> tuple[Any, Any, Any]:
        """A model that is pushed out has information of 1, unless a mere trace of q gives that."""
        information = self.ball.information[self.free]
        least = information.min(axis=1)
        scaled = (information - least[:, None]) * (1.0 if self.ball.pac else self.units)
        cheap = scaled.max(axis=1) > _LARGEST
        scaled[cheap] = 0.0
        needs = np.where(
            cheap, 0.0, np.maximum(1 - self.ball.information_error - _SLACK - least, 0.0)
        )
        matrix = self._rows(scaled, self.value_at - self.decisions)
        return matrix - self._switches(needs, self.free[self.free]), 0.0, math.inf

    def _cut_rows(self, cuts: list[Cut]) -> tuple[Any, Any, Any]:
        cuts = [cut for cut in cuts if not (cut.kept & self.gone).any()]
        signs = np.array([cut.pushed * 1.0 - cut.kept for cut in cuts]).reshape(-1, len(self.free))
        most = [cut.most_pushed - int((cut.pushed & self.gone).sum()) for cut in cuts]
        return self._rows(signs[:, self.free], self.value_at + 1), -math.inf, np.array(most)

    def _rows(self, block: Floats, start: int) -> Any:
        """Place a dense block at a column of a sparse matrix that spans all the variables."""
        from scipy import sparse

        rows, columns = np.nonzero(block)
        cells = block[rows, columns], (rows, columns + start)
        return sparse.csr_array(cells, shape=(len(block), self.width))

    def _switches(self, sizes: Floats, free: Mask) -> Any:
        """Put each free model's size in its own row, under its binary."""
        from scipy import sparse

        cells = sizes[free], (np.flatnonzero(free), np.arange(self.value_at + 1, self.width))
        return sparse.csr_array(cells, shape=(len(sizes), self.width))
