import pickle

import numpy as np
import pytest

from decopt import FiniteClass, InputError, Mixture, Randomized, dec, localized_dec
from tests.campaigns.variants import check_localized

MEANS = [[0.5, 0.4], [0.5, 0.6], [0.9, 0.8], [0.0, 0.5]]
NAMES = ["base", "lifted", "shifted", "steep"]
MODELS = FiniteClass.bernoulli(MEANS, model_names=NAMES, decision_names=["a", "b"])


@pytest.mark.parametrize("seed", range(30))
def test_bracket_holds_the_exact_value(seed):
    check_localized(seed)


@pytest.mark.parametrize(
    ("kind", "radius", "kept"),
    [
        ("value", 0.0, ("base", "steep")),
        ("value", 0.1, ("base", "lifted", "steep")),
        ("gap", 0.0, ("base", "shifted")),
        ("gap", 0.1, ("base", "lifted", "shifted")),
        ("gap", 0.5, tuple(NAMES)),
    ],
)
def test_localize_keeps_the_near_models_and_those_on_the_boundary(kind, radius, kept):
    local = MODELS.localize("base", radius, kind=kind)
    assert (local.model_names, local.decision_names) == (kept, ("a", "b"))
    assert local.means.tolist() == [MEANS[NAMES.index(name)] for name in kept]
    result = localized_dec(MODELS, 7.0, radius, reference="base", kind=kind)
    assert result.value == pytest.approx(dec(local, 7.0, reference="base").value, abs=1e-12)
    assert tuple(np.array(NAMES)[result.kept]) == kept


@pytest.mark.parametrize(
    "models",
    [
        FiniteClass.gaussian(MEANS, [[1], [2], [3], [4]]),
        FiniteClass.categorical(np.stack([1 - MODELS.means, MEANS], axis=-1), [0, 1]),
        FiniteClass.contextual(np.array(MEANS)[:, None], [1], [[0], [1]], noise="bernoulli"),
    ],
    ids=["gaussian", "categorical", "contextual"],
)
def test_localize_keeps_each_model_s_distributions(models):
    local = models.localize(0, 0.1)
    assert np.array_equal(local.divergences(0, "kl"), models.divergences(0, "kl")[[0, 1, 3]])


def test_a_mixture_is_over_the_whole_class():
    weights = np.array([0.5, 0.2, 0.3, 0.0])
    result = localized_dec(MODELS, 7.0, 0.0, reference=Mixture(weights))
    assert result.kept.tolist() == [True, True, False, True]
    part = FiniteClass.bernoulli(np.array(MEANS)[result.kept])
    assert result.value == pytest.approx(dec(part, 7.0, reference=weights @ MEANS).value)


def test_each_member_localizes_its_own_class():
    values = {name: localized_dec(MODELS, 3.0, 0.1, reference=name).value for name in NAMES}
    worst = localized_dec(MODELS, 3.0, 0.1)
    assert worst.value == pytest.approx(max(values.values()))
    assert values[worst.reference] == pytest.approx(worst.value)


def test_result_prints_by_name_and_pickles():
    result = localized_dec(MODELS, 7.0, 0.1, reference=0, kind="gap")
    assert "3 of 4 models, by gap" in repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("radius", "options", "message"),
    [
        (-0.1, {}, "radius is -0.1"),
        (0.1, {"kind": "near"}, "kind is 'near'"),
        (0.1, {"reference": [0.1, 0.1]}, "keeps no model; the nearest needs 0.4"),
        (0.1, {"reference": Randomized([1, 0, 0, 0])}, "Randomized is not one"),
    ],
)
def test_bad_input_is_named(radius, options, message):
    with pytest.raises(InputError, match=message):
        localized_dec(MODELS, 1.0, radius, **options)
