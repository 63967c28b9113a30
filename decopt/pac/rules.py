"""Policies as rules to read and apply, and exact oracles for trees of depth one and two."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decopt.core.arrays import Floats, Ints, frozen
from decopt.core.display import Printable, Rows
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_floats, as_shaped
from decopt.core.names import Names, as_names, labels, listing
from decopt.numerics.jit import INT, SMALL, inner, kernel, reads
from decopt.pac.columns import (
    Column,
    ContextTable,
    encode,
    number,
    quantile_edges,
    rounded_up,
    tests,
)
from decopt.pac.inputs import own_labels
from decopt.pac.oracles import Oracle, check_contexts

#: A call to ``TreeOracle`` takes time in the square of this, the thresholds of all features.
MAX_THRESHOLDS = 5_000


@inner
def _best_stump(table: Floats, totals: Floats, starts: Ints, running: Floats) -> float:
    """Return the largest total of a stump, from each bin's scores."""
    best = -np.inf
    for feature in range(len(starts) - 1):
        for action in range(len(totals)):
            running[action] = 0.0
        for at in range(starts[feature], starts[feature + 1]):
            low = high = -np.inf
            for action in range(len(totals)):
                running[action] += table[at, action]
                low = max(low, running[action])
                high = max(high, totals[action] - running[action])
            best = max(best, low + high)
    return best


@inner
def _add(table: Floats, totals: Floats, bins: Ints, scores: Floats, sign: float) -> None:
    for action in range(len(totals)):
        totals[action] += sign * scores[action]
        for at in bins:
            table[at, action] += sign * scores[action]


def _work(scores: Floats, bins: Ints, starts: Ints, order: Ints) -> float:
    """Size a call, so that numpy takes each one until the kernel is compiled."""
    return SMALL + 10.0 * int(starts[-1] ** 2 + bins.size * len(order)) * int(scores.shape[1])


def _root_by_numpy(scores: Floats, bins: Ints, starts: Ints, order: Ints) -> tuple[int, int]:
    firsts = np.repeat(starts[:-1], np.diff(starts))

    def add(table: Floats, contexts: Ints) -> None:
        np.add.at(table, bins[contexts], scores[contexts, None])

    def best_stump(table: Floats) -> float:
        running = table.cumsum(axis=0)
        below = running - (running - table)[firsts]
        return float((below.max(axis=1) + (below[-1] - below).max(axis=1)).max())

    whole = np.zeros((starts[-1], scores.shape[1]))
    add(whole, order[0])
    best, root, last = -np.inf, -1, -1
    for feature, ranked in enumerate(order):
        left = np.zeros(whole.shape)
        for alike in np.split(ranked, np.flatnonzero(np.diff(bins[ranked, feature])) + 1)[:-1]:
            add(left, alike)
            if (total := best_stump(left) + best_stump(whole - left)) > best:
                best, root, last = total, feature, int(alike[-1])
    return root, last


@kernel(reads(2), reads(2, INT), reads(1, INT), reads(2, INT), size=_work, meanwhile=_root_by_numpy)
def best_root(scores: Floats, bins: Ints, starts: Ints, order: Ints) -> tuple[int, int]:
    """Return the root's feature, or -1 if none varies, and a context that is on its threshold.

    ``bins`` numbers each context's value of each feature, from that feature's entry in ``starts``.
    ``order`` sorts the contexts by each feature.
    """
    contexts, actions = scores.shape
    whole, totals, running = np.zeros((starts[-1], actions)), np.zeros(actions), np.zeros(actions)
    for context in range(contexts):
        _add(whole, totals, bins[context], scores[context], 1.0)
    best, root, last = -np.inf, -1, -1
    for feature in range(len(order)):
        left, right = np.zeros(whole.shape), whole.copy()
        left_totals, right_totals = np.zeros(actions), totals.copy()
        for rank in range(contexts - 1):
            context = order[feature, rank]
            _add(left, left_totals, bins[context], scores[context], 1.0)
            _add(right, right_totals, bins[context], scores[context], -1.0)
            if bins[order[feature, rank + 1], feature] != bins[context, feature]:
                total = _best_stump(left, left_totals, starts, running)
                total += _best_stump(right, right_totals, starts, running)
                if total > best:
                    best, root, last = total, feature, context
    return root, last


class Split(NamedTuple):
    """Follow ``low`` if a feature is at most the threshold, and ``high`` if not."""

    feature: int
    threshold: float
    low: "Tree"
    high: "Tree"


#: An action, or a split.
Tree = int | Split


