"""An MDP in a file: a table of transitions, or arrays."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile, is_zipfile

import numpy as np

from decopt.classes.mdp.inputs import ENDED
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_CELLS, SUM_TOLERANCE, as_choice, check_size
from decopt.core.names import listing
from decopt.core.spelling import is_aside
from decopt.io.tables.cells import TITLE_HINT, WORKBOOKS, Layout, TextCells, read_cells, reading
from decopt.io.tables.numbers import as_numbers

_NEEDED = ("transitions", "rewards", "initial")
_OPTIONAL = ("horizon", "noise", "state_names", "action_names")
_HEADINGS = ("state", "action", "next state", "probability", "reward")
#: What each heading stands for, once its case, spaces and dashes are dropped.
_MEANINGS = {
    **{heading.replace(" ", ""): heading for heading in _HEADINGS},
    "prob": "probability",
    **dict.fromkeys(("done", "isdone", "terminal", "isterminal", "terminated"), "done"),
    **dict.fromkeys(("index", "id", "row"), "note"),
}
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", ""), False),
}

#: For each state and action, its (probability, next state, reward, whether the episode ends).
_Moves = dict[tuple[str, str], list[tuple[float, int, float, bool]]]


def read_mdp(
    path: Path, horizon: int | None, start: str | None, layout: Layout, terminal: Sequence[str] = ()
) -> TabularMDP:
    """Read an .npz file of arrays, or any other file as a table with a row for each transition."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS or not (suffix in (".npz", ".npy") or is_zipfile(path)):
        with reading(path, "table"):
            return _from_table(read_cells(path, layout), horizon, start, terminal, layout)
    if start is not None or terminal:
        raise InputError(f'--start and --terminal are for tables, not "{path}". Leave them out.')
    return _from_arrays(path, horizon)


