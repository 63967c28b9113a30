"""A contextual bandit with a class of policies."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Ints, Mask, frozen
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.inputs import as_floats, as_shaped, as_weights, check_size
from decopt.names import Names, as_names, as_position, listing
from decopt.pac.labelled import (
    as_playable,
    as_positions,
    as_samples,
    by_label,
    in_order,
    own_labels,
)
from decopt.pac.oracles import AdaptedOracle, Oracle, TableOracle
from decopt.pac.sums import feature_differences
from decopt.programs.designs.contrasts import Span

#: The most entries in a table of policies.
MAX_TABLE = 2 * 10**8
_CELLS = ("contexts", "actions")


class ContextualBandit(Printable):
    """Contexts arrive at random, an action pays a mean reward, and a policy is to be chosen.

    Parameters
    ----------
    context_probabilities
        (contexts,); zeros are allowed. ``None`` treats the rows of ``rewards`` as a sample, all
        equally likely. See also :meth:`from_sample`.
    rewards
        (contexts, actions) mean rewards. ``None``, with ``action_names``, says that nothing is
        known yet, and is read as all zeros.
    policies
        A (policies, contexts) table of actions, as positions or as names, or an argmax oracle.
        A frame's columns are matched to the contexts by label, and its index names the policies.
    features
        (contexts, actions, d), if mean rewards are linear in them. It needs a table of policies.
    context_names, action_names, policy_names
        By default, the labels of the arguments, or else positions.
    playable
        The actions that may be sampled: a list of names or positions, or one boolean for each
        action, or for each (context, action). By default, all. With features a policy may play
        other actions, which is the transductive problem.

    Examples
    --------
    >>> problem = ContextualBandit(
    ...     {"new": 0.25, "loyal": 0.75},
    ...     [[0.5, 0.9], [0.6, 0.4]],
    ...     [["email", "email"], ["call", "email"]],
    ...     action_names=["email", "call"],
    ... )
    >>> round(problem.value([1, 0]), 9)
    0.675
    """

    def __init__(
        self,
        context_probabilities: ArrayLike | Mapping[Any, float] | None,
        rewards: ArrayLike | None,
        policies: ArrayLike | Oracle,
        *,
        features: ArrayLike | None = None,
        context_names: Iterable[Any] | None = None,
        action_names: Iterable[Any] | None = None,
        policy_names: Iterable[Any] | None = None,
        playable: ArrayLike | None = None,
    ) -> None:
        if context_names is None:
            context_names = _context_labels(context_probabilities, rewards, policies)
        if rewards is None:
            rewards, action_names = _unknown_rewards(context_probabilities, action_names)
        if action_names is None:
            action_names = own_labels(rewards, "columns")
        contexts, actions = as_shaped(rewards, "rewards", _CELLS).shape
        self.context_names = as_names(context_names, contexts, "context_names")
        self.action_names = as_names(action_names, actions, "action_names")
        axes = [("context", self.context_names), ("action", self.action_names)]
        rewards = in_order(rewards, "index", self.context_names)
        rewards = in_order(rewards, "columns", self.action_names)
        self.rewards = as_floats(rewards, "rewards", _CELLS, axes)
        if context_probabilities is None:
            context_probabilities = np.full(contexts, 1 / contexts)
        self.context_probabilities = as_weights(
            context_probabilities, "context_probabilities", "context", self.context_names
        )

        self.features: Floats | None = None
        if features is not None:
            self.features = as_floats(features, "features", (*_CELLS, "d"), axes)
            if self.features.shape[:2] != self.rewards.shape:
                raise InputError(
                    f"features has shape {self.features.shape}; give one vector for each context "
                    f"and action, in the shape ({contexts}, {actions}, d)."
                )

        self.oracle: Oracle | None = None
        self._adapted: AdaptedOracle | None = None
        self.policies: Ints | None = None
        self.policy_names: Names = ()
        if callable(policies):
            self._take_oracle(policies, policy_names)
        else:
            self._take_table(policies, policy_names)
        self.playable: Mask = frozen(np.ones(self.shape, dtype=bool))
        if playable is not None:
            self.playable = as_playable(playable, self.context_names, self.action_names)
            self._check_estimable()

    @classmethod
    def from_sample(
        cls, contexts: ArrayLike, rewards: ArrayLike, policies: ArrayLike | Oracle, **options: Any
    ) -> "ContextualBandit":
        """Take the contexts' probabilities from their frequencies in a sample of them.

        >>> ContextualBandit.from_sample([0, 1, 1, 1], np.eye(2), [[0, 1]]).context_probabilities
        array([0.25, 0.75])
        """
        problem = cls(None, rewards, policies, **options)
        seen = as_samples(contexts, "contexts", "context", problem.context_names)
        counts = np.bincount(seen, minlength=len(problem.rewards))
        problem.context_probabilities = frozen(counts / len(seen))
        return problem

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of contexts and of actions."""
        return len(self.context_names), len(self.action_names)

    @property
    def log_policies(self) -> float:
        """The log of the number of policies, or a bound on it."""
        return self._adapted.log_size if self._adapted else math.log(len(self.policy_names))

    @property
    def uniform(self) -> Floats:
        """The design that gives each playable action the same chance."""
        return np.asarray(self.playable / self.playable.sum(axis=1, keepdims=True))

    def value(self, policy: Any) -> float:
        """Return the mean reward of a policy, given by name, by position or as its actions."""
        played = self.rewards[np.arange(self.shape[0]), self.actions_of(policy)]
        return float(self.context_probabilities @ played)

    def with_rewards(self, rewards: Floats) -> "ContextualBandit":
        """Return the same problem with another table of rewards, which is trusted.

        :meta private:
        """
        other = copy.copy(self)
        other.rewards = frozen(rewards)
        return other

    def actions_of(self, policy: Any, argument: str = "policy") -> Ints:
        """Return a policy's action in each context.

        :meta private:
        """
        if isinstance(policy, (list, tuple)) or np.ndim(policy):
            ordered = by_label(policy, argument, "index", "context", self.context_names)
            return self._actions(ordered, argument, ("contexts",))
        listed = self.oracle if isinstance(self.oracle, TableOracle) else self
        if listed.policies is None:
            raise InputError(
                f"{argument} is {policy!r}, but an oracle's policies have no positions or names. "
                "Give the policy's action in each context."
            )
        return np.asarray(listed.policies[as_position(policy, listed.policy_names, argument)])

    def name_of(self, policy: Ints) -> str:
        """Name a policy as its table or its oracle does, or else by its actions.

        :meta private:
        """
        if self.policies is not None:
            rows = np.flatnonzero((self.policies == policy).all(axis=1))
            if len(rows):
                return self.policy_names[int(rows[0])]
        name = self._adapted.describe(policy) if self._adapted else None
        return name or "/".join(self.action_names[action] for action in policy.tolist())

    def argmax(self, scores: Floats) -> Ints:
        """Return the actions of a policy with the largest total of (contexts, actions) scores.

        :meta private:
        """
        if self.policies is not None:
            totals = scores[np.arange(len(scores)), self.policies].sum(axis=1)
            return np.asarray(self.policies[totals.argmax()])
        assert self._adapted is not None
        return self._adapted.argmax(scores)

    def _check_estimable(self) -> None:
        """Refuse policies that the playable actions cannot tell apart."""
        possible = self.context_probabilities > 0
        if self.playable[possible].all():
            return
        if self.policies is None:
            raise InputError(
                "playable leaves out actions that an oracle's policies may play, and nothing "
                "would measure those. Give policies as a table, or leave playable out."
            )
        policies, contexts = self.policies, np.arange(self.shape[0])
        if self.features is None:
            varies = possible & (policies != policies[0]).any(axis=0)
            unknown = (varies & ~self.playable[contexts, policies]).any(axis=1)
            reason = "It plays an action that is never sampled. Give features, or"
        else:
            differences = feature_differences(
                self.context_probabilities, self.features, policies, policies[0]
            )
            unknown = Span.of(self.features[self.playable & possible[:, None]]).misses(differences)
            reason = f'Its difference from "{self.policy_names[0]}" is outside their span. So'
        if unknown.any():
            raise InputError(
                f"The playable actions cannot measure the policy "
                f'"{self.policy_names[int(unknown.argmax())]}". {reason} make more actions '
                "playable, or drop the policy."
            )

    def _take_oracle(self, oracle: Oracle, policy_names: Iterable[Any] | None) -> None:
        self._adapted = AdaptedOracle(oracle, self.shape[0], self.action_names)
        if self.features is not None:
            raise InputError(
                "With features a policy's variance is not a sum over contexts, so an argmax oracle "
                "cannot search it. Give policies as a table, or leave features out."
            )
        if policy_names is not None:
            raise InputError("policy_names names the rows of a table; with an oracle leave it out.")
        self.oracle = oracle
        self.argmax(self.rewards)

    def _take_table(self, policies: Any, policy_names: Iterable[Any] | None) -> None:
        if policy_names is None:
            policy_names = own_labels(policies, "index")
        layout = ("policies", "contexts")
        check_size(as_shaped(policies, "policies", layout).shape, "policies", MAX_TABLE)
        ordered = by_label(policies, "policies", "columns", "context", self.context_names)
        self.policies = self._actions(ordered, "policies", layout)
        self.policy_names = as_names(policy_names, len(self.policies), "policy_names")

    def _actions(self, given: Any, argument: str, layout: tuple[str, ...]) -> Ints:
        shape = as_shaped(given, argument, layout).shape
        if shape[-1] != self.shape[0]:
            transposed = len(shape) == 2 and shape[0] == self.shape[0]
            raise InputError(
                f"{argument} has shape {shape}; give ({', '.join(layout)}), with an action for "
                f"each of the {self.shape[0]} contexts." + " Try its transpose." * transposed
            )
        return as_positions(given, argument, layout, "action", self.action_names)

    def _title(self) -> str:
        kind = (
            "" if self.features is None else f" with {counted(self.features.shape[2], 'feature')}"
        )
        return f"Contextual bandit{kind}"

    def _rows(self) -> Rows:
        adapted = self._adapted
        return [
            ("contexts", listing(self.context_names)),
            ("actions", listing(self.action_names)),
            ("policies", f"searched by {adapted.name}" if adapted else listing(self.policy_names)),
        ]


def check_problem(problem: Any) -> ContextualBandit:
    """Check the first argument of a design function."""
    if not isinstance(problem, ContextualBandit):
        raise InputError(
            f"problem is a {type(problem).__name__}; give a "
            "ContextualBandit(context_probabilities, rewards, policies)."
        )
    return problem


def _context_labels(probabilities: Any, rewards: Any, policies: Any) -> list[Any] | None:
    keys = list(probabilities) if isinstance(probabilities, Mapping) else None
    named = own_labels(rewards, "index") or keys or own_labels(probabilities, "index")
    return named or own_labels(policies, "columns")


def _unknown_rewards(probabilities: Any, action_names: Any) -> tuple[Floats, Any]:
    named = isinstance(action_names, Iterable) and not isinstance(action_names, str)
    if probabilities is None or not named:
        raise InputError(
            "rewards is None, so it cannot say how many contexts and actions there are. Give "
            "context_probabilities, and a list of action_names."
        )
    names = list(action_names)
    listed = [*probabilities.values()] if isinstance(probabilities, Mapping) else probabilities
    contexts = len(as_shaped(listed, "context_probabilities", ("contexts",)))
    return np.zeros((contexts, len(names))), names
