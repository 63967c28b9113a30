"""The quantities that a design must estimate, and their variances ``V_j(p)``.

A design ``p`` has one distribution over actions for each context.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.errors import InputError
from decopt.core.inputs import check_size
from decopt.pac.programs import cell_design, feature_design

#: With features, the most that (cells + targets) * rank * (rank + 1) / 2 may be.
MAX_MOMENTS = 10**7
_MOST_IN_CVXPY = 10**7
#: The rounding of a pairwise sum of up to 2^30 rounded terms, as a share of their magnitudes.
_PAIRWISE = 24 * EPS
_BLOCK = 2**16


class Contrasts(Protocol):
    """Differences in value from a baseline, or any other linear functions of the rewards."""

    shape: tuple[int, int]

    def variances(self, p: Floats) -> Floats:
        """Return each ``V_j(p)``, rounded up. It is infinite where ``p`` cannot estimate it."""

    def least_total(self, mass: Floats, p: Floats) -> float:
        """Bound ``min_q sum_j mass[j] V_j(q)`` from below. ``p`` is a guess at the minimiser."""

    def propose(self, weights: Floats, accuracy: float) -> tuple[Floats, Floats]:
        """Propose a design and a prior for ``min_p max_j weights[j] V_j(p)``."""

    def in_cvxpy(self, p: Any, *, root: bool = False) -> tuple[Any, list[Any]]:
        """State the variances, or their roots, with second-order cones alone."""


class CellContrasts:
    """Without features: ``V_j(p) = E_c sum_a t_j(c, a) / p(c, a)``.

    ``t_j(c, a)`` is 1 where exactly one of policy j and the baseline plays a.
    """

    def __init__(self, probabilities: Floats, policies: Ints, baseline: Ints, actions: int) -> None:
        from scipy.sparse import csr_array

        self.shape = (len(baseline), actions)
        leaves = (policies != baseline) & (probabilities > 0)
        columns = policies.astype(np.int32)
        columns += actions * np.arange(len(baseline), dtype=np.int32)
        starts = np.concatenate([[0], leaves.sum(axis=1).cumsum()]).astype(np.int32)
        departures = csr_array(
            (np.ones(starts[-1]), columns[leaves], starts), (len(policies), math.prod(self.shape))
        )
        self._cells = cell_design.Departures(departures, probabilities, baseline)
        # Every sum is of positive terms, so its error is relative.
        self._rounding = EPS * (len(policies) + len(baseline) + 2 * actions + 16)

    def variances(self, p: Floats) -> Floats:
        return self._cells.variances(p) * (1 + self._rounding)

    def least_total(self, mass: Floats, p: Floats) -> float:
        return self._cells.dual(self._cells.roots(mass)) * (1 - self._rounding)

    def propose(self, weights: Floats, accuracy: float) -> tuple[Floats, Floats]:
        return cell_design.solve(self._cells, weights, max(accuracy, self._rounding))

    def in_cvxpy(self, p: Any, *, root: bool = False) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        rivals = self._cells.departures.shape[0]
        check_size((rivals, *self.shape), "The statement in cvxpy", _MOST_IN_CVXPY)
        costs = (self._cells.needs() * self._cells.probabilities[:, None]).reshape(rivals, -1)
        needed = np.flatnonzero(costs.any(axis=0))
        costs, shares = costs[:, needed], cp.vec(p, order="C")[needed]
        if not root:
            return costs @ cp.inv_pos(shares), []
        inverse_roots = cp.Variable(len(needed))
        deviations = cp.norm(np.sqrt(costs) @ cp.diag(inverse_roots), 2, axis=1)
        return deviations, [inverse_roots >= cp.power(shares, -0.5)]


class Span(NamedTuple):
    """Orthonormal coordinates for the span of some rows, whatever the units of their columns."""

    units: Floats
    basis: Floats
    lengths: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Span":
        """Find the span. Directions that are lost in rounding are left out."""
        units = np.abs(rows).max(axis=0)
        _, lengths, basis = np.linalg.svd(rows / np.where(units, units, 1), full_matrices=False)
        kept = lengths > lengths[0] * EPS * max(16, *rows.shape)
        return cls(units, basis[kept], lengths[kept])

    @property
    def condition(self) -> float:
        """How much the change of coordinates magnifies rounding."""
        return float(self.lengths[0] / self.lengths[-1]) if len(self.lengths) else 1.0

    def coordinates(self, vectors: Floats) -> Floats:
        """Change the last axis to coordinates in which the rows' Gram matrix is the identity."""
        return np.asarray(self._unitless(vectors) @ self.basis.T / self.lengths)

    def misses(self, vectors: Floats) -> Mask:
        """Mark the vectors that lie outside the span by more than rounding."""
        scaled = self._unitless(vectors)
        outside = np.abs(scaled - scaled @ self.basis.T @ self.basis).max(axis=1)
        rounding = min(64 * EPS * len(self.units) * self.condition, 1e-6)
        unseen = vectors[:, self.units == 0].any(axis=1)
        return np.asarray(unseen | (outside > rounding * np.abs(scaled).max(axis=1)))

    def _unitless(self, vectors: Floats) -> Floats:
        return vectors / np.where(self.units, self.units, 1)


