"""A matrix game, held as its parts so that the payoff table is never built."""

import math
from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask, frozen, sum_error
from decopt.numerics.jit import (
    FLOAT,
    INT,
    SMALL,
    fused,
    inlined,
    inner,
    kernel,
    not_literal,
    reads,
    record,
    writes,
)

NO_VECTOR: Floats = frozen(np.empty(0))
NO_TABLE: Floats = frozen(np.empty((0, 0)))
ALL_KEPT: Mask = frozen(np.empty(0, dtype=bool))


class Payoff(NamedTuple):
    """The game ``G[M, a] = best[M] - means[a, M] - gamma * D[a, M] - penalties[M]``.

    ``D`` is ``table`` or, where that is empty, ``(means - center)^2 + spread``. Tables are
    C-ordered with models along the last axis, so that a scan over models is a vector loop.
    An empty ``spread`` or ``penalties`` is zero, and an empty ``kept`` keeps every model.
    """

    means: Floats
    best: Floats
    center: Floats
    spread: Floats
    table: Floats
    kept: Mask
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

    def kept_rows(self) -> Ints:
        """List the models that take part."""
        return np.flatnonzero(self.kept) if self.kept.size else np.arange(len(self.best))

    def take(self, rows: Ints) -> "Payoff":
        """Take the game of some models, with no mask."""
        return self._replace(
            means=self.means.take(rows, axis=1),
            best=self.best[rows],
            table=self.table.take(rows, axis=1) if self.table.size else NO_TABLE,
            kept=ALL_KEPT,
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


PAYOFF_PARTS = (*map(reads, (2, 1, 1, 1, 2)), reads(1, "boolean"), *[FLOAT] * 5, reads(1))
PAYOFF = record(Payoff, *PAYOFF_PARTS)
_BLOCK = 1024


@inlined
def _underflow(game: Payoff) -> float:
    """Bound what sums lose below the smallest normal number, and a table lost before them."""
    return 1e-307 + (game.gamma * 1e-320 if game.table.size else 0.0)


@inlined
def _padded(game: Payoff, regret: float, information: float, terms: int, side: float) -> float:
    """Move ``regret - information``, sums of ``terms`` terms, outward by their rounding error."""
    pad = (terms + 3) * EPS * (regret + information) + (9 * EPS + game.rounding) * information
    pad += _underflow(game) if regret + information > 0 else 0.0
    drift = game.drift * math.sqrt(game.gamma)
    if drift > 0:
        pad += drift * (2 * math.sqrt(information) + drift)
    return regret - information + side * (pad + game.gap_error)


@kernel(PAYOFF, FLOAT, FLOAT, size=lambda *_: 0, _nrt=False, forceinline=True)
def default_tolerance(game: Payoff, lower: float, upper: float) -> float:
    """Return the width within which a bracket is closed, more where the inputs were computed."""
    value = max(lower, -upper, 0.0)
    information = game.max_gap + (max(-lower, upper) if upper - lower < math.inf else value)
    drift = game.drift * math.sqrt(game.gamma)
    computed = max(game.rounding - 8 * EPS, 0.0) * information + game.gap_error + _underflow(game)
    computed += drift * (2 * math.sqrt(information) + drift)
    return 1e-9 * value + 16 * (len(game.means) + 4) * EPS * game.max_gap + 4 * computed


@inlined
def _add_four(
    game: Payoff, played: Ints, weights: Floats, start: int, stop: int,
    regret: Floats, information: Floats,
) -> None:  # fmt: skip
    """Add four decisions' weighted gaps and divergences to the sums of a block of models."""
    a, b, c, d = played[0], played[1], played[2], played[3]
    pa, pb, pc, pd = weights[0], weights[1], weights[2], weights[3]
    qa, qb, qc, qd = game.gamma * pa, game.gamma * pb, game.gamma * pc, game.gamma * pd
    best, fa, fb = game.best[start:stop], game.means[a, start:stop], game.means[b, start:stop]
    fc, fd = game.means[c, start:stop], game.means[d, start:stop]
    if game.table.size:
        ta, tb = game.table[a, start:stop], game.table[b, start:stop]
        tc, td = game.table[c, start:stop], game.table[d, start:stop]
        for i in range(len(best)):
            top = best[i]
            gaps = regret[i] + pa * (top - fa[i]) + pb * (top - fb[i])
            regret[i] = gaps + pc * (top - fc[i]) + pd * (top - fd[i])
            information[i] = information[i] + qa * ta[i] + qb * tb[i] + qc * tc[i] + qd * td[i]
    else:
        ra, rb, rc, rd = game.center[a], game.center[b], game.center[c], game.center[d]
        for i in range(len(best)):
            top, xa, xb, xc, xd = best[i], fa[i], fb[i], fc[i], fd[i]
            ea, eb, ec, ed = xa - ra, xb - rb, xc - rc, xd - rd
            gaps = regret[i] + pa * (top - xa) + pb * (top - xb)
            regret[i] = gaps + pc * (top - xc) + pd * (top - xd)
            squares = information[i] + qa * ea * ea + qb * eb * eb
            information[i] = squares + qc * ec * ec + qd * ed * ed


_add_four_fused = fused(_add_four, reorder=False)


def _bounds_by_numpy(
    game: Payoff, models: Any, decisions: Any, weights: Floats, side: float
) -> Floats:
    """Sum a part of the table over the decisions or, if the weights are a row, the models."""
    means = game.means[decisions][:, models]
    if game.table.size:
        information = game.gamma * game.table[decisions][:, models]
    else:
        errors = means - game.center[decisions, None]
        information = game.gamma * errors * errors
        information += game.gamma * game.spread[decisions, None] if game.spread.size else 0.0
    information += game.penalties[models] if game.penalties.size else 0.0
    axis = 0 if weights.ndim == 2 else 1
    regret, information = (
        (weights * it).sum(axis) for it in (game.best[models] - means, information)
    )
    terms, drift = np.count_nonzero(weights), game.drift * math.sqrt(game.gamma)
    pad = (terms + 3) * EPS * (regret + information) + (9 * EPS + game.rounding) * information
    pad += np.where(regret + information > 0, unwrap(_underflow)(game), 0.0)
    pad += drift * (2 * np.sqrt(information) + drift) if drift > 0 else 0.0
    return np.asarray(regret - information + side * (pad + game.gap_error))


def _rows_by_numpy(
    game: Payoff, decisions: Ints, p: Floats, side: float, out: Floats, first: int, last: int
) -> None:
    models = slice(first, last)
    bounds = _bounds_by_numpy(game, models, decisions[p > 0], p[p > 0, None], side)
    out[models] = np.where(game.kept[models], bounds, -math.inf) if game.kept.size else bounds


def _columns_by_numpy(game: Payoff, models: Ints, weights: Floats, out: Floats) -> None:
    out[:] = -_bounds_by_numpy(game, models[weights > 0], slice(None), weights[weights > 0], -1.0)


@kernel(PAYOFF, reads(1, "int64"), reads(1), FLOAT, writes(1), INT, INT, meanwhile=_rows_by_numpy)
def row_bounds(
    game: Payoff, decisions: Ints, p: Floats, side: float, out: Floats, first: int, last: int
) -> None:
    """Bound ``G p`` from above (side 1) or below (side -1), for the models in a range.

    ``p`` weighs the listed decisions.
    """
    played, space = scan_space(len(p), len(out))
    scan_rows(game, decisions, p, side, out, first, last, played, space)


@kernel(inline="always")
def scan_space(decisions: int, models: int) -> tuple[Ints, Floats]:
    """Allocate what :func:`scan_rows` works in."""
    return np.empty(decisions + 3, np.int64), np.empty(decisions + 3 + 2 * min(_BLOCK, models))


@inner
def scan_rows(
    game: Payoff, decisions: Ints, p: Floats, side: float, out: Floats, first: int, last: int,
    played: Ints, space: Floats,
) -> None:  # fmt: skip
    """Do the work of :func:`row_bounds`."""
    # Four decisions share each pass over the sums, and spare places get weight 0.
    block = min(_BLOCK, len(out))
    regret, information, weights = space[:block], space[block : 2 * block], space[2 * block :]
    terms, shared, played[0] = not_literal(0), 0.0, 0
    for k in range(len(p)):
        if p[k] > 0:
            played[terms], weights[terms] = decisions[k], p[k]
            terms += 1
            if len(game.spread):
                shared += game.gamma * p[k] * game.spread[decisions[k]]
    for k in range(terms, terms + 3):
        played[k], weights[k] = played[0], 0.0
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        bounds = out[start:stop]
        for i in range(len(bounds)):
            regret[i], information[i] = 0.0, shared
        penalties = game.penalties[start:stop]
        for i in range(len(penalties)):
            information[i] += penalties[i]
        for k in range(0, terms, 4):
            if game.means.size <= SMALL:
                _add_four(game, played[k:], weights[k:], start, stop, regret, information)
            else:
                _add_four_fused(game, played[k:], weights[k:], start, stop, regret, information)
        for i in range(len(bounds)):
            bounds[i] = _padded(game, regret[i], information[i], terms, side)
    if len(game.kept):
        for model in range(first, last):
            if not game.kept[model]:
                out[model] = -math.inf


@inlined
def cell_information(game: Payoff, model: int, a: int) -> float:
    """Return ``gamma * D`` for one cell, with its model's penalty."""
    penalty = game.penalties[model] if len(game.penalties) else 0.0
    if game.table.size:
        return float(game.gamma * game.table[a, model] + penalty)
    error = game.means[a, model] - game.center[a]
    spread = game.spread[a] if len(game.spread) else 0.0
    return float(game.gamma * error * error + game.gamma * spread + penalty)


@kernel(
    PAYOFF,
    reads(1, "int64"),
    reads(1),
    writes(1),
    meanwhile=_columns_by_numpy,
    _nrt=False,
    forceinline=True,
)
def column_bounds(game: Payoff, models: Ints, weights: Floats, out: Floats) -> None:
    """Bound ``-prior' G`` from above, for the prior that puts ``weights`` on ``models``."""
    for a in range(len(out)):
        regret, information, terms = 0.0, 0.0, not_literal(0)
        for k in range(len(weights)):
            if weights[k] > 0:
                regret += weights[k] * (game.best[models[k]] - game.means[a, models[k]])
                information += weights[k] * cell_information(game, models[k], a)
                terms += 1
        out[a] = -_padded(game, regret, information, terms, -1.0)


@kernel(
    reads(1),
    writes(1, "int64"),
    size=lambda scores, _: len(scores) / 1000,
    _nrt=False,
    forceinline=True,
)
def peaks(scores: Floats, found: Ints) -> int:
    """Find the highest score in each of ``len(found)`` stretches, and return the highest of all.

    That picks nearly the same rows as a partial sort would, in one pass.
    """
    top, start = 0, 0
    for k in range(len(found)):
        stop = (k + 1) * len(scores) // len(found)
        stretch = scores[start:stop]
        best, high = 0, stretch[0]
        for i in range(len(stretch)):
            if stretch[i] > high:
                best, high = i, stretch[i]
        found[k] = start + best
        top, start = start + best if high > scores[top] else top, stop
    return top
