"""E2D on a linear class: its steps against the formula, and its contexts."""

import json

import networkx
import numpy as np
import pandas as pd
import pytest

from decopt import DecoptWarning, InputError, LinearClass, dec
from decopt.online import E2D, Choice, LeastSquares
from tests.campaigns.online import check_linear

ARMS = np.random.default_rng(0).normal(size=(6, 3))
THETA = np.array([0.6, -0.3, 0.2])
MODELS = LinearClass(ARMS)


def play(agent, means, rounds, sigma=0.3):
    rng, choices = np.random.default_rng(7), []
    for _ in range(rounds):
        choices.append(agent.act())
        agent.update(choices[-1], means[choices[-1].decision] + sigma * rng.normal())
    return choices


@pytest.mark.parametrize("seed", range(6))
def test_each_step_holds_at_its_own_estimate(seed):
    check_linear(seed)


def test_a_given_gamma_plays_the_plain_minimiser():
    for choice in play(E2D(MODELS, gamma=5, rng=0), ARMS @ THETA, 15):
        assert choice.dec == pytest.approx(dec(MODELS, 5, reference=choice.reference).value, 1e-5)


@pytest.mark.parametrize(("level", "unit"), [(1000, 1), (0, 1 / 128)])
def test_the_rewards_level_and_unit_do_not_matter(level, unit):
    def regret(level, unit):
        means = np.array([0.0, 1.0, 2.0])
        choices = play(E2D(LinearClass.bandit(3), rng=0), level + unit * means, 150, unit / 2)
        return sum(choice.p @ (2 - means) for choice in choices)

    assert regret(level, unit) == pytest.approx(regret(0, 1), rel=0.01)
    assert regret(0, 1) < 25  # Uniform play has 150.


@pytest.mark.parametrize("gamma", [None, 30.0])
def test_each_round_may_have_its_own_table(gamma):
    agent, rng, gaps = E2D(MODELS, rounds=80, gamma=gamma, rng=0), np.random.default_rng(1), []
    for round in range(80):
        table = pd.DataFrame(rng.normal(size=(1 + round % 7, 3)), columns=["x", "y", "z"])
        means = table.to_numpy() @ THETA
        choice = agent.act(table[["z", "x", "y"]] if round % 2 else table)
        record = json.loads(json.dumps(choice.to_dict()))
        agent.update(Choice.from_dict(record), means[choice.decision] + 0.1 * rng.normal())
        gaps.append(means.max() - choice.p @ means)
    assert np.mean(gaps[40:]) < 0.1  # Uniform play has 0.6.


def test_each_round_may_have_its_own_graph():
    models = LinearClass.from_graph(np.eye(3), decision_names=["a", "b", "c"])
    agent = E2D(models, gamma=4, rng=0)
    graph = networkx.DiGraph([("c", "a"), ("c", "b"), ("c", "c")])
    choice = agent.act(graph)
    same = LinearClass.from_graph([[0, 0, 0], [0, 0, 0], [1, 1, 1]])
    assert choice.p == pytest.approx(dec(same, 4, reference=[0, 0, 0]).p, abs=1e-4)
    agent.update(Choice.from_dict(choice.to_dict()), {"a": 0.0, "b": 3.0, "c": 1.0})
    assert agent.estimator.predict().argmax() == 1


@pytest.mark.parametrize("context", [[1.0, 2.0, 3.0], np.ones((4, 2)), [[np.nan] * 3] * 2, "x"])
def test_a_bad_context_changes_nothing(context):
    agent, twin = E2D(MODELS, rng=0), E2D(MODELS, rng=0)
    with pytest.raises(InputError, match="context"):
        agent.act(context)
    assert agent.act().to_dict() == twin.act().to_dict()


def test_an_arm_may_be_added():
    agent = E2D(LinearClass(ARMS), rounds=100, rng=0)
    play(agent, ARMS @ THETA, 60)
    agent.add_decisions(LinearClass([*ARMS, 5 * THETA]))
    assert agent.act().p[6] > 0.9


def test_means_that_are_not_linear_refute_the_class():
    models = LinearClass([[1, 0], [1, 1], [1, 2]])
    play(E2D(models, floor=0.2, sigma=0.3, rng=0), [0, 1, 2], 200)
    with pytest.warns(DecoptWarning, match="fit no model"):
        play(E2D(models, floor=0.2, sigma=0.3, rng=0), [0, 2, 0], 200)


def test_sigma_belongs_to_the_estimator_that_is_given():
    with pytest.raises(InputError, match="Give them to the estimator"):
        E2D(MODELS, estimator=LeastSquares(MODELS), sigma=1.0)
