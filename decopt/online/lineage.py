"""Which outcomes two copies of an agent share, so that ``merge`` counts each once.

Whenever an agent is copied, saved, forked or merged, its new outcomes are closed into a stretch
with a name of its own. A stretch never changes, so to merge is to add those that one lacks.
"""

import secrets
import time
from typing import Any

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.online.seen import Seen
from decopt.online.state import State

#: The most stretches that are remembered.
MAX_STRETCHES = 2048


class Lineage:
    """The latest stretches. Each is its rounds, then (decision, pulls, total, scatter) rows."""

    def __init__(self, seen: Seen, played: int) -> None:
        #: A name begins with the time, so that the oldest sort first.
        self._stretches: dict[str, list[float]] = {}
        #: The newest name that was forgotten.
        self._horizon = ""
        self._played, self._closed = played, _sums(seen)

    def close(self, seen: Seen, played: int) -> None:
        """Make a stretch of what has happened since the last."""
        stretch, now = [float(played - self._played)], _sums(seen)
        for decision, (pulls, total, scatter) in now.items():
            earlier, paid, spread = self._closed.get(decision, (0.0, 0.0, 0.0))
            if added := pulls - earlier:
                shift = (total - paid) / added - paid / earlier if earlier else 0.0
                own = max(scatter - spread - shift * shift * earlier * added / pulls, 0.0)
                stretch += [decision, added, total - paid, own * (added > 1)]
        if any(stretch):
            self.extend({f"{time.time_ns():016x}{secrets.token_hex(6)}": stretch}, seen, played)

    def extend(self, stretches: dict[str, list[float]], seen: Seen, played: int) -> None:
        """Note stretches that the agent has learned from, with which it has come to ``seen``."""
        self._played, self._closed = played, _sums(seen)
        self._stretches |= stretches
        for name in sorted(self._stretches)[:-MAX_STRETCHES]:
            self._horizon = max(self._horizon, name)
            del self._stretches[name]

    def lacking(self, other: "Lineage", size: int) -> tuple[dict[str, list[float]], int, Floats]:
        """Return the other's stretches that are not here, with their rounds and their sums."""
        horizon = max(self._horizon, other._horizon)
        ours, theirs = self._start(horizon, size), other._start(horizon, size)
        largest = max(
            (abs(sums[1]) for it in (self, other) for sums in it._closed.values()), default=0
        )
        if (ours[0] != theirs[0]).any() or not np.allclose(ours[1], theirs[1], 0, 1e-9 * largest):
            raise InputError(
                "It is not known which outcomes the two agents share, as they parted over "
                f"{MAX_STRETCHES:,} saves or merges ago, or began from different files of an "
                "earlier release. Give the other's own outcomes to fit() or fit_totals()."
            )
        stretches = other._since(horizon).items()
        new = {name: stretch for name, stretch in stretches if name not in self._stretches}
        return new, int(sum(stretch[0] for stretch in new.values())), _pooled(new, size)

    def state(self) -> dict[str, Any]:
        """Return the stretches, as ``Stateful.state`` does."""
        arrays = {name: " ".join(map(repr, stretch)) for name, stretch in self._stretches.items()}
        return {"horizon": self._horizon, "stretches": arrays}

    def restore(self, state: State, size: int) -> None:
        """Take back what :meth:`state` returned."""
        self._horizon, stored = state.value("horizon", str), state.value("stretches", dict)
        self._stretches = {name: [*map(float, text.split())] for name, text in stored.items()}
        if not (self._start("", size)[0] >= 0).all():
            raise InputError("The lineage counts outcomes that the agent does not have.")

    def _since(self, horizon: str) -> dict[str, list[float]]:
        return {name: stretch for name, stretch in self._stretches.items() if name > horizon}

    def _start(self, horizon: str, size: int) -> Floats:
        """Return the pulls and the totals that no later stretch accounts for."""
        start = -_pooled(self._since(horizon), size)[:2]
        for decision, sums in self._closed.items():
            start[:, decision] += sums[:2]
        return start


def _sums(seen: Seen) -> dict[int, tuple[float, float, float]]:
    tally = seen.tally.sums
    return {
        decision: (pulls, total, tally[decision][2] if decision in tally else 0.0)
        for decision, (pulls, total) in list(seen.sums.items())
    }


def _pooled(stretches: dict[str, list[float]], size: int) -> Floats:
    rows = np.reshape([it for stretch in stretches.values() for it in stretch[1:]], (-1, 4))
    places, (_, pulls, totals, scatter) = rows[:, 0].astype(int), rows.T
    counts, sums = np.bincount(places, pulls, size), np.bincount(places, totals, size)
    apart = totals / pulls - sums[places] / counts[places]
    return np.array([counts, sums, np.bincount(places, scatter + pulls * apart**2, size)], float)
