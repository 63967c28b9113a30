"""Information-directed sampling's step: the two decisions with the least information ratio."""

import math

from decopt.core.arrays import Floats
from decopt.numerics.jit import inner, kernel, not_literal, reads, writes


@inner
def _ratio(regret: float, gain: float) -> float:
    """Return ``regret^2 / gain``, where 0/0 is 0."""
    if regret == 0:
        return 0.0
    return regret / gain * regret if gain > 0 else math.inf


@inner
def _next_corner(regrets: Floats, gains: Floats, corner: int) -> int:
    """Return the decision that sells more gain than ``corner`` at the least price, if any does."""
    following, least = corner, math.inf
    for a in range(len(regrets)):
        if gains[a] > gains[corner]:
            price = (regrets[a] - regrets[corner]) / (gains[a] - gains[corner])
            if price < least or (price == least and gains[a] > gains[following]):
                following, least = a, price
    return following


@kernel(reads(1), writes(1), writes(1), _nrt=False)
def best_pair(regrets: Floats, gains: Floats, p: Floats) -> None:
    """Fill ``p`` with the minimiser of ``(p.regrets)^2 / (p.gains)``. This rescales ``gains``.

    It walks the convex hull along which more regret buys more gain, until the ratio rises.
    """
    corner, largest = not_literal(0), 0.0
    for a in range(len(p)):
        p[a], largest = 0.0, max(largest, gains[a])
        if regrets[a] < regrets[corner] or (
            regrets[a] == regrets[corner] and gains[a] > gains[corner]
        ):
            corner = a
    if 0 < largest < 1e-100:  # A tiny share of a tiny gain would underflow.
        for a in range(len(p)):
            gains[a] /= largest
    first, second, weight = corner, corner, 0.0
    least = _ratio(regrets[corner], gains[corner])
    for _ in range(len(p)):
        following = _next_corner(regrets, gains, corner)
        if following == corner:
            break
        regret, gain = regrets[corner], gains[corner]
        more_regret, more_gain = regrets[following] - regret, gains[following] - gain
        share = min(regret / more_regret - 2 * gain / more_gain, 1.0) if more_regret > 0 else 1.0
        if share > 0:
            value = _ratio(regret + share * more_regret, gain + share * more_gain)
            if value <= least:
                first, second, weight, least = corner, following, share, value
        if share < 1:
            break
        corner = following
    p[first] = 1 - weight
    p[second] += weight
