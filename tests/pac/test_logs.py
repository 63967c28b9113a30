"""From a log to a rule."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from decopt import DecoptWarning, InputError, pac
from tests.oracles.designs import all_stumps


def some_log(size=12_000):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, size),
            "segment": rng.choice(["new", "loyal"], size),
            "action": rng.choice(["email", "call"], size),
        }
    )
    wanted = np.where((log.age > 50) & (log.segment == "loyal"), "call", "email")
    return log.assign(reward=rng.binomial(1, 0.2 + 0.4 * (log.action == wanted)))


@pytest.mark.parametrize("seed", range(15))
def test_the_best_tree_is_that_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    features, scores = rng.integers(1 + seed % 4, size=(9, 2)), rng.normal(size=(9, 3))
    stumps = np.unique(all_stumps(features, 3), axis=0)
    sides = [features[:, at] <= value for at, value in itertools.product(range(2), range(4))]
    trees = {
        tuple(np.where(below, low, high))
        for below, low, high in itertools.product(sides, stumps, stumps)
    }
    oracle = pac.TreeOracle(features)
    found = oracle(scores)
    assert tuple(found) in trees
    assert scores[range(9), found].sum() == pytest.approx(scores[range(9), [*trees]].sum(1).max())
    assert oracle.log_size(9, 3) >= math.log(len(trees))
    rule = pac.ContextualBandit(None, scores, oracle).rule(found)
    assert rule.predict(features).tolist() == [*map(str, found)]


def test_thresholds_are_limited():
    features = np.arange(6_000.0)[:, None]
    with pytest.raises(InputError, match="thresholds="):
        pac.TreeOracle(features)
    oracle = pac.TreeOracle(features, thresholds=3)
    assert np.unique(oracle.context_features).tolist() == [1499, 2999, 4499, 5999]


def test_a_log_gives_a_rule_that_acts_on_new_people(tmp_path):
    log = some_log()
    problem = pac.ContextualBandit.from_log(
        log, "trees", context=["age", "segment"], thresholds={"age": [30, 50, 70]}
    )
    learner = pac.PACLearner(problem, 0.02, 0.05)
    learner.tell(None, log, log.action, log.reward, propensities=0.5)
    learner.save(tmp_path / "a.json")
    rule = pac.PACLearner.load(tmp_path / "a.json").rule
    assert learner.done
    assert rule.name == "email if age <= 50 else (call if segment is loyal else email)"
    people = pd.DataFrame({"segment": ["loyal", "loyal", "new"], "age": [50, 500, 60]})
    assert rule.predict(people).tolist() == ["email", "call", "email"]
    assert rule.predict([50.5, "loyal"]).tolist() == rule.predict(people.iloc[1]).tolist()
    with pytest.raises(InputError, match='has "lapsed"'):
        rule.predict({"age": 20, "segment": "lapsed"})
    with pytest.raises(InputError, match='no "segment"'):
        rule.predict({"age": 20})


def test_a_log_is_summed_as_pandas_would():
    log = some_log()
    problem = pac.ContextualBandit.from_log(log, context="segment")
    cells = log.groupby(["segment", "action"]).reward
    assert problem.rewards == pytest.approx(cells.mean().unstack().to_numpy())
    assert problem.variances == pytest.approx(cells.var().unstack().to_numpy(), rel=0.01)
    assert problem.context_probabilities[1] == (log.segment == "new").mean()
    assert problem.rule(["call", "email"]).predict(["new"]).tolist() == ["email"]


def test_two_spellings_of_an_action():
    log = some_log(400)
    log.loc[log.index[:99], "action"] = "Call"
    with pytest.warns(DecoptWarning, match='"Call" and "call"'):
        pac.ContextualBandit.from_log(log, context="segment")


def test_a_log_without_contexts():
    log = some_log()
    learner = pac.PACLearner(pac.ContextualBandit.from_log(log, context=[]), 0.01, 0.05)
    learner.tell(None, log, log.action, log.reward, propensities=0.5)
    assert (learner.done, learner.policy_name) == (True, "email")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "log.csv"}, "read_log"),
        ({"context": "town"}, 'no column "town"'),
        ({"context": "reward"}, "one role"),
        ({"context": "age", "thresholds": {}}, 'none for "age"'),
        ({"context": "age", "policies": "forests"}, "stumps"),
        ({"context": "age", "log": some_log(9).replace("call", None)}, "empty in row"),
    ],
)
def test_a_bad_log(options, message):
    with pytest.raises(InputError, match=message):
        pac.ContextualBandit.from_log(**{"log": some_log(400)} | options)
