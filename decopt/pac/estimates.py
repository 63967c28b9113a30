"""One round of the learner: its design and size, its estimate, and what the estimate proves.

For a policy pi and the round's baseline, let ``w = B (sqrt(2 V_pi(p) L / n) + M L / (3 n))``.
``B`` is half the range of rewards, and ``M`` the largest weight that pi's estimated gap gives one
sample. By Bernstein's inequality, the estimated gap is too high by more than ``w`` with
probability at most ``exp(-L)``, and likewise too low.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.pac import frank_wolfe
from decopt.pac.budget import Budget
from decopt.pac.problem import ContextualBandit
from decopt.pac.rivals import best_policy, cell_gaps, rivals_of
from decopt.pac.search import Search
from decopt.pac.sums import feature_differences, totals
from decopt.programs.designs.contrasts import Span
from decopt.programs.designs.program import Optimism, Ratio, uniform_design, worst_score

#: A design within this share of the best costs only that share more samples.
_ACCURACY = 0.03
#: A limit on calls and not on time, so that a run does not depend on the machine's speed.
_ORACLE_CALLS = 3_000


class Round(NamedTuple):
    """What is fixed before a round's first sample."""

    #: The rewards as estimated in the round before.
    problem: ContextualBandit
    baseline: Ints
    number: int
    epsilon: float
    delta: float
    reward_range: tuple[float, float]

    @property
    def confidence(self) -> float:
        """``L = log(2 l^2 |policies| / delta)``."""
        return math.log(2 * self.number**2) - math.log(self.delta) + self.problem.log_policies

    @property
    def half_range(self) -> float:
        return (self.reward_range[1] - self.reward_range[0]) / 2

    @property
    def target(self) -> float:
        """About ``range / 2^l``, scaled so that one round aims at epsilon exactly."""
        span = 2 * self.half_range
        if 0 < self.epsilon < span:
            span *= 2 ** -((math.log2(span) - math.log2(self.epsilon)) % 1)
        return span * 0.5**self.number

    def plan(self, uniform: bool) -> tuple[Floats, int] | None:
        """Choose ``p`` and ``n``, or return ``None`` if there is no other policy.

        The first term of ``w`` is held to ``(estimated gap + target) / 2`` for each policy, and
        the second to an eighth of the gap plus a quarter of the target.
        """
        target = self.target
        objective, equal = Ratio(floor=target, shift=target), uniform_design(self.problem.shape)
        arguments, budget = (self.problem, self.baseline, objective), Budget(_ORACLE_CALLS)
        if uniform:
            p, ratio = equal, frank_wolfe.top_score(*arguments, equal, budget, _ACCURACY)[1]
        elif solved := frank_wolfe.solve(*arguments, _ACCURACY, budget):
            p, ratio = solved.design.p, solved.design.upper
        else:
            return None
        if ratio == -math.inf:
            return None
        designed = max(8 * self.half_range**2 * self.confidence * ratio, 1.0)
        allowed: Any = target / 4
        if (table := self.problem.policies) is not None:
            allowed += totals(cell_gaps(self.problem, self.baseline), table)[0].clip(0) / 8
        # Uniform samples are added, which raise no variance, until no one sample weighs too much.
        extra = designed / 256
        while True:
            mixed, size = (designed * p + extra * equal) / (designed + extra), designed + extra
            if (self._range_terms(mixed, size, table) <= allowed).all():
                return mixed, math.ceil(size)
            extra *= 1.3

    def estimate(self, p: Floats, cells: Ints, rewards: Floats) -> Floats:
        """Return the inverse-propensity estimate of every mean reward.

        Rewards are measured from the middle of their range, which cuts the variance and adds no
        bias. ``cells`` holds ``context * actions + action`` for each sample.
        """
        middle = self.reward_range[0] + self.half_range
        means = np.bincount(cells, rewards - middle, p.size).reshape(p.shape) / len(cells)
        chances = self.problem.context_probabilities[:, None] * p
        if (features := self.problem.features) is None:
            return np.asarray(middle + means / np.where(chances > 0, chances, 1.0))
        white = self._whitening(p).coordinates(features)
        return np.asarray(white @ np.einsum("ca,cad->d", means + middle * chances, white))

    def conclude(self, p: Floats, size: int, estimate: Floats) -> tuple[Ints, Ints, float]:
        """Return the next baseline, the policy to recommend, and a bound on the latter's regret."""
        problem = self.problem.with_rewards(estimate)
        objective = Optimism(2 * self.half_range**2 * self.confidence / size)

        def most(policies: Ints, sign: float) -> float:
            """Return the largest ``w - sign * gap``, over policies other than the baseline."""
            rows, rivals = rivals_of(problem, policies, self.baseline)
            if rivals is None:
                return 0.0
            gaps = sign * rivals.gaps - self._range_terms(p, size, policies[rows])
            return worst_score(objective, rivals._replace(gaps=gaps), p)

        if problem.policies is not None:
            regret = max(most(problem.policies, 1.0), 0.0)
        else:
            search = Search(problem, self.baseline, objective, p, Budget(_ORACLE_CALLS))
            search.refine(_ACCURACY * self.target / 4)
            regret = max(search.bound + float(self._range_terms(p, size, None)[0]), 0.0)
        leader = best_policy(problem)
        if (gain := -most(leader[None], -1.0)) > 0:
            return leader, leader, max(regret - gain, 0.0)
        return leader, self.baseline, regret

    def _range_terms(self, p: Floats, size: float, policies: Ints | None) -> Floats:
        """Return the second term of ``w`` for each policy, or else one that bounds all."""
        possible = self.problem.context_probabilities > 0
        if self.problem.features is not None and policies is not None:
            span = self._whitening(p)
            targets = span.coordinates(
                feature_differences(
                    self.problem.context_probabilities,
                    self.problem.features,
                    policies,
                    self.baseline,
                )
            )
            weights = np.zeros(len(policies))
            for context in span.coordinates(self.problem.features[possible]):
                weights = np.maximum(weights, np.abs(context @ targets.T).max(axis=0))
        else:
            home = (np.arange(len(p)), self.baseline)
            cells = possible[:, None] / np.minimum(p, p[home][:, None])
            cells[home] = 0.0
            played = cells.reshape(1, -1) if policies is None else cells[home[0], policies]
            weights = played.max(axis=1)
        return self.half_range * weights * self.confidence / (3 * size)

    def _whitening(self, p: Floats) -> Span:
        """Return coordinates in which ``A(p)`` is the identity."""
        assert self.problem.features is not None
        roots = np.sqrt(self.problem.context_probabilities[:, None] * p)
        return Span.of((self.problem.features * roots[:, :, None]).reshape(p.size, -1))
