import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    SGDRegressor,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from decopt import InputError, LinearClass
from decopt.online import GradientDescent, LeastSquares, SklearnRegressor
from decopt.online.state import State


def ridge(rows, targets, penalty):
    rows = np.vstack([rows, np.sqrt(penalty) * np.eye(rows.shape[1])])
    return np.linalg.lstsq(rows, np.append(targets, np.zeros(rows.shape[1])))[0]


@pytest.mark.parametrize("scales", [[1, 1, 1], [1e8, 1, 1e-4]])
def test_least_squares_on_a_table_of_features_is_batch_ridge(scales):
    rng = np.random.default_rng(0)
    tables, targets = rng.normal(size=(60, 4, 3)) * scales, rng.normal(size=60)
    estimator = LeastSquares(4, ridge=0.5, level=0.0)
    for table, target in zip(tables, targets, strict=True):
        estimator.update(2, target, table)
    expected = tables[0] @ ridge(tables[:, 2], targets, 0.5)
    assert estimator.predict(tables[0]) == pytest.approx(expected, abs=1e-6)


def test_a_vector_context_gives_each_decision_its_own_regression():
    rng = np.random.default_rng(1)
    contexts, targets = rng.normal(size=(40, 3)), rng.normal(size=40)
    estimator = LeastSquares(2, ridge=1.0, level=0.0)
    for at in range(40):
        estimator.update(at % 2, targets[at], pd.Series(contexts[at], list("xyz")))
    rows = np.column_stack([contexts, np.ones(40)])
    expected = [rows[0] @ ridge(rows[at::2], targets[at::2], 1.0) for at in (0, 1)]
    assert estimator.predict(contexts[0].tolist()) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1.0, 1e6])
def test_gradient_descent_converges_at_any_scale(scale):
    rng, estimator = np.random.default_rng(2), GradientDescent(1, level=0.0)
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


def test_what_is_no_regressor_is_refused():
    for given in (LinearRegression, "ridge"):
        with pytest.raises(InputError, match="give an instance"):
            SklearnRegressor(2, given)
    with pytest.raises(InputError, match="predicts classes"):
        SklearnRegressor(2, LogisticRegression())


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ([1.0, 2.0, 3.0], r"shape \(3,\), but the first had shape \(2,\)"),
        (None, "the first had"),
        ([1.0, np.inf], r"context\[1\] is inf"),
        (np.eye(2), "but the first had"),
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
    with pytest.raises(InputError, match="GradientDescent"):
        LeastSquares(10).predict(np.zeros(100_000))


@pytest.mark.parametrize("discount", [1.0, 0.9])
def test_the_level_is_fitted_without_penalty(discount):
    rng = np.random.default_rng(4)
    estimator, rows, targets = LeastSquares(4, ridge=2.0, discount=discount), [], []
    while len(rows) < 40 or estimator.state()["totals"][4] != 1:  # Until a fresh fit.
        table = rng.normal(size=(4, 3))
        rows.append(table[1])
        targets.append(1e6 + table[1, 0] + rng.normal())
        estimator.update(1, targets[-1], table)
    weights = discount ** np.arange(len(rows))[::-1]
    batch = Ridge(alpha=2.0).fit(rows, targets, sample_weight=weights)
    assert estimator.predict(table) == pytest.approx(batch.predict(table), abs=1e-7, rel=0)


