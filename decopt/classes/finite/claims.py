"""The saved form of the offset DEC of a finite class, and of a step under rules."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from decopt.checking import game, step
from decopt.checking.proving import Claim
from decopt.classes import claims
from decopt.core.display import DIVERGENCES
from decopt.core.errors import InputError
from decopt.core.results import DecResult
from decopt.store.fields import Fields


def _has_rules(result: DecResult) -> bool:
    return result.penalties is not None or result.available is not None or bool(result.floor)


def write_setting(result: DecResult) -> Claim:
    """Return the keys that the DEC of every class has."""
    if _has_rules(result):
        raise InputError(
            "result was solved with penalties, available or floor, which only a finite class's "
            "certificate can hold. Solve without those."
        )
    return {
        "reference": claims.write_reference(result.reference, result.models),
        **claims.write_bracket(result),
        "gamma": result.gamma,
        "divergence": result.divergence,
        "p": result.p,
        "prior": result.prior,
    }


def read_setting(fields: Fields, decisions: int, witnesses: int | None) -> dict[str, Any]:
    """Return those keys, but for the reference, as arguments of a result."""
    return {
        **claims.read_bracket(fields),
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
        "class": claims.write_table(models, result.divergence, references),
        **setting,
        **claims.write_policies(models, result.policies),
        "active": None if result.kept is None else result.kept.tolist(),
        "responses": result.responses,
    }


def _read(fields: Fields) -> DecResult:
    models = claims.read_table(fields)
    count, (policies, names) = len(models.model_names), claims.read_policies(fields, models)
    return DecResult(
        **read_setting(fields, len(names), count),
        reference=claims.read_reference(fields.part("reference"), models),
        kept=fields.mask("active", count) if fields.has("active") else None,
        responses=fields.numbers("responses", count, len(names))
        if fields.has("responses")
        else None,
        policies=policies,
        decisions=names,
        models=models,
        model_names=models.model_names,
    )


def _write_step(result: DecResult) -> Claim:
    available = np.ones(len(result.p), bool) if result.available is None else result.available
    penalties = np.zeros(len(result.prior)) if result.penalties is None else result.penalties
    plain = _write(replace(result, penalties=None, available=None, floor=0.0, responses=None))
    return {**plain, "penalties": penalties, "available": available.tolist(), "floor": result.floor}


def _read_step(fields: Fields) -> DecResult:
    plain = _read(fields)
    penalties = fields.numbers("penalties", len(plain.prior))
    available = fields.mask("available", len(plain.p))
    return replace(
        plain,
        penalties=penalties if penalties.any() else None,
        available=None if available.all() else available,
        floor=fields.number("floor"),
    )


def _takes(with_rules: bool, result: Any) -> bool:
    is_dec = type(result) is DecResult and claims.is_table(result.models)
    return is_dec and _has_rules(result) == with_rules


FINITE = claims.Kind("dec", partial(_takes, False), _write, _read, game.state, game.check)
STEP = claims.Kind("step", partial(_takes, True), _write_step, _read_step, step.state, step.check)
