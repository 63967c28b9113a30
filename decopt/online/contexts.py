"""A round's context as numbers. Whatever has labels is matched by them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from itertools import chain, pairwise
from math import hypot
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints, packed
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_floats, as_number, check_size, is_sparse
from decopt.core.names import Names, as_names, is_labelled, listing, named
from decopt.online.state import State
from decopt.online.values import (
    Code,
    Row,
    among_numbers,
    is_number,
    labelled_rows,
    number_in,
    plain,
    spelled,
)

#: The most features of a context, counting every label seen so far.
MAX_FEATURES = 10**7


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
    if isinstance(context, (dict, Mapping)):  # Naming dict spares it the slower test.
        return isinstance(next(iter(context.values()), None), (dict, Mapping))
    if isinstance(context, np.ndarray) or is_labelled(context) or is_sparse(context):
        return bool(context.ndim > 1)
    first = next(iter(context), 0.0) if isinstance(context, (list, tuple)) else 0.0
    return bool(np.iterable(first)) and not isinstance(first, str)


def rows_of(table: Any, names: Names) -> tuple[Any, Names]:
    """Name the decisions of a round whose context is a table, and put its rows in their order.

    Decisions that were given as a count take whatever names the rows have. Named ones are matched.
    """
    # Most tables are in order already, and this runs several times a round.
    if isinstance(table, (np.ndarray, list)) and len(table) == len(names):
        return table, names
    if type(table) is dict and tuple(table) == names and {*map(type, table.values())} == {dict}:
        return list(table.values()), names
    if is_labelled(table) and tuple(table.index.tolist()) == names:
        return table, names
    unnamed = tuple(names) == tuple(as_names(None, len(names), "decisions"))
    table = _upright(table, names, unnamed)
    count = _row_count(table)
    keyed, given = isinstance(table, Mapping), _row_labels(table, names)
    if tuple(map(str, given)) == names and not keyed:
        return table, names
    own = _matched(given, names)
    if own is None and given and unnamed:
        own = tuple(map(spelled, given))
    if own is not None and len(set(own)) == count:
        everyone = as_names(None, count, "rows") if unnamed and count != len(names) else names
        if set(own) != set(everyone):
            return list(table.values()) if keyed else table, own
        order = np.argsort(own)[np.argsort(np.argsort(list(everyone)))].tolist()
        return [table[given[at]] for at in order] if keyed else table.iloc[order], everyone
    if keyed or not _are_row_numbers(given, names):
        raise InputError(
            f"context's {'keys are' if keyed else 'index is'} {listing([*map(str, given)])}, but "
            f"the decisions are {listing(names)}. Label each row with a decision of its own, or "
            "give rows without labels in the decisions' order, or one vector that is not nested. "
            "For decisions that change by the round, build the agent on a count."
        )
    if count != len(names) and not unnamed:
        raise InputError(
            f"context has {count} rows; give one for each of the {len(names)} decisions, or label "
            "each with its decision, or give a single vector."
        )
    return table, names if count == len(names) else as_names(None, count, "rows")


def _row_count(table: Any) -> int:
    return int(table.shape[0]) if is_sparse(table) else len(table)


def _matched(given: Iterable[Any], names: Names) -> tuple[str, ...] | None:
    """Return the names that some labels spell, if each spells one."""
    found = []
    for label in given:
        if type(label) is str:
            if label not in names:
                return None
            found.append(label)
        elif (at := named(label, names)) is None:
            return None
        else:
            found.append(names[at])
    return tuple(found) or None


def _upright(table: Any, names: Names, unnamed: bool) -> Any:
    """Turn a table whose columns are the decisions, as ``frame.to_dict()`` gives them."""
    if not isinstance(table, Mapping):
        turned = is_labelled(table) and not unnamed and not _matched(table.index, names)
        is_wide = turned and list(table.columns) != [*range(table.shape[1])]
        return table.T if is_wide and _matched(table.columns, names) else table
    if flat := [key for key, row in table.items() if not isinstance(row, Mapping)]:
        raise InputError(
            f"context has a nested dict, but context[{flat[0]!r}] is none. Give one flat dict of "
            "features, or a dict of features for each decision."
        )
    inner = dict.fromkeys(key for row in table.values() for key in row)
    if _matched(table, names) or not _matched(inner, names):
        return table
    if not unnamed:
        return {it: {key: row[it] for key, row in table.items() if it in row} for it in inner}
    if len(inner) == len(names):
        raise InputError(
            f"context is a nested dict whose decisions may be {listing([*map(str, table)])} or "
            f"{listing(names)}. Put the decisions outside, and give the features names."
        )
    return table


def _row_labels(table: Any, names: Names) -> list[Any]:
    """List the labels of a table's rows. Of several levels, one may hold the decisions."""
    if not is_labelled(table):
        return list(table) if isinstance(table, Mapping) else []
    if table.index.nlevels == 1:
        return list(table.index)
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    return list(next((it for it in levels if it.is_unique and _matched(it, names)), table.index))


def _are_row_numbers(given: list[Any], names: Names) -> bool:
    """Tell whether an index says nothing of the decisions, so that its rows count in order."""
    if len(set(given)) <= 1 < len(given) or given == [*range(len(given))]:
        return True
    # Rising numbers are what is left of a larger frame's index.
    rising = all(map(is_number, given)) and all(one < two for one, two in pairwise(given))
    return rising and all(named(label, names) is None for label in given)


