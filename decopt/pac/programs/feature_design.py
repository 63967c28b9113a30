"""Designs with features: ``min_p max_j z_j' A(p)^-1 z_j``, by a primal-dual interior point.

``A(p) = sum p[c, a] x[c, a] x[c, a]'``, where ``x`` has full column rank and already carries
the root of its context's probability. The objective sees ``p`` only through the d (d + 1) / 2
entries of ``A``, so a Newton step is linear in the number of cells and of targets.
"""

import math

import numpy as np

from decopt.core.arrays import Floats
from decopt.numerics.barrier import MOST_NEWTON_STEPS, SHRINK, descend, follow, ridge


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
