"""The Graves-Lai coefficient: the least regret at which one model can be told from its rivals."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from decopt.classes.adapter import finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.model_class import ParametricClass
from decopt.classes.parametric.result import estimated
from decopt.coefficients.searching import GAIN, ROUNDS, MemberSearch
from decopt.coefficients.tables import divergence_bounds
from decopt.core.arrays import Floats, Mask, sum_error
from decopt.core.display import Rows, heaviest
from decopt.core.frames import PRIOR, FrameLayout, Tabular
from decopt.core.names import Names
from decopt.core.references import ReferenceLike, describe, snapshot
from decopt.core.results import Result, report_open
from decopt.numerics.games.program import GameProgram

#: The share of its value to which the bracket is closed.
_TOLERANCE = 1e-6
#: The most that one unit of regret is taken to reveal, relative to what the hardest model needs.
_MOST_RATE = 1e30
#: A search takes two means as equal within about this share of their range.
_SAME = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GravesLai(Result, Tabular):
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
    estimate
        For a parametric class, the cost of ``allocation``, which rules out every rival that a
        search met. ``models`` is then those rivals. ``lower`` and ``value`` count only those that
        equal the reference exactly at its best decisions, and ``upper`` is infinite.
    """

    allocation: Floats
    prior: Floats
    alternatives: Mask
    decisions: Names
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})
    estimate: float | None = None

    _tables = (
        FrameLayout("decision", "decisions", ("allocation",)),
        PRIOR._replace(columns=("prior", "alternatives")),
    )

    def _title(self) -> str:
        value = f"{self.value:.6g}" if self.estimate is None else estimated(self.estimate)
        return f"Graves-Lai coefficient: {value}"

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
        A class with distributions, and with finitely many members or else parametric.
    reference
        The true model ``R``: a member, an outside model or a ``Mixture``. A parametric class
        takes ``at(theta)``.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> arms = FiniteClass.gaussian([[1.0, 0.5], [1.0, 1.5]])
    >>> result = graves_lai(arms, reference=0)
    >>> round(result.value, 9), result.allocation.round(6).tolist()
    (1.0, [0.0, 2.0])
    """
    if isinstance(models, ParametricClass):
        return _searched(MemberSearch(models, reference, "graves_lai"), reference)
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


def _searched(search: MemberSearch, reference: ReferenceLike) -> GravesLai:
    """Seek each decision's rival that the allocation tells least about, add it, and repeat."""
    gaps = search.sample.gaps[0]
    best = gaps <= 2 * search.sample.distributions.mean_error
    plays = np.where(best, 0.0, 1 / np.where(best, 1.0, gaps))
    spread = np.ptp(search.sample.distributions.observed_means()) or 1.0

    def terms(table: FiniteClass, rival: int) -> Floats:
        """A rival shows what the reference does at its best decisions, and beats them."""
        kl = np.minimum(table.divergences(0, "kl", reverse=True), _MOST_RATE)
        shown = table.distributions.observed_means()[:, best].reshape(len(kl), -1) / spread
        lead = (table.means[:, [rival]] - table.means[:, best]) / search.scale - 100 * _SAME
        shifts = shown - shown[0]
        return np.column_stack([kl @ plays, lead, _SAME + shifts, _SAME - shifts])

    points, table, rivals = search.points, search.sample, list[int]()
    estimate, weights, open_decisions = 0.0, np.empty(0), np.flatnonzero(~best).tolist()
    for _ in range(ROUNDS):
        least = math.inf
        for decision in [*open_decisions]:
            found = terms(table, decision)
            unmet = np.maximum(-found[:, 1:].min(axis=1), 10 * _SAME)
            starts = points[np.lexsort([found[:, 0], unmet])[: 1 if rivals else 3]]
            new = np.array([search.descend(partial(terms, rival=decision), at) for at in starts])
            found = terms(search.table(new), decision)[1:]
            if not (fits := found[:, 1:].min(axis=1) >= -10 * _SAME).any():
                open_decisions.remove(decision)
            points = search.extended(points, new[fits], len(search.points))
            least = found[fits, 0].min(initial=least)
        rivals = [*range(len(search.points), len(points))]
        if not rivals:
            break
        table, settled = search.table(points[1:]), bool(estimate) and least >= 1 - GAIN
        kl = np.minimum(table.divergences(0, "kl", reverse=True), _MOST_RATE)[rivals][:, ~best]
        _, estimate, plays[~best], weights = _cheapest(gaps[~best], kl, kl)
        if settled or estimate == math.inf or search.deadline.passed:
            break
    proved = graves_lai(search.table(points[rivals]), reference=0)
    return replace(
        proved,
        value=proved.lower,
        upper=math.inf,
        converged=proved.lower == math.inf,
        searched=True,
        estimate=estimate,
        allocation=plays * bool(rivals),
        prior=proved.prior if proved.lower else np.append(0.0, weights),
        reference=reference,
    )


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
