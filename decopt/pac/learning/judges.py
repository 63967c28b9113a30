"""Bounding the leader's regret and planning a round, with policies listed or searched."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.designs.search import (
    Budget,
    Search,
    best_policy,
    cell_gaps,
    differing,
    rivals_of,
    solve,
)
from decopt.pac.learning import bets
from decopt.pac.learning.bets import Pairs, Wealth, departures, in_blocks, pairs_of
from decopt.pac.learning.tally import SampleTally, Stage
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import totals
from decopt.pac.programs.program import SampleRatio

#: A design within this share of the best costs only that share more samples.
_LISTED_ACCURACY, _SEARCHED_ACCURACY = 0.05, 0.2
_LISTED_MIXES = (0.05, 0.2, 0.5, 1.0)
#: A gap is planned for as at least this many standard errors, so no tie takes all the samples.
_DOUBT = 1.0
#: The least share of a proof that a pair is planned for, as its lead can be lost.
_LEAST_NEED = 0.2
_SEARCHED_MIXES = (0.3, 0.6, 1.0)
#: Limits on calls and not on time, so that a run does not depend on the machine's speed.
_JUDGING_CALLS, _PLANNING_CALLS = 3_000, 100


class Judgement(NamedTuple):
    """The policy that leads, and a bound on its regret."""

    leader: Ints
    regret: float
    #: For a table: the policies that may be the best, and the log wealth that each still needs.
    kept: Mask
    needs: Floats


class Judge(Protocol):
    """Bounds the leader's regret, and chooses the next design."""

    patience: float

    def judge(self, tally: SampleTally, kept: Mask) -> Judgement:
        """Look at the data."""

    def plan(self, tally: SampleTally, verdict: Judgement, uniform: bool) -> tuple[Floats, float]:
        """Return a design, and about how many more samples it takes to finish."""


def best_mix(
    problem: ContextualBandit, p: Floats, mixes: Sequence[float], cost: Callable[[Floats], float]
) -> tuple[Floats, float]:
    """Mix a design with the share of uniform sampling that costs least, and return that cost."""
    played = p * problem.playable
    played /= played.sum(axis=1, keepdims=True)
    designs = [(1 - mix) * played + mix * problem.uniform for mix in mixes]
    return min(((design, cost(design)) for design in designs), key=lambda pair: pair[1])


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

    def judge(self, tally: SampleTally, kept: Mask) -> Judgement:
        problem = tally.fitted
        gaps = totals(cell_gaps(problem, tally.estimate.argmax(axis=1)), self._policies)[0]
        leader = self._policies[np.where(kept, gaps, np.inf).argmin()]
        kept, needs, regret = kept.copy(), np.zeros(len(kept)), 0.0
        proof = bets.level(tally, self._delta)
        for rows in in_blocks(problem, self._rivals(tally, leader, kept)):
            pairs, wealth = self._wealth(tally, leader, rows)
            lower, needs[rows] = wealth.verdict(pairs, tally, self._epsilon, self._delta, proof)
            kept[rows], regret = lower <= 0, max(regret, -float(lower.min()))
        return Judgement(leader, regret, kept, needs)

    def plan(self, tally: SampleTally, verdict: Judgement, uniform: bool) -> tuple[Floats, float]:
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
            p = SampleRatio().solve(rivals, _LISTED_ACCURACY).p
        mixes = _LISTED_MIXES[-1:] if uniform else _LISTED_MIXES
        return best_mix(problem, p, mixes, lambda q: bets.samples_needed(ahead(q), margins, needs))

    def _rivals(self, tally: SampleTally, leader: Ints, kept: Mask) -> Ints:
        rows = np.flatnonzero(kept)
        return rows[differing(tally.problem, self._policies[rows], leader)[0]]

    def _wealth(self, tally: SampleTally, leader: Ints, rows: Ints) -> tuple[Pairs, Wealth]:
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


def foresee(tally: SampleTally, leader: Ints, rivals: Ints, p: Floats) -> bets.Forecast:
    """Forecast each rival's variance and reach under a design, a block at a time."""
    parts = []
    for rows in in_blocks(tally.problem, np.arange(len(rivals))):
        pairs = pairs_of(tally.problem, leader, rivals[rows])
        ahead = bets.forecast(pairs, tally, p, tally.means, tally.variances)
        parts.append((ahead.variance, ahead.reach))
    variance, reach = np.hstack(parts)
    return ahead._replace(variance=variance, reach=reach)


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
    """Bounds the leader's regret by a branching search, in which all pairs share their bets.

    A policy's sums of ``Y`` and of ``Y^2`` are then sums over contexts, which an oracle can search.
    """

    patience = 0.1

    def __init__(self, epsilon: float, delta: float) -> None:
        self._epsilon, self._delta = epsilon, delta

    def judge(self, tally: SampleTally, kept: Mask) -> Judgement:
        problem = tally.fitted
        leader = best_policy(problem)
        return Judgement(leader, self._regret(tally, leader), kept, np.zeros(0))

    def plan(self, tally: SampleTally, verdict: Judgement, uniform: bool) -> tuple[Floats, float]:
        problem, leader = tally.fitted, verdict.leader
        spread = float(problem.context_probabilities @ tally.variances.sum(axis=1))
        shift = math.hypot(self._epsilon, math.sqrt(spread / (tally.size + 1)))
        objective, budget = SampleRatio(floor=shift, shift=shift), Budget(_PLANNING_CALLS)
        solved = solve(problem, leader, objective, _SEARCHED_ACCURACY, budget)
        assert solved is not None
        margins, possible = solved.rivals.gaps.clip(0) + shift, problem.context_probabilities > 0
        proof = bets.level(tally, self._delta) + 2

        def cost(p: Floats) -> float:
            ahead = foresee(tally, leader, solved.policies[solved.rows], p)
            reach = 0.0 if tally.scale.sigma else 2 * tally.scale.deviation / p[possible].min()
            return bets.samples_needed(ahead._replace(reach=np.array(reach)), margins, proof)

        p, total = best_mix(
            problem, solved.design.p, _SEARCHED_MIXES[-1:] if uniform else _SEARCHED_MIXES, cost
        )
        return p, total - tally.size * (verdict.regret < math.inf)

    def _regret(self, tally: SampleTally, leader: Ints) -> float:
        problem, pairs = tally.problem, departures(tally.problem, leader)
        possible = problem.context_probabilities > 0
        rivals = (np.arange(problem.shape[1]) != leader[:, None]) & possible[:, None]
        total, squares, shortfall = np.zeros(rivals.size), np.zeros(rivals.size), np.zeros((1, 1))
        stake = reach = 0.0
        for stage in tally.stages:
            # Logged data with rarer actions than any plan's counts for less.
            share = min(1.0, float(stage.p[possible].min()) * problem.shape[1] / _SEARCHED_MIXES[0])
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
            alone = Search(problem, 0 * costs, costs, SampleRatio(floor=1.0), Budget()).found < 0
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
