"""The staged and the Bayes bound, against exact minimax regrets and known rates."""

from itertools import product

import numpy as np
import pytest

from decopt import FiniteClass, InputError, families, regret_lower_bound
from tests.oracles.minimax_regret import minimax_regret

TRIAL = np.array([[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]])


def staged(models, rounds):
    return regret_lower_bound(models, rounds, method="staged").value


@pytest.mark.parametrize("seed", range(6))
def test_neither_bound_exceeds_the_exact_regret_and_the_lattice_nears_it(seed):
    rng = np.random.default_rng(seed)
    means = rng.choice([0, 0.2, 0.5, 0.7, 1], (3, 2)) if seed % 2 else rng.random((3, 2))
    means[0], means[1] = np.sort(means[0]), np.sort(means[1])[::-1]
    means[:2] += 0.1 - 0.2 * np.eye(2)
    models = FiniteClass.bernoulli(means.clip(0, 1))
    exact = minimax_regret(models.distributions.outcome_probabilities(), models.gaps, 6)
    assert 0.5 * exact <= staged(models, 6) <= exact + 1e-9
    assert 0.98 * exact <= regret_lower_bound(models, 6, method="bayes").value <= exact + 1e-9


def test_a_useless_arm_changes_nothing():
    needles = 0.5 + 0.03 * np.eye(8)
    plain = staged(FiniteClass.bernoulli(needles), 2000)
    assert plain > 33
    assert staged(FiniteClass.bernoulli(np.c_[needles, np.zeros(8)]), 2000) > 0.99 * plain


def test_noiseless_needles_cost_half_the_arms():
    assert 0.9 * 5.5 < staged(FiniteClass.bernoulli(np.eye(12)), 1000) <= 5.5


def test_the_hypercube_has_assouads_rate():
    arms = np.array(list(product([-1.0, 1.0], repeat=3)))
    assert staged(FiniteClass.gaussian(arms @ arms.T * 0.7 / 100), 10_000) > 0.33 * 3 * 100


@pytest.mark.parametrize("rounds", [10**4, 10**6])
def test_an_uninformative_price_costs_the_root_of_the_rounds(rounds):
    prices, slopes = np.linspace(0.5, 1.5, 41), np.array([[0.5], [0.5 + 1.5 * rounds**-0.25]])
    demand = 0.5 + slopes - slopes * prices
    models = FiniteClass(demand, noise="bernoulli", rewards=demand * prices)
    assert staged(models, rounds) > 0.1 * rounds**0.5


@pytest.mark.parametrize("rounds", [10**3, 10**5])
def test_the_tree_costs_the_root_of_its_triples_and_rounds(rounds):
    lift = 0.3 * (8 / rounds) ** 0.5
    models = families.tree(1, 2, 2, gamma=7 / (2 * lift)).models
    assert models.finite().means.max(axis=0).min() == 0  # Some policy never pulls.
    assert staged(models, rounds) > 0.2 * (8 * rounds) ** 0.5


def test_more_rounds_never_prove_less():
    bounds = [staged(FiniteClass.bernoulli(TRIAL), 10**power) for power in (0, 1, 3, 5, 8, 12)]
    assert bounds == sorted(bounds)


@pytest.mark.parametrize("method", ["staged", "bayes"])
def test_three_models_may_conflict_where_no_two_do(method):
    models = FiniteClass(np.full((3, 3), 0.5), noise="bernoulli", rewards=1 - np.eye(3))
    assert 0.99 * 10 <= regret_lower_bound(models, 30, method=method).value <= 10


@pytest.mark.parametrize("method", ["staged", "bayes"])
def test_a_decision_that_is_best_for_all_leaves_no_regret(method):
    for means in [[0.6, 0.5], [0.9, 0.1]], [[0.5]]:
        result = regret_lower_bound(FiniteClass.bernoulli(means), 100, method=method)
        assert result.value == 0
        assert "best for every model" in repr(result)


def test_a_statement_names_the_algorithms_that_it_covers():
    means = [[[0.6, 0.4], [0.4, 0.6]], [[0.4, 0.6], [0.6, 0.4]]]
    models = FiniteClass.contextual(means, [0.7, 0.3], [[0, 0], [1, 1]], noise="bernoulli")
    result = regret_lower_bound(models, 50, method="staged")
    assert "one of the 2 listed policies before it sees the context" in result.statement()
    assert "before it sees the context" in repr(result)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass.gaussian(TRIAL), {"method": "bayes"}, "needs a list of the outcomes"),
        (FiniteClass.bernoulli(np.eye(2, 1001)), {"method": "bayes"}, "limit of 2,000"),
        (FiniteClass.bernoulli(np.eye(2, 20_001)), {"method": "staged"}, "limit of 20,000"),
        (FiniteClass.bernoulli(TRIAL), {"method": "staged", "reference": 0}, "leave reference"),
        (FiniteClass.bernoulli(TRIAL), {"method": "bayes", "tolerance": 1}, "leave it out"),
        (FiniteClass(TRIAL), {"method": "staged"}, "means alone"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(InputError, match=message):
        regret_lower_bound(models, 10, **options)
