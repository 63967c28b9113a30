"""The runs that an experiment could make, and the terms of a regression on their factors."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from decopt.errors import InputError
from decopt.files.cells import Layout, read_cells, reading
from decopt.files.tables import Table, has_figure, labelled, numbers_in, read_numbers
from decopt.inputs import as_choice, as_floats, check_size
from decopt.names import listing
from decopt.pac.optimal import MAX_ENTRIES

MODELS = ("linear", "interactions", "quadratic", "columns")
_AXES = ("candidate", "factor")


def read_candidates(path: Path, layout: Layout) -> Any:
    """Read a frame with a row for each run. A column of words is a factor with those levels."""
    if path.suffix.lower() == ".npy":
        table = read_numbers(path, layout, *_AXES)
        return _frame(table._replace(body=as_floats(table.body, str(path), _AXES)))
    with reading(path, "table"):
        cells = read_cells(path, layout)
        first = [line[0] for line in cells.rows[1:]]
        if layout.names is None and len(set(first)) < len(first):  # Names do not repeat.
            layout = dataclasses.replace(layout, names=False)
        frame = _frame(labelled(cells.rows, layout, *_AXES))
        numeric = [name for name in frame if any(map(has_figure, frame[name]))]
        for name in frame.columns.difference(numeric):
            if (empty := frame[name] == "").any():
                raise InputError(
                    f'"{name}" is empty for "{empty.idxmax()}". Fill it in, or leave the column '
                    "out with --columns."
                )
        if numeric:
            part = Table(frame[numeric].to_numpy().tolist(), list(frame.index), numeric)
            frame[numeric] = numbers_in(part, cells, layout, *_AXES)
    return frame


def terms(points: Any, model: str, candidates: Any) -> Any:
    """Expand a frame of factors into a model's terms. All but "columns" have a constant.

    A factor of words gives a term of 0 and 1 for each of the candidates' levels but the first.
    """
    import pandas as pd

    has_constant = as_choice(model, "--model", MODELS) != "columns"
    blocks = [np.ones((len(points), 1))] * has_constant
    blocks += [_coded(points[name], candidates[name], has_constant) for name in candidates]
    levels = np.hstack(blocks)
    if not has_constant:
        return pd.DataFrame(levels, index=points.index)
    widths = [block.shape[1] for block in blocks]
    factor = np.repeat(np.arange(len(blocks)), widths)
    is_number = np.repeat([False, *(each.kind == "f" for each in candidates.dtypes)], widths)
    check_size((len(factor), len(factor)), "The model's pairs of terms", MAX_ENTRIES)
    first, second = np.triu_indices(len(factor))
    kept = first == 0
    if model != "linear":
        kept |= factor[first] != factor[second]
    if model == "quadratic":
        kept |= (first == second) & is_number[first]
    check_size((len(levels), int(kept.sum())), "The model's terms", MAX_ENTRIES)
    return pd.DataFrame(levels[:, first[kept]] * levels[:, second[kept]], index=points.index)


def _coded(values: Any, candidates: Any, has_constant: bool) -> Any:
    name = values.name
    if candidates.dtype.kind == "f":
        if values.dtype.kind != "f":
            raise InputError(f'The targets have words for "{name}". Give numbers.')
        return values.to_numpy()[:, None]
    levels = list(dict.fromkeys(candidates))
    if len(levels) == len(candidates):
        raise InputError(
            f'"{name}" differs in every row, so it is no factor. Leave it out with --columns.'
        )
    if unknown := sorted(set(values) - set(levels)):
        raise InputError(f'A target\'s "{name}" is "{unknown[0]}"; give one of {listing(levels)}.')
    check_size((len(values), len(levels)), f'The terms of "{name}"', MAX_ENTRIES)
    return values.to_numpy(dtype=str)[:, None] == np.array(levels[has_constant:], dtype=str)


def _frame(table: Table) -> Any:
    """Label a table. Unnamed rows and factors count from 1."""
    import pandas as pd

    frame = pd.DataFrame(table.body)
    frame.columns = table.columns or [f"x{at + 1}" for at in frame.columns]
    frame.index = table.rows or [f"row {at + 1}" for at in frame.index]
    return frame
