"""The Graves-Lai coefficient: the least regret at which one model can be told from its rivals."""

import math
from dataclasses import dataclass, field

import numpy as np

from decopt.classes.adapter import finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.tables import divergence_bounds
from decopt.core.arrays import Floats, Mask, sum_error
from decopt.core.display import Rows, heaviest
from decopt.core.names import Names
from decopt.core.references import ReferenceLike, describe, snapshot
from decopt.core.results import Result, report_open
from decopt.numerics.games.program import GameProgram

#: The share of its value to which the bracket is closed.
_TOLERANCE = 1e-6
#: The most that one unit of regret is taken to reveal, relative to what the hardest model needs.
_MOST_RATE = 1e30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GravesLai(Result):
    """The Graves-Lai coefficient of one model within a class.

    Attributes
    ----------
    allocation
        How often to play each of ``decisions``, per unit of ``log T``. It achieves ``upper``.
    prior
        Weights on the hardest alternatives, which achieve ``lower``.
    alternatives
        For each member, whether none of the reference's best decisions is best in it.
    decisions, reference, models
        What was solved.
    """

    allocation: Floats
    prior: Floats
    alternatives: Mask
    decisions: Names
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})

    def _title(self) -> str:
        return f"Graves-Lai coefficient: {self.value:.6g}"

    def _details(self) -> Rows:
        names = self.models.model_names
        return [
            ("divergence", "KL(reference || model)"),
            ("reference", describe(self.reference, names)),
            ("allocation", heaviest(self.decisions, self.allocation) or "nothing"),
            ("hard models", heaviest(names, self.prior) or "none"),
        ]


def graves_lai(models: ModelClass, *, reference: ReferenceLike) -> GravesLai:
    """Minimise ``sum_a n(a) gap_R(a)`` subject to ``sum_a n(a) KL(R(a) || M(a)) >= 1``.

    There is one constraint for each member ``M`` in which none of the best decisions of ``R`` is
    best. Playing those is free, so a member that differs from ``R`` at one of them costs nothing.
    Nor does one at infinite KL, which any trace of play rules out; ``allocation`` leaves that
    trace out. The bracket is for the means as stored, and closes to 1e-6 of the value.

    Parameters
    ----------
    models
        A class with finitely many members, and with distributions.
    reference
        The true model ``R``: a member, an outside model or a ``Mixture``.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> arms = FiniteClass.gaussian([[1.0, 0.5], [1.0, 1.5]])
    >>> result = graves_lai(arms, reference=0)
    >>> round(result.value, 9), result.allocation.round(6).tolist()
    (1.0, [0.0, 2.0])
    """
    shown = snapshot(reference_of(models, reference))
    table = finite_table(models, "graves_lai")
    reference = table.resolve(reference)
    center = table.rewarded_model(reference)
    low, high = divergence_bounds(table, reference, "kl", reverse=True)
    gaps = center.means.max() - center.means
    best = gaps <= 2 * center.mean_error
    alternatives = table.gaps[:, best].min(axis=1) > 2 * table.distributions.mean_error
    instant = alternatives & np.isinf(low).any(axis=1)
    free = alternatives & ~instant & low[:, best].any(axis=1)
    costly = alternatives & ~instant & ~free

    allocation, prior, lower, upper = np.zeros(len(gaps)), np.zeros(len(low)), 0.0, 0.0
    if costly.any():
        cells = np.ix_(costly, ~best)
        lower, upper, allocation[~best], prior[costly] = _cheapest(
            gaps[~best], low[cells], high[cells]
        )
    if free.any() and upper < math.inf:
        missing = np.maximum(1 - low[free] @ allocation, 0.0)
        allocation[best] = (missing / low[np.ix_(free, best)].sum(axis=1)).max()
    note = f"Infinite KL rules out {instant.sum():,} of the alternatives at no cost."
    result = GravesLai(
        value=upper,
        lower=lower,
        upper=upper,
        converged=upper <= lower * (1 + _TOLERANCE),
        notes=(note,) if instant.any() else (),
        allocation=allocation,
        prior=prior,
        alternatives=alternatives,
        decisions=table.decision_names,
        reference=shown,
        models=table,
    )
    if not result.converged:
        report_open(result, _TOLERANCE * lower, "Some divergences are lost in rounding.")
    return result


def _cheapest(gaps: Floats, low: Floats, high: Floats) -> tuple[float, float, Floats, Floats]:
    """Solve the program as a game: share out one unit of regret, to reveal the most."""
    hidden = ~low.any(axis=1)
    if hidden.any():
        return math.inf, math.inf, np.full(len(gaps), math.inf), hidden / hidden.sum()
    with np.errstate(over="ignore"):
        rates = low / gaps
        rates = np.minimum(rates / rates.max(axis=1).min(), _MOST_RATE)
    solution = GameProgram.from_payoff(-rates).solve()
    pad = 2 * sum_error(len(gaps) + int(np.count_nonzero(solution.prior)))
    plays = solution.p / gaps
    allocation = plays / (low @ plays).min() * (1 + pad)
    lower = (1 - pad) / float((solution.prior @ high / gaps).max())
    return lower, float(allocation @ gaps) * (1 + pad), allocation, solution.prior
