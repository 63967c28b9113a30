"""A primal-dual interior-point method for the DEC of a convex class.

For each decision ``b`` the adversary holds a point ``z_b`` of a region, and is paid as if ``b``
were best there::

    min_p max_b max_z  p.payoff_b(z)        with walls @ z <= room and flats @ z fixed

The payoff is concave in ``z``. Given ``p`` and the prior over ``b``, the points do not interact,
so a Newton step is one small solve for each ``b`` and one that joins them. The path followed is
the cone program's central path, without the variables that only serve to state the cones.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from decopt.arrays import Floats

_MAX_STEPS = 200
_MAX_DENSE_PRODUCTS = 10**5
#: A careful step keeps this share of the gap, and moves p and the prior by at most the other.
_CAREFUL_CENTERING = 0.3
_CAREFUL_CHANGE = 0.6


class Region:
    """The directions of a region's inequalities (``walls``) and equations (``flats``).

    ``walls=None`` says that no coordinate is negative.
    """

    def __init__(self, walls: Floats | None, flats: Floats) -> None:
        size = flats.shape[1]
        self.walls, self.flats = -np.eye(size) if walls is None else walls, flats
        #: Each wall's outer product with itself, as one row.
        self._products: Any = None
        if walls is not None:
            from scipy.sparse import csc_array

            first, second = np.divmod(np.arange(size * size), size)
            is_dense = walls.size * size <= _MAX_DENSE_PRODUCTS or np.mean(walls != 0) > 0.5
            rows = walls if is_dense else csc_array(walls)
            self._products = rows[:, first] * rows[:, second]

    def stiffness(self, weights: Floats) -> Floats:
        """Return ``walls' diag(w) walls`` for each row ``w`` of weights."""
        size = self.walls.shape[1]
        if self._products is None:
            return -self.walls * weights[:, None]
        return np.reshape(weights @ self._products, (len(weights), size, size))


