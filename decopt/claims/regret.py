"""The saved forms of the staged bound, the Bayes bound, and a bracket on the minimax regret."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from decopt.bounds.certificates import StagedCertificate
from decopt.bounds.results import SEARCHES, RegretLowerBound
from decopt.bounds.setting import MAX_ROUNDS
from decopt.checking import change_of_measure, minimax
from decopt.checking.proving import Claim
from decopt.claims import kind, lower_bounds
from decopt.errors import InputError
from decopt.fields import Fields
from decopt.inputs import MAX_MAGNITUDE
from decopt.minimax.blind import blind_guarantee
from decopt.minimax.controller import controller_guarantee
from decopt.minimax.results import MinimaxRegret
from decopt.models.saved.own_noise import divergence_rows, probability_rows
from decopt.noise import Noise


def _write_bound(result: RegretLowerBound) -> Claim:
    models, certificate = result.models, result.certificate
    saved, given = _write_class(models), None if certificate is None else asdict(certificate)
    if given is not None and isinstance(certificate, StagedCertificate):
        given["coupled"] = certificate.coupled.tolist()
        if saved.get("noise") == "own" and "hellinger" not in saved["tables"]:
            saved["tables"] |= _own_divergences(models.noise, saved["means"], certificate)
    return {
        "class": saved,
        **kind.write_bracket(result),
        **kind.write_policies(models),
        "rounds": result.rounds,
        "p": result.p,
        "prior": result.prior,
        "certificate": given,
    }


def _write_class(models: Any) -> Claim:
    return _with_chances(kind.write_table(models, "squared", []), models)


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
    inner = (_write_bound if lower.method in SEARCHES else lower_bounds.CHANGE_OF_MEASURE.write)(
        lower
    )
    shared: Claim = {key: inner.pop(key) for key in ("class", "policies") if key in inner}
    saved = _with_chances(shared["class"], result.models)
    if saved.get("noise") == "own" and agent.get("edges") is not None:
        raise InputError(
            "result rests on your noise's cdf, which has no checker. Give result.lower_bound."
        )
    return {
        **shared,
        **kind.write_bracket(result),
        "rounds": result.rounds,
        "lower_bound": {"claim": lower.method, **inner},
        "agent": dict(agent),
    }


def _read_minimax(fields: Fields) -> MinimaxRegret:
    models, ends = kind.read_table(fields), kind.read_bracket(fields)
    names = kind.read_own_policies(fields, models)
    inner, agent = fields.part("lower_bound"), fields.part("agent")
    method = inner.choice("claim", [*minimax.LOWER_CHECKS])
    if agent.has("p"):
        guarantee = blind_guarantee(ends["upper"], agent.numbers("p", len(names)))
    else:
        options = {
            "steps": agent.count("steps"),
            **{
                key: agent.positions(key, lower_bounds.LARGE, None)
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
        lower_bound=lower_bounds.read_bound(method, inner, models, names),
        guarantee=guarantee,
    )


STAGED, BAYES = (
    kind.Kind(
        name,
        partial(lower_bounds.takes, name),
        _write_bound,
        partial(lower_bounds.read, name),
        change_of_measure.state,
        minimax.LOWER_CHECKS[name],
    )
    for name in ("staged", "bayes")
)
MINIMAX = kind.Kind(
    "minimax-regret",
    lambda result: isinstance(result, MinimaxRegret) and kind.is_table(result.models),
    _write_minimax,
    _read_minimax,
    minimax.state,
    minimax.check,
)
