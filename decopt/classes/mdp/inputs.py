"""What a user gives for an MDP, checked: tables, policies, episodes and gymnasium's tables."""

import inspect
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.mdp.planning import action_type
from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError, require
from decopt.core.inputs import (
    as_choice,
    as_distributions,
    as_floats,
    as_indices,
    as_shaped,
    as_weights,
    check_size,
    in_order,
    refuse_where,
)
from decopt.core.names import Labels, Names, along, as_names, is_labelled, labels, positions

_LAYOUT = ("steps", "states", "actions", "next states")
_COIN = frozen(np.array([0.0, 1.0]).reshape(1, 1, 1, 1, 2))
_CERTAIN = frozen(np.ones((1,) * 5))
_MAX_CELLS = 2 * 10**8
#: Gymnasium's own wrappers that change no state, action or reward.
_PASSIVE_WRAPPERS = (
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
)
#: How often a function of the reward must give the same number.
_REPEATS = 1_000
#: The state that takes the endings in states from which play can also go on.
ENDED = "terminated"


class Payouts(NamedTuple):
    """A reward's distribution. Both arrays have five axes, and broadcast to (H, S, A, S, atoms)."""

    amounts: Floats
    chances: Floats


class EpisodeSteps(NamedTuple):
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
    return noise, payouts_of(means, noise)


def payouts_of(means: Floats, noise: str) -> Payouts:
    """Pay checked, read-only means that have five axes."""
    if noise == "fixed":
        return Payouts(means, _CERTAIN)
    return Payouts(_COIN, frozen(np.concatenate([1 - means, means], axis=-1)))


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
    return actions if actions.ndim == 2 else np.broadcast_to(actions, shape[:2])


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


def as_episode(
    outcome: Any, shape: tuple[int, int, int], names: Naming | None = None
) -> EpisodeSteps:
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
    return EpisodeSteps(states[:steps], actions, rewards, last, truncated)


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


def read_environment(
    env: Any, horizon: int, initial: Any
) -> tuple[Floats, Payouts, Floats, list[str]]:
    """Return (S, A, S) transitions, their payouts, the first state's chances and state names."""
    env, transforms = _unwrapped(_make(env) if isinstance(env, str) else env, horizon)
    rows = _rows(env)
    count, actions = len(env.P), len(env.P[0])
    start = _initial(env, initial, count)
    source, action = rows[:, :2].astype(np.int64).T
    chance, reward, ended = rows[:, 2], rows[:, 4], rows[:, 5] != 0
    for transform in transforms:
        reward = _transformed(reward, transform)
    target = as_indices(rows[:, 3], "P's next states", ("entries",), count, "next state").copy()
    refuse_where(chance < 0, chance, "P's chances", "probabilities lie in [0, 1].")

    # A state that play can go on from must not absorb, so its endings move to a new state.
    moved = ended & _live(start > 0, source[~ended], target[~ended])[target]
    target[moved] = count
    names = [*map(str, range(count)), *([ENDED] if moved.any() else [])]
    start = np.append(start, np.zeros(len(names) - count))
    terminal = np.unique(target[ended])
    kept = ~np.isin(source, terminal)
    source, action, target = source[kept], action[kept], target[kept]

    # One transition may be listed with several rewards: each gets an atom of its own.
    amounts, atom = np.unique(reward[kept], return_inverse=True)
    cell = (source * actions + action) * len(names) + target
    pairs, pair = np.unique(cell * len(amounts) + atom, return_inverse=True)
    cells = pairs // max(len(amounts), 1)
    slot = (np.arange(len(pairs)) - np.searchsorted(cells, cells))[pair]
    shape = (len(names), actions, len(names), int(slot.max(initial=0)) + 1)
    check_size(shape, "The environment's table", _MAX_CELLS)
    joint, paid = np.zeros(shape), np.zeros(shape)
    np.add.at(joint, (source, action, target, slot), chance[kept])
    paid[source, action, target, slot] = reward[kept]
    joint[terminal, :, terminal, 0] = 1.0
    transitions = joint.sum(axis=-1, keepdims=True)
    chances = joint / np.where(transitions > 0, transitions, 1.0)
    return transitions[..., 0], Payouts(frozen(paid[None]), frozen(chances[None])), start, names


