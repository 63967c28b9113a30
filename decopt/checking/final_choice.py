"""The PAC DEC: ``p.l_M - gamma q.D_M <= upper``, and ``lower <= prior.l(c) - gamma prior.D(a)``."""

from typing import Any

import numpy as np

from decopt.checking.classes import dec_words, noise_assumptions
from decopt.checking.game import Game, game_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import support
from decopt.core.arrays import Floats, Ints
from decopt.core.display import exactly
from decopt.core.experiment import TIE, WIDEST_TIE


def state(claim: Claim) -> Statement:
    """Word the claim."""
    saved, assumptions = claim["class"], noise_assumptions(claim["class"])
    loss = "its gap" if claim["loss"] == "simple" else "the given loss"
    if claim["loss"] == "error":
        loss = f"1 if its gap is over {exactly(claim['epsilon'])}"
        tie = f"{TIE:g} of the model's largest gap (at most {WIDEST_TIE:g})"
        assumptions += (f"a gap within {tie}, plus {claim['slack']:.2g}, of that is not over",)
    of = f" over the {len(saved['policies']):,} listed policies" if "policies" in saved else ""
    return Statement(dec_words(claim, f"{of} for a final choice that costs {loss},"), assumptions)


def check(claim: Claim) -> str:
    """Check the claim."""
    (lower, upper), game = bracket(claim, "upper"), game_of(claim | {"active": None})
    table = game.table
    choices = len(claim["choices"]) if claim["loss"] == "table" else table.decisions

    def check_upper(p: Floats, q: Floats, center: int | None) -> None:
        def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
            (chosen, chances), (played, shares) = support(iv, p), support(iv, q)
            own = None if center is None else table.members(iv, center)
            price = (game.price(iv, rows[:, None], played[None], own) * shares).sum()
            return (_losses(game, iv, rows[:, None], chosen[None]) * chances).sum() - price, upper

        def reason(row: int) -> str:
            at = "p and q" if center is None else f"the response to {table.model_name(center)}"
            return f"Against {at}, {table.model_name(row)} gets more than upper."

        prove(sides, table.models, reason, cost=game.cost * np.count_nonzero(np.append(p, q)))

    check_upper(weights(claim["p"], "p", choices), weights(claim["q"], "q", table.decisions), None)
    if claim["responses"] is not None:
        require("member" in game.reference, "The worst member is not a member.")
        rows = numbers(claim["responses"], "responses", table.models, choices + table.decisions)
        ps = weights(rows[:, :choices], "responses", table.models, choices)
        qs = weights(rows[:, choices:], "responses", table.models, table.decisions)
        for center in range(table.models):
            check_upper(ps[center], qs[center], center)
    prior = weights(claim["prior"], "prior", table.models)

    def against_prior(iv: Arithmetic, _: Ints) -> tuple[float, Interval]:
        used, shares = support(iv, prior)
        losses = _losses(game, iv, used[None], np.arange(choices)[:, None])
        prices = game.price(iv, used[None], np.arange(table.decisions)[:, None])
        return lower, (losses * shares).sum().min() - (prices * shares).sum().max()

    cost = game.cost * np.count_nonzero(prior) * (choices + table.decisions)
    prove(against_prior, 1, "Against the prior, some play gives less than lower.", cost=cost)
    return "The prior proves the lower end, and p and q the upper."


def _losses(game: Game, iv: Arithmetic, members: Any, choices: Any) -> Interval:
    claim, table = game.claim, game.table
    if claim["loss"] == "table":
        given = numbers(claim["losses"], "losses", table.models, len(claim["choices"]))
        return iv(given[members, choices])
    gaps = table.gaps(iv, members, choices)
    if claim["loss"] == "simple":
        return gaps
    least, best = table.extremes(iv, members)
    over = gaps - ((TIE * (best - least)).clip(0.0, WIDEST_TIE) + claim["epsilon"] + claim["slack"])
    return Interval(iv, np.where(over.low > 0, 1.0, 0.0), np.where(over.high > 0, 1.0, 0.0))
