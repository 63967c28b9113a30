"""A round's context as numbers. Whatever has labels is matched by them."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from math import hypot
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError, warn
from decopt.inputs import MAX_MAGNITUDE, as_floats, as_number, check_size, is_sparse
from decopt.names import Names, as_names, is_labelled, listing
from decopt.online.state import State

#: The most features of a context, counting every label seen so far.
MAX_FEATURES = 10**7
_NUMERAL = re.compile(r"\s*[-+]?\d*\.?\d+\s*").fullmatch


class Features(NamedTuple):
    """A context that has been checked."""

    #: One vector, or a table with a row for each of the round's decisions.
    values: Floats
    #: How many features there are.
    width: int
    #: Which of them ``values`` gives, where the rest are 0.
    columns: Ints | None = None
    #: The labels and the keys that are seen for the first time.
    new: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())

    def dense(self) -> Floats:
        """Spell out the zeros."""
        if self.columns is None:
            return self.values
        check_size(shape := (*self.values.shape[:-1], self.width), "The context")
        values = np.zeros(shape)
        values[..., self.columns] = self.values
        return values


def is_table(context: Any) -> bool:
    """Tell whether a context has a row for each decision. A single row is a vector."""
    if isinstance(context, np.ndarray) or is_labelled(context) or is_sparse(context):
        return bool(context.ndim > 1)
    if isinstance(context, Mapping):
        return isinstance(next(iter(context.values()), None), Mapping)
    first = next(iter(context), 0.0) if isinstance(context, (list, tuple)) else 0.0
    return bool(np.iterable(first)) and not isinstance(first, str)


def rows_of(table: Any, names: Names) -> tuple[Any, Names]:
    """Name the decisions of a round whose context is a table, and put its rows in their order."""
    count = table.shape[0] if is_sparse(table) else len(table)
    if isinstance(table, np.ndarray) and count == len(names):  # It has no labels to match.
        return table, names
    unnamed = tuple(names) == tuple(as_names(None, len(names), "decisions"))
    keyed = isinstance(table, Mapping)
    given = list(table) if keyed else list(table.index) if is_labelled(table) else []
    own = tuple(map(str, given))
    # A frame's whole numbers are often just what is left of a larger frame's index.
    labelled = keyed or all(isinstance(label, str) for label in given)
    if own and len(set(own)) == count and (labelled or not unnamed):
        if set(own) == set(names):
            order = np.argsort(own)[np.argsort(np.argsort(list(names)))].tolist()
            return [table[given[at]] for at in order] if keyed else table.iloc[order], names
        if keyed or (labelled and (unnamed or count != len(names))) or set(own) < set(names):
            return list(table.values()) if keyed else table, own
    if keyed or (count != len(names) and not unnamed):
        raise InputError(
            f"context has {count} rows; give one for each of the {len(names)} decisions, or label "
            "each with a name of its own, or give a single vector."
        )
    if own != tuple(names) and sorted(own) == sorted(names):
        warn(
            "context's rows are taken in their order, although its index lists the decisions in "
            "another. To match by the index, use sort_index(); else reset_index(drop=True)."
        )
    return table, names if count == len(names) else as_names(None, count, "rows")


def records_of(context: Any) -> list[dict[Any, Any]] | None:
    """Return a labelled vector or table as one dict a row, and ``None`` for any other."""
    if isinstance(context, Mapping):
        return [dict(context)]
    if is_labelled(context):
        if context.ndim == 1:
            return [context.to_dict()] if context.index.is_unique else None
        return context.to_dict("records") if context.columns.is_unique else None
    if isinstance(context, (list, tuple)) and context:
        rows = [records_of(row) for row in context if not is_table(row)]
        if len(rows) == len(context) and all(rows):
            return [row[0] for row in rows if row]
    return None


class ContextReader:
    """Gives each label a column, and holds later contexts to the shape of the first."""

    def __init__(self) -> None:
        #: Whether contexts are tables, once one has been seen.
        self.tables: bool | None = None
        self.width = 0
        #: Each label's column. The string "red" under the key "colour" is "colour=red".
        self.labels: dict[str, int] = {}
        self._keys: dict[str, None] = {}

    def is_table(self, context: Any, names: Names) -> bool:
        """Tell a table from a vector, which a frame or a sparse matrix gives as a single row."""
        if not is_table(context):
            return False
        if isinstance(context, Mapping) or self.tables:
            return True
        count = context.shape[0] if is_sparse(context) else len(context)
        return count > 1 or (len(names) == 1 and self.tables is None)

    def read(self, context: Any, names: Names) -> Features:
        """Check a context. Nothing changes until :meth:`adopt`."""
        is_usual = type(context) is np.ndarray and context.dtype.char == "d" and not self.tables
        if is_usual and context.shape == (self.width,) and 0 < self.width < 200:  # noqa: SIM102
            if hypot(*context.tolist()) <= MAX_MAGNITUDE:
                return Features(context, self.width)
        if not (is_sparse(context) or np.iterable(context)) or isinstance(context, (str, set)):
            raise InputError(
                f"context is {context!r:.60}; give a vector or a dict of features, or one for each "
                "decision."
            )
        table = self.is_table(context, names)
        if table:
            context = rows_of(context, names)[0]
        if is_sparse(context):
            features = _from_sparse(context)
        elif (records := records_of(context)) is not None:
            features = self._from_records(records, is_labelled(context))
        else:
            layout = ("decisions", "features") if is_table(context) else ("features",)
            values = as_floats(context, "context", layout)
            features = Features(values, values.shape[-1])
        if not table:
            features = features._replace(values=features.values.ravel())
        return self.checked(features)

    def checked(self, features: Features) -> Features:
        """Refuse features that are laid out otherwise than the first."""
        table, grown = features.values.ndim > 1, len(self.labels) + len(features.new[0])
        if features.width > MAX_FEATURES:
            raise InputError(
                f"context has {features.width:,} features, and the limit is {MAX_FEATURES:,}. Hash "
                "them to fewer, as scikit-learn's FeatureHasher does."
            )
        fits = features.width == self.width or (features.new[0] and features.width == grown)
        if self.tables is not None and not (table == self.tables and fits):
            if self._keys:
                form = (
                    "a table with a row for each decision, and" if self.tables else "one row with"
                )
                raise InputError(
                    f"context is unlike the earlier ones, each of which was {form} labels such as "
                    f"{listing(list(self._keys))}. Give every round a context in that form."
                )
            raise InputError(
                f"context has {_shape(table, features.width)}, but the first had "
                f"{_shape(self.tables, self.width)}. Give every context the same shape."
            )
        return features

    def adopt(self, features: Features) -> None:
        """Take on the shape and the new labels of features that were just read."""
        self.tables, self.width = features.values.ndim > 1, features.width
        for label in features.new[0]:
            self.labels[label] = len(self.labels)
        self._keys.update(dict.fromkeys(features.new[1]))

    def state(self) -> dict[str, Any]:
        """Return the shape and the labels."""
        labels = {"labels": list(self.labels), "keys": list(self._keys)}
        return {"tables": self.tables, "width": self.width, **labels}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        self.tables = state.flag("tables") if state.has("tables") else None
        self.width = state.count("width")
        self.labels = {str(label): at for at, label in enumerate(state.value("labels", list))}
        self._keys = dict.fromkeys(map(str, state.value("keys", list)))
        if len(self.labels) not in (0, self.width) or self.width > MAX_FEATURES:
            raise InputError(f"The state has {len(self.labels)} labels for {self.width} features.")

    def _from_records(self, records: list[dict[Any, Any]], complete: bool) -> Features:
        """Read dicts, in which a missing key is 0, or ``complete`` rows of pandas."""
        rows = [_numbers_by_label(record) for record in records]
        keys = dict.fromkeys(str(key) for record in records for key in record)
        present = dict.fromkeys(label for row in rows for label in row)
        if complete and (missing := [key for key in self._keys if key not in keys]):
            raise InputError(
                f"context lacks {listing(missing)}, which earlier contexts had. Add that, or give "
                "a dict, in which a missing feature is 0."
            )
        if self.width > len(self.labels) and not (complete and len(present) == self.width):
            raise InputError(
                f"context has the labels {listing(list(present))}, but the first had "
                f"{self.width} features and no labels. Give every context in the same way."
            )
        if labels := _unseen(present, self.labels):
            self._check_spelling(records)
        columns = {label: at for at, label in enumerate(labels, len(self.labels))}
        check_size((len(rows), len(present)), "The context")
        return Features(
            np.array([[row.get(label, 0.0) for label in present] for row in rows]),
            len(self.labels) + len(labels),
            np.array([self.labels.get(it, columns.get(it)) for it in present], dtype=np.int64),
            (labels, _unseen(keys, self._keys)),
        )

    def _check_spelling(self, records: list[dict[Any, Any]]) -> None:
        """Catch a number that comes as text in some rounds, as from a form or a CSV file."""
        for key, value in (item for record in records for item in record.items()):
            if isinstance(value, str):
                mixed = str(key) in self.labels and bool(_NUMERAL(value))
            else:
                mixed = f"{key}={value}" in self.labels
            if mixed:
                warn(
                    f"context[{key!r}] has come both as a number and as a string of digits. A "
                    "string is a category, so the two share nothing. Give it in one way."
                )


def _unseen(labels: Iterable[str], seen: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(label for label in labels if label not in seen)


def _numbers_by_label(record: dict[Any, Any]) -> dict[str, float]:
    numbers = {}
    for key, value in record.items():
        if type(value) in (float, int, bool) and abs(value) <= MAX_MAGNITUDE:
            numbers[str(key)] = float(value)
        elif isinstance(value, str):
            numbers[f"{key}={value}"] = 1.0
        elif isinstance(value, (Real, Decimal, np.bool_)) and value == value:
            number = float(value) if isinstance(value, np.bool_) else value
            argument = f"context[{key!r}]"
            numbers[str(key)] = as_number(number, argument, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        else:
            raise InputError(
                f"context[{key!r}] is {value!r:.40}; give a number, or a string for a category. "
                'For a value that is missing, give a category such as "unknown".'
            )
    return numbers


def _from_sparse(context: Any) -> Features:
    entries = context.tocoo()
    columns, places = np.unique(entries.col, return_inverse=True)
    shape = (context.shape[0] if context.ndim > 1 else 1, len(columns))
    check_size(shape, "The context")
    values = np.zeros(shape)
    if len(columns):
        np.add.at(values, (entries.row, places), as_floats(entries.data, "context.data", ("nnz",)))
    return Features(values, context.shape[-1], columns.astype(np.int64))


def _shape(table: bool, width: int) -> str:
    return f"shape (decisions, {width})" if table else f"shape ({width},)"
