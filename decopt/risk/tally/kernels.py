"""The loops over the states of one layer. :mod:`decopt.risk.tally.space` explains the layout."""

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.numerics.jit import BOOL, INT, inlined, kernel, never_small, reads, writes
from decopt.risk.tally import stand_ins

_MOVES = "uint8"


@inlined
def _add_scaled(total: Floats, terms: Floats, factor: float, count: int) -> None:
    for at in range(count):
        total[at] += factor * terms[at]


@inlined
def _scale(scaled: Floats, terms: Floats, factor: float, count: int) -> None:
    for at in range(count):
        scaled[at] = factor * terms[at]


@inlined
def _keep_least(values: Floats, moves: Ints, offers: Floats, move: int, count: int) -> None:
    for at in range(count):
        is_less = offers[at] < values[at]
        moves[at] = move if is_less else moves[at]
        values[at] = offers[at] if is_less else values[at]


@kernel(
    reads(3), reads(1, INT), reads(2, INT), reads(2, INT), reads(3, INT), writes(2),
    size=never_small, meanwhile=stand_ins.fill_chances, _nrt=False,
)  # fmt: skip
def fill_chances(
    chances: Floats, kinds: Ints, sizes: Ints, cells: Ints, following: Ints, table: Floats
) -> None:
    """Add each tally's chance to a (cells, models) table of zeros, one outcome at a time.

    ``chances`` is (decisions, outcomes, models).
    """
    models = table.shape[1]
    for decision in range(len(kinds)):
        table[cells[decision, 0], :] = 1.0
        for pulls in range(sizes.shape[1] - 1):
            for outcome in range(kinds[decision]):
                factors = chances[decision, outcome]
                for rank in range(sizes[decision, pulls]):
                    old = table[cells[decision, pulls] + rank]
                    new = table[cells[decision, pulls + 1] + following[decision, outcome, rank]]
                    for model in range(models):
                        new[model] += factors[model] * old[model]


@kernel(
    reads(1, INT), reads(2, INT), reads(1, INT), reads(2, INT), reads(2, INT), reads(2), reads(3),
    writes(1), writes(2),
    size=never_small, meanwhile=stand_ins.add_losses, _nrt=False, fastmath={"contract"},
)  # fmt: skip
def add_losses(
    blocks: Ints,
    pulls: Ints,
    offsets: Ints,
    sizes: Ints,
    cells: Ints,
    table: Floats,
    losses: Floats,
    joint: Floats,
    totals: Floats,
) -> None:
    """Add ``sum_M chance_M(state) losses[block, M, choice]`` to the (choices, states) totals.

    ``table`` is (models, cells). ``losses`` has one block if all share it.
    """
    for block in blocks:
        own, last = losses[block % len(losses)], 0
        for decision in range(pulls.shape[1]):
            if sizes[decision, pulls[block, decision]] > 1:
                last = decision
        length = sizes[last, pulls[block, last]]
        for model in range(len(table)):
            # The chances of the other decisions' tallies multiply out in place.
            joint[0], inner = 1.0, 1
            for decision in range(pulls.shape[1]):
                if decision != last:
                    size = sizes[decision, pulls[block, decision]]
                    row = table[model, cells[decision, pulls[block, decision]] :]
                    if inner == 1:
                        _scale(joint, row, joint[0], size)
                    else:
                        for rank in range(1, size):
                            _scale(joint[rank * inner :], joint, row[rank], inner)
                        for at in range(inner):
                            joint[at] *= row[0]
                    inner *= size
            row = table[model, cells[last, pulls[block, last]] :]
            for choice in range(len(totals)):
                loss, total = own[model, choice], totals[choice, offsets[block] :]
                if loss > 0 and inner == 1:
                    _add_scaled(total, row, loss * joint[0], length)
                elif loss > 0:
                    for rank in range(length):
                        _add_scaled(total[rank * inner :], joint, loss * row[rank], inner)


