"""The forward pass over a long list of policies, compiled."""

from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.solvers.jit import kernel, reads, writes


def _size(constants: Floats, initial: Floats, kernels: Floats, *rest: Any) -> float:
    return len(rest[-1]) * kernels.size / int(kernels.shape[2]) / 64


@kernel(
    *(reads(1), reads(2), reads(5), reads(4), reads(4, "boolean"), reads(3, "int32"), writes(2)),
    size=_size,
)
def walk(
    constants: Floats,
    initial: Floats,
    kernels: Floats,
    costs: Floats,
    possible: Mask,
    policies: Ints,
    out: Floats,
) -> None:
    """Fill ``out[policy, chain]``. Each policy resumes where it parts from the one before."""
    count, horizon, states = policies.shape
    chains = len(constants)
    mass, paid = np.empty((horizon, states, chains)), np.empty((horizon + 1, chains))
    for chain in range(chains):
        paid[0, chain] = constants[chain]
        for state in range(states):
            mass[0, state, chain] = initial[state, chain]
    for policy in range(count):
        shared = policy > 0
        for step in range(horizon):
            for state in range(states):
                shared = (
                    shared and policies[policy, step, state] == policies[policy - 1, step, state]
                )
            if shared:
                continue
            moves = states if step + 1 < horizon else 0
            for chain in range(chains):
                paid[step + 1, chain] = paid[step, chain]
            for following in range(moves):
                for chain in range(chains):
                    mass[step + 1, following, chain] = 0.0
            for state in range(states):
                action, visited = policies[policy, step, state], False
                for chain in range(chains):
                    if mass[step, state, chain] > 0:  # A cost may be infinite.
                        visited = True
                        paid[step + 1, chain] += (
                            mass[step, state, chain] * costs[step, state, action, chain]
                        )
                for following in range(moves if visited else 0):
                    if not possible[step, state, action, following]:
                        continue
                    for chain in range(chains):
                        mass[step + 1, following, chain] += (
                            mass[step, state, chain]
                            * kernels[step, state, action, following, chain]
                        )
        for chain in range(chains):
            out[policy, chain] = paid[horizon, chain]
