"""The offset DEC of the convex hull of finitely many models.

A divergence from a fixed center is a sum over features. Its methods take a point twice: as its
``features`` and as its ``offsets`` from the center. The second keeps its digits near the center,
and the first near zero.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.convex.program import (
    ConvexProgram,
    checkpoints,
    default_tolerance,
    lower_bound,
    rotated_cones,
)
from decopt.classes.convex.saddle import Iterate, Region, follow_path
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.program import Solution
from decopt.numerics.games.program import GameProgram

_TINY = 1e-60


class Squared:
    """``(x - center)^2`` for each feature ``x``."""

    def __init__(self, center: Floats) -> None:
        self.center = center

    def value(self, features: Floats, offsets: Floats) -> Floats:
        """Return each feature's term."""
        return offsets * offsets

    def slope(self, features: Floats, offsets: Floats) -> Floats:
        """Return each term's derivative."""
        return 2 * offsets

    def curvature(self, features: Floats, offsets: Floats) -> Floats:
        """Return each term's second derivative."""
        return np.full(offsets.shape, 2.0)

    def tangents(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """Return ``(u, v, w)`` such that each term is at least ``u offset + v feature + w``."""
        return slopes, np.zeros(slopes.shape), -slopes * slopes / 4

    def root_size(self, offsets: Floats) -> float:
        """Bound what a relative error of 1 in mixing these points does to a divergence's root."""
        return float(np.abs(offsets).max())

    def cones(self, prices: Any, charges: Any, plays: Any, gamma: float, unit: float) -> Any:
        """State ``unit * charges >= max_offset (prices offset - gamma plays term)``."""
        return rotated_cones(prices / np.sqrt(4 * gamma * unit), charges, plays)


class Hellinger(Squared):
    """``(sqrt x - sqrt center)^2`` for each probability ``x``."""

    def value(self, features: Floats, offsets: Floats) -> Floats:
        return np.square(self._apart(features, offsets))

    def slope(self, features: Floats, offsets: Floats) -> Floats:
        slopes = self._apart(features, offsets) / np.sqrt(features + _TINY)
        return np.where(self.center > 0, slopes, 1.0)

    def curvature(self, features: Floats, offsets: Floats) -> Floats:
        return np.sqrt(self.center) / (2 * (features + _TINY) ** 1.5)

    def tangents(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        slopes = np.minimum(slopes, 1 - EPS)
        # A steep tangent is written from zero, as its two terms from the center would cancel.
        steep, ratio = slopes < -1, self.center * slopes / (1 - slopes)
        return slopes * ~steep, slopes * steep, np.where(steep, -ratio, -ratio * slopes)

    def root_size(self, offsets: Floats) -> float:
        return 1.0

    def cones(self, prices: Any, charges: Any, plays: Any, gamma: float, unit: float) -> Any:
        import cvxpy as cp

        roots = np.broadcast_to(np.sqrt(self.center / (gamma * unit)), prices.shape)
        return rotated_cones(cp.multiply(roots, prices), charges, plays - prices / gamma)

    def _apart(self, features: Floats, offsets: Floats) -> Floats:
        root, center = np.sqrt(features), np.sqrt(self.center)
        return np.where(
            np.abs(offsets) < self.center / 2, offsets / (root + center + _TINY), root - center
        )


#: Up to this many members, every mixture is over all of them.
_SMALL = 48
_MAX_ROUNDS = 60
#: The most numbers in the Newton systems of one step.
_MAX_NEWTON_CELLS = 10**8


class HullTables(NamedTuple):
    """Members whose divergence at decision ``a`` is ``penalty(features) @ weights + spread``."""

    #: (members, decisions)
    means: Floats
    #: (members, features), linear in a mixture: the means of cells, or probabilities of outcomes.
    features: Floats
    #: (features, decisions)
    weights: Floats
    penalty: Squared
    spread: Floats
    #: Absolute error of a mean, and of the root of a divergence.
    mean_error: float
    drift: float


class HullProgram(ConvexProgram):
    """The DEC over all mixtures of some members, with one price for each ``b`` and feature.

    ``min_{p,z} max_{b,M}  f_M(b) - p.f_M - z_b.(x_M - x_R) + sum_k conjugate_k(z_bk, gamma p)``

    A solution's certificate has the (decisions, members) ``mixtures`` that make its witness, and
    the ``slopes`` of the tangents that bound its upper end.
    """

    def __init__(self, tables: HullTables, gamma: float) -> None:
        super().__init__(tables.means.shape[1], gamma)
        self.tables = tables
        self.gaps = tables.means.max(axis=1, keepdims=True) - tables.means
        self.offsets = tables.features - tables.penalty.center
        self._scale = float(np.abs(tables.means).max()) or 1.0

    def to_cvxpy(self) -> Any:
        """State the program as a second-order cone program.

        Row ``b`` of the first constraint's dual is the prior of ``b`` times its mixing weights.
        """
        import cvxpy as cp

        tables, count = self.tables, self.decisions
        gap = self._gap_scale(0.0) or self._scale
        size = tables.penalty.root_size(self.offsets) or 1.0
        unit = min(gap, gap * gap / (self.gamma * size * size)) if self.gamma else gap
        p = cp.Variable(count, nonneg=True, name="p")
        value = cp.Variable(name="value")
        regrets = cp.Variable((1, len(self.gaps)), name="regrets")
        column = np.ones((count, 1))
        scores = column @ regrets - self.gaps.T / gap
        rest = [regrets[0] == self.gaps / gap @ p, cp.sum(p) == 1]
        if self.gamma:
            shape = (count, len(tables.weights))
            prices, charges = cp.Variable(shape, name="prices"), cp.Variable(shape, name="charges")
            totals = cp.Variable((count, 1), name="totals")
            plays = column @ cp.reshape(tables.weights @ p, (1, shape[1]), order="C")
            scores = scores - prices @ (self.offsets.T / size) + totals
            rest += [
                totals[:, 0]
                == (unit * cp.sum(charges, axis=1) - self.gamma * tables.spread @ p) / gap,
                tables.penalty.cones(prices * (gap / size), charges, plays, self.gamma, unit),
            ]
        return cp.Problem(cp.Minimize(gap * value), [scores <= value, *rest])

    def _proposed_models(self, problem: Any) -> Solution:
        weights = np.maximum(problem.constraints[0].dual_value, 1e-300)
        members = np.broadcast_to(np.arange(len(self.gaps)), weights.shape)
        mixtures, game = self._witness(members, weights)
        witness = mixtures @ self.tables.means
        return game.solve().but(witness=witness, certificate={"mixtures": mixtures})

    def _gap_scale(self, value: float) -> float:
        return max(abs(value), float(self.gaps.max()))

    def _candidates(
        self, tolerance: float | None, p: Floats | None, prior: Floats | None, careful: bool
    ) -> Iterator[Solution]:
        """Mix a few members for each ``b``, and add those that the prices show to be better."""
        tables, total = self.tables, len(self.gaps)
        own = tables.penalty.value(tables.features, self.offsets) @ tables.weights
        scores = (self.gaps - self.gamma * own).mean(axis=1) - self.gaps.T
        members = np.empty((self.decisions, 0), dtype=np.int64)
        batch = total if total <= _SMALL else max(16, self.decisions)
        for _ in range(_MAX_ROUNDS):
            np.put_along_axis(scores, members, -np.inf, axis=1)
            newcomers = np.argsort(-scores, axis=1)[:, : min(batch, total - members.shape[1])]
            members = np.hstack([members, newcomers])
            if members.size * members.shape[1] > _MAX_NEWTON_CELLS:
                return
            mixer = _Mixer(self, members)
            level = self._gap_scale(0.0) or self._scale
            path = follow_path(mixer, *mixer.start(), level, p=p, prior=prior, careful=careful)
            for point in checkpoints(path, tolerance, self._scale):
                solution, scores = self._certify(mixer, point, tolerance, p, prior)
                yield solution
                inside = np.take_along_axis(scores, members, axis=1)
                # With the prior held, every b counts and not only the highest.
                axis = None if prior is None else 1
                if (scores.max(axis=axis) > inside.max(axis=axis) + solution.tolerance / 4).any():
                    break
            else:
                return

    def _certify(
        self,
        mixer: "_Mixer",
        point: Iterate,
        tolerance: float | None,
        p: Floats | None,
        prior: Floats | None,
    ) -> tuple[Solution, Floats]:
        mixtures, game = self._witness(mixer.members, point.slacks)
        lower, weights = lower_bound(game, p, prior)
        p = point.p / point.p.sum() if p is None else p
        touching = mixer.split(point.position)
        scores = self._scores(p, *touching)
        upper = float(scores.max())
        if tolerance is None:
            tolerance = default_tolerance(min(abs(lower), abs(upper)), self._scale)
            tolerance += 16 * self.tables.mean_error
        certificate = {"mixtures": mixtures, "slopes": self.tables.penalty.slope(*touching)}
        solution = Solution(lower, upper, p, weights, tolerance, certificate=certificate)
        return solution.but(witness=mixtures @ self.tables.means), scores

    def _witness(self, members: Ints, weights: Floats) -> tuple[Floats, GameProgram]:
        """Return each ``b``'s weights on all members, and their game with entries rounded down."""
        tables = self.tables
        weights = weights / weights.sum(axis=1, keepdims=True)
        full = np.zeros((self.decisions, len(self.gaps)))
        np.put_along_axis(full, members, weights, axis=1)
        rounding = (members.shape[1] + len(tables.weights) + 8) * EPS
        shortfalls = full @ self.gaps
        least = shortfalls.min(axis=1, keepdims=True)
        gaps = shortfalls * (1 - rounding) - least * (1 + rounding) - 2 * tables.mean_error
        terms = tables.penalty.value(full @ tables.features, full @ self.offsets)
        roots = np.sqrt(terms @ tables.weights + tables.spread) * (1 + rounding) + tables.drift
        roots += rounding * tables.penalty.root_size(self.offsets)
        return full, GameProgram.from_payoff(gaps - self.gamma * roots * roots)

    def _scores(self, p: Floats, features: Floats, offsets: Floats) -> Floats:
        """Bound each member's payoff at each ``b`` from above, by tangents at the given points.

        The bound is linear in the member, so its maximum holds for all mixtures.
        """
        tables, penalty = self.tables, self.tables.penalty
        rounding = (len(tables.weights) + self.decisions + 8) * EPS
        # An error e in a divergence's root is covered by (x - e)^2 >= (1 - t) x^2 - e^2 / t.
        roots = np.sqrt(penalty.value(features, offsets) @ tables.weights + tables.spread)
        roots = np.maximum(roots, max(2 * tables.drift, 1e-300))
        charged = self.gamma * p * (1 - tables.drift / roots)
        pad = self.gamma * tables.drift * (roots @ p) + 2 * tables.mean_error
        shares = charged @ tables.weights.T
        # The prices stay those of the iterate: the bound is sharp in them, but not in the shares.
        prices = self.gamma * (tables.weights @ p) * penalty.slope(features, offsets)
        slopes = np.divide(prices, shares, out=np.zeros(shares.shape), where=shares > 0)
        near, far, level = (shares * part for part in penalty.tangents(slopes))
        pad += rounding * np.abs(level).sum(axis=1) - level.sum(axis=1)
        pad -= charged @ tables.spread * (1 - rounding)
        scores: Floats = (self.gaps @ p) * (1 + rounding) - self.gaps.T * (1 - rounding)
        scores += rounding * np.abs(near) @ np.abs(self.offsets).T - near @ self.offsets.T
        if far.any():
            scores -= far @ tables.features.T * (1 - rounding)
        return scores + pad[:, None]


class _Mixer:
    """The adversary that mixes a few members for each ``b``.

    A position is the mixing weights, and then the mixture's offsets from the reference. Those are
    carried along, as recomputing them would lose the digits that a huge gamma magnifies.
    """

    def __init__(self, program: HullProgram, members: Ints) -> None:
        self.members, self.size = members, members.shape[1]
        self.tables, self.gamma = program.tables, program.gamma
        self.region = Region.of(-np.eye(self.size), np.ones((1, self.size)))
        self._features, self._offsets = self.tables.features[members], program.offsets[members]
        self._directions = self._features - self._features.mean(axis=1, keepdims=True)
        gaps = np.ascontiguousarray(program.gaps[members])
        self._gaps = gaps - np.einsum("bmb->bm", gaps)[:, :, None]

    def start(self) -> tuple[Floats, Floats]:
        """Return the position of uniform mixtures, and its slacks."""
        weights = np.full(self.members.shape, 1 / self.size)
        return np.hstack([weights, self._offsets.mean(axis=1)]), weights

    def split(self, position: Floats) -> tuple[Floats, Floats]:
        """Return the mixtures' features and offsets."""
        return (position[:, None, : self.size] @ self._features)[:, 0], position[:, self.size :]

    def shift(self, steps: Floats) -> Floats:
        return np.hstack([steps, (steps[:, None] @ self._directions)[:, 0]])

    def evaluate(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        point, tables = self.split(position), self.tables
        divergences = tables.penalty.value(*point) @ tables.weights + tables.spread
        prices = tables.penalty.slope(*point) * (self.gamma * (tables.weights @ p))
        return (
            (position[:, None, : self.size] @ self._gaps)[:, 0] - self.gamma * divergences,
            self._gaps @ p - (self._directions @ prices[:, :, None])[:, :, 0],
        )

    def derivatives(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        point, weights = self.split(position), self.gamma * self.tables.weights
        slopes = self._directions * self.tables.penalty.slope(*point)[:, None]
        bends = self._directions * (self.tables.penalty.curvature(*point) * (weights @ p))[:, None]
        return self._gaps - slopes @ weights, bends @ self._directions.transpose(0, 2, 1)
