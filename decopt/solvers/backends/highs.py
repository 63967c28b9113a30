"""The adapter to HiGHS for matrix games."""

from functools import partial

import numpy as np

from decopt.arrays import Floats
from decopt.solvers.backends.conic import to_distribution
from decopt.solvers.backends.interrupts import interruptibly

_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "presolve": False,
    "time_limit": 60.0,
}


def solve_game(payoff: Floats) -> tuple[Floats, Floats]:
    """Propose ``p`` and a prior for ``min_p max(payoff @ p)``; uniform ones if HiGHS fails."""
    from scipy.optimize import linprog

    rows, columns = payoff.shape
    solve = partial(
        linprog,
        np.append(np.zeros(columns), 1.0),
        A_ub=np.column_stack([payoff, -np.ones(rows)]),
        b_ub=np.zeros(rows),
        A_eq=np.append(np.ones(columns), 0.0)[None],
        b_eq=[1.0],
        bounds=[(0, None)] * columns + [(None, None)],
        options=_OPTIONS,
    )
    answer = interruptibly(solve)
    if answer.x is None:
        return to_distribution(None, columns), to_distribution(None, rows)
    return to_distribution(answer.x[:-1], columns), to_distribution(-answer.ineqlin.marginals, rows)
