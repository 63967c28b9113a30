"""Whole runs of an agent on a finite class, as kernels.

Each takes its random numbers ready drawn, one for the decision and one for the outcome of every
round, and uses them as the agent and the class would.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import LEAST_LOG_WEIGHT, Floats, Ints
from decopt.numerics.games.engine import CANCELLATION, MAX_SHORT_SIDE, WIDE
from decopt.numerics.games.payoff import PAYOFF, Payoff
from decopt.numerics.games.simplex import iterate, new_workspace
from decopt.numerics.hellinger import fill_from_mixture
from decopt.numerics.jit import (
    BOOL,
    FLOAT,
    INT,
    fused,
    inlined,
    inner,
    kernel,
    not_literal,
    reads,
    record,
    writes,
)
from decopt.numerics.linear_algebra import dot
from decopt.numerics.pairs import best_pair

_LEAST_WEIGHT = math.exp(LEAST_LOG_WEIGHT)
#: Weights are computed afresh before one that was raised to that floor can grow by this much.
_MOST_GROWTH = 1e150
#: The kinds of outcome.
LISTED, GAUSSIAN, EXPONENTIAL = range(3)
#: The entries of ``Run.scales``.
TOTAL, GROWTH = range(2)


class Run(NamedTuple):
    """One run's truth and random numbers, what the agent believes, and what it played."""

    #: The (decisions, outcomes, models) log-likelihoods, the likelihoods raised to ``rate``, and
    #: the truth's (decisions, outcomes) chances. Unless the ``kind`` is ``LISTED``, there are no
    #: ``factors``, and the outcomes give way to a mean, a scale and the scale's logarithm.
    evidence: Floats
    factors: Floats
    truth: Floats
    kind: int
    rate: float
    #: The truth's gaps.
    gaps: Floats
    #: For each round, a uniform number, and a standard one of the outcome's kind.
    draws: Floats
    noise: Floats
    #: Where each group of members starts and the last ends, and each group's share of the weight.
    starts: Ints
    chances: Floats
    #: The weights sum to ``scales[TOTAL]``. Their logarithms lag by ``counts`` of each outcome.
    weights: Floats
    scales: Floats
    logs: Floats
    counts: Floats
    #: Filled in for each round: the decision's gap, that gap's mean under ``p``, and the decision.
    regrets: Floats


RUN = record(
    Run, writes(3), writes(3), writes(2), INT, FLOAT, *[writes(1)] * 3, writes(1, "int64"),
    *[writes(1)] * 4, writes(2), writes(2),
)  # fmt: skip


def run_size(run: Run, *_: Any) -> float:
    """Return a run's size, in the sense of :func:`decopt.numerics.jit.kernel`."""
    return len(run.draws) * len(run.logs) * len(run.gaps) / 16


@inlined
def play(run: Run, at: int, p: Floats) -> bool:
    """Draw a round's decision and outcome, and reweigh. Return whether any member is left."""
    total, expected = 0.0, 0.0
    for a in range(len(p)):
        total, expected = total + p[a], expected + p[a] * run.gaps[a]
    decision, below, drawn = 0, 0.0, run.draws[at] * total
    for a in range(len(p) - 1):
        below += p[a]
        decision += below <= drawn
    run.regrets[0, at], run.regrets[1, at] = run.gaps[decision], expected
    run.regrets[2, at] = decision

    evidence, truth = run.evidence[decision], run.truth[decision]
    if run.kind != LISTED:
        gaussian = run.kind == GAUSSIAN
        seen = (truth[0] if gaussian else 0.0) + truth[1] * run.noise[at]
        for model in range(len(run.logs)):
            size = (seen - (evidence[0, model] if gaussian else 0.0)) / evidence[1, model]
            loss = size * size / 2 if gaussian else size
            run.logs[model] -= run.rate * (loss + evidence[2, model])
        return weigh(run)
    outcome, above = 0, 0.0
    for later in range(len(truth) - 1, 0, -1):
        above += truth[later]
        outcome += run.noise[at] < above
    run.counts[decision, outcome] += 1
    _multiply(run, run.factors[decision, outcome])
    return run.scales[GROWTH] < _MOST_GROWTH or weigh(run)


