import json

import numpy as np
import pytest

from decopt import InputError, MDPClass, TabularMDP
from decopt.classes.forms import CLASSES, class_from_dict
from tests.oracles.saved_classes import saved_classes

EXAMPLES = saved_classes(np.random.default_rng(0))


def text_of(models):
    return json.dumps(CLASSES.record(models), default=np.ndarray.tolist)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_class_comes_back_with_every_digit(name):
    models = EXAMPLES[name]
    assert CLASSES.holds_whole(models) == ("own" not in name)
    for saved in (CLASSES.record(models), json.loads(text_of(models))):
        rebuilt = class_from_dict(saved)
        assert (type(rebuilt), repr(rebuilt)) == (type(models), repr(models))
        assert text_of(rebuilt) == text_of(models)


def test_mdps_keep_their_values():
    for seed in range(5):
        for models in saved_classes(np.random.default_rng(seed)).values():
            if isinstance(models, MDPClass):
                rebuilt = class_from_dict(json.loads(text_of(models)))
                np.testing.assert_array_equal(rebuilt.divergences(0), models.divergences(0))
                np.testing.assert_array_equal(rebuilt.finite().means, models.finite().means)


@pytest.mark.parametrize("change", [{"kind": "torus"}, {"discount": 0.9}])
def test_what_a_newer_release_may_add_is_refused(change):
    with pytest.raises(InputError, match="upgrade decopt"):
        class_from_dict(CLASSES.record(EXAMPLES["linear"]) | change)


def test_an_environment_keeps_its_random_payouts():
    mdp = TabularMDP.from_gymnasium("FrozenLake-v1", 8)
    rebuilt = class_from_dict(json.loads(text_of(mdp)))
    assert rebuilt.optimal_value == mdp.optimal_value > 0
