"""Results as claims: the file that holds one with its class and witnesses, and ``verify``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, cast

from decopt.checking.proving import Claim, Statement, Verification, judge
from decopt.core.errors import InputError
from decopt.core.results import Result
from decopt.store.fields import Fields, Given, Withheld
from decopt.store.form import Form, Format, Saved

#: All that version 1 gave a meaning to. It ignored other keys, which must not gain one now.
_VERSION_1 = {
    *("version", "claim", "class", "reference", "value", "lower", "upper", "converged"),
    *("notes", "p", "prior", "gamma", "divergence", "active", "responses", "rounds", "multipliers"),
}
_VERSION_1_CLASS = {
    *("noise", "means", "sigma", "probabilities", "rewards", "context_probabilities", "policies"),
    *("model_names", "decision_names"),
}


@dataclass(frozen=True, eq=False)
class ClaimForm(Form):
    """The form of one kind of claim. ``state`` and ``check`` come from its module in ``checking``.

    It may gain optional keys with no new version, as a reader refuses a key that it does not know.
    ``write`` may put a user's function under its keyword. The checker then gets the function, a
    file gets a mark, and ``read`` takes it back with ``Fields.function``.
    """

    state: Callable[[Claim], Statement]
    #: Says what it checked, or raises ``Rejection``.
    check: Callable[[Claim], str]
    #: Whether the claim leaves out an end that rests on a search.
    checks_one_end: bool = False
    #: What to verify in place of a result of this type that rests on a search.
    remedy: str = ""


def write_bracket(result: Result) -> Claim:
    """Return the keys that every claim has."""
    ends = {"value": result.value, "lower": result.lower, "upper": result.upper}
    return {**ends, "converged": bool(result.converged), "notes": list(result.notes)}


def read_bracket(fields: Fields) -> dict[str, Any]:
    """Return those keys as arguments of a result, which may then hold a false claim."""
    ends = {name: fields.number(name, infinite=True) for name in ("value", "lower", "upper")}
    notes = tuple(fields.list_of("notes", str))
    return {**ends, "converged": fields.flag("converged"), "notes": notes, "admitted": True}


def verify(result: Any, **given: Any) -> Verification:
    """Check a result's claim again from its class and its witnesses, in interval arithmetic.

    No solver runs. Each float stands for its exact value, and weights for their exact
    normalisation.

    Parameters
    ----------
    result
        A DEC, a bound on regret or a design, as it was returned or as :func:`load` read it.
    **given
        A function of yours that the claim is about, if :func:`load` was not given it again.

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
    form, functions = _form_of(result), Given(given)

    def supplied(name: str, held: Any) -> Any:
        if isinstance(function := functions.take(name, held), Withheld):
            raise function.refusal(f"verify(result, {name}=...)")
        return function

    claim = _with_functions(form.write(result), supplied)
    functions.refuse_unused("verify", result)
    return judge(claim, form.state, form.check)


def _form_of(result: Any) -> ClaimForm:
    """Find a result's form, or refuse one that is not a certificate."""
    name = type(result).__name__
    if not isinstance(result, Result):
        remedy = "Give one result."
        if isinstance(result, (str, PathLike)):
            remedy = "The calls are save(result, path) and verify(load(path))."
        raise InputError(f"result is a {name}, not a certificate. {remedy}")
    form = cast(ClaimForm | None, RESULTS.find(result))
    if result.searched and not (form and form.checks_one_end):
        remedies = [cast(ClaimForm, other).remedy for other in RESULTS.candidates(result)]
        raise InputError(
            "result has an end that rests on a search, not on a witness, so it is not a "
            f"certificate. {max(remedies, default='')}".strip()
        )
    if form is None:
        raise InputError(
            f"result is a {name} that has no checker. The manual's page on verifying lists those "
            "that have one."
        )
    return form


def _with_functions(claim: Claim, change: Callable[[str, Any], Any]) -> Claim:
    """Replace each function in a claim, at any depth, by ``change(key, function)``."""
    changed = dict(claim)
    for key, value in claim.items():
        if isinstance(value, dict):
            changed[key] = _with_functions(value, change)
        elif callable(value):
            changed[key] = change(key, value)
    return changed


def _mark(name: str, held: Any) -> Saved:
    return (held if isinstance(held, Withheld) else Withheld(name, type(held).__name__)).record()


class _ResultFormat(Format):
    def takes(self, thing: Any) -> bool:
        return isinstance(thing, Result)

    def to_document(self, thing: Any) -> Saved:
        document = _with_functions(_form_of(thing).record(thing), _mark)
        for claim in (document, document.get("lower_bound", {})):
            for name in ("value", "lower", "upper", "ceiling", "estimate"):
                if claim.get(name) in (-math.inf, math.inf):
                    claim[name] = str(claim[name])
        return document

    def from_document(self, fields: Fields) -> Any:
        result = self.read(fields)
        if fields.count("version") > 1:
            fields.refuse_unread()
        return result


def _from_version_1(document: Saved) -> Saved:
    """Drop from a file of version 1 what that version ignored. The rest is valid in version 2."""
    kept = {key: value for key, value in document.items() if key in _VERSION_1}
    if isinstance(saved := kept.get("class"), dict):
        kept["class"] = {key: value for key, value in saved.items() if key in _VERSION_1_CLASS}
    return kept


def _from_version_2(document: Saved) -> Saved:
    """Rename the ``upper`` of a lower bound from one reference, which was no bound on regret."""
    if isinstance(inner := document.get("lower_bound"), dict):
        return document | {"lower_bound": _from_version_2(inner)}
    if document.get("claim") in ("change-of-measure", "localized") and "upper" in document:
        return document | {"ceiling": document["upper"], "upper": "inf"}
    return document


RESULTS = _ResultFormat("decopt-result", "claim", migrations=(_from_version_1, _from_version_2))
