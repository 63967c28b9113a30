"""Samples to an (epsilon, delta) guarantee: the PAC learner beside algorithms made for other ends.

Those have no stopping rule, so all get the same one: least squares puts the leader within epsilon
of each rival by ``sqrt(2 log(rivals (1 + log n) / delta))`` standard errors. That is the usual rule
of thumb, and is laxer than any that is proved. The learner keeps its own proved rule.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from benchmarks import measure
from decopt import pac

DELTA, RUNS, MOST = 0.05, 15, 10**9
#: A design is kept until the samples, or the determinant of their Gram matrix, grow by this share.
_STALE = 0.05


class Run:
    """The samples so far, under unit Gaussian noise, summed by context and action."""

    def __init__(self, problem: pac.ContextualBandit) -> None:
        self.problem, self.features = problem, problem.features
        self.counts, self.sums, self.weighted = np.zeros((3, *problem.shape))
        self.contexts = np.arange(problem.shape[0])
        self.targets = (
            problem.context_probabilities @ self.features[self.contexts, problem.policies]
        )
        #: AdaCB's epoch: when it ends, its design, and its chance of a context in doubt.
        self.epoch = 0, problem.uniform, 1.0
        self.refit()

    def refit(self) -> None:
        """Solve least squares, with a ridge too small to matter."""
        x, self.size = self.features, int(self.counts.sum())
        gram = np.einsum("ca,cai,caj->ij", self.counts, x, x)
        self.inverse = np.linalg.inv(gram + 1e-3 * np.eye(len(gram)))
        self.theta = self.inverse @ np.einsum("ca,cai->i", self.sums, x)
        rivals = len(self.targets) - 1
        self.radius = math.sqrt(2 * math.log(rivals * (1 + math.log1p(self.size)) / DELTA))

    def errors(self, vectors: np.ndarray) -> np.ndarray:
        """Return the standard error of the estimate along each vector."""
        return np.sqrt((vectors @ self.inverse * vectors).sum(axis=-1).clip(0))

    def draw(self, p: np.ndarray, rng: np.random.Generator) -> None:
        """Sample from a design until it is stale."""
        chances = self.problem.context_probabilities[:, None] * p
        growth = max((chances * self.errors(self.features) ** 2).sum(), 1 / (self.size + 1))
        counts = rng.multinomial(math.ceil(_STALE / growth), chances.ravel()).reshape(p.shape)
        sums = rng.normal(counts * self.problem.rewards, np.sqrt(counts))
        self.counts += counts
        self.sums += sums
        self.weighted += sums / np.where(p > 0, p, 1)
        self.refit()


def greedy(scores: np.ndarray) -> np.ndarray:
    """Play each context's highest score."""
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def exp4(run: Run) -> np.ndarray:
    """Weigh the policies by their importance-weighted rewards, with Exp4.P's least chance."""
    policies, actions = run.problem.policies, run.problem.shape[1]
    rate = min(math.sqrt(run.problem.log_policies / actions / (run.size + 1)), 1 / actions)
    totals = run.weighted[run.contexts, policies].sum(axis=1)
    weights = np.exp(rate * (totals - totals.max()))
    p = np.tensordot(weights / weights.sum(), np.eye(actions)[policies], 1)
    return (1 - actions * rate) * p + rate


def adacb(run: Run) -> np.ndarray:
    """Weigh by inverse gaps among the actions that may be best, in epochs that double."""
    end, p, before = run.epoch
    if run.size >= end:
        apart = run.features[:, :, None] - run.features[:, None]
        kept = (apart @ run.theta + run.radius * run.errors(apart) >= 0).all(axis=2)
        doubt = run.problem.context_probabilities @ (kept.sum(axis=1) > 1)
        doubt = min(doubt + run.radius**2 / (run.size + 1), 1.0)
        gamma = doubt * math.sqrt(p.shape[1] * run.size / before) / run.radius
        means = run.features @ run.theta
        gaps = means.max(axis=1, keepdims=True) - means
        p = kept / (kept.sum(axis=1, keepdims=True) + gamma * gaps)
        p += greedy(means) * (1 - p.sum(axis=1, keepdims=True)).clip(0)
        run.epoch = 2 * run.size + 1, p, doubt
    return p


PEERS: dict[str, Callable[[Run], np.ndarray]] = {
    "Exp4": exp4,
    "AdaCB": adacb,
    "LinUCB": lambda run: greedy(run.features @ run.theta + run.radius * run.errors(run.features)),
    "Reward-free LinUCB": lambda run: greedy(run.errors(run.features)),
}


def play(problem: pac.ContextualBandit, epsilon: float, name: str, seed: int) -> tuple:
    """Return one run's policy, and its samples of each context and action."""
    if name not in PEERS:
        learner = pac.PACLearner(problem, epsilon, DELTA, sigma=1.0)
        log = pac.run_learner(learner, problem, rng=seed).log()
        counts = np.zeros(problem.shape)
        np.add.at(counts, (log.context.cat.codes, log.action.cat.codes), 1)
        return learner.policy, counts
    run, rng = Run(problem), np.random.default_rng(seed)
    while True:
        run.draw(PEERS[name](run), rng)
        ahead = run.targets[leader := (run.targets @ run.theta).argmax()] - run.targets
        if run.size > MOST or (ahead @ run.theta + epsilon >= run.radius * run.errors(ahead)).all():
            return problem.policies[leader], run.counts


def all_maps(features: np.ndarray, theta: np.ndarray) -> pac.ContextualBandit:
    """State a linear problem with equally likely contexts, whose policies are all the maps."""
    policies = [*product(range(features.shape[1]), repeat=len(features))]
    return pac.ContextualBandit(None, features @ theta, policies, features=features)


def instances() -> dict[str, tuple[pac.ContextualBandit, float]]:
    """Return problems with their epsilon.

    In the first, a poor arm is what tells the best two apart, so low regret means slow learning.
    """
    rng = np.random.default_rng(0)
    close = np.vstack([np.eye(8), np.eye(8)[:2].T @ [math.cos(0.1), math.sin(0.1)]])
    return {
        "A poor arm is informative": (all_maps(close[None], np.eye(8)[0]), 0.001),
        "Linear, 4 x 4, d = 6": (
            all_maps(rng.normal(size=(4, 4, 6)) / 6**0.5, rng.normal(size=6) / 6**0.5),
            0.01,
        ),
        "Tabular, 3 x 5": (all_maps(np.eye(15).reshape(3, 5, 15), rng.random(15)), 0.01),
    }


def main() -> None:
    """Print the table."""
    measure.table(
        f"Samples to the same guarantee at delta {DELTA}, medians of {RUNS} runs",
        *("Problem", "Algorithm", "Samples", "Over ours", "Regret a sample", "Right"),
    )
    for title, (problem, epsilon) in instances().items():
        gaps = problem.rewards.max(axis=1, keepdims=True) - problem.rewards
        best, ours = max(map(problem.value, problem.policies)), None
        for name in ("PACLearner", *PEERS):
            runs = [play(problem, epsilon, name, seed) for seed in range(RUNS)]
            samples = np.median([counts.sum() for _, counts in runs])
            regret = np.median([(counts * gaps).sum() / counts.sum() for _, counts in runs])
            right = np.mean([problem.value(policy) >= best - epsilon for policy, _ in runs])
            ours = ours or samples
            figures = f"{samples:,.0f}", f"{samples / ours:.2f}", f"{regret:.3f}", f"{right:.0%}"
            measure.row(title, name, *figures)


if __name__ == "__main__":
    main()
