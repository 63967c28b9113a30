"""The inequalities that make each kind of claim true. Each check raises if one of them fails."""

import math

from decopt.checking.claims import Plain
from decopt.checking.intervals import Interval, IntervalClass, Model, Weights
from decopt.display import DIVERGENCES


class Rejection(Exception):
    """A check failed. The arguments are the reason, and whether more precision might help."""


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Rejection(otherwise, False)


def _prove(small: Interval, large: Interval, otherwise: str) -> None:
    """Require ``small <= large`` for all numbers in the two intervals."""
    if not small.b <= large.a:
        raise Rejection(otherwise, small.a <= large.b)


def check_form(claim: Plain) -> None:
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
    plays = [("p", claim["p"]), *(("A response", row) for row in claim.get("responses") or ())]
    vectors = [(name, play, decisions) for name, play in plays]
    vectors += [(name, claim[name], models) for name in ("prior", "multipliers") if name in claim]
    mixed = claim["reference"].keys() & {"mixture", "randomized"}
    vectors += [("reference", claim["reference"][kind], models) for kind in mixed]
    for name, vector, size in vectors:
        _require(len(vector) == size, f"{name} has {len(vector)} entries, not {size}.")
        signed = all(0 <= entry < math.inf for entry in vector)
        _require(signed, f"{name} has an entry that is negative or not finite.")
    for name, play in plays:
        _require(any(play), f"{name} has no positive entry.")


def check_dec(claim: Plain, models: IntervalClass) -> None:
    """Check a bracket on the offset DEC."""
    _check_game(claim, models, claim["divergence"], models.iv.one)


def _check_game(claim: Plain, models: IntervalClass, divergence: str, scale: Interval) -> None:
    """Check ``lower <= scale min(prior' G)`` and ``scale max(G p) <= upper``."""
    gamma, lower, upper = (models.iv.mpf(claim[name]) for name in ("gamma", "lower", "upper"))
    lower, upper, names = lower / scale, upper / scale, claim["class"]["model_names"]
    active = [at for at in range(models.models) if claim["active"] is None or claim["active"][at]]

    def price(member: int, decision: int, reference: list[tuple[Model, Interval]]) -> Interval:
        if claim["gamma"] == 0:  # Even an infinite divergence is then free.
            return gamma
        own = models.member(member)
        terms = (w * models.divergence(divergence, own, other, decision) for other, w in reference)
        return gamma * models.total(terms)

    def check_play(p: Weights, reference: list[tuple[Model, Interval]], label: str) -> None:
        for member in active:
            payoff = models.total(w * models.gap(member, decision) for decision, w in p)
            for decision, w in p:
                if payoff.b <= upper.a:  # No price is negative, so the rest could only help.
                    break
                payoff -= w * price(member, decision, reference)
            _prove(payoff, upper, f'Against {label}, model "{names[member]}" gets more than upper.')

    reference = models.reference(claim["reference"])
    check_play(models.normalised(claim["p"]), reference, "p")
    if claim.get("responses") is not None:
        _require(claim["reference"].get("member") in active, "The worst member is not a member.")
        for member in active:
            response = models.normalised(claim["responses"][member])
            label = f'the response to "{names[member]}"'
            check_play(response, models.reference({"member": member}), label)

    if claim["lower"] <= 0 and claim["reference"].get("member") in active:
        return  # The reference itself has no price, and no gap below 0.
    prior = models.normalised(claim["prior"])
    _require(bool(prior), "prior has no positive entry.")
    _require({at for at, _ in prior} <= {*active}, "prior weighs a model that is not active.")
    for decision, name in enumerate(claim["class"]["decision_names"]):
        payoff = models.total(
            w * (models.gap(at, decision) - price(at, decision, reference)) for at, w in prior
        )
        _prove(lower, payoff, f'Against the prior, decision "{name}" gives less than lower.')


