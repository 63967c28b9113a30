"""Objects of other libraries mean here what they mean there, or a message says why not."""

import random

import gymnasium
import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

from decopt import FiniteClass, InputError, TabularMDP
from decopt.classes.linear.inputs import read_graph

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))


def test_parallel_edges_reveal_independently():
    graph = networkx.MultiDiGraph([(0, 1, {"weight": 0.5}), (0, 1, {"weight": 0.5})])
    assert read_graph(graph, "weight", False, None)[0].tolist() == [[0, 0.75], [0, 0]]
    graph.add_edge(0, 1, weight=2)
    with pytest.raises(InputError, match="is 2"):
        read_graph(graph, "weight", False, None)


def test_a_weight_that_edges_lack_is_not_taken_as_one():
    graph = networkx.DiGraph([(0, 1, {"p": 0.5})])
    with pytest.raises(InputError, match=r'"chance", which no edge.*"p"'):
        read_graph(graph, "chance", False, None)
    graph.add_edge(1, 0)
    with pytest.raises(InputError, match=r"1 of graph's 2 edges.*\(1, 0\)"):
        read_graph(graph, "p", False, None)
    with pytest.raises(InputError, match=r'"weight", which no edge.*"p"'):
        read_graph(graph, "weight", False, None)
    assert read_graph(graph, None, False, None)[0].tolist() == [[0, 1], [1, 0]]


def test_a_graphs_nodes_are_matched_with_the_names_that_spell_them():
    graph = networkx.DiGraph([(1, 0)])
    assert read_graph(graph, "weight", False, [0, 1])[0].tolist() == [[0, 0], [1, 0]]
    with pytest.raises(InputError, match="cannot be matched"):
        read_graph(graph, "weight", False, ["a", "b"])


def test_wrappers_of_the_reward_are_applied_in_order():
    cliff, scale = gymnasium.make("CliffWalking-v1"), 3
    env = wrappers.TransformReward(cliff, lambda reward: scale * reward + 1)
    env = wrappers.RecordEpisodeStatistics(wrappers.ClipReward(env, -1.5, 0))
    assert TabularMDP.from_gymnasium(env, 20).optimal_value == 13 * -1.5


class RecordBonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 1


class Stormy(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (RecordBonus, "RecordBonus"),
        (wrappers.NormalizeReward, "NormalizeReward"),
        (wrappers.Autoreset, "Autoreset"),
        (wrappers.FlattenObservation, "FlattenObservation"),
        (lambda env: wrappers.TransformAction(env, lambda a: 3 - a, None), "TransformAction"),
        (lambda env: wrappers.TransformReward(env, lambda r: r + env.unwrapped.s), "depend on"),
        (lambda env: wrappers.TransformReward(env, lambda r: r + random.random()), "depend on"),
        (lambda env: wrappers.TimeLimit(env, 5), "after 5 steps"),
        (lambda _: Stormy(), "Stormy.step"),
        (lambda _: gymnasium.make(TAXI, fickle_passenger=True), "fickle_passenger"),
    ],
)
def test_dynamics_outside_the_table_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        TabularMDP.from_gymnasium(change(gymnasium.make("FrozenLake-v1")), 6)


def test_an_mdp_aligns_labelled_input():
    stay_or_move = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    rewards = pd.DataFrame([[0.1, 0], [1, 0]], index=["hall", "den"], columns=[2, 1])
    start = pd.Series({"den": 0, "hall": 1})
    names = {"state_names": rewards.index, "action_names": rewards.columns}
    for table, given in ((rewards, {}), (rewards.iloc[::-1, ::-1], names)):
        mdp = TabularMDP(stay_or_move, table, start, horizon=3, **given)
        assert mdp.value({"den": 2, "hall": 1}) == mdp.value(mdp.optimal_policy) == 2
    with pytest.raises(InputError, match="ambiguous"):
        TabularMDP(stay_or_move, rewards, start, horizon=3, action_names=[1, 2]).value([1, 1])


def test_a_sparse_matrix_is_read_and_a_list_of_them_names_its_conversion():
    np.testing.assert_array_equal(FiniteClass(scipy.sparse.csr_array(np.eye(2))).means, np.eye(2))
    with pytest.raises(InputError, match=r"numpy.stack.*\(states, actions, next states\)"):
        TabularMDP([scipy.sparse.csr_matrix(np.eye(3))] * 2, np.zeros((3, 2)), [1, 0, 0], horizon=2)


def test_labels_in_two_orders_are_not_read_by_position():
    means = pd.DataFrame([[0, 1], [1, 0]], index=["x", "y"], columns=["a", "b"])
    sigma = pd.DataFrame([[1, 2], [3, 4]], index=means.index, columns=means.columns)
    for given, plain in [
        (sigma.loc["x", ["b", "a"]], [1, 2]),
        (sigma[["b", "a"]], [[1, 2], [3, 4]]),
        (sigma.loc[["y", "x"]], [[1, 2], [3, 4]]),
    ]:
        found, expected = (FiniteClass.gaussian(means, each) for each in (given, plain))
        assert (found.divergences(0, "kl") == expected.divergences(0, "kl")).all()
    policies = pd.DataFrame([[0, 1]], columns=["young", "old"])
    shares = pd.Series({"old": 0.9, "young": 0.1})
    models = FiniteClass.contextual([[[1, 0], [1, 0]]], shares, policies)
    assert models.means[0, 0] == pytest.approx(0.1)
