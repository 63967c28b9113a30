"""One round of the learner: its design and size, its estimate, and what the estimate proves.

For a policy pi and the round's baseline, let ``w = B (sqrt(2 V_pi(p) L / n) + M L / (3 n))``.
``B`` is half the range of rewards, and ``M`` the largest weight that the estimator gives one
sample. By Bernstein's inequality, the estimated gap is too high by more than ``w`` with
probability at most ``exp(-L)``, and likewise too low.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.pac import frank_wolfe
from decopt.pac.problem import ContextualBandit
from decopt.pac.rivals import best_policy, feature_differences, rivals_of
from decopt.pac.search import Budget
from decopt.programs.contrasts import Span
from decopt.programs.design import Optimism, Ratio, uniform_design, worst_score

#: A design within this share of the best costs only that share more samples.
_ACCURACY = 0.01
#: A limit on calls and not on time, so that a run does not depend on the machine's speed.
_ORACLE_CALLS = 3_000


class Round(NamedTuple):
    """What is fixed before a round's first sample."""

    #: The rewards as estimated in the round before.
    problem: ContextualBandit
    baseline: Ints
    number: int
    delta: float
    reward_range: tuple[float, float]

    @property
    def confidence(self) -> float:
        """``L = log(2 l^2 |policies| / delta)``."""
        return math.log(2 * self.number**2) - math.log(self.delta) + self.problem.log_policies

    @property
    def half_range(self) -> float:
        return (self.reward_range[1] - self.reward_range[0]) / 2

    def plan(self, uniform: bool) -> tuple[Floats, int] | None:
        """Choose ``p`` and ``n``, or return ``None`` if there is no other policy.

        With the target ``range / 2^l``, the first term of ``w`` is held to half of each policy's
        gap plus the target, and the second to a quarter of the target.
        """
        target = 2 * self.half_range * 0.5**self.number
        objective, flat = Ratio(floor=target, shift=target), uniform_design(self.problem.shape)
        arguments, budget = (self.problem, self.baseline, objective), Budget(_ORACLE_CALLS)
        if uniform:
            p, ratio = flat, frank_wolfe.top_score(*arguments, flat, budget, _ACCURACY)[1]
        elif solved := frank_wolfe.solve(*arguments, _ACCURACY, budget):
            p, ratio = solved.design.p, solved.design.upper
        else:
            return None
        if ratio == -math.inf:
            return None
        designed = max(8 * self.half_range**2 * self.confidence * ratio, 1.0)
        # Uniform samples are added, which raise no variance, until no one sample weighs too much.
        extra = designed / 256
        while True:
            mixed, size = (designed * p + extra * flat) / (designed + extra), designed + extra
            if self._tail(mixed, size) <= target / 4:
                return mixed, math.ceil(size)
            extra *= 1.25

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
        problem, tail = self.problem.with_rewards(estimate), self._tail(p, size)
        objective = Optimism(2 * self.half_range**2 * self.confidence / size)
        budget = Budget(_ORACLE_CALLS)
        _, top = frank_wolfe.top_score(problem, self.baseline, objective, p, budget, _ACCURACY)
        regret, leader = max(top + tail, 0.0), best_policy(problem)
        if (rival := rivals_of(problem, leader[None], self.baseline)[1]) is not None:
            # Its gap plus w, and not minus: the least by which the leader beats the baseline.
            gain = -worst_score(objective, rival._replace(gaps=-rival.gaps), p) - tail
            if gain > 0:
                return leader, leader, max(regret - gain, 0.0)
        return leader, self.baseline, regret

    def _tail(self, p: Floats, size: float) -> float:
        """Return the second term of ``w``."""
        possible = self.problem.context_probabilities > 0
        if self.problem.features is None or self.problem.policies is None:
            weight = 1 / float(p[possible].min())
        else:
            span = self._whitening(p)
            differences = feature_differences(self.problem, self.problem.policies, self.baseline)
            targets = span.coordinates(differences).T
            cells = span.coordinates(self.problem.features[possible])
            weight = max(float(np.abs(context @ targets).max()) for context in cells)
        return self.half_range * weight * self.confidence / (3 * size)

    def _whitening(self, p: Floats) -> Span:
        """Return coordinates in which ``A(p)`` is the identity."""
        assert self.problem.features is not None
        roots = np.sqrt(self.problem.context_probabilities[:, None] * p)
        return Span.of((self.problem.features * roots[:, :, None]).reshape(p.size, -1))
