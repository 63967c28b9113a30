"""The saved form of a parametric DEC: its hard models, as the function itself cannot be saved."""

import math

from decopt.checking import parametric
from decopt.checking.proving import Claim
from decopt.claims import kind
from decopt.claims.dec import read_setting, write_setting
from decopt.coefficients.parametric import ParametricResult
from decopt.fields import Fields
from decopt.models.finite.model_class import FiniteClass


def _write(result: ParametricResult) -> Claim:
    setting = write_setting(result)
    saved = kind.write_table(result.members, result.divergence, [setting["reference"]])
    own = {"parameters": result.parameters, "proved": result.proved, "estimate": result.estimate}
    return {"class": saved, **setting, **own}


def _read(fields: Fields) -> ParametricResult:
    members = kind.read_class_of(fields, FiniteClass)
    count, size = members.means.shape
    setting, proved = read_setting(fields, size, count), fields.typed("proved", bool)
    estimate = fields.number("estimate") if fields.has("estimate") else setting["upper"]
    if not (proved or fields.has("estimate")):
        # Such a file holds the estimate under the name of the upper end.
        setting |= {"value": math.inf, "upper": math.inf, "converged": False}
    return ParametricResult(
        **setting,
        reference=kind.read_reference(fields.part("reference"), members),
        parameters=fields.numbers("parameters", count, None),
        proved=proved,
        estimate=estimate,
        searched=True,
        witness=members.means,
        members=members,
        decisions=members.decision_names,
        models=members,
    )


PARAMETRIC = kind.Kind(
    "parametric-dec",
    lambda result: isinstance(result, ParametricResult),
    _write,
    _read,
    parametric.state,
    parametric.check,
    checks_one_end=True,
)
