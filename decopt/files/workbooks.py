"""A workbook's cells as text, through openpyxl."""

import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from decopt.errors import InputError, require, warn
from decopt.inputs import as_choice, check_size
from decopt.names import listing

SUFFIXES = (".xlsx", ".xlsm", ".xltx", ".xltm")
#: The most cells in a sheet, counted up to the last one that each row stores.
MAX_SHEET_CELLS = 2 * 10**7
_MAX_UNPACKED = 10**9
_RECALCULATE = "Open the workbook in a spreadsheet program, let it calculate, and save it."


def read_sheet(path: Path, sheet: str | None, skipped: int, point: str) -> list[list[str]]:
    """Return the rows and columns of a sheet that hold anything, with ``point`` in its numbers."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
            raise InputError(f"it unpacks to over {_MAX_UNPACKED // 10**9} GB. Save it as .npy.")
    load = require("openpyxl", "excel").load_workbook
    # A workbook is opened either for its formulas or for the values that were saved with them.
    with closing(load(path, read_only=True)) as book:
        filled = [each.title for each in book.worksheets if any(_cells(each, skipped))]
        if sheet is None and len(filled) > 1:
            raise InputError(f"it has the sheets {listing(filled)}. Choose one with --sheet.")
        if not filled:
            return []
        sheet = as_choice(sheet or filled[0], "--sheet", filled)
        cells = {(cell.row, cell.column): cell for cell in _cells(book[sheet], skipped)}
    if formulas := {place for place, cell in cells.items() if cell.data_type == "f"}:
        with closing(load(path, read_only=True, data_only=True)) as book:
            cells |= _saved_values(book[sheet], skipped, formulas)
    rows, columns = (sorted(set(axis)) for axis in zip(*cells, strict=True))
    check_size((len(rows), len(columns)), "The sheet", MAX_SHEET_CELLS)
    texts = {place: _text(cell.value, point) for place, cell in cells.items()}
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


def _saved_values(
    sheet: Any, skipped: int, formulas: set[tuple[int, int]]
) -> dict[tuple[int, int], Any]:
    from openpyxl.cell.read_only import EMPTY_CELL

    stored = (cell for cell in _stored(sheet, skipped) if cell is not EMPTY_CELL)
    cells = {place: cell for cell in stored if (place := (cell.row, cell.column)) in formulas}
    for cell in cells.values():
        if cell.value is None and cell.data_type == "n":  # An empty result is typed as text.
            raise InputError(f"{cell.coordinate} is a formula with no saved value. {_RECALCULATE}")
    if all(cell.value == 0 for cell in cells.values()):
        warn(
            f'Every formula of the sheet "{sheet.title}" has the saved value 0, as some libraries '
            f"write without calculating. {_RECALCULATE}"
        )
    return cells


def _text(value: Any, point: str) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", point)
    return "" if value is None else str(value).replace("\xa0", " ").strip()
