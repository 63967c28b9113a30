"""The rivals of a baseline, listed or found by an oracle, and the best design against them."""

import heapq
import math
from itertools import count
from typing import NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.program import Solution
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.cell_design import cell_costs
from decopt.pac.programs.contrasts import (
    CellContrasts,
    Contrasts,
    FeatureContrasts,
    feature_differences,
    totals,
)
from decopt.pac.programs.program import Objective, RivalScore, RivalSet, worst_score

#: How many recent calls are kept to check a new one against.
_KEPT = 16
#: The share of the scores' size by which an oracle may fall short. One in float32 passes.
_ROUNDING = 1e-5
_MOST_CHORDS = 30
#: The most policies that Frank-Wolfe holds, and the most that one step adds.
_MOST_HELD, _MOST_ADDED = 5_000, 20
#: The share of the budget after which no policy is added, and the rest goes to the upper bound.
_GROWING = 0.7
#: The share that may go, at the start, to finding a policy for each cell.
_COVERING = 0.2


def cell_gaps(problem: ContextualBandit, baseline: Ints) -> Floats:
    """Return what playing each (context, action) adds to a policy's gap from the baseline."""
    kept = problem.rewards[np.arange(len(baseline)), baseline]
    return np.asarray(problem.context_probabilities[:, None] * (kept[:, None] - problem.rewards))


def best_policy(problem: ContextualBandit) -> Ints:
    """Return the actions of a policy of the largest value."""
    # Regrets, so that a large reward common to a context's actions hides no small gap.
    return problem.argmax(-cell_gaps(problem, problem.rewards.argmax(axis=1)))


def differing(
    problem: ContextualBandit, policies: Ints, baseline: Ints
) -> tuple[Ints, Floats | None]:
    """Return the rows that can be told from the baseline, and any differences in features."""
    probabilities = problem.context_probabilities
    if problem.features is None:
        return np.flatnonzero(((policies != baseline) & (probabilities > 0)).any(axis=1)), None
    differences = feature_differences(probabilities, problem.features, policies, baseline)
    return np.flatnonzero(differences.any(axis=1)), differences


def rivals_of(
    problem: ContextualBandit, policies: Ints, baseline: Ints
) -> tuple[Ints, RivalSet | None]:
    """Return the rows that differ from the baseline in a way that can be seen, as rivals."""
    probabilities = problem.context_probabilities
    rows, differences = differing(problem, policies, baseline)
    if not len(rows):
        return rows, None
    contrasts: Contrasts = (
        CellContrasts(probabilities, policies[rows], baseline, problem.shape[1])
        if problem.features is None or differences is None
        else FeatureContrasts(probabilities, problem.features, differences[rows], problem.playable)
    )
    gaps, errors = totals(cell_gaps(problem, baseline), policies)
    return rows, RivalSet(contrasts, gaps[rows], errors[rows])


class Budget:
    """Counts oracle calls against a limit on their number and on time.

    No test proves an oracle exact, but one whose answer to one call beats its answer to another,
    on that other's scores, is proved inexact and refused.
    """

    def __init__(self, calls: float = math.inf, seconds: float = math.inf) -> None:
        self.calls = 0
        self._most, self._seconds, self._deadline = calls, seconds, Deadline(seconds)
        self._scores, self._answers = np.empty((0, 0)), np.empty((0, 0), dtype=np.int64)
        self._floors = np.full(_KEPT, np.inf)

    @property
    def spent(self) -> float:
        """The share of the budget that is gone."""
        elapsed = 0.0 if self._seconds == math.inf else 1 - self._deadline.left / self._seconds
        return max(self.calls / self._most, elapsed)

    def argmax(self, problem: ContextualBandit, scores: Floats, banned: Mask) -> Ints:
        """Call the oracle, with a penalty that outweighs anything a banned cell could gain."""
        scores = np.where(banned, 0.0, scores)
        scores[banned] = -(2 * np.ptp(scores, axis=1).sum() or 1.0)
        policy = problem.argmax(scores)
        self._check(scores, policy + scores.shape[1] * np.arange(len(policy)))
        self.calls += 1
        return policy

    def _check(self, scores: Floats, cells: Ints) -> None:
        if not self._scores.size:
            self._scores, self._answers = np.zeros((_KEPT, scores.size)), np.tile(cells, (_KEPT, 1))
        flat, slot = scores.ravel(), self.calls % _KEPT
        floor = flat[cells].sum() + _ROUNDING * np.abs(scores).max(axis=1).sum()
        beaten = flat[self._answers].sum(axis=1).max() > floor
        if beaten or (self._scores[:, cells].sum(axis=1) > self._floors).any():
            raise inexact("for some scores, a policy that it returned at another time totals more")
        self._scores[slot], self._answers[slot], self._floors[slot] = flat, cells, floor