def _from_table(
    cells: TextCells,
    horizon: int | None,
    start: str | None,
    terminal: Sequence[str],
    layout: Layout,
) -> TabularMDP:
    rows = _in_order(cells.rows, layout)
    if horizon is None:
        raise InputError("a table does not say how many steps an episode has. Give --horizon.")

    chances, rewards = (_numbers(cells._replace(rows=rows), column, layout) for column in (3, 4))
    left = dict.fromkeys(row[0] for row in rows)
    names = list(left | dict.fromkeys(row[2] for row in rows if row[2]))
    states = {name: at for at, name in enumerate(names)}
    actions = list(dict.fromkeys(row[1] for row in rows))
    check_size((len(states), len(actions), len(states)), "The transitions", MAX_CELLS // 10)
    ends = {as_choice(name, "--terminal", names) for name in terminal}
    moves: _Moves = {}
    for row, chance, reward in zip(rows, chances, rewards, strict=True):
        state, action, target, _, _, done = row
        where = f'"{state}, {action}, {target}"'
        if not 0 <= chance <= 1:
            raise InputError(f"{where} has probability {chance:g}, not in [0, 1].")
        if done.lower() not in _FLAGS:
            raise InputError(f'{where} has "{done}" for done. Give true or false, or 1 or 0.')
        ended = _FLAGS[done.lower()] or target in ends
        if not ended and not target:
            raise InputError(f"{where} has no next state. Fill it in, or mark the row as done.")
        if not ended and target not in left:
            raise InputError(
                f'{where} leads to "{target}", but rows start only from {listing(list(left))}. '
                f'Correct the name or, if an episode ends there, give --terminal "{target}".'
            )
        move = (chance, states[target or state], reward, ended)
        moves.setdefault((state, action), []).append(move)
    live = [state for state in left if state not in ends]
    _check_sums(moves, live, actions)
    if start is None and len(live) != 1:
        raise InputError(
            "a table does not say where an episode starts. Give --start with one of "
            f"{listing(live)}."
        )
    first = states[as_choice(live[0] if start is None else start, "--start", live)]
    table = [
        [
            [(1.0, at, 0.0, True)] if state in ends or state not in left else moves[state, action]
            for action in actions
        ]
        for state, at in states.items()
    ]
    initial = np.arange(len(states)) == first
    mdp = TabularMDP.from_gymnasium(SimpleNamespace(P=table), horizon, initial=initial)
    added = ENDED
    while added in states:
        added += "'"
    mdp.state_names, mdp.action_names = (*names, added)[: mdp.shape[1]], tuple(actions)
    return mdp


def _in_order(cells: list[list[str]], layout: Layout) -> list[list[str]]:
    """Return each transition's five cells and its flag: by heading, or as the layout lists them."""
    header = [_MEANINGS.get(re.sub(r"[\s_.-]", "", cell.lower())) for cell in cells[0]]
    wanted = [*_HEADINGS, "done"]
    if len(header) in (5, 6) and (layout.columns is not None or layout.header is False):
        rows = cells[layout.header is not False :]
    elif all(header.count(heading) == 1 for heading in _HEADINGS) and header.count("done") < 2:
        unknown = (cell for cell, known in zip(cells[0], header, strict=True) if not known)
        if others := [cell for cell in unknown if not is_aside(cell)]:
            raise InputError(
                f"it also has {listing(others)}, which may change the MDP but cannot be read. Head "
                'a column of endings "done", or give --columns with the headings to read.'
            )
        order = [header.index(heading) for heading in wanted if heading in header]
        rows = [[row[at] for at in order] for row in cells[1:]]
    else:
        raise InputError(
            f"its header has {listing(cells[0])}, but a table of transitions has "
            f'{listing(_HEADINGS)}, and perhaps "done". Give --columns with your headings for '
            f"those, in that order. {TITLE_HINT}"
        )
    if not rows:
        raise InputError("it has a header alone. Give a row for each transition.")
    for at, row in enumerate(rows):
        if "" in row[:2]:
            raise InputError(
                f"transition {at + 1} has no {_HEADINGS[row.index('')]}: it is {listing(row)}. "
                "Fill it in, or delete the row if it is no transition."
            )
    return [[*row, ""][: len(wanted)] for row in rows]


def _numbers(cells: TextCells, column: int, layout: Layout) -> list[float]:
    """Read one column, which may be in percentages or a currency when the other is not."""

    def place(row: int, _: int) -> str:
        return f'transition {row + 1} ({", ".join(cells.rows[row][:3])}), "{_HEADINGS[column]}"'

    alone = cells._replace(rows=[[row[column]] for row in cells.rows])
    return [row[0] for row in as_numbers(alone, layout, place).tolist()]


def _check_sums(moves: _Moves, states: list[str], actions: list[str]) -> None:
    for state in states:
        for action in actions:
            total = sum(move[0] for move in moves.get((state, action), []))
            if abs(total - 1) > SUM_TOLERANCE:
                raise InputError(
                    f'the probabilities of action "{action}" in state "{state}" sum to '
                    f"{total:.9g}. Give every action, in each state that has rows, a sum of 1."
                )


def _from_arrays(path: Path, horizon: int | None) -> TabularMDP:
    """Read the arrays that ``TabularMDP`` takes, stored under its arguments' names.

    A ``horizon`` given here replaces one in the file.
    """
    with reading(path, ".npz file"), ZipFile(path) as members, np.load(path) as archive:
        if missing := [name for name in _NEEDED if name not in archive]:
            raise InputError(
                f"it holds {listing(archive.files) or 'nothing'}, but no {listing(missing)}. Save "
                "it as numpy.savez(path, transitions=..., rewards=..., initial=...)."
            )
        if others := [name for name in archive.files if name not in _NEEDED + _OPTIONAL]:
            raise InputError(
                f"it holds {listing(others)}, which may change the MDP but cannot be read. Save "
                f"only {listing(_NEEDED + _OPTIONAL)}."
            )
        if sum(member.file_size for member in members.infolist()) > 8 * MAX_CELLS:
            raise InputError(f"it unpacks to over {8 * MAX_CELLS // 10**9} GB. Use a smaller MDP.")
        if horizon is None and "horizon" in archive:
            horizon = archive["horizon"].item()
        names = {key: archive[key] for key in ("state_names", "action_names") if key in archive}
        noise = str(archive["noise"]) if "noise" in archive else "auto"
        tables = (archive[name] for name in _NEEDED)
        return TabularMDP(*tables, horizon=horizon, noise=noise, **names)
