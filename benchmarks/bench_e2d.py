"""E2D's regret with default settings, against Thompson and information-directed sampling.

No figure here is a time. The defaults were tuned on other classes and other seeds.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from benchmarks import measure
from decopt import FiniteClass, LinearClass
from decopt.core.arrays import Floats
from decopt.online import E2D, InformationDirectedSampling, ThompsonSampling, simulate

ROUNDS = 1000
AGENTS = {"E2D": E2D, "Thompson": ThompsonSampling, "IDS": InformationDirectedSampling}
#: The worst member is sought among at most this many, and then measured on fresh runs.
CANDIDATES = 12
WRONG_RUNS = 30


def tables() -> Iterator[tuple[str, Floats, int]]:
    """Yield each class's name, its Bernoulli means and its number of runs."""
    rng = np.random.default_rng(1)
    five, eight, fifteen = np.arange(5), np.linspace(0.1, 1, 8), np.arange(15)
    offers = [[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]]
    yield "Four scenarios", np.array(offers), 1500
    yield "Eight needles", 0.5 + 0.045 * np.eye(8), 1000
    yield "Random, 10 x 4", rng.uniform(0.3, 0.7, (10, 4)), 1500
    yield "Random, 30 x 5", rng.uniform(0.4, 0.6, (30, 5)), 1000
    peaks = product(np.linspace(0, 4, 9), np.linspace(0.2, 0.4, 5))
    yield "A peak", np.array([b + 0.2 * np.exp(-((five - at) ** 2) / 4) for at, b in peaks]), 1000
    grids = [0.4, 0.55, 0.7, 0.85], [0.05, 0.15, 0.4, 0.8], [0.4, 0.55, 0.7, 0.85, 1, 1.3], [5, 12]
    doses = [
        (0.1 + top * eight / (eight + half)) / (1 + np.exp((eight - toxic) * slope))
        for top, half, toxic, slope in product(*grids)
    ]
    yield "Doses", np.array(doses), 1000
    shapes = product(fifteen, [0.2, 0.35, 0.5], [1.5, 3, 6])
    hills = [0.15 + height * np.exp(-abs(fifteen - at) / width) for at, height, width in shapes]
    yield "Unimodal", np.array(hills), 500
    yield "Unrelated arms", np.array(list(product([0.3, 0.4, 0.5, 0.6], repeat=5))), 400


def mean_and_error(totals: Floats) -> str:
    """Write a mean with its standard error."""
    return f"{totals.mean():.1f} ± {totals.std(ddof=1) / len(totals) ** 0.5:.1f}"


