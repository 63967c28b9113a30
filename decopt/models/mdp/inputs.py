"""Checks of an MDP's tables, of policies and of episodes."""

from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints, frozen
from decopt.errors import InputError
from decopt.inputs import (
    as_choice,
    as_distributions,
    as_floats,
    as_indices,
    as_shaped,
    refuse_where,
)
from decopt.solvers.mdp.planning import action_type

_LAYOUT = ("steps", "states", "actions", "next states")
_COIN = frozen(np.array([0.0, 1.0]).reshape(1, 1, 1, 1, 2))


class Payouts(NamedTuple):
    """A reward's distribution. Both arrays have five axes, and broadcast to (H, S, A, S, atoms)."""

    amounts: Floats
    chances: Floats


def as_transitions(transitions: Any, horizon: int | None) -> Floats:
    """Copy (H, S, A, S) transitions or, given a horizon, (S, A, S) ones."""
    axes = _axes(transitions)
    if axes == 3 and horizon is None:
        raise InputError(
            "transitions has 3 axes and no horizon is given. Give horizon= with (states, actions, "
            "next states), or an array of shape (steps, states, actions, next states)."
        )
    layout = _LAYOUT if horizon is None or axes == 4 else _LAYOUT[1:]
    shape = as_shaped(transitions, "transitions", layout).shape
    if shape[-3] != shape[-1]:
        remedy = "The two state axes have the same length."
        if shape[-2] == shape[-1]:
            order = "1, 0, 2" if len(shape) == 3 else "0, 2, 1, 3"
            remedy = f"If actions come before states, give transitions.transpose({order})."
        elif shape[-3] == shape[-2]:
            order = "0, 2, 1" if len(shape) == 3 else "0, 1, 3, 2"
            remedy = f"If actions come last, give transitions.transpose({order})."
        raise InputError(
            f"transitions has shape {shape}, but the layout is ({', '.join(layout)}). {remedy}"
        )
    if len(shape) == 4 and horizon not in (None, shape[0]):
        raise InputError(
            f"horizon is {horizon}, but transitions has {shape[0]} steps. Leave horizon out, or "
            "give tables with no axis of steps."
        )
    return as_distributions(transitions, "transitions", layout)


def as_payouts(rewards: Any, shape: tuple[int, ...], noise: str) -> tuple[str, Payouts]:
    """Check mean rewards against the transitions' shape, and settle their noise."""
    noise = as_choice(noise, "noise", ("auto", "bernoulli", "fixed"))
    layout = _LAYOUT[-len(shape) :]
    means = as_floats(rewards, "rewards", layout if _axes(rewards) == len(shape) else layout[:-1])
    if means.shape != shape[: means.ndim]:
        raise InputError(
            f"rewards has shape {means.shape}; give ({', '.join(layout[:-1])}), here "
            f"{shape[:-1]}, or {shape} if the reward depends on the next state."
        )
    outside = (means < 0) | (means > 1)
    if noise == "auto":
        noise = "fixed" if outside.any() else "bernoulli"
    if noise == "bernoulli":
        remedy = 'Bernoulli means lie in [0, 1]. Use noise="fixed" for other rewards.'
        refuse_where(outside, means, "rewards", remedy)
    means = means.reshape(-1, *shape[-3:-1], shape[-1] if means.ndim == len(shape) else 1, 1)
    if noise == "fixed":
        return noise, Payouts(means, np.ones((1,) * 5))
    return noise, Payouts(_COIN, frozen(np.concatenate([1 - means, means], axis=-1)))


def as_policy(policy: Any, shape: tuple[int, int, int]) -> Ints:
    """Copy one policy as (H, S) actions. An (S,) one is repeated at every step."""
    layout = _LAYOUT[1:2] if _axes(policy) == 1 else _LAYOUT[:2]
    actions = as_indices(policy, "policy", layout, shape[2], "action")
    if actions.shape != shape[2 - actions.ndim : 2]:
        raise InputError(
            f"policy has shape {actions.shape}; give an action for each step and state, here "
            f"{shape[:2]}, or one for each state."
        )
    return np.broadcast_to(actions, shape[:2])


def as_policies(policies: Any, shape: tuple[int, int, int]) -> Ints:
    """Copy a list of policies as (N, H, S) actions."""
    actions = as_indices(policies, "policies", ("policies", *_LAYOUT[:2]), shape[2], "action")
    if actions.shape[1:] != shape[:2]:
        raise InputError(
            f"policies has shape {actions.shape}; give (policies, steps, states), here "
            f"(N, {shape[0]}, {shape[1]})."
        )
    return frozen(actions.astype(action_type(shape[2])))


def as_episode(outcome: Any, shape: tuple[int, int, int]) -> tuple[Ints, Ints, Floats]:
    """Copy ``(states, actions, rewards)``, each with one entry a step."""
    if not isinstance(outcome, (tuple, list)) or len(outcome) != 3:
        raise InputError(
            f"outcome is a {type(outcome).__name__}; give an episode, (states, actions, rewards)."
        )
    states = as_indices(outcome[0], "states", ("steps",), shape[1], "state")
    actions = as_indices(outcome[1], "actions", ("steps",), shape[2], "action")
    rewards = as_floats(outcome[2], "rewards", ("steps",))
    if not len(states) == len(actions) == len(rewards) == shape[0]:
        raise InputError(
            f"outcome has {len(states)} states, {len(actions)} actions and {len(rewards)} rewards; "
            f"give {shape[0]} of each, without the state after the last action."
        )
    return states, actions, rewards


def _axes(values: Any) -> int:
    """Count the axes of an array or of nested lists, even ragged ones."""
    if isinstance(values, (list, tuple)):
        return 1 + (_axes(values[0]) if values else 0)
    return int(np.ndim(values))
