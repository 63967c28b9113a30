"""Inputs that could be read in two ways, or that would make a guarantee false."""

import numpy as np
import pandas as pd
import pytest

from decopt import InputError, pac


def test_positions_in_a_frame_are_not_taken_for_names():
    problem = pac.ContextualBandit([1], [[0.8, 0.2]], [["1"], ["0"]], action_names=[1, 0])
    learner = pac.PACLearner(problem, 0.1, 0.05)
    plan = learner.ask()
    log = pd.DataFrame({"context": 0, "action": plan.assign([0] * 40, rng=0), "reward": 1})
    with pytest.raises(InputError, match="actions has 0, which is ambiguous"):
        learner.tell(plan, log.context, log.action, log.reward)
    with pytest.raises(InputError, match="ambiguous"):
        pac.PACLearner(problem, 0.1, 0.05).tell(plan, log.context, log.action.values, log.reward)
    assert pac.run_learner(learner, problem, rng=0).policy.tolist() == [0]


def test_contexts_in_a_frame_are_not_taken_for_names():
    problem = pac.ContextualBandit({1: 0.5, 0: 0.5}, np.eye(2), [[0, 1], [1, 0]])
    with pytest.raises(InputError, match="contexts has 0, which is ambiguous"):
        pac.PACLearner(problem, 0.1, 0.05).ask().assign(pd.Series([0, 1]))


def test_a_frame_of_rewards_follows_the_names_given():
    rewards = pd.DataFrame({"b": [0.2], "a": [0.8]})
    problem = pac.ContextualBandit([1], rewards, [["a"], ["b"]], action_names=["a", "b"])
    assert problem.value(0) == 0.8


def test_a_greedy_tree_is_found_not_to_be_exact():
    from sklearn.datasets import load_wine
    from sklearn.tree import DecisionTreeRegressor

    wines = load_wine()

    def greedy(scores):
        tree = DecisionTreeRegressor(max_depth=2, random_state=0).fit(wines.data, scores)
        return tree.predict(wines.data).argmax(axis=1)

    with pytest.raises(InputError, match="not exact"):
        pac.complexity(pac.ContextualBandit(None, np.eye(3)[wines.target], greedy), 0.02)


def test_a_transductive_problem_samples_only_what_is_playable():
    features = np.array([[[1.0, 0], [0, 1], [2, 1], [1, 1.5]]])
    problem = pac.ContextualBandit(
        [1], features @ [1, 1], [[2], [3]], features=features, playable=[0, 1]
    )
    rho = pac.complexity(problem, 0)
    # On a basis, the least variance of z is its squared 1-norm.
    assert rho.lower <= 1.5**2 / 0.5**2 <= rho.upper
    assert rho.p[0] == pytest.approx([2 / 3, 1 / 3, 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"playable": [0]}, "never sampled"),
        ({"playable": [0], "features": np.eye(2)[None]}, "outside their span"),
        ({"playable": [False, False]}, "no action"),
        ({"playable": [True]}, "shape"),
    ],
)
def test_playable_actions_must_measure_every_policy(options, message):
    with pytest.raises(InputError, match=message):
        pac.ContextualBandit([1], [[0, 1]], [[0], [1]], **options)


def test_a_column_of_probabilities_among_the_rewards():
    rewards = pd.DataFrame({"Probabilities": [0.3, 0.7], "a": [0, 1], "b": [1, 0]})
    with pytest.raises(InputError, match="would be an action"):
        pac.ContextualBandit(None, rewards, [["a", "a"], ["b", "a"]])
