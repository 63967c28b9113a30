"""A model class as names, numbers and arrays, and the way back."""

from typing import Any

from decopt.classes.convex.hull import ConvexHull
from decopt.classes.finite import forms as finite
from decopt.classes.finite.table import MemberTable
from decopt.classes.linear import forms
from decopt.classes.mdp import forms as mdps
from decopt.core.errors import InputError
from decopt.store.fields import Fields
from decopt.store.form import Saved

#: Every form, by its kind. A subclass stands before its base.
FORMS = {
    form.kind: form
    for form in (
        mdps.POLICY_TABLE,
        mdps.CLASS,
        mdps.ONE,
        finite.FINITE,
        finite.GAME,
        finite.HULL,
        forms.LINEAR,
        forms.POLYTOPE,
    )
}


def can_rebuild(models: Any) -> bool:
    """Tell whether the saved form is all of a class: neither its type nor its noise is a user's."""
    if isinstance(models, ConvexHull) and not can_rebuild(models.members):
        return False
    known = any(type(models) is form.type for form in FORMS.values())
    return known and not (
        isinstance(models, MemberTable) and finite.has_own_noise(models.distributions)
    )


def class_to_dict(models: Any) -> Saved:
    """Return a class's saved form, which ``storage.write_json`` takes."""
    for form in FORMS.values():
        if isinstance(models, form.type):
            return {"kind": form.kind, **form.write(models)}
    raise InputError(f"A {type(models).__name__} has no saved form.")


def class_from_dict(saved: Any) -> Any:
    """Rebuild a class from its saved form, or raise an ``InputError`` that names the damage."""
    fields = Fields(saved, "The class")
    models = read_class(fields)
    fields.refuse_unread()
    return models


def read_class(fields: Fields) -> Any:
    """Rebuild a class that is part of a larger record. One that names no kind is finite."""
    kind = fields.choice("kind", [*FORMS]) if fields.has("kind") else "finite"
    return FORMS[kind].read(fields)
