"""The saved form of a parametric DEC: its hard models, as the function itself cannot be saved."""

import math

from decopt.checking import continuous
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.classes.parametric.result import ParametricResult
from decopt.store.claims import RESULTS, ClaimForm
from decopt.store.fields import Fields


def _write(result: ParametricResult) -> Claim:
    setting = forms.write_setting(result)
    saved = forms.write_table(result.members, result.divergence, [setting["reference"]])
    own = {"parameters": result.parameters, "proved": result.proved, "estimate": result.estimate}
    return {
        "class": saved,
        **setting,
        **own,
        **forms.write_policies(result.members, result.policies),
    }


def _read(fields: Fields) -> ParametricResult:
    members = forms.read_table(fields)
    policies, names = forms.read_policies(fields, members)
    count, size = len(members.model_names), len(names)
    setting, proved = forms.read_setting(fields, size, count), fields.flag("proved")
    estimate = fields.number("estimate") if fields.has("estimate") else setting["upper"]
    if not (proved or fields.has("estimate")):
        # Such a file holds the estimate under the name of the upper end.
        setting |= {"value": math.inf, "upper": math.inf, "converged": False}
    return ParametricResult(
        **setting,
        reference=forms.read_reference(fields.part("reference"), members),
        parameters=fields.numbers("parameters", count, None),
        proved=proved,
        hardest=fields.has("hardest") and fields.flag("hardest"),
        estimate=estimate,
        searched=True,
        witness=members.means if policies is None else None,
        policies=policies,
        members=members,
        decisions=names,
        models=members,
    )


ClaimForm(
    RESULTS,
    "parametric-dec",
    ParametricResult,
    _write,
    _read,
    continuous.state,
    continuous.check,
    checks_one_end=True,
)
