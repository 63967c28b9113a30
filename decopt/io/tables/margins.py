"""What people put beside a table's numbers: remarks, row numbers, totals and averages."""

import csv
import io
import re

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError, warn
from decopt.core.names import Names, listing
from decopt.core.spelling import MEANS, POOLED, REMARKS, SUMMARIES, SUMS
from decopt.io.tables.cells import Layout, looks_numeric

#: Matches what stands in for a number that is missing.
is_missing = re.compile(r"(?i)|[-+]?(nan|inf|infinity)|n/?a|null|#[\w/]+[!?]?|[-?]").fullmatch
_REMARKS = re.compile(rf"(?i)(?<![a-z])({REMARKS})(?![a-z])").search
#: A number with a word or a unit beside it, or a word that stands for one.
_FAULTY = re.compile(r"(?is)\W*\d.*|\D{1,8}\d[\d.,]*\W?|tb[acd]|none|missing|true|false|yes|no")
#: A name starts with a letter, and is no stand-in for a number.
_NAME = re.compile(r"(?i)(?!(nan|inf|n/?a|null)$)[^\W\d]").match

_SPREADS = r"count|sd|std|stdev|stddev|standard deviation|variance|sem|stderr|standard error"
_EXTREMES = r"m(in|ax)(imum)?|best|worst"
_FILLERS = r"grand|weighted|of|the|over|across|per|rows?|col(umn)?s?|models?|decisions?|values?"
#: How far a summary may have been rounded, as a share of the largest number in it.
_ROUNDING = 0.02


def _has(words: str, name: str) -> bool:
    return re.search(rf"(?i)(?<![^\W_])({words})(?![^\W_])", name) is not None


def _says_only(words: str, name: str) -> bool:
    only = re.fullmatch(rf"(?i)[\W_]*(({words}|{POOLED}|{_FILLERS})([\W_]+|$))+", name[:80])
    return only is not None and _has(words, name)


def names_summary(name: str) -> bool:
    """Tell a name such as "Grand total" or "Average of all" from one such as "average patient"."""
    return _says_only(SUMMARIES, name)


def kept_lines(lines: Floats, names: Names, what: str, option: str) -> int:
    """Count the lines before those whose names and numbers both show them to be summaries.

    A line is refused where only its name, or only its numbers, say so.
    """
    kept = len(names)
    while kept > 1 and names_summary(names[kept - 1]):
        kept -= 1
    if not all(
        # A decision called "all" may well pay the sum of the others.
        _summarizes(lines[at], lines[:kept], may_sum=_has(SUMS, names[at]))
        for at in range(kept, len(names))
    ):
        kept = len(names)
    for at, name in enumerate(names[:kept]):
        is_last = at == kept - 1
        is_total = _says_only(SUMS, name) or re.search(r"(?i)subtotal|\Wtotals?\W*$", name)
        if is_total or (
            (is_last or at == 0)
            and _is_suspect(name, lines[at], np.delete(lines[:kept], at, axis=0), is_last)
        ):
            raise InputError(
                f'its {what} "{name}" looks like totals or averages of the others. Delete those '
                f"cells, or give {option} if it is a {what} like any other."
            )
    if kept < len(names):
        warn(f"Left out as a summary: {listing(names[kept:])}. Give {option} to keep every {what}.")
    return kept


def _is_suspect(name: str, line: Floats, others: Floats, is_last: bool) -> bool:
    if not len(others):
        return False
    if is_last and _says_only(f"{MEANS}|{_SPREADS}", name):
        return True
    least, most = others.min(axis=0), others.max(axis=0)
    is_pooled = _says_only(POOLED, name) or (is_last and _has("average|avg", name))
    if is_pooled and ((least <= line) & (line <= most)).all():
        return True  # A pivot table's margins are weighted by counts that it does not show.
    if is_last and len(others) > 1 and _says_only(_EXTREMES, name):
        return bool((line == least).all() or (line == most).all())
    if _has(SUMMARIES, name):
        return _summarizes(line, others, may_sum=True)
    # Under any other name, the numbers must leave no room for chance.
    if not is_last or len(others) < 2 or len(np.unique(line)) < 2 or (least == most).any():
        return False
    is_mean = len(others) > 2 and np.allclose(line, others.mean(axis=0), rtol=1e-4, atol=0)
    is_sum = np.allclose(line, others.sum(axis=0), rtol=1e-9, atol=0)
    return bool(is_mean or (is_sum and (np.count_nonzero(others, axis=0) > 1).all()))


def _summarizes(line: Floats, others: Floats, *, may_sum: bool) -> bool:
    """Tell whether each number is the sum, the mean or the median of those above it."""
    summaries = np.array([f(others, axis=0) for f in (np.mean, np.median, np.sum)[: 2 + may_sum]])
    near = np.abs(summaries - line) <= _ROUNDING * np.abs(others).max(axis=0)
    return len(others) > 1 and bool(near.any(axis=0).all())


def without_remarks(rows: list[list[str]], layout: Layout) -> list[list[str]]:
    """Leave out the columns of free text, and row numbers that stand before the names."""
    if layout.columns is not None or layout.header is False or len(rows) < 2:
        return rows
    columns = list(zip(*rows, strict=True))
    remarks = [at for at, column in enumerate(columns) if at and is_remarks(column)]
    text = [at for at, column in enumerate(columns) if at not in remarks and _is_text(column[1:])]
    counts = [tuple(map(str, range(first, first + len(rows) - 1))) for first in (0, 1)]
    is_indexed = not rows[0][0] and columns[0][1:] in counts and len(columns) > 2
    if is_indexed and 1 not in remarks and all(map(_NAME, columns[1][1:])):
        return without_remarks([row[1:] for row in rows], layout)  # As pandas and R write.
    if text and text[0] > 0 and layout.names is None and all(map(looks_numeric, columns[0][1:])):
        picked = [rows[0][at] for at in range(len(columns)) if at not in (*remarks, *text)]
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow([rows[0][text[0]], *picked[:8]])
        raise InputError(
            f'its column "{rows[0][text[0]]}" holds no numbers, and may hold the names. Pick the '
            f"columns to read, the names' first: --columns '{line.getvalue()}'."
        )
    text = [at for at in text if at]
    kept = [at for at in range(len(columns)) if at not in (*remarks, *text)]
    if len(kept) < 2:
        return rows
    if text:
        warn(f"Left out for holding no numbers: {listing([rows[0][at] for at in text])}.")
    return [[row[at] for at in kept] for row in rows]


def is_remarks(column: tuple[str, ...]) -> bool:
    """Tell remarks from a column of numbers, such as a decision called "send a note"."""
    if not _REMARKS(column[0]):
        return False
    filled = [cell for cell in column[1:] if not is_missing(cell)]
    return 2 * sum(map(bool, map(looks_numeric, filled))) <= len(filled)


def _is_text(cells: tuple[str, ...]) -> bool:
    """Tell words from numbers, even faulty or missing ones."""
    faulty = any(map(_FAULTY.fullmatch, cells))
    return not faulty and not all(map(is_missing, cells))
