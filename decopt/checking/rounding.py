"""Operations on arrays that round toward ``DOWN`` or ``UP``, in floats or in mpmath.

Zero times anything is zero, and so is zero over anything. A result that is undefined, such as
``inf - inf``, is the infinity in the direction of rounding.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from decopt.core.errors import InputError

DOWN, UP = -math.inf, math.inf
#: The most operations in mpmath for one family of inequalities, which is a few minutes' work.
MAX_PRECISE_OPERATIONS = 5 * 10**7
#: In epsilons: the error of an operation, and what numpy's exp, log, expm1 and log1p are allowed.
_STEP, _LIBRARY_STEP = 1, 8


class Rounding(ABC):
    """One precision."""

    #: The type of its arrays, and how many terms to evaluate at a time.
    dtype: Any
    block: int

    @abstractmethod
    def add(self, a: Any, b: Any, toward: float) -> Any:
        """Bound ``a + b``."""

    @abstractmethod
    def multiply(self, a: Any, b: Any, toward: float) -> Any:
        """Bound ``a b``."""

    @abstractmethod
    def divide(self, a: Any, b: Any, toward: float) -> Any:
        """Bound ``a / b``, where a zero of either sign is the limit from above."""

    @abstractmethod
    def function(self, name: str, a: Any, toward: float) -> Any:
        """Bound sqrt, exp, expm1, log or log1p."""


class FloatRounding(Rounding):
    """IEEE floats: round to nearest, then step outward past the next float. An exact 0 stays."""

    block = 2**14

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.limits = dtype, np.finfo(dtype)

    def add(self, a: Any, b: Any, toward: float) -> Any:
        return self._outward(a + b, toward, _STEP)  # A sum never underflows.

    def multiply(self, a: Any, b: Any, toward: float) -> Any:
        return self._outward(a * b, toward, _STEP, (a == 0) | (b == 0))

    def divide(self, a: Any, b: Any, toward: float) -> Any:
        return self._outward(a / (b + 0.0), toward, _STEP, a == 0)

    def function(self, name: str, a: Any, toward: float) -> Any:
        if name == "sqrt":  # This is correctly rounded, and never underflows.
            return self._outward(np.sqrt(a), toward, _STEP)
        return self._outward(getattr(np, name)(a), toward, _LIBRARY_STEP, a == _ROOTS[name])

    def _outward(self, nearest: Any, toward: float, step: int, is_zero: Any = None) -> Any:
        """Move by ``step`` times ``eps |x|``, which is at least the spacing of floats at x.

        Where ``is_zero`` is given, the others may have underflowed, and move a little more.
        """
        limits, sign = self.limits, math.copysign(1, toward)
        if not np.isfinite(nearest).all():
            # An infinity on the other side may stand for a finite number that overflowed.
            finite = np.nan_to_num(nearest, nan=sign * limits.max)
            nearest = finite if is_zero is None else np.where(is_zero, 0.0, finite)
        margin = abs(nearest)
        margin *= sign * step * limits.eps
        if is_zero is not None:
            margin += np.logical_not(is_zero) * (sign * limits.tiny)
        return nearest + margin


_ROOTS = {"exp": math.nan, "expm1": 0.0, "log": 1.0, "log1p": 0.0}


class PreciseRounding(Rounding):
    """mpmath's numbers with ``bits`` of precision. A result that fits is exact."""

    dtype, block = object, 2**9

    def __init__(self, bits: int) -> None:
        self.context, self.spent = _context(bits), 0

    def add(self, a: Any, b: Any, toward: float) -> Any:
        add, mode = self.context.fadd, _MODES[toward]
        return self._each(
            lambda x, y: add(x, y, rounding=mode) if x and y else x or y, toward, a, b
        )

    def multiply(self, a: Any, b: Any, toward: float) -> Any:
        times, mode = self.context.fmul, _MODES[toward]
        return self._each(lambda x, y: times(x, y, rounding=mode) if x and y else 0.0, toward, a, b)

    def divide(self, a: Any, b: Any, toward: float) -> Any:
        def quotient(x: Any, y: Any) -> Any:
            if x and y:
                return self.context.fdiv(x, y, rounding=_MODES[toward])
            return x and x * math.inf

        return self._each(quotient, toward, a, b)

    def function(self, name: str, a: Any, toward: float) -> Any:
        context = self.context
        if name == "sqrt":
            return self._each(lambda x: context.sqrt(x, rounding=_MODES[toward]), toward, a)
        # mpmath rounds these from a few guard digits, so they are widened.
        margin = context.ldexp(math.copysign(1, toward), 8 - context.prec)

        def widened(x: Any) -> Any:
            value = getattr(context, name)(x)
            return value if context.isinf(value) else value + margin * abs(value)

        return self._each(widened, toward, a)

    def _each(self, operation: Callable[..., Any], toward: float, *arrays: Any) -> Any:
        self.spent += np.broadcast(*arrays).size
        if self.spent > MAX_PRECISE_OPERATIONS:
            raise InputError(
                f"result takes over {MAX_PRECISE_OPERATIONS:,} operations in high precision to "
                "verify, which is the limit. Widen its bracket a little, or use a smaller class."
            )
        values = np.asarray(np.frompyfunc(operation, len(arrays), 1)(*arrays), dtype=object)
        return np.where(values == values, values, toward)


_MODES = {DOWN: "f", UP: "c"}


@cache
def _context(bits: int) -> Any:
    """Make a context of our own, as the precision of ``mpmath.mp`` belongs to the whole process."""
    from mpmath.ctx_mp import MPContext

    context = MPContext()
    context.prec = bits
    return context
