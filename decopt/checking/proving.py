"""How a check states what must hold. Each function raises ``Rejection`` if it does not."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic
from decopt.checking.rounding import FloatRounding, PreciseRounding
from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, assumes
from decopt.core.errors import InputError
from decopt.core.results import Record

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
    for iv in precisions() if count else ():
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


def precisions() -> Iterator[Arithmetic]:
    """Yield the arithmetics, from floats up."""
    yield FLOATS
    if np.finfo(np.longdouble).nmant in (63, 112):  # The wider formats that IEEE 754 covers.
        yield Arithmetic(FloatRounding(np.longdouble))
    yield Arithmetic(PreciseRounding(160))
    yield Arithmetic(PreciseRounding(4400))  # This holds any sum of products of two floats.


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Verification(Record):
    """The outcome of :func:`verify`. It is true if the claim was proved.

    Attributes
    ----------
    valid
        Whether the witnesses prove the claim.
    claim
        The claim, in words.
    reason
        What was checked or, if the claim is rejected, the first thing that failed.
    assumptions
        What the claim rests on that no check can show, in words.

    Examples
    --------
    >>> from decopt import FiniteClass, dec, verify
    >>> verify(dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0)).reason
    'The prior proves the lower end, and p the upper.'
    """

    valid: bool
    claim: str
    reason: str
    assumptions: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.valid

    def _title(self) -> str:
        return "Verified" if self.valid else "Rejected"

    def _rows(self) -> Rows:
        return [("claim", self.claim), ("reason", self.reason), *assumes(self.assumptions)]


def judge(
    claim: Claim, state: Callable[[Claim], Statement], check: Callable[[Claim], str]
) -> Verification:
    """Word a claim and check it. One that is malformed is rejected, as a false one is."""
    words, valid, assumptions = "The claim cannot be read.", False, tuple[str, ...]()
    try:
        with np.errstate(all="ignore"):
            words, assumptions = state(claim)
            reason, valid = check(claim), True
    except Rejection as rejection:
        reason = str(rejection)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        reason = f"The claim is malformed: {error}."
    return Verification(valid=valid, claim=words, reason=reason, assumptions=assumptions)
