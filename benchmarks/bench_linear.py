"""Linear classes, feedback graphs and inverse gap weighting, against cvxpy with Clarabel."""

import itertools
from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks import measure
from decopt import LinearClass, StepSolver, dec, inverse_gap_weighting
from decopt.core.arrays import Floats

GAMMA = 100.0


def bandit(arms: int, dimension: int) -> tuple[Floats, Floats]:
    """Draw features of about unit length, and a reference."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(arms, dimension)) / np.sqrt(dimension)
    return features, features @ rng.normal(size=dimension) / np.sqrt(dimension)


def plain_problem(features: Floats, reference: Floats) -> cp.Problem:
    """State the SOCP directly, vectorised and sparse. ``matrix_frac`` would make it an SDP."""
    arms, dimension = features.shape
    p, value, centre = cp.Variable(arms, nonneg=True), cp.Variable(), cp.Variable((1, dimension))
    parts, terms, ones = cp.Variable((arms, arms)), cp.Variable((arms, arms)), np.ones((arms, 1))
    tiled = ones @ p[None, :]
    sides = [cp.vec(side, order="C") for side in (terms + tiled, 2 * parts, terms - tiled)]
    constraints = [
        cp.sum(p) == 1,
        centre == p[None, :] @ features,
        parts @ features == features - ones @ centre,
        cp.SOC(sides[0], cp.vstack(sides[1:])),
        reference + cp.sum(terms, axis=1) / (4 * GAMMA) <= value,
    ]
    return cp.Problem(cp.Minimize(value - reference @ p), constraints)


def from_arrays(features: Floats, reference: Floats) -> float:
    """Build the class and solve it."""
    return dec(LinearClass(features), GAMMA, reference=reference).value


def against_cvxpy(arms: int, dimension: int) -> None:
    """Time one size from the arrays, and then with each side's building left out."""
    features, reference = bandit(arms, dimension)
    runs = []

    def peer() -> None:
        problem = plain_problem(features, reference)
        runs.append((problem.solve(solver="CLARABEL"), problem.solver_stats.solve_time))

    theirs = measure.seconds(peer, budget=2.0, warm_up=False)
    values, solve_times = np.transpose(runs)
    np.testing.assert_allclose(values, from_arrays(features, reference), rtol=1e-3)
    size = f"{arms} x {dimension}"
    ours = measure.seconds(partial(from_arrays, features, reference))
    measure.speed_row(f"{size}, build and solve", ours, "cvxpy + Clarabel", theirs)
    ours = measure.seconds(partial(dec, LinearClass(features), GAMMA, reference=reference))
    measure.speed_row(f"{size}, solve", ours, "Clarabel alone", np.median(solve_times))


def cold_and_warm(work: str, models: LinearClass, reference: Floats) -> None:
    """Time a class alone: cold, and warm as its reference drifts by a thousandth a round."""
    result = dec(models, GAMMA, reference=reference)
    cold = measure.seconds(partial(dec, models, GAMMA, reference=reference))
    steps = np.random.default_rng(1).normal(size=(50, models.features.shape[1]))
    path = reference + 1e-3 * steps.cumsum(axis=0) @ models.features.T
    references, step_solver = itertools.cycle([*path, *path[::-1]]), StepSolver(models)
    warm = measure.seconds(lambda: step_solver.solve(GAMMA, reference=next(references)))
    width = (result.upper - result.lower) / result.value
    closed = f"{width:.1e}"
    measure.row(work, measure.duration(cold), measure.duration(warm), closed)


def main() -> None:
    """Print the tables."""
    measure.speed_table(f"Linear bandits (decisions x features) at gamma {GAMMA:g}")
    against_cvxpy(50, 8)
    against_cvxpy(200, 10)

    measure.table("Linear classes alone", "Class", "Cold", "Warm", "Width / value")
    for arms, dimension in ((10, 3), (50, 8), (1000, 10), (5000, 20)):
        features, reference = bandit(arms, dimension)
        cold_and_warm(f"Bandit, {arms:,} x {dimension}", LinearClass(features), reference)
    rng = np.random.default_rng(0)
    graph = LinearClass.from_graph(rng.random((100, 100)) < 0.05, self_loops=True)
    cold_and_warm("Graph, 100 nodes", graph, rng.random(100))

    measure.table("Inverse gap weighting", "Means", "Time")
    for shape in ((10,), (1000,), (10_000, 10)):
        time_taken = measure.seconds(partial(inverse_gap_weighting, rng.random(shape), GAMMA))
        measure.row(" x ".join(f"{size:,}" for size in shape), measure.duration(time_taken))


if __name__ == "__main__":
    main()
