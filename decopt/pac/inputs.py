"""Reading a problem's arguments: items by name or by position, and what may be sampled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_indices, as_shaped, refuse_where
from decopt.core.names import Names, Positions, along, is_labelled, labels, named, positions
from decopt.pac.programs.contrasts import Span, feature_differences


def own_labels(table: Any, axis: str) -> list[Any] | None:
    """Return a pandas object's labels along an axis, unless they only count 0, 1, 2, ..."""
    found = [] if (given := labels(table, axis)) is None else list(given)
    return None if found == [*range(len(found))] else found


def as_positions(
    values: Any, argument: str, layout: Sequence[str], what: str, names: Names
) -> Ints:
    """Check an array's shape, and find its items by the rule of ``core.names.positions``."""
    array = as_shaped(values, argument, layout)
    rows = values if isinstance(values, (list, tuple)) else [values]
    if all(isinstance(row, Positions) for row in rows):
        return Positions.of(as_indices(array, argument, layout, len(names), what))
    if array.dtype == bool and not {"False", "True"} & {*names}:
        values = array.astype(np.int64)
    return frozen(positions(values, names, argument))


def as_samples(values: Any, argument: str, what: str, names: Names) -> Ints:
    """Read each sample's context or action. One sample may stand for a list of one."""
    return np.asarray(as_positions(listed(values), argument, ("samples",), what, names))


def counts_of(cells: Ints, shape: tuple[int, ...], weights: Floats | None = None) -> Floats:
    """Count samples in a (contexts, actions) table. A cell is ``context * actions + action``."""
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(float)


def as_chances(values: Any, argument: str) -> Floats:
    """Check the chance that each logged sample's action had."""
    chances = as_floats(values, argument, ("samples",))
    remedy = "give the chance that the sample's action had, from 1e-12 to 1."
    refuse_where((chances < 1e-12) | (chances > 1), chances, argument, remedy)
    return chances


def listed(values: Any) -> Any:
    """Let one sample stand for a list of one."""
    return [values] if np.isscalar(values) else values


def is_categorical(values: Any, names: Names) -> bool:
    """Tell whether a Series has just these names as its categories, as in a learner's log."""
    categorical = is_labelled(values) and values.ndim == 1 and values.dtype.name == "category"
    return categorical and [*values.cat.categories] == [*names]


def is_vector(values: Any) -> bool:
    """Tell a vector from a table, even a ragged one."""
    nested = isinstance(values, (list, tuple))
    return all(map(np.isscalar, values)) if nested else np.ndim(values) == 1


def along_unless_renamed(table: Any, axis: str, names: Names, argument: str, what: str) -> Any:
    """Order a pandas axis by the names, unless they replace every one of its labels."""
    given = labels(table, axis)
    renamed = given is None or all(named(label, names) is None for label in given)
    return table if renamed else along(table, axis, names, argument, what)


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


def as_playable(given: Any, context_names: Names, action_names: Names) -> Mask:
    """Read which (context, action) pairs may be sampled."""
    shape = (len(context_names), len(action_names))
    given = listed(given)
    layout = ("actions",) if is_vector(given) else ("contexts", "actions")
    if as_shaped(given, "playable", layout).dtype == bool:
        axes = ("index", "columns")[: len(layout)]
        for axis, what, names in zip(
            axes, layout, (context_names, action_names)[-len(layout) :], strict=True
        ):
            given = along(given, axis, names, "playable", what[:-1])
        marks = np.asarray(given)
    elif len(layout) == 1:
        marks = np.isin(np.arange(shape[1]), as_samples(given, "playable", "action", action_names))
    else:
        raise InputError("playable is a table, so give True or False in each cell.")
    if marks.shape != shape[-marks.ndim :]:
        raise InputError(f"playable has shape {marks.shape}; give {shape[1:]} or {shape}.")
    mask = np.broadcast_to(marks, shape).copy()
    if not (some := mask.any(axis=1)).all():
        raise InputError(
            f'playable leaves no action in context "{context_names[int(some.argmin())]}". '
            "Allow at least one."
        )
    return frozen(mask)


def check_estimable(
    playable: Mask, chances: Floats, features: Floats | None, policies: Ints | None, names: Names
) -> None:
    """Refuse policies that the playable actions cannot tell apart."""
    possible = chances > 0
    if playable[possible].all():
        return
    if policies is None:
        raise InputError(
            "playable leaves out actions that an oracle's policies may play, and nothing "
            "would measure those. Give policies as a table, or leave playable out."
        )
    contexts = np.arange(len(chances))
    if features is None:
        varies = possible & (policies != policies[0]).any(axis=0)
        unknown = (varies & ~playable[contexts, policies]).any(axis=1)
        reason = "It plays an action that is never sampled. Give features, or"
    else:
        differences = feature_differences(chances, features, policies, policies[0])
        unknown = Span.of(features[playable & possible[:, None]]).misses(differences)
        reason = f'Its difference from "{names[0]}" is outside their span. So'
    if unknown.any():
        raise InputError(
            f"The playable actions cannot measure the policy "
            f'"{names[int(unknown.argmax())]}". {reason} make more actions '
            "playable, or drop the policy."
        )
