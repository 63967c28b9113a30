"""The tables of experimental design: a contextual bandit, and a log."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError, warn
from decopt.core.inputs import as_choice
from decopt.core.names import as_names, listing
from decopt.core.spelling import is_aside, words
from decopt.io.tables.cells import TITLE_HINT, Layout, looks_numeric, read_cells, reading
from decopt.io.tables.classes import read_numbers, read_table
from decopt.io.tables.margins import names_summary
from decopt.io.tables.numbers import as_numbers
from decopt.pac.columns import respelled
from decopt.pac.logs import Roles, find_roles, headed
from decopt.pac.problem import ContextualBandit

#: What a float would spoil: leading zeros, the digits of a long id, and a date with points.
_CODE = re.compile(r"0\d+|-?\d{16,}(\.0)?|\d\d?\. ?\d\d?\. ?\d{2,4}|\d{4}\.\d\d?\.\d\d?").fullmatch
_TRUTHS = {"true": True, "false": False}
#: Headings of the contexts' chances, which must add up, and of their sizes, which need not.
_SHARE = re.compile(
    r"^p$|%|\b(probs?|probabilit(y|ies)|(chance|share|proportion|fraction|percent|percentage)s?)\b"
).search
_SIZE = re.compile(r"^n$|\b((weight|count|size)s?|freq|frequenc(y|ies)|traffic)\b").search


def read_bandit(
    rewards: Path, policies: Path, layout: Layout, probability: str | None = None
) -> ContextualBandit:
    """Read mean rewards (contexts by actions) and policies (by contexts, of actions).

    Without a column of probabilities among the rewards, the contexts are equally likely.
    """
    headings = read_table(rewards, layout, "context", "action").columns or ()
    has_sizes = any(_SIZE(words(name)) for name in headings)  # Which are no summary here.
    form = dataclasses.replace(layout, header=True) if has_sizes else layout
    means = read_numbers(rewards, form, "context", "action").to_frame()
    table = read_table(policies, layout, "policy", "context")
    actions, names = table.to_frame(), [*map(str, means.columns)]
    contexts, cells = [*map(str, means.index)], set[str]()
    if table.columns is not None:
        actions.columns = respelled([*table.columns], contexts)
        aside = [name for name in actions if is_aside(name) and name not in contexts]
        actions = actions.drop(columns=aside)
    if not isinstance(table.body, np.ndarray):
        actions[:] = respelled(actions.to_numpy().ravel(), names).reshape(actions.shape)
        cells = set(actions.to_numpy().flat)
    with reading(rewards, "table"):
        chances = _take_chances(means, probability, cells)
    with reading(policies, "table"):
        names = [*map(str, means.columns)]
        # Cells are the actions' names. They are positions only if none of them could be a name.
        if all(map(str.isdecimal, cells)) and cells.isdisjoint(names):
            actions = actions.astype(int) if cells else actions
        elif not cells <= set(names):
            raise InputError(
                f"it has the cells {listing(sorted(cells - set(names)))}, but the actions in "
                f"{rewards} are {listing(sorted(names))}. Fill each cell with one of those."
            )
    problem = ContextualBandit(chances, means, actions)
    if chances is None and len(means) > 1:
        with reading(rewards, "table"):
            _refuse_unnamed_chances(problem)
    return problem


def _take_chances(means: Any, heading: str | None, played: set[str]) -> Any:
    """Remove the column of the contexts' probabilities, percentages or sizes, if there is one."""
    idle = [name for name in means if name not in played]
    found = [name for name in idle if _SHARE(words(name))]
    found = found or [name for name in idle if _SIZE(words(name))]
    if heading is not None:
        found = headed(heading, means) or [as_choice(heading, "--probability", [*map(str, means)])]
    if len(found) > 1:
        raise InputError(f"it has {listing(found)}. Give --probability with the contexts' chances.")
    if not found:
        return None
    column = means.pop(found[0]).to_numpy()
    total = column.sum()
    if column.min() < 0 or not total or (_SHARE(words(found[0])) and not _adds_up(column)):
        raise InputError(
            f'"{found[0]}" is read as the contexts\' chances, but its least is {column.min():g} '
            f"and its sum is {total:g}. Give numbers of at least 0 that add up to 1 or to 100."
        )
    return column / total


def _adds_up(column: Floats) -> bool:
    """Tell whether a column could be rounded probabilities or percentages."""
    return bool(np.isclose(column.sum(), [1, 100], rtol=0.011).any())


def _refuse_unnamed_chances(problem: ContextualBandit) -> None:
    """Catch a column of probabilities, percentages or counts under an unusual heading."""
    assert problem.policies is not None
    played = problem.rewards[:, np.unique(problem.policies)]
    for action in np.setdiff1d(np.arange(problem.shape[1]), problem.policies).tolist():
        column, name = problem.rewards[:, action], problem.action_names[action]
        counts = not (column % 1).any() and ((played % 1).any() or column.max() > played.max())
        if column.min() >= 0 and column.any() and (counts or _adds_up(column)):
            raise InputError(
                f'no policy plays "{name}", and it may hold the contexts\' chances. If so, give '
                f'--probability "{name}". If it is an action, delete it, as no policy needs it.'
            )


