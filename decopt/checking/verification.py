"""The outcome of a check."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decopt.checking.proving import Claim, Rejection, Statement
from decopt.display import Rows, assumes
from decopt.errors import InputError
from decopt.results import Record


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
    assumptions
        What the claim rests on that no check can show, in words.

    Examples
    --------
    >>> from decopt import FiniteClass, dec, verify
    >>> verify(dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0)).reason
    'The prior proves the lower end, and p the upper.'
    """

    valid: bool
    claim: str
    reason: str
    assumptions: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.valid

    def _title(self) -> str:
        return "Verified" if self.valid else "Rejected"

    def _rows(self) -> Rows:
        return [("claim", self.claim), ("reason", self.reason), *assumes(self.assumptions)]


def judge(
    claim: Claim, state: Callable[[Claim], Statement], check: Callable[[Claim], str]
) -> Verification:
    """Word a claim and check it. One that is malformed is rejected, as a false one is."""
    words, valid, assumptions = "The claim cannot be read.", False, tuple[str, ...]()
    try:
        with np.errstate(all="ignore"):
            words, assumptions = state(claim)
            reason, valid = check(claim), True
    except Rejection as rejection:
        reason = str(rejection)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        reason = f"The claim is malformed: {error}."
    return Verification(valid=valid, claim=words, reason=reason, assumptions=assumptions)
