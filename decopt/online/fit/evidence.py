"""The evidence that outcomes give against one model, and its least over a set of models.

A cell is whatever has one distribution: a decision, a context and an action, or a step of an MDP.
The evidence against a model is ``terms(means).sum() - cost``: the log of the outcomes' likelihood
under a mixture that treats the cells as unrelated, over that under the model. At the truth that
ratio is a supermartingale, so it ever passes ``1 / alpha`` with a chance of at most alpha.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import Enclosing
from decopt.classes.parametric.box import spread
from decopt.core.arrays import EPS, Floats, Ints
from decopt.noise import Exponential, Poisson

#: The exponents, over ``2 sigma^2``, at which the squared errors are tested.
_TILTS = np.append(0.5 ** np.arange(1, 12), 0.9)
_NEWTON_STEPS = 30
#: A box is searched from the best few of some points. It is then cut into at most so many parts
#: at a time, so many times.
_POINTS, _STARTS = 128, 4
_MOST_BOXES, _MOST_CUTS = 512, 100
#: A polytope's unplayed means are sought within about this many times its size.
_REACH = 1e4


class Evidence(ABC):
    """What some (cells, columns) ``averages`` of (cells, 1) ``counts`` outcomes say of a model."""

    counts: Floats
    averages: Floats
    #: What the mixture's log-likelihood falls short of that of the averages themselves.
    cost: float

    @abstractmethod
    def terms(self, means: Floats) -> Floats:
        """Return what each mean adds, which grows as it leaves its average in either direction."""

    def columns(self, means: Floats) -> Floats:
        """Lay out a class's (..., cells, readings) means as ``averages`` is."""
        return means

    def total(self, means: Floats) -> Floats:
        """Return the evidence against each model of a (..., cells, columns) array."""
        return np.asarray(self.terms(means).sum(axis=(-2, -1)) - self.cost)


class Frequencies(Evidence):
    """Counts of K symbols, against a Dirichlet(1 / K) mixture. With ``trials``, K is 2."""

    def __init__(self, hits: Floats, trials: int = 0) -> None:
        self.hits, self.trials, self.counts = hits, trials, hits.sum(axis=1, keepdims=True)
        self.averages, prior, seen = hits / self.counts, 1 / hits.shape[1], hits > 0
        self._logs = np.log(self.averages + ~seen)
        mixture = _log_gammas(hits + prior) - hits.size * math.lgamma(prior)
        self.cost = float(np.vdot(hits, self._logs)) - mixture + _log_gammas(self.counts + 1)

    def terms(self, means: Floats) -> Floats:
        logs = np.log(np.maximum(means, 0.0) + (self.hits == 0))
        return np.asarray(self.hits * (self._logs - logs - 1) + self.counts * means)

    def columns(self, means: Floats) -> Floats:
        if not self.trials:
            return means
        return np.concatenate([self.trials - means, means], axis=-1) / self.trials


class Rates(Evidence):
    """Poisson or exponential outcomes, against a gamma mixture around some ``usual`` means."""

    def __init__(
        self, noise: Poisson | Exponential, counts: Floats, averages: Floats, usual: Floats
    ) -> None:
        self._noise, self.counts = noise, counts
        self.averages = averages = np.maximum(averages, 1e-150)
        sums, usual = counts * averages, np.maximum(usual, 1e-150)
        events, time, prior = counts, sums, usual
        if isinstance(noise, Poisson):
            events, time, prior = sums, counts, 1 / usual
        mixture = np.log(prior) - (events + 1) * np.log(time + prior)
        self.cost = float((events * (np.log(events / time) - 1) - mixture).sum())
        self.cost -= _log_gammas(events + 1)

    def terms(self, means: Floats) -> Floats:
        return self.counts * self._noise.kl(*np.broadcast_arrays(self.averages, means))


class Errors(Evidence):
    """Sub-Gaussian outcomes, against a Gaussian mixture of their own scale around the model."""

    def __init__(self, counts: Floats, averages: Floats, sigma: Any) -> None:
        self.counts, self.averages = counts, averages
        #: What an error is multiplied by, before it is squared.
        self.roots: Floats = counts / np.sqrt(2 * (counts + 1)) / sigma
        self.cost = float(np.log1p(counts).sum() / 2)

    def terms(self, means: Floats) -> Floats:
        return np.square(self.roots * (means - self.averages))


