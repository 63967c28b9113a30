"""What holds for every agent that learns by least squares or by averages."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, SGDRegressor

from decopt import InputError, online
from decopt.online import UCB, AdaCB, Choice, LeastSquares, LinUCB, SquareCB, ThompsonSampling

CONTEXTUAL = [SquareCB, AdaCB, ThompsonSampling, LinUCB]
every_kind = pytest.mark.parametrize("kind", [*CONTEXTUAL, UCB])
every_contextual_kind = pytest.mark.parametrize("kind", CONTEXTUAL)


def played(agent, reward, rounds):
    decisions = []
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, reward(choice.decision))
        decisions.append(choice.decision)
    return np.array(decisions)


@every_kind
@pytest.mark.parametrize("clicks", [False, True])
def test_play_does_not_depend_on_the_level_or_the_unit(kind, clicks):
    def run(level, unit):
        rng = np.random.default_rng(0)
        draw = (lambda at: rng.random() < 0.8 - at / 3) if clicks else lambda at: rng.normal(-at)
        return played(kind(3, rng=0), lambda at: level + unit * draw(at), 150).tolist()

    plain = run(0, 1)
    assert plain.count(0) > 100
    assert run(20, 1) == run(0, 128) == run(-4096, 2**-10) == plain


@every_kind
def test_little_noise_does_not_hide_an_untried_decision(kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        means = rng.permutation([0, 0.1, 0.2, 0.3, 1, 3])
        decisions = played(kind(6, rng=seed), lambda at: rng.normal(means[at], 0.01), 60)  # noqa: B023
        assert np.mean(means[decisions[30:]] == 3) > 0.8


@every_kind
def test_a_safe_decision_does_not_hide_a_risky_one_that_began_badly(kind):
    rng, agent = np.random.default_rng(0), kind(["risky", "safe"], rng=0)
    agent.fit(["risky"] + ["safe"] * 500, [0.0] + [0.5] * 500)
    assert agent.act().p[0] > 1e-4
    assert played(agent, lambda at: 0.5 if at else rng.random() < 0.8, 400)[-100:].mean() < 0.2


@every_kind
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_decision_that_has_paid_nothing_so_far_is_tried_until_its_prize_comes(kind, noise):
    rng, agent = np.random.default_rng(0), kind(["lottery", "safe"], rng=0)
    agent.fit(["lottery"] + ["safe"] * 500, [0.0, *rng.normal(2, noise, 500)])
    prizes = iter(([0.0] * 19 + [200.0]) * 20)
    decisions = played(agent, lambda at: rng.normal(2, noise) if at else next(prizes), 300)
    assert decisions[-100:].mean() < 0.3


def test_such_trials_are_few_and_only_where_a_reward_may_hide():
    trials = np.sum(played(UCB(2, rng=0), float, 3000) == 0)
    assert trials == pytest.approx(3 * 1500**0.5, abs=3)
    for agent, rewards in [(UCB(2, sigma=0.1), [1.0] * 500), (UCB(2), [0.0] + [1.0] * 499)]:
        agent.fit([0] * 20 + [1] * 500, [0.0] * 20 + rewards)
        assert agent.act().p[0] == 0
    agent = UCB(3)
    agent.fit([0] * 20 + [1] * 900 + [2] * 90, [0.0] * 20 + [1.0] * 900 + [0.1] * 90)
    assert agent.act(available=["1", "2"]).p[0] == 0 < agent.act().p[0]


@every_kind
def test_a_discount_follows_a_change(kind):
    rng, agent = np.random.default_rng(1), kind(2, discount=0.97, rng=0)
    agent.fit([0, 1] * 500, rng.normal([1, 0] * 500, 0.3))
    assert played(agent, lambda at: rng.normal(at, 0.3), 200)[100:].mean() > 0.8


@every_kind
def test_a_floor_holds_for_the_available_decisions(kind):
    agent = kind(["a", "b", "c", "d"], floor=0.1, rng=0)
    agent.fit(list("abcd") * 50, np.random.default_rng(0).normal([3, 2, 1, 0] * 50, 0.1))
    assert agent.act(available=["b", "c", "d"]).p == pytest.approx([0, 0.8, 0.1, 0.1])
    with pytest.raises(InputError, match="floor"):
        kind(4, floor=0.3)


@every_kind
def test_a_new_decision_is_tried_and_the_old_are_remembered(kind):
    rng, agent = np.random.default_rng(2), kind(["a", "b"], rng=0)
    agent.fit(["a", "b"] * 100, rng.normal([1, 0] * 100, 0.3))
    agent.add_decisions(["c"])
    decisions = played(agent, lambda at: rng.normal([1, 0, 2][at], 0.3), 100)
    assert np.mean(decisions == 2) > 0.8
    assert np.mean(decisions == 1) < 0.05


@every_kind
def test_numbers_may_name_decisions(kind):
    agent = kind([101, 205, 307], rng=0)
    agent.fit(["205", "101", "307"] * 9, [True, False, False] * 9)
    assert agent.act().name == "205"


def test_a_number_that_is_both_a_position_and_a_name_is_refused():
    with pytest.raises(InputError, match="ambiguous"):
        LeastSquares([1, 2, 3]).update(1, 1)
    with pytest.raises(InputError, match="ambiguous"):
        SquareCB([1, 2, 3]).fit([1], [1], [[0.5]])


def test_an_estimator_of_other_decisions_is_refused():
    with pytest.raises(InputError, match="built for the decisions"):
        SquareCB(["b", "c"], estimator=LeastSquares(["a", "b"]))


@every_contextual_kind
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_log_with_contexts_teaches_what_its_rounds_did(kind, form):
    rng, live, logged = np.random.default_rng(3), *(kind(3, discount=0.99, rng=0) for _ in "ab")
    contexts, decisions, rewards = rng.normal(size=(80, 2)), [], rng.normal(size=80)
    for context, reward in zip(contexts, rewards, strict=True):
        live.update(choice := live.act(context), reward)
        decisions.append(choice.name)
    logged.fit(decisions, rewards, form(contexts))
    assert logged.estimator.predict([1, 2]) == pytest.approx(live.estimator.predict([1, 2]))
    if kind is not AdaCB:  # Its gamma depends on its own draws.
        assert logged.act([1, 2]).p == pytest.approx(live.act([1, 2]).p)


def catalogue(rng):
    items = rng.choice(50, rng.integers(2, 6), replace=False)
    return {f"item {item}": {"price": item / 50, "kind": "ab"[item % 2]} for item in items}


@every_contextual_kind
def test_each_round_may_have_its_own_decisions_and_its_reward_may_come_by_file(kind, tmp_path):
    rng, agent, cheapest = np.random.default_rng(4), kind(2, rng=0), []
    for _ in range(40):
        record = json.dumps(agent.act(items := catalogue(rng)).to_dict())
        agent.save(tmp_path / "agent.json")
        agent, choice = online.load(tmp_path / "agent.json"), Choice.from_dict(json.loads(record))
        agent.update(choice, -items[choice.name]["price"])
        cheapest.append(choice.name == min(items, key=lambda item: items[item]["price"]))
    assert np.mean(cheapest[20:]) > 0.75


@pytest.mark.parametrize("regressor", [Ridge(), SGDRegressor()])
def test_an_agent_with_a_regressor_resumes_exactly(regressor, tmp_path):
    rng, agent = np.random.default_rng(5), SquareCB(2, estimator=regressor, rng=0)
    agent.fit([0, 1] * 10, rng.normal(size=20), pd.DataFrame({"x": rng.normal(size=20)}))
    agent.save(tmp_path / "agent.json")
    given = {"regressor": regressor}
    if isinstance(regressor, SGDRegressor):
        with pytest.raises(InputError, match="regressors"):
            online.load(tmp_path / "agent.json", **given)
        joblib.dump(agent.estimator.regressors, tmp_path / "regressors")
        given["regressors"] = joblib.load(tmp_path / "regressors")
    twin = online.load(tmp_path / "agent.json", **given)
    for x in rng.normal(size=15):
        choices = [each.act({"x": x}) for each in (agent, twin)]
        assert choices[0].to_dict() == choices[1].to_dict()
        agent.update(choices[0], x)
        twin.update(choices[1], x)
