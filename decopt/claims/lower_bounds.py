"""The saved forms of the lower bounds on regret from one reference."""

from functools import partial
from typing import Any

from decopt.bounds.results import RegretLowerBound
from decopt.bounds.setting import MAX_ROUNDS
from decopt.checking import change_of_measure, localized
from decopt.checking.proving import Claim
from decopt.claims import kind
from decopt.fields import Fields
from decopt.names import Names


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
        "rounds": result.rounds,
        "p": result.p,
        "prior": result.prior,
        **own,
    }


def _read(method: str, fields: Fields) -> RegretLowerBound:
    models = kind.read_table(fields)
    return read_bound(method, fields, models, kind.read_own_policies(fields, models))


def read_bound(method: str, fields: Fields, models: Any, names: Names) -> RegretLowerBound:
    """Read a bound whose class, with the names of its decisions, has been read."""
    count = len(models.model_names)
    own: dict[str, Any]
    if method == "localized":
        own = {"gamma": fields.number("gamma"), "active": fields.mask("active", count)}
    else:
        own = {"multipliers": fields.numbers("multipliers", count)}
    return RegretLowerBound(
        **kind.read_bracket(fields),
        **own,
        method=method,
        rounds=fields.count("rounds", high=MAX_ROUNDS),
        reference=kind.read_reference(fields.part("reference"), models),
        p=fields.numbers("p", len(names)),
        prior=fields.numbers("prior", count),
        decisions=names,
        models=models,
    )


CHANGE_OF_MEASURE, LOCALIZED = (
    kind.Kind(name, partial(takes, name), _write, partial(_read, name), module.state, module.check)
    for name, module in (("change-of-measure", change_of_measure), ("localized", localized))
)
