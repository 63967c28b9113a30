"""Regret of TabularE2D's default beside posterior sampling. No figure here is a time.

The default was tuned on the first two MDPs, a longer river, three other random MDPs and a bandit.
"""

import numpy as np

from benchmarks import measure
from decopt import TabularMDP, families
from decopt.online import PosteriorSampling, TabularE2D, simulate

EPISODES = 1000


def random_mdp(rng: np.random.Generator) -> TabularMDP:
    """Draw a stationary MDP of 6 states and 3 actions, with few likely next states."""
    transitions = rng.dirichlet(np.full(6, 0.3), (6, 3))
    return TabularMDP(transitions, rng.random((6, 3)) ** 2, np.eye(6)[0], horizon=8)


def main() -> None:
    """Print each agent's mean regret, with its standard error."""
    columns = ("MDP", "Runs", "TabularE2D", "PosteriorSampling", "Ratio")
    measure.table(f"Regret after {EPISODES:,} episodes", *columns)
    lake, cliff = (
        TabularMDP.from_gymnasium(name, horizon)
        for name, horizon in (("FrozenLake-v1", 30), ("CliffWalking-v1", 16))
    )
    for name, mdp, truth, stationary, runs in (
        ("RiverSwim, 20 steps", families.river_swim(), None, True, 10),
        ("FrozenLake, 30 steps", lake, None, True, 8),
        ("Random, a new one each run", random_mdp(np.random.default_rng(0)), random_mdp, True, 20),
        ("CliffWalking, 16 steps", cliff, None, True, 3),
        ("Lock of 8 steps and 3 actions", families.combination_lock(8, 3, rng=0), None, False, 4),
        ("RiverSwim, counts by step", families.river_swim(), None, False, 4),
    ):
        kinds = TabularE2D, PosteriorSampling
        agents = {kind.__name__: kind(mdp, stationary=stationary) for kind in kinds}
        result = simulate(mdp, agents, EPISODES, runs, truth=truth, rng=1)
        means, errors = result.regret[:, -1], result.standard_error[:, -1]
        cells = (f"{mean:,.0f} ± {error:.0f}" for mean, error in zip(means, errors, strict=True))
        measure.row(name, runs, *cells, f"{means[0] / means[1]:.2f}")
