"""Small dense systems for kernels, which never raise on a singular matrix."""

from decopt.arrays import Floats, Ints
from decopt.solvers.jit import inner
from decopt.solvers.vectors import dot


@inner
def subtract(target: Floats, factor: float, source: Floats) -> None:
    """Take a multiple of ``source`` from ``target``."""
    if factor != 0:
        for at in range(len(target)):
            target[at] -= factor * source[at]


@inner
def decompose(matrix: Floats, pivots: Ints) -> None:
    """Overwrite a matrix with its LU factors, by partial pivoting."""
    size = len(matrix)
    for at in range(size):
        best = at
        for row in range(at + 1, size):
            if abs(matrix[row, at]) > abs(matrix[best, at]):
                best = row
        pivots[at] = best
        for column in range(size if best != at else 0):
            matrix[at, column], matrix[best, column] = matrix[best, column], matrix[at, column]
        for row in range(at + 1, size):
            if matrix[row, at] != 0:
                matrix[row, at] /= matrix[at, at]
                subtract(matrix[row, at + 1 :], matrix[row, at], matrix[at, at + 1 :])


@inner
def solve_many(factors: Floats, pivots: Ints, sides: Floats) -> None:
    """Overwrite the columns of ``sides`` with their solutions."""
    size, width = sides.shape
    for at in range(size):
        for column in range(width if pivots[at] != at else 0):
            other = sides[pivots[at], column]
            sides[pivots[at], column], sides[at, column] = sides[at, column], other
        for row in range(at):
            if factors[at, row] != 0:
                subtract(sides[at], factors[at, row], sides[row])
    for at in range(size - 1, -1, -1):
        for row in range(at + 1, size):
            if factors[at, row] != 0:
                subtract(sides[at], factors[at, row], sides[row])
        inverse = 1 / factors[at, at]
        for column in range(width):
            sides[at, column] *= inverse


@inner
def solve_one(factors: Floats, pivots: Ints, side: Floats) -> None:
    """Overwrite ``side`` with the solution."""
    for at in range(len(side)):
        side[pivots[at]], side[at] = side[at], side[pivots[at]]
        side[at] -= dot(factors[at, :at], side)
    for at in range(len(side) - 1, -1, -1):
        side[at] = (side[at] - dot(factors[at, at + 1 :], side[at + 1 :])) / factors[at, at]
