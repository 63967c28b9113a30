"""The trajectory distributions of several MDPs, laid over the same outcomes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from decopt.classes.mdp.inputs import EpisodeSteps
from decopt.classes.mdp.planning import Chains
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.arrays import Floats, Ints, sum_error
from decopt.core.errors import InputError
from decopt.core.inputs import check_size
from decopt.noise.divergences import TERMS

#: The most numbers in models x H x S x A x S x rewards: 1 GB.
MAX_CELLS = 2**27
_BLOCK_CELLS = 2**18


class Laws:
    """What each MDP shows after each (step, state, action): a reward, and the next state.

    Attributes
    ----------
    amounts : (H, S, A, rewards)
        The rewards that some MDP can pay, rising, and padded with infinity.
    joint : (H, S, A, S, rewards, models)
        The chance of each next state and reward. The last next state is unseen, so there all the
        mass sits on state 0.
    """

    def __init__(self, mdps: Sequence[TabularMDP]) -> None:
        if _rest_on_a_guess(mdps):
            raise InputError(
                "The MDPs differ in rewards that leave [0, 1], and their noise is not stated. For "
                "Bernoulli noise, scale the rewards into [0, 1]. If each is paid exactly, so that "
                'one visit tells the MDPs apart, give each TabularMDP noise="fixed".'
            )
        self.mdps = tuple(mdps)
        self.initial = np.stack([mdp.initial for mdp in mdps], axis=-1)
        self.amounts, self.joint = _aligned(mdps)
        horizon, states, _, _, rewards, _ = self.joint.shape
        #: Relative error of a trajectory's chance, and of a sum along a chain.
        self.probability_error = (horizon + 1) * sum_error(states + rewards + 2)
        self.rounding = 4 * self.probability_error + sum_error(states * (horizon + rewards))
        paid = np.abs(np.where(self.amounts < np.inf, self.amounts, 0.0))[:, :, :, None, :, None]
        #: No policy expects to be paid more than this in absolute amounts.
        self.reward_scale = float((paid * self.joint).sum(axis=(3, 4)).max(axis=(1, 2, 3)).sum())
        #: Absolute error of a policy's value.
        self.mean_error = self.rounding * self.reward_scale

    def including(self, mdp: TabularMDP) -> tuple["Laws", int]:
        """Return laws that hold these MDPs and then, if it is new, another; and its position."""
        if mdp in self.mdps:
            return self, self.mdps.index(mdp)
        return Laws([*self.mdps, mdp]), len(self.mdps)

    @cached_property
    def values(self) -> Chains:
        """Each MDP's expected total reward."""
        rewards = np.stack([mdp.rewards for mdp in self.mdps], axis=-1)
        return Chains(np.zeros(len(self.mdps)), self.initial, self.joint.sum(axis=4), rewards)

    def distances(self, first: Ints, second: Ints, divergence: str) -> Chains:
        """Hellinger or KL between the trajectories of ``first[k]`` and ``second[k]``.

        KL adds each step's own KL along the first MDP. ``1 - BC`` telescopes, so Hellinger adds
        each step's own distance along the kernel ``sum_r sqrt(P Q)``, and nothing cancels.
        """
        terms, hellinger = TERMS[divergence], divergence == "hellinger"
        shape = (*self.joint.shape[:4], len(first))
        check_size(shape, "The transitions of each pair of MDPs", MAX_CELLS)
        kernels, costs = np.empty(shape), np.empty((*shape[:3], len(first)))
        size = max(1, _BLOCK_CELLS * len(self.mdps) // self.joint[0].size // len(first))
        for start in range(0, len(kernels), size):
            steps = slice(start, start + size)
            one, other = self.joint[steps].take(first, -1), self.joint[steps].take(second, -1)
            kernels[steps] = (np.sqrt(one) * np.sqrt(other) if hellinger else one).sum(axis=4)
            costs[steps] = terms(one, other, one - other).sum(axis=(3, 4))
        one, other = self.initial[:, first], self.initial[:, second]
        initial = np.sqrt(one) * np.sqrt(other) if hellinger else one
        return Chains(terms(one, other, one - other).sum(axis=0), initial, kernels, costs)

    def log_likelihood(self, episode: EpisodeSteps) -> Floats:
        """Return each MDP's log-likelihood of an episode, given its actions."""
        states, actions, rewards, last, truncated = episode
        steps, following = np.arange(len(states)), np.array([*states[1:], last if truncated else 0])
        matches = self.amounts[steps, states, actions] == rewards[:, None]
        chances = self.joint[steps, states, actions, following, matches.argmax(1)]
        with np.errstate(divide="ignore"):
            logs = np.log(chances * matches.any(axis=1, keepdims=True))
            total: Floats = np.log(self.initial[states[0]]) + logs.sum(axis=0)
        return total

    def visits(self, episode: EpisodeSteps) -> list[tuple[int, float]]:
        """List an episode's flat places in (H, S, A, S) with their rewards. A start is below 0."""
        states, actions, rewards, last, truncated = episode
        following = np.array([*states[1:], last if truncated else 0])
        places = np.arange(len(states)), states, actions, following
        cells = np.ravel_multi_index(places, self.joint.shape[:4])
        return [(-1 - int(states[0]), 0.0), *zip(cells.tolist(), rewards.tolist(), strict=True)]

    def log_chances(self, cell: int, reward: float) -> Floats:
        """Return each MDP's log-likelihood of one of those visits."""
        place = np.unravel_index(max(cell, 0), self.joint.shape[:4])
        chances = (self.amounts[place[:3]] == reward) @ self.joint[place]
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.initial[-1 - cell] if cell < 0 else chances))


