import math

import numpy as np
import pytest
from scipy.special import softmax

from decopt import FiniteClass, InputError, PolytopeClass
from decopt.online import ExponentialWeights

MEANS = np.random.default_rng(0).uniform(0.1, 0.9, (8, 2))
BERNOULLI = FiniteClass.bernoulli(MEANS)


@pytest.mark.parametrize(
    ("options", "exponent"),
    [
        ({}, np.log(MEANS[:, 0] * (1 - MEANS[:, 1]))),
        ({"rate": 0.3}, 0.3 * np.log(MEANS[:, 0] * (1 - MEANS[:, 1]))),
        ({"loss": "square"}, -((MEANS[:, 0] - 1) ** 2) - MEANS[:, 1] ** 2),
    ],
)
def test_weights_follow_their_formula(options, exponent):
    prior = np.arange(1, 9) / 36
    estimator = ExponentialWeights(BERNOULLI, prior=prior, **options)
    estimator.update(0, 1)
    estimator.update("1", 0)
    assert estimator.weights == pytest.approx(softmax(np.log(prior) + exponent))


def test_a_model_comes_back_from_far_below_the_smallest_float():
    estimator = ExponentialWeights(FiniteClass.gaussian([[0.0], [100.0]]), rate=1)
    estimator.update(0, 0.0)
    assert estimator.weights[1] < 1e-200
    assert estimator.active() is None
    estimator.update(0, 100.0)
    assert estimator.weights == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (BERNOULLI, {}),
        (BERNOULLI, {"divergence": "kl"}),
        (BERNOULLI, {"divergence": "squared"}),
        (BERNOULLI, {"rate": 0.8, "output": "randomized"}),
        (BERNOULLI, {"loss": "square", "divergence": "squared"}),
        (FiniteClass.gaussian(MEANS, 0.2), {}),
    ],
)
def test_the_error_bound_holds_and_is_not_idle(models, options):
    rng = np.random.default_rng(1)
    errors = np.zeros(16)
    for run in range(len(errors)):
        estimator = ExponentialWeights(models, **options)
        for decision in [0, 1] * 25:
            table = models.divergences(estimator.predict(), estimator.divergence)
            errors[run] += table[run % 8, decision]
            estimator.update(decision, models.sample(run % 8, decision, rng=rng))
    assert estimator.error_bound() / 15 < errors.mean() < estimator.error_bound()
    assert errors.max() < estimator.error_bound(0.05)


@pytest.mark.parametrize(
    "options",
    [
        {"output": "member"},
        {"output": "randomized", "rate": 1},
        {"loss": "square"},
        {"rate": 0.5, "divergence": "kl"},
    ],
)
def test_no_bound_is_claimed_without_a_proof(options):
    assert ExponentialWeights(BERNOULLI, **options).error_bound(0.1) == math.inf


def test_the_confidence_set_keeps_the_truth_as_often_as_it_says():
    rng, lost = np.random.default_rng(2), 0
    for run in range(48):
        estimator, kept = ExponentialWeights(BERNOULLI), True
        for decision in [0, 1] * 20:
            estimator.update(decision, BERNOULLI.sample(run % 8, decision, rng=rng))
            kept &= estimator.active(0.3)[run % 8]
        lost += not kept
        assert 0 < estimator.active(0.3).sum() < 8
    assert lost <= 0.3 * 48


def test_square_loss_tells_apart_models_whose_policies_have_equal_means():
    means = [[[1.0], [0.0]], [[0.0], [1.0]]]
    models = FiniteClass.contextual(means, [0.5, 0.5], [[0, 0]])
    by_policy, by_action = ExponentialWeights(models), ExponentialWeights(models)
    by_policy.update(0, (1, 1.0))
    by_action.update(0, 1.0, context=1)
    assert by_policy.weights == pytest.approx(softmax([-0.25, 0]))
    assert by_action.predict(1) == pytest.approx(by_policy.weights[1:])


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (BERNOULLI, {"rate": 2}, "rate is 2"),
        (BERNOULLI, {"prior": [1] + [0] * 7}, r"prior\[1\]"),
        (FiniteClass(MEANS), {"loss": "log"}, "no likelihood"),
        (PolytopeClass.box(0, [1, 1]), {}, "finitely many"),
        (MEANS, {}, "not a model class"),
    ],
)
def test_bad_options_are_named(models, options, message):
    with pytest.raises(InputError, match=message):
        ExponentialWeights(models, **options)
