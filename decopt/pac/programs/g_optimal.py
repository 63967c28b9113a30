"""G-optimal designs, which by Kiefer and Wolfowitz are those that maximise ``log det A(p)``.

A few multiplicative steps find the candidates that matter. An interior point then solves on a
working set, which each pass over all candidates extends by those whose variance is too high.
"""

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.numerics.barrier import reach

_WARM_STEPS, _MOST_PASSES, _MOST_NEWTON_STEPS = 12, 200, 60
#: A Newton step factors a matrix with a row for each candidate of the working set.
MOST_WORKING = 6_000


def variances(vectors: Floats, gram: Floats) -> Floats:
    """Return each ``x' gram^-1 x``, a block at a time so that the work stays in the cache."""
    root, found = np.linalg.inv(np.linalg.cholesky(gram)).T, np.empty(len(vectors))
    for start in range(0, len(vectors), 2048):
        white = vectors[start : start + 2048] @ root
        found[start : start + 2048] = np.einsum("ij,ij->i", white, white)
    return found


def solve(vectors: Floats, accuracy: float) -> Floats:
    """Propose a design whose variances pass the rank by at most this share.

    The vectors' columns are orthonormal.
    """
    count, rank = vectors.shape
    p = np.full(count, 1 / count)
    for _ in range(_WARM_STEPS):
        scores = variances(vectors, (vectors.T * p) @ vectors) / rank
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
        scores = variances(vectors, (vectors[working].T * p[working]) @ vectors[working]) / rank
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
    for _ in range(_MOST_NEWTON_STEPS):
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
