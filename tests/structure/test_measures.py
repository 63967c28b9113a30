import math
import pickle
from itertools import product

import numpy as np
import pytest

from decopt import DecoptWarning, FiniteClass, InputError, TabularMDP, dec
from decopt.families.mdps import random_low_rank
from decopt.structure import bellman_rank, eluder_dimension, graves_lai, modulus_of_continuity
from tests.campaigns import structure


@pytest.mark.parametrize("seed", range(40))
def test_measures_agree_with_exact_arithmetic(seed):
    structure.check_eluder_dimension(seed)
    structure.check_modulus(seed)
    structure.check_graves_lai(seed)


def test_needles_surprise_at_all_decisions_but_one():
    result = eluder_dimension(FiniteClass(np.eye(40)), 0.5)
    assert (result.value, result.converged, result.searched) == (39, True, False)


def test_a_cube_s_eluder_dimension_is_its_dimension():
    corners = np.array([*product([0, 1], repeat=4)])
    assert eluder_dimension(FiniteClass(np.hstack([corners, -corners, corners])), 0.5).value == 4


def test_a_surprise_is_strict_even_in_decimals():
    assert 0.4 - 0.1 > 0.3
    assert eluder_dimension(FiniteClass([[0.1], [0.4]]), 0.3).value == 0
    assert eluder_dimension(FiniteClass([[0.1], [0.4]]), 0.29).value == 1
    assert eluder_dimension(FiniteClass([[0.1, 0.2]]), 0.0).sequence == ()


def test_a_stopped_search_brackets_the_eluder_dimension():
    models = FiniteClass(np.random.default_rng(0).random((12, 9)))
    with pytest.warns(DecoptWarning, match="longer time_limit"):
        rushed = eluder_dimension(models, 0.4, time_limit=1e-9)
    assert 1 <= len(rushed.sequence) == rushed.lower < eluder_dimension(models, 0.4).value
    assert eluder_dimension(models, 0.4).value <= rushed.upper
    assert "at least" in repr(rushed)


@pytest.mark.parametrize("radius", [0.1, 0.5, 1.0])
def test_modulus_of_a_gaussian_shift(radius):
    models = FiniteClass.gaussian(np.linspace(-5, 5, 10_001)[:, None], [1.0])
    result = modulus_of_continuity(models, radius, reference=[0.0])
    assert result.value == pytest.approx(math.sqrt(-8 * math.log1p(-(radius**2) / 2)), abs=1e-3)


def test_modulus_is_taken_at_each_decision():
    models = FiniteClass.gaussian(
        [[0, 0], [1, 1], [3, 3]], [1, 10], decision_names=["fine", "coarse"]
    )
    result = modulus_of_continuity(models, 1.0, reference=0, divergence="kl")
    assert (result.by_decision.tolist(), result.model, result.decision) == ([1, 3], "2", "coarse")
    empty = modulus_of_continuity(models, 0.0, reference=[0.5, 0.5])
    assert (empty.value, empty.model) == (0, None)


@pytest.mark.parametrize(("sigma", "lift"), [(1.0, 0.1), (0.3, 1e-9), (1e4, 2.0)])
def test_graves_lai_of_gaussian_arms(sigma, lift):
    gaps = np.array([0.0, 0.1, 0.25, 0.7])
    means = 1 - gaps + np.diag((gaps + lift) * (gaps > 0))
    result = graves_lai(FiniteClass.gaussian(means, sigma), reference=0)
    assert result.value == pytest.approx((2 * sigma**2 * gaps / (gaps + lift) ** 2).sum(), rel=1e-9)


def test_graves_lai_takes_kl_from_the_reference():
    result = graves_lai(FiniteClass.bernoulli([[0.5, 0.1], [0.5, 0.6]]), reference=0)
    kl = 0.1 * math.log(0.1 / 0.6) + 0.9 * math.log(0.9 / 0.4)
    assert result.value == pytest.approx(0.4 / kl)


