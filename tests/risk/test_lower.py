import math
import pickle
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from decopt import (
    AccuracyError,
    FiniteClass,
    InputError,
    Mixture,
    Randomized,
    regret_lower_bound,
    regret_upper_bound,
    verify,
)
from decopt.risk.lower import LOWER_METHODS, lower_bound_program
from tests.campaigns import bounds as campaigns

COINS = FiniteClass.bernoulli([[0.5, 0.5], [0.6, 0.5], [0.5, 0.6]], model_names=["flat", "l", "r"])


by_one_reference = partial(regret_lower_bound, method="change-of-measure")


def kl(x, y):
    return rel_entr(x, y) + rel_entr(1 - x, 1 - y)


def needles(decisions, gap):
    return FiniteClass.bernoulli(0.5 + gap * np.eye(decisions))


@pytest.mark.parametrize("seed", range(60))
def test_the_bracket_closes_and_verifies(seed):
    campaigns.check_change_of_measure(seed)


@pytest.mark.parametrize("seed", range(30))
def test_the_exact_minimax_regret_lies_between_the_bounds(seed):
    campaigns.check_minimax_regret(seed)


@pytest.mark.parametrize("seed", range(20))
def test_the_localized_search_matches_brute_force(seed):
    campaigns.check_localized(seed)


@pytest.mark.parametrize(("decisions", "rounds"), [(2, 50), (5, 1000), (20, 100_000)])
def test_needles_match_their_one_equation(decisions, rounds):
    gap = 0.4 * math.sqrt(decisions / rounds)
    seen, cost = 1 - 1 / decisions, rounds * kl(0.5, 0.5 + gap) / decisions
    exact = rounds * gap * brentq(lambda y: kl(seen, y) - cost, 1e-9, seen, xtol=1e-15)
    result = regret_lower_bound(needles(decisions, gap), rounds, reference=[0.5] * decisions)
    assert result.value == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("rounds", [1000, 10_000, 100_000])
def test_twenty_needles_prove_a_quarter_of_root_a_t(rounds):
    result = by_one_reference(needles(20, 0.45 * math.sqrt(20 / rounds)), rounds)
    assert result.value >= 0.25 * math.sqrt(20 * rounds)
    assert verify(result)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("reference", [0, [0.5, 0.52, 0.48]])
def test_the_cvxpy_statement_has_the_same_value_and_gives_a_certificate(reference):
    models = FiniteClass.bernoulli(np.random.default_rng(0).uniform(0.4, 0.6, (8, 3)))
    value = regret_lower_bound(models, 60, reference=reference).value
    program = lower_bound_program(models, 60, reference=reference)
    problem = program.to_cvxpy()
    assert problem.solve(solver="CLARABEL") == pytest.approx(value, rel=1e-3)
    prior, pull = (constraint.dual_value for constraint in problem.constraints[:2])
    p = np.maximum(problem.var_dict["p"].value, 0)
    lower, upper = program.bracket(p / p.sum(), prior, pull / prior)
    assert value * 0.99 <= lower <= value * (1 + 1e-7)
    assert value <= upper <= value * 1.01


def test_the_search_beats_every_member_and_the_uniform_mixture():
    models = FiniteClass.bernoulli(np.random.default_rng(10).uniform(0.3, 0.7, (12, 4)))
    references = [*range(12), Mixture(np.full(12, 1 / 12))]
    plain = max(regret_lower_bound(models, 100, reference=at).value for at in references)
    found = by_one_reference(models, 100)
    assert found.value > 1.05 * plain
    assert regret_lower_bound(models, 100, reference=found.reference).value == found.value


@pytest.mark.parametrize("rounds", [10, 10**4, 10**7])
def test_a_member_proves_logarithmic_regret(rounds):
    models = FiniteClass.gaussian([[1.0, 0.0], [1.0, 2.0]])
    # Each pull of the second arm costs the reference 1, and buys a KL of 2.
    pulls = brentq(lambda n: kl(1 - n / rounds, n / rounds) - 2 * n, 1e-3, rounds / 2)
    assert regret_lower_bound(models, rounds, reference=0).value == pytest.approx(pulls, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-100, 1e-10, 1e10, 1e100])
