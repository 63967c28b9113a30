"""The columns that describe a context, as labels and as numbers that a rule can compare."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_shaped, check_size
from decopt.core.names import Names, aligned, is_labelled, listing
from decopt.core.spelling import composed, days_in, label_key, words

#: The label of a cell that holds nothing.
BLANK = "(blank)"
#: The most different values in a column of labels.
MAX_LEVELS = 1_000
_IDLE_ZEROS = re.compile(r"^(-?\d+)\.0$|^(\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$")


def spelled(values: Any, names: Names = ()) -> tuple[list[str], Ints]:
    """Return the distinct values as text, and the place of each entry among them.

    A value that is another spelling of one of the ``names`` is given as that name.
    """
    import pandas as pd

    places, distinct = pd.factorize(pd.Series(values), use_na_sentinel=False)
    texts, known = ["" if pd.isna(each) else str(each) for each in distinct], set(names)
    if not known.issuperset(texts):
        keys = {label_key(_tidy(name)): name for name in names}
        texts = [text if text in known else _tidy(text) for text in texts]
        texts = [
            keys.get(label_key(text), text) if keys and text not in known else text
            for text in texts
        ]
    return texts, places


def levels_of(values: Any) -> list[str]:
    """List a Series' labels in order. Of several spellings of one, the commonest is kept."""
    texts, places = spelled(values)
    if len(texts) > MAX_LEVELS:
        raise InputError(
            f'The column "{values.name}" has {len(texts):,} different values, and the limit is '
            f"{MAX_LEVELS:,}. Group them, leave the column out, or cut numbers with thresholds= "
            "(--thresholds)."
        )
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
        counts[text] += count
    alike = defaultdict(list)
    kept: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (text not in days_in(text), -counts[text], text)):
        kept.setdefault(label_key(text), text)
        for reading in days_in(text) or {text.casefold()}:
            alike[reading].append(text)
    for one, other in (pair for group in alike.values() for pair in combinations(group, 2)):
        # 01/02/2024 and 02/01/2024 are two days, whichever part is the month.
        if label_key(one) != label_key(other) and not len(days_in(one)) == len(days_in(other)) == 2:
            raise InputError(
                f'The column "{values.name}" has "{one}" and "{other}", which may be one value or '
                "two. Spell them alike, or give them clearly different names."
            )
    return sorted(kept.values())


def respelled(values: Any, names: Names) -> Any:
    """Spell a vector of words or dates as ``names`` does. Numbers are left as they are."""
    import pandas as pd

    is_vector = isinstance(values, (list, tuple)) or np.ndim(values) == 1
    if not is_vector or not pd.api.types.infer_dtype(values).startswith(("str", "date", "categ")):
        return values
    texts, places = spelled(values, names)
    found = np.array(texts, dtype=object)[places]
    return pd.Series(found, values.index) if is_labelled(values) else found


def _tidy(text: str) -> str:
    text = composed(" ".join(text.split()))
    return _IDLE_ZEROS.sub(r"\1\2", text) or BLANK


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


def tests(columns: Sequence[Column]) -> list[tuple[str, bool]]:
    """Name each feature, and say whether it stands for a level."""
    found = []
    for column in columns:
        levels = [(f"{column.name} is {level}", True) for level in column.levels]
        found += levels or [(column.name, False)]
    return found or [("everyone", False)]


class ContextTable:
    """Each context's features, as its columns encode them."""

    def __init__(self, columns: Sequence[Column], features: Floats) -> None:
        self.columns, self.features = tuple(columns), features
        self._places = {tuple(row): at for at, row in enumerate(features.tolist())}

    @property
    def thresholds(self) -> dict[str, Sequence[float]]:
        """Where each column of numbers was cut. No policy can part the numbers between two."""
        return {column.name: column.edges[:-1] for column in self.columns if column.edges}

    @property
    def limits(self) -> list[str]:
        """Say which policies a bound is over, if numbers were cut."""
        return [
            f'only policies that part "{name}" at {", ".join(map(number, edges)) or "no value"}'
            for name, edges in self.thresholds.items()
        ]

    def name(self, features: Floats) -> str:
        """Describe a context."""
        ends = np.cumsum([len(column.levels) or 1 for column in self.columns])
        parts = zip(self.columns, np.split(features, ends[:-1].astype(int)), strict=False)
        return ", ".join(each.describe(part, len(ends) == 1) for each, part in parts) or "everyone"

    def find(self, rows: Any) -> Ints:
        """Return the position of each row's context."""
        distinct, codes = encode(self.columns, rows)
        found = np.array([self._places.get(tuple(row), -1) for row in distinct.tolist()])
        if found.min() < 0:
            raise InputError(
                f'The log had no context "{self.name(distinct[found.argmin()])}". Leave such rows '
                "out, or build the problem from fewer columns or thresholds."
            )
        return np.asarray(found[codes])
