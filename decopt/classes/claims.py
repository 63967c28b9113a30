"""What a kind of claim declares, and the parts of a saved form that several kinds share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from decopt.checking.proving import Claim, Statement
from decopt.classes.finite.forms import divergence_rows, probability_rows
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.forms import class_to_dict, read_class
from decopt.classes.mdp import forms
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.errors import InputError
from decopt.core.inputs import as_vector, check_size
from decopt.core.names import Names, as_names, position
from decopt.core.references import Mixture, Randomized, ReferenceLike, is_member
from decopt.core.results import Result
from decopt.store.fields import Fields

#: The most models x decisions in a claim. As text that is some hundreds of megabytes.
MAX_CELLS = 10**7

_REFERENCES = ("member", "outside", "mixture", "randomized")


class Kind(NamedTuple):
    """One kind of claim. ``state`` and ``check`` come from its module in ``checking``.

    Once released, a kind keeps its meaning. It may gain optional keys, as a reader refuses a key
    that it does not know.
    """

    #: The file's "claim".
    name: str
    #: Whether a result is of this kind.
    takes: Callable[[Any], bool]
    #: A result as names, numbers and arrays; and the result again, with no digit changed.
    write: Callable[[Any], Claim]
    read: Callable[[Fields], Result]
    state: Callable[[Claim], Statement]
    #: Says what it checked, or raises ``Rejection``.
    check: Callable[[Claim], str]
    #: Whether the claim leaves out an end that rests on a search.
    checks_one_end: bool = False


def write_bracket(result: Result) -> Claim:
    """Return the keys that every claim has."""
    ends = {"value": result.value, "lower": result.lower, "upper": result.upper}
    return {**ends, "converged": bool(result.converged), "notes": list(result.notes)}


def read_bracket(fields: Fields) -> dict[str, Any]:
    """Return those keys as arguments of a result, which may then hold a false claim."""
    ends = {name: fields.number(name, infinite=True) for name in ("value", "lower", "upper")}
    notes = tuple(fields.list_of("notes", str))
    return {**ends, "converged": fields.typed("converged", bool), "notes": notes, "admitted": True}


def is_table(models: Any) -> bool:
    """Tell whether ``checking.classes.table_of`` takes a class."""
    return isinstance(models, (FiniteClass, MDPClass))


def write_table(
    models: Any,
    divergence: str,
    references: Sequence[Claim],
    *,
    reverse: bool = False,
    mixed: bool = False,
) -> Claim:
    """Return a finite class's saved form, for a claim that uses these saved references.

    For a user's own noise, that has ``D(member, reference)`` or else the ``reverse``, and
    the chance of each outcome if a reference or, with ``mixed``, a model is a mixture.
    """
    sizes = len(models.model_names), len(models.decision_names)
    check_size(sizes, "A certificate's class", MAX_CELLS)
    saved = class_to_dict(models)
    if saved.get("noise") != "own" or divergence == "squared" or saved["tables"]:
        return saved
    means, centers, mixes = saved["means"], [], mixed
    for ((kind, given),) in (reference.items() for reference in references):
        rows = (
            given[None] if kind == "outside" else means[[given] if kind == "member" else given > 0]
        )
        mixes |= kind == "mixture" and len(rows) > 1
        centers += [] if kind == "mixture" and len(rows) > 1 else list(rows)
    if mixes:
        saved["tables"]["probabilities"] = probability_rows(
            models.noise, np.array([*means, *centers])
        )
    if centers and not mixed:
        pairs = np.array(centers)[:, None], means
        pairs = pairs if reverse else pairs[::-1]
        saved["tables"][divergence] = divergence_rows(models.noise, divergence, *pairs)
    return saved


def read_class_of(fields: Fields, *types: type) -> Any:
    """Rebuild a claim's class, which must be of one of these types."""
    if not isinstance(models := read_class(fields.part("class")), types):
        raise InputError(f"class is a {type(models).__name__}; give a {types[0].__name__}.")
    return models


def read_table(fields: Fields) -> Any:
    """Rebuild a claim's finite class."""
    return read_class_of(fields, FiniteClass, MDPClass)


def write_policies(models: Any, policies: Any = None) -> Claim:
    """Say which policies a claim's weights refer to, where its class of MDPs lists none."""
    if isinstance(models, MDPClass) and not models.lists_policies:
        return {"policies": models.policies if policies is None else policies}
    return {}


def read_policies(fields: Fields, models: Any) -> tuple[Any, Names]:
    """Return the policies that a claim's weights refer to, if any, and the decisions' names."""
    if isinstance(models, MDPClass) and not models.lists_policies:
        policies = fields.positions("policies", models.shape[2], None, *models.shape[:2])
        return policies, as_names(None, len(policies), "policies")
    table = models.finite()
    return (table.distributions.policies if _has_episodes(table) else None), table.decision_names


def read_own_policies(fields: Fields, models: Any) -> Names:
    """Do the same for a claim whose weights refer to the class's own decisions."""
    policies, names = read_policies(fields, models)
    if isinstance(models, MDPClass) and not np.array_equal(policies, np.asarray(models.policies)):
        raise InputError("policies is not the class's list of its distinct policies.")
    return names


def write_reference(reference: ReferenceLike, models: Any) -> Claim:
    """Return a reference as an object with one key."""
    if is_member(reference):
        return {"member": position(reference, models.member_names, "reference")}
    if isinstance(reference, (Mixture, Randomized)):
        return {"mixture" if isinstance(reference, Mixture) else "randomized": reference.weights}
    if isinstance(reference, TabularMDP):
        return {"outside": forms.ONE.write(reference)}
    if np.asarray(reference, dtype=object).ndim < 2:
        reference = as_vector(reference, "reference", "decision", models.decision_names)
    return {"outside": np.asarray(reference, dtype=float)}


def read_reference(fields: Fields, models: Any) -> ReferenceLike:
    """Read a reference of a finite class, with every check that a user's own gets."""
    kinds, count = [*filter(fields.has, _REFERENCES)], len(models.model_names)
    if len(kinds) != 1:
        raise InputError(f'reference has {len(kinds)} keys; give one, such as "member".')
    if kinds == ["member"]:
        return models.model_names[fields.count("member", low=0, high=count - 1)]
    if kinds != ["outside"]:
        kind = Mixture if kinds == ["mixture"] else Randomized
        return kind.owning(fields.chances(kinds[0], count))
    if _has_episodes(models):
        model = forms.ONE.read(fields.part("outside"))
    else:
        model = fields.numbers("outside", *[None] * len(models.distributions.reference_layout))
    models.model(model)
    return model


def _has_episodes(models: Any) -> bool:
    return isinstance(models, (MDPClass, forms.POLICY_TABLE.type))
