"""``min_p (p.regrets)^2 / (p.gains)``, which two decisions attain. Here 0/0 is 0."""

import math
from itertools import pairwise

import numpy as np

from decopt.arrays import EPS, Floats

#: The share of its value to which an information ratio is closed.
RATIO_TOLERANCE = 1e-6


def best_pair(regrets: Floats, gains: Floats) -> Floats:
    """Return the minimiser. Neither vector has a negative entry."""
    p = np.zeros(len(regrets))
    corners = _frontier(regrets, gains / _unit(gains))
    regret, gain, decision = corners[0]
    least, choice = _ratio(regret, gain), (decision, decision, 0.0)
    for (regret, gain, decision), (next_regret, next_gain, following) in pairwise(corners):
        more_regret, more_gain = next_regret - regret, next_gain - gain
        share = min(regret / more_regret - 2 * gain / more_gain, 1.0)
        if share > 0:
            value = _ratio(regret + share * more_regret, gain + share * more_gain)
            if value < least:
                least, choice = value, (decision, following, share)
    first, second, share = choice
    p[first] = 1 - share
    p[second] += share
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


def _frontier(regrets: Floats, gains: Floats) -> list[tuple[float, float, int]]:
    """List the corners of the convex hull along which more regret buys more gain."""
    order = np.lexsort((-gains, regrets))
    corners: list[tuple[float, float, int]] = []
    for point in zip(regrets[order].tolist(), gains[order].tolist(), order.tolist(), strict=True):
        if corners and point[1] <= corners[-1][1]:
            continue
        while len(corners) > 1 and _price(*corners[-2:]) >= _price(corners[-1], point):
            corners.pop()
        corners.append(point)
    return corners


def _price(start: tuple[float, float, int], end: tuple[float, float, int]) -> float:
    return (end[0] - start[0]) / (end[1] - start[1])
