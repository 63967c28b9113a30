"""What a result claims, as the plain lists, numbers and strings that a saved file holds.

Everything is read off by attribute and copied. Nothing is computed.
"""

from typing import Any

import numpy as np

from decopt.errors import InputError
from decopt.inputs import as_vector, check_size
from decopt.names import position
from decopt.references import Mixture, Randomized, is_member
from decopt.results import DecResult, Result
from decopt.storage import Saveable

Plain = dict[str, Any]

#: For each kind of claim, the result's attributes that it holds, besides the common ones.
FIELDS = {
    "dec": ("gamma", "divergence", "active", "responses"),
    "change-of-measure": ("rounds", "multipliers"),
    "localized": ("rounds", "gamma", "active"),
}
COMMON = ("value", "lower", "upper", "converged", "notes", "p", "prior")

#: The most numbers in any one table. As text that is some hundreds of megabytes.
MAX_NUMBERS = 10**7

_CERTIFIABLE = "Give a result of dec or of regret_lower_bound, on a FiniteClass."
_CHECKED_NOISES = ("means", "bernoulli", "gaussian", "categorical")


def claim_of(result: Any) -> Plain:
    """Read a result's class, claim and witnesses, or refuse one that is not a certificate."""
    if isinstance(result, Result) and result.searched:
        raise InputError(
            "result has an end that rests on a search, not on a witness, so it is not a "
            f"certificate. {_CERTIFIABLE}"
        )
    kind = (
        "dec"
        if type(result) is DecResult
        else isinstance(result, Result) and vars(result).get("method")
    )
    if not isinstance(kind, str) or kind not in FIELDS:
        remedy = "Read it with load(path) first." if isinstance(result, str) else _CERTIFIABLE
        raise InputError(f"result is a {type(result).__name__}, not a certificate. {remedy}")
    models = result.models
    if kind == "dec" and (
        result.penalties is not None or result.available is not None or result.floor
    ):
        raise InputError(
            "result was solved under penalties, available or floor, and has no checker."
        )
    if not isinstance(models, Saveable) or (tables := models.saved()) is None:
        raise InputError(
            f"result is for a {type(models).__name__}, which has no checker. {_CERTIFIABLE}"
        )
    if tables["noise"] not in _CHECKED_NOISES or "mean_rewards" in tables:
        raise InputError(
            "result is for a noise or for rewards that have no checker. Give a class of means "
            "alone, or a Bernoulli, Gaussian, categorical or contextual one."
        )
    check_size(
        (len(models.model_names), len(models.decision_names)), "A certificate's class", MAX_NUMBERS
    )
    names = {"model_names": list(models.model_names), "decision_names": list(models.decision_names)}
    return {
        "claim": kind,
        "class": {**{name: _plain(table) for name, table in tables.items()}, **names},
        "reference": _reference(result.reference, models),
        **{name: _plain(getattr(result, name)) for name in (*COMMON, *FIELDS[kind])},
    }


def _reference(reference: Any, models: Saveable) -> Plain:
    if is_member(reference):
        return {"member": position(reference, models.model_names, "reference")}
    if isinstance(reference, (Mixture, Randomized)):
        kind = "mixture" if isinstance(reference, Mixture) else "randomized"
        return {kind: reference.weights.tolist()}
    if np.asarray(reference, dtype=object).ndim < 2:
        reference = as_vector(reference, "reference", "decision", models.decision_names)
    return {"outside": np.asarray(reference, dtype=float).tolist()}


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        check_size(value.shape, "A certificate's table", MAX_NUMBERS)
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
