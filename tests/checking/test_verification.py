import math
import subprocess
import sys
from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest

from decopt import (
    FiniteClass,
    InputError,
    Mixture,
    Randomized,
    StepSolver,
    dec,
    mixture_dec,
    regret_lower_bound,
    regret_upper_bound,
    verify,
)
from tests.campaigns import saved as campaigns

MEANS = [[0.5, 0.5], [0.6, 0.5], [0.5, 0.6]]
COINS = FiniteClass.bernoulli(MEANS, model_names=["flat", "l", "r"], decision_names=["a", "b"])


def rejected(result, reason, **changes):
    assert verify(result)
    report = verify(replace(result, **changes))
    assert not report
    assert reason in report.reason
    assert repr(report).startswith("Rejected")


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.slow
def test_every_noise_and_reference_verifies(seed):
    campaigns.check_dec_verifies(seed)


@pytest.mark.parametrize("seed", range(39))
@pytest.mark.slow
def test_every_other_table_verifies(seed):
    campaigns.check_table_verifies(seed)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["step", "hull", "polytope", "linear", "design"])
@pytest.mark.slow
def test_continuous_classes_and_designs_verify(kind, seed):
    getattr(campaigns, f"check_{kind}_verifies")(seed)


def test_the_last_digit_counts():
    # In binary, the exact value here is 1/8 - 2 (1/16) / 2 = 1/16.
    result = dec(FiniteClass([[0.75, 0.5], [0.5, 0.75]]), 2.0, reference=[0.5, 0.5])
    exact = replace(
        result, lower=0.0625, upper=0.0625, value=0.0625, p=np.ones(2), prior=np.ones(2)
    )
    below = math.nextafter(0.0625, 0)
    rejected(exact, "less than lower", lower=math.nextafter(0.0625, 1))
    rejected(exact, "more than upper", upper=below, value=below)


def test_digits_beyond_the_first_precision_are_reached():
    models = FiniteClass.bernoulli([[1e-200, 3e-200], [3e-200, 1e-200]])
    result = dec(models, 1.0, reference=[2e-200, 2e-200], divergence="kl")
    rejected(result, "less than lower", lower=result.upper * (1 + 1e-9))


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("value differs", {"value": 0.0}),
        ("more than upper", {"gamma": 1.0}),
        ("less than lower", {"gamma": 9.0}),
        ("gamma is negative", {"gamma": -4.0}),
        ("less than lower", {"divergence": "kl"}),
        ("unknown", {"divergence": "tv"}),
        ("lower is nan", {"lower": math.nan}),
        ("more than upper", {"p": np.array([0.6, 0.4])}),
        ("no positive entry", {"p": np.zeros(2)}),
        ("negative or not finite", {"p": np.array([1.5, -0.5])}),
        ("negative or not finite", {"prior": np.array([math.nan, 0.5, 0.5])}),
        ("3 entries, not 2", {"p": np.ones(3)}),
        ("less than lower", {"prior": np.array([0.0, 0.6, 0.4])}),
        ("no positive entry", {"prior": np.zeros(3)}),
        ("not kept", {"kept": np.array([True, True, False])}),
        ("more than upper", {"reference": "l"}),
        ("more than upper", {"models": FiniteClass.bernoulli([*MEANS[:2], [0.5, 0.61]])}),
        ("malformed", {"models": FiniteClass(MEANS)}),
        ("1 entries, not 2", {"p": None}),
    ],
)
def test_a_spoiled_dec_is_rejected(reason, changes):
    rejected(dec(COINS, 4.0, reference=[0.5, 0.5]), reason, **changes)


def test_a_p_of_zeros_is_rejected_on_a_square_table():
    rejected(dec(FiniteClass(np.eye(2)), 0.1, reference=0), "no positive entry", p=np.zeros(2))


def test_a_member_that_is_not_the_worst_cannot_pass_for_it():
    models = FiniteClass([*MEANS, [0.9, 0.9]])
    worst, other = dec(models, 4.0), dec(models, 4.0, reference=3)
    assert other.upper < worst.lower
    rejected(other, 'the response to "0"', responses=worst.responses)
    assert "worst member" in verify(worst).claim


def test_a_mask_is_part_of_the_claim():
    result = StepSolver(COINS).solve(4.0, reference="flat", kept=[True, True, False])
    assert "kept models" in verify(result).claim
    rejected(result, 'model "r"', kept=None)


def test_mixture_and_randomized_are_not_confused():
    weights = [0.2, 0.4, 0.4]
    rejected(dec(COINS, 4.0, reference=Mixture(weights)), "lower", reference=Randomized(weights))


@pytest.mark.parametrize("labelled", [dict, pd.Series])
def test_a_labelled_reference_is_read_by_name(labelled):
    models = FiniteClass([[0.9, 0.1], [0.3, 0.6]], decision_names=["a", "b"])
    assert verify(dec(models, 1.0, reference=labelled({"b": 0.2, "a": 0.7})))


