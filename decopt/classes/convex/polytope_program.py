"""The offset DEC of a polytope of mean rewards, under squared error.

For each decision b, the adversary picks a model and is paid as if b were best in it. For the
polytope ``C f <= c`` and the reference r, duality gives one cone program (e_b is a unit vector)::

    min_{p, y >= 0} max_b  r_b - p.r + (c - C r).y_b + sum_j (e_b - p - C'y_b)_j^2 / (4 gamma p_j)

An interior-point method solves it. The upper end is this formula, and the lower end is the DEC of
the models that the adversary picked.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from decopt.classes.convex.box import box_saddle
from decopt.classes.convex.program import (
    ConvexProgram,
    checkpoints,
    default_tolerance,
    lower_bound,
    rotated_cones,
)
from decopt.classes.convex.saddle import Iterate, follow_path, resume_path
from decopt.classes.convex.shape import Shape, escapes
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE
from decopt.core.program import Solution
from decopt.numerics.games.program import GameProgram, check_scale

#: Where nothing bounds or charges a mean, it is sought within this many times the problem's size.
_HORIZON = 100.0
#: A bracket that is open at this many times the method's own gap is held open by rounding.
_ROUNDING_RULES = 100.0
#: Iterates are kept for the next solve at gaps between these shares of the value, this far apart.
_WARM_FROM, _WARM_TO, _WARM_SPACING = 10.0, 1e-3, 2.0
_MOST_WARM_STEPS = 25


class PolytopeProgram(ConvexProgram):
    """The DEC of ``{f : C f <= c}`` at the reference ``r``, with multipliers ``y_b >= 0``.

    ``min_{p,y} max_b  r(b) - p.r + (c - C r).y_b + sum_j (e_b - p - C'y_b)_j^2 / (4 gamma p_j)``

    The adversary's position is ``f - r``, which keeps its digits when a huge gamma makes it tiny.
    """

    def __init__(self, shape: Shape, reference: Floats, gamma: float) -> None:
        super().__init__(len(reference), gamma)
        self.shape, self.reference, self.region = shape, reference, shape.region
        self._right_side, self._right_side_error = shape.slacks_at(reference)
        self._identity = np.eye(self.decisions)
        self._gaps = reference[:, None] - reference
        widths = shape.highest - shape.lowest
        if gamma == 0 and np.isinf(widths := shape.reach.sum(axis=0)).any():
            raise InputError(
                f"gamma is 0, and the polytope leaves the mean of decision {widths.argmax()} "
                "unbounded. Give a positive gamma, or add bounds."
            )
        #: About how far the adversary moves from the reference, or from the class's nearest point.
        self._step = min(float(widths.max()), self.decisions / gamma if gamma else math.inf)
        if self._step > MAX_MAGNITUDE * 10:
            raise InputError(
                f"gamma is {gamma:g}, so the worst means could exceed {MAX_MAGNITUDE:g}. Use a "
                "larger gamma, or bound each mean by a row of its own."
            )
        check_scale(gamma, (float(np.abs(shape.center - reference).max()) + self._step) ** 2)
        size = min(self._step, float(shape.slacks.max(initial=0.0)))
        self._scale = max(float(np.abs(reference).max()), size) or min(self._step, 1.0)

    def shift(self, steps: Floats) -> Floats:
        return steps

    def evaluate(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        charged = self.gamma * position
        payoff = self._gaps + position.diagonal()[:, None] - position * (1 + charged)
        return payoff, self._identity - p * (1 + 2 * charged)

    def derivatives(self, position: Floats, p: Floats) -> tuple[Floats, Floats]:
        slopes = self._identity - 1 - 2 * self.gamma * position
        return slopes[:, :, None], (2 * self.gamma * p)[None, :, None]

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the adversary's best payoff against ``p``. It may be infinite."""
        shape = self.shape
        for at in np.flatnonzero((p == 0) & (shape.highest == np.inf)):
            if self.gamma and escapes(shape.matrix, self._identity[at], p > 0):
                note = f"p never plays decision {at}, whose mean the class leaves unbounded."
                worst = Solution(math.inf, math.inf, p, np.ones(1), 0.0)
                return worst.but(witness=shape.center[None], notes=(note,))
        return super().worst_case(p)

    def to_cvxpy(self) -> Any:
        """State the program as a second-order cone program, scaled about the reference.

        The duals of the first two constraints are the prior, and the prior times the worst
        models' offsets from the reference, each up to scale.
        """
        import cvxpy as cp

        count, unit, shares = self.decisions, *self._units()
        p = cp.Variable(count, nonneg=True, name="p")
        value = cp.Variable(name="value")
        unmet = cp.Variable((count, count), name="unmet")
        costs = (self.reference - self.reference.max()) / unit
        sizes = np.maximum(np.abs(self._right_side) / unit, 1.0)
        scores, pushback = costs - costs @ p, 0
        if len(sizes):
            multipliers = cp.Variable((count, len(sizes)), nonneg=True, name="multipliers")
            scores = scores + multipliers @ (self._right_side / unit / sizes)
            pushback = multipliers @ (self.shape.matrix / sizes[:, None])
        plays = np.ones((count, 1)) @ cp.reshape(p, (1, count), order="C")
        if self.gamma:
            charges = cp.Variable((count, count), name="charges")
            scores = scores + cp.sum(charges, axis=1)
            root = np.tile(1 / np.sqrt(4 * self.gamma * unit * shares), (count, 1))
            cones = [rotated_cones(cp.multiply(root, unmet), charges, plays / shares[None])]
        else:
            cones = [unmet == 0]
        balance = self._identity - plays - pushback == unmet
        return cp.Problem(
            cp.Minimize(unit * value), [scores <= value, balance, cp.sum(p) == 1, *cones]
        )

    def _units(self) -> tuple[float, Floats]:
        """Return a unit of reward, and a guess at each entry of ``p``."""
        outside = float(np.maximum(-self._right_side, 0.0).max(initial=0.0))
        unit = max(self._bounded_step(), outside, 1e-6 * self._scale) or 1.0
        gaps = self.reference.max() - self.reference
        return unit, np.ones(self.decisions) if outside > 1e-9 * unit else 1 / (
            1 + self.gamma * gaps
        )

    def _proposed_models(self, problem: Any) -> Solution:
        prior, moments = (problem.constraints[at].dual_value for at in (0, 1))
        least = 1e-14 * np.abs(prior).max() + 1e-300
        offsets = self._units()[0] * moments / np.maximum(prior, least)[:, None]
        witness, game = self._witness(offsets)
        return game.solve().but(witness=witness)

    def _gap_scale(self, value: float) -> float:
        return max(abs(value), self._bounded_step(), float(np.ptp(self.reference)))

    def _bounded_step(self) -> float:
        return min(self._step, float(self.shape.reach.sum(axis=0).max()))

    def _candidates(
        self, tolerance: float | None, p: Floats | None, prior: Floats | None, careful: bool
    ) -> Iterator[Solution]:
        shape, scale = self.shape, self._step or 1.0
        if p is prior is None and self.gamma and not careful and shape.is_single.all():
            ends = shape.lowest - self.reference, shape.highest - self.reference
            # A box needs no multipliers, as the scores keep each mean within its range.
            unused = np.zeros((self.decisions, len(shape.matrix)))
            yield self._certify(*box_saddle(self.reference, *ends, self.gamma), unused, tolerance)
        path = follow_path(self, *self._start(), scale, p=p, prior=prior, careful=careful)
        yield from self._along(path, tolerance, (), p, prior, careful)

    def _resumed(self, warm: Any, tolerance: float | None) -> Iterator[Solution]:
        """Start from the latest of some earlier iterates that is still near the path."""
        for at, (reference, point) in reversed([*enumerate(warm)]):
            if point.slacks.shape != (self.decisions, len(self.region.inequalities)):
                break
            same_models = point._replace(position=point.position + (reference - self.reference))
            if (path := resume_path(self, same_models)) is not None:
                return self._along(islice(path, _MOST_WARM_STEPS), tolerance, warm[: at + 1])
        return iter(())

    def _along(
        self,
        path: Iterator[Iterate],
        tolerance: float | None,
        earlier: Sequence[tuple[Floats, Iterate]] = (),
        p: Floats | None = None,
        prior: Floats | None = None,
        careful: bool = False,
    ) -> Iterator[Solution]:
        """Certify a path's late iterates. A few before those are kept, each with its reference."""
        kept = list(earlier)

        def watched() -> Iterator[Iterate]:
            for point in path:
                spaced = not kept or point.gap < kept[-1][1].gap / _WARM_SPACING
                size = abs(point.value)
                if spaced and _WARM_TO * size < point.gap < _WARM_FROM * size:
                    kept.append((self.reference, point))
                yield point

        for point in checkpoints(watched(), tolerance, self._scale):
            multipliers = self.shape.multipliers(point.multipliers, point.equality_multipliers)
            found = point.p, point.position, multipliers
            solution = self._certify(*found, tolerance, p, prior, careful, point.gap)
            yield solution.but(warm=kept if p is prior is None else None)

    def _start(self) -> tuple[Floats, Floats]:
        """Start every ``b`` on the way from the reference to the center."""
        loose = ~self.shape.is_equality
        nearest = self.shape.project(self.reference) - self.reference
        offset = self.shape.center - self.reference - nearest
        right_side, slacks = (
            self._right_side[loose] - self.region.inequalities @ nearest,
            self.shape.slacks[loose],
        )
        misses = np.maximum(-right_side, 0.0)
        share = 2 * (misses / (misses + slacks)).max(initial=0.0)
        distance = float(np.abs(offset).max())
        share = min(share + self._step / distance, 1.0) if self._step < distance else 1.0
        position, slacks = nearest + share * offset, (1 - share) * right_side + share * slacks
        return np.tile(position, (self.decisions, 1)), np.tile(slacks, (self.decisions, 1))

    def _certify(
        self,
        proposed: Floats,
        position: Floats,
        multipliers: Floats,
        tolerance: float | None,
        p: Floats | None = None,
        prior: Floats | None = None,
        careful: bool = False,
        gap: float = math.inf,
    ) -> Solution:
        witness, game = self._witness(position)
        lower, weights = lower_bound(game, p, prior)
        p = proposed / proposed.sum() if p is None else p
        scores, assumed = self._scores(p, multipliers, position, careful)
        upper = float(scores.max())
        if tolerance is None:
            scale = max(self._scale, float((weights @ np.abs(witness)).max()))
            tolerance = default_tolerance(min(abs(lower), abs(upper)), scale)
        if upper - lower > tolerance > _ROUNDING_RULES * gap:
            rows = np.flatnonzero(scores > lower + tolerance)
            polished = self._polished(p, multipliers, position, rows)
            again, _ = self._scores(p, polished, position, careful)
            multipliers = np.where((again < scores)[:, None], polished, multipliers)
            upper = float(np.minimum(again, scores).max())
        solution = Solution(lower, upper, p, weights, tolerance, None, witness, searched=assumed)
        return solution.but(certificate={"multipliers": multipliers})

    def _witness(self, position: Floats) -> tuple[Floats, GameProgram]:
        means, error = self.shape.pull_inside(self.reference + position)
        gaps, apart = means.max(axis=1, keepdims=True) - means, np.abs(means - self.reference)
        gaps = gaps * (1 - 2 * EPS) - 2 * error.max(axis=1, keepdims=True)
        charges = self.gamma * np.square(apart + error) * (1 + 8 * EPS)
        return means, GameProgram.from_payoff(gaps - charges)

    def _polished(self, p: Floats, multipliers: Floats, position: Floats, rows: Ints) -> Floats:
        """Balance some points' gradients again, by the least relative change in the multipliers.

        Along a face on which the payoff is flat, Newton's equations leave noise in them.
        """
        matrix, polished = self.shape.matrix, multipliers.copy()
        unmet = self.evaluate(position, p)[1] - multipliers @ matrix
        # What is unmet costs the more, the less its decision is played.
        weights = 1 / np.sqrt(p + 1e-8)
        weighted = weights[:, None] * matrix.T
        for b in rows[np.isfinite(unmet[rows]).all(axis=1)]:
            change = np.linalg.lstsq(weighted * multipliers[b], weights * unmet[b], rcond=1e-12)[0]
            polished[b] *= np.maximum(1 + change, 0.0)
        return polished

    def _scores(
        self, p: Floats, multipliers: Floats, position: Floats, careful: bool
    ) -> tuple[Floats, bool]:
        """Bound each ``b``'s payoff by any multipliers, and say if that assumed a range.

        What the multipliers leave unmet is maximised one mean at a time, within its range.
        """
        shape, rounding = self.shape, (self.decisions + len(self._right_side) + 8) * EPS
        unmet = self._identity - p - multipliers @ shape.matrix
        terms = np.count_nonzero(shape.matrix, axis=0) + self.decisions + 4
        error = terms * EPS * (self._identity + p + multipliers @ np.abs(shape.matrix))
        low = np.nextafter(shape.lowest - self.reference, -np.inf)
        high = np.nextafter(shape.highest - self.reference, np.inf)
        curvature, assumed = self.gamma * p * (1 - rounding), False
        free = (curvature == 0) & np.isinf(high - low)
        if careful or free.any():
            # These ranges bind only where little is unmet, so they can be generous.
            reach = 2 * shape.reach + np.abs(shape.center - self.reference) + self._scale
            endless = np.isinf(reach) & free
            assumed = bool(endless.any())
            played = np.abs(position[:, ~free]).max(initial=0.0) + self._step
            reach[endless] = _HORIZON * (played + np.abs(self._right_side).max(initial=0.0))
            low, high = np.maximum(low, -reach[0]), np.minimum(high, reach[1])
        slopes = np.array([unmet - error, unmet + error])
        with np.errstate(all="ignore"):
            peaks = np.clip(np.nan_to_num(slopes / (2 * curvature)), low, high)
            linear, square = slopes * peaks, curvature * peaks * peaks
            charges = (linear - square + rounding * (np.abs(linear) + square)).max(axis=0)
        right_side = (
            self._right_side
            + self._right_side_error
            + shape.loosening
            + rounding * np.abs(self._right_side)
        )
        gaps = self._gaps + rounding * np.abs(self._gaps)
        scores = gaps @ p + multipliers @ right_side + charges.sum(axis=1)
        return np.where(np.isnan(scores), math.inf, scores), assumed
