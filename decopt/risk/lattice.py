"""A lattice of weights on a few models, and the Bayes regret on it.

With unnormalised weights ``w``, the least weighted regret of ``t`` rounds is::

    W[t](w) = min_a [ w.gaps(a) + sum_o W[t - 1](w * P(o | a)) ]

For a final choice, ``W[0](w) = min_c w.losses(c)`` and the rounds cost nothing. Either way it is
concave and homogeneous, so interpolating it linearly can only lower it.
"""

from typing import Any

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.deadline import Deadline

#: The most points x decisions x outcomes x models. Each takes about 30 bytes.
MAX_ENTRIES = 12 * 10**6
MAX_STEPS = 4000
#: The recursion stops once a doubling of the rounds adds less than this share.
_SETTLED = 2e-4


def finest(shape: tuple[int, ...], entries: float) -> int:
    """Return the most steps at which (models, decisions, outcomes) give so many entries at most."""
    models, decisions, outcomes = shape
    on_a_face = entries / (models * models * decisions * outcomes)
    return min(int(on_a_face ** (1 / (models - 1))) - 1, MAX_STEPS)


class Lattice:
    """The weights that are all among ``(k / steps)^3`` and whose largest is 1, in sorted order.

    A lower bound needs to interpolate the weights themselves. A controller is free to interpolate
    their cube ``roots``, and then loses half as much.

    >>> Lattice(2, 2).points.tolist()
    [[0.0, 1.0], [0.125, 1.0], [1.0, 0.0], [1.0, 0.125], [1.0, 1.0]]
    """

    def __init__(self, models: int, steps: int, roots: bool = False) -> None:
        self.roots, self.levels = roots, (np.arange(steps + 1) / steps) ** 3
        face = np.indices([steps + 1] * (models - 1)).reshape(models - 1, -1)
        ranks = np.hstack([np.insert(face, top, steps, axis=0) for top in range(models)])
        codes = np.ravel_multi_index(tuple(ranks), [steps + 1] * models)
        _, distinct, self._positions = np.unique(codes, return_index=True, return_inverse=True)
        self.points: Floats = self.levels[ranks.T[distinct]]

    def locate(self, weights: Floats) -> tuple[Ints, Floats]:
        """Scale each row to a largest weight of 1, and write it as an average of nearby points.

        Return those points, which are the corners of a Kuhn simplex, and their shares.
        """
        levels, models = self.levels, weights.shape[1]
        top = weights.argmax(axis=1)
        others = weights[np.arange(models) != top[:, None]].reshape(-1, models - 1)
        others /= weights.max(axis=1, keepdims=True)
        if self.roots:
            levels, others = np.linspace(0, 1, len(levels)), np.minimum(np.cbrt(others), 1.0)
        cells = np.minimum(np.searchsorted(levels, others, "right") - 1, len(levels) - 2)
        fractions = (others - levels[cells]) / (levels[cells + 1] - levels[cells])
        order = np.argsort(-fractions, axis=1)
        strides = len(levels) ** np.arange(models - 2, -1, -1)
        first = top * len(levels) ** (models - 1) + cells @ strides
        corners = np.cumsum(np.column_stack([first, strides[order]]), axis=1)
        falling = np.take_along_axis(fractions, order, axis=1)
        return self._positions[corners], -np.diff(falling, axis=1, prepend=1.0, append=0.0)

    def after(self, weights: Floats, likelihoods: Floats) -> tuple[Ints, Floats, Floats]:
        """Locate the posteriors, and give their scales. One of scale 0 stays where it was."""
        posteriors = weights * likelihoods
        scales = posteriors.max(axis=1)
        return *self.locate(np.where(scales[:, None] > 0, posteriors, weights)), scales


class Moves:
    """Where each point goes, given (models, decisions, outcomes) chances.

    ``corners`` and ``shares`` are (decisions, points, outcomes, models), and ``scales`` lacks the
    last axis.
    """

    def __init__(self, chances: Floats, steps: int, roots: bool = False) -> None:
        models, decisions, outcomes = chances.shape
        lattice = Lattice(models, steps, roots)
        self.chances, self.steps, self.roots, self.points = chances, steps, roots, lattice.points
        shape = (decisions, len(self.points), outcomes, models)
        self.corners, self.shares = np.empty(shape, np.int32), np.empty(shape)
        self.scales = np.empty(shape[:3])
        for decision, outcome in np.ndindex(decisions, outcomes):
            at = decision, slice(None), outcome
            located = lattice.after(self.points, chances[:, decision, outcome])
            self.corners[at], self.shares[at], self.scales[at] = located

    def matrix(self, entries: Floats, corners: Any, width: int) -> Any:
        """Make a sparse matrix over the points, each of whose rows takes ``width`` entries."""
        from scipy.sparse import csr_array

        starts = np.arange(0, entries.size + 1, width, dtype=np.int32)
        shape = (len(starts) - 1, len(self.points))
        return csr_array((entries.ravel(), corners.ravel(), starts), shape=shape)

    def rounding(self, rounds: int, error: float) -> float:
        """Bound the relative error of a recursion, with room for that of ``verify``.

        No term is negative, so each round adds its own. ``error`` is that of the chances.
        """
        return (rounds + 2) * (8 * error + 16 * (int(self.shares[0, 0].size) + 64) * EPS)


def lattice_risk(
    moves: Moves,
    losses: Floats,
    rounds: int,
    error: float,
    deadline: Deadline,
    *,
    final: bool = False,
    prior: Floats | None = None,
) -> tuple[float, Floats, int]:
    """Return a lower bound on the Bayes risk, its prior, and the rounds that it covers.

    ``losses`` must be rounded down, and ``error`` is the relative error of the chances. A given
    ``prior`` may sum to less than 1. With none, the least favourable point is taken.
    """
    assert not moves.roots
    scaled = moves.shares * moves.scales[..., None]
    matrix = moves.matrix(scaled, moves.corners, scaled[0, 0].size)
    unit = float(losses.max()) or 1.0
    costs, totals = (losses.T / unit) @ moves.points.T, moves.points.sum(axis=1)
    values, before, done = costs.min(axis=0) * final, 0.0, 0
    while done < rounds and not (done and deadline.passed):
        by_decision = (matrix @ values).reshape(-1, len(totals))
        if not final:
            by_decision += costs
        values, done = by_decision.min(axis=0), done + 1
        if done.bit_count() == 1:
            value = float((values / totals).max())
            if value <= (1e-200 if final else before * (1 + _SETTLED)):
                break
            before = value
    if prior is None:
        best = int((values / totals).argmax())
        lower, prior = float(values[best] / totals[best]), moves.points[best] / totals[best]
    else:
        corners, shares = Lattice(len(prior), moves.steps).locate(prior[None])
        lower = float(shares[0] @ values[corners[0]] * prior.max()) * (1 - 1e-9)
    # A final choice only gains from the rounds that were left out.
    lower *= (1 - moves.rounding(done, error)) * (done == rounds or not final)
    return (lower * unit if lower > 1e-200 else 0.0), prior, done
