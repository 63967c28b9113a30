"""Calls to an oracle: counted against a limit, and checked against each other."""

import math

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.pac.problem import ContextualBandit

#: How many recent calls are kept to check a new one against.
_KEPT = 16
#: The share of the scores' size by which an oracle may fall short. One in float32 passes.
_ROUNDING = 1e-5


class Budget:
    """Counts oracle calls against a limit on their number and on time.

    No test proves an oracle exact, but one whose answer to one call beats its answer to another,
    on that other's scores, is proved inexact and refused.
    """

    def __init__(self, calls: float = math.inf, seconds: float = math.inf) -> None:
        self.calls = 0
        self._most, self._seconds, self._deadline = calls, seconds, Deadline(seconds)
        self._scores, self._answers = np.empty((0, 0)), np.empty((0, 0), dtype=np.int64)
        self._floors = np.full(_KEPT, np.inf)

    @property
    def spent(self) -> float:
        """The share of the budget that is gone."""
        elapsed = 0.0 if self._seconds == math.inf else 1 - self._deadline.left / self._seconds
        return max(self.calls / self._most, elapsed)

    def argmax(self, problem: ContextualBandit, scores: Floats, banned: Mask) -> Ints:
        """Call the oracle, with a penalty that outweighs anything a banned cell could gain."""
        scores = np.where(banned, 0.0, scores)
        scores[banned] = -(2 * np.ptp(scores, axis=1).sum() or 1.0)
        policy = problem.argmax(scores)
        self._check(scores, policy + scores.shape[1] * np.arange(len(policy)))
        self.calls += 1
        return policy

    def _check(self, scores: Floats, cells: Ints) -> None:
        if not self._scores.size:
            self._scores, self._answers = np.zeros((_KEPT, scores.size)), np.tile(cells, (_KEPT, 1))
        flat, slot = scores.ravel(), self.calls % _KEPT
        floor = flat[cells].sum() + _ROUNDING * np.abs(scores).max(axis=1).sum()
        beaten = flat[self._answers].sum(axis=1).max() > floor
        if beaten or (self._scores[:, cells].sum(axis=1) > self._floors).any():
            raise inexact("for some scores, a policy that it returned at another time totals more")
        self._scores[slot], self._answers[slot], self._floors[slot] = flat, cells, floor


def inexact(evidence: str) -> InputError:
    """Make the error for an oracle that is shown not to return the best policy."""
    return InputError(
        f"The oracle is not exact: {evidence}. Every bound rests on its returning the largest "
        "total, which a greedy fit does not. Use an exact search, such as TreeOracle, or give the "
        "policies as a table."
    )
