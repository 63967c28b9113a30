"""Speed and memory of ``complexity``, against the same cone program in cvxpy."""

import cvxpy as cp
import numpy as np

from benchmarks import measure
from decopt import pac


def arrays(contexts: int, actions: int, policies: int, seed: int = 0) -> tuple[np.ndarray, ...]:
    """Draw context probabilities, rewards and a table of policies."""
    rng = np.random.default_rng(seed)
    table = rng.integers(actions, size=(policies, contexts))
    return rng.dirichlet(np.ones(contexts)), rng.random((contexts, actions)), table


def against_cvxpy(epsilon: float, seed: int) -> None:
    """Time one problem both ways. Clarabel may stop at the 1e-6 that decopt promises."""
    problem = pac.ContextualBandit(*arrays(50, 5, 1_000, seed))
    ours = measure.seconds(lambda: pac.complexity(problem, epsilon), budget=0.5)
    program, inside = pac.complexity_program(problem, epsilon), []

    def peer() -> None:
        stated = program.to_cvxpy()
        stated.solve(solver=cp.CLARABEL, tol_gap_rel=1e-6, tol_feas=1e-6)
        inside.append(stated.solver_stats.solve_time)

    theirs = measure.seconds(peer)
    work = f"epsilon {epsilon:g}, seed {seed}"
    measure.speed_row(work, ours, "cvxpy + Clarabel", theirs)
    measure.speed_row(work, ours, "Clarabel, without building", min(inside))


def at_scale(epsilon: float) -> None:
    """Time the large problem, and count its memory with the caller's own table included."""
    problem = pac.ContextualBandit(*arrays(1_000, 10, 10_000))
    time_taken = measure.seconds(lambda: pac.complexity(problem, epsilon), warm_up=False)

    def whole() -> None:
        given = arrays(1_000, 10, 10_000)
        pac.complexity(pac.ContextualBandit(*given), epsilon)

    peak = measure.peak_bytes(whole)
    measure.row(f"{epsilon:g}", measure.duration(time_taken), f"{peak / 1e6:,.0f} MB")


def main() -> None:
    """Print the tables."""
    measure.speed_table("complexity: 50 contexts x 5 actions x 1,000 policies")
    for epsilon in (0.001, 0.1):
        for seed in range(3):
            against_cvxpy(epsilon, seed)
    title = "complexity: 1,000 contexts x 10 actions x 10,000 policies"
    measure.table(title, "epsilon", "Time", "Peak memory")
    for epsilon in (0.001, 0.02):
        at_scale(epsilon)


if __name__ == "__main__":
    main()
