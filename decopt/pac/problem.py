"""A contextual bandit with a class of policies."""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_shaped, as_weights, check_size
from decopt.core.names import (
    Names,
    Positions,
    along,
    arrangement,
    as_names,
    is_labelled,
    listing,
    position,
    positions,
)
from decopt.pac import logs
from decopt.pac.columns import ContextTable, respelled
from decopt.pac.inputs import (
    along_unless_renamed,
    as_playable,
    as_positions,
    as_samples,
    check_estimable,
    context_labels,
    is_categorical,
    names_chances,
    own_labels,
    unknown_rewards,
)
from decopt.pac.logs import find_roles
from decopt.pac.oracles import AdaptedOracle, Oracle, TableOracle, best_row, row_name
from decopt.pac.rules import Rule, StumpOracle, TreeOracle, lookup_rows, tree_rule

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
            context_names = context_labels(context_probabilities, rewards, policies)
        if rewards is None:
            rewards, action_names = unknown_rewards(context_probabilities, action_names)
        if action_names is None:
            action_names = own_labels(rewards, "columns")
        contexts, actions = as_shaped(rewards, "rewards", _CELLS).shape
        self.context_names = as_names(context_names, contexts, "context_names")
        self.action_names = as_names(action_names, actions, "action_names")
        axes = [("context", self.context_names), ("action", self.action_names)]
        rewards = along_unless_renamed(rewards, "index", self.context_names, "rewards", "context")
        rewards = along_unless_renamed(rewards, "columns", self.action_names, "rewards", "action")
        self.rewards = as_floats(rewards, "rewards", _CELLS, axes)
        if context_probabilities is None:
            context_probabilities = np.full(contexts, 1 / contexts)
            if name := next(filter(names_chances, self.action_names), None):
                raise InputError(
                    f'rewards has a column "{name}", which would be an action. Take it out and '
                    "give it as context_probabilities; if it is an action, give those as well."
                )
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

        #: For a problem from a log: the contexts' columns, and the rewards' variances.
        self.context_table: ContextTable | None = None
        self.variances: Floats | None = None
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
            check_estimable(
                self.playable,
                self.context_probabilities,
                self.features,
                self.policies,
                self.policy_names,
            )

    @classmethod
    def from_sample(
        cls, contexts: ArrayLike, rewards: ArrayLike, policies: ArrayLike | Oracle, **options: Any
    ) -> "ContextualBandit":
        """Take the contexts' probabilities from their frequencies in a sample of them.

        The sample holds names or positions. The other arguments are the constructor's.

        Examples
        --------
        >>> ContextualBandit.from_sample([0, 1, 1, 1], np.eye(2), [[0, 1]]).context_probabilities
        array([0.25, 0.75])
        """
        problem = cls(None, rewards, policies, **options)
        seen = as_samples(contexts, "contexts", "context", problem.context_names)
        counts = np.bincount(seen, minlength=len(problem.rewards))
        problem.context_probabilities = frozen(counts / len(seen))
        return problem

    @classmethod
    def from_log(
        cls,
        log: Any,
        policies: ArrayLike | Oracle | str = "all",
        *,
        context: str | Iterable[str] | None = None,
        action: str = "action",
        reward: str = "reward",
        propensity: str | float | None = None,
        thresholds: logs.Thresholds = None,
    ) -> "ContextualBandit":
        """Estimate the contexts' probabilities and the mean rewards from a row for each sample.

        A blank context is one more context, ``(blank)``, but is refused among numbers that are cut
        or searched by trees. Spaces, the capitals of a word and the form of a date do not matter,
        and pairs that could be two values, such as ``Aa`` and ``AA``, are refused. Rows of totals
        at the end of a file are left out, and elsewhere refused.

        Parameters
        ----------
        log
            A pandas frame, such as :func:`decopt.read_log` gives.
        policies
            ``"all"`` maps from contexts to actions, ``"stumps"`` with one test, ``"trees"`` of
            depth two, or a frame of actions with a column for each context.
        context, action, reward
            The columns' headings, in any case. The context may have several columns, of numbers,
            text or dates, or none. By default it is the column that is headed as one; a log with
            other columns that might be the context is refused.
        propensity
            The column of the actions' chances, or one chance for all. By default, the column that
            is headed as one, if any. Each sample is weighed by one over its chance.
        thresholds
            Where to cut numbers: at so many quantiles, or at a list for each column to be cut.
            By default each number is a context of its own, except that stumps and trees cut a
            column with fractions, or with over 1,000 values, at 15 quantiles.

        Examples
        --------
        >>> import pandas as pd
        >>> log = pd.DataFrame({"context": [*"aabb"], "action": [*"xyxy"], "reward": [1, 0, 0, 1]})
        >>> ContextualBandit.from_log(log).value(["x", "y"])
        1.0
        """
        roles = find_roles(log, context, action, reward, propensity)
        kind = policies if isinstance(policies, str) else None
        table, actions, chances, means, variances = logs.summarise(log, roles, thresholds, kind)
        chosen = logs.oracle_for(policies, table) if isinstance(policies, str) else policies
        names = map(table.name, table.features)
        problem = cls(chances, means, chosen, context_names=names, action_names=actions)
        problem.context_table, problem.variances = table, frozen(variances)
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

    def rule(self, policy: Any) -> Rule:
        """Return a policy, given as for :meth:`value`, in a form that prints in words and acts."""
        actions = self.actions_of(policy)
        if rule := tree_rule(self.oracle, self.context_table, actions, self.action_names):
            return rule
        name = "by context" if self.policies is None else self.name_of(actions)
        rows = lookup_rows(actions, self.context_names, self.action_names)
        if self.policies is None and len(rows) == 1:
            name, rows = f"always {rows[0][0]}", []
        return Rule(name, rows, partial(_looked_up, self, actions), self.action_names)

    def with_rewards(self, rewards: Floats) -> "ContextualBandit":
        """Return the same problem with another table of rewards, which is trusted.

        :meta private:
        """
        other = copy.copy(self)
        other.rewards = frozen(rewards)
        return other

    def contexts_of(self, contexts: Any) -> Ints:
        """Return the positions of some samples' contexts.

        :meta private:
        """
        if (
            self.context_table
            and (isinstance(contexts, Mapping) or is_labelled(contexts))
            and not is_categorical(contexts, self.context_names)
        ):
            return self.context_table.find(contexts)
        given = respelled(contexts, self.context_names) if self.context_table else contexts
        return as_samples(given, "contexts", "context", self.context_names)

    def actions_of(self, policy: Any, argument: str = "policy") -> Ints:
        """Return a policy's action in each context.

        :meta private:
        """
        if isinstance(policy, (list, tuple)) or np.ndim(policy):
            ordered = along(policy, "index", self.context_names, argument, "context")
            return self._actions(ordered, argument, ("contexts",))
        listed = self.oracle if isinstance(self.oracle, TableOracle) else self
        if listed.policies is None:
            raise InputError(
                f"{argument} is {policy!r}, but an oracle's policies have no positions or names. "
                "Give the policy's action in each context."
            )
        return Positions.of(listed.policies[position(policy, listed.policy_names, argument)])

    def name_of(self, policy: Ints) -> str:
        """Name a policy as its table or its oracle does, or else by its actions.

        :meta private:
        """
        if self.policies is not None:
            name = row_name(self.policies, self.policy_names, policy)
            if name is not None:
                return name
        table = self.context_table
        if table and (rule := tree_rule(self.oracle, table, policy, self.action_names)):
            return rule.name
        name = self._adapted.describe(policy) if self._adapted else None
        return name or "/".join(self.action_names[action] for action in policy.tolist())

    def argmax(self, scores: Floats) -> Ints:
        """Return the actions of a policy with the largest total of (contexts, actions) scores.

        :meta private:
        """
        if self.policies is not None:
            return Positions.of(best_row(self.policies, scores))
        assert self._adapted is not None
        return Positions.of(self._adapted.argmax(scores))

    def _take_oracle(self, oracle: Oracle, policy_names: Iterable[Any] | None) -> None:
        oracle = self._matched(oracle)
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

    def _matched(self, oracle: Oracle) -> Oracle:
        """Match a built-in oracle's table to the problem by label. A subclass may hold code."""
        if type(oracle) is TableOracle:
            table = oracle.policies[:, self._order(oracle.context_labels)]
            table = positions(table, self.action_names, "The TableOracle's policies")
            return TableOracle(table, policy_names=oracle.policy_names)
        if isinstance(oracle, StumpOracle) and type(oracle) in (StumpOracle, TreeOracle):
            order = self._order(oracle.context_labels)
            if not isinstance(order, slice):
                features = oracle.context_features[order]
                return type(oracle)(features, feature_names=oracle.feature_names)
        return oracle

    def _order(self, given: list[Any] | None) -> list[int] | slice:
        """Find each context among an oracle's labels. Other labels are taken in order."""
        names = self.context_names
        if given is None or not {*map(str, given)} <= {*names}:
            return slice(None)
        order = arrangement(given, names, "The oracle", "context", default_is_unlabelled=True)
        return order or slice(None)

    def _take_table(self, policies: Any, policy_names: Iterable[Any] | None) -> None:
        if policy_names is None:
            policy_names = own_labels(policies, "index")
        layout = ("policies", "contexts")
        check_size(as_shaped(policies, "policies", layout).shape, "policies", MAX_TABLE)
        ordered = along(policies, "columns", self.context_names, "policies", "context")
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
        if self.features is None:
            return "Contextual bandit"
        return f"Contextual bandit with {counted(self.features.shape[2], 'feature')}"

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


def _looked_up(problem: ContextualBandit, actions: Ints, contexts: Any) -> Ints:
    return actions[problem.contexts_of(contexts)]
