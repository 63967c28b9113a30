"""The saved form of an audit: its figures and, if it is exact, the design as a table."""

from functools import partial
from typing import Any

import numpy as np

from decopt.checking import audits
from decopt.checking.proving import Claim, numbers, require
from decopt.classes import forms
from decopt.core.errors import InputError
from decopt.risk.audit.findings import truth_of
from decopt.risk.audit.results import Audit
from decopt.risk.covering import Covering
from decopt.risk.lower_forms import LARGE, read_terms, with_chances, write_terms
from decopt.risk.minimax import minimax_risk
from decopt.risk.region import read_region
from decopt.risk.setting import MAX_ROUNDS
from decopt.risk.subfamily import Subfamily
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

_COUNTS, _NAMES = ("depth", "states", "runs"), ("member_names", "decisions", "choice_names")
_FIGURES = ("risks", "risk_errors", "pulls", "choices")


def _write(result: Audit) -> Claim:
    plain = ("rounds", "covered", "hardest", "parameters", "delta", "sigma", *_COUNTS)
    claim = {key: getattr(result, key) for key in plain} | write_bracket(result) | result.witness
    claim |= {key: list(getattr(result, key)) for key in _NAMES}
    for key in _FIGURES:  # JSON has no NaN, so a member that got no run has null.
        figures = getattr(result, key)
        claim[key] = np.where(np.isnan(figures), np.array(None), figures).tolist()
    claim |= {"class": _record(result.members), "terms": write_terms(result.terms)}
    claim["region"] = result.region and result.region.record
    return {key: value for key, value in claim.items() if value is not None}


def _record(table: Any) -> Claim:
    return with_chances(forms.write_table(table, "squared", []), table)


def _read(fields: Fields) -> Audit:
    table, rounds = forms.read_table(fields), fields.count("rounds", high=MAX_ROUNDS)
    count, own = len(table.model_names), read_bracket(fields)
    terms, hardest = read_terms(fields, count), fields.count("hardest", low=0, high=count - 1)
    region = read_region(fields.part("region")) if fields.has("region") else None
    points = fields.numbers("parameters", count, None) if region else None
    own |= {key: fields.count(key, low=0) for key in _COUNTS}
    own |= {key: tuple(fields.list_of(key, str)) for key in _NAMES}
    own |= {key: fields.number(key) if fields.has(key) else None for key in ("delta", "sigma")}
    own |= {key: np.array(fields.value(key, list), dtype=float) for key in _FIGURES}
    shapes = [(count,), (count,), (count, len(own["decisions"]))]
    shapes += [(count, len(own["choice_names"]) + 1)]
    if [own[key].shape for key in _FIGURES] != shapes or len(own["member_names"]) != count:
        raise InputError("The figures do not fit the members, the decisions and the choices.")
    models = table if region is None else region.models
    rules: Claim = {"loss": terms.loss, "cohort": terms.cohort, "allowed": terms.allowed}
    members = Subfamily(table, "", None, None if models is None else points)
    return Audit(
        **own,
        rounds=rounds,
        models=table if models is None else models,
        members=table,
        region=region,
        terms=terms,
        exact=own["delta"] is None,
        covered=fields.flag("covered"),
        hard_model=truth_of(table if models is None else models, members, hardest),
        hardest=hardest,
        estimate=float(own["risks"][hardest]),
        parameters=points,
        witness=_read_witness(fields),
        best=_unknown
        if models is None
        else partial(minimax_risk, models, rounds, delta=own["delta"], sigma=own["sigma"], **rules),
    )


def _unknown() -> Any:
    raise InputError("The file does not hold the whole class. Give its functions to load.")


def _read_witness(fields: Fields) -> Claim:
    witness: Claim = {"point": fields.numbers("point", None)} if fields.has("point") else {}
    if fields.has("design"):
        saved = fields.part("design")
        layout = {"possible": 2, "counts": 3, "moves": 1, "current": 1}
        witness["design"] = {"chances": saved.numbers("chances", None)} | {
            key: saved.positions(key, LARGE, *[None] * axes) if saved.has(key) else None
            for key, axes in layout.items()
        }
    if fields.has("cover"):
        saved = fields.part("cover")
        witness["cover"] = {key: saved.list_of(key, int) for key in ("parents", "axes")}
    return witness


def _check(claim: Claim) -> str:
    """Give the checker a box's enclosures, and its hard model as the function makes it."""
    models = read_region(Fields(claim["region"])).models if "region" in claim else None
    if models is not None and "design" in claim:
        require((covering := Covering.of(models)) is not None, "The class lists no outcomes.")
        assert covering is not None
        low, high = covering.low, covering.high
        point = numbers(claim["point"], "point", len(low))
        require(((low <= point) & (point <= high)).all(), "The hard model is outside the class.")
        claim = claim | {"class": _record(covering.box.members(point[None])), "hardest": 0}
        claim |= {"box": (low, high, covering.corners)} if covering.can_prove else {}
    return audits.check(claim)


ClaimForm(RESULTS, "audit", Audit, _write, _read, audits.state, _check)
