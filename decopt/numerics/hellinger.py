"""Bernoulli Hellinger tables, compiled because an agent builds one every round.

Tables are (decisions, models), as the game engine holds them.
"""

import math

import numpy as np

from decopt.core.arrays import Floats
from decopt.numerics.jit import FLOAT, SMALL, fused, inlined, kernel, reads


def _means_by_numpy(means: Floats, center: Floats, failures: Floats, near_one: float) -> Floats:
    mean, failure = center[:, None], failures[:, None]
    apart = np.where(mean > near_one, failure - (1 - means), means - mean)
    s, t = np.sqrt(means) + np.sqrt(mean), np.sqrt(1 - means) + np.sqrt(failure)
    return np.ascontiguousarray(np.square(apart / np.maximum(s * t, 1e-300)) * (s * s + t * t))


def _mixture_by_numpy(roots: Floats, weights: Floats) -> Floats:
    mixed = np.sqrt(np.square(roots) @ weights)
    return np.ascontiguousarray(np.square(roots - mixed[..., None]).sum(axis=0))


@kernel(reads(2), reads(1), reads(1), FLOAT, meanwhile=_means_by_numpy)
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


@kernel(reads(3), reads(1), meanwhile=_mixture_by_numpy)
def from_mixture(roots: Floats, weights: Floats) -> Floats:
    """Return the same table for a mixture, from the members' ``roots[outcome, a, M]``.

    Subtracting roots is several times as fast. It leaves an error of a few epsilons in the distance
    itself, which is less than a mixture's own rounding does.
    """
    table = np.empty(roots.shape[1:])
    fill_from_mixture(roots, weights, 1.0, table)
    return table


@inlined
def fill_from_mixture(roots: Floats, weights: Floats, total: float, table: Floats) -> None:
    """Do the work of :func:`from_mixture`, for weights that sum to ``total``."""
    for a in range(roots.shape[1]):
        failures, successes, row = roots[0, a], roots[1, a], table[a]
        if roots.size <= SMALL:
            failure, success = _mix(failures, successes, weights)
        else:
            failure, success = _mix_fused(failures, successes, weights)
        failure_root, root = math.sqrt(failure / total), math.sqrt(success / total)
        for model in range(len(weights)):
            first, second = failures[model] - failure_root, successes[model] - root
            row[model] = first * first + second * second


@inlined
def _mix(failures: Floats, successes: Floats, weights: Floats) -> tuple[float, float]:
    failure, success = 0.0, 0.0
    for model in range(len(weights)):
        failure += weights[model] * (failures[model] * failures[model])
        success += weights[model] * (successes[model] * successes[model])
    return failure, success


_mix_fused = fused(_mix, reorder=True)
