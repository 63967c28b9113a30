"""A running test of whether any model's means fit the outcomes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from decopt.arrays import Floats
from decopt.errors import warn
from decopt.online.state import State

#: The chance of a false alarm in a whole run, where the noise's variance has a known bound.
FALSE_ALARM = 1e-3
#: How the warning begins.
MISFIT = "The outcomes fit no model of the class"

_FIRST_LOOK = 30.0


class Misfit:
    """Sums each decision's outcomes, and warns once if every model is refuted.

    For one model and decision, let S and Q be the summed errors and squared errors of n outcomes
    whose variance is at most v, and ``V = (Q + 2 n v) / 3``. Then ``exp(x S - x^2 V / 2)`` is a
    supermartingale (Delyon, 2009), and so is its average over a Gaussian x of variance 1 / v. The
    model is refuted when the product over decisions passes ``1 / FALSE_ALARM``. With no known v,
    a quarter of the outcomes' squared range stands in.
    """

    def __init__(self, names: Sequence[str], variance: float | None) -> None:
        self._names, self._variance = names, variance
        self._sums = [[0.0, 0.0, 0.0] for _ in names]
        #: Outcomes are counted from the first, so that a large level costs no digits.
        self._origin = self._low = self._high = 0.0
        self._seen = 0
        #: The count of outcomes at which to look next, which is never after a warning.
        self._next = _FIRST_LOOK

    def add(self, decision: int, outcome: float) -> None:
        """Count one outcome."""
        if not self._seen:
            self._origin = outcome
        self._seen += 1
        sums, outcome = self._sums[decision], outcome - self._origin
        sums[0] += 1
        sums[1] += outcome
        sums[2] += outcome * outcome
        if not self._low <= outcome <= self._high:
            self._low, self._high = min(self._low, outcome), max(self._high, outcome)

    def is_due(self) -> bool:
        """Tell whether the outcomes have grown by half since the last look."""
        return self._seen >= self._next

    def check_members(self, means: Floats, likeliest: int = 0) -> None:
        """Warn if no row of a (models, decisions) table fits. One row is tried before them all."""
        self._next = 1.5 * self._seen
        sums, limit = np.array(self._sums), -math.log(FALSE_ALARM)
        if not self._evidence(sums, means[likeliest]).sum() > limit:
            return
        evidence = self._evidence(sums, means)
        if evidence[nearest := evidence.sum(axis=1).argmin()].sum() > limit:
            self._next, worst = math.inf, evidence[nearest].argmax()
            count, total, _ = sums[worst]
            warn(
                f'{MISFIT}. "{self._names[worst]}" has averaged {total / count + self._origin:.4g} '
                f"over {count:,.0f} rounds, where the nearest model has "
                f"{means[nearest, worst]:.4g}. No certificate holds. Widen the class or, if the "
                "rewards drift, give a discount."
            )

    def check_span(self, features: Floats) -> None:
        """Warn if no means that are linear in the features, at any level, fit."""
        counts, totals, _ = np.array(self._sums).T
        design, roots = np.column_stack([features, np.ones(len(counts))]), np.sqrt(counts)
        theta = np.linalg.lstsq(roots[:, None] * design, totals / np.maximum(roots, 1))[0]
        self.check_members((design @ theta + self._origin)[None])

    def state(self) -> dict[str, Any]:
        """Return the sums, as ``Stateful.state`` does."""
        ends = {"origin": self._origin, "low": self._low, "high": self._high}
        return {"sums": np.array(self._sums), "next": self._next} | ends

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        sums = state.array("sums", like=np.zeros((len(self._sums), 3)))
        self._sums, self._seen = sums.tolist(), int(sums[:, 0].sum())
        self._origin, self._low, self._high, self._next = map(
            state.number, ("origin", "low", "high", "next")
        )

    def _evidence(self, sums: Floats, means: Floats) -> Floats:
        """Return the log of each decision's supermartingale, or NaN while no outcomes differ."""
        counts, totals, squares = sums.T
        variance = self._variance or (self._high - self._low) ** 2 / 4 or math.nan
        with np.errstate(all="ignore"):
            means = means - self._origin
            errors = totals - counts * means
            scatter = np.maximum(squares - means * (totals + errors), 0)
            spread = 1 + (scatter / variance + 2 * counts) / 3
            return np.asarray((errors * errors / variance / spread - np.log(spread)) / 2)
