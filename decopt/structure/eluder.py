"""The eluder dimension: how many times a class can surprise."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.coefficients.tables import typing_error
from decopt.core.arrays import EPS, Floats, Ints
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, exactly
from decopt.core.errors import InputError
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.inputs import as_number
from decopt.core.names import Names, listing
from decopt.core.results import Result, report_open

#: The most pairs of distinct models x decisions.
MAX_CELLS = 10**7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EluderDimension(Result, Tabular):
    """The eluder dimension. ``value`` is ``lower``, the length of ``sequence``.

    Attributes
    ----------
    sequence
        The names of the decisions in the longest sequence found.
    pairs
        For each of them, the names of two models that are close on the earlier decisions and
        more than ``epsilon`` apart on this one.
    epsilon
        The scale that was asked for.
    """

    sequence: Names
    pairs: tuple[tuple[str, str], ...]
    epsilon: float

    _tables = (FrameLayout("decision", "sequence", ("pairs",)),)

    def _title(self) -> str:
        size = self.value if self.converged else f"at least {self.value}"
        return f"Eluder dimension at epsilon {exactly(self.epsilon)}: {size}"

    def _details(self) -> Rows:
        return [("sequence", listing(self.sequence) or "empty")]


def eluder_dimension(
    models: ModelClass, epsilon: float, *, time_limit: float = 10.0
) -> EluderDimension:
    """Find the longest sequence of decisions in which each one can surprise.

    Decision ``z_t`` surprises if two models have ``|f(z_t) - f'(z_t)| > epsilon`` although
    ``sum_{i < t} (f(z_i) - f'(z_i))^2 <= epsilon^2``. This is Foster and Rakhlin's definition, at
    one epsilon; it need not fall as epsilon grows. What is within rounding of epsilon counts as
    equal to it.

    Parameters
    ----------
    models
        A class with finitely many members. Only the means are used.
    epsilon
        The scale, in units of reward.
    time_limit
        Seconds. The search visits each set of decisions once at most. At the limit the result has
        an open bracket, and a ``DecoptWarning`` is raised.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> eluder_dimension(FiniteClass([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]), 0.5).value
    3
    """
    table = finite_table(models, "eluder_dimension")
    epsilon = as_number(epsilon, "epsilon")
    deadline = Deadline(as_number(time_limit, "time_limit", strict=True))
    members, decisions = (_distinct(means) for means in (table.means, table.means.T))
    if len(members) * (len(members) - 1) // 2 * len(decisions) > MAX_CELLS:
        raise InputError(
            f"The class has {len(members):,} distinct models and {len(decisions):,} decisions; the "
            f"eluder dimension takes at most {MAX_CELLS:,} pairs of models x decisions. Use "
            "fewer models, which gives a lower bound."
        )
    first, second = (members[side] for side in np.triu_indices(len(members), 1))
    means = table.means[:, decisions]
    reach = max((epsilon + typing_error(table, epsilon)) * (1 + 8 * EPS), np.finfo(float).tiny)
    costs = np.square(np.minimum(np.abs(means[first] - means[second]), 2 * reach) / reach)

    steps, upper, searched = longest_sequence(costs, deadline)
    names = table.model_names
    result = EluderDimension(
        value=len(steps),
        lower=len(steps),
        upper=upper,
        converged=len(steps) == upper,
        searched=searched,
        sequence=tuple(table.decision_names[int(decisions[at])] for at, _ in steps),
        pairs=tuple((names[int(first[pair])], names[int(second[pair])]) for _, pair in steps),
        epsilon=epsilon,
    )
    if not result.converged:
        report_open(result, 0, "Give a longer time_limit, or use fewer decisions.")
    return result


_Steps = tuple[tuple[int, int], ...]


class _Node(NamedTuple):
    """A sequence of (decision, pair), its set of decisions as bits, and what may come next."""

    steps: _Steps
    used: int
    #: The pairs that are still close and can still surprise, and what each has spent.
    pairs: Ints
    spent: Floats


def longest_sequence(costs: Floats, deadline: Deadline) -> tuple[_Steps, int, bool]:
    """Return the best sequence, a bound on any, and whether that bound needed the search.

    ``costs`` is (pairs, decisions): squared differences over epsilon squared. A pair surprises
    where its cost is above 1, and stays close while its costs sum to at most 1. What may follow a
    sequence depends only on its set of decisions.
    """
    pairs = np.flatnonzero((costs > 1).any(axis=1))
    root = _Node((), 0, pairs, np.zeros(len(pairs)))
    upper, best = _most_steps(costs[pairs], root.spent), root.steps
    seen: set[int] = set()
    stack = [_children(costs, root, seen)]
    while stack and len(best) < upper:
        if best and deadline.passed:
            return best, upper, True
        if (node := next(stack[-1], None)) is None:
            stack.pop()
            continue
        behind = len(best) - len(node.steps)
        if behind < 0:
            best = node.steps
        if behind < 0 or _most_steps(costs[node.pairs], node.spent) > behind:
            stack.append(_children(costs, node, seen))
    return best, len(best), len(best) < upper


def _children(costs: Floats, node: _Node, seen: set[int]) -> Iterator[_Node]:
    """Extend a sequence by each decision that surprises, first those that keep most pairs close."""
    open_decisions = np.flatnonzero((costs[node.pairs] > 1).any(axis=0))
    survivors = (costs[node.pairs] + node.spent[:, None] <= 1).sum(axis=0)[open_decisions]
    for decision in open_decisions[np.argsort(-survivors, kind="stable")].tolist():
        if (used := node.used | 1 << decision) not in seen:
            seen.add(used)
            cost = costs[node.pairs, decision]
            close = node.spent + cost <= 1
            steps = (*node.steps, (decision, int(node.pairs[cost.argmax()])))
            yield _Node(steps, used, node.pairs[close], (node.spent + cost)[close])


def _most_steps(costs: Floats, spent: Floats) -> int:
    """Bound how many more steps these pairs allow.

    A pair can sit through only as many steps as its cheapest decisions fit its budget. That gives
    each decision a latest position in the sequence, and no two share a position.
    """
    surprises = costs > 1
    open_decisions = surprises.any(axis=0)
    totals = np.sort(costs[:, open_decisions], axis=1).cumsum(axis=1)
    patience = (totals <= 1 + 1e-9 - spent[:, None]).sum(axis=1)
    latest = (surprises[:, open_decisions] * (patience[:, None] + 1)).max(axis=0, initial=0)
    count = 0
    for position in np.sort(latest).tolist():
        count += position > count
    return min(count, len(costs))


def _distinct(rows: Floats) -> Ints:
    """List the first of each set of equal rows."""
    return np.sort(np.unique(rows, axis=0, return_index=True)[1])
