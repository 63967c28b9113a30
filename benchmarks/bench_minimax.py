"""The width of ``minimax_regret``'s bracket, and the staged bound on families of known rate.

``python -m benchmarks.bench_minimax [PART ...] [--seconds S]`` runs some of the parts ``few``,
``many``, ``long``, ``whole`` and ``rates``, with that time limit. At 60 seconds the first two take
six minutes each at most.
"""

import argparse
import math
import time
from itertools import combinations, product

import numpy as np

import decopt
from benchmarks import measure
from benchmarks.bench_e2d import tables
from decopt import FiniteClass
from decopt.classes.base import ModelClass

ROUNDS = 1000
#: The Bernoulli means of the README's class, and of classes of 8 to 1,024 models.
CLASSES = {name: means for name, means, _ in tables()}
TRIAL = CLASSES.pop("Four scenarios")


def brackets(cases: list[tuple[str, np.ndarray, float | None]], seconds: float) -> None:
    """Print each bracket beside that of one change of measure and E2D's bound."""
    columns = "Class", "Size", "Lower", "Upper", "Ratio", "Methods", "Time", "One reference to E2D"
    measure.table(f"Minimax regret, T = {ROUNDS:,}, time_limit = {seconds:g}", *columns)
    for name, means, delta in cases:
        models, start = FiniteClass.bernoulli(means), time.perf_counter()
        found = decopt.minimax_regret(
            models, ROUNDS, delta=delta, time_limit=seconds, rng=0, ratio=1.02
        )
        taken = measure.duration(time.perf_counter() - start)
        simple = (
            decopt.regret_lower_bound(models, ROUNDS, method="change-of-measure"),
            decopt.regret_upper_bound(models, ROUNDS),
        )
        measure.row(
            name + (f", delta = {delta}" if delta else ""),
            "{:,} x {}".format(*means.shape),
            *(f"{number:.4g}" for number in (found.lower, found.upper, found.upper / found.lower)),
            f"{found.lower_method}, {found.upper_method}",
            taken,
            " to ".join(f"{bound.value:.3g}" for bound in simple),
        )


def few(seconds: float) -> None:
    """The README's class with all its parts, and the classes of up to 30 models."""
    parts = [rows for size in (2, 3, 4) for rows in combinations(range(4), size)]
    cases = [(f"Trial, rows {', '.join(map(str, rows))}", TRIAL[[*rows]], None) for rows in parts]
    conflicting = [case for case in cases if len({*case[1].argmax(axis=1)}) > 1]
    small = [(name, means, 0.01) for name, means in CLASSES.items() if len(means) <= 30]
    brackets([*conflicting, *small], seconds)


def many(seconds: float) -> None:
    """The classes of more than 30 models."""
    classes = CLASSES.items()
    brackets([(name, means, 0.01) for name, means in classes if len(means) > 30], seconds)


def ratios(title: str, cases: dict[str, ModelClass], rounds: int, seconds: float) -> None:
    """Print each simulated bracket beside the upper end that formulas prove."""
    columns = "Class", "Lower", "Upper", "Ratio", "Method", "Proved upper"
    measure.table(f"{title}, T = {rounds:,}, time_limit = {seconds:g}", *columns)
    for name, models in cases.items():
        found = decopt.minimax_regret(models, rounds, delta=0.01, time_limit=seconds, rng=0)
        proved = decopt.minimax_regret(models, rounds, method=["elimination", "index", "split"])
        ends = (f"{end:.4g}" for end in (found.lower, found.upper, found.upper / found.lower))
        measure.row(name, *ends, found.upper_method, f"{proved.upper:.4g}")


def long(seconds: float) -> None:
    """The classes of up to 45 models, over ten million rounds."""
    tables = {"Trial": TRIAL} | {name: means for name, means in CLASSES.items() if len(means) <= 45}
    ratios(
        "Long runs",
        {name: FiniteClass.bernoulli(it) for name, it in tables.items()},
        10**7,
        seconds,
    )


def whole(seconds: float) -> None:
    """Infinite classes, on all of which the upper end holds."""
    angles = np.arange(8) * np.pi / 4
    cases = {
        "Two arms in [0, 1]": decopt.ParametricClass(
            lambda theta: theta, [(0, 1)] * 2, noise="bernoulli"
        ),
        "A ball in the plane, 8 arms": decopt.LinearClass(
            np.c_[np.cos(angles), np.sin(angles)], radius=1.0
        ),
        "Apple tasting": decopt.PartialMonitoring([[0, 1], [1, 0]], [[0, 0], [0, 1]]),
    }
    ratios("Infinite classes", cases, ROUNDS, seconds)


