"""The loops of :mod:`decopt.risk.tally.kernels` in numpy, which serve until those are compiled."""

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask


def fill_chances(
    chances: Floats, kinds: Ints, sizes: Ints, cells: Ints, following: Ints, table: Floats
) -> None:
    """Add each tally's chance to a table of zeros."""
    for decision, starts in enumerate(cells):
        table[starts[0]] = 1.0
        for size, old, new in zip(sizes[decision], starts, starts[1:], strict=False):
            for outcome in range(kinds[decision]):
                added = chances[decision, outcome] * table[old : old + size]
                table[new + following[decision, outcome, :size]] += added


def add_losses(
    blocks: Ints,
    pulls: Ints,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    table: Floats,
    losses: Floats,
    _: Floats,
    totals: Floats,
) -> None:
    """Add the models' weighted losses to each state's totals."""
    for block in blocks:
        spans = zip(cells, sizes, pulls[block], strict=True)
        joint, *middle = (table[:, starts[n] :][:, : lengths[n]] for starts, lengths, n in spans)
        last = middle.pop() if middle else np.ones((len(table), 1))
        for rows in middle:
            joint = (rows[:, :, None] * joint[:, None]).reshape(len(table), -1)
        weighted = losses[block % len(losses)].T[:, None] * last.T
        totals[:, offsets[block] : offsets[block + 1]] += (weighted @ joint).reshape(
            len(totals), -1
        )


def step_back(
    blocks: Ints,
    pulls: Ints,
    offsets: Ints,
    children: Ints,
    later_offsets: Ints,
    barred: Mask,
    sizes: Ints,
    cohort: int,
    widths: Ints,
    following: Ints,
    cells: Ints,
    shares: Floats,
    later: Floats,
    _: Floats,
    values: Floats,
    moves: Ints,
) -> None:
    """Give each state the least value of an allowed decision, and that decision."""
    for block in blocks:
        own, inner = slice(offsets[block], offsets[block + 1]), 1
        values[own] = np.inf
        for decision, (played, child) in enumerate(zip(pulls[block], children[block], strict=True)):
            size, width = sizes[decision, played], widths[decision]
            if child >= 0:
                terms = later[later_offsets[child] : later_offsets[child + 1]]
                terms = terms.reshape(-1, sizes[decision, played + cohort], inner)
                weights = shares[:width, cells[decision, played] :][:, :size]
                terms = terms[:, following[decision, :width, :size]]
                offers = np.einsum("uori,or->uri", terms, weights).ravel()
                if barred.shape[1]:
                    offers[barred[decision, own]] = np.inf
                np.putmask(moves[own], offers < values[own], decision)
                np.minimum(values[own], offers, out=values[own])
            inner *= size


def step_forward(
    states: Ints,
    moves: Ints,
    flows: Floats,
    pulls: Ints,
    offsets: Ints,
    children: Ints,
    later_offsets: Ints,
    sizes: Ints,
    cohort: int,
    widths: Ints,
    following: Ints,
    cells: Ints,
    shares: Floats,
    later: Floats,
) -> None:
    """Pass the flows of some states on to the next layer."""
    shapes = sizes[np.arange(len(sizes)), pulls]
    for decision, width in enumerate(widths):
        own = moves == decision
        blocks = offsets.searchsorted(states[own], "right") - 1
        played, inner = pulls[blocks, decision], shapes[:, :decision].prod(axis=1)[blocks]
        rest, within = np.divmod(states[own] - offsets[blocks], inner)
        outer, ranks = np.divmod(rest, sizes[decision, played])
        first = later_offsets[children[blocks, decision]] + within
        ranked = outer * sizes[decision, played + cohort] + following[decision, :width][:, ranks]
        passed = shares[:width, cells[decision, played] + ranks] * flows[own]
        np.add.at(later, (first + ranked * inner).ravel(), passed.ravel())


def add_endings(
    cells: Ints, flows: Floats, groups: Ints, table: Floats, _: Floats, totals: Floats
) -> None:
    """Add each ending's chance to its group's totals."""
    order = np.argsort(groups, kind="stable")
    for part in np.array_split(order, -(-len(order) // 4096) or 1):
        joint = flows[part, None] * table[cells[part]].prod(axis=1)
        distinct, starts = np.unique(groups[part], return_index=True)
        totals[distinct] += np.add.reduceat(joint, starts)