def records_of(context: Any) -> list[dict[Any, Any]] | None:
    """Return a labelled vector or table as one dict a row, and ``None`` for any other."""
    if isinstance(context, dict):
        return [context]
    if isinstance(context, Mapping):
        return [dict(context)]
    if is_labelled(context):
        return labelled_rows(context)
    if isinstance(context, (list, tuple)) and context:
        rows = [records_of(row) for row in context if not is_table(row)]
        if len(rows) == len(context) and all(rows):
            return [row[0] for row in rows if row]
    return None


def check_complete(record: dict[Any, Any], keys: Iterable[str]) -> None:
    """Refuse a row of pandas that lacks some of the keys."""
    if isinstance(record, Row):
        given = set(map(str, record))
        if missing := [key for key in keys if key not in given]:
            raise InputError(
                f"context lacks {listing(missing)}, which earlier contexts had. Add that, or give "
                "a dict, in which a missing feature is 0."
            )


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
        return _row_count(context) > 1 or (len(names) == 1 and self.tables is None)

    def read(self, context: Any, names: Names) -> Features:
        """Check a context. Nothing changes until :meth:`adopt`."""
        is_usual = type(context) is np.ndarray and context.dtype.char == "d" and not self.tables
        if is_usual and context.shape == (self.width,) and 0 < self.width < 200:  # noqa: SIM102
            if hypot(*context.tolist()) <= MAX_MAGNITUDE:
                return packed(Features, (context, self.width, None, ((), ())))
        has_entries = is_labelled(context) or is_sparse(context) or np.iterable(context)
        if not has_entries or isinstance(context, (str, set)):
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
            features = self._from_records(records)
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

    def expect(self, labels: Iterable[str]) -> None:
        """Give the first columns to these labels, before any context has come."""
        self._keys = dict.fromkeys(labels)
        self.labels = {label: at for at, label in enumerate(self._keys)}
        self.width = len(self.labels)

    @contextmanager
    def tentative(self, keep: bool) -> Iterator[None]:
        """Forget what a block adopts if it raises, and otherwise too unless ``keep``."""
        shape, kept = (self.tables, self.width), False
        labels, keys = len(self.labels), len(self._keys)
        try:
            yield
            kept = keep
        finally:
            if not kept:
                self.tables, self.width = shape
                for seen, count in ((self.labels, labels), (self._keys, keys)):
                    while len(seen) > count:
                        seen.popitem()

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

    def _from_records(self, records: list[dict[Any, Any]]) -> Features:
        """Read dicts, in which a missing key is 0, or rows of pandas."""
        if not records:
            raise InputError("context has no rows; give a vector, or a row for each decision.")
        rows = [self._numbers_by_label(record, records) for record in records]
        keys = dict.fromkeys(map(str, chain.from_iterable(records)))
        present = dict.fromkeys(chain.from_iterable(rows))
        check_complete(records[0], self._keys)
        complete = isinstance(records[0], Row)
        if self.width > len(self.labels) and not (complete and len(present) == self.width):
            raise InputError(
                f"context has the labels {listing(list(present))}, but the first had "
                f"{self.width} features and no labels. Give every context in the same way."
            )
        labels = _unseen(present, self.labels)
        columns = {label: at for at, label in enumerate(labels, len(self.labels))}
        check_size((len(rows), len(present)), "The context")
        return Features(
            np.array([[row.get(label, 0.0) for label in present] for row in rows]),
            len(self.labels) + len(labels),
            np.array([self.labels.get(it, columns.get(it)) for it in present], dtype=np.int64),
            (labels, _unseen(keys, self._keys)),
        )

    def _numbers_by_label(
        self, record: dict[Any, Any], records: list[dict[Any, Any]]
    ) -> dict[str, float]:
        """Encode one of a context's records. A key keeps the kind of value that it first had."""
        numbers, labels = {}, self.labels
        for given, value in record.items():
            key = str(given)
            if type(value) in (float, int, bool) and key in labels and abs(value) <= MAX_MAGNITUDE:
                numbers[key] = float(value)
                continue
            if type(value) is str and key not in labels and key in self._keys:
                numbers[f"{key}={value}"] = 1.0
                continue
            value = plain(value, argument := f"context[{given!r}]")
            if isinstance(value, str):
                others = (it.get(given) for it in records if key not in self._keys)
                if key in labels or any(is_number(it) and type(it) is not Code for it in others):
                    value = among_numbers(key, value)
            elif type(value) is Code:
                if key in labels:
                    raise InputError(
                        f"{argument} is a category, but earlier contexts had it as a number. Give "
                        "it in one way throughout."
                    )
                value = str(value)
            elif not is_number(value) or value != value:
                raise InputError(
                    f"{argument} is the date {value}; give what matters of it, such as the weekday "
                    "as a string and the hour as a number."
                    if isinstance(value, date)
                    else f"{argument} is {record[given]!r:.40}; give a number, or a string for a "
                    'category. For a value that is missing, give a category such as "unknown".'
                )
            elif key in self._keys and key not in labels:
                value = self._among_categories(key, value)
            if isinstance(value, str):
                numbers[f"{key}={value}"] = 1.0
            else:
                number = int(value) if type(value) is bool else value
                numbers[key] = as_number(number, argument, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        return numbers

    def _among_categories(self, key: str, number: float) -> float | str:
        """Read a number under a key that has held categories alone."""
        for text in (spelled(number), str(number), str(number).lower()):
            if f"{key}={text}" in self.labels:
                return text
        for owner, _, text in (label.rpartition("=") for label in self.labels):
            if owner == key and number_in(text) is not None:
                raise InputError(
                    f"context[{key!r}] is the number {number}, but earlier contexts had it as a "
                    f'category, such as "{text}". Give a new category as a string. If it is a '
                    "quantity, give it as a number from the first context on."
                )
        return number


def _unseen(labels: Iterable[str], seen: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(label for label in labels if label not in seen)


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
