"""The saved forms of the bounds on regret."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from decopt.checking import change_of_measure, minimax
from decopt.checking.proving import Claim, Statement
from decopt.classes import forms
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE
from decopt.core.names import Names
from decopt.noise import Noise
from decopt.noise.tabulated import divergence_rows, probability_rows
from decopt.risk.blind import blind_guarantee
from decopt.risk.bounds import SEARCHES, BayesCertificate, RegretLowerBound, StagedCertificate
from decopt.risk.controller import controller_guarantee
from decopt.risk.results import MinimaxRegret
from decopt.risk.setting import MAX_ROUNDS
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

#: The largest count that a file may hold.
LARGE = 2**53


def _write(result: RegretLowerBound) -> Claim:
    models, reference = result.models, forms.write_reference(result.reference, result.models)
    own: Claim
    if result.method == "localized":
        saved = forms.write_table(models, "hellinger", [reference])
        own = {
            "gamma": result.gamma,
            "active": None if result.kept is None else result.kept.tolist(),
        }
    else:
        saved = forms.write_table(models, "kl", [reference], reverse=True)
        own = {"multipliers": result.multipliers}
    return {
        "class": saved,
        "reference": reference,
        **write_bracket(result),
        **forms.write_policies(models),
        "ceiling": result.ceiling,
        "rounds": result.rounds,
        "p": result.p,
        "prior": result.prior,
        **own,
    }


def read(method: str, fields: Fields) -> RegretLowerBound:
    """Read a bound with its class."""
    models = forms.read_table(fields)
    return read_bound(method, fields, models, forms.read_own_policies(fields, models))


def read_bound(method: str, fields: Fields, models: Any, names: Names) -> RegretLowerBound:
    """Read a bound whose class, with the names of its decisions, has been read."""
    count = len(models.model_names)
    own: dict[str, Any] = {"reference": None}
    if method in SEARCHES:
        if fields.has("certificate"):
            given = fields.part("certificate")
            own["certificate"] = _read_certificate(method, given, models, len(names))
    elif method == "localized":
        own = {"gamma": fields.number("gamma"), "kept": fields.mask("active", count)}
    else:
        own = {"multipliers": fields.numbers("multipliers", count)}
    if method not in SEARCHES:
        own["ceiling"] = fields.number("ceiling", infinite=True)
        own["reference"] = forms.read_reference(fields.part("reference"), models)
    return RegretLowerBound(
        **read_bracket(fields),
        **own,
        method=method,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        p=fields.numbers("p", len(names)),
        prior=fields.numbers("prior", count),
        decisions=names,
        models=models,
    )


def _read_certificate(
    method: str, fields: Fields, models: Any, decisions: int
) -> StagedCertificate | BayesCertificate:
    members = fields.positions("members", len(models.model_names), None)
    if method == "bayes":
        steps, rounds = fields.count("steps"), fields.count("rounds")
        return BayesCertificate(members=members, steps=steps, rounds=rounds)
    blend, patchworks = None, np.empty((0, decisions), np.int64)
    if fields.has("blend"):
        blend = fields.numbers(
            "blend", *[None] * len(models.finite().distributions.reference_layout)
        )
        models.model(blend)
    if fields.value("patchworks", list):
        patchworks = fields.positions("patchworks", len(members), None, decisions)
    lengths = fields.positions("lengths", LARGE, None)
    pairs = fields.positions("pairs", LARGE, None, 2)
    return StagedCertificate(
        members=members,
        blend=blend,
        patchworks=patchworks,
        lengths=lengths,
        pairs=pairs,
        coupled=fields.mask("coupled", len(pairs)),
        multipliers=fields.numbers("multipliers", len(pairs), len(lengths)),
        tests=fields.numbers("tests", len(pairs), decisions, len(lengths)),
    )


def _write_bound(result: RegretLowerBound) -> Claim:
    models, certificate = result.models, result.certificate
    saved, given = _write_class(models), None if certificate is None else asdict(certificate)
    if given is not None and isinstance(certificate, StagedCertificate):
        given["coupled"] = certificate.coupled.tolist()
        if saved.get("noise") == "own" and "hellinger" not in saved["tables"]:
            saved["tables"] |= _own_divergences(models.finite().noise, saved["means"], certificate)
    return {
        "class": saved,
        **write_bracket(result),
        **forms.write_policies(models),
        "rounds": result.rounds,
        "p": result.p,
        "prior": result.prior,
        "certificate": given,
    }


def _write_class(models: Any) -> Claim:
    return _with_chances(forms.write_table(models, "squared", []), models)


def _with_chances(saved: Claim, models: Any) -> Claim:
    """Add the chances of a user's own noise, where it lists its outcomes."""
    is_own = saved.get("noise") == "own" and "probabilities" not in saved["tables"]
    if is_own and models.noise.probabilities is not None:
        saved["tables"]["probabilities"] = probability_rows(models.noise, saved["means"])
    return saved


