"""Regret with default settings, against the baselines and against Vowpal Wabbit.

No figure here is a time, so none depends on the machine. The defaults were tuned on other seeds.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import vowpalwabbit
from sklearn.datasets import load_digits

from benchmarks import measure
from decopt import FiniteClass
from decopt.arrays import Floats
from decopt.online import (
    E2D,
    UCB,
    GradientDescent,
    LeastSquares,
    SquareCB,
    ThompsonSampling,
    simulate,
)

ROUNDS = 2000
AGENTS = {"E2D": E2D, "Thompson": ThompsonSampling, "UCB": UCB}

PIXELS, LABELS = load_digits(return_X_y=True)
#: Each learner's settings are chosen on two orders of the images, and judged on the others.
TUNING_ORDERS, ORDERS = (100, 101), range(8)


def classes() -> list[tuple[str, list[Floats], int, dict[str, float]]]:
    """List each kind of class, its tables of Bernoulli means, the runs on each, and the targets."""
    bits = (np.arange(32)[:, None] >> np.arange(5)) & 1
    coded = np.hstack([0.5 + 0.1 * np.eye(32), np.where(bits, 0.4, 0.05)])
    sparse = list(np.random.default_rng(0).random((20, 100, 10)))
    crowded = list(np.random.default_rng(1).random((10, 300, 5)))
    return [
        ("Ten needles of gap 0.1", [0.5 + 0.1 * np.eye(10)], 200, {"Thompson": 1.15}),
        ("Twenty random classes, 100 x 10", sparse, 10, {"Thompson": 1.15}),
        ("32 needles and five code arms", [coded], 200, {"Thompson": 0.25, "UCB": 0.25}),
        ("Ten crowded random classes, 300 x 5", crowded, 3, {"Thompson": 1.15}),
    ]


def mean_and_error(totals: Floats) -> str:
    """Write a mean with its standard error."""
    return f"{totals.mean():.1f} ± {totals.std(ddof=1) / len(totals) ** 0.5:.1f}"


def ratio(ours: Floats, theirs: Floats, target: float | None) -> str:
    """Write the ratio of two means over paired runs, with its standard error and its target."""
    value = ours.mean() / theirs.mean()
    error = (ours - value * theirs).std(ddof=1) / len(ours) ** 0.5 / theirs.mean()
    goal = "" if target is None else f" ({measure.verdict(f'target {target:g}', value <= target)})"
    return f"{value:.2f} ± {error:.2f}{goal}"


def bandits() -> None:
    """Compare E2D with Thompson sampling, which has the true prior, and with UCB."""
    title = f"Regret after {ROUNDS:,} rounds, with its standard error"
    measure.table(title, "Class", "Runs", *AGENTS, "E2D / Thompson", "E2D / UCB")
    for name, tables, runs, targets in classes():
        parts = [
            simulate(FiniteClass.bernoulli(means), AGENTS, ROUNDS, runs, rng=seed)
            for seed, means in enumerate(tables)
        ]
        totals = dict(zip(AGENTS, np.hstack([part.totals for part in parts]), strict=True))
        ratios = [ratio(totals["E2D"], totals[it], targets.get(it)) for it in ("Thompson", "UCB")]
        measure.row(name, runs * len(tables), *map(mean_and_error, totals.values()), *ratios)


def ours(kind: type) -> Callable[..., int]:
    """Return a function that counts SquareCB's mistakes in one pass over the images."""

    def mistakes(order: int, gamma_scale: float | None, **options: float) -> int:
        gamma = None if gamma_scale is None else lambda t: gamma_scale * t**0.5
        estimator = kind(10, **options)
        agent = SquareCB(10, rounds=len(LABELS), gamma=gamma, estimator=estimator, rng=order + 1000)
        total = 0
        for image in np.random.default_rng(order).permutation(len(LABELS)):
            choice = agent.act(PIXELS[image] / 16)
            wrong = int(choice.decision != LABELS[image])
            agent.update(choice, 1 - wrong)
            total += wrong
        return total

    return mistakes


def theirs(order: int, gamma_scale: float, learning_rate: float, right_cost: int) -> int:
    """Count the mistakes of Vowpal Wabbit, which also has one linear regression for each digit."""
    options = f"--gamma_scale {gamma_scale} --gamma_exponent 0.5 -l {learning_rate} -b 14"
    learner = vowpalwabbit.Workspace(f"--cb_explore 10 --squarecb {options} --quiet")
    rng, total = np.random.default_rng(order + 1000), 0
    for image in np.random.default_rng(order).permutation(len(LABELS)):
        p = np.array(learner.predict(LINES[image]))
        action = rng.choice(10, p=p / p.sum())
        wrong = int(action != LABELS[image])
        learner.learn(f"{action + 1}:{right_cost + wrong}:{p[action]} {LINES[image]}")
        total += wrong
    learner.finish()
    return total


LINES = [
    "| " + " ".join(f"p{at}:{value / 16}" for at, value in enumerate(image) if value)
    for image in PIXELS
]


def tuned(mistakes: Callable[..., int], **grid: tuple[Any, ...]) -> tuple[str, Floats]:
    """Return the best settings on the grid, and their mistakes on fresh orders."""
    settings = [dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values())]
    best = min(settings, key=lambda it: sum(mistakes(order, **it) for order in TUNING_ORDERS))
    chosen = ", ".join(f"{name} {value}" for name, value in best.items() if value is not None)
    return chosen or "defaults", np.array([mistakes(order, **best) for order in ORDERS])


def digits() -> None:
    """Compare on scikit-learn's digits, where naming an image's digit pays 1."""
    title = f"Regret on {len(LABELS):,} digits, over {len(ORDERS)} orders; gamma is scale x root(t)"
    measure.table(title, "Learner", "Settings", "Mistakes", "Against Vowpal Wabbit")
    setting, peer = tuned(
        theirs,
        gamma_scale=(10, 30, 100, 300),
        learning_rate=(0.5, 1, 2, 4, 8),
        right_cost=(-1, 0),
    )
    measure.row(f"Vowpal Wabbit {vowpalwabbit.__version__}", setting, mean_and_error(peer), "")
    scales = (1, 3, 10, 30)
    for name, kind, grid, target in [
        ("least squares", LeastSquares, {"gamma_scale": scales}, 1.1),
        ("least squares", LeastSquares, {"gamma_scale": (None,)}, None),
        ("gradient descent", GradientDescent, {"gamma_scale": scales, "step": (1.0, 3.0)}, 1.1),
    ]:
        setting, totals = tuned(ours(kind), **grid)
        measure.row(
            f"SquareCB, {name}", setting, mean_and_error(totals), ratio(totals, peer, target)
        )


def main() -> None:
    """Print both tables."""
    bandits()
    digits()


if __name__ == "__main__":
    main()
