"""The convex hull of a finite class: every mixture of its members."""

from typing import TYPE_CHECKING

import numpy as np

from decopt.arrays import EPS, Floats
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.inputs import check_size
from decopt.models.finite.cells import cells_of
from decopt.models.finite.members import Model, sum_error
from decopt.models.protocol import finite_table
from decopt.names import listing
from decopt.programs.convex.hull import HullProgram, HullTables
from decopt.programs.convex.penalties import Hellinger, Squared
from decopt.programs.finite.game import check_scale
from decopt.references import Randomized, Reference

if TYPE_CHECKING:
    from decopt.models.finite.table import FiniteClass

#: A step of the solver takes about decisions^4 operations.
MAX_DECISIONS = 128
#: The most models x features, where a feature is a cell's mean or an outcome's probability.
MAX_CELLS = 10**7
#: The most decisions^2 x features.
MAX_WORKING_CELLS = 10**7


class ConvexHull(Printable):
    """Every mixture of a finite class's members, as ``finite.convex_hull()`` gives it.

    It has squared error and, where outcomes are finitely many, Hellinger. A reference is given
    as for the finite class, which is kept as ``members``.

    >>> from decopt import FiniteClass, dec
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> round(dec(ConvexHull(needles), 100.0, reference=[0.55, 0.55]).value, 7)
    0.0025
    """

    def __init__(self, finite: "FiniteClass") -> None:
        self.members = finite_table(finite, "A convex hull")
        self.decision_names = self.members.decision_names
        if len(self.decision_names) > MAX_DECISIONS:
            raise InputError(
                f"The class has {len(self.decision_names):,} decisions; a convex hull takes at "
                f"most {MAX_DECISIONS}."
            )
        self._cells = cells_of(self.members.noise)
        check_size(self._cells.noise.means.shape, "The hull's table of members", MAX_CELLS)
        self._probabilities = self._cells.noise.outcome_probabilities()

    @property
    def default_divergence(self) -> str:
        """Hellinger where outcomes are finitely many, and squared error otherwise."""
        return "squared" if self._probabilities is None else "hellinger"

    def program(self, gamma: float, reference: Reference, divergence: str) -> HullProgram:
        """Compile the offset DEC. ``dec_program`` is the checked way in."""
        if divergence not in ("squared", self.default_divergence):
            raise InputError(
                f'divergence is "{divergence}", but a convex hull has only "squared" and, for '
                'Bernoulli or categorical outcomes, "hellinger". '
                f'Use "{self.default_divergence}".'
            )
        noise, decisions = self.members.noise, len(self.decision_names)
        table = self._probabilities if divergence == "hellinger" else None
        features = self._cells.noise.means if table is None else table.reshape(len(table), -1)
        check_size(features.shape, "The hull's table of members", MAX_CELLS)
        check_size(
            (decisions, decisions, features.shape[1]), "The hull's slopes", MAX_WORKING_CELLS
        )
        weights = np.eye(decisions) if self._cells.weights is None else self._cells.weights
        if table is not None:
            weights = np.repeat(weights, table.shape[2], axis=0)

        if isinstance(reference, Randomized):
            # An averaged squared distance is the distance to the average, plus the spread.
            shares = reference.over(self.members.model_names)
            places = features if table is None else np.sqrt(features)
            middle = shares @ places
            spread = shares @ np.square(places - middle) @ weights
            center = middle if table is None else middle * middle
            size = float(np.abs(places).max()) if table is None else 1.0
            drift = 2 * noise.drift(noise.member(0), divergence) + 4 * sum_error(len(shares)) * size
        else:
            model = self.members.model(reference)
            cells = self._cells.model(model)
            center = cells.means if table is None else _probabilities_of(cells)
            spread, drift = np.zeros(decisions), noise.drift(model, divergence)
        if table is None:
            check_scale(gamma, float(np.abs(features - center).max()) ** 2)
        else:
            check_scale(gamma, 2.0)
            drift += 2 * EPS
        used = weights.any(axis=1)
        penalty = (Squared if table is None else Hellinger)(center[used])
        tables = HullTables(
            noise.means, features[:, used], weights[used], penalty, spread, noise.mean_error, drift
        )
        return HullProgram(tables, gamma)

    def _title(self) -> str:
        count, decisions = self.members.means.shape
        return f"Convex hull of {counted(count, 'model')} x {counted(decisions, 'decision')}"

    def _rows(self) -> Rows:
        names = self.members.model_names
        return [("models", listing(names)), ("decisions", listing(self.decision_names))]


def _probabilities_of(model: Model) -> Floats:
    """Lay a model out as a row of ``outcome_probabilities``. A Bernoulli one keeps its failures."""
    parameters = np.asarray(model.parameters)
    return (parameters if parameters.ndim == 2 else np.stack([parameters, model.means], -1)).ravel()
