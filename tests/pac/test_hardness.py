import math
import tracemalloc

import numpy as np
import pytest

from decopt import AccuracyError, DecoptWarning, InputError
from decopt.pac import AllMapsOracle, ContextualBandit, TableOracle, complexity, complexity_program
from decopt.pac.programs import cell_design
from tests.campaigns import designs
from tests.oracles.designs import linear_variances


def arms(rewards, **options):
    return ContextualBandit([1.0], [rewards], np.arange(len(rewards))[:, None], **options)


def random_problem(seed, contexts=5, actions=3, policies=30, dimension=None):
    rng = np.random.default_rng(seed)
    features = dimension and rng.normal(size=(contexts, actions, dimension))
    rewards = (
        features @ rng.normal(size=dimension) if dimension else rng.random((contexts, actions))
    )
    table = rng.integers(actions, size=(policies, contexts))
    return ContextualBandit(rng.dirichlet(np.ones(contexts)), rewards, table, features=features)


@pytest.mark.parametrize("seed", range(30))
def test_hard_problems(seed):
    designs.check_complexity(seed)
    designs.check_linear_complexity(seed)


@pytest.mark.parametrize("count", [2, 5, 300])
@pytest.mark.parametrize("gap", [0.5, 2.0**-20])
def test_arms_with_equal_gaps(count, gap):
    result = complexity(arms([1.0] + [1 - gap] * (count - 1)), 0.0, delta=0.01)
    rho = (1 + math.sqrt(count - 1)) ** 2 / gap**2
    assert result.lower <= rho <= result.upper <= result.lower * (1 + 1e-6)
    assert result.saving == pytest.approx(2 * count / gap**2 / rho, rel=1e-6)
    assert result.samples == pytest.approx(rho * math.log(1 / 0.024), rel=1e-6)
    assert result.sample_lower_bound(0.01, sigma=2) == 4 * result.samples
    assert result.sample_lower_bound(0.5) == 0


def test_an_arm_close_to_the_best_is_told_apart_by_a_bad_one():
    vectors = np.array([[1, 0], [0, 1], [math.cos(0.01), math.sin(0.01)]])
    rewards = 2 * vectors[:, 0]
    result = complexity(arms(rewards, features=[vectors]), 0.0)
    assert result.value == pytest.approx(10100.0825, rel=1e-6)
    variances = linear_variances(vectors, result.p[0], vectors[1:] - vectors[0])
    assert (variances / (2 - rewards[1:]) ** 2).max() == pytest.approx(result.value, rel=1e-9)
    assert result.notes == ()


@pytest.mark.parametrize("dimension", [None, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_primal_in_cvxpy_agrees_with_the_dual(seed, dimension):
    problem = random_problem(seed, dimension=dimension)
    result, program = complexity(problem, 0.05), complexity_program(problem, 0.05)
    assert program.to_cvxpy().solve(solver="CLARABEL") == pytest.approx(result.lower, rel=1e-5)
    assert program.score(result.p) == pytest.approx(result.upper, rel=1e-9)
    assert program.score(np.eye(3)[[0] * 5]) > result.upper


def test_contexts_that_never_arrive_and_repeated_policies_change_nothing():
    problem = random_problem(0)
    more = ContextualBandit(
        [*problem.context_probabilities, 0],
        [*problem.rewards, [0, 1e9, 5]],
        [[*policy, action] for policy in problem.policies for action in (0, 1)],
    )
    designs.assert_overlap(complexity(problem, 0.0), complexity(more, 0.0))


@pytest.mark.parametrize(
    "problem",
    [
        arms([0.5, 0.5, 0.1]),
        arms([0.1 + 0.2, 0.3]),
        ContextualBandit(None, [[0.1, 0.2], [0.7, 0.6]], [[0, 0], [1, 1]]),
        ContextualBandit(None, [[0.5, 0.5], [0.7, 0.6]], AllMapsOracle()),
        ContextualBandit(None, np.zeros((2, 2)), AllMapsOracle()),
    ],
)
def test_two_optimal_policies(problem):
    with pytest.raises(InputError, match=r"infinite at epsilon 0\. Give a positive epsilon"):
        complexity(problem, 0.0)


def test_a_tie_at_a_positive_epsilon_is_noted():
    result = complexity(arms([0.5, 0.5]), 0.1)
    assert result.value == pytest.approx(400)
    assert "Several policies are optimal" in repr(result)


def test_rewards_that_are_not_linear_are_noted():
    assert "not linear" in repr(complexity(arms([0, 1, 0.5], features=[[[1], [2], [3]]]), 0.1))


def test_bad_input():
    for epsilon in (-1, math.nan, math.inf, "0.1"):
        with pytest.raises(InputError, match="epsilon is"):
            complexity(arms([0, 1]), epsilon)
    with pytest.raises(InputError, match="delta is"):
        complexity(arms([0, 1]), 0.1, delta=1)
    with pytest.raises(InputError, match="give a ContextualBandit"):
        complexity([[0, 1]], 0.1)
    with pytest.raises(InputError, match="overflow"):
        complexity(arms([0, 1e-200]), 0.0)
    with pytest.raises(InputError, match="too rarely"):
        complexity(ContextualBandit([1, 1e-320], np.eye(2), [[0, 0], [0, 1]]), 0.1)
    for policies in ([[1], [1]], TableOracle([[1]])):
        with pytest.raises(InputError, match="nothing to learn"):
            complexity(ContextualBandit([1], [[0, 1]], policies), 0.1)


def test_a_tolerance_is_met_or_raises_with_the_best_result():
    problem = random_problem(1)
    tight = complexity(problem, 0.05, tolerance=1e-6)
    assert tight.upper - tight.lower <= 1e-6 < 1e-8 * tight.value
    with pytest.raises(AccuracyError) as raised:
        complexity(problem, 0.05, tolerance=1e-20)
    designs.assert_overlap(raised.value.result, tight)


def test_an_oracle_out_of_time_warns_and_still_holds_the_value():
    problem = random_problem(2, 12, 4, 300)
    searched = ContextualBandit(
        problem.context_probabilities, problem.rewards, TableOracle(problem.policies)
    )
    with pytest.warns(DecoptWarning, match="longer time_limit"):
        result = complexity(searched, 0.2, time_limit=1e-9)
    assert result.searched
    assert not result.converged
    designs.assert_overlap(result, complexity(problem, 0.2))


def test_problems_too_large_for_newton_close_by_multiplicative_steps(monkeypatch):
    problem = random_problem(3, 20, 4, 400)
    expected = complexity(problem, 1.0)
    monkeypatch.setattr(cell_design, "_MOST_DENSE", 0)
    designs.assert_overlap(complexity(problem, 1.0), expected)


def test_memory_stays_below_a_dense_array():
    problem = random_problem(0, 100, 50, 2_000)
    complexity(arms([0, 1]), 0.0)  # So that imports are not counted.
    tracemalloc.start()
    complexity(problem, 0.001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 50 * 2_000 * 8 / 2
