"""The offset DEC of all mixtures of a finite class.

A mixture's features x, which are the means or the chances of its cells, are linear in its weights.
A divergence is a weighted sum of convex terms, one for each feature. Below each term lies the
tangent of any slope, which makes the payoff linear, and so largest at a member.
"""

from functools import cache

import numpy as np

from decopt.checking.classes import dec_words, noise_assumptions
from decopt.checking.continuous import at_reference, check_prior, setting
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import FLOATS, Claim, Statement, numbers, prove, require, weights
from decopt.checking.tables import FiniteTable, Law, Model, hellinger_terms
from decopt.core.arrays import Ints


def state(claim: Claim) -> Statement:
    """Word the claim."""
    claim = at_reference(claim)
    words = dec_words(claim, " of the convex hull")
    return Statement(words, noise_assumptions(claim["class"]["members"]))


def check(claim: Claim) -> str:
    """Check the claim."""
    hull = _Hull(claim := at_reference(claim))
    table, names = hull.table, hull.table.saved["decision_names"]
    gamma, p, prior = setting(claim, names, "squared", "hellinger")
    mixtures = weights(claim["mixtures"], "mixtures", len(prior), table.models)
    slopes = numbers(claim["slopes"], "slopes", table.decisions, hull.size)
    require(hull.is_squared or (slopes <= 1).all(), "A slope is above 1, and gives no tangent.")

    @cache
    def tangents(iv: Arithmetic) -> tuple[Interval, Interval]:
        """Return, for each best decision, the price of each feature, and the rest of the bound."""
        (center, spread), s = hull.reference(iv), iv(slopes)
        level = s * center + s.square() / 4 if hull.is_squared else s * center / (1 - s)
        charges = gamma * (hull.plays(iv) * iv(p).normalised()).sum()
        return charges * s, (charges * (level - spread)).sum()

    def sides(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        (prices, rest), means = tangents(iv), hull.means(iv, rows)
        regrets = means - (means * iv(p).normalised()).sum()[:, None]
        return regrets - hull.features(table.members(iv, rows)) @ prices.T + rest, claim["upper"]

    def reason(row: int) -> str:
        return f"Against p, the tangents let {table.model_name(row)} pass upper."

    prove(sides, table.models, reason, cost=table.decisions * table.width)

    members = np.flatnonzero(mixtures[prior > 0].any(axis=0))

    def mixed(iv: Arithmetic, used: Ints, parts: Interval) -> Interval:
        return iv(mixtures[used][:, members]).normalised() @ parts

    def divergences(iv: Arithmetic, used: Ints, decisions: Ints) -> Interval:
        center, spread = hull.reference(iv)
        features = mixed(iv, used, hull.features(table.members(iv, members)))
        return (hull.terms(features, center) + spread) @ hull.plays(iv)[:, decisions]

    check_prior(
        claim, names, lambda iv, used: mixed(iv, used, hull.means(iv, members)), divergences
    )
    if claim.get("hardest"):
        return (
            "The prior on mixtures proves the lower end, and p with its tangents the estimate at "
            "the saved reference. The upper end over all references is not checked."
        )
    return "The prior on mixtures proves the lower end, and p with its tangents the upper."


class _Hull:
    def __init__(self, claim: Claim) -> None:
        self.table = table = FiniteTable(claim["class"]["members"])
        self.given, self.is_squared = claim["reference"], claim["divergence"] == "squared"
        self.cells = np.unique(table.plays)
        self.by_chances = not self.is_squared or (
            table.has_outcomes and "mean_rewards" in table.saved
        )
        self.size = self.features(table.members(FLOATS, 0)).shape[-1]

    def means(self, iv: Arithmetic, members: Ints) -> Interval:
        return self.table.means(iv, members[:, None], np.arange(self.table.decisions))

    def features(self, model: Model) -> Interval:
        """Return the features of a model, or of several, along the last axis."""
        law: Law = model(self.cells)
        if not self.by_chances:
            return law.mean
        if (chances := self.table.chances(law)) is None:
            raise ValueError("the class has no list of outcomes")
        return chances.rearranged(lambda end: end.reshape(*end.shape[:-2], -1))

    def terms(self, features: Interval, center: Interval) -> Interval:
        if self.is_squared:
            return (features - center).square()
        return hellinger_terms(features.clip(0.0, 1.0), center.clip(0.0, 1.0))

    def plays(self, iv: Arithmetic) -> Interval:
        """Return the (features, decisions) weight of each term in each divergence."""
        played = self.cells.repeat(self.size // len(self.cells))[:, None, None] == self.table.plays
        return self.table.over_contexts(iv(played))

    def reference(self, iv: Arithmetic) -> tuple[Interval, Interval]:
        """Return a center and a spread: each term, averaged over references, is the sum of both."""
        if "randomized" not in self.given:
            return self.features(self.table.model(iv, self.given)), iv(0.0)
        drawn, shares = self.table.drawn(iv, self.given)
        each, shares = self.features(self.table.members(iv, drawn)), shares[:, None]
        center = (
            (shares * each).sum(0) if self.is_squared else (shares * each.sqrt()).sum(0).square()
        )
        return center, (shares * self.terms(each, center)).sum(0)