def test_graves_lai_is_the_limit_of_the_dec_for_small_lifts():
    models = FiniteClass.gaussian([[1.0, 0.5, 0.2], [1.0, 1.01, 0.2], [1.0, 0.5, 1.01]])
    tail = 1e7 * dec(models, 1e7, reference=0, divergence="kl").value
    assert tail == pytest.approx(0.01 * graves_lai(models, reference=0).value, rel=1e-4)


def test_rivals_that_cost_nothing():
    models = FiniteClass.bernoulli([[0.5, 0.1], [0.4, 0.6], [0.5, 1.0], [0.5, 0.5]])
    result = graves_lai(models, reference=0)
    assert result.value == 0
    assert result.alternatives.tolist() == [False, True, True, False]
    assert result.allocation == pytest.approx([-2 / math.log(0.96), 0])
    assert "Infinite KL rules out 1" in repr(result)


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_a_low_rank_mdp_has_that_bellman_rank(rank):
    mdp = random_low_rank(4, 12, 3, rank, rng=rank)
    guesses = np.random.default_rng(0).random((40, *mdp.shape))
    assert bellman_rank(mdp, guesses).ranks.tolist() == [1, rank, rank, rank]
    assert bellman_rank(mdp, guesses * 1e-9 + mdp.q_values).value <= rank
    assert bellman_rank(mdp, guesses, tolerance=1e3).value == 0


def test_residuals_sum_to_a_q_function_s_error_about_its_own_policy():
    rng = np.random.default_rng(1)
    mdp = TabularMDP(rng.dirichlet(np.ones(5), (3, 5, 2)), rng.random((3, 5, 2)), np.full(5, 0.2))
    guesses = np.concatenate([[mdp.q_values], rng.random((30, *mdp.shape))])
    result = bellman_rank(mdp, guesses)
    errors = [mdp.initial @ q[0].max(axis=1) - mdp.value(q.argmax(axis=2)) for q in guesses]
    assert result.residuals.sum(axis=0).diagonal() == pytest.approx(errors)
    assert np.abs(result.residuals[:, :, 0]).max() < 1e-14
    assert result.value == 5
    two = bellman_rank(mdp, guesses, policies=guesses[:2].argmax(axis=3))
    assert two.residuals == pytest.approx(result.residuals[:, :2])


def test_results_print_and_pickle():
    models = FiniteClass.bernoulli([[0.5, 0.1], [0.5, 0.6]], decision_names=["old", "new"])
    for result in (
        eluder_dimension(models, 0.1),
        modulus_of_continuity(models, 1.0, reference=0),
        graves_lai(models, reference=0),
    ):
        assert "new" in repr(pickle.loads(pickle.dumps(result)))
    mdp = random_low_rank(2, 3, 2, 2, rng=0)
    assert "1 policy x 1 Q-function" in repr(bellman_rank(mdp, [mdp.q_values]))


def test_bad_input_is_named():
    models, mdp = FiniteClass([[0.5, 0.1], [0.5, 0.6]]), random_low_rank(2, 3, 2, 2, rng=0)
    with pytest.raises(InputError, match="epsilon is -1"):
        eluder_dimension(models, -1)
    with pytest.raises(InputError, match="at most 10,000,000 pairs"):
        eluder_dimension(FiniteClass(np.arange(5000)[:, None]), 1)
    with pytest.raises(InputError, match="means alone"):
        graves_lai(models, reference=0)
    with pytest.raises(InputError, match="reference is None"):
        modulus_of_continuity(models, 0.1, reference=None)
    with pytest.raises(InputError, match=r"here \(N, 2, 3, 2\)"):
        bellman_rank(mdp, np.zeros((4, 2, 2, 3)))
    with pytest.raises(InputError, match="give a TabularMDP"):
        bellman_rank(models, np.zeros((4, 2, 3, 2)))
