"""Dot products and LU factors for kernels, which never raise on a singular matrix.

A matrix is stored whole, but only entries within ``band`` places of the diagonal are read. Rows are
exchanged only where that is all of them, so a narrower matrix must be positive definite.
"""

from decopt.core.arrays import Floats, Ints
from decopt.numerics.jit import fused, inlined, inner

#: Below this band, a plain loop beats a call to the vector one.
_NARROW = 4


@inlined
def _dot_in_order(first: Floats, second: Floats) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


#: ``first . second`` over the length of the first, by vector instructions.
dot = fused(_dot_in_order, reorder=True)


@inlined
def repeatable_dot(first: Floats, second: Floats, small: bool) -> float:
    """Add in order if the problem is small enough to run uncompiled, so that both ways agree."""
    return _dot_in_order(first, second) if small else dot(first, second)


@inlined
def subtract(target: Floats, factor: float, source: Floats) -> None:
    """Do ``target -= factor * source``, over the length of the target."""
    if factor != 0:
        for at in range(len(target)):
            target[at] -= factor * source[at]


@inner
def decompose(matrix: Floats, band: int, pivots: Ints) -> None:
    """Overwrite a matrix with its factors, holding the inverse of each pivot on the diagonal."""
    size = len(matrix)
    for at in range(size):
        best, stop = at, min(at + band + 1, size)
        for row in range(at + 1, size if band >= size - 1 else 0):
            if abs(matrix[row, at]) > abs(matrix[best, at]):
                best = row
        pivots[at] = best
        for column in range(size if best != at else 0):
            matrix[at, column], matrix[best, column] = matrix[best, column], matrix[at, column]
        for row in range(at + 1, stop):
            if matrix[row, at] != 0:
                matrix[row, at] /= matrix[at, at]
                subtract(matrix[row, at + 1 : stop], matrix[row, at], matrix[at, at + 1 : stop])
        matrix[at, at] = 1 / matrix[at, at]


@inner
def solve_many(factors: Floats, band: int, pivots: Ints, sides: Floats) -> None:
    """Overwrite each column of ``sides`` with its solution."""
    size, width = sides.shape
    for at in range(size):
        for column in range(width if pivots[at] != at else 0):
            other = sides[pivots[at], column]
            sides[pivots[at], column], sides[at, column] = sides[at, column], other
        for row in range(max(at - band, 0), at):
            subtract(sides[at], factors[at, row], sides[row])
    for at in range(size - 1, -1, -1):
        for row in range(at + 1, min(at + band + 1, size)):
            subtract(sides[at], factors[at, row], sides[row])
        inverse, side = factors[at, at], sides[at]
        for column in range(width):
            side[column] *= inverse


@inner
def solve_one(factors: Floats, band: int, pivots: Ints, side: Floats) -> None:
    """Overwrite a vector with its solution."""
    size = len(side)
    for at in range(size):
        side[pivots[at]], side[at] = side[at], side[pivots[at]]
        side[at] -= _partial_dot(factors[at], side, max(at - band, 0), at)
    for at in range(size - 1, -1, -1):
        known = _partial_dot(factors[at], side, at + 1, min(at + band + 1, size))
        side[at] = (side[at] - known) * factors[at, at]


@inlined
def _partial_dot(first: Floats, second: Floats, start: int, stop: int) -> float:
    if stop - start >= _NARROW:
        return dot(first[start:stop], second[start:stop])
    total = 0.0
    for at in range(start, stop):
        total += first[at] * second[at]
    return total
