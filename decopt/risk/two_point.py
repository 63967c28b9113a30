"""Le Cam's bound from two MDPs, over policies that are too many to list.

Two backward passes cover every policy. One finds the largest Hellinger distance of an episode. The
other bounds the two gaps' sum from below: a gap is the expected sum of the shortfalls ``V - Q``
along an episode, and both MDPs give each path at least the product of their lesser chances.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from decopt.classes.mdp.planning import action_values
from decopt.classes.mdp.trajectories import Laws
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.program import End
from decopt.risk.bounds import PairCertificate, Proof
from decopt.risk.method import Method, Question


class TwoPoint(Method):
    """The best pair of members, for an ``MDPClass`` with no list of its policies."""

    name, side, words = "two-point", "lower", "two models that are hard to tell apart"
    takes_final = takes_prior = takes_cut = True

    def refusal(self, question: Question) -> str | None:
        if not question.is_cut:
            return "is for MDPs whose policies are too many to list"
        return None if question.terms.loss.table is None else "takes no table of losses"

    def advice(self, question: Question) -> str | None:
        if self.declines(question):
            return None
        return (
            "The policies are too many to list, so the design and verify use each model's best. "
            "The lower end holds for all policies. Give MDPClass policies= for a narrower bracket."
        )

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        laws, loss, prior = question.models.extent().laws, question.terms.loss, question.prior
        assert laws is not None
        values = (action_values(mdp.transitions, mdp.rewards) for mdp in laws.mdps)
        shortfalls, best = [each.max(axis=-1, keepdims=True) - each for each in values], 0.0
        for one, other in combinations(range(len(laws.mdps)), 2):
            conflict = _conflict(laws, one, other, shortfalls[one] + shortfalls[other])
            if loss.kind == "error":
                conflict = float(conflict / 2 > loss.threshold(np.inf))
            overlap = _overlap(_distance(laws, one, other), question.rounds, loss.is_final)
            weight = 0.5 if prior is None else min(prior[one], prior[other])
            if (lower := float(weight * conflict * overlap * (1 - 1e-9))) > max(best, 1e-200):
                best, pair = lower, PairCertificate(members=np.array([one, other]))
                yield question.proved(self.name, Proof(lower, np.full(2, 0.5), pair))
            if deadline.passed:
                return


def _conflict(laws: Laws, one: int, other: int, shortfalls: Floats) -> float:
    """Bound from below the sum of any policy's gaps on two members."""
    first, second = laws.mdps[one], laws.mdps[other]
    shared = np.minimum(first.transitions, second.transitions)
    ahead = -action_values(shared, -shortfalls)[0].max(axis=-1)
    least = float(np.minimum(first.initial, second.initial) @ ahead)
    return float(least * (1 - laws.rounding) - 8 * len(shared) * laws.mean_error)


def _distance(laws: Laws, one: int, other: int) -> float:
    """Bound from above the squared Hellinger distance between their episodes, for any policy."""
    chains = laws.distances(np.array([one]), np.array([other]), "hellinger")
    start, initial, kernels, costs = (part[..., 0] for part in chains[:4])
    largest = start + initial @ action_values(kernels, costs)[0].max(axis=-1)
    return float((np.sqrt(largest) * (1 + laws.rounding) + 64 * laws.probability_error) ** 2)


def _overlap(distance: float, rounds: int, is_final: bool) -> float:
    """Bound 1 - TV between two runs from below: at the end, or summed over the rounds.

    It falls with the episodes seen, so each stretch of rounds counts as its last.
    """
    if distance >= 2:
        return float(not is_final)
    ends = np.array([rounds + 1]) if is_final else np.unique(np.geomspace(1, rounds, 512).round())
    logs = 2 * (ends - 1) * np.log1p(-distance / 2)
    overlaps = np.exp(logs) / (1 + np.sqrt(-np.expm1(logs)))
    return float(overlaps[0] if is_final else overlaps @ np.diff(ends, prepend=0))
