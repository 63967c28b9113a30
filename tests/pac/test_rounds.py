import math

import numpy as np
import pytest

from decopt import InputError
from decopt.pac import AllMapsOracle, ContextualBandit, TableOracle, round_design, round_program
from tests.campaigns import designs

OPTIONS = {"baseline": 0, "samples": 500, "delta": 0.05}


def random_problem(seed, dimension=None):
    rng = np.random.default_rng(seed)
    features = dimension and rng.normal(size=(4, 3, dimension))
    table = np.unique(rng.integers(3, size=(20, 4)), axis=0)
    return ContextualBandit(None, rng.random((4, 3)), table, features=features)


@pytest.mark.parametrize("seed", range(30))
def test_hard_problems(seed):
    designs.check_round_design(seed)
    designs.check_oracle_design(seed)


@pytest.mark.parametrize("gap", [-0.25, 0.0, 0.125, 0.3, 0.5])
def test_arms_with_equal_gaps(gap):
    problem = ContextualBandit([1], [[gap, 0, 0, 0, 0]], np.arange(5)[:, None])
    result = round_design(problem, baseline=0, samples=100, delta=math.exp(-1))
    assert result.lower <= 0.3 - gap <= result.upper <= result.lower + 1e-5


@pytest.mark.parametrize("dimension", [None, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_primal_in_cvxpy_agrees(seed, dimension):
    problem = random_problem(seed, dimension)
    stated = round_program(problem, **OPTIONS).to_cvxpy().solve(solver="CLARABEL")
    assert stated == pytest.approx(round_design(problem, **OPTIONS).value, rel=2e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_and_gammas_are_a_saddle_point_of_h(seed):
    problem, rng = random_problem(seed), np.random.default_rng(seed)
    options = {**OPTIONS, "baseline": int(np.argmax([*map(problem.value, problem.policies)]))}
    result, program = round_design(problem, **options), round_program(problem, **options)
    assert program.dual(result.weights, result.gammas) == pytest.approx(result.value, rel=1e-4)
    for _ in range(20):
        gammas = result.gammas * rng.lognormal(0, 0.3, len(result.gammas))
        assert program.dual(result.weights, gammas) >= result.lower - 1e-9


def test_oracle_calls_are_counted_and_the_weights_are_sparse():
    rng, calls = np.random.default_rng(0), []
    table = TableOracle(rng.integers(3, size=(500, 10)))
    problem = ContextualBandit(None, rng.random((10, 3)), lambda s: calls.append(1) or table(s))
    calls.clear()
    result = round_design(problem, baseline=table.policies[0], samples=500, delta=0.05)
    assert result.oracle_calls == len(calls) > 0
    assert len(result.weights) < 50


def test_bad_input():
    problem = random_problem(0)
    for name, value in [("baseline", 99), ("baseline", [0]), ("samples", 0.5), ("delta", 0)]:
        with pytest.raises(InputError, match=name):
            round_design(problem, **{**OPTIONS, name: value})
    searched = ContextualBandit(None, problem.rewards, AllMapsOracle())
    with pytest.raises(InputError, match="action in each context"):
        round_design(searched, **OPTIONS)
    with pytest.raises(InputError, match="as a table"):
        round_program(searched, **{**OPTIONS, "baseline": [0] * 4})
    program, one_hot = round_program(problem, **OPTIONS), np.eye(len(problem.policies))
    with pytest.raises(InputError, match="baseline takes no weight"):
        program.dual(one_hot[0], one_hot[0])
    with pytest.raises(InputError, match="positive gamma"):
        program.dual(one_hot[1], one_hot[0])
