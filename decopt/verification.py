"""The list of the kinds of claim, and ``verify``, which runs a result's own check."""

from os import PathLike
from typing import Any

from decopt.checking.proving import Verification, judge
from decopt.classes.claims import Kind
from decopt.classes.convex import claims as continuous
from decopt.classes.finite import claims as dec
from decopt.classes.linear import claims
from decopt.classes.parametric import claims as parametric
from decopt.coefficients import exploration
from decopt.core.errors import InputError
from decopt.core.results import Result
from decopt.pac import claims as designs
from decopt.risk import claims as lower_bounds
from decopt.risk import claims as regret
from decopt.risk.results import MinimaxRegret

#: Every kind, by the name that its files give.
KINDS = {
    kind.name: kind
    for kind in (
        dec.FINITE,
        dec.STEP,
        continuous.HULL,
        continuous.POLYTOPE,
        claims.BALL,
        continuous.LINEAR,
        parametric.PARAMETRIC,
        lower_bounds.CHANGE_OF_MEASURE,
        lower_bounds.LOCALIZED,
        regret.STAGED,
        regret.BAYES,
        regret.MINIMAX,
        exploration.STEP,
        designs.OPTIMAL,
        designs.COMPLEXITY,
        designs.ROUND,
    )
}

_REMEDY = "The manual's page on verifying lists those that have one."


def kind_of(result: Any) -> Kind:
    """Find a result's kind, or refuse one that is not a certificate."""
    name = type(result).__name__
    if not isinstance(result, Result):
        remedy = "Give one result. An agent or a learner has a save method of its own."
        if isinstance(result, (str, PathLike)):
            remedy = "The calls are save(result, path) and verify(load(path))."
        raise InputError(f"result is a {name}, not a certificate. {remedy}")
    found = next((kind for kind in KINDS.values() if kind.takes(result)), None)
    if result.searched and not (found and found.checks_one_end):
        raise InputError(
            "result has an end that rests on a search, not on a witness, so it is not a "
            "certificate." + " Its lower_bound is one." * isinstance(result, MinimaxRegret)
        )
    if found is not None:
        return found
    raise InputError(f"result is a {name} that has no checker. {_REMEDY}")


def verify(result: Any) -> Verification:
    """Check a result's claim again from its class and its witnesses, in interval arithmetic.

    No solver runs. Each float stands for its exact value, and weights for their exact
    normalisation.

    Parameters
    ----------
    result
        A DEC, a bound on regret or a design, as it was returned or as :func:`load` read it.

    Returns
    -------
    Verification
        True if the witnesses prove the claim. A false claim is reported, not raised.

    Raises
    ------
    InputError
        If the result has no witnesses, or is too large to check.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from decopt import FiniteClass, dec
    >>> result = dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0, reference=[0.5, 0.5])
    >>> bool(verify(result)), bool(verify(replace(result, lower=0.031)))
    (True, False)
    """
    kind = kind_of(result)
    return judge(kind.write(result), kind.state, kind.check)
