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
    in_order,
    refuse_where,
)
from decopt.names import Labels, Names, along, as_names, is_labelled, labels, positions
from decopt.solvers.mdp.planning import action_type

_LAYOUT = ("steps", "states", "actions", "next states")
_COIN = frozen(np.array([0.0, 1.0]).reshape(1, 1, 1, 1, 2))


class Payouts(NamedTuple):
    """A reward's distribution. Both arrays have five axes, and broadcast to (H, S, A, S, atoms)."""

    amounts: Floats
    chances: Floats


class Steps(NamedTuple):
    """A checked episode of H steps or fewer."""

    states: Ints
    actions: Ints
    rewards: Floats
    #: The state after the last action, if it was given.
    last: int | None
    #: Whether it was cut off before step H. Any other short episode has ended for good.
    truncated: bool


class Naming(NamedTuple):
    """The names of an MDP's states and actions."""

    states: Names
    actions: Names


def names_of(given: Labels, size: int, argument: str, found: Labels) -> Names:
    """Check names. With none given, take pandas labels that say more than the positions do."""
    plain = as_names(given, size, argument)
    if given is None and found is not None and set(map(str, found)) != set(plain):
        return as_names(found, size, f"The list of labels that gives {argument}")
    return plain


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
        return noise, Payouts(means, frozen(np.ones((1,) * 5)))
    return noise, Payouts(_COIN, frozen(np.concatenate([1 - means, means], axis=-1)))


def as_policy(policy: Any, shape: tuple[int, int, int], names: Naming | None = None) -> Ints:
    """Copy one policy as (H, S) actions. An (S,) one is repeated at every step."""
    if names is not None and not isinstance(policy, np.ndarray):
        policy = in_order(policy, "policy", "state", names.states)
        if labels(policy, "columns") is not None:
            policy = along(policy, "columns", names.states, "policy", "state")
    layout = _LAYOUT[1:2] if _axes(policy) == 1 else _LAYOUT[:2]
    actions = _places(policy, "policy", layout, shape[2], "action", names and names.actions)
    if actions.shape != shape[2 - actions.ndim : 2]:
        raise InputError(
            f"policy has shape {actions.shape}; give an action for each step and state, here "
            f"{shape[:2]}, or one for each state."
        )
    return np.broadcast_to(actions, shape[:2])


def as_policies(policies: Any, shape: tuple[int, int, int], names: Naming | None = None) -> Ints:
    """Copy a list of policies as (N, H, S) actions."""
    if isinstance(policies, (list, tuple)) and policies:
        if any(map(is_labelled, policies)):
            policies = np.array([as_policy(policy, shape, names) for policy in policies])
        elif all(isinstance(policy, np.ndarray) for policy in policies):
            policies = as_shaped(policies, "policies", ("policies", *_LAYOUT[:2]))
    layout = ("policies", *_LAYOUT[:2])
    actions = _places(policies, "policies", layout, shape[2], "action", names and names.actions)
    if actions.shape[1:] != shape[:2]:
        raise InputError(
            f"policies has shape {actions.shape}; give (policies, steps, states), here "
            f"(N, {shape[0]}, {shape[1]})."
        )
    return frozen(actions.astype(action_type(shape[2])))


def as_episode(outcome: Any, shape: tuple[int, int, int], names: Naming | None = None) -> Steps:
    """Copy ``(states, actions, rewards)``, which ``terminated, truncated`` may follow."""
    if not isinstance(outcome, (tuple, list)) or len(outcome) not in (3, 5):
        size = f" of {len(outcome)}" if isinstance(outcome, (tuple, list)) else ""
        raise InputError(
            f"outcome is a {type(outcome).__name__}{size}; give an episode, (states, actions, "
            "rewards) or (states, actions, rewards, terminated, truncated)."
        )
    states = _places(outcome[0], "states", ("steps",), shape[1], "state", names and names.states)
    actions = _places(
        outcome[1], "actions", ("steps",), shape[2], "action", names and names.actions
    )
    rewards, steps = as_floats(outcome[2], "rewards", ("steps",)), len(actions)
    if len(states) - steps not in (0, 1) or not len(rewards) == steps <= shape[0]:
        raise InputError(
            f"outcome has {len(states)} states, {steps} actions and {len(rewards)} rewards; give "
            f"as many of each, at most {shape[0]}. The state after the last action may follow."
        )
    last = int(states[-1]) if len(states) > steps else None
    if any(np.ndim(flag) or flag not in (False, True) for flag in outcome[3:]):
        raise InputError(
            f"terminated and truncated are {outcome[3]!r:.40} and {outcome[4]!r:.40}; give True "
            "or False for each, as the last step returned them."
        )
    truncated = is_truncated(outcome, shape[0])
    if truncated and not outcome[4]:
        raise InputError(
            f"outcome has {steps} of {shape[0]} steps, but is neither terminated nor truncated. "
            "If you stopped it yourself, give truncated as True."
        )
    if truncated and last is None:
        raise InputError(
            f"outcome is truncated after {steps} steps. Give {steps + 1} states, ending with the "
            "one that the last action led to."
        )
    return Steps(states[:steps], actions, rewards, last, truncated)


def is_truncated(outcome: Any, horizon: int) -> bool:
    """Tell whether a valid episode says that it stopped early without terminating."""
    return len(outcome) == 5 and not outcome[3] and len(outcome[1]) < horizon


def _places(
    values: Any, argument: str, layout: tuple[str, ...], size: int, what: str, names: Names | None
) -> Ints:
    """Find states or actions. An array of integers, as decopt returns, holds positions."""
    if names and not (isinstance(values, np.ndarray) and values.dtype.kind in "iu"):
        is_text = as_shaped(values, argument, layout).dtype.kind in "OU"
        if is_text or names != as_names(None, size, argument):
            values = positions(values, names, argument)
    return as_indices(values, argument, layout, size, what)


def _axes(values: Any) -> int:
    """Count the axes of an array or of nested lists, even ragged ones."""
    if isinstance(values, (list, tuple)):
        return 1 + (_axes(values[0]) if values else 0)
    return int(np.ndim(values))
