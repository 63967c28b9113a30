"""The saved form of the offset DEC of a finite class."""

from typing import Any

from decopt.checking import game
from decopt.checking.proving import Claim
from decopt.claims import kind
from decopt.display import DIVERGENCES
from decopt.errors import InputError
from decopt.fields import Fields
from decopt.results import DecResult


def write_setting(result: DecResult) -> Claim:
    """Return the keys that the DEC of every class has."""
    if result.penalties is not None or result.available is not None or result.floor:
        raise InputError(
            "result was solved with penalties, available or floor, so its bracket is not the "
            "DEC's. Solve without those to get a certificate."
        )
    return {
        "reference": kind.write_reference(result.reference, result.models),
        **kind.write_bracket(result),
        "gamma": result.gamma,
        "divergence": result.divergence,
        "p": result.p,
        "prior": result.prior,
    }


def read_setting(fields: Fields, decisions: int, witnesses: int | None) -> dict[str, Any]:
    """Return those keys, but for the reference, as arguments of a result."""
    return {
        **kind.read_bracket(fields),
        "gamma": fields.number("gamma"),
        "divergence": fields.choice("divergence", [*DIVERGENCES]),
        "p": fields.numbers("p", decisions),
        "prior": fields.numbers("prior", witnesses),
    }


def _write(result: DecResult) -> Claim:
    models, setting = result.models, write_setting(result)
    references = [setting["reference"]]
    if result.responses is not None:
        references = [{"member": member} for member in range(len(models.model_names))]
    return {
        "class": kind.write_table(models, result.divergence, references),
        **setting,
        **kind.write_policies(models, result.policies),
        "active": None if result.active is None else result.active.tolist(),
        "responses": result.responses,
    }


def _read(fields: Fields) -> DecResult:
    models = kind.read_table(fields)
    count, (policies, names) = len(models.model_names), kind.read_policies(fields, models)
    return DecResult(
        **read_setting(fields, len(names), count),
        reference=kind.read_reference(fields.part("reference"), models),
        active=fields.mask("active", count) if fields.has("active") else None,
        responses=fields.numbers("responses", count, len(names))
        if fields.has("responses")
        else None,
        policies=policies,
        decisions=names,
        models=models,
        model_names=models.model_names,
    )


FINITE = kind.Kind(
    "dec",
    lambda result: type(result) is DecResult and kind.is_table(result.models),
    _write,
    _read,
    game.state,
    game.check,
)
