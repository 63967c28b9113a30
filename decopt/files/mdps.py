"""An MDP in an .npz file."""

from pathlib import Path

import numpy as np

from decopt.errors import InputError
from decopt.files.cells import reading
from decopt.inputs import MAX_CELLS
from decopt.models.mdp.tabular import TabularMDP
from decopt.names import listing

_NEEDED = ("transitions", "rewards", "initial")


def read_mdp(path: Path, horizon: int | None) -> TabularMDP:
    """Read the arrays that ``TabularMDP`` takes, stored under its arguments' names.

    A ``horizon`` given here replaces one in the file.
    """
    with reading(path, ".npz file"), np.load(path, allow_pickle=False) as archive:
        if missing := [name for name in _NEEDED if name not in archive]:
            raise InputError(
                f"it holds {listing(archive.files) or 'nothing'}, but no {listing(missing)}. Save "
                "it as numpy.savez(path, transitions=..., rewards=..., initial=...)."
            )
        if sum(member.file_size for member in archive.zip.infolist()) > 8 * MAX_CELLS:
            raise InputError(f"it unpacks to over {8 * MAX_CELLS // 10**9} GB. Use a smaller MDP.")
        if horizon is None and "horizon" in archive:
            horizon = archive["horizon"].item()
        names = {key: archive[key] for key in ("state_names", "action_names") if key in archive}
        return TabularMDP(*(archive[name] for name in _NEEDED), horizon=horizon, **names)
