"""The bracket on one step of exploration by optimisation."""

import numpy as np

from decopt.checking.classes import noise_assumptions
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import (
    Claim,
    Rejection,
    Statement,
    bracket,
    numbers,
    prove,
    require,
    weights,
)
from decopt.checking.tables import FiniteTable
from decopt.core.arrays import Ints
from decopt.core.display import exactly, interval


def state(claim: Claim) -> Statement:
    """Word the claim."""
    words = (
        f"The step of exploration by optimisation at eta {exactly(claim['eta'])} and the given "
        f"weights has a value in {interval(claim['lower'], claim['upper'])}."
    )
    return Statement(words, noise_assumptions(claim["class"]))


def check(claim: Claim) -> str:
    """Check ``p`` and the estimates against every pair, and the prior against every decision."""
    table, (lower, upper) = FiniteTable(claim["class"]), bracket(claim, "upper")
    models, size = table.models, table.decisions
    eta = float(numbers(claim["eta"], "eta", signed=False))
    given, p = weights(claim["weights"], "weights", size), weights(claim["p"], "p", size)
    require(eta > 0 and p.all(), "eta, or an entry of p, is 0.")
    prior = numbers(claim["prior"], "prior", models, size, signed=False)
    require(prior.any(), "prior has no positive entry.")
    members, decisions = np.arange(models), np.arange(size)

    def chances(iv: Arithmetic, rows: Ints, decision: int) -> Interval:
        """Return the (rows, outcomes) chances, one context after another."""
        found = table.chances(table.members(iv, rows)(table.plays[decision]))
        if found is None:
            raise Rejection("The class does not have finitely many outcomes.")
        require(found.low.shape[-1] == shown, "estimates does not have one row for each outcome.")
        joint = found * iv(table.contexts).normalised()[:, None]
        return joint[(slice(None), *np.divmod(np.arange(contexts * shown), shown))]

    contexts, saved = len(table.contexts), claim["class"]
    listed = saved.get("context_probabilities", np.ones(1))
    shown = np.shape(claim["estimates"])[1] // len(listed) if np.ndim(claim["estimates"]) > 1 else 0
    estimates = numbers(claim["estimates"], "estimates", size, shown * len(listed), size)
    estimates = estimates[:, np.repeat(listed > 0, shown)]

    def worst(iv: Arithmetic, rows: Ints) -> tuple[Interval, float]:
        play, q = iv(p).normalised(), iv(given).normalised()
        means = table.means(iv, rows[:, None], decisions)
        prices = iv(np.zeros((len(rows), size)))
        for a in range(size):
            exponents = iv(estimates[a]) / play[a]
            ratios = (exponents.exp() * q).sum()[:, None] * (0 - exponents).exp()
            prices = prices + play[a] * (chances(iv, rows, a) @ ratios)
        return means - (means * play).sum()[:, None] + (prices - 1) / eta, upper

    def least(iv: Arithmetic, rows: Ints) -> tuple[float, Interval]:
        shares, q = iv(prior.T) / iv(prior).sum().sum(), iv(given).normalised()
        means = table.means(iv, members, decisions[:, None])
        lead, marginal, payoffs = (shares * means).sum().sum(), shares.sum(0), []
        for a in rows.tolist():
            roots = (q[:, None] * (shares @ chances(iv, members, a))).sqrt().sum(0)
            payoffs.append(lead - (marginal * means[a]).sum() + (roots.square().sum() - 1) / eta)
        return lower, iv.stack(payoffs, 0)

    def against(row: int) -> str:
        return f"Against {table.model_name(row)}, p and the estimates concede more than upper."

    def short(row: int) -> str:
        return f"At {table.decision_name(row)}, the prior earns less than lower."

    prove(worst, models, against, cost=estimates.size)
    prove(least, size, short, cost=models * estimates[0].size)
    return "p and the estimates concede at most upper, and the prior earns at least lower."
