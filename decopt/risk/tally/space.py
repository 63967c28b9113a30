"""Every state that an experiment can reach, and the two passes over them.

A state is a tally for each decision. A *layer* holds the states after some cohorts, and a *block*
those of a layer with the same pulls: a dense array, whose first decision's rank runs fastest. So no
transition is stored, and a state costs one byte, for its best move.

With ``P_M(s)`` the chance of a state's tallies given its pulls, the backward pass is::

    V(s) = sum_M w_M P_M(s) loss_M(s)                   where a run ends
    V(s) = min_a sum_o share(s, a, o) V(s + (a, o))     elsewhere

For regret, ``loss_M(s)`` is the pulls times the gaps, so only the endings involve the models.
Every term lies in [0, 1] times a loss, so nothing overflows, and rounding errors stay relative.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.experiment import Terms, no_skipping, permitted
from decopt.risk.tally import kernels
from decopt.risk.tally.counts import Cohort, Counts, Endings, in_threads, threads_for

#: The most states, which take a byte each, and the most in one layer or blocks in all.
MAX_STATES, MAX_LAYER, MAX_BLOCKS = 5 * 10**8, 2 * 10**7, 3 * 10**5
#: Decisions and choices share one byte.
MAX_MOVES = 255
#: The rules are asked about this many states at a time.
_ASKED = 2**15


class Layer(NamedTuple):
    """The (blocks, decisions) pulls, and where each block starts among the layer's states."""

    pulls: Ints
    offsets: Ints
    #: The block of the next layer that each decision leads to, or -1 if it is never allowed.
    children: Ints
    #: The (decisions, states) that the rules bar, or no columns if ``children`` says it all.
    barred: Mask
    #: The blocks in which the rules leave some state no decision.
    stopping: Ints

    @property
    def size(self) -> int:
        """The number of states."""
        return int(self.offsets[-1])


class Steps(NamedTuple):
    """What a design does in one layer: at each sorted state that it reaches, a move and its flow.

    A move is a decision or, counted on from the decisions, a final choice.
    """

    states: Ints
    moves: Ints
    flows: Floats


