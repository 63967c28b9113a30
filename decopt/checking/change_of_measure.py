"""The lower bounds on regret from one reference: a change of measure, and the localized DEC."""

import math
from functools import cache
from typing import Any

import numpy as np

from decopt.checking.classes import regret_statement, table_of, terms_of
from decopt.checking.game import Game
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import Table, coin, kl_terms, support
from decopt.core.arrays import Ints
from decopt.core.display import at_least

_THEOREM = "Theorem 3.2 of Foster, Kakade, Qian and Rakhlin, whose conditions are checked"


def state(claim: Claim) -> Statement:
    """Word the claim."""
    return Statement(*regret_statement(claim, at_least(claim["lower"], 10)))


def regret_table(claim: Claim, references: list[Claim], *, final: bool = False) -> Table:
    """Check what every lower bound takes for granted, and return its class.

    Only a check that passes ``final`` knows the losses of a final choice.
    """
    require(final or not terms_of(claim).loss.is_final, "This method proves only regret.")
    bracket(claim, "lower")
    rounds = claim["rounds"]
    require(type(rounds) is int and 1 <= rounds <= 2**53, "rounds is not a whole number from 1 up.")
    require(claim["class"].get("noise") != "means", "The class has no distributions.")
    return table_of(claim, references)


def searched_table(claim: Claim) -> Table:
    """Do the same for a method that takes every loss and a prior, and check its ``upper``."""
    table, terms = regret_table(claim, [], final=True), terms_of(claim)
    require(terms.allowed is None, "This method does not know the rules, which may stop a run.")
    require(claim["upper"] == math.inf or not terms.loss.is_final, "upper has no witness.")
    check_blind_play(claim, table, claim["p"])
    return table


def one_sided_table(claim: Claim) -> Table:
    """Do the same for a method with one reference, which proves nothing from above."""
    require(claim["upper"] == math.inf, "upper is finite, and this method proves none.")
    require(not claim.get("bayes"), "This method chooses its own prior.")
    return regret_table(claim, [claim["reference"]])


def check(claim: Claim) -> str:
    """Check the certificate at ``lower``, and that ``p`` meets every constraint at ``ceiling``."""
    table = one_sided_table(claim)
    require("randomized" not in claim["reference"], "The reference is not one model.")
    if claim["lower"] > 0:
        _check_certificate(claim, table)
    _check_play(claim, table)
    if claim["lower"] <= 0:
        return "No regret is below 0, so the claim needs no certificate."
    return "The prior and the multipliers meet the change-of-measure inequality at every decision."


def _check_certificate(claim: Claim, table: Table) -> None:
    prior = numbers(claim["prior"], "prior", table.models, signed=False)
    multipliers = numbers(claim["multipliers"], "multipliers", table.models, signed=False)
    used, rounds = np.flatnonzero(prior), claim["rounds"]
    require(multipliers[used].any(), "No model has weight and a multiplier.")
    prove(
        lambda iv, rows: table.extremes(iv, used[rows]),
        len(used),
        lambda row: f"prior weighs {table.model_name(used[row])}, which has no gap.",
        strict=True,
    )

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
        shares, (least, best) = support(iv, prior)[1], table.extremes(iv, used)
        span, decisions = best - least, rows[:, None]
        needed = (iv(claim["lower"]) / rounds / span * iv(multipliers[used]).expm1()).log1p()
        reference, members = table.model(iv, claim["reference"]), table.members(iv, used)
        cost = rounds * table.divergence("kl", reference, members, decisions)
        gained = multipliers[used] / span * table.gaps(iv, used, decisions) - cost
        return (shares * needed).sum(), (shares * gained).sum()

    def reason(row: int) -> str:
        return f"The certificate falls short of lower at {table.decision_name(row)}."

    prove(sides, table.decisions, reason, cost=table.width * len(used))


