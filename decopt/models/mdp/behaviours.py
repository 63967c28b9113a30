"""The deterministic policies that some MDP of a class can tell apart."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Ints, Mask, frozen
from decopt.models.mdp.trajectories import Laws
from decopt.solvers.mdp import planning


class Branching(NamedTuple):
    """Where a policy's choices matter."""

    #: (S,) and (H, S, A, S): the first states and the moves that some MDP allows.
    first: Mask
    moves: Mask
    #: (H, S): the states that those lead to.
    reachable: Mask
    #: (H, S, A): for each action, the first one that is like it in every MDP.
    alike: Ints

    @property
    def choices(self) -> Mask:
        """The (H, S, A) actions that stand for their kind."""
        return np.asarray(self.alike == np.arange(self.alike.shape[-1]))

    def serves(self, reference: "Branching", divergence: str) -> bool:
        """Tell whether these MDPs' distinct policies are also all that a reference can tell apart.

        Hellinger and KL are settled once a trajectory is impossible for one side, so only squared
        error sees what a policy does where the reference alone can go.
        """
        split = np.take_along_axis(reference.alike, self.alike, -1) != reference.alike
        new_moves = (reference.moves & ~self.moves)[self.reachable & reference.reachable]
        wider = new_moves.any() or (reference.first & ~self.first).any()
        return not (split[self.reachable].any() or (wider and divergence == "squared"))


def branching_of(laws: Laws) -> Branching:
    """Find where the MDPs can go, and which of their actions differ."""
    first, moves = np.asarray(laws.initial.any(axis=-1)), np.asarray(laws.joint.any(axis=(4, 5)))
    reachable = planning.reachable(first, moves)
    alike = np.zeros(moves.shape[:3], dtype=np.int64)
    for step, state in np.argwhere(reachable).tolist():
        firsts: dict[bytes, int] = {}
        for action, chances in enumerate(laws.joint[step, state]):
            law = chances.tobytes() + laws.amounts[step, state, action].tobytes()
            alike[step, state, action] = firsts.setdefault(law, action)
    return Branching(first, moves, reachable, alike)


def behaviours(branching: Branching, limit: int) -> Ints | None:
    """List the distinct policies in sorted order, or return ``None`` if they pass ``limit``.

    A policy plays action 0 wherever its earlier actions let no MDP come.
    """
    horizon, states, actions = branching.choices.shape
    dtype = planning.action_type(actions)
    options = np.argsort(~branching.choices, axis=-1, kind="stable").astype(dtype)
    counts = branching.choices.sum(axis=-1)
    moves = np.packbits(branching.moves, axis=-1)
    visited, layers = branching.first[None], []
    for step in range(horizon):
        live = np.flatnonzero(visited.any(axis=0)).tolist()
        children = np.ones(len(visited), dtype=np.int64)
        for state in live:
            children[visited[:, state]] *= counts[step, state]
            if children.sum() > limit:
                return None
        parent = np.arange(len(visited), dtype=np.int32).repeat(children)
        code = (np.arange(len(parent)) - (children.cumsum() - children)[parent]).astype(np.int32)
        taken = np.zeros((len(parent), states), dtype=dtype)
        ahead = np.zeros((len(parent), moves.shape[-1]), dtype=np.uint8)
        for state in reversed(live):
            here = visited[:, state][parent]
            code, digit = np.divmod(code, np.where(here, np.int32(counts[step, state]), 1))
            taken[:, state] = action = options[step, state].take(digit)
            if step + 1 < horizon:
                ahead |= moves[step, state].take(action, axis=0) * here[:, None]
        visited = np.unpackbits(ahead, axis=-1, count=states).view(bool)
        layers.append((parent, taken))
    policies = np.empty((len(visited), horizon, states), dtype=dtype)
    node = np.arange(len(visited), dtype=np.int32)
    for step in reversed(range(horizon)):
        parent, taken = layers.pop()
        policies[:, step], node = taken.take(node, axis=0), parent[node]
    return frozen(policies)
