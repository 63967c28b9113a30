"""The samples that a learner was told, and the tests that they are what they are said to be."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.errors import InputError, warn
from decopt.core.names import listing
from decopt.pac.inputs import counts_of
from decopt.pac.problem import ContextualBandit

#: Honest data fails one test with a chance of about ``exp(-21)``, which is below 1e-9.
SURPRISE = 21.0
#: Contexts are refused once this share of them is shown to be out of place.
_MOST_DRIFT = 0.05
#: The rarest contexts may be absent unnoticed, up to this share of all arrivals.
_RARE = 0.01
#: A sample as one number, to compare and sort: its cell, plus its reward times i.
Keys = NDArray[np.complex128]
#: The lengths at which a batch's ends are tried, until one is distinctive.
_PROBES = (24, 48, 64, 128, 512, 4096)
#: An order is irregular if it has this many different triples of consecutive runs.
_IRREGULAR = 20
#: A batch is sought this many times its length back, so that telling stays linear in the samples.
_REACH, _MOST_REACH = 200, 10**6


class SampleBatch(NamedTuple):
    """Samples. A cell is ``context * actions + action``."""

    cells: Ints
    rewards: Floats
    #: The stage's ``p`` over the true propensity: 1, except in logged data.
    shares: Floats

    def take(self, rows: Ints) -> "SampleBatch":
        """Keep some of the samples."""
        return SampleBatch(self.cells[rows], self.rewards[rows], self.shares[rows])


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
class PlannedRound:
    """A plan and its samples. ``start`` counts all the samples that were told before it."""

    p: Floats
    size: int
    start: int
    samples: Samples = field(default_factory=Samples)


def logged_design(problem: ContextualBandit, cells: Ints, propensities: Floats) -> Floats:
    """Give each cell its action's least propensity, or 0 where the log plainly had less.

    Weighing a sample by this over its own propensity makes the log look drawn from that design.
    """
    least = np.full(problem.shape[1], np.inf)
    np.minimum.at(least, cells % problem.shape[1], propensities)
    p = np.where(np.isfinite(least), least, 0.0) * problem.playable
    arrivals = counts_of(cells, p.shape).sum(axis=1)
    if reason := gross_drift(problem, arrivals):
        raise InputError(f"The log does not fit the problem: {reason}. Give other probabilities.")
    shares = p.take(cells) / propensities
    by_cell, by_action = misplaced(counts_of(cells, p.shape, shares), arrivals, p)
    if (over := (by_cell > 0).any(axis=0) | (by_action > 0)).any():
        raise InputError(
            f'The log does not fit its propensities: "{problem.action_names[int(over.argmax())]}" '
            "was played far more often than they say. Give the chance that each sample's own "
            "action had."
        )
    p[by_cell < 0] = 0.0
    shares = p.take(cells) / propensities
    by_action = misplaced(counts_of(cells, p.shape, shares), arrivals, p)[1]
    p[:, by_action < 0] = 0.0
    if (rare := np.flatnonzero((by_cell < 0).any(axis=0) | (by_action < 0))).size:
        names = listing([problem.action_names[action] for action in rare.tolist()])
        warn(f"The log had no chance of {names} in some places, so it proves nothing there.")
    return p


def is_one_design(problem: ContextualBandit, batch: SampleBatch, p: Floats) -> bool:
    """Tell whether a log gave each cell one propensity. If not, check that it is in order."""
    most = np.zeros(p.size)
    np.maximum.at(most, batch.cells, batch.shares)
    if (most[batch.cells] == batch.shares).all():
        return True
    for part in (len(batch.cells) // 8, len(batch.cells) // 2):
        cells, _, shares = batch.take(np.arange(part))
        arrivals = counts_of(cells, p.shape).sum(axis=1)
        by_cell, by_action = misplaced(counts_of(cells, p.shape, shares), arrivals, p)
        if by_cell.any() or by_action.any() or gross_drift(problem, arrivals):
            raise InputError(
                "The log's propensities change, and its first rows do not fit them. Give the rows "
                "in the order in which they were logged."
            )
    return False


def surprising(observed: Floats, trials: Floats | float, chances: Floats) -> Mask:
    """Mark the sums of terms in [0, 1] that Hoeffding's bound puts too far from their means."""
    divergence = np.zeros(observed.shape)
    for count, expected in (
        (observed, trials * chances),
        (trials - observed, trials * (1 - chances)),
    ):
        divergence += count * np.log(np.maximum(count, 1e-300) / np.maximum(expected, 1e-300))
    return divergence > SURPRISE + math.log(observed.size)


