"""The best root of a tree of depth two, by sweeping each feature with histograms of the others."""

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.jit import INT, inner, kernel, reads


@inner
def _best_stump(table: Floats, totals: Floats, starts: Ints, running: Floats) -> float:
    """Return the largest total of a stump, from each bin's scores."""
    best = -np.inf
    for feature in range(len(starts) - 1):
        for action in range(len(totals)):
            running[action] = 0.0
        for at in range(starts[feature], starts[feature + 1]):
            low = high = -np.inf
            for action in range(len(totals)):
                running[action] += table[at, action]
                low = max(low, running[action])
                high = max(high, totals[action] - running[action])
            best = max(best, low + high)
    return best


@inner
def _add(table: Floats, totals: Floats, bins: Ints, scores: Floats, sign: float) -> None:
    for action in range(len(totals)):
        totals[action] += sign * scores[action]
        for at in bins:
            table[at, action] += sign * scores[action]


def _work(scores: Floats, bins: Ints, starts: Ints, order: Ints) -> float:
    actions = int(scores.shape[1])
    return float(starts[-1] ** 2 + bins.size * len(order)) * actions / 30


@kernel(reads(2), reads(2, INT), reads(1, INT), reads(2, INT), size=_work)
def best_root(scores: Floats, bins: Ints, starts: Ints, order: Ints) -> tuple[int, int]:
    """Return the root's feature, or -1 if none varies, and a context that is on its threshold.

    ``bins`` numbers each context's value of each feature, from that feature's entry in ``starts``.
    ``order`` sorts the contexts by each feature.
    """
    contexts, actions = scores.shape
    whole, totals, running = np.zeros((starts[-1], actions)), np.zeros(actions), np.zeros(actions)
    for context in range(contexts):
        _add(whole, totals, bins[context], scores[context], 1.0)
    best, root, last = -np.inf, -1, -1
    for feature in range(len(order)):
        left, right = np.zeros(whole.shape), whole.copy()
        left_totals, right_totals = np.zeros(actions), totals.copy()
        for rank in range(contexts - 1):
            context = order[feature, rank]
            _add(left, left_totals, bins[context], scores[context], 1.0)
            _add(right, right_totals, bins[context], scores[context], -1.0)
            if bins[order[feature, rank + 1], feature] != bins[context, feature]:
                total = _best_stump(left, left_totals, starts, running)
                total += _best_stump(right, right_totals, starts, running)
                if total > best:
                    best, root, last = total, feature, context
    return root, last
