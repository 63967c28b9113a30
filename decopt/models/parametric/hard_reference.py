"""The search for the member at which a parametric DEC is largest."""

import math
from collections.abc import Callable

import numpy as np

from decopt.arrays import Floats
from decopt.deadline import Deadline
from decopt.models.parametric.box import spread

#: For each parameter, the starts that are compared, and then the steps from the best.
_STARTS, _STEPS = 10, 25


def highest(value: Callable[[Floats], float], size: int, deadline: Deadline) -> Floats:
    """Search the unit cube for a high value, by a scan and then Nelder and Mead's method."""
    from scipy.optimize import minimize

    tried: list[tuple[float, Floats]] = []

    def loss(shares: Floats) -> float:
        if tried and deadline.passed:
            return math.inf
        tried.append((value(shares), shares.copy()))
        return -tried[-1][0]

    # The scan is stretched so that some of it lands on the faces, where the answer often is.
    for start in np.clip(1.3 * spread(_STARTS * size + 4, size) - 0.15, 0.0, 1.0):
        loss(start)
    top, start = max(tried, key=lambda each: each[0])
    if top > 0:
        simplex = start + np.vstack([np.zeros(size), np.diag(np.where(start < 0.5, 0.15, -0.15))])
        options = {"maxfev": _STEPS * size, "initial_simplex": simplex, "fatol": 1e-3 * top}
        with np.errstate(invalid="ignore"):
            minimize(loss, start, method="Nelder-Mead", bounds=[(0, 1)] * size, options=options)
    return max(tried, key=lambda each: each[0])[1]
