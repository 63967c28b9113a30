"""How long the searches take to close, and the frequentist ratio beside its cone program."""

import time
import warnings
from functools import partial

import cvxpy as cp
import numpy as np

import decopt
from benchmarks import measure

TIME_LIMIT = 30.0


def random_class(models: int, decisions: int) -> decopt.FiniteClass:
    """Draw means uniformly from [0, 1]."""
    return decopt.FiniteClass(np.random.default_rng(0).random((models, decisions)))


def closing_row(label: str, search: partial[decopt.Result]) -> None:
    """Run a search once, and print its bracket and its time."""
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", decopt.DecoptWarning)
        result = search(time_limit=TIME_LIMIT)
    taken = time.perf_counter() - start
    measure.row(label, f"[{result.lower:.7g}, {result.upper:.7g}]", measure.duration(taken))


def constrained() -> None:
    """Close the constrained DEC over the radii at which it is neither 0 nor the whole game."""
    models = random_class(100, 10)
    decopt.constrained_dec(random_class(12, 4), 0.3)  # Loads the solvers.
    title = "Constrained DEC, 100 models x 10 decisions, one member as the reference"
    measure.table(title, "Kind and radius", "Bracket", "Time")
    for kind, radii in (
        ("regret", (0.1, 0.2, 0.3, 0.4, 0.5)),
        ("pac", (0.35, 0.4, 0.5)),
        ("average", (0.1, 0.3)),
    ):
        for radius in radii:
            search = partial(decopt.constrained_dec, models, radius, reference=0, kind=kind)
            closing_row(f"{kind}, {radius:g}", search)


def eluder() -> None:
    """Close the eluder dimension of random classes, which have no structure to prune by."""
    measure.table("Eluder dimension", "Models x decisions, epsilon", "Bracket", "Time")
    for models, decisions, epsilon in ((20, 12, 0.3), (100, 12, 0.3), (100, 16, 0.3)):
        search = partial(
            decopt.structure.eluder_dimension, random_class(models, decisions), epsilon
        )
        closing_row(f"{models} x {decisions}, {epsilon:g}", search)


def cone_program(gaps: np.ndarray, divergences: np.ndarray) -> cp.Problem:
    """State the frequentist ratio with one vectorised rotated cone."""
    p, ratio = cp.Variable(gaps.shape[1], nonneg=True), cp.Variable()
    gains = divergences @ p
    cone = cp.SOC(ratio + gains, cp.vstack([2 * gaps @ p, ratio - gains]))
    return cp.Problem(cp.Minimize(ratio), [cone, cp.sum(p) == 1])


def ratios() -> None:
    """Time the worst ratios. The peer's time is Clarabel's alone, without cvxpy's building."""
    title = "Worst information ratio, against the flat reference"
    measure.table(title, "Models x decisions", "Bayesian", "Frequentist", "Clarabel, frequentist")
    for shape in ((100, 10), (1_000, 20), (3_000, 30)):
        models, reference = random_class(*shape), np.full(shape[1], 0.5)
        solve = partial(decopt.worst_information_ratio, models, reference=reference)
        times = [measure.seconds(partial(solve, kind=kind)) for kind in ("bayes", "frequentist")]
        problem = cone_program(models.gaps, models.divergences(reference))
        theirs = problem.solve(solver="CLARABEL")
        assert abs(theirs / solve(kind="frequentist").value - 1) < 1e-4
        times.append(problem.solver_stats.solve_time)
        measure.row(f"{shape[0]:,} x {shape[1]}", *map(measure.duration, times))


def main() -> None:
    """Print the three tables."""
    constrained()
    eluder()
    ratios()
