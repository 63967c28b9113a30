"""Quantities that add up along an episode, and their value under many policies."""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.solvers.mdp import planning
from decopt.solvers.mdp.walk import walk

_BLOCK_WORK = 2**26


class Chains(NamedTuple):
    """K quantities, each ``constant + sum_h <mass_h, cost_h>`` under a policy.

    The mass starts at ``initial`` and moves by ``kernels``, whose rows may sum below 1. A policy's
    value, its trajectory KL and its trajectory Hellinger distance all have this form. The
    quantities lie along the last axis, so that a pass over all of them is a vector loop.
    """

    constants: Floats  # (K,)
    initial: Floats  # (S, K)
    kernels: Floats  # (H, S, A, S, K)
    costs: Floats  # (H, S, A, K)

    def take(self, chosen: Ints) -> "Chains":
        """Keep some of the quantities."""
        return Chains(*(part.take(chosen, axis=-1) for part in self))

    def totals(self, policies: Ints) -> Floats:
        """Return the (N, K) totals of (N, H, S) policies. Sorted policies share their work."""
        totals = np.empty((len(policies), len(self.constants)))
        constants, initial, kernels, costs = map(np.ascontiguousarray, self)
        possible = np.ascontiguousarray(kernels.any(axis=-1))
        size = max(1, _BLOCK_WORK * self.costs.shape[2] // self.kernels.size // 8)
        for start in range(0, len(policies), size):
            block: Any = np.ascontiguousarray(policies[start : start + size], dtype=np.int32)
            walk(constants, initial, kernels, costs, possible, block, totals[start : start + size])
        return totals

    def extremes(self, sign: float) -> Floats:
        """Return the (H, S, A, K) totals still to come, at their most (1) or least (-1)."""
        values = [
            planning.action_values(self.kernels[..., chain], sign * self.costs[..., chain])
            for chain in range(len(self.constants))
        ]
        return sign * np.stack(values, axis=-1)

    def where_reached(self) -> "Chains":
        """Drop the costs that no policy can meet, which may be infinite."""
        reached = [
            planning.reachable(self.initial[:, chain] > 0, self.kernels[..., chain])
            for chain in range(len(self.constants))
        ]
        return self._replace(costs=np.where(np.stack(reached, -1)[:, :, None], self.costs, 0.0))


def joined(parts: list[Chains]) -> Chains:
    """Put several sets of quantities side by side."""
    return Chains(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))
