"""A user's own noise in a file: the values of its formulas at the means that a claim uses.

A table of a divergence has rows ``(first mean, second mean, value)``, and the table of
probabilities has rows ``(mean, chance of 0, chance of 1, ...)``. Rows are sorted, and distinct.
"""

from functools import partial
from typing import Any

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_distributions, check_size, refuse_where
from decopt.noise.base import Noise
from decopt.store.fields import Fields

#: The most rows in a table.
MAX_ROWS = 3 * 10**6
#: The range of each divergence. An infinite KL is saved as the second end.
_MOST = {"hellinger": 2.0, "kl": MAX_MAGNITUDE}


def divergence_rows(noise: Noise, name: str, first: Floats, second: Floats) -> Floats:
    """Tabulate ``"hellinger"`` or ``"kl"`` over two arrays of means that broadcast."""
    check_size(np.broadcast_shapes(first.shape, second.shape), "The noise's table", MAX_ROWS)
    if (formula := noise.hellinger if name == "hellinger" else noise.kl) is None:
        raise noise.refusal(name)
    pairs = np.unique(first + 1j * second)
    with np.errstate(all="ignore"):
        values = np.ravel(formula(pairs.real[None], pairs.imag[None]))
    return np.column_stack([pairs.real, pairs.imag, np.clip(values, 0.0, _MOST[name])])


def probability_rows(noise: Noise, means: Floats) -> Floats:
    """Tabulate the chance of each outcome at some means."""
    if noise.probabilities is None:
        raise noise.refusal("probabilities")
    distinct = np.unique(means)
    return np.column_stack([distinct, noise.probabilities(distinct[None])[0]])


class SavedNoise(Noise):
    """The noise of a loaded class, which knows those values and no others."""

    def __init__(self, name: str, tables: Fields) -> None:
        self.kind, self.tables = name, dict[str, Floats]()
        for divergence in filter(tables.has, _MOST):
            rows = self.tables[divergence] = tables.numbers(divergence, None, 3)
            values, most = rows[:, 2], _MOST[divergence]
            refuse_where((values < 0) | (values > most), values, divergence, "it is out of range.")
            values = np.where(values < MAX_MAGNITUDE, values, np.inf)
            keys = _sorted(rows[:, 0] + 1j * rows[:, 1], divergence)
            setattr(self, divergence, partial(self._look_up, keys, values))
        if tables.has("probabilities"):
            rows = self.tables["probabilities"] = tables.numbers("probabilities", None, None)
            as_distributions(rows[:, 1:], "probabilities", ("means", "outcomes"))
            keys = _sorted(rows[:, 0], "probabilities")
            self.probabilities = partial(self._look_up, keys, rows[:, 1:])

    def __repr__(self) -> str:
        return f"{self.kind}, as saved"

    def _look_up(self, keys: Any, values: Floats, first: Floats, second: Any = 0.0) -> Floats:
        wanted = first + 1j * second
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        if (keys[places] != wanted).any():
            raise InputError(
                f"The file holds the noise {self.kind} only at the means that its claim uses. "
                "Build the class again with that noise."
            )
        found: Floats = values[places]
        return found


def _sorted(keys: Any, name: str) -> Any:
    if not np.array_equal(keys, np.unique(keys)):
        raise InputError(f"The rows of {name} are not sorted, or not distinct; give them so.")
    return keys
