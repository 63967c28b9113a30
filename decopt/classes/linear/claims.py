"""The saved form of the offset DEC of a linear class with a radius."""

from typing import Any

import numpy as np

from decopt.checking import ball
from decopt.checking.proving import Claim
from decopt.classes import claims
from decopt.classes.finite.claims import read_setting, write_setting
from decopt.classes.forms import class_to_dict
from decopt.classes.linear.model_class import LinearClass
from decopt.core.errors import InputError
from decopt.core.results import DecResult
from decopt.store.fields import Fields


def _takes(result: Any) -> bool:
    is_linear = type(result) is DecResult and isinstance(result.models, LinearClass)
    return is_linear and result.models.radius is not None


def _write(result: DecResult) -> Claim:
    setting, certificate = write_setting(result), result.certificate or {}
    if "residuals" not in certificate:
        raise InputError("result plays too many decisions for its residuals to have been kept.")
    saved = class_to_dict(result.models)
    names = ["members", "residuals", *["readings"] * ("observations" in saved)]
    # An array with no entries is left out.
    witnesses = {name: certificate[name] for name in names if certificate[name].size}
    return {"class": saved, **setting, **witnesses}


def _read(fields: Fields) -> DecResult:
    models = claims.read_class_of(fields, LinearClass)
    if models.radius is None:
        raise InputError("class has no radius; this claim needs one.")
    size, width = models.features.shape
    certificate = {"members": fields.numbers("members", None, width), "readings": np.zeros(0)}
    certificate["residuals"] = np.zeros((size, 0))
    for name, shape in (("residuals", (size, None)), ("readings", (None,))):
        if fields.has(name):
            certificate[name] = fields.numbers(name, *shape)
    with np.errstate(all="ignore"):
        witness = certificate["members"] @ models.features.T
    return DecResult(
        **read_setting(fields, size, len(witness)),
        reference=fields.part("reference").numbers("outside", size),
        witness=witness,
        certificate=certificate,
        decisions=models.decision_names,
        models=models,
    )


BALL = claims.Kind("ball-dec", _takes, _write, _read, ball.state, ball.check)
