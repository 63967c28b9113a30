"""The saved forms of the lower bounds on regret from one reference, and the reader of all."""

from functools import partial
from typing import Any

import numpy as np

from decopt.bounds.certificates import BayesCertificate, StagedCertificate
from decopt.bounds.results import SEARCHES, RegretLowerBound
from decopt.bounds.setting import MAX_ROUNDS
from decopt.checking import change_of_measure, localized
from decopt.checking.proving import Claim
from decopt.claims import kind
from decopt.fields import Fields
from decopt.names import Names

#: The largest count that a file may hold.
LARGE = 2**53


def takes(method: str, result: Any) -> bool:
    """Tell whether a result is a lower bound by this method, on a finite class."""
    is_bound = isinstance(result, RegretLowerBound) and result.method == method
    return is_bound and kind.is_table(result.models)


def _write(result: RegretLowerBound) -> Claim:
    models, reference = result.models, kind.write_reference(result.reference, result.models)
    own: Claim
    if result.method == "localized":
        saved = kind.write_table(models, "hellinger", [reference])
        own = {
            "gamma": result.gamma,
            "active": None if result.active is None else result.active.tolist(),
        }
    else:
        saved = kind.write_table(models, "kl", [reference], reverse=True)
        own = {"multipliers": result.multipliers}
    return {
        "class": saved,
        "reference": reference,
        **kind.write_bracket(result),
        **kind.write_policies(models),
        "ceiling": result.ceiling,
        "rounds": result.rounds,
        "p": result.p,
        "prior": result.prior,
        **own,
    }


def read(method: str, fields: Fields) -> RegretLowerBound:
    """Read a bound with its class."""
    models = kind.read_table(fields)
    return read_bound(method, fields, models, kind.read_own_policies(fields, models))


def read_bound(method: str, fields: Fields, models: Any, names: Names) -> RegretLowerBound:
    """Read a bound whose class, with the names of its decisions, has been read."""
    count = len(models.model_names)
    own: dict[str, Any] = {}
    if method in SEARCHES:
        if fields.has("certificate"):
            given = fields.part("certificate")
            own = {"certificate": _read_certificate(method, given, models, len(names))}
    elif method == "localized":
        own = {"gamma": fields.number("gamma"), "active": fields.mask("active", count)}
    else:
        own = {"multipliers": fields.numbers("multipliers", count)}
    if method not in SEARCHES:
        own["ceiling"] = fields.number("ceiling", infinite=True)
    return RegretLowerBound(
        **kind.read_bracket(fields),
        **own,
        method=method,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        reference=None
        if method in SEARCHES
        else kind.read_reference(fields.part("reference"), models),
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
    if fields.typed("patchworks", list):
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


CHANGE_OF_MEASURE, LOCALIZED = (
    kind.Kind(name, partial(takes, name), _write, partial(read, name), module.state, module.check)
    for name, module in (("change-of-measure", change_of_measure), ("localized", localized))
)
