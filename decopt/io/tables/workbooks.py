"""A workbook's cells as text, through openpyxl."""

import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from decopt.core.errors import InputError, require
from decopt.core.inputs import as_choice, check_size
from decopt.core.names import listing

SUFFIXES = (".xlsx", ".xlsm", ".xltx", ".xltm")
#: The most cells in a sheet, counted up to the last one that each row stores.
MAX_SHEET_CELLS = 2 * 10**7
_MAX_UNPACKED = 10**9
_RECALCULATE = "Open the workbook in a spreadsheet program, let it calculate, and save it."


class StoredNumber(str):
    """The text of a cell that holds a number, whose value no decimal mark can put in doubt."""

    value: float


def read_sheet(path: Path, sheet: str | None, skipped: int, point: str) -> list[list[str]]:
    """Return the rows and columns of a sheet that hold anything, with ``point`` in its numbers."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
            raise InputError(f"it unpacks to over {_MAX_UNPACKED // 10**9} GB. Save it as .npy.")
        # Not openpyxl's field of this name, which is true where the file leaves it out.
        settings = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/workbook.xml")
        is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', settings) is not None
    load = require("openpyxl", "excel").load_workbook
    # A workbook is opened either for its formulas or for the values that were saved with them.
    with closing(load(path, read_only=True)) as book:
        filled = [each.title for each in book.worksheets if any(_cells(each, skipped))]
        if sheet is None and len(filled) > 1:
            filled = [name for name in filled if not _is_prose(book[name], skipped)] or filled
        if sheet is None and len(filled) > 1:
            raise InputError(f"it has the sheets {listing(filled)}. Choose one with --sheet.")
        if not filled:
            return []
        sheet = as_choice(sheet or filled[0], "--sheet", filled)
        cells = {(cell.row, cell.column): cell for cell in _cells(book[sheet], skipped)}
    if formulas := {place for place, cell in cells.items() if cell.data_type == "f"}:
        with closing(load(path, read_only=True, data_only=True)) as book:
            cells |= _saved_values(book[sheet], skipped, formulas, is_stale)
    rows, columns = (sorted(set(axis)) for axis in zip(*cells, strict=True))
    check_size((len(rows), len(columns)), "The sheet", MAX_SHEET_CELLS)
    texts = {place: _text(cell, point) for place, cell in cells.items()}
    table = ([texts.get((row, column), "") for column in columns] for row in rows)
    return list(filter(any, table))


def _stored(sheet: Any, skipped: int) -> Iterator[Any]:
    """Yield each row's cells up to its last stored one, whatever size the sheet says it has."""
    sheet.reset_dimensions()
    count = 0
    for row in sheet.iter_rows(min_row=skipped + 1):
        if (count := count + 1 + len(row)) > MAX_SHEET_CELLS:
            raise InputError(
                f'its sheet "{sheet.title}" spans over {MAX_SHEET_CELLS:,} cells. Clear the cells '
                "beside the table, or save it as .csv."
            )
        yield from row


def _cells(sheet: Any, skipped: int) -> Iterator[Any]:
    cells = (cell for cell in _stored(sheet, skipped) if cell.value is not None)
    return (cell for cell in cells if str(cell.value).strip())


def _is_prose(sheet: Any, skipped: int) -> bool:
    """Tell a sheet of notes, which is one column of text with a sentence in it."""
    cells = list(islice(_cells(sheet, skipped), 100))
    return (
        len({cell.column for cell in cells}) == 1
        and all(cell.data_type == "s" for cell in cells)
        and any(len(cell.value.split()) > 2 for cell in cells)
    )


def _saved_values(
    sheet: Any, skipped: int, formulas: set[tuple[int, int]], is_stale: bool
) -> dict[tuple[int, int], Any]:
    from openpyxl.cell.read_only import EMPTY_CELL

    stored = (cell for cell in _stored(sheet, skipped) if cell is not EMPTY_CELL)
    cells = {place: cell for cell in stored if (place := (cell.row, cell.column)) in formulas}
    for cell in cells.values():
        if cell.value is None and cell.data_type == "n":  # An empty result is typed as text.
            raise InputError(f"{cell.coordinate} is a formula with no saved value. {_RECALCULATE}")
    zeros = [cell.coordinate for cell in cells.values() if cell.value == 0]
    if (is_stale and zeros) or len(zeros) == len(cells) > 1:
        raise InputError(
            f"{zeros[0]} is a formula with the saved value 0, which libraries write in place of "
            f"calculating. {_RECALCULATE} If 0 is right, type it in."
        )
    return cells


def _text(cell: Any, point: str) -> str:
    """Write a number in full, with the percent sign or the leading zeros that its format shows."""
    if type(value := cell.value) not in (int, float):
        text = "" if value is None else str(value).replace("\xa0", " ").strip()
        return unicodedata.normalize("NFC", text)
    text, shown = str(value).removesuffix(".0"), cell.number_format
    if "%" in re.sub(r'"[^"]*"|[\\_*].', "", shown):  # A quoted or escaped sign scales nothing.
        text = f"{Decimal(text).scaleb(2):f}%"
    elif text.isdecimal() and not shown.strip("0"):
        text = text.zfill(len(shown))
    stored = StoredNumber(text.replace(".", point))
    stored.value = float(value)
    return stored
