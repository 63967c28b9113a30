"""The checks of what a step adds to its program: masks, penalties and a floor."""

import math
from typing import Any

import numpy as np

from decopt.arrays import EPS, Floats, Mask, frozen
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_number, as_shaped, refuse_where
from decopt.models.protocol import Declared, Finite
from decopt.names import Names
from decopt.programs.protocol import Adjustable, Rules, Step


def as_kept(models: Declared, kept: Any, active: Any) -> Mask:
    """Check the mask of members, which was given under one of its two names."""
    if kept is not None and active is not None:
        raise InputError("kept and active are two names for one mask. Give kept alone.")
    argument, mask = ("active", active) if kept is None else ("kept", kept)
    return as_mask(mask, argument, "model", len(_members(models, argument)))


def _members(models: Declared, argument: str) -> Names:
    """Return the members' names, for an argument that has one entry for each."""
    if not (isinstance(models, Finite) and (models.can_mask or argument == "penalties")):
        verb = "prices" if argument == "penalties" else "masks"
        raise InputError(f"{argument} {verb} members, and a {models.label} cannot. Leave it out.")
    return models.model_names


def as_mask(values: Any, argument: str, what: str, count: int) -> Mask:
    """Copy one boolean for each of ``count`` items, of which one at least is true."""
    mask = as_shaped(values, argument, (f"{what}s",))
    if mask.dtype != bool or len(mask) != count:
        raise InputError(
            f"{argument} has {len(mask)} entries of type {mask.dtype}; give True or False for "
            f"each of the {count} {what}s."
        )
    if not mask.any():
        raise InputError(f"{argument} is False for every {what}; keep at least one.")
    return frozen(np.array(mask))


def as_rules(
    models: Declared, active: Mask | None, penalties: Any, available: Any, floor: Any
) -> tuple[Rules | None, Mask | None]:
    """Return the rules, unless they change nothing, and the members that may still be used."""
    count = len(models.decision_names)
    if penalties is not None:
        penalties, active = _penalties(models, penalties, active)
    if available is not None:
        available = as_mask(available, "available", "decision", total := count)
        if (count := int(np.count_nonzero(available))) == total:
            available = None
    if (floor := as_number(floor, "floor")) * count > 1 + EPS:
        raise InputError(
            f"floor is {floor:g}, which adds up to more than 1 over {count:,} decisions. Give at "
            f"most 1/{count}."
        )
    changes = penalties is not None or available is not None or floor
    return Rules(penalties, available, floor) if changes else None, active


def under(rules: Rules, program: Step, models: Declared) -> Step:
    """Put a class's program under the rules, or say that it takes none."""
    if isinstance(program, Adjustable):
        return program.under(rules)
    given = "penalties" if rules.penalties is not None else "floor" if rules.floor else "available"
    raise InputError(
        f"{given} was given, but the program of this {models.label} cannot take it. Leave it out, "
        "or list the models and the decisions in a finite class."
    )


def _penalties(models: Declared, given: Any, active: Mask | None) -> tuple[Floats, Mask | None]:
    """Check the penalties, and turn the infinite ones into a mask."""
    names = _members(models, "penalties")
    array = given if type(given) is np.ndarray else as_shaped(given, "penalties", ("models",))
    if array.shape != (len(names),) or array.dtype.kind not in "fiu":
        raise InputError(
            f"penalties has shape {array.shape} and type {array.dtype}; give a number for each of "
            f"the {len(names)} models."
        )
    penalties = array.astype(float)
    least, most = penalties.item(penalties.argmin()), penalties.item(penalties.argmax())
    if not 0 <= least <= most <= MAX_MAGNITUDE:
        kept = penalties < math.inf
        valid = (penalties >= 0) & ((penalties <= MAX_MAGNITUDE) | ~kept)
        remedy = f"a penalty is from 0 to {MAX_MAGNITUDE:g}, or infinite."
        refuse_where(~valid, penalties, "penalties", remedy, [("model", names)])
        if not kept.all():
            _members(models, "kept")
            active = frozen(kept if active is None else kept & active)
            if not active.any():
                raise InputError("penalties leaves no model; make one at least finite.")
            penalties[~kept] = 0.0
    return frozen(penalties), active
