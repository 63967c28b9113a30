"""Solving a design program over a problem's policies, whether listed or behind an oracle."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.pac.budget import Budget, inexact
from decopt.pac.problem import ContextualBandit
from decopt.pac.rivals import rivals_of
from decopt.pac.search import DesignSearch
from decopt.programs.designs.program import Design, Objective, Rivals, worst_score

#: The most policies that Frank-Wolfe holds, and the most that one step adds.
_MOST_HELD, _MOST_ADDED = 5_000, 20
#: The share of the budget after which no policy is added, and the rest goes to the upper bound.
_GROWING = 0.7
#: The share that may go, at the start, to finding a policy for each cell.
_COVERING = 0.2


class Solved(NamedTuple):
    """A design, with the policies that its prior weighs. ``rows`` picks the rivals among them."""

    design: Design
    policies: Ints
    rows: Ints
    rivals: Rivals
    #: The widest bracket that counts as closed.
    tolerance: float

    @property
    def closed(self) -> bool:
        return self.design.upper - self.design.lower <= self.tolerance

    def spread(self, values: Floats) -> Floats:
        """Give each policy its rival's value, and 0 if it is no rival."""
        spread = np.zeros(len(self.policies))
        spread[self.rows] = values
        return spread


def top_score(
    problem: ContextualBandit,
    baseline: Ints,
    objective: Objective,
    p: Floats,
    budget: Budget,
    accuracy: float,
) -> float:
    """Return the largest score under a design that a search with the oracle finds."""
    search = DesignSearch(problem, baseline, objective, p, budget)
    search.refine(accuracy * abs(search.found))
    return search.found


def solve(
    problem: ContextualBandit, baseline: Ints, objective: Objective, accuracy: float, budget: Budget
) -> Solved | None:
    """Return the best bracket found, or ``None`` if no policy differs from the baseline."""
    if problem.policies is not None:
        return _over(problem, problem.policies, baseline, objective, accuracy)
    return _frank_wolfe(problem, baseline, objective, accuracy, budget)


def _over(
    problem: ContextualBandit, policies: Ints, baseline: Ints, objective: Objective, accuracy: float
) -> Solved | None:
    rows, rivals = rivals_of(problem, policies, baseline)
    if rivals is None:
        return None
    design = objective.solve(rivals, accuracy)
    if not problem.playable.all():  # The other cells measure nothing, so this raises no variance.
        kept = design.p * problem.playable
        p = kept / kept.sum(axis=1, keepdims=True)
        design = design._replace(p=p, upper=worst_score(objective, rivals, p))
    tolerance = objective.width(design.lower, float(rivals.gaps.min()), accuracy)
    return Solved(design, policies, rows, rivals, tolerance)


def _frank_wolfe(
    problem: ContextualBandit, baseline: Ints, objective: Objective, accuracy: float, budget: Budget
) -> Solved | None:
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
            best = _tightest(best, search, tolerance)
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
    design = solved.design._replace(upper=max(best.bound, lower), p=best.p)
    return solved._replace(design=design, tolerance=tolerance)


def _tightest(first: DesignSearch, second: DesignSearch, tolerance: float) -> DesignSearch:
    """Spend what is left on the design whose worst known rival scores less."""
    min(first, second, key=lambda search: search.found).refine(tolerance / 4)
    return min(first, second, key=lambda search: search.bound)
