"""``min_p (p.regrets)^2 / (p.gains)``, which two decisions attain. Here 0/0 is 0."""

import math

import numpy as np

from decopt.core.arrays import EPS, Floats
from decopt.numerics import pairs

#: The share of its value to which an information ratio is closed.
RATIO_TOLERANCE = 1e-6


def best_pair(regrets: Floats, gains: Floats) -> Floats:
    """Return the minimiser. Neither vector has a negative entry."""
    p = np.empty(len(regrets))
    pairs.best_pair(np.ascontiguousarray(regrets), gains / _unit(gains), p)
    return p


def ratio_at(p: Floats, regrets: Floats, gains: Floats) -> float:
    """Return ``(p.regrets)^2 / (p.gains)``."""
    unit = _unit(gains)
    return _ratio(float(p @ regrets), float(p @ (gains / unit))) / unit


def least_ratio(regrets: Floats, gains: Floats) -> tuple[float, float]:
    """Return a certified lower bound on the minimum, and the gamma that shows it.

    If ``regrets - gamma * gains >= v`` at every decision, then every ``p`` has
    ``p.regrets >= v + gamma p.gains``, and so a ratio of at least ``4 gamma v``.
    """
    p, unit = best_pair(regrets, gains), _unit(gains)
    regret, gain = float(p @ regrets), float(p @ (gains / unit))
    if regret == 0 or not gains.any():
        return _ratio(regret, 0.0), math.inf
    # Just short of the best gamma, the differences that cancel can absorb their rounding.
    gamma = min((1 - 1e-11) * regret / (2 * max(gain, math.ulp(0.0))) / unit, 1e300 / max(unit, 1))
    return max(4 * (gamma * least_payoff(regrets, gains, gamma)) * (1 - 2 * EPS), 0.0), gamma


def least_payoff(regrets: Floats, gains: Floats, gamma: float) -> float:
    """Return ``min(regrets - gamma * gains)``, padded downward for rounding."""
    with np.errstate(over="ignore"):
        return float((regrets * (1 - 2 * EPS) - gamma * gains * (1 + 2 * EPS)).min())


def _ratio(regret: float, gain: float) -> float:
    if regret == 0:
        return 0.0
    return regret / gain * regret if gain > 0 else math.inf


def _unit(gains: Floats) -> float:
    """Return a power of 2 near the largest gain, lest a tiny share of a tiny gain underflow."""
    return math.ldexp(1.0, math.frexp(gains.max())[1] - 1)
