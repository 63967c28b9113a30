"""The constrained DEC: a search for the models to push out of the ball.

HiGHS solves a relaxation, with one binary for each model, scaled to the best value so far. What it
proposes is settled exactly by :class:`DivergenceBall`, which returns a cut that rules the proposal
out. So the solver's tolerances can cost another round, and never reach the upper end.

Once the models to push out are settled, what is left is a linear program. It is solved by matrix
games, at its own scale, and both of its ends are recomputed from witnesses.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Mask
from decopt.core.deadline import Deadline
from decopt.core.program import Bracket, End
from decopt.numerics import backends
from decopt.numerics.games.program import GameProgram

#: A larger ``divergence / radius^2`` changes the value by less than rounding does.
MOST_INFORMATION = 1e20
#: How much more than the value it costs, in a game, to leave a model wholly inside the ball.
_PENALTY = 1e3
_MOST_STEPS = 40
#: The share of its value to which the bracket is closed.
_TOLERANCE = 1e-6
#: What is conceded to HiGHS's tolerances, in each row and in its bound.
_SLACK = 1e-7
#: The largest coefficient that HiGHS is shown. Rows with larger ones are relaxed.
_LARGEST = 1e4


class Cut(NamedTuple):
    """Whatever leaves all of ``kept`` inside and all of ``pushed`` outside scores ``floor``."""

    floor: float
    kept: Mask
    pushed: Mask
    #: How many of ``pushed`` may be outside, short of that floor, while all of ``kept`` stay in.
    most_pushed: int


class DivergenceBall:
    """Model ``M`` is outside the ball under ``q`` when ``information[M] @ q > 1``.

    Parameters
    ----------
    gaps, information : (models, decisions)
        ``information`` is ``divergence / radius^2``, rounded down.
    error
        The true entries are at most ``information / (1 - error)``.
    pac
        Whether ``q`` is free. Otherwise it is ``p``, and some model has no information.
    """

    def __init__(self, gaps: Floats, information: Floats, error: float, pac: bool) -> None:
        self.gaps, self.information, self.pac = gaps, information, pac
        self.information_error = error
        self._pad = 2 * (gaps.shape[1] + 4) * EPS
        #: A difference in value that rounding hides.
        self.resolution = 8 * self._pad * float(gaps.max())
        #: The models that no ``q`` pushes out.
        self.stuck: Mask = information.max(axis=1) <= 1 + self._pad

    def outside(self, q: Floats) -> Mask:
        """Mark the models that are outside the ball beyond rounding."""
        outside: Mask = self.information @ q > 1 + self._pad
        return outside

    def score(self, p: Floats, q: Floats, *, everywhere: bool = False) -> End:
        """Bound from above the worst gap under ``p``, among the models that ``q`` leaves inside.

        Such an end is called a play. Its witness is ``(p, q)``: one pays, and the other explores.
        """
        worst = (self.gaps @ p).max(where=everywhere | ~self.outside(q), initial=0.0)
        return End(float(worst) * (1 + self._pad), (p, q))

    def settle(self, pushed: Mask) -> tuple[End, Cut]:
        """Find the best play that pushes these models out, and why nothing like it does better."""
        q = np.full(self.gaps.shape[1], 1 / self.gaps.shape[1])
        if pushed.any():
            escape = GameProgram.from_payoff(1 - self.information[pushed]).solve(cutoff=-0.5)
            q = escape.p
            if not self.outside(q)[pushed].all():
                return self.score(q, q), self._cover(_spread(escape.prior, pushed))
        if self.pac or not pushed.any():
            p, cut = self.game(~pushed)
            return self.score(p, q if self.pac else p), cut
        return self._pay_to_push(pushed, q)

    def game(self, kept: Mask) -> tuple[Floats, Cut]:
        """Solve ``min_p max p.gaps`` over some of the models."""
        nobody = np.zeros_like(kept)
        if not kept.any():
            return np.full(self.gaps.shape[1], 1 / self.gaps.shape[1]), Cut(0.0, nobody, nobody, -1)
        solution = GameProgram.from_payoff(self.gaps[kept]).solve()
        hard = _spread(solution.prior, kept) > 0
        return solution.p, Cut(max(solution.lower, 0.0), hard, nobody, -1)

    def _pay_to_push(self, pushed: Mask, escape: Floats) -> tuple[End, Cut]:
        """Minimise the worst kept gap subject to ``information[pushed] @ p >= 1``.

        At a level ``t``, the game with rows ``gaps - t`` and ``1 - information`` has value 0 if
        ``t`` is the minimum. Its prior gives a higher lower bound, which is Newton's step.
        """
        kept = ~pushed
        best, (p, cut) = self.score(escape, escape), self.game(kept)
        ceiling, rose, warm = math.inf, True, None
        for _ in range(_MOST_STEPS):
            p = self._nudged(p, escape, pushed)
            best = min(best, self.score(p, p), key=lambda play: play.value)
            worst = float((self.gaps[kept] @ p).max())
            if not rose and worst > ceiling / 2:
                break
            ceiling = min(ceiling, worst)
            if ceiling <= cut.floor * (1 + 1e-9) + self.resolution / 1e3:
                break
            price = _PENALTY * ceiling
            rows = np.where(kept[:, None], self.gaps - cut.floor, price * (1 - self.information))
            solution = GameProgram.from_payoff(rows / ceiling).solve(warm=warm)
            p, prior, warm = solution.p, solution.prior, solution.warm
            floor = self._floor(prior * kept, prior * pushed * price)
            if rose := floor > cut.floor:
                hard = prior > 0
                cut = Cut(floor, hard & kept, hard & pushed, int((hard & pushed).sum()) - 1)
        return best, cut

    def _floor(self, prior: Floats, prices: Floats) -> float:
        """Bound the linear program from below by its Lagrangian."""
        if not prior.any():
            return 0.0
        # Slightly lower prices allow for rounding where large terms cancel.
        prices = prices * (1 - 1e-11)
        pad = (np.count_nonzero(prior + prices) + 4) * EPS
        costs = (prior @ self.gaps + prices.sum() * (1 - self.information_error)) * (1 - pad)
        return float((costs - prices @ self.information * (1 + pad)).min() / prior.sum()) * (
            1 - pad
        )

    def _nudged(self, p: Floats, escape: Floats, pushed: Mask) -> Floats:
        """Mix in just enough of ``escape`` to take the pushed models strictly outside."""
        here, there = self.information[pushed] @ p, self.information[pushed] @ escape
        enough = 1 + 2 * self._pad
        short = here < enough
        if (there[short] <= enough).any():
            return escape
        share = float(((enough - here[short]) / (there[short] - here[short])).max(initial=0.0))
        return (1 - share) * p + share * escape

    def _cover(self, weights: Floats) -> Cut:
        """Turn weights that show a set cannot all be outside into a cut on as many as possible.

        Under any ``q``, the weights of the models outside sum to less than the largest entry of
        ``weights @ information``. Another model joins, at the largest weight, if that entry does
        not grow. So one cut rules out every choice of k needles among many.
        """
        members = weights > 0
        size, load = int(members.sum()), weights @ self.information
        limit = load.max() * (1 + self._pad)
        extra = weights.max() * self.information
        for model in np.flatnonzero(~members & ~self.stuck & (load + extra <= limit).all(axis=1)):
            if (load + extra[model]).max() <= limit:
                members[model], load = True, load + extra[model]
        return Cut(math.inf, np.zeros_like(members), members, size - 1)


def _spread(weights: Floats, among: Mask) -> Floats:
    full = np.zeros(len(among))
    full[among] = weights
    return full


def solve(
    ball: DivergenceBall,
    tolerance: float | None,
    time_limit: float,
    *,
    cutoff: float = -math.inf,
    branch: bool = True,
) -> Bracket:
    """Search until the bracket closes, the time is up, or a play scores at most ``cutoff``.

    Without ``branch``, only the quick descent is tried. ``searched`` tells whether the lower end
    rests on HiGHS's tree.
    """
    search = _PlaySearch(ball, tolerance, Deadline(time_limit), cutoff)
    search.descend(~ball.stuck)
    search.descend(np.zeros_like(ball.stuck))
    searched = not search.is_closed()
    while branch and search.is_open() and search.branch():
        pass
    lower = End(min(search.lower, search.best.value))
    return Bracket(lower, search.best, search.tolerance(), searched)


class _PlaySearch:
    """The best play so far, the lower end, and the cuts."""

    def __init__(
        self, ball: DivergenceBall, tolerance: float | None, deadline: Deadline, cutoff: float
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
            p, q = play.witness
            needed = self.ball.outside(q) & (self.ball.gaps @ p >= play.value)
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

    def _settle(self, pushed: Mask) -> tuple[End, Cut]:
        play, cut = self.ball.settle(pushed)
        if play.value < self.best.value:
            self.best = play
        return play, cut


class _Relaxation:
    """A mixed-integer program that every play worth less than ``scale`` satisfies.

    Its variables are ``p / units``, ``q`` (for PAC), the value over ``scale``, and a binary for
    each model that may be pushed out.
    """

    def __init__(self, ball: DivergenceBall, least: float, scale: float) -> None:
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
        point, bound = backends.minimize(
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
