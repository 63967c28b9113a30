import itertools
import math

import numpy as np
import pandas as pd
import pytest

from decopt import InputError
from decopt.pac import optimal_design
from tests.campaigns import designs


@pytest.mark.parametrize("seed", range(30))
def test_hard_problems(seed):
    designs.check_optimal_design(seed)


def test_a_g_optimal_value_is_the_rank():
    result = optimal_design([[1, 0, 1], [0, 1, 1], [1, 1, 2]])
    assert result.lower <= 2 <= result.upper <= 2 + 2e-6


def test_cubic_regression_samples_the_legendre_points():
    inner = 1 / math.sqrt(5)
    points = np.array([-1, -inner, inner, 1, -0.8, -0.2, 0, 0.3, 0.7])
    result = optimal_design(np.vander(points, 4))
    assert result.allocate(40).tolist() == [10] * 4 + [0] * 5
    assert result.variance(result.allocate(40)) == pytest.approx(0.1)


def test_a_singular_design_puts_all_on_the_target():
    result = optimal_design(np.eye(3), [0, 2, 0])
    assert result.p.tolist() == [0, 1, 0]
    assert result.allocate(1).tolist() == [0, 1, 0]
    assert result.value == pytest.approx(4)
    assert result.variance([5, 0, 5]) == result.variance([0, 0, 0]) == math.inf


@pytest.mark.parametrize(
    ("features", "target"), [([[1, 0]], [0, 1]), ([[1, 0]], [1, 1e-30]), ([[1, 1]], [1, 1 + 1e-9])]
)
def test_a_target_outside_the_span_is_not_estimable(features, target):
    with pytest.raises(InputError, match="not estimable"):
        optimal_design(features, target)


def test_fewer_samples_than_decisions_in_the_design():
    angles = np.linspace(0, math.pi, 60, endpoint=False)
    result = optimal_design(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert result.allocate(10).sum() == 10
    assert result.variance(result.allocate(10)) == pytest.approx(2 / 10, rel=0.05)
    with pytest.raises(InputError, match="at least 2"):
        result.allocate(1)


@pytest.mark.parametrize(("factors", "runs"), [(4, 8), (5, 8), (7, 8), (11, 12)])
def test_exchanges_find_an_orthogonal_fraction(factors, runs):
    corners = np.array([(1, *row) for row in itertools.product((-1, 1), repeat=factors)])
    result = optimal_design(corners)
    counts = result.allocate(runs)
    assert ((corners.T * counts) @ corners == runs * np.eye(factors + 1)).all()
    assert 1 - 1e-6 <= result.efficiency(counts) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_whole_runs_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    features, repeats = rng.normal(size=(8, 3)), bool(seed % 2)
    targets = None if seed < 3 else rng.normal(size=(2, 3))
    result, earlier = optimal_design(features, targets), np.eye(8, dtype=int)[0] * (seed % 3)
    free = [at for at in range(8) if repeats or not earlier[at]]
    choose = itertools.combinations_with_replacement if repeats else itertools.combinations
    every = np.array([np.bincount(runs, minlength=8) for runs in choose(free, 4)]) + earlier
    grams = np.einsum("ka,ai,aj->kij", every, features, features) + 1e-12 * np.eye(3)
    least = np.einsum("ti,kij,tj->kt", result.targets, np.linalg.inv(grams), result.targets)
    counts = result.allocate(4, repeats=repeats, earlier=earlier) + earlier
    assert (counts == every).all(axis=1).any()
    assert result.variance(counts) == pytest.approx(least.max(axis=1).min())


def test_runs_that_cannot_be_made():
    result = optimal_design(np.eye(3), decision_names=[*"abc"])
    assert result.allocate(2, repeats=False, earlier={"b": 5}).tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="only 2 decisions"):
        result.allocate(3, repeats=False, earlier={"b": 5})
    with pytest.raises(InputError, match="whole number"):
        result.allocate(3, earlier=[0.5, 0, 0])


@pytest.mark.parametrize("seed", range(4))
def test_many_candidates(seed):
    designs.check_many_candidates(seed)


def test_labels():
    features = pd.DataFrame([[1, 0], [1, 1]], index=["control", "drug"], columns=["base", "effect"])
    result = optimal_design(features, pd.Series({"effect": 1, "base": 0}))
    assert result.variance({"drug": 1, "control": 1}) == pytest.approx(2)
    assert "control (0.5)" in repr(result)


@pytest.mark.parametrize(
    ("features", "targets", "message"),
    [
        ([1, 2], None, r"shape \(decisions, d\)"),
        ([[0, 0]], None, "all zeros"),
        ([[1, 0]], [0, 0], "all zeros"),
        ([[1, 0]], [1], "same length"),
        ([[1, 0]], [], "empty"),
        ([[1, 0]], 3, "targets is 3"),
        ([[1, 0]], [[1, 0], [1]], r"targets\[1\]"),
        ([[1, 0]], [math.nan, 0], "finite"),
        ([[1e-150]], [1e150], "Rescale"),
        (np.eye(300), np.eye(300), "at most 10,000,000"),
        (np.broadcast_to(1.0, (10**6, 51)), None, "50,000,000"),
    ],
)
def test_bad_input(features, targets, message):
    with pytest.raises(InputError, match=message):
        optimal_design(features, targets)
