"""The saved forms of the offset DEC of a convex hull, a polytope and a linear class."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from decopt.checking import hull, linear, polytope
from decopt.checking.proving import Claim
from decopt.classes import claims
from decopt.classes.convex.hull import ConvexHull
from decopt.classes.convex.polytope import PolytopeClass
from decopt.classes.finite.claims import read_setting, write_setting
from decopt.classes.forms import class_to_dict
from decopt.classes.linear.model_class import LinearClass
from decopt.core.arrays import EPS, Floats, frozen
from decopt.core.errors import InputError
from decopt.core.results import DecResult
from decopt.numerics.backends import interruptibly
from decopt.store.fields import Fields


def _of(class_type: type) -> Callable[[Any], bool]:
    return lambda result: type(result) is DecResult and isinstance(result.models, class_type)


def _certificate(result: DecResult, *names: str) -> Mapping[str, Floats]:
    certificate = result.certificate or {}
    if result.upper == math.inf or result.lower == -math.inf or not certificate.keys() >= {*names}:
        raise InputError(
            "result has an end that is infinite or has no witness, so it is not a certificate."
        )
    return certificate


def _result(fields: Fields, models: Any, **parts: Any) -> DecResult:
    names = models.decision_names
    setting = read_setting(fields, len(names), len(parts["witness"]))
    return DecResult(
        **setting, **parts, decisions=names, models=models, model_names=models.member_names
    )


def _read_means(fields: Fields, models: Any) -> Floats:
    return fields.part("reference").numbers("outside", len(models.decision_names))


def _write_hull(result: DecResult) -> Claim:
    setting, certificate = write_setting(result), _certificate(result, "mixtures", "slopes")
    members = claims.write_table(
        result.models.members, result.divergence, [setting["reference"]], mixed=True
    )
    # A tangent of Hellinger's term has a slope below 1.
    slopes = np.minimum(
        certificate["slopes"], np.inf if result.divergence == "squared" else 1 - EPS
    )
    saved = {"kind": "hull", "members": {key: members[key] for key in members if key != "kind"}}
    return {"class": saved, **setting, "mixtures": certificate["mixtures"], "slopes": slopes}


def _read_hull(fields: Fields) -> DecResult:
    models = claims.read_class_of(fields, ConvexHull)
    mixtures = fields.numbers("mixtures", None, len(models.members.means))
    return _result(
        fields,
        models,
        reference=claims.read_reference(fields.part("reference"), models.members),
        witness=mixtures @ models.members.means,
        certificate={"mixtures": mixtures, "slopes": fields.numbers("slopes", None, None)},
    )


def _scaled_rows(models: PolytopeClass) -> tuple[Any, Any]:
    """Return the rows that a result's multipliers belong to, and each one's power of 2."""
    sizes = np.abs(models.matrix).max(axis=1)
    return sizes > 0, 1 - np.frexp(sizes[sizes > 0])[1]


def _limits(result: DecResult) -> Floats | None:
    """Find the sums of rows that bound each mean. At gamma 0, nothing else holds the means."""
    from scipy.optimize import linprog

    if result.gamma or "limits" in _certificate(result):
        return _certificate(result).get("limits")
    matrix, bound = result.models.matrix, result.models.bound
    alone = matrix[np.count_nonzero(matrix, axis=1) == 1]
    if ((alone > 0).any(axis=0) & (alone < 0).any(axis=0)).all():
        return None
    sizes, axes = np.abs(matrix).max(axis=1).clip(1e-300), np.eye(matrix.shape[1])
    costs = bound / sizes / (np.abs(bound / sizes).max() or 1.0)
    solve = partial(linprog, costs, A_eq=matrix.T / sizes)
    sums = [interruptibly(partial(solve, b_eq=axis)).x for axis in (*axes, *-axes)]
    return None if any(row is None for row in sums) else np.maximum(sums, 0.0) / sizes


def _write_polytope(result: DecResult) -> Claim:
    (rows, exponents), multipliers = (
        _scaled_rows(result.models),
        np.zeros(result.models.matrix.T.shape),
    )
    multipliers[:, rows] = np.ldexp(_certificate(result, "multipliers")["multipliers"], exponents)
    witnesses = {"witness": result.witness, "multipliers": multipliers, "limits": _limits(result)}
    return {"class": class_to_dict(result.models), **write_setting(result), **witnesses}


def _read_polytope(fields: Fields) -> DecResult:
    models = claims.read_class_of(fields, PolytopeClass)
    (rows, exponents), shape = _scaled_rows(models), models.matrix.T.shape
    multipliers = np.ldexp(fields.numbers("multipliers", *shape)[:, rows], -exponents)
    certificate = {"multipliers": frozen(multipliers)}
    if fields.has("limits"):
        certificate["limits"] = fields.numbers("limits", 2 * shape[0], shape[1])
    return _result(
        fields,
        models,
        reference=_read_means(fields, models),
        witness=fields.numbers("witness", None, shape[0]),
        certificate=certificate,
    )


def _write_linear(result: DecResult) -> Claim:
    # Where nothing varies, the reference alone is the witness.
    certificate = _certificate(result, *["shifts"] * (len(result.prior) > 1))
    shifts = certificate.get("shifts", np.zeros((1, size := result.models.features.shape[1])))
    witnesses = {"basis": certificate.get("basis", np.eye(size)), "shifts": shifts}
    return {"class": class_to_dict(result.models), **write_setting(result), **witnesses}


def _read_linear(fields: Fields) -> DecResult:
    models = claims.read_class_of(fields, LinearClass)
    if models.radius is not None:
        raise InputError("class has a radius, and this claim is of a class with none.")
    reference = models.means_of(_read_means(fields, models))
    basis = fields.numbers("basis", models.features.shape[1], None)
    shifts = fields.numbers("shifts", None, basis.shape[1])
    with np.errstate(all="ignore"):
        witness = reference + shifts @ (models.features @ basis).T
    certificate = {"basis": basis, "shifts": shifts}
    return _result(fields, models, reference=reference, witness=witness, certificate=certificate)


HULL = claims.Kind("hull-dec", _of(ConvexHull), _write_hull, _read_hull, hull.state, hull.check)
POLYTOPE = claims.Kind(
    "polytope-dec",
    _of(PolytopeClass),
    _write_polytope,
    _read_polytope,
    polytope.state,
    polytope.check,
)
LINEAR = claims.Kind(
    "linear-dec", _of(LinearClass), _write_linear, _read_linear, linear.state, linear.check
)
