"""A design as a table of states and moves, and the agent that follows it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from decopt.classes.adapter import declared
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask, Seed
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed, permitted
from decopt.core.inputs import as_count, as_floats, as_indices, as_shaped
from decopt.core.names import Names, Position, as_names
from decopt.online.agents.base import Agent
from decopt.online.agents.tally import TallyAgent
from decopt.online.choice import Choice
from decopt.online.state import State, stored_as
from decopt.risk.setting import finite_outcomes, sample_of
from decopt.risk.tally.counts import Counts
from decopt.risk.tally.space import MAX_MOVES, Space, Steps, unravelled

#: The most rows that a protocol prints.
MAX_ROWS = 10**6


def mixed(designs: Sequence[Sequence[Steps]], weights: Floats) -> list[Steps]:
    """Join designs, one of which is drawn at the start, into one that draws at each state.

    The flows add up, and a move's chance is its share of its state's flow. No risk changes.
    """
    used = np.flatnonzero(weights).tolist()
    if len(used) == 1:
        return list(designs[used[0]])
    joined = []
    for layer in zip(*(designs[at] for at in used), strict=True):
        keys = [steps.states.astype(np.int64) * (MAX_MOVES + 1) + steps.moves for steps in layer]
        flows = [weight * steps.flows for weight, steps in zip(weights[used], layer, strict=True)]
        distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
        states, moves = np.divmod(distinct, MAX_MOVES + 1)
        joined.append(
            Steps(
                states,
                moves.astype(np.uint8),
                np.bincount(places, np.concatenate(flows)).astype(float),
            )
        )
    return joined


def table_of(space: Space, design: Sequence[Steps]) -> dict[str, Any]:
    """Return the options of the :class:`TabledDesign` that takes these steps."""
    parts = []
    for layer, (states, moves, flows) in zip(space.layers, design, strict=True):
        blocks = layer.offsets.searchsorted(states, "right") - 1
        used, counts = np.unique(blocks, return_counts=True)
        places = np.unique(states, return_inverse=True)[1]
        flows = np.maximum(flows, 5e-324)  # A mixture's weight can round a flow to 0.
        chances = flows / np.bincount(places, flows)[places]
        parts.append((layer.pulls[used], counts, states - layer.offsets[blocks], moves, chances))
    pulls, counts, states, moves, chances = map(np.concatenate, zip(*parts, strict=True))
    own = {"states": states, "moves": moves, "chances": None if chances.min() == 1 else chances}
    return _blocks(space, pulls, counts) | own


def whole_table(space: Space, moves: Sequence[Ints]) -> dict[str, Any]:
    """Do the same for a move at every state, which takes less room than a list of half of them."""
    pulls = np.concatenate([layer.pulls for layer in space.layers])
    counts = np.concatenate([np.diff(layer.offsets) for layer in space.layers])
    own = {"states": None, "moves": np.concatenate(moves), "chances": None}
    return _blocks(space, pulls, counts) | own


def _blocks(space: Space, pulls: Ints, counts: Ints) -> dict[str, Any]:
    loss = space.terms.loss
    return {
        "cohort": space.terms.cohort,
        "is_final": loss.is_final,
        "choices": None if loss.choices is None else list(loss.choices),
        "possible": space.counts.possible.astype(np.int64),
        "blocks": pulls,
        "lengths": counts,
    }


@stored_as("TabledDesign")
class TabledDesign(TallyAgent):
    """Looks each decision, and the final choice, up in a table of the outcomes' counts.

    ``minimax_risk`` and ``bayes_risk`` build it, and :meth:`to_frame` prints it for a protocol.
    In a state that the table does not reach, as after ``fit`` or past the last round, it takes
    the allowed decision whose mean reward is highest, weighing the members by likelihood.

    Parameters
    ----------
    models, cohort, allowed, rounds, rng
        The experiment, and a seed or a generator.
    is_final, choices
        Whether the table makes a final choice, and the names of those that are not decisions.
    possible : (decisions, outcomes)
        1 for each outcome that a decision can show.
    blocks, lengths
        Each vector of pulls that is reached, and how many of the following entries are for it.
    states, moves, chances
        An entry's place in its block, its decision or else the number of decisions plus its choice,
        and its chance. With no ``states`` every place is listed, and with no ``chances`` each is 1.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        is_final: bool,
        choices: Any,
        possible: Any,
        blocks: Any,
        lengths: Any,
        states: Any,
        moves: Any,
        chances: Any,
        cohort: int = 1,
        allowed: Allowed | None = None,
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        super().__init__(models, self._look_up, cohort=cohort, rounds=rounds, rng=rng)
        self.models, self.allowed, self._members = models, as_allowed(allowed), _some(models)
        size, layout = len(self.decision_names), ("blocks", "decisions")
        self.is_final = bool(is_final)
        #: The names of the final choices.
        self.choices = (
            self.decision_names if choices is None else as_names(choices, len(choices), "choices")
        )
        self._named_choices = None if choices is None else list(self.choices)
        self.possible = as_indices(possible, "possible", ("decisions", "outcomes"), 2, "mark") > 0
        self._blocks = as_indices(blocks, "blocks", layout, 10**6, "number of pulls")
        self._lengths = as_indices(lengths, "lengths", layout[:1], 2**40, "length")
        self._moves = as_shaped(moves, "moves", ("entries",))
        self._states = None if states is None else as_shaped(states, "states", ("entries",))
        self._chances = None if chances is None else as_floats(chances, "chances", ("entries",))
        #: The rounds that the table covers.
        self.depth = int(self._blocks.sum(axis=1).max())
        entries = {len(it) for it in (self._moves, self._states, self._chances) if it is not None}
        if (
            entries != {self._lengths.sum()}
            or (len(self._lengths), len(self.possible)) != self._blocks.shape
            or len(self.possible) != size
            or Counts.longest(self.possible, self.depth, 1) < self.depth
            or not 0 <= self._moves.min() <= self._moves.max() < size + len(self.choices)
        ):
            raise InputError("The parts of the design's table do not fit each other, or the class.")
        self._ends = self._lengths.cumsum()
        #: The count of each outcome: in all, and in the rounds that the table covers.
        self._counts = np.zeros((2, *self.possible.shape), np.int64)
        self._open: Mask | None = None
        # The final choice may be random, and must not change when it is asked for again.
        self._luck = float(self.rng.random())

    def moves_at(self, counts: Ints) -> Floats | None:
        """Return the chance of each decision and then of each choice, if a state is in the table.

        ``counts`` is (decisions, outcomes).
        """
        pulls = counts.sum(axis=1)
        if (block := self._places.get(pulls.tobytes())) is None or counts[~self.possible].any():
            return None
        sizes = self._order.sizes[np.arange(len(pulls)), pulls]
        place = int(self._order.ranks(counts) @ (sizes.cumprod() // sizes))
        start, found = self._ends[block] - self._lengths[block], np.array([place, place + 1])
        if self._states is not None:
            found = self._states[start : self._ends[block]].searchsorted(found)
        entries = slice(*(start + found))
        chances = None if self._chances is None else self._chances[entries]
        weights = np.bincount(self._moves[entries], chances, len(pulls) + len(self.choices))
        return weights / weights.sum() if weights.any() else None

    def moves_under(self, counts: Ints, marks: Mask, choices: Names | None) -> Floats:
        """Return what the agent does in many states, given the decisions that each one allows.

        A row holds the chance of each decision, of each of a loss's ``choices``, and of none.

        :meta private:
        """
        size, is_open = len(self.decision_names), np.asarray(marks.any(axis=1))
        moves = np.zeros((len(counts), size + len(self.choices) + 1))
        pulls = counts.sum(axis=2)
        blocks = np.array([self._places.get(row.tobytes(), -1) for row in pulls])
        rows = np.flatnonzero((blocks >= 0) & ~(counts * ~self.possible).any(axis=(1, 2)))
        sizes, (starts, keys) = self._order.sizes[np.arange(size), pulls[rows]], self._keys
        places = (self._order.ranks(counts[rows]) * (sizes.cumprod(axis=1) // sizes)).sum(axis=1)
        first, end = keys.searchsorted(starts[blocks[rows]] + places + [[0], [1]])
        lengths = end - first
        entries = np.arange(lengths.sum()) + (end - lengths.cumsum()).repeat(lengths)
        chances = 1.0 if self._chances is None else self._chances[entries]
        np.add.at(moves, (rows.repeat(lengths), self._moves[entries]), chances)
        moves[:, :size] *= marks
        moves[:, size:] *= (~is_open & self.is_final)[:, None]
        for row in np.flatnonzero(~moves.any(axis=1)).tolist():
            best = self._greedy(counts[row], marks[row] if is_open[row] else None)
            moves[row, best if is_open[row] else -1 if self._named_choices else size + best] = 1.0
        if tuple(choices or self.decision_names) != tuple(self.choices):
            raise InputError("The design's final choices are not those of loss. Give its own loss.")
        return np.asarray(moves / moves.sum(axis=1, keepdims=True))

    def recommend(self, context: Any = None, *, available: Any = None) -> str | None:
        """Name the table's final choice or, where it has none, the likeliest best decision."""
        is_short = self.rounds is not None and self.depth < self.rounds
        moves, size = self.moves_at(self._counts[int(is_short)]), len(self.decision_names)
        if self.is_final and available is None and moves is not None and moves[size:].any():
            totals = moves[size:].cumsum()
            return self.choices[int(totals.searchsorted(self._luck * totals[-1], "right"))]
        if self._named_choices is not None:
            return None
        return self.decision_names[
            self._greedy(self._counts[0], self._available(context, available))
        ]

    def to_frame(self) -> Any:
        """Return the protocol: a row for each state that can be reached and each move there.

        Each decision has a column of its pulls, and one of its total or, with over two kinds of
        outcome, one for each kind's count. Then come the decision to ``play``, the choice to
        ``recommend``, and the ``chance`` with which to take that row.
        """
        import pandas as pd

        if len(self._moves) > MAX_ROWS:
            raise InputError(
                f"The design has {len(self._moves):,} rows, and the limit is {MAX_ROWS:,}. Run the "
                "agent, or use larger cohorts."
            )
        pulls, size = self._blocks.repeat(self._lengths, axis=0), len(self.decision_names)
        places = self._states
        if places is None:
            places = np.arange(len(pulls)) - (self._ends - self._lengths).repeat(self._lengths)
        ranks = unravelled(places, self._order.sizes[np.arange(size), pulls])
        columns: dict[str, Any] = {}
        for at, name in enumerate(self.decision_names):
            counts = self._order.tallies(at, pulls[:, at], ranks[:, at])
            columns[f"pulls of {name}"] = pulls[:, at]
            if counts.shape[1] == 2:
                columns[f"total of {name}"] = counts[:, 1]
            else:
                kinds = np.flatnonzero(self.possible[at])
                columns |= {f"outcome {kind} of {name}": counts[:, kind] for kind in kinds}
        blanks = [None] * len(self.choices)
        columns["play"] = np.array([*self.decision_names, *blanks], object)[self._moves]
        if self.is_final:
            columns["recommend"] = np.array([*[None] * size, *self.choices], object)[self._moves]
        columns["chance"] = 1.0 if self._chances is None else self._chances
        frame = pd.DataFrame(columns)
        return frame if self.is_final else frame[self._moves < size].reset_index(drop=True)

    def options(self) -> dict[str, Any]:
        return Agent.options(self) | {
            "models": self.models,
            "cohort": self.cohort,
            "is_final": self.is_final,
            "choices": self._named_choices,
            "possible": self.possible.astype(np.int64),
            "blocks": self._blocks,
            "lengths": self._lengths,
            "states": self._states,
            "moves": self._moves,
            "chances": self._chances,
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {"counts": self._counts, "luck": self._luck}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._counts, self._luck = state.array("counts", like=self._counts), state.number("luck")

    @cached_property
    def _order(self) -> Counts:
        return Counts(self.possible, self.depth)

    @cached_property
    def _keys(self) -> tuple[Ints, Ints]:
        """Where each block starts if all states are numbered in turn, and each entry's number."""
        sizes = self._order.sizes[np.arange(self._blocks.shape[1]), self._blocks].prod(axis=1)
        starts = sizes.cumsum() - sizes
        if self._states is None:
            return starts, np.arange(len(self._moves))
        return starts, starts.repeat(self._lengths) + self._states

    @cached_property
    def _places(self) -> dict[bytes, int]:
        return {pulls.tobytes(): block for block, pulls in enumerate(self._blocks)}

    def _look_up(self, pulls: Ints, totals: Floats) -> Floats | None:
        counts, marks = self._counts[0], self._open
        if counts.shape[1] == 2:
            counts = np.column_stack([pulls - totals, totals]).astype(np.int64)
        if marks is None and self.allowed is not None:
            marks = permitted(self.allowed, pulls, totals)
        if marks is not None and not marks.any():
            return None
        if (moves := self.moves_at(counts)) is not None:
            p = moves[: len(pulls)] * (1 if marks is None else marks)
            if p.any():
                return np.asarray(p / p.sum())
        return np.eye(1, len(pulls), self._greedy(counts, marks)).ravel()

    def _greedy(self, counts: Ints, marks: Mask | None) -> int:
        chances, means = self._members
        logs = (np.log(np.maximum(chances, 1e-300)) * counts).sum(axis=(1, 2))
        hopes = np.exp(logs - logs.max()) @ means
        return int(np.where(True if marks is None else marks, hopes, -np.inf).argmax())

    def _act(self, context: Any, available: Mask | None) -> Choice:
        self._open = available
        try:
            return super()._act(context, available)
        finally:
            self._open = None

    def _observe(self, decision: Position, outcome: Any, context: Any) -> None:
        super()._observe(decision, outcome, context)
        shown, last = self._known.signal(decision, outcome), self.possible.shape[1] - 1
        kind = as_count(shown, "outcome", low=0, high=last)
        self._counts[: 1 + int(self._counts[0].sum() < self.depth), decision, kind] += 1


def _some(models: ModelClass) -> tuple[Floats, Floats]:
    """Return the chances and the mean rewards of a class's members, or of a sample of them."""
    table = sample_of(known := declared(models))
    if (chances := finite_outcomes(table)) is None:
        raise InputError(f"A {known.label} lists no outcomes, so no table of counts can be for it.")
    return chances, table.means
