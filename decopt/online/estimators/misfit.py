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

    def check_members(self, means: Floats) -> None:
        """Warn if no row of a (models, decisions) table fits."""
        self._next = 1.5 * self._seen
        variance = self._variance or (self._high - self._low) ** 2 / 4
        if not variance:
            return
        sums = np.array(self._sums)
        played = np.flatnonzero(sums[:, 0])
        counts, totals, squares = sums[played].T
        averages = totals / counts
        with np.errstate(all="ignore"):
            errors = averages - (means[:, played] - self._origin)
            scatter = np.maximum(squares - totals * averages, 0) + counts * errors**2
            spread = 1 + (scatter / variance + 2 * counts) / 3
            evidence = ((counts * errors) ** 2 / variance / spread - np.log(spread)) / 2
        nearest = evidence.sum(axis=1).argmin()
        if evidence[nearest].sum() > -math.log(FALSE_ALARM):
            self._next, worst = math.inf, evidence[nearest].argmax()
            warn(
                f'{MISFIT}. "{self._names[played[worst]]}" has averaged '
                f"{averages[worst] + self._origin:.4g} over {counts[worst]:,.0f} rounds, where the "
                f"nearest model has {means[nearest, played[worst]]:.4g}. No certificate holds. "
                "Widen the class or, if the rewards drift, give a discount."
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
