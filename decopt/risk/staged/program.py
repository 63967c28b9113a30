"""The staged change of measure: the least regret that the information of each stage allows.

A run is cut into stages of ``n[k]`` rounds, and ``p[Z, k]`` is the average play in stage ``k``
under the node ``Z``, which is any model. For each pair ``(R, M)`` and stage::

    D(p[R, k], p[M, k]) <= (sum_{j < k} n[j] p[R, j] + (n[k] - 1) p[R, k]) . D(R(.), M(.))

``D`` is KL or, for a coupled pair, total variation. The program minimises the largest risk, or
its average over a given prior. In cohorts of ``c`` rounds, ``n[k] - c`` stands for ``n[k] - 1``. A
final choice is one more stage, of one round, which alone has a loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.deadline import Deadline
from decopt.numerics.jit import BOOL, FLOAT, INT, kernel, reads, record, writes

# Multiplicative steps on the saddle point of the staged change of measure.
#
# The plays go down the Lagrangian, and the multipliers and the prior go up. The Lagrangian's
# gradient in the plays is the certificate's own table, so each step also gives a bound. Stages lie
# along the last axis, which makes every inner loop a vector loop.

#: How sharply a coupled pair's test function turns from 0 to 1 in the log ratio of the plays.
SHARPNESS = 1.0
#: Multipliers and weights stay above these, from where they can grow again.
_LEAST_MULTIPLIER = 1e-14
_LEAST_PRIOR = 1e-7
#: Steps allow each pair this much more information, without which its multiplier may be unbounded.
_LEAST_INFORMATION, _LEAST_COUPLING = 1e-3, 1e-2
#: The step lengths at a rate of 1. Each dual step is taken from a point that runs ahead of the
#: last by ``_LEAD`` times its excess, which damps the circling that plain steps fall into.
_PRIOR_STEP, _MULTIPLIER_STEP, _PLAY_STEP, _LEAD = 0.05, 0.2, 0.7, 0.5
#: Steps aim at gaps that are smaller by this share at a rate of 1. The certificate then has room to
#: spare, without which the least overshoot in a long stage would cost more than it proves.
_SLACK = 0.03


class Problem(NamedTuple):
    """Gaps by (node, decision), costs by (pair, decision), and the rounds in each stage.

    ``stakes`` counts the rounds of a stage that have a loss, and ``informed`` the most that one of
    its outcomes can inform. ``given`` is the nodes' prior, and is empty if that is to be found.
    """

    gaps: Floats
    sources: Ints
    targets: Ints
    costs: Floats
    coupled: Mask
    lengths: Floats
    stakes: Floats
    informed: Floats
    given: Floats


class StagedIterate(NamedTuple):
    """Log plays by (node, decision, stage), multipliers by (pair, stage), and the prior.

    ``offsets`` has a (decision, stage) table for each coupled pair. Those pairs come first.
    """

    logs: Floats
    multipliers: Floats
    prior: Floats
    offsets: Floats


_PROBLEM = record(
    Problem, reads(2), reads(1, INT), reads(1, INT), reads(2), reads(1, BOOL), *[reads(1)] * 4
)
_POINT = record(StagedIterate, writes(3), writes(2), writes(1), writes(3))
_FASTMATH = {"contract", "reassoc"}


def _work(
    problem: Problem,
    point: StagedIterate,
    best: StagedIterate,
    value: float,
    steps: int,
    rate: float,
) -> int:
    return steps * problem.costs.size * len(problem.lengths) // 20


@kernel(_PROBLEM, _POINT, _POINT, FLOAT, INT, FLOAT, size=_work, fastmath=_FASTMATH)
def ascend(
    problem: Problem,
    point: StagedIterate,
    best: StagedIterate,
    value: float,
    steps: int,
    rate: float,
) -> tuple[float, float]:
    """Move ``point`` by ``steps`` steps, and keep in ``best`` any certificate above ``value``.

    Return the best value, and the prior's average regret at the last plays.
    """
    plays = np.exp(point.logs)
    slopes, curvatures = np.empty_like(plays), np.empty_like(plays)
    multipliers, prior = point.multipliers.copy(), point.prior.copy()
    regret, slack = 0.0, _SLACK * rate * rate
    for _ in range(steps):
        regret = _reweigh(problem, plays, point.prior, prior, rate * _PRIOR_STEP)
        _reprice(problem, point, plays, multipliers, rate)
        _differentiate(problem, point, plays, multipliers, prior * (1 - slack), slopes, curvatures)
        certified = _certified(problem, prior * slack, slopes)
        if certified > value:
            value = certified
            _copy(point.logs.ravel(), best.logs.ravel())
            _copy(point.offsets.ravel(), best.offsets.ravel())
            _copy(multipliers.ravel(), best.multipliers.ravel())
            _copy(prior, best.prior)
        _descend(problem, point.logs, plays, slopes, curvatures)
    return value, regret


@kernel()
def _copy(source: Floats, target: Floats) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@kernel(fastmath=_FASTMATH)
def _reweigh(problem: Problem, plays: Floats, slow: Floats, prior: Floats, rate: float) -> float:
    """Shift the prior toward the nodes of large regret. ``prior`` runs ahead of ``slow``."""
    nodes, decisions, stages = plays.shape
    regrets, mean = np.zeros(nodes), 1e-300
    for node in range(nodes):
        for decision in range(decisions):
            rounds = 0.0
            for stage in range(stages):
                rounds += problem.stakes[stage] * plays[node, decision, stage]
            regrets[node] += problem.gaps[node, decision] * rounds
        mean += slow[node] * regrets[node]
    if len(problem.given):
        return mean
    total = ahead = 0.0
    for node in range(nodes):
        excess = min(regrets[node] / mean - 1, 1.0)
        if slow[node] > 0:
            slow[node] = max(slow[node] * math.exp(rate * excess), _LEAST_PRIOR)
        prior[node] = slow[node] * math.exp(_LEAD * excess)
        total, ahead = total + slow[node], ahead + prior[node]
    for node in range(nodes):
        slow[node] /= total
        prior[node] /= ahead
    return mean


@kernel(fastmath=_FASTMATH)
def _reprice(
    problem: Problem, point: StagedIterate, plays: Floats, multipliers: Floats, rate: float
) -> None:
    """Raise the multiplier of each constraint that is broken, and lower the others."""
    _, decisions, stages = plays.shape
    apart, cost, step = np.empty(stages), np.empty(stages), rate * _MULTIPLIER_STEP
    for pair in range(len(problem.sources)):
        source, target = problem.sources[pair], problem.targets[pair]
        for stage in range(stages):
            apart[stage] = cost[stage] = 0.0
        for decision in range(decisions):
            first, second = plays[source, decision], plays[target, decision]
            price = problem.costs[pair, decision]
            for stage in range(stages):
                cost[stage] += price * first[stage]
            if problem.coupled[pair]:
                offsets = point.offsets[pair, decision]
                for stage in range(stages):
                    excess = first[stage] - second[stage]
                    apart[stage] += excess * offsets[stage]
                    moved = offsets[stage] + step * excess / (first[stage] + second[stage])
                    offsets[stage] = min(max(moved, 0.0), 1.0)
            else:
                above, below = point.logs[source, decision], point.logs[target, decision]
                for stage in range(stages):
                    apart[stage] += first[stage] * (above[stage] - below[stage])
        earlier = _LEAST_COUPLING if problem.coupled[pair] else _LEAST_INFORMATION * rate * rate
        for stage in range(stages):
            allowed = earlier + problem.informed[stage] * cost[stage]
            earlier += problem.lengths[stage] * cost[stage]
            cost[stage] = allowed
        slow = point.multipliers[pair]
        for stage in range(stages):
            excess = (apart[stage] - cost[stage]) / (abs(apart[stage]) + cost[stage])
            slow[stage] = max(slow[stage] * (1 + step * excess), _LEAST_MULTIPLIER)
            multipliers[pair, stage] = slow[stage] * (1 + _LEAD * excess)


@kernel(fastmath=_FASTMATH)
def _differentiate(
    problem: Problem,
    point: StagedIterate,
    plays: Floats,
    multipliers: Floats,
    prior: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> None:
    """Fill the Lagrangian's slope in each play, and a scale for a step in that play's log."""
    nodes, decisions, stages = plays.shape
    for node in range(nodes):
        for decision in range(decisions):
            weight = prior[node] * problem.gaps[node, decision]
            for stage in range(stages):
                slopes[node, decision, stage] = weight * problem.stakes[stage]
                curvatures[node, decision, stage] = weight * problem.stakes[stage]
    worth = np.empty(stages)
    for pair in range(len(problem.sources)):
        source, target, own = problem.sources[pair], problem.targets[pair], multipliers[pair]
        later = 0.0
        for stage in range(stages - 1, -1, -1):
            worth[stage] = problem.lengths[stage] * later + problem.informed[stage] * own[stage]
            later += own[stage]
        for decision in range(decisions):
            above, below = point.logs[source, decision], point.logs[target, decision]
            rises, falls = slopes[source, decision], slopes[target, decision]
            first, second = curvatures[source, decision], curvatures[target, decision]
            price = problem.costs[pair, decision]
            if problem.coupled[pair]:
                offsets = point.offsets[pair, decision]
                for stage in range(stages):
                    test = offsets[stage] + SHARPNESS * (above[stage] - below[stage])
                    test = min(max(test, 0.0), 1.0)
                    rises[stage] += own[stage] * test - price * worth[stage]
                    falls[stage] -= own[stage] * test
                    first[stage] += own[stage] * SHARPNESS + price * worth[stage]
                    second[stage] += own[stage] * SHARPNESS
            else:
                upper, lower = plays[source, decision], plays[target, decision]
                for stage in range(stages):
                    rises[stage] += (
                        own[stage] * (above[stage] - below[stage]) - price * worth[stage]
                    )
                    first[stage] += own[stage] + price * worth[stage]
                for stage in range(stages):
                    pull = own[stage] * upper[stage] / lower[stage]
                    falls[stage] += own[stage] - pull
                    second[stage] += pull


@kernel()
def _certified(problem: Problem, spare: Floats, slopes: Floats) -> float:
    """Sum, over nodes and stages, the least slope, with the ``spare`` prior put back."""
    nodes, decisions, stages = slopes.shape
    least, total = np.empty(stages), 0.0
    for node in range(nodes):
        least[:] = math.inf
        for decision in range(decisions):
            gap = spare[node] * problem.gaps[node, decision]
            for stage in range(stages):
                slope = slopes[node, decision, stage] + gap * problem.stakes[stage]
                least[stage] = min(least[stage], slope)
        for stage in range(stages):
            total += least[stage]
    return total


@kernel(fastmath=_FASTMATH)
def _descend(
    problem: Problem, logs: Floats, plays: Floats, slopes: Floats, curvatures: Floats
) -> None:
    """Take a damped Newton step in the logs, along the simplex."""
    nodes, decisions, stages = plays.shape
    level, total, lengths = np.empty(stages), np.empty(stages), problem.lengths
    least = 1e-6 if problem.stakes[0] else 1e-12  # The chance of a wrong choice may be tiny.
    for node in range(nodes):
        for stage in range(stages):
            level[stage] = total[stage] = 0.0
        for decision in range(decisions):
            for stage in range(stages):
                share = plays[node, decision, stage] / (curvatures[node, decision, stage] + 1e-200)
                level[stage] += share * slopes[node, decision, stage]
                total[stage] += share
        for stage in range(stages):
            level[stage] /= total[stage]
            total[stage] = 0.0
        for decision in range(decisions):
            for stage in range(stages):
                excess = slopes[node, decision, stage] - level[stage]
                scale = curvatures[node, decision, stage] + abs(excess) + 1e-200
                # The factor (1 + x) / (1 - x) has a short series for its log.
                x = -_PLAY_STEP / 2 * excess / scale
                x = x if x > 0 or plays[node, decision, stage] * lengths[stage] > least else 0.0
                plays[node, decision, stage] *= (1 + x) / (1 - x)
                total[stage] += plays[node, decision, stage]
                y = x * x
                logs[node, decision, stage] += x * (2 + y * (2 / 3 + y * (2 / 5 + y * 2 / 7)))
        for stage in range(stages):
            level[stage], total[stage] = math.log(total[stage]), 1 / total[stage]
        for decision in range(decisions):
            for stage in range(stages):
                plays[node, decision, stage] *= total[stage]
                logs[node, decision, stage] -= level[stage]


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
    unit, columns = (
        float(problem.gaps.max()) or 1.0,
        np.vstack([problem.gaps, problem.costs]).T.copy(),
    )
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
    worth = lengths * later + problem.informed * multipliers
    table = (prior[:, None] * problem.gaps)[:, :, None] * problem.stakes * (1 - _MARGIN)
    for pair, (source, target) in enumerate(zip(problem.sources, problem.targets, strict=True)):
        rises = multipliers[pair] * tests[pair]
        falls = rises if problem.coupled[pair] else multipliers[pair] * np.expm1(tests[pair])
        paid = np.outer(problem.costs[pair], worth[pair])
        table[source] += rises - paid - _MARGIN * (np.abs(rises) + paid)
        table[target] -= falls + _MARGIN * np.abs(falls)
    least = table.min(axis=1)
    total = float(least.sum() - _MARGIN * np.abs(least).sum()) / float(prior.sum())
    return total if total > 1e-290 else 0.0


def _tests(problem: Problem, point: StagedIterate) -> Floats:
    tests: Floats = point.logs[problem.sources] - point.logs[problem.targets]
    coupled = len(point.offsets)
    tests[:coupled] = np.clip(point.offsets + SHARPNESS * tests[:coupled], 0.0, 1.0)
    return tests


def _averaged(problem: Problem, point: StagedIterate, steps: int) -> tuple[Floats, Floats, Floats]:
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


def _start(problem: Problem) -> StagedIterate:
    (nodes, decisions), pairs = problem.gaps.shape, len(problem.sources)
    stages, prior = len(problem.lengths), (problem.gaps.max(axis=1) > 0).astype(float)
    # A stage's multiplier is worth its regret, which dies away once the pair is told apart.
    information = np.outer(problem.costs.mean(axis=1), np.cumsum(problem.lengths))
    stakes = problem.stakes + 0.3 * (problem.stakes == 0) * problem.lengths / problem.lengths.sum()
    multipliers = stakes * problem.gaps.mean() / pairs / (1 + np.square(information / 4))
    prior = problem.given if len(problem.given) else prior
    logs = np.full((nodes, decisions, stages), -np.log(decisions))
    offsets = np.full((int(problem.coupled.sum()), decisions, stages), 0.5)
    return StagedIterate(logs, multipliers, prior / prior.sum(), offsets)
