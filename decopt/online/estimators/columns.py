"""Labelled rows as a pipeline takes them."""

from datetime import date
from typing import Any

import numpy as np

from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, check_size
from decopt.online.values import Code, among_numbers, as_json, is_number, number_in, plain, spelled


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
