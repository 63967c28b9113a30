"""From a design's shares to whole runs: rounding, and then exchanges."""

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.pac.programs.contrasts import Span

#: A limit on work and not on time, so that an answer does not depend on the machine's speed.
_MOST_WORK, _STEP_OVERHEAD = 4e9, 8e5
_MOST_RESTARTS = 60
#: Keeps a singular design invertible, and makes a target that it misses very costly.
_RIDGE = 1e-7
#: Exchanges look at this many candidates besides the runs, and at this many targets.
_POOL = 5_000


class Exchanges:
    """Searches among ``vectors``, in coordinates where a good design has ``A`` near the identity.

    ``fixed`` is the Gram matrix of the runs that cannot move, and ``most`` caps each count.
    """

    def __init__(self, vectors: Floats, targets: Floats, fixed: Floats, most: Ints, n: int) -> None:
        self._vectors, self._targets, self._most, self._n = vectors, targets, most, n
        self._fixed = fixed + _RIDGE * np.eye(len(fixed))
        self._shortlist = min(max(16, 20_000 // len(targets)), len(vectors))
        self._work = 0.0

    def search(self, start: Ints, floor: float, by_volume: bool) -> Ints:
        """Complete a start, improve it, and shake the best found until it is near ``floor``.

        For a G-optimal design, exchanges ``by_volume`` come first: they stall far less often.
        """
        rng, rank = np.random.default_rng(0), len(self._fixed)
        best, least, counts = start, np.inf, start.copy()
        for _ in range(_MOST_RESTARTS):
            while counts.sum() < self._n:
                counts[self._best(self._gram(counts), counts, None, by_volume)] += 1
            for volume in [None, *[True] * by_volume, False]:
                if volume is not None:
                    self._descend(counts, volume)
                if (score := self._variances(self._gram(counts)).max()) < least * (1 - 1e-6):
                    best, least = counts.copy(), score
                if least <= floor:
                    return best
            if self._work > _MOST_WORK:
                break
            counts = best.copy()
            for _ in range(min(self._n, rank + 1)):
                counts[rng.choice(np.flatnonzero(counts))] -= 1
            for _ in range((min(self._n, rank + 1) + 1) // 2):
                counts[rng.choice(np.flatnonzero(counts < self._most))] += 1
        return best

    def _descend(self, counts: Ints, by_volume: bool) -> None:
        """Replace each run by the best candidate, until none moves or the work is spent."""
        moved, last = True, min(self._work, _MOST_WORK) + _MOST_WORK / 2
        while moved:
            moved, gram = False, self._gram(counts)
            for old in np.flatnonzero(counts).tolist():
                if self._work > last:
                    return
                counts[old] -= 1
                gram -= np.outer(self._vectors[old], self._vectors[old])
                new = self._best(gram, counts, old, by_volume)
                counts[new] += 1
                gram += np.outer(self._vectors[new], self._vectors[new])
                moved |= new != old

    def _best(self, gram: Floats, counts: Ints, old: int | None, by_volume: bool) -> int:
        """Choose the run to add. ``old`` wins unless another is clearly better."""
        inverse = np.linalg.inv(gram)
        solved = self._vectors @ inverse
        spread = 1 + np.einsum("ij,ij->i", solved, self._vectors)
        free = counts < self._most
        self._work += _STEP_OVERHEAD + solved.size * len(gram)
        if by_volume:
            options, costs = np.arange(len(spread)), np.where(free, 1 / spread, np.inf)
            return _choice(options, costs, old)
        targets, before = self._targets, self._variances(gram)
        self._work += 3 * targets.size * (len(gram) + self._shortlist)
        # The targets' variances, weighed toward the largest, rank the candidates.
        moments = (targets.T * (before / before.max()) ** 4) @ targets
        gains = np.where(free, np.einsum("ij,ij->i", solved @ moments, solved) / spread, -np.inf)
        options = np.argpartition(-gains, self._shortlist - 1)[: self._shortlist]
        options = np.append(options[free[options]], [] if old is None else [old]).astype(np.int64)
        after = before - (solved[options] @ targets.T) ** 2 / spread[options, None]
        return _choice(options, after.max(axis=1) + 0.01 * after.mean(axis=1), old)

    def _gram(self, counts: Ints) -> Floats:
        used = self._vectors[counts > 0]
        return np.asarray(self._fixed + (used.T * counts[counts > 0]) @ used)

    def _variances(self, gram: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self._targets @ np.linalg.inv(gram), self._targets))


def _choice(options: Ints, costs: Floats, old: int | None) -> int:
    return int(options[np.where(options == old, costs * (1 - 1e-6), costs).argmin()])


def rounded(p: Floats, n: int, earlier: Ints) -> Ints | None:
    """Apportion what the earlier runs leave, if there is a run for each decision that needs one."""
    shares = np.maximum(p * (n + earlier.sum()) - earlier, 0.0)
    if n < len(support := np.flatnonzero(shares)):
        return None
    # Efficient apportionment, which maximises the least count / share.
    shares = shares[support] / shares.sum()
    parts = np.maximum(np.ceil((n - len(shares)) * shares), 1).astype(np.int64)
    while left := n - int(parts.sum()):
        # Those that would be served one by one before any is served twice.
        order, ratios = np.argsort(parts / shares, kind="stable")[:left], parts / shares
        parts[order[ratios[order] <= ((parts + 1) / shares).min()]] += 1
    counts = np.zeros(len(p), dtype=np.int64)
    counts[support] = parts
    return counts


def exchanged(
    features: Floats,
    targets: Floats,
    p: Floats,
    n: int,
    earlier: Ints,
    most: Ints,
    start: Ints | None,
    floor: float,
) -> Ints:
    """Improve a start, or make one, until the targets' variance is near ``floor``."""
    span = Span.of(features * np.sqrt(p + 1e-3 / len(p))[:, None])
    vectors, wanted = span.coordinates(features), span.coordinates(targets)
    rng, rank = np.random.default_rng(0), vectors.shape[1]
    # A draw by the shares without replacement, followed by the others that are known least.
    merits = np.where(p > 0, np.log(p.clip(1e-300)) + rng.gumbel(size=len(p)) + 1e3, 0.0)
    merits += np.log1p((vectors**2).sum(axis=1)) * (p == 0)
    order = np.argsort(-merits, kind="stable")
    order = order[most[order] > 0]
    if start is None:
        start = np.zeros(len(p), dtype=np.int64)
        start[order[: max(n - rank, 0)]] = 1
    pool = np.union1d(np.flatnonzero(start), order[: min(n, len(p)) + _POOL])
    hardest = np.argsort(-(wanted**2).sum(axis=1), kind="stable")[:_POOL]
    fixed = (vectors.T * earlier) @ vectors
    search = Exchanges(vectors[pool], wanted[hardest], fixed, most[pool], n)
    counts = np.zeros(len(p), dtype=np.int64)
    counts[pool] = search.search(start[pool], floor, np.array_equal(targets, features))
    return counts