def inexact(evidence: str) -> InputError:
    """Make the error for an oracle that is shown not to return the best policy."""
    return InputError(
        f"The oracle is not exact: {evidence}. Every bound rests on its returning the largest "
        "total, which a greedy fit does not. Use an exact search, such as TreeOracle, or give the "
        "policies as a table."
    )


class _PolicyPoint(NamedTuple):
    gap: float
    variance: float
    policy: Ints


class _Part(NamedTuple):
    """The policies that obey some (context, action, must play it) rules, and an edge of theirs."""

    rules: tuple[tuple[int, int, bool], ...]
    left: _PolicyPoint
    right: _PolicyPoint


class Search:
    """Brackets the top score, over the policies that leave the baseline.

    ``found`` is the best score of a policy seen, and no policy scores above ``bound``.

    A policy's variance and its gap are both sums over contexts, so each policy is a point in a
    plane, and one call finds the point furthest in any direction. The score is quasi-concave, so a
    few calls find its maximum over the points' convex hull. That may lie inside an edge, where no
    policy is. The search then splits the class on a context in which the edge's two ends differ.
    """

    def __init__(
        self,
        problem: ContextualBandit,
        gaps: Floats,
        costs: Floats,
        objective: RivalScore,
        budget: Budget,
    ) -> None:
        """Take what each cell adds to a gap, and to a variance: 0 only on the baseline's cells."""
        self.found = -math.inf
        #: Each rival seen, with its score.
        self.seen: dict[bytes, tuple[float, Ints]] = {}
        self._problem, self._objective, self._budget = problem, objective, budget
        self._contexts, self._gaps, self._costs = np.arange(len(gaps)), gaps, costs
        self._rounding = EPS * (len(gaps) + 16)
        self._open: list[tuple[float, int, _Part]] = []
        self._ties, self._settled = count(), -math.inf
        self._explore((), math.inf)

    @property
    def bound(self) -> float:
        return max(self._settled, -self._open[0][0] if self._open else -math.inf)

    def refine(self, width: float, calls: float = math.inf, until: float = 1.0) -> None:
        """Split until the bracket is this narrow, or the calls or that share of the budget go."""
        last = self._budget.calls + calls
        while self._open and not self.bound <= self.found + width:
            if self._budget.calls >= last or self._budget.spent >= until:
                return
            negated, _, (rules, left, right) = heapq.heappop(self._open)
            low, high = (self._costs[self._contexts, end.policy] for end in (left, right))
            context = int((high - low).argmax())
            for required in (True, False):
                self._explore((*rules, (context, int(left.policy[context]), required)), -negated)

    def cover(self, most: int, until: float) -> None:
        """See the best policy that plays each cell, closest first, so none is overlooked."""
        wanted, last = self._costs > 0, self._budget.calls + most
        actions = self._problem.shape[1]
        for cell in np.argsort(self._gaps, axis=None, kind="stable"):
            context, action = divmod(int(cell), actions)
            if self._budget.calls >= last or self._budget.spent >= until:
                return
            if wanted[context, action]:
                banned = np.zeros(wanted.shape, dtype=bool)
                banned[context] = np.arange(actions) != action
                wanted[self._contexts, self._furthest(-self._gaps, banned).policy] = False

    def _explore(self, rules: tuple[tuple[int, int, bool], ...], inherited: float) -> None:
        """Bound one part of the class by its hull, and keep it if that leaves anything open."""
        banned = np.zeros(self._gaps.shape, dtype=bool)
        for context, action, required in rules:
            banned[context] |= (np.arange(self._problem.shape[1]) == action) != required
        left, right = self._furthest(-self._gaps, banned), self._furthest(self._costs, banned)
        if right.variance == 0:
            return
        bound = -math.inf
        for _ in range(_MOST_CHORDS):
            if right.variance <= left.variance or right.gap <= left.gap:
                return
            slope = (right.variance - left.variance) / (right.gap - left.gap)
            middle = self._furthest(self._costs - slope * self._gaps, banned)
            intercept = max(end.variance - slope * end.gap for end in (left, middle, right))
            peak = min(max(self._objective.peak(intercept, slope), left.gap), right.gap)
            error = self._rounding * (right.variance + slope * (abs(left.gap) + abs(right.gap)))
            bound = float(self._objective.scores(intercept + slope * peak + error, peak))
            on_edge = intercept <= left.variance - slope * left.gap + error
            if bound <= self.found or on_edge or not left.gap < middle.gap < right.gap:
                break
            left, right = (middle, right) if peak > middle.gap else (left, middle)
        if bound > self.found:
            part = _Part(rules, left, right)
            heapq.heappush(self._open, (-min(bound, inherited), next(self._ties), part))

    def _furthest(self, scores: Floats, banned: Mask) -> _PolicyPoint:
        """Call the oracle, and note what its policy scores."""
        policy = self._budget.argmax(self._problem, scores, banned)
        gaps = self._gaps[self._contexts, policy]
        variance = float(self._costs[self._contexts, policy].sum())
        point = _PolicyPoint(float(gaps.sum()), variance, policy)
        if point.variance > 0 and (key := policy.tobytes()) not in self.seen:
            error = self._rounding * float(np.abs(gaps).sum())
            signs = np.array([-1.0, 1.0])
            low, high = self._objective.scores(
                point.variance * (1 + signs * self._rounding), point.gap - signs * error
            )
            self.seen[key] = (float(low), policy)
            self.found, self._settled = max(self.found, float(low)), max(self._settled, float(high))
        return point