def check_change_of_measure(claim: Plain, models: IntervalClass) -> None:
    """Check the certificate at ``lower``, and that ``p`` meets every constraint at ``upper``."""
    iv, rounds, names = models.iv, claim["rounds"], claim["class"]["model_names"]
    _require("randomized" not in claim["reference"], "The reference is not one model.")
    _require(models.noise != "means", "The class has no distributions.")
    ((reference, _),) = models.reference(claim["reference"])

    def cost(member: int, decision: int) -> Interval:
        return rounds * models.divergence("kl", reference, models.member(member), decision)

    if claim["lower"] > 0:  # No regret is below 0.
        rate, needed, rows = iv.mpf(claim["lower"]) / rounds, iv.zero, []
        for member, weight in models.normalised(claim["prior"]):
            span = models.span(member)
            multiplier = iv.mpf(claim["multipliers"][member])
            _require(span.a > 0, f'prior weighs model "{names[member]}", which has no gap.')
            needed += weight * models.log(1 + rate / span * (models.exp(multiplier) - 1))
            rows.append((member, weight, multiplier / span))
        _require(any(slope.a > 0 for *_, slope in rows), "No model has weight and a multiplier.")
        for decision, name in enumerate(claim["class"]["decision_names"]):
            gained = models.total(
                w * (slope * models.gap(at, decision) - cost(at, decision)) for at, w, slope in rows
            )
            _prove(needed, gained, f'The certificate falls short of lower at decision "{name}".')

    _require(claim["upper"] >= 0, "upper is below 0.")
    p, rate = models.normalised(claim["p"]), iv.mpf(claim["upper"]) / rounds
    for member, name in enumerate(names):
        regret = models.total(w * models.gap(member, decision) for decision, w in p)
        if regret.b <= rate.a:
            continue
        span = models.span(member)
        seen, unseen = min((regret / span).b, iv.one), (rate / span.b).a
        needed = models.kl([seen, 1 - seen], [unseen, 1 - unseen]) if unseen < seen else iv.zero
        paid = iv.zero
        for decision, w in p:
            if needed.b <= paid.a:  # No cost is negative, so the rest could only help.
                break
            paid += w * cost(member, decision)
        _prove(needed, paid, f'At upper, p breaks the constraint of model "{name}".')


def check_localized(claim: Plain, models: IntervalClass) -> None:
    """Check the theorem's assumptions, and ``T / 6`` times the DEC of the active models."""
    iv, raw, rounds = models.iv, claim["class"], claim["rounds"]
    center = claim["reference"].get("member")
    _require(center is not None and claim["active"][center], "The reference is not a kept member.")
    _require(models.noise != "means", "The class has no distributions.")
    ratio = iv.inf if models.noise == "gaussian" else iv.e.b
    for cell in {cell for play in models.plays for cell, _ in play}:
        laws = [models.member(member)(cell) for member in range(models.models)]
        for chances in zip(*(law.chances for law in laws), strict=True):
            most, least = max(x.b for x in chances), min(x.a for x in chances)
            if most > 0:
                ratio = max(ratio, (most / least).b if least > 0 else iv.inf)
    radius = claim["gamma"] / (2**11 * rounds * models.log(min(ratio, iv.mpf(2 * rounds))))
    # Normalising blurs a mean of exactly 1, so rewards in [0, 1] are taken to settle the matter.
    rewards = [reward for row in raw.get("rewards", ()) for reward in row]
    by_cell = raw["means"] if "policies" in raw else ()
    rewards += [mean for table in by_cell for row in table for mean in row]
    settled = rewards and 0 <= min(rewards) <= max(rewards) <= 1
    for member, name in enumerate(raw["model_names"]):
        for decision in range(models.decisions):
            if not settled:
                excess = abs(2 * models.mean(member, decision) - 1)
                _prove(excess, iv.one, f'Model "{name}" has a mean outside [0, 1].')
            if claim["active"][member] and member != center:
                apart = abs(models.gap(member, decision) - models.gap(center, decision))
                _prove(apart, radius, f'Model "{name}" lies outside the radius that gamma allows.')
    _check_game(claim, models, "hellinger", iv.mpf(rounds) / 6)
