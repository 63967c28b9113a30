"""The format of model classes, and the parts that the claims on several kinds of class share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from decopt.checking.proving import Claim
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.policy_table import PolicyTable
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.arrays import Floats
from decopt.core.display import DIVERGENCES
from decopt.core.errors import InputError
from decopt.core.inputs import as_vector, check_size
from decopt.core.names import Names, as_names, position
from decopt.core.references import Mixture, Randomized, ReferenceLike, is_member
from decopt.core.results import DecResult
from decopt.noise.tabulated import divergence_rows, probability_rows
from decopt.store.claims import read_bracket, write_bracket
from decopt.store.fields import Fields
from decopt.store.form import Format, Saved

#: The most models x decisions in a claim. As text that is some hundreds of megabytes.
MAX_CELLS = 10**7

_REFERENCES = ("member", "outside", "mixture", "randomized")


class _ClassFormat(Format):
    def to_document(self, thing: Any) -> Saved:
        form = self.find(thing)
        if not (self.holds_whole(thing) or (form and form.asks and form.type is type(thing))):
            raise InputError(
                f"This {type(thing).__name__} has code of your own, as its type or its noise, "
                "which no file can hold. Save a result that was computed on it."
            )
        return self.record(thing)

    def from_document(self, fields: Fields) -> Any:
        fields.count("version")
        return _read_all(fields)


CLASSES = _ClassFormat("decopt-class", "kind", default="finite")


def class_from_dict(saved: Any) -> Any:
    """Rebuild a class from its record, or raise an ``InputError`` that names the damage."""
    return _read_all(Fields(saved, "The class"))


def _read_all(fields: Fields) -> Any:
    models = CLASSES.read(fields)
    fields.refuse_unread()
    return models


def has_rules(result: DecResult) -> bool:
    """Tell whether a step was solved with penalties, a floor, or only some decisions."""
    return result.penalties is not None or result.available is not None or bool(result.floor)


def write_setting(result: DecResult) -> Claim:
    """Return the keys that the DEC of every class has."""
    if has_rules(result):
        raise InputError(
            "result was solved with penalties, available or floor, which only a finite class's "
            "certificate can hold. Solve without those."
        )
    return {
        "reference": write_reference(result.reference, result.models),
        **write_bracket(result),
        "gamma": result.gamma,
        "divergence": result.divergence,
        "p": result.p,
        "prior": result.prior,
        **({"hardest": True, "estimate": result.estimate} if result.hardest else {}),
    }


def read_setting(fields: Fields, decisions: int, witnesses: int | None) -> dict[str, Any]:
    """Return those keys, but for the reference, as arguments of a result."""
    return {
        **read_bracket(fields),
        "gamma": fields.number("gamma"),
        "divergence": fields.choice("divergence", [*DIVERGENCES]),
        "p": fields.numbers("p", decisions),
        "prior": fields.numbers("prior", witnesses),
    }


def certificate_of(result: DecResult, *names: str) -> Mapping[str, Floats]:
    """Return the witnesses of a DEC, which must include these."""
    certificate = result.certificate or {}
    if result.upper == math.inf or result.lower == -math.inf or not certificate.keys() >= {*names}:
        raise InputError(
            "result has an end that is infinite or has no witness, so it is not a certificate."
        )
    return certificate


def read_dec(fields: Fields, models: Any, **parts: Any) -> DecResult:
    """Return the DEC of a convex class, given its reference, witness and certificate."""
    names = models.decision_names
    setting = read_setting(fields, len(names), len(parts["witness"]))
    return DecResult(
        **setting, **parts, decisions=names, models=models, model_names=models.member_names
    )


def is_dec_of(class_type: type) -> Callable[[Any], bool]:
    """Return the test for a plain DEC of this type of class."""
    return lambda result: type(result) is DecResult and isinstance(result.models, class_type)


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
    saved = CLASSES.record(models)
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
    if not isinstance(models := CLASSES.read(fields.part("class")), types):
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
        return {"outside": CLASSES.forms["tabular-mdp"].write(reference)}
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
        model = CLASSES.forms["tabular-mdp"].read(fields.part("outside"))
    else:
        model = fields.numbers("outside", *[None] * len(models.distributions.reference_layout))
    models.model(model)
    return model


def _has_episodes(models: Any) -> bool:
    return isinstance(models, (MDPClass, PolicyTable))
