import json
import math
import pickle
from pathlib import Path

import cvxpy as cp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from decopt import (
    AccuracyError,
    InputError,
    LinearClass,
    Mixture,
    StepSolver,
    dec,
    dec_curve,
    dec_program,
    inverse_gap_weighting,
    score,
)
from decopt.classes.forms import class_from_dict
from tests.campaigns import linear as campaigns
from tests.oracles.linear import plain_problem

CONIC = ["clarabel", "scs", "ecos"]
FEATURES = np.random.default_rng(0).normal(size=(7, 3))
MEANS = FEATURES @ [0.3, -0.2, 0.1]


def small_classes():
    rng = np.random.default_rng(1)
    observations = [rng.normal(size=(rows, 3)) for rows in (0, 1, 2, 1, 0, 4, 1)]
    graph = rng.random((7, 7)) * (rng.random((7, 7)) < 0.5)
    return {
        "bandit": LinearClass(FEATURES),
        "monitoring": LinearClass(FEATURES, observations=observations),
        "graph": LinearClass.from_graph(graph),
    }


CLASSES = pytest.mark.parametrize("models", small_classes().values(), ids=list(small_classes()))


# The single seeds once left a slack far above its constraint's room, which jammed the steps.
@pytest.mark.parametrize(
    ("check", "seeds"),
    [
        (campaigns.check_linear_bandit, range(40)),
        (campaigns.check_partial_monitoring, range(40)),
        (campaigns.check_graph, range(40)),
        (campaigns.check_observability, range(20)),
        (campaigns.check_warm_start, range(21)),
    ],
)
def test_hard_classes(check, seeds):
    for seed in seeds:
        check(seed)


def test_classes_that_once_failed():
    for case in json.loads((Path(__file__).parents[1] / "data" / "hard-linear.json").read_text()):
        features, reference = np.array(case["features"]), np.array(case["reference"])
        observations = [np.reshape(rows, (-1, features.shape[1])) for rows in case["observations"]]
        certify = campaigns.certify_warm if case["warm"] else campaigns.certify
        certify(class_from_dict(case["class"]), case["gamma"], reference, features, observations)


@pytest.mark.parametrize("solver", CONIC)
def test_named_solvers_close_on_hard_classes(solver):
    for seed in range(9):
        assert campaigns.check_named_solver(seed, solver)


@CLASSES
def test_matches_the_program_as_written_on_paper(models):
    plain = plain_problem(models.features, models.observations, MEANS, 3.0).solve(solver="CLARABEL")
    assert dec(models, 3.0, reference=MEANS).value == pytest.approx(plain, rel=1e-5)


@CLASSES
@pytest.mark.parametrize("solver", CONIC)
def test_states_a_true_socp(models, solver):
    problem = dec_program(models, 3.0, reference=MEANS).to_cvxpy()
    assert not problem.get_problem_data(cp.SCS)[0]["dims"].psd
    result = dec(models, 3.0, reference=MEANS)
    assert problem.solve(solver=solver.upper()) == pytest.approx(result.value, rel=1e-3)
    np.testing.assert_allclose(problem.var_dict["p"].value, result.p, atol=2e-3)


@pytest.mark.parametrize("kind", ["bandit", "graph"])
@pytest.mark.parametrize("gamma", [0.01, 3.0, 1e5])
def test_witnesses_are_members_and_earn_the_lower_end(kind, gamma):
    models = small_classes()[kind]
    result = dec(models, gamma, reference=MEANS)
    witness = result.witness
    fitted = models.features @ np.linalg.lstsq(models.features, witness.T)[0]
    np.testing.assert_allclose(fitted.T, witness, atol=1e-11)
    chances = np.eye(7) if models.graph is None else models.graph
    payoff = witness.max(axis=1)[:, None] - witness - gamma * (witness - MEANS) ** 2 @ chances.T
    assert (result.prior @ payoff).min() == pytest.approx(result.lower, rel=1e-7)


@CLASSES
def test_bracket_is_recomputed_from_p_and_the_prior(models):
    result, program = dec(models, 3.0, reference=MEANS), dec_program(models, 3.0, reference=MEANS)
    assert program.bracket(result.p, result.prior) == pytest.approx((result.lower, result.upper))
    lower, upper = program.bracket(np.full(7, 1 / 7), np.full(7, 1 / 7))
    assert lower < 0.99 * result.value < 1.01 * result.value < upper


@pytest.mark.parametrize("gamma", [1e-2, 10.0, 1e6, 1e9])
def test_unrelated_arms_give_inverse_gap_weighting(gamma):
    result = dec(LinearClass.bandit(7), gamma, reference=MEANS)
    assert result.lower <= 6 / (4 * gamma) <= result.upper
    np.testing.assert_allclose(result.p, inverse_gap_weighting(MEANS, gamma), rtol=1e-2)


@pytest.mark.parametrize("gamma", [1e-2, 1e2, 1e6])
def test_polynomial_features_keep_their_accuracy(gamma):
    points = np.linspace(0, 1, 200)
    result = dec(LinearClass(np.vander(points, 15)), gamma, reference=points - points**3)
    assert result.lower <= 14 / (4 * gamma) <= result.upper