@inlined
def catch_up(run: Run) -> bool:
    """Bring the logarithms up to date, with a largest of 0. Return whether any member is left."""
    logs, top = run.logs, -math.inf
    for decision in range(run.counts.shape[0]):
        for outcome in range(run.counts.shape[1]):
            count, run.counts[decision, outcome] = run.counts[decision, outcome], 0.0
            for model in range(len(logs) if count else 0):
                logs[model] += count * run.rate * run.evidence[decision, outcome, model]
    for model in range(len(logs)):
        top = max(top, logs[model])
    for model in range(len(logs)):
        logs[model] -= top
    return top > -math.inf


@inner
def weigh(run: Run) -> bool:
    """Compute the weights from their logarithms. Return whether any member is left."""
    possible = catch_up(run)
    for group in range(len(run.chances)):
        chance = 0.0
        for model in range(run.starts[group], run.starts[group + 1]):
            log = run.logs[model]
            run.weights[model] = math.exp(max(log, LEAST_LOG_WEIGHT)) if log > -math.inf else 0.0
            chance += run.weights[model]
        run.chances[group] = chance
    run.scales[GROWTH] = 1.0
    _share(run)
    return possible


@inlined
def _share(run: Run) -> None:
    total = 0.0
    for chance in run.chances:
        total += chance
    for group in range(len(run.chances)):
        run.chances[group] /= total
    run.scales[TOTAL] = total


@inlined
def _multiply(run: Run, likelihoods: Floats) -> None:
    """Update the weights with no exponential, which would take ten times as long."""
    scale = 1 / run.scales[TOTAL]
    for group in range(len(run.chances)):
        start, stop = run.starts[group], run.starts[group + 1]
        run.chances[group] = _scaled_sum(run.weights[start:stop], likelihoods[start:stop], scale)
    _share(run)
    run.scales[GROWTH] /= run.scales[TOTAL]


def _scale_and_sum(weights: Floats, factors: Floats, scale: float) -> float:
    total = 0.0
    for model in range(len(weights)):
        weight = weights[model] * (factors[model] * scale)
        weights[model] = weight = weight if weight > _LEAST_WEIGHT else _LEAST_WEIGHT
        total += weight
    return total


def _sum_offsets(weights: Floats, values: Floats, origin: float) -> float:
    total = 0.0
    for model in range(len(weights)):
        total += weights[model] * (values[model] - origin)
    return total


_scaled_sum, _offset_sum = fused(_scale_and_sum, reorder=True), fused(_sum_offsets, reorder=True)


@kernel(RUN, size=run_size)
def thompson(run: Run) -> int:
    """Play Thompson sampling, where group ``a`` is best at ``a``. Return the rounds completed."""
    weigh(run)
    for at in range(len(run.draws)):
        if not play(run, at, run.chances):
            return at
    return len(run.draws)


@kernel(RUN, reads(2), reads(3), size=run_size)
def directed(run: Run, gaps: Floats, shown: Floats) -> int:
    """Do the same for information-directed sampling, with the variance gain.

    ``gaps`` is (decisions, models), and ``shown`` the (decisions, readings, models) mean outcomes.
    """
    space = np.empty((4, len(gaps)))
    regrets, gains, p, scratch = space[0], space[1], space[2], space[3]
    weigh(run)
    for at in range(len(run.draws)):
        group = heaviest(run.chances)
        leader = run.starts[group] + heaviest(
            run.weights[run.starts[group] : run.starts[group + 1]]
        )
        for a in range(len(p)):
            regrets[a], gains[a] = dot(gaps[a], run.weights) / run.scales[TOTAL], 0.0
            for reading in range(shown.shape[1]):
                gains[a] += _variance(run, shown[a, reading], group, leader, scratch)
        best_pair(regrets, gains, p)
        if not play(run, at, p):
            return at
    return len(run.draws)


@inner
def heaviest(weights: Floats) -> int:
    """Return the first position of the largest weight."""
    top, most = 0, weights[0]
    for at in range(len(weights)):
        if weights[at] > most:
            top, most = at, weights[at]
    return top


