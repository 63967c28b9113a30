"""Arrays of intervals, which broadcast as numpy's arrays do. Each result holds the exact one."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from decopt.checking.rounding import DOWN, UP, FloatRounding, Rounding


class Arithmetic:
    """Makes intervals in one precision: ``iv(numbers)`` holds exactly those floats."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding

    def __call__(self, numbers: Any) -> "Interval":
        if isinstance(numbers, Interval):
            return numbers
        points = np.asarray(numbers, dtype=float)
        if np.isnan(points).any():
            raise ValueError("a number is missing")
        return Interval(self, points, points)

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> "Interval":
        """Choose entry by entry, as ``numpy.where`` does."""
        a, b = self(chosen), self(otherwise)
        return Interval(
            self, np.where(condition, a.low, b.low), np.where(condition, a.high, b.high)
        )

    def maximum(self, first: Any, second: Any) -> "Interval":
        """Take the larger, entry by entry."""
        a, b = self(first), self(second)
        return Interval(self, np.maximum(a.low, b.low), np.maximum(a.high, b.high))

    def minimum(self, first: Any, second: Any) -> "Interval":
        """Take the smaller, entry by entry."""
        return -self.maximum(-self(first), -self(second))

    def stack(self, parts: Sequence["Interval"], axis: int = 0) -> "Interval":
        """Join intervals of one shape along a new axis."""
        lows, highs = [part.low for part in parts], [part.high for part in parts]
        return Interval(self, np.stack(lows, axis), np.stack(highs, axis))


