"""A policy as something to read and to apply, and the table that finds a context by its columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decopt.core.arrays import Floats, Ints
from decopt.core.display import Printable, Rows
from decopt.core.errors import InputError
from decopt.core.names import Names, listing
from decopt.pac.columns import Column, encode, number, tests
from decopt.pac.oracles import Oracle
from decopt.pac.trees import StumpOracle, Tree, play, written


class ContextTable:
    """Each context's features, as its columns encode them."""

    def __init__(self, columns: Sequence[Column], features: Floats) -> None:
        self.columns, self.features = tuple(columns), features
        self._places = {tuple(row): at for at, row in enumerate(features.tolist())}

    @property
    def thresholds(self) -> dict[str, Sequence[float]]:
        """Where each column of numbers was cut. No policy can part the numbers between two."""
        return {column.name: column.edges[:-1] for column in self.columns if column.edges}

    @property
    def limits(self) -> list[str]:
        """Say which policies a bound is over, if numbers were cut."""
        return [
            f'only policies that part "{name}" at {", ".join(map(number, edges)) or "no value"}'
            for name, edges in self.thresholds.items()
        ]

    def name(self, features: Floats) -> str:
        """Describe a context."""
        ends = np.cumsum([len(column.levels) or 1 for column in self.columns])
        parts = zip(self.columns, np.split(features, ends[:-1].astype(int)), strict=False)
        return ", ".join(each.describe(part, len(ends) == 1) for each, part in parts) or "everyone"

    def find(self, rows: Any) -> Ints:
        """Return the position of each row's context."""
        distinct, codes = encode(self.columns, rows)
        found = np.array([self._places.get(tuple(row), -1) for row in distinct.tolist()])
        if found.min() < 0:
            raise InputError(
                f'The log had no context "{self.name(distinct[found.argmin()])}". Leave such rows '
                "out, or build the problem from fewer columns or thresholds."
            )
        return np.asarray(found[codes])


class Rule(Printable):
    """A policy that prints in words and acts on new contexts.

    Get one from :meth:`ContextualBandit.rule` or :attr:`PACLearner.rule`.

    Parameters
    ----------
    name, rows
        What it prints.
    act, actions
        A function from contexts to positions, and the actions' names.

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
        """Choose an action for each context.

        Parameters
        ----------
        contexts
            A frame or a dict with the context's columns, or rows of them. A tree takes any
            numbers. Other policies take only the problem's own contexts, by name if it has no
            columns.

        Returns
        -------
        numpy.ndarray
            The actions' names.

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
    return [
        (
            actions[action],
            listing([contexts[at] for at in np.flatnonzero(policy == action).tolist()]),
        )
        for action in np.unique(policy).tolist()
    ]


def _played(tree: Tree, columns: Sequence[Column], contexts: Any) -> Ints:
    features, places = encode(columns, contexts)
    return play(tree, features)[places]
