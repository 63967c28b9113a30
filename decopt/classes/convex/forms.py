"""The saved forms of convex hulls, partial-monitoring games and polytopes, and of their DECs."""

from functools import partial
from typing import Any

import numpy as np

from decopt.checking import hull, polytope
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.classes.convex.hull import ConvexHull
from decopt.classes.convex.partial_monitoring import PartialMonitoring
from decopt.classes.convex.polytope import PolytopeClass
from decopt.classes.finite.forms import FINITE
from decopt.classes.forms import CLASSES
from decopt.core.arrays import EPS, Floats, frozen
from decopt.core.errors import InputError
from decopt.core.results import DecResult
from decopt.numerics.backends import interruptibly
from decopt.store.claims import RESULTS, ClaimForm
from decopt.store.fields import Fields
from decopt.store.form import Form, Saved

_SYMBOLS = (str, int, float, bool, type(None))


def _write_game(game: PartialMonitoring) -> Saved:
    feedback = [
        [own[at] for at in row] for own, row in zip(game.symbols, game.signals, strict=True)
    ]
    if any(type(symbol) not in _SYMBOLS for row in feedback for symbol in row):
        raise InputError("To save a game, give it symbols that are strings, numbers or None.")
    names = {"decision_names": list(game.decision_names), "outcome_names": list(game.outcome_names)}
    return {"losses": game.losses, "feedback": feedback, **names}


def _read_game(fields: Fields) -> PartialMonitoring:
    names = {axis: fields.list_of(axis, str) for axis in ("decision_names", "outcome_names")}
    losses = fields.numbers("losses", None, None)
    return PartialMonitoring(losses, fields.list_of("feedback", list), **names)


def _write_members(models: ConvexHull) -> Saved:
    return {"members": FINITE.write(models.members)}


def _read_members(fields: Fields) -> ConvexHull:
    return ConvexHull(FINITE.read(fields.part("members")))


def _write_rows(models: PolytopeClass) -> Saved:
    names = list(models.decision_names)
    return {"matrix": models.matrix, "bound": models.bound, "decision_names": names}


def _read_rows(fields: Fields) -> PolytopeClass:
    matrix, bound = fields.numbers("matrix", None, None), fields.numbers("bound", None)
    return PolytopeClass(matrix, bound, decision_names=fields.list_of("decision_names", str))


def _write_hull(result: DecResult) -> Claim:
    setting, certificate = (
        forms.write_setting(result),
        forms.certificate_of(result, "mixtures", "slopes"),
    )
    members = forms.write_table(
        result.models.members, result.divergence, [setting["reference"]], mixed=True
    )
    # A tangent of Hellinger's term has a slope below 1.
    slopes = np.minimum(
        certificate["slopes"], np.inf if result.divergence == "squared" else 1 - EPS
    )
    saved = {"kind": "hull", "members": {key: members[key] for key in members if key != "kind"}}
    return {"class": saved, **setting, "mixtures": certificate["mixtures"], "slopes": slopes}


def _read_hull(fields: Fields) -> DecResult:
    models = forms.read_class_of(fields, ConvexHull)
    mixtures = fields.numbers("mixtures", None, len(models.members.means))
    hardest = fields.has("hardest") and fields.flag("hardest")
    return forms.read_dec(
        fields,
        models,
        hardest=hardest,
        estimate=fields.number("estimate") if hardest else None,
        reference=forms.read_reference(fields.part("reference"), models.members),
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

    if result.gamma or "limits" in forms.certificate_of(result):
        return forms.certificate_of(result).get("limits")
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
    rows, exponents = _scaled_rows(result.models)
    multipliers = np.zeros(result.models.matrix.T.shape)
    multipliers[:, rows] = np.ldexp(
        forms.certificate_of(result, "multipliers")["multipliers"], exponents
    )
    witnesses = {"witness": result.witness, "multipliers": multipliers, "limits": _limits(result)}
    return {"class": CLASSES.record(result.models), **forms.write_setting(result), **witnesses}


def _read_polytope(fields: Fields) -> DecResult:
    models = forms.read_class_of(fields, PolytopeClass)
    (rows, exponents), shape = _scaled_rows(models), models.matrix.T.shape
    multipliers = np.ldexp(fields.numbers("multipliers", *shape)[:, rows], -exponents)
    certificate = {"multipliers": frozen(multipliers)}
    if fields.has("limits"):
        certificate["limits"] = fields.numbers("limits", 2 * shape[0], shape[1])
    return forms.read_dec(
        fields,
        models,
        reference=fields.part("reference").numbers("outside", shape[0]),
        witness=fields.numbers("witness", None, shape[0]),
        certificate=certificate,
    )


def _has_whole_members(models: ConvexHull) -> bool:
    return CLASSES.holds_whole(models.members)


Form(CLASSES, "partial-monitoring", PartialMonitoring, _write_game, _read_game)
Form(CLASSES, "hull", ConvexHull, _write_members, _read_members, whole=_has_whole_members)
Form(CLASSES, "polytope", PolytopeClass, _write_rows, _read_rows)
ClaimForm(
    RESULTS,
    "hull-dec",
    DecResult,
    _write_hull,
    _read_hull,
    hull.state,
    hull.check,
    when=forms.is_dec_of(ConvexHull),
)
ClaimForm(
    RESULTS,
    "polytope-dec",
    DecResult,
    _write_polytope,
    _read_polytope,
    polytope.state,
    polytope.check,
    when=forms.is_dec_of(PolytopeClass),
)
