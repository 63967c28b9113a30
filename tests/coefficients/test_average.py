import numpy as np
import pytest

from decopt import (
    DecoptWarning,
    FiniteClass,
    InputError,
    LinearClass,
    ParametricClass,
    PolytopeClass,
    families,
)
from decopt import constrained_dec as constrained
from tests.campaigns.average import check_average

MODELS = FiniteClass(np.random.default_rng(0).random((7, 4)))


def test_seeded_classes_against_the_definition():
    for seed in range(20):
        check_average(seed)


@pytest.mark.parametrize("models", [LinearClass(np.eye(5)), PolytopeClass.box(-9, [9] * 5)])
def test_a_bandit_has_the_closed_form(models):
    # dec = (A - 1) / (4 gamma) at a flat reference.
    result = constrained(models, 0.05, reference=np.zeros(5), kind="average")
    assert result.lower <= 0.1 <= result.upper < 0.1 + 1e-6
    assert result.gamma == pytest.approx(20, rel=0.01)
    assert "best gamma" in str(result)


def test_the_worst_member_is_the_largest_and_averaging_helps_the_adversary():
    each = [constrained(MODELS, 0.1, reference=at, kind="average").value for at in range(7)]
    worst = constrained(MODELS, 0.1, kind="average")
    assert worst.value == pytest.approx(max(each), rel=2e-6)
    assert worst.reference == str(np.argmax(each))
    assert worst.value >= constrained(MODELS, 0.1).lower


def test_a_far_reference_gives_zero_at_a_finite_gamma():
    result = constrained(MODELS, 0.1, reference=[3, 3, 3, 3], kind="average")
    assert (result.lower, result.upper) == (0, 0)
    assert 0 < result.gamma < 100


def test_a_class_whose_hard_reference_moves_with_gamma_needs_a_reference():
    with pytest.raises(InputError, match="reference is None"):
        constrained(families.apple_tasting(), 0.05, kind="average")


def test_an_upper_end_that_is_not_proved_says_so():
    models = ParametricClass(lambda theta: np.array([0.5, float(theta[0])]), [(0, 1)])
    result = constrained(models, 0.1, reference=[0.5, 0.5], kind="average", tolerance=0.02)
    assert "not proved" in result.notes[0]


def test_limits():
    with pytest.raises(InputError, match="radius is 0"):
        constrained(MODELS, 0, kind="average")
    with pytest.warns(DecoptWarning, match="did not close"):
        hurried = constrained(MODELS, 0.1, kind="average", time_limit=1e-9)
    assert hurried.lower <= constrained(MODELS, 0.1, kind="average").value <= hurried.upper
