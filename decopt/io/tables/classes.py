"""Tables of numbers with named rows and columns, and the finite class in one."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_shaped
from decopt.core.names import Names, as_names, listing
from decopt.io.tables.cells import TITLE_HINT, Layout, TextCells, read_cells, reading
from decopt.io.tables.margins import is_missing, kept_lines, without_remarks
from decopt.io.tables.numbers import as_numbers, is_number
from decopt.noise import Noise, as_noise


class NamedTable(NamedTuple):
    """A table's body, and the names of its rows and columns; ``None`` where it has none."""

    body: Any
    rows: Names | None
    columns: Names | None

    def to_frame(self) -> Any:
        """Return a pandas frame, in which rows and columns without names count from 0."""
        import pandas as pd

        return pd.DataFrame(self.body, index=self.rows, columns=self.columns)


def read_class(
    path: str | PathLike[str],
    *,
    noise: Noise | str | None = None,
    sigma: float | None = None,
    trials: int | None = None,
    rewards: str | PathLike[str] | None = None,
    **layout: Any,
) -> FiniteClass:
    """Read a finite class: a header of decisions, a first column of models, and mean rewards.

    Parameters
    ----------
    path
        Text separated by commas, semicolons or tabs; an Excel workbook; or an .npy array.
    noise
        ``"bernoulli"``, ``"gaussian"``, ``"poisson"``, ``"exponential"``, ``"binomial"``, a
        ``Noise``, or ``None`` for means alone.
    sigma, trials
        The Gaussians' standard deviation, and the binomials' number of trials. Neither has a
        default, as a table does not show its units.
    rewards
        A second file with the same names, for mean rewards that differ from the outcomes.
    **layout
        What the file cannot say: ``header``, ``names``, ``columns``, ``separator``, ``decimal``,
        ``thousands``, ``skip_rows``, ``sheet`` or ``encoding``. Messages spell them as the
        commands do, so ``--no-header`` is ``header=False``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "doses.csv")
    ...     _ = path.write_text("model;low;high\\nflat;40%;40%\\nsteep;20%;70%\\n")
    ...     read_class(path, noise="bernoulli").means.tolist()
    [[0.4, 0.4], [0.2, 0.7]]
    """
    given: dict[str, Any] = {}
    for name, value, owner, what in (
        ("sigma", sigma, "gaussian", "the standard deviation of an outcome, in the table's units"),
        ("trials", trials, "binomial", "the number of trials behind an outcome"),
    ):
        if noise == owner:
            if value is None:
                raise InputError(f"The noise is {owner}, so give --{name}: {what}.")
            given[name] = value
        elif value is not None:
            raise InputError(
                f"{name} is {value!r}, but the noise is not {owner}. Give both or neither."
            )
    if (noise := as_noise(noise, **given)).layout:
        raise InputError(f"noise is {noise!r}, but a table has one mean a cell. Use FiniteClass.")
    table = read_numbers(Path(path), Layout(**layout), "model", "decision")
    paid = None if rewards is None else _aligned(Path(rewards), Layout(**layout), table)
    with reading(Path(path), "table"):
        names = {"model_names": table.rows, "decision_names": table.columns}
        return FiniteClass(table.body, noise=noise, rewards=paid, **names)


def _aligned(path: Path, layout: Layout, means: NamedTable) -> Any:
    """Read the rewards, in the order of the means' names."""
    body, rows, columns = read_numbers(path, layout, "model", "decision")
    for axis, (found, names) in enumerate(((rows, means.rows), (columns, means.columns))):
        if found is not None and names is not None:
            places = {name: at for at, name in enumerate(found)}
            if places.keys() != set(names):
                raise InputError(
                    f'"{path}" names {listing(found)}, but the means name {listing(names)}. Give '
                    "both tables the same names."
                )
            body = body.take([places[name] for name in names], axis)
    return body


def read_numbers(path: Path, layout: Layout, row: str, column: str) -> NamedTable:
    """Read a table of numbers. ``row`` and ``column`` say what those are, for messages."""
    with reading(path, "table"):
        if path.suffix.lower() == ".npy":
            return _array(path, layout, row, column)
        cells = read_cells(path, layout)
        table = labelled(without_remarks(cells.rows, layout), layout, row, column)
        body, rows, columns = numbers_in(table, cells, layout, row, column), *table[1:]
        if rows is not None and layout.names is None:
            kept = kept_lines(body, rows, row, "--names")
            body, rows = body[:kept], rows[:kept]
        if columns is not None and layout.header is None and layout.columns is None:
            kept = kept_lines(body.T, columns, column, "--header")
            body, columns = body[:, :kept], columns[:kept]
        return NamedTable(body, rows, columns)


def numbers_in(
    table: NamedTable, cells: TextCells, layout: Layout, row: str, column: str
) -> Floats:
    """Read the body of a table that was cut from ``cells``."""

    def place(*indices: int) -> str:
        return ", ".join(
            f'{what} "{names[at]}"' if names else f"{what} {at + 1}"
            for what, names, at in zip((row, column), table[1:], indices, strict=True)
        )

    return as_numbers(cells._replace(rows=table.body), layout, place)


def read_table(path: Path, layout: Layout, row: str, column: str) -> NamedTable:
    """Read a table whose body is left as text, unless the file is an .npy array."""
    with reading(path, "table"):
        if path.suffix.lower() == ".npy":
            return _array(path, layout, row, column)
        return labelled(read_cells(path, layout).rows, layout, row, column)


def _array(path: Path, layout: Layout, row: str, column: str) -> NamedTable:
    if layout.columns is not None:
        raise InputError("an array has no headings for --columns to pick. Leave that option out.")
    array = np.lib.format.open_memmap(path, mode="r")
    return NamedTable(as_shaped(array, "the array", (f"{row}s", f"{column}s")), None, None)


def labelled(cells: list[list[str]], layout: Layout, row: str, column: str) -> NamedTable:
    """Take the labels off the cells."""
    header, names = layout.header, layout.names
    if header is None:
        header = layout.columns is not None or _are_labels(
            cells[0][names is not False :], cells[0][0], "row", column
        )
    if names is None:
        names = _are_labels([line[0] for line in cells[header:]], cells[0][0], "column", row)
    body = [line[names:] for line in cells[header:]]
    if not body or not body[0]:
        raise InputError(
            f"it has labels but no numbers. Give a header of {column}s, then one row for "
            f"each {row}, starting with its name. If the cells are run together, give --separator."
        )
    down, across = [line[0] for line in cells[header:]], cells[0][names:]
    return NamedTable(
        body,
        _labels(down, row, "the first column") if names else None,
        _labels(across, column, "the header") if header else None,
    )


def _are_labels(cells: list[str], corner: str, line: str, what: str) -> bool:
    """Take the first row or column as labels, unless it could as well be data."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if corner and filled and all(map(is_number, filled)):
        option = "header" if line == "row" else "names"
        raise InputError(
            f"its first {line} ({', '.join(cells[:4])}{', ...' * (len(cells) > 4)}) is all "
            f"numbers, so it could be the names of the {what}s or data. Give --{option} if they "
            f"are names, or --no-{option} if they are data."
        )
    return True


def _labels(cells: list[str], what: str, where: str) -> Names:
    if "" in cells:
        raise InputError(
            f"{what} {cells.index('') + 1} has an empty cell for its name in {where}. Name it, or "
            f"delete it if it holds units or totals. {TITLE_HINT}"
        )
    return as_names(cells, len(cells), where)
