"""How many samples the PAC learner takes, and how often it is right, over seeded runs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import measure
from decopt import pac
from decopt.io.tables.cells import Layout
from decopt.io.tables.designs import read_bandit

DELTA = 0.05
EXAMPLES = Path(__file__).parent.parent / "examples"


class Instance(NamedTuple):
    """A problem. Without ``sigma`` its rewards are 0 or 1."""

    problem: pac.ContextualBandit
    epsilon: float
    sigma: float | None = None


def arms(features: np.ndarray, theta: np.ndarray, playable: int | None = None) -> Instance:
    """Choose among the rows, or among those after the first ``playable``, which are sampled."""
    problem = pac.ContextualBandit(
        [1.0],
        [features @ theta],
        np.arange(playable or 0, len(features))[:, None],
        features=features[None],
        playable=np.arange(playable or len(features)),
    )
    return Instance(problem, 0.0, 1.0)


def named() -> dict[str, Instance]:
    """Return the three problems that are known by name."""
    close = np.vstack([np.eye(10), np.eye(10)[:2].T @ [math.cos(0.01), math.sin(0.01)]])
    offers = read_bandit(EXAMPLES / "offers.csv", EXAMPLES / "policies.csv", Layout())
    return {
        "A/B, 2.0% and 2.4%": Instance(
            pac.ContextualBandit([1], [[0.02, 0.024]], [[0], [1]]), 1e-3
        ),
        "11 arms, two 0.01 apart": arms(close, 2 * np.eye(10)[0]),
        "offers.csv": Instance(offers, 0.005),
    }


def seeded(kind: str, seeds: range) -> Iterator[Instance]:
    """Draw problems of a kind. Epsilon is 0, or 0.01 where a gap is smaller than that."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if kind in ("linear", "transductive"):
            dimension = rng.integers(3, 11)
            features = rng.normal(size=(40, dimension))
            features /= np.linalg.norm(features, axis=1, keepdims=True)
            theta = rng.normal(size=dimension) / math.sqrt(dimension)
            problem, _, sigma = arms(features, theta, 20 if kind == "transductive" else None)
        else:
            problem = pac.ContextualBandit(
                rng.dirichlet(np.full(6, 3)), rng.random((6, 4)), rng.integers(4, size=(60, 6))
            )
            sigma = 1.0 if kind == "tabular, Gaussian" else None
        values = np.unique([problem.value(policy) for policy in problem.policies])
        yield Instance(problem, 0.01 * (values[-1] - values[-2] < 0.01), sigma)


def runs(instance: Instance, count: int, sampling: str = "optimal") -> tuple[float, np.ndarray]:
    """Return the share of runs that ended within epsilon of the best, and each run's samples."""
    problem, epsilon, sigma = instance
    best, good, samples = max(map(problem.value, problem.policies)), 0, []
    for seed in range(count):
        learner = pac.PACLearner(problem, epsilon, DELTA, sigma=sigma, sampling=sampling)
        pac.run_learner(learner, problem, rng=seed, max_samples=10**8)
        good += problem.value(learner.policy) >= best - epsilon
        samples.append(learner.samples)
    return good / count, np.array(samples)


def row(name: str, instances: list[Instance], count: int) -> None:
    """Print geometric means over the instances of the medians over runs."""
    figures, shares, worst = [], [], -math.inf
    for instance in instances:
        problem, epsilon, sigma = instance
        unit = (sigma or 0.5) ** 2 * pac.complexity(problem, epsilon).value
        unit *= problem.log_policies - math.log(DELTA)
        (good, samples), (_, uniform) = runs(instance, count), runs(instance, count, "uniform")
        median = np.median(samples)
        forecast = pac.estimate_samples(problem, epsilon, DELTA, sigma=sigma)
        figures.append([median, median / unit, np.median(uniform) / median, forecast / median])
        shares.append(good)
        error = math.sqrt((np.log(samples).var(ddof=1) + np.log(uniform).var(ddof=1)) / count)
        worst = max(worst, (np.log(samples).mean() - np.log(uniform).mean()) / error)
    median, *ratios = np.exp(np.log(figures).mean(axis=0))
    measure.row(
        *(name, f"{len(instances)} x {count}", f"{np.mean(shares):.1%}", f"{median:,.0f}"),
        *(f"{ratio:.2f}" for ratio in ratios),
        f"{worst:+.1f}",
    )


KINDS = ("linear", "transductive", "tabular, Gaussian", "tabular, 0 or 1")


def main() -> None:
    """Print the table."""
    measure.table(
        f"PACLearner at delta {DELTA}",
        *("Problem", "Problems x runs", "Right", "Median samples", "Over sigma^2 rho L"),
        *("Uniform over ours", "Forecast over ours", "Worst excess over uniform"),
    )
    for name, instance in named().items():
        row(name, [instance], 60)
    for kind in KINDS:
        row(f"Seeded {kind}", list(seeded(kind, range(100, 110))), 9)
    print(
        "\nL is log(policies / delta), and sigma is 1/2 for rewards of 0 or 1. The excess is that "
        "of the mean log samples, in standard errors, on the worst problem."
    )


if __name__ == "__main__":
    main()
