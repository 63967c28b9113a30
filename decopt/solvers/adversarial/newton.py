"""The Newton system of the interior-point method, which has the shape of an arrow.

Each best decision b has a block of its own. Its unknowns are the changes in what each cell costs
that b. The blocks share a relative change for each cell, the step in ``p``, the change in the value
and the multiplier of ``sum(p) = 1``, in that order. The system is symmetric. The blocks are
definite, so they need no pivoting, and only their upper triangles are used.
"""

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.jit import inner, kernel
from decopt.solvers.lu import decompose, solve_one, subtract


@kernel()
def factor(
    rows: Floats, shown: Floats, p: Floats, p_stiffness: Floats, stiffness: Floats,
    masses: Floats, roots: Floats, ratios: Floats,
) -> tuple[Floats, Floats, Ints]:  # fmt: skip
    """Return each block's eliminated rows, and the shared system's factors and pivots.

    ``rows`` is each model's derivative in a block's unknowns, in ``p`` and in the value, and
    the stiffnesses are ``p`` and the (decisions, models) prior over their slacks.
    """
    decisions, cells = shown.shape
    width = rows.shape[1]
    blocks = np.zeros((decisions, cells, cells + width))
    shared, played = np.zeros((width + 1, width + 1)), p @ shown
    scaled = np.empty_like(rows)
    border, divided = np.empty((cells, width)), np.empty((cells, width))
    for b in range(decisions):
        for model in range(len(rows)):
            for at in range(width):
                scaled[model, at] = stiffness[b, model] * rows[model, at]
        gram, block = scaled.T @ rows, blocks[b]
        for cell in range(cells):
            for at in range(width):
                block[cell, at + cells * (at >= cells)] = gram[cell, at]
        for cell in range(cells):
            block[cell, cell] += 2 * masses[b, cell] / (played[cell] * ratios[b, cell])
            block[cell, cells + cell] = -2 * masses[b, cell]
        _eliminate(block)
        for cell in range(cells):
            for at in range(width):
                border[cell, at] = block[cell, cells + at]
                divided[cell, at] = border[cell, at] / block[cell, cell]
        removed = divided.T @ border
        for row in range(width):
            for column in range(row, width):
                kept = gram[row, column] if row >= cells else 0.0
                shared[row, column] += kept - removed[row, column]
    for a in range(decisions):
        for cell in range(cells):
            if shown[a, cell]:
                coupling = 2 * roots[cell] ** 2 * shown[a, cell]
                shared[cell, cells + a] += coupling
                for other in range(a, decisions):
                    shared[cells + a, cells + other] -= coupling * shown[other, cell] / played[cell]
        shared[cells + a, cells + a] += 1 / p_stiffness[a]
        shared[cells + a, width] = 1.0
    for row in range(width + 1):
        for column in range(row):
            shared[row, column] = shared[column, row]
    pivots = np.empty(width + 1, dtype=np.int64)
    decompose(shared, len(shared), pivots)
    return blocks, shared, pivots


@kernel()
def substitute(blocks: Floats, shared: Floats, pivots: Ints, own: Floats, common: Floats) -> None:
    """Turn the right sides of the blocks, and of the shared system, into the solution."""
    decisions, cells, size = blocks.shape
    sides = np.zeros((decisions, size))
    for b in range(decisions):
        for cell in range(cells):
            sides[b, cell] = own[b, cell]
        _forward(blocks[b], sides[b])
        subtract(common[:-1], -1.0, sides[b, cells:])
    solve_one(shared, len(shared), pivots, common)
    for b in range(decisions):
        for at in range(cells, size):
            sides[b, at] = common[at - cells]
        _backward(blocks[b], sides[b])
        for cell in range(cells):
            own[b, cell] = sides[b, cell]


@inner
def _eliminate(matrix: Floats) -> None:
    """Run Gaussian elimination on the first rows of a symmetric matrix."""
    for pivot in range(len(matrix)):
        for row in range(pivot + 1, len(matrix)):
            multiple = matrix[pivot, row] / matrix[pivot, pivot]
            subtract(matrix[row, row:], multiple, matrix[pivot, row:])


@inner
def _forward(matrix: Floats, side: Floats) -> None:
    for pivot in range(len(matrix)):
        multiple = side[pivot] / matrix[pivot, pivot]
        subtract(side[pivot + 1 :], multiple, matrix[pivot, pivot + 1 :])


@inner
def _backward(matrix: Floats, side: Floats) -> None:
    for pivot in range(len(matrix) - 1, -1, -1):
        rest = side[pivot]
        for at in range(pivot + 1, len(side)):
            rest -= matrix[pivot, at] * side[at]
        side[pivot] = rest / matrix[pivot, pivot]
