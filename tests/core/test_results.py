import copy
import math
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from decopt import AccuracyError, DecResult, FiniteClass, Mixture, Result, StepSolver, dec
from decopt.core.display import at_least, at_most, confidence, exactly

COINS = FiniteClass.bernoulli([[0.5, 0.5], [0.6, 0.5], [0.5, 0.6]])


@pytest.mark.parametrize("lower", [math.nextafter(1.0, 2), math.nan])
def test_no_result_is_made_with_crossed_ends(lower):
    fields = {"value": 1.0, "lower": lower, "upper": 1.0, "converged": True}
    with pytest.raises(AccuracyError, match="neither can be trusted"):
        Result(**fields)
    with pytest.raises(AccuracyError, match="neither can be trusted"):
        DecResult.owning(fields)


def test_a_false_claim_can_be_stated_and_says_so():
    assert "crossed" in repr(replace(dec(COINS, 4.0), lower=9.0))


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_stays_frozen(again):
    result = dec(COINS, 4.0, reference=Mixture([0.2, 0.4, 0.4]))
    other = again(result)
    assert repr(other) == repr(result)
    for array in (other.p, other.prior, other.reference.weights, other.models.means):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_the_rules_of_a_step_are_printed():
    rules = {"kept": [True, True, False], "penalties": [0, 0.1, 0], "floor": 0.1}
    text = repr(StepSolver(COINS).solve(4.0000049, reference=0, **rules))
    for words in ("gamma 4.0000049", "2 of the 3 models", "its penalty", "at least 0.1"):
        assert words in text


def test_printed_numbers_are_true_as_printed():
    rng = np.random.default_rng(0)
    for number in (rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500)).tolist():
        assert Decimal(at_least(number, 3)) <= Decimal(number) <= Decimal(at_most(number, 3))
        assert float(exactly(number)) == number
    for delta in (10 ** rng.uniform(-8, 0, 500)).tolist():
        assert 0 <= 1 - Decimal(repr(delta)) - Decimal(confidence(delta)) < 1e-10