def play(tree: Tree, features: Floats) -> Ints:
    """Return a tree's action for each row."""
    if not isinstance(tree, Split):
        return np.full(len(features), tree)
    below = features[:, tree.feature] <= tree.threshold
    return np.where(below, play(tree.low, features), play(tree.high, features))


def written(tree: Tree, tests: Sequence[tuple[str, bool]], actions: Names, top: bool = True) -> str:
    """Write a tree as an expression. A test is a feature's name, and whether it is yes or no."""
    if not isinstance(tree, Split):
        return "always " * top + actions[tree]
    low, high = (written(side, tests, actions, False) for side in (tree.low, tree.high))
    name, yes_or_no = tests[tree.feature]
    text = f"{low} if {name} <= {number(tree.threshold)} else {high}"
    text = f"{high} if {name} else {low}" if yes_or_no else text
    return text if top else f"({text})"


class StumpOracle:
    """Searches the rules "one action if a feature is at most a threshold, and another if not".

    Rules that always play one action are included.

    Parameters
    ----------
    context_features
        (contexts, features). A frame whose index names the contexts is matched to them by label.
    feature_names
        By default a frame's columns, or else ``x0``, ``x1``, ...

    Examples
    --------
    >>> ages = StumpOracle([[25], [40], [70]], feature_names=["age"])
    >>> policy = ages(np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
    >>> ages.describe(policy, ["email", "letter"])
    'email if age <= 40 else letter'
    """

    def __init__(
        self, context_features: ArrayLike, *, feature_names: Iterable[Any] | None = None
    ) -> None:
        layout = ("contexts", "features")
        count = as_shaped(context_features, "context_features", layout).shape[1]
        given = labels(context_features, "columns", feature_names)
        default = (f"x{at}" for at in range(count))
        self.feature_names = as_names(default if given is None else given, count, "feature_names")
        self.context_features = as_floats(context_features, "context_features", layout)
        self.context_labels = own_labels(context_features, "index")
        self._order = np.argsort(self.context_features.T.copy(), axis=1, kind="stable")
        self._sorted = frozen(np.take_along_axis(self.context_features.T, self._order, axis=1))
        # A threshold cannot part equal values. The one above all values gives the constant rules.
        self._cuts = np.diff(self._sorted, axis=1, append=np.inf) > 0
        self._splits = int(self._cuts.sum()) - len(self._cuts)

    def __call__(self, scores: Floats, /) -> Ints:
        check_contexts(self, len(self.context_features), scores)
        return play(self._best(scores), self.context_features)

    def log_size(self, contexts: int, actions: int) -> float:
        """Bound the log of the number of policies.

        :meta private:
        """
        return math.log(actions + self._splits * actions * (actions - 1))

    def describe(self, policy: Ints, action_names: Names) -> str | None:
        """Name a policy, if it is in the class.

        :meta private:
        """
        tree = self.tree_of(policy)
        tests = [(name, False) for name in self.feature_names]
        return None if tree is None else written(tree, tests, action_names)

    def tree_of(self, policy: Ints) -> Tree | None:
        """Return a shallowest tree that plays these actions, if there is one.

        :meta private:
        """
        scores = np.eye(int(np.max(policy)) + 1)[policy]
        trees = (search(scores) for search in (self._stump, self._best))
        return next((t for t in trees if (play(t, self.context_features) == policy).all()), None)

    def _best(self, scores: Floats) -> Tree:
        return self._stump(scores)

    def _stump(self, scores: Floats) -> Tree:
        left, right = np.full((2, *self._order.shape), -np.inf)
        for column in scores.T:
            running = column[self._order].cumsum(axis=1)
            np.maximum(left, running, out=left)
            np.maximum(right, running[:, -1:] - running, out=right)
        totals = np.where(self._cuts, left + right, -np.inf)
        feature, cut = map(int, np.unravel_index(totals.argmax(), totals.shape))
        below = self.context_features[:, feature] <= self._sorted[feature, cut]
        low, high = below @ scores, ~below @ scores
        if (low + high).max() >= low.max() + high.max():
            return int((low + high).argmax())
        threshold = float(self._sorted[feature, cut])
        return Split(feature, threshold, int(low.argmax()), int(high.argmax()))


