"""A whole round of E2D: against one warm solve by highspy, and against Thompson sampling."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import measure
from benchmarks.peers import HIGHS_SETTINGS, WarmHighs
from decopt import FiniteClass, LinearClass
from decopt.online import E2D, Choice, ThompsonSampling

SHAPE = 1000, 20
#: On the first class p soon rests on a few decisions. On the second it keeps using nearly all.
RANGES = [(0.0, 1.0), (0.45, 0.55)]
PLANNED = 2000
RUNS, REPLAYS = 2, 5
#: The peer is timed on a few rounds from each of these on, so that it too sees the whole run.
STARTS = range(20, PLANNED, 100)
OPENING = 50


def play(models: FiniteClass, seed: int) -> Iterator[tuple[Choice, float]]:
    """Yield each round's choice, and the time of its ``act`` and ``update``."""
    rng = np.random.default_rng(seed)
    agent = E2D(models, rounds=PLANNED, rng=seed + RUNS)
    for outcomes in (rng.random((PLANNED, 1)) < models.means[seed]).tolist():
        start = time.perf_counter()
        choice = agent.act()
        agent.update(choice, int(outcomes[choice.decision]))
        yield choice, time.perf_counter() - start


def record(models: FiniteClass, seed: int) -> tuple[list[Choice], list[float]]:
    """Return a run's choices, and each round's median time over replays that keep no choice."""
    replays = [[taken for _, taken in play(models, seed)] for _ in range(REPLAYS)]
    return [choice for choice, _ in play(models, seed)], np.median(replays, axis=0).tolist()


def highs_seconds(models: FiniteClass, choices: list[Choice], setting: tuple[bool, int]) -> float:
    """Return the mean time of the solves after the first. Building the payoff is not charged."""
    peer, times = WarmHighs(*setting), []
    for choice in choices:
        payoff = models.gaps - choice.gamma * models.divergences(choice.reference)
        payoff -= choice.penalties[:, None]
        start = time.perf_counter()
        value = peer.solve(payoff)
        times.append(time.perf_counter() - start)
        assert abs(value - choice.dec) < 1e-5, "the two solved different games"
    return float(np.mean(times[1:]))


def compare(
    work: str, models: FiniteClass, times: list[float], stretches: list[list[Choice]]
) -> None:
    """Print the agent's mean time beside that of HiGHS's best setting on the stretches."""
    sample = stretches[:: len(stretches) // 4 + 1]
    best = min(HIGHS_SETTINGS, key=lambda it: sum(highs_seconds(models, s, it) for s in sample))
    replays = [[highs_seconds(models, each, best) for each in stretches] for _ in range(REPLAYS)]
    theirs = float(np.median(replays, axis=0).mean())
    measure.speed_row(work, float(np.mean(times)), "warm highspy, solve alone", theirs)


def linear() -> None:
    """Print the mean round of E2D and of Thompson sampling on 50 arms with 8 features."""
    rng = np.random.default_rng(0)
    arms = rng.normal(size=(50, 8)) / 8**0.5
    models, means, noise = LinearClass(arms), (arms @ arms[0]).tolist(), rng.normal(size=1000)

    def run(kind: type) -> None:
        agent = kind(models, rounds=len(noise), rng=1)
        for error in noise.tolist():
            choice = agent.act()
            agent.update(choice, means[choice.decision] + error)

    ours, theirs = (
        measure.seconds(partial(run, it)) / len(noise) for it in (E2D, ThompsonSampling)
    )
    measure.speed_row("Linear, 50 x 8, 1,000 rounds", ours, "Thompson sampling", theirs)


def main() -> None:
    """Print the table."""
    measure.speed_table("A mean round of E2D, act and update: 1,000 x 20, Bernoulli, Hellinger")
    for low, high in RANGES:
        models = FiniteClass.bernoulli(np.random.default_rng(0).uniform(low, high, SHAPE))
        E2D(models).act()
        runs = [record(models, seed) for seed in range(RUNS)]
        compare(
            f"Means in [{low:g}, {high:g}], all {PLANNED:,} rounds",
            models,
            [taken for _, times in runs for taken in times],
            [choices[start : start + 6] for choices, _ in runs for start in STARTS],
        )
        compare(
            f"The same, rounds 2 to {OPENING}",
            models,
            [taken for _, times in runs for taken in times[1:OPENING]],
            [choices[:OPENING] for choices, _ in runs],
        )
    linear()
