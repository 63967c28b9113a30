"""A finite class's divergences from a reference, with what rounding leaves certain of them."""

from typing import NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats, sum_error
from decopt.core.references import Mixture, Randomized, ReferenceLike
from decopt.noise.divergences import TERMS


class DivergenceTable(NamedTuple):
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
    models: FiniteClass, reference: ReferenceLike, divergence: str, *, reverse: bool = False
) -> DivergenceTable:
    """Compute ``models.divergences``, which may be infinite, and the size of its errors."""
    values = models.divergences(reference, divergence, reverse=reverse)
    distributions = models.distributions
    rounding = distributions.rounding + 16 * EPS
    if not isinstance(reference, Randomized):
        return DivergenceTable(
            values, rounding, distributions.drift(models.model(reference), divergence)
        )
    by_means = divergence == "squared" and distributions.compares_means
    model = distributions.averaged_means(reference.weights) if by_means else distributions.member(0)
    drift = 2 * distributions.drift(model, divergence)
    return DivergenceTable(values, rounding + sum_error(len(values)), drift)


def divergence_bounds(
    models: FiniteClass, reference: ReferenceLike, divergence: str, *, reverse: bool = False
) -> tuple[Floats, Floats]:
    """Bound each divergence. One that rounding cannot tell from 0 counts as 0.

    A mixture's rounded mean blurs its distance from a member that has nearly all the weight, as
    in a posterior. Where the means are given and settle the divergence, that distance is taken
    again, through offsets from the heaviest member, which loses no digits.
    """
    low, high = divergence_table(models, reference, divergence, reverse=reverse).bounds()
    distributions = models.distributions
    given = distributions.compares_means and not distributions.mean_error
    by_means = given and (divergence == "squared" or distributions.is_binary)
    if not isinstance(reference, Mixture) or not by_means:
        return low, high
    weights, rounding = reference.weights, sum_error(len(low) + 8)
    offsets = models.means - models.means[weights.argmax()]
    shifts, sizes = offsets - weights @ offsets, np.abs(offsets)
    values = shifts * shifts
    if divergence != "squared":
        mixed, terms = models.model(reference), TERMS[divergence]
        outcomes = (
            (models.means, mixed.means, shifts),
            (1 - models.means, mixed.parameters, -shifts),
        )
        values = np.add(*(terms(q, p, -d) if reverse else terms(p, q, d) for p, q, d in outcomes))
    # Each divergence is about quadratic in the shift; the factors leave room for KL's other terms.
    with np.errstate(all="ignore"):
        error = rounding * (4 * (sizes + weights @ sizes) / np.abs(shifts) + 64)
        sharp = (high > 0) & (error < 0.1) & (values > 1e-290)
        low = np.where(sharp, np.maximum(low, values * (1 - error)), low)
        return low, np.where(sharp, np.minimum(high, values * (1 + error)), high)


def typing_error(models: FiniteClass, radius: float) -> float:
    """Return the room that a radius needs for means typed as decimals: 0.4 is within 0.3 of 0.1."""
    return min(4 * float(np.spacing(models.distributions.largest_mean)), 1e-9 * radius)


def radius_range(models: FiniteClass, table: DivergenceTable, radius: float) -> tuple[float, float]:
    """Return a smaller and a larger radius, between which rounding cannot place a model."""
    return (
        max(radius - table.drift, 0.0) * (1 - table.rounding),
        (radius + typing_error(models, radius) + table.drift) * (1 + table.rounding),
    )
