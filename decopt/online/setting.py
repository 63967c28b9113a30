"""What agents and estimators read off a class, and off the arguments that they share."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from decopt.classes.adapter import decision_set, finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.distributions import Contextual
from decopt.core.arrays import Floats, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_number, is_sparse
from decopt.core.names import (
    Names,
    Position,
    as_names,
    is_keyed,
    is_labelled,
    listing,
    named,
    positions,
)
from decopt.online.values import labelled_rows


def decision_names_of(models: ModelClass) -> Names:
    """Name the decisions, and refuse a class whose policies are too many to list."""
    return models.decision_names or finite_table(models, "This").decision_names


def action_names_of(models: ModelClass) -> Names:
    """Name what an agent that sees the context picks from: actions, and not policies."""
    if models.contexts is None:
        return decision_names_of(models)
    return as_names(None, models.contexts.actions, "actions")


def contexts_of(models: ModelClass) -> Contextual:
    """Return the contexts of a class for which one was given."""
    if models.contexts is None:
        raise InputError(
            "A context was given, but this class has none. Leave it out, or build the class "
            "with FiniteClass.contextual."
        )
    return models.contexts


def means_at(models: ModelClass, context: object) -> Floats:
    """Return the (models, actions) mean rewards at one context of a contextual class."""
    contexts = contexts_of(models)
    return contexts.by_cell.means[:, contexts.columns_at(context)]


def as_floor(floor: Any, count: int) -> float:
    """Check the least probability of each of ``count`` decisions."""
    least = as_number(floor, "floor", high=1.0)
    if least * count > 1:
        raise InputError(
            f"floor is {floor:g}, and {count} decisions cannot each have that probability. Give "
            f"at most 1 / {count}."
        )
    return least


def floored(p: Floats, floor: float, available: Mask | None) -> Floats:
    """Mix in the uniform distribution, so that each available decision has at least ``floor``."""
    if not floor:
        return p
    marks = np.ones(len(p)) if available is None else available
    count = int(np.count_nonzero(marks))
    return (1 - count * as_floor(floor, count)) * p + floor * marks


def as_discount(discount: Any) -> float:
    """Check the factor by which each outcome shrinks the weight of those before it."""
    return as_number(discount, "discount", low=0.5, high=1.0)


def as_available(available: Any, names: Names) -> Mask | None:
    """Mark the decisions that may be played. ``None`` stands for all."""
    wanted = f"give a list of names, or True or False for each of the {len(names)} decisions"
    if isinstance(available, str) or not bool(np.iterable(available)) or not names:
        remedy = wanted if names else "this agent's policies have no names, so leave it out"
        raise InputError(f"available is {available!r:.60}; {remedy}.")
    keyed = is_keyed(available)
    items = [item for _, item in available.items()] if keyed else list(available)
    keys = list(available.keys()) if keyed else []
    places = [named(key, names) for key in keys]
    # pandas' default index is no labelling, unless it spells every name.
    labelled = isinstance(available, Mapping) or keys != [*range(len(keys))]
    booleans = all(isinstance(item, (bool, np.bool_)) for item in items)
    binary = all(
        type(item) is not Position and isinstance(item, (Real, np.bool_)) and item in (0, 1)
        for item in items
    )
    spelled = keyed and None not in places and (labelled or (booleans and len(keys) == len(names)))
    mask = np.zeros(len(names), dtype=bool)
    if binary and spelled:
        if is_labelled(available) and not booleans and not isinstance(keys[0], str):
            raise InputError(f"available has 0 and 1, which may be marks or labels; {wanted}.")
        mask[np.array(places, dtype=np.int64)] = items
    elif isinstance(available, Mapping) or (booleans and labelled):
        raise InputError(
            f"available is labelled {listing([*map(str, keys)])}; give True or False under names "
            f"from {listing(names)}."
        )
    elif not booleans:
        if binary and len(items) == len(names) > 1:
            raise InputError(f"available has 0 and 1, which may be marks or positions; {wanted}.")
        mask[positions(items, names, "available")] = True
    elif len(items) == len(names):
        mask[:] = items
    elif items:
        raise InputError(f"available has {len(items)} booleans; {wanted}.")
    if not mask.any():
        raise InputError("available leaves no decision to play; give at least one.")
    return None if mask.all() else frozen(mask)


def as_rows(values: Any, argument: str, count: int | None = None) -> list[Any]:
    """List the rounds of one column of a log."""
    rows: list[Any]
    if is_sparse(values):
        from scipy import sparse

        table = sparse.csr_array(values)
        rows = [table[row : row + 1] for row in range(table.shape[0])]
    elif is_labelled(values) and values.ndim == 2:
        rows = labelled_rows(values)
    elif isinstance(values, (str, Mapping, set)) or not np.iterable(values):
        raise InputError(f"{argument} is {values!r:.60}; give a list with one entry a round.")
    else:
        plain = (np.number, np.bool_, np.str_)
        rows = [row.item() if isinstance(row, plain) else row for row in values]
    if count not in (None, len(rows)):
        raise InputError(
            f"{argument} has {len(rows):,} rows for {count:,} decisions; give one each."
        )
    return rows


def enlarged(models: Any, names: Names, new: Any) -> Any:
    """Return what to build an agent on, once decisions are added to ``models``."""
    if not (old := decision_set(models)).has_models:
        added = [new] if isinstance(new, str) or not np.iterable(new) else list(new)
        return list(as_names([*names, *added], len(names) + len(added), "The list of decisions"))
    if type(new) is not type(models):
        raise InputError(
            f"new is {new!r:.40}, but the agent must know what its class says of a new decision. "
            f"Give the {old.label} with the new decisions at its end."
        )
    count, larger = len(old.decision_names), decision_set(new)
    before, after = description(old), description(larger)
    same = before is None if after is None else np.array_equal(before, after[:count])
    if not (same and tuple(larger.decision_names[:count]) == tuple(old.decision_names)):
        raise InputError(
            f"new does not begin with the decisions {listing(old.decision_names)} as they were. "
            "Keep their names, order and numbers, and put the new ones at the end."
        )
    return new


def description(models: ModelClass) -> Any:
    """Return one row for each decision, of what a class says of it."""
    if models.is_finite:
        return finite_table(models, "add_decisions").means.T
    return models.feedback.features
