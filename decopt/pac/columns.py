"""The columns that describe a context, as numbers that a rule can compare."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_shaped, check_size
from decopt.core.names import aligned, is_labelled, listing
from decopt.pac.levels import spelled
from decopt.pac.roles import words


class Column(NamedTuple):
    """A column of text has ``levels``. One of numbers may have ``edges``, to round up to."""

    name: str
    levels: Sequence[str] = ()
    edges: Sequence[float] = ()

    def codes(self, values: Any) -> Floats:
        """Return each number, rounded up to an edge, or the position of each value's level."""
        if not self.levels:
            numbers = as_floats(values, f'The column "{self.name}"', ("rows",))
            return rounded_up(numbers, self.edges)
        texts, places = spelled(values, self.levels)
        positions = {level: at for at, level in enumerate(self.levels)}
        if unknown := [text for text in texts if text not in positions]:
            raise InputError(
                f'The column "{self.name}" has "{unknown[0]}", but its values are '
                f"{listing(self.levels)}. Give one of those."
            )
        return np.array([positions[text] for text in texts], dtype=float)[places]

    def describe(self, features: Floats, alone: bool) -> str:
        """Write what one context has in this column. A column that is alone needs no name."""
        if not self.edges:
            value = self.levels[int(features.argmax())] if self.levels else number(features[0])
            return value if alone else f"{self.name} {value}"
        if features[0] < self.edges[-1]:
            return f"{self.name} up to {number(features[0])}"
        return f"{self.name} over {number(self.edges[-2])}"


def rounded_up(numbers: Floats, edges: Sequence[float]) -> Floats:
    """Move each number up to an edge. Those above all edges take the last."""
    if not edges:
        return numbers
    return np.array(edges)[np.searchsorted(edges[:-1], numbers)]


def quantile_edges(numbers: Floats, thresholds: int) -> list[float]:
    """Choose at most so many thresholds among the numbers, followed by the largest number."""
    if len(distinct := np.unique(numbers)) > thresholds + 1:
        shares = np.arange(1, thresholds + 2) / (thresholds + 1)
        distinct = np.unique([distinct[0], *np.quantile(numbers, shares, method="inverted_cdf")])
        distinct = distinct[-thresholds - 1 :]
    return [*map(float, distinct)]


def number(value: float) -> str:
    """Write a threshold with every digit."""
    return repr(float(value)).removesuffix(".0")


def encode(columns: Sequence[Column], rows: Any) -> tuple[Floats, Ints]:
    """Return the distinct contexts' features, and the position of each row among those.

    A column of numbers is one feature, and one of text has a feature of 0 and 1 for each level.
    """
    if not columns:
        return np.zeros((1, 1)), np.zeros(len(rows), dtype=np.int64)
    parts = _parts([column.name for column in columns], rows)
    codes = [column.codes(part) for column, part in zip(columns, parts, strict=True)]
    distinct, places = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    check_size((len(distinct), len(tests(columns))), "The contexts' features")
    features = [
        code[:, None] == np.arange(len(column.levels)) if column.levels else code
        for column, code in zip(columns, distinct.T, strict=True)
    ]
    return np.column_stack(features).astype(float), places.ravel()


def _parts(names: list[str], rows: Any) -> list[Any]:
    """Read a frame or a dict by its labels, or an array by position. One row may stand alone."""
    if is_labelled(rows) and rows.ndim == 1 and len(names) == 1 and names[0] not in rows.index:
        rows = {names[0]: rows}
    if not isinstance(rows, Mapping) and not is_labelled(rows):
        table = as_shaped(np.atleast_2d(np.array(rows, dtype=object)), "contexts", ("rows", "d"))
        if table.shape[1] != len(names):
            raise InputError(
                f"Each context has {table.shape[1]} entries; give rows of {listing(names)}."
            )
        return list(table.T)
    given = {spell(label): values for spell in (words, str) for label, values in rows.items()}
    if missing := [name for name in names if not {name, words(name)} & given.keys()]:
        raise InputError(
            f"The contexts have no {listing(missing)}. Give the columns {listing(names)}."
        )
    parts = aligned(**{name: given.get(name, given.get(words(name))) for name in names})
    parts = [part if np.ndim(part) else [part] for part in parts]
    if len({len(part) for part in parts}) > 1:
        raise InputError("The contexts' columns differ in length. Give one value for each row.")
    return parts


def feature_names(columns: Sequence[Column]) -> list[str]:
    """Name the features that :func:`encode` gives."""
    return [name for name, _ in tests(columns)]


def tests(columns: Sequence[Column]) -> list[tuple[str, bool]]:
    """Name each feature, and say whether it stands for a level."""
    found = []
    for column in columns:
        levels = [(f"{column.name} is {level}", True) for level in column.levels]
        found += levels or [(column.name, False)]
    return found or [("everyone", False)]
