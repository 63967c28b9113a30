"""The recursion over tallies beside a vectorised numpy version, and the brackets that it closes."""

import time
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit
from scipy.stats import binom

import decopt
from benchmarks import measure
from decopt.core.deadline import Deadline
from decopt.core.experiment import PLAIN
from decopt.risk.tally import counts
from decopt.risk.tally.space import MAX_STATES, Space

#: Five scenarios' chances of toxicity at five doses. The right dose is the one nearest 0.25.
TOXICITY = np.array(
    [
        [0.25, 0.40, 0.52, 0.62, 0.70],
        [0.12, 0.25, 0.40, 0.52, 0.62],
        [0.05, 0.12, 0.25, 0.40, 0.52],
        [0.03, 0.06, 0.12, 0.25, 0.40],
        [0.01, 0.03, 0.06, 0.12, 0.25],
    ]
)
TRIAL = decopt.FiniteClass(TOXICITY, noise="bernoulli", rewards=-abs(TOXICITY - 0.25))
RULES = {"cohort": 3, "allowed": decopt.no_skipping}
ARMS = decopt.FiniteClass.bernoulli(np.random.default_rng(0).random((16, 2)))


def logistic_box() -> decopt.ParametricClass:
    """Return four doses under every logistic curve of a box, with the target 0.3."""

    def toxicity(theta):
        return expit(theta[0] + theta[1] * np.linspace(-1, 1, 4))

    bounds = {"a": (-2.5, 0.5), "b": (0.5, 2)}
    return decopt.ParametricClass(
        toxicity, bounds, noise="bernoulli", rewards=lambda theta: -abs(toxicity(theta) - 0.3)
    )


def in_numpy(rounds: int) -> float:
    """Run the same recursion on two arms, with one array for each split of the pulls."""
    values, moves = [], []
    for first in range(rounds + 1):
        pulls = first, rounds - first
        left, right = (
            binom.pmf(np.arange(n + 1)[:, None], n, q)
            for n, q in zip(pulls, ARMS.means.T, strict=True)
        )
        values.append((left * (ARMS.gaps @ pulls) / len(ARMS.means)) @ right.T)
    for total in reversed(range(rounds)):
        later, values = values, []
        for first in range(total + 1):
            wins = np.arange(1, first + 2)[:, None] / (first + 1)
            one = wins * later[first + 1][1:] + wins[::-1] * later[first + 1][:-1]
            wins = np.arange(1, total - first + 2) / (total - first + 1)
            two = wins * later[first][:, 1:] + wins[::-1] * later[first][:, :-1]
            moves.append(two < one)
            values.append(np.minimum(one, two))
    return float(values[0].item())


def compiled(rounds: int) -> tuple[float, int]:
    """Return the same value, and the number of states."""
    space = Space(np.ones((2, 2), bool), rounds, PLAIN, MAX_STATES, rounds, Deadline())
    chances = ARMS.distributions.outcome_probabilities()
    return space.best(chances, ARMS.gaps / len(chances))[0], space.states


def main() -> None:
    """Print the tables."""
    columns = "T", "States", "States a second", "numpy's", "Ratio", "Peak bytes a state"
    measure.table("The Bayes regret of two arms under 16 models", *columns)
    for rounds in (50, 150, 300):
        value, states = compiled(rounds)
        start = time.perf_counter()
        assert np.isclose(in_numpy(rounds), value)
        theirs = time.perf_counter() - start
        ours = measure.seconds(partial(compiled, rounds), warm_up=False)
        size = measure.peak_bytes(partial(compiled, rounds)) / states
        speeds = (f"{states / each:.2g}" for each in (ours, theirs))
        measure.row(rounds, f"{states:,}", *speeds, f"{theirs / ours:.1f}x", f"{size:.2f}")

    levels, box = np.sin(np.linspace(0, np.pi / 2, 91)) ** 2, logistic_box()
    square = decopt.ParametricClass(lambda theta: theta, [(0, 1)] * 2, noise="bernoulli")
    grid = decopt.FiniteClass.bernoulli([*product(levels, repeat=2)])
    problems = {
        **{
            f"Five doses, T = 30, {loss}": partial(
                decopt.minimax_risk, TRIAL, 30, loss=loss, **RULES
            )
            for loss in ("error", "simple", "regret")
        },
        "Two arms on a 91 x 91 grid, T = 50": partial(decopt.minimax_risk, grid, 50),
        "Two arms on all of [0, 1]^2, T = 50": partial(decopt.minimax_risk, square, 50),
        **{
            f"A logistic box, T = 24, {loss}": partial(
                decopt.minimax_risk, box, 24, loss=loss, **RULES
            )
            for loss in ("simple", "regret")
        },
    }
    columns = "Problem", "Lower", "Upper", "Ratio", "Time", "One core", "verify"
    measure.table("Brackets; the doses come in threes, with no skipping", *columns)
    cores = counts.cores
    decopt.minimax_risk(TRIAL, 9, **RULES)
    for name, solve in problems.items():
        start = time.perf_counter()
        result = solve()
        times = [time.perf_counter() - start]
        counts.cores = lambda: 1
        times.append(measure.seconds(solve, budget=0, warm_up=False))
        counts.cores = cores
        times.append(measure.seconds(partial(decopt.verify, result), budget=0, warm_up=False))
        ends = (f"{end:.4g}" for end in (result.lower, result.upper, result.upper / result.lower))
        measure.row(name, *ends, *map(measure.duration, times))
