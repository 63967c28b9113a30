"""Numbers as people write them in a table's cells."""

import re
from collections.abc import Callable

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError, warn
from decopt.files.cells import TITLE_HINT, Cells, Layout

_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:[eE]([-+]?\d{1,4}))?\s*(%?)")
_CURRENCY = re.compile(r"^([-+]?)([$¢-¥₠-₿])\s*|\s*([$¢-¥₠-₿])$")
#: A decimal, or a whole number of thousands where the point groups digits.
_TWO_READINGS = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}\D*")

#: Says where the cell of a row and a column is: 'model "steep", decision "10 mg"'.
Place = Callable[[int, int], str]


def number(cell: str, point: str = ".", thousands: str | None = None) -> float | None:
    """Read a decimal or a percentage, or return ``None``."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if thousands is not None:
        cell = cell.replace("\N{NARROW NO-BREAK SPACE}", " ")
        if whole := re.match(rf"[-+]?[1-9]\d?\d?([{thousands}]\d\d\d)+(?!\d)", cell):
            cell = whole[0].replace(thousands, "") + cell[whole.end() :]
    if point == ",":
        cell = "" if "." in cell else cell.replace(",", ".")
    if (match := _NUMBER.fullmatch(cell)) is None:
        return None
    digits, exponent, percent = match.groups()
    # Moving the exponent gives the float of the plain decimal, which dividing by 100 may not.
    return float(f"{digits}e{int(exponent or 0) - 2 * len(percent)}")


def as_numbers(cells: Cells, layout: Layout, place: Place) -> Floats:
    """Read every cell, or name the first that is no number or could be two."""
    body, point, thousands = _without_currency(cells.rows, place), layout.point, layout.thousands
    values = [[number(cell, point, thousands) for cell in line] for line in body]
    for r, line in enumerate(values):
        if None in line:
            c = line.index(None)
            raise InputError(f"the cell at {place(r, c)} {_fault(body[r], c, point, r == 0)}")
    numbers = np.array(values)
    _check_percentages(body, numbers, place)
    if layout.decimal is None and thousands is None and cells.separator not in (",", None):
        _check_points(body, cells.separator, place)
    return numbers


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
    return [[_CURRENCY.sub(r"\1", cell, count=1) for cell in line] for line in body]


def _check_percentages(body: list[list[str]], numbers: Floats, place: Place) -> None:
    """Catch a percentage whose sign was left off."""
    signed = np.array([[cell.endswith("%") for cell in line] for line in body])
    if not signed.any():
        return
    large = ~signed & (np.abs(numbers) > max(1, np.abs(numbers[signed]).max()))
    bare = ~signed & (numbers != 0) & signed.any(axis=0)
    if large.any() or bare.any():
        r, c = np.argwhere(large if large.any() else bare)[0].tolist()
        message = (
            f'the cell at {place(r, c)} is "{body[r][c]}", among percentages. Write it as '
            f"{body[r][c]}% or as {100 * numbers[r, c]:g}%."
        )
        if large.any():
            raise InputError(message)
        warn(f"T{message[1:]} It is read as the second.")


def _check_points(body: list[list[str]], separator: str | None, place: Place) -> None:
    """Catch points that may all group thousands, as where the decimal mark is a comma."""
    pointed = [cell for line in body for cell in line if "." in cell]
    if not pointed or not all(map(_TWO_READINGS.fullmatch, pointed)):
        return
    r = next(r for r, line in enumerate(body) if pointed[0] in line)
    message = (
        f'the cell at {place(r, body[r].index(pointed[0]))} is "{pointed[0]}". Give --decimal "." '
        'if its point is the decimal mark, or --thousands "." if it groups thousands.'
    )
    if separator == ";" or len(pointed) < len(body) * len(body[0]):
        raise InputError(message)
    warn(f"T{message[1:]} It is read as the first.")


def _fault(line: list[str], at: int, point: str, in_first_row: bool) -> str:
    """Say why a cell is not a number, and what to do."""
    cell, other = line[at], "," if point == "." else "."
    if not any(line) and len(line) > 1:
        return "is empty, like its whole row. If that is a note or a heading, delete it."
    if not cell:
        return "is empty, or its row is short. Fill it in, or give --columns or --separator."
    readings = [f'--decimal "{other}" if that is the decimal mark'] * (
        number(cell, other) is not None
    )
    for mark in ".,' ":
        if mark in cell and number(cell, "," if mark == "." else point, mark) is not None:
            readings.append(f'--thousands "{mark}" if that groups thousands')
    if readings:
        return f'is "{cell}". Give {", or ".join(readings)}.'
    if cell.startswith("(") and cell.endswith(")"):
        return f'is "{cell[:60]}". Write a negative number with a minus sign.'
    return f'is "{cell[:60]}". Give a finite number. {TITLE_HINT if in_first_row else ""}'.strip()
