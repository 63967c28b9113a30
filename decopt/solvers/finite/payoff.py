"""A matrix game, held as its parts so that the payoff table is never built."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints, Mask, frozen, sum_error

NO_VECTOR: Floats = frozen(np.empty(0))
NO_TABLE: Floats = frozen(np.empty((0, 0)))
ALL_ACTIVE: Mask = frozen(np.empty(0, dtype=bool))


class Payoff(NamedTuple):
    """The game ``G[M, a] = best[M] - means[a, M] - gamma * D[a, M] - penalties[M]``.

    ``D`` is ``table`` or, where that is empty, ``(means - center)^2 + spread``. Tables are
    C-ordered with models along the last axis, so that a scan over models is a vector loop.
    An empty ``spread`` or ``penalties`` is zero, and an empty ``active`` keeps every model.
    """

    means: Floats
    best: Floats
    center: Floats
    spread: Floats
    table: Floats
    active: Mask
    gamma: float
    max_gap: float
    #: Relative error of ``D``, beyond the dozen epsilons that every bracket allows for.
    rounding: float = 0.0
    #: Absolute error of a gap, where the means were themselves computed.
    gap_error: float = 0.0
    #: Absolute error of ``sqrt(D)``, where the reference or the models were computed.
    drift: float = 0.0
    penalties: Floats = NO_VECTOR

    def locked(self) -> "Payoff":
        """Make the arrays read-only, which is the one form that the kernels are compiled for."""
        for array in (*self[:6], self.penalties):
            frozen(array)
        return self

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """Build the payoff of some models (rows) at some decisions (columns)."""
        cells = np.ix_(columns, rows)
        means = self.means[cells]
        if self.table.size:
            information = self.gamma * self.table[cells]
        else:
            errors = means - self.center[columns, None]
            information = self.gamma * errors * errors
            if self.spread.size:
                information += self.gamma * self.spread[columns, None]
        if self.penalties.size:
            information += self.penalties[rows]
        return np.transpose(self.best[rows] - means - information)

    def active_rows(self) -> Ints:
        """List the models that take part."""
        return np.flatnonzero(self.active) if self.active.size else np.arange(len(self.best))

    def take(self, rows: Ints) -> "Payoff":
        """Keep only some models, all of them active."""
        return self._replace(
            means=self.means.take(rows, axis=1),
            best=self.best[rows],
            table=self.table.take(rows, axis=1) if self.table.size else NO_TABLE,
            active=ALL_ACTIVE,
            penalties=self.penalties[rows] if self.penalties.size else NO_VECTOR,
        )

    def among(self, columns: Ints) -> "Payoff":
        """Keep only some decisions, and take each model's gaps from the best of those."""
        means = self.means[columns]
        return self._replace(
            means=means,
            best=means.max(axis=0),
            center=self.center[columns] if self.center.size else NO_VECTOR,
            spread=self.spread[columns] if self.spread.size else NO_VECTOR,
            table=self.table[columns] if self.table.size else NO_TABLE,
        )

    def floored(self, floor: float) -> "Payoff":
        """Make the game whose decision ``a`` gives each one ``floor``, and the rest to ``a``."""
        count = len(self.means)
        rest, error = max(1 - count * floor, 0.0), 2 * sum_error(count + 2)
        losses, table = self.means - self.best, self.table
        if not table.size:
            table = np.square(self.means - self.center[:, None])
            if self.spread.size:
                table += self.spread[:, None]
        return self._replace(
            means=rest * losses + floor * losses.sum(axis=0),
            best=np.zeros(len(self.best)),
            center=NO_VECTOR,
            spread=NO_VECTOR,
            table=rest * table + floor * table.sum(axis=0),
            rounding=self.rounding + error,
            gap_error=self.gap_error + error * self.max_gap,
        )