def same_law(one: TabularMDP, other: TabularMDP) -> bool:
    """Tell whether two MDPs of one size give each outcome the same chance."""
    if one is other or _rest_on_a_guess([one, other]):
        return one is other
    laws = Laws([one, other])
    return all((part[..., 0] == part[..., 1]).all() for part in (laws.initial, laws.joint))


def _rest_on_a_guess(mdps: Sequence[TabularMDP]) -> bool:
    """Tell whether the MDPs' distances depend on a noise that none of them states."""
    fixed = [mdp for mdp in mdps if mdp.noise == "fixed"]
    if not fixed or not all(mdp.noise_is_guessed for mdp in fixed):
        return False
    first = fixed[0].payouts.amounts
    return len(fixed) < len(mdps) or any((mdp.payouts.amounts != first).any() for mdp in fixed)


def _aligned(mdps: Sequence[TabularMDP]) -> tuple[Floats, Floats]:
    """Peel off each triple's least remaining reward, until every MDP's mass is placed."""
    shape, what = mdps[0].transitions.shape, "The table of MDPs by transitions by distinct rewards"
    check_size((len(mdps), *shape), what, MAX_CELLS)
    payable = [_payable(mdp) for mdp in mdps]
    levels: list[Floats] = []
    lowest = np.full(shape[:3], -np.inf)
    while True:
        above, lowest = lowest[..., None], np.full(shape[:3], np.inf)
        for amounts in payable:
            np.minimum(lowest, np.where(amounts > above, amounts, np.inf).min(axis=-1), out=lowest)
        if (lowest == np.inf).all():
            break
        levels.append(lowest)
        check_size((len(mdps), *shape, len(levels)), what, MAX_CELLS)
    stacked = np.stack(levels, axis=-1) + 0.0
    joint = np.empty((len(mdps), *shape, len(levels)))
    for own, mdp in zip(joint, mdps, strict=True):
        amounts, chances = mdp.payouts
        matches = amounts[..., None, :] == stacked[:, :, :, None, :, None]
        shares = (matches * chances[..., None, :]).sum(axis=-1)
        np.multiply(mdp.transitions[..., None], shares, out=own)
    joint[:, -1, :, :, 0] = joint[:, -1].sum(axis=3)
    joint[:, -1, :, :, 1:] = 0.0
    return stacked, np.ascontiguousarray(np.moveaxis(joint, 0, -1))


def _payable(mdp: TabularMDP) -> Floats:
    """List the rewards that each triple can pay along the last axis, with infinity for none."""
    amounts, chances = mdp.payouts
    possible = chances > 0
    if max(amounts.shape[3], chances.shape[3]) > 1:
        possible = possible & (mdp.transitions[..., None] > 0)
    listed = np.where(possible, amounts, np.inf)
    return listed.reshape(*listed.shape[:3], -1)
