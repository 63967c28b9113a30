"""A running test of whether any model of a class fits the outcomes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.online.estimators.least_squares import Posterior
from decopt.online.fit.evidence import Errors, Evidence, Frequencies, Nearest, excess_scatter
from decopt.online.fit.unrelated import unrelated_means
from decopt.online.state import State
from decopt.online.totals import Repeated

#: The chance that a right class is ever refuted, where the noise or its scale is known.
FALSE_ALARM = 1e-3
#: The evidence that refutes. The means take most of that chance, as they decide the regret. The
#: scatter and the contexts take a tenth each.
LIMIT, SIDE_LIMIT = -math.log(0.8 * FALSE_ALARM), -math.log(0.1 * FALSE_ALARM)
#: The outcomes before the noise's scale is guessed, and before a decision counts as tested.
FEW = 30
#: The test is run each time that the outcomes have grown by this factor.
_GROWTH = 1.125


class Tally:
    """Each cell's count, average and summed squares around it, or its count of each symbol.

    A key is ``cell * symbols + symbol``, with one symbol where the outcomes are numbers.
    """

    def __init__(self, symbols: int = 1) -> None:
        self.symbols = symbols
        self.sums: dict[int, list[float]] = {}
        self.low, self.high = math.inf, -math.inf

    def add(self, key: int, value: float = 1.0, count: float = 1.0) -> None:
        """Count one outcome, ``count`` times."""
        if (sums := self.sums.get(key)) is None:
            sums = self.sums[int(key)] = [0.0, value, 0.0]
        sums[0] += count
        error = value - sums[1]
        sums[1] += count * error / sums[0]
        sums[2] += count * error * (value - sums[1])
        if not self.low <= value <= self.high:
            self.low, self.high = min(self.low, value), max(self.high, value)

    def table(self) -> tuple[Ints, Floats]:
        """Return the cells that were seen, and their (3, cells, symbols) sums."""
        cells = sorted({key // self.symbols for key in self.sums})
        rows = {cell: row for row, cell in enumerate(cells)}
        table = np.zeros((3, len(cells), self.symbols))
        for key, sums in self.sums.items():
            table[:, rows[key // self.symbols], key % self.symbols] = sums
        return np.array(cells, dtype=np.int64), table

    def state(self) -> dict[str, Any]:
        """Return the sums, as ``Stateful.state`` does."""
        keys, sums = np.array([*self.sums], dtype=np.int64), np.ravel([*self.sums.values()])
        return {"keys": keys, "sums": sums, "low": self.low, "high": self.high}

    def restore(self, state: State, cells: int) -> None:
        """Take back what :meth:`state` returned."""
        keys = state.array("keys", like=np.zeros(len(state.value("keys", np.ndarray)), np.int64))
        sums = state.array("sums", like=np.zeros(3 * len(keys))).reshape(-1, 3)
        if not ((keys >= 0) & (keys < cells * self.symbols) & (sums[:, 0] >= 1)).all():
            raise InputError("The state counts outcomes that the class does not have.")
        self.sums = dict(zip(keys.tolist(), sums.tolist(), strict=True))
        self.low, self.high = state.number("low"), state.number("high")


class Misfit(ABC):
    """Tallies the outcomes by cell. A subclass reads them, and finds its class's nearest model.

    ``sigma`` is the noise's sub-Gaussian scale, if that is known. ``cells`` counts the cells.
    """

    #: Whether the tally is just each decision's rewards, and whether the agent fills it in.
    by_decision = shared = False
    #: Whether the tally can stand in for the class: each cell shows a reward, with a fixed mean.
    hands_over = True

    def __init__(self, cells: int, sigma: Any, symbols: int = 1) -> None:
        self.cells, self.sigma, self.tally = cells, sigma, Tally(symbols)
        #: Why the class is refuted, if it is.
        self.reason: str | None = None
        #: The rounds so far, and those at which the next test is due.
        self.rounds, self.due = 0, 1
        #: Whether the verdict rests on a guess of the noise's scale, which later outcomes may undo.
        self._guessed = False
        #: The outcomes' range. When it grows, such a verdict is looked at again.
        self._span = 0.0

    def take(self, rounds: Iterable[tuple[Any, Any, Any]]) -> str | None:
        """Count some decisions, outcomes and contexts, run the test if due, and return ``reason``.

        Nothing else runs it, so to ask for the verdict does not change how an agent plays.
        """
        for decision, outcome, context in rounds:
            self.rounds += 1
            try:
                if not self.shared:
                    self._count(decision, outcome, context)
            except InputError as error:
                self.refute(f"No model gives one of them: {error}")
        span, self._span = self._span, self.tally.high - self.tally.low
        if self.rounds >= self.due or (self.reason and self._span > span):
            self._look()
        return self.reason

    def refute(self, reason: str) -> None:
        """Give the verdict for good, unless it has been given."""
        if self.reason is None or self._guessed:
            self.reason, self._guessed = reason, False

    def unrelated(self, context: Any) -> Posterior | None:
        """Estimate a round's mean rewards with no class, if the tally has what that takes."""
        if context is not None:
            return None
        return Posterior(*self._cell_means())

    def take_again(self, rows: list[Repeated]) -> None:
        """Count many more of some outcomes, each of which is about to be taken once."""
        tally = self.tally
        for decision, outcome, count in rows:
            self.rounds, self.tally = self.rounds + count, Tally(tally.symbols)
            with suppress(InputError):
                self._count(decision, outcome, None)
            for key, (_, value, _) in () if self.shared else self.tally.sums.items():
                tally.add(key, value, count)
        self.tally, self.due = tally, 0

    def untested(self) -> tuple[str, ...]:
        """Name the decisions that have too few outcomes for the test to say much of them."""
        cells, table = self.tally.table()
        tested = set(cells[table[0].sum(axis=1) >= FEW].tolist())
        return tuple(self._name(cell) for cell in range(self.cells) if cell not in tested)

    def state(self) -> dict[str, Any]:
        """Return the sums and the verdict, as ``Stateful.state`` does."""
        verdict = {"reason": self.reason, "guessed": self._guessed}
        return {"tally": self.tally.state(), "rounds": self.rounds, "due": self.due} | verdict

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        self.tally.restore(state.part("tally"), self.cells)
        self.rounds, self.due = state.count("rounds"), state.count("due")
        self._span = self.tally.high - self.tally.low
        self.reason, self._guessed = state.value("reason", (str, type(None))), state.flag("guessed")

    def migrate(self, state: State) -> None:
        """Take the sums that version 1 of the file kept, around an origin, in another place."""
        origin, table = state.number("origin"), state.value("sums", np.ndarray).tolist()
        if self.tally.symbols == 1 and len(table) == self.cells:
            for cell, (count, total, squares) in enumerate(table):
                if count:
                    scatter = max(squares - total * total / count, 0.0)
                    self.tally.sums[cell] = [count, origin + total / count, scatter]
                    self.rounds += int(count)
            self.tally.low, self.tally.high = (origin + state.number(it) for it in ("low", "high"))
            self._look()
        elif state.number("next") == math.inf:
            self.reason = "That was found before the agent was saved."

    @abstractmethod
    def _count(self, decision: Any, outcome: Any, context: Any) -> None:
        """Enter a round in the tally, or raise if no model could give it."""

    @abstractmethod
    def _nearest(self, seen: Any, cells: Ints, limit: float) -> Nearest:
        """Find the model that fits best. Any whose evidence is within ``limit`` will do."""

    @abstractmethod
    def _name(self, cell: int) -> str:
        """Say what a cell is."""

    def _look(self) -> None:
        self.due = int(_GROWTH * self.rounds) + 1
        if self.reason is None or self._guessed:
            with np.errstate(all="ignore"):
                self.reason = self._verdict(LIMIT if self.reason is None else 0.0)

    def _rewards(self, cells: Ints, table: Floats) -> tuple[Floats, float]:
        """Turn the tally's table into the (3, cells) sums of the rewards, and give their range."""
        return table[..., 0], self.tally.high - self.tally.low

    def _cell_means(self) -> tuple[Floats, Floats]:
        cells, table = self.tally.table()
        sums = np.zeros((3, self.cells))
        sums[:, cells], span = self._rewards(cells, table)
        return unrelated_means(sums, span)

    def _evidence(self, cells: Ints, table: Floats) -> Evidence | None:
        """Weigh the tally's table, unless nothing is known yet of the noise's scale."""
        sigma = self._scale(cells, table)
        return None if sigma is None else Errors(table[0], table[1], sigma)

    def _scale(self, cells: Ints, table: Floats) -> Any:
        """Return the noise's scale at some cells, or a generous guess where it is not known."""
        low, high = self.tally.low, self.tally.high
        self._guessed = self.sigma is None
        if self.sigma is None:
            if self.rounds < FEW or not (half := (high - low or abs(high)) / 2):
                return None
            own = 2 * np.hypot(np.sqrt(table[2]), half) / np.sqrt(table[0])
            return np.where(table[2] > 0, np.minimum(own, half), half)
        sigma = self.sigma[:, cells, None] if np.ndim(self.sigma) else self.sigma
        return np.maximum(sigma, 1e-10 * max(high, -low))  # Rounding is no evidence.

    def _verdict(self, limit: float) -> str | None:
        cells, table = self.tally.table()
        if not len(cells) or (seen := self._evidence(cells, table)) is None:
            return None
        if isinstance(seen, Errors) and self.sigma is not None:
            sigma = self._scale(cells, table)
            sigma = sigma.max(axis=0) if np.ndim(sigma) else sigma
            seen.roots = seen.roots[0] if seen.roots.shape[:-2] == (1,) else seen.roots
            squares, count = float((table[2] / sigma / sigma).sum()), float(table[0].sum())
            if reason := scattered(squares, count):
                return reason
        nearest = self._nearest(seen, cells, limit)
        if not nearest.evidence > limit:
            return None
        terms = seen.terms(nearest.means)
        row, column = divmod(int(terms.argmax()) % nearest.means.size, terms.shape[-1])
        found = f"averaged {table[1, row, 0]:.4g}"
        expected = nearest.means[row, column]
        if self.tally.symbols > 1:
            found = f"shown outcome {column} with frequency {seen.averages[row, column]:.4g}"
        elif isinstance(seen, Frequencies):
            expected = nearest.means[row, 1] * seen.trials
        return (
            f'"{self._name(int(cells[row]))}" has {found} over '
            f"{counted(int(table[0, row].sum()), 'round')}, where the nearest model"
            f"{' that a search found' * nearest.searched} has {expected:.4g}."
        )


def scattered(squares: float, count: float) -> str | None:
    """Say so if errors, in units of the noise's scale, are too large for that scale."""
    if not excess_scatter(squares, count) > SIDE_LIMIT:
        return None
    return f"They scatter {math.sqrt(squares / count):.3g} times as widely as the noise allows."