class Adversary(Protocol):
    """The payoff on a region. A position has one row for each ``b``, in the adversary's form."""

    region: Region

    def shift(self, steps: Floats) -> Floats:
        """Turn steps of ``z`` into steps of the position."""

    def payoff(self, position: Floats) -> Floats:
        """Return the (b, decisions) payoffs."""

    def gradient(self, position: Floats, p: Floats) -> Floats:
        """Return the (b, z) gradient of ``p.payoff``."""

    def derivatives(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        """Return the payoff's (b, z, decisions) slopes, and minus the Hessian of ``p.payoff``."""


class Iterate(NamedTuple):
    """The unknowns, or a step in them. The first six stay positive."""

    p: Floats
    prior: Floats
    #: The distance of each point from each wall, and the wall's multiplier.
    slacks: Floats
    multipliers: Floats
    #: How far each ``b`` falls short of ``ceiling``, and each decision exceeds ``floor``.
    shortfall: Floats
    excess: Floats
    flat_multipliers: Floats
    position: Floats
    ceiling: float
    floor: float

    def moved(self, step: "Iterate", length: float) -> "Iterate":
        """Take a step."""
        return Iterate._make(old + length * change for old, change in zip(self, step, strict=True))

    def reach(self, step: "Iterate") -> float:
        """Return the length at which a step first hits a bound."""
        shares = np.concatenate([(step[at] / self[at]).ravel() for at in range(6)])
        return 1 / max(-float(shares.min()), 1e-3)


class _Residuals(NamedTuple):
    """What is zero at the answer: three conditions of optimality and three of complementarity."""

    gradient: Floats
    rows: Floats
    columns: Floats
    walls: Floats
    prior: Floats
    p: Floats

    def gap(self) -> float:
        return float(self.walls.sum() + self.prior.sum() + self.p.sum())


def follow_path(
    adversary: Adversary,
    position: Floats,
    slacks: Floats,
    scale: float,
    *,
    p: Floats | None = None,
    prior: Floats | None = None,
    careful: bool = False,
) -> Iterator[tuple[Iterate, float]]:
    """Yield each iterate with its nominal duality gap, from a start inside the region.

    ``scale`` is a generous guess at the payoffs that matter. A ``p`` or a positive ``prior`` that
    is given stays fixed. The caller judges the iterates by their brackets, and stops when content.
    A ``careful`` run takes short steps that stay near the path.
    """
    count, walls = slacks.shape
    weight = max(1.0, walls / 2)
    uniform = np.full(count, 1 / count)
    payoff = adversary.payoff(position)
    level = scale + float(np.ptp(payoff))
    held = _Held(p, prior)
    start_p = uniform if p is None else p
    point = Iterate(
        uniform,
        uniform if prior is None else prior,
        slacks,
        level / weight / slacks / (1 if prior is None else count * prior[:, None]),
        np.full(count, level) / (1 if prior is None else count * prior),
        np.full(count, level),
        np.zeros((count, len(adversary.region.flats))),
        position,
        float((payoff @ start_p).mean()) + level * (1 + walls / weight),
        float(payoff.mean()) - level,
    )
    for _ in range(_MAX_STEPS):
        with np.errstate(all="ignore"):
            try:
                point, gap = _advance(adversary, point, held, weight, careful)
            except np.linalg.LinAlgError:
                return
        if not 0 < gap < np.inf:
            return
        yield point if p is None else point._replace(p=p), gap


class _Held(NamedTuple):
    p: Floats | None
    prior: Floats | None


def _advance(
    adversary: Adversary, point: Iterate, held: _Held, weight: float, careful: bool
) -> tuple[Iterate, float]:
    """Take one predictor-corrector step."""
    payoff, now = _measure(adversary, point, held)
    newton = _Newton(adversary, point, payoff, now, held)
    gap = now.gap()
    if careful:
        aim, centering, ease = now, _CAREFUL_CENTERING, 0.0
    else:
        ease = min(1.0, 0.99 * point.reach(newton.first_step))
        _, trial = _measure(adversary, point.moved(newton.first_step, ease), held)
        centering = min(1.0, (trial.gap() / gap) ** 2)
        # What the trial shows beyond the linear model is the equations' curvature along the step.
        aim = _Residuals._make(
            old + (new - (1 - ease) * old) / ease for old, new in zip(now, trial, strict=True)
        )
    target = centering * gap / (point.slacks.size + 2 * weight * len(point.p))
    step = newton.step(
        aim._replace(
            walls=aim.walls - target, prior=aim.prior - weight * target, p=aim.p - weight * target
        )
    )
    reach = point.reach(step)
    length = min(1.0, (0.9 + 0.099 * min(ease, reach) ** 4) * reach)
    if careful:
        change = max(np.abs(step.p / point.p).max(), np.abs(step.prior / point.prior).max())
        length = min(length, _CAREFUL_CHANGE / change)
    point = point.moved(step, length)
    inner = (point.multipliers * point.slacks).sum(axis=1) + point.shortfall
    return point, float(point.prior @ inner + point.p @ point.excess)


def _measure(adversary: Adversary, point: Iterate, held: _Held) -> tuple[Floats, _Residuals]:
    region, p = adversary.region, point.p if held.p is None else held.p
    payoff = adversary.payoff(point.position)
    products = point.multipliers * point.slacks
    pushback = point.multipliers @ region.walls + point.flat_multipliers @ region.flats
    return payoff, _Residuals(
        adversary.gradient(point.position, p) - pushback,
        payoff @ p + products.sum(axis=1) + point.shortfall - point.ceiling,
        point.prior @ payoff - point.excess - point.floor,
        point.prior[:, None] * products,
        point.prior * point.shortfall,
        point.p * point.excess,
    )


class _Newton:
    """The linearised equations at one iterate, with ``p`` and the prior in relative steps."""

    def __init__(
        self, adversary: Adversary, point: Iterate, payoff: Floats, now: _Residuals, held: _Held
    ) -> None:
        self.adversary, self.point, self.held = adversary, point, held
        region, prior = adversary.region, point.prior
        p = point.p if held.p is None else held.p
        slopes, curvature = adversary.derivatives(point.position, p)
        count, self.size, _ = slopes.shape
        self.weights = point.multipliers / point.slacks
        stiffness = curvature + region.stiffness(self.weights)
        # Scaling to a unit diagonal lets pivoting see past walls that are nearly touched.
        diagonal = np.einsum("bii->bi", stiffness)
        diagonal += 1e-15 * diagonal + 1e-300
        self.local = _bordered(stiffness, region.flats)
        pushback = point.multipliers @ region.walls
        self.forces = np.concatenate([slopes * p, pushback[:, :, None]], axis=2)
        self.pull = pushback
        moves = self._solve(np.concatenate([self.forces, self._load(now)[:, :, None]], axis=2))
        self.moves = moves[:, :, :-1]

        by_b = np.einsum("bi,bik->bk", self.pull, self.moves[:, : self.size]) * prior[:, None]
        self.by_a = (self.forces[:, :, :-1] * prior[:, None, None]).reshape(-1, count).T
        joint = np.zeros((2 * count + 2, 2 * count + 2))
        a, b, at = slice(0, count), slice(count, 2 * count), np.arange(count)
        weighted = payoff * p * prior[:, None]
        joint[a, a] = self.by_a @ self.moves[:, : self.size, :-1].reshape(-1, count)
        joint[at, at] += now.p
        joint[a, b] = weighted.T + np.einsum(
            "abi,bi->ab", self.by_a.reshape(count, count, -1), self.moves[:, : self.size, -1]
        )
        joint[b, a] = weighted + by_b[:, :-1]
        joint[count + at, count + at] = by_b[:, -1] - now.walls.sum(axis=1) - now.prior
        joint[a, -1], joint[-1, a] = -p, p
        joint[b, -2], joint[-2, b] = -prior, prior
        self.frozen = np.zeros(len(joint), dtype=bool)
        self.frozen[a] = self.frozen[-1] = held.p is not None
        self.frozen[b] = self.frozen[-2] = held.prior is not None
        joint[self.frozen] = np.eye(len(joint))[self.frozen]
        self.row_scales = 1 / np.abs(joint[:, :-2]).max(axis=1, initial=1e-300)
        self.row_scales[self.frozen] = 1
        self.joint = joint * self.row_scales[:, None]
        self.first_step = self._finish(now, moves[:, :, -1])

    def step(self, residuals: _Residuals) -> Iterate:
        """Return the step that cancels some residuals."""
        return self._finish(residuals, self._solve(self._load(residuals)[:, :, None])[:, :, 0])

    def _load(self, residuals: _Residuals) -> Floats:
        release = residuals.walls / (self.point.prior[:, None] * self.point.slacks)
        return residuals.gradient + release @ self.adversary.region.walls

    def _solve(self, forces: Floats) -> Floats:
        if extra := self.local.shape[1] - self.size:
            forces = np.concatenate([forces, np.zeros((len(forces), extra, forces.shape[2]))], 1)
        return np.linalg.solve(self.local, forces)

    def _finish(self, residuals: _Residuals, drift: Floats) -> Iterate:
        point, count, size = self.point, len(drift), self.size
        p, prior = point.p, point.prior
        rows = prior * (residuals.rows + (self.pull * drift[:, :size]).sum(axis=1))
        right = np.concatenate(
            [
                -p * residuals.columns - residuals.p - self.by_a @ drift[:, :size].ravel(),
                residuals.walls.sum(axis=1) + residuals.prior - rows,
                [1 - prior.sum(), 1 - p.sum()],
            ]
        )
        right[self.frozen] = 0.0
        solved = np.linalg.solve(self.joint, right * self.row_scales)
        solved[self.frozen] = 0.0
        of_p, of_prior = solved[:count], solved[count:-2]
        local = drift + self.moves[:, :, :-1] @ of_p + self.moves[:, :, -1] * of_prior[:, None]
        closing = local[:, :size] @ self.adversary.region.walls.T
        release = residuals.walls / (prior[:, None] * point.slacks)
        return Iterate(
            p * of_p,
            prior * of_prior,
            -closing,
            self.weights * closing - release - point.multipliers * of_prior[:, None],
            -residuals.prior / prior - point.shortfall * of_prior,
            -residuals.p / p - point.excess * of_p,
            local[:, size:],
            self.adversary.shift(local[:, :size]),
            solved[-2],
            solved[-1],
        )


def _bordered(stiffness: Floats, flats: Floats) -> Floats:
    """Append the equations, which a step must keep."""
    if not len(flats):
        return stiffness
    count, size, _ = stiffness.shape
    matrix = np.zeros((count, size + len(flats), size + len(flats)))
    matrix[:, :size, :size] = stiffness
    matrix[:, size:, :size], matrix[:, :size, size:] = flats, flats.T
    return matrix
