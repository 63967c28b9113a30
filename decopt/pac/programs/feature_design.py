"""Designs with features: ``min_p max_j z_j' A(p)^-1 z_j``, by a primal-dual interior point.

``A(p) = sum p[c, a] x[c, a] x[c, a]'``, where ``x`` has full column rank and already carries
the root of its context's probability. The objective sees ``p`` only through the d (d + 1) / 2
entries of ``A``, so a Newton step is linear in the number of cells and of targets.
"""

import math

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.barrier import MOST_NEWTON_STEPS, SHRINK, descend, follow, reach, ridge

_WARM_STEPS, _MOST_PASSES, _MOST_INTERIOR_STEPS = 12, 200, 60
#: A Newton step factors a matrix with a row for each candidate of the working set.
MOST_WORKING = 6_000


def triangle_of(cells: Floats, p: Floats) -> Floats:
    """Return ``R`` with ``R' R = A(p)``, without squaring the condition number."""
    return _compressed(cells[p > 0] * np.sqrt(p[p > 0])[:, None])


def whiten(vectors: Floats, triangle: Floats) -> Floats:
    """Change the last axis to coordinates in which ``A(p)`` is the identity."""
    from scipy.linalg import solve_triangular

    rows = vectors.reshape(-1, len(triangle))
    solved = solve_triangular(triangle, rows.T, trans="T", check_finite=False)
    return np.asarray(solved.T.reshape(vectors.shape))


def dual_bound(cells: Floats, targets: Floats, mass: Floats) -> float:
    """Bound ``min_q sum_j mass[j] V_j(q)`` from below, given vectors whitened at any design.

    It follows from ``z' A^-1 z >= 2 t z'z - t^2 z' A z``, at the best ``t``.
    """
    spread = _compressed(targets[mass > 0] * np.sqrt(mass[mass > 0])[:, None])
    total = float((spread**2).sum())
    return total * (total / float(((cells @ spread.T) ** 2).sum(axis=2).max(axis=1).sum()))


def solve(cells: Floats, targets: Floats, accuracy: float) -> tuple[Floats, Floats]:
    """Propose a design and a prior over the targets whose bracket has this relative width."""
    p = np.full(cells.shape[:2], 1 / cells.shape[1])
    prior = np.full(len(targets), 1 / len(targets))
    terms = p.size + len(prior)
    barrier, least, stalls = 1 / terms, 0.5 * accuracy / terms, 0
    prices = barrier / p
    best, narrowest = (p, prior), math.inf

    def merit(point: Floats) -> float:
        scores = (whiten(targets, triangle_of(cells, point)) ** 2).sum(axis=1)
        level, slack = _level(scores, barrier)
        return float(level - barrier * (np.log(slack).sum() + np.log(point).sum()))

    for _ in range(MOST_NEWTON_STEPS):
        triangle = triangle_of(cells, p)
        white_cells, white_targets = whiten(cells, triangle), whiten(targets, triangle)
        # The value is brought back to 1 at each step, so that the barrier's weight is relative.
        size = math.sqrt((white_targets**2).sum(axis=1).max())
        targets, white_targets = targets / size, white_targets / size
        width = 1 - dual_bound(white_cells, white_targets, prior)
        if width < narrowest:
            best, narrowest = (p, prior), width
        if width <= accuracy:
            break
        _, slack = _level((white_targets**2).sum(axis=1), barrier)
        prior = follow(prior, np.zeros(len(prior)), barrier / slack)
        prior /= prior.sum()
        direction, change, decrement = _newton_step(
            white_cells, white_targets, p, prices, prior, slack, barrier
        )
        price_change = barrier / p - prices - prices / p * direction
        p = descend(merit, p, direction, decrement)
        p /= p.sum(axis=1, keepdims=True)
        prices = follow(prices, price_change, barrier / p)
        prior = np.maximum(prior + change, 0.01 * prior)
        prior /= prior.sum()
        if decrement <= barrier * min(terms / 2, 10):
            if barrier == least and (stalls := stalls + 1) > 5:
                break
            barrier = max(SHRINK * barrier, least)
    return best


