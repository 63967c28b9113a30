"""Affine arithmetic on many boxes at once, rounded outward.

A point of a box is its center plus ``t * radii``, with each ``t_j`` in [-1, 1]. A form, which
is an :class:`Affine`, holds a quantity within ``error`` of ``center + slopes . t``, and also
between ``low`` and ``high``.
For a smooth function the error falls as the square of the box's width, where an interval's falls
as the width itself. Callers silence numpy's warnings: a NaN here means that nothing is known.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats

#: The relative error allowed to one operation, with the few that bound it.
ROUNDING = 32 * EPS
#: Covers underflow.
_TINY = 1e-200
_LARGEST = 1e308

Curve = Callable[[Floats], Floats]


class Affine(NamedTuple):
    """An array of enclosures. Each field ends with the axis of the boxes."""

    center: Floats
    error: Floats
    low: Floats
    high: Floats
    #: (..., parameters, boxes)
    slopes: Floats
    #: Like ``slopes``: about how much of the error each parameter causes. It only guides splits.
    blame: Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.center.shape[:-1]

    def take(self, places: Any) -> "Affine":
        """Pick entries by their flat positions, in the shape of ``places``."""
        axes = len(self.shape)
        return Affine(*(part.reshape(-1, *part.shape[axes:])[places] for part in self))

    def reach(self) -> Floats:
        """Bound the distance from the center."""
        return np.asarray(np.abs(self.slopes).sum(axis=-2) + self.error)


def of_boxes(lows: Floats, highs: Floats) -> Affine:
    """Enclose the parameters themselves, given the (boxes, parameters) corners."""
    low, high = np.ascontiguousarray(lows.T), np.ascontiguousarray(highs.T)
    return between(low, high, np.eye(len(low))[:, :, None])


def between(low: Floats, high: Floats, axes: Floats) -> Affine:
    """Enclose (entries, boxes) numbers, which each span a range as the ``t`` in ``axes`` does."""
    slopes = axes * ((high - low) / 2)[:, None]
    error = 4 * EPS * (np.abs(low) + np.abs(high)) + _TINY
    return Affine((low + high) / 2, error, low, high, slopes, np.zeros(slopes.shape))


def constant(values: Any, like: Affine) -> Affine:
    """Enclose numbers that no parameter moves."""
    values, tail = np.asarray(values, dtype=float), like.slopes.shape[-2:]
    center = np.broadcast_to(values[..., None], (*values.shape, tail[1]))
    flat = np.broadcast_to(0.0, (*values.shape, *tail))
    return Affine(center, np.broadcast_to(0.0, center.shape), center, center, flat, flat)


def stack(forms: Sequence[Affine]) -> Affine:
    """Join forms of one shape along a new first axis."""
    return Affine(*(np.stack(parts) for parts in zip(*forms, strict=True)))


def settle(
    center: Floats, error: Floats, low: Floats, high: Floats, slopes: Floats, blame: Floats
) -> Affine:
    """Pad an operation's result for rounding, and let its form and its range tighten each other."""
    sizes = np.abs(slopes)
    spread = sizes.sum(axis=-2)
    error = error + ROUNDING * (np.abs(center) + spread + error) + _TINY
    low, high = np.minimum(low, _LARGEST), np.maximum(high, -_LARGEST)
    low = np.fmax(low - (ROUNDING * np.abs(low) + _TINY), center - (spread + error))
    high = np.fmin(high + (ROUNDING * np.abs(high) + _TINY), center + (spread + error))
    useful = 2 * error < high - low
    if useful.all():
        return Affine(center, error, low, high, slopes, blame)
    low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    middle = np.where(half < np.inf, middle, 0.0)
    half = half + ROUNDING * (np.abs(middle) + half)
    kept = useful[..., None, :]
    return Affine(
        np.where(useful, center, middle),
        np.where(useful, error, half),
        low,
        high,
        np.where(kept, slopes, 0.0),
        np.where(kept, blame, _shared(half, sizes + blame)),
    )


def negative(x: Affine) -> Affine:
    """Enclose ``-x``."""
    return Affine(-x.center, x.error, -x.high, -x.low, -x.slopes, x.blame)


def add(x: Affine, y: Affine) -> Affine:
    """Enclose ``x + y``."""
    return settle(*(first + second for first, second in zip(x, y, strict=True)))


def scale(x: Affine, factors: Floats) -> Affine:
    """Enclose ``x`` times numbers, which end with an axis for the boxes."""
    sizes, ends = np.abs(factors), (x.low * factors, x.high * factors)
    slopes, blame = x.slopes * factors[..., None, :], x.blame * sizes[..., None, :]
    return settle(
        x.center * factors, x.error * sizes, np.minimum(*ends), np.maximum(*ends), slopes, blame
    )


