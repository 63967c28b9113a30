"""The saved forms of the lower bounds on risk."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from decopt.checking import change_of_measure, minimax
from decopt.checking.proving import Claim, Statement
from decopt.classes import forms
from decopt.core.errors import InputError
from decopt.core.experiment import LOSSES, PLAIN, Loss, Terms, as_allowed, rule_name
from decopt.core.inputs import MAX_MAGNITUDE
from decopt.core.names import Names, as_names
from decopt.noise import Noise
from decopt.noise.tabulated import divergence_rows, probability_rows
from decopt.risk.bounds import (
    SEARCHES,
    BayesCertificate,
    Certificate,
    PairCertificate,
    RiskLowerBound,
    StagedCertificate,
    TallyCertificate,
    lower_bound_type,
)
from decopt.risk.region import read_region
from decopt.risk.setting import MAX_ROUNDS
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

#: The largest count that a file may hold.
LARGE = 2**53


def _write(result: RiskLowerBound) -> Claim:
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


def read(method: str, fields: Fields) -> RiskLowerBound:
    """Read a bound with its class."""
    models = forms.read_table(fields)
    return read_bound(method, fields, models, forms.read_own_policies(fields, models))


def read_bound(method: str, fields: Fields, models: Any, names: Names) -> RiskLowerBound:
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
    if fields.has("parameters"):
        own["parameters"] = fields.numbers("parameters", count, None)
    if fields.has("origin"):
        own["region"] = region = read_region(fields.part("origin"))
        if region.bounds is not None:
            own["parameters"] = points = fields.numbers("parameters", count, len(region.bounds))
            if ((points < region.bounds[:, 0]) | (points > region.bounds[:, 1])).any():
                raise InputError("parameters has a point outside the bounds of origin.")
    return lower_bound_type(terms := read_terms(fields, count))(
        terms=terms,
        bayes=fields.has("bayes") and fields.flag("bayes"),
        **read_bracket(fields),
        **own,
        method=method,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        p=fields.numbers("p", len(names)),
        prior=fields.numbers("prior", count),
        decisions=names,
        models=models,
    )


def _read_certificate(method: str, fields: Fields, models: Any, decisions: int) -> Certificate:
    members = fields.positions("members", len(models.model_names), None)
    if method == "two-point":
        return PairCertificate(members=members)
    if method == "tally":
        return TallyCertificate(members=members, rounds=fields.count("rounds"))
    if method == "bayes":
        steps, rounds = fields.count("steps"), fields.count("rounds")
        edges = fields.numbers("edges", decisions, None) if fields.has("edges") else None
        return BayesCertificate(members=members, steps=steps, rounds=rounds, edges=edges)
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
        multipliers=fields.numbers("multipliers", len(pairs), None),
        tests=fields.numbers("tests", len(pairs), None, None),
    )


def _write_bound(result: RiskLowerBound) -> Claim:
    models, certificate = result.models, result.certificate
    saved, given = _write_class(models), None if certificate is None else asdict(certificate)
    if given is not None and given.get("edges", ()) is None:
        del given["edges"]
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
    return with_chances(forms.write_table(models, "squared", []), models)


def with_chances(saved: Claim, models: Any) -> Claim:
    """Add the chances of a user's own noise, where it lists its outcomes."""
    is_own = saved.get("noise") == "own" and "probabilities" not in saved["tables"]
    if is_own and models.noise.probabilities is not None:
        saved["tables"]["probabilities"] = probability_rows(models.noise, saved["means"])
    return saved


def with_distances(saved: Claim, models: Any) -> None:
    """Add the Hellinger distances between all members, under a user's own noise."""
    if saved.get("noise") == "own":
        means, tables = saved["means"], saved["tables"]
        rows = divergence_rows(models.finite().noise, "hellinger", means[:, None], means)
        tables["hellinger"] = np.unique(np.vstack([rows, tables.get("hellinger", rows)]), axis=0)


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


def write(result: RiskLowerBound) -> Claim:
    """Return the claim of a lower bound by any method."""
    claim = (_write_bound if result.method in SEARCHES else _write)(result)
    optional = {"terms": write_terms(result.terms), "parameters": result.parameters}
    optional["bayes"] = result.bayes or None
    optional["origin"] = result.region and result.region.record
    return claim | {key: value for key, value in optional.items() if value is not None}


def write_terms(terms: Terms) -> Any:
    """Return a loss and the rules, or ``None`` for regret with no rules."""
    loss = terms.loss
    if not (loss.is_final or terms.has_rules):
        return None
    saved = {"loss": loss.kind, "epsilon": loss.epsilon, "table": loss.table}
    choices = None if loss.choices is None else list(loss.choices)
    return saved | {"choices": choices, "cohort": terms.cohort, "allowed": rule_name(terms.allowed)}


def read_terms(fields: Fields, count: int) -> Terms:
    """Read those of a claim on this many models."""
    if not fields.has("terms"):
        return PLAIN
    saved, allowed = fields.part("terms"), None
    kind = saved.choice("loss", [*LOSSES, "table"])
    table = saved.numbers("table", count, None) if saved.has("table") or kind == "table" else None
    choices = None
    if saved.has("choices") and table is not None:
        choices = as_names(saved.list_of("choices", str), table.shape[1], "choices")
    if saved.has("allowed"):
        is_named = isinstance(saved.stored["allowed"], str)
        allowed = as_allowed(saved.value("allowed") if is_named else saved.function("allowed"))
    return Terms(
        Loss(kind, saved.number("epsilon"), table, choices), saved.count("cohort"), allowed
    )


def _declare(
    method: str,
    state: Callable[[Claim], Statement],
    check: Callable[[Claim], str],
) -> None:
    """Declare the claim of a lower bound by one method, on a finite class."""
    ClaimForm(
        RESULTS,
        method,
        RiskLowerBound,
        write,
        partial(read, method),
        state,
        check,
        when=lambda result: result.method == method and forms.is_table(result.models),
    )


_declare("change-of-measure", change_of_measure.state, change_of_measure.check)
_declare("localized", change_of_measure.state_localized, change_of_measure.check_localized)
for _method in SEARCHES:
    _declare(_method, change_of_measure.state, minimax.LOWER_CHECKS[_method])
