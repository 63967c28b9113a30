"""Checking a claim again from the raw class, with no solver and none of a solver's arithmetic."""

import math
from dataclasses import dataclass
from typing import Any

from decopt.checking.claims import Plain, claim_of
from decopt.checking.intervals import Interval, IntervalClass, Model, Weights
from decopt.display import DIVERGENCES, Rows, interval
from decopt.errors import InputError
from decopt.results import Record

#: The most terms that one check may have to evaluate.
MAX_TERMS = 10_000_000
#: The second precision, in bits, holds any sum of floats exactly. It is tried only if need be.
_PRECISIONS = (160, 4400)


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


class _Rejection(Exception):
    """A check failed. The arguments are the reason, and whether more precision might help."""


def verify(result: Any) -> Verification:
    """Check a result's bracket again, in interval arithmetic, from the class and the witnesses.

    ``result`` comes from ``dec`` on a ``FiniteClass``, from ``regret_lower_bound``, or from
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
    check, reason = _CHECKS[claim["claim"]]
    valid = False
    for bits in _PRECISIONS:
        try:
            _check_form(claim)
            check(claim, IntervalClass(claim["class"], bits))
        except _Rejection as rejection:
            reason, undecided = rejection.args
            if undecided:
                continue
        except InputError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            reason = f"The claim is malformed: {error}."
        else:
            valid, reason = True, _CHECKS[claim["claim"]][1]
        break
    return Verification(valid=valid, claim=_in_words(claim), reason=reason)


def _require(holds: bool | None, otherwise: str) -> None:
    if not holds:
        raise _Rejection(otherwise, holds is None)


def _check_form(claim: Plain) -> None:
    """Check the signs and sizes that the inequalities below take for granted."""
    models, decisions = (len(claim["class"][axis]) for axis in ("model_names", "decision_names"))
    for name in ("lower", "upper"):
        _require(math.isfinite(claim[name]), f"{name} is {claim[name]}.")
    end = "upper" if claim["claim"] == "dec" else "lower"
    _require(claim["value"] == claim[end], f"value differs from {end}, which is what is proved.")
    _require(0 <= claim.get("gamma", 0) < math.inf, "gamma is negative or not finite.")
    rounds = claim.get("rounds", 1)
    _require(type(rounds) is int and rounds >= 1, "rounds is not a whole number of at least 1.")
    _require(claim.get("divergence", "kl") in DIVERGENCES, "The divergence is unknown.")
    for name in ("active", "responses"):
        given = claim.get(name)
        _require(given is None or len(given) == models, f"{name} needs one entry for each model.")
    vectors = [("p", claim["p"], decisions), ("prior", claim["prior"], models)]
    vectors += [("A response", row, decisions) for row in claim.get("responses") or ()]
    vectors += [("multipliers", claim["multipliers"], models)] if "multipliers" in claim else []
    for name, vector, size in vectors:
        _require(len(vector) == size, f"{name} has {len(vector)} entries, not {size}.")
        _require(all(0 <= x < math.inf for x in vector), f"{name} has an entry below 0, or none.")
        _require(any(vector) or size == models, f"{name} has no positive entry.")
    _check_size(claim, models, decisions)


def _check_size(claim: Plain, models: int, decisions: int) -> None:
    raw = claim["class"]
    width = len(raw.get("context_probabilities") or raw.get("rewards", [[0]])[0])
    drawn = sum(map(bool, claim["reference"].get("randomized", [1])))
    played = sum(sum(map(bool, row)) for row in claim.get("responses") or ())
    terms = models * width * (decisions * drawn + played)
    if terms > MAX_TERMS:
        raise InputError(
            f"result takes up to {terms:,} terms to verify; the limit is {MAX_TERMS:,}. Verify a "
            "smaller class, or give one model as the reference."
        )


def _check_dec(claim: Plain, models: IntervalClass) -> None:
    _check_game(claim, models, claim["divergence"], models.iv.one)


def _check_game(claim: Plain, models: IntervalClass, divergence: str, scale: Interval) -> None:
    """Check ``lower <= scale min(prior' G)`` and ``scale max(G p) <= upper``."""
    gamma, names = models.iv.mpf(claim["gamma"]), claim["class"]["model_names"]
    active = [at for at in range(models.models) if (claim["active"] or names)[at] is not False]

    def price(member: int, decision: int, reference: list[tuple[Model, Interval]]) -> Interval:
        if gamma == 0:  # Even an infinite divergence is then free.
            return gamma
        own = models.member(member)
        terms = (w * models.divergence(divergence, own, other, decision) for other, w in reference)
        return gamma * models.total(terms)

    def check_play(p: Weights, reference: list[tuple[Model, Interval]], label: str) -> None:
        upper = claim["upper"] / scale
        for member in active:
            payoff = models.total(w * models.gaps(member)[decision] for decision, w in p)
            for decision, w in p:
                if payoff <= upper:  # No price is negative, so the rest could only help.
                    break
                payoff -= w * price(member, decision, reference)
            _require(payoff <= upper, f'Against {label}, model "{names[member]}" exceeds upper.')

    reference = models.reference(claim["reference"])
    check_play(models.normalised(claim["p"]), reference, "p")
    if claim.get("responses") is not None:
        _require("member" in claim["reference"], "The worst member's reference is not a member.")
        for member in active:
            response = models.normalised(claim["responses"][member])
            label = f'the response to "{names[member]}"'
            check_play(response, models.reference({"member": member}), label)

    if claim["lower"] <= 0 and claim["reference"].get("member") in active:
        return  # The reference itself costs nothing, and has no gap below 0.
    prior = models.normalised(claim["prior"])
    _require(bool(prior), "prior has no positive entry.")
    _require({at for at, _ in prior} <= {*active}, "prior weighs a model that is not active.")
    for decision, name in enumerate(claim["class"]["decision_names"]):
        terms = (
            w * (models.gaps(at)[decision] - price(at, decision, reference)) for at, w in prior
        )
        payoff = scale * models.total(terms)
        _require(payoff >= claim["lower"], f'Against the prior, "{name}" gets less than lower.')


def _check_change_of_measure(claim: Plain, models: IntervalClass) -> None:
    """Check that ``p`` meets the program at ``upper``, and the certificate at ``lower``."""
    iv, rounds, names = models.iv, claim["rounds"], claim["class"]["model_names"]
    _require("randomized" not in claim["reference"], "The reference is not one model.")
    _require(models.noise != "means", "The class has no distributions.")
    ((reference, _),) = models.reference(claim["reference"])

    def cost(member: int, decision: int) -> Interval:
        return rounds * models.divergence("kl", reference, models.member(member), decision)

    p, rate = models.normalised(claim["p"]), iv.mpf(claim["upper"]) / rounds
    _require(rate >= 0, "upper is below 0.")
    for member in range(models.models):
        regret = models.total(w * models.gaps(member)[decision] for decision, w in p)
        if not regret <= rate:
            span = models.largest(models.gaps(member))
            seen, unseen = min((regret / span).b, iv.one), (rate / span.b).a
            needed = models.kl([seen, 1 - seen], [unseen, 1 - unseen]) if unseen < seen else iv.zero
            paid = models.total(w * cost(member, decision) for decision, w in p)
            # At a finer precision the ends above may move, so a failure here is never final.
            _require(needed <= paid or None, f'At upper, p does not rule out "{names[member]}".')

    if claim["lower"] <= 0:
        return  # No regret is below 0.
    rate, needed, rows = iv.mpf(claim["lower"]) / rounds, iv.zero, []
    for member, weight in models.normalised(claim["prior"]):
        span, multiplier = models.largest(models.gaps(member)), claim["multipliers"][member]
        _require(span > 0, f'prior weighs "{names[member]}", which has no gap.')
        needed += weight * models.log(1 + rate / span * (models.exp(iv.mpf(multiplier)) - 1))
        rows.append((member, weight, multiplier / span))
    _require(any(slope > 0 for *_, slope in rows), "No model has both weight and a multiplier.")
    for decision, name in enumerate(claim["class"]["decision_names"]):
        terms = (
            w * (slope * models.gaps(at)[decision] - cost(at, decision)) for at, w, slope in rows
        )
        _require(models.total(terms) >= needed, f'The certificate falls short at "{name}".')


def _check_localized(claim: Plain, models: IntervalClass) -> None:
    """Check the theorem's assumptions, and the DEC of the active models, times ``T / 6``."""
    iv, raw, rounds = models.iv, claim["class"], claim["rounds"]
    center = claim["reference"].get("member")
    _require(center is not None and claim["active"][center] is True, "The reference is not kept.")
    _require(models.noise != "means", "The class has no distributions.")
    everyone = [models.member(member) for member in range(models.models)]
    ratio = +iv.e if models.noise != "gaussian" else iv.inf
    for cell in sorted({cell for play in models.plays for cell, _ in play}):
        laws = [model(cell) for model in everyone]
        paid = raw["rewards"][cell] if models.noise == "categorical" else [2]
        if not 0 <= min(paid) <= max(paid) <= 1:
            inside = all(law.mean >= 0 and law.mean <= 1 for law in laws)
            _require(inside or None, "A mean lies outside [0, 1].")
        for chances in zip(*(law.chances for law in laws), strict=True):
            most, least = max(x.b for x in chances), min(x.a for x in chances)
            if most > 0:
                ratio = max(ratio.b, (most / least).b if least > 0 else iv.inf)
    radius = claim["gamma"] / (2**11 * rounds * models.log(min(ratio.b, iv.mpf(2 * rounds))))
    for member, name in enumerate(raw["model_names"]):
        if claim["active"][member] is not False and member != center:
            pairs = zip(models.gaps(member), models.gaps(center), strict=True)
            apart = models.largest([abs(own - other) for own, other in pairs])
            _require(apart <= radius, f'Model "{name}" lies outside the radius that gamma allows.')
    _check_game(claim, models, "hellinger", iv.mpf(rounds) / 6)


_CHECKS = {
    "dec": (_check_dec, "The prior proves the lower end, and p the upper."),
    "change-of-measure": (
        _check_change_of_measure,
        "The prior and the multipliers meet the change-of-measure inequality at every decision.",
    ),
    "localized": (
        _check_localized,
        "The kept models lie within the radius, and the prior proves their DEC. The theorem "
        "itself, and its constants, are taken on trust.",
    ),
}


def _in_words(claim: Plain) -> str:
    try:
        bracket = interval(claim["lower"], claim["upper"])
        if claim["claim"] != "dec":
            least = bracket[1:].partition(",")[0]
            return (
                f"In {claim['rounds']:,} rounds, every algorithm has an expected regret of at "
                f"least {least} on some model."
            )
        of = " of the active models" if claim["active"] is not None else ""
        at = " and the worst member" if claim["responses"] is not None else ""
        divergence = claim["divergence"]
        return f"The {divergence} DEC{of} at gamma {claim['gamma']:g}{at} lies in {bracket}."
    except (TypeError, ValueError, OverflowError):
        return "The claim cannot be read."
