"""From a design's shares to whole runs: rounding, and then exchanges."""

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.programs.designs.contrasts import Span
from decopt.solvers.designs.exchanges import Exchanges

#: Exchanges look at this many candidates besides the runs, and at this many targets.
_POOL = 5_000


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
