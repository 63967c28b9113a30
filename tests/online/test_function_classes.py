"""LSVI-UCB and OLIVE, the agents that learn an MDP through a class of Q-functions."""

from itertools import product

import numpy as np
import pytest

from decopt import InputError, TabularMDP, families, online, structure
from decopt.online import LSVIUCB, OLIVE, simulate

LOCK = families.combination_lock(4, code=[1, 0, 1, 1])
LOCKS = [families.combination_lock(4, code=code).q_values for code in product((0, 1), repeat=4)]
ONE_HOT = np.eye(4).reshape(2, 2, 4)
AGENTS = {
    "lsvi": lambda: LSVIUCB(ONE_HOT, 4, rng=0),
    "olive": lambda: OLIVE(LOCKS, rng=0),
    "olive-v": lambda: OLIVE(LOCKS, kind="v", rng=0),
}


def play(agent, rounds, mdp=LOCK):
    played = []
    for seed in range(rounds):
        played.append((choice := agent.act()).policy.tolist())
        agent.update(choice, mdp.sample(choice.policy, rng=seed))
    return played


@pytest.mark.parametrize("name", AGENTS)
def test_it_opens_the_lock_and_keeps_it_open(name):
    regret = simulate(LOCK, {name: AGENTS[name]()}, 400, 1, rng=0, progress=False).regret[0]
    assert regret[-1] - regret[-100] <= 3


@pytest.mark.parametrize("name", AGENTS)
def test_a_saved_agent_plays_on_alike(name, tmp_path):
    play(agent := AGENTS[name](), 25)
    agent.save(tmp_path / "agent.json")
    assert play(online.load(tmp_path / "agent.json"), 40) == play(agent, 40)


@pytest.mark.parametrize("name", AGENTS)
def test_a_bad_episode_is_refused_and_a_short_one_is_taken(name):
    agent = AGENTS[name]()
    with pytest.raises(InputError, match="wider reward_range"):
        agent.fit([None], [([0], [0], [2.0])])
    agent.fit([None] * 2, [([0], [0], [0.0]), ([0, 1], [0], [0.0], False, True)])
    assert agent.updates == 2


@pytest.mark.parametrize("stationary", [False, True])
def test_lsvi_s_regression_finds_the_optimal_values(stationary):
    mdp = TabularMDP(np.eye(3)[[[0, 1], [0, 2], [2, 2]]], [[0.1, 0], [0, 0], [1, 0.5]], [1, 0, 0],
                     horizon=3, noise="fixed")  # fmt: skip
    agent = LSVIUCB(7 * np.eye(6).reshape(3, 2, 6), 3, stationary=stationary)
    episodes = [mdp.sample(np.repeat(plan, 3).reshape(3, 3)) for plan in product((0, 1), repeat=3)]
    agent.fit([None] * 8, episodes)
    assert agent._values(0.0)[mdp.reachable] == pytest.approx(mdp.q_values[mdp.reachable], abs=0.01)


@pytest.mark.parametrize("kind", ["v", "q"])
@pytest.mark.parametrize("seed", range(6))
def test_olive_with_exact_averages_stops_within_h_times_the_bellman_rank(kind, seed):
    mdp, guesses = LOCK, LOCKS
    if seed:
        mdp = families.random_low_rank(3, 4, 2, rank=2, rng=seed)
        shape = (40, *mdp.shape)
        rng = np.random.default_rng(seed)
        guesses = [*(mdp.q_values + rng.random(shape) * (rng.random(shape) < 0.1)), mdp.q_values]
    ranks = {each: structure.bellman_rank(mdp, guesses, kind=each) for each in "vq"}
    agent, leaders = OLIVE(guesses, kind=kind), set()
    agent._starts = mdp.initial
    agent.leader = agent._most_hopeful()
    while (failed := np.abs(ranks["q"].residuals[:, agent.leader].T) > 1e-12)[agent.leader].any():
        leaders.add(agent.leader)
        agent._eliminate(failed)
        if kind == "v":
            shown = np.abs(ranks["v"].residuals[:, agent.leader].T) > 1e-12
            agent._eliminate(shown & (np.arange(mdp.horizon) == agent._probed))
    assert 1 <= len(leaders) <= mdp.horizon * ranks[kind].value
    assert mdp.value(agent.act().policy) == pytest.approx(mdp.optimal_value)


def test_olive_keeps_the_truth_under_noise_and_says_when_it_is_missing():
    arms = TabularMDP([[[1], [1]]], [[0.2, 0.6]], [1], horizon=1)
    play(agent := OLIVE([[[[0.9, 0.6]]], [[[0.2, 0.6]]]]), 200, arms)
    assert (agent.surviving.tolist(), agent.tolerance) == ([False, True], 0)
    play(agent := OLIVE([[[[0.9, 0.6]]]]), 200, arms)
    assert "all were dropped" in str(agent)


def test_bad_shapes_are_refused():
    with pytest.raises(InputError, match="horizon is 3"):
        LSVIUCB([ONE_HOT] * 2, 3)
    with pytest.raises(InputError, match="q_functions"):
        OLIVE(LOCK.q_values)