def test_features_of_low_rank_but_for_rounding():
    blurred = LinearClass(FEATURES @ np.random.default_rng(2).normal(size=(3, 9)))
    assert blurred.rank == 3
    expected = dec(LinearClass(FEATURES), 50.0, reference=MEANS).value
    assert dec(blurred, 50.0, reference=MEANS).value == pytest.approx(expected, rel=1e-6)


def test_a_short_arm_still_counts_towards_the_rank():
    result = dec(LinearClass([[1, 1], [1e-18, -1e-18]]), 1.0, reference=[0, 0])
    assert result.lower <= 1 / 4 <= result.upper


@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_scaling_rewards_scales_the_value(scale):
    plain = dec(LinearClass(FEATURES), 20.0, reference=MEANS)
    scaled = dec(LinearClass(FEATURES), 20.0 / scale, reference=scale * MEANS)
    assert scaled.value == pytest.approx(scale * plain.value, rel=1e-6)
    np.testing.assert_allclose(scaled.p, plain.p, atol=1e-5)


def test_a_thousand_arms():
    features = np.random.default_rng(3).normal(size=(1000, 10))
    features[:, 0] = 1
    result = dec(LinearClass(features), 1e3, reference=features[:, 1])
    assert result.lower <= 9 / 4e3 <= result.upper <= result.lower * (1 + 1e-6)


def test_matches_vowpal_wabbit_on_two_arms_that_reveal_each_other():
    result = dec(LinearClass.from_graph([[0, 1], [1, 0]]), 2.5, reference=[-0.1998, -0.0999])
    np.testing.assert_allclose(result.p, [0.382, 0.618], atol=5e-4)


@pytest.mark.parametrize(
    ("graph", "verdict", "rate"),
    [(nx.complete_graph(4), "strong", -1), (nx.star_graph(3), "weak", -0.5)],
)
def test_observability_sets_the_rate(graph, verdict, rate):
    models = LinearClass.from_graph(graph)
    curve = dec_curve(models, [1e4, 1e5, 1e6], reference=[0, 1, 1, 0.5])
    assert models.observability == verdict
    assert f"{verdict}ly observable" in repr(curve.results[0])
    assert curve.rate == pytest.approx(rate, abs=0.01)


def test_every_form_of_a_graph_gives_the_same_chances():
    graph = nx.DiGraph([("b", "a", {"weight": 0.25}), ("b", "b", {"weight": 0.5})])
    graph.add_edge("a", "b", weight=1)
    chances = [[0.5, 0.25], [1, 0]]
    frame = pd.DataFrame(chances, index=["b", "a"], columns=["b", "a"])[["a", "b"]]
    for given in (graph, frame):
        assert LinearClass.from_graph(given).decision_names == ("b", "a")
    for given in (graph, frame, chances, sparse.csr_array(chances)):
        assert LinearClass.from_graph(given).graph.tolist() == chances
    assert LinearClass.from_graph(graph, weight=None).graph.tolist() == [[1, 1], [1, 0]]
    assert LinearClass.from_graph(graph, self_loops=True).graph.tolist() == [[1, 0.25], [1, 1]]


def test_references_are_matched_by_name():
    models = LinearClass.from_graph(nx.DiGraph([(2, 0), (0, 1), (1, 2), (2, 2)]))
    expected = dec(models, 5.0, reference=[0.9, 0.1, 0.4]).value
    for reference in ({0: 0.1, 1: 0.4, 2: 0.9}, pd.Series([0.1, 0.4, 0.9])):
        assert dec(models, 5.0, reference=reference).value == expected


def test_every_form_of_observations_gives_the_same_value():
    frame = pd.DataFrame(FEATURES, index=list("abcdefg"))
    expected = dec(LinearClass(frame), 5.0, reference=MEANS).value
    for given in (FEATURES, FEATURES[:, None], frame[::-1], dict(frame[::-1].iterrows())):
        result = dec(LinearClass(frame, observations=given), 5.0, reference=MEANS)
        assert result.value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("hidden", range(3))
def test_a_decision_that_nothing_reveals_is_named(hidden):
    graph = np.ones((3, 3))
    graph[:, hidden] = 0
    models = LinearClass.from_graph(graph, decision_names=["a", "b", "c"])
    result = dec(models, 1.0, reference=[0.1, 0.2, 0.3])
    assert models.observability == "none"
    assert result.lower == result.value == np.inf
    assert f'reward of "{"abc"[hidden]}"' in result.notes[-1]
    with pytest.raises(InputError, match="Infinite"):
        dec_program(models, 1.0, reference=[0, 0, 0]).to_cvxpy()


