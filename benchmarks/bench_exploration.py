"""One step of exploration by optimisation, beside cvxpy on two statements of it."""

import warnings
from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks import measure
from decopt import FiniteClass, exploration_by_optimization
from tests.oracles.exploration import exponential_problem

ETA = 0.1
#: A peer counts if its value is this near, relatively. decopt's bracket is ten times narrower.
ACCURACY = 1e-5


def quickest(problem: cp.Problem, value: float) -> tuple[float, str]:
    """Time solves of a problem that cvxpy has compiled, and keep the quickest accurate solver."""
    times = []
    for solver, options in (
        ("CLARABEL", {"tol_gap_abs": 1e-7, "tol_gap_rel": 1e-7, "tol_feas": 1e-7}),
        ("ECOS", {"abstol": 1e-7, "reltol": 1e-7, "feastol": 1e-7}),
        ("SCS", {"eps": 1e-7, "time_limit_secs": 5}),
    ):
        solve = partial(problem.solve, solver=solver, warm_start=False, **options)
        try:
            with warnings.catch_warnings(action="ignore"):
                if abs(solve() - value) <= ACCURACY * abs(value):
                    times.append((measure.seconds(solve, budget=0.5, warm_up=False), solver))
        except cp.SolverError:
            continue
    return min(times, default=(np.inf, "no solver is accurate"))


def main() -> None:
    """Time the whole public call, with its kernel compiled. It keeps nothing between calls."""
    columns = ("Models x decisions", "decopt", "Statement", "Solver", "cvxpy's time", "Ratio")
    measure.table(f"A step on a Bernoulli class, at eta {ETA:g}", *columns)
    for shape in ((20, 5), (100, 10)):
        rng = np.random.default_rng(0)
        models, weights = FiniteClass.bernoulli(rng.random(shape)), rng.dirichlet([2] * shape[1])
        solve = partial(exploration_by_optimization, models, ETA, weights=weights)
        step, ours = solve(), measure.seconds(solve)
        chances = np.stack([1 - models.means, models.means], axis=-1)
        for statement, problem in (
            ("as defined", exponential_problem(models.means, chances, ETA, weights)),
            ("to_cvxpy()", step.to_cvxpy()),
        ):
            theirs, solver = quickest(problem, step.value)
            times = measure.duration(ours), statement, solver, measure.duration(theirs)
            measure.row(f"{shape[0]} x {shape[1]}", *times, f"{theirs / ours:,.0f}x")
