"""What the checks of a DEC over infinitely many models share, and that of a parametric class."""

from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.checking.classes import noise_assumptions
from decopt.checking.game import game_of
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, Statement, bracket, numbers, prove, require, weights
from decopt.checking.tables import support
from decopt.core.arrays import Floats, Ints
from decopt.core.display import DIVERGENCES, at_least, counted, exactly


def at_reference(claim: Claim) -> Claim:
    """Return what a claim says of its saved reference, if its bracket is over all references."""
    if not claim.get("hardest"):
        return claim
    lower, upper = bracket(claim, "lower")
    require(lower <= upper, "upper is below lower.")
    return {**claim, "value": claim["estimate"], "upper": claim["estimate"]}


def setting(claim: Claim, names: list[str], *divergences: str) -> tuple[Floats, Floats, Floats]:
    """Return gamma, p and the prior."""
    bracket(claim, "upper")
    require(claim["divergence"] in divergences, "The class does not have this divergence.")
    gamma, p = numbers(claim["gamma"], "gamma", signed=False), weights(claim["p"], "p", len(names))
    return gamma, p, weights(claim["prior"], "prior", len(claim["prior"]))


def check_prior(
    claim: Claim,
    names: list[str],
    means: Callable[[Arithmetic, Ints], Interval],
    divergences: Callable[[Arithmetic, Ints, Ints], Interval],
) -> None:
    """Check that no decision gives less than ``lower`` against the prior on some models.

    ``means(iv, models)`` is (models, all decisions). ``divergences(iv, models, decisions)`` is
    (models, those decisions).
    """
    prior = np.asarray(claim["prior"])
    used = np.flatnonzero(prior)

    @cache
    def regrets(iv: Arithmetic) -> Interval:
        table = means(iv, used)
        return ((table.max()[:, None] - table) * support(iv, prior)[1][:, None]).sum(0)

    def sides(iv: Arithmetic, rows: Ints) -> tuple[float, Interval]:
        price = (divergences(iv, used, rows) * support(iv, prior)[1][:, None]).sum(0)
        return claim["lower"], regrets(iv)[rows] - claim["gamma"] * price

    def reason(row: int) -> str:
        return f'Against the prior, decision "{names[row]}" gives less than lower.'

    prove(sides, len(names), reason, cost=len(used))


def above_upper(names: list[str]) -> Callable[[int], str]:
    """Give the reason where the bound for one best decision fails."""
    return lambda row: f'Against p, the models in which "{names[row]}" is best may pass upper.'


def state(claim: Claim) -> Statement:
    """Word the claim."""
    saved = claim["class"]
    words = (
        f"Any class that holds these {counted(len(saved['model_names']), 'model')} has a DEC of at "
        f"least {at_least(claim['lower'])} at gamma {exactly(claim['gamma'])} and the saved "
        f"reference, under {DIVERGENCES.get(claim['divergence'])}."
    )
    return Statement(words, noise_assumptions(saved))


def check(claim: Claim) -> str:
    """Check the claim."""
    lower, upper = bracket(at_reference(claim), "upper")
    require(lower <= upper, "upper is below lower.")
    game_of({**claim, "active": None}).check_lower(lambda iv: iv(claim["lower"]))
    return (
        "The prior proves the lower end. The upper end rests on the function, and is not checked."
    )
