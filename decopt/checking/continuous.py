"""What the checks of a DEC over infinitely many models share."""

from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, bracket, numbers, prove, require, weights
from decopt.checking.tables import support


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
