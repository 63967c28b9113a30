"""Judging and planning over a table of policies, with bets of their own for each pair."""

from typing import NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.learning import bets
from decopt.pac.learning.bets import Wealth
from decopt.pac.learning.pairs import Pairs, in_blocks, pairs_of
from decopt.pac.learning.tally import Stage, Tally
from decopt.pac.learning.verdicts import DESIGN_ACCURACY, Verdict, best_mix
from decopt.pac.programs.program import Ratio
from decopt.pac.rivals import cell_gaps, differing, rivals_of
from decopt.pac.sums import totals

_MIXES = (0.05, 0.2, 0.5, 1.0)
#: A gap is planned for as at least this many standard errors, so no tie takes all the samples.
_DOUBT = 1.0
#: The least share of a proof that a pair is planned for, as its lead can be lost.
_LEAST_NEED = 0.2


class _Kept(NamedTuple):
    """One leader's bets through the stages that are closed."""

    key: tuple[bytes, bytes]
    pairs: Pairs
    stages: tuple[Stage, ...]
    wealth: Wealth


class ListedJudge:
    """Compares the leader with every policy that is not yet proved worse than another."""

    #: Data must grow by this share between looks.
    patience = 0.01

    def __init__(self, policies: Ints, epsilon: float, delta: float) -> None:
        self._policies, self._epsilon, self._delta = policies, epsilon, delta
        self._kept: _Kept | None = None

    def judge(self, tally: Tally, kept: Mask) -> Verdict:
        problem = tally.fitted
        gaps = totals(cell_gaps(problem, tally.estimate.argmax(axis=1)), self._policies)[0]
        leader = self._policies[np.where(kept, gaps, np.inf).argmin()]
        kept, needs, regret = kept.copy(), np.zeros(len(kept)), 0.0
        for rows in in_blocks(problem, self._rivals(tally, leader, kept)):
            pairs, wealth = self._wealth(tally, leader, rows)
            lower, needs[rows] = wealth.verdict(pairs, tally, self._epsilon, self._delta)
            kept[rows], regret = lower <= 0, max(regret, -float(lower.min()))
        return Verdict(leader, regret, kept, needs)

    def plan(self, tally: Tally, verdict: Verdict, uniform: bool) -> tuple[Floats, float]:
        problem = tally.fitted
        rows = self._rivals(tally, verdict.leader, verdict.kept)
        rivals = rivals_of(problem, self._policies[rows], verdict.leader)[1]
        assert rivals is not None
        proof = bets.level(tally, self._delta)
        needs = verdict.needs[rows].clip(_LEAST_NEED * proof, 2 * proof)

        def ahead(p: Floats) -> bets.Forecast:
            return foresee(tally, verdict.leader, self._policies[rows], p)

        variances = ahead(tally.average).variance
        doubt = _DOUBT * np.sqrt(variances / (tally.size + 1))
        margins = np.hypot(rivals.gaps.clip(0) + self._epsilon, doubt)
        p = problem.uniform
        if not uniform:
            # The solver takes every cell's variance as 1, so each pair's own goes in its gap.
            noise = variances / rivals.contrasts.variances(tally.average)
            rivals = rivals._replace(gaps=margins / np.sqrt(needs * noise), errors=0 * margins)
            p = Ratio().solve(rivals, DESIGN_ACCURACY).p
        mixes = _MIXES[-1:] if uniform else _MIXES
        return best_mix(problem, p, mixes, lambda q: bets.samples_needed(ahead(q), margins, needs))

    def _rivals(self, tally: Tally, leader: Ints, kept: Mask) -> Ints:
        rows = np.flatnonzero(kept)
        return rows[differing(tally.problem, self._policies[rows], leader)[0]]

    def _wealth(self, tally: Tally, leader: Ints, rows: Ints) -> tuple[Pairs, Wealth]:
        kept, key, closed = self._kept, (leader.tobytes(), rows.tobytes()), tally.stages[:-1]
        same = kept and all(old is new for old, new in zip(kept.stages, closed, strict=False))
        if kept is None or kept.key != key or not same or len(kept.stages) > len(closed):
            pairs = pairs_of(tally.problem, leader, self._policies[rows])
            kept = _Kept(key, pairs, (), Wealth.start(pairs, tally, self._epsilon))
        wealth = kept.wealth
        for stage in closed[len(kept.stages) :]:
            wealth = wealth.after(kept.pairs, tally, stage)
        self._kept = kept._replace(stages=closed, wealth=wealth)
        for stage in tally.stages[-1:]:
            wealth = wealth.after(kept.pairs, tally, stage)
        return kept.pairs, wealth


def foresee(tally: Tally, leader: Ints, rivals: Ints, p: Floats) -> bets.Forecast:
    """Forecast each rival's variance and reach under a design, a block at a time."""
    parts = []
    for rows in in_blocks(tally.problem, np.arange(len(rivals))):
        pairs = pairs_of(tally.problem, leader, rivals[rows])
        ahead = bets.forecast(pairs, tally, p, tally.means, tally.variances)
        parts.append((ahead.variance, ahead.reach))
    variance, reach = np.hstack(parts)
    return ahead._replace(variance=variance, reach=reach)