def read_log(path: str | PathLike[str], *, text: Iterable[str] = (), **layout: Any) -> Any:
    """Read a table with a header and a row for each sample, as a frame for ``from_log``.

    A column in which most cells are numbers must hold numbers and blanks only, unless it is headed
    as the context or the action. One of True and False holds booleans. Any other is text, as are
    codes that a number would spoil, such as 007. Rows of totals at the end are left out.

    Parameters
    ----------
    path
        Text separated by commas, semicolons or tabs, or a workbook.
    text
        Columns to keep as text whatever they hold, such as codes.
    **layout
        As for :func:`read_class`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "log.csv")
    ...     _ = path.write_text("context;action;reward\\nnew;call;$2,50\\n")
    ...     read_log(path, decimal=",").to_dict("records")
    [{'context': 'new', 'action': 'call', 'reward': 2.5}]
    """
    log = _Log(Path(path), Layout(**layout))
    with reading(Path(path), "table"):
        given = [text] if isinstance(text, str) else text
        kept = {name for each in given for name in headed(each, log.texts)}
        labels = {*headed("context", log.texts), *headed("action", log.texts)}
        frame = log.frame(kept, strict=log.texts.keys() - labels)
    for name in labels:
        typed = {cell.removesuffix(".0") for cell in log.texts[name]} - {""}
        if frame[name].nunique() < len(typed):
            frame[name] = log.column(name, as_text=True)  # The versions 1.1 and 1.10 differ.
    return frame


def read_samples(
    path: Path, layout: Layout, named: tuple[Any, ...], *, ordered: Iterable[str] | None
) -> tuple[Any, Roles]:
    """Read a log, and find the roles of its columns from those that were ``named``.

    The context's columns are labels as typed, but for the ``ordered`` ones; ``None`` is all.
    """
    log = _Log(path, layout)
    with reading(path, "table"):
        frame = log.frame(set(), strict=set())
        roles = find_roles(frame, *named)
        numbers: set[Any] = {roles.reward, roles.propensity} - {None}
        numbers.update(
            name for name in roles.context if ordered is None or words(name) in map(words, ordered)
        )
        for name in (roles.action, *roles.context):
            if name not in numbers and not all(map(str.isdecimal, log.texts[name])):
                frame[name] = log.column(name, as_text=True)
        for name in numbers:
            is_cut = words(name) in map(words, ordered or ())
            frame[name] = log.column(name, as_number=is_cut or name not in roles.context)
    return frame, roles


class _Log:
    """A log's cells by heading, which become numbers on demand."""

    def __init__(self, path: Path, layout: Layout) -> None:
        with reading(path, "table"):
            cells = read_cells(path, layout)
            header, *rows = cells.rows
            while len(rows) > 1 and _is_total(rows[-1], rows[:-1]):
                warn(f'Left out as a summary: "{next(filter(None, rows.pop()))}".')
            if not rows or layout.header is False:
                raise InputError("it needs a header, and then a row for each sample.")
            if "" in header[1:]:
                raise InputError(f"its header has an empty cell. Name each column. {TITLE_HINT}")
            if header in rows:
                raise InputError(
                    f"its header stands again as sample {rows.index(header) + 1}. Delete that row."
                )
            headings = as_names(header, len(header), "The header")
        self.texts = dict(zip(headings, zip(*rows, strict=True), strict=True))
        self._cells, self._layout = cells, layout

    def frame(self, kept: set[str], strict: set[str]) -> Any:
        """Read each column. One that is not ``strict`` is text if its numbers cannot be read."""
        import pandas as pd

        columns = {}
        for name in self.texts:
            try:
                columns[name] = self.column(
                    name, as_text=name in kept, as_number=words(name) == "reward"
                )
            except InputError:
                if name in strict:
                    raise
                columns[name] = self.column(name, as_text=True)
        return pd.DataFrame(columns)

    def column(self, name: str, *, as_text: bool = False, as_number: bool = False) -> Any:
        """Read booleans if all cells are, numbers if most are, and else text."""
        column = self.texts[name]
        counts = Counter(filter(None, column))
        distinct = list(counts)
        truths = _TRUTHS | ({"yes": True, "no": False} if as_number else {})
        if not as_text and all(cell.lower() in truths for cell in distinct):
            return [truths.get(cell.lower()) for cell in column]
        figures = sum(counts[cell] for cell in filter(looks_numeric, distinct))
        if as_text or not (
            as_number or (2 * figures > counts.total() and not any(map(_CODE, distinct)))
        ):
            return [cell or None for cell in column]

        def place(at: int, _: int) -> str:
            return f'sample {column.index(distinct[at]) + 1}, "{name}"'

        cells = self._cells._replace(rows=[[cell] for cell in distinct])
        values = dict(zip(distinct, as_numbers(cells, self._layout, place)[:, 0], strict=True))
        numbers = np.array([values.get(cell, np.nan) for cell in column])
        whole = not (numbers % 1).any() and np.abs(numbers).max() < 2**53
        return numbers.astype(np.int64) if whole else numbers


def _is_total(row: list[str], above: list[list[str]]) -> bool:
    """Tell a row of totals, which has no other label, from a sample with such a name."""
    texts = [cell for cell in row if cell and not looks_numeric(cell)]
    if not texts or not all(map(names_summary, texts)) or texts[0] != next(filter(None, row)):
        return False
    return all(other[row.index(texts[0])] != texts[0] for other in above)