KINDS = {
    "ridge": LeastSquares,
    "fitted ridge": lambda models: LeastSquares(models, ridge=None),
    "discounted": lambda models: LeastSquares(models, ridge=None, discount=0.95),
    "gradient": GradientDescent,
    "refitted": lambda models: SklearnRegressor(models, LinearRegression()),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("shape", [None, (2,), (3, 2)])
def test_predictions_and_noise_follow_the_level_and_the_unit(make, shape):
    rng, plain, moved = np.random.default_rng(5), make(3), make(3)
    for at in range(60):
        context, reward = shape and rng.normal(size=shape), rng.normal(at % 3)
        plain.update(at % 3, reward, context)
        moved.update(at % 3, 1e-3 * reward + 500, context)
        assert (moved.predict(context) - 500) * 1e3 == pytest.approx(
            plain.predict(context), abs=1e-6
        )
    assert moved.sigma == pytest.approx(1e-3 * plain.sigma)


def test_a_fitted_ridge_ignores_the_units_of_a_context():
    rng, plain, moved = np.random.default_rng(6), *(LeastSquares(2, ridge=None) for _ in "ab")
    for at, context in enumerate(rng.normal(size=(300, 3))):
        plain.update(at % 2, reward := context[at % 2] + 0.2 * rng.normal(), context)
        moved.update(at % 2, reward, context * [1e6, 1e-6, 1] + [0, 1, 1e7])
    assert moved.predict([1e6, 1, 1e7]) == pytest.approx(plain.predict([1, 0, 0]), abs=1e-6)
    assert plain.predict([1, 0, 0]) == pytest.approx([1, 0], abs=0.05)


@pytest.mark.parametrize("sigma", [0.1, 3.0])
@pytest.mark.parametrize("level", [0.0, 50.0])
def test_a_linear_class_is_learned_within_its_span(sigma, level):
    rng = np.random.default_rng(7)
    models = LinearClass(rng.normal(size=(20, 3)))
    means, estimator = models.features @ [0.5, -0.2, 0.1], LeastSquares(models, ridge=None)
    for at in rng.integers(20, size=1500):
        estimator.update(at, level + means[at] + sigma * rng.normal())
    assert estimator.sigma == pytest.approx(sigma, rel=0.1)
    assert estimator.level == pytest.approx(level, rel=0.01)
    assert models.outside(estimator.predict()) == pytest.approx(means, abs=sigma / 4)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_state_resumes_exactly_and_takes_a_new_decision(make):
    rng, estimator = np.random.default_rng(8), make(2)
    log = [(at % 2, rng.normal(), {"x": rng.normal(), "day": str(at // 9)}) for at in range(70)]
    for row in log[:35]:
        estimator.update(*row)
    twin, larger = make(2), make(3)
    twin.restore(State(estimator.state()))
    larger.restore(State(estimator.state(), growing=True))
    assert larger.predict(log[0][2])[:2] == pytest.approx(twin.predict(log[0][2]), abs=0.2)
    for row in log[35:]:
        estimator.update(*row)
        twin.update(*row)
    assert twin.predict(row[2]).tolist() == estimator.predict(row[2]).tolist()


def test_a_regressor_is_refitted_as_its_examples_double():
    rng, estimator = np.random.default_rng(9), SklearnRegressor(1, Ridge(), window=32)
    rows, targets = rng.normal(size=(100, 2)), rng.normal(size=100)
    for count, (row, target) in enumerate(zip(rows, targets, strict=True), 1):
        estimator.update(0, target, row)
        if used := {15: slice(8), 16: slice(16), 63: slice(32), 100: slice(64, 96)}.get(count):
            expected = Ridge().fit(rows[used], targets[used]).predict([row])
            assert estimator.predict(row) == pytest.approx(expected)


def test_a_regressor_that_needs_more_examples_waits_for_them():
    estimator = SklearnRegressor(1, KNeighborsRegressor(40))
    estimator.update_many(np.zeros(64, int), np.arange(64.0), np.arange(64.0)[:, None])
    assert estimator.predict([0.0]) == pytest.approx([19.5])


@pytest.mark.parametrize(
    ("steps", "count", "context", "reward", "message"),
    [
        ([Ridge(-1)], 31, {"x": 1}, 1, "32 examples.*alpha"),
        ([make_column_transformer(("passthrough", ["y"])), Ridge()], 31, {"x": 1}, 1, "column"),
        ([make_column_transformer(("passthrough", ["x"])), Ridge()], 0, {"x": "a"}, 1, "'x'.*'a'"),
        ([StandardScaler(), Ridge()], 3, {"x": None}, 1, "'x'.*NaN"),
        ([StandardScaler(), Ridge()], 3, [1.0], 1, "unlike the earlier"),
        ([PoissonRegressor()], 3, {"x": 1}, -1, "outcome is -1"),
    ],
)
def test_what_the_regressor_can_never_take_is_refused(steps, count, context, reward, message):
    estimator = SklearnRegressor(1, make_pipeline(*steps))
    for at in range(count):
        estimator.update(0, at + 1, {"x": at})
    before = repr(estimator.state())
    with pytest.raises(InputError, match=message):
        estimator.update(0, reward, context)
    assert repr(estimator.state()) == before


def test_a_regressor_with_partial_fit_learns_late_labels_while_it_has_room():
    estimator, twin = SklearnRegressor(1, SGDRegressor()), SGDRegressor(random_state=0)
    for at in [0, 1, 2, 1]:
        estimator.update(0, at, {"city": "abc"[at]})
        twin.partial_fit(np.eye(3)[[at]], [at])
    assert estimator.predict({"city": "c"}) == pytest.approx(twin.predict(np.eye(3)[[2]]))
    with pytest.raises(InputError, match=r"labels.*partial_fit"):
        estimator.predict(dict.fromkeys(range(255), 1))


def test_a_fitted_regressor_gets_its_own_columns():
    past = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    fitted = SGDRegressor(random_state=0).fit(past, past.a)
    estimator = SklearnRegressor(2, fitted)
    for context in ({"a": 1, "c": 1}, [1.0], pd.Series({"b": 1})):
        with pytest.raises(InputError, match='"a"'):
            estimator.predict(context)
    estimator.update(0, 3.0, past[["b", "a"]][:1])
    expected = fitted.partial_fit(past[:1], [3.0]).predict(pd.DataFrame({"a": [0], "b": [2]}))
    assert estimator.predict({"b": 2})[:1] == pytest.approx(expected)


def test_a_warm_regressor_is_fitted_afresh():
    rows, fresh = np.arange(8.0)[:, None], GradientBoostingRegressor(n_estimators=2)
    warm = GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(rows, -rows[:, 0])
    estimator = SklearnRegressor(1, warm)
    estimator.update_many(np.zeros(8, int), rows[:, 0], rows)
    assert estimator.predict([7.0]) == pytest.approx(fresh.fit(rows, rows[:, 0]).predict([[7.0]]))


def test_an_unseeded_regressor_repeats():
    estimators = [SklearnRegressor(1, MLPRegressor()) for _ in "ab"]
    for estimator in estimators:
        estimator.update(0, 1.0, [1.0])
    assert estimators[0].predict([2.0]) == estimators[1].predict([2.0])


def test_a_state_of_version_1_has_no_dtypes_and_keeps_its_fit():
    old, new = (SklearnRegressor(1, make_pipeline(StandardScaler(), Ridge(1e-9))) for _ in "ab")
    for x in range(8):
        old.update(0, 2 * x, {"x": x})
    new.restore(State({name: it for name, it in old.state().items() if name != "dtypes"}))
    assert new.predict({"x": 10}) == pytest.approx([20])