def misplaced(observed: Floats, arrivals: Floats, p: Floats) -> tuple[Floats, Floats]:
    """Test each cell, and each action over all contexts: 1 for too many, -1 for too few, or 0."""
    expected, size = arrivals[:, None] * p, max(float(arrivals.sum()), 1.0)
    cells = np.where(surprising(observed, arrivals[:, None], p), np.sign(observed - expected), 0.0)
    played, due = observed.sum(axis=0), expected.sum(axis=0)
    return cells, surprising(played, size, due / size) * np.sign(played - due)


def misfit(problem: ContextualBandit, counts: Floats, p: Floats) -> str | None:
    """Describe how (contexts, actions) counts contradict a design or the contexts' chances."""
    arrivals = counts.sum(axis=1)
    cells, actions = misplaced(counts, arrivals, p)
    if actions.any():
        action = int(actions.argmax() if actions.max() > 0 else actions.argmin())
        return (
            f'action "{problem.action_names[action]}" has {counts[:, action].sum():,.0f} of '
            f"{counts.sum():,.0f} samples, where about {arrivals @ p[:, action]:,.0f} were due"
        )
    if cells.any():
        context, action = np.argwhere(cells)[0].tolist()
        return (
            f'in context "{problem.context_names[context]}", action '
            f'"{problem.action_names[action]}" has {counts[context, action]:,.0f} of '
            f"{arrivals[context]:,.0f} samples, where its chance was {p[context, action]:.3g}"
        )
    return gross_drift(problem, arrivals)


def fewest_to_test(problem: ContextualBandit, p: Floats) -> float:
    """Return the number of samples in which these tests notice an absent action or context."""
    actions, contexts = problem.context_probabilities @ p, np.sort(problem.context_probabilities)
    least = min(actions[actions > 0].min(), contexts[contexts.cumsum() > _RARE][0])
    return float((SURPRISE + math.log(p.size)) / least)


def drift(problem: ContextualBandit, arrivals: Floats) -> str | None:
    """Describe a context that arrives at another rate than its probability."""
    wrong = surprising(arrivals, float(arrivals.sum()), problem.context_probabilities)
    return _rate(problem, arrivals, int(wrong.argmax())) if wrong.any() else None


def overturned(
    problem: ContextualBandit, arrivals: Floats, leader: Ints, bound: float, delta: float
) -> bool:
    """Tell whether the contexts that came put in doubt a bound that rests on their probabilities.

    They do if they favour some rival by more than chance would at the level ``delta``, and at
    twice their drift that rival would beat the leader by more than the bound.
    """
    chances, size = problem.context_probabilities, float(arrivals.sum())
    if len(chances) == 1 or not size:
        return False
    excess, contexts = arrivals / size - chances, np.arange(len(chances))
    doubled = (chances + 2 * excess).clip(0)
    rival = problem.argmax(doubled[:, None] * problem.rewards)
    gains = problem.rewards[contexts, rival] - problem.rewards[contexts, leader]
    variance = chances @ (gains - chances @ gains) ** 2
    return bool(
        doubled @ gains > bound
        and excess @ gains > math.sqrt(-2 * math.log(delta) * variance / size)
    )


