"""A finite class's divergences from a reference, with what rounding leaves certain of them."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.models.finite import FiniteClass
from decopt.references import Reference


class Divergences(NamedTuple):
    """A (models, decisions) table, whose roots are off by ``rounding`` of each, plus ``drift``."""

    values: Floats
    rounding: float
    drift: float

    def bounds(self) -> tuple[Floats, Floats]:
        """Bound each entry. One that rounding cannot tell from 0 counts as 0."""
        roots = np.sqrt(self.values)
        seen = roots > self.drift
        low = np.where(seen, roots - self.drift, 0.0) * (1 - self.rounding)
        high = np.where(seen, roots + self.drift, 0.0) * (1 + self.rounding)
        return low * low, high * high


def divergence_table(
    models: FiniteClass, reference: Reference, divergence: str, *, reverse: bool = False
) -> Divergences:
    """Compute ``models.divergences``, which may be infinite, and the size of its errors."""
    values = models.divergences(reference, divergence, reverse=reverse)
    game = models.program(0.0, reference, divergence).payoff
    return Divergences(values, game.rounding + 16 * EPS, game.drift)


def typing_error(models: FiniteClass, radius: float) -> float:
    """Return the room that a radius needs for means typed as decimals: 0.4 is within 0.3 of 0.1."""
    return min(4 * float(np.spacing(np.abs(models.noise.mean_range).max())), 1e-9 * radius)


def radius_range(models: FiniteClass, table: Divergences, radius: float) -> tuple[float, float]:
    """Return a smaller and a larger radius, between which rounding cannot place a model."""
    return (
        max(radius - table.drift, 0.0) * (1 - table.rounding),
        (radius + typing_error(models, radius) + table.drift) * (1 + table.rounding),
    )
