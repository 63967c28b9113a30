"""A polytope's geometry, worked out once for all the programs on it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.convex.saddle import Region
from decopt.core.arrays import EPS, Floats, Mask
from decopt.core.errors import AccuracyError, InputError
from decopt.numerics.backends import interruptibly

_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
#: HiGHS resolves about this share of its unit of length, so each pass magnifies by as much.
_ZOOM = 1e-6
_MAX_ZOOMS = 12
_FAR = 1e9


class Interior(NamedTuple):
    """What the linear programs found. If ``center`` is ``None``, ``balance`` proves emptiness."""

    center: Floats | None
    #: Weights of the rows that sum to ``0 <= 0``. They are positive on the rows that are tight
    #: everywhere, and zero on the rest.
    balance: Floats


def find_interior(matrix: Floats, bound: Floats) -> Interior:
    """Find a point of ``matrix @ f <= bound`` that is strictly inside every row that allows it.

    Rows have length about 1. The largest ball's radius is 0 just when some rows are always tight,
    and its multipliers name them. Those rows are then excused, and the ball is sought again.
    """
    center, balance = np.zeros(matrix.shape[1]), np.zeros(len(matrix))
    sizes = np.abs(bound[bound != 0])
    for _ in range(len(matrix)):
        loose = balance == 0
        if not loose.any():
            break
        unit = float(sizes.max()) if sizes.size else 1.0
        for _ in range(_MAX_ZOOMS):
            center, weights = _largest_ball(matrix, bound, center, loose, unit)
            slacks, rounding = bound - matrix @ center, 8 * row_rounding(matrix, bound, center)
            radius = float(weights @ slacks)
            inside = (slacks > rounding)[loose].all() and (slacks >= -rounding).all()
            if inside and slacks[loose].min() > _ZOOM * unit:
                return Interior(center, balance)
            if radius < -max(_ZOOM * unit, float(weights @ rounding)):
                return Interior(None, weights)
            if _ZOOM * unit <= weights @ rounding:
                break
            unit *= _ZOOM
        if inside:
            break
        if not weights[loose].any():
            raise AccuracyError(
                "No point inside the polytope could be found to working precision. Rescale the "
                "rewards, or drop rows that are nearly parallel."
            )
        # Written equations are taken all at once, where the ball would name one at a time.
        balance += weights if balance.any() else weights + _opposite_pairs(matrix, bound)
    return Interior(center, balance)


def _opposite_pairs(matrix: Floats, bound: Floats) -> Floats:
    """Weigh the rows whose negation is a row too, so that the weighted rows cancel."""
    rows = np.column_stack([matrix, bound]) + 0.0
    places = {row.tobytes(): at for at, row in enumerate(rows)}
    weights = np.zeros(len(rows))
    for at, row in enumerate(0.0 - rows):
        if (other := places.get(row.tobytes())) is not None:
            weights[[at, other]] += 1 / len(rows)
    return weights


def row_rounding(matrix: Floats, bound: Floats, points: Floats) -> Floats:
    """Bound the rounding error of ``bound - points @ matrix.T``."""
    terms = np.count_nonzero(matrix, axis=1) + 2
    rounding: Floats = terms * EPS * (np.abs(bound) + np.abs(points) @ np.abs(matrix).T)
    return rounding


def extent(matrix: Floats, slacks: Floats, direction: Floats) -> float:
    """Return ``max direction.x`` over ``matrix @ x <= slacks``, where ``x = 0`` is feasible."""
    unit = float(slacks.max(initial=0.0)) or 1.0
    answer = _maximise(direction, matrix, np.maximum(slacks, 0.0) / unit, (None, None))
    return -float(answer.fun) * unit if answer.status == 0 else np.inf


def escapes(matrix: Floats, direction: Floats, pinned: Mask) -> bool:
    """Tell whether a ray of the polytope gains in a direction, with some coordinates held."""
    limits = [(0, 0) if held else (-1, 1) for held in pinned]
    answer = _maximise(direction, matrix, np.zeros(len(matrix)), limits)
    return bool(answer.status == 0 and -answer.fun > _ZOOM)


def _largest_ball(
    matrix: Floats, bound: Floats, center: Floats, loose: Mask, unit: float
) -> tuple[Floats, Floats]:
    """Move the center by a few units, to clear the loose rows by up to one unit."""
    slacks = bound - matrix @ center
    # Rounding alone, once magnified, must not look like a conflict between rows.
    slacks[np.abs(slacks) <= 8 * row_rounding(matrix, bound, center)] = 0.0
    objective = np.append(np.zeros(len(center)), 1.0)
    limits = [(None, None)] * len(center) + [(None, 1.0)]
    right_side = np.clip(slacks, -_FAR * unit, _FAR * unit) / unit
    answer = _maximise(objective, np.column_stack([matrix, loose]), right_side, limits)
    if answer.status != 0:
        return center, np.zeros(len(matrix))
    weights = -answer.ineqlin.marginals
    return center + unit * answer.x[:-1], np.where(weights > 1e-11, weights, 0.0)


def _maximise(objective: Floats, matrix: Floats, right_side: Floats, limits: Any) -> Any:
    from scipy.optimize import linprog

    problem = {"A_ub": matrix, "b_ub": right_side, "bounds": limits, "options": _OPTIONS}
    return interruptibly(lambda: linprog(-objective, **problem))


class Shape:
    """The set ``matrix @ f <= bound``, with a point inside it.

    Rows are scaled by powers of two, which changes no point's membership. Rows that are tight
    everywhere are equalities; the others are the inequalities of ``region``.
    """

    def __init__(self, matrix: Floats, bound: Floats) -> None:
        sizes = np.abs(matrix).max(axis=1)
        if len(hopeless := np.flatnonzero((sizes == 0) & (bound < 0))):
            raise _empty(hopeless[:1].tolist())
        kept = np.flatnonzero(sizes)
        exponents = 1 - np.frexp(sizes[kept])[1]
        self.matrix = np.ldexp(matrix[kept], exponents[:, None])
        with np.errstate(over="ignore"):
            self.bound = np.ldexp(bound[kept], exponents)
        if not (np.abs(self.bound) < 1e152).all():
            row = kept[np.abs(self.bound).argmax()]
            raise InputError(
                f"bound[{row}] is {bound[row]:g} and that row's entries are at most "
                f"{sizes[row]:g}, which puts its face beyond 1e+150. Drop the row."
            )
        center, self.balance = find_interior(self.matrix, self.bound)
        if center is None:
            raise _empty(kept[self.balance > 0].tolist())
        self.is_equality = self.balance > 0
        self.lowest, self.highest = self._stated_range()
        self.center = np.clip(center, self.lowest, self.highest)
        self.slacks, _ = self.slacks_at(self.center)

        left, values, right = np.linalg.svd(self.matrix[self.is_equality], full_matrices=False)
        rank = np.count_nonzero(values > 1e-12)
        self.region = Region.of(self.matrix[~self.is_equality], right[:rank])
        #: Writes each of the region's equalities as a sum of equality rows.
        self._unmix = (left[:, :rank] / values[:rank]).T
        self._inverse = self._unmix.T @ self.region.equalities
        #: Equations may conflict by rounding. Loosened by this much, they have a solution.
        self.loosening = np.zeros(len(self.is_equality))
        misses = self.slacks[self.is_equality]
        self.loosening[self.is_equality] = np.maximum(
            left[:, :rank] @ (misses @ left[:, :rank]) - misses, 0.0
        )

    def __setstate__(self, state: dict[str, Floats]) -> None:
        """Work the rest out again from the rows, so that a pickle outlives a change of names."""
        self.__dict__.update(Shape(state["matrix"], state["bound"]).__dict__)

    @cached_property
    def reach(self) -> Floats:
        """How far each coordinate can fall and rise from the center, by linear programs."""
        axes = np.eye(len(self.center))
        reach = np.array([self.center - self.lowest, self.highest - self.center])
        for side, at in np.argwhere(np.isinf(reach)):
            reach[side, at] = extent(self.matrix, self.slacks, (2 * side - 1) * axes[at])
        return reach

    def slacks_at(self, points: Floats) -> tuple[Floats, Floats]:
        """Return ``bound - matrix @ f`` for each point, and a bound on its rounding error."""
        if not self.is_equality.any():
            return self.bound - points @ self.matrix.T, row_rounding(
                self.matrix, self.bound, points
            )
        # Equations have large multipliers, so they get what extra digits the platform has.
        slacks = (self.bound - points.astype(np.longdouble) @ self.matrix.T).astype(float)
        gain = float(np.finfo(np.longdouble).eps) / EPS
        return slacks, gain * row_rounding(self.matrix, self.bound, points) + EPS * np.abs(slacks)

    def multipliers(self, of_inequalities: Floats, of_equalities: Floats) -> Floats:
        """Turn the region's multipliers into non-negative ones, for the rows of ``matrix``."""
        if not self.is_equality.any():
            return of_inequalities
        signed, balance = of_equalities @ self._unmix, self.balance[self.is_equality]
        lift = np.maximum((-signed / balance).max(axis=1, keepdims=True), 0.0)
        multipliers = np.empty((len(signed), len(self.is_equality)))
        multipliers[:, ~self.is_equality] = of_inequalities
        multipliers[:, self.is_equality] = np.maximum(signed + lift * balance, 0.0)
        return multipliers

    def project(self, points: Floats) -> Floats:
        """Move points the shortest way onto the equality rows."""
        if not self.is_equality.any():
            return points
        misses = self.bound[self.is_equality] - points @ self.matrix[self.is_equality].T
        moved: Floats = points + misses @ self._inverse
        return moved

    def pull_inside(self, points: Floats) -> tuple[Floats, Floats]:
        """Move points towards the center until each inequality holds by more than its rounding.

        Floats can seldom meet an equation exactly, so also return how far each entry can lie from
        that of an exact member.
        """
        points = np.clip(self.project(points), self.lowest, self.highest)
        inequalities, bound = self.region.inequalities, self.bound[~self.is_equality]
        rounding = row_rounding(inequalities, bound, points)
        misses = np.where(
            self.is_single[~self.is_equality], 0.0, points @ inequalities.T - bound + 2 * rounding
        )
        if (misses > 0).any():
            misses = np.maximum(misses, 0.0)
            shares = (misses / (misses + self.slacks[~self.is_equality] / 2)).max(
                axis=1, keepdims=True
            )
            moved = np.where(shares < 1, points + shares * (self.center - points), self.center)
            points = np.clip(moved, self.lowest, self.highest)
        if not self.is_equality.any():
            return points, np.zeros(points.shape)
        slacks, error = self.slacks_at(points)
        misses = (np.abs(slacks) + error)[:, self.is_equality]
        return points, misses @ np.abs(self._inverse)

    @cached_property
    def is_single(self) -> Mask:
        """Mark the rows that bound one coordinate by an exact number."""
        alone = np.count_nonzero(self.matrix, axis=1) == 1
        single: Mask = alone & (np.abs(self.matrix).max(axis=1) == 1)
        return single

    def _stated_range(self) -> tuple[Floats, Floats]:
        rows, bound = self.matrix[self.is_single], self.bound[self.is_single, None]
        lowest = np.where(rows == -1, -bound, -np.inf).max(axis=0, initial=-np.inf)
        return lowest, np.where(rows == 1, bound, np.inf).min(axis=0, initial=np.inf)


def _empty(rows: list[int]) -> InputError:
    shown = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8:,} more" * (len(rows) > 8))
    return InputError(
        f"The polytope is empty: no mean rewards satisfy {'rows' if len(rows) > 1 else 'row'} "
        f"{shown} of matrix @ f <= bound. Loosen or drop one of those."
    )
