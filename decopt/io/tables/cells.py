"""The cells of a text file or a workbook, as text."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from decopt.core.errors import InputError, require
from decopt.core.inputs import as_choice, as_count, check_size
from decopt.core.names import listing
from decopt.core.spelling import composed

#: The largest text file or workbook. Larger tables go in .npy files.
MAX_BYTES = 100 * 10**6
TITLE_HINT = "If lines above the header are a title, give --skip-rows with their number."

_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".feather", ".npz", ".pkl", ".mat")
#: The likeliest to stand inside a cell come last, and so lose a tie.
_SEPARATORS = "\t;,|"
#: How many lines show the separator and the header.
_SAMPLE = 100
#: Starts a comment, a footnote, or the fence of a table that was copied from a page.
_NOTE = re.compile(r"(?i)#\s|```|\*+\s*\w|(sources?|notes?):").match

#: Matches what is a number under some convention, such as "1.234,5" or "$3", but not "2-propanol".
looks_numeric = re.compile(r"[^\w;|]{0,3}\d[\d ,.'\u2019]*([eE][-+]?\d+)?[^\w;|]{0,2}").fullmatch
WORKBOOKS = (".xlsx", ".xlsm", ".xltx", ".xltm")
#: The most cells in a sheet, counted up to the last one that each row stores.
MAX_SHEET_CELLS = 2 * 10**7
_MAX_UNPACKED = 10**9
_RECALCULATE = "Open the workbook in a spreadsheet program, let it calculate, and save it."


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a file does not say about itself. Each field is also an option of the commands.

    Attributes
    ----------
    header, names
        Whether the first row, and the first column, hold labels. ``None`` says that they do,
        unless they are all numbers and the corner cell is filled, which is an error.
    columns
        The headings of the columns to read, that of the names first: a list, or one line of CSV.
    separator
        The character between cells. ``None`` is the comma, semicolon, tab or bar of the rows.
    decimal, thousands
        The decimal mark, ``"."`` or ``","``, and the mark between groups of three digits. They
        are needed only where the numbers have two readings.
    skip_rows
        How many lines to pass over. A title or a comment needs none, unless it is as wide as the
        table.
    sheet
        The sheet's name, in a workbook with several.
    encoding
        The text's encoding.
    """

    header: bool | None = None
    names: bool | None = None
    columns: Sequence[str] | str | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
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
        if self.decimal is not None:
            as_choice(self.decimal, "--decimal", (".", ","))
        if self.thousands is not None:
            as_choice(self.thousands, "--thousands", [m for m in ".,' " if m != self.decimal])

    @property
    def point(self) -> str:
        """The decimal mark in force."""
        return self.decimal or ("," if self.thousands == "." else ".")


class TextCells(NamedTuple):
    """Rows of equal length, and the character that stood between cells; ``None`` in a workbook."""

    rows: list[list[str]]
    separator: str | None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Start each message with the file's name, and turn a reader's failure into one."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give a readable {kind}.") from error
    except Warning:  # The caller has made warnings errors.
        raise
    except Exception as error:  # The readers of zip, XML and .npy have no common error.
        raise InputError(f"{path} is not a valid {kind}: {error}. Save it again.") from error


def read_cells(path: Path, layout: Layout) -> TextCells:
    """Return the rows of a text file or a workbook, trimmed, without blank rows or columns."""
    skipped = as_count(layout.skip_rows, "--skip-rows", low=0)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"it has {size // 10**6:,} MB, too large to read as text: the limit is "
            f"{MAX_BYTES // 10**6} MB. Save the table as .npy."
        )
    if (suffix := path.suffix.lower()) in _UNREAD:
        raise InputError(f"{suffix} files are not read as tables. Save it as .csv or .xlsx.")
    if suffix in WORKBOOKS:
        rows = read_sheet(path, layout.sheet, skipped, layout.point)
        cells = TextCells(rows[_title_rows(rows, layout) :], None)
    else:
        cells = _text(path, layout, skipped)
    columns = [column for column in zip(*cells.rows, strict=True) if any(column)]
    if not columns:
        raise InputError("it is empty. Give a header, then the rows of the table.")
    if layout.columns is not None:
        columns = _picked(columns, layout.columns)
    rows = [list(row) for row in zip(*columns, strict=True)]
    if len(columns) > 1:
        rows = [row for row in rows if any(row[1:]) or not _NOTE(row[0])]
    return cells._replace(rows=list(filter(any, rows)))


def _picked(columns: list[tuple[str, ...]], wanted: Sequence[str] | str) -> list[tuple[str, ...]]:
    if isinstance(wanted, str):
        wanted = next(csv.reader([wanted], skipinitialspace=True))
    headings = [column[0] for column in columns]
    wanted = [composed(str(heading)).strip() for heading in wanted]
    for heading in wanted:
        if headings.count(heading) != 1:
            raise InputError(
                f'--columns has "{heading}", but the header has {listing(headings)}. Give headings '
                "that stand there once."
            )
    return [columns[headings.index(heading)] for heading in wanted]


