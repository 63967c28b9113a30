"""The DEC's payoff as a function of the policy, for when there are too many to tabulate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decopt.arrays import EPS, Floats, Ints, Mask
from decopt.errors import InputError
from decopt.inputs import check_size
from decopt.names import Names, as_names
from decopt.programs.finite.game import check_scale
from decopt.programs.mdp.policies import PolicyTableProgram
from decopt.solvers.finite.payoff import NO_VECTOR, Payoff
from decopt.solvers.mdp.beam import Problem
from decopt.solvers.mdp.chains import Chains

_BLOCK_CELLS = 2**21


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyPayoff:
    """``G[M, policy] = best[M] - value_M(policy) - gamma * D_M(policy)`` for the active members.

    The first chains are values, the active members' first. ``D`` averages over J references by
    ``weights``. For squared error, column j of ``centers`` blends the values into reference j's.
    Otherwise ``centers`` is ``None``, and the values are followed by J distances for each member.
    """

    chains: Chains
    best: Floats
    gamma: float
    weights: Floats
    centers: Floats | None
    #: For the whole class.
    active: Mask
    model_names: Names
    #: (H, S, A): the actions worth telling apart.
    choices: Mask
    #: Absolute error of a value, relative error of ``D``, and absolute error of its root.
    mean_error: float
    rounding: float
    drift: float

    def over(self, policies: Ints) -> PolicyTableProgram:
        """Make the game of some (N, H, S) policies. Gaps are still taken from ``best``."""
        check_size((len(self.active), len(policies)), "The table of models by policies")
        means, table = np.zeros((2, len(policies), len(self.active)))
        size = max(1, _BLOCK_CELLS // (len(self.best) * (len(self.weights) + 1)))
        for start in range(0, len(policies), size):
            block = slice(start, start + size)
            means[block, self.active], table[block, self.active] = self._columns(policies[block])
        self._check(table.max(axis=0)[self.active])
        best = means.max(axis=0)
        best[self.active] = np.maximum(best[self.active], self.best)
        errors = self.rounding, 2 * self.mean_error, self.drift
        largest = float((best - means).max())
        payoff = Payoff(
            means, best, NO_VECTOR, NO_VECTOR, table, self.active, self.gamma, largest, *errors
        )
        return PolicyTableProgram(payoff, policies, as_names(None, len(policies), "policies"))

    def greedy_policies(self) -> Ints:
        """Return, for each chain, a policy that makes it largest."""
        policies: Ints = self._extremes[0].argmax(axis=2).transpose(2, 0, 1)
        return policies

    def reply_to(self, prior: Floats) -> tuple[Problem, Callable[[Ints], Floats]]:
        """State the best reply to a prior on the active members: maximise ``value + gamma D``.

        The second result scores given policies as the search would.
        """
        members = np.flatnonzero(prior)
        if self.centers is None:
            slopes = np.append(prior, self.gamma * np.outer(prior, self.weights))
            used = np.flatnonzero(slopes)

            def ceiling(ends: Floats) -> Floats:
                return ends[:, 0] @ slopes[used]
        else:
            used = np.union1d(members, np.flatnonzero(self.centers.any(axis=1)))
            own, centers = np.searchsorted(used, members), self.centers[used]

            def ceiling(ends: Floats) -> Floats:
                most, least = ends[:, 0], ends[:, 1]
                squares = self._squares(
                    most[:, own], least[:, own], most @ centers, least @ centers
                )
                return (most[:, own] + self.gamma * squares) @ prior[members]

        ends, losses, padding = (part.take(used, axis=-1) for part in self._root)
        chains = self.chains.take(used)
        problem = Problem(chains, ends + padding, losses, ceiling, self.choices)
        return problem, lambda policies: ceiling(chains.totals(policies)[:, None] + padding)

    def lower_end(self, prior: Floats, cap: float) -> float:
        """Turn a cap on the reply to a prior into a lower bound on the DEC."""
        expected = float(prior @ self.best)
        size = float(prior @ np.abs(self.best)) + abs(cap)
        return expected - cap - self.mean_error - (len(self.chains.constants) + 8) * EPS * size

    @cached_property
    def _extremes(self) -> list[Floats]:
        """The most that each chain has still to come and, for squared error, the least."""
        finite = np.isfinite(self.chains.costs).all(axis=(0, 1, 2)) & (
            self.chains.constants < np.inf
        )
        if self.centers is None:
            by_member = (
                finite[len(self.best) :].reshape(len(self.best), len(self.weights)).all(axis=1)
            )
            self._check(np.where(by_member, 0.0, np.inf))
        return [
            self.chains.extremes(sign) for sign in (1.0, -1.0)[: 1 + (self.centers is not None)]
        ]

    @cached_property
    def _root(self) -> tuple[Floats, Floats, Floats]:
        """The ends before any action is fixed, each action's losses, and the ends' padding."""
        ahead = np.stack(self._extremes, axis=-2)
        signs = np.array([[1.0], [-1.0]])[: ahead.shape[-2]]
        tops = signs * (signs * ahead).max(axis=2, keepdims=True)
        ends = self.chains.constants + (self.chains.initial[:, None] * tops[0, :, 0]).sum(axis=0)
        # Twice the error of a total: once for the bound, and once for the losses taken from it.
        padding = np.full(ends.shape[1], 2 * self.mean_error)
        if self.centers is None:
            most = ends[0, len(self.best) :]
            check_scale(self.gamma, float(most.max(initial=0.0)))
            drift = self.drift * (2 * np.sqrt(most) + self.drift)
            padding[len(self.best) :] = 2 * self.rounding * most + drift
        else:
            check_scale(self.gamma, float(np.ptp(ends)) ** 2)
        return ends, tops - ahead, signs * padding

    def _columns(self, policies: Ints) -> tuple[Floats, Floats]:
        """Return the (policies, active members) values and divergences."""
        totals = self.chains.totals(policies)
        values, distances = np.hsplit(totals, [len(self.best)])
        if self.centers is None:
            return values, distances.reshape(*values.shape, len(self.weights)) @ self.weights
        centers = totals @ self.centers
        return values, self._squares(values, values, centers, centers)

    def _squares(self, most: Floats, least: Floats, high: Floats, low: Floats) -> Floats:
        """Bound each member's squared error, given the ends of its value and of the centers."""
        apart = np.maximum(most[:, :, None] - low[:, None], high[:, None] - least[:, :, None])
        squares: Floats = np.square(apart) @ self.weights
        return squares

    def _check(self, largest: Floats) -> None:
        """Refuse divergences, the largest of each active member, that the game cannot hold."""
        if largest.max() == np.inf:
            name = self.model_names[int(np.flatnonzero(self.active)[largest.argmax()])]
            raise InputError(
                f'KL is infinite for model "{name}": some policy gives it an episode that the '
                'reference rules out. Use divergence="hellinger", or a reference that gives every '
                "outcome some chance."
            )
        check_scale(self.gamma, float(largest.max()))
