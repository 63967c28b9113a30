"""The adversary's local search: Gauss-Newton steps in a trust region, from many starts at once.

On a box, the payoff has the concave model ``h.t - sum_k w_k (c_k + g_k.t)^2``. Its maximiser is a
Gauss-Newton step. Its multipliers ``z_k = 2 w_k (c_k + g_k.t)`` give a bound, since ``-w x^2 <= z^2
/ (4 w) - z x`` for any ``z``: so the bound does not rest on the maximiser being accurate. It keeps
the squares whole, which is why boxes need not shrink as gamma grows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.numerics.games.program import GameProgram
from decopt.numerics.intervals.affine import Affine
from decopt.numerics.jit import BOOL, FLOAT, INT, SMALL, inner, kernel, reads, record, writes

_FORM = record(Affine, *[writes(2)] * 4, *[writes(3)] * 2)
#: How often the weights are softened to suit the last multipliers.
_REWEIGHINGS = 3


def _never_waits(*arguments: Any) -> float:
    """The search asks whether these kernels are ready, and gives them little work until then."""
    return SMALL / 16


@inner
def _newton(hessian: Floats, gradient: Floats, fixed: Mask, factor: Floats, move: Floats) -> None:
    """Solve for the free entries by Cholesky's method, with pivots that rounding cannot spoil."""
    size, steepest = len(move), 0.0
    for row in range(size):
        steepest = max(steepest, abs(gradient[row]))
    for row in range(size):
        move[row] = 0.0
        for column in range(row + 1):
            factor[row, column] = 0.0
            if fixed[row] or fixed[column]:
                continue
            rest = hessian[row, column]
            for at in range(column):
                rest -= factor[row, at] * factor[column, at]
            if column < row:
                factor[row, column] = rest / factor[column, column]
            else:
                least = 1e-14 * hessian[row, row] + 1e-12 * steepest + 1e-300
                factor[row, row] = np.sqrt(max(rest, 0.0) + least)
        if not fixed[row]:
            rest = gradient[row]
            for at in range(row):
                rest -= factor[row, at] * move[at]
            move[row] = rest / factor[row, row]
    for row in range(size - 1, -1, -1):
        if not fixed[row]:
            move[row] /= factor[row, row]
            for at in range(row):
                move[at] -= factor[row, at] * move[row]


@inner
def _maximise(
    gains: Floats,
    roots: Floats,
    slopes: Floats,
    weights: Floats,
    limits: Floats,
    point: Floats,
    fixed: Mask,
    work: Floats,
) -> None:
    """Maximise the model between two rows of ``limits`` by active sets, starting from ``point``."""
    size = len(point)
    hessian, factor, gradient, move = work[0], work[1], work[2, 0], work[3, 0]
    for row in range(size):
        fixed[row] = not limits[0, row] < point[row] < limits[1, row]
        for column in range(row + 1):
            total = 0.0
            for term in range(len(roots)):
                total += 2 * weights[term] * slopes[term, row] * slopes[term, column]
            hessian[row, column] = total
    settled = False
    for _ in range(4 * size + 4):
        for at in range(size):
            gradient[at] = gains[at]
        for term in range(len(roots)):
            value = roots[term]
            for at in range(size):
                value += slopes[term, at] * point[at]
            for at in range(size):
                gradient[at] -= 2 * weights[term] * value * slopes[term, at]
        if settled:
            freed, strongest = -1, 0.0
            for at in range(size):
                inward = gradient[at] if point[at] <= limits[0, at] else -gradient[at]
                if fixed[at] and limits[0, at] < limits[1, at] and inward > strongest:
                    freed, strongest = at, inward
            if freed < 0:
                return
            fixed[freed] = False
        _newton(hessian, gradient, fixed, factor, move)
        length, blocked = 1.0, -1
        for at in range(size):
            room = limits[1 if move[at] > 0 else 0, at] - point[at]
            if length * abs(move[at]) > abs(room):
                length, blocked = room / move[at], at
        for at in range(size):
            point[at] += length * move[at]
        settled = blocked < 0
        if not settled:
            point[blocked], fixed[blocked] = limits[1 if move[blocked] > 0 else 0, blocked], True


@kernel(reads(2), reads(2), reads(3), reads(1), reads(3), size=_never_waits)
def trust_steps(
    gains: Floats, roots: Floats, slopes: Floats, weights: Floats, limits: Floats
) -> Floats:
    """Maximise one model for each row, between its (2, parameters) limits around 0."""
    count, size = gains.shape
    points, fixed = np.zeros((count, size)), np.zeros(size, np.bool_)
    work = np.zeros((4, size, size))
    for at in range(count):
        _maximise(gains[at], roots[at], slopes[at], weights, limits[at], points[at], fixed, work)
    return points