def ratio(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """Return the ratio of two means over paired runs, and its standard error."""
    value = ours.mean() / theirs.mean()
    return value, (ours - value * theirs).std(ddof=1) / len(ours) ** 0.5 / theirs.mean()


def report(name: str, totals: Any) -> list[tuple[float, float]]:
    """Print each agent's regret, and E2D's over each other's."""
    ratios = [ratio(totals[0], theirs) for theirs in totals[1:]]
    measure.row(name, *map(mean_and_error, totals), *(f"{a:.2f} ± {b:.2f}" for a, b in ratios))
    return ratios


def worst_member(models: FiniteClass, runs: int) -> list[Floats]:
    """Return each agent's totals on the member that was worst for it in a first trial."""
    members = np.random.default_rng(0).permutation(len(models.means))[:CANDIDATES].tolist()
    trials = [simulate(models, AGENTS, ROUNDS, runs // 4, truth=at, rng=1) for at in members]
    worst = np.argmax([trial.regret[:, -1] for trial in trials], axis=0)
    return [
        simulate(models, {name: agent}, ROUNDS, 2 * runs, truth=members[at], rng=2).totals[0]
        for (name, agent), at in zip(AGENTS.items(), worst, strict=True)
    ]


def nearby(models: FiniteClass, runs: int) -> Floats:
    """Return the totals when each mean of a random member moves by up to 0.02."""

    def truth(rng: np.random.Generator) -> Floats:
        moves = rng.uniform(-0.02, 0.02, models.means.shape[1])
        return np.clip(rng.choice(models.means) + moves, 0.001, 0.999)

    return simulate(models, AGENTS, ROUNDS, runs, truth=truth, rng=3).totals


def finite() -> None:
    """Print a table for each kind of truth."""
    for title, play in [
        (
            "A random member",
            lambda models, runs: simulate(models, AGENTS, ROUNDS, runs, rng=0).totals,
        ),
        (
            f"The worst of {CANDIDATES} members",
            lambda models, runs: worst_member(models, runs // 10),
        ),
        ("A truth near the class", lambda models, runs: nearby(models, runs // 3)),
    ]:
        measure.table(
            f"{title}: regret after {ROUNDS:,} rounds", "Class", *AGENTS, "/ Thompson", "/ IDS"
        )
        ratios = np.array(
            [
                report(name, play(FiniteClass.bernoulli(means), runs))
                for name, means, runs in tables()
            ]
        )
        means = np.exp(np.log(ratios[..., 0]).mean(axis=0))
        errors = means * np.linalg.norm(ratios[..., 1] / ratios[..., 0], axis=0) / len(ratios)
        cells = (f"{a:.2f} ± {b:.2f}" for a, b in zip(means, errors, strict=True))
        measure.row("Geometric mean", "", "", "", *cells)
    bits = (np.arange(32)[:, None] >> np.arange(5)) & 1
    coded = FiniteClass.bernoulli(np.hstack([0.5 + 0.1 * np.eye(32), np.where(bits, 0.4, 0.05)]))
    measure.table("Regret after 2,000 rounds", "Class", *AGENTS, "/ Thompson", "/ IDS")
    report("32 needles and five code arms", simulate(coded, AGENTS, 2000, 100, rng=0).totals)


def misspecified() -> None:
    """Compare with Thompson sampling on unrelated arms, on truths that the class does not hold."""
    means = {name: table for name, table, _ in tables()}
    offers, peak, doses = means["Four scenarios"], means["A peak"], means["Doses"]
    coins, bent = FiniteClass.bernoulli(offers), np.linspace(-1, 1, 6)
    lowered, line = offers[2] - 0.15, LinearClass(np.vander(bent, 2))
    agents = {
        "E2D": E2D,
        "Unrelated arms": lambda models, **given: ThompsonSampling(models.decision_names, **given),
    }
    measure.table("A wrong class: regret after 4,000 rounds", "Truth", *agents, "Ratio")
    for name, models, truth in [
        ("Four scenarios, the third lowered", coins, lowered),
        ("The second raised", coins, offers[1] + 0.2),
        ("The same, Gaussian", FiniteClass.gaussian(offers, 0.3), offers[1] + 0.2),
        ("The third lowered, Poisson", FiniteClass(5 * offers, noise="poisson"), 5 * lowered),
        ("A valley for a peak", FiniteClass.bernoulli(peak), [0.3, 0.15, 0.1, 0.15, 0.2]),
        ("Doses that all do little", FiniteClass.bernoulli(doses), np.linspace(0.02, 0.16, 8)),
        ("A hill whose ends fit a line", line, 0.5 - (bent - 0.2) ** 2),
        ("A model fits what is played", coins, [0.65, 0.35, 0.54]),
    ]:
        run = simulate(models, agents, 4000, WRONG_RUNS, truth=truth, sigma=0.3, rng=5)
        report(name, run.totals)


def linear() -> None:
    """Compare on linear classes, with Gaussian noise whose scale neither agent is told."""

    def unit(rng: np.random.Generator, *shape: int) -> Floats:
        vectors = rng.normal(size=shape)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    arms, few = unit(np.random.default_rng(11), 50, 8), unit(np.random.default_rng(12), 20, 4)
    idle = np.vstack([arms[:20], np.zeros(8)])
    revealing = LinearClass(idle, observations=[*idle[:-1], 3 * np.eye(8)])
    optimism = LinearClass([[1, 0], [0, 1], [0.95, 0.2]])
    agents = {"E2D": E2D, "Thompson": ThompsonSampling}
    measure.table(f"Linear classes: regret after {ROUNDS:,} rounds", "Class", *agents, "/ Thompson")
    for name, models, truth, sigma, runs in [
        ("Random arms, 50 x 8", LinearClass(arms), lambda rng: arms @ unit(rng, 8), 1.0, 80),
        ("20 x 4, noise 0.1", LinearClass(few), lambda rng: few @ unit(rng, 4), 0.1, 80),
        ("End of optimism", optimism, [1, 0, 0.95], 1.0, 100),
        ("A revealing action", revealing, lambda rng: idle @ unit(rng, 8), 1.0, 30),
    ]:
        report(name, simulate(models, agents, ROUNDS, runs, truth=truth, sigma=sigma, rng=4).totals)


def main() -> None:
    """Print the tables."""
    finite()
    misspecified()
    linear()


if __name__ == "__main__":
    main()
