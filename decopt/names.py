"""Names of models and decisions: always strings, never repeated."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, overload

from decopt.errors import InputError, warn

Names = Sequence[str]
#: Names as a caller gives them, if at all.
Labels = Iterable[Any] | None

_MOST_SPELLED_OUT = 10_000


@dataclass(frozen=True)
class _Positions(Sequence[str]):
    """The names "0", "1", ... made on demand: a million strings cost more than the solve."""

    size: int

    def __len__(self) -> int:
        return self.size

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Names: ...
    def __getitem__(self, index: int | slice) -> str | Names:
        chosen = range(self.size)[index]
        return tuple(map(str, chosen)) if isinstance(chosen, range) else str(chosen)


def as_names(given: Iterable[Any] | None, size: int, argument: str) -> Names:
    """Check ``size`` distinct names. With none given, each item is named by its position."""
    if given is None:
        return tuple(map(str, range(size))) if size <= _MOST_SPELLED_OUT else _Positions(size)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{argument} is {given!r}; give a list of {size} names.")
    names = tuple(map(str, given))
    if len(names) != size:
        raise InputError(f"{argument} has {len(names)} names for {size} items; give one each.")
    if len(set(names)) < size:
        name, times = Counter(names).most_common(1)[0]
        raise InputError(f'{argument} has "{name}" {times} times; make each name different.')
    return names


def is_labelled(value: Any) -> bool:
    """Tell whether a value is a pandas frame or Series, without importing pandas."""
    return hasattr(value, "iloc")


def is_keyed(value: Any) -> bool:
    """Tell whether a value is a dict or a Series, whose ``items()`` are labels and entries."""
    return isinstance(value, Mapping) or (is_labelled(value) and value.ndim == 1)


def labels(table: Any, axis: str, given: Iterable[Any] | None = None) -> Iterable[Any] | None:
    """Return ``given``, or else a pandas object's labels along "index" or "columns"."""
    if given is None and is_labelled(table):
        return getattr(table, axis, None)
    return given


def check_same_order(*axes: tuple[str, Any, str]) -> None:
    """Refuse pandas objects that list the same labels in two orders, and are read by position.

    Each of ``axes`` is an argument's name, its value, and "index" or "columns".
    """
    found = [(name, labels(table, axis)) for name, table, axis in axes]
    orders = [(name, [*map(str, each)]) for name, each in found if each is not None]
    for (first, one), (second, other) in pairwise(orders):
        if one != other and set(one) == set(other):
            raise InputError(
                f"{first} is labelled {listing(one)}, but {second} {listing(other)}. Give both in "
                "one order."
            )


class Position(int):
    """A position that decopt found itself, so that it cannot have been meant as a name."""

    __slots__ = ()


def position(item: Any, names: Names, argument: str) -> int:
    """Find an item given by its position (an int) or by its name (a str)."""
    if type(item) in (int, Position) and 0 <= item < len(names):
        return int(item)
    if isinstance(item, str):
        try:
            return names.index(item)
        except ValueError:
            raise InputError(
                f'{argument} is "{item}", but the names are {listing(names)}. Give one of those.'
            ) from None
    if isinstance(item, bool) or not isinstance(item, Integral) or not 0 <= int(item) < len(names):
        name = _spelled_as(item, names)
        raise InputError(
            f"{argument} is {item!r}; give a name, or a position from 0 to {len(names) - 1}."
            + ("" if name is None else f' Names are strings: give "{name}".')
        )
    return int(item)


def as_position(item: Any, names: Names, argument: str) -> Position:
    """Find an item that a user gave, and warn if its number is also another item's name."""
    if type(item) is Position and 0 <= item < len(names):
        return item
    at = position(item, names, argument)
    if not isinstance(item, str) and (name := _spelled_as(at, names)) not in (None, names[at]):
        warn(
            f'{argument} is {at}, which is read as a position: the one named "{names[at]}". For '
            f'the one named "{name}", give that string. A name is never ambiguous.'
        )
    return Position(at)


def _spelled_as(number: Any, names: Names) -> str | None:
    """Return the name that a label of this value would have been given, if there is one."""
    if isinstance(names, _Positions) or not isinstance(number, Real):
        return None
    return next((name for name in (str(number), f"{number}.0") if name in names), None)


def listing(names: Names, most: int = 8) -> str:
    """Quote the first few names, for a message."""
    shown = ", ".join(f'"{name}"' for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
