"""The adapter to HiGHS for mixed-integer programs."""

import math
import warnings
from typing import Any, NamedTuple

from decopt.arrays import Floats, Mask
from decopt.solvers.backends.interrupts import interruptibly

_OPTIONS = {"mip_rel_gap": 1e-8, "mip_abs_gap": 1e-5, "mip_feasibility_tolerance": 1e-8}
#: HiGHS asks each new point to beat the last by its row tolerance. At a cost of 1 it meets that by
#: bending a row, then repairs the point, and some versions print a line as they do.
_WEIGHT = 1e3
_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = 0, 1, 2


class Proposal(NamedTuple):
    """The best point that HiGHS found, if any, and its tree's lower bound on the minimum."""

    point: Floats | None
    bound: float


def minimize(
    cost: Floats,
    rows: list[tuple[Any, Any, Any]],
    bounds: tuple[Floats, Floats],
    whole: Mask,
    seconds: float,
) -> Proposal:
    """Minimise ``cost @ x``, where each of ``rows`` is ``(matrix, least, most)``.

    Every entry must be moderate in size: scipy reports a rejected one as "infeasible".
    """
    from scipy.optimize import milp

    options = {**_OPTIONS, "time_limit": seconds}
    problem = {"integrality": whole, "bounds": bounds, "constraints": rows, "options": options}
    # scipy warns as it passes our options on. Restoring the filters afterwards would undo what
    # another thread set meanwhile, so this one stays, and matches nothing else.
    warnings.filterwarnings("ignore", "Unrecognized options.*mip_feasibility_tolerance")
    answer = interruptibly(lambda: milp(cost * _WEIGHT, **problem))
    if answer.status == _INFEASIBLE:
        return Proposal(None, math.inf)
    known = answer.status in (_OPTIMAL, _OUT_OF_TIME) and answer.mip_dual_bound is not None
    return Proposal(answer.x, answer.mip_dual_bound / _WEIGHT if known else -math.inf)