@inner
def _dual(
    gains: Floats, roots: Floats, slopes: Floats, errors: Floats, weights: Floats, prices: Floats
) -> float:
    """Bound the model over the unit box, where each root may be off by its error."""
    total = size = 0.0
    for term in range(len(roots)):
        price = prices[term]
        if price != 0:
            charge = price * price / (4 * weights[term]) + abs(price) * errors[term]
            total += charge - price * roots[term]
            size += charge + abs(price * roots[term])
    for at in range(len(gains)):
        rest = gains[at]
        size += abs(rest)
        for term in range(len(roots)):
            rest -= prices[term] * slopes[term, at]
            size += abs(prices[term] * slopes[term, at])
        total += abs(rest)
    return total + (2 * len(roots) + len(gains) + 8) * EPS * size


@kernel(
    _FORM, _FORM, _FORM, reads(2), reads(1), reads(1, INT), FLOAT, writes(2, BOOL), reads(2),
    size=_never_waits,
)  # fmt: skip
def box_bounds(
    rewards: Affine,
    charge: Affine,
    roots: Affine,
    weights: Floats,
    p: Floats,
    played: Ints,
    threshold: float,
    alive: Mask,
    rough: Floats,
) -> tuple[Floats, Floats, Floats, Floats, float]:
    """Bound ``rewards[b] - p.rewards - charge - sum weights roots^2`` on each box.

    ``alive`` and ``rough`` are (boxes, decisions): the ``b`` that still count, and bounds on them.
    A ``b`` whose bound is at most ``threshold`` is struck off. For each box, return the highest
    bound left, the model's value and maximiser there, and each parameter's blame for the
    difference; and last, the highest bound that was struck off.
    """
    terms, size, count = roots.slopes.shape
    bounds, values, struck = np.full(count, -np.inf), np.full(count, -np.inf), -np.inf
    points, blames = np.zeros((count, size)), np.zeros((count, size))
    gains, point, fixed = np.zeros(size), np.zeros(size), np.zeros(size, np.bool_)
    centers, errors, full = np.zeros(terms), np.zeros(terms), np.zeros(terms)
    soft, prices, slopes = np.zeros(terms), np.zeros(terms), np.zeros((terms, size))
    work, limits = np.zeros((4, size, size)), np.ones((2, size))
    for at in range(size):
        limits[0, at] = -1.0
    rounding = (2 * len(played) + size + 8) * EPS

    for box in range(count):
        for term in range(terms):
            known = roots.error[term, box] < np.inf
            centers[term], full[term] = roots.center[term, box], weights[term, box] * known
            errors[term] = roots.error[term, box] if known else 0.0
            for at in range(size):
                slopes[term, at] = roots.slopes[term, at, box]
        for best in range(len(p)):
            if not alive[box, best]:
                continue
            bound, value = rough[box, best], -np.inf
            if bound > threshold:
                level, error = -charge.center[0, box], charge.error[0, box]
                magnitude, steepness = abs(level), 0.0
                for at in range(size):
                    gains[at], point[at] = -charge.slopes[0, at, box], 0.0
                    magnitude += abs(gains[at])
                for other in played:
                    if other != best:
                        lead = p[other] * (rewards.center[best, box] - rewards.center[other, box])
                        level, magnitude = level + lead, magnitude + abs(lead)
                        error += p[other] * (rewards.error[best, box] + rewards.error[other, box])
                        for at in range(size):
                            lead = rewards.slopes[best, at, box] - rewards.slopes[other, at, box]
                            gains[at] += p[other] * lead
                            magnitude += p[other] * abs(lead)
                error += rounding * (magnitude + error)
                for at in range(size):
                    steepness += abs(gains[at])
                for term in range(terms):
                    reach = errors[term] + 1e-300
                    for at in range(size):
                        reach += abs(slopes[term, at])
                    prices[term] = (steepness + abs(level - threshold) + error) / reach
                for _ in range(_REWEIGHINGS):
                    # As e |z| <= e z^2 / (2 y) + e y / 2, an error acts as a smaller weight.
                    for term in range(terms):
                        give = errors[term] / (2 * abs(prices[term]) + 1e-300)
                        soft[term] = full[term] / (1 + 4 * full[term] * give)
                    _maximise(gains, centers, slopes, soft, limits, point, fixed, work)
                    value = level
                    for at in range(size):
                        value += gains[at] * point[at]
                    for term in range(terms):
                        root = centers[term]
                        for at in range(size):
                            root += slopes[term, at] * point[at]
                        prices[term] = 2 * soft[term] * root
                        value -= full[term] * max(abs(root) - errors[term], 0.0) ** 2
                    found = level + error + _dual(gains, centers, slopes, errors, full, prices)
                    if found < bound:
                        bound = found
                    if bound <= threshold or value + error > threshold:
                        break
            if bound <= threshold:
                alive[box, best], struck = False, max(struck, bound)
            elif bound > bounds[box]:
                bounds[box], values[box] = bound, value
                for at in range(size):
                    blame = charge.blame[0, at, box]
                    for other in played:
                        if other != best:
                            both = rewards.blame[best, at, box] + rewards.blame[other, at, box]
                            blame += p[other] * both
                    for term in range(terms):
                        # An error also hides a penalty that could have struck the box off.
                        hidden = (bound - threshold) / (errors[term] + 1e-300)
                        price = abs(prices[term]) + min(full[term] * errors[term], hidden)
                        blame += price * roots.blame[term, at, box]
                    blames[box, at], points[box, at] = blame, point[at]
    return bounds, values, points, blames, struck


