"""Any scikit-learn regressor or pipeline as an estimator."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions
from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, is_sparse
from decopt.core.names import listing, position
from decopt.online.contexts import Features, check_complete, records_of, rows_of
from decopt.online.estimators.feedback import Examples
from decopt.online.estimators.noise import estimated_noise
from decopt.online.estimators.pipelines import (
    Columns,
    as_matrix,
    copied_rows,
    fitted_columns,
    is_classifier,
    is_online,
    is_regressor,
    prepared,
    stored_row,
    unencoded_form,
    unfitted,
)
from decopt.online.estimators.regression import Regression
from decopt.online.state import State, stored_as
from decopt.online.values import text_kind

#: The examples at which a regressor without ``partial_fit`` is first fitted.
_FIRST_FIT = 8
#: From this many examples on, a fit may fail only because they are too few.
_PATIENCE = 32
#: Examples are repeated to this many, to tell whether more of them would help.
_ENOUGH = 1024
#: The columns that a regressor with ``partial_fit`` begins with for labels that come later.
_SPARE = 256
#: What scikit-learn raises on data that it cannot take.
_REFUSALS = (ValueError, TypeError, LookupError, AttributeError)


@stored_as("SklearnRegressor")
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
        ``random_state`` that is ``None``. A pipeline gets labelled contexts as a frame, or as
        dicts if it has a ``DictVectorizer`` or a ``FeatureHasher``. It may take strings too.
        Categories are one-hot encoded unless it has a step that could do that. A fitted regressor
        with ``partial_fit`` goes on from its fit, and gets its columns by name.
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

    _most_coefficients = 64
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
        if isinstance(regressor, type) or not is_regressor(regressor):
            raise InputError(
                f"regressor is {regressor!r}; give an instance with predict, and fit or "
                "partial_fit, such as Ridge() or SGDRegressor()."
            )
        if is_classifier(regressor):
            raise InputError(
                f"regressor is {regressor!r}, which predicts classes and not mean rewards. Give a "
                "regressor, even where rewards are 0 or 1."
            )
        self.regressor = prepared(regressor)
        self.window = as_count(window, "window", low=_FIRST_FIT)
        self.regressors = list(copy.deepcopy(regressors or [self.regressor]))
        self._online = is_online(regressor)
        self.state_is_whole = not self._online
        self.memory = self.memory if self._online else self.window * len(self.decision_names)
        self._unencoded = None if self._online else unencoded_form(regressor)
        #: The columns that a regressor with ``partial_fit`` came fitted to, and their names.
        self._fixed, self._names = fitted_columns(regressor) if self._online else (0, [])
        self.feedback.reader.expect(self._names)
        #: The keys that have held a pipeline's categories or dates, which no file tells from text.
        self._dtypes: dict[str, str] = {}
        #: The odd kinds of value that a trial fit has passed.
        self._passed: set[tuple[str, str]] = set()
        self._allocate(0)

    def predict(self, context: Any = None) -> Floats:
        with self._or_unchanged():
            if (records := self._records(context)) is None:
                return super().predict(self._or_constant(context))
            self._adopted(records[0])
            return self._predictions(records[1])

    def update(self, decision: Any, outcome: Any, context: Any = None) -> None:
        with self._or_unchanged():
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

    def check(self, contexts: list[Any]) -> None:
        dtypes = dict(self._dtypes)
        try:
            super().check(contexts)
        finally:
            self._dtypes = dtypes

    def options(self) -> dict[str, Any]:
        learned = self.regressors if self._online and any(self._widths) else None
        given = {"regressor": self.regressor, "window": self.window, "regressors": learned}
        return super().options() | given

    def state(self) -> dict[str, Any]:
        arrays = {"sums": self._sums, "widths": self._widths, "due": self._due}
        examples = {"used": self._used, "fresh": self._fresh, "dtypes": self._dtypes}
        return super().state() | arrays | examples | {"spread": self._spread}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._allocate(self._shape()[0])
        self._sums = state.array("sums", like=self._sums)
        self._widths = state.array("widths", like=self._widths)
        self._due = state.array("due", like=self._due)
        self._spread = state.array("spread", like=self._spread)
        self._dtypes = dict(state.value("dtypes", dict)) if state.has("dtypes") else {}
        self._passed = set()
        examples = zip(state.value("used", list), state.value("fresh", list), strict=True)
        for block, (used, fresh) in enumerate(examples):
            self._used[block], self._fresh[block] = list(used), list(fresh)
            if used:
                fit = self._fitted(used, self._widths[block])
                self.regressors[block], self._columns[block] = fit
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
        #: How each pipeline's last fit laid out labelled rows.
        self._columns: list[Columns | None] = [None] * blocks
        #: The rewards' count, mean, summed squared deviation, least and greatest.
        self._spread = np.array([0, 0, 0, np.inf, -np.inf])

    @contextmanager
    def _or_unchanged(self) -> Iterator[None]:
        """Take back a context's shape and labels if the regressor then refuses it."""
        reader, dtypes = self.feedback.reader, dict(self._dtypes)
        try:
            with reader.tentative(keep=True):
                yield
        except InputError:
            self._dtypes = dtypes
            if reader.tables is None:
                self._allocate(0)
            raise

    def _features(self, context: Any) -> Features:
        if (records := self._records(context)) is not None:
            return records[0]
        return self._fitting(super()._features(self._or_constant(context)))

    def _adopted(self, features: Features) -> Features:
        return super()._adopted(self._fitting(features))

    def _fitting(self, features: Features) -> Features:
        """Refuse features for which a regressor with ``partial_fit`` has no columns."""
        new, width = features.new[0], self._fixed
        if width and features.width != width:
            theirs = listing(self._names) if self._names else f"{width} features"
            ours = f"the label {listing(new)}" if new and self._names else f"{features.width}"
            raise InputError(
                f"The regressor was fitted to {theirs}, but context has {ours}. Give it the "
                "features that it was fitted to, or give a regressor that is not fitted."
            )
        if self._online and 0 < (width := self._widths.max(initial=0)) < features.width:
            raise InputError(
                f"The contexts have brought {features.width:,} labels, the last being "
                f"{listing([*self.feedback.reader.labels, *new][-1:])}, but a regressor with "
                f"partial_fit keeps the {width:,} columns that it began with. Use GradientDescent "
                "as the estimator, or a pipeline."
            )
        return features

    def _make_room(self, features: Features) -> None:
        if self.feedback.reader.tables is None:
            self._allocate(self._shape(features)[0])
            self._widths[:] = self._fixed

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
        held = next((it[0][0] for it in (*self._used, *self._fresh) if it), None)
        form = list if rows is None else str if isinstance(context, str) else dict
        if held is not None and not isinstance(held, form):
            raise InputError(
                f"context is {context!r:.60}, unlike the earlier ones. Give a pipeline every "
                "context with labels, every one without, or every one as a string."
            )
        if rows is None:
            return None
        if form is dict:
            if isinstance(held, dict):
                check_complete(rows[0], map(str, held))
            rows = [stored_row(row, self._dtypes, self._unencoded) for row in rows]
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
            columns = self._columns[block]
            try:
                if (key := columns or width) not in inputs:
                    inputs[key] = self._input(rows, width, columns)
                parts.append(np.ravel(self.regressors[block].predict(inputs[key])))
            except _REFUSALS as error:
                raise InputError(f"The regressor refused this context: {error}") from error
        return np.concatenate(parts, dtype=float)

    def _learn(self, examples: Examples, features: Features) -> None:
        for row, reward in zip(copied_rows(examples.rows, features), examples.targets, strict=True):
            self._add(examples.block, row, float(reward))

    def _add(self, block: int, row: Any, reward: float) -> None:
        reader = self.feedback.reader
        width = max(reader.width, 1)
        if self._online:
            width = int(self._widths.max()) or width + _SPARE * bool(reader.labels)
            try:
                self.regressors[block].partial_fit(self._input([row], width), np.array([reward]))
            except _REFUSALS as error:
                raise InputError(f"The regressor refused this outcome: {error}") from error
            self._widths[block] = width
        else:
            self._try(block, row, reward, width)
            if self._due[block] <= 1:
                self._refit(block, [row, reward], width)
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

    def _try(self, block: int, row: Any, reward: float, width: int) -> None:
        """Refuse an example that would spoil every later fit, such as a gap with no imputer.

        Each odd kind of value is tried once. It is at fault if a fit works without it alone.
        """
        odd = {("outcome", "negative" if reward else "zero"): reward} if reward <= 0 else {}
        for key, value in row.items() if isinstance(row, dict) else ():
            kind = (
                text_kind(value) if isinstance(value, str) else "missing" if value != value else ""
            )
            if kind in ("missing", "amount") or (kind and self._unencoded == "frame"):
                odd[f"context[{key!r}]", kind] = value
        if not (odd := {kind: it for kind, it in odd.items() if kind not in self._passed}):
            return
        usual, named = row, {argument for argument, _ in odd}
        if isinstance(row, dict):
            usual = {key: 0 if f"context[{key!r}]" in named else it for key, it in row.items()}
        known = self._used[block][-_PATIENCE:] + self._fresh[block][-_PATIENCE:]
        error = self._failure([*known, [row, reward], [row, 1.0]] * 8, width)
        if error and not self._failure([*known, [usual, 1.0]] * 16, width):
            values = " and ".join(f"{name} is {it!r:.40}" for (name, _), it in odd.items())
            raise InputError(f"{values}, which the regressor cannot be fitted to: {error}")
        self._passed.update(odd)

    def _refit(self, block: int, example: list[Any], width: int) -> None:
        """Fit afresh with one more example, or wait for more, or refuse it."""
        examples = [*self._used[block], *self._fresh[block], example][-self.window :]
        try:
            self.regressors[block], self._columns[block] = self._fitted(examples, width)
        except _REFUSALS as error:
            count, most = len(examples), min(self.window, _ENOUGH)
            waits = count < min(_PATIENCE, most) or len({it for _, it in examples}) == 1
            if not waits and (count >= most or self._failure((examples * most)[:most], width)):
                raise InputError(
                    f"The regressor cannot be fitted to the {count:,} examples so far: {error}"
                ) from error
            self._fresh[block] = [*self._fresh[block], example][-self.window :]
        else:
            self._used[block], self._fresh[block], self._widths[block] = examples, [], width
        self._due[block] = len(examples)

    def _failure(self, examples: list[Any], width: int) -> Exception | None:
        try:
            self._fitted(examples, width)
        except _REFUSALS as error:
            return error
        return None

    def _fitted(self, examples: list[Any], width: int) -> tuple[Any, Columns | None]:
        regressor, rows = unfitted(self.regressor), [row for row, _ in examples]
        columns = None
        if self._unencoded and isinstance(rows[0], dict):
            columns = Columns(rows, self._dtypes, self._unencoded)
        regressor.fit(self._input(rows, width, columns), np.array([it for _, it in examples]))
        regressor.predict(self._input(rows[:1], width, columns))  # Neighbours may be too few.
        return regressor, columns

    def _input(self, rows: list[Any], width: int, columns: Columns | None = None) -> Any:
        """Lay rows out for a regressor of ``width`` features, or for a pipeline's columns."""
        if columns is not None:
            return columns.table(rows)
        if isinstance(rows[0], str):
            return rows
        matrix = as_matrix(rows, width)
        if not self._names:
            return matrix
        import pandas as pd

        return pd.DataFrame(matrix.toarray() if is_sparse(matrix) else matrix, None, self._names)

    def _settle(self) -> None:
        count, _, squares, least, greatest = self._spread.tolist()
        if self._known_sigma is None:
            span = max(greatest - least, 0.0)
            self.sigma = estimated_noise(squares, count - 1, span, self._repeats.total)
