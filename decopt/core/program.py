"""What every minimax program offers, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.names import Names


def is_closed(lower: float, upper: float, tolerance: float) -> bool:
    """Tell whether two ends are within a finite tolerance. Equal infinite ends are.

    >>> is_closed(1.0, 1.5, 0.5), is_closed(math.inf, math.inf, 0.0), is_closed(0.0, 1.0, math.inf)
    (True, True, False)
    """
    return bool(lower == upper or upper - lower <= tolerance < math.inf)


class End(NamedTuple):
    """One end of a bracket: its value, what shows it, and the chance that it is false, if any."""

    value: float
    witness: Any = None
    delta: float | None = None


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


class Solution(NamedTuple):
    """A bare bracket, with the ``p`` and the prior that it was recomputed from.

    Parameters
    ----------
    lower, upper
        The least that ``prior`` earns the adversary, and the most that ``p`` concedes.
    p, prior
        The distributions over decisions and over models.
    tolerance
        The widest bracket that counts as closed.
    warm
        Whatever lets the next solve of a similar program start from this one. It must pickle.
    witness
        For a continuous class, the mean rewards of the models that ``prior`` weighs.
    decisions, policies
        Where the program generates its decisions, those that ``p`` weighs.
    searched
        Whether an end rests on a search, which may stop at a limit and leave the bracket open.
    notes
        What else a reader of the result should know.
    certificate
        By name, the further arrays that the ends were computed from, such as multipliers.
    estimate
        The most that a search found against ``p``, if one ran. It bounds nothing.
    proved
        False if no proof could be tried, so that ``upper`` is crude or infinite.

    Examples
    --------
    >>> Solution(0.25, 0.25 + 1e-12, p=[0.5, 0.5], prior=[0.5, 0.5], tolerance=1e-9).closed
    True
    """

    lower: float
    upper: float
    p: Floats
    prior: Floats
    tolerance: float
    warm: Any = None
    witness: Floats | None = None
    decisions: Names | None = None
    policies: Ints | None = None
    searched: bool = False
    notes: tuple[str, ...] = ()
    certificate: Mapping[str, Floats] | None = None
    estimate: float | None = None
    proved: bool = True

    @property
    def closed(self) -> bool:
        """Whether the bracket is within its tolerance. Equal infinite ends are."""
        return is_closed(self.lower, self.upper, self.tolerance)


class Program(Protocol):
    """``min_p max_M p.(gaps_M - gamma * divergences_M)`` for one class and one reference."""

    def solve(
        self,
        *,
        solver: str = "auto",
        tolerance: float | None = None,
        warm: Any = None,
        cutoff: float = -math.inf,
    ) -> Solution:
        """Find the best bracket, closed or not. Missing the tolerance is no error here.

        Parameters
        ----------
        solver, tolerance
            As in ``dec``.
        warm
            That of a similar program's solution.
        cutoff
            A program may stop early once its upper end is at most this.
        """

    def bracket(self, p: Floats, prior: Floats) -> tuple[float, float]:
        """Recompute the bracket from two strategies.

        Parameters
        ----------
        p, prior
            Distributions over the decisions and over the models.

        Returns
        -------
        tuple
            The lower and the upper end.
        """

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the adversary's best payoff.

        Parameters
        ----------
        p
            A distribution over the decisions.

        Returns
        -------
        Solution
            Its prior marks the worst model.
        """

    def to_cvxpy(self) -> Any:
        """Return the program as a ``cvxpy.Problem`` with a variable named ``p``."""


class Rules(NamedTuple):
    """What a step may add to its program. All of it is checked already.

    The program becomes ``min_p max_M p.(gaps_M - gamma * divergences_M) - penalties[M]``.

    Parameters
    ----------
    penalties
        What the adversary pays for each member of a finite class: finite, and at least 0.
    available
        The decisions that ``p`` may weigh, where those are some but not all. A model's gaps are
        then taken from its best available decision. ``p`` keeps an entry for every decision.
    floor
        The least chance of each available decision. These chances add up to at most 1.

    Examples
    --------
    >>> from decopt.programs import GameProgram
    >>> program = GameProgram.from_tables([[0, 1]], [[0, 0]], gamma=0)
    >>> program.under(Rules(floor=0.25)).solve().p
    array([0.75, 0.25])
    """

    penalties: Floats | None = None
    available: Mask | None = None
    floor: float = 0.0


class Adjustable(ABC):
    """A program that can be put under :class:`Rules`."""

    @abstractmethod
    def under(self, rules: Rules) -> "Step":
        """Return the program under the rules. Raise ``InputError`` for one that it cannot take."""


class Step(Protocol):
    """All that a step needs of a program."""

    def solve(
        self, *, solver: str = "auto", tolerance: float | None = None, warm: Any = None
    ) -> Solution:
        """Do as :meth:`Program.solve` does."""
