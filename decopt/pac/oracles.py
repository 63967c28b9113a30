"""Argmax oracles: policy classes that are searched, not listed."""

import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_indices
from decopt.core.names import Names, Positions, as_names, labels
from decopt.pac.inputs import own_labels


class Oracle(Protocol):
    """Any function from (contexts, actions) scores to the actions of a policy with the top total.

    It must be exact, and accept negative scores. It may also have ``log_size(contexts, actions)``,
    a bound on the log of the number of policies, and ``describe(policy, action_names)``.

    Examples
    --------
    >>> def one_action_for_all(scores):
    ...     return np.full(len(scores), scores.sum(axis=0).argmax())
    >>> one_action_for_all(np.array([[0.0, 1.0], [7.0, 5.0]]))
    array([0, 0])
    """

    def __call__(self, scores: Floats, /) -> ArrayLike: ...


class AdaptedOracle:
    """A user's oracle with every optional member filled in, and its answers checked."""

    def __init__(self, oracle: Oracle, contexts: int, action_names: Names) -> None:
        if isinstance(oracle, type):
            raise InputError(f"policies is a class; give an instance, {oracle.__name__}(...).")
        self._oracle, self._contexts, self._action_names = oracle, contexts, action_names
        self._describe = getattr(oracle, "describe", None)
        self.name: str = getattr(oracle, "__name__", type(oracle).__name__)
        #: A bound on the log of the number of policies.
        self.log_size = contexts * math.log(len(action_names))
        if (log_size := getattr(oracle, "log_size", None)) is not None:
            self.log_size = min(self.log_size, float(log_size(contexts, len(action_names))))

    def argmax(self, scores: Floats) -> Ints:
        """Return the actions of a policy with the largest total."""
        argument, actions = "The oracle's answer", len(self._action_names)
        answer = as_indices(self._oracle(scores.copy()), argument, ("contexts",), actions, "action")
        if len(answer) != self._contexts:
            raise InputError(
                f"{argument} has {len(answer)} entries; return an action for each of the "
                f"{self._contexts} contexts."
            )
        return answer

    def describe(self, policy: Ints) -> str | None:
        """Name a policy, if the oracle can."""
        name = self._describe(policy, self._action_names) if self._describe else None
        return str(name) if name else None


class TableOracle:
    """Searches a (policies, contexts) table of actions, which are whole numbers.

    A table given straight to ``ContextualBandit`` is solved faster and to a closed bracket. This
    is for checking the oracle route against it. ``policy_names`` are by default a frame's index.

    Examples
    --------
    >>> TableOracle([[0, 0], [1, 0]])(np.array([[0.0, 1.0], [0.0, 5.0]]))
    array([1, 0])
    """

    def __init__(self, policies: ArrayLike, *, policy_names: Iterable[Any] | None = None) -> None:
        self.policies = as_indices(policies, "policies", ("policies", "contexts"), 2**31, "action")
        if isinstance(policies, Positions):
            self.policies = Positions.of(self.policies)
        self.context_labels = own_labels(policies, "columns")
        given = labels(policies, "index", policy_names)
        self.policy_names = as_names(given, len(self.policies), "policy_names")
        self._actions = int(self.policies.max()) + 1

    def __call__(self, scores: Floats, /) -> Ints:
        check_contexts(self, self.policies.shape[1], scores)
        if scores.shape[1] < self._actions:
            raise InputError(
                f"The TableOracle plays action {self._actions - 1}, but the problem's actions go "
                f"from 0 to {scores.shape[1] - 1}. Give rewards a column for each action."
            )
        return best_row(self.policies, scores)

    def log_size(self, contexts: int, actions: int) -> float:
        """Bound the log of the number of policies.

        :meta private:
        """
        return math.log(len(self.policies))

    def describe(self, policy: Ints, action_names: Names) -> str | None:
        """Name a policy, if it is in the class.

        :meta private:
        """
        return row_name(self.policies, self.policy_names, policy)


class AllMapsOracle:
    """Searches every map from contexts to actions.

    Examples
    --------
    >>> AllMapsOracle()(np.array([[0.0, 1.0], [7.0, 5.0]]))
    array([1, 0])
    """

    def __call__(self, scores: Floats, /) -> Ints:
        return np.asarray(scores.argmax(axis=1))


def check_contexts(oracle: Oracle, contexts: int, scores: Floats) -> None:
    """Refuse scores for another number of contexts than an oracle was made for."""
    if len(scores) != contexts:
        raise InputError(
            f"The {type(oracle).__name__} was made for {contexts:,} contexts, but the problem has "
            f"{len(scores):,}. Make both from the same contexts, in the same order."
        )


def best_row(policies: Ints, scores: Floats) -> Ints:
    """Return the policy in a table that has the largest total of (contexts, actions) scores."""
    return np.asarray(policies[scores[np.arange(len(scores)), policies].sum(axis=1).argmax()])


def row_name(policies: Ints, names: Names, policy: Ints) -> str | None:
    """Return a policy's name, if it is in the table."""
    rows = np.flatnonzero((policies == policy).all(axis=1))
    return names[int(rows[0])] if len(rows) else None
