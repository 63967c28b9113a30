"""A partially observed MDP, as an MDP whose state is all that has been seen."""

from typing import Any

import numpy as np

from decopt.classes.mdp.inputs import as_transitions
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_distributions, as_floats, as_shaped, as_weights, check_size
from decopt.core.names import as_names

#: The most histories of one length.
MAX_HISTORIES = 1_024
_MAX_CELLS = 2**25


def as_emissions(emissions: Any, states: int) -> Floats:
    """Copy the (states, observations) chances."""
    chances = as_distributions(emissions, "emissions", ("states", "observations"))
    if len(chances) != states:
        raise InputError(
            f"emissions has {len(chances)} rows; give one for each of the {states} hidden states."
        )
    return chances


def on_histories(
    transitions: Any, emissions: Any, rewards: Any, initial: Any, horizon: int
) -> tuple[Floats, Floats, Floats]:
    """Return the transitions, rewards and first chances of the MDP on histories.

    Every history has its number whether or not it can happen, so that POMDPs of one size can share
    a class. One that cannot happen, or is too long for its step, leads to history 0.
    """
    as_shaped(transitions, "transitions", ("states", "actions", "next states"))
    moves = as_transitions(transitions, horizon)
    states, actions, _ = moves.shape
    shown = as_emissions(emissions, states)
    observations = shown.shape[1]
    paid = as_floats(rewards, "rewards", ("observations", "actions"))
    if paid.shape != (observations, actions):
        raise InputError(
            f"rewards has shape {paid.shape}; give (observations, actions), here "
            f"{(observations, actions)}. Make a reward of the hidden state part of the observation."
        )
    first = as_weights(initial, "initial", "state", as_names(None, states, "states"))
    if (count := observations * (observations * actions) ** (horizon - 1)) > MAX_HISTORIES:
        raise InputError(
            f"This POMDP has {observations} x {observations * actions}^{horizon - 1} histories at "
            f"its last step; the limit is {MAX_HISTORIES:,}. Shorten the horizon, or merge "
            "observations."
        )
    check_size((horizon, count, actions, count), "The transitions of histories", _MAX_CELLS)
    table, start = np.zeros((horizon, count, actions, count)), np.zeros(count)
    beliefs, start[:observations] = _conditioned(first * shown.T)
    for step in range(horizon - 1):
        beliefs, chances = _conditioned(np.einsum("ns,sat,to->naot", beliefs, moves, shown))
        history, action, _ = np.indices(chances.shape)
        table[step, history, action, np.arange(chances.size).reshape(chances.shape)] = chances
        beliefs = beliefs.reshape(-1, states)
    table[..., 0] += ~table.any(axis=-1)
    means = paid[np.arange(count) % observations]
    return table, np.broadcast_to(means, table.shape[:3]), start


def _conditioned(joint: Floats) -> tuple[Floats, Floats]:
    """Split chances of an observation and a hidden state into beliefs, and the former's chances."""
    chances = joint.sum(axis=-1)
    return joint / np.where(chances > 0, chances, 1.0)[..., None], chances
