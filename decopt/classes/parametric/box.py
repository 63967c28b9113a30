"""The box of parameters: its names, and points that are spread over it."""

from collections import Counter
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_vector, cell
from decopt.core.names import Names, as_names, listing
from decopt.core.references import spelled

MAX_PARAMETERS = 16
#: Up to this many parameters, a sample holds every corner.
_MOST_CORNERS = 8


class Box:
    """A range for each parameter, given as a list of pairs or as a dict of them by name."""

    def __init__(self, bounds: Any) -> None:
        self.is_named = isinstance(bounds, Mapping)
        pairs = list(bounds.values()) if self.is_named else bounds
        if np.asarray(pairs, dtype=object).shape == (2,) and np.isscalar(pairs[0]):
            pairs = pairs if self.is_named else [pairs]
        ends = as_floats(pairs, "bounds", ("parameters", "2"))
        if ends.shape[1] != 2 or len(ends) > MAX_PARAMETERS:
            raise InputError(
                f"bounds has shape {ends.shape}; give a (low, high) for each of at most "
                f"{MAX_PARAMETERS} parameters."
            )
        given = bounds if self.is_named else [f"theta[{at}]" for at in range(len(ends))]
        self.names: Names = as_names(given, len(ends), "bounds")
        self.low, self.high = frozen(ends[:, 0].copy()), frozen(ends[:, 1].copy())
        if (self.low > self.high).any():
            at = int(np.argmax(self.low > self.high))
            raise InputError(
                f"{cell('bounds', (at,), [('parameter', self.names)])} runs from "
                f"{self.low[at]:g} down to {self.high[at]:g}; give the low end first."
            )

    def checked(self, theta: Any) -> Floats:
        """Check a point that a user gave."""
        point = as_vector(
            [theta] if np.isscalar(theta) else theta, "theta", "parameter", self.names
        )
        for name, value, low, high in zip(self.names, point, self.low, self.high, strict=True):
            if not low <= value <= high:
                raise InputError(
                    f"{name} is {value:g}, outside its bounds [{low:g}, {high:g}]. Give a point of "
                    "the box, or widen the bounds."
                )
        return point

    def checked_list(self, thetas: Any) -> Floats:
        """Check some points."""
        if not np.iterable(thetas) or not (points := list(map(self.checked, thetas))):
            raise InputError(f"thetas is {thetas!r:.60}; give a list of points of the box.")
        return np.array(points)

    def spelled(self, points: Floats) -> list[str]:
        """Name points by their parameters, to enough digits that they differ."""
        names = [""] * len(points)
        for digits in (4, 7, 10, 17):
            counts = Counter(names)
            names = [
                name if name and counts[name] == 1 else spelled(self.names, point, digits)
                for name, point in zip(names, points, strict=True)
            ]
            if len(set(names)) == len(names):
                return names
        return [f"{name} #{at}" for at, name in enumerate(names)]

    def argument(self, point: Floats) -> Floats:
        """Return a point as the user's function takes it."""
        if not self.is_named:
            return point
        named = point.view(_Named)
        named.names = self.names
        return named

    def at(self, shares: Floats) -> Floats:
        """Map points of the unit cube into the box."""
        return np.clip(self.low + shares * (self.high - self.low), self.low, self.high)

    def sample(self, count: int) -> Floats:
        """Return the corners, and ``count`` points spread over the box from its center on."""
        size = len(self.names)
        corners = list(product([0.0, 1.0], repeat=size)) if size <= _MOST_CORNERS else []
        return self.at(np.vstack([spread(count, size), *corners]))


def spread(count: int, size: int) -> Floats:
    """Spread points over the unit cube, in steps of the powers of a generalised golden ratio."""
    if size > _MOST_CORNERS:  # Past this, neighbouring powers are so close that points line up.
        return np.vstack([np.full(size, 0.5), np.random.default_rng(0).random((count - 1, size))])
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (size + 1))
    return np.asarray((0.5 + np.outer(np.arange(count), ratio ** -np.arange(1.0, size + 1))) % 1)


class _Named(np.ndarray[Any, Any]):
    """An array whose entries may also be picked by name. Arithmetic gives plain arrays."""

    names: Names = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(f'"{key}" is none of {listing(self.names)}')
            key = self.names.index(key)
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array
