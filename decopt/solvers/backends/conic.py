"""The adapter to cvxpy: run a named solver with tight settings, and believe nothing it says."""

from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.solvers.backends.interrupts import interruptibly

_SETTINGS: dict[str, dict[str, float]] = {
    "clarabel": {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12, "max_iter": 300},
    "scs": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 100_000, "time_limit_secs": 60},
    "ecos": {"abstol": 1e-12, "reltol": 1e-12, "feastol": 1e-12, "max_iters": 300},
}
CONIC_SOLVERS = tuple(_SETTINGS)
#: These two take Ctrl-C themselves, and report it so.
_INTERRUPTED = {"scs": {"status_val": -5}, "ecos": {"exitFlag": -4}}


def run(problem: Any, solver: str) -> bool:
    """Solve a cvxpy problem, and tell whether its variables now hold finite values.

    The status is ignored, as it is often "optimal" when the answer is wrong. The caller
    recomputes a bracket from the variables and the duals.
    """
    import cvxpy

    installed = cvxpy.installed_solvers()
    if solver.upper() not in installed:
        present = ["auto", "highs", *(name for name in _SETTINGS if name.upper() in installed)]
        raise InputError(
            f'solver is "{solver}", which is not installed. Run `pip install {solver}`, or '
            f"choose from {', '.join(present)}."
        )
    # These are the steps of Problem.solve, which would warn of an inaccurate answer and hide that
    # a solver was interrupted.
    settings = dict(_SETTINGS[solver])
    with np.errstate(all="ignore"):
        try:
            data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=settings)
            raw = interruptibly(lambda: chain.solve_via_data(problem, data, solver_opts=settings))
        except cvxpy.SolverError:
            return False
        if solver in _INTERRUPTED and _INTERRUPTED[solver].items() <= raw["info"].items():
            raise KeyboardInterrupt
        solution = chain.invert(raw, inverse)
        if solution.status in cvxpy.settings.ERROR:
            return False
        problem.unpack(solution)
    values = [variable.value for variable in problem.variables()]
    return all(value is not None and np.isfinite(value).all() for value in values)


def to_distribution(proposal: Any, size: int) -> Floats:
    """Repair a solver's near-distribution. If it gave nothing usable, return the uniform one."""
    weights = np.zeros(size) if proposal is None else np.maximum(np.ravel(proposal), 0.0)
    total = weights.sum()
    return np.divide(weights, total) if 0 < total < np.inf else np.full(size, 1 / size)
