import pickle

import numpy as np
import pytest

from decopt import (
    DecoptWarning,
    FiniteClass,
    InputError,
    MDPClass,
    Mixture,
    Randomized,
    TabularMDP,
    constrained_dec,
    dec,
)
from decopt.coefficients import constrained_search
from tests.campaigns.variants import check_constrained

KINDS = ("regret", "pac")


def random_class(seed, *shape):
    return FiniteClass(np.random.default_rng(seed).random(shape))


@pytest.mark.parametrize("seed", range(60))
def test_bracket_holds_the_enumerated_value(seed):
    check_constrained(seed)


@pytest.mark.parametrize("seed", range(60, 120))
def test_the_tree_finds_the_optimum_with_no_help_from_the_descent(seed, monkeypatch):
    def settle_only(search, pushed):
        search._cuts.append(search._settle(pushed)[1])

    monkeypatch.setattr(constrained_search._PlaySearch, "descend", settle_only)
    check_constrained(seed)


@pytest.mark.parametrize("radius", [0.1, 1e-2, 1e-4, 1e-6])
def test_small_radii_keep_their_digits(radius):
    result = constrained_dec(FiniteClass([[0.5, 0.4], [0.5, 0.6]]), radius, reference=0)
    assert result.value == pytest.approx(2.5 * radius**2, rel=1e-8, abs=0)
    assert result.inside.tolist() == [True, False]


def test_a_model_just_inside_the_ball_is_cheap_to_push():
    models = FiniteClass([[0.47, 0.52, 1, 0.64, 0.96], [1, 0.44, 0.8, 0.77, 0.49]])
    result = constrained_dec(models, 0.2002, reference=0)
    assert result.value == pytest.approx(0.04 * (0.2002**2 - 0.2**2) / (0.47**2 - 0.2**2))


@pytest.mark.parametrize(("radius", "value"), [(0.5, 0.125), (0.5 - 1e-12, 0.0), (0.6, 0.125)])
def test_the_boundary_is_inside(radius, value):
    models = FiniteClass([[0.5, 0.25], [0.5, 0.75]])
    result = constrained_dec(models, radius, reference=0, kind="pac")
    assert result.value == pytest.approx(value, abs=1e-12)


def test_a_boundary_typed_in_decimals_is_inside():
    assert 0.4 - 0.1 > 0.3
    models = FiniteClass([[0.2, 0.1], [0.2, 0.4]])
    assert constrained_dec(models, 0.3, reference=0, kind="pac").value == pytest.approx(0.2 / 3)


@pytest.mark.parametrize(("radius", "pushed"), [(1 / 8, 3), (0.99 / 8, 4), (1 / 16, 15)])
def test_needles_at_a_jump_close_despite_their_symmetry(radius, pushed):
    needles = FiniteClass(0.5 + np.eye(20) / 4)
    result = constrained_dec(needles, radius, reference=np.full(20, 0.5), kind="pac", time_limit=60)
    assert result.value == pytest.approx((1 - 1 / (20 - pushed)) / 4)


def test_an_outside_reference_joins_the_class_for_regret_alone():
    models, reference = FiniteClass([[1.0, 0.0]]), [0.0, 1.0]
    assert constrained_dec(models, 2.0, reference=reference).value == pytest.approx(0.5)
    assert constrained_dec(models, 2.0, reference=reference, kind="pac").value == 0
    empty = constrained_dec(models, 0.5, reference=reference, kind="pac")
    assert (empty.value, empty.inside.any()) == (0, False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_extreme_radii(kind):
    models = random_class(0, 8, 3)
    assert constrained_dec(models, 0.0, reference=0, kind=kind).value < 1e-14
    everything = constrained_dec(models, 1e100, reference=0, kind=kind)
    assert everything.value == pytest.approx(dec(models, 0.0, reference=0).value)
    assert not everything.searched


@pytest.mark.parametrize("radius", [0.05, 0.3, 0.5])
@pytest.mark.parametrize("reference", [0, Mixture(np.full(12, 1 / 12))], ids=["member", "mixture"])
def test_pac_is_below_regret_which_is_below_the_offset_bound(radius, reference):
    models = FiniteClass.bernoulli(random_class(1, 12, 4).means)
    regret, pac = (constrained_dec(models, radius, reference=reference, kind=k) for k in KINDS)
    center = models.model(reference).means
    joined = FiniteClass.bernoulli([*models.means, center])
    assert pac.lower <= regret.upper
    for gamma in np.geomspace(0.01, 100, 30):
        assert regret.lower <= dec(joined, gamma, reference=12).upper + gamma * radius**2


def test_an_infinite_kl_is_left_for_a_trace():
    models = FiniteClass.bernoulli([[0.5, 0.0], [0.5, 0.9]])
    result = constrained_dec(models, 0.3, reference=0, divergence="kl")
    assert result.value < 1e-15
    assert result.p[1] > 0


@pytest.mark.parametrize("kind", KINDS)
def test_no_reference_takes_the_worst_member(kind):
    models = random_class(2, 12, 4)
    values = [constrained_dec(models, 0.35, reference=at, kind=kind).value for at in range(12)]
    worst = constrained_dec(models, 0.35, kind=kind)
    assert worst.value == pytest.approx(max(values), rel=1e-6)
    assert values[int(worst.reference)] == pytest.approx(worst.value, rel=1e-6)


@pytest.mark.parametrize("reference", [0, None])
def test_a_time_limit_leaves_an_honest_bracket(reference):
    models = random_class(3, 15, 5)
    exact = constrained_dec(models, 0.35, reference=reference, time_limit=60)
    with pytest.warns(DecoptWarning, match="longer time_limit"):
        rushed = constrained_dec(models, 0.35, reference=reference, time_limit=1e-9)
    assert not rushed.converged
    assert rushed.lower <= exact.lower <= exact.upper <= rushed.upper


def test_a_hundred_models_close():
    result = constrained_dec(random_class(0, 100, 10), 0.1, reference=0, time_limit=300)
    assert 0 < result.upper - result.lower <= 1.001e-6 * result.value


def test_one_step_mdps_are_bandits():
    means = [[0.5, 0.4], [0.5, 0.6]]
    mdps = MDPClass([TabularMDP([[[1], [1]]], [row], [1], horizon=1) for row in means])
    expected = constrained_dec(FiniteClass.bernoulli(means), 0.01, reference=0).value
    assert constrained_dec(mdps, 0.01, reference=0).value == pytest.approx(expected)


def test_result_prints_and_pickles():
    models = FiniteClass([[0.5, 0.4], [0.5, 0.6]], decision_names=["safe", "risky"])
    result = constrained_dec(models, 0.1, reference=Randomized([1, 0]), kind="pac")
    assert "1 of 2 models" in repr(result)
    assert "safe (1)" in repr(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize(
    ("radius", "options", "message"),
    [
        (-1, {}, "radius is -1"),
        (np.nan, {}, "radius is nan"),
        (0.1, {"kind": "both"}, "kind is 'both'"),
        (0.1, {"time_limit": 0}, "time_limit is 0"),
        (0.1, {"tolerance": -1}, "tolerance is -1"),
        (0.1, {"reference": Randomized([0.5, 0.5])}, "Use Mixture"),
    ],
)
def test_bad_input_is_named(radius, options, message):
    with pytest.raises(InputError, match=message):
        constrained_dec(random_class(0, 2, 2), radius, **options)


def test_a_large_class_is_refused():
    with pytest.raises(InputError, match="at most 200,000 cells"):
        constrained_dec(random_class(0, 30_000, 10), 0.1, reference=0)
