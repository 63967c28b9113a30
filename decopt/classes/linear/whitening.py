"""Coordinates in which what a linear class observes has full rank and a plain scale."""

from typing import NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints

#: Once rows and columns are scaled, a direction this much weaker than the strongest is rounding.
RANK_TOLERANCE = 1e-13
#: A change of basis that may lose more than this share of a row is redone in twice the precision.
_PLAIN_ERROR = 1e-12
_SPLITTER = 2.0**27 + 1


class Readings(NamedTuple):
    """Who sees what: ``decisions[k]`` observes ``probes[rows[k]] @ theta`` with ``chances[k]``."""

    probes: Floats
    decisions: Ints
    rows: Ints
    chances: Floats

    def weights(self, p: Floats) -> Floats:
        """Return how often each probe is observed under ``p``."""
        seen = self.chances * p[self.decisions]
        return np.bincount(self.rows, seen, len(self.probes)).astype(float, copy=False)

    def totals(self, values: Floats, size: int) -> Floats:
        """Sum one value for each probe over what each of ``size`` decisions observes."""
        seen = self.chances * values[self.rows]
        return np.bincount(self.decisions, seen, size).astype(float, copy=False)

    def among(self, chosen: Ints) -> tuple[Ints, Floats]:
        """Return the probes that some sorted decisions observe, and their table of chances."""
        kept = np.isin(self.decisions, chosen, kind="table")
        rows, columns = np.unique(self.rows[kept], return_inverse=True)
        table = np.zeros((len(chosen), len(rows)))
        np.add.at(table, (chosen.searchsorted(self.decisions[kept]), columns), self.chances[kept])
        return rows, table


class Frame(NamedTuple):
    """Features and probes after the change of basis ``theta = basis @ coordinates``."""

    basis: Floats
    features: Floats
    probes: Floats
    #: Bounds on the rounding in each entry of the two arrays above.
    feature_error: Floats
    probe_error: Floats
    #: As many probes as the rank, which span the others.
    spanning: Ints
    #: The mean rewards of a theta that no probe sees, if any such theta tells decisions apart.
    hidden: Floats | None


def whiten(features: Floats, probes: Floats, seen: Ints | None = None) -> Frame:
    """Drop the directions that the ``seen`` probes miss, and bring the rest to one scale.

    The basis uses a subset of theta's entries, so each model in the frame is one of the class.
    """
    from scipy.linalg import qr

    seen = np.arange(len(probes)) if seen is None else seen
    reach = np.abs(probes[seen]).max(axis=0, initial=0.0)
    units = _inverse_scale(np.where(reach > 0, reach, np.abs(features).max(axis=0)))
    same = features is probes
    features, probes = features * units, probes * units
    observed = probes[seen]

    # Rows are scaled too, or a short probe that alone sees a direction would pass for rounding.
    level = observed * _inverse_scale(np.abs(observed).max(axis=1))[:, None]
    triangle, order = qr(level, mode="r", pivoting=True)
    strengths = np.abs(triangle.diagonal())
    rank = int((strengths > RANK_TOLERANCE * strengths.max(initial=0.0)).sum())
    basis = np.zeros((len(units), rank))
    basis[order[:rank]] = np.linalg.inv(triangle[:rank, :rank])
    unseen = np.eye(len(units))[:, order[rank:]] - basis @ triangle[:rank, rank:]
    hidden = _hidden_means(features, basis, unseen)

    rotation, graded, pivots = qr((observed @ basis).T, mode="economic", pivoting=True)
    basis = basis @ rotation * _inverse_scale(np.abs(graded.diagonal()))
    new_features, feature_error = _product(features, basis)
    new_probes, probe_error = (new_features, feature_error) if same else _product(probes, basis)
    return Frame(
        units[:, None] * basis,
        new_features,
        new_probes,
        feature_error,
        probe_error,
        seen[pivots[:rank]],
        hidden,
    )


def divide_by_root(points: Floats, probes: Floats, weights: Floats) -> Floats:
    """Move ``points`` to coordinates in which ``sum_i weights[i] probes[i] probes[i]'`` is I.

    QR never forms that matrix, whose condition number grows as gamma does.
    """
    from scipy.linalg import blas, lapack

    factor = lapack.dgeqrf(np.sqrt(weights)[:, None] * probes)[0]
    moved: Floats = blas.dtrsm(1.0, factor[: probes.shape[1]], points, side=1)
    return moved


def squares(rows: Floats) -> Floats:
    """Return each row's squared length."""
    total: Floats = np.einsum("ij,ij->i", rows, rows)
    return total


def lengths(rows: Floats) -> Floats:
    """Return each row's length."""
    return np.sqrt(squares(rows))


def _inverse_scale(sizes: Floats) -> Floats:
    """Return powers of two near ``1 / sizes``, by which scaling is exact."""
    scales: Floats = np.ldexp(1.0, np.minimum(-np.frexp(sizes)[1], 500))
    return scales


def _hidden_means(features: Floats, basis: Floats, unseen: Floats) -> Floats | None:
    """Find a column of ``unseen`` along which the decisions differ by more than rounding."""
    if not unseen.size:
        return None
    means = features @ unseen
    sizes = np.abs(features).sum(axis=1) + np.abs(features @ basis).sum(axis=1)
    rounding = 4 * RANK_TOLERANCE * sizes[:, None] * np.abs(unseen).max(axis=0)
    differ = (means - rounding).max(axis=0) > (means + rounding).min(axis=0)
    return means[:, differ.argmax()] if differ.any() else None


def _product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return ``left @ right`` and a bound on each entry's error, small even if terms cancel."""
    rounding = (len(right) + 2) * EPS
    product, error = left @ right, rounding * (np.abs(left) @ np.abs(right))
    if (error.sum(axis=1) <= _PLAIN_ERROR * np.abs(product).sum(axis=1)).all():
        return product, error
    # Dekker's product and Knuth's sum each give what their rounding lost, which is added back.
    product, lost = np.zeros_like(product), np.zeros_like(product)
    for column, row in zip(left.T[:, :, None], right, strict=True):
        (column_high, column_low), (row_high, row_low) = _halves(column), _halves(row)
        term = column * row
        lost += (
            column_high * row_high - term + column_high * row_low + column_low * row_high
        ) + column_low * row_low
        total = product + term
        added = total - product
        lost += (product - (total - added)) + (term - added)
        product = total
    product += lost
    return product, EPS * np.abs(product) + rounding * error


def _halves(values: Floats) -> tuple[Floats, Floats]:
    """Split each number into two of 26 bits, whose products are exact."""
    spread = _SPLITTER * values
    high = spread - (spread - values)
    return high, values - high
