"""Backward and forward passes over the steps of an MDP, held as arrays."""

from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints, Mask

_BLOCK_CELLS = 2**18


def action_type(actions: int) -> Any:
    """Return a small integer type for actions: a list of policies is the largest array here."""
    return np.int8 if actions <= 127 else np.int32


def action_values(transitions: Floats, rewards: Floats) -> Floats:
    """Return the (H, S, A) optimal action values. Rows of ``transitions`` may sum below 1."""
    values = np.array(rewards, order="C")
    for step in reversed(range(len(values) - 1)):
        values[step] += transitions[step] @ values[step + 1].max(axis=-1)
    return values


def reachable(first: Mask, transitions: Floats | Mask) -> Mask:
    """Mark the (H, S) states that some policy can be in, given those it can start in."""
    marks = np.empty(transitions.shape[:2], dtype=bool)
    marks[0] = first
    for step in range(len(marks) - 1):
        marks[step + 1] = transitions[step][marks[step]].any(axis=(0, 1))
    return marks


def longest_path(initial: Floats, transitions: Floats, rewards: Floats) -> float:
    """Return the largest total of (H, S, A, S) rewards along a path of positive chance."""
    ahead = np.zeros(len(initial))
    for step in reversed(range(len(rewards))):
        ahead = np.where(transitions[step] > 0, rewards[step] + ahead, -np.inf).max(axis=(1, 2))
    return float(ahead[initial > 0].max())


def occupancy(initial: Floats, transitions: Floats, policies: Ints, weights: Floats) -> Floats:
    """Return the (H, S, A) occupancy of a policy drawn from (N, H, S) ``policies``."""
    horizon, states, actions = transitions.shape[:3]
    total = np.zeros((horizon, states * actions))
    size = max(1, _BLOCK_CELLS // (states * actions))
    for start in range(0, len(policies), size):
        block = policies[start : start + size]
        mass = np.outer(weights[start : start + size], initial)
        rows = np.arange(len(block))[:, None]
        for step in range(horizon):
            played = np.zeros((len(block), states * actions))
            played[rows, block[:, step] + actions * np.arange(states)] = mass
            total[step] += played.sum(axis=0)
            mass = played @ transitions[step].reshape(-1, states)
    return total.reshape(horizon, states, actions)
