"""A file's cells as text, through pandas' readers."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from decopt.errors import InputError, require
from decopt.inputs import as_choice, as_count
from decopt.names import listing

#: The largest text file or workbook. Larger tables go in .npy files.
MAX_BYTES = 100 * 10**6
TITLE_HINT = "If lines above the header are a title, give --skip-rows with their number."


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a file does not say about itself. Each field is also an option of the commands.

    Attributes
    ----------
    header, names
        Whether the first row, and the first column, hold labels. ``None`` says that they do,
        unless they are all numbers and the corner cell is filled, which is an error.
    separator
        The character between cells. ``None`` is the header's comma, semicolon or tab.
    decimal
        ``"."`` or ``","``.
    skip_rows
        How many lines stand above the table.
    sheet
        The sheet's name, in a workbook with several.
    encoding
        The text's encoding.
    """

    header: bool | None = None
    names: bool | None = None
    separator: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    sheet: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        # pandas' header=0 means that there is a header, and here it would mean the opposite.
        for option, value in (("header", self.header), ("names", self.names)):
            if value is not None and not isinstance(value, bool):
                raise InputError(
                    f"{option} is {value!r}; give True for labels, False for data, or None. "
                    "For lines above the table, give skip_rows."
                )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Start each message with the file's name, and turn a reader's failure into one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give a readable {kind}.") from error
    except Exception as error:  # The readers of zip, XML and .npy have no common error.
        raise InputError(f"{path} is not a valid {kind}: {error}. Save it again.") from error


def read_cells(path: Path, layout: Layout) -> list[list[str]]:
    """Return the rows of a text file or a workbook, trimmed, without blank rows or columns."""
    as_choice(layout.decimal, "--decimal", (".", ","))
    skipped = as_count(layout.skip_rows, "--skip-rows", low=0)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"it has {size // 10**6:,} MB, too large to read as text: the limit is "
            f"{MAX_BYTES // 10**6} MB. Save the table as .npy."
        )
    reader = _sheet if path.suffix.lower() == ".xlsx" else _text
    rows = [
        [cell.replace("\xa0", " ").strip() for cell in row] for row in reader(path, layout, skipped)
    ]
    columns = [column for column in zip(*filter(any, rows), strict=True) if any(column)]
    if not columns:
        raise InputError("it is empty. Give a header of decisions, then one row for each model.")
    return [list(row) for row in zip(*columns, strict=True)]


def _text(path: Path, layout: Layout, skipped: int) -> Any:
    import pandas as pd

    try:
        text = path.read_text(layout.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it is not {layout.encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, "
            "or give --encoding, such as cp1252 or utf-16."
        ) from error
    if "\0" in text:  # pandas would silently end the cell there.
        raise InputError("it holds NUL bytes. Save it as UTF-8 text, or give --encoding.")
    # The skipped lines stay as blank ones, so that pandas counts lines as an editor does.
    lines = text.split("\n")
    first = next((line for line in lines[skipped:] if line.strip()), None)
    if first is None:
        return []
    text = "\n" * skipped + "\n".join(line if line.strip() else "" for line in lines[skipped:])
    separator = _separator(layout.separator, first)
    options = {"header": None, "dtype": str, "na_filter": False}
    try:
        frame = pd.read_csv(io.StringIO(text), sep=separator, skipinitialspace=True, **options)
    except pd.errors.ParserError as error:
        raise InputError(
            f"its rows are ragged when split at {separator!r} "
            f"({str(error).rpartition('error: ')[2].strip()}). Give each row as many cells as the "
            f"header, or give --separator. {TITLE_HINT}"
        ) from error
    return frame.to_numpy().tolist()


def _separator(given: str | None, header: str) -> str:
    if given is not None:
        if len(separator := {"tab": "\t", "\\t": "\t"}.get(given, given)) != 1:
            raise InputError(f'--separator is "{given}"; give one character, or "tab".')
        return separator
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A comma is the likeliest to stand inside a cell.
    try:
        return sniffer.sniff(header[:2000], ",;\t").delimiter
    except csv.Error:
        raise InputError(
            f"its first line, {header[:60]!r}, has no comma, semicolon or tab. {TITLE_HINT} "
            "For another separator, give --separator."
        ) from None


def _sheet(path: Path, layout: Layout, skipped: int) -> list[list[str]]:
    import pandas as pd

    require("openpyxl", "excel")
    options = {"header": None, "dtype": object, "na_filter": False, "engine": "openpyxl"}
    sheets = pd.read_excel(path, sheet_name=None, skiprows=skipped, **options)
    filled = [name for name, frame in sheets.items() if not frame.empty]
    if layout.sheet is None and len(filled) > 1:
        raise InputError(f"it has the sheets {listing(filled)}. Choose one with --sheet.")
    if not filled:
        return []
    frame = sheets[as_choice(layout.sheet or filled[0], "--sheet", filled)]
    return [
        [
            str(cell).replace(".", layout.decimal) if type(cell) is float else str(cell)
            for cell in row
        ]
        for row in frame.to_numpy().tolist()
    ]
