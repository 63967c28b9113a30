"""The leader beside each rival, and the weights with which samples estimate their gap.

A cell is a (context, action). Each pair has a row of slots, one for each cell that it may weigh.
Under the weights ``w`` for a design, ``E[w reward]`` is the leader's value less the rival's.
"""

from typing import Protocol

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.contrasts import Span
from decopt.pac.sums import feature_differences


class Pairs(Protocol):
    """Some pairs of policies, with or without features."""

    def at(self, table: Floats) -> Floats:
        """Give each slot its cell's entry in a (contexts, actions) table."""

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        """Return each slot's weight, and which pairs the design measures. The rest weigh 0."""

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        """Split the gap that ``means`` predict: a part for each slot's context, and a constant."""


class CellPairs:
    """Without features: ``1 / p`` on the leader's cell and ``-1 / p`` on the rival's."""

    def __init__(self, problem: ContextualBandit, leading: Ints, trailing: Ints) -> None:
        """Take the two policies' cells, as ``context * actions + action``."""
        possible = problem.context_probabilities[trailing // problem.shape[1]] > 0
        differ = ((leading != trailing) & possible).astype(float)
        self._cells = np.hstack(np.broadcast_arrays(leading, trailing))
        self._signs = np.hstack([differ, -differ])

    def at(self, table: Floats) -> Floats:
        return table.take(self._cells)

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        weights = self._signs * self.at(1 / np.where(p > 0, p, np.inf))
        measured = np.asarray(((weights != 0) == (self._signs != 0)).all(axis=1))
        return weights * measured[:, None], measured

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        leading, trailing = np.hsplit(self._signs * self.at(means), 2)
        return np.tile(leading + trailing, 2), np.zeros(len(leading))


class FeaturePairs:
    """With features: ``z' A(p)^-1 x`` on a cell with features ``x``."""

    def __init__(self, problem: ContextualBandit, leader: Ints, rivals: Ints) -> None:
        assert problem.features is not None
        self._chances = problem.context_probabilities[:, None]
        self._features = problem.features.reshape(-1, problem.features.shape[2])
        self._targets = -feature_differences(self._chances[:, 0], problem.features, rivals, leader)
        self._uniform = self.weights(problem.uniform)[0] * self.at(self._chances * problem.uniform)

    def at(self, table: Floats) -> Floats:
        return table.reshape(1, -1)

    def weights(self, p: Floats) -> tuple[Floats, Mask]:
        chances = (self._chances * p).reshape(-1, 1)
        span = Span.of(self._features * np.sqrt(chances))
        measured = ~span.misses(self._targets)
        targets = span.coordinates(self._targets) * measured[:, None]
        return targets @ span.coordinates(self._features * (chances > 0)).T, measured

    def predicted(self, means: Floats) -> tuple[Floats, Floats]:
        return np.zeros((1, 1)), self._uniform @ means.ravel()


def pairs_of(problem: ContextualBandit, leader: Ints, rivals: Ints) -> Pairs:
    """Pair the leader with each row of a table of policies."""
    if problem.features is not None:
        return FeaturePairs(problem, leader, rivals)
    offsets = problem.shape[1] * np.arange(len(leader))
    return CellPairs(problem, offsets + leader, offsets + rivals)


def departures(problem: ContextualBandit, leader: Ints) -> Pairs:
    """Pair the leader with each change of one action. Sums along a policy give its own pair."""
    contexts, actions = problem.shape
    leading = np.repeat(actions * np.arange(contexts) + leader, actions)
    return CellPairs(problem, leading[:, None], np.arange(contexts * actions)[:, None])


def in_blocks(problem: ContextualBandit, rows: Ints) -> list[Ints]:
    """Split the rivals so that no table of their slots is large."""
    slots = problem.shape[0] * (2 if problem.features is None else problem.shape[1])
    step = max(1, 2**20 // (slots + 30))
    return [rows[start : start + step] for start in range(0, len(rows), step)]
