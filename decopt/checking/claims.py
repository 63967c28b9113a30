"""What a result claims, as the plain lists, numbers and strings that a saved file holds.

Everything is read off by attribute and copied. Nothing is computed.
"""

from typing import Any

import numpy as np

from decopt.errors import InputError
from decopt.inputs import as_vector, check_size
from decopt.names import position
from decopt.references import Mixture, Randomized, is_member
from decopt.results import DecResult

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


def claim_of(result: Any) -> Plain:
    """Read a result's class, claim and witnesses, or refuse one that is not a certificate."""
    if getattr(result, "searched", False):
        raise InputError(
            "result has an end that rests on a search, not on a witness, so it is not a "
            f"certificate. {_CERTIFIABLE}"
        )
    kind = "dec" if type(result) is DecResult else getattr(result, "method", None)
    if not isinstance(kind, str) or kind not in FIELDS:
        remedy = "Read it with load(path) first." if isinstance(result, str) else _CERTIFIABLE
        raise InputError(f"result is a {type(result).__name__}, not a certificate. {remedy}")
    models = result.models
    if not hasattr(models, "noise") or not hasattr(models, "finite"):
        raise InputError(
            f"result is for a {type(models).__name__}, which has no checker. {_CERTIFIABLE}"
        )
    check_size(models.means.shape, "A certificate's class", MAX_NUMBERS)
    names = {"model_names": list(models.model_names), "decision_names": list(models.decision_names)}
    return {
        "claim": kind,
        "class": {**_noise(models.noise), **names},
        "reference": _reference(result.reference, models),
        **{name: _plain(getattr(result, name)) for name in (*COMMON, *FIELDS[kind])},
    }


def _noise(noise: Any) -> Plain:
    if noise.kind == "contextual":
        shape = (-1, len(noise.context_probabilities), noise.actions)
        by_cell = {
            name: value if name == "noise" else np.reshape(value, shape).tolist()
            for name, value in _noise(noise.cells).items()
        }
        return {**by_cell, **_attributes(noise, "context_probabilities", "policies")}
    tables = {
        "means": ("means",),
        "bernoulli": ("means",),
        "gaussian": ("means", "sigma"),
        "categorical": ("probabilities", "rewards"),
    }
    if noise.kind not in tables:
        raise InputError(
            f'result is for a class of the kind "{noise.kind}", which has no checker. Give one '
            "of means alone, or a Bernoulli, Gaussian, categorical or contextual one."
        )
    return {"noise": noise.kind, **_attributes(noise, *tables[noise.kind])}


def _reference(reference: Any, models: Any) -> Plain:
    if is_member(reference):
        return {"member": position(reference, models.model_names, "reference")}
    if isinstance(reference, (Mixture, Randomized)):
        kind = "mixture" if isinstance(reference, Mixture) else "randomized"
        return {kind: reference.weights.tolist()}
    if models.noise.kind not in ("categorical", "contextual"):
        reference = as_vector(reference, "reference", "decision", models.decision_names)
    return {"outside": np.asarray(reference, dtype=float).tolist()}


def _attributes(owner: Any, *names: str) -> Plain:
    return {name: _plain(getattr(owner, name)) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        check_size(value.shape, "A certificate's table", MAX_NUMBERS)
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
