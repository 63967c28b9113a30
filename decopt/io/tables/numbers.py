"""Numbers as people write them in a table's cells."""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import cast

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.io.tables.cells import TITLE_HINT, Layout, StoredNumber, TextCells
from decopt.io.tables.margins import is_missing

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[eE]([-+]?\d{1,4}))?\s*(%?)")
_CURRENCY = re.compile(r"^([-+]?)([$¢-¥₠-₿])\s*|\s*([$¢-¥₠-₿])$")
_PLAIN_MARKS = str.maketrans("\N{MINUS SIGN}\u202f\u2009\u2019\uff0e\uff05", "-  '.%")
#: The decimal mark and the mark between groups of digits, the commonest first.
_CONVENTIONS = [(".", None), (",", None), (".", ","), (",", ".")]
_CONVENTIONS += [(point, mark) for mark in "' " for point in ".,"]

#: Says where the cell of a row and a column is: 'model "steep", decision "10 mg"'.
Place = Callable[[int, int], str]


def number(cell: str, point: str = ".", thousands: str | None = None) -> float | None:
    """Read a decimal or a percentage, or return ``None``."""
    if isinstance(cell, StoredNumber):
        return cell.value
    cell = cell if cell.isascii() else cell.translate(_PLAIN_MARKS)
    if thousands and (whole := re.match(rf"[-+]?[1-9]\d?\d?([{thousands}]\d\d\d)+(?!\d)", cell)):
        cell = whole[0].replace(thousands, "") + cell[whole.end() :]
    if point == ",":
        cell = "" if "." in cell else cell.replace(",", ".")
    if (match := _NUMBER.fullmatch(cell)) is None:
        return None
    digits, exponent, percent = match.groups()
    # Moving the exponent gives the float of the plain decimal, which dividing by 100 may not.
    return float(f"{digits}e{int(exponent or 0) - 2 * len(percent)}")


def is_number(cell: str) -> bool:
    """Tell whether some convention reads a cell as a number, with or without a currency."""
    cell = _CURRENCY.sub(r"\1", cell, count=1)
    return any(number(cell, *convention) is not None for convention in _CONVENTIONS)


def as_numbers(cells: TextCells, layout: Layout, place: Place) -> Floats:
    """Read every cell by the one convention that fits them all, or name a cell that stops that."""
    body = _without_currency(cells.rows, place)
    readings = [_read(body, *each) for each in _conventions(cells._replace(rows=body), layout)]
    longest = max(readings, key=len)
    width = len(body[0])
    if len(longest) < len(body) * width:
        r, c = divmod(len(longest), width)
        raise InputError(f"the cell at {place(r, c)} {_fault(body, r, c)}")
    for other in readings:
        if len(other) == len(longest) and other != longest:
            at = int(np.argmax(np.not_equal(other, longest)))
            r, c = divmod(at, width)
            mark = "," if "," in body[r][c] else "."
            raise InputError(
                f'the cell at {place(r, c)} is "{body[r][c]}". Give --decimal "{mark}" if that is '
                f'the decimal mark, or --thousands "{mark}" if it groups thousands.'
            )
    numbers = np.reshape(longest, (-1, width))
    _check_percentages(body, numbers, place)
    return numbers


def _conventions(cells: TextCells, layout: Layout) -> list[tuple[str, str | None]]:
    """List the conventions that the options allow, or else those whose marks the cells show."""
    if layout.decimal or layout.thousands:
        return [
            (point, thousands)
            for point, thousands in _CONVENTIONS
            if layout.decimal in (None, point) and layout.thousands in (None, thousands)
        ]
    marks = set("".join(map("".join, cells.rows)).translate(_PLAIN_MARKS))
    # Where commas separate the cells, a point alone is the decimal mark.
    has_commas = "," in marks or cells.separator != ","
    return [
        (point, thousands)
        for point, thousands in _CONVENTIONS
        if (thousands is None or thousands in marks) and (point == "." or has_commas)
    ]


def _read(body: list[list[str]], point: str, thousands: str | None) -> list[float]:
    """Read the cells row by row, up to the first that is no number by this convention."""
    values = (number(cell, point, thousands) for line in body for cell in line)
    return cast("list[float]", list(takewhile(lambda value: value is not None, values)))


def _without_currency(body: list[list[str]], place: Place) -> list[list[str]]:
    """Drop the sign of a currency, of which a table has one at most."""
    if not any(re.search("[$¢-¥₠-₿]", "".join(line)) for line in body):
        return body
    signs: dict[str, str] = {}
    for r, line in enumerate(body):
        for c, cell in enumerate(line):
            if found := _CURRENCY.search(cell):
                signs.setdefault(found[2] or found[3], f'"{cell}" at {place(r, c)}')
    if len(signs) > 1:
        raise InputError(f"it has {' and '.join(signs.values())}. Give all in one currency.")
    return [
        [_CURRENCY.sub(r"\1", cell, count=1) if _CURRENCY.search(cell) else cell for cell in line]
        for line in body
    ]


def _check_percentages(body: list[list[str]], numbers: Floats, place: Place) -> None:
    """Catch a percentage whose sign was left off."""
    signed = np.array([[cell.endswith("%") for cell in line] for line in body])
    if not signed.any():
        return
    sizes = np.abs(numbers)
    largest = sizes[signed].max()
    # A workbook stores 30% as 0.3, so a like fraction there has only lost its format.
    stored = np.array([[isinstance(cell, StoredNumber) for cell in line] for line in body])
    bare = signed.any(axis=0) & (sizes > 0) & ~(stored & (sizes < min(1, 2 * largest)))
    if (doubtful := ~signed & (bare | (sizes > max(1, largest)))).any():
        r, c = np.argwhere(doubtful)[0].tolist()
        raise InputError(
            f'the cell at {place(r, c)} is "{body[r][c]}", among percentages. Write it as '
            f"{body[r][c]}% or as {100 * numbers[r, c]:g}%."
        )


def _fault(body: list[list[str]], row: int, column: int) -> str:
    """Say why a cell is not a number, and what to do."""
    line, cell = body[row], body[row][column]
    if not any(line) and len(line) > 1:
        return "is empty, like its whole row. If that is a note or a heading, delete it."
    if not cell:
        return "is empty, or its row is short. Fill it in, or give --columns or --separator."
    if is_number(cell):
        return (
            f'is "{cell}", whose marks differ from those of the cells before it, or from --decimal '
            "and --thousands. Write all the numbers in one way."
        )
    if cell.startswith("(") and cell.endswith(")"):
        return f'is "{cell[:60]}". Write a negative number with a minus sign.'
    # Only a first row of several words, over numbers, could be the header under a title.
    has_words = len(line) > 1 and not any(is_number(each) or is_missing(each) for each in line)
    hint = TITLE_HINT if row == 0 and has_words and any(map(is_number, body[-1])) else ""
    return f'is "{cell[:60]}". Give a finite number. {hint}'.strip()