def multiply(x: Affine, y: Affine) -> Affine:
    """Enclose ``x y``."""
    ends = [first * second for first in (x.low, x.high) for second in (y.low, y.high)]
    x_size, y_size, x_reach, y_reach = np.abs(x.center), np.abs(y.center), x.reach(), y.reach()
    error = x_size * y.error + y_size * x.error + x_reach * y_reach
    error += ROUNDING * (x_size * y_reach + y_size * x_reach)
    slopes = x.center[..., None, :] * y.slopes + y.center[..., None, :] * x.slopes
    blame = x_size[..., None, :] * y.blame + y_size[..., None, :] * x.blame
    blame += (y_reach / 2)[..., None, :] * (np.abs(x.slopes) + x.blame)
    blame += (x_reach / 2)[..., None, :] * (np.abs(y.slopes) + y.blame)
    low, high = reduce(np.minimum, ends), reduce(np.maximum, ends)
    return settle(x.center * y.center, error, low, high, slopes, blame)


def combine(weights: Floats, x: Affine) -> Affine:
    """Enclose ``weights @ x``, which sums over the first axis of ``x``."""
    sizes, rounding = np.abs(weights), (len(x.center) + 2) * EPS
    gains, losses = np.maximum(weights, 0.0), np.minimum(weights, 0.0)

    def times(matrix: Floats, part: Floats) -> Floats:
        return np.tensordot(matrix, part, 1)

    low, high = x.low - rounding * np.abs(x.low), x.high + rounding * np.abs(x.high)
    return settle(
        times(weights, x.center),
        times(sizes, x.error + rounding * (np.abs(x.center) + x.reach())),
        times(gains, low) + times(losses, high),
        times(gains, high) + times(losses, low),
        times(weights, x.slopes),
        times(sizes, x.blame),
    )


def maximum(x: Affine, y: Affine) -> Affine:
    """Enclose ``max(x, y)``, which exceeds any average of the two by a known amount at most."""
    lead = add(x, negative(y))
    share = np.clip(lead.high / (lead.high - lead.low), 0.0, 1.0)
    excess = np.maximum(-share * lead.low, (1 - share) * lead.high) / 2
    mean = add(scale(x, share), scale(y, 1 - share))
    return settle(
        mean.center + excess,
        mean.error + excess,
        np.maximum(x.low, y.low),
        np.maximum(x.high, y.high),
        mean.slopes,
        mean.blame + _shared(excess, np.abs(lead.slopes) + lead.blame),
    )


def within(x: Affine, least: float, most: float) -> Affine:
    """Cut the range down to where ``x`` is valid."""
    return x._replace(low=np.clip(x.low, least, most), high=np.clip(x.high, least, most))


def along(
    x: Affine, curve: Curve, slope: Curve, symmetry: str = "", accuracy: float = 1.0
) -> Affine:
    """Enclose a curve of ``x`` by its tangent at the middle ``m`` of the range.

    The curve is monotone, and convex or concave, so its distance from the tangent is extreme at
    ``m`` and the ends. An ``"even"`` one may also turn at 0. An ``"odd"`` one may bend the other
    way past 0, where ``-m`` is the one other point of the same slope. The curve and its slope are
    computed to ``accuracy`` times ``ROUNDING``.
    """
    middle = x.low / 2 + x.high / 2
    points = [x.low, x.high]
    if symmetry:
        other = np.nan_to_num(-middle) if symmetry == "odd" else 0.0
        points.append(np.clip(other, x.low, x.high))
    value, steepness, values = curve(middle), slope(middle), [curve(point) for point in points]
    misses = [at - value - steepness * (to - middle) for to, at in zip(points, values, strict=True)]
    below, above = (
        np.minimum(reduce(np.minimum, misses), 0),
        np.maximum(reduce(np.maximum, misses), 0),
    )
    low, high = reduce(np.minimum, values), reduce(np.maximum, values)
    rounding = accuracy * ROUNDING
    sizes = 2 * np.maximum(high, -low) + np.abs(steepness) * (x.high - x.low)
    bend = (above - below) / 2 + rounding * sizes
    if accuracy > 1:
        low, high = low - rounding * np.abs(low), high + rounding * np.abs(high)
    return tangent(x, middle, value + (above + below) / 2, steepness, bend, low, high)


def tangent(
    x: Affine, point: Floats, value: Floats, slope: Floats, bend: Floats, low: Floats, high: Floats
) -> Affine:
    """Enclose what lies within ``bend`` of ``value + slope (x - point)``, and in a range."""
    size, rise = np.abs(slope), slope * (x.center - point)
    return settle(
        value + rise,
        size * x.error + bend + ROUNDING * np.abs(rise),
        low,
        high,
        slope[..., None, :] * x.slopes,
        size[..., None, :] * x.blame + _shared(bend, np.abs(x.slopes) + x.blame),
    )


