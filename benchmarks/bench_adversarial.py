"""Regret of ExO against an adversary, beside Exp3, Exp4 and E2D. No figure here is a time."""

import itertools
import math

import numpy as np

from benchmarks import measure
from decopt import FiniteClass, families
from decopt.core.arrays import Floats
from decopt.online import E2D, ExO, Exp3, Exp4, Simulation, simulate

ROUNDS, RUNS = 1000, 12


def all_rewards(*shape: int) -> Floats:
    """List every table of zeros and ones of a shape."""
    return np.reshape([*itertools.product((0.0, 1.0), repeat=math.prod(shape))], (-1, *shape))


def cells(result: Simulation) -> list[str]:
    """Write each agent's final regret, with its standard error."""
    ends = zip(result.regret[:, -1], result.standard_error[:, -1], strict=True)
    return [f"{mean:.0f} ± {error:.0f}" for mean, error in ends]


def sequences(best: Floats, decoy: Floats) -> dict[str, list[Floats]]:
    """Make sequences of means from the tables that mark the best decision and another."""
    early = ROUNDS // 4
    return {
        "fair coins": [0.5 + 0.12 * best] * ROUNDS,
        "rare rewards": [0.1 + 0.12 * best] * ROUNDS,
        "a decoy leads at first": [0.2 + 0.6 * decoy] * early
        + [0.2 + 0.5 * best] * (ROUNDS - early),
    }


def bandits() -> None:
    """Compare on five arms, and on all 16 policies from four contexts to two actions."""
    measure.table(f"Regret after {ROUNDS:,} rounds", "Class", "Sequence", "ExO", "Exp3 or Exp4")
    policies = all_rewards(4).astype(int)
    contextual = FiniteClass.contextual(all_rewards(4, 2), [0.25] * 4, policies, noise="bernoulli")
    for name, models, peer, marks, runs in (
        ("5 arms", FiniteClass.bernoulli(all_rewards(5)), Exp3, np.eye(5)[:2], 2 * RUNS),
        ("16 policies", contextual, Exp4, np.eye(2)[policies[[5, 10]]], RUNS // 3),
    ):
        for title, truths in sequences(*marks).items():
            agents = {"ExO": ExO, "peer": peer}
            result = simulate(models, agents, ROUNDS, runs, truths=truths, rng=1)
            measure.row(name, title, *cells(result))


def against_e2d() -> None:
    """Alternate two members. E2D settles on the one that fits its plays, whose best arm loses."""
    models = FiniteClass.bernoulli([[0.9, 0.1], [0.45, 0.55]])
    measure.table("Two models that take turns", "Rounds", "ExO", "E2D")
    for rounds in (ROUNDS, 4 * ROUNDS):
        truths = ([1] * 2 + [0]) * (rounds // 3) + [1]
        result = simulate(models, {"ExO": ExO, "E2D": E2D}, rounds, 4, truths=truths, rng=1)
        measure.row(f"{rounds:,}", *cells(result))


def games() -> None:
    """Play each game at a gap that shrinks as its hardest one does, and fit the power of T."""
    lengths = np.array([250, 1000, 4000])
    columns = (f"Regret at {rounds:,}" for rounds in lengths)
    measure.table("Partial monitoring", "Game", *columns, "Power of T", "Its certificate's")
    for name, game, power in (
        ("Apple tasting", families.apple_tasting(), 1 / 2),
        ("Label-efficient", families.label_efficient(), 1 / 3),
    ):
        regrets, bounds = [], []
        for rounds in lengths.tolist():
            gap = rounds**-power
            truth, totals = game.at([0.5 + gap, 0.5 - gap]), []
            for seed in range(RUNS // 2):
                agent, rng = ExO(game, rounds=rounds, rng=seed), np.random.default_rng(100 + seed)
                world, total = game.environment(truth, 1.0, rng), 0.0
                for _ in range(rounds):
                    choice = agent.act()
                    agent.update(choice, world.play(choice.decision, None, rng)[0])
                    total += choice.p @ world.gaps
                totals.append((total, agent.certificate().bound))
            regret, bound = np.mean(totals, axis=0)
            regrets.append(regret)
            bounds.append(bound)
        powers = np.polyfit(np.log(lengths), np.log([regrets, bounds]).T, 1)[0]
        measure.row(name, *(f"{x:.0f}" for x in regrets), *(f"{x:.2f}" for x in powers))


def main() -> None:
    """Print every table."""
    bandits()
    against_e2d()
    games()
