"""Checking a claim again from the raw class, with no solver and none of a solver's arithmetic."""

from dataclasses import dataclass
from typing import Any

from decopt.checking import inequalities
from decopt.checking.claims import Plain, claim_of
from decopt.checking.intervals import IntervalClass
from decopt.display import Rows, counted, interval
from decopt.errors import InputError
from decopt.results import Record

#: The most terms that one check may have to evaluate.
MAX_TERMS = 10_000_000
#: The second precision, in bits, holds any sum of floats exactly. It is tried only if need be.
_PRECISIONS = (160, 4400)

_CHECKS = {
    "dec": (inequalities.check_dec, "The prior proves the lower end, and p the upper."),
    "change-of-measure": (
        inequalities.check_change_of_measure,
        "The prior and the multipliers meet the change-of-measure inequality at every decision.",
    ),
    "localized": (
        inequalities.check_localized,
        "The kept models lie within the radius, and the prior proves their DEC. The theorem "
        "itself, and its constants, are taken on trust.",
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Verification(Record):
    """The outcome of :func:`verify`. It is true if the claim was proved.

    Attributes
    ----------
    valid
        Whether the witnesses prove the claim.
    claim
        The claim, in words.
    reason
        What was checked or, if the claim is rejected, the first thing that failed.
    """

    valid: bool
    claim: str
    reason: str

    def __bool__(self) -> bool:
        return self.valid

    def _title(self) -> str:
        return "Verified" if self.valid else "Rejected"

    def _rows(self) -> Rows:
        return [("claim", self.claim), ("reason", self.reason)]


def verify(result: Any) -> Verification:
    """Check a result's bracket again, in interval arithmetic, from the class and the witnesses.

    ``result`` comes from ``dec`` or ``regret_lower_bound`` on a ``FiniteClass``, or from
    ``load``. Each float stands for its exact value, and weights for their exact normalisation.

    Raises
    ------
    InputError
        If the result is of another kind, or too large. A false claim is reported, not raised.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from decopt import FiniteClass, dec
    >>> result = dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0, reference=[0.5, 0.5])
    >>> bool(verify(result)), bool(verify(replace(result, lower=0.031)))
    (True, False)
    """
    claim = claim_of(result)
    failure = _first_failure(claim)
    reason = failure or _CHECKS[claim["claim"]][1]
    if failure is None and claim["claim"] == "change-of-measure" and claim["lower"] <= 0:
        reason = "No regret is below 0, so the claim needs no certificate."
    return Verification(valid=failure is None, claim=_in_words(claim), reason=reason)


def _first_failure(claim: Plain) -> str | None:
    for bits in _PRECISIONS:
        try:
            inequalities.check_form(claim)
            _check_size(claim)
            _CHECKS[claim["claim"]][0](claim, IntervalClass(claim["class"], bits))
        except inequalities.Rejection as rejection:
            reason, undecided = rejection.args
            if not undecided:
                break
        except InputError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            return f"The claim is malformed: {error}."
        else:
            return None
    return str(reason)


def _check_size(claim: Plain) -> None:
    raw = claim["class"]
    models, decisions = len(raw["model_names"]), len(raw["decision_names"])
    width = len(raw.get("context_probabilities") or raw.get("rewards", [[0]])[0])
    drawn = sum(map(bool, claim["reference"].get("randomized", [1])))
    played = sum(sum(map(bool, row)) for row in claim.get("responses") or ())
    terms = models * width * (decisions * drawn + played)
    if terms > MAX_TERMS:
        raise InputError(
            f"result takes up to {terms:,} terms to verify; the limit is {MAX_TERMS:,}. Verify a "
            "smaller class, or give one model as the reference."
        )


def _in_words(claim: Plain) -> str:
    try:
        bracket = interval(claim["lower"], claim["upper"])
        if claim["claim"] != "dec":
            least = bracket[1:].partition(",")[0]
            return (
                f"In {counted(claim['rounds'], 'round')}, every algorithm has an expected regret "
                f"of at least {least} on some model."
            )
        of = " of the active models" if claim["active"] is not None else ""
        at = f"gamma {claim['gamma']:g} and {_reference_in_words(claim)}"
        return f"The {claim['divergence']} DEC{of} at {at} lies in {bracket}."
    except (TypeError, ValueError, OverflowError):
        return "The claim cannot be read."


def _reference_in_words(claim: Plain) -> str:
    """Name the reference, lest a bracket at one be read as a bracket at the worst."""
    if claim["responses"] is not None:
        return "the worst member"
    ((kind, value),) = claim["reference"].items()
    if kind == "member":
        return f'the member "{claim["class"]["model_names"][value]}"'
    return f"the given {kind} reference"
