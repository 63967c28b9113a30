"""The Bernoulli Hellinger table, compiled because an agent builds it every round."""

import math

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.jit import FLOAT, kernel, reads


@kernel(reads(2), reads(1), reads(1), FLOAT)
def bernoulli_hellinger(means: Floats, center: Floats, failures: Floats, near_one: float) -> Floats:
    """Return the squared Hellinger distance of ``means[a, M]`` from ``center[a]``.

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
