"""How often the PAC learner is right, and how many samples it takes, over seeded runs."""

import math

import numpy as np

from benchmarks import measure
from decopt import pac

RUNS, DELTA = 200, 0.05


def variants(actions: int, epsilon: float, gap: float) -> pac.ContextualBandit:
    """Make a best policy, and variants of it that each try one other action in one context.

    The variants lose ``gap`` or more. No policy plays the remaining actions, which uniform
    sampling pays for all the same.
    """
    rewards = np.full((4, actions), 0.7)
    rewards[:, 1] -= 4 * gap * np.array([1.0, 1.5, 2.0, 3.0])
    assert gap > epsilon, "a wrong answer must be possible"
    return pac.ContextualBandit(None, rewards, np.eye(5, 4, dtype=int))


def random_table(seed: int, dimension: int | None = None) -> pac.ContextualBandit:
    """Draw 100 policies over 6 contexts and 4 actions, with linear rewards if asked."""
    rng = np.random.default_rng(seed)
    policies = rng.integers(4, size=(100, 6))
    if dimension is None:
        return pac.ContextualBandit(None, rng.random((6, 4)), policies)
    features = rng.dirichlet(np.full(dimension, 0.3), (6, 4))
    rewards = features @ np.linspace(0, 1, dimension)
    return pac.ContextualBandit(None, rewards, policies[:20], features=features)


def runs(problem: pac.ContextualBandit, epsilon: float, sampling: str) -> tuple[float, float]:
    """Return the share of runs that ended within epsilon of the best, and their mean samples."""
    best = max(map(problem.value, problem.policies))
    good, samples = 0, 0
    for seed in range(RUNS):
        learner = pac.PACLearner(problem, epsilon, DELTA, sampling=sampling)
        pac.run_learner(learner, problem, rng=seed)
        good += problem.value(learner.policy) >= best - epsilon
        samples += learner.samples
    return good / RUNS, samples / RUNS


def main() -> None:
    """Print the table."""
    instances = [
        ("variants, 2 actions, gap 0.05", variants(2, 0.04, 0.05), 0.04),
        ("variants, 6 actions, gap 0.05", variants(6, 0.04, 0.05), 0.04),
        ("variants, 6 actions, gap 0.0125", variants(6, 0.01, 0.0125), 0.01),
        ("variants, 20 actions, gap 0.025", variants(20, 0.02, 0.025), 0.02),
        ("random table", random_table(0), 0.03),
        ("random table", random_table(1), 0.1),
        ("random table, 3 features", random_table(2, 3), 0.03),
    ]
    measure.table(
        f"PACLearner: {RUNS} runs of each, at delta {DELTA}",
        *("Instance", "epsilon", "epsilon-good", "rho L", "Samples", "Samples / (rho L)"),
        *("Uniform samples", "Saving", "Predicted saving"),
    )
    for name, problem, epsilon in instances:
        rho = pac.complexity(problem, epsilon)
        scale = rho.value * (problem.log_policies - math.log(DELTA))
        good, samples = runs(problem, epsilon, "optimal")
        _, uniform = runs(problem, epsilon, "uniform")
        measure.row(
            *(name, epsilon, measure.verdict(f"{good:.1%}", good >= 1 - DELTA)),
            *(f"{scale:,.0f}", f"{samples:,.0f}", f"{samples / scale:.2f}"),
            *(f"{uniform:,.0f}", f"{uniform / samples:.2f}", f"{rho.saving:.2f}"),
        )
    print("\nL is log(policies / delta). Samples are means over the runs.")


if __name__ == "__main__":
    main()
