"""Bernoulli Hellinger tables, compiled because an agent builds one every round.

Tables are (decisions, models), as the game engine holds them.
"""

import math

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.jit import FLOAT, SMALL, inner, kernel, reads
from decopt.solvers.vectors import repeatable_dot


@kernel(reads(2), reads(1), reads(1), FLOAT)
def from_means(means: Floats, center: Floats, failures: Floats, near_one: float) -> Floats:
    """Return the squared Hellinger distance of ``means[a, M]`` from ``center[a]``, to full digits.

    It is ``(P - Q)^2 (1 / s^2 + 1 / t^2)``, where ``s`` sums the roots of the two chances of
    success and ``t`` those of failure.
    """
    table = np.empty(means.shape)
    for a in range(means.shape[0]):
        mean, failure = center[a], failures[a]
        root, failure_root = math.sqrt(mean), math.sqrt(failure)
        for model in range(means.shape[1]):
            chance = means[a, model]
            apart = failure - (1 - chance) if mean > near_one else chance - mean
            s, t = math.sqrt(chance) + root, math.sqrt(1 - chance) + failure_root
            ratio = apart / max(s * t, 1e-300)
            table[a, model] = ratio * ratio * (s * s + t * t)
    return table


@kernel(reads(3), reads(1))
def from_mixture(roots: Floats, weights: Floats) -> Floats:
    """Return the same table for a mixture, from the members' ``roots[outcome, a, M]``.

    Subtracting roots is several times as fast. It leaves an error of a few epsilons in the distance
    itself, which is less than a mixture's own rounding does.
    """
    table, small = np.empty(roots.shape[1:]), roots.size <= SMALL
    for a in range(roots.shape[1]):
        failure_root = _mixed_root(roots[0, a], weights, table[a], small)
        root = _mixed_root(roots[1, a], weights, table[a], small)
        for model in range(len(weights)):
            first, second = roots[0, a, model] - failure_root, roots[1, a, model] - root
            table[a, model] = first * first + second * second
    return table


@inner
def _mixed_root(roots: Floats, weights: Floats, scratch: Floats, small: bool) -> float:
    for model in range(len(weights)):
        scratch[model] = roots[model] * roots[model]
    return math.sqrt(repeatable_dot(weights, scratch, small))
