"""How a class of real-valued means turns a context and an outcome into regression examples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, frozen
from decopt.display import counted
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_count, as_floats, as_number, refuse_where
from decopt.models.finite.rewards import unseen_rewards
from decopt.models.protocol import DecisionSet
from decopt.names import is_labelled, position
from decopt.online.setting import (
    action_names_of,
)

_ONE: Floats = frozen(np.ones(1))


class Examples(NamedTuple):
    """What an outcome teaches: noisy values, ``targets``, of regression ``block`` at ``rows``."""

    block: int
    rows: Floats
    targets: Floats


class Feedback:
    """Lays a problem out as regressions.

    Features are either one (decisions, d) table, whose rows share one regression, or one (d,)
    vector, at which each decision has a regression of its own.
    """

    def __init__(self, models: DecisionSet, intercept: bool = True) -> None:
        if not models.sees_rewards:
            raise unseen_rewards()
        self.names = action_names_of(models)
        self.intercept = intercept
        contexts = models.contexts
        self._contexts = 0 if contexts is None else len(contexts.context_probabilities)
        self._payer = models if contexts is None else contexts.by_cell
        self._features, self._graph, self._observations = models.feedback

    def features(self, context: Any) -> Floats:
        """Return the features at a context, or with none the class's own."""
        if self._contexts:
            index = as_count(context, "context", low=0, high=self._contexts - 1)
            return np.eye(1, self._contexts, index).ravel()
        if context is None:
            return _ONE if self._features is None else self._features
        if not np.iterable(context) or isinstance(context, (str, Mapping)):
            raise InputError(
                f"context is {context!r}; give a vector of features, or one for each decision."
            )
        is_table = is_labelled(context) and np.asarray(context).ndim > 1
        if not is_table and not np.iterable(next(iter(context), 0.0)):
            vector = as_floats(context, "context", ("features",))
            return np.append(vector, 1.0) if self.intercept else vector
        table = as_floats(context, "context", ("decisions", "features"))
        if len(table) != len(self.names):
            raise InputError(
                f"context has {len(table)} rows; give one for each of the {len(self.names)} "
                "decisions, or a single vector."
            )
        return table

    def examples(self, decision: Any, outcome: Any, features: Floats) -> Examples:
        """Check an outcome, and pair what it measured with the features that were measured."""
        played = position(decision, self.names, "decision")
        if features is self._features and self._graph is not None:
            return _seen(features, self._by_node(outcome))
        if features is self._features and self._observations is not None:
            return _seen(self._observations[played], outcome)
        reward = np.array([self._payer.reward(played, outcome)])
        if features.ndim == 1:
            return Examples(played, features[None], reward)
        return Examples(0, features[played : played + 1], reward)

    def _by_node(self, outcome: Any) -> Any:
        if not isinstance(outcome, Mapping):
            return outcome
        readings = np.full(len(self.names), np.nan)
        for node, reward in outcome.items():
            at = position(str(node), self.names, "A key of outcome")
            readings[at] = as_number(
                reward, f"outcome[{node!r}]", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE
            )
        return readings


def _seen(rows: Floats, outcome: Any) -> Examples:
    """Keep the rows that were read. NaN marks one that was not."""
    try:
        given = np.atleast_1d(() if outcome is None else outcome)
        readings = np.empty((0, 0)) if np.iscomplexobj(given) else given.astype(float)
    except (TypeError, ValueError, OverflowError):
        readings = np.empty((0, 0))
    if readings.shape != (len(rows),):
        raise InputError(
            f"outcome is {outcome!r}; give {counted(len(rows), 'reading')}: one for each row of "
            "the decision's observations, or each node of a graph, with NaN for those not seen."
        )
    remedy = "give a finite number, or NaN if it was not seen."
    refuse_where(np.abs(readings) > MAX_MAGNITUDE, readings, "outcome", remedy)
    seen = ~np.isnan(readings)
    return Examples(0, rows[seen], readings[seen])