def against_coin(count: float, wins: float, mean: float) -> float:
    """Bound one cell's evidence, for outcomes of 0 or 1. It is exact unless the mean is 0 or 1."""
    if not 0 < mean < 1:
        return math.inf
    mixture = math.lgamma(wins + 0.5) + math.lgamma(count - wins + 0.5) - math.lgamma(count + 1)
    return mixture - math.log(math.pi) - wins * math.log(mean) - (count - wins) * math.log1p(-mean)


def _log_gammas(values: Floats) -> float:
    return sum(map(math.lgamma, values.ravel().tolist()))


def excess_scatter(squares: float, count: float) -> float:
    """Return the evidence that ``count`` errors with these summed squares have a scale above 1.

    Under scale 1, ``exp(t e^2 / 2)`` has a mean of at most ``(1 - t)^(-1/2)``.
    """
    logs = (_TILTS * squares + count * np.log1p(-_TILTS)) / 2
    return float(np.logaddexp.reduce(logs)) - math.log(len(_TILTS))


class Nearest(NamedTuple):
    """A lower bound on the evidence, and the (cells, columns) means of a model that fits best."""

    evidence: float
    means: Floats
    #: What to try first the next time.
    start: Any = None
    #: Whether ``evidence`` is only the least that a search found.
    searched: bool = False


def among_members(seen: Evidence, means: Floats) -> Nearest:
    """Try each row of a (members, cells, columns) table."""
    totals = seen.total(means)
    return Nearest(float(totals.min()), means[totals.argmin()], int(totals.argmin()))


def among_sequences(seen: Frequencies, chances: Floats, cells: int) -> Nearest:
    """Let each round have its own member, so that only each chance's range is known.

    Each symbol of each cell is tested alone. Outside that range, the ratio at its nearer end is at
    most 1 plus a supermartingale.
    """
    means = np.clip(seen.averages, chances.min(axis=0), chances.max(axis=0))
    at = np.unravel_index(seen.terms(means).argmax(), means.shape)
    alone = Frequencies(np.array([[seen.hits[at], seen.counts[at[0], 0] - seen.hits[at]]]))
    evidence = float(alone.total(np.array([[means[at], max(1 - means[at], 0.0)]])))
    return Nearest(evidence - math.log(2 * cells * means.shape[1]), means)


def in_hull(seen: Evidence, means: Floats, limit: float) -> Nearest:
    """Search the mixtures of the rows. The evidence is convex, so a tangent bounds it."""
    if isinstance(seen, Errors):
        points = (seen.roots * (means - seen.averages))[..., 0]
        weights = _least_mixture(points)
        point = weights @ points
        least = 2 * (points @ point).min() - point @ point
        return Nearest(float(least) - seen.cost, np.tensordot(weights, means, 1))
    hits = seen.counts * seen.averages
    chances, hits = means[:, hits > 0], hits[hits > 0]
    weights, least = np.full(len(means), 1 / len(means)), -math.inf
    for _ in range(_NEWTON_STEPS):
        mixture = np.tensordot(weights, means, 1)
        if not limit < (found := float(seen.total(mixture))) < math.inf:
            return Nearest(found if found > limit else least, mixture)
        ratios = chances / (weights @ chances)
        least = max(least, found - hits.sum() * math.log((ratios @ hits).max() / hits.sum()))
        if least > limit and found < least + 1:
            break
        weights += 0.9 * (_least_mixture((ratios - 2) * np.sqrt(hits)) - weights)
    return Nearest(least, mixture)


def in_span(seen: Errors, rows: Floats, radius: float | None) -> Nearest:
    """Search the means ``rows @ theta``, for theta anywhere or in a ball."""
    least, fitted = least_squares(seen.roots * rows, (seen.roots * seen.averages)[:, 0], radius)
    return Nearest(least - seen.cost, fitted[:, None] / seen.roots)


def least_squares(rows: Floats, targets: Floats, radius: float | None) -> tuple[float, Floats]:
    """Bound the least ``|rows @ theta - targets|^2`` by duality, and return the fitted targets."""
    if radius is None:  # The columns' units are then free, and must not decide the rank.
        sizes = np.abs(rows).max(axis=0)
        rows = rows / np.where(sizes > 0, sizes, 1.0)
    left, values, _ = np.linalg.svd(rows, full_matrices=False)
    kept = values > max(rows.shape) * EPS * values[0]
    left, values = left[:, kept], values[kept]
    inside = targets @ left
    outside = float(np.square(targets - left @ inside).sum())
    if radius is None or np.linalg.norm(inside / values) <= radius:
        return outside, left @ inside
    prices = np.linalg.norm(inside * values) / radius * 0.98 ** np.arange(2000.0)[:, None]
    shrunk = prices / (prices + values**2)
    duals = shrunk @ inside**2 - prices[:, 0] * radius**2
    return outside + float(duals.max()), left @ (inside * (1 - shrunk[duals.argmax()]))


