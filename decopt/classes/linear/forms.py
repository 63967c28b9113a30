"""The saved forms of linear classes and feedback graphs, and of their DECs."""

from functools import partial
from typing import Any

import numpy as np

from decopt.checking import linear
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.classes.forms import CLASSES
from decopt.classes.linear.model_class import LinearClass
from decopt.core.errors import InputError
from decopt.core.results import DecResult
from decopt.store.claims import RESULTS, ClaimForm
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved


def _write_class(models: LinearClass) -> Saved:
    saved: Saved = {"decision_names": list(models.decision_names)}
    if models.graph is not None:
        return {"graph": models.graph, **saved}
    if (matrices := models.feedback.observations) is not None:
        saved["observations"] = [{"rows": matrix} if len(matrix) else {} for matrix in matrices]
    if models.radius is not None:
        saved["radius"] = models.radius
    return {"features": models.features, **saved}


def _read_class(fields: Fields) -> LinearClass:
    names = fields.list_of("decision_names", str)
    if fields.has("graph"):
        return LinearClass.from_graph(fields.numbers("graph", None, None), decision_names=names)
    features, matrices = fields.numbers("features", None, None), None
    if fields.has("observations"):
        parts = fields.parts("observations")
        matrices = [
            part.numbers("rows", None, None) if part.has("rows") else None for part in parts
        ]
    radius = fields.number("radius") if fields.has("radius") else None
    return LinearClass(features, observations=matrices, radius=radius, decision_names=names)


def _write_linear(result: DecResult) -> Claim:
    # Where nothing varies, the reference alone is the witness.
    certificate = forms.certificate_of(result, *["shifts"] * (len(result.prior) > 1))
    shifts = certificate.get("shifts", np.zeros((1, size := result.models.features.shape[1])))
    witnesses = {"basis": certificate.get("basis", np.eye(size)), "shifts": shifts}
    return {"class": CLASSES.record(result.models), **forms.write_setting(result), **witnesses}


def _read_linear(fields: Fields) -> DecResult:
    models = forms.read_class_of(fields, LinearClass)
    if models.radius is not None:
        raise InputError("class has a radius, and this claim is of a class with none.")
    reference = models.outside(fields.part("reference").numbers("outside", len(models.features)))
    basis = fields.numbers("basis", models.features.shape[1], None)
    shifts = fields.numbers("shifts", None, basis.shape[1])
    with np.errstate(all="ignore"):
        witness = reference + shifts @ (models.features @ basis).T
    certificate = {"basis": basis, "shifts": shifts}
    return forms.read_dec(
        fields, models, reference=reference, witness=witness, certificate=certificate
    )


def _write_ball(result: DecResult) -> Claim:
    setting, certificate = forms.write_setting(result), result.certificate or {}
    if "residuals" not in certificate:
        raise InputError("result plays too many decisions for its residuals to have been kept.")
    saved = CLASSES.record(result.models)
    names = ["members", "residuals", *["readings"] * ("observations" in saved)]
    # An array with no entries is left out.
    witnesses = {name: certificate[name] for name in names if certificate[name].size}
    return {"class": saved, **setting, **witnesses}


def _read_ball(fields: Fields) -> DecResult:
    models = forms.read_class_of(fields, LinearClass)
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
        **forms.read_setting(fields, size, len(witness)),
        reference=fields.part("reference").numbers("outside", size),
        witness=witness,
        certificate=certificate,
        decisions=models.decision_names,
        models=models,
    )


def _takes(with_radius: bool, result: Any) -> bool:
    is_linear = forms.is_dec_of(LinearClass)(result)
    return is_linear and (result.models.radius is not None) == with_radius


Form(CLASSES, "linear", LinearClass, _write_class, _read_class)
ClaimForm(
    RESULTS,
    "linear-dec",
    DecResult,
    _write_linear,
    _read_linear,
    linear.state,
    linear.check,
    when=partial(_takes, False),
)
ClaimForm(
    RESULTS,
    "ball-dec",
    DecResult,
    _write_ball,
    _read_ball,
    linear.state_ball,
    linear.check_ball,
    when=partial(_takes, True),
)
