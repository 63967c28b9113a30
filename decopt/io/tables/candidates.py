"""The runs that an experiment could make, and the terms of a regression on their factors."""

import dataclasses
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_floats, check_size
from decopt.core.names import listing
from decopt.core.spelling import folded
from decopt.io.tables.cells import Layout, TextCells, read_cells, reading
from decopt.io.tables.classes import NamedTable, labelled, numbers_in, read_numbers
from decopt.io.tables.margins import is_missing, is_remarks, names_summary
from decopt.io.tables.numbers import is_number
from decopt.pac.designs.optimal import MAX_ENTRIES

MODELS = ("linear", "interactions", "quadratic", "columns")
_AXES = ("candidate", "factor")
_QUANTITY = re.compile(r"([-+]?\d[\d.,]*)( ?)((?:°|[^\W\d])[^\s\d]{0,6})").fullmatch
#: These stand in for a missing number, but among words they are levels.
_LEVELS = ("-", "Na")


def read_candidates(path: Path, layout: Layout) -> Any:
    """Read a frame with a row for each run. A column of words is a factor with those levels."""
    if path.suffix.lower() == ".npy":
        table = read_numbers(path, layout, *_AXES)
        return _frame(table._replace(body=as_floats(table.body, str(path), _AXES)))
    with reading(path, "table"):
        cells = read_cells(path, layout)
        rows = _factors(cells.rows, layout)
        first = [folded(line[0]) for line in rows[1:]]
        # Names do not repeat, and do not stand alone.
        if layout.names is None and (len(set(first)) < len(first) or len(rows[0]) == 1):
            layout = dataclasses.replace(layout, names=False)
        table = labelled(rows, layout, *_AXES)
        frame = _frame(table)
        for name, column in zip(list(frame), zip(*table.body, strict=True), strict=True):
            texts, unit = _without_unit(list(column), name)
            frame[name] = _factor(texts, list(frame.index), name, cells, layout)
            if unit:  # A target in another unit must not pass for this factor.
                frame = frame.rename(columns={name: f"{name} ({unit})"})
    return frame


def _factors(rows: list[list[str]], layout: Layout) -> list[list[str]]:
    """Leave out the columns of remarks, and refuse a summary, which is no run and no factor."""
    labels = [line[0] for line in rows]
    suspects = {}
    if layout.names is None and labels.count(labels[-1]) == 1:
        suspects["--names"] = labels[-1]
    if layout.columns is None and layout.header is None:
        suspects["--header"] = rows[0][-1]
    for option, name in suspects.items():
        if names_summary(name):
            raise InputError(
                f'it ends with "{name}", which looks like totals or averages. Delete those cells, '
                f"or give {option} if that is a name like any other."
            )
    if layout.columns is not None or layout.header is False:
        return rows
    columns = list(zip(*rows, strict=True))
    kept = [columns[0], *(column for column in columns[1:] if not is_remarks(column))]
    return [list(row) for row in zip(*kept, strict=True)]


def _without_unit(texts: list[str], name: str) -> tuple[list[str], str | None]:
    """Split off a unit that every cell has, as in "10 mg"."""
    quantities = [match for match in map(_QUANTITY, texts) if match]
    if len(quantities) < len(texts):
        return texts, None
    units, is_spaced = sorted({each[3] for each in quantities}), all(each[2] for each in quantities)
    if len(units) == 1 and (is_spaced or len(units[0]) > 1):
        return [match[1] for match in quantities], units[0]
    if is_spaced:
        raise InputError(f'"{name}" has the units {listing(units)}. Give all in one unit.')
    if len(units) == 1 and len(set(texts)) > 2:  # With two values, the readings give one design.
        raise InputError(
            f'"{name}" has "{texts[0]}", which could be a quantity or a code. Write a quantity as '
            f'"{quantities[0][1]} {units[0]}", and start a code with a letter.'
        )
    return texts, None


