"""An upper confidence bound on a bounded mean, which holds however long one keeps sampling."""

import math

import numpy as np

from decopt.arrays import Floats

#: The shares of its capital that each gambler stakes, and the share that each starts with.
_STAKES = np.array([1.0, 0.9, 0.7, 0.45, 0.2, 0.07, 0.02])
_CAPITALS = np.array([0.4, 0.15, 0.15, 0.1, 0.1, 0.05, 0.05])


def upper_confidence(draws: Floats, delta: float) -> float:
    """Bound the mean of independent draws in [0, 1], with probability ``1 - delta``.

    A stake of ``b`` against the mean ``m`` grows by the factor ``1 - b + b (1 - x) / (1 - m)`` at
    each draw ``x``. The bound is the least ``m`` at which the total has reached ``1 / delta``.

    >>> round(upper_confidence(np.zeros(100), 0.01), 3)
    0.051
    """
    from scipy.optimize import brentq

    def surplus(mean: float) -> float:
        factors = 1 - _STAKES[:, None] + np.outer(_STAKES / (1 - mean), 1 - draws)
        with np.errstate(divide="ignore"):
            logs = np.log(factors).sum(axis=1) + np.log(_CAPITALS)
        return float(np.logaddexp.reduce(logs)) + math.log(delta) - 1e-6

    if surplus(1 - 1e-9) <= 0:
        return 1.0
    root = float(brentq(surplus, 0.0, 1 - 1e-9, xtol=1e-15, rtol=1e-5))
    return min(root * (1 + 2e-5) + 2e-15, 1.0)