@pytest.mark.parametrize(
    ("reason", "changes"),
    [
        ("falls short", {"value": 0.34, "lower": 0.34}),
        ("value differs", {"value": 0.34}),
        ("falls short", {"rounds": 120}),
        ("whole number", {"rounds": 0}),
        ("breaks the constraint", {"ceiling": 0.33}),
        ("breaks the constraint", {"p": np.array([0.6, 0.4])}),
        ("falls short", {"prior": np.array([0.0, 0.6, 0.4])}),
        ("has no gap", {"prior": np.ones(3)}),
        ("weight and a multiplier", {"prior": np.zeros(3)}),
        ("weight and a multiplier", {"multipliers": np.zeros(3)}),
        ("negative or not finite", {"multipliers": np.array([0.0, -3.0, -3.0])}),
        ("negative or not finite", {"prior": np.array([0.0, -0.5, -0.5])}),
        ("falls short", {"multipliers": np.full(3, 1e150)}),
        ("falls short", {"reference": [0.4, 0.4]}),
        ("not one model", {"reference": Randomized([1, 0, 0])}),
        ("falls short", {"models": FiniteClass.bernoulli([*MEANS[:2], [0.0, 0.6]])}),
        ("no distributions", {"models": FiniteClass(MEANS)}),
    ],
)
def test_a_spoiled_change_of_measure_is_rejected(reason, changes):
    rejected(regret_lower_bound(COINS, 100, reference=0), reason, **changes)


def test_a_spoiled_localized_bound_is_rejected():
    means = np.array([[0.5, 0.5], [0.5001, 0.5], [0.5, 0.5001], [0.4, 0.6]])
    result = regret_lower_bound(FiniteClass.bernoulli(means), 10, method="localized")
    assert result.value > 0
    rejected(result, "outside the radius", gamma=result.gamma * 0.999)
    rejected(result, "outside the radius", rounds=11)
    rejected(result, "outside the radius", kept=np.ones(4, dtype=bool))
    rejected(result, "outside the radius", models=FiniteClass.bernoulli([*means[:3], [0.1, 0.6]]))
    rejected(result, "less than lower", value=result.upper * 1.001, lower=result.upper * 1.001)
    rejected(result, "outside [0, 1]", models=FiniteClass.gaussian(means + 1))
    rejected(result, "not a kept member", reference=[0.5, 0.5])


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (None, "the worst member"),
        (1, 'the member "l"'),
        ([0.5, 0.5], "the given outside reference"),
        (Mixture([0.5, 0.5, 0]), "the given mixture reference"),
        (Randomized([0.5, 0.5, 0]), "the given randomized reference"),
    ],
)
def test_the_claim_names_its_reference(reference, words):
    assert f"at gamma 4 and {words} lies in" in verify(dec(COINS, 4.0, reference=reference)).claim


@pytest.mark.parametrize("kind", [Mixture, Randomized])
def test_a_reference_weighs_every_model(kind):
    result = dec(COINS, 4.0, reference=kind([0.5, 0.5, 0]))
    rejected(result, "reference has 2 entries", reference=kind([0.5, 0.5]))


def test_a_bound_of_zero_credits_no_certificate():
    report = verify(
        replace(
            regret_lower_bound(COINS, 1, method="change-of-measure"),
            value=0.0,
            lower=0.0,
            prior=np.zeros(3),
        )
    )
    assert report.claim.startswith("In 1 round,")
    assert "needs no certificate" in report.reason


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "bound.json", r"load\(path\)"),
        (lambda: None, "not a certificate"),
        (lambda: regret_upper_bound(COINS, 3), "rests on a search"),
        (lambda: mixture_dec(COINS, 0.0), "rests on a search"),
        (lambda: replace(dec(COINS, 1.0), models=object()), "no checker"),
    ],
)
def test_what_is_no_certificate_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        verify(make())


def test_too_much_work_is_refused():
    models = FiniteClass(np.random.default_rng(0).random((15_000, 2)))
    with pytest.raises(InputError, match="limit is 200,000,000"):
        verify(dec(models, 1.0, reference=Randomized(np.full(15_000, 1 / 15_000))))


def test_mpmath_keeps_its_precision():
    before = mpmath.mp.prec, mpmath.iv.prec
    assert verify(dec(COINS, 4.0))
    assert (mpmath.mp.prec, mpmath.iv.prec) == before


def test_verifying_a_file_loads_no_solver():
    script = (
        "import sys, decopt; assert decopt.verify(decopt.load(sys.argv[1]));"
        "assert not {'numba', 'cvxpy', 'scipy'} & set(sys.modules)"
    )
    root = campaigns.SAMPLES[0].parents[3]
    subprocess.run([sys.executable, "-c", script, campaigns.SAMPLES[0]], check=True, cwd=root)
