"""The one type of bracket: two certified ends, and the width within which they count as closed."""

import math
from dataclasses import dataclass


def is_closed(lower: float, upper: float, tolerance: float) -> bool:
    """Tell whether two ends are within a finite tolerance. Equal infinite ends are.

    >>> is_closed(1.0, 1.5, 0.5), is_closed(math.inf, math.inf, 0.0), is_closed(0.0, 1.0, math.inf)
    (True, True, False)
    """
    return bool(lower == upper or upper - lower <= tolerance < math.inf)


@dataclass(frozen=True, eq=False)
class Bracket:
    """An interval that holds a program's value. A subclass adds the witnesses of its ends.

    >>> Bracket(1.0, 1.5, tolerance=0.1).closed
    False
    """

    lower: float
    upper: float
    #: The widest bracket that counts as closed.
    tolerance: float

    @property
    def closed(self) -> bool:
        """Whether the bracket is within its tolerance."""
        return is_closed(self.lower, self.upper, self.tolerance)
