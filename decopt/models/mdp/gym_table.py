"""Gymnasium's transition tables, where ``P[s][a]`` lists (chance, next state, reward, ended)."""

from typing import Any

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.errors import InputError, require, warn
from decopt.inputs import as_distributions, as_floats, as_indices, check_size, refuse_where
from decopt.models.mdp.inputs import Payouts

_MAX_CELLS = 2 * 10**8
#: These change no state, action or reward. The horizon takes the place of a time limit.
_PASSIVE_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnv", "Record", "Render", "HumanRender")


def read_environment(env: Any, initial: Any) -> tuple[Floats, Payouts, Floats, list[str]]:
    """Return (S, A, S) transitions, their payouts, the first state's chances and state names."""
    env = _make(env) if isinstance(env, str) else _unwrapped(env)
    rows = _rows(env)
    count, actions = len(env.P), len(env.P[0])
    start = _initial(env, initial, count)
    source, action = rows[:, :2].astype(np.int64).T
    chance, reward, ended = rows[:, 2], rows[:, 4], rows[:, 5] != 0
    target = as_indices(rows[:, 3], "P's next states", ("entries",), count, "next state").copy()
    refuse_where(chance < 0, chance, "P's chances", "probabilities lie in [0, 1].")

    # A state that play can go on from must not absorb, so its endings move to a new state.
    moved = ended & _live(start > 0, source[~ended], target[~ended])[target]
    target[moved] = count
    names = [*map(str, range(count)), *(["terminated"] if moved.any() else [])]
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
    return transitions[..., 0], Payouts(paid[None], chances[None]), start, names


def _make(name: str) -> Any:
    gymnasium = require("gymnasium", "gym")
    if ":" in name:  # Gymnasium would import whatever module comes before the colon.
        raise InputError(f'env is "{name}"; give a registered name, or the environment itself.')
    try:
        return gymnasium.make(name).unwrapped
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f'env is "{name}", which Gymnasium cannot make: {error}') from error


def _unwrapped(env: Any) -> Any:
    """Return what holds the table, and warn of the dynamics that the table leaves out."""
    inner, left_out = getattr(env, "unwrapped", env), []
    while env is not inner:
        if not (name := type(env).__name__).startswith(_PASSIVE_WRAPPERS):
            left_out.append(f"the wrapper {name}")
        env = getattr(env, "env", inner)
    if getattr(inner, "fickle_passenger", False):
        left_out.append("fickle_passenger=True")
    if left_out:
        warn(
            f"env.P leaves out {' and '.join(left_out)}, so the MDP that is read from it may not "
            "be the one that env.step plays. Build a TabularMDP from arrays to include that."
        )
    return inner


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
    start = as_distributions(initial, "initial", ("states",))
    if len(start) != states:
        raise InputError(f"initial has {len(start)} entries; give one for each of {states} states.")
    return start


def _live(live: Mask, source: Ints, target: Ints) -> Mask:
    """Mark the states that can be entered without the episode ending."""
    for _ in range(len(live)):
        entered = target[live[source]]
        if live[entered].all():
            break
        live[entered] = True
    return live
