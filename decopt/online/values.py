"""The values in a labelled context: numbers, categories, and numbers that come as text."""

import math
import re
from collections.abc import Mapping
from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from decopt.core.errors import InputError
from decopt.core.names import is_labelled

_NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*").fullmatch
#: Amounts such as "1,200", "$5" and "12%", whose value depends on a convention.
_AMOUNT = re.compile(r"[\s$€£+-]*\d[\d\s.,]*[%$€£]?\s*").fullmatch
_LARGEST = 10**308
_TRUTHS = {"true": 1.0, "false": 0.0}


class Code(int):
    """A whole number that was declared a category, by a pandas dtype or an enumeration."""

    __slots__ = ()


class Row(dict[Any, Any]):
    """A row of pandas. Unlike a dict, it may not leave a feature out."""

    __slots__ = ()


#: The types of value that are plain already, and that nothing can change.
_PLAIN = {float, int, bool, str, Code}


def copied_context(context: Any) -> Any:
    """Copy a context, as the caller may reuse it before the outcome comes."""
    kind = type(context)
    if kind is np.ndarray and context.dtype.char == "d":
        return context.copy()
    if kind is dict or kind is Row:
        return kind(
            {key: it if type(it) in _PLAIN else copied_context(it) for key, it in context.items()}
        )
    if kind is list:
        return [it if type(it) in _PLAIN else copied_context(it) for it in context]
    return deepcopy(context)


def labelled_rows(table: Any) -> list[dict[Any, Any]]:
    """Split a frame into rows, and keep its categories apart from itertools import compress
    from numbers. A Series is one row."""
    keys = table.columns if table.ndim > 1 else table.index
    if not keys.is_unique:
        raise InputError(
            f"context has the label {keys[keys.duplicated()][0]!r} twice; give each feature a "
            "label of its own."
        )
    # Not by to_dict, which builds a Series for each column of a frame.
    keys = keys.tolist()
    if table.ndim == 1:
        cells, coded = [table.tolist()], keys if _is_category(table.dtype) else []
    else:
        cells = table.to_numpy(dtype=object).tolist()
        coded = list(compress(keys, map(_is_category, table.dtypes.tolist())))
    rows: list[dict[Any, Any]] = [Row(zip(keys, row, strict=True)) for row in cells]
    for row in rows if coded else ():
        row.update({key: _category(row[key]) for key in coded})
    return rows


def _is_category(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and bool(dtype.name == "category")


def _category(value: Any) -> Any:
    if is_missing(value) or isinstance(value, (bool, np.bool_)):
        return value
    return Code(int(value)) if is_number(value) and value % 1 == 0 else str(value)


def is_number(value: Any) -> bool:
    """Tell whether a value is a real number. numpy counts a duration among its integers."""
    return isinstance(value, (Real, Decimal, np.bool_)) and not isinstance(value, np.timedelta64)


def is_missing(value: Any) -> bool:
    """Tell whether a value is ``None``, NaN, or pandas' NA or NaT."""
    if isinstance(value, Decimal):
        return value.is_nan()
    if is_number(value) or isinstance(value, (np.datetime64, np.timedelta64)):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def plain(value: Any, argument: str) -> Any:
    """Turn a value into a Python number, a string, a date, or a list or dict of those.

    Whatever is missing becomes NaN.
    """
    if type(value) in _PLAIN:
        return value
    if is_missing(value):
        return math.nan
    if isinstance(value, Enum):
        return _category(value.value)
    if isinstance(value, (timedelta, np.timedelta64)):
        raise InputError(f"{argument} is the duration {value}; give a number, such as its seconds.")
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, (np.integer, np.bool_, np.str_)):
        return value.item()
    if isinstance(value, (float, np.floating)):
        return float(value)
    if is_number(value):
        return float(value) if abs(value) < _LARGEST else math.inf if value > 0 else -math.inf
    if isinstance(value, np.ndarray):
        return plain(list(value) if value.ndim else value[()], argument)
    if isinstance(value, (list, tuple, range)):
        return [plain(each, argument) for each in value]
    if isinstance(value, Mapping) or (is_labelled(value) and value.ndim == 1):
        return {str(key): plain(each, argument) for key, each in value.items()}
    if isinstance(value, (str, date)):
        return value
    raise InputError(f"{argument} is {value!r:.40}; give a number, or a string for a category.")


def as_json(value: Any) -> Any:
    """State a context, or a part of one, in JSON's types. Codes and dates become strings."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.tolist()
    value = plain(value, "A value of the context")
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_json(each) for each in value]
    if value != value:  # JSON has no NaN.
        return None
    return str(value) if isinstance(value, (Code, date)) else value


def label_as_json(label: Any) -> Any:
    """State a label of pandas. Any but a number or a tuple is known by its spelling."""
    if isinstance(label, tuple):
        return [*map(label_as_json, label)]
    return as_json(label) if is_number(label) else str(label)


def number_in(text: str) -> float | None:
    """Return the number or the truth value that a string spells, if it spells one."""
    return float(text) if _NUMERAL(text) else _TRUTHS.get(text.strip().lower())


def text_kind(text: str) -> str:
    """Tell a "number" from an "amount", which cannot be read as one, and from other "text"."""
    return "number" if number_in(text) is not None else "amount" if _AMOUNT(text) else "text"


def among_numbers(key: str, text: str) -> float | str:
    """Read a string under a key that holds numbers. A word such as "unknown" stays a category."""
    if text_kind(text) == "amount":
        raise InputError(
            f"context[{key!r}] is the text {text!r:.40}, where other contexts have numbers. Give "
            "it as a number."
        )
    return text if (number := number_in(text)) is None else number


def spelled(value: Any) -> str:
    """Name the category that a value stands for. The numbers 2 and 2.0 are one."""
    return str(int(value) if type(value) is float and value.is_integer() else value)