class Space:
    """The layers of an experiment, as many of them as stay within ``most`` states.

    It gives up, with no layers, once it is plain that fewer than ``fewest`` rounds would fit.
    """

    def __init__(
        self,
        possible: Mask,
        rounds: int,
        terms: Terms,
        most: float,
        fewest: int,
        deadline: Deadline,
    ) -> None:
        self.terms, self.decisions, self.layers = terms, len(possible), list[Layer]()
        #: The rounds that the layers cover, and the states in them.
        self.rounds = self.states = 0
        self._cohorts: dict[int, Cohort] = {}
        if (longest := Counts.longest(possible, rounds, terms.cohort)) < max(fewest, 1):
            return
        self.counts = Counts(possible, longest)
        pulls, blocks = np.zeros((1, self.decisions), np.int64), 0
        while True:
            sizes = self._sizes(pulls).prod(axis=1, dtype=float)
            size, blocks, played = sizes.sum(), blocks + len(pulls), int(pulls[0].sum())
            needed = max(-(-(fewest - played) // terms.cohort), 0) + 1
            if (
                self.states + size * needed > min(most, MAX_STATES)
                or blocks + len(pulls) * (needed - 1) > MAX_BLOCKS
                or size > MAX_LAYER
                or deadline.passed
            ):
                break
            offsets = np.append(0, sizes.astype(np.int64).cumsum())
            self.rounds, self.states = played, self.states + int(size)
            step = min(terms.cohort, longest - played)
            layer, pulls = self._layer(pulls, offsets, step)
            self.layers.append(layer)
            if not len(pulls):
                self.rounds = rounds if step else played  # The rules have stopped every run.
                break
        if self.rounds < fewest:
            self.layers, self.rounds = [], 0

    @property
    def stops(self) -> bool:
        """Whether the rules end some run early."""
        return any(len(layer.stopping) for layer in self.layers)

    def best(self, chances: Floats, losses: Floats) -> tuple[float, list[Ints]]:
        """Return the least sum of the models' risks, and each layer's moves that achieve it."""
        last = self.layers[-1]
        values, moves = self._ending(last, np.arange(len(last.pulls)), chances, losses)
        by_layer = [moves]
        for at in reversed(range(len(self.layers) - 1)):
            values, moves = self._step_back(at, values)
            if len((layer := self.layers[at]).stopping):
                ended, choices = self._ending(layer, layer.stopping, chances, losses)
                stopped = values == np.inf
                values[stopped], moves[stopped] = ended[stopped], choices[stopped]
            by_layer.append(moves)
        return float(values[0]), by_layer[::-1]

    def follow(self, moves: Sequence[Ints]) -> list[Steps]:
        """Keep of each layer's moves those at the states that they reach."""
        states, flows, design = np.zeros(1, np.int64), np.ones(1), []
        for at, layer in enumerate(self.layers):
            design.append(Steps(states.astype(np.uint32), moves[at][states], flows))
            if at + 1 < len(self.layers):
                later = np.zeros(self.layers[at + 1].size)
                kernels.step_forward(
                    states, design[-1].moves, flows, layer.pulls, layer.offsets, layer.children,
                    self.layers[at + 1].offsets, self.counts.sizes, *self._cohort(at), later,
                )  # fmt: skip
                flows = later[states := np.flatnonzero(later != 0)]
        return design

    def endings(self, design: Sequence[Steps], options: int) -> Endings:
        """Gather where a design's runs end, with this many choices."""
        parts = []
        for layer, (states, moves, flows) in zip(self.layers, design, strict=True):
            if len(layer.stopping) or layer is self.layers[-1]:
                ends = moves >= self.decisions
                choices = moves[ends].astype(np.int64) - self.decisions
                parts.append((*self.located(layer, states[ends]), flows[ends], choices))
        pulls, ranks, flows, choices = map(np.concatenate, zip(*parts, strict=True))
        return Endings(self.counts, pulls, ranks, flows, choices, options)

    def located(self, layer: Layer, states: Ints) -> tuple[Ints, Ints]:
        """Return the (states, decisions) pulls and ranks of some states of a layer."""
        blocks = layer.offsets.searchsorted(states, "right") - 1
        return layer.pulls[blocks], unravelled(
            states - layer.offsets[blocks], self._sizes(layer.pulls)[blocks]
        )

    def _sizes(self, pulls: Ints) -> Ints:
        return self.counts.sizes[np.arange(self.decisions), pulls]

    def _layer(self, pulls: Ints, offsets: Ints, step: int) -> tuple[Layer, Ints]:
        """Ask the rules about a layer. Return it, and the pulls of the next."""
        barred, stopping = np.zeros((self.decisions, 0), bool), np.zeros(0, np.int64)
        layer = Layer(pulls, offsets, np.full(pulls.shape, -1), barred, stopping)
        is_open, allowed = np.full(pulls.shape, step > 0), self.terms.allowed
        if step and allowed is no_skipping:
            is_open = no_skipping(pulls, np.zeros(pulls.shape))
        elif step and allowed is not None:
            marks = np.concatenate([permitted(allowed, *it) for it in self._all_states(layer)])
            is_open = np.logical_or.reduceat(marks, offsets[:-1])
            stopping = np.flatnonzero(~np.logical_and.reduceat(marks.any(axis=1), offsets[:-1]))
            if (is_open != np.logical_and.reduceat(marks, offsets[:-1])).any():
                barred = np.ascontiguousarray(~marks.T)
        blocks, decisions = np.nonzero(is_open)
        later = pulls[blocks] + step * np.eye(self.decisions, dtype=np.int64)[decisions]
        order = np.lexsort(later.T)
        is_new = np.append(True, (np.diff(later[order], axis=0) != 0).any(axis=1))[: len(order)]
        layer.children[blocks[order], decisions[order]] = is_new.cumsum() - 1
        return layer._replace(barred=barred, stopping=stopping), later[order[is_new]]

    def _all_states(self, layer: Layer) -> Iterator[tuple[Ints, Floats]]:
        for start in range(0, layer.size, _ASKED):
            pulls, ranks = self.located(layer, np.arange(start, min(start + _ASKED, layer.size)))
            yield (
                pulls,
                self.counts.totals[self.counts.cells[np.arange(self.decisions), pulls] + ranks],
            )

    def _cohort(self, at: int) -> Cohort:
        """Return the moves from a layer to the next. Only the last cohort can be smaller."""
        size = int(self.layers[at + 1].pulls[0].sum() - self.layers[at].pulls[0].sum())
        if size not in self._cohorts:
            lengths = np.arange(0, self.counts.rounds - size + 1, self.terms.cohort)
            self._cohorts[size] = self.counts.cohort(size, lengths)
        return self._cohorts[size]

    def _step_back(self, at: int, later: Floats) -> tuple[Floats, Ints]:
        layer, cohort = self.layers[at], self._cohort(at)
        values = np.empty(layer.size)
        moves: NDArray[Any] = np.empty(layer.size, np.uint8)

        def work(blocks: Ints, scratch: Floats) -> None:
            kernels.step_back(
                blocks, layer.pulls, layer.offsets, layer.children, self.layers[at + 1].offsets,
                layer.barred, self.counts.sizes, *cohort, later, scratch, values, moves,
            )  # fmt: skip

        _share(work, layer, np.arange(len(layer.pulls)), 2 * int(cohort.widths.sum()))
        return values, moves

    def _ending(
        self, layer: Layer, blocks: Ints, chances: Floats, losses: Floats
    ) -> tuple[Floats, Ints]:
        """Return the value and best choice of each state of some blocks, if a run ends there."""
        is_final, counts = self.terms.loss.is_final, self.counts
        totals = np.zeros((losses.shape[1] if is_final else 1, layer.size))
        for group in counts.groups(len(chances)):
            table = np.ascontiguousarray(counts.table(chances[group]).T)
            own = losses[group][None] if is_final else (layer.pulls @ losses[group].T)[..., None]
            given = layer.pulls, layer.offsets, counts.sizes, counts.cells, table, own.copy()

            def work(part: Ints, scratch: Floats, given: tuple[Ints | Floats, ...] = given) -> None:
                kernels.add_losses(part, *given, scratch, totals)  # type: ignore[arg-type,call-arg]

            _share(work, layer, blocks, len(table) * len(totals))
        values, moves = totals[0], np.full(layer.size, self.decisions, np.uint8)
        for choice, total in enumerate(totals[1:], self.decisions + 1):
            np.putmask(moves, total < values, choice)
            np.minimum(values, total, out=values)
        return values, moves  # type: ignore[return-value]


def unravelled(places: Ints, sizes: Ints) -> Ints:
    """Turn places within blocks of these (states, decisions) sizes into ranks."""
    ranks = np.empty_like(sizes)
    for decision in range(sizes.shape[1]):
        places, ranks[:, decision] = np.divmod(places, sizes[:, decision])
    return ranks


def _share(work: Callable[[Ints, Floats], None], layer: Layer, blocks: Ints, cost: int) -> None:
    """Deal some blocks out to the cores, each with room for the largest block."""
    room, operations = int(np.diff(layer.offsets).max()), layer.size * cost
    count = threads_for(operations)
    in_threads(lambda at: work(blocks[at::count].copy(), np.empty(room)), range(count), operations)