def in_polytope(seen: Errors, cells: Ints, matrix: Floats, bound: Floats) -> Nearest:
    """Search the means with ``matrix @ means <= bound``, as a least-distance program."""
    norms = np.linalg.norm(matrix, axis=1)
    matrix, bound = matrix[norms > 0] / norms[norms > 0, None], bound[norms > 0] / norms[norms > 0]
    center = np.full(matrix.shape[1], seen.averages.mean())
    center[cells] = seen.averages[:, 0]
    if not ((excess := matrix @ center - bound) > 0).any():
        return Nearest(-seen.cost, seen.averages)
    scales = np.full(len(center), _REACH * max(excess.max(), 1 / seen.roots.min()))
    scales[cells] = 1 / seen.roots[:, 0]
    rows = matrix * scales
    norms = np.linalg.norm(rows, axis=1)
    rows, excess = rows / norms[:, None], excess / norms
    weights = _nonnegative(np.vstack([rows.T, excess / excess.max()]))
    # The weighted sum of the inequalities is one more, and the distance to it is known.
    normal, apart = weights @ rows, max(float(weights @ excess), 0.0)
    step = -apart * normal / (normal @ normal or math.inf)
    return Nearest(float(step @ step) - seen.cost, (center + scales * step)[cells, None])


def in_box(
    seen: Evidence, cells: Ints, models: Enclosing, limit: float, start: Floats | None
) -> Nearest:
    """Search the unit cube for a member within ``limit``, and else try to prove that none is."""

    def means_at(points: Floats) -> Floats:
        return seen.columns(models.shown_at(points)[:, cells])

    def best_of(points: Floats) -> Nearest:
        totals = seen.total(means := means_at(points))
        return Nearest(float(totals.min()), means[totals.argmin()], points[totals.argmin()])

    def errors(point: Floats) -> Floats:
        means = means_at(point[None])[0]
        roots = np.sqrt(seen.terms(means).clip(0, 1e30))
        return np.ravel(np.copysign(roots, means - seen.averages))

    def descended(point: Floats) -> Nearest:
        from scipy import optimize

        return best_of(optimize.least_squares(errors, point, bounds=(0, 1), max_nfev=40).x[None])

    if start is not None and (best := best_of(start[None])).evidence <= limit:
        return best
    points = spread(_POINTS, len(models.bounds))
    points = points if start is None else np.vstack([start, points])
    points = points[seen.total(means_at(points)).argsort()[:_STARTS]]
    best = best_of(points[:1])
    for point in points:
        if best.evidence <= limit:
            return best
        best = min(best, descended(point), key=lambda each: each.evidence)
    sides = np.flatnonzero(np.ptp(models.bounds, axis=1)).tolist() or [0]
    lows, widths, proved = np.zeros((1, len(best.start))), np.ones(len(best.start)), True
    for cut in range(_MOST_CUTS if models.fault is None else 0):
        if best.evidence <= limit:
            return best
        ends = [seen.columns(end[:, cells]) for end in models.enclosed(lows, lows + widths)]
        totals = seen.total(np.clip(seen.averages, np.minimum(*ends), np.maximum(*ends)))
        totals[np.isnan(totals)] = -math.inf
        if not (left := int(np.count_nonzero(totals <= limit))):
            return best._replace(searched=not proved)
        lows, proved = lows[totals.argsort()[:left][:_MOST_BOXES]], proved and left <= _MOST_BOXES
        best = min(best, best_of(lows[:_STARTS] + widths / 2), key=lambda each: each.evidence)
        widths[side := sides[cut % len(sides)]] /= 2
        lows = np.vstack([lows, lows + widths * (np.arange(len(widths)) == side)])
    return best._replace(searched=True)


def _least_mixture(points: Floats) -> Floats:
    """Weigh the rows so that their average is the shortest."""
    size = np.linalg.norm(points, axis=1).min() or 1.0
    weights = _nonnegative(np.vstack([points.T / size, np.ones(len(points))]))
    return np.asarray(weights / weights.sum())


def _nonnegative(columns: Floats) -> Floats:
    """Find the nonnegative sum of the columns that is nearest to the last axis's unit vector."""
    from scipy.optimize import nnls

    target = np.eye(1, len(columns), len(columns) - 1)[0]
    try:
        return np.asarray(nnls(columns, target, maxiter=30 * sum(columns.shape))[0])
    except RuntimeError:  # Any weights give a valid bound.
        return np.ones(columns.shape[1])
