"""The boundary with scikit-learn: what a regressor can do, and how it takes its rows."""

import copy
from typing import Any, Protocol, runtime_checkable

import numpy as np

from decopt.arrays import Floats
from decopt.online.contexts import Features

#: Up to this many features, a regressor is given dense rows, which every one takes.
_MOST_DENSE = 1000
#: The steps of scikit-learn's that read columns by name, or values that are no numbers.
_ENCODERS = {"ColumnTransformer", "FunctionTransformer", "_BaseEncoder", "_VectorizerMixin"}


@runtime_checkable
class Regressor(Protocol):
    """What scikit-learn calls a regressor."""

    def fit(self, rows: Any, targets: Any, /) -> Any: ...
    def predict(self, rows: Any, /) -> Any: ...


@runtime_checkable
class OnlineRegressor(Protocol):
    """A regressor that learns one example at a time."""

    def partial_fit(self, rows: Any, targets: Any, /) -> Any: ...
    def predict(self, rows: Any, /) -> Any: ...


@runtime_checkable
class _Updates(Protocol):
    def update(self, decision: Any, outcome: Any, context: Any) -> None: ...


def is_bare_regressor(given: object) -> bool:
    """Tell a regressor, which must be wrapped, from an estimator."""
    return isinstance(given, (Regressor, OnlineRegressor)) and not isinstance(given, _Updates)


@runtime_checkable
class _HasParts(Protocol):
    def get_params(self) -> dict[str, Any]: ...


@runtime_checkable
class _Transforms(Protocol):
    def transform(self, rows: Any, /) -> Any: ...


@runtime_checkable
class Fitted(Protocol):
    """A regressor that has been fitted."""

    n_features_in_: int


@runtime_checkable
class _Named(Protocol):
    feature_names_in_: Any


@runtime_checkable
class _Clones(Protocol):
    def __sklearn_clone__(self) -> Any: ...


def is_online(regressor: Any) -> bool:
    """Tell whether there is a ``partial_fit``, which scikit-learn hides under some options."""
    return hasattr(regressor, "partial_fit")


def feature_names(regressor: Any) -> list[str]:
    """List the columns of the frame that a regressor was fitted to, if it was."""
    return list(regressor.feature_names_in_) if isinstance(regressor, _Named) else []


def unfitted(regressor: Any) -> Any:
    """Copy a regressor without what it has learned, from which ``warm_start`` would go on."""
    return copy.deepcopy(
        regressor.__sklearn_clone__() if isinstance(regressor, _Clones) else regressor
    )


def _parts(regressor: Any) -> dict[str, Any]:
    return regressor.get_params() if isinstance(regressor, _HasParts) else {}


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
    steps = [part for part in _parts(regressor).values() if isinstance(part, _Transforms)]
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