def _check_play(claim: Claim, table: Table) -> None:
    p, rounds = weights(claim["p"], "p", table.listed), claim["rounds"]
    require(claim["ceiling"] >= 0, "ceiling is below 0.")

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
        (played, shares), (least, best) = support(iv, p), table.extremes(iv, rows)
        regret = (table.gaps(iv, rows[:, None], played) * shares).sum()
        rate, span = iv(claim["ceiling"]) / rounds, best - least
        seen, unseen = (regret / span).clip(0.0, 1.0), (rate / span).clip(0.0, 1.0)
        # The constraint binds only where the first share is the larger.
        needed = kl_terms(coin(iv.maximum(seen, unseen)), coin(unseen)).sum()
        reference, members = table.model(iv, claim["reference"]), table.members(iv, rows[:, None])
        paid = rounds * (table.divergence("kl", reference, members, played) * shares).sum()
        return iv.where(regret.high <= rate.low, 0.0, needed), paid

    def reason(row: int) -> str:
        return f"At ceiling, p breaks the constraint of {table.model_name(row)}."

    prove(sides, table.models, reason, cost=table.width * np.count_nonzero(p))


def positions(values: Any, name: str, below: int) -> Ints:
    """Require whole numbers from 0 to ``below - 1``."""
    array = np.asarray(values)
    holds = array.dtype.kind in "iu" and ((array >= 0) & (array < below)).all()
    require(holds, f"{name} has an entry that is not a whole number from 0 to {below - 1:,}.")
    return array.astype(np.int64)


def check_blind_play(claim: Claim, table: Table, given: Any) -> None:
    """Check that drawing every round's decision from one distribution achieves ``upper``."""
    p = weights(given, "p", table.listed)
    if claim["upper"] == np.inf:
        return

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        played, shares = support(iv, p)
        regret = (table.gaps(iv, rows[:, None], played) * shares).sum()
        return regret * claim["rounds"], claim["upper"]

    def reason(row: int) -> str:
        return f"Under {table.model_name(row)}, p has a regret above upper."

    prove(sides, table.models, reason, cost=table.width * np.count_nonzero(p))


def state_localized(claim: Claim) -> Statement:
    """Word the claim of the localized bound."""
    words, assumptions = state(claim)
    return Statement(words, (*assumptions, _THEOREM))


def check_localized(claim: Claim) -> str:
    """Check the theorem's conditions, and ``T / 6`` times the DEC of the kept models."""
    table, rounds = one_sided_table(claim), claim["rounds"]
    game, center = Game(claim, table, "hellinger"), claim["reference"].get("member")
    require(center in game.kept, "The reference is not a kept member.")
    require("mean_rewards" not in claim["class"], "The rewards are not seen.")
    decisions, others = np.arange(table.decisions), game.kept[game.kept != center]
    cost = table.width * table.decisions

    def within_unit(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
        least, best = table.extremes(iv, rows)
        return iv.stack([-least, best], -1), iv([[0.0, 1.0]])

    @cache
    def radius(iv: Arithmetic) -> Interval:
        ratio = iv.maximum(table.largest_ratio(iv), iv(1.0).exp())
        return game.gamma / (2**11 * iv(rounds) * iv.minimum(ratio, 2 * rounds).log())

    def within_radius(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
        apart = table.gaps(iv, others[rows, None], decisions) - table.gaps(iv, center, decisions)
        return abs(apart), radius(iv)

    prove(
        within_unit,
        table.models,
        lambda row: f"A mean of {table.model_name(row)} is outside [0, 1].",
        cost=cost,
    )
    prove(
        within_radius,
        len(others),
        lambda row: f"At this gamma, {table.model_name(others[row])} lies outside the radius.",
        cost=cost,
    )
    game.check_upper(lambda iv: 6 * iv(claim["ceiling"]) / rounds)
    game.check_lower(lambda iv: 6 * iv(claim["lower"]) / rounds)
    return "The kept models lie within the radius, and the prior proves their DEC."
