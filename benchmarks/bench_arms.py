"""Regret on independent arms of unknown level and noise, against Thompson sampling that knows both.

No figure here is a time. Outcomes come in batches of 2% of the rounds so far, for every agent.
"""

from collections.abc import Callable, Iterator

import numpy as np

from benchmarks import measure
from benchmarks.bench_e2d import ratio
from decopt.core.arrays import Floats
from decopt.online import AdaCB, SquareCB, ThompsonSampling

RUNS = 40
KINDS = (SquareCB, AdaCB, ThompsonSampling)
#: How the means are drawn, the Gaussian noise or ``None`` for clicks, and the rounds.
PROBLEMS: dict[str, tuple[Callable[[np.random.Generator], Floats], float | None, int]] = {
    "Clicks of 1%, 1.2% and 1.5%": (lambda rng: np.array([0.01, 0.012, 0.015]), None, 50_000),
    "8 click rates from 0.5% to 1.5%": (lambda rng: rng.uniform(0.005, 0.015, 8), None, 50_000),
    "20 click rates from 10% to 60%": (lambda rng: rng.uniform(0.1, 0.6, 20), None, 5000),
    "10 standard normal means, noise 0.1": (lambda rng: rng.normal(size=10), 0.1, 1000),
    "10 standard normal means, noise 2": (lambda rng: rng.normal(size=10), 2.0, 5000),
}


def batches(rounds: int) -> Iterator[int]:
    """Yield the sizes of the batches."""
    done = 0
    while done < rounds:
        yield (size := min(1 + done // 50, rounds - done))
        done += size


def regret(kind: type | None, problem: str, seed: int) -> float:
    """Play one run, with an agent or else with Thompson sampling on the Beta or the true prior."""
    draw, noise, rounds = PROBLEMS[problem]
    means = draw(rng := np.random.default_rng(seed))
    arms = len(means)
    agent = kind and kind(arms, rng=seed)
    counts, sums = np.zeros((2, arms))
    for size in batches(rounds):
        if agent:
            played = rng.choice(arms, size, p=agent.act().p)
        elif noise:
            weights = counts + noise**2
            played = rng.normal(sums / weights, noise / weights**0.5, (size, arms)).argmax(axis=1)
        else:
            played = rng.beta(1 + sums, 1 + counts - sums, (size, arms)).argmax(axis=1)
        rewards = rng.normal(means[played], noise) if noise else rng.random(size) < means[played]
        counts += np.bincount(played, minlength=arms)
        sums += np.bincount(played, rewards, arms)
        if agent:
            agent.played -= 1  # The round that was drawn is one of those that are logged.
            agent.fit(played, rewards)
    return float(counts @ (means.max() - means))


def main() -> None:
    """Print the peer's regret, and each agent's as a multiple of it."""
    names = [kind.__name__ for kind in KINDS]
    measure.table(f"Regret over {RUNS} runs", "Arms", "Rounds", "Peer's regret", *names)
    for problem, (_, _, rounds) in PROBLEMS.items():
        peer, *ours = np.array(
            [[regret(kind, problem, seed) for seed in range(RUNS)] for kind in (None, *KINDS)]
        )
        cells = ["{:.2f} ± {:.2f}".format(*ratio(each, peer)) for each in ours]
        measure.row(problem, f"{rounds:,}", f"{peer.mean():.1f}", *cells)


if __name__ == "__main__":
    main()