@kernel(
    reads(1, INT), reads(2, INT), reads(1, INT), reads(2, INT), reads(1, INT), reads(2, BOOL),
    reads(2, INT), INT, reads(1, INT), reads(3, INT), reads(2, INT), reads(2), reads(1), writes(1),
    writes(1), writes(1, _MOVES),
    size=never_small, meanwhile=stand_ins.step_back, _nrt=False, fastmath={"contract"},
)  # fmt: skip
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
    offers: Floats,
    values: Floats,
    moves: Ints,
) -> None:
    """Give each state of some blocks the least value of an allowed decision, and that decision."""
    for block in blocks:
        count, inner = offsets[block + 1] - offsets[block], 1
        own_values, own_moves = values[offsets[block] :], moves[offsets[block] :]
        for at in range(count):
            own_values[at] = np.inf
        for decision in range(pulls.shape[1]):
            played, child = pulls[block, decision], children[block, decision]
            size, longer = (
                sizes[decision, played],
                sizes[decision, min(played + cohort, sizes.shape[1] - 1)],
            )
            if child >= 0:
                for at in range(count):
                    offers[at] = 0.0
                for outcome in range(widths[decision]):
                    ranks = following[decision, outcome]
                    weights = shares[outcome, cells[decision, played] :]
                    is_shift = ranks[size - 1] - ranks[0] == size - 1
                    for outer in range(count // (inner * size)):
                        total = offers[outer * size * inner :]
                        terms = later[later_offsets[child] + outer * longer * inner :]
                        if inner == 1 and is_shift:
                            shifted = terms[ranks[0] :]
                            for rank in range(size):
                                total[rank] += weights[rank] * shifted[rank]
                        else:
                            for rank in range(size):
                                _add_scaled(
                                    total[rank * inner :],
                                    terms[ranks[rank] * inner :],
                                    weights[rank],
                                    inner,
                                )
                if barred.shape[1] > 0:
                    own_barred = barred[decision, offsets[block] :]
                    for at in range(count):
                        offers[at] = np.inf if own_barred[at] else offers[at]
                _keep_least(own_values, own_moves, offers, decision, count)
            inner *= size


@kernel(
    reads(1, INT), reads(1, _MOVES), reads(1), reads(2, INT), reads(1, INT), reads(2, INT),
    reads(1, INT), reads(2, INT), INT, reads(1, INT), reads(3, INT), reads(2, INT), reads(2),
    writes(1),
    size=never_small, meanwhile=stand_ins.step_forward, _nrt=False,
)  # fmt: skip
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
    """Pass the flows of some sorted states on to the next layer. A move past the decisions ends."""
    block = 0
    for at in range(len(states)):
        while offsets[block + 1] <= states[at]:
            block += 1
        decision, inner = int(moves[at]), 1
        if decision < pulls.shape[1]:
            for earlier in range(decision):
                inner *= sizes[earlier, pulls[block, earlier]]
            played = pulls[block, decision]
            rest, within = divmod(states[at] - offsets[block], inner)
            outer, rank = divmod(rest, sizes[decision, played])
            first = later_offsets[children[block, decision]] + within
            first += outer * sizes[decision, played + cohort] * inner
            for outcome in range(widths[decision]):
                share = shares[outcome, cells[decision, played] + rank]
                later[first + following[decision, outcome, rank] * inner] += share * flows[at]


@kernel(
    reads(2, INT), reads(1), reads(1, INT), reads(2), writes(1), writes(2),
    size=never_small, meanwhile=stand_ins.add_endings, _nrt=False, fastmath={"contract"},
)  # fmt: skip
def add_endings(
    cells: Ints, flows: Floats, groups: Ints, table: Floats, joint: Floats, totals: Floats
) -> None:
    """Add each ending's chance to its group's row of the (groups, models) totals."""
    models, last = len(joint), cells.shape[1] - 1
    for at in range(len(flows)):
        _scale(joint, table[cells[at, 0]], flows[at], models)
        for decision in range(1, last):
            row = table[cells[at, decision]]
            for model in range(models):
                joint[model] *= row[model]
        total, row = totals[groups[at]], table[cells[at, last]]
        for model in range(models):
            total[model] += joint[model] * row[model]
