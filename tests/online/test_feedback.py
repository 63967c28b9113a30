"""Linear classes, feedback graphs and partial monitoring."""

import math
import pickle

import networkx as nx
import numpy as np
import pytest

from decopt import FiniteClass, InputError, LinearClass
from decopt.online import E2D, LeastSquares, ThompsonSampling, simulate

ARMS = np.random.default_rng(0).normal(size=(6, 2))
THETA = np.array([1.0, -0.5])
# The first decision pays nothing and observes everything; the last observes nothing.
MONITOR = LinearClass([[0, 0], [1, 0], [0, 1]], observations=[np.eye(2), [1, 1], []])


@pytest.mark.parametrize("models", [LinearClass(ARMS), MONITOR], ids=["bandit", "monitoring"])
def test_the_pathwise_inequality_holds(models):
    agent, rng = E2D(models, gamma=10.0, rng=0), np.random.default_rng(1)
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
    by_name, by_place = (
        LeastSquares(models, ridge=1.0, level=0.0),
        LeastSquares(models, ridge=1.0, level=0.0),
    )
    by_name.update(0, {0: 2.0, "1": 4.0})
    by_place.update(0, [2.0, 4.0, np.nan])
    assert by_name.predict() == pytest.approx([1, 2, 0])
    assert by_place.predict() == pytest.approx([1, 2, 0])
    for outcome in (1.0, None, {"9": 1.0}, {0: "high"}, [1, 2, np.inf], np.array([1j, 1, 1])):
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
    agent = E2D(gamma=3.0, models=LinearClass.from_graph([[1, 0], [1, 0]]), rng=0)
    assert agent.act().dec == agent.certificate().dec_sum == math.inf


@pytest.mark.parametrize(
    ("models", "truth"), [(LinearClass(ARMS), ARMS @ THETA), (MONITOR, [0, 1, -0.5])]
)
def test_simulated_agents_beat_uniform_play(models, truth):
    agents = {"E2D": E2D, "Thompson": ThompsonSampling}
    regret = simulate(models, agents, 60, 2, truth=truth, sigma=0.3, rng=0).regret[:, -1]
    assert (regret < 60 * (np.max(truth) - np.mean(truth)) / 2).all()


COINS = FiniteClass.bernoulli([[0.6, 0.5, 0.1], [0.5, 0.6, 0.1]]).convex_hull()


@pytest.mark.parametrize("outcome", [-1, 0.5, 5])
def test_a_bernoulli_hull_refuses_other_rewards_and_plays_on(outcome):
    agent = E2D(COINS, rng=0)
    choice = agent.act()
    with pytest.raises(InputError, match="a Bernoulli reward is 0 or 1"):
        agent.update(choice, outcome)
    assert agent.estimator.predict().tolist() == [0, 0, 0]
    agent.update(choice, 1)
    assert agent.act().round == 2


def test_a_bernoulli_hull_is_simulated_with_bernoulli_rewards():
    agent = E2D(COINS, rng=0)
    rng, means = np.random.default_rng(0), np.array([0.55, 0.55, 0.1])
    world = agent.models.environment(means, 1.0, rng)
    assert {world.play(0, None, rng)[0] for _ in range(30)} == {0, 1}
    result = simulate(COINS, {"E2D": E2D}, 20, 2, truth=means, rng=0)
    assert np.isfinite(result.regret).all()


def test_a_reward_too_large_for_a_float_is_refused():
    with pytest.raises(InputError, match="outcome"):
        LeastSquares(2).update(0, 10**400)
