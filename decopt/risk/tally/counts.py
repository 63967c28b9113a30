"""The tallies of one decision's outcomes, their order, and their chances under any model.

A tally of ``n`` outcomes of ``K`` kinds is held by its tails: ``t_j`` counts the outcomes of the
last ``j`` kinds. Its rank is ``sum_j C(t_j + j - 1, j)``, whatever ``n`` is, so the tallies of
fewer rounds come first. With two kinds the rank is the number of ones.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.risk.tally import kernels

#: The most tallies of any length over all decisions, and the most of them times a cohort's.
MAX_CELLS, MAX_SHARES = 4 * 10**6, 3 * 10**7
#: The most numbers in one table of chances, and the most models in it.
_TABLE_SIZE, _TABLE_MODELS = 10**6, 64
#: Work of fewer operations than this is not worth a thread.
_LEAST_SHARED_WORK = 2e6


@cache
def cores() -> int:
    """Return how many threads share a large pass."""
    from joblib import cpu_count

    return min(int(cpu_count()), 8)


def threads_for(operations: float) -> int:
    """Return how many threads are worth starting for this much work."""
    return 1 if operations < _LEAST_SHARED_WORK else cores()


def in_threads(work: Callable[[Any], Any], parts: Sequence[Any], operations: float) -> list[Any]:
    """Do some work on each part, on several cores if there is enough of it."""
    if min(len(parts), threads_for(operations)) == 1:
        return [*map(work, parts)]
    context = copy_context()  # It holds the deadline of uncompiled kernels.
    with ThreadPoolExecutor(cores()) as pool:
        return [*pool.map(lambda part: context.copy().run(work, part), parts)]


class Cohort(NamedTuple):
    """How the tallies move when a decision is repeated ``size`` times.

    ``widths`` counts a cohort's own tallies, and ``following[a, o, rank]`` is the rank after one.
    ``shares[o, cells[a, n] + rank]`` is the share of the paths to that tally which come this way.
    """

    size: int
    widths: Ints
    following: Ints
    cells: Ints
    shares: Floats


class Counts:
    """The tallies of up to ``rounds`` outcomes, given the possible (decisions, outcomes)."""

    def __init__(self, possible: Mask, rounds: int) -> None:
        self.possible, self.rounds = possible, rounds
        self.kinds: Ints = possible.sum(axis=1)
        by_kinds = {k: [math.comb(n + k - 1, n) for n in range(rounds + 1)] for k in {*self.kinds}}
        #: The number of tallies of each decision and length, and where those start in a table.
        self.sizes = np.array([by_kinds[kinds] for kinds in self.kinds], dtype=np.int64)
        self.cells = self.sizes.cumsum().reshape(self.sizes.shape) - self.sizes
        self._tails = {int(kinds): _all_tails(kinds, rounds) for kinds in by_kinds}

    @staticmethod
    def longest(possible: Mask, rounds: int, cohort: int) -> int:
        """Return the most rounds, in whole cohorts unless it is all, whose tables fit in memory."""
        kinds = possible.sum(axis=1).tolist()
        width = math.comb(min(cohort, rounds, MAX_SHARES) + max(kinds) - 1, max(kinds) - 1)

        def fits(length: int) -> bool:
            cells = sum(math.comb(length + each, each) for each in kinds)
            return cells <= MAX_CELLS and cells * width <= MAX_SHARES * min(cohort, length / 8 + 1)

        low, high = 0, -(-rounds // cohort)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if fits(min(middle * cohort, rounds)) else (low, middle - 1)
        return min(low * cohort, rounds)

    def error(self, cohorts: int) -> float:
        """Bound the relative error of a pass, with room for that of ``verify``."""
        logs = self.rounds * math.log(self.rounds + 1) + 10
        return 1e-8 + 32 * EPS * cohorts * (int(self.kinds.max()) + 1) * logs

    def tallies(self, decision: int, pulls: Any, ranks: Any) -> Ints:
        """Return the (..., outcomes) counts of some tallies of a decision."""
        tails = self._tails[self.kinds[decision]][ranks]
        ends = np.concatenate([tails, np.broadcast_to(pulls, tails.shape[:-1])[..., None]], axis=-1)
        counts = np.zeros((*tails.shape[:-1], self.possible.shape[1]), np.int64)
        counts[..., self.possible[decision]] = np.diff(ends, prepend=0)[..., ::-1]
        return counts

    def ranks(self, counts: Ints) -> Ints:
        """Return the (..., decisions) ranks of (..., decisions, outcomes) counts."""
        own = (counts[..., at, marks] for at, marks in enumerate(self.possible))
        return np.stack([_ranks(each[..., :0:-1].cumsum(axis=-1)) for each in own], axis=-1)

    @cached_property
    def totals(self) -> Floats:
        """The sum of the outcomes in each cell."""
        sums, outcomes = [], np.arange(self.possible.shape[1], dtype=float)
        for decision, sizes in enumerate(self.sizes):
            pulls = np.arange(len(sizes)).repeat(sizes)
            ranks = np.arange(len(pulls)) - (sizes.cumsum() - sizes)[pulls]
            sums.append(self.tallies(decision, pulls, ranks) @ outcomes)
        return np.concatenate(sums)

    def cohort(self, size: int, lengths: Ints) -> Cohort:
        """Tabulate a cohort that follows tallies of these lengths."""
        widths, following = self.sizes[:, size].copy(), self._following(size)
        counted = np.zeros_like(self.sizes)
        counted[:, lengths] = self.sizes[:, lengths]
        cells = counted.cumsum().reshape(counted.shape) - counted
        shares, known = np.zeros((widths.max(), counted.sum())), dict[int, Floats]()
        for decision, (kinds, width) in enumerate(zip(self.kinds.tolist(), widths, strict=True)):
            if kinds not in known:
                pulls = lengths.repeat(counted[decision, lengths])
                ranks = np.arange(len(pulls)) - (cells[decision] - cells[decision, 0])[pulls]
                logs = self._log_ways(decision, pulls, ranks)
                logs = logs + self._log_ways(decision, size, np.arange(width))[:, None]
                after = following[decision, :width][:, ranks]
                known[kinds] = np.exp(logs - self._log_ways(decision, pulls + size, after))
            shares[:width, cells[decision, 0] :][:, : known[kinds].shape[1]] = known[kinds]
        return Cohort(size, widths, following, cells, shares)

    def groups(self, models: int) -> list[slice]:
        """Cut some models into groups whose tables stay in the processor's cache."""
        most = min(max(_TABLE_SIZE // int(self.sizes.sum()), 1), _TABLE_MODELS)
        return [slice(start, start + most) for start in range(0, models, most)]

    def table(self, chances: Floats) -> Floats:
        """Return the (cells, models) chance of each tally, from (models, decisions, outcomes)."""
        packed = np.take_along_axis(chances.transpose(1, 2, 0), self._possible_first, axis=1)
        table = np.zeros((self.sizes.sum(), len(chances)))
        packed = np.ascontiguousarray(packed)
        kernels.fill_chances(packed, self.kinds, self.sizes, self.cells, self._single, table)
        return table

    @cached_property
    def _possible_first(self) -> Ints:
        return np.argsort(~self.possible, axis=1, kind="stable")[..., None]

    @cached_property
    def _single(self) -> Ints:
        return self._following(1)

    def _following(self, size: int) -> Ints:
        widths, counts = self.sizes[:, size], self.sizes[:, self.rounds - size]
        following = np.zeros((len(widths), widths.max(), counts.max()), np.int64)
        for decision, (width, count) in enumerate(zip(widths, counts, strict=True)):
            tails = self._tails[self.kinds[decision]]
            following[decision, :width, :count] = _ranks(tails[:width, None] + tails[:count])
        return following

    def _log_ways(self, decision: int, pulls: Any, ranks: Ints) -> Floats:
        logs = np.array([math.lgamma(count + 1) for count in range(self.rounds + 1)])
        return np.asarray(logs[pulls] - logs[self.tallies(decision, pulls, ranks)].sum(axis=-1))


def _all_tails(kinds: int, rounds: int) -> Ints:
    """List the (tallies, kinds - 1) tails in the order of their ranks."""
    tails = np.zeros((1, 0), np.int64)
    for depth in range(kinds - 1):
        counts = np.array([math.comb(top + depth, depth) for top in range(rounds + 1)])
        tops = np.arange(rounds + 1).repeat(counts)
        tails = np.column_stack(
            [tails[np.arange(len(tops)) - (counts.cumsum() - counts)[tops]], tops]
        )
    return tails


def _ranks(tails: Ints) -> Ints:
    ranks = np.zeros(tails.shape[:-1], np.int64)
    for depth in range(tails.shape[-1]):
        tops = range(int(tails[..., depth].max(initial=0)) + 1)
        ranks += np.array([math.comb(top + depth, depth + 1) for top in tops])[tails[..., depth]]
    return ranks


class Endings:
    """Where a design's runs end, from which its risk under any model follows.

    An ending has (decisions,) ``pulls`` and ``ranks``, and one of ``options`` choices or, at that
    number, none. Its flow is the share of the orders of its outcomes that the design can follow,
    which no model changes. Its chance is its flow times the chances of its tallies.
    """

    def __init__(
        self, counts: Counts, pulls: Ints, ranks: Ints, flows: Floats, choices: Ints, options: int
    ) -> None:
        self.counts, self._flows, self._options = counts, flows, options
        cells = counts.cells[np.arange(pulls.shape[1]), pulls] + ranks
        # The kernel takes two columns or more, and the chance of no outcomes is 1.
        self._cells = np.pad(cells, [(0, 0), (0, int(pulls.shape[1] == 1))])
        is_new = np.append(True, (pulls[1:] != pulls[:-1]).any(axis=1))
        self._pulls = pulls[is_new].astype(float)
        self._groups = (is_new.cumsum() - 1) * (options + 1) + choices

    def expected(self, chances: Floats) -> tuple[Floats, Floats]:
        """Return each model's expected pulls, and its chance of each choice and of none."""

        def of(group: slice) -> tuple[Floats, Floats]:
            table = self.counts.table(chances[group])
            joint = np.empty(table.shape[1])
            totals = np.zeros((len(self._pulls) * (self._options + 1), len(joint)))
            kernels.add_endings(self._cells, self._flows, self._groups, table, joint, totals)
            by_block = totals.reshape(len(self._pulls), -1, len(joint))
            return by_block.sum(axis=1).T @ self._pulls, by_block.sum(axis=0).T

        found = in_threads(of, self.counts.groups(len(chances)), self._cells.size * len(chances))
        pulls, choices = map(np.concatenate, zip(*found, strict=True))
        return pulls, choices

    def bound(self, chances: Floats, is_final: bool, error: float) -> Floats:
        """Bound from above whichever of those a loss weighs, given their relative error."""
        return self.expected(chances)[is_final] * (1 + error + len(self._flows) * EPS)
