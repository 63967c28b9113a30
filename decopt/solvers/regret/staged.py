"""Multiplicative steps on the saddle point of the staged change of measure.

The plays go down the Lagrangian, and the multipliers and the prior go up. The Lagrangian's
gradient in the plays is the certificate's own table, so each step also gives a bound. Stages lie
along the last axis, which makes every inner loop a vector loop.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.solvers.jit import BOOL, FLOAT, INT, kernel, reads, record, writes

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
    """Gaps by (node, decision), costs by (pair, decision), and the rounds in each stage."""

    gaps: Floats
    sources: Ints
    targets: Ints
    costs: Floats
    coupled: Mask
    lengths: Floats


class Point(NamedTuple):
    """Log plays by (node, decision, stage), multipliers by (pair, stage), and the prior.

    ``offsets`` has a (decision, stage) table for each coupled pair. Those pairs come first.
    """

    logs: Floats
    multipliers: Floats
    prior: Floats
    offsets: Floats


_PROBLEM = record(
    Problem, reads(2), reads(1, INT), reads(1, INT), reads(2), reads(1, BOOL), reads(1)
)
_POINT = record(Point, writes(3), writes(2), writes(1), writes(3))
_FASTMATH = {"contract", "reassoc"}


def _work(
    problem: Problem, point: Point, best: Point, value: float, steps: int, rate: float
) -> int:
    return steps * problem.costs.size * len(problem.lengths) // 20


@kernel(_PROBLEM, _POINT, _POINT, FLOAT, INT, FLOAT, size=_work, fastmath=_FASTMATH)
def ascend(
    problem: Problem, point: Point, best: Point, value: float, steps: int, rate: float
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
        _descend(problem.lengths, point.logs, plays, slopes, curvatures)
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
                rounds += problem.lengths[stage] * plays[node, decision, stage]
            regrets[node] += problem.gaps[node, decision] * rounds
        mean += slow[node] * regrets[node]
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
    problem: Problem, point: Point, plays: Floats, multipliers: Floats, rate: float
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
            allowed = earlier + (problem.lengths[stage] - 1) * cost[stage]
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
    point: Point,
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
                slopes[node, decision, stage] = weight * problem.lengths[stage]
                curvatures[node, decision, stage] = weight * problem.lengths[stage]
    worth = np.empty(stages)
    for pair in range(len(problem.sources)):
        source, target, own = problem.sources[pair], problem.targets[pair], multipliers[pair]
        later = 0.0
        for stage in range(stages - 1, -1, -1):
            worth[stage] = (
                problem.lengths[stage] * later + (problem.lengths[stage] - 1) * own[stage]
            )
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
                slope = slopes[node, decision, stage] + gap * problem.lengths[stage]
                least[stage] = min(least[stage], slope)
        for stage in range(stages):
            total += least[stage]
    return total


@kernel(fastmath=_FASTMATH)
def _descend(
    lengths: Floats, logs: Floats, plays: Floats, slopes: Floats, curvatures: Floats
) -> None:
    """Take a damped Newton step in the logs, along the simplex."""
    nodes, decisions, stages = plays.shape
    level, total = np.empty(stages), np.empty(stages)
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
                x = x if x > 0 or plays[node, decision, stage] * lengths[stage] > 1e-6 else 0.0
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