class TreeOracle(StumpOracle):
    """Searches every decision tree of depth two, exactly.

    It takes the arguments of :class:`StumpOracle`, and ``thresholds``: the most thresholds to allow
    on one feature, at its quantiles. By default, all its values are allowed.

    Examples
    --------
    >>> corners = TreeOracle([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> corners.describe(corners(np.eye(2)[[0, 1, 1, 0]]), ["no", "yes"])
    '(no if x1 <= 0 else yes) if x0 <= 0 else (yes if x1 <= 0 else no)'
    """

    def __init__(
        self,
        context_features: ArrayLike,
        *,
        feature_names: Iterable[Any] | None = None,
        thresholds: int | None = None,
    ) -> None:
        super().__init__(context_features, feature_names=feature_names)
        if thresholds is not None:
            most, columns = as_count(thresholds, "thresholds"), self.context_features.T
            coarse = [rounded_up(column, quantile_edges(column, most)) for column in columns]
            super().__init__(np.column_stack(coarse), feature_names=self.feature_names)
        if self._splits > MAX_THRESHOLDS:
            raise InputError(
                f"The features have {self._splits:,} thresholds in all, and the limit is "
                f"{MAX_THRESHOLDS:,}. Give thresholds=, such as 16, or fewer features."
            )
        # Each distinct value of each feature is a bin.
        bins = (self._cuts.cumsum() - self._cuts.ravel()).reshape(self._cuts.shape)
        self._starts = np.append(bins[:, 0], self._cuts.sum())
        self._bins = np.empty(self.context_features.shape, dtype=np.int64)
        np.put_along_axis(self._bins.T, self._order, bins, axis=1)

    def log_size(self, contexts: int, actions: int) -> float:
        """Bound the log of the number of policies.

        :meta private:
        """
        return 2 * super().log_size(contexts, actions) + math.log(max(self._splits, 1))

    def _best(self, scores: Floats) -> Tree:
        scores = np.ascontiguousarray(scores, dtype=float)
        feature, context = best_root(scores, self._bins, self._starts, self._order)
        if feature < 0:
            return self._stump(scores)
        threshold = float(self.context_features[context, feature])
        below = self.context_features[:, [feature]] <= threshold
        return Split(feature, threshold, self._stump(scores * below), self._stump(scores * ~below))


class Rule(Printable):
    """A policy that prints in words and acts on new contexts.

    Get one from :meth:`ContextualBandit.rule` or :attr:`PACLearner.rule`.

    Examples
    --------
    >>> from decopt.pac import ContextualBandit, StumpOracle
    >>> ages = StumpOracle([[25], [40], [70]], feature_names=["age"])
    >>> problem = ContextualBandit(None, np.zeros((3, 2)), ages, action_names=["email", "letter"])
    >>> problem.rule([0, 0, 1])
    Policy: email if age <= 40 else letter
    """

    def __init__(self, name: str, rows: Rows, act: Callable[[Any], Ints], actions: Names) -> None:
        self.name, self._shown, self._act, self._actions = name, rows, act, actions

    def predict(self, contexts: Any) -> NDArray[np.str_]:
        """Choose an action for each context, and return the actions' names.

        Parameters
        ----------
        contexts
            A frame or a dict with the context's columns, or rows of them. A tree takes any
            numbers. Other policies take only the problem's own contexts, by name if it has no
            columns.

        Examples
        --------
        >>> from decopt.pac import ContextualBandit, StumpOracle
        >>> problem = ContextualBandit(None, np.eye(2), StumpOracle([[25], [70]]))
        >>> problem.rule([0, 1]).predict([[18], [51.5]]).tolist()
        ['0', '1']
        """
        return np.array([*self._actions])[self._act(contexts)]

    def _title(self) -> str:
        return f"Policy: {self.name}"

    def _rows(self) -> Rows:
        return self._shown


def tree_rule(
    oracle: Oracle | None, table: ContextTable | None, policy: Ints, actions: Names
) -> Rule | None:
    """Return the tree that plays a policy, if the oracle searches trees and one does."""
    if not isinstance(oracle, StumpOracle) or (tree := oracle.tree_of(policy)) is None:
        return None
    columns = table.columns if table else [Column(name) for name in oracle.feature_names]
    return Rule(
        written(tree, tests(columns), actions), [], partial(_played, tree, columns), actions
    )


def lookup_rows(policy: Ints, contexts: Names, actions: Names) -> Rows:
    """List the contexts in which each action is played."""
    played = {action: np.flatnonzero(policy == action) for action in np.unique(policy).tolist()}
    return [(actions[a], listing([contexts[at] for at in played[a].tolist()])) for a in played]


def _played(tree: Tree, columns: Sequence[Column], contexts: Any) -> Ints:
    features, places = encode(columns, contexts)
    return play(tree, features)[places]
