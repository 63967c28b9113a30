"""The boundary with scikit-learn: what a user's regressor can do, and rows as it takes them."""

import copy
from datetime import date
from typing import Any, Protocol

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, check_size
from decopt.online.contexts import Features
from decopt.online.values import Code, among_numbers, as_json, is_number, number_in, plain, spelled

#: Up to this many features, a regressor is given dense rows, which every one takes.
_MOST_DENSE = 1000
#: The steps of scikit-learn's that read columns by name, or values that are no numbers.
_ENCODERS = {"ColumnTransformer", "FunctionTransformer", "_BaseEncoder", "_VectorizerMixin"}


class Regressor(Protocol):
    """What scikit-learn calls a regressor. It also has ``fit`` or ``partial_fit``."""

    def predict(self, rows: Any, /) -> Any: ...


def is_regressor(given: object) -> bool:
    """Tell whether something predicts, and learns in one of scikit-learn's two ways."""
    return hasattr(given, "predict") and (hasattr(given, "fit") or is_online(given))


def is_bare_regressor(given: object) -> bool:
    """Tell a regressor, which must be wrapped, from an estimator."""
    return is_regressor(given) and not hasattr(given, "update")


def is_online(regressor: object) -> bool:
    """Tell whether there is a ``partial_fit``, which scikit-learn hides under some options."""
    return hasattr(regressor, "partial_fit")


def fitted_columns(regressor: object) -> tuple[int, list[str]]:
    """Count the columns that a regressor was fitted to, if it was, and name those of a frame."""
    return getattr(regressor, "n_features_in_", 0), [*getattr(regressor, "feature_names_in_", ())]


def unfitted(regressor: Any) -> Any:
    """Copy a regressor without what it has learned, from which ``warm_start`` would go on."""
    clones = hasattr(regressor, "__sklearn_clone__")
    return copy.deepcopy(regressor.__sklearn_clone__() if clones else regressor)


def _parts(regressor: Any) -> dict[str, Any]:
    return regressor.get_params() if hasattr(regressor, "get_params") else {}


def _kinds(regressor: Any) -> set[str]:
    """Name the classes of a regressor and its parts, since scikit-learn may not be installed."""
    parts = (regressor, *_parts(regressor).values())
    return {kind.__name__ for part in parts for kind in type(part).__mro__}


def is_classifier(regressor: Any) -> bool:
    """Tell whether a model is a classifier, or a pipeline that ends in one."""
    kinds = _kinds(regressor)
    return "ClassifierMixin" in kinds and "RegressorMixin" not in kinds


def prepared(regressor: Any) -> Any:
    """Copy a regressor, so set that a run can be repeated and a new category can be met."""
    regressor = copy.deepcopy(regressor)
    parts = _parts(regressor)
    for name, value in parts.items():
        owner, _, option = name.rpartition("__")
        if option == "random_state" and value is None:
            regressor.set_params(**{name: 0})
        elif option == "handle_unknown" and value == "error":
            encoder = parts.get(owner)
            if type(encoder).__name__ == "OneHotEncoder" and isinstance(
                parts[f"{owner}__categories"], str
            ):
                regressor.set_params(**{name: "ignore"})
    return regressor


def unencoded_form(regressor: Any) -> str | None:
    """Say how a pipeline takes labelled rows: as "dicts", a "frame", or a frame of "numbers"."""
    kinds = _kinds(regressor)
    if kinds & {"DictVectorizer", "FeatureHasher"}:
        return "dicts"
    if "Pipeline" not in kinds:
        return None
    steps = [part for part in _parts(regressor).values() if hasattr(part, "transform")]
    is_foreign = any(not type(step).__module__.startswith("sklearn.") for step in steps)
    return "frame" if is_foreign or kinds & _ENCODERS else "numbers"


def copied_rows(values: Floats, features: Features) -> list[Any]:
    """Copy each row with its columns. With no features, a row is the constant 1."""
    if not features.width:
        return [[None, np.ones(1)]]
    return [[features.columns, row.copy()] for row in values]


def as_matrix(rows: list[Any], width: int) -> Any:
    """Stack such rows into the first ``width`` columns, as a sparse matrix if they are many."""
    if all(columns is None and len(values) == width for columns, values in rows):
        return np.array([values for _, values in rows])
    if len(rows) == 1 and width <= _MOST_DENSE and rows[0][0] is not None:
        (columns, values), row = rows[0], np.zeros((1, width))
        row[0, columns[columns < width]] = values[columns < width]
        return row
    from scipy import sparse

    spans = [np.arange(len(values)) if at is None else at for at, values in rows]
    ends = np.cumsum([0, *map(len, spans)], dtype=np.int32)
    places = np.concatenate(spans, dtype=np.int32)
    shape = len(rows), max(width, places.max(initial=0) + 1)
    values = np.concatenate([values for _, values in rows])
    matrix = sparse.csr_matrix((values, places, ends), shape=shape)[:, :width]
    return matrix.toarray() if width <= _MOST_DENSE else matrix