class FeatureContrasts:
    """With features: ``V_j(p) = z_j' A(p)^-1 z_j``, ``A(p) = E_c sum_a p(c, a) x(c, a) x(c, a)'``.

    ``A`` is inverted on the span of the features, in which every target ``z_j`` must lie. A cell
    that is not ``playable`` measures nothing.
    """

    def __init__(
        self, probabilities: Floats, features: Floats, targets: Floats, playable: Mask | bool = True
    ) -> None:
        self.shape = (features.shape[0], features.shape[1])
        roots = np.broadcast_to(np.sqrt(probabilities)[:, None] * playable, self.shape)
        weighted = features * roots[:, :, None]
        span = Span.of(weighted.reshape(-1, features.shape[2]))
        self.cells, self._targets = span.coordinates(weighted), span.coordinates(targets)
        self._condition = span.condition
        self._given, self._possible = (weighted, targets), roots > 0

    def variances(self, p: Floats) -> Floats:
        if (p[self._possible] > 0).all():
            triangle = feature_design.triangle_of(self.cells, p)
            variances = (feature_design.whiten(self._targets, triangle) ** 2).sum(axis=1)
            return np.asarray(variances * (1 + self._rounding(triangle)))
        # A(p) may be singular, so the sampled cells become a problem of their own. They are taken
        # as given: a change of coordinates would blur which targets they span.
        features, targets = self._given
        sampled = (p > 0) & self._possible
        seen = ~Span.of(features[sampled]).misses(targets)
        variances = np.where(seen, 0.0, np.inf)
        if targets[seen].any():
            alone = FeatureContrasts(np.ones(1), features[sampled][None], targets[seen])
            variances[seen] = alone.variances(p[sampled][None])
        return variances

    def least_total(self, mass: Floats, p: Floats) -> float:
        triangle = feature_design.triangle_of(self.cells, p)
        cells, targets = (feature_design.whiten(x, triangle) for x in (self.cells, self._targets))
        bound = feature_design.dual_bound(cells, targets, mass)
        return bound * max(0.0, 1 - self._rounding(triangle))

    def propose(self, weights: Floats, accuracy: float) -> tuple[Floats, Floats]:
        rank, vectors = self.cells.shape[2], math.prod(self.shape) + len(weights)
        if vectors * rank * (rank + 1) // 2 > MAX_MOMENTS:
            raise InputError(
                f"The features have rank {rank:,}, and there are {vectors:,} feature vectors and "
                f"targets; vectors * rank * (rank + 1) / 2 may be at most {MAX_MOMENTS:,}. Use "
                "fewer features, or fewer vectors."
            )
        targets = self._targets * np.sqrt(weights)[:, None]
        return feature_design.solve(self.cells, targets, max(accuracy, 1e-11))

    def in_cvxpy(self, p: Any, *, root: bool = False) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        cells = self.cells.reshape(-1, self.cells.shape[2])
        size = (len(self._targets), len(cells))
        check_size(size, "The statement in cvxpy", _MOST_IN_CVXPY)
        # z' A^-1 z is the least sum(loads^2 / p) over the ways to write z as loads @ cells.
        loads, costs = cp.Variable(size), cp.Variable(size)
        shares = np.ones((size[0], 1)) @ cp.reshape(p, (1, size[1]), order="C")
        load, cost, share = (cp.vec(x, order="C") for x in (loads, costs, shares))
        cones = cp.SOC(cost + share, cp.vstack([2 * load, cost - share]))
        totals = cp.sum(costs, axis=1)
        if not root:
            return totals, [cones, loads @ cells == self._targets]
        # The variance of k z is at most k just when k is at most 1 / V.
        precisions = cp.Variable(size[0])
        written = loads @ cells == cp.diag(precisions) @ self._targets
        return cp.power(precisions, -0.5), [cones, written, totals <= precisions]

    def _rounding(self, triangle: Floats) -> float:
        """Bound a variance's relative error, to first order."""
        size = len(triangle) + math.sqrt(math.prod(self.shape) + len(self._targets))
        return float(4 * EPS * size * (self._condition + np.linalg.cond(triangle)))


def totals(cells: Floats, policies: Ints) -> tuple[Floats, Floats]:
    """Sum a (contexts, actions) table along each policy, and bound the rounding.

    Summing differences from the baseline, and not subtracting two values, keeps a tiny gap exact.
    """
    sums, errors = np.empty((2, len(policies)))
    offsets, step = cells.shape[1] * np.arange(len(cells)), max(1, _BLOCK // len(cells))
    for start in range(0, len(policies), step):
        terms = cells.take(policies[start : start + step] + offsets)
        sums[start : start + step] = terms.sum(axis=1)
        errors[start : start + step] = _PAIRWISE * np.abs(terms).sum(axis=1)
    return sums, errors


def feature_differences(
    probabilities: Floats, features: Floats, policies: Ints, baseline: Ints
) -> Floats:
    """Return ``phi_policy - phi_baseline``, with what is only rounding set to zero."""
    kept = features[np.arange(len(baseline)), baseline]
    cells = probabilities[:, None, None] * (features - kept[:, None])
    columns = [totals(np.ascontiguousarray(cell), policies) for cell in cells.transpose(2, 0, 1)]
    sums, errors = np.array(columns).transpose(1, 2, 0)
    return np.where((np.abs(sums) > errors).any(axis=1, keepdims=True), sums, 0.0)
