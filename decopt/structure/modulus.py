"""The modulus of continuity: how far a mean can move within a ball of models."""

from dataclasses import dataclass, field

import numpy as np

from decopt.classes.adapter import divergence_of, finite_table, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.coefficients.tables import divergence_table, radius_range
from decopt.core.arrays import EPS, Floats
from decopt.core.display import Rows, exactly
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.core.names import Names
from decopt.core.references import ReferenceLike, snapshot
from decopt.core.results import Result, setting


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Modulus(Result, Tabular):
    """The largest modulus of continuity over the decisions.

    Attributes
    ----------
    by_decision
        The modulus of each of ``decisions``.
    model, decision
        The names of the member and the decision that attain ``value``. They are ``None`` if the
        ball is empty at every decision.
    decisions, radius, divergence, reference, models
        What was solved.
    """

    by_decision: Floats
    model: str | None
    decision: str | None
    decisions: Names
    radius: float
    divergence: str
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})

    _tables = (
        FrameLayout("decision", "decisions", lambda result: {"modulus": result.by_decision}),
    )

    def _title(self) -> str:
        return f"Modulus of continuity at radius {exactly(self.radius)}: {self.value:.6g}"

    def _details(self) -> Rows:
        place = f"model {self.model} at decision {self.decision}"
        return [
            *setting(self.models.model_names, self.reference, self.divergence),
            ("attained by", "no model: the ball is empty" if self.model is None else place),
        ]


def modulus_of_continuity(
    models: ModelClass, radius: float, *, reference: ReferenceLike, divergence: str | None = None
) -> Modulus:
    """Compute ``max_a max_M { |f_M(a) - f_R(a)| : D(M(a), R(a)) <= radius^2 }``.

    The classical modulus is for one experiment and one functional. Here each decision is an
    experiment and its mean reward the functional, so with one decision the two agree. A model on
    the boundary, to within rounding, is inside, and an empty ball gives 0.

    Parameters
    ----------
    models
        A class with finitely many members.
    radius
        The ball's radius. Its square bounds the divergence.
    reference, divergence
        As in ``dec``, for one model ``R``.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> coins = FiniteClass.bernoulli([[0.5], [0.6], [0.9]])
    >>> round(modulus_of_continuity(coins, 0.2, reference=0).value, 9)
    0.1
    """
    shown = snapshot(reference_of(models, reference))
    table = finite_table(models, "modulus_of_continuity")
    reference = table.resolve(reference)
    radius = as_number(radius, "radius", high=MAX_MAGNITUDE)
    divergence = divergence_of(table, divergence)
    center = table.rewarded_model(reference)
    divergences = divergence_table(table, reference, divergence)
    inside = divergences.values <= radius_range(table, divergences, radius)[1] ** 2
    shifts = np.where(inside, np.abs(table.means - center.means), -1.0)
    model, decision = map(int, np.unravel_index(shifts.argmax(), shifts.shape))
    value = max(float(shifts[model, decision]), 0.0)
    error = 2 * EPS * value + table.distributions.mean_error + center.mean_error
    return Modulus(
        value=value,
        lower=max(value - error, 0.0),
        upper=value + error,
        converged=True,
        by_decision=shifts.max(axis=0, initial=0.0),
        model=table.model_names[model] if inside.any() else None,
        decision=table.decision_names[decision] if inside.any() else None,
        decisions=table.decision_names,
        radius=radius,
        divergence=divergence,
        reference=shown,
        models=table,
    )
