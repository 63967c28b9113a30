"""The adversary's local search: Gauss-Newton steps in a trust region, from many starts at once."""

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.programs.parametric.landscape import Landscape, Rows
from decopt.solvers.parametric import kernels

#: As shares of the box: the step of a finite difference, and the first trust region.
_DIFFERENCE, _RADIUS = 1e-7, 0.25
#: How often a step is shortened before its start is given up.
_BACKTRACKS = 7


def climb(
    landscape: Landscape,
    starts: Rows,
    best: Ints,
    p: Floats,
    gamma: float,
    *,
    steps: int,
    accuracy: float,
) -> Rows:
    """Raise each start's payoff against ``p``, with its entry of ``best`` as the comparator.

    A start stops once its model promises less than ``accuracy``.
    """
    rows = starts.take(np.arange(len(best)))
    span, played = landscape.high - landscape.low, np.flatnonzero(p)
    weights = np.repeat(gamma * p[played], rows.roots.shape[2])
    radii, going = np.full(len(best), _RADIUS), np.arange(len(best))

    def read(rows: Rows, best: Ints) -> tuple[Floats, Floats]:
        """Return the regret of ``p``, and the roots that it pays for."""
        own = rows.rewards[np.arange(len(best)), best, None]
        return (own - rows.rewards) @ p, rows.roots.take(played, 1).reshape(len(best), -1)

    def moved(points: Floats, moves: Floats) -> Rows:
        return landscape.rows(np.clip(points + moves * span, landscape.low, landscape.high))

    for _ in range(steps):
        here, own = rows.take(going), best[going]
        places = (here.points - landscape.low) / np.where(span > 0, span, 1.0)
        regrets, roots = read(here, own)
        count, size = places.shape
        nudges = np.where(places < 0.5, _DIFFERENCE, -_DIFFERENCE)
        near = moved(
            here.points.repeat(size, 0), (nudges[:, None] * np.eye(size)).reshape(-1, size)
        )
        near_regrets, near_roots = read(near, own.repeat(size))
        gains = (near_regrets.reshape(count, size) - regrets[:, None]) / nudges
        slopes = (near_roots.reshape(count, size, -1) - roots[:, None]) / nudges[..., None]
        slopes = np.ascontiguousarray(slopes.transpose(0, 2, 1))
        values = regrets - np.square(roots) @ weights

        trying, improved = np.arange(count), np.zeros(count, dtype=bool)
        for _ in range(_BACKTRACKS):
            room = radii[going, None, None]
            limits = np.clip(np.stack([-places, 1 - places], axis=1), -room, room)
            moves = kernels.steps(gains, roots, slopes, weights, limits)
            shifts = np.einsum("mkj,mj->mk", slopes, moves)
            promise = np.vecdot(gains, moves) - (shifts * (shifts + 2 * roots)) @ weights
            if not len(trying := trying[promise[trying] > accuracy]):
                break
            trial = moved(here.points[trying], moves[trying])
            # A large gamma makes a narrow curved ridge. The same step, with the bend that it met
            # taken into account, lands back on it.
            bent = read(trial, own[trying])[1] - shifts[trying]
            moves = kernels.steps(gains[trying], bent, slopes[trying], weights, limits[trying])
            trial = moved(here.points[trying], moves)
            new_regrets, new_roots = read(trial, own[trying])
            rise = new_regrets - np.square(new_roots) @ weights - values[trying]
            better, good = rise > 0, rise > promise[trying] / 2
            lengths = np.minimum(np.abs(moves).max(axis=1) + _DIFFERENCE, radii[going[trying]])
            radii[going[trying]] = lengths * np.where(good, 2.0, np.where(better, 0.5, 0.2))
            for part, new in zip(rows, trial, strict=True):
                part[going[trying[better]]] = new[better]
            improved[trying[better]] = True
            trying = trying[~better]
        if not len(going := going[improved]):
            break
    return rows
