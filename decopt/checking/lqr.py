"""A class of linear systems in intervals: costs and divergences of runs, by backward passes."""

from typing import Any, NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim
from decopt.checking.rounding import UP
from decopt.checking.tables import Table
from decopt.core.arrays import Floats, Ints


class _Systems(NamedTuple):
    """An array of matrices ``[A B]``. With ``shares`` they are one mixture."""

    iv: Arithmetic
    matrices: Floats
    shares: Interval | None = None


class LQRTable(Table):
    """An ``LQRClass``."""

    def __init__(self, saved: Claim) -> None:
        self.size = len(saved["start"])
        super().__init__(saved, len(saved["gains"]), saved["horizon"] * self.size**3)

    def members(self, iv: Arithmetic, members: Any) -> _Systems:
        return _Systems(iv, self.saved["systems"][members])

    def outside(self, iv: Arithmetic, given: Any) -> _Systems:
        return _Systems(iv, given)

    def mixture(self, iv: Arithmetic, members: Ints, shares: Interval) -> _Systems:
        return _Systems(iv, self.saved["systems"][members], shares)

    def means(self, iv: Arithmetic, members: Any, decisions: Any) -> Interval:
        return self._values(self.members(iv, members), decisions)

    def divergence(self, name: str, first: _Systems, second: _Systems, decisions: Any) -> Interval:
        if name == "squared":
            return (self._values(first, decisions) - self._values(second, decisions)).square()
        if first.shares or second.shares:
            raise ValueError(f"a mixture of systems does not settle the divergence {name}")
        iv = first.iv
        one, two = iv(first.matrices), iv(second.matrices)
        apart = self._loop(one - two, decisions)
        cost = _product(_flipped(apart), apart)
        if name == "kl":
            total = self._total(cost, self._loop(one, decisions))
            return (total / (2 * iv(self.saved["sigma"]).square())).clip(0.0, UP)
        # With x in units of sigma, the affinity from a step on is exp(-(x'P x + logs) / 2).
        loop, ahead, logs = self._loop((one + two) / 2, decisions), cost / 4, iv(0.0)
        for _ in range(self.saved["horizon"] - 1):
            for at in range(self.size):  # Integrate out the noise of one state.
                row, pivot = ahead[..., at, :], ahead[..., at, at].clip(0.0, UP)
                logs = logs + pivot.log1p()
                ahead = ahead - row[..., None] * row[..., None, :] / (1 + pivot)[..., None, None]
            ahead = cost / 4 + _product(_flipped(loop), _product(ahead, loop))
        logs = logs + self._at_start(ahead) / iv(self.saved["sigma"]).square()
        return (-2 * (-logs.clip(0.0, UP) / 2).expm1()).clip(0.0, 2.0)

    def _values(self, model: _Systems, decisions: Any) -> Interval:
        iv, saved = model.iv, self.saved
        if model.shares is not None:
            each = self._values(model._replace(shares=None), decisions[..., None])
            return (each * model.shares).sum()
        gain = iv(saved["gains"][decisions])
        effort = _product(_flipped(gain), _product(iv(saved["action_cost"]), gain))
        return -self._total(effort + saved["state_cost"], self._loop(iv(model.matrices), decisions))

    def _loop(self, system: Interval, decisions: Any) -> Interval:
        gain = system.iv(self.saved["gains"][decisions])
        return system[..., : self.size] + _product(system[..., self.size :], gain)

    def _total(self, cost: Interval, loop: Interval) -> Interval:
        """Return the mean of the sum of ``x' cost x`` over the steps."""
        ahead, traces = cost + 0 * loop, cost.iv(0.0)
        for _ in range(self.saved["horizon"] - 1):
            traces = traces + (ahead * np.eye(self.size)).sum().sum()
            ahead = cost + _product(_flipped(loop), _product(ahead, loop))
        return traces * cost.iv(self.saved["sigma"]).square() + self._at_start(ahead)

    def _at_start(self, form: Interval) -> Interval:
        start = form.iv(self.saved["start"])
        return ((form * start).sum() * start).sum()


def _flipped(matrices: Interval) -> Interval:
    return matrices.rearranged(lambda end: np.swapaxes(end, -1, -2))


def _product(left: Interval, right: Interval) -> Interval:
    return (left[..., None] * right[..., None, :, :]).sum(-2)
