"""The offset DEC of a finite class: ``lower <= min(prior' G)`` and ``max(G p) <= upper``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.checking.classes import dec_words, noise_assumptions, table_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import Table, support
from decopt.core.arrays import Floats, Ints
from decopt.core.display import DIVERGENCES


def state(claim: Claim) -> Statement:
    """Word the claim."""
    saved, of = claim["class"], " of the kept models" * (claim["active"] is not None)
    if "policies" in saved:
        of += f" over the {len(saved['policies']):,} listed policies"
    elif "mdps" in saved:
        of += " over all deterministic Markov policies"
    words = dec_words(claim, of)
    return Statement(words, noise_assumptions(saved))


def check(claim: Claim) -> str:
    """Check the claim."""
    bracket(claim, "upper")
    game = game_of(claim)
    game.check_upper(lambda iv: iv(claim["upper"]))
    if claim["responses"] is not None:
        game.check_responses()
    game.check_lower(lambda iv: iv(claim["lower"]))
    return "The prior proves the lower end, and p the upper."


def game_of(claim: Claim) -> "Game":
    """Return the game of a claim that names its divergence."""
    require(claim["divergence"] in DIVERGENCES, "The divergence is unknown.")
    return Game(claim, table_of(claim, [claim["reference"]]), claim["divergence"])


class Game:
    """``G[M, a]``: the gap, less gamma times the divergence from the reference."""

    def __init__(self, claim: Claim, table: Table, divergence: str) -> None:
        self.claim, self.table, self.divergence = claim, table, divergence
        self.gamma = numbers(claim["gamma"], "gamma", signed=False)
        self.reference: Claim = claim["reference"]
        marks = np.ones(table.models) if claim["active"] is None else claim["active"]
        self.kept = np.flatnonzero(weights(marks, "active", table.models))
        self.cost = table.width * np.count_nonzero(self.reference.get("randomized", 1))

    def payoff(self, iv: Arithmetic, members: Any, decisions: Any, center: Any = None) -> Interval:
        """Return entries of G, for two-dimensional arrays. ``center`` replaces the reference."""
        gaps = self.table.gaps(iv, members, decisions)
        return gaps - self.price(iv, members, decisions, center) if self.gamma else gaps

    def price(self, iv: Arithmetic, members: Any, decisions: Any, center: Any = None) -> Interval:
        """Return gamma times the divergences of those entries."""
        table, own = self.table, self.table.members(iv, members)
        if not self.gamma:  # Even an infinite divergence is then free.
            return iv(np.zeros(np.broadcast(members, decisions).shape))
        if center is None and "randomized" in self.reference:
            drawn, shares = table.drawn(iv, self.reference)
            each = table.members(iv, drawn[:, None, None])
            apart = table.divergence(self.divergence, own, each, decisions)
            return self.gamma * (shares[:, None, None] * apart).sum(0)
        center = center or table.model(iv, self.reference)
        return self.gamma * table.divergence(self.divergence, own, center, decisions)

    def check_upper(self, upper: Callable[[Arithmetic], Interval]) -> None:
        """Check that no kept model gets more than ``upper`` against p."""
        p = weights(self.claim["p"], "p", self.table.listed)

        def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
            played, shares = support(iv, p)
            return (self.payoff(iv, self.kept[rows, None], played[None]) * shares).sum(), upper(iv)

        prove(sides, len(self.kept), self.above_upper, cost=self.cost * np.count_nonzero(p))

    def above_upper(self, row: int) -> str:
        """Give the reason where a kept model gets too much."""
        return f"Against p, {self.table.model_name(self.kept[row])} gets more than upper."

    def check_responses(self) -> None:
        """Check the same with each kept member as the reference, and its response as p."""
        table, kept = self.table, self.kept
        require(self.reference.get("member") in kept, "The worst member is not a member.")
        responses = weights(self.claim["responses"], "responses", table.models, table.listed)
        sizes = np.count_nonzero(responses[kept], axis=1)
        for size in np.unique(sizes):
            self._check_responses(kept[sizes == size], responses)

    def _check_responses(self, centers: Ints, responses: Floats) -> None:
        """Take responses that all play equally many decisions. A row is a (center, model) pair."""
        table, kept = self.table, self.kept
        played = responses[centers].nonzero()[1].reshape(len(centers), -1)
        given = np.take_along_axis(responses[centers], played, axis=1)

        def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
            at, member = np.divmod(rows, len(kept))
            distinct, places = np.unique(at, return_inverse=True)
            center = table.members(iv, centers[at, None])
            payoff = self.payoff(iv, kept[member, None], played[at], center)
            return (payoff * iv(given[distinct]).normalised()[places]).sum(), self.claim["upper"]

        def reason(row: int) -> str:
            at, member = divmod(row, len(kept))
            center, model = table.saved["model_names"][centers[at]], table.model_name(kept[member])
            return f'Against the response to "{center}", {model} gets more than upper.'

        prove(sides, len(centers) * len(kept), reason, cost=table.width * played.shape[1])

    def check_lower(self, lower: Callable[[Arithmetic], Interval]) -> None:
        """Check that no decision gives less than ``lower`` against the prior."""
        table = self.table
        prior = numbers(self.claim["prior"], "prior", table.models, signed=False)
        if self.claim["lower"] <= 0 and self.reference.get("member") in self.kept:
            return  # The reference itself has no price, and no gap below 0.
        require(prior.any(), "prior has no positive entry.")
        require(not np.delete(prior, self.kept).any(), "prior weighs a model that is not kept.")

        def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
            used, shares = support(iv, prior)
            return lower(iv), (self.payoff(iv, used[None], rows[:, None]) * shares).sum()

        def reason(row: int) -> str:
            return f"Against the prior, {table.decision_name(row)} gives less than lower."

        prove(sides, table.decisions, reason, cost=self.cost * np.count_nonzero(prior))


def state_step(claim: Claim) -> Statement:
    """Word the claim of an agent's step."""
    of = " under the step's kept models, penalties, available decisions and floor"
    words = dec_words(claim, of)
    return Statement(words, noise_assumptions(claim["class"]))


def check_step(claim: Claim) -> str:
    """Check the game under penalties, available decisions and a floor.

    Row M of the game is less ``penalties[M]``, and gaps are from the best available decision. The
    player has ``floor`` on each of the n available decisions, and ``1 - n floor`` to share out, in
    proportion to what p has above the floor.
    """
    (lower, upper), game = bracket(claim, "upper"), game_of(claim)
    table, floor = game.table, numbers(claim["floor"], "floor", signed=False)
    usable = np.flatnonzero(weights(claim["available"], "available", table.listed))
    penalties = numbers(claim["penalties"], "penalties", table.models, signed=False)
    p = weights(claim["p"], "p", table.listed)
    prior = weights(claim["prior"], "prior", table.models)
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

    cost = game.cost * len(usable)
    prove(against_p, len(game.kept), game.above_upper, cost=cost)
    short = "Against the prior, some play gives less than lower."
    prove(against_prior, 1, short, cost=cost * np.count_nonzero(prior))
    return "The prior proves the lower end, and p the upper."
