"""A point inside a polytope, and the inequalities that can only hold as equations."""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import EPS, Floats, Mask
from decopt.errors import AccuracyError
from decopt.solvers.backends.interrupts import interruptibly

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
