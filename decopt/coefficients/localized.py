"""The offset DEC of the models near the reference."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.model_class import ParametricClass
from decopt.classes.parametric.result import estimated
from decopt.coefficients.offset import dec
from decopt.coefficients.searching import GAIN, ROUNDS, MemberSearch
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.display import Rows, counted, exactly, heaviest
from decopt.core.errors import AccuracyError
from decopt.core.frames import PLAY, PRIOR, Tabular
from decopt.core.inputs import as_choice, as_number
from decopt.core.names import Names
from decopt.core.program import is_closed
from decopt.core.references import ReferenceLike
from decopt.core.results import DecResult, Result, setting
from decopt.numerics.games.program import GameProgram


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LocalizedResult(Result, Tabular):
    """The offset DEC over the members near the reference.

    Attributes
    ----------
    p
        The distribution over ``decisions`` that achieves ``upper``.
    prior
        The adversary's distribution over the whole class, which achieves ``lower``.
    kept
        For each member, whether it is near the reference. ``prior`` is 0 on the others.
    gamma, radius, kind, divergence, reference
        What was solved. When the worst member was asked for, ``reference`` is its name.
    decisions, models
        The names that ``p`` weighs, and the class.
    estimate
        For a parametric class, the most that any near member which a search met earns against
        ``p``. ``models`` is then those members, whose DEC is ``lower`` and ``value``, and ``upper``
        bounds the DEC of the whole box.
    """

    p: Floats
    prior: Floats
    kept: Mask
    decisions: Names
    gamma: float
    radius: float
    kind: str
    divergence: str
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})
    estimate: float | None = None

    _tables = (PLAY, PRIOR._replace(columns=("prior", "kept")))

    def _title(self) -> str:
        where = f"gamma {exactly(self.gamma)}, radius {exactly(self.radius)}"
        value = f"{self.value:.6g}"
        if self.estimate is not None and not self.converged:
            value = estimated(self.estimate)
        return f"Localized DEC at {where}: {value}"

    def _details(self) -> Rows:
        kept = f"{self.kept.sum():,} of {counted(len(self.kept), 'model')}, by {self.kind}"
        return [
            *setting(self.models.model_names, self.reference, self.divergence),
            ("kept", kept),
            ("play", heaviest(self.decisions, self.p)),
            ("hard models", heaviest(self.models.model_names, self.prior)),
        ]


def localized_dec(
    models: ModelClass,
    gamma: float,
    radius: float,
    *,
    reference: ReferenceLike = None,
    divergence: str | None = None,
    kind: str = "value",
) -> LocalizedResult:
    """Compute the offset DEC with the adversary held to the models near the reference.

    Parameters
    ----------
    models
        A class with finitely many members, or a parametric class, which is searched.
    gamma, divergence
        As in :func:`dec`.
    radius
        How near a model must be, in units of reward.
    reference
        A member, an outside model, or a ``Mixture`` over the whole class. ``None`` takes the
        worst member, each with the models near itself. A parametric class takes ``at(theta)``.
    kind
        ``"value"`` keeps the models whose best mean is at most the reference's plus ``radius``.
        ``"gap"`` keeps those whose gaps are all within ``radius`` of the reference's.

    Examples
    --------
    >>> models = FiniteClass([[0.5, 0.4], [0.5, 0.6], [0.0, 1.0]])
    >>> result = localized_dec(models, 5.0, 0.1, reference=0)
    >>> round(result.value, 9), result.kept.tolist()
    (0.025, [True, True, False])
    """
    if isinstance(models, ParametricClass):
        return _searched(models, gamma, as_number(radius, "radius"), reference, divergence, kind)
    local = _Localized(
        finite_table(models, "localized_dec"),
        as_number(radius, "radius"),
        as_choice(kind, "kind", ("value", "gap")),
    )
    try:
        return local.result(dec(local, gamma, reference=reference, divergence=divergence))
    except AccuracyError as error:
        raise AccuracyError(str(error), local.result(error.result)) from None


def _searched(
    models: ParametricClass, gamma: float, radius: float, reference: ReferenceLike,
    divergence: str | None, kind: str,
) -> LocalizedResult:  # fmt: skip
    """Solve a table of members, add the near ones that earn most against its ``p``, and repeat."""
    search = MemberSearch(models, reference, "localized_dec")
    solve = partial(localized_dec, gamma=gamma, radius=radius, divergence=divergence, kind=kind)
    points, found = search.points, solve(search.sample, reference=0)

    def terms(table: FiniteClass, best: int) -> Floats:
        prices = found.gamma * table.divergences(0, found.divergence) if found.gamma else 0.0
        shifts = table.gaps - table.gaps[0]
        apart = table.means - table.best_means[0] if kind == "value" else np.c_[shifts, -shifts]
        costs = np.minimum(table.means + prices, 1e100) @ found.p - table.means[:, best]
        return np.column_stack([costs, radius * (1 - 1e-6) - apart]) / search.scale

    for _ in range(ROUNDS):
        new = []
        for best in range(len(found.p)):
            if not search.deadline.passed:
                start = np.where(found.kept, terms(found.models, best)[:, 0], np.inf).argmin()
                new.append(search.descend(partial(terms, best=best), points[start]))
        points = search.extended(points, new)
        table = search.table(points[1:])
        kept = table.near(0, radius, kind)
        most = table.program(found.gamma, 0, found.divergence, kept=kept).worst_case(found.p).upper
        last, found = found, solve(table, reference=0)
        if most <= last.upper * (1 + GAIN) + 1e-12 * search.scale or search.deadline.passed:
            break
    whole = models.program(found.gamma, reference, found.divergence).solve()
    return replace(
        found,
        value=found.lower,
        upper=whole.upper,
        converged=is_closed(found.lower, whole.upper, whole.tolerance + GAIN * found.lower),
        searched=True,
        estimate=found.upper,
        reference=reference,
    )


class _Localized(ModelClass):
    """A model class whose program for each reference masks the members far from it."""

    decision_names: Names = ()
    default_divergence = "squared"
    can_mask = False

    def __init__(self, table: FiniteClass, radius: float, kind: str) -> None:
        self.table, self.radius, self.kind = table, radius, kind
        self.model_names, self.decision_names = table.model_names, table.decision_names
        self.default_divergence = table.default_divergence

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        # What bounds the DEC of the whole class bounds that of any part.
        return self.table.member_bounds(gamma, divergence)

    def near(self, reference: ReferenceLike) -> Mask:
        return self.table.near(reference, self.radius, self.kind)

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> GameProgram:
        return self.table.program(gamma, reference, divergence, kept=self.near(reference))

    def result(self, offset: DecResult) -> LocalizedResult:
        return LocalizedResult(
            value=offset.value,
            lower=offset.lower,
            upper=offset.upper,
            converged=offset.converged,
            p=offset.p,
            prior=offset.prior,
            kept=self.near(offset.reference),
            decisions=offset.decisions,
            gamma=offset.gamma,
            radius=self.radius,
            kind=self.kind,
            divergence=offset.divergence,
            reference=offset.reference,
            models=self.table,
        )
