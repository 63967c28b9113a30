"""Divergences from a fixed center that are sums over features, with what a convex solver needs.

Each method takes a point twice: as its ``features`` and as its ``offsets`` from the center. The
second keeps its digits near the center, and the first near zero.
"""

from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.programs.convex.program import rotated_cones

_TINY = 1e-60


class Squared:
    """``(x - center)^2`` for each feature ``x``."""

    def __init__(self, center: Floats) -> None:
        self.center = center

    def value(self, features: Floats, offsets: Floats) -> Floats:
        """Return each feature's term."""
        return offsets * offsets

    def slope(self, features: Floats, offsets: Floats) -> Floats:
        """Return each term's derivative."""
        return 2 * offsets

    def curvature(self, features: Floats, offsets: Floats) -> Floats:
        """Return each term's second derivative."""
        return np.full(offsets.shape, 2.0)

    def tangents(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """Return ``(u, v, w)`` such that each term is at least ``u offset + v feature + w``."""
        return slopes, np.zeros(slopes.shape), -slopes * slopes / 4

    def root_size(self, offsets: Floats) -> float:
        """Bound what a relative error of 1 in mixing these points does to a divergence's root."""
        return float(np.abs(offsets).max())

    def cones(self, prices: Any, charges: Any, plays: Any, gamma: float, unit: float) -> Any:
        """State ``unit * charges >= max_offset (prices offset - gamma plays term)``."""
        return rotated_cones(prices / np.sqrt(4 * gamma * unit), charges, plays)


class Hellinger(Squared):
    """``(sqrt x - sqrt center)^2`` for each probability ``x``."""

    def value(self, features: Floats, offsets: Floats) -> Floats:
        return np.square(self._apart(features, offsets))

    def slope(self, features: Floats, offsets: Floats) -> Floats:
        slopes = self._apart(features, offsets) / np.sqrt(features + _TINY)
        return np.where(self.center > 0, slopes, 1.0)

    def curvature(self, features: Floats, offsets: Floats) -> Floats:
        return np.sqrt(self.center) / (2 * (features + _TINY) ** 1.5)

    def tangents(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        slopes = np.minimum(slopes, 1 - EPS)
        # A steep tangent is written from zero, as its two terms from the center would cancel.
        steep, ratio = slopes < -1, self.center * slopes / (1 - slopes)
        return slopes * ~steep, slopes * steep, np.where(steep, -ratio, -ratio * slopes)

    def root_size(self, offsets: Floats) -> float:
        return 1.0

    def cones(self, prices: Any, charges: Any, plays: Any, gamma: float, unit: float) -> Any:
        import cvxpy as cp

        roots = np.broadcast_to(np.sqrt(self.center / (gamma * unit)), prices.shape)
        return rotated_cones(cp.multiply(roots, prices), charges, plays - prices / gamma)

    def _apart(self, features: Floats, offsets: Floats) -> Floats:
        root, center = np.sqrt(features), np.sqrt(self.center)
        return np.where(
            np.abs(offsets) < self.center / 2, offsets / (root + center + _TINY), root - center
        )