def _make(name: str) -> Any:
    gymnasium = require("gymnasium", "gym")
    if ":" in name:  # Gymnasium would import whatever module comes before the colon.
        raise InputError(f'env is "{name}"; give a registered name, or the environment itself.')
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f'env is "{name}", which Gymnasium cannot make: {error}') from error


def _unwrapped(env: Any, horizon: int) -> tuple[Any, list[Any]]:
    """Return what holds the table, and the functions of its rewards, innermost first."""
    inner, transforms = getattr(env, "unwrapped", env), []
    while env is not inner:
        name, is_known = type(env).__name__, type(env).__module__.startswith("gymnasium.")
        if is_known and name == "TimeLimit":
            if (limit := env._max_episode_steps) < horizon:
                raise InputError(
                    f"horizon is {horizon}, but env's wrapper TimeLimit stops an episode after "
                    f"{limit} steps. Give a horizon of at most {limit}, or make the environment "
                    "with a larger max_episode_steps."
                )
        elif is_known and name in ("TransformReward", "ClipReward"):
            transforms.append(env.func)
        elif not (is_known and name in _PASSIVE_WRAPPERS):
            raise _left_out(f"the wrapper {name}", "Give env.unwrapped for the bare environment")
        env = env.env
    if getattr(inner, "fickle_passenger", False):
        raise _left_out("fickle_passenger=True", "Make the environment without it")
    steppers = [kind for kind in type(inner).__mro__ if "step" in vars(kind)]
    if any(kind.__module__.startswith("gymnasium.envs.") for kind in steppers[1:]):
        raise _left_out(f"{steppers[0].__name__}.step", "Make the change in P instead")
    return inner, transforms[::-1]


def _transformed(rewards: Floats, transform: Any) -> Floats:
    """Apply a wrapper's function, unless it can read more than the reward, or draws at random."""
    is_plain = isinstance(transform, np.ufunc) or transform in (abs, float, int)
    if inspect.isfunction(transform):
        found = inspect.getclosurevars(transform)
        read = [*found.nonlocals.values(), *found.globals.values(), *(transform.__defaults__ or ())]
        is_plain = all(each is None or isinstance(each, (Real, ModuleType)) for each in read)
    amounts, atom = np.unique(rewards, return_inverse=True)
    paid = [{float(transform(x)) for _ in range(_REPEATS)} for x in amounts.tolist() * is_plain]
    if not is_plain or any(len(each) > 1 for each in paid):
        raise _left_out(
            "the wrapper TransformReward, whose function may depend on more than the reward",
            "Write it with the reward and constants alone",
        )
    return as_floats([each.pop() for each in paid], "TransformReward's rewards", ("rewards",))[atom]


def _left_out(what: str, remedy: str) -> InputError:
    return InputError(
        f"env.P leaves out {what}, so it is not the MDP that env.step plays. {remedy}, or build a "
        "TabularMDP from arrays."
    )


def _rows(env: Any) -> Floats:
    """List (state, action, chance, next state, reward, ended) for each possible transition."""
    if not hasattr(env, "P"):
        raise InputError(
            f"env is a {type(env).__name__}, which has no transition table P. Give one that has, "
            'such as "FrozenLake-v1", or build a TabularMDP from arrays.'
        )
    try:
        rows = [
            (state, action, chance, target, reward, bool(ended))
            for state in range(len(env.P))
            for action in range(max(len(env.P[0]), len(env.P[state])))
            for chance, target, reward, ended in env.P[state][action]
            if chance != 0
        ]
        if any(len(env.P[state]) != len(env.P[0]) for state in range(len(env.P))):
            raise LookupError("states differ in their number of actions")
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"env.P cannot be read ({error!r}); P[state][action] must list (probability, next "
            "state, reward, terminated) for every state and action, both counted from 0."
        ) from error
    return as_floats(rows, "env.P", ("entries", "fields"))


def _initial(env: Any, initial: Any, states: int) -> Floats:
    if initial is None:
        initial = getattr(env, "initial_state_distrib", None)
    if initial is None:
        raise InputError(
            "env has no initial_state_distrib. Give initial=, the chance of each first state."
        )
    return as_weights(initial, "initial", "state", as_names(None, states, "states"))


def _live(live: Mask, source: Ints, target: Ints) -> Mask:
    """Mark the states that can be entered without the episode ending."""
    for _ in range(len(live)):
        entered = target[live[source]]
        if live[entered].all():
            break
        live[entered] = True
    return live
