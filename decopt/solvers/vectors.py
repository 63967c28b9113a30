"""Dot products for kernels."""

from decopt.arrays import Floats
from decopt.solvers.jit import fused, inlined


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
