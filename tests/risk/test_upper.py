import copy
import math

import numpy as np
import pytest

from decopt import FiniteClass, InputError, Randomized, dec, regret_upper_bound
from decopt.online.agents.e2d import E2D
from decopt.online.estimators.weights import ExponentialWeights
from tests.campaigns import bounds as campaigns

NEEDLES = 0.5 + 0.1 * np.eye(5)


@pytest.mark.parametrize("seed", range(36))
def test_no_reference_beats_the_dec_that_is_used(seed):
    campaigns.check_upper_bound(seed)


def test_with_few_rounds_it_is_the_regret_of_blind_play():
    result = regret_upper_bound(FiniteClass.bernoulli(NEEDLES), 10)
    assert (result.gamma, result.converged) == (0, True)
    assert result.value == pytest.approx(10 * 0.08)


def test_it_is_never_worse_than_the_bandit_bound_even_with_no_time():
    models = FiniteClass.bernoulli(np.random.default_rng(0).random((40, 6)))
    result = regret_upper_bound(models, 10**5, time_limit=1e-9)
    assert result.value <= math.sqrt(5 * 10**5 * math.log(40)) * (1 + 1e-6)
    assert not result.converged
    assert "longer time_limit" in repr(result)


def test_two_models_match_a_grid_over_gamma_and_mixtures():
    models = FiniteClass.bernoulli([[0.5, 0.4], [0.5, 0.7]])
    share = np.linspace(0, 1, 4001)[:, None]
    gammas = np.geomspace(1, 1000, 500)
    worst = np.minimum(0.2 * share, 0.1 * (1 - share) - gammas * 0.09 * share * (1 - share))
    best = (1000 * worst.max(axis=0) + gammas * math.log(2)).min()
    result = regret_upper_bound(models, 1000, time_limit=60)
    assert result.converged
    assert result.floor <= best * 1.005
    assert best * 0.999 <= result.value <= best * 1.015


def test_gaussian_classes_cover_references_worse_than_any_member():
    models = FiniteClass.gaussian(NEEDLES, 0.5)
    result = regret_upper_bound(models, 10**4, time_limit=60)
    assert "Randomized" in result.reference
    worst_member = dec(models, result.gamma / 10)
    drawn = dec(models, result.gamma / 10, reference=Randomized(np.full(5, 0.2)))
    assert worst_member.upper < drawn.lower
    for share in np.linspace(0.2, 1, 9):
        weights = np.append(share, np.full(4, (1 - share) / 4))
        assert dec(models, result.gamma, reference=Randomized(weights)).lower <= result.dec


@pytest.mark.parametrize("build", [FiniteClass.bernoulli, FiniteClass.gaussian])
def test_it_assumes_the_estimator_that_e2d_uses(build):
    models = build(NEEDLES)
    result = regret_upper_bound(models, 10)
    assert result.estimation_error == pytest.approx(ExponentialWeights(models).error_bound())


def test_it_bounds_the_exact_expected_regret_of_e2d():
    models, rounds = FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]]), 5
    bound = regret_upper_bound(models, rounds)

    def regret(estimator, left):
        if not left:
            return np.zeros(2)
        p = dec(models, bound.gamma, reference=estimator.predict()).p
        total = models.gaps @ p
        for decision in np.flatnonzero(p).tolist():
            for outcome in (0, 1):
                later = copy.deepcopy(estimator)
                later.update(decision, outcome)
                chance = np.exp(models.log_likelihood(decision, outcome))
                total += p[decision] * chance * regret(later, left - 1)
        return total

    assert 0.4 < regret(E2D(models, gamma=bound.gamma).estimator, rounds).max() <= bound.value < 2


def test_one_model_has_no_regret():
    assert regret_upper_bound(FiniteClass.gaussian([[0.2, 0.7]]), 10**6).value == 0


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass(NEEDLES), {}, "means alone"),
        (FiniteClass.bernoulli(NEEDLES), {"time_limit": 0}, "time_limit"),
        (FiniteClass.bernoulli(NEEDLES), {"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(InputError, match=message):
        regret_upper_bound(models, 10, **options)


def test_the_error_covers_settling_on_the_wrong_member():
    result = regret_upper_bound(FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]]), 10**12)
    assert result.estimation_error == pytest.approx(np.log(2) + 2)