def _compressed(rows: Floats) -> Floats:
    """Return a triangle with the same Gram matrix."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _level(scores: Floats, barrier: float) -> tuple[float, Floats]:
    """Find the level above all scores at which the weights ``barrier / slack`` sum to 1."""
    top = float(scores.max())
    below, margin = top - scores, barrier
    for _ in range(100):
        weights = barrier / (below + margin)
        total = float(weights.sum())
        if total <= 1 + 1e-12:
            break
        # Newton's method on 1 / total, which is concave, so the margin only grows.
        margin += barrier * total * (total - 1) / float(weights @ weights)
    return top + margin, below + margin


def _newton_step(
    cells: Floats,
    targets: Floats,
    p: Floats,
    prices: Floats,
    prior: Floats,
    slack: Floats,
    barrier: float,
) -> tuple[Floats, Floats, float]:
    """Return the changes of ``p`` and of the prior, and the squared Newton decrement."""
    spectrum, axes = np.linalg.eigh((targets.T * prior) @ targets)
    spectrum = np.maximum(spectrum, 0.0)
    cells, targets = cells @ axes, targets @ axes
    first, second = np.triu_indices(len(spectrum))
    twice = np.where(first == second, 1.0, math.sqrt(2))
    cell_moments = cells[..., first] * cells[..., second] * twice
    target_moments = targets[:, first] * targets[:, second] * twice

    # The level is free, so only a score's change relative to the others moves its slack.
    stiffness = prior / slack
    target_moments -= stiffness @ target_moments / stiffness.sum()
    shortfall = barrier / slack - prior
    pushes = np.column_stack([target_moments, shortfall / stiffness]) * np.sqrt(stiffness)[:, None]
    if len(pushes) > len(first):
        pushes = _compressed(pushes)[:-1]

    # In these units the barrier's Hessian is the identity. Each context's change sums to zero.
    unit = np.sqrt(p / prices)
    normal = unit / np.linalg.norm(unit, axis=1, keepdims=True)
    pull = (barrier / p + cells**2 @ spectrum)[:, :, None]
    scaled = np.concatenate([pull, cell_moments], axis=2)
    # A constant leaves first, while that is exact; the projection would leave its rounding.
    scaled -= scaled[np.arange(len(p)), unit.argmax(axis=1)][:, None]
    scaled *= unit[:, :, None]
    scaled -= normal[:, :, None] * np.einsum("ca,cak->ck", normal, scaled)[:, None]
    near, moments = scaled[..., 0].ravel(), scaled[..., 1:].reshape(p.size, -1)
    curvature = np.sqrt(spectrum[first] + spectrum[second])
    factor = np.column_stack([moments * curvature, moments @ pushes[:, :-1].T])
    step = ridge(factor, near, np.concatenate([np.zeros(len(first)), pushes[:, -1]]))

    change = shortfall - stiffness * (target_moments @ (step @ moments))
    decrement = float(step @ step + ((step @ factor) ** 2).sum())
    direction = unit * step.reshape(p.shape)
    return direction - normal**2 * direction.sum(axis=1, keepdims=True), change, decrement


def _variances(vectors: Floats, gram: Floats) -> Floats:
    """Return each ``x' gram^-1 x``, a block at a time so that the work stays in the cache."""
    root, found = np.linalg.inv(np.linalg.cholesky(gram)).T, np.empty(len(vectors))
    for start in range(0, len(vectors), 2048):
        white = vectors[start : start + 2048] @ root
        found[start : start + 2048] = np.einsum("ij,ij->i", white, white)
    return found


