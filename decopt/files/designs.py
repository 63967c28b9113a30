"""The tables of experimental design: a contextual bandit, and a log."""

import re
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from decopt.errors import InputError, warn
from decopt.files.cells import TITLE_HINT, Cells, Layout, read_cells, reading
from decopt.files.numbers import as_numbers
from decopt.files.tables import Table, read_numbers, read_table
from decopt.inputs import as_choice
from decopt.names import as_names, listing
from decopt.pac.labelled import names_chances
from decopt.pac.problem import ContextualBandit

#: What looks like a number under some convention, so that a wrong convention gets a message.
_NUMERIC = re.compile(r"\W{0,3}\d[\d\s.,']*([eE][-+]?\d+)?\W{0,2}").fullmatch


def read_bandit(
    rewards: Path, policies: Path, layout: Layout, probability: str | None = None
) -> ContextualBandit:
    """Read mean rewards (contexts by actions) and policies (by contexts, of actions).

    Without a column of probabilities among the rewards, the contexts are equally likely.
    """
    means = _frame(read_numbers(rewards, layout, "context", "action"))
    table = read_table(policies, layout, "policy", "context")
    actions = _frame(table)
    if isinstance(table.body, np.ndarray):  # Whole numbers may have been saved as floats.
        actions = actions.map(lambda cell: str(cell).removesuffix(".0"))
    found = [*filter(names_chances, means.columns)]
    if probability is not None:
        found = [as_choice(probability, "--probability", [*map(str, means.columns)])]
    if len(found) > 1:
        raise InputError(f"{rewards}: it has {listing(found)}. Give --probability with one.")
    column = next(iter(found), None)
    chances = None if column is None else means.pop(column).to_numpy()
    with reading(policies, "table"):
        cells, names = set(map(str, np.unique(actions))), set(map(str, means.columns))
        # Cells are the actions' names. They are positions only if none of them could be a name.
        if all(map(str.isdecimal, cells)) and not cells & names:
            actions = actions.astype(int)
        elif not cells <= names:
            raise InputError(
                f"it has the cells {listing(sorted(cells - names))}, but the actions in "
                f"{rewards} are {listing(sorted(names))}. Fill each cell with one of those."
            )
    problem = ContextualBandit(chances, means, actions)
    if chances is None and len(means) > 1:
        _warn_of_chances(problem)
    return problem


def _warn_of_chances(problem: ContextualBandit) -> None:
    """Catch a column of probabilities, percentages or counts under another name."""
    assert problem.policies is not None
    for action in np.setdiff1d(np.arange(problem.shape[1]), problem.policies).tolist():
        column, name = problem.rewards[:, action], problem.action_names[action]
        whole = np.isclose(column.sum(), [1, 100], rtol=0.02).any() or not (column % 1).any()
        if column.min() >= 0 and column.any() and whole:
            warn(
                f'"{name}" is read as an action, though no policy plays it. If it holds the '
                f'contexts\' chances, give --probability "{name}".'
            )


def read_log(path: str | PathLike[str], *, text: Iterable[str] = (), **layout: Any) -> Any:
    """Read a table with a header and a row for each sample.

    A column in which most cells are numbers must hold numbers only. One of True and False holds
    booleans. Any other is text.

    Parameters
    ----------
    path
        Text separated by commas, semicolons or tabs, or a workbook.
    text
        Columns to keep as text whatever they hold, such as codes.
    **layout
        As for :func:`read_class`.

    Returns
    -------
    pandas.DataFrame
        For :meth:`decopt.pac.ContextualBandit.from_log`.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "log.csv")
    ...     _ = path.write_text("context;action;reward\\nnew;call;$2,50\\n")
    ...     read_log(path, decimal=",").to_dict("records")
    [{'context': 'new', 'action': 'call', 'reward': 2.5}]
    """
    kept = {text} if isinstance(text, str) else set(text)
    return read_columns(Path(path), Layout(**layout), kept.__contains__)


def read_columns(path: Path, layout: Layout, is_text: Callable[[str], bool]) -> Any:
    """Read a log, and leave as they are the columns whose headings ``is_text`` picks."""
    import pandas as pd

    with reading(path, "table"):
        cells = read_cells(path, layout)
        header, *rows = cells.rows
        if not rows or layout.header is False:
            raise InputError("it needs a header, and then a row for each sample.")
        if "" in header[1:]:
            raise InputError(f"its header has an empty cell. Name each column. {TITLE_HINT}")
        columns = {}
        for name, column in zip(
            as_names(header, len(header), "The header"), zip(*rows, strict=True), strict=True
        ):
            if is_text(name):
                columns[name] = [cell or None for cell in column]
            else:
                columns[name] = _column(column, name, cells, layout)
    return pd.DataFrame(columns)


def _column(column: Sequence[str], name: str, cells: Cells, layout: Layout) -> Any:
    """Read numbers if most cells are, booleans if all are, and else text."""
    if 2 * sum(map(bool, map(_NUMERIC, column))) <= len(column):
        if all(cell.lower() in ("true", "false") for cell in column):
            return [cell.lower() == "true" for cell in column]
        return [cell or None for cell in column]
    cells = cells._replace(rows=[[cell] for cell in column])
    numbers = as_numbers(cells, layout, lambda row, _: f'sample {row + 1}, "{name}"')[:, 0]
    whole = not (numbers % 1).any() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if whole else numbers


def _frame(table: Table) -> Any:
    import pandas as pd

    return pd.DataFrame(table.body, index=table.rows, columns=table.columns)
