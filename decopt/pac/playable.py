"""The actions that may be sampled, and whether they can tell the policies apart."""

from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_shaped
from decopt.core.names import Names, along
from decopt.pac.labelled import as_samples, is_vector, listed
from decopt.pac.programs.contrasts import Span
from decopt.pac.sums import feature_differences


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