class Interval:
    """An array of intervals ``[low, high]``. Floats and their arrays mix with it, and are exact."""

    __array_ufunc__ = None  # So that numpy leaves ``array * interval`` to this class.

    def __init__(self, iv: Arithmetic, low: Any, high: Any) -> None:
        self.iv, self.low = iv, np.asarray(low, dtype=iv.rounding.dtype)
        self.high = self.low if high is low else np.asarray(high, dtype=iv.rounding.dtype)
        self.shape: tuple[int, ...] = self.low.shape

    def rearranged(self, how: Callable[[Any], Any]) -> "Interval":
        """Apply to both ends a function that moves or picks entries, and computes nothing."""
        low = how(self.low)
        return Interval(self.iv, low, low if self.high is self.low else how(self.high))

    def __getitem__(self, index: Any) -> "Interval":
        return self.rearranged(lambda end: end[index])

    @property
    def T(self) -> "Interval":
        """The transpose."""
        return self.rearranged(np.transpose)

    def __neg__(self) -> "Interval":
        low = -self.high
        return Interval(self.iv, low, low if self.high is self.low else -self.low)

    def __abs__(self) -> "Interval":
        low = _at_least(np.maximum(self.low, -self.high), 0.0)
        return Interval(self.iv, low, np.maximum(self.high, -self.low))

    def __add__(self, other: Any) -> "Interval":
        add, other = self.iv.rounding.add, self.iv(other)
        return Interval(self.iv, add(self.low, other.low, DOWN), add(self.high, other.high, UP))

    def __sub__(self, other: Any) -> "Interval":
        return self + -self.iv(other)

    def __rsub__(self, other: Any) -> "Interval":
        return self.iv(other) - self

    def __mul__(self, other: Any) -> "Interval":
        times, other = self.iv.rounding.multiply, self.iv(other)
        if (self.low >= 0).all() and (other.low >= 0).all():
            low, high = times(self.low, other.low, DOWN), times(self.high, other.high, UP)
            return Interval(self.iv, _at_least(low, 0.0), high)
        if (other.low >= 0).all():
            low = times(self.low, np.where(self.low < 0, other.high, other.low), DOWN)
            high = times(self.high, np.where(self.high < 0, other.low, other.high), UP)
            return Interval(self.iv, low, high)
        return other * self if (self.low >= 0).all() else self._over_corners(times, other)

    def __radd__(self, other: Any) -> "Interval":
        return self + self.iv(other)

    def __rmul__(self, other: Any) -> "Interval":
        return self * self.iv(other)

    def __truediv__(self, other: Any) -> "Interval":
        other = self.iv(other)
        quotient = self._over_corners(self.iv.rounding.divide, other)
        across_zero = (other.low < 0) & (other.high >= 0)
        return self.iv.where(across_zero, Interval(self.iv, DOWN, UP), quotient)

    def __rtruediv__(self, other: Any) -> "Interval":
        return self.iv(other) / self

    def __matmul__(self, other: Any) -> "Interval":
        """Multiply vectors or matrices. Neither may have more than two axes."""
        other = self.iv(other)
        if not {len(self.shape), len(other.shape)} <= {1, 2} or self.shape[-1] != other.shape[0]:
            raise ValueError(f"the shapes {self.shape} and {other.shape} do not match")
        if isinstance(self.iv.rounding, FloatRounding):
            found = _float_product(self, other, self.iv.rounding.limits)
            if np.isfinite(found.low).all() and np.isfinite(found.high).all():
                return found
        left = self[..., None] if len(other.shape) > 1 else self
        total = self.iv(np.zeros(self.shape[:-1] + other.shape[1:]))
        for at, row in enumerate(np.abs(other.low) + np.abs(other.high)):
            if np.any(row):
                total += (left[..., at, :] if len(other.shape) > 1 else left[..., at]) * other[at]
        return total

    def __rmatmul__(self, other: Any) -> "Interval":
        return self.iv(other) @ self

    def square(self) -> "Interval":
        """Square each entry. Unlike ``x * x``, this is never below 0."""
        size = abs(self)
        return size * size

    def sqrt(self) -> "Interval":
        """Take roots of numbers that are known not to be negative."""
        return self._rising("sqrt", 0.0)

    def exp(self) -> "Interval":
        """Return ``exp(x)``."""
        return self._rising("exp", DOWN).clip(0.0, UP)

    def expm1(self) -> "Interval":
        """Return ``exp(x) - 1``."""
        return self._rising("expm1", DOWN)

    def log(self) -> "Interval":
        """Take logarithms of numbers that are known not to be negative."""
        return self._rising("log", 0.0)

    def log1p(self) -> "Interval":
        """Return ``log(1 + x)``, for numbers that are known to be at least -1."""
        return self._rising("log1p", -1.0)

    def clip(self, least: float, most: float) -> "Interval":
        """Narrow to a range, as ``numpy.clip`` does."""
        return self.rearranged(lambda end: np.clip(end, least, most))

    def sum(self, axis: int = -1) -> "Interval":
        """Add along one axis, the last by default, in pairs."""
        terms = self.rearranged(lambda end: np.moveaxis(end, axis, 0))
        if not terms.shape[0]:
            return self.iv(np.zeros(terms.shape[1:]))
        odd_ones = []
        while (count := terms.shape[0]) > 1:
            odd_ones += [terms[-1]] * (count % 2)
            terms = terms[: count // 2] + terms[count // 2 : count // 2 * 2]
        return reduce(Interval.__add__, odd_ones, terms[0])

    def max(self, axis: int = -1) -> "Interval":
        """Take the largest along one axis, the last by default."""
        return self.rearranged(lambda end: end.max(axis))

    def min(self, axis: int = -1) -> "Interval":
        """Take the least along one axis, the last by default."""
        return self.rearranged(lambda end: end.min(axis))

    def normalised(self) -> "Interval":
        """Divide weights, none of them negative, by their sum along the last axis."""
        return (self / self.sum()[..., None]).clip(0.0, 1.0)

    def _over_corners(self, operation: Callable[..., Any], other: "Interval") -> "Interval":
        ends = [[x.low] if x.high is x.low else [x.low, x.high] for x in (self, other)]
        lows = [operation(a, b, DOWN) for a, b in product(*ends)]
        highs = [operation(a, b, UP) for a, b in product(*ends)]
        return Interval(self.iv, reduce(np.minimum, lows), reduce(np.maximum, highs))

    def _rising(self, name: str, least: float) -> "Interval":
        if (self.high < least).any():
            raise ValueError(f"{name} is taken of a number below {least:g}")
        function, low = self.iv.rounding.function, _at_least(self.low, least)
        return Interval(self.iv, function(name, low, DOWN), function(name, self.high, UP))


def _at_least(end: Any, least: float) -> Any:
    return np.where(end < least, least, end) if np.any(end < least) else end


def _float_product(left: Interval, right: Interval, limits: Any) -> Interval:
    """Multiply the lower ends with numpy, and bound what the widths and the rounding add.

    In any order, a sum of n products is off by at most ``n u / (1 - n u)`` of the sum of their
    sizes, with ``u = eps / 2``, plus half the least float for each product that underflows.
    """
    terms = left.shape[-1] + 4
    (a, a_width), (b, b_width) = ((x.low, x.high - x.low) for x in (left, right))
    error = abs(a) @ (b_width + terms * limits.eps / 2 * abs(b) + limits.tiny * (b != 0))
    if left.high is not left.low:
        error += a_width @ (abs(b) + b_width)
    # The error is itself rounded. A row or a column of zeros gives exactly 0.
    used = np.multiply.outer((abs(a) + a_width).any(axis=-1), (abs(b) + b_width).any(axis=0))
    error = error * (1 + 2 * terms * limits.eps) + limits.tiny * used
    center = a @ b
    return Interval(left.iv, center, center) + Interval(left.iv, -error, error)
