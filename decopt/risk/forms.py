"""The saved form of a bracket on a risk: its lower bound, and the agent behind its upper end."""

from functools import partial
from typing import Any

import numpy as np

from decopt.checking import minimax
from decopt.checking.proving import Claim, require
from decopt.classes import forms
from decopt.classes.base import ModelClass
from decopt.classes.forms import CLASSES
from decopt.classes.parametric.model_class import ParametricClass
from decopt.core.errors import InputError
from decopt.online.state import AGENTS
from decopt.risk import lower_forms
from decopt.risk.blind import blind_guarantee
from decopt.risk.controller import controller_guarantee
from decopt.risk.covering import Covering
from decopt.risk.elimination import leaders
from decopt.risk.method import Guarantee
from decopt.risk.outline import outline
from decopt.risk.region import read_region
from decopt.risk.results import RiskBracket, result_type
from decopt.risk.setting import MAX_ROUNDS
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

#: The most numbers in the description of an agent.
_MOST_NUMBERS = 3 * 10**7


def _write(result: RiskBracket) -> Claim:
    lower, upper = result.lower_bound, result.guarantee
    inner = lower_forms.write(lower)
    claim: Claim = {key: inner.pop(key) for key in ("class", "policies") if key in inner}
    lower_forms.with_chances(claim["class"], lower.models)
    if upper.method in ("elimination", "split") and result.region is None:
        lower_forms.with_distances(claim["class"], result.models)
    if sum(np.size(value) for value in upper.options.values()) > _MOST_NUMBERS:
        raise InputError(
            f"result's agent has over {_MOST_NUMBERS:,} numbers, which is too large to save or "
            "verify. Give result.lower_bound."
        )
    tag = next(tag for tag, form in AGENTS.forms.items() if form.type is upper.kind)
    about = {"method": upper.method, "kind": tag, "words": upper.words, "delta": upper.delta}
    optional = {
        "terms": lower_forms.write_terms(result.terms),
        "bayes": lower.bayes or None,
        "region": None if result.region is None else result.region.record,
    }
    return {
        **claim,
        **write_bracket(result),
        **{key: value for key, value in optional.items() if value is not None},
        "rounds": result.rounds,
        "lower_bound": {"claim": lower.method, **inner},
        "agent": dict(upper.options),
        "guarantee": about | {"assumptions": list(upper.assumptions), "proof": upper.proof},
    }


def _read(fields: Fields) -> RiskBracket:
    table, ends = forms.read_table(fields), read_bracket(fields)
    names, inner = forms.read_own_policies(fields, table), fields.part("lower_bound")
    lower = lower_forms.read_bound(
        inner.choice("claim", [*minimax.LOWER_CHECKS]), inner, table, names
    )
    terms = lower_forms.read_terms(fields, len(table.model_names))
    region = read_region(fields.part("region")) if fields.has("region") else None
    if (fields.has("bayes") and fields.flag("bayes")) != lower.bayes:
        raise InputError("bayes differs from that of lower_bound.")
    return result_type(terms, lower.bayes)(
        **ends,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        terms=terms,
        models=table if region is None or region.models is None else region.models,
        region=region,
        lower_bound=lower,
        guarantee=_read_guarantee(fields, ends["upper"]),
    )


def _read_guarantee(fields: Fields, upper: float) -> Guarantee:
    options = _arrays(fields.value("agent", dict))
    if not fields.has("guarantee"):  # Then the agent is one of the two that could be saved first.
        if "p" in options:
            return blind_guarantee(upper, options)
        return controller_guarantee(upper, {"batch": 1, "edges": None} | options)
    about = fields.part("guarantee")
    return Guarantee(
        upper=upper,
        method=about.value("method", str),
        words=about.value("words", str),
        kind=AGENTS.forms[about.choice("kind", [*AGENTS.forms])].type,
        options=options,
        delta=about.number("delta") if about.has("delta") else None,
        assumptions=tuple(about.list_of("assumptions", str)),
        proof=_arrays(about.value("proof", dict)),
    )


def _arrays(saved: dict[str, Any]) -> dict[str, Any]:
    """Turn lists into arrays. The agent and the checker each test what they are given."""
    return {key: np.array(it) if isinstance(it, list) else it for key, it in saved.items()}


def _check(claim: Claim) -> str:
    """Give the checker the enclosures of a box, as it cannot run a function on intervals."""
    models = read_region(Fields(claim["region"])).models if "region" in claim else None
    covering = None if models is None else Covering.of(models)
    if isinstance(models, ParametricClass):
        hard = CLASSES.record(models.members(claim["lower_bound"]["parameters"]))
        if models.noise is None:  # The question gave it Gaussian noise.
            hard |= {"noise": "gaussian", "sigma": claim["class"].get("sigma")}
        same = _are_same(hard, claim["class"])
        require(same, "The hard models are not those of the function at their parameters.")
    elif "region" in claim:
        require(claim["region"].get("arguments") is None, "The class's functions are not given.")
    claim = claim | _described(claim, models)
    if covering is None or not covering.can_prove:
        return minimax.check(claim)
    return minimax.check(claim | {"box": (covering.low, covering.high, covering.enclose)})


def _are_same(one: Claim, other: Claim) -> bool:
    """Tell whether two saved tables have the same noise and, but for rounding, the same numbers."""
    keys = {*one, *other} - {"model_names", "decision_names", "tables"}
    return keys <= {*one} & {*other} and all(
        one[key] == other[key]
        if isinstance(one[key], str)
        else np.allclose(one[key], other[key], rtol=1e-12, atol=0)
        for key in keys
    )


def _described(claim: Claim, models: ModelClass | None) -> Claim:
    """Describe what a formula rests on: the class as a whole, or what the agent would play."""
    method, is_finite = claim["guarantee"]["method"], "region" not in claim
    if method not in ("blind", "elimination", "index", "split") or (
        is_finite and method == "blind"
    ):
        return {}
    models = forms.read_table(Fields(claim)) if is_finite else models
    if models is None:
        return {}
    if method == "elimination":
        require(is_finite, "The agent is for a finite class.")
        return {"leaders": partial(leaders, models.finite(), claim["agent"]["caution"])}
    sigma = claim["class"].get("sigma")
    return {"outline": outline(models, None if sigma is None else float(np.max(sigma)))}


for _tag in ("minimax-regret", "minimax-risk"):
    ClaimForm(
        RESULTS,
        _tag,
        RiskBracket,
        _write,
        _read,
        minimax.state,
        _check,
        checks_one_end=True,
        when=lambda result, tag=_tag: (  # type: ignore[misc]
            forms.is_table(result.lower_bound.models)
            and not result.draws
            and result.terms.loss.is_final == (tag == "minimax-risk")
        ),
    )
