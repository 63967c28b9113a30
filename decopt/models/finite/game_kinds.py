"""The kind of a partial-monitoring game, from the cells in which its decisions are optimal."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.programs.finite.game import GameProgram

#: Losses that differ by less than this share of the largest gap are tied.
TIE = 1e-9


class Verdict(NamedTuple):
    """A game's kind, and the neighbours that decide it. A trivial game has none."""

    kind: str
    pair: tuple[int, int] | None


class Cells:
    """For each decision, the distributions over outcomes under which it is optimal.

    ``losses`` and ``signals`` are (decisions, outcomes), and a signal numbers the symbol shown.
    """

    def __init__(self, losses: Floats, signals: Ints) -> None:
        gaps = losses - losses.min(axis=0)
        self._gaps, self._signals = gaps / (gaps.max() or 1.0), signals

    @cached_property
    def full(self) -> list[int]:
        """The decisions whose cells have full dimension, with the first of any duplicates."""
        distinct: list[int] = []
        for at, row in enumerate(self._gaps):
            if (np.abs(self._gaps[distinct] - row).max(axis=1) > TIE).all():
                distinct.append(at)
        # One at a time, so that two near twins cannot rule each other out.
        for at in distinct[::-1]:
            others = [other for other in distinct if other != at]
            if _deepest(self._gaps[others] - self._gaps[at]) is None:
                distinct.remove(at)
        return distinct

    @cached_property
    def verdict(self) -> Verdict:
        """Classify the game. Only a pair that fails a test is checked for being neighbours."""
        if len(self.full) == 1:
            return Verdict("trivial", None)
        pairs = list(combinations(self.full, 2))
        everything = self._span(np.ones(len(self._gaps), dtype=bool))
        for pair in pairs:
            if not self._reveals(everything, pair) and self.border(pair) is not None:
                return Verdict("hopeless", pair)
        for pair in pairs:
            local = self._span(self._tied_with(pair))
            if not self._reveals(local, pair) and self.border(pair) is not None:
                return Verdict("hard", pair)
        return Verdict("easy", next(self.neighbours())[0])

    def neighbours(self) -> Iterator[tuple[tuple[int, int], Floats]]:
        """Yield each pair of neighbours, with a distribution inside the face that they share."""
        for pair in combinations(self.full, 2):
            if (inside := self.border(pair)) is not None:
                yield pair, inside

    def border(self, pair: tuple[int, int]) -> Floats | None:
        """Return a distribution inside the face that two full cells share, if they share one."""
        difference = self._difference(pair)
        # The distributions that tie the two are the mixtures of these, on two outcomes or one.
        above, below = np.flatnonzero(difference > 0), np.flatnonzero(difference < 0)
        level = np.flatnonzero(difference == 0)
        first = np.concatenate([np.repeat(above, len(below)), level])
        second = np.concatenate([np.tile(below, len(above)), level])
        spans = difference[first] - difference[second]
        shares = np.divide(difference[first], spans, out=np.zeros(len(spans)), where=spans > 0)

        tied = self._tied_with(pair)
        leads = self._gaps[[at for at in self.full if not tied[at]]] - self._gaps[pair[0]]
        leads = leads[:, first] * (1 - shares) + leads[:, second] * shares
        if (weights := _deepest(leads)) is None:
            return None
        size = len(difference)
        inside = np.bincount(first, weights * (1 - shares), size)
        return np.asarray(inside + np.bincount(second, weights * shares, size), dtype=float)

    def _difference(self, pair: tuple[int, int]) -> Floats:
        difference: Floats = self._gaps[pair[1]] - self._gaps[pair[0]]
        return difference

    def _tied_with(self, pair: tuple[int, int]) -> Mask:
        """Mark the decisions that tie with a pair wherever the two tie with each other."""
        difference, offsets = self._difference(pair), self._gaps - self._gaps[pair[0]]
        along = np.outer(offsets @ difference / (difference @ difference), difference)
        return np.asarray(np.abs(offsets - along).max(axis=1) <= TIE)

    def _span(self, decisions: Mask) -> Floats:
        """Return orthonormal columns that span the rows of these decisions' signal matrices."""
        from scipy.linalg import orth

        rows = [row == np.arange(row.max() + 1)[:, None] for row in self._signals[decisions]]
        return np.asarray(orth(np.concatenate(rows, dtype=float).T))

    def _reveals(self, span: Floats, pair: tuple[int, int]) -> bool:
        difference = self._difference(pair)
        return bool(np.abs(difference - span @ (difference @ span)).max() <= TIE)


def _deepest(leads: Floats) -> Floats | None:
    """Weigh the columns so that every row is positive, as evenly as leaves half the best margin."""
    even = np.full(leads.shape[1], 1 / leads.shape[1])
    if not len(leads):
        return even
    game = GameProgram.from_payoff(-leads).solve()
    margin, at_even = -game.upper, float((leads @ even).min())
    if margin <= TIE:
        return None
    share = 1.0 if 2 * at_even >= margin else margin / 2 / (margin - at_even)
    return np.asarray(share * even + (1 - share) * game.p)
