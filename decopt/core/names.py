"""Names of models and decisions, and the one rule by which a label finds its item."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, cast, overload

import numpy as np

from decopt.core.errors import InputError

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

    def __contains__(self, name: object) -> bool:
        spelled = isinstance(name, str) and name.isdecimal() and name == str(int(name))
        return spelled and int(str(name)) < self.size

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        return range(self.size).index(int(name) if name in self else -1)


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


class Position(int):
    """A place in a list, counted from 0, which is never read as a name.

    decopt returns its own positions as these. Make one where names are numbers too.

    Examples
    --------
    >>> from decopt import FiniteClass, dec
    >>> models = FiniteClass([[0.6, 0.5], [0.5, 0.6]], model_names=[1, 2])
    >>> dec(models, 4.0, reference=Position(1)).value == dec(models, 4.0, reference="2").value
    True
    """

    __slots__ = ()


class Positions(np.ndarray[Any, np.dtype[np.int64]]):
    """An array of :class:`Position`. What is computed from it is a plain array."""

    @classmethod
    def of(cls, values: Any) -> "Positions":
        """Mark whole numbers as positions, without a copy."""
        return np.asarray(values, dtype=np.int64).view(cls)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Position(found) if isinstance(found, np.integer) else found

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def tolist(self) -> Any:
        plain = np.asarray(self).tolist()
        return [*map(Position, plain)] if self.ndim == 1 and self.dtype.kind == "i" else plain

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def position(item: Any, names: Names, argument: str) -> Position:
    """Find one item, by the rule of :func:`positions`."""
    kind = type(item)
    if kind is Position and 0 <= item < len(names):
        return item  # type: ignore[no-any-return]
    if kind is int and 0 <= item < len(names) and names[item] == str(item):
        return Position(item)
    if kind is str and item in names:
        return Position(names.index(item))
    return Position(_resolve([item], names, argument, "is")[0])


def positions(items: Any, names: Names, argument: str) -> Positions:
    """Find each item of an array, a list or a Series. This is the one rule for labels.

    A :class:`Position` is a position, and any label that is not a number is a name. Plain numbers
    can be read as positions, or as the names that they spell. They are all read in one way, and
    are refused if both ways fit and disagree.

    >>> doses = ("1", "2", "3")
    >>> positions([3, 1], doses, "dose"), positions([0, 1], doses, "dose")
    (array([2, 0]), array([0, 1]))
    """
    plain = isinstance(items, np.ndarray) or is_labelled(items)
    array = np.asarray(items) if plain else np.array(items, dtype=object)
    if array.dtype.kind in "iuf":
        values, inverse = np.unique(array, return_inverse=True)
        ours = isinstance(items, Positions) and array.dtype.kind == "i"
        distinct = [*map(Position, values)] if ours else values.tolist()
    else:
        # pandas keeps a date a Timestamp, which is how its name was spelled.
        entries = np.asarray(items.astype(object)) if is_labelled(items) else array
        seen: dict[tuple[type, str], tuple[int, Any]] = {}
        found = [
            seen.setdefault((type(each), str(each)), (len(seen), each)) for each in entries.flat
        ]
        distinct = [each for _, each in seen.values()]
        inverse = np.array([at for at, _ in found], dtype=np.int64)
    places = np.array(_resolve(distinct, names, argument, "has"), dtype=np.int64)
    return Positions.of(places[inverse].reshape(array.shape))


def _resolve(items: list[Any], names: Names, argument: str, verb: str) -> list[int]:
    items = [each.item() if isinstance(each, (np.number, np.bool_)) else each for each in items]
    find = partial(named, names=names) if len(items) < 8 else _finder(names)
    by_name = [None if type(each) is Position else find(each) for each in items]
    by_place = [_place(each, len(names)) for each in items]
    numbers = [at for at, each in enumerate(items) if _is_number(each)]
    last = len(names) - 1
    for item, name, place in zip(items, by_name, by_place, strict=True):
        if name is None and place is None:
            if isinstance(item, str):
                raise InputError(
                    f'{argument} {verb} "{item}", but the names are {listing(names)}. '
                    "Give one of those."
                )
            raise InputError(
                f"{argument} {verb} {item!r}; give a name, or a position from 0 to {last}. "
                f"The names are {listing(names)}."
            )
    no_name = [items[at] for at in numbers if by_name[at] is None]
    no_place = [items[at] for at in numbers if by_place[at] is None]
    if no_name and no_place:
        raise InputError(
            f"{argument} has {no_place[0]!r}, which is a name, and {no_name[0]!r}, which is only a "
            f"position. Give names alone, from {listing(names)}, or positions from 0 to {last}."
        )
    for at in () if no_name or no_place else numbers:
        if (name := by_name[at]) != (place := by_place[at]):
            raise InputError(
                f"{argument} {verb} {items[at]!r}, which is ambiguous: as a label it is the one "
                f'named "{names[name or 0]}", and as a position the one named '
                f'"{names[place or 0]}". Give the name as a string, or decopt.Position({place}).'
            )
    first, second = (by_place, by_name) if no_name else (by_name, by_place)
    return [cast(int, two if one is None else one) for one, two in zip(first, second, strict=True)]


def _is_number(item: Any) -> bool:
    return not isinstance(item, (bool, Position)) and isinstance(item, (Real, Decimal))


def _place(item: Any, size: int) -> int | None:
    """Read an item as a position, if it can be one."""
    if (type(item) is Position or _is_number(item)) and 0 <= float(item) < size and item % 1 == 0:
        return int(item)
    return None


def named(label: Any, names: Names) -> int | None:
    """Find the name that a label spells, if any."""
    return next((names.index(each) for each in _spellings(label) if each in names), None)


def _finder(names: Names) -> Callable[[Any], int | None]:
    """Return :func:`named` for many labels, each found in constant time."""
    places = {name: at for at, name in enumerate(names)}
    return lambda label: next((places[it] for it in _spellings(label) if it in places), None)


def _spellings(label: Any) -> Iterator[str]:
    """List the names that a label may have been given. The numbers 2 and 2.0 are one label."""
    yield str(label)
    if _is_number(label) and math.isfinite(label):
        if label % 1 == 0:
            yield from (str(int(label)), f"{int(label)}.0")
        if float(label) == label:
            yield str(float(label))


def aligned(**columns: Any) -> list[Any]:
    """Put the rows of every Series or frame in the order of the first one's index.

    Other values come back as they are. Rows that cannot be paired by their labels are refused.
    """
    tables = [(name, table) for name, table in columns.items() if is_labelled(table)]
    for name, table in tables[1:]:
        first, index = tables[0][0], tables[0][1].index
        if table.index.equals(index):
            continue
        pairs = len(table) == len(index) and index.is_unique and table.index.is_unique
        if not pairs or (order := table.index.get_indexer(index)).min() < 0:
            raise InputError(
                f"{first} has the index {listing([*map(str, index[:9])], 5, len(index))}, but "
                f"{name} has {listing([*map(str, table.index[:9])], 5, len(table))}, so their rows "
                f"cannot be paired by label. Give both one index, or give {name}.to_numpy() to "
                "pair them in order."
            )
        columns[name] = table.iloc[order]
    return list(columns.values())


def along(table: Any, axis: str, names: Names, argument: str, what: str) -> Any:
    """Put a pandas object's "index" or "columns" in the order of the names that it spells.

    An object with pandas' default labels 0, 1, ... is taken in order, as is any other value.
    """
    given = labels(table, axis)
    if given is None:
        return table
    order = arrangement(list(given), names, argument, what, default_is_unlabelled=True)
    return table if order is None else table.take(order, axis=int(axis == "columns"))


def arrangement(
    keys: Sequence[Any], names: Names, argument: str, what: str, *, default_is_unlabelled: bool
) -> list[int] | None:
    """Return where each name stands among the keys, or ``None`` if they are no labels."""
    found = [*map(_finder(names), keys)]
    if None not in found and len(set(found)) == len(keys) == len(names):
        return cast(list[int], np.argsort(np.array(found)).tolist())
    if default_is_unlabelled and list(keys) == [*range(len(keys))]:
        return None
    raise InputError(
        f"{argument} is labelled {listing([*map(str, keys)])}, but the {what}s are "
        f"{listing(names)}. Give each of those once, or a plain list in their order."
    )


def listing(names: Names, most: int = 8, total: int | None = None) -> str:
    """Quote the first few names of ``total``, for a message."""
    shown = ", ".join(f'"{name}"' for name in names[:most])
    total = len(names) if total is None else total
    return shown if total <= most else f"{shown} and {total - most:,} more"
