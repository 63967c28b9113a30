"""An interior-point method for the DEC of a linear class with ``|theta| <= radius``.

Against ``p``, the adversary's best theta for a comparator b solves a trust-region problem::

    h_b(p) = max  (x_b - X'p).theta - gamma sum_i weight_i(p) (o_i.theta - reading_i)^2

One singular value decomposition serves every b. The method minimises ``max_b h_b(p)``, with one
barrier on that maximum, on ``p`` and on the ball. It only proposes; the caller certifies.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decopt.classes.linear.whitening import Readings, squares
from decopt.core.arrays import EPS, Floats, Ints
from decopt.numerics.barrier import reach

_MAX_STEPS, _MAX_BACKTRACKS, _MAX_ROOT_STEPS = 300, 25, 80
#: The barrier falls by this factor once a step promises less than ``_CENTERED`` of it for each row.
_SHRINK, _CENTERED = 0.1, 0.5
#: The numbers in one block of the Hessian's factor.
_BLOCK = 2**17


class Ball(NamedTuple):
    """The problem, where ``readings`` is what the reference shows at each probe."""

    features: Floats
    feedback: Readings
    readings: Floats
    gamma: float
    radius: float


class Responses:
    """The best theta against one ``p`` for some comparators, held inside by a barrier."""

    def __init__(self, ball: Ball, p: Floats, best: Ints, barrier: float) -> None:
        self.ball, self.p, self.barrier = ball, p, barrier
        weights = ball.gamma * ball.feedback.weights(p)
        #: The probes that are read, and gamma times how often.
        self.read = np.flatnonzero(weights)
        self.weights, self._probes = weights[self.read], ball.feedback.probes[self.read]
        roots, size = np.sqrt(self.weights), ball.features.shape[1]
        left, strengths, self._basis = np.linalg.svd(
            roots[:, None] * self._probes, full_matrices=len(roots) < size
        )
        self._spectrum, pull = np.zeros((2, size))
        self._spectrum[: len(strengths)] = strengths * strengths
        pull[: len(strengths)] = strengths * ((roots * ball.readings[self.read]) @ left)
        offsets = ball.features - ball.features[p.argmax()]
        #: ``x_b - X'p``
        self.leads: Floats = offsets[best] - p @ offsets
        targets = self.leads @ self._basis.T / 2 + pull
        #: The multiplier of the ball, for each comparator.
        self.multipliers = _multipliers(targets, self._spectrum, ball.radius, barrier)
        self._inverses = 1 / (self._spectrum + self.multipliers[:, None])
        self._turned = targets * self._inverses
        self.thetas: Floats = self._turned @ self._basis
        self._misses = self.thetas @ self._probes.T - ball.readings[self.read]
        payoffs = np.vecdot(self.leads, self.thetas) - np.square(self._misses) @ self.weights
        #: ``h_b`` with its barrier, but for a constant.
        self.heights: Floats = payoffs - barrier * np.log(self.multipliers)

    def residuals(self) -> Floats:
        """Return each theta's misses, refined until they balance its gradient to rounding."""
        balance = self.leads / 2 - (self._misses * self.weights) @ self._probes
        balance -= self.multipliers[:, None] * self.thetas
        step = (balance @ self._basis.T * self._inverses) @ self._basis
        return np.asarray(self._misses + step @ self._probes.T)

    def slopes(self, chosen: Ints) -> Floats:
        """Return how each height changes with the weight of each chosen decision."""
        ball, (rows, chances) = self.ball, self.ball.feedback.among(chosen)
        misses = self.thetas @ ball.feedback.probes[rows].T - ball.readings[rows]
        offsets = ball.features[chosen] - ball.features[self.p.argmax()]
        return np.asarray(-self.thetas @ offsets.T - ball.gamma * np.square(misses) @ chances.T)

    def curvature(self, chosen: Ints, prior: Floats) -> Floats:
        """Return the Hessian of the prior's average height."""
        ball, (rows, chances) = self.ball, self.ball.feedback.among(chosen)
        probes = ball.feedback.probes[rows]
        prices = 2 * ball.gamma * (probes @ self.thetas.T - ball.readings[rows, None])
        is_bandit = ball.feedback.probes is ball.features
        features, probes = ball.features[chosen] @ self._basis.T, probes @ self._basis.T
        scales = np.sqrt(prior[:, None] * self._inverses / 2)
        # The ball's barrier stiffens theta's own direction, which takes one rank away.
        normals = self._turned * np.sqrt(self._inverses)
        normals /= np.sqrt(squares(normals) + self.barrier / 2 / self.multipliers**2)[:, None]
        hessian = np.zeros((len(chosen), len(chosen)))
        step = max(1, _BLOCK // (max(len(rows), len(chosen)) * features.shape[1]))
        for start in range(0, len(prior), step):
            part = slice(start, start + step)
            if is_bandit:
                pulls = (1 + prices[:, part, None]) * features[:, None]
            else:
                pulls = np.tensordot(chances, prices[:, part, None] * probes[:, None], 1)
                pulls += features[:, None]
            pulls *= scales[part]
            flat, lost = pulls.reshape(len(chosen), -1), np.vecdot(pulls, normals[part])
            hessian += flat @ flat.T - lost @ lost.T
        return hessian


def _multipliers(targets: Floats, spectrum: Floats, radius: float, barrier: float) -> Floats:
    """Solve ``|target / (spectrum + l)|^2 + barrier / l = radius^2`` for each row.

    The left side's inverse root is concave in ``l``, so Newton's method rises to the answer.
    """
    sizes, slack = np.square(targets / radius), barrier / radius / radius
    found: Floats = np.maximum((np.sqrt(sizes) - spectrum).max(axis=1), slack)
    for _ in range(_MAX_ROOT_STEPS):
        inverses = 1 / (spectrum + found[:, None])
        terms = sizes * inverses * inverses
        total = terms.sum(axis=1) + slack / found
        fall = np.vecdot(terms, inverses) + slack / found / found / 2
        found += total * (np.sqrt(total) - 1) / fall
        if not total.max() > 1 + 1e-9:
            break
    return found


def follow_path(
    ball: Ball, chosen: Ints, shares: Floats, floor: Floats, barrier: float
) -> Iterator[Responses]:
    """Yield the responses near the central path, each time before the barrier falls.

    ``p`` is ``floor``, plus the rest of the mass in positive ``shares`` of the chosen decisions.
    Those are also the comparators.
    """
    from scipy.linalg import cho_solve

    size, free = len(chosen), 1 - floor.sum()

    def at(shares: Floats) -> tuple[Responses, Floats, float]:
        """Return the responses, their slacks below the best level, and the barrier function."""
        p = floor.copy()
        p[chosen] += free * shares
        responses = Responses(ball, p, chosen, barrier)
        top = responses.heights.max()
        slacks = _slacks(top - responses.heights, barrier)
        merit = top + slacks.min() - barrier * (np.log(slacks).sum() + np.log(shares).sum())
        return responses, slacks, float(merit)

    responses, slacks, merit = at(shares)
    prior, costs = barrier / slacks, barrier / shares
    for _ in range(_MAX_STEPS):
        pivot, stiffness = int(shares.argmax()), prior / slacks
        slopes = free * responses.slopes(chosen)
        gradient = barrier / slacks @ slopes - barrier / shares
        slopes -= stiffness @ slopes / stiffness.sum()
        slopes -= slopes[:, pivot, None]
        system = free * free * responses.curvature(chosen, prior) + np.diag(costs / shares)
        # Mass moves to or from the heaviest decision, so that the shares keep their sum.
        system -= system[pivot]
        system -= system[:, pivot, None]
        system += (stiffness * slopes.T) @ slopes
        system[pivot, pivot] = 1.0
        if (factor := _cholesky(system)) is None:
            break
        move = cho_solve((factor, True), gradient[pivot] - gradient, check_finite=False)
        promise = float(move @ (gradient[pivot] - gradient))
        move[pivot] = -move.sum()

        length, noise = reach(shares, move), 8 * EPS * abs(merit)
        for _ in range(_MAX_BACKTRACKS):
            trial = at(shares + length * move)
            if moved := trial[2] <= merit - 0.01 * length * promise + noise:
                break
            length /= 2
        if moved:
            duals = np.concatenate([prior, costs])
            wanted = [
                barrier / slacks + stiffness * (slopes @ move),
                (barrier - costs * move) / shares,
            ]
            change = np.concatenate(wanted) - duals
            duals += reach(duals, change) * change
            shares, (responses, slacks, merit) = shares + length * move, trial
            central = barrier / np.concatenate([slacks, shares])
            duals = np.clip(duals, central / 10, central * 30)
            prior, costs = duals[:size] / duals[:size].sum(), duals[size:]
        if not moved or promise < _CENTERED * barrier * math.sqrt(size):
            yield responses
            barrier *= _SHRINK
            responses, slacks, merit = at(shares)
    yield responses


def _slacks(depths: Floats, barrier: float) -> Floats:
    """Raise a level above the highest row until the multipliers ``barrier / slacks`` sum to 1."""
    height = barrier
    for _ in range(_MAX_ROOT_STEPS):
        prior = barrier / (depths + height)
        height += barrier * (total := prior.sum()) * (total - 1) / (prior @ prior)
        if not total > 1 + 1e-10:
            break
    return np.asarray(depths + height)


def _cholesky(system: Floats) -> Floats | None:
    """Factor a matrix that rounding may have left just short of definite."""
    for ridge in (0.0, 1e-13, 1e-10, 1e-7, 1e-4):
        try:
            return np.linalg.cholesky(system + ridge * np.diag(np.abs(system.diagonal())))
        except np.linalg.LinAlgError:
            continue
    return None
