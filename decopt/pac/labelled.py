"""Reading contexts, actions and policies that come by name or by position."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints, frozen
from decopt.errors import InputError, warn
from decopt.inputs import as_indices, as_shaped, refuse_where
from decopt.names import Names, is_labelled, labels, listing


class Positions(np.ndarray[Any, Any]):
    """Positions that decopt drew itself, so that they cannot have been meant as names."""


def own_labels(table: Any, axis: str) -> list[Any] | None:
    """Return a pandas object's labels along an axis, unless they only count 0, 1, 2, ..."""
    found = [] if (given := labels(table, axis)) is None else list(given)
    return None if found == [*range(len(found))] else found


def as_positions(
    values: Any, argument: str, layout: Sequence[str], what: str, names: Names
) -> Ints:
    """Copy an array of items given by name (strings) or by position (numbers).

    In a pandas object, numbers that all spell names are names: a table read from a file cannot
    tell the dose 10 from the name "10".
    """
    array = as_shaped(values, argument, layout)
    if is_labelled(values) and (readings := _two_readings(array, argument, what, names)):
        warn(f"{readings} In a frame they are read as names. Give strings to say so.")
    return _positions(array, is_labelled(values), argument, layout, what, names)


def as_samples(values: Any, argument: str, what: str, names: Names) -> Ints:
    """Read each sample's context or action. One sample may stand for a list of one.

    Positions often come back as a frame's column, so there a number with two readings is refused.
    """
    layout, in_frame = ("samples",), is_labelled(values)
    array = as_shaped(listed(values), argument, layout)
    if type(values) is not Positions and (readings := _two_readings(array, argument, what, names)):
        if in_frame:
            raise InputError(
                f"{readings} Give .to_numpy() for positions, or .astype(str) for names."
            )
        warn(f"{readings} They are read as positions. Give strings for names.")
    return _positions(array, in_frame, argument, layout, what, names)


def listed(values: Any) -> Any:
    """Let one sample stand for a list of one."""
    return [values] if np.isscalar(values) else values


def is_vector(values: Any) -> bool:
    """Tell a vector from a table, even a ragged one."""
    nested = isinstance(values, (list, tuple))
    return all(map(np.isscalar, values)) if nested else np.ndim(values) == 1


def in_order(table: Any, axis: str, names: Names) -> Any:
    """Put a pandas axis in the order of ``names``, if those are its labels."""
    given = [str(label) for label in own_labels(table, axis) or ()]
    same = sorted(given) == sorted(names)
    return by_label(table, "table", axis, "item", names) if same else table


def _two_readings(array: Any, argument: str, what: str, names: Names) -> str | None:
    """Describe numbers that are all valid as positions and as names, and differ between the two."""
    if array.dtype.kind not in "iuf" or not 0 <= array.min() <= array.max() < len(names):
        return None
    if str(int(array.flat[0])) not in names:
        return None
    known, numbers = set(names), np.flatnonzero(np.bincount(array.ravel().astype(np.int64)))
    differing = [number for number in numbers.tolist() if names[number] != str(number)]
    if not differing or not known.issuperset(map(str, differing)):
        return None
    return (
        f'In {argument}, {differing[0]} could be the {what} named "{differing[0]}", or the one at '
        f'that position, "{names[differing[0]]}".'
    )


def _positions(
    array: Any, in_frame: bool, argument: str, layout: Sequence[str], what: str, names: Names
) -> Ints:
    numeric = array.dtype.kind in "iufb"
    if numeric and not in_frame:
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
    if not is_labelled(table):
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


def names_chances(heading: object) -> bool:
    """Tell whether a column's heading says that it holds the contexts' probabilities."""
    return str(heading).lower() in ("probability", "probabilities")


def context_labels(probabilities: Any, rewards: Any, policies: Any) -> list[Any] | None:
    """Find the contexts' names among a problem's arguments."""
    keys = list(probabilities) if isinstance(probabilities, Mapping) else None
    named = own_labels(rewards, "index") or keys or own_labels(probabilities, "index")
    return named or own_labels(policies, "columns")


def unknown_rewards(probabilities: Any, action_names: Any) -> tuple[Floats, Any]:
    """Return a table of zeros, and the actions' names."""
    named = isinstance(action_names, Iterable) and not isinstance(action_names, str)
    if probabilities is None or not named:
        raise InputError(
            "rewards is None, so it cannot say how many contexts and actions there are. Give "
            "context_probabilities, and a list of action_names."
        )
    names = list(action_names)
    given = [*probabilities.values()] if isinstance(probabilities, Mapping) else probabilities
    contexts = len(as_shaped(given, "context_probabilities", ("contexts",)))
    return np.zeros((contexts, len(names))), names
