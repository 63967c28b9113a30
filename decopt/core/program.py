"""What every minimax program offers, and what it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

from decopt.core.arrays import Floats, Mask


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


class Bracket(NamedTuple):
    """Two ends that hold a program's value, each recomputed from its witness.

    Parameters
    ----------
    low, high
        The ends. In a minimax program, the adversary's strategy shows ``low`` and ours ``high``.
    tolerance
        The widest bracket that counts as closed.
    searched
        Whether an end rests on a search, which may stop at a limit and leave the bracket open.
    notes
        What else a reader of the result should know.
    warm
        Whatever lets the next solve of a similar program start from this one. It must pickle.
    details
        By name, whatever else the program has for its result.

    Examples
    --------
    >>> Bracket(End(1.0), End(1.5), tolerance=0.1).closed
    False
    """

    low: End
    high: End
    tolerance: float
    searched: bool = False
    notes: tuple[str, ...] = ()
    warm: Any = None
    details: Mapping[str, Any] = {}

    @property
    def lower(self) -> float:
        """The value of the lower end."""
        return self.low.value

    @property
    def upper(self) -> float:
        """The value of the upper end."""
        return self.high.value

    @property
    def closed(self) -> bool:
        """Whether the bracket is within its tolerance. Equal infinite ends are."""
        return is_closed(self.low.value, self.high.value, self.tolerance)


class Solution(Bracket):
    """The bracket of an offset DEC, whose witnesses are a prior and a distribution ``p``.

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
    searched, notes, details
        The result's attributes of these names, such as ``decisions``, ``policies`` and
        ``certificate``. The detail ``kind`` is the result's class, if that is not ``DecResult``.

    Examples
    --------
    >>> Solution(0.25, 0.25 + 1e-12, p=[0.5, 0.5], prior=[0.5, 0.5], tolerance=1e-9).closed
    True
    """

    __slots__ = ()

    def __new__(
        cls,
        lower: float,
        upper: float,
        p: Floats,
        prior: Floats,
        tolerance: float,
        warm: Any = None,
        witness: Floats | None = None,
        *,
        searched: bool = False,
        notes: tuple[str, ...] = (),
        **details: Any,
    ) -> Self:
        if witness is not None:
            details["witness"] = witness
        return cls._make(
            (End(lower, prior), End(upper, p), tolerance, searched, notes, warm, details)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, (tuple(self),)

    @property
    def p(self) -> Floats:
        """The witness of the upper end."""
        p: Floats = self.high.witness
        return p

    @property
    def prior(self) -> Floats:
        """The witness of the lower end."""
        prior: Floats = self.low.witness
        return prior

    @property
    def witness(self) -> Floats | None:
        """The mean rewards of the models that ``prior`` weighs, unless they are the members."""
        return self.details.get("witness")

    @property
    def certificate(self) -> Mapping[str, Floats] | None:
        """By name, the further arrays that the ends were computed from, such as multipliers."""
        return self.details.get("certificate")

    def but(self, **changes: Any) -> "Solution":
        """Return a copy in which some of the constructor's arguments are changed.

        :meta private:
        """
        (lower, prior, _), (upper, p, _), tolerance, searched, notes, warm, details = self
        ends = {"lower": lower, "upper": upper, "p": p, "prior": prior, "tolerance": tolerance}
        rest = {"searched": searched, "notes": notes, "warm": warm}
        return Solution(**{**ends, **rest, **details, **changes})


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
        """Recompute the lower and the upper end from distributions over decisions and models."""

    def worst_case(self, p: Floats) -> Solution:
        """Bracket the adversary's best payoff against ``p``. The prior marks the worst model."""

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
    def under(self, rules: Rules) -> "Solvable":
        """Return the program under the rules. Raise ``InputError`` for one that it cannot take."""


class Solvable(Protocol):
    """All that a step needs of a program."""

    def solve(
        self, *, solver: str = "auto", tolerance: float | None = None, warm: Any = None
    ) -> Solution:
        """Do as :meth:`Program.solve` does."""
