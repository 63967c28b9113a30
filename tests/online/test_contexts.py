import json
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from decopt import DecoptWarning, InputError
from decopt.online import (
    AdaCB,
    Choice,
    GradientDescent,
    LeastSquares,
    LinUCB,
    SklearnRegressor,
    SquareCB,
    ThompsonSampling,
    load,
)

KINDS = {
    "ridge": LeastSquares,
    "fitted ridge": lambda models: LeastSquares(models, ridge=None),
    "gradient": GradientDescent,
    "refitted": lambda models: SklearnRegressor(models, Ridge()),
    "online": lambda models: SklearnRegressor(models, SGDRegressor()),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def piped(step):
    return lambda models: SklearnRegressor(models, make_pipeline(step, Ridge(1e-6)))


BY_TYPE = (OneHotEncoder(), make_column_selector(dtype_exclude="number"))
PIPELINES = {
    "scaled": piped(StandardScaler()),
    "dicts": piped(DictVectorizer(sparse=False)),
    "columns": piped(make_column_transformer(BY_TYPE, remainder="passthrough", sparse_threshold=0)),
}
AGENTS = {kind.__name__: lambda kind=kind: kind(2) for kind in (AdaCB, ThompsonSampling, LinUCB)}
AGENTS |= {
    name: lambda make=make: SquareCB(2, estimator=make(2)) for name, make in PIPELINES.items()
}
AGENTS["online"] = lambda: SquareCB(2, estimator=SGDRegressor(eta0=0.3))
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


@pytest.mark.parametrize("kind", [partial(LeastSquares, ridge=1.0), GradientDescent])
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


@pytest.mark.parametrize("make", [*KINDS.values(), *PIPELINES.values()], ids=[*KINDS, *PIPELINES])
def test_a_number_is_the_same_in_every_type_and_as_text(make):
    plain, mixed = make(1), make(1)
    forms = [int, str, Decimal, Fraction, np.float32, np.int8, np.array, " {:.1e}".format]
    for x, form in enumerate(forms):
        plain.update(0, x, {"x": x, "on": x > 3})
        mixed.update(0, x, {"x": form(x), "on": str(x > 3) if x % 2 else np.bool_(x > 3)})
    assert mixed.predict({"x": "2.5", "on": "true"}) == plain.predict({"x": 2.5, "on": 1})
    with pytest.raises(InputError, match=r"context\['x'\] is.*1,200"):
        mixed.update(0, 1.0, {"x": "1,200"})


def test_a_row_of_a_dated_frame_has_a_record():
    row = pd.DataFrame({"price": [Decimal("1.5")]}, pd.period_range("2024-03", periods=1, freq="M"))
    record = SquareCB(2).act(row).to_dict()["context"]
    assert record == {"index": ["2024-03"], "columns": ["price"], "data": [[1.5]]}
    for extreme in (Fraction(10**400), Decimal("sNaN")):
        with pytest.raises(InputError, match="'price'"):
            SquareCB(2).act({"price": extreme})


def test_a_number_after_digits_is_their_category_or_is_refused():
    estimator = LeastSquares(1)
    estimator.update(0, 1.0, {"shop": "34", "age": 3})
    estimator.update(0, 0.0, {"shop": "35", "age": "unknown"})
    assert estimator.predict({"shop": 34.0}) == estimator.predict({"shop": "34"})
    with pytest.raises(InputError, match=r"'shop'.*had it as a category"):
        estimator.predict({"shop": 36})
    with pytest.raises(InputError, match=r"'age'.*had it as a number"):
        estimator.predict(pd.DataFrame({"shop": ["34"], "age": pd.Categorical([3])}))


def test_a_late_key_is_learned_by_every_pipeline():
    for make in PIPELINES.values():
        estimator = make(1)
        for at in range(32):
            late = {"on": at % 2, "word": "ab"[at % 4 > 1]} if at > 9 else {}
            estimator.update(0, at > 9 and at % 2 + (at % 4 > 1), {"x": 1} | late)
        for on, word, reward in [(0, "a", 0), (1, "a", 1), (1, "b", 2)]:
            context = {"word": word, "on": on, "x": 1}
            assert estimator.predict(context) == pytest.approx([reward], abs=0.01)
        assert np.isfinite(estimator.predict({"x": 1, "word": "new", "later": 1}))


@pytest.mark.parametrize("agent_for", AGENTS.values(), ids=AGENTS)
@pytest.mark.parametrize("codes", [[1, 2, 3], [0.5, 1.0, pd.Interval(1, 2)]], ids=str)
def test_each_category_of_a_frame_has_its_own_effect(agent_for, codes, tmp_path):
    log = pd.DataFrame({"shop": pd.Categorical([*codes] * 32), "x": 0.5})
    agent, played = agent_for(), np.arange(96) % 2
    agent.fit(played, 1.0 * (played == (log.shop == codes[1])), log)
    agent.save(tmp_path / "agent.json")
    given = {it: agent.estimator.options().get(it) for it in ("regressor", "regressors")}
    twin = load(tmp_path / "agent.json", **{it: given[it] for it in given if given[it] is not None})
    for choices in (
        agent.act_many(log[:3]) if isinstance(agent, SquareCB) else [],
        [twin.act(log[at : at + 1]) for at in range(3)],
    ):
        for at, choice in enumerate(choices):
            back = Choice.from_dict(json.loads(json.dumps(choice.to_dict()))).context
            assert twin.estimator.predict(back).argmax() == at % 2
            assert twin.estimator.predict(back) == pytest.approx(
                agent.estimator.predict(choice.context)
            )
    with pytest.raises(InputError, match='lacks "x"'):
        agent.fit([0], [1.0], log[["shop"]][:1])


def test_a_pipeline_gets_dates_and_gaps_and_saves_them(tmp_path):
    hours = FunctionTransformer(lambda it: it.assign(when=it.when.dt.hour))
    pipeline = make_pipeline(hours, SimpleImputer(strategy="constant"), Ridge(1e-9))
    agent = SquareCB(1, estimator=pipeline)
    for hour, gap in enumerate([Decimal(0), None, pd.NA, Fraction(0)] * 2):
        choice = agent.act({"when": datetime(2024, 3, 1, hour), "price": gap})
        agent.update(
            Choice.from_dict(json.loads(json.dumps(choice.to_dict(), allow_nan=False))), hour
        )
    agent.save(tmp_path / "agent.json")
    estimator = load(tmp_path / "agent.json", regressor=pipeline).estimator
    assert estimator.predict({"when": np.datetime64("2025-01-01T20")}) == pytest.approx([20])
    for value, cause in [(date(2024, 3, 1), "date"), (np.timedelta64(3, "h"), "duration")]:
        for other in (LeastSquares(1), PIPELINES["scaled"](1)):
            with pytest.raises(InputError, match=f"'when'.*{cause}"):
                other.predict({"when": value})


SCORES = pd.DataFrame({"score": [4.0, 5.0, 6.0]})


@pytest.mark.parametrize(
    ("models", "table", "expected"),
    [
        (3, SCORES[::-1], {"0": 4, "1": 5, "2": 6}),
        (2, SCORES[::-1], {"0": 4, "1": 5, "2": 6}),
        (3, SCORES.drop(1), {"0": 4, "2": 6}),
        (3, SCORES.set_axis([30, 10, 20]), {"30": 4, "10": 5, "20": 6}),
        (3, SCORES.set_axis([0, 0, 0]), {"0": 4, "1": 5, "2": 6}),
        ([1, 2, 3], SCORES, {"1": 4, "2": 5, "3": 6}),
        ([1, 2, 3], SCORES.set_axis([3.0, 1.0, 2.0]), {"1": 5, "2": 6, "3": 4}),
        (NAMES, SCORES.set_axis([7, 8, 9]), {"b": 4, "c": 5, "a": 6}),
        (NAMES, SCORES.set_axis([[9] * 3, [*"abc"]]), {"b": 5, "c": 6, "a": 4}),
        (NAMES, SCORES.set_axis([*"abc"]).T, {"b": 5, "c": 6, "a": 4}),
        (NAMES, {"score": {"a": 4, "c": 6}}, {"a": 4, "c": 6}),
        (NAMES, SCORES[::-1], "index is"),
        (NAMES, SCORES.set_axis([*"ABC"]), "index is"),
        (NAMES, SCORES.set_axis([*"aab"]), "index is"),
        ([1, 2, 3], SCORES.set_axis([2, 3, 4]), "index is"),
        (NAMES, {"user": {"score": 1}, "a": {"score": 2}}, "nested"),
        (NAMES, {"user": {"score": 1}, "age": 2}, "nested"),
        (3, SCORES.to_dict(), "nested"),
    ],
)
def test_a_row_belongs_to_the_decision_that_labels_it(models, table, expected):
    agent = SquareCB(models, estimator=LeastSquares(models, ridge=1e-9, level=0.0), gamma=1)
    agent.fit(agent.decision_names[:1], [1.0], [[{"score": 1}] * len(agent.decision_names)])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            agent.act(table)
    else:
        choice = agent.act(table)
        assert dict(zip(choice.decisions, choice.reference, strict=True)) == pytest.approx(expected)
        agent.update(
            Choice.from_dict(json.loads(json.dumps(choice.to_dict()))), expected[choice.name]
        )
        assert agent.estimator.coefficients[0] == pytest.approx([1])


@pytest.mark.parametrize("index", [[1, 0], [8, 5]])
def test_a_record_of_version_1_keeps_its_rows_in_their_order(index):
    frame = {"index": index, "columns": ["x"], "data": [[2.0], [7.0]]}
    record = {"version": 1, "round": 1, "decision": 0, "name": "0", "probability": 0.5}
    record |= {"decisions": ["0", "1"], "p": [0.5, 0.5], "context": frame, "context_type": "frame"}
    agent = SquareCB(2, estimator=LeastSquares(2, ridge=1e-9, level=0.0))
    agent.update(Choice.from_dict(record), 2.0)
    assert agent.estimator.coefficients[0] == pytest.approx([1])


@pytest.mark.parametrize("agent_for", AGENTS.values(), ids=AGENTS)
def test_a_refused_batch_changes_nothing(agent_for):
    agent, twin = agent_for(), agent_for()
    good, bad = {"x": 9.0, "w": 1.0}, {"x": object()}
    for each in (agent, twin):
        each.fit([0, 1], [0.0, 1.0], [{"x": 1.0}] * 2)
    with pytest.raises(InputError, match="'x'"):
        agent.fit([0, 1], [5.0, 1.0], [good, bad])
    if isinstance(agent, SquareCB):
        with pytest.raises(InputError, match="'x'"):
            agent.act_many([good, bad])
    assert repr(agent.estimator.state()) == repr(twin.estimator.state())
    assert agent.estimator.predict(good).tolist() == twin.estimator.predict(good).tolist()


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
