"""Regret of TabularE2D's default beside posterior sampling, LSVI-UCB, OLIVE and E2D.

The default was tuned on the first two MDPs, a longer river, three other random MDPs and a bandit.
"""

from itertools import product

import numpy as np

from benchmarks import measure
from decopt import MDPClass, TabularMDP, families
from decopt.online import E2D, LSVIUCB, OLIVE, PosteriorSampling, Simulation, TabularE2D, simulate

EPISODES = 1000


def random_mdp(rng: np.random.Generator) -> TabularMDP:
    """Draw a stationary MDP of 6 states and 3 actions, with few likely next states."""
    transitions = rng.dirichlet(np.full(6, 0.3), (6, 3))
    return TabularMDP(transitions, rng.random((6, 3)) ** 2, np.eye(6)[0], horizon=8)


def low_rank(rng: np.random.Generator) -> tuple[MDPClass, np.ndarray]:
    """Draw 20 MDPs of 4 steps, 20 states and 4 actions that are linear in the same 3 features."""
    features, mdps = rng.dirichlet(np.full(3, 0.3), (20, 4)), []
    for _ in range(20):
        factors, paid = rng.dirichlet(np.full(20, 0.3), (4, 1, 3)), rng.random((4, 3))
        rewards = np.einsum("sad,hd->hsa", features, paid)
        mdps.append(TabularMDP(features @ factors, rewards, np.full(20, 1 / 20)))
    return MDPClass(mdps, policies=[mdp.optimal_policy for mdp in mdps]), features


def locks(horizon: int) -> tuple[MDPClass, np.ndarray]:
    """List every lock of two actions, with a feature for each state and action."""
    codes = product((0, 1), repeat=horizon)
    mdps = [families.combination_lock(horizon, code=code) for code in codes]
    return MDPClass(mdps, policies=[mdp.optimal_policy for mdp in mdps]), np.eye(4).reshape(2, 2, 4)


def with_structure(runs: int = 4) -> None:
    """Give E2D the class, OLIVE its Q-functions, LSVI-UCB its features, and TabularE2D its size."""
    names = ("E2D", "OLIVE", "OLIVE, V-type", "LSVIUCB", "TabularE2D")
    measure.table(f"Regret after {EPISODES:,} episodes, over {runs} runs", "Class", *names)
    for name, (models, features) in (
        ("20 MDPs of rank 3", low_rank(np.random.default_rng(0))),
        ("64 locks of 6 steps", locks(6)),
    ):
        q_functions = [mdp.q_values for mdp in models.mdps]
        agents = (
            E2D(models),
            OLIVE(q_functions),
            OLIVE(q_functions, kind="v"),
            LSVIUCB(features, models.shape[0]),
            TabularE2D(models),
        )
        result = simulate(models, dict(zip(names, agents, strict=True)), EPISODES, runs, rng=1)
        measure.row(name, *regrets(result))


def regrets(result: Simulation) -> list[str]:
    """Write each agent's mean regret at the end, with its standard error."""
    ends = zip(result.regret[:, -1], result.standard_error[:, -1], strict=True)
    return [f"{mean:,.0f} ± {error:.0f}" for mean, error in ends]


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
        ours, theirs = result.regret[:, -1]
        measure.row(name, runs, *regrets(result), f"{ours / theirs:.2f}")
    with_structure()