def _text(path: Path, layout: Layout, skipped: int) -> TextCells:
    try:
        text = composed(path.read_text(layout.encoding))
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"it is not {layout.encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, "
            "or give --encoding, such as cp1252 or utf-16."
        ) from error
    if "\0" in text:
        raise InputError("it holds NUL bytes. Save it as UTF-8 text, or give --encoding.")
    # Lines that are passed over stay as blank ones, so that all are counted as an editor does.
    lines = ["" if at < skipped else line for at, line in enumerate(text.split("\n"))]
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not filled:
        return TextCells([], None)
    given = layout.separator
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[filled[0]].strip(" "), re.IGNORECASE):
        lines[filled[0]], given = "", given or declared[1]  # Excel's way to name the separator.
    separator = _separator(given, [lines[at][:1000] for at in filled[:_SAMPLE]])
    rows = _split(lines, separator)
    rows = dict(islice(rows.items(), _title_rows([*rows.values()], layout), None))
    return TextCells(_rectangle(rows, separator, layout), separator)


def _title_rows(rows: list[list[str]], layout: Layout) -> int:
    """Count the rows above the header: titles, comments, and the details of an export."""
    if layout.header is False or len(rows := rows[:_SAMPLE]) < 3:
        return 0
    sizes = [1 + sum(map(bool, row[1:])) for row in rows]  # A header's corner may be empty.
    numeric = [any(map(looks_numeric, row)) for row in rows]
    comment = [row[0].startswith("#") for row in rows]
    # A header of words, over numbers, under lines that fit neither.
    for at in range(len(rows) - 2, 0, -1):
        if numeric[at + 1] and not numeric[at] and sizes[at] >= max(sizes[at + 1] - 1, 2):
            narrow, wide = min(sizes[at : at + 2]), max(sizes[at:])
            if all(comment[up] or not narrow <= sizes[up] <= wide for up in range(at)):
                return at
    # Any other header, under comments and lines of one cell.
    usual = sorted(sizes)[len(sizes) * 3 // 4]
    for at, size in enumerate(sizes[:-1]):
        if not ((size == 1 and not numeric[at]) or (comment[at] and size != usual)) or usual == 1:
            return at if size > 2 or (size == 2 and not numeric[at]) else 0
    return 0


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """Return the rows that are not blank, by the number of their first line."""
    # An unclosed quote would swallow the lines below it in silence, and so it swallows this NUL.
    source = io.StringIO("\n".join([*lines, "\0"]))
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows, line = {}, 1
    for row in reader:
        if any(cells := [cell.replace("\xa0", " ").strip() for cell in row]):
            rows[line] = cells
        line = reader.line_num + 1
    line, last = rows.popitem()
    if last != ["\0"]:
        raise InputError(f"line {line} opens a quotation that never ends. Close it, or remove it.")
    return rows


def _rectangle(rows: dict[int, list[str]], separator: str, layout: Layout) -> list[list[str]]:
    """Pad short rows, and refuse one that runs past the header."""
    header, *below = list(rows.values()) or [[]]
    if any(any(row[len(header) :]) for row in below) and all(
        len(row) == len(header) + 1 for row in below
    ):
        if not (layout.header and layout.names):
            raise InputError(
                f"its first line has {len(header)} cells, and each line below has one more. If it "
                "is a header with no corner cell, as R writes, give --header --names. If the lines "
                f"are split in the wrong places, give --separator. {TITLE_HINT}"
            )
        header.insert(0, "")
    width = len(header)
    check_size((len(rows), width), "The table", MAX_BYTES)
    for line, row in rows.items():
        if any(row[width:]):
            raise InputError(
                f"its rows are ragged when split at {separator!r}: line {line} has {len(row)} "
                f"cells, and the first has {width}. Give each row as many cells as the header, or "
                f"give --separator. {TITLE_HINT}"
            )
    return [row[:width] + [""] * (width - len(row)) for row in rows.values()]


def _separator(given: str | None, lines: list[str]) -> str:
    if given is not None:
        if len(separator := {"tab": "\t", "\\t": "\t"}.get(given, given)) != 1:
            raise InputError(f'--separator is "{given}"; give one character, or "tab".')
        return separator

    def fit(separator: str) -> tuple[int, int]:
        """Count the digits left in whole numbers, and the lines split. A header alone misleads."""
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        split = [row for row in rows if len(row) > 1]
        numbers = "".join(cell for row in split for cell in row if looks_numeric(cell.strip()))
        return sum(map(str.isdigit, numbers)), len(split)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    # A single column has no separator, and a comma then refuses a line that has one.
    return max(fits, key=fits.__getitem__) if any(map(any, fits.values())) else ","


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
    texts = {place: _written(cell, point) for place, cell in cells.items()}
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


def _written(cell: Any, point: str) -> str:
    """Write a number in full, with the percent sign or the leading zeros that its format shows."""
    if type(value := cell.value) not in (int, float):
        text = "" if value is None else str(value).replace("\xa0", " ").strip()
        return composed(text)
    text, shown = str(value).removesuffix(".0"), cell.number_format
    if "%" in re.sub(r'"[^"]*"|[\\_*].', "", shown):  # A quoted or escaped sign scales nothing.
        text = f"{Decimal(text).scaleb(2):f}%"
    elif text.isdecimal() and not shown.strip("0"):
        text = text.zfill(len(shown))
    stored = StoredNumber(text.replace(".", point))
    stored.value = float(value)
    return stored
