"""How a class of real-valued means turns a context and an outcome into regression examples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.distributions import unseen_rewards
from decopt.core.arrays import Floats, Ints, frozen, packed
from decopt.core.display import counted
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_count, as_floats, as_number, refuse_where
from decopt.core.names import Names, position
from decopt.online.contexts import ContextReader, Features, rows_of
from decopt.online.setting import action_names_of

_NO_FEATURES = Features(frozen(np.zeros(0)), 0)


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

    def __init__(self, models: ModelClass) -> None:
        if not models.sees_rewards:
            raise unseen_rewards()
        self.names = action_names_of(models)
        self.reader = ContextReader()
        contexts = models.contexts
        self._contexts = 0 if contexts is None else len(contexts.context_probabilities)
        self._payer = models if contexts is None else contexts.by_cell
        #: The class's own features, and what each decision reads if that is not its reward.
        self.table, self._graph, self.observations = models.feedback
        self._own = _NO_FEATURES
        if self.table is not None:
            self.table = np.ascontiguousarray(self.table, dtype=float)
            self._own = Features(self.table, self.table.shape[1])

    def features(self, context: Any) -> Features:
        """Return the features at a context, or with none the class's own."""
        if self._contexts:
            index = as_count(context, "context", low=0, high=self._contexts - 1)
            return Features(np.ones(1), self._contexts, np.array([index]))
        if context is None:
            return self.reader.checked(self._own)
        return self.reader.read(context, self.names)

    def names_at(self, context: Any) -> Names:
        """Name the decisions of a round, which a table's rows may change."""
        if self.reader.tables is False or not self.reader.is_table(context, self.names):
            return self.names
        return rows_of(context, self.names)[1]

    def reward(self, played: int, outcome: Any) -> float:
        """Check the outcome of a decision that shows its own reward, and return that."""
        if type(outcome) in (bool, np.bool_):
            outcome = int(outcome)
        # A round's own table may have more rows than the class has decisions.
        return self._payer.reward(min(played, len(self.names) - 1), outcome)

    def examples(self, decision: Any, outcome: Any, context: Any, features: Features) -> Examples:
        """Check an outcome, and pair what it measured with the features that were measured."""
        values = features.values
        names = self.names if values.ndim == 1 else self.names_at(context)
        played = position(decision, names, "decision")
        if values is self.table and self._graph is not None:
            return _seen(values, by_node(outcome, self.names))
        if values is self.table and self.observations is not None:
            return _seen(self.observations[played], outcome)
        reward = np.array([self.reward(played, outcome)])
        if values.ndim == 1:
            return packed(Examples, (played, values[None], reward))
        return Examples(0, values[played : played + 1], reward)

    def vectors(self, contexts: Any) -> Floats | None:
        """Stack many rounds' contexts, if each is a valid vector of numbers with no labels."""
        if self._contexts or not all(type(each) in (np.ndarray, list) for each in contexts):
            return None
        try:
            rows = as_floats(contexts, "contexts", ("rounds", "features"))
            self.reader.checked(Features(rows[0], rows.shape[1]))
        except InputError:  # One at a time, they are accepted or the culprit is named.
            return None
        return rows

    def plain_log(
        self, decisions: list[Any], outcomes: list[Any], contexts: list[Any], names: Names
    ) -> tuple[Ints, Floats, Floats] | None:
        """Turn a valid log whose contexts are such vectors into positions, rewards and rows."""
        rows = self.vectors(contexts)
        unstarted = self.reader.tables is None
        bare = not self._contexts and self.table is None and (unstarted or not self.reader.width)
        if bare and contexts and all(context is None for context in contexts):
            rows = np.zeros((len(contexts), 0))
        if rows is None:
            return None
        try:
            played = [position(decision, names, "decision") for decision in decisions]
            rewards = list(map(self.reward, played, outcomes))
        except InputError:
            return None
        return np.array(played, dtype=np.int64), np.array(rewards, dtype=float), rows


def by_node(outcome: Any, names: Names) -> Floats:
    """Check what a feedback graph showed, as a list or by node. NaN marks a node not seen."""
    if not isinstance(outcome, Mapping):
        return as_readings(outcome, len(names))
    readings = np.full(len(names), np.nan)
    for node, reward in outcome.items():
        at = position(node, names, "A key of outcome")
        readings[at] = as_number(
            reward, f"outcome[{node!r}]", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE
        )
    return readings


def as_readings(outcome: Any, count: int) -> Floats:
    """Check the outcome of a decision that reads ``count`` rows."""
    try:
        given = np.atleast_1d(() if outcome is None else outcome)
        readings = np.empty((0, 0)) if np.iscomplexobj(given) else given.astype(float)
    except (TypeError, ValueError, OverflowError):
        readings = np.empty((0, 0))
    if readings.shape != (count,):
        raise InputError(
            f"outcome is {outcome!r}; give {counted(count, 'reading')}: one for each row of "
            "the decision's observations, or each node of a graph, with NaN for those not seen."
        )
    remedy = "give a finite number, or NaN if it was not seen."
    refuse_where(np.abs(readings) > MAX_MAGNITUDE, readings, "outcome", remedy)
    return readings


def _seen(rows: Floats, outcome: Any) -> Examples:
    """Keep the rows that were read. NaN marks one that was not."""
    readings = as_readings(outcome, len(rows))
    seen = ~np.isnan(readings)
    return Examples(0, rows[seen], readings[seen])
