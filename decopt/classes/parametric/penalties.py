"""Each built-in divergence as a concave function of a sum of squares of smooth roots."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.noise import Bernoulli, Binomial, Categorical, Exponential, Gaussian, Noise, Poisson
from decopt.noise.divergences import kl_terms
from decopt.numerics.intervals import forms
from decopt.numerics.intervals.forms import ROUNDING, Form
from decopt.numerics.intervals.tracing import Traced


class Squares(NamedTuple):
    """The divergence ``outer(sum of roots^2)``, where ``outer`` is concave and rising."""

    roots: list[Any]
    outer: Callable[[Floats], Floats] | None = None

    def lower_bound(self) -> tuple[Form, Floats, Form]:
        """Return an offset, a weight and the (decisions, parts) roots, by a chord of outer."""
        roots = forms.stack([root.form for root in self.roots])
        roots = roots.take(np.arange(math.prod(roots.shape)).reshape(roots.shape).T)
        nothing = forms.constant(np.zeros(roots.shape[0]), roots)
        if self.outer is None:
            return nothing, np.ones(nothing.center.shape), roots
        nearest = np.maximum(np.maximum(roots.low, -roots.high), 0.0)
        least = np.square(nearest).sum(axis=1) * (1 - ROUNDING)
        most = np.square(np.maximum(roots.high, -roots.low)).sum(axis=1) * (1 + ROUNDING)
        first, last = self.outer(least) * (1 - ROUNDING), self.outer(most) * (1 - ROUNDING)
        # Any slope will do: the offset is what keeps the line under both ends.
        weights = np.nan_to_num(np.maximum((last - first) / (most - least), 0.0), posinf=0.0)
        rises = (np.nan_to_num(weights * end) * (1 + ROUNDING) for end in (least, most))
        offsets = np.minimum(first - next(rises), last - next(rises))
        lost = np.nan_to_num(1 - (first + last) / 2 / self.outer(least / 2 + most / 2))
        blame = roots.blame + np.abs(roots.slopes) * np.maximum(lost, 0.0)[:, None, None]
        known = nothing._replace(center=offsets, low=offsets, high=offsets)
        return known, weights, roots._replace(blame=blame)


@singledispatch
def as_squares(
    noise: Noise, divergence: str, means: Any, reference: Floats, played: Ints
) -> Squares:
    """Write a built-in noise's Hellinger or KL at the played decisions as squares."""
    raise NotImplementedError(type(noise))


@as_squares.register
def _(noise: Gaussian, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    sigma = np.broadcast_to(noise.sigma, reference.shape)[played]
    root = (means - reference[played]) / (sigma * math.sqrt(2))
    return Squares([root], None if divergence == "kl" else lambda kl: -2 * np.expm1(-kl / 4))


@as_squares.register
def _(noise: Bernoulli, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    return Squares(_both_sides(divergence, means, reference[played], 1.0))


@as_squares.register
def _(noise: Binomial, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    trials = noise.trials

    def outer(total: Floats) -> Floats:
        return np.asarray(-2 * np.expm1(trials * np.log1p(-np.minimum(total / trials / 2, 1.0))))

    roots = _both_sides(divergence, means, reference[played], trials)
    return Squares(roots, None if divergence == "kl" else outer)


@as_squares.register
def _(noise: Poisson, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    root = _root(divergence, means, reference[played])
    return Squares([root], None if divergence == "kl" else lambda total: -2 * np.expm1(-total / 2))


@as_squares.register
def _(noise: Exponential, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    ratios = means / reference[played]
    if divergence == "hellinger":
        # With s the square of this root, the affinity 2 sqrt(x) / (1 + x) is 2 / (2 + s).
        return Squares([ratios**0.25 - ratios**-0.25], lambda total: 2 / (1 + 2 / total))

    def root(x: Floats) -> Floats:
        return np.asarray(np.sign(x - 1) * np.sqrt(kl_terms(np.ones(1), x, 1 - x)))

    def slope(x: Floats) -> Floats:
        return np.where(x == 1, math.sqrt(0.5), (x - 1) / (2 * x * root(x)))

    return Squares([ratios.like(forms.along(ratios.inside(0.0), root, slope))])


@as_squares.register
def _(noise: Categorical, divergence: str, means: Any, reference: Floats, played: Ints) -> Squares:
    return Squares(list(_root(divergence, means, reference[played]).T))


def _both_sides(divergence: str, means: Any, reference: Floats, total: float) -> list[Any]:
    return [
        _root(divergence, means, reference),
        _root(divergence, total - means, total - reference),
    ]


def _root(divergence: str, mass: Traced, reference: Floats) -> Any:
    """Enclose the signed root of one outcome's term. It is concave and rising in the mass."""
    if divergence == "hellinger":
        return np.sqrt(mass) - np.sqrt(reference)
    center = reference[..., None]

    def root(x: Floats) -> Floats:
        roots = np.sign(x - center) * np.sqrt(kl_terms(x, center, x - center))
        return np.where(center > 0, roots, 0.0)

    def slope(x: Floats) -> Floats:
        logs = np.where(2 * x > center, np.log1p((x - center) / center), np.log(x / center))
        return np.where(x == center, np.sqrt(0.5 / center), logs / (2 * root(x)))

    return mass.like(forms.along(mass.inside(0.0), root, slope))