def _shared(error: Floats, causes: Floats) -> Floats:
    """Divide an error among the parameters, in proportion to their ``causes``."""
    return np.asarray(causes * (error / (causes.sum(axis=-2) + _TINY))[..., None, :])


#: ``ndtr`` and the normal density lose up to about x^2 epsilons, as they round x^2 / 2 before its
#: exponential. That is 1,400 where they underflow, and this allows 4,096.
_NORMAL_ACCURACY = 128.0


def power(x: Affine, exponent: float) -> Affine:
    """Enclose ``x ** exponent``. Only a whole exponent takes a negative ``x``."""
    if exponent in (0, 1):
        return x if exponent else constant(np.ones(x.shape), x)
    symmetry = ""
    if not exponent.is_integer():
        x = within(x, 0.0, math.inf)
    elif exponent > 0:
        symmetry = "odd" if exponent % 2 else "even"
    else:
        pole = (x.low <= 0) & (x.high >= 0)
        x = x._replace(low=np.where(pole, np.nan, x.low))
    return along(x, lambda at: at**exponent, lambda at: exponent * at**exponent / at, symmetry)


def absolute(x: Affine) -> Affine:
    """Enclose ``|x|``."""
    return within(maximum(x, negative(x)), 0.0, math.inf)


def minimum(x: Affine, y: Affine) -> Affine:
    """Enclose ``min(x, y)``."""
    return negative(maximum(negative(x), negative(y)))


def _wave(x: Affine, curve: Any, slope: Any) -> Affine:
    """Enclose a sine or a cosine, whose second derivative is minus itself."""
    middle = x.low / 2 + x.high / 2
    radius = np.maximum(x.high - middle, middle - x.low)
    value, steepness = curve(middle), slope(middle)
    swing = np.abs(steepness) * radius + radius * radius / 2 + ROUNDING
    low, high = np.fmax(value - swing, -1.0), np.fmin(value + swing, 1.0)
    above, below = (np.maximum(side, 0.0) * radius * radius / 4 for side in (-low, high))
    bend = above + below + ROUNDING * (1 + radius)
    return tangent(x, middle, value + above - below, steepness, bend, low, high)


def _special(name: str, at: Floats) -> Floats:
    from scipy import special

    return np.asarray(vars(special)[name](at))


_expit, _ndtr = partial(_special, "expit"), partial(_special, "ndtr")


def _normal_density(at: Floats) -> Floats:
    return np.asarray(np.exp(-at * at / 2) / math.sqrt(2 * math.pi))


#: By the name of the ufunc.
UNARY: dict[str, Callable[[Affine], Affine]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "negative": negative,
    "absolute": absolute,
    "fabs": absolute,
    "square": lambda x: power(x, 2.0),
    "sqrt": lambda x: power(x, 0.5),
    "reciprocal": lambda x: power(x, -1.0),
    "exp": lambda x: along(x, np.exp, np.exp),
    "expm1": lambda x: along(x, np.expm1, np.exp),
    "log": lambda x: along(x, np.log, np.reciprocal),
    "log2": lambda x: along(x, np.log2, lambda at: 1 / math.log(2) / at),
    "log10": lambda x: along(x, np.log10, lambda at: 1 / math.log(10) / at),
    "log1p": lambda x: along(x, np.log1p, lambda at: 1 / (1 + at)),
    "tanh": lambda x: along(x, np.tanh, lambda at: np.cosh(at) ** -2, "odd"),
    "sinh": lambda x: along(x, np.sinh, np.cosh, "odd"),
    "cosh": lambda x: along(x, np.cosh, np.sinh, "even"),
    "arctan": lambda x: along(x, np.arctan, lambda at: 1 / (1 + at * at), "odd"),
    "sin": lambda x: _wave(x, np.sin, np.cos),
    "cos": lambda x: _wave(x, np.cos, lambda at: -np.sin(at)),
    "expit": lambda x: along(x, _expit, lambda at: np.cosh(at / 2) ** -2 / 4, "odd"),
    "ndtr": lambda x: along(x, _ndtr, _normal_density, "odd", _NORMAL_ACCURACY),
}
#: The least valid argument, where there is one.
DOMAINS = {"sqrt": 0.0, "log": 0.0, "log2": 0.0, "log10": 0.0, "log1p": -1.0}

BINARY: dict[str, Callable[[Affine, Affine], Affine]] = {
    "add": add,
    "subtract": lambda x, y: add(x, negative(y)),
    "multiply": multiply,
    "divide": lambda x, y: multiply(x, power(y, -1.0)),
    "maximum": maximum,
    "minimum": minimum,
}