def _own_divergences(noise: Noise, means: Any, certificate: StagedCertificate) -> Claim:
    """Tabulate a user's own formulas among the members, and from the blend."""
    targets = means[certificate.members]
    sources = targets if certificate.blend is None else np.array([*targets, certificate.blend])
    hellinger = divergence_rows(noise, "hellinger", sources[:, None], targets)
    if noise.kl is not None:
        return {
            "hellinger": hellinger,
            "kl": divergence_rows(noise, "kl", sources[:, None], targets),
        }
    unknown = np.where(hellinger[:, 2] > 0, MAX_MAGNITUDE, 0.0)
    return {"hellinger": hellinger, "kl": np.column_stack([hellinger[:, :2], unknown])}


def _write_minimax(result: MinimaxRegret) -> Claim:
    lower, agent = result.lower_bound, result.guarantee.options
    inner = (_write_bound if lower.method in SEARCHES else _write)(lower)
    shared: Claim = {key: inner.pop(key) for key in ("class", "policies") if key in inner}
    saved = _with_chances(shared["class"], result.models)
    if saved.get("noise") == "own" and agent.get("edges") is not None:
        raise InputError(
            "result rests on your noise's cdf, which has no checker. Give result.lower_bound."
        )
    return {
        **shared,
        **write_bracket(result),
        "rounds": result.rounds,
        "lower_bound": {"claim": lower.method, **inner},
        "agent": dict(agent),
    }


def _read_minimax(fields: Fields) -> MinimaxRegret:
    models, ends = forms.read_table(fields), read_bracket(fields)
    names = forms.read_own_policies(fields, models)
    inner, agent = fields.part("lower_bound"), fields.part("agent")
    method = inner.choice("claim", [*minimax.LOWER_CHECKS])
    if agent.has("p"):
        guarantee = blind_guarantee(ends["upper"], agent.numbers("p", len(names)))
    else:
        options = {
            "steps": agent.count("steps"),
            **{
                key: agent.positions(key, LARGE, None)
                for key in ("starts", "lengths", "decisions", "repeats")
            },
            "batch": agent.count("batch") if agent.has("batch") else 1,
            "weights": agent.numbers("weights", None),
            "edges": agent.numbers("edges", len(names), None) if agent.has("edges") else None,
        }
        guarantee = controller_guarantee(ends["upper"], options)
    return MinimaxRegret(
        **ends,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        models=models,
        lower_bound=read_bound(method, inner, models, names),
        guarantee=guarantee,
    )


def _declare(
    method: str,
    write: Callable[[Any], Claim],
    state: Callable[[Claim], Statement],
    check: Callable[[Claim], str],
) -> None:
    """Declare the claim of a lower bound by one method, on a finite class."""
    ClaimForm(
        RESULTS,
        method,
        RegretLowerBound,
        write,
        partial(read, method),
        state,
        check,
        when=lambda result: result.method == method and forms.is_table(result.models),
    )


_declare("change-of-measure", _write, change_of_measure.state, change_of_measure.check)
_declare("localized", _write, change_of_measure.state_localized, change_of_measure.check_localized)
_declare("staged", _write_bound, change_of_measure.state, minimax.LOWER_CHECKS["staged"])
_declare("bayes", _write_bound, change_of_measure.state, minimax.LOWER_CHECKS["bayes"])
ClaimForm(
    RESULTS,
    "minimax-regret",
    MinimaxRegret,
    _write_minimax,
    _read_minimax,
    minimax.state,
    minimax.check,
    remedy="Its lower_bound is one.",
    when=lambda result: forms.is_table(result.models),
)
