"""Samples that are told twice, or under labels that could be misread."""

import numpy as np
import pandas as pd
import pytest

from decopt import InputError, pac
from decopt.pac.learning import state


def arms(names=("old", "new")):
    policies = [[str(name)] for name in names]
    return pac.PACLearner(
        pac.ContextualBandit([1], None, policies, action_names=names), 0.001, 0.05
    )


def log(size, seed=0, continuous=False):
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=size)
    rewards = rng.random(size) if continuous else rng.binomial(1, 0.2 + 0.6 * actions)
    return np.array([0 * actions, actions, rewards])


@pytest.mark.parametrize("again", ["same plan", "loaded", "as a log", "sorted"])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_round_told_twice(again, continuous, tmp_path):
    learner, data = arms(), log(50, continuous=continuous)
    data = data[:, np.lexsort(data)] if again == "sorted" else data
    learner.tell(plan := learner.ask(), *data)
    if again == "loaded":
        learner.save(tmp_path / "a.json")
        learner = pac.PACLearner.load(tmp_path / "a.json")
    with pytest.raises(InputError, match="already told"):
        learner.tell(plan, *data, propensities=0.5 if again == "as a log" else None)
    assert learner.samples == 50


@pytest.mark.parametrize("rows", [slice(500, 1000), slice(500, None), slice(800, 1500), slice(700)])
def test_a_log_that_overlaps_one_told_before(rows):
    learner, data = arms(), log(2000)
    learner.tell(None, *data[:, 500:1000], propensities=0.5)
    with pytest.raises(InputError, match="already told"):
        learner.tell(None, *data[:, rows], propensities=0.5)
    learner.tell(None, *data[:, 1000:], propensities=0.5)
    assert learner.samples == 1500


def test_a_log_told_again_in_another_order():
    learner, data = arms(), log(300, continuous=True)
    learner.tell(None, *data, propensities=0.5)
    with pytest.raises(InputError, match="already told"):
        learner.tell(None, *data[:, ::-1], propensities=0.5)


@pytest.mark.parametrize(
    "data",
    [log(4), log(400)[:, np.lexsort(log(400))], np.tile([[0] * 4, [0, 1, 0, 1], [0, 0, 1, 1]], 99)],
    ids=["short", "sorted", "periodic"],
)
def test_batches_that_chance_or_design_makes_equal_all_count(data):
    learner = arms()
    for _ in range(3):
        learner.tell(None, *data, propensities=0.5)
    assert learner.samples == 3 * data.shape[1]


def test_series_are_paired_by_their_index():
    contexts, actions, rewards = map(pd.Series, log(2000))
    plain, shuffled = arms(), arms()
    plain.tell(None, contexts, actions, rewards, propensities=0.5)
    shuffled.tell(None, contexts, actions[::-1], rewards.sort_values(), propensities=0.5)
    assert shuffled.log().equals(plain.log())
    with pytest.raises(InputError, match="paired by label"):
        arms().tell(None, contexts, actions, rewards.rename(lambda at: at + 1), propensities=0.5)


def test_numbers_that_are_both_names_and_positions():
    contexts, actions, rewards = log(2000)
    with pytest.raises(InputError, match="ambiguous"):
        arms([1, 0]).tell(None, contexts, actions, rewards, propensities=0.5)
    (learner := arms([1, 2])).tell(None, contexts, actions + 1, rewards, propensities=0.5)
    assert learner.rule.predict([0]).tolist() == ["2"]


@pytest.mark.parametrize("oracle", [False, True])
@pytest.mark.parametrize("names", [[1, 0], [1, 2]])
def test_positions_that_were_returned_work_when_handed_back(names, oracle, tmp_path):
    rewards = pd.DataFrame([[0.1, 0.9]] * 2, index=names, columns=names)
    policies = pac.AllMapsOracle() if oracle else [[str(name)] * 2 for name in names]
    problem = pac.ContextualBandit(None, rewards, policies)
    pac.run_learner(pac.PACLearner(problem, 0.1, 0.05), problem, rng=0).save(tmp_path / "a.json")
    learner, rho = pac.PACLearner.load(tmp_path / "a.json"), pac.complexity(problem, 0.1)
    for policy in (learner.policy, learner.policy.tolist(), rho.baseline):
        assert problem.value(policy) == 0.9
    again = pac.ContextualBandit(None, rewards, [learner.policy, rho.policies[0]])
    assert again.value(again.policies[0]) == 0.9
    assert learner.rule.predict(["1"]).tolist() == [str(names[1])]


def test_a_simulator_with_its_actions_in_another_order():
    truth = pac.ContextualBandit([1], [[0.9, 0.1]], [[0]], action_names=["new", "old"])
    assert pac.run_learner(arms(), truth, rng=0).rule.predict([0]).tolist() == ["new"]


def test_a_seed_for_assign_does_not_foretell_the_callers_own_draws():
    actions = arms().ask().assign([0] * 1000, rng=7)
    assert np.mean(actions == (np.random.default_rng(7).random(1000) < 0.5)) == pytest.approx(
        0.5, abs=0.06
    )


def test_a_learners_log_can_be_told_to_another():
    _, actions, rewards = log(300)
    frame = pd.DataFrame({"age": np.arange(300) % 50, "action": actions, "reward": rewards})
    problem = pac.ContextualBandit.from_log(frame, context="age", thresholds={"age": [25]})
    first, second = (pac.PACLearner(problem, 0.1, 0.05) for _ in range(2))
    first.tell(None, frame, frame.action, frame.reward, propensities=0.5)
    told = first.log()
    second.tell(None, told.context, told.action, told.reward, propensities=told.propensity)
    assert second.log().equals(told)


def test_single_samples_seldom_rerun_the_tests_of_fit_and_are_still_refused(monkeypatch):
    tested, misfit = [], state.misfit
    monkeypatch.setattr(state, "misfit", lambda *given: tested.append(1) or misfit(*given))
    problem = pac.ContextualBandit(None, np.zeros((300, 2)), [[0] * 300, [1] * 300])
    learner, rng = pac.PACLearner(problem, 0.001, 0.05), np.random.default_rng(0)

    def tell(choose):
        for context in rng.integers(300, size=(1000, 1)):
            learner.tell(plan := learner.ask(), context, choose(plan, context), [rng.random()])

    tell(lambda plan, context: plan.assign(context, rng=rng))
    assert 0 < len(tested) < 200
    with pytest.raises(InputError, match="does not fit the plan"):
        tell(lambda plan, context: [0])
