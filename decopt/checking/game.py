"""The offset DEC of a finite class: ``lower <= min(prior' G)`` and ``max(G p) <= upper``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.checking.classes import dec_words, noise_assumptions, table_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import Table, support
from decopt.core.arrays import Floats, Ints
from decopt.core.display import DIVERGENCES, interval


def state(claim: Claim) -> Statement:
    """Word the claim."""
    saved, of = claim["class"], " of the kept models" * (claim["active"] is not None)
    if "policies" in saved:
        of += f" over the {len(saved['policies']):,} listed policies"
    elif "mdps" in saved:
        of += " over all deterministic Markov policies"
    words = dec_words(claim, of, interval(claim["lower"], claim["upper"]))
    return Statement(words, noise_assumptions(saved))


def check(claim: Claim) -> str:
    """Check the claim."""
    bracket(claim, "upper")
    require(claim["divergence"] in DIVERGENCES, "The divergence is unknown.")
    game = Game(claim, table_of(claim, [claim["reference"]]), claim["divergence"])
    game.check_upper(lambda iv: iv(claim["upper"]))
    if claim["responses"] is not None:
        game.check_responses()
    game.check_lower(lambda iv: iv(claim["lower"]))
    return "The prior proves the lower end, and p the upper."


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
        table, own = self.table, self.table.members(iv, members)
        if not self.gamma:  # Even an infinite divergence is then free.
            return table.gaps(iv, members, decisions)
        if center is None and "randomized" in self.reference:
            drawn, shares = table.drawn(iv, self.reference)
            each = table.members(iv, drawn[:, None, None])
            apart = table.divergence(self.divergence, own, each, decisions)
            price = (shares[:, None, None] * apart).sum(0)
        else:
            center = center or table.model(iv, self.reference)
            price = table.divergence(self.divergence, own, center, decisions)
        return table.gaps(iv, members, decisions) - self.gamma * price

    def check_upper(self, upper: Callable[[Arithmetic], Interval]) -> None:
        """Check that no kept model gets more than ``upper`` against p."""
        p = weights(self.claim["p"], "p", self.table.listed)

        def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, Interval]:
            played, shares = support(iv, p)
            return (self.payoff(iv, self.kept[rows, None], played[None]) * shares).sum(), upper(iv)

        def reason(row: int) -> str:
            return f"Against p, {self.table.model_name(self.kept[row])} gets more than upper."

        prove(sides, len(self.kept), reason, cost=self.cost * np.count_nonzero(p))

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
            center, model = (
                table.saved["model_names"][centers[at]],
                table.model_name(kept[member]),
            )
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
