import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from decopt import InputError
from decopt.pac import AllMapsOracle, ContextualBandit, StumpOracle, TableOracle, complexity
from tests.oracles.designs import all_stumps

REWARDS = pd.DataFrame([[0.5, 0.9], [0.6, 0.4]], index=["new", "loyal"], columns=["email", "call"])
POLICIES = pd.DataFrame(
    {"loyal": ["email", "email", "call"], "new": ["email", "call", "call"]},
    index=["quiet", "targeted", "loud"],
)


def test_frames_are_matched_by_label_and_results_print_by_name():
    problem = ContextualBandit(pd.Series({"loyal": 0.75, "new": 0.25}), REWARDS, POLICIES)
    assert problem.policies.tolist() == [[0, 0], [1, 0], [1, 1]]
    assert problem.value("targeted") == pytest.approx(0.675)
    assert problem.value(POLICIES.loc["targeted"]) == pytest.approx(0.675)
    result = pickle.loads(pickle.dumps(complexity(problem, 0.01)))
    assert result.baseline_name == "targeted"
    assert result.to_frame().loc["loyal", "call"] == result.p[1, 1]
    assert all(word in repr(result) for word in ("targeted", "in context loyal", "call (", "loud"))


def test_numbers_are_names_or_positions_where_only_one_fits():
    doses = pd.DataFrame([[0.1, 0.2], [0.3, 0.4]], columns=[1, 2])
    assert ContextualBandit(None, doses, pd.DataFrame([[1, 2.0]])).policies.tolist() == [[0, 1]]
    assert ContextualBandit(None, doses, [[1, 0]]).policies.tolist() == [[1, 0]]
    assert ContextualBandit(None, REWARDS, pd.DataFrame([[1, 0]])).policies.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="ambiguous"):
        ContextualBandit(None, doses, [[1, 1]])


def test_an_oracles_frame_is_matched_by_label():
    ages = pd.DataFrame({"age": [60, 20]}, index=["loyal", "new"])
    best = complexity(ContextualBandit(None, REWARDS, StumpOracle(ages)), 0.01)
    assert best.baseline_name == "call if age <= 20 else email"
    table = TableOracle(pd.DataFrame({"loyal": [0, 0], "new": [0, 1]}))
    assert ContextualBandit(None, REWARDS, table).value(1) == pytest.approx(0.75)


def test_contexts_from_a_sample_of_names():
    problem = ContextualBandit.from_sample(["loyal"] * 3, REWARDS, POLICIES)
    assert problem.context_probabilities.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context_probabilities": [0.7, 0.7]}, "sums to 1.4"),
        ({"context_probabilities": [1.2, -0.2]}, 'context "loyal"'),
        ({"rewards": REWARDS.replace(0.9, np.nan)}, 'context "new", action "call"'),
        ({"rewards": REWARDS.assign(probability=0.5)}, "give it as context_probabilities"),
        ({"action_names": ["call", "mail"]}, "rewards is labelled"),
        ({"rewards": None}, "action_names"),
        ({"rewards": None, "context_probabilities": [1], "action_names": 3}, "action_names"),
        ({"policies": [[0, 2]]}, "policies has 2"),
        ({"policies": [[0, 0.5]]}, "position from 0 to 1"),
        ({"policies": [["email", "fax"]]}, '"fax", but the names are'),
        ({"policies": [[0, 1, 0], [1, 0, 0]]}, "transpose"),
        ({"policies": POLICIES.rename(columns={"new": "old"})}, "is labelled"),
        ({"policies": AllMapsOracle}, "give an instance"),
        ({"policies": lambda scores: [0]}, "an action for each"),
        ({"policies": lambda scores: [0, 5]}, "oracle's answer"),
        ({"policies": StumpOracle([[1], [2], [3]])}, "made for 3 contexts"),
        ({"policies": TableOracle([[0, 2]])}, "policies has 2"),
        ({"features": np.ones((2, 3, 1))}, r"\(2, 2, d\)"),
        ({"features": np.ones((2, 2, 1)), "policies": AllMapsOracle()}, "as a table"),
    ],
)
def test_bad_input(changes, message):
    given = {"context_probabilities": None, "rewards": REWARDS, "policies": POLICIES}
    with pytest.raises(InputError, match=message):
        ContextualBandit(**{**given, **changes})


@pytest.mark.parametrize("seed", range(10))
def test_oracles_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    features, scores = rng.integers(3, size=(5, 2)), rng.normal(size=(5, 3))
    stumps, maps = all_stumps(features, 3), np.array([*itertools.product(range(3), repeat=5)])
    pairs = [
        (StumpOracle(features), stumps),
        (AllMapsOracle(), maps),
        (TableOracle(stumps), stumps),
    ]
    for oracle, table in pairs:
        assert (oracle(scores) == table[scores[range(5), table].sum(axis=1).argmax()]).all()
        assert ContextualBandit(None, scores, oracle).log_policies >= math.log(len(table)) - 1e-12


def test_a_stump_is_named_by_a_rule_that_plays_it():
    features = np.random.default_rng(0).integers(4, size=(6, 2)) / 3
    oracle = StumpOracle(features)
    for policy in all_stumps(features, 3):
        rule = oracle.describe(policy, ["0", "1", "2"]).removeprefix("always ")
        assert [eval(rule, {"x0": x0, "x1": x1}) for x0, x1 in features] == policy.tolist()
