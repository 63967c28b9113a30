"""Polytope classes and convex hulls beside their plain cvxpy statements, and mixture_dec."""

import time
import warnings

import cvxpy as cp
import numpy as np

import decopt
from benchmarks import measure

GAMMA = 100.0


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
        solved[-1].solve(solver="CLARABEL", max_threads=1, canon_backend="SCIPY")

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


def worst_mixtures():
    """Time mixture_dec on random classes, with gamma from 0.1 to 1,000."""
    measure.table("mixture_dec", "Models x decisions", "Closed", "Median", "Slowest", "Target")
    for count, size, trials in ((20, 4, 100), (50, 6, 10)):
        times, closed = [], 0
        for seed in range(trials):
            rng = np.random.default_rng(seed)
            models = decopt.FiniteClass(rng.random((count, size)))
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore", category=decopt.DecoptWarning):
                closed += decopt.mixture_dec(models, 10 ** rng.uniform(-1, 3)).converged
            times.append(time.perf_counter() - start)
        target = measure.verdict("all within 10 s", closed == trials) if size == 4 else ""
        spread = map(measure.duration, (np.median(times), max(times)))
        measure.row(f"{count} x {size}", f"{closed} of {trials}", *spread, target)


def main():
    """Print both tables."""
    continuous_classes()
    worst_mixtures()


if __name__ == "__main__":
    main()
