"""Whether samples were told before.

Samples carry no identity, and honest batches can be equal: short ones, sorted ones, or those of a
balanced design. So a match is a repeat only if chance could hardly have made it.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from decopt.core.arrays import Floats, Ints
from decopt.pac.learning.fit import SURPRISE
from decopt.pac.learning.samples import Round, Samples

#: A sample as one number, to compare and sort: its cell, plus its reward times i.
Keys = NDArray[np.complex128]

#: The lengths at which a batch's ends are tried, until one is distinctive.
_PROBES = (24, 48, 64, 128, 512, 4096)
#: An order is irregular if it has this many different triples of consecutive runs.
_IRREGULAR = 20
#: A batch is sought this many times its length back, so that telling stays linear in the samples.
_REACH, _MOST_REACH = 200, 10**6


def is_whole_round(source: Round, cells: Ints, rewards: Floats) -> bool:
    """Tell whether a batch is, in order, exactly what filled the round that it is told to."""
    told = source.samples
    return (
        len(cells) == len(told) == source.size
        and np.array_equal(cells, told.cells)
        and np.array_equal(rewards, told.rewards)
    )


def is_among(told: Sequence[Samples], cells: Ints, rewards: Floats, chances: Floats) -> bool:
    """Tell whether a batch overlaps earlier samples, or is the latest ones in another order."""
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