def _factor(texts: list[str], rows: list[str], name: str, cells: TextCells, layout: Layout) -> Any:
    """Read a column as numbers if it has any, and else as levels."""
    if any(map(is_number, set(texts))):
        column = NamedTable([[text] for text in texts], rows, [name])
        return numbers_in(column, cells, layout, *_AXES)[:, 0]
    for row, text in zip(rows, texts, strict=True):
        if is_missing(text) and text not in _LEVELS:
            raise InputError(
                f'"{name}" is {text or "empty"} for "{row}". Fill it in, or leave '
                "the column out with --columns."
            )
    levels = _one_spelling(texts, name)
    lone = [level for level, count in Counter(levels).items() if count == 1]
    phrases = [text for text in lone if text.count(" ") > 1]
    if phrases and len(lone) < len(levels) and layout.columns is None:
        raise InputError(
            f'"{name}" holds free text, such as "{phrases[0][:60]}". Give --columns with the '
            "names and the factors, and with this column only if it is one."
        )
    return levels


def _one_spelling(texts: list[str], name: str) -> list[str]:
    """Spell each level as it first appears. In a symbol, such as Co or CO, case may matter."""
    first: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        level = first.setdefault(key := folded(text), text)
        if level.split() != text.split() and not re.search(r"[^\W\d]{3}|^(no|on)$", key):
            raise InputError(
                f'"{name}" has "{level}" and "{text}". Spell them alike if they are one level, '
                "and make them differ more if they are two."
            )
    return [first[folded(text)] for text in texts]


def terms(points: Any, model: str, candidates: Any) -> Any:
    """Expand a frame of factors into a model's terms. All but "columns" have a constant.

    A factor of words gives a term of 0 and 1 for each of the candidates' levels but the first.
    """
    import pandas as pd

    has_constant = as_choice(model, "--model", MODELS) != "columns"
    blocks = [np.ones((len(points), 1))] * has_constant
    is_alone = candidates.shape[1] == 1
    blocks += [
        _coded(points[name], candidates[name], has_constant, is_alone) for name in candidates
    ]
    levels = np.hstack(blocks)
    if not has_constant:
        return pd.DataFrame(levels, index=points.index)
    widths = [block.shape[1] for block in blocks]
    factor = np.repeat(np.arange(len(blocks)), widths)
    is_numeric = np.repeat([False, *(each.kind == "f" for each in candidates.dtypes)], widths)
    check_size((len(factor), len(factor)), "The model's pairs of terms", MAX_ENTRIES)
    first, second = np.triu_indices(len(factor))
    kept = first == 0
    if model != "linear":
        kept |= factor[first] != factor[second]
    if model == "quadratic":
        kept |= (first == second) & is_numeric[first]
    check_size((len(levels), int(kept.sum())), "The model's terms", MAX_ENTRIES)
    return pd.DataFrame(levels[:, first[kept]] * levels[:, second[kept]], index=points.index)


def _coded(values: Any, candidates: Any, has_constant: bool, is_alone: bool) -> Any:
    name = values.name
    if candidates.dtype.kind == "f":
        if values.dtype.kind != "f":
            raise InputError(f'The targets have words for "{name}". Give numbers.')
        return values.to_numpy()[:, None]
    levels = list(dict.fromkeys(candidates))
    if len(levels) == len(candidates) and not is_alone:
        raise InputError(
            f'"{name}" differs in every row, so it is no factor. Leave it out with --columns.'
        )
    spelled = {folded(level): level for level in levels}
    values = values.map(lambda value: spelled.get(folded(str(value)), value))
    if unknown := sorted(set(values) - set(levels)):
        raise InputError(f'A target\'s "{name}" is "{unknown[0]}"; give one of {listing(levels)}.')
    check_size((len(values), len(levels)), f'The terms of "{name}"', MAX_ENTRIES)
    return values.to_numpy(dtype=str)[:, None] == np.array(levels[has_constant:], dtype=str)


def _frame(table: NamedTable) -> Any:
    """Label a table. Unnamed rows and factors count from 1."""
    frame = table.to_frame()
    frame.columns = table.columns or [f"x{at + 1}" for at in frame.columns]
    frame.index = table.rows or [f"row {at + 1}" for at in frame.index]
    return frame
