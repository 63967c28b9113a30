"""Polytope classes and convex hulls beside their plain cvxpy statements, and mixture_dec."""

import time
import warnings

import cvxpy as cp
import numpy as np

import decopt
from benchmarks import measure

GAMMA = 100.0
CLARABEL = {"solver": "CLARABEL", "max_threads": 1, "canon_backend": "SCIPY"}


def plain_polytope(models, reference):
    """State the polytope's program as the formula reads, with all cones in one constraint."""
    size = len(reference)
    p, y = cp.Variable(size, nonneg=True), cp.Variable((size, len(models.bound)), nonneg=True)
    plays = np.ones((size, 1)) @ p[None]
    unmet = np.eye(size) - plays - y @ models.matrix
    charges, cones = quadratic_over_linear(unmet, 4 * GAMMA * plays)
    room = models.bound - models.matrix @ reference
    scores = reference - reference @ p + y @ room + charges
    return cp.Problem(cp.Minimize(cp.max(scores)), [cp.sum(p) == 1, cones])


def plain_hull(means, reference):
    """State the squared-error program of a hull, with one price for each pair of decisions."""
    size = len(reference)
    p, prices = cp.Variable(size, nonneg=True), cp.Variable((size, size))
    charges, cones = quadratic_over_linear(prices, 4 * GAMMA * np.ones((size, 1)) @ p[None])
    played = cp.Variable(len(means))
    scores = means.T - played[None] - prices @ (means - reference).T + charges[:, None]
    return cp.Problem(cp.Minimize(cp.max(scores)), [cp.sum(p) == 1, played == means @ p, cones])


def quadratic_over_linear(top, bottom):
    """Return variables that bound the row sums of ``top^2 / bottom``, and their cones."""
    terms = cp.Variable(top.shape)
    parts = [cp.vec(part, order="C") for part in (terms + bottom, 2 * top, terms - bottom)]
    return cp.sum(terms, axis=1), cp.SOC(parts[0], cp.vstack(parts[1:]), axis=0)


def compare(work, build, reference, statement):
    """Time building a class, solving it, and the peer with and without cvxpy's own work."""
    models = build()
    result = decopt.dec(models, GAMMA, reference=reference)
    ours = measure.seconds(lambda: decopt.dec(models, GAMMA, reference=reference))
    solved = []

    def peer():
        solved.append(statement(models))
        solved[-1].solve(**CLARABEL)

    theirs = measure.seconds(peer, warm_up=False)
    measure.row(
        work,
        measure.duration(measure.seconds(build, budget=0.2)),
        measure.duration(ours),
        measure.duration(theirs),
        measure.duration(solved[-1].solver_stats.solve_time),
        f"{theirs / ours:.1f}x",
        f"{(result.upper - result.lower) / abs(result.value):.0e}",
        f"{abs(solved[-1].value / result.value - 1):.0e}",
    )


def continuous_classes():
    """Compare at gamma 100, where the plain statement is still accurate."""
    measure.table(
        "Polytopes and hulls, against cvxpy + Clarabel",
        *("Class", "Building it", "decopt", "Peer", "Of which Clarabel", "Ratio"),
        *("Relative bracket", "Relative difference"),
    )
    rng, lipschitz = np.random.default_rng(0), decopt.PolytopeClass.lipschitz
    line = np.linspace(0, 1, 64)
    square = np.array(list(np.ndindex(6, 6))) / 5
    polytopes = {
        "Box, 5 arms": (lambda: decopt.PolytopeClass.box(0, [1] * 5), rng.random(5)),
        "Lipschitz, 64 points on a line": (lambda: lipschitz(line), 0.5 + 0.1 * np.sin(6 * line)),
        "Lipschitz, 6 x 6 grid": (lambda: lipschitz(square), 0.5 + 0.1 * np.sin(6 * square[:, 0])),
    }
    for work, (build, means) in polytopes.items():
        compare(work, build, means, lambda models, means=means: plain_polytope(models, means))
    table = rng.random((1000, 10))
    middle = table[:5].mean(axis=0)
    build = decopt.FiniteClass(table).convex_hull
    compare("Hull, 1,000 models x 10", build, middle, lambda _: plain_hull(table, middle))


def warm_steps():
    """Solve the steps of a run, in which the reference is the mean of what each point has shown."""
    title = "Steps of a run on the Lipschitz class of 64 points, with noise of sd 0.1"
    measure.table(title, "Rounds", "decopt, warm", "cvxpy + Clarabel", "Ratio")
    rng, line = np.random.default_rng(0), np.linspace(0, 1, 64)
    models, truth = decopt.PolytopeClass.lipschitz(line), 0.5 + 0.1 * np.sin(6 * line)
    step_solver, sums, counts = decopt.StepSolver(models), np.full(64, 2.5), np.full(64, 5)
    for first, last in ((1, 50), (51, 300)):
        times = []
        for _ in range(first, last + 1):
            start = time.perf_counter()
            result = step_solver.solve(GAMMA, reference=sums / counts)
            times.append(time.perf_counter() - start)
            played = rng.choice(64, p=result.p)
            sums[played] += rng.normal(truth[played], 0.1)
            counts[played] += 1
        ours = np.mean(times)
        with warnings.catch_warnings(action="ignore"):  # cvxpy doubts its own answer here.
            theirs = measure.seconds(
                lambda: plain_polytope(models, sums / counts).solve(**CLARABEL), warm_up=False
            )
        spent = map(measure.duration, (ours, theirs))
        measure.row(f"{first} to {last}", *spent, f"{theirs / ours:.1f}x")


def worst_mixtures():
    """Time mixture_dec on random classes, with gamma from 0.1 to 1,000."""
    measure.table("mixture_dec", "Models x decisions", "Closed", "Median", "Slowest")
    for count, size, trials in ((20, 4, 100), (50, 6, 10)):
        times, closed = [], 0
        for seed in range(trials):
            rng = np.random.default_rng(seed)
            models = decopt.FiniteClass(rng.random((count, size)))
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore", category=decopt.DecoptWarning):
                closed += decopt.mixture_dec(models, 10 ** rng.uniform(-1, 3)).converged
            times.append(time.perf_counter() - start)
        spread = map(measure.duration, (np.median(times), max(times)))
        measure.row(f"{count} x {size}", f"{closed} of {trials}", *spread)


def main():
    """Print the tables."""
    continuous_classes()
    warm_steps()
    worst_mixtures()


if __name__ == "__main__":
    main()
