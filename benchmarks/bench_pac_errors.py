"""How often the PAC learner errs where that is likeliest, for a user who looks all the time."""

import numpy as np

from benchmarks import measure
from decopt import pac

RUNS, DELTA = 100, 0.2


def watched(
    problem: pac.ContextualBandit, epsilon: float, sigma: float | None, seed: int
) -> list[bool]:
    """Tell the smallest batches that bring a look. Was the answer wrong, and was any bound?"""
    learner, rng = pac.PACLearner(problem, epsilon, DELTA, sigma=sigma), np.random.default_rng(seed)
    means, failed, regret = problem.rewards[0], False, 0.0
    while not learner.done:
        plan, contexts = learner.ask(), np.zeros(1 + learner.samples // 100, dtype=int)
        actions = plan.assign(contexts, rng=rng)
        rewards = rng.normal(means[actions], sigma) if sigma else rng.binomial(1, means[actions])
        learner.tell(plan, contexts, actions, rewards)
        regret = means.max() - means[learner.policy[0]]
        failed |= regret > learner.regret_bound
    return [regret > epsilon, failed]


def main() -> None:
    """Print the table."""
    measure.table(
        f"Gaps 1% above epsilon: {RUNS} runs at delta {DELTA}",
        *("Means", "Rewards", "Wrong answers", "Runs with any false bound"),
    )
    for means, sigma in [
        ([0.5, 0.6], None),
        ([0.001, 0.003], None),
        ([0.0, 0.02], None),
        ([0.5] * 4 + [0.7], None),
        ([0.0, 0.3], 1.0),
    ]:
        problem = pac.ContextualBandit([1.0], [means], np.arange(len(means))[:, None])
        epsilon = (means[-1] - means[0]) / 1.01
        shares = np.mean([watched(problem, epsilon, sigma, seed) for seed in range(RUNS)], axis=0)
        measure.row(means, "Gaussian" if sigma else "0 or 1", *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
