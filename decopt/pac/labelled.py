"""Reading contexts, actions and policies that come by name or by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from decopt.arrays import Ints, frozen
from decopt.errors import InputError
from decopt.inputs import as_indices, as_shaped, refuse_where
from decopt.names import Names, listing


def own_labels(table: Any, axis: str) -> list[Any] | None:
    """Return a pandas object's labels along an axis, unless they only count 0, 1, 2, ..."""
    found = list(getattr(table, axis, ())) if hasattr(table, "iloc") else []
    return None if found == [*range(len(found))] else found


def as_positions(
    values: Any, argument: str, layout: Sequence[str], what: str, names: Names
) -> Ints:
    """Copy an array of items given by name (strings) or by position (numbers).

    In a pandas object, numbers that all spell names are names: a table read from a file cannot
    tell the dose 10 from the name "10".
    """
    array = as_shaped(values, argument, layout)
    numeric = array.dtype.kind in "iufb"
    if numeric and not hasattr(values, "iloc"):
        return as_indices(array, argument, layout, len(names), what)
    lookup = {name: at for at, name in enumerate(names)}
    distinct, codes = np.unique(array if numeric else array.astype(str), return_inverse=True)
    spelled = [str(item) for item in distinct.tolist()]
    found = np.array(
        [lookup.get(text, lookup.get(text.removesuffix(".0"), -1)) for text in spelled]
    )
    if found.min() < 0 and numeric and found.max() < 0:
        return as_indices(array, argument, layout, len(names), what)
    positions = found[codes].reshape(array.shape).astype(np.int64)
    remedy = f"the {what}s are {listing(names)}. Give one of those."
    refuse_where(positions < 0, array, argument, remedy)
    return frozen(positions)


def by_label(table: Any, argument: str, axis: str, what: str, names: Names) -> Any:
    """Put a labelled pandas axis in the order of ``names``. Anything else is left as it is."""
    if not hasattr(table, "iloc"):
        return table
    given = [str(label) for label in getattr(table, axis)]
    if sorted(given) == sorted(names):
        at = {label: position for position, label in enumerate(given)}
        return table.take([at[name] for name in names], axis=int(axis == "columns"))
    if own_labels(table, axis) is None:
        return table
    raise InputError(
        f"{argument} is labelled {listing(given)}, but the {what}s are {listing(names)}. Give "
        "each of those once, or a plain array in their order."
    )