def stored_row(record: dict[Any, Any], dtypes: dict[str, str], form: str) -> dict[str, Any]:
    """Copy a record in JSON's types, and note in ``dtypes`` which keys hold codes or dates."""
    row = {}
    for key, given in record.items():
        value = plain(given, argument := f"context[{key!r}]")
        if type(value) is Code:
            dtypes[str(key)] = "category"
        elif isinstance(value, date) and form == "frame":
            dtypes[str(key)] = "date"
        elif isinstance(value, date) or (form == "numbers" and isinstance(value, (list, dict))):
            raise InputError(
                f"{argument} is the {type(given).__name__} {given!s:.40}, and the pipeline has no "
                "step for such a value or date. Give a number, or a string for a category."
            )
        elif type(value) in (int, float) and abs(value) > MAX_MAGNITUDE:
            as_number(value, argument, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        row[str(key)] = as_json(value) if value == value else value
    return row


class Columns:
    """The columns of one fit: every key of its rows, each with one kind of value.

    Where a key has held a number, text that spells one is that number. In the ``form`` "numbers",
    each category has a column of its own.
    """

    def __init__(self, rows: list[dict[Any, Any]], dtypes: dict[str, str], form: str) -> None:
        self._form, self._dtypes = form, dict(dtypes)
        cells = [(str(key), value) for row in rows for key, value in row.items()]
        self._numeric = {key for key, it in cells if is_number(it) and it == it} - dtypes.keys()
        texts = {(key, it) for key, it in cells if isinstance(it, str)}
        self._textual = ({key for key, _ in texts} | dtypes.keys()) - self._numeric
        #: The keys whose categories are all whole numbers, which a frame gives back as such.
        self._coded = {key for key, kind in dtypes.items() if kind == "category"}
        self._coded -= {key for key, text in texts if not text.removeprefix("-").isdecimal()}
        self._worded = self._textual | {key for key, text in texts if number_in(text) is None}
        #: Columns keep the dtype that they were fitted with, whatever one context holds.
        truths = {key for key, it in cells if type(it) is bool}
        self._truths = truths - {key for key, it in cells if is_number(it) and type(it) is not bool}
        self._floats = truths | {key for key, it in cells if type(it) is not int}
        keys = () if form == "dicts" else (key for row in rows for key in self._read(row))
        self._places = {key: at for at, key in enumerate(dict.fromkeys(keys))}

    def table(self, rows: list[dict[Any, Any]]) -> Any:
        """Lay rows out. A key that one lacks is 0, or the empty string in a column of text."""
        rows = [self._read(row) for row in rows]
        if self._form == "dicts":
            return rows
        import pandas as pd

        check_size(shape := (len(rows), len(self._places)), "The pipeline's frame")
        if self._form == "frame":
            return pd.DataFrame({key: self._column(key, rows) for key in self._places})
        matrix = np.zeros(shape)
        for values, row in zip(matrix, rows, strict=True):
            for key in row.keys() & self._places.keys():
                values[self._places[key]] = row[key]
        return pd.DataFrame(matrix, columns=list(self._places))

    def _read(self, row: dict[Any, Any]) -> dict[str, Any]:
        read = {}
        for given, value in row.items():
            if (key := str(given)) in self._numeric and isinstance(value, str):
                value = among_numbers(key, value)
            elif key in self._textual and is_number(value) and value == value:
                value = spelled(value)
            if self._form == "numbers" and isinstance(value, str):
                key, value = f"{key}={value}", 1.0
            read[key] = value
        return read

    def _column(self, key: str, rows: list[dict[Any, Any]]) -> Any:
        import pandas as pd

        if self._dtypes.get(key) == "date":
            return [pd.Timestamp(row.get(key)) for row in rows]
        if key in self._coded:
            return pd.Categorical(pd.to_numeric([row.get(key) for row in rows]))
        if key not in self._worded:
            values = [row.get(key, 0) for row in rows]
            if not all(map(is_number, values)):
                return values
            if key in self._truths and set(values) <= {0, 1}:
                return np.array(values, dtype=bool)
            return np.array(values, dtype=float if key in self._floats else None)
        values = [row.get(key, "") for row in rows]
        values = [spelled(it) if it == it else it for it in values]
        return pd.Categorical(values) if key in self._dtypes else values
