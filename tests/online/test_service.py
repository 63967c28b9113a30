"""What a service needs of every agent: logs, records, files and decisions that come and go."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import decopt
from decopt import FiniteClass, InputError, LinearClass, online
from decopt.online import E2D, UCB, Choice, State

MEANS = np.random.default_rng(0).uniform(0.3, 0.7, (12, 4))
NAMES = ["a", "b", "c", "d"]
MODELS = FiniteClass.bernoulli(MEANS, decision_names=NAMES)
AGENTS = {
    "E2D": lambda: E2D(MODELS, rng=0),
    "confident E2D": lambda: E2D(MODELS, rounds=30, delta=0.4, rng=0),
    "anytime E2D": lambda: E2D(MODELS, gamma="anytime", rng=0),
    "E2D on means": lambda: E2D(FiniteClass(MEANS, decision_names=NAMES), discount=0.9, rng=0),
    "linear E2D": lambda: E2D(LinearClass(MEANS[:3].T, decision_names=NAMES), floor=0.01, rng=0),
    "UCB": lambda: UCB(NAMES, rng=np.random.Generator(np.random.Philox(1))),
}
every_agent = pytest.mark.parametrize("make", AGENTS.values(), ids=AGENTS)


def trace(agent, rounds):
    seen = []
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, (choice.round * 7 + choice.decision) % 3 // 2)
        seen.append(choice.to_dict())
    return seen


def learned(agent):
    return json.dumps(agent.state(), default=np.ndarray.tolist)


@every_agent
def test_a_file_resumes_exactly(make, tmp_path):
    agent = make()
    trace(agent, 25)
    agent.save(tmp_path / "agent.json")
    twin = online.load(tmp_path / "agent.json")
    assert trace(twin, 25) == trace(agent, 25)
    assert learned(twin) == learned(agent)


def test_what_no_file_holds_is_asked_for(tmp_path):
    path = tmp_path / "agent.json"
    E2D(MODELS, gamma=lambda t: 2.0 * t).save(path)
    with pytest.raises(InputError, match=r"load\(path, gamma=\.\.\.\)"):
        online.load(path)
    assert online.load(path, gamma=lambda t: 2.0 * t).act().gamma == 2
    with pytest.raises(InputError, match="does not take"):
        online.load(path, gamma=1.0, colour="red")
    with pytest.raises(InputError, match="does not fit"):
        online.load(path, models=FiniteClass.bernoulli(MEANS), gamma=1.0)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"UCB"', '"Path"'), ('"counts"', '"x"'), ('"played": 0', '"played": -1'), ("[4]", "[2, 2]")],
)
def test_a_damaged_file_is_refused(old, new, tmp_path):
    UCB(NAMES).save(path := tmp_path / "agent.json")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match="is damaged"):
        online.load(path)


@every_agent
def test_a_log_teaches_what_its_rounds_did(make):
    live, logged = make(), make()
    log = trace(live, 40)
    outcomes = [(row["round"] * 7 + row["decision"]) % 3 == 2 for row in log]
    logged.fit(pd.Series([row["name"] for row in log]), np.array(outcomes))
    if make is AGENTS["anytime E2D"]:  # Its gamma is kept for some rounds.
        live.restore(State(live.state() | {"anytime": (0.0, 0)}))
    after, expected = logged.act(available=NAMES[1:]), live.act(available=NAMES[1:])
    assert (after.round, after.gamma) == (41, pytest.approx(expected.gamma))
    assert after.p == pytest.approx(expected.p, abs=1e-7)


@every_agent
def test_one_bad_row_refuses_a_log(make):
    agent = make()
    before = learned(agent)
    with pytest.raises(InputError, match="row 2"):
        agent.fit(["a", "b", "c"], [1, 0, np.nan])
    assert learned(agent) == before


@pytest.mark.parametrize("kind", [UCB, online.ThompsonSampling, online.SquareCB, online.LinUCB])
def test_a_logs_numbers_are_read_in_one_way(kind):
    def favourite(names, decisions, best):
        agent = kind(names, rng=0)
        agent.fit(decisions, np.equal(decisions, best) + 0.01 * np.sin(np.arange(len(decisions))))
        return names[agent.act().p.argmax()]

    assert favourite([1, 2, 3], [1, 2, 3] * 20, 1) == 1
    assert favourite([1, 2, 3], [0, 1, 2] * 20, 1) == 2
    assert favourite([1, 0], [decopt.Position(0), decopt.Position(1)] * 20, 0) == 1
    for names, decisions, cause in [
        ([1, 0], [0, 1], "ambiguous"),
        ([1, 2, 3], [0, 3], "only a position"),
        ([1, 2, 3], [1, 3, 7], "row 2"),
    ]:
        with pytest.raises(InputError, match=cause):
            favourite(names, decisions, 0)


def test_a_log_may_name_decisions_by_dates_or_in_a_table_of_one_column():
    days = pd.to_datetime(["2024-03-01", "2024-03-02"])
    models = FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]], decision_names=days)
    for decisions in (days[[1, 0]], pd.DataFrame({"day": days[::-1]}), np.array([[1], [0]])):
        (agent := online.ThompsonSampling(models)).fit(decisions, [1, 0])
        assert agent.act().p == pytest.approx([1 / 82, 81 / 82])
    with pytest.raises(InputError, match="row 0"):
        UCB(2).fit([[0, 1]], [1.0])


def test_a_logs_columns_are_paired_by_their_index():
    log = pd.DataFrame({"arm": list("abab"), "reward": [4.0, 1, 3, 2], "x": [0.0, 1, 2, 5]})
    agent, twin = online.LinUCB(["a", "b"], rng=0), online.LinUCB(["a", "b"], rng=0)
    agent.fit(log.arm, log.reward, log[["x"]])
    twin.fit(log.arm, log.reward.sort_values(), log[["x"]][::-1])
    assert learned(twin) == learned(agent)
    with pytest.raises(InputError, match="index"):
        agent.fit(log.arm[:2], log.reward[2:], log[["x"]][:2])


@pytest.mark.parametrize(
    ("names", "available", "p"),
    [
        ([1, 2, 3], [3, 1], [0.5, 0, 0.5]),
        ([1, 2, 3], {1: True, 2: True}, [0.5, 0.5, 0]),
        ([1, 2, 3], {2: 1, 3: 0}, [0, 1, 0]),
        ([1, 2, 3], [decopt.Position(1)], [0, 1, 0]),
        ([1, 2, 3], pd.Series([True, False, False]), [1, 0, 0]),
        ([1, 2, 3], pd.Series([3.0, 2.0], index=[7, 9]), [0, 0.5, 0.5]),
        ([1, 0], pd.Series([True, False]), [0, 1]),
        (["a", "b", "c"], pd.Series({"c": 1, "b": 0}), [0, 0, 1]),
    ],
)
def test_available_is_read_by_its_labels(names, available, p):
    assert UCB(names).act(available=available).p.tolist() == p


@pytest.mark.parametrize("available", [[1, 2], {0: True}, {1: 2}, pd.Series({2: 1, 3: 0})])
def test_a_label_of_available_is_never_guessed(available):
    with pytest.raises(InputError, match="available"):
        UCB([1, 2, 3]).act(available=available)


@every_agent
def test_a_reward_may_arrive_with_a_record(make):
    agent, twin = make(), make()
    choice, _ = agent.act(), twin.act()
    agent.update(choice, True)
    twin.update(Choice.from_dict(json.loads(json.dumps(choice.to_dict()))), 1)
    assert learned(twin) == learned(agent)


@pytest.mark.parametrize(
    "context",
    [
        pd.Series({"x": 1.0}),
        pd.DataFrame({"x": [1.0, 2.0]}),
        sparse.csr_array([[0, 2.0]]),
        {"x": 1},
    ],
)
def test_a_record_keeps_its_context(context):
    p = np.array([1.0])
    choice = Choice(decision=0, probability=1.0, p=p, decisions=("a",), round=1, context=context)
    back = Choice.from_dict(json.loads(json.dumps(choice.to_dict()))).context
    assert (type(back), repr(back)) == (type(context), repr(context))


@pytest.mark.parametrize(
    "available", [["d", "b"], [False, True, False, True], {"b": True, "d": True}]
)
def test_only_available_decisions_are_played(available):
    assert UCB(NAMES).act(available=available).p.tolist() == [0, 0.5, 0, 0.5]


@pytest.mark.parametrize("available", [[], "a", ["e"], [True], [0, 1, 0, 1], [False] * 4])
def test_a_bad_available_changes_nothing(available):
    agent = UCB(NAMES)
    with pytest.raises(InputError, match="available"):
        agent.act(available=available)
    assert agent.played == 0


def test_decisions_may_be_added():
    agent = UCB(["a", "b"], rng=0)
    agent.fit(["a", "b"], [1.0, 0.0])
    late = agent.act()
    agent.add_decisions(["c"])
    agent.update(late, 1.0)
    assert agent.act().name == "c"
    assert agent.act(available=["a", "b"]).name == "a"


def test_a_class_may_gain_decisions():
    agent = E2D(FiniteClass.bernoulli(MEANS[:, :3], decision_names=NAMES[:3]), rng=0)
    trace(agent, 20)
    weights = agent.estimator.weights
    with pytest.raises(InputError, match="as they were"):
        agent.add_decisions(FiniteClass.bernoulli(1 - MEANS, decision_names=NAMES))
    agent.add_decisions(MODELS)
    assert (agent.estimator.weights == weights).all()
    assert len(agent.act().p) == 4


def test_vowpal_wabbit_evaluates_a_policy_on_the_log():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    agent, rng = E2D(MODELS, floor=0.1, rng=0), np.random.default_rng(1)
    judge, rounds = vowpalwabbit.Workspace("--cb 4 --eval --cb_type ips --quiet"), 3000
    worst = int(MEANS[0].argmin())
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, reward := int(rng.random() < MEANS[0, choice.decision]))
        row = choice.to_dict()
        judge.learn(f"{worst + 1} {row['decision'] + 1}:{-reward}:{row['probability']} | constant")
    error = (MEANS[0, worst] / 0.1 / rounds) ** 0.5
    assert -judge.get_sum_loss() / rounds == pytest.approx(MEANS[0, worst], abs=3 * error)


@pytest.mark.parametrize("kind", [E2D, UCB])
def test_a_long_log_counts_as_rounds_played(kind):
    rng = np.random.default_rng(1)
    decisions = rng.integers(4, size=30_000)
    agent = kind(MODELS, rng=0)
    agent.fit(decisions, rng.random(30_000) < MEANS[0, decisions])
    choice = agent.act()
    assert (choice.round, choice.decision) == (30_001, MEANS[0].argmax())
    assert kind is UCB or choice.gamma > 20 * kind(MODELS).act().gamma


def test_an_estimator_of_other_decisions_is_refused():
    with pytest.raises(InputError, match="built for the decisions"):
        E2D(
            MODELS,
            estimator=online.ExponentialWeights(
                FiniteClass.bernoulli(MEANS, decision_names=NAMES[::-1])
            ),
        )


def test_an_estimator_refuses_a_position_that_is_also_a_name():
    estimator = online.ExponentialWeights(FiniteClass.bernoulli(MEANS, decision_names=[1, 2, 3, 4]))
    with pytest.raises(InputError, match="ambiguous"):
        estimator.update(1, 1)


def test_workers_that_share_a_file_draw_apart(tmp_path):
    UCB(NAMES, rng=0).save(path := tmp_path / "agent.json")
    assert len({online.load(path).act().name for _ in range(40)}) == 1
    assert {online.load(path, rng=seed).act().name for seed in range(40)} == set(NAMES)
    assert len({online.load(path, rng=None).act().name for _ in range(40)}) > 1


def test_the_wrong_loader_or_saver_names_the_right_one(tmp_path):
    decopt.save(decopt.dec(MODELS, 1), path := tmp_path / "dec.json")
    with pytest.raises(InputError, match=r"with decopt\.load"):
        online.load(path)
    with pytest.raises(InputError, match=r"save\(result, path\)"):
        decopt.save(path, decopt.dec(MODELS, 1))
