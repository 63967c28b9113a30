"""What a controller reads of an outcome: which of a list it is, or which bin it falls in."""

from functools import cached_property
from typing import Any

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats
from decopt.risk.setting import finite_outcomes

#: The shares of the members' mixture that lie below each edge. Ten bins keep 96% of what a
#: Gaussian outcome tells about its mean.
_LEVELS = np.array([0.023, 0.08, 0.185, 0.333, 0.5, 0.667, 0.815, 0.92, 0.977])
#: The absolute error of a bin's chance, which is added to it.
_BIN_ERROR = 1e-12


class Outcomes:
    """A class's outcomes, as listed or else in bins with (decisions, bins - 1) upper ``edges``."""

    def __init__(self, table: FiniteClass, edges: Any = None) -> None:
        self.table, self.edges = table, edges
        #: The relative error by which ``chances`` may fall short.
        self.error = table.distributions.probability_error
        if edges is not None:
            self.edges = as_floats(edges, "edges", ("decisions", "edges"))
            if len(self.edges) != len(table.decision_names) or (np.diff(self.edges) < 0).any():
                raise InputError("edges needs a row for each decision, and no row may fall.")

    @cached_property
    def chances(self) -> Floats:
        """The (models, decisions, outcomes) chances, with those of bins rounded up."""
        if self.edges is None:
            chances = finite_outcomes(self.table)
        elif (below := self.table.distributions.chances_below(self.edges)) is not None:
            chances = np.diff(below, prepend=0.0, append=1.0).clip(0.0) + _BIN_ERROR
        else:
            chances = None
        if chances is None:
            raise InputError("The class gives no chances for these outcomes.")
        return chances

    def likelihoods(self, decision: int, outcome: Any) -> Floats:
        """Return each member's chance of an outcome, up to a factor. Refuse an impossible one."""
        logs = self.table.log_likelihood(decision, outcome)
        if logs.max() == -np.inf:
            raise InputError(f"outcome is {outcome!r:.40}, which every model rules out.")
        if self.edges is None:
            return np.asarray(np.exp(logs - logs.max()))
        return self.chances[:, decision, self.edges[decision].searchsorted(outcome)]


def outcomes_of(table: FiniteClass) -> Outcomes | None:
    """List a class's outcomes or put them in bins, whichever gives fewer, if either can be done."""
    if not table.has_likelihood:
        return None
    listed, distributions = finite_outcomes(table), table.distributions
    if listed is not None and listed.shape[2] <= len(_LEVELS) + 1:
        return Outcomes(table)
    reach = np.zeros((len(table.decision_names), 1))
    if distributions.chances_below(reach) is None:
        return None if listed is None else Outcomes(table)

    # Bisection on a scale that reaches from 1e-150 to 1e150, on both sides of 0.
    low, high = np.full((2, len(reach), len(_LEVELS)), [[[-692.0]], [[692.0]]])
    for _ in range(64):
        middle = (low + high) / 2
        below: Any = distributions.chances_below(1e-150 * np.sinh(middle))
        enough = below.mean(axis=0) >= _LEVELS
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return Outcomes(table, np.maximum.accumulate(1e-150 * np.sinh(high), axis=1))
