"""A whole round of E2D, against one warm solve of the same game by highspy."""

import time

import numpy as np

from benchmarks import measure
from benchmarks.peers import HIGHS_SETTINGS, WarmHighs
from decopt import FiniteClass
from decopt.online import E2D, Choice

#: Models, decisions and the target.
SIZES = [(100, 10, None), (1000, 20, 20.0)]
PLANNED = 2000
RUNS = 3
#: A stretch of a run that is timed. Early references move the most, which is the hard case.
STRETCHES = [range(1, 51), range(1000, 1050)]


def play(models: FiniteClass, seed: int) -> tuple[list[Choice], list[float]]:
    """Return each round's choice, and the time of its ``act`` and ``update``."""
    rng = np.random.default_rng(seed)
    agent, choices, times = E2D(models, rounds=PLANNED, rng=seed + RUNS), [], []
    for outcomes in (rng.random((STRETCHES[-1].stop, 1)) < models.means[seed]).tolist():
        start = time.perf_counter()
        choice = agent.act()
        agent.update(choice, int(outcomes[choice.decision]))
        times.append(time.perf_counter() - start)
        choices.append(choice)
    return choices, times


def highs_seconds(models: FiniteClass, choices: list[Choice], setting: tuple[bool, int]) -> float:
    """Return the mean time of the solves after the first. Building the payoff is not charged."""
    peer, times = WarmHighs(*setting), []
    for choice in choices:
        payoff = models.gaps - choice.gamma * models.divergences(choice.reference)
        start = time.perf_counter()
        value = peer.solve(payoff)
        times.append(time.perf_counter() - start)
        assert abs(value - choice.dec) < 1e-5, "the two solved different games"
    return float(np.mean(times[1:]))


def main() -> None:
    """Print the table."""
    measure.speed_table("A whole round of E2D (act and update; Bernoulli, Hellinger), on average")
    for count, decisions, target in SIZES:
        models = FiniteClass.bernoulli(np.random.default_rng(0).random((count, decisions)))
        E2D(models).act()
        runs = [play(models, seed) for seed in range(RUNS)]
        for stretch in STRETCHES:
            ours = float(np.mean([times[stretch.start : stretch.stop] for _, times in runs]))
            games = [choices[stretch.start - 1 : stretch.stop] for choices, _ in runs]
            theirs = min(
                float(np.mean([highs_seconds(models, choices, setting) for choices in games]))
                for setting in HIGHS_SETTINGS
            )
            work = f"{count:,} x {decisions}, rounds {stretch.start + 1:,} to {stretch.stop:,}"
            measure.speed_row(work, ours, "warm highspy, the solve alone", theirs, target)


if __name__ == "__main__":
    main()
