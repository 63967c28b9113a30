"""Any scikit-learn regressor or pipeline as an estimator."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.errors import InputError, warn
from decopt.inputs import as_count
from decopt.models.adapter import Decisions
from decopt.names import position
from decopt.online.contexts import Features, records_of, rows_of
from decopt.online.estimators.feedback import Examples
from decopt.online.estimators.noise import estimated_noise
from decopt.online.estimators.regression import Regression
from decopt.online.estimators.scikit import (
    Fitted,
    OnlineRegressor,
    Regressor,
    as_matrix,
    copied_rows,
    is_classifier,
    seeded,
    unencoded_form,
)
from decopt.online.state import State

#: The examples at which a regressor without ``partial_fit`` is first fitted.
_FIRST_FIT = 8


class SklearnRegressor(Regression):
    """Learns mean rewards with any scikit-learn regressor or pipeline.

    One with ``partial_fit`` learns from each outcome, as it comes: the level and the unit of the
    rewards matter as much as they do to that regressor. Any other is fitted afresh whenever its
    examples have doubled, as in offline SquareCB. Until then the average reward stands in.

    Parameters
    ----------
    models
        As in :class:`LeastSquares`, but no constant is added to a context.
    regressor
        It is copied, once for each regression, into ``regressors``, with 0 for any
        ``random_state`` that is ``None``. A pipeline gets labelled contexts unencoded: as a frame,
        or as dicts if it has a ``DictVectorizer`` or a ``FeatureHasher``. It may take strings too.
    sigma
        The noise's scale. By default it is the class's, or else the rewards' deviation.
    window
        The most examples in a fresh fit, which takes the newest. Lower it where rewards drift.
    regressors
        What an earlier estimator's ``regressors`` held. No file can store those that have
        ``partial_fit``, so ``online.load`` needs them again.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> estimator = SklearnRegressor(["tea", "juice"], DecisionTreeRegressor())
    >>> for hour in range(8):
    ...     estimator.update("tea", hour > 3, {"hour": hour})
    >>> estimator.predict({"hour": 6})
    array([1. , 0.5])
    """

    _sums: Floats
    _widths: Ints
    _due: Ints
    _spread: Floats

    def __init__(
        self,
        models: Decisions,
        regressor: Any,
        *,
        sigma: float | None = None,
        window: int = 100_000,
        regressors: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(models, sigma)
        if isinstance(regressor, type) or not isinstance(regressor, (Regressor, OnlineRegressor)):
            raise InputError(
                f"regressor is {regressor!r}; give an instance with predict, and fit or "
                "partial_fit, such as Ridge() or SGDRegressor()."
            )
        if is_classifier(regressor):
            raise InputError(
                f"regressor is {regressor!r}, which predicts classes and not mean rewards. Give a "
                "regressor, even where rewards are 0 or 1."
            )
        self.regressor = seeded(copy.deepcopy(regressor))
        self.window = as_count(window, "window", low=_FIRST_FIT)
        self.regressors = list(copy.deepcopy(regressors or [self.regressor]))
        self._online = isinstance(regressor, OnlineRegressor)
        self.memory = self.memory if self._online else self.window * len(self.decision_names)
        self._unencoded = None if self._online else unencoded_form(regressor)
        self._allocate(0)

    def predict(self, context: Any = None) -> Floats:
        if (records := self._records(context)) is None:
            return super().predict(self._or_constant(context))
        self._adopted(records[0])
        return self._predictions(records[1])

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        if (records := self._records(context)) is None:
            super().update(decision, outcome, self._or_constant(context))
            return
        features, rows = records
        played = position(decision, self.feedback.names_at(context), "decision")
        reward = self.feedback.reward(played, outcome)
        shared = self._adopted(features).values.ndim > 1
        self._add(0 if shared else played, rows[played if shared else 0], reward)

    def update_many(self, decisions: Ints, rewards: Floats, contexts: Floats) -> None:
        super().update_many(
            decisions, rewards, contexts if contexts.size else np.ones((len(rewards), 1))
        )

    def options(self) -> dict[str, Any]:
        learned = self.regressors if self._online and any(self._widths) else None
        given = {"regressor": self.regressor, "window": self.window, "regressors": learned}
        return super().options() | given

    def state(self) -> dict[str, Any]:
        arrays = {"sums": self._sums, "widths": self._widths, "due": self._due}
        examples = {"used": self._used, "fresh": self._fresh}
        return super().state() | arrays | examples | {"spread": self._spread}

    def restore(self, state: State) -> None:
        super().restore(state)
        reader = self.feedback.reader
        self._allocate(0 if reader.tables is None else self._layout(reader.tables, 0)[0])
        self._sums = state.array("sums", like=self._sums)
        self._widths = state.array("widths", like=self._widths)
        self._due = state.array("due", like=self._due)
        self._spread = state.array("spread", like=self._spread)
        examples = zip(state.value("used", list), state.value("fresh", list), strict=True)
        for block, (used, fresh) in enumerate(examples):
            self._used[block], self._fresh[block] = list(used), list(fresh)
            if used:
                self.regressors[block] = self._fitted(used, self._widths[block])
        self._settle()

    def _allocate(self, blocks: int) -> None:
        added = range(len(self.regressors), blocks)
        self.regressors += [copy.deepcopy(self.regressor) for _ in added]
        #: For each regression, the count and the sum of its rewards.
        self._sums = np.zeros((blocks, 2))
        #: The features that each regressor was fitted to, and the examples until its next fit.
        self._widths = np.zeros(blocks, dtype=np.int64)
        self._due = np.full(blocks, _FIRST_FIT)
        #: The pairs of a row and a reward in each regressor's last fit, and those since.
        self._used: list[list[Any]] = [[] for _ in range(blocks)]
        self._fresh: list[list[Any]] = [[] for _ in range(blocks)]
        #: The rewards' count, mean, summed squared deviation, least and greatest.
        self._spread = np.array([0, 0, 0, np.inf, -np.inf])

    def _make_room(self, features: Features) -> None:
        if self.feedback.reader.tables is None:
            self._allocate(self._layout(features.values.ndim > 1, 0)[0])
            if self._online and isinstance(self.regressor, Fitted):
                self._widths[:] = self.regressor.n_features_in_
        elif self._online and 0 < self._widths.max() < features.width:
            warn(
                "A context has a new label, which a regressor with partial_fit cannot add once it "
                "has begun, and so ignores. Give every feature in the first context, or use "
                "GradientDescent."
            )

    def _size(self) -> float:
        return min(super()._size(), 64 * max(len(self._sums), 1))

    def _or_constant(self, context: Any) -> Any:
        return np.ones(1) if context is None and self.feedback.table is None else context

    def _records(self, context: Any) -> tuple[Features, list[Any]] | None:
        """Return a context's shape and its rows as a pipeline takes them, if it takes them so."""
        if self._unencoded is None:
            return None
        reader, names = self.feedback.reader, self.decision_names
        table = reader.is_table(context, names)
        rows: list[Any] | None = [context]
        if not isinstance(context, str):
            rows = records_of(rows_of(context, names)[0] if table else context)
        if rows is None:
            return None
        return reader.checked(Features(np.zeros((1, 1) if table else 1), 1)), rows

    def _predict(self, features: Features) -> Floats:
        return self._predictions(copied_rows(np.atleast_2d(features.values), features))

    def _predictions(self, rows: list[Any]) -> Floats:
        parts, inputs = [], {}
        for block, width in enumerate(self._widths.tolist()):
            if not width:
                count, total = self._sums[block]
                parts.append(np.full(len(rows), (total + self._spread[1]) / (count + 1)))
                continue
            if (key := block if self._unencoded == "frame" else width) not in inputs:
                inputs[key] = self._input(rows, width, self._used[block])
            try:
                parts.append(np.ravel(self.regressors[block].predict(inputs[key])))
            except ValueError as error:
                raise InputError(f"The regressor refused this context: {error}") from error
        return np.concatenate(parts, dtype=float)

    def _learn(self, examples: Examples, features: Features) -> None:
        for row, reward in zip(copied_rows(examples.rows, features), examples.targets, strict=True):
            self._add(examples.block, row, float(reward))

    def _add(self, block: int, row: Any, reward: float) -> None:
        width = max(self.feedback.reader.width, 1)
        if self._online:
            width = int(self._widths.max()) or width
            self.regressors[block].partial_fit(self._input([row], width, []), np.array([reward]))
            self._widths[block] = width
        else:
            self._fresh[block].append([row, reward])
            self._due[block] -= 1
        self._sums[block] += 1, reward
        self._repeats.add(block, reward, 1.0)
        count, mean, squares, least, greatest = self._spread.tolist()
        step = (reward - mean) / (count + 1)
        squares += step * count * (reward - mean)
        self._spread[:] = count + 1, mean + step, squares, min(least, reward), max(greatest, reward)
        self._settle()
        if self._due[block] <= 0:
            self._refit(block, width)

    def _refit(self, block: int, width: int) -> None:
        examples = (self._used[block] + self._fresh[block])[-self.window :]
        self._due[block] = len(examples)
        try:
            self.regressors[block] = self._fitted(examples, width)
        except (ValueError, TypeError, KeyError) as error:
            del self._fresh[block][: -self.window]
            warn(
                f"The regressor could not be fitted to {len(examples):,} examples, and will be "
                f"tried again on more: {error}"
            )
        else:
            self._used[block], self._fresh[block], self._widths[block] = examples, [], width

    def _fitted(self, examples: list[Any], width: int) -> Any:
        regressor, rows = copy.deepcopy(self.regressor), [row for row, _ in examples]
        regressor.fit(self._input(rows, width, examples), np.array([it for _, it in examples]))
        regressor.predict(self._input(rows[:1], width, examples))  # Neighbours may be too few.
        return regressor

    def _input(self, rows: list[Any], width: int, used: list[Any]) -> Any:
        """Lay rows out for a regressor of ``width`` features that is fitted to ``used``."""
        if not isinstance(rows[0], (dict, str)):
            return as_matrix(rows, width)
        if isinstance(rows[0], str) or self._unencoded == "dicts":
            return rows
        import pandas as pd

        columns = list(used[0][0])
        return pd.DataFrame([[row.get(key, 0) for key in columns] for row in rows], None, columns)

    def _settle(self) -> None:
        count, _, squares, least, greatest = self._spread.tolist()
        if self._known_sigma is None:
            span = max(greatest - least, 0.0)
            self.sigma = estimated_noise(squares, count - 1, span, self._repeats.total)
