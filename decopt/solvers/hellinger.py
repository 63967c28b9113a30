"""Bernoulli mixtures and Hellinger tables, compiled because an agent builds them every round.

Tables are (decisions, models), as the game engine holds them.
"""

import math

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.jit import FLOAT, kernel, reads


@kernel(reads(3), reads(1), fastmath={"contract", "reassoc"})
def mixture(roots: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the chances of success and of failure, from the members' ``roots[outcome, a, M]``.

    Working from the roots leaves them in the cache for :func:`from_roots`.
    """
    successes, failures = np.empty(roots.shape[1]), np.empty(roots.shape[1])
    for a in range(roots.shape[1]):
        success, failure = 0.0, 0.0
        for model in range(len(weights)):
            failure += weights[model] * roots[0, a, model] * roots[0, a, model]
            success += weights[model] * roots[1, a, model] * roots[1, a, model]
        successes[a], failures[a] = min(success, 1.0), failure
    return successes, failures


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


@kernel(reads(3), reads(1), reads(1), fastmath={"contract"})
def from_roots(roots: Floats, center: Floats, failures: Floats) -> Floats:
    """Return the same table from the members' ``roots[outcome, a, M]``, several times as fast.

    Subtracting roots leaves an error of a few epsilons in the distance itself, which matters
    unless the center is already as uncertain.
    """
    table = np.empty(roots.shape[1:])
    for a in range(roots.shape[1]):
        root, failure_root = math.sqrt(center[a]), math.sqrt(failures[a])
        for model in range(roots.shape[2]):
            first, second = roots[0, a, model] - failure_root, roots[1, a, model] - root
            table[a, model] = first * first + second * second
    return table
