"""The lower bound on regret by the DEC of the models near a member."""

from functools import cache

import numpy as np

from decopt.checking import change_of_measure
from decopt.checking.game import Game
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, prove, require
from decopt.core.arrays import Ints

_THEOREM = "Theorem 3.2 of Foster, Kakade, Qian and Rakhlin, whose conditions are checked"


def state(claim: Claim) -> Statement:
    """Word the claim."""
    words, assumptions = change_of_measure.state(claim)
    return Statement(words, (*assumptions, _THEOREM))


def check(claim: Claim) -> str:
    """Check the theorem's conditions, and ``T / 6`` times the DEC of the kept models."""
    table, rounds = change_of_measure.one_sided_table(claim), claim["rounds"]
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