def solve_g_optimal(vectors: Floats, accuracy: float) -> Floats:
    """Propose a design whose variances pass the rank by at most this share.

    By Kiefer and Wolfowitz, a G-optimal design is one that maximises ``log det A(p)``. The vectors'
    columns are orthonormal.

    A few multiplicative steps find the candidates that matter. An interior point then solves on a
    working set, which each pass over all candidates extends by those whose variance is too high.
    """
    count, rank = vectors.shape
    p = np.full(count, 1 / count)
    for _ in range(_WARM_STEPS):
        scores = _variances(vectors, (vectors.T * p) @ vectors) / rank
        if scores.max() <= 1 + accuracy:
            return p
        p = p * scores**2
        p /= p.sum()
    size = min(rank * (rank + 12) // 3, MOST_WORKING // 2)
    working = np.union1d(_largest(p, size), _spanning(vectors))
    best, least, effort = p, np.inf, 1e-2
    for _ in range(_MOST_PASSES):
        weights, needed = _interior(vectors[working], max(effort, accuracy / 4))
        p = np.zeros(count)
        p[working] = weights / weights.sum()
        scores = _variances(vectors, (vectors[working].T * p[working]) @ vectors[working]) / rank
        if (excess := scores.max() - 1) < least:
            best, least = p, excess
        scores[working] = 0.0
        if excess <= accuracy or (scores.max() <= 1 and effort < accuracy / 4):
            break
        # Those that are nearly too high come too, as they would be at the next pass.
        added = _largest(scores, max(rank, size // 4))
        working = np.union1d(working[needed], added[scores[added] > max(0.0, 1 - excess)])
        effort = min(effort, max(scores.max() - 1, 0.0) / 100)
        if len(working) > MOST_WORKING:
            break
    return best


def _largest(values: Floats, count: int) -> Ints:
    return np.argpartition(-values, min(count, len(values)) - 1)[:count]


def _spanning(vectors: Floats) -> Ints:
    """Pick a basis greedily, each vector the furthest from the span of those before it."""
    lengths, rank = np.einsum("ij,ij->i", vectors, vectors), vectors.shape[1]
    basis, picked = np.zeros((rank, rank)), np.zeros(rank, dtype=np.int64)
    for at in range(rank):
        picked[at] = lengths.argmax()
        new = vectors[picked[at]] - (basis @ vectors[picked[at]]) @ basis
        basis[at] = new / np.linalg.norm(new)
        lengths -= (vectors @ basis[at]) ** 2
    return picked


def _interior(vectors: Floats, accuracy: float) -> tuple[Floats, Ints]:
    """Maximise ``log det A(w) - sum(w)``. Return ``w``, and the candidates that it needs."""
    from scipy.linalg import cho_factor, cho_solve

    count, rank = vectors.shape
    weights, slack = np.full(count, rank / count), np.full(count, 0.3)
    for _ in range(_MOST_INTERIOR_STEPS):
        white = vectors @ np.linalg.inv(np.linalg.cholesky((vectors.T * weights) @ vectors)).T
        scores, gap = np.einsum("ij,ij->i", white, white), float(weights @ slack)
        if scores.max() * weights.sum() / rank <= 1 + accuracy and gap <= accuracy * rank:
            break
        hessian = white @ white.T
        hessian *= hessian
        hessian.flat[:: count + 1] += slack / weights + 1e-13 * count * scores**2
        factor = cho_factor(hessian.T, overwrite_a=True, check_finite=False)
        # Mehrotra's predictor, and then his corrector.
        target = np.zeros(count)
        for corrected in (False, True):
            step = cho_solve(factor, scores - 1 + target / weights, check_finite=False)
            change = (target - slack * step) / weights - slack
            length = min(reach(weights, step), reach(slack, change))
            if not corrected:
                left = float((weights + length * step) @ (slack + length * change))
                centre = max((left / gap) ** 3 * gap, 0.01 * accuracy * rank) / count
                target = centre - length * step * change
        weights, slack = weights + length * step, slack + length * change
    return weights, np.flatnonzero(weights * count / rank > 0.03 * slack)
