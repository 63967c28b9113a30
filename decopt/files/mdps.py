"""An MDP in a file: a table of transitions, or arrays."""

from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile, is_zipfile

import numpy as np

from decopt.errors import InputError, warn
from decopt.files import workbooks
from decopt.files.cells import TITLE_HINT, Cells, Layout, read_cells, reading
from decopt.files.numbers import as_numbers
from decopt.inputs import MAX_CELLS, SUM_TOLERANCE, as_choice, check_size
from decopt.models.mdp.tabular import TabularMDP
from decopt.names import listing

_NEEDED = ("transitions", "rewards", "initial")
_HEADINGS = ("state", "action", "next state", "probability", "reward")

#: For each state and action, its (probability, next state, reward, whether the episode ends).
_Moves = dict[tuple[str, str], list[tuple[float, int, float, bool]]]


def read_mdp(path: Path, horizon: int | None, start: str | None, layout: Layout) -> TabularMDP:
    """Read an .npz file of arrays, or any other file as a table with a row for each transition."""
    suffix = path.suffix.lower()
    if suffix in workbooks.SUFFIXES or not (suffix in (".npz", ".npy") or is_zipfile(path)):
        with reading(path, "table"):
            return _from_table(read_cells(path, layout), horizon, start, layout)
    if start is not None:
        raise InputError(f'--start is "{start}", but "{path}" has its own initial. Leave it out.')
    return _from_arrays(path, horizon)


def _from_table(cells: Cells, horizon: int | None, start: str | None, layout: Layout) -> TabularMDP:
    """Build the MDP. A state with no rows of its own ends the episode."""
    rows = _in_order(cells.rows, layout)
    if horizon is None:
        raise InputError("a table does not say how many steps an episode has. Give --horizon.")

    chances, rewards = (_numbers(cells._replace(rows=rows), column, layout) for column in (3, 4))
    left = dict.fromkeys(row[0] for row in rows)
    states = {name: at for at, name in enumerate(left | dict.fromkeys(row[2] for row in rows))}
    actions = list(dict.fromkeys(row[1] for row in rows))
    check_size((len(states), len(actions), len(states)), "The transitions", MAX_CELLS // 10)
    moves: _Moves = {}
    for (state, action, target, *_), chance, reward in zip(rows, chances, rewards, strict=True):
        if not 0 <= chance <= 1:
            raise InputError(
                f'"{state}, {action}, {target}" has probability {chance:g}, not in [0, 1].'
            )
        move = (chance, states[target], reward, target not in left)
        moves.setdefault((state, action), []).append(move)
    _check_sums(moves, list(left), actions)
    if ends := list(states)[len(left) :]:
        warn(f"No row starts from {listing(ends)}, so an episode is taken to end there.")
    if start is None:
        warn(f'Episodes are taken to start in "{rows[0][0]}", the first state. Or give --start.')
    first = states[as_choice(start or rows[0][0], "--start", list(left))]
    table = [
        [moves.get((state, action), [(1.0, at, 0.0, True)]) for action in actions]
        for state, at in states.items()
    ]
    initial = np.arange(len(states)) == first
    mdp = TabularMDP.from_gymnasium(SimpleNamespace(P=table), horizon, initial=initial)
    mdp.state_names, mdp.action_names = tuple(states), tuple(actions)
    return mdp


def _in_order(cells: list[list[str]], layout: Layout) -> list[list[str]]:
    """Return the five cells of each transition: by their headings, or as the layout lists them."""
    header = [" ".join(cell.lower().replace("_", " ").split()) for cell in cells[0]]
    if len(header) == len(_HEADINGS) and (layout.columns is not None or layout.header is False):
        rows = cells[layout.header is not False :]
    elif all(header.count(heading) == 1 for heading in _HEADINGS):
        if others := [heading for heading in header if heading not in _HEADINGS]:
            warn(f"The columns {listing(others)} are not read.")
        rows = [[row[header.index(heading)] for heading in _HEADINGS] for row in cells[1:]]
    else:
        raise InputError(
            f"its header has {listing(cells[0])}, but a table of transitions has "
            f"{listing(_HEADINGS)}. Give --columns with your headings for those, in that order. "
            + TITLE_HINT
        )
    if not rows:
        raise InputError("it has a header alone. Give a row for each transition.")
    for at, row in enumerate(rows):
        if "" in row[:3]:
            raise InputError(f"transition {at + 1} has no {_HEADINGS[row.index('')]}. Fill it in.")
    return rows


def _numbers(cells: Cells, column: int, layout: Layout) -> list[float]:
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
        if sum(member.file_size for member in members.infolist()) > 8 * MAX_CELLS:
            raise InputError(f"it unpacks to over {8 * MAX_CELLS // 10**9} GB. Use a smaller MDP.")
        if horizon is None and "horizon" in archive:
            horizon = archive["horizon"].item()
        names = {key: archive[key] for key in ("state_names", "action_names") if key in archive}
        return TabularMDP(*(archive[name] for name in _NEEDED), horizon=horizon, **names)
