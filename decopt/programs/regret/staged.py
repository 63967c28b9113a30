"""The staged change of measure: the least regret that the information of each stage allows.

A run is cut into stages of ``n[k]`` rounds, and ``p[Z, k]`` is the average play in stage ``k``
under the node ``Z``, which is any model. For each pair ``(R, M)`` and stage::

    D(p[R, k], p[M, k]) <= (sum_{j < k} n[j] p[R, j] + (n[k] - 1) p[R, k]) . D(R(.), M(.))

``D`` is KL or, for a coupled pair, total variation. The program minimises the largest regret.
"""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, frozen
from decopt.deadline import Deadline
from decopt.solvers.regret.staged import SHARPNESS, Point, Problem, ascend

#: The share of its terms' sizes that a certificate gives up. It covers the rounding of sums of
#: millions of terms, both here and in ``verify``.
_MARGIN = 1e-9
#: The steps shorten this many times, to this share of their first length.
_LEGS, _LAST_RATE = 20, 0.25
#: The cells x steps that are taken even past a deadline, since the first steps prove nothing.
_LEAST_WORK = 2e7
#: How many certificates go into an average.
_SAMPLES = 50
#: Steps stop once the plays' regret is within this share of the certificate.
_CLOSE_ENOUGH = 5e-4


class Solved(NamedTuple):
    """A certificate, the bound that it proves, and the (nodes, decisions, stages) plays behind it.

    ``multipliers`` is (pairs, stages), and ``tests`` is (pairs, decisions, stages).
    """

    lower: float
    prior: Floats
    multipliers: Floats
    tests: Floats
    plays: Floats


def stage_lengths(first: int, rounds: int, growth: float, most: int) -> Floats:
    """Cut a run into about ``most`` stages or fewer, whose ends grow by at least ``growth``.

    >>> stage_lengths(2, 20, 1.5, 100).tolist()
    [2.0, 2.0, 2.0, 3.0, 4.0, 6.0, 1.0]
    """
    growth = max(growth, (rounds / first) ** (1 / most))
    ends = [0]
    while ends[-1] < rounds:
        ends.append(min(rounds, max(ends[-1] + first, int(ends[-1] * growth))))
    return np.diff(ends).astype(float)


def solve(problem: Problem, steps: int, deadline: Deadline) -> Solved:
    """Return the best certificate of at most ``steps`` steps. Coupled pairs must come first.

    The gaps must be rounded down, and the costs up.
    """
    unit, columns = float(problem.gaps.max()), np.vstack([problem.gaps, problem.costs]).T.copy()
    # Decisions that these nodes cannot tell apart are solved as one.
    keys = columns.view(f"V{columns[0].nbytes}").ravel()
    _, distinct, twin = np.unique(keys, return_index=True, return_inverse=True)
    gaps, costs = problem.gaps[:, distinct] / unit, problem.costs[:, distinct]
    parts: tuple[Any, ...] = problem._replace(gaps=gaps, costs=costs)
    scaled = Problem(*(frozen(np.array(part, order="C")) for part in parts))
    point, best, value = _start(scaled), _start(scaled), 0.0
    leg_work = costs.size * len(problem.lengths) * (steps // _LEGS)
    for leg, rate in enumerate(np.geomspace(1, _LAST_RATE, _LEGS).tolist(), 1):
        value, regret = ascend(scaled, point, best, value, steps // _LEGS, rate)
        if (deadline.passed and leg * leg_work > _LEAST_WORK) or (
            rate < 0.7 and abs(regret - value) <= _CLOSE_ENOUGH * value
        ):
            break
    candidates = [(best.prior, best.multipliers, _tests(scaled, best))]
    if problem.coupled.any() and value < 0.98 * regret and not deadline.passed:
        candidates.append(_averaged(scaled, point, steps))
    plays = np.exp((best if value > 0.9 * regret else point).logs)
    plays, found = (plays / np.bincount(twin)[:, None])[:, twin], []
    for prior, multipliers, tests in candidates:
        certificate = prior, multipliers * unit, tests[:, twin]
        found.append(Solved(certified(problem, *certificate), *certificate, plays))
    return max(found, key=lambda solved: solved.lower)


def certified(problem: Problem, prior: Floats, multipliers: Floats, tests: Floats) -> float:
    """Return the lower bound on regret that a certificate proves, whoever found it."""
    lengths = problem.lengths
    later = np.zeros_like(multipliers)
    later[:, :-1] = np.cumsum(multipliers[:, :0:-1], axis=1)[:, ::-1]
    worth = lengths * later + (lengths - 1) * multipliers
    table = (prior[:, None] * problem.gaps)[:, :, None] * lengths * (1 - _MARGIN)
    for pair, (source, target) in enumerate(zip(problem.sources, problem.targets, strict=True)):
        rises = multipliers[pair] * tests[pair]
        falls = rises if problem.coupled[pair] else multipliers[pair] * np.expm1(tests[pair])
        paid = np.outer(problem.costs[pair], worth[pair])
        table[source] += rises - paid - _MARGIN * (np.abs(rises) + paid)
        table[target] -= falls + _MARGIN * np.abs(falls)
    least = table.min(axis=1)
    total = float(least.sum() - _MARGIN * np.abs(least).sum()) / float(prior.sum())
    return total if total > 1e-290 else 0.0


def _tests(problem: Problem, point: Point) -> Floats:
    tests: Floats = point.logs[problem.sources] - point.logs[problem.targets]
    coupled = len(point.offsets)
    tests[:coupled] = np.clip(point.offsets + SHARPNESS * tests[:coupled], 0.0, 1.0)
    return tests


def _averaged(problem: Problem, point: Point, steps: int) -> tuple[Floats, Floats, Floats]:
    """Go on, and average the certificates. Total variation has kinks, round which steps circle."""
    seen = _start(problem)
    prior, multipliers = np.zeros_like(point.prior), np.zeros_like(point.multipliers)
    products = np.zeros((*problem.costs.shape, len(problem.lengths)))
    for _ in range(_SAMPLES):
        ascend(problem, point, seen, np.inf, steps // _SAMPLES, _LAST_RATE)
        ascend(problem, point, seen, -np.inf, 1, _LAST_RATE)
        prior += seen.prior
        multipliers += seen.multipliers
        products += seen.multipliers[:, None] * _tests(problem, seen)
    tests = products / multipliers[:, None]
    tests[problem.coupled] = np.minimum(tests[problem.coupled], 1.0)
    return prior / _SAMPLES, multipliers / _SAMPLES, tests


def _start(problem: Problem) -> Point:
    (nodes, decisions), pairs = problem.gaps.shape, len(problem.sources)
    stages, prior = len(problem.lengths), (problem.gaps.max(axis=1) > 0).astype(float)
    # A stage's multiplier is worth its regret, which dies away once the pair is told apart.
    information = np.outer(problem.costs.mean(axis=1), np.cumsum(problem.lengths))
    multipliers = problem.lengths * problem.gaps.mean() / pairs / (1 + np.square(information / 4))
    logs = np.full((nodes, decisions, stages), -np.log(decisions))
    offsets = np.full((int(problem.coupled.sum()), decisions, stages), 0.5)
    return Point(logs, multipliers, prior / prior.sum(), offsets)
