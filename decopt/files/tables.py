"""Tables of numbers with named rows and columns, and the finite class in one."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError
from decopt.files.cells import TITLE_HINT, Layout, read_cells, reading
from decopt.inputs import as_shaped
from decopt.models.finite.model_class import FiniteClass
from decopt.names import Names, as_names, listing
from decopt.noise import Noise, as_noise

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[eE]([-+]?\d{1,4}))?\s*(%?)")
#: What stands in for a number that is missing. A line with these is no likelier to be labels.
_NO_NUMBER = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|#[\w/]+[!?]?|[-?]", re.IGNORECASE)
_TOTALS = ("total", "totals", "grand total", "sum")


class Table(NamedTuple):
    """A table's body, and the names of its rows and columns; ``None`` where it has none."""

    body: Any
    rows: Names | None
    columns: Names | None


def read_class(
    path: str | PathLike[str],
    *,
    noise: Noise | str | None = None,
    sigma: float = 1.0,
    trials: int | None = None,
    rewards: str | PathLike[str] | None = None,
    **layout: Any,
) -> FiniteClass:
    """Read a finite class: a header of decisions, a first column of models, and mean rewards.

    Parameters
    ----------
    path
        Text separated by commas, semicolons or tabs; an .xlsx workbook; or an .npy array.
    noise
        ``"bernoulli"``, ``"gaussian"``, ``"poisson"``, ``"exponential"``, ``"binomial"``, a
        ``Noise``, or ``None`` for means alone.
    sigma, trials
        The Gaussians' standard deviation, and the binomials' number of trials.
    rewards
        A second file with the same names, for mean rewards that differ from the outcomes.
    **layout
        What the file cannot say: ``header``, ``names``, ``separator``, ``decimal``,
        ``skip_rows``, ``sheet`` or ``encoding``. Messages spell them as the commands do, so
        ``--no-header`` is ``header=False``.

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
    for name, value, unset, owner in (
        ("sigma", sigma, 1.0, "gaussian"),
        ("trials", trials, None, "binomial"),
    ):
        if noise == owner:
            given[name] = value
        elif not np.array_equal(np.array(value), np.array(unset)):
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


def _aligned(path: Path, layout: Layout, means: Table) -> Any:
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


def read_numbers(path: Path, layout: Layout, row: str, column: str) -> Table:
    """Read a table of numbers. ``row`` and ``column`` say what those are, for messages."""
    table = read_table(path, layout, row, column)
    if isinstance(table.body, np.ndarray):
        return table
    with reading(path, "table"):
        return table._replace(body=_numbers(table, layout.decimal, row, column))


def read_table(path: Path, layout: Layout, row: str, column: str) -> Table:
    """Read a table whose body is left as text, unless the file is an .npy array."""
    with reading(path, "table"):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            return Table(as_shaped(array, "the array", (f"{row}s", f"{column}s")), None, None)
        cells = read_cells(path, layout)
        header, names = layout.header, layout.names
        if header is None:
            header = _are_labels(cells[0][names is not False :], cells[0][0], "row", column)
        if names is None:
            below = [line[0] for line in cells[header:]]
            names = _are_labels(below, cells[0][0], "column", row)
        body = [line[names:] for line in cells[header:]]
        if not body or not body[0]:
            raise InputError(
                f"it has labels but no numbers. Give a header of {column}s, then one row for "
                f"each {row}, starting with its name."
            )
        if layout.names is None:
            _refuse_totals(cells[-1][0], "--names")
        if layout.header is None:
            _refuse_totals(cells[0][-1], "--header")
        down, across = [line[0] for line in cells[header:]], cells[0][names:]
        return Table(
            body,
            _labels(down, row, "the first column") if names else None,
            _labels(across, column, "the header") if header else None,
        )


def _refuse_totals(last: str, option: str) -> None:
    if last.lower() in _TOTALS:
        raise InputError(
            f'it ends with "{last}", which looks like a spreadsheet\'s totals. Delete those '
            f"cells, or give {option} if that is a name like any other."
        )


def _are_labels(cells: list[str], corner: str, line: str, what: str) -> bool:
    """Take the first row or column as labels, unless it could as well be data."""
    numeric = [_number(cell.replace(",", "."), ".") is not None for cell in cells]
    could_be_data = all(
        is_ or _NO_NUMBER.fullmatch(c) for is_, c in zip(numeric, cells, strict=True)
    )
    if corner and any(numeric) and could_be_data:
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
            f"{what} {cells.index('') + 1} has an empty cell for its name in {where}. Name it. "
            + TITLE_HINT
        )
    return as_names(cells, len(cells), where)


def _number(cell: str, decimal: str) -> float | None:
    if decimal == ",":
        cell = "" if "." in cell else cell.replace(",", ".")
    if (match := _NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))) is None:
        return None
    digits, exponent, percent = match.groups()
    # Moving the exponent gives the float of the plain decimal, which dividing by 100 may not.
    return float(f"{digits}e{int(exponent or 0) - 2 * len(percent)}")


def _numbers(table: Table, decimal: str, row: str, column: str) -> Floats:
    numbers = [[_number(cell, decimal) for cell in line] for line in table.body]
    for r, line in enumerate(numbers):
        if None in line:
            c = line.index(None)
            place = ", ".join(
                f'{what} "{names[at]}"' if names else f"{what} {at + 1}"
                for what, names, at in ((row, table.rows, r), (column, table.columns, c))
            )
            raise InputError(f"the cell at {place} {_fault(table.body[r][c], decimal, r == 0)}")
    return np.array(numbers)


def _fault(cell: str, decimal: str, in_first_row: bool) -> str:
    """Say why a cell is not a number, and what to do."""
    other = "," if decimal == "." else "."
    if not cell:
        return "is empty, or its row is short. Fill it in, or give --separator."
    if _number(cell, other) is not None:
        return (
            f'is "{cell}". If "{other}" is the decimal mark, give --decimal "{other}"; if it '
            "groups thousands, save the numbers without it."
        )
    return f'is "{cell[:60]}". Give a finite number. {TITLE_HINT if in_first_row else ""}'.strip()
