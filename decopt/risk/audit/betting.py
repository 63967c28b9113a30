"""Confidence bounds on one mean from both sides, which are useful from a dozen draws on.

A gambler who stakes ``b`` against the mean ``m`` of draws ``x >= 0`` multiplies the capital by
``1 - b + b x / m``. If ``m`` is right that is a martingale, so it ever reaches ``1 / delta`` with
chance ``delta`` at most. ``Means`` expands its log, which is faster and needs many more draws.
"""

import numpy as np

from decopt.core.arrays import Floats

_STAKES = np.array([0.9999, 0.97, 0.85, 0.6, 0.35, 0.15, 0.05, 0.01])[:, None]
#: Their shares of the capital. A risk mostly lies low in its range, so from above the boldest wins.
_EVEN, _BOLD = np.full(8, 1 / 8), np.array([0.65, *[0.05] * 7])
_GRID = np.concatenate([[0.0], np.geomspace(1e-6, 0.2, 96), np.linspace(0.21, 1.0, 32)])


def histogram(draws: Floats) -> Floats:
    """Share each draw in [0, 1] between its neighbours on a grid, keeping its mean.

    The log of the capital is concave in a draw, so this only lowers it.
    """
    left = (_GRID.searchsorted(draws, "right") - 1).clip(0, len(_GRID) - 2)
    share = (draws - _GRID[left]) / np.diff(_GRID)[left]
    places, weights = np.append(left, left + 1), np.append(1 - share, share)
    return np.bincount(places, weights, len(_GRID)).astype(float)


def bounds(counts: Floats, delta_below: float, delta_above: float) -> tuple[float, float]:
    """Bound the mean from below and from above, each with its own chance of being wrong.

    >>> np.round(bounds(histogram(np.full(50, 0.2)), 0.01, 0.01), 2).tolist()
    [0.18, 0.27]
    """
    values, counts = _GRID[counts > 0], counts[counts > 0]
    below = _least(values, counts, _EVEN, delta_below)
    return below, 1 - _least(1 - values, counts, _BOLD, delta_above)


def _least(values: Floats, counts: Floats, shares: Floats, delta: float) -> float:
    low, high = 0.0, float(values @ counts / counts.sum())
    for _ in range(24 if high else 0):
        middle = (low + high) / 2
        capitals = np.log1p(_STAKES * (values / middle - 1)) @ counts
        is_refuted = np.logaddexp.reduce(capitals + np.log(shares)) >= -np.log(delta)
        low, high = (middle, high) if is_refuted else (low, middle)
    return low
