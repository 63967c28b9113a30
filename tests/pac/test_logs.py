"""From a log to a rule."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from decopt import InputError, pac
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


def split(codes, repeats=60):
    """Return an even split in which "mail" suits the first code, "call" the second, and so on."""
    rows = [
        (code, action, int(turn == at % 2))
        for at, code in enumerate(codes)
        for turn, action in enumerate(["mail", "call"])
    ]
    log = pd.DataFrame(rows * repeats, columns=["context", "action", "reward"])
    return log.sample(frac=1, random_state=0)


def learned(log, *policies, **options):
    learner = pac.PACLearner(pac.ContextualBandit.from_log(log, *policies, **options), 0.1, 0.05)
    learner.tell(None, log, log.action, log.reward, propensities=0.5)
    return learner


@pytest.mark.parametrize(
    "codes",
    [
        [*range(101, 121)],
        [at + 0.5 for at in range(20)],
        [2**53, 2**53 + 1],
        ["007", "7", "1.1", "1.10"],
        ["new", None, "old"],
        [1.0, np.nan, 3.0],
        [True, False],
        [*pd.date_range("2024-03-01", periods=2)],
        [*pd.date_range("2024-03-01", periods=3, freq="12h", tz="UTC")],
        ["01/02/2024", "02/01/2024"],
    ],
)
def test_each_value_is_a_context_of_its_own(codes, tmp_path):
    learned(split(codes)).save(tmp_path / "a.json")
    rule = pac.PACLearner.load(tmp_path / "a.json").rule
    wanted = np.resize(["mail", "call"], len(codes)).tolist()
    assert rule.predict(pd.DataFrame({"Context": codes})).tolist() == wanted


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("New York", " new  york"),
        ("\u00e9t\u00e9", "e\u0301te\u0301"),
        ("101", 101.0),
        ("new", "\uff4e\uff45\uff57."),
        ("2024-03-13", "13/03/2024"),
        ("2024-03-01 09:00:00", "2024-03-01T09:00"),
        ("2024-03-01", "1-Mar-24"),
        ("2024-03-01", "Mar 1, 2024"),
        ("2024-03-01", pd.Timestamp("2024-03-01")),
    ],
)
def test_two_spellings_are_one_label(usual, odd):
    clean = split([usual, "other"]).astype({"context": object})
    log, some = clean.copy(), clean.index % 3 == 0
    log.loc[some & (log.context == usual), "context"] = odd
    log.loc[some, "action"] = log.action.str.upper()
    learner = learned(log)
    assert {*learner.problem.context_names} == {usual, "other"}
    assert learner.regret_bound == learned(clean).regret_bound
    assert learner.rule.predict({"context": odd}).tolist() == ["mail"]


@pytest.mark.parametrize("codes", [("Aa", "AA"), ("xKq7", "xkQ7"), ("01/02/2024", "2024-02-01")])
def test_spellings_that_may_be_two_labels(codes):
    with pytest.raises(InputError, match="one value or two"):
        pac.ContextualBandit.from_log(split(codes))


def test_a_bound_over_cut_numbers_names_the_cuts():
    log = split(range(20))
    assert 'part "context" at 4, 9' in str(learned(log, thresholds={"context": [4, 9]}))
    assert 'part "context" at 9' in str(learned(log, thresholds=1))
    assert len(pac.ContextualBandit.from_log(log, "stumps").context_names) == 20


@pytest.mark.parametrize("heading", ["propensity", "Propensity score", "action_prob", "p"])
def test_means_are_weighed_by_the_propensities(heading):
    # Half the samples come from a good time that favours b, and half from a bad one that favours a.
    cells = [("a", 0.2, 1.0), ("b", 0.8, 0.9), ("a", 0.8, 0.1), ("b", 0.2, 0.0)]
    rows = [cell for cell in cells for _ in range(round(10 * cell[1]))]
    log = pd.DataFrame(rows, columns=["Action", heading, "Reward"])
    assert pac.ContextualBandit.from_log(log).rewards[0] == pytest.approx([0.55, 0.45])
    with pytest.raises(InputError, match='"odds" may hold the chance'):
        pac.ContextualBandit.from_log(log.rename(columns={heading: "odds"}), context=[])
    with pytest.raises(InputError, match="says otherwise"):
        pac.ContextualBandit.from_log(log, propensity=0.5)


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
        ({"context": "age", "thresholds": {"aeg": [30]}}, 'has "aeg"'),
        ({}, 'it has "age", "segment"'),
        ({"log": pd.concat([split("ab"), split("a").head(1).assign(action="mial")])}, '"mial"'),
        ({"context": "age"}, "400 contexts"),
        ({"log": split([1.0, np.nan]), "policies": "stumps"}, "no threshold can place"),
        ({"log": pd.concat([split("ab"), split(["Total"], 1)])}, '"Total", which looks like'),
        ({"context": "age", "policies": "forests"}, "stumps"),
        ({"context": "age", "log": some_log(9).replace("call", None)}, "empty in row"),
    ],
)
def test_a_bad_log(options, message):
    with pytest.raises(InputError, match=message):
        pac.ContextualBandit.from_log(**{"log": some_log(400)} | options)
