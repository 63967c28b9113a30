"""Linear classes, feedback graphs and partial monitoring."""

import math
import pickle

import networkx as nx
import numpy as np
import pytest

from decopt import InputError, LinearClass
from decopt.online import E2D, LeastSquares, ThompsonSampling, simulate

ARMS = np.random.default_rng(0).normal(size=(6, 2))
THETA = np.array([1.0, -0.5])
# The first decision pays nothing and observes everything; the last observes nothing.
MONITOR = LinearClass([[0, 0], [1, 0], [0, 1]], observations=[np.eye(2), [1, 1], []])


@pytest.mark.parametrize("models", [LinearClass(ARMS), MONITOR], ids=["bandit", "monitoring"])
def test_the_pathwise_inequality_holds(models):
    agent, rng = E2D(models, rounds=30, rng=0), np.random.default_rng(1)
    means = models.features @ THETA
    for _ in range(30):
        choice = agent.act()
        error = THETA - np.linalg.lstsq(models.features, choice.reference)[0]
        distances = np.array([np.sum((rows @ error) ** 2) for rows in models.observations])
        assert choice.p @ (means.max() - means - choice.gamma * distances) <= choice.dec
        readings = models.observations[choice.decision] @ THETA
        readings = readings + 0.1 * rng.normal(size=len(readings))
        agent.update(choice, readings[0] if len(readings) == 1 else readings)
    assert choice.p.argmax() == means.argmax()
    assert pickle.loads(pickle.dumps(agent)).act().p.tolist() == agent.act().p.tolist()


def test_a_graph_outcome_is_a_dict_or_a_vector_with_gaps():
    models = LinearClass.from_graph(nx.path_graph(3), self_loops=True)
    by_name, by_place = LeastSquares(models), LeastSquares(models)
    by_name.update(0, {0: 2.0, "1": 4.0})
    by_place.update(0, [2.0, 4.0, np.nan])
    assert by_name.predict() == pytest.approx([1, 2, 0])
    assert by_place.predict() == pytest.approx([1, 2, 0])
    for outcome in (1.0, None, {"9": 1.0}, {0: "high"}, [1, 2, np.inf]):
        with pytest.raises(InputError, match="outcome"):
            by_name.update(0, outcome)
    assert by_name.predict() == pytest.approx([1, 2, 0])


def test_a_bandit_reward_cannot_be_missing():
    with pytest.raises(InputError, match="outcome is nan"):
        LeastSquares(LinearClass(ARMS)).update(0, np.nan)


def test_e2d_pays_to_look():
    # Only the first decision, which is plainly the worst, shows how the other two pay.
    models = LinearClass.from_graph([[1, 1, 1], [0, 0, 0], [0, 0, 0]])
    regret = simulate(models, {"E2D": E2D}, 100, 1, truth=[-1, 0, 1], sigma=0.3, rng=0).regret[0]
    assert np.diff(regret, prepend=0).max() == 2
    assert regret[-1] - regret[49] < 15  # Guessing between the other two would cost 25.


def test_a_class_that_cannot_be_learned_has_an_infinite_certificate():
    agent = E2D(LinearClass.from_graph([[1, 0], [1, 0]]), rng=0)
    assert agent.act().dec == agent.certificate().dec_sum == math.inf


@pytest.mark.parametrize(
    ("models", "truth"), [(LinearClass(ARMS), ARMS @ THETA), (MONITOR, [0, 1, -0.5])]
)
def test_simulated_agents_beat_uniform_play(models, truth):
    agents = {"E2D": E2D, "Thompson": ThompsonSampling}
    regret = simulate(models, agents, 60, 2, truth=truth, sigma=0.3, rng=0).regret[:, -1]
    assert (regret < 60 * (np.max(truth) - np.mean(truth)) / 2).all()
