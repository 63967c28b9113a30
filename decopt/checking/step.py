"""One step of an agent: a finite class's game, with penalties, available decisions and a floor.

Row M of the game is less ``penalties[M]``, gaps are from the best available decision, and the
player has ``floor`` on each of the n available decisions, and ``1 - n floor`` to share out.
"""

import numpy as np

from decopt.checking.classes import dec_words, noise_assumptions, table_of
from decopt.checking.game import Game
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import support
from decopt.core.arrays import Ints
from decopt.core.display import DIVERGENCES, interval


def state(claim: Claim) -> Statement:
    """Word the claim."""
    of = " under the step's kept models, penalties, available decisions and floor"
    words = dec_words(claim, of, interval(claim["lower"], claim["upper"]))
    return Statement(words, noise_assumptions(claim["class"]))


def check(claim: Claim) -> str:
    """Check the claim. What p has above the floor is shared out in proportion."""
    (lower, upper), table = bracket(claim, "upper"), table_of(claim, [claim["reference"]])
    require(claim["divergence"] in DIVERGENCES, "The divergence is unknown.")
    game, floor = (
        Game(claim, table, claim["divergence"]),
        numbers(claim["floor"], "floor", signed=False),
    )
    usable = np.flatnonzero(weights(claim["available"], "available", table.listed))
    penalties = numbers(claim["penalties"], "penalties", table.models, signed=False)
    p, prior = (
        weights(claim["p"], "p", table.listed),
        weights(claim["prior"], "prior", table.models),
    )
    require(not np.delete(prior, game.kept).any(), "prior weighs a model that is not kept.")
    require(not np.delete(p, usable).any() and p[usable].min() >= floor, "p breaks the rules.")
    extra = p[usable] - floor if (p[usable] > floor).any() else np.ones(len(usable))

    def payoffs(iv: Arithmetic, members: Ints) -> tuple[Interval, Interval, Interval]:
        """Return the members' rows, the floor and the free weight. 1 / n is the highest floor."""
        lost = table.gaps(iv, members[:, None], usable).min() + iv(penalties[members])
        least = iv.minimum(floor, iv(1.0) / len(usable))
        rows = game.payoff(iv, members[:, None], usable[None]) - lost[:, None]
        return rows, least, (1 - least * len(usable)).clip(0.0, 1.0)

    def against_p(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        entries, least, free = payoffs(iv, game.kept[rows])
        return (entries * (least + free * iv(extra).normalised())).sum(), upper

    def against_prior(iv: Arithmetic, _: Ints) -> tuple[float, Interval]:
        used, shares = support(iv, prior)
        entries, least, free = payoffs(iv, used)
        costs = (entries * shares[:, None]).sum(0)
        return lower, least * costs.sum() + free * costs.min()

    def reason(row: int) -> str:
        return f"Against p, {table.model_name(game.kept[row])} gets more than upper."

    cost = game.cost * len(usable)
    prove(against_p, len(game.kept), reason, cost=cost)
    short = "Against the prior, some play gives less than lower."
    prove(against_prior, 1, short, cost=cost * np.count_nonzero(prior))
    return "The prior proves the lower end, and p the upper."
