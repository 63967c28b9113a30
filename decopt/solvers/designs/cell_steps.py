"""The compiled inner loop of ``cell_design``, which explains the dual that it climbs."""

import math

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.jit import FLOAT, INT, kernel, reads, writes


@kernel()
def _lift(prior: Floats, floor: float) -> None:
    """Normalise a prior, and keep a little mass on every rival."""
    for least in (floor, 0.0):
        total = 0.0
        for rival in range(len(prior)):
            total += prior[rival]
        for rival in range(len(prior)):
            prior[rival] = max(prior[rival] / total, least)


@kernel(
    *(reads(1, "uint32"), reads(1, "uint32"), reads(1), reads(1, "int64"), reads(1), FLOAT, INT),
    *(writes(1), writes(1), writes(1), writes(2), writes(1)),
    fastmath={"reassoc"},
)
def multiply(
    starts: Ints,
    columns: Ints,
    probabilities: Floats,
    baseline: Ints,
    weights: Floats,
    accuracy: float,
    steps: int,
    prior: Floats,
    last: Floats,
    top_prior: Floats,
    top_design: Floats,
    state: Floats,
) -> None:
    """Multiply the prior by its squared gradient, which never lowers the dual, and add momentum.

    ``starts`` and ``columns`` list each rival's cells. ``state`` holds the best lower and upper
    ends, which ``top_prior`` and ``top_design`` achieve, and the steps since momentum was reset.
    """
    (contexts, actions), rivals = top_design.shape, len(prior)
    p, costs, scores = np.empty(contexts * actions), np.empty(contexts * actions), np.empty(rivals)
    stepped = np.empty(rivals)
    for _ in range(steps):
        for cell in range(len(p)):
            p[cell] = 0.0
        for rival in range(rivals):
            mass = prior[rival] * weights[rival]
            for cell in columns[starts[rival] : starts[rival + 1]]:
                p[cell] += mass
        for context in range(contexts):
            first, home = context * actions, context * actions + baseline[context]
            needed, total = 0.0, 0.0
            for cell in range(first, first + actions):
                needed += p[cell]
            p[home] = needed
            for cell in range(first, first + actions):
                p[cell] = math.sqrt(p[cell]) if needed > 0 else 1.0
                total += p[cell]
            for cell in range(first, first + actions):
                p[cell] /= total
            for cell in range(first, first + actions):
                costs[cell] = probabilities[context] * (1 / p[cell] + 1 / p[home])

        lower, upper = 0.0, 0.0
        for rival in range(rivals):
            variance = 0.0
            for cell in columns[starts[rival] : starts[rival + 1]]:
                variance += costs[cell]
            scores[rival] = weights[rival] * variance
            lower, upper = lower + prior[rival] * scores[rival], max(upper, scores[rival])
        if lower > state[0]:
            state[0] = lower
            for rival in range(rivals):
                top_prior[rival] = prior[rival]
        if upper < state[1]:
            state[1] = upper
            for cell in range(len(p)):
                top_design[cell // actions, cell % actions] = p[cell]
        width = 1 - state[0] / state[1]
        if width <= accuracy:
            return

        floor, progress = 1e-3 * max(width, 1e-13) / rivals, 0.0
        for rival in range(rivals):
            stepped[rival] = prior[rival] * (scores[rival] / lower) ** 2
        _lift(stepped, floor)
        for rival in range(rivals):
            progress += (scores[rival] - lower) * (stepped[rival] - last[rival])
        state[2] = state[2] + 1 if progress > 0 else 0.0
        momentum = state[2] / (state[2] + 3)
        for rival in range(rivals):
            prior[rival] = stepped[rival] * (stepped[rival] / last[rival]) ** momentum
            last[rival] = stepped[rival]
        _lift(prior, floor)