def rates(seconds: float) -> None:
    """The staged bound, which has no clock, over each family's known rate."""
    needles = 0.5 + 0.03 * np.eye(8)
    cases = [
        ("8 needles of gap 0.03", FiniteClass.bernoulli(needles), 2000, 1.0),
        ("With a useless arm", FiniteClass.bernoulli(np.c_[needles, np.zeros(8)]), 2000, 1.0),
        ("64 noiseless needles", FiniteClass.bernoulli(np.eye(64)), 1000, 1.0),
    ]
    for d in range(1, 6):
        arms = np.array(list(product([-1.0, 1.0], repeat=d)))
        models = FiniteClass.gaussian(arms @ arms.T * 0.007)
        cases.append((f"Hypercube, d = {d}, over d sqrt(T)", models, 10**4, 100.0 * d))
    for rounds in (10**4, 10**6):
        prices, slopes = np.linspace(0.5, 1.5, 41), np.array([[0.5], [0.5 + 1.5 * rounds**-0.25]])
        demand = 0.5 + slopes - slopes * prices
        models = FiniteClass(demand, noise="bernoulli", rewards=demand * prices)
        cases.append(("Two demand curves, over sqrt(T)", models, rounds, math.sqrt(rounds)))
    for rounds in (10**4, 10**6):
        models = decopt.families.tree(2, 2, 3, gamma=23 / (0.6 * math.sqrt(24 / rounds))).models
        cases.append(
            ("Tree of 24 triples, over sqrt(24 T)", models, rounds, math.sqrt(24 * rounds))
        )
    measure.table("Lower bounds", "Family", "T", "Staged", "Time", "One reference")
    for name, models, rounds, unit in cases:
        start = time.perf_counter()
        staged = decopt.regret_lower_bound(models, rounds, method="staged").value / unit
        taken = measure.duration(time.perf_counter() - start)
        simple = decopt.regret_lower_bound(models, rounds, method="change-of-measure").value / unit
        measure.row(name, f"{rounds:,}", f"{staged:.4g}", taken, f"{simple:.3g}")


def hard(seconds: float) -> None:
    """Time the search for hard members of infinite classes, with no clock and with one."""
    points, angles = np.linspace(0, 1, 101), np.arange(8) * np.pi / 4
    arms = decopt.ParametricClass(lambda theta: theta, [(0, 1), (0, 1)], noise="bernoulli")
    quadratic = decopt.ParametricClass(
        lambda theta: theta[2] - theta[1] * (points - theta[0]) ** 2,
        [(0, 1), (0.5, 2), (0, 1)],
        noise="gaussian",
    )
    ball = decopt.LinearClass(np.column_stack([np.cos(angles), np.sin(angles)]), radius=1)
    cases = [
        ("Two Bernoulli arms", arms, 100),
        ("Quadratic bandit", quadratic, 10**5),
        ("Quadratic bandit", quadratic, 10**6),
        ("Linear ball in the plane", ball, ROUNDS),
        ("Apple tasting", decopt.families.apple_tasting(), ROUNDS),
    ]
    measure.table("Lower bounds over sqrt(T)", "Class", "T", "No clock", "Time", f"{seconds:g} s")
    for name, models, rounds in cases:
        start = time.perf_counter()
        quick = decopt.regret_lower_bound(models, rounds).value / math.sqrt(rounds)
        taken = measure.duration(time.perf_counter() - start)
        long = decopt.regret_lower_bound(models, rounds, time_limit=seconds).value
        measure.row(name, f"{rounds:,}", f"{quick:.4g}", taken, f"{long / math.sqrt(rounds):.4g}")


PARTS = {"hard": hard, "few": few, "many": many, "long": long, "whole": whole, "rates": rates}


def main(parts: tuple[str, ...] = tuple(PARTS), seconds: float = 10.0) -> None:
    """Print the tables."""
    for part in parts:
        PARTS[part](seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=10.0)
    options = parser.parse_args()
    main(tuple(options.parts or PARTS), options.seconds)
