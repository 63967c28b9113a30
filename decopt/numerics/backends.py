"""The adapters to general solvers: HiGHS and cvxpy. They propose, and are never believed."""

import math
import os
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from decopt.core.arrays import Floats, Mask
from decopt.core.errors import InputError

_SETTINGS: dict[str, dict[str, float]] = {
    "clarabel": {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12, "max_iter": 300},
    "scs": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 100_000, "time_limit_secs": 60},
    "ecos": {"abstol": 1e-12, "reltol": 1e-12, "feastol": 1e-12, "max_iters": 300},
}
CONIC_SOLVERS = tuple(_SETTINGS)
SOLVERS = ("auto", "highs", *CONIC_SOLVERS)
#: These two take Ctrl-C themselves, and report it so. Stopped before its first step, ECOS may call
#: its starting point "close to optimal".
_INTERRUPTED = {
    "scs": [{"status_val": -5}],
    "ecos": [{"exitFlag": -4}, {"exitFlag": 10, "iter": 0}],
}
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "presolve": False,
    "time_limit": 60.0,
}
_MILP_OPTIONS = {"mip_rel_gap": 1e-8, "mip_abs_gap": 1e-5, "mip_feasibility_tolerance": 1e-8}
#: HiGHS asks each new point to beat the last by its row tolerance. At a cost of 1 it meets that by
#: bending a row, then repairs the point, and some versions print a line as they do.
_WEIGHT = 1e3
_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = 0, 1, 2

_Answer = TypeVar("_Answer")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

#: Threads are kept for later work, since HiGHS can deadlock on Windows when one that ran it ends
#: (ERGO-Code/HiGHS, pull request 1886). A forked child has none of them.
_idle: list[_Inbox] = []
if os.name == "posix":
    os.register_at_fork(after_in_child=_idle.clear)


def interruptibly(work: Callable[[], _Answer]) -> _Answer:
    """Do the work in a thread, and wait here. After Ctrl-C the thread runs on to its own limit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True, name="decopt solver").start()
    outcome: Future[_Answer] = Future()
    inbox.put((work, outcome))
    while not outcome.done():
        wait([outcome], timeout=0.25)
    return outcome.result()


def _serve(inbox: _Inbox) -> None:
    while True:
        _do(*inbox.get(), inbox)


def _do(work: Callable[[], Any], outcome: Future[Any], inbox: _Inbox) -> None:
    """Do one piece of work, and be idle again before the caller hears of it."""
    try:
        answer = work()
    except BaseException as error:
        _idle.append(inbox)
        outcome.set_exception(error)
    else:
        _idle.append(inbox)
        outcome.set_result(answer)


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
        if any(sign.items() <= raw["info"].items() for sign in _INTERRUPTED.get(solver, ())):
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


def minimize(
    cost: Floats,
    rows: list[tuple[Any, Any, Any]],
    bounds: tuple[Floats, Floats],
    whole: Mask,
    seconds: float,
) -> tuple[Floats | None, float]:
    """Minimise ``cost @ x``, where each of ``rows`` is ``(matrix, least, most)``.

    Return the best point that HiGHS found, if any, and its tree's lower bound on the minimum.
    Every entry must be moderate in size: scipy reports a rejected one as "infeasible".
    """
    from scipy.optimize import milp

    options = {**_MILP_OPTIONS, "time_limit": seconds}
    problem = {"integrality": whole, "bounds": bounds, "constraints": rows, "options": options}
    # scipy warns as it passes our options on. Restoring the filters afterwards would undo what
    # another thread set meanwhile, so this one stays, and matches nothing else.
    warnings.filterwarnings("ignore", "Unrecognized options.*mip_feasibility_tolerance")
    answer = interruptibly(lambda: milp(cost * _WEIGHT, **problem))
    if answer.status == _INFEASIBLE:
        return None, math.inf
    known = answer.status in (_OPTIMAL, _OUT_OF_TIME) and answer.mip_dual_bound is not None
    return answer.x, answer.mip_dual_bound / _WEIGHT if known else -math.inf
