"""MDPs with structure: mixed kernels, products of factors, and states that behave alike."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.histories import as_emissions
from decopt.classes.mdp.tabular import TabularMDP, check_mdp
from decopt.classes.mdp.trajectories import MAX_CELLS
from decopt.classes.parametric.box import MAX_PARAMETERS
from decopt.classes.parametric_mdp.model_class import ParametricMDPClass
from decopt.core.arrays import frozen
from decopt.core.errors import InputError
from decopt.core.inputs import (
    as_count,
    as_distributions,
    as_floats,
    as_indices,
    as_range,
    check_size,
)

_MAX_FACTORS = 6


def linear_mixture(
    kernels: ArrayLike, rewards: ArrayLike, initial: ArrayLike, horizon: int
) -> ParametricMDPClass:
    """Every MDP whose transitions are ``sum_i w_i kernels[i]``, for weights w that sum to 1.

    There are d - 1 parameters in [0, 1]. Parameter i is the share that kernel i takes of the weight
    which the earlier kernels leave, so with two kernels it is the weight of the first.

    Parameters
    ----------
    kernels : (d, S, A, S)
        The transitions that are mixed.
    rewards, initial, horizon
        As in :class:`TabularMDP`.

    Examples
    --------
    >>> stay, swap = np.eye(2)[:, None], np.eye(2)[::-1, None]
    >>> linear_mixture([stay, swap], [[0], [1]], [1, 0], 2).at(0.75).optimal_value
    0.25
    """
    tables = as_distributions(kernels, "kernels", ("kernels", "states", "actions", "next states"))
    count = as_count(len(tables), "The number of kernels", low=2, high=MAX_PARAMETERS + 1)
    TabularMDP(tables[0], rewards, initial, horizon=horizon)

    def mixed(theta: Any) -> TabularMDP:
        moves = tables[-1]
        for at in reversed(range(count - 1)):
            moves = moves + theta[at] * (tables[at] - moves)
        return TabularMDP(np.maximum(moves, 0.0), rewards, initial, horizon=horizon)

    return ParametricMDPClass(mixed, {f"share {at}": (0, 1) for at in range(count - 1)})


def factored(
    parents: Sequence[Sequence[int]],
    rewards: ArrayLike,
    initial: ArrayLike,
    horizon: int,
    *,
    chances: tuple[float, float] = (0.1, 0.9),
) -> ParametricMDPClass:
    """Every MDP on n bits, each of which is drawn anew given the action and a few parent bits.

    A state is the number that the bits spell, with bit 0 the most significant. There is one
    parameter for each bit, value of its parents and action: the chance that the bit becomes 1.

    Parameters
    ----------
    parents
        For each bit, the positions of the bits that it depends on.
    rewards : (2^n, A)
        The mean rewards.
    initial, horizon
        As in :class:`TabularMDP`.
    chances
        The range of each parameter.

    Examples
    --------
    >>> models = factored([[], [0]], np.eye(2)[[0, 1, 0, 1]], [1, 0, 0, 0], 2)
    >>> len(models.parameter_names), models.parameter_names[-1]
    (6, 'bit 1 after 1 action 1')
    """
    paid = as_floats(rewards, "rewards", ("states", "actions"))
    if not np.iterable(parents) or not all(map(np.iterable, parents)):
        raise InputError(f"parents is {parents!r:.40}; give a list of positions for each bit.")
    size, actions = as_count(len(parents), "The number of bits", high=_MAX_FACTORS), paid.shape[1]
    bits = np.array([*product((0, 1), repeat=size)])
    if len(paid) != len(bits):
        raise InputError(f"rewards has {len(paid)} rows; give one for each of {len(bits)} states.")
    names, places = list[str](), []
    for bit, given in enumerate(parents):
        own = [as_count(each, f"A parent of bit {bit}", low=0, high=size - 1) for each in given]
        values, which = np.unique(bits[:, own], axis=0, return_inverse=True)
        places.append(len(names) + which.reshape(-1, 1) * actions + np.arange(actions))
        spelled = [" after " * bool(own) + "".join(map(str, value)) for value in values]
        names += [f"bit {bit}{it} action {action}" for it in spelled for action in range(actions)]
    as_count(len(names), "The number of chances that parents asks for", high=MAX_PARAMETERS)
    TabularMDP(np.eye(len(bits))[:, None].repeat(actions, 1), paid, initial, horizon=horizon)

    def joined(theta: Any) -> TabularMDP:
        moves: Any = 1.0
        for place, after in zip(places, bits.T, strict=True):
            moves = moves * (theta[place][..., None] * (2 * after - 1) + (1 - after))
        return TabularMDP(moves, paid, initial, horizon=horizon)

    return ParametricMDPClass(joined, dict.fromkeys(names, as_range(chances, "chances")))


def block_mdp(latent: TabularMDP, emissions: ArrayLike) -> TabularMDP:
    """The MDP on observations, each of which only one state of ``latent`` can show.

    Where a class's members share their emissions, its DEC is that of their latent MDPs.

    Parameters
    ----------
    emissions : (S, O)
        The chance of each observation in each latent state.

    Examples
    --------
    >>> coin = TabularMDP([[[0.5, 0.5]], [[0.5, 0.5]]], [[0], [1]], [1, 0], horizon=3)
    >>> block_mdp(coin, [[0.5, 0.5, 0], [0, 0, 1]]).optimal_value
    1.0
    """
    horizon, states, actions = check_mdp(latent, "latent").shape
    shown = as_emissions(emissions, states)
    if (shared := np.count_nonzero(shown, axis=0) > 1).any():
        raise InputError(
            f"emissions lets several states show observation {shared.argmax()}. Give each "
            "observation one state, or use TabularMDP.from_pomdp."
        )
    source = shown.argmax(axis=0)
    check_size((horizon, len(source), actions, len(source)), "The transitions", MAX_CELLS)
    moves, initial = latent.transitions[:, source] @ shown, latent.initial @ shown
    mdp = TabularMDP(moves, np.zeros(moves.shape[:3]), initial, action_names=latent.action_names)
    amounts, chances = (
        frozen(
            part[:, source if part.shape[1] > 1 else [0]].take(
                source if part.shape[3] > 1 else [0], 3
            )
        )
        for part in latent.payouts
    )
    mdp.noise, mdp.noise_is_guessed = latent.noise, latent.noise_is_guessed
    mdp.payouts = latent.payouts._replace(amounts=amounts, chances=chances)
    return mdp


def state_aggregation(
    groups: ArrayLike, transitions: ArrayLike, rewards: ArrayLike, initial: ArrayLike, horizon: int
) -> TabularMDP:
    """The MDP in which the states of one group have the same transitions and rewards.

    Parameters
    ----------
    groups : (S,)
        Each state's group, from 0 to G - 1.
    transitions : (G, A, S)
        The chance of each next state.
    rewards : (G, A)
        The mean rewards.
    initial, horizon
        As in :class:`TabularMDP`.

    Examples
    --------
    >>> moves = [[[0, 0.5, 0.5]], [[1, 0, 0]]]
    >>> state_aggregation([0, 1, 1], moves, [[0], [1]], [1, 0, 0], 4).optimal_value
    2.0
    """
    moves = as_distributions(transitions, "transitions", ("groups", "actions", "next states"))
    paid = as_floats(rewards, "rewards", ("groups", "actions"))
    group = as_indices(groups, "groups", ("states",), len(moves), "group")
    if (*paid.shape, len(group)) != moves.shape:
        raise InputError(
            f"transitions has shape {moves.shape}, but rewards has {paid.shape} and groups has "
            f"{len(group)} states. Give (groups, actions, states) and (groups, actions)."
        )
    return TabularMDP(moves[group], paid[group], initial, horizon=horizon)
