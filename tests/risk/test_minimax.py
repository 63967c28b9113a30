"""``minimax_regret``. No test here runs into its time limit, unless it is about that limit."""

import pickle

import numpy as np
import pytest

from decopt import (
    FiniteClass,
    InputError,
    load,
    minimax_regret,
    regret_lower_bound,
    regret_upper_bound,
    save,
    verify,
)
from tests.campaigns import minimax as campaigns
from tests.oracles.minimax_regret import minimax_regret as exact_regret

TRIAL = np.array([[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]])
NEEDLES = FiniteClass.bernoulli(0.5 + 0.2 * np.eye(3))
AMPLE = 1e4


@pytest.mark.parametrize("seed", range(len(campaigns.NOISES)), ids=campaigns.NOISES)
def test_the_exact_regret_is_inside_each_methods_bracket(seed):
    campaigns.check_exact_regret(seed)


@pytest.mark.parametrize("seed", range(6))
def test_hard_classes(seed):
    campaigns.check_hard_classes(seed)


def test_the_bracket_closes_on_the_exact_regret():
    result = minimax_regret(NEEDLES, 6, time_limit=AMPLE, ratio=1.001)
    exact = exact_regret(NEEDLES.distributions.outcome_probabilities(), NEEDLES.gaps, 6)
    assert result.converged
    assert exact / 1.001 <= result.lower <= exact <= result.upper <= exact * 1.001
    np.testing.assert_allclose(result.prior, 1 / 3, atol=0.05)
    assert verify(result)


def test_two_models_close_over_a_long_run_and_beat_the_older_bounds():
    models = FiniteClass.bernoulli(TRIAL[:2], model_names=["low", "middle"])
    result = minimax_regret(models, 1000, time_limit=AMPLE)
    assert (
        regret_lower_bound(models, 1000, method="change-of-measure").value
        < result.lower
        < result.upper
    )
    assert result.upper <= min(1.01 * result.lower, regret_upper_bound(models, 1000).value)
    assert (result.lower_method, result.upper_method, result.delta) == ("bayes", "controller", None)
    assert result.hard_models()[0] == ("low", "middle")
    assert "confidence" not in repr(result) + result.statement()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_simulated_end_says_so_wherever_it_is_shown(tmp_path):
    options = {"delta": 0.01, "ratio": 1.2, "time_limit": AMPLE, "rng": 0}
    result = minimax_regret(NEEDLES, 100, method=["staged", "simulation"], **options)
    assert (result.upper_method, result.delta) == ("simulation", 0.01)
    assert result.upper < 2 * result.lower
    assert "confidence 0.99" in repr(result).splitlines()[0]
    assert "confidence 0.99" in result.statement()
    save(result, tmp_path / "bracket.json")
    loaded = load(tmp_path / "bracket.json")
    assert repr(loaded) == repr(result)
    assert "rests on simulation, and is not checked" in verify(loaded).reason
    assert verify(result.lower_bound)


def test_a_fixed_class_has_a_bound_that_grows_like_the_log_or_not_at_all():
    def uppers(models):
        options = {"method": ["elimination"], "time_limit": AMPLE}
        return [minimax_regret(models, 10**power, **options).upper for power in (6, 9, 12)]

    first, _, last = uppers(NEEDLES)
    assert last == pytest.approx(first)
    first, second, last = uppers(FiniteClass.bernoulli(TRIAL))
    assert first < second < last < 3 * first
    assert last - second == pytest.approx(second - first, rel=0.05)


def test_with_no_time_the_bracket_is_still_valid():
    result = minimax_regret(FiniteClass.bernoulli(TRIAL), 1000, delta=0.01, time_limit=1e-9)
    assert 0 < result.lower <= 7.3 < 7.8 <= result.upper
    assert not result.converged


def test_a_decision_that_is_best_for_all_has_no_regret():
    result = minimax_regret(FiniteClass.bernoulli([[0.6, 0.5], [0.9, 0.1]]), 10**12)
    assert (result.lower, result.upper, result.converged) == (0, 0, True)
    assert result.agent().act().decision == 0


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass(TRIAL), {}, "means alone"),
        (NEEDLES, {"rounds": 0}, "rounds"),
        (NEEDLES, {"delta": 1}, "delta"),
        (NEEDLES, {"time_limit": 0}, "time_limit"),
        (NEEDLES, {"method": ["lattice"]}, "choose from"),
        (NEEDLES, {"method": "simulation"}, "needs delta"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(InputError, match=message):
        minimax_regret(models, **{"rounds": 10} | options)
