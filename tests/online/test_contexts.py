from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from decopt import DecoptWarning, InputError
from decopt.online import GradientDescent, LeastSquares, SklearnRegressor

KINDS = {
    "ridge": LeastSquares,
    "fitted ridge": lambda models: LeastSquares(models, ridge=None),
    "gradient": GradientDescent,
    "refitted": lambda models: SklearnRegressor(models, Ridge()),
    "online": lambda models: SklearnRegressor(models, SGDRegressor()),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
NAMES = ["b", "c", "a"]


def shuffled(items, rng):
    return [items[at] for at in rng.permutation(len(items))]


VECTORS = {
    "dict": lambda row, rng: dict(shuffled(list(zip("xyz", row, strict=True)), rng)),
    "Series": lambda row, rng: pd.Series(row, list("xyz")).sample(frac=1, random_state=rng),
    "frame": lambda row, rng: pd.DataFrame([row], [7], list("xyz"))[shuffled("xyz", rng)],
    "sparse matrix": lambda row, rng: sparse.csr_matrix(row),
    "sparse array": lambda row, rng: sparse.coo_array(row),
    "one row": lambda row, rng: row[None],
}
TABLES = {
    "frame": lambda rows, rng: pd.DataFrame(rows, NAMES, list("xyz")).loc[
        shuffled(NAMES, rng), shuffled("xyz", rng)
    ],
    "dicts": lambda rows, rng: [VECTORS["dict"](row, rng) for row in rows],
    "dict of dicts": lambda rows, rng: dict(
        shuffled(list(zip(NAMES, TABLES["dicts"](rows, rng), strict=True)), rng)
    ),
    "sparse": lambda rows, rng: sparse.csr_array(rows),
}


@every_kind
@pytest.mark.parametrize(
    ("form", "shape"),
    [*((it, (3,)) for it in VECTORS.values()), *((it, (3, 3)) for it in TABLES.values())],
    ids=[*VECTORS, *(f"table as {name}" for name in TABLES)],
)
def test_every_form_of_a_context_teaches_the_same(make, form, shape):
    rng, plain, labelled = np.random.default_rng(0), make(NAMES), make(NAMES)
    for at in range(18):
        values, reward = rng.normal(size=shape) * (rng.random(shape) < 0.7), rng.normal()
        plain.update(NAMES[at % 2], reward, values)
        labelled.update(NAMES[at % 2], reward, form(values, rng))
    assert labelled.predict(form(values, rng)) == pytest.approx(plain.predict(values))


@pytest.mark.parametrize("kind", [LeastSquares, GradientDescent])
def test_strings_and_late_labels_are_encoded_as_scikit_learn_does(kind):
    rng = np.random.default_rng(1)
    contexts = [{"city": f"c{rng.integers(1 + at // 5)}", "new": at % 2 > 0} for at in range(40)]
    contexts[30]["age"] = 3.0
    rows = DictVectorizer(sparse=False).fit_transform(contexts)
    plain, labelled = kind(2), kind(2)
    for at, reward in enumerate(rng.normal(size=40)):
        plain.update(at % 2, reward, rows[at])
        labelled.update(at % 2, reward, contexts[at])
    assert labelled.predict(contexts[30]) == pytest.approx(plain.predict(rows[30]))


@pytest.mark.parametrize(
    ("encoder", "form"),
    [
        (make_column_transformer((OneHotEncoder(), ["word"])), pd.Series),
        (DictVectorizer(), dict),
        (CountVectorizer(), lambda context: f"the {context['word']}"),
    ],
)
def test_a_pipeline_gets_contexts_unencoded(encoder, form):
    estimator = SklearnRegressor(2, make_pipeline(encoder, Ridge(1e-6)))
    for word in ["red", "blue"] * 4:
        estimator.update(1, word == "red", form({"word": word, "size": 1.0}))
    assert estimator.predict(form({"size": 1.0, "word": "red"})) == pytest.approx([0.5, 1], 1e-4)


def test_a_table_may_name_its_own_rows():
    estimator = LeastSquares(2, ridge=1e-9)
    estimator.update("y", 3.0, {"x": {"size": 1}, "y": {"size": 3}, "z": {"size": 2}})
    estimator.update(0, 1.0, [{"size": 1}])
    table = pd.DataFrame({"size": [4, 5, 6, 7]}, list("pqrs"))
    assert estimator.predict(table) == pytest.approx([4, 5, 6, 7])
    assert estimator.feedback.names_at(table) == tuple("pqrs")
    with pytest.raises(InputError, match="has 2 rows"):
        LeastSquares(NAMES).predict(np.eye(2))
    with pytest.warns(DecoptWarning, match="taken in their order"):
        assert estimator.predict(pd.DataFrame({"size": [4, 5]}, [1, 0])) == pytest.approx([4, 5])


@every_kind
@pytest.mark.parametrize(
    ("context", "reward", "message"),
    [
        (pd.Series({"x": 1.0, "w": 2.0}), 1.0, 'lacks "y"'),
        ({"w": 1.0, "x": np.nan}, 1.0, r"context\['x'\] is nan"),
        ({"w": [1.0]}, 1.0, r"context\['w'\] is"),
        ({"w": 1.0}, "much", "outcome is"),
        ([{"w": 1.0}, {"x": 1.0}], 1.0, 'one row with labels such as "x", "y"'),
        (sparse.csr_array([[np.inf, 0]]), 1.0, "is inf"),
    ],
)
def test_bad_input_changes_nothing(make, context, reward, message):
    estimator = make(2)
    estimator.update(0, 1.0, {"x": 1.0, "y": 2.0})
    before = repr(estimator.state())
    with pytest.raises(InputError, match=message):
        estimator.update(0, reward, context)
    assert repr(estimator.state()) == before


def test_a_dict_cannot_follow_contexts_without_labels():
    estimator = LeastSquares(2)
    estimator.update(0, 1.0, [1.0, 2.0])
    with pytest.raises(InputError, match="no labels"):
        estimator.predict({"x": 1.0, "y": 2.0})


def test_gradient_descent_takes_a_million_sparse_features():
    estimator, rows = GradientDescent(2), sparse.eye_array(2, 10**6, k=999_000).tocsr()
    for at in range(200):
        estimator.update(0, at % 2, rows[[at % 2]])
    assert estimator.predict(rows[[1]])[0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("first", "then"), [(34, "70"), ("34", 34)])
def test_a_number_that_also_comes_as_text_draws_a_warning(first, then):
    estimator = LeastSquares(2)
    estimator.update(0, 1.0, {"age": first})
    estimator.update(0, 1.0, {"age": "unknown"})
    with pytest.warns(DecoptWarning, match="both as a number and as a string"):
        estimator.predict({"age": then})


def test_a_database_row_and_its_gaps():
    exact, plain = LeastSquares(2), LeastSquares(2)
    exact.update(0, Decimal("1.5"), {"age": Decimal(3)})
    plain.update(0, 1.5, {"age": 3})
    assert exact.predict({"age": 2}).tolist() == plain.predict({"age": 2}).tolist()
    for gap in (None, np.nan, pd.NA):
        with pytest.raises(InputError, match="missing, give a category"):
            exact.predict({"city": gap})
    for unlike in (None, [3, 4]):
        with pytest.raises(InputError, match='labels such as "age"'):
            exact.predict(unlike)


def test_labels_that_keep_coming_draw_one_warning():
    estimator = LeastSquares(2)
    estimator.predict({f"user {at}": 1 for at in range(499)})
    with pytest.warns(DecoptWarning, match='"user=ann".*GradientDescent'):
        estimator.predict({"user": "ann"})
    estimator.predict({"user": "bob"})
