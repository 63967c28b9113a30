"""Judging and planning with an oracle, where all pairs share their bets.

A policy's sums of ``Y`` and of ``Y^2`` are then sums over contexts, which an oracle can search.
"""

import math

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac import search as frank_wolfe
from decopt.pac.budget import Budget
from decopt.pac.learning import bets
from decopt.pac.learning.listed import foresee
from decopt.pac.learning.pairs import departures
from decopt.pac.learning.tally import Tally
from decopt.pac.learning.verdicts import Verdict, best_mix
from decopt.pac.programs.program import Ratio
from decopt.pac.rivals import best_policy
from decopt.pac.search import Search

_MIXES = (0.3, 0.6, 1.0)
#: Limits on calls and not on time, so that a run does not depend on the machine's speed.
_JUDGING_CALLS, _PLANNING_CALLS = 3_000, 100
_DESIGN_ACCURACY = 0.2


class Envelope:
    """``min_j (slopes[j] variance + heights[j]) - gap``: the best of several bets' bounds."""

    def __init__(self, slopes: Floats, heights: Floats) -> None:
        self._slopes, self._heights = slopes, heights
        first, second = np.triu_indices(len(slopes), 1)
        self._corners = (heights[first] - heights[second]) / (slopes[second] - slopes[first])
        self._tops = self.scores(self._corners, 0.0)

    def scores(self, variances: Floats | float, gaps: Floats | float) -> Floats:
        lines = np.multiply.outer(variances, self._slopes) + self._heights
        return np.asarray(lines.min(axis=-1) - gaps)

    def peak(self, intercept: float, slope: float) -> float:
        if not self._slopes.min() * slope < 1 < self._slopes.max() * slope:
            return math.copysign(math.inf, self._slopes.min() * slope - 1)
        corner = self._corners[(self._tops - self._corners / slope).argmax()]
        return float(corner - intercept) / slope


class SearchedJudge:
    """Bounds the leader's regret by a branching search."""

    patience = 0.1

    def __init__(self, epsilon: float, delta: float) -> None:
        self._epsilon, self._delta = epsilon, delta

    def judge(self, tally: Tally, kept: Mask) -> Verdict:
        problem = tally.fitted
        leader = best_policy(problem)
        return Verdict(leader, self._regret(tally, leader), kept, np.zeros(0))

    def plan(self, tally: Tally, verdict: Verdict, uniform: bool) -> tuple[Floats, float]:
        problem, leader = tally.fitted, verdict.leader
        spread = float(problem.context_probabilities @ tally.variances.sum(axis=1))
        shift = math.hypot(self._epsilon, math.sqrt(spread / (tally.size + 1)))
        objective, budget = Ratio(floor=shift, shift=shift), Budget(_PLANNING_CALLS)
        solved = frank_wolfe.solve(problem, leader, objective, _DESIGN_ACCURACY, budget)
        assert solved is not None
        margins, possible = solved.rivals.gaps.clip(0) + shift, problem.context_probabilities > 0
        proof = bets.level(tally, self._delta) + 2

        def cost(p: Floats) -> float:
            ahead = foresee(tally, leader, solved.policies[solved.rows], p)
            reach = 0.0 if tally.scale.sigma else 2 * tally.scale.deviation / p[possible].min()
            return bets.samples_needed(ahead._replace(reach=np.array(reach)), margins, proof)

        p, total = best_mix(problem, solved.design.p, _MIXES[-1:] if uniform else _MIXES, cost)
        return p, total - tally.size * (verdict.regret < math.inf)

    def _regret(self, tally: Tally, leader: Ints) -> float:
        problem, pairs = tally.problem, departures(tally.problem, leader)
        possible = problem.context_probabilities > 0
        rivals = (np.arange(problem.shape[1]) != leader[:, None]) & possible[:, None]
        total, squares, shortfall = np.zeros(rivals.size), np.zeros(rivals.size), np.zeros((1, 1))
        stake = reach = 0.0
        for stage in tally.stages:
            # Logged data with rarer actions than any plan's counts for less.
            share = min(1.0, float(stage.p[possible].min()) * problem.shape[1] / _MIXES[0])
            ahead = bets.forecast(pairs, tally, stage.p, stage.means, stage.variances)
            sums = bets.sums(pairs, tally, stage, ahead)
            total, squares = total + share * sums.total, squares + share**2 * sums.squares
            shortfall, stake = shortfall + share * sums.shortfall, stake + share * stage.size
            reach = max(reach, share * float(ahead.reach.max()))
        total += bets.imbalance(pairs, tally, shortfall, self._delta)
        unit = tally.scale.deviation
        ladder = 2 * bets.LADDER / unit
        useful = ladder * unit > min(self._epsilon / unit, 1) / (30 * problem.shape[1])
        needs = bets.level(tally, self._delta) - bets.log_prior(useful)
        allowed = (ladder * reach < 0.9) & np.isfinite(needs)
        # A policy is told from the leader by a positive cost.
        costs = (squares.reshape(rivals.shape).clip(0) + 1e-6 * unit**2) * rivals
        if not (stake and allowed.any() and np.isfinite(total).all()):
            alone = Search(problem, 0 * costs, costs, Ratio(floor=1.0), Budget()).found < 0
            return 0.0 if alone else math.inf
        ladder, needs = ladder[allowed], needs[allowed]
        slopes = ladder * bets.curvature(ladder * reach)
        envelope = Envelope(slopes / stake, needs / ladder / stake)
        gaps, budget = total.reshape(rivals.shape) / stake, Budget(_JUDGING_CALLS)
        search = Search(problem, gaps, costs, envelope, budget)
        while search.bound > self._epsilon and budget.spent < 1:
            calls, hopeless = budget.calls, search.found > self._epsilon
            search.refine(search.found / 4 if hopeless else 0.0, 20)
            if budget.calls == calls or hopeless:
                break
        return max(search.bound, 0.0)
