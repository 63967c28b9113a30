"""A finite class's divergences from a reference, with what rounding leaves certain of them."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.models.finite.members import Model, sum_error
from decopt.models.finite.table import FiniteClass
from decopt.noise.divergences import TERMS
from decopt.references import Mixture, Reference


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


def divergence_bounds(
    models: FiniteClass, reference: Reference, divergence: str, *, reverse: bool = False
) -> tuple[Floats, Floats]:
    """Bound each divergence. One that rounding cannot tell from 0 counts as 0.

    A mixture's rounded mean blurs its distance from a member that has nearly all the weight, as
    in a posterior. Where the means are given and settle the divergence, that distance is taken
    again, through offsets from the heaviest member, which loses no digits.
    """
    low, high = divergence_table(models, reference, divergence, reverse=reverse).bounds()
    noise = models.noise
    by_means = divergence == "squared" or noise.kind == "bernoulli"
    if not isinstance(reference, Mixture) or noise.mean_error or not by_means:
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


def reference_model(models: FiniteClass, reference: Reference) -> Model:
    """Resolve a reference whose own means count, and not only its divergences.

    A table of MDPs may lack the policies that matter to those means. It refuses such a reference
    when asked about squared error.
    """
    model = models.model(reference)
    models.noise.drift(model, "squared")
    return model


def typing_error(models: FiniteClass, radius: float) -> float:
    """Return the room that a radius needs for means typed as decimals: 0.4 is within 0.3 of 0.1."""
    return min(4 * float(np.spacing(models.noise.largest_mean)), 1e-9 * radius)


def radius_range(models: FiniteClass, table: Divergences, radius: float) -> tuple[float, float]:
    """Return a smaller and a larger radius, between which rounding cannot place a model."""
    return (
        max(radius - table.drift, 0.0) * (1 - table.rounding),
        (radius + typing_error(models, radius) + table.drift) * (1 + table.rounding),
    )
