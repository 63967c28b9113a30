"""The bound on the DEC that an optimistic decision certifies."""

from dataclasses import dataclass

import numpy as np

from decopt.classes.adapter import finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.core.arrays import EPS, Floats
from decopt.core.display import DIVERGENCES, Rows, at_most, exactly
from decopt.core.frames import PLAY, Tabular
from decopt.core.inputs import as_number
from decopt.core.names import Names
from decopt.core.references import Mixture, Randomized, ReferenceLike, snapshot
from decopt.core.results import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OptimisticBound(Record, Tabular):
    """An upper bound on the DEC, from playing the decision with the highest mean in any model.

    Attributes
    ----------
    value
        The smaller of ``width`` and ``bonus + 1 / (4 gamma)``, padded for rounding.
    decision, p
        The optimistic decision's name, and the distribution that plays it.
    ucb, lcb
        Each decision's highest and lowest mean in the class.
    width
        ``ucb - lcb`` at the decision. It bounds the DEC for every gamma, reference and divergence.
    bonus
        ``ucb`` less the reference's mean at the decision. With no reference it is ``width``.
    decisions, gamma, reference
        The decisions' names, and what was given.
    """

    value: float
    decision: str
    p: Floats
    ucb: Floats
    lcb: Floats
    width: float
    bonus: float
    decisions: Names
    gamma: float
    reference: ReferenceLike

    _tables = (PLAY._replace(columns=("p", "lcb", "ucb")),)

    def _title(self) -> str:
        return f"Optimism bounds the DEC at gamma {exactly(self.gamma)} by {at_most(self.value)}"

    def _rows(self) -> Rows:
        return [
            ("divergence", "any" if self.value >= self.width else DIVERGENCES["squared"]),
            ("reference", "any" if self.value >= self.width else "the one given"),
            ("play", self.decision),
            ("width", f"{self.width:.6g}"),
            ("bonus", f"{self.bonus:.6g}"),
        ]


def optimistic_bound(
    models: ModelClass, gamma: float = 0.0, *, reference: ReferenceLike = None
) -> OptimisticBound:
    """Bound the squared-error DEC by playing ``argmax_a max_M f_M(a)``, as UCB does.

    With ``ucb`` and ``lcb`` that decision's highest and lowest mean, and ``r`` the reference's,
    ``dec <= min(ucb - lcb, ucb - r + 1 / (4 gamma))``. The class plays the part of the
    confidence set. Among tied decisions, the one with the best bound is played. Where rewards
    are separate from outcomes, the first bound alone holds.

    Parameters
    ----------
    models
        A class with finitely many members.
    gamma, reference
        As in :func:`dec`. With no reference, the bound holds for all of them.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> models = FiniteClass([[0.5, 0.1], [0.5, 0.6]])
    >>> bound = optimistic_bound(models, 10.0, reference=[0.5, 0.55])
    >>> bound.decision, round(bound.value, 9), round(bound.width, 9)
    ('1', 0.075, 0.5)
    """
    reference = reference_of(models, reference)
    table = finite_table(models, "optimistic_bound")
    gamma = as_number(gamma, "gamma")
    ucb, lcb = table.means.max(axis=0), table.means.min(axis=0)
    center, error = lcb, 2 * table.distributions.mean_error
    if reference is not None and table.sees_rewards:
        # The average squared error from members is at least that from their mixture.
        mixed = Mixture(reference.weights) if isinstance(reference, Randomized) else reference
        model = table.model(mixed)
        center, error = model.means, error + model.mean_error
    widths, bonuses = ucb - lcb, ucb - center
    price = 0.25 / gamma if gamma and table.sees_rewards else np.inf
    bounds = np.minimum(
        widths * (1 + 2 * EPS), bonuses + price + 4 * EPS * (np.abs(bonuses) + price)
    )
    decision = int(np.lexsort((bounds, -ucb))[0])
    return OptimisticBound(
        value=float(bounds[decision] + error),
        decision=table.decision_names[decision],
        p=(np.arange(len(ucb)) == decision).astype(float),
        ucb=ucb,
        lcb=lcb,
        width=float(widths[decision]),
        bonus=float(bonuses[decision]),
        decisions=table.decision_names,
        gamma=gamma,
        reference=snapshot(reference),
    )
