"""The constrained DEC once it is settled which models to push out of the ball.

What is left is a linear program. It is solved here by matrix games, at its own scale, and both
of its ends are recomputed from witnesses.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.arrays import EPS, Floats, Mask
from decopt.programs.finite.game import GameProgram

#: A larger ``divergence / radius^2`` changes the value by less than rounding does.
MOST_INFORMATION = 1e20
#: How much more than the value it costs, in a game, to leave a model wholly inside the ball.
_PENALTY = 1e3
_MOST_STEPS = 40


class Play(NamedTuple):
    """A distribution ``p`` that pays, one ``q`` that explores, and their worst case."""

    value: float
    p: Floats
    q: Floats


class Cut(NamedTuple):
    """Whatever leaves all of ``kept`` inside and all of ``pushed`` outside scores ``floor``."""

    floor: float
    kept: Mask
    pushed: Mask
    #: How many of ``pushed`` may be outside, short of that floor, while all of ``kept`` stay in.
    most_pushed: int


class Ball:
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

    def score(self, p: Floats, q: Floats, *, everywhere: bool = False) -> Play:
        """Bound from above the worst gap under ``p``, among the models that ``q`` leaves inside."""
        worst = (self.gaps @ p).max(where=everywhere | ~self.outside(q), initial=0.0)
        return Play(float(worst) * (1 + self._pad), p, q)

    def settle(self, pushed: Mask) -> tuple[Play, Cut]:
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

    def _pay_to_push(self, pushed: Mask, escape: Floats) -> tuple[Play, Cut]:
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
