"""Objects of other libraries mean here what they mean there, or a message says why not."""

import gymnasium
import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from decopt import DecoptWarning, FiniteClass, InputError, TabularMDP
from decopt.models.continuous.graphs import read_graph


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
    with pytest.warns(DecoptWarning, match="1 of graph's 2 edges"):
        read_graph(graph, "p", False, None)


def test_dynamics_outside_the_table_draw_a_warning():
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    with pytest.warns(DecoptWarning, match="fickle_passenger"):
        TabularMDP.from_gymnasium(gymnasium.make(taxi, fickle_passenger=True), 2)
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 2 * r)
    with pytest.warns(DecoptWarning, match="TransformReward"):
        TabularMDP.from_gymnasium(doubled, 2)


def test_a_sparse_matrix_is_read_and_a_list_of_them_names_its_conversion():
    np.testing.assert_array_equal(FiniteClass(scipy.sparse.csr_array(np.eye(2))).means, np.eye(2))
    with pytest.raises(InputError, match=r"numpy.stack.*\(states, actions, next states\)"):
        TabularMDP([scipy.sparse.csr_matrix(np.eye(3))] * 2, np.zeros((3, 2)), [1, 0, 0], horizon=2)


def test_labels_in_two_orders_are_not_read_by_position():
    means = pd.DataFrame([[0, 1], [1, 0]], index=["x", "y"], columns=["a", "b"])
    for sigma in (pd.Series({"b": 1, "a": 2}), 1 + means[["b", "a"]], 1 + means.loc[["y", "x"]]):
        with pytest.raises(InputError, match="one order"):
            FiniteClass.gaussian(means, sigma)
    assert FiniteClass.gaussian(means, pd.Series({"a": 1, "b": 2})).scale == 2
    policies = pd.DataFrame([[0, 1]], columns=["young", "old"])
    with pytest.raises(InputError, match="one order"):
        FiniteClass.contextual(np.zeros((1, 2, 2)), pd.Series({"old": 0.9, "young": 0.1}), policies)