class Rows(NamedTuple):
    """Some members, one to a row."""

    #: (members, parameters)
    points: Floats
    #: (members, decisions)
    rewards: Floats
    #: (members, decisions, parts), smooth in the parameters. Their squares sum to the divergence.
    roots: Floats

    @property
    def divergences(self) -> Floats:
        return np.asarray(np.einsum("mak,mak->ma", self.roots, self.roots))

    def payoffs(self, p: Floats, gamma: float) -> Floats:
        """Return ``reward(b) - p.rewards - gamma p.divergences`` for each member and ``b``."""
        leads = self.rewards - self.rewards[:, p.argmax(), None]
        return np.asarray(leads - ((leads + gamma * self.divergences) @ p)[:, None])

    def take(self, places: Ints) -> "Rows":
        return Rows(*(part[places] for part in self))

    def joined(self, other: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(self, other, strict=True)))


class Enclosure(NamedTuple):
    """On some boxes, a played decision's divergence is at least ``offset + weight sum roots^2``."""

    #: (decisions,)
    rewards: Affine
    #: (played,)
    offsets: Affine
    #: (played, boxes)
    weights: Floats
    #: (played, parts)
    roots: Affine


class Predictors(NamedTuple):
    """Decision ``a`` depends on ``slopes[a] . t`` alone, where ``t`` runs over the unit box."""

    slopes: Floats
    #: Takes a row of edges for each predictor, and the played decisions. Its boxes are the cells.
    enclose: Callable[[Floats, Ints], Enclosure]


class Landscape(Protocol):
    """The rewards and divergences as functions on the box from ``low`` to ``high``."""

    low: Floats
    high: Floats
    #: The seconds that a solve may take.
    time_limit: float
    #: A bound on every gap that needs no enclosure. It may be infinite.
    widest_gap: float

    @property
    def fault(self) -> str | None:
        """Why ``enclose`` may not be called, if it may not."""

    @property
    def sample(self) -> Rows:
        """Members spread over the box, with the reference if it is one."""

    def rows(self, points: Floats) -> Rows:
        """Evaluate the members at some points."""

    def enclose(self, lows: Floats, highs: Floats, played: Ints) -> Enclosure:
        """Enclose the members in each of some boxes."""

    @property
    def predictors(self) -> Predictors | None:
        """The linear forms, if each decision depends on one alone."""

    def game(self, points: Floats, gamma: float) -> GameProgram:
        """Return the game of these members alone, padded for rounding."""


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
            moves = trust_steps(gains, roots, slopes, weights, limits)
            shifts = np.einsum("mkj,mj->mk", slopes, moves)
            promise = np.vecdot(gains, moves) - (shifts * (shifts + 2 * roots)) @ weights
            if not len(trying := trying[promise[trying] > accuracy]):
                break
            trial = moved(here.points[trying], moves[trying])
            # A large gamma makes a narrow curved ridge. The same step, with the bend that it met
            # taken into account, lands back on it.
            bent = read(trial, own[trying])[1] - shifts[trying]
            moves = trust_steps(gains[trying], bent, slopes[trying], weights, limits[trying])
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
