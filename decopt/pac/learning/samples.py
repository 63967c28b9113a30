"""The samples that a learner was told, by where they came from."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError, warn
from decopt.core.names import listing
from decopt.pac.learning import fit
from decopt.pac.learning.tally import Batch, Tally
from decopt.pac.problem import ContextualBandit


@dataclass
class Samples:
    """Arrays that grow in place, so that telling one sample at a time stays cheap.

    The first ``len(stages)`` samples are counted, each in its stage. The rest wait.
    """

    cells: "array[int]" = field(default_factory=lambda: array("i"))
    rewards: "array[float]" = field(default_factory=lambda: array("d"))
    #: For logged samples only.
    propensities: "array[float]" = field(default_factory=lambda: array("d"))
    stages: "array[int]" = field(default_factory=lambda: array("i"))

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def waiting(self) -> int:
        return len(self.cells) - len(self.stages)

    def record(self, cells: Ints, rewards: Floats, propensities: Floats, stages: Ints) -> None:
        """Add samples, and the stages of those that are newly counted."""
        self.cells.frombytes(cells.astype(np.intc).tobytes())
        self.rewards.frombytes(rewards.tobytes())
        self.propensities.frombytes(propensities.tobytes())
        self.stages.frombytes(stages.astype(np.intc).tobytes())

    def pending(self, cells: Ints, rewards: Floats, propensities: Floats) -> list[Floats]:
        """Return the waiting samples' three columns, followed by some new samples."""
        columns = ((self.cells, cells), (self.rewards, rewards), (self.propensities, propensities))
        return [np.concatenate([old[len(self.stages) :], new]) for old, new in columns]


@dataclass
class Round:
    """A plan and its samples. ``start`` counts all the samples that were told before it."""

    p: Floats
    size: int
    start: int
    samples: Samples = field(default_factory=Samples)


def counts_of(cells: Ints, shape: tuple[int, ...], weights: Floats | None = None) -> Floats:
    """Count samples in a (contexts, actions) table."""
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(float)


def counted(tally: Tally, p: Floats, batch: Batch, shuffled: bool) -> tuple[Tally, Ints]:
    """Count a batch, with a new model whenever the data has doubled. Return each sample's stage.

    A batch from one design may come sorted, so it is dealt to the stages at random.
    """
    size = len(batch.cells)
    stages, order, start = np.zeros(size, dtype=np.int64), np.arange(size), 0
    if shuffled and tally.room(p) < size:
        order = np.random.default_rng(tally.size).permutation(size)
    while start < size:
        tally = tally if tally.room(p) > 0 else tally.opened(p)
        rows = np.sort(order[start : start + tally.room(p)])
        tally, start = tally.added(batch.take(rows)), start + len(rows)
        stages[rows] = len(tally.stages) - 1
    return tally, stages


def logged_design(problem: ContextualBandit, cells: Ints, propensities: Floats) -> Floats:
    """Give each cell its action's least propensity, or 0 where the log plainly had less.

    Weighing a sample by this over its own propensity makes the log look drawn from that design.
    """
    least = np.full(problem.shape[1], np.inf)
    np.minimum.at(least, cells % problem.shape[1], propensities)
    p = np.where(np.isfinite(least), least, 0.0) * problem.playable
    arrivals = counts_of(cells, p.shape).sum(axis=1)
    if reason := fit.gross_drift(problem, arrivals):
        raise InputError(f"The log does not fit the problem: {reason}. Give other probabilities.")
    shares = p.take(cells) / propensities
    by_cell, by_action = fit.misplaced(counts_of(cells, p.shape, shares), arrivals, p)
    if (over := (by_cell > 0).any(axis=0) | (by_action > 0)).any():
        raise InputError(
            f'The log does not fit its propensities: "{problem.action_names[int(over.argmax())]}" '
            "was played far more often than they say. Give the chance that each sample's own "
            "action had."
        )
    p[by_cell < 0] = 0.0
    shares = p.take(cells) / propensities
    by_action = fit.misplaced(counts_of(cells, p.shape, shares), arrivals, p)[1]
    p[:, by_action < 0] = 0.0
    if (rare := np.flatnonzero((by_cell < 0).any(axis=0) | (by_action < 0))).size:
        names = listing([problem.action_names[action] for action in rare.tolist()])
        warn(f"The log had no chance of {names} in some places, so it proves nothing there.")
    return p


def is_one_design(problem: ContextualBandit, batch: Batch, p: Floats) -> bool:
    """Tell whether a log gave each cell one propensity. If not, check that it is in order."""
    most = np.zeros(p.size)
    np.maximum.at(most, batch.cells, batch.shares)
    if (most[batch.cells] == batch.shares).all():
        return True
    for part in (len(batch.cells) // 8, len(batch.cells) // 2):
        cells, _, shares = batch.take(np.arange(part))
        arrivals = counts_of(cells, p.shape).sum(axis=1)
        by_cell, by_action = fit.misplaced(counts_of(cells, p.shape, shares), arrivals, p)
        if by_cell.any() or by_action.any() or fit.gross_drift(problem, arrivals):
            raise InputError(
                "The log's propensities change, and its first rows do not fit them. Give the rows "
                "in the order in which they were logged."
            )
    return False
