"""What a look at the data concludes, whether policies are listed or searched."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.learning.tally import Tally
from decopt.pac.problem import ContextualBandit

#: A design within this share of the best costs only that share more samples.
DESIGN_ACCURACY = 0.05


class Verdict(NamedTuple):
    """The policy that leads, and a bound on its regret."""

    leader: Ints
    regret: float
    #: For a table: the policies that may be the best, and the log wealth that each still needs.
    kept: Mask
    needs: Floats


class Judge(Protocol):
    """Bounds the leader's regret, and chooses the next design."""

    patience: float

    def judge(self, tally: Tally, kept: Mask) -> Verdict:
        """Look at the data."""

    def plan(self, tally: Tally, verdict: Verdict, uniform: bool) -> tuple[Floats, float]:
        """Return a design, and about how many more samples it takes to finish."""


def best_mix(
    problem: ContextualBandit, p: Floats, mixes: Sequence[float], cost: Callable[[Floats], float]
) -> tuple[Floats, float]:
    """Mix a design with the share of uniform sampling that costs least, and return that cost."""
    played = p * problem.playable
    played /= played.sum(axis=1, keepdims=True)
    designs = [(1 - mix) * played + mix * problem.uniform for mix in mixes]
    return min(((design, cost(design)) for design in designs), key=lambda pair: pair[1])