def test_scaling_rewards_and_noise_scales_the_bound(scale):
    plain, scaled = (
        regret_lower_bound(FiniteClass.gaussian(COINS.means * size, size), 300, reference=1).value
        for size in (1.0, scale)
    )
    assert scaled / scale == pytest.approx(plain, rel=1e-6)


def test_subnormal_gaps_close():
    models = FiniteClass.gaussian(COINS.means * 1e-320)
    assert verify(regret_lower_bound(models, 1))


def test_models_with_an_infinite_kl_drop_out():
    wider = FiniteClass.bernoulli([*COINS.means, [0.0, 1.0]])
    result = regret_lower_bound(wider, 100, reference=0)
    assert result.value == pytest.approx(regret_lower_bound(COINS, 100, reference=0).value)
    assert result.prior[3] == 0
    assert "infinite for 1 of the models" in repr(result)


def test_one_model_has_no_regret():
    assert regret_lower_bound(FiniteClass.bernoulli([[0.2, 0.7]]), 100).value == 0


def test_a_tolerance_out_of_reach_raises_with_a_valid_bound():
    with pytest.raises(AccuracyError) as caught:
        regret_lower_bound(COINS, 100, reference="l", tolerance=1e-30)
    assert caught.value.result.value > 0
    assert verify(caught.value.result)


@pytest.mark.parametrize("method", ["change-of-measure", "localized"])
def test_a_result_names_its_setting_and_pickles(method):
    result = regret_lower_bound(COINS, 1000, reference="flat", method=method)
    assert all(part in repr(result) for part in ("1,000 rounds", method, "flat", "assumes"))
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert not result.p.flags.writeable


def test_the_printed_bound_is_rounded_down():
    assert "at least 0.999999," in repr(replace(by_one_reference(COINS, 9), value=0.9999999))


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass([[0.5, 0.6]]), {}, "means alone"),
        (SimpleNamespace(program=None), {}, "finitely many"),
        ([[0.5, 0.6]], {}, "not a model class"),
        (COINS, {"rounds": 0}, "rounds is 0"),
        (COINS, {"rounds": 2.5}, "rounds is 2.5"),
        (COINS, {"rounds": 10**13}, "1,000,000,000,000"),
        (COINS, {"method": "fano"}, "choose from"),
        (COINS, {"reference": Randomized([0.5, 0.5, 0])}, "starts from one model"),
        (COINS, {"reference": Mixture([0.5, 0.5])}, "2 weights"),
        (COINS, {"reference": [0.5, 0.5], "method": "localized"}, "not a member"),
        (COINS, {"tolerance": 0.1, "method": "localized"}, "leave it out"),
        (FiniteClass.gaussian([[0, 2]]), {"method": "localized"}, r"means in \[0, 1\]"),
        (FiniteClass.gaussian(np.eye(2)), {"reference": Mixture([0.5, 0.5])}, "no closed-form"),
    ],
)
def test_a_failed_assumption_is_an_error(models, options, message):
    with pytest.raises(InputError, match=message):
        regret_lower_bound(models, **{"rounds": 10, **options})


def test_the_cvxpy_statement_of_a_class_with_no_gap_is_zero():
    program = lower_bound_program(FiniteClass.bernoulli([[0.5, 0.5]]), 10, reference=0)
    assert program.to_cvxpy().solve(solver="CLARABEL") == pytest.approx(0, abs=1e-6)


def test_the_default_is_the_best_method_on_every_run():
    # One change of measure proves next to nothing once the run can tell these two apart.
    coins = FiniteClass.bernoulli([[0.7, 0.3], [0.3, 0.7]])
    each = [regret_lower_bound(coins, 80, method=method) for method in LOWER_METHODS]
    best = regret_lower_bound(coins, 80)
    assert best.value == max(bound.value for bound in each) > 100 * each[1].value
    assert all(bound.upper >= best.value for bound in each)
    assert each[1].ceiling == pytest.approx(each[1].value, rel=1e-4)
    assert regret_upper_bound(coins, 80, time_limit=0.01).lower <= best.value
    assert not verify(replace(each[1], upper=each[1].ceiling))