def test_only_differences_need_observing():
    mixing = np.random.default_rng(4).normal(size=(2, 2))
    duel = LinearClass(mixing, observations=[mixing[0] - mixing[1], None])
    # Duelling with chance x risks x or (1 - x)^2 / x, over 4 gamma; they meet at x = 1/2.
    assert dec(duel, 1.0, reference=[0, 0]).value == pytest.approx(1 / 8, rel=1e-6)
    blind = LinearClass(mixing, observations=[mixing[0] + mixing[1], None])
    assert dec(blind, 1.0, reference=[0, 0]).value == np.inf


def test_scores_a_p_with_zeros():
    models = LinearClass([[1, 0], [0, 1], [1, 1]], decision_names=["x", "y", "both"])
    spanning = score(models, 1.0, [0.5, 0.5, 0], reference=[0, 0, 0])
    assert spanning.lower <= 1 / 4 <= spanning.upper
    assert score(models, 1.0, [0, 0, 1], reference=[0, 0, 0]).value == np.inf
    # The second parameter goes unseen, and no reward depends on it.
    idle = LinearClass([[1, 0], [0, 0]], observations=[[1, 0], [0, 1]])
    assert score(idle, 1.0, [1, 0], reference=[0, 0]).value == pytest.approx(1 / 4)


def test_gamma_zero_is_infinite_unless_the_decisions_are_alike():
    assert dec(LinearClass(FEATURES), 0, reference=MEANS).value == np.inf
    for models in (LinearClass([[1, 2]]), LinearClass([[0], [0]]), LinearClass.from_graph([[0]])):
        reference = np.zeros(len(models.features))
        for gamma in (0, 1):
            result = dec(models, gamma, reference=reference)
            assert result.lower == result.upper == 0
        assert dec_program(models, 1, reference=reference).to_cvxpy().solve() == 0


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize("gamma", [5e-324, 1e-300, 1e30, 1e150])
@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e149])
def test_extreme_scales_give_a_true_bracket(gamma, scale, solver):
    models = LinearClass(np.eye(3) * scale)
    try:
        result = dec(models, gamma, reference=[0, scale / 2, scale], solver=solver)
    except AccuracyError as error:
        if solver == "auto" and 1 / (2 * gamma) < math.inf:
            raise
        result = error.result
    assert result.lower <= 1 / (2 * gamma) <= result.upper


def test_a_tolerance_out_of_reach_raises_with_the_best_result():
    with pytest.raises(AccuracyError) as caught:
        dec(LinearClass.bandit(7), 1.0, reference=MEANS, tolerance=1e-30)
    assert 1.5 - 1e-7 < caught.value.result.lower <= 1.5 <= caught.value.result.upper < 1.5 + 1e-7


@CLASSES
def test_a_warm_solver_pickles(models):
    step_solver = StepSolver(models)
    step_solver.solve(3.0, reference=MEANS)
    copy = pickle.loads(pickle.dumps(step_solver))
    results = [each.solve(4.0, reference=MEANS) for each in (step_solver, copy)]
    np.testing.assert_array_equal(results[0].p, pickle.loads(pickle.dumps(results[1])).p)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": np.arange(7.0)}, r"No linear model gives this reference: reference\["),
        ({"reference": [0.3, -0.2, 0.1]}, "3 entries"),
        ({"reference": 0}, "features @ theta"),
        ({"reference": Mixture([1.0])}, "features @ theta"),
        ({}, "infinitely many"),
        ({"reference": MEANS, "divergence": "kl"}, "means alone"),
        ({"reference": MEANS, "solver": "highs"}, "not an LP"),
    ],
)
def test_refuses_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        dec(LinearClass(FEATURES), 1.0, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearClass([[1, np.nan]]), r"features\[0, 1\]"),
        (lambda: LinearClass(np.ones((10_001, 1))), "limits are 10,000"),
        (lambda: LinearClass([[1, 0]], observations=[[1, 0], [0, 1]]), "has 2 matrices"),
        (lambda: LinearClass([[1, 0]], observations=[[[1, 0, 0]]]), r"shape \(1, 3\)"),
        (lambda: LinearClass([[1, 0]], observations=[[[1, 0], [1]]]), r"observations\[0\]"),
        (lambda: LinearClass([[1, 0]], observations={"a": [1, 0]}), 'labelled "a"'),
        (lambda: LinearClass.bandit(2.5), "arms is 2.5"),
        (lambda: LinearClass.from_graph([[1, 0]]), "one row and one column"),
        (lambda: LinearClass.from_graph(nx.Graph()), "0 nodes"),
        (lambda: LinearClass.from_graph(nx.karate_club_graph()), "weight=None"),
        (lambda: LinearClass.from_graph(nx.Graph([(0, 1, {"weight": "x"})])), "not a number"),
        (lambda: LinearClass.from_graph(pd.DataFrame([[1]], ["a"], ["b"])), "Label both"),
        (
            lambda: dec_program(
                LinearClass(np.eye(2).repeat(300, 0)), 1, reference=[0] * 600
            ).to_cvxpy(),
            "limit is 250,000",
        ),
    ],
)
def test_refuses_bad_classes(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_bandit_points_features_to_the_constructor():
    with pytest.raises(InputError, match=r"use LinearClass\(features\)"):
        LinearClass.bandit(np.eye(2))
