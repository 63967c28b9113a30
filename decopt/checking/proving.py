"""How a check states what must hold. Each function raises ``Rejection`` if it does not."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.checking.intervals import Arithmetic
from decopt.checking.rounding import FloatRounding, PreciseRounding
from decopt.errors import InputError

#: A claim as its file holds it, with arrays in place of nested lists.
Claim = dict[str, Any]

#: The most terms in one family of inequalities, which is a few minutes' work.
MAX_TERMS = 2 * 10**8
#: The first precision that is tried.
FLOATS = Arithmetic(FloatRounding(np.float64))


class Rejection(Exception):
    """A check failed. The argument is the reason."""


class Statement(NamedTuple):
    """A claim in words that are true as printed, and all that it takes for granted."""

    words: str
    assumptions: tuple[str, ...] = ()


def require(holds: Any, otherwise: str) -> None:
    """Require something that takes no arithmetic to decide."""
    if not holds:
        raise Rejection(otherwise)


def numbers(values: Any, name: str, *shape: int, signed: bool = True) -> Floats:
    """Require finite numbers of the given shape, none of them negative unless ``signed``."""
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        found, wanted = (" x ".join(map(str, sizes)) or 1 for sizes in (array.shape, shape))
        raise Rejection(f"{name} has {found} entries, not {wanted}.")
    fault = "not finite" if signed else "negative or not finite"
    holds = np.isfinite(array).all() and (signed or (array >= 0).all())
    require(holds, f"{name} {'has an entry that is' if shape else 'is'} {fault}.")
    return array


def weights(values: Any, name: str, *shape: int) -> Floats:
    """Require weights that can be normalised along the last axis."""
    array = numbers(values, name, *shape, signed=False)
    require(array.any(axis=-1).all(), f"{name} has no positive entry.")
    return array


def bracket(claim: Claim, value: str) -> tuple[float, float]:
    """Return a claim's ``lower`` and ``upper``, and require that ``value`` is the end named."""
    for end in ("lower", "upper"):
        require(not math.isnan(claim[end]), f"{end} is nan.")
    require(claim["value"] == claim[value], f"value differs from {value}, which is what is proved.")
    return claim["lower"], claim["upper"]


def prove(
    sides: Callable[[Arithmetic, Ints], tuple[Any, Any]],
    count: int,
    otherwise: str | Callable[[int], str],
    *,
    cost: int | np.integer = 1,
    strict: bool = False,
) -> None:
    """Prove ``count`` inequalities, in floats first and in more precision where those stay open.

    ``sides(iv, rows)`` returns ``(small, large)``, intervals or floats that broadcast to
    ``(len(rows), ...)``. Every entry must have ``small <= large``, or ``<`` if ``strict``.
    ``otherwise`` is the reason for a rejection, or gives it from the row. ``cost`` is about how
    many terms one row takes.
    """
    cost = int(cost)
    if count * cost > MAX_TERMS:
        raise InputError(
            f"result takes {count * cost:,} terms to verify; the limit is {MAX_TERMS:,}. Verify a "
            "smaller class, or give one model as the reference."
        )
    reason = otherwise if callable(otherwise) else lambda _: otherwise
    rows = np.arange(count)
    for iv in _precisions() if count else ():
        still_open, size = [], max(iv.rounding.block // max(cost, 1), 1)
        for block in (rows[start : start + size] for start in range(0, len(rows), size)):
            with np.errstate(all="ignore"):
                small, large = map(iv, sides(iv, block))
            holds = small.high < large.low if strict else small.high <= large.low
            fails = small.low >= large.high if strict else small.low > large.high
            if len(failed := _rows_with(fails, block)):
                raise Rejection(reason(int(failed[0])))
            still_open.append(_rows_with(~holds, block))
        if not len(rows := np.concatenate(still_open)):
            return
    if count:
        raise Rejection(reason(int(rows[0])))


def _rows_with(marks: Any, block: Ints) -> Ints:
    by_row = np.any(marks, axis=tuple(range(1, np.ndim(marks))))
    marked: Ints = block[np.broadcast_to(by_row, block.shape)]
    return marked


def _precisions() -> Iterator[Arithmetic]:
    yield FLOATS
    if np.finfo(np.longdouble).nmant in (63, 112):  # The wider formats that IEEE 754 covers.
        yield Arithmetic(FloatRounding(np.longdouble))
    yield Arithmetic(PreciseRounding(160))
    yield Arithmetic(PreciseRounding(4400))  # This holds any sum of products of two floats.
