"""Upper confidence bounds on many means, which hold however the draws are stopped."""

import numpy as np

from decopt.core.arrays import Floats, Ints

#: The stake of each gambler, and the share of the capital that it starts with.
_STAKES = np.array([0.98, 0.85, 0.55, 0.25, 0.08, 0.02, 0.004])[:, None]
_CAPITALS = np.array([0.35, 0.2, 0.15, 0.12, 0.08, 0.05, 0.05])[:, None]


class Means:
    """The running sums of independent draws, each from 0 to its entry of ``ranges``.

    Each bound holds with probability ``1 - delta``. So does the largest as a bound on the largest
    mean, as it fails only if that mean's own bound does. For a lower bound, add the draws'
    distances from their ranges.

    >>> means = Means(np.ones(1), 0.01)
    >>> means.add(np.zeros((1, 100)))
    >>> means.upper().round(2).tolist()
    [0.07]
    """

    def __init__(self, ranges: Floats, delta: float) -> None:
        self.ranges, self.delta = np.maximum(ranges, 1e-300), delta
        self.counts, self._sums, self._squares = np.zeros((3, *ranges.shape))

    def add(self, draws: Floats, rows: Ints | slice = slice(None)) -> None:
        """Take in some draws of these distinct rows, along a last axis."""
        draws = draws / self.ranges[rows][..., None]
        self.counts[rows] += draws.shape[-1]
        self._sums[rows] += draws.sum(axis=-1)
        self._squares[rows] += np.square(draws).sum(axis=-1)

    @property
    def estimates(self) -> Floats:
        """The averages so far."""
        return np.asarray(self._sums / np.maximum(self.counts, 1) * self.ranges)

    @property
    def errors(self) -> Floats:
        """About the standard error of each average."""
        return np.asarray(np.sqrt(self._squares) / np.maximum(self.counts, 1) * self.ranges)

    def upper(self) -> Floats:
        """Bound each mean.

        A stake ``b`` against the mean ``m`` grows by ``1 + b (m - x)`` at each draw ``x`` in
        [0, 1]. The log of that is at least ``b (m - x) - c (m - x)^2``, with
        ``c = -log(1 - b) - b``. The bound is the least ``m`` at which a gambler has ``1 / delta``.
        """
        counts = np.maximum(self.counts.ravel(), 1e-9)
        mean, curve = self._sums.ravel() / counts, -np.log1p(-_STAKES) - _STAKES
        needed = curve * np.maximum(self._squares.ravel() / counts - mean * mean, 0.0)
        needed -= np.log(self.delta * _CAPITALS) / counts
        room = _STAKES * _STAKES - 4 * curve * needed
        excess = np.where(room > 0, 2 * needed / (_STAKES + np.sqrt(np.abs(room))), 1.0).min(axis=0)
        return np.asarray(np.minimum(mean + excess, 1.0).reshape(self.ranges.shape) * self.ranges)