class DesignSearch(Search):
    """The search under a positive design ``p``."""

    def __init__(
        self,
        problem: ContextualBandit,
        baseline: Ints,
        objective: RivalScore,
        p: Floats,
        budget: Budget,
    ) -> None:
        self.p, costs = p, cell_costs(p, problem.context_probabilities, baseline)
        super().__init__(problem, cell_gaps(problem, baseline), costs, objective, budget)


class PolicyDesign(NamedTuple):
    """A design, with the policies that its prior weighs. ``rows`` picks the rivals among them."""

    design: Solution
    policies: Ints
    rows: Ints
    rivals: RivalSet

    def spread(self, values: Floats) -> Floats:
        """Give each policy its rival's value, and 0 if it is no rival."""
        spread = np.zeros(len(self.policies))
        spread[self.rows] = values
        return spread


def solve(
    problem: ContextualBandit, baseline: Ints, objective: Objective, accuracy: float, budget: Budget
) -> PolicyDesign | None:
    """Return the best bracket found, or ``None`` if no policy differs from the baseline."""
    if problem.policies is not None:
        return _over(problem, problem.policies, baseline, objective, accuracy)
    return _frank_wolfe(problem, baseline, objective, accuracy, budget)


def _over(
    problem: ContextualBandit, policies: Ints, baseline: Ints, objective: Objective, accuracy: float
) -> PolicyDesign | None:
    rows, rivals = rivals_of(problem, policies, baseline)
    if rivals is None:
        return None
    design = objective.solve(rivals, accuracy)
    if not problem.playable.all():  # The other cells measure nothing, so this raises no variance.
        kept = design.p * problem.playable
        p = kept / kept.sum(axis=1, keepdims=True)
        design = design.but(p=p, upper=worst_score(objective, rivals, p))
    return PolicyDesign(design, policies, rows, rivals)


def _frank_wolfe(
    problem: ContextualBandit, baseline: Ints, objective: Objective, accuracy: float, budget: Budget
) -> PolicyDesign | None:
    """Fully corrective Frank-Wolfe: solve over the policies held, and ask the oracle for more.

    The prior over those held proves the lower bound for the whole class. The upper bound is the
    search's, for the design that it was run on.
    """
    uniform = problem.uniform
    search = DesignSearch(problem, baseline, objective, uniform, budget)
    search.cover(_MOST_HELD // 2, _COVERING)
    held = {key: policy for key, (_, policy) in search.seen.items()}
    if not held:
        return None
    best, effort = search, max(0.1, accuracy)
    while True:
        solved = _over(problem, np.array([*held.values()]), baseline, objective, effort / 4)
        assert solved is not None
        lower, least = solved.design.lower, float(solved.rivals.gaps.min())
        tolerance = objective.width(lower, least, accuracy)
        # The held policies' design leaves out cells that they do not need, and others may.
        p = solved.design.p + effort / 8 * (uniform - solved.design.p)
        level = worst_score(objective, solved.rivals, p)
        search = DesignSearch(problem, baseline, objective, p, budget)
        while search.found <= level + tolerance / 4 and search.bound > lower + tolerance:
            calls = budget.calls
            search.refine(tolerance / 4, 50, 1.0 if effort == accuracy else _GROWING)
            if budget.calls == calls or (effort > accuracy and search.bound <= 2 * level - lower):
                break
        best = min(best, search, key=lambda done: done.bound)
        new = [key for key, (score, _) in search.seen.items() if score > level and key not in held]
        if best.bound - lower <= tolerance or (not new and effort == accuracy):
            break
        if budget.spent >= _GROWING or len(held) >= _MOST_HELD:
            # What is left goes to the design whose worst known rival scores less.
            min(best, search, key=lambda done: done.found).refine(tolerance / 4)
            best = min(best, search, key=lambda done: done.bound)
            break
        for key in sorted(new, key=lambda key: -search.seen[key][0])[:_MOST_ADDED]:
            held[key] = search.seen[key][1]
        excess = (search.found - level) / (objective.width(lower, least, 1.0) or 1.0)
        effort = max(accuracy, min(effort, max(excess, effort / 30)))
        if not new:
            effort = max(accuracy, effort / 10)
    if best.bound < lower - tolerance:
        raise inexact(
            f"its search gave an upper bound, {best.bound:.6g}, below the proved {lower:.6g}"
        )
    design = solved.design.but(upper=max(best.bound, lower), p=best.p, tolerance=tolerance)
    return solved._replace(design=design)