@inlined
def _variance(run: Run, values: Floats, likeliest: int, leader: int, means: Floats) -> float:
    """Return the variance over the groups of their mean value.

    Measured from a likely member and the likeliest group, a nearly certain belief loses no digits.
    """
    chances, mean, variance = run.chances, 0.0, 0.0
    for group in range(len(chances)):
        start, stop = run.starts[group], run.starts[group + 1]
        total = _offset_sum(run.weights[start:stop], values[start:stop], values[leader])
        means[group] = total / (chances[group] * run.scales[TOTAL]) if total else 0.0
    for group in range(len(chances)):
        mean += chances[group] * (means[group] - means[likeliest])
    for group in range(len(chances)):
        shift = means[group] - means[likeliest] - mean
        variance += chances[group] * shift * shift
    return variance


@kernel(RUN, PAYOFF, reads(3), BOOL, reads(1), reads(2), size=run_size)
def e2d(
    run: Run,
    first: Payoff,
    distances: Floats,
    mixes: bool,
    negligible: Floats,
    schedule: Floats,
) -> int:
    """Play E2D, and return the rounds completed. It stops where a bracket stays open.

    ``first`` is any round's game. If the reference ``mixes`` the members, ``distances`` has their
    (2, decisions, models) roots; if it draws one, it has each one's table. Once a single member's
    weight is not ``negligible``, that is the reference. ``schedule`` has each gamma and tau.
    """
    decisions, models = first.means.shape
    wide = decisions > WIDE * models
    work = new_workspace(decisions, models, wide)
    table, penalties, blend = np.empty((decisions, models)), np.empty(models), np.empty(models)
    possible, p = np.empty(models, np.bool_), work.scores if wide else work.x
    length, settled_on, cutoff = not_literal(0), -1, -math.inf
    weigh(run)
    for at in range(len(run.draws)):
        gamma, tau = schedule[at, 0], schedule[at, 1]
        catch_up(run)
        total, leader = _blend(run, negligible, blend)
        # With the same reference and gamma, a step that plays one decision is kept.
        same = leader >= 0 and leader == settled_on and gamma == schedule[at - 1, 0]
        for model in range(models):
            kept = run.logs[model] > -math.inf
            same &= kept == possible[model]
            possible[model], penalties[model] = kept, -tau * run.logs[model] if kept else 0.0
        if not (same and (tau == 0 or p[heaviest(p)] == 1)):
            if mixes:
                fill_from_mixture(distances, run.weights if leader < 0 else blend, total, table)
            else:
                _average(distances, blend, total, table)
            game = Payoff(
                first.means, first.best, first.center, first.spread, table, possible, gamma,
                first.max_gap, first.rounding, first.gap_error, first.drift, penalties,
            )  # fmt: skip
            _, lower, upper, allowed, length = iterate(
                game, work, wide, length, -1.0, cutoff, CANCELLATION, not_literal(MAX_SHORT_SIDE)
            )
            if not upper - lower <= allowed:
                return at
        settled_on = leader
        if not play(run, at, p):
            return at
    return len(run.draws)


@inlined
def _blend(run: Run, negligible: Floats, blend: Floats) -> tuple[float, int]:
    """Keep the weights that count. Return their sum, and the member if it is the only one."""
    total, count, last = 0.0, 0, 0
    for model in range(len(blend)):
        counts = run.weights[model] >= negligible[model] * run.scales[TOTAL]
        blend[model] = run.weights[model] if counts else 0.0
        total, count, last = total + blend[model], count + counts, model if counts else last
    return total, last if count == 1 else -1


@inner
def _average(tables: Floats, weights: Floats, total: float, out: Floats) -> None:
    for a in range(out.shape[0]):
        for model in range(out.shape[1]):
            out[a, model] = 0.0
    for reference in range(len(weights)):
        share = weights[reference] / total
        for a in range(out.shape[0] if share else 0):
            for model in range(out.shape[1]):
                out[a, model] += share * tables[reference, a, model]
