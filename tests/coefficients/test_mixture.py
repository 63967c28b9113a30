import pickle

import numpy as np
import pytest

from decopt import (
    DecoptWarning,
    FiniteClass,
    InputError,
    Mixture,
    PolytopeClass,
    dec,
    load,
    mixture_dec,
)
from tests.campaigns.mixture import assert_bracket, check_mixture
from tests.campaigns.regressions import each_saved

NEEDLES = 0.5 + 0.1 * np.eye(5)


def open_bracket(models, gamma, **options):
    with pytest.warns(DecoptWarning, match="did not close"):
        result = mixture_dec(models, gamma, **options)
    assert not result.converged
    return result


@pytest.mark.parametrize("seed", range(40))
def test_hard_classes(seed):
    check_mixture(seed)


def test_the_worst_mixture_of_needles_is_far_worse_than_any_member():
    models = FiniteClass(NEEDLES)
    result = pickle.loads(pickle.dumps(mixture_dec(models, 10.0)))
    assert result.lower <= 0.064 <= result.upper
    assert result.weights == pytest.approx([0.2] * 5, abs=1e-3)
    assert dec(models, 10.0).value == pytest.approx(0, abs=1e-12)
    assert dec(models, 10.0, reference=result.reference).lower == result.lower
    assert "mixture of" in repr(result)


def test_gamma_zero_is_the_game_of_gaps():
    assert mixture_dec(FiniteClass(NEEDLES), 0).value == pytest.approx(0.08)


def test_a_contextual_class_is_charged_for_each_context():
    # The policies' means are those of needles, but context noise reveals the model at once.
    means = [[[1.0, 0.0], [0.2, 1.0]], [[0.0, 1.0], [1.0, 0.2]]]
    models = FiniteClass.contextual(means, [0.5, 0.5], [[0, 0], [1, 1]])
    assert mixture_dec(models, 1.0).upper < 1e-8
    assert mixture_dec(FiniteClass(models.means), 1.0).value == pytest.approx(0.0475)


def test_with_no_time_the_upper_end_is_still_the_closed_form():
    rng = np.random.default_rng(0)
    bandits = FiniteClass(rng.random((300, 30)))
    assert open_bracket(bandits, 1e3, time_limit=1e-9).upper <= 29 / 4e3 * (1 + 1e-9)
    linear = FiniteClass(rng.random((300, 3)) @ rng.random((3, 30)))
    assert open_bracket(linear, 1e3, time_limit=1e-9).upper <= 3 / 4e3 * (1 + 1e-9)
    policies = rng.integers(2, size=(30, 8))
    contextual = FiniteClass.contextual(rng.random((50, 8, 2)), [1 / 8] * 8, policies)
    assert open_bracket(contextual, 1e3, time_limit=1e-9).upper <= 1 / 4e3 * (1 + 1e-9)


@pytest.mark.parametrize("divergence", ["hellinger", "kl"])
def test_other_divergences_get_an_open_bracket_that_holds(divergence):
    models = FiniteClass.bernoulli([[1.0, 0.3], [0.0, 0.6], [0.5, 0.4]])
    result = open_bracket(models, 2.0, divergence=divergence)
    cloud = np.random.default_rng(0).dirichlet(np.ones(3), 200)
    values = [dec(models, 2.0, reference=Mixture(w), divergence=divergence).value for w in cloud]
    assert 0.9 * max(values) <= result.lower
    assert max(values) <= result.upper
    assert dec(models, 2.0, reference=result.reference, divergence=divergence).lower == result.lower


def test_gaussian_mixtures_are_bounded_through_a_randomized_reference():
    result = open_bracket(FiniteClass.gaussian(NEEDLES), 10.0, divergence="hellinger")
    assert 0.07 < result.lower < result.upper < 0.08
    assert "Randomized" in repr(result)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (FiniteClass(NEEDLES), {"time_limit": 0}, "time_limit"),
        (FiniteClass(NEEDLES), {"tolerance": -1}, "tolerance"),
        (FiniteClass(NEEDLES), {"divergence": "hellinger"}, "means alone"),
        (PolytopeClass.box(0, [1, 1]), {}, "finitely many"),
    ],
)
def test_bad_input_is_named(models, options, message):
    with pytest.raises(InputError, match=message):
        mixture_dec(models, 1.0, **options)


@each_saved("mixture")
def test_a_value_near_the_rounding_of_the_mixtures_mean_closes(path):
    case = load(path)
    assert_bracket(case.models, case.gamma, np.random.default_rng(0))


def test_a_search_with_no_time_keeps_a_true_bracket_and_solves_no_large_game(monkeypatch):
    models = FiniteClass.gaussian(np.random.default_rng(0).random((120, 100)), sigma=1.0)
    with pytest.warns(DecoptWarning):
        patient = mixture_dec(models, 1.0, time_limit=0.3)
    monkeypatch.setattr("decopt.numerics.games.simplex.solve", None)
    with pytest.warns(DecoptWarning):
        hurried = mixture_dec(models, 1.0, time_limit=1e-9)
    assert hurried.lower <= patient.lower <= hurried.upper
    with pytest.warns(DecoptWarning):
        hellinger = mixture_dec(models, 1.0, time_limit=1e-9, divergence="hellinger")
    assert np.count_nonzero(hellinger.weights) == 1


def test_a_note_says_when_dec_has_another_default_divergence():
    means = 0.5 + 0.1 * np.eye(2)
    assert "dec uses Hellinger" in str(mixture_dec(FiniteClass.gaussian(means, sigma=1.0), 100))
    assert not mixture_dec(FiniteClass(means), 100).notes


def test_a_refusal_names_the_limit_that_was_passed(monkeypatch):
    monkeypatch.setattr("decopt.coefficients.mixture.MAX_CELLS", 8)
    with pytest.raises(InputError, match="3 models x 3 decisions, and mixture_dec's limit is 8 "):
        mixture_dec(FiniteClass(np.eye(3)), 1)


def test_a_ruinous_decision_closes_no_wide_bracket():
    models = FiniteClass([[0, -0.3, -1e22], [-0.3, 0, -1e22], [-0.1, -0.2, -1e22]])
    found = mixture_dec(models, 1.0, time_limit=60)
    assert found.lower <= 0.15 - 0.15**2 <= found.upper < found.lower + 1e-3
