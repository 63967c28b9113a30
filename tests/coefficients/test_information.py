import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.stats import entropy

from decopt import (
    FiniteClass,
    InputError,
    Mixture,
    Randomized,
    dec,
    information_ratio,
    load,
    optimistic_bound,
    worst_information_ratio,
)
from decopt.coefficients.information import information_directed
from tests.campaigns import variants
from tests.campaigns.regressions import each_saved

KINDS = ("bayes", "frequentist")


def random_problem(seed, models=8, decisions=4):
    rng = np.random.default_rng(seed)
    return FiniteClass.bernoulli(rng.random((models, decisions))), rng.dirichlet(np.ones(models))


@pytest.mark.parametrize("seed", range(40))
def test_one_prior_s_bracket_holds_the_exact_ratio(seed):
    variants.check_information_ratio(seed)


@pytest.mark.parametrize("seed", range(30))
def test_bayesian_ratio_lies_between_its_prior_and_the_dec(seed):
    variants.check_bayesian_ratio(seed)


@pytest.mark.parametrize("seed", range(60))
def test_a_mixture_s_divergences_are_bracketed(seed):
    variants.check_mixture_divergences(seed)


@pytest.mark.parametrize("seed", range(30))
def test_no_distribution_beats_the_frequentist_ratio(seed):
    variants.check_frequentist_ratio(seed)


def test_needles_have_the_ratio_of_their_number_less_one():
    result = information_ratio(FiniteClass(0.5 + 0.1 * np.eye(6)), np.full(6, 1 / 6))
    assert (result.value, result.thompson_ratio) == pytest.approx((5, 5))


def test_a_revealing_decision_is_played_though_it_is_never_best():
    chances = np.full((2, 3, 4), 0.0)
    chances[:, :2, :2] = [[[0.49, 0.51], [0.5, 0.5]], [[0.5, 0.5], [0.49, 0.51]]]
    chances[:, 2, 2:] = np.eye(2)
    models = FiniteClass.categorical(chances, [0, 1, 0, 0])
    result = information_ratio(models, [0.5, 0.5], gain="mutual")
    assert result.gains[2] == pytest.approx(math.log(2))
    assert result.p[2] > 0 == result.thompson_p[2]
    assert result.value < result.thompson_ratio / 10


def test_mutual_information_is_a_drop_in_entropy():
    rng = np.random.default_rng(0)
    chances, prior = rng.dirichlet(np.ones(5), (9, 3)), rng.dirichlet(np.ones(9))
    models = FiniteClass.categorical(chances, rng.random(5))
    joint = np.einsum("m,mb,mak->abk", prior, np.eye(3)[models.means.argmax(axis=1)], chances)
    drops = [entropy(j.sum(axis=0)) + entropy(j.sum(axis=1)) - entropy(j.ravel()) for j in joint]
    assert information_ratio(models, prior, gain="mutual").gains == pytest.approx(drops)


@pytest.mark.parametrize("gain", ["variance", "mutual"])
def test_the_quick_distribution_is_the_checked_one(gain):
    for seed in range(10):
        models, prior = random_problem(seed)
        expected = information_ratio(models, prior, gain=gain).p
        assert information_directed(models, prior, gain) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("gain", ["variance", "mutual"])
@pytest.mark.parametrize("doubt", [0.0, 1e-200, 5e-324])
def test_a_settled_prior_plays_its_best_decision(gain, doubt):
    models = FiniteClass.bernoulli([[0.5, 0.0], [0.5, 0.9]])
    assert information_directed(models, np.array([1.0, doubt]), gain)[0] == pytest.approx(1)
    # However small the doubt, settling it costs 4 * 0.4 * 0.5 for each 0.9^2 of variance.
    expected = 0.8 / 0.81 if doubt > 1e-250 else 0
    assert information_ratio(models, [1.0, doubt]).value == pytest.approx(expected)