def gross_drift(problem: ContextualBandit, arrivals: Floats) -> str | None:
    """Describe a drift that is large in total variation, by McDiarmid's bound."""
    chances, size = problem.context_probabilities, max(float(arrivals.sum()), 1.0)
    errors = np.abs(arrivals / size - chances)
    noise = (np.sqrt(chances * (1 - chances)).sum() / 2 + math.sqrt(SURPRISE / 2)) / size**0.5
    gross = errors.sum() / 2 > _MOST_DRIFT + noise
    return _rate(problem, arrivals, int(errors.argmax())) if gross else None


def _rate(problem: ContextualBandit, arrivals: Floats, context: int) -> str:
    return (
        f'context "{problem.context_names[context]}" has {arrivals[context]:,.0f} of '
        f"{arrivals.sum():,.0f} samples, where its probability is "
        f"{problem.context_probabilities[context]:.3g}"
    )


def is_whole_round(source: PlannedRound, cells: Ints, rewards: Floats) -> bool:
    """Tell whether a batch is, in order, exactly what filled the round that it is told to."""
    told = source.samples
    return (
        len(cells) == len(told) == source.size
        and np.array_equal(cells, told.cells)
        and np.array_equal(rewards, told.rewards)
    )


def is_among(told: Sequence[Samples], cells: Ints, rewards: Floats, chances: Floats) -> bool:
    """Tell whether a batch overlaps earlier samples, or is the latest ones in another order.

    Samples carry no identity, and honest batches can be equal: short ones, sorted ones, or those of
    a balanced design. So a match is a repeat only if chance could hardly have made it.
    """
    size = len(cells)
    if size < _IRREGULAR or not any(told):
        return False
    new, reach = _keys(cells, rewards), max(2 * size, min(_REACH * size, _MOST_REACH))
    level = SURPRISE + math.log(sum(map(len, told)))
    ends = {step: _distinctive(new[::step], chances[::step], level) for step in (1, -1)}
    for samples in filter(None, told):
        old = _keys(np.array(samples.cells[-reach:]), np.array(samples.rewards[-reach:]))
        if any(
            probe and _overlaps(old[::step], new[::step], probe) for step, probe in ends.items()
        ):
            return True
        latest = old[-size:]
        alike = len(latest) == size and latest.real.sum() == new.real.sum()
        if alike and np.array_equal(np.sort(latest), np.sort(new)) and _spread(new) > level:
            return True
    return False


def _keys(cells: Ints, rewards: Floats) -> Keys:
    return np.asarray(cells + 1j * rewards)


def _distinctive(keys: Keys, chances: Floats, level: float) -> int:
    """Count the first samples that chance would repeat with odds of about ``exp(-level)``, or 0."""
    for probe in _PROBES:
        head = keys[:probe]
        if _spread(head) > level or (-np.log(chances[:probe]).sum() > level and _irregular(head)):
            return len(head)
        if probe >= len(keys):
            break
    return 0


def _spread(keys: Keys) -> float:
    """Estimate minus the log of the chance that each cell's rewards recur, in whatever order."""
    values, counts = np.unique(keys, return_counts=True)
    # Two Poisson counts of mean n agree with a chance of about (4 pi n)^(-1/2).
    free = np.diff(values.real) == 0
    return float(np.log(4 * math.pi * np.minimum(counts[1:], counts[:-1])[free]).sum() / 2)


def _irregular(keys: Keys) -> bool:
    """Tell a random order from a sorted or a periodic one."""
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    runs = [*zip(keys[starts].tolist(), np.diff(starts, append=len(keys)).tolist(), strict=True)]
    return len({*zip(runs, runs[1:], runs[2:], strict=False)}) >= _IRREGULAR


def _overlaps(old: Keys, new: Keys, probe: int) -> bool:
    """Tell whether ``new`` starts in ``old``, and agrees for ``probe`` or more until one ends."""
    starts = np.flatnonzero(old[: max(len(old) - probe + 1, 0)] == new[0])
    for offset in range(1, probe):
        if len(starts := starts[old[starts + offset] == new[offset]]) <= 1:
            break
    return any(np.array_equal(old[at : at + len(new)], new[: len(old) - at]) for at in starts)
