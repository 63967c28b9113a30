"""Whole runs of an agent on a finite class, as kernels.

Each takes its random numbers ready drawn, one for the decision and one for the outcome of every
round, and uses them as the agent and the class would.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.finite.pairs import best_pair
from decopt.solvers.jit import BOOL, FLOAT, SMALL, inner, kernel, reads, record, writes
from decopt.solvers.vectors import repeatable_dot

#: A weight that is not zero stays above e^this. Subnormal numbers would slow every product.
LEAST_LOG_WEIGHT = -500.0


class Run(NamedTuple):
    """One run's truth and random numbers, what the agent believes, and what it played."""

    #: The (decisions, outcomes, models) log-likelihoods and the truth's (decisions, outcomes)
    #: chances. For Gaussians, a mean, a sigma and its logarithm take the outcomes' place.
    evidence: Floats
    truth: Floats
    gaussian: bool
    #: The truth's gaps.
    gaps: Floats
    #: For each round, a uniform number, and another or a standard normal one.
    draws: Floats
    noise: Floats
    #: The exponential weights.
    rate: float
    logs: Floats
    weights: Floats
    #: Filled in for each round: the gap of the decision, and its expectation under ``p``.
    regrets: Floats


RUN = record(Run, writes(3), writes(2), BOOL, *[writes(1)] * 3, FLOAT, *map(writes, (1, 1, 2)))


def run_size(run: Run, *_: Any) -> float:
    """Return a run's size, in the sense of :func:`decopt.solvers.jit.kernel`."""
    return len(run.draws) * len(run.logs) * len(run.gaps) / 16


@inner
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
    _observe(run, decision, run.noise[at])
    return _normalise(run.logs, run.weights)


@inner
def _observe(run: Run, decision: int, noise: float) -> None:
    logs, evidence, truth = run.logs, run.evidence[decision], run.truth[decision]
    if run.gaussian:
        seen = truth[0] + truth[1] * noise
        for model in range(len(logs)):
            error = (seen - evidence[0, model]) / evidence[1, model]
            logs[model] -= run.rate * (error * error / 2 + evidence[2, model])
    else:
        outcome, above = 0, 0.0
        for later in range(len(truth) - 1, 0, -1):
            above += truth[later]
            outcome += noise < above
        for model in range(len(logs)):
            logs[model] += run.rate * evidence[outcome, model]


@inner
def _normalise(logs: Floats, weights: Floats) -> bool:
    top, total = -math.inf, 0.0
    for model in range(len(logs)):
        top = max(top, logs[model])
    for model in range(len(logs)):
        logs[model] = log = logs[model] - top
        weights[model] = math.exp(max(log, LEAST_LOG_WEIGHT)) if log > -math.inf else 0.0
        total += weights[model]
    for model in range(len(logs)):
        weights[model] /= total
    return top > -math.inf


@inner
def _chances_of_being_best(weights: Floats, best: Ints, chances: Floats) -> None:
    for a in range(len(chances)):
        chances[a] = 0.0
    for model in range(len(weights)):
        chances[best[model]] += weights[model]


@kernel(RUN, reads(1, "int64"), size=run_size)
def thompson(run: Run, best: Ints) -> int:
    """Play Thompson sampling, given each member's best decision. Return the rounds completed."""
    p = np.empty(len(run.gaps))
    for at in range(len(run.draws)):
        _chances_of_being_best(run.weights, best, p)
        if not play(run, at, p):
            return at
    return len(run.draws)


@kernel(RUN, reads(1, "int64"), reads(2), reads(2), size=run_size)
def directed(run: Run, groups: Ints, gaps: Floats, shown: Floats) -> int:
    """Play information-directed sampling with the variance gain, and return the rounds completed.

    ``groups`` numbers the members' best decisions from 0. ``gaps`` is (decisions, models), and
    ``shown`` is the (models, decisions * readings) mean of what is seen.
    """
    count = 0
    for group in groups:
        count = max(count, group + 1)
    chances, conditional = np.empty(count), np.empty((count, shown.shape[1]))
    regrets, gains, p = np.empty(len(gaps)), np.empty(len(gaps)), np.empty(len(gaps))
    for at in range(len(run.draws)):
        _chances_of_being_best(run.weights, groups, chances)
        for a in range(len(p)):
            regrets[a] = repeatable_dot(gaps[a], run.weights, gaps.size <= SMALL)
        _condition(run.weights, groups, chances, shown, conditional)
        _variances(chances, conditional, gains)
        best_pair(regrets, gains, p)
        if not play(run, at, p):
            return at
    return len(run.draws)


@inner
def heaviest(weights: Floats) -> int:
    """Return the first position of the largest weight."""
    top = 0
    for at in range(len(weights)):
        if weights[at] > weights[top]:
            top = at
    return top


@inner
def _condition(weights: Floats, groups: Ints, chances: Floats, shown: Floats, out: Floats) -> None:
    """Average what is seen within each group, measured from the likeliest member to keep digits."""
    origin = shown[heaviest(weights)]
    for group in range(len(chances)):
        for cell in range(len(origin)):
            out[group, cell] = 0.0
    for model in range(len(weights)):
        if weights[model] > 0:
            group = groups[model]
            share = weights[model] / chances[group]
            for cell in range(len(origin)):
                out[group, cell] += share * (shown[model, cell] - origin[cell])


@inner
def _variances(chances: Floats, conditional: Floats, gains: Floats) -> None:
    """Sum each decision's variances over the groups, measured from the likeliest group."""
    origin, readings = conditional[heaviest(chances)], conditional.shape[1] // len(gains)
    for a in range(len(gains)):
        gains[a] = 0.0
        for cell in range(a * readings, (a + 1) * readings):
            mean = 0.0
            for group in range(len(chances)):
                mean += chances[group] * (conditional[group, cell] - origin[cell])
            for group in range(len(chances)):
                shift = conditional[group, cell] - origin[cell] - mean
                gains[a] += chances[group] * shift * shift
