"""The boundary with scikit-learn: what a regressor can do, and how it takes its rows."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from decopt.arrays import Floats
from decopt.online.contexts import Features

#: Up to this many features, a regressor is given dense rows, which every one takes.
_MOST_DENSE = 1000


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
class Fitted(Protocol):
    """A regressor that has been fitted."""

    n_features_in_: int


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


def seeded(regressor: Any) -> Any:
    """Put 0 for each ``random_state`` that is ``None``, so that a run can be repeated."""
    for name, value in _parts(regressor).items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            regressor.set_params(**{name: 0})
    return regressor


def unencoded_form(regressor: Any) -> str | None:
    """Say how a pipeline takes labelled rows."""
    kinds = _kinds(regressor)
    if kinds & {"DictVectorizer", "FeatureHasher"}:
        return "dicts"
    return "frame" if "Pipeline" in kinds else None


def copied_rows(values: Floats, features: Features) -> list[Any]:
    """Copy each row with its columns. With no features, a row is the constant 1."""
    if not features.width:
        return [[None, np.ones(1)]]
    return [[features.columns, row.copy()] for row in values]


def as_matrix(rows: list[Any], width: int) -> Any:
    """Stack such rows into the first ``width`` columns, as a sparse matrix if they are many."""
    if all(columns is None and len(values) == width for columns, values in rows):
        return np.array([values for _, values in rows])
    from scipy import sparse

    columns = [np.arange(len(values)) if at is None else at for at, values in rows]
    ends = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    places = np.concatenate(columns, dtype=np.int32)
    shape = len(rows), max(width, places.max(initial=0) + 1)
    values = np.concatenate([values for _, values in rows])
    matrix = sparse.csr_matrix((values, places, ends), shape=shape)[:, :width]
    return matrix.toarray() if width <= _MOST_DENSE else matrix
