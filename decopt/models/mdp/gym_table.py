"""Gymnasium's transition tables, where ``P[s][a]`` lists (chance, next state, reward, ended)."""

import inspect
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints, Mask, frozen
from decopt.errors import InputError, require
from decopt.inputs import as_floats, as_indices, as_weights, check_size, refuse_where
from decopt.models.mdp.inputs import Payouts
from decopt.names import as_names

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
