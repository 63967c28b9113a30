import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, SGDRegressor

from decopt import InputError
from decopt.online import GradientDescent, LeastSquares, SklearnRegressor, SquareCB


def ridge(rows, targets, penalty):
    rows = np.vstack([rows, np.sqrt(penalty) * np.eye(rows.shape[1])])
    return np.linalg.lstsq(rows, np.append(targets, np.zeros(rows.shape[1])))[0]


@pytest.mark.parametrize("scales", [[1, 1, 1], [1e8, 1, 1e-4]])
def test_least_squares_on_a_table_of_features_is_batch_ridge(scales):
    rng = np.random.default_rng(0)
    tables, targets = rng.normal(size=(60, 4, 3)) * scales, rng.normal(size=60)
    estimator = LeastSquares(4, ridge=0.5)
    for table, target in zip(tables, targets, strict=True):
        estimator.update(2, target, table)
    expected = tables[0] @ ridge(tables[:, 2], targets, 0.5)
    assert estimator.predict(tables[0]) == pytest.approx(expected, abs=1e-6)


def test_a_vector_context_gives_each_decision_its_own_regression():
    rng = np.random.default_rng(1)
    contexts, targets = rng.normal(size=(40, 3)), rng.normal(size=40)
    estimator = LeastSquares(2)
    for at in range(40):
        estimator.update(at % 2, targets[at], pd.Series(contexts[at], list("xyz")))
    rows = np.column_stack([contexts, np.ones(40)])
    expected = [rows[0] @ ridge(rows[at::2], targets[at::2], 1.0) for at in (0, 1)]
    assert estimator.predict(contexts[0].tolist()) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_gradient_descent_converges_at_any_scale(scale):
    rng, estimator = np.random.default_rng(2), GradientDescent(1)
    for row in rng.normal(size=(400, 1, 2)) * scale:
        estimator.update(0, row[0] @ [2.0, -1.0], row)
    assert estimator.coefficients[0] == pytest.approx([2, -1], abs=1e-3)


def test_the_adapter_does_what_the_regressor_would_and_leaves_it_alone():
    given, twin = SGDRegressor(random_state=0), SGDRegressor(random_state=0)
    estimator = SklearnRegressor(3, given)
    for table in np.random.default_rng(3).normal(size=(5, 3, 2)):
        estimator.update(1, table[1, 0], table)
        twin.partial_fit(table[1:2], table[1:2, 0])
    assert estimator.predict(table) == pytest.approx(twin.predict(table))
    assert not hasattr(given, "coef_")
    assert SklearnRegressor(3, twin).predict(table) == pytest.approx(twin.predict(table))


def test_a_regressor_must_be_wrapped_and_online():
    with pytest.raises(InputError, match="partial_fit"):
        SklearnRegressor(2, LinearRegression())
    with pytest.raises(InputError, match="wrap it as SklearnRegressor"):
        SquareCB(2, estimator=SGDRegressor())


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ([1.0, 2.0, 3.0], r"shape \(3,\), but the first had shape \(2,\)"),
        (None, "the first had"),
        ([1.0, np.inf], r"context\[1\] is inf"),
        (np.eye(3), "has 3 rows"),
        (4, "give a vector"),
        (np.array(4.0), "give a vector"),
        ([], "empty"),
    ],
)
def test_bad_contexts_are_named(context, message):
    estimator = LeastSquares(2)
    estimator.predict([1.0, 2.0])
    with pytest.raises(InputError, match=message):
        estimator.update(0, 1.0, context)


def test_too_many_features_are_refused_before_allocating():
    with pytest.raises(InputError, match="too large"):
        LeastSquares(10).predict(np.zeros(100_000))