@pytest.mark.parametrize(("gain", "divergence"), [("variance", "squared"), ("mutual", "kl")])
def test_one_prior_bounds_the_hull_s_dec_from_below(gain, divergence):
    models, prior = random_problem(1)
    result, best = information_ratio(models, prior, gain=gain), models.means.argmax(axis=1)
    given = [np.average(models.means, axis=0, weights=prior * (best == b)) for b in set(best)]
    for gamma in (0.0, 1.0, 10.0):
        part_of_hull = dec(
            FiniteClass.bernoulli(given),
            gamma,
            reference=prior @ models.means,
            divergence=divergence,
        )
        assert result.hull_dec_lower_bound(gamma) <= part_of_hull.upper
    gammas = np.geomspace(0.01, 100, 4000)
    peak = max(4 * gamma * result.hull_dec_lower_bound(gamma) for gamma in gammas)
    assert peak == pytest.approx(result.value, rel=5e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_worst_ratio_of_needles(kind):
    needles = FiniteClass(0.5 + 0.1 * np.eye(5))
    result = worst_information_ratio(needles, reference=np.full(5, 0.5), kind=kind)
    assert result.value == pytest.approx(4**2 / 5, rel=2e-6)


def test_a_supremum_reached_only_in_the_limit():
    models = FiniteClass([[0.5, 0.4], [0.5, 0.6]])
    bayes, frequentist = (worst_information_ratio(models, reference=0, kind=k) for k in KINDS)
    assert bayes.lower <= 1 <= bayes.upper
    assert bayes.gamma > 1e6
    assert frequentist.lower == frequentist.value == math.inf
    assert "Every p costs" in repr(frequentist)


def test_a_tie_broken_by_rounding_does_not_make_the_ratio_infinite():
    first, second = [0.1, 0.2, 0.7], [0.2, 0.0, 0.8]
    rewards = [[0.1, 0.4, 0.7]] * 2
    models = FiniteClass.categorical([[first, [1, 0, 0]], [first, second]], rewards)
    assert abs(np.subtract(*models.means[1])) < 1e-15
    assert worst_information_ratio(models, reference=0, kind="frequentist").value == 0


@pytest.mark.parametrize("seed", range(4))
def test_bayes_is_the_peak_of_the_dec_and_frequentist_is_the_cone_program(seed):
    models, prior = random_problem(seed, 30, 5)
    reference = (Mixture, Randomized)[seed % 2](prior)
    bayes, frequentist = (
        worst_information_ratio(models, reference=reference, kind=k) for k in KINDS
    )
    peak = 4 * bayes.gamma * dec(models, bayes.gamma, reference=reference).value
    assert peak == pytest.approx(bayes.value, rel=2e-6)
    p, tables = (
        cp.Variable(5, nonneg=True),
        zip(models.gaps, models.divergences(reference), strict=True),
    )
    worst = cp.max(cp.hstack([cp.quad_over_lin(gap @ p, error @ p) for gap, error in tables]))
    cone = cp.Problem(cp.Minimize(worst), [cp.sum(p) == 1]).solve(solver="CLARABEL")
    assert frequentist.value == pytest.approx(cone, rel=1e-5)
    assert bayes.lower <= frequentist.upper


@pytest.mark.parametrize("doubt", [1e-9, 1e-12])
def test_a_mixture_very_near_a_member_has_the_member_s_ratio(doubt):
    models, weights = random_problem(1, 30, 5)[0], np.full(30, doubt / 29)
    weights[0] = 1 - doubt
    near, member = (
        worst_information_ratio(models, reference=reference, kind="frequentist").value
        for reference in (Mixture(weights), 0)
    )
    assert near == pytest.approx(member, rel=1e-5)


def test_the_higher_of_two_peaks_is_found():
    # Two families of needles, whose curves peak a million times apart in gamma.
    means = np.zeros((7, 5))
    means[:2, :2], means[2:] = np.eye(2), 1e-6 * np.eye(5)
    result = worst_information_ratio(FiniteClass(means), reference=np.zeros(5))
    assert result.value == pytest.approx(4**2 / 5, rel=1e-5)
    assert result.gamma == pytest.approx(2e6, rel=1e-2)


@pytest.mark.parametrize("seed", range(10))
def test_optimism_bounds_the_dec(seed):
    models, prior = random_problem(seed)
    for reference in (None, 0, Mixture(prior), Randomized(prior), np.ones(4)):
        for gamma in (0.0, 0.5, 20.0):
            bound = optimistic_bound(models, gamma, reference=reference)
            exact = dec(models, gamma, reference=reference, divergence="squared")
            assert exact.lower <= bound.value <= bound.width * (1 + 1e-12)
            assert bound.p @ models.means.max(axis=0) == models.means.max()


def test_optimism_s_bound_is_tight_on_its_worst_model():
    models, reference = FiniteClass([[1.0, 0.0], [0.4, 1.0]]), [0.5, 0.0]
    bound = optimistic_bound(models, 5.0, reference=reference)
    assert (bound.decision, bound.bonus, bound.value) == ("0", 0.5, pytest.approx(0.55))
    assert bound.value == pytest.approx(models.gaps[1, 0] - 5.0 * 0.1**2)


def test_results_print_by_name_and_pickle():
    models = FiniteClass([[0.6, 0.5], [0.5, 0.7]], decision_names=["left", "right"])
    for result in (
        information_ratio(models, {"1": 0.9, "0": 0.1}),
        worst_information_ratio(models, reference=0),
        optimistic_bound(models),
    ):
        assert "right" in repr(pickle.loads(pickle.dumps(result)))


def test_bad_input_is_named():
    models = FiniteClass.bernoulli([[0.5, 0.0], [0.5, 0.9]])
    with pytest.raises(InputError, match="prior is 0 everywhere"):
        information_ratio(models, [0, 0])
    with pytest.raises(InputError, match="gain is 'entropy'"):
        information_ratio(models, [0.5, 0.5], gain="entropy")
    with pytest.raises(InputError, match='Use gain="variance"'):
        information_ratio(FiniteClass.gaussian(models.means), [0.5, 0.5], gain="mutual")
    with pytest.raises(InputError, match="KL is infinite"):
        worst_information_ratio(models, reference=0, divergence="kl")
    with pytest.raises(InputError, match="reference is None"):
        worst_information_ratio(models, reference=None)
    with pytest.raises(InputError, match="gamma is -1"):
        optimistic_bound(models, -1)


@each_saved("prior")
def test_hard_priors(path):
    case = load(path)
    variants.assert_information_ratio(case.models, case.reference.weights)


@each_saved("bayesian")
def test_hard_bayesian_ratios(path):
    case = load(path)
    variants.assert_bayesian_ratio(case.models, case.reference, np.random.default_rng(0))


@each_saved("frequentist")
def test_hard_frequentist_ratios(path):
    case = load(path)
    variants.assert_frequentist_ratio(case.models, case.reference, np.random.default_rng(0))
