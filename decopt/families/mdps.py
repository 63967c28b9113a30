"""Named MDPs, and classes of MDPs whose DEC is known."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import MAX_HORIZON, TabularMDP
from decopt.classes.mdp.trajectories import MAX_CELLS
from decopt.core.arrays import Seed
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_indices, as_number, as_rng, check_size
from decopt.families.bandits import needle_value
from decopt.families.family import Family

_LEFT, _RIGHT = 0, 1


def tree(depth: int, arms: int, steps: int, gamma: float) -> Family:
    """The MDPs behind the tabular lower bound: a DEC of order ``H S A / gamma``.

    An episode walks down a binary tree. At a leaf it has ``steps`` chances to wait or to pull one
    of ``arms`` arms, which pays a fair coin and ends it. Each model lifts one of the
    ``N = steps * 2^depth * arms`` (step, leaf, arm) triples by ``(N - 1) / (2 gamma)``. A policy
    pulls one triple at most, so these are N needles around the flat reference.

    Parameters
    ----------
    depth
        The number of steps down to a leaf.
    arms
        The number of arms at a leaf.
    steps
        The number of steps at a leaf.
    gamma
        The price of information at which ``value`` is stated.

    Examples
    --------
    >>> family = tree(2, 2, 3, gamma=1000.0)
    >>> round(family.value, 5), round(family.solve().value, 5)
    (0.00551, 0.00551)
    """
    depth, arms = as_count(depth, "depth", low=0, high=20), as_count(arms, "arms")
    leaves, steps = 2**depth, as_count(steps, "steps")
    horizon, states, actions, count = depth + steps, 2 * leaves, arms + 1, steps * leaves * arms
    check_size((count, horizon, states, actions, states, 2), "The class", MAX_CELLS)
    lift = _lift(count, gamma)
    # State 0 is the end, state 1 the root, and the children of state n are 2n and 2n + 1.
    following = np.zeros((states, actions), dtype=int)
    following[1:leaves] = 2 * np.arange(1, leaves)[:, None] + (np.arange(actions) > 0)
    following[leaves:, 0] = np.arange(leaves, states)
    transitions = np.broadcast_to(np.eye(states)[following], (horizon, states, actions, states))
    flat, root = np.zeros((horizon, states, actions)), np.eye(states)[1]
    flat[:, leaves:, 1:] = 0.5
    members = {}
    for step, leaf, arm in np.ndindex(steps, leaves, arms):
        rewards = flat.copy()
        rewards[depth + step, leaves + leaf, 1 + arm] += lift
        name = f"step {depth + step} leaf {leaf} arm {arm}"
        members[name] = TabularMDP(transitions, rewards, root)
    return Family(
        name=f"Tree MDP with {count:,} triples",
        models=MDPClass(members),
        reference=TabularMDP(transitions, flat, root),
        divergence="hellinger",
        gamma=float(gamma),
        value=(count - 1) ** 2 / (4 * count * gamma),
        relation="about",
        formula="(N - 1)^2 / (4 N gamma)",
    )


def low_rank(rank: int, states: int, actions: int, gamma: float) -> Family:
    """Low-rank MDPs whose DEC is of order ``d / gamma``, whatever the states and actions.

    There are two steps. The first action's known features are a distribution over d factors: d
    actions pick one each, and the others blend two. Factor i leads to the paying half of the states
    with chance 1/2, or ``1/2 + lift`` in model i, with ``lift = (d - 1) / (2 gamma)``.

    Under the uniform prior every action has the gap ``lift (1 - 1/d)``, and as Hellinger is convex,
    a blend reveals no more than a single factor does. Uniform play on the d factors gives every
    model that same payoff. So the DEC equals ``lift (1 - 1/d) - gamma H2 / d``, with ``H2`` the
    distance between the two coins, which is about ``(d - 1)^2 / (4 d gamma)``.

    Parameters
    ----------
    rank, states
        The sizes d and S.
    actions
        A, at least the rank.
    gamma
        The price of information at which ``value`` is stated.

    Examples
    --------
    >>> family = low_rank(4, 20, 10, gamma=100.0)
    >>> round(family.value, 7), round(family.solve().value, 7)
    (0.0056234, 0.0056234)
    """
    rank = as_count(rank, "rank", low=2)
    states, actions = as_count(states, "states", low=2), as_count(actions, "actions", low=rank)
    check_size((rank, 2, states, actions, states, 2), "The class", MAX_CELLS)
    lift, factors = _lift(rank, gamma), np.eye(rank)
    blends = np.arange(actions - rank)
    shares = ((blends + 1) / (len(blends) + 1))[:, None]
    blended = shares * factors[blends % rank] + (1 - shares) * factors[(blends + 1) % rank]
    features, paying = np.vstack([factors, blended]), np.arange(states) < states // 2
    rewards = np.zeros((2, states, actions))
    rewards[1, paying] = 1.0

    def mdp(chances: Any) -> TabularMDP:
        good = (features @ chances)[:, None]
        transitions = np.full((2, states, actions, states), 1 / states)
        transitions[0] = np.where(paying, good / paying.sum(), (1 - good) / (~paying).sum())
        return TabularMDP(transitions, rewards, np.eye(states)[0])

    roots = math.sqrt(0.5 + lift) + math.sqrt(0.5), math.sqrt(0.5 - lift) + math.sqrt(0.5)
    distance = sum((lift / root) ** 2 for root in roots)
    return Family(
        name=f"Low-rank MDP of rank {rank}",
        models=MDPClass({f"factor {at}": mdp(0.5 + lift * factors[at]) for at in range(rank)}),
        reference=mdp(np.full(rank, 0.5)),
        divergence="hellinger",
        gamma=float(gamma),
        value=needle_value(rank, lift, distance, gamma),
        relation="equals",
        formula="lift (1 - 1/d) - gamma H2 / d",
    )


def random_low_rank(
    horizon: int, states: int, actions: int, rank: int, *, rng: Seed = None
) -> TabularMDP:
    """Draw an MDP with ``P(s' | s, a) = <phi(s, a), mu(s')>`` and rewards linear in ``phi``.

    ``phi`` has ``rank`` entries, and is drawn afresh for each step. Only the last step pays.

    Parameters
    ----------
    horizon, states, actions, rank
        The sizes H, S, A and d.
    rng
        A seed or a generator.

    Examples
    --------
    >>> mdp = random_low_rank(3, 10, 4, rank=2, rng=0)
    >>> int(np.linalg.matrix_rank(mdp.transitions[0].reshape(40, 10)))
    2
    """
    shape = as_count(horizon, "horizon"), as_count(states, "states"), as_count(actions, "actions")
    rank, random = as_count(rank, "rank", high=states), as_rng(rng)
    check_size((*shape, states), "The transitions", MAX_CELLS)
    features = random.dirichlet(np.full(rank, 0.5), shape)
    factors = random.dirichlet(np.full(shape[1], 0.5), (shape[0], 1, rank))
    rewards = np.zeros(shape)
    rewards[-1] = features[-1] @ random.random(rank)
    return TabularMDP(features @ factors, rewards, np.full(shape[1], 1 / shape[1]))


def river_swim(states: int = 6, horizon: int = 20) -> TabularMDP:
    """RiverSwim: a small reward lies downstream, and a large one far against the current.

    An episode starts at the left end. Swimming left always works, and has mean reward 0.005 there.
    Swimming right moves right with chance 0.35 and left with 0.05, and pays 1 at the right end.
    It leaves the left end with chance 0.6, and is swept from the right end with 0.4.

    Parameters
    ----------
    states, horizon
        The sizes S and H.

    Examples
    --------
    >>> river_swim().optimal_policy[0].tolist()
    [1, 1, 1, 1, 1, 1]
    """
    states = as_count(states, "states", low=2)
    check_size((states, 2, states), "The transitions", MAX_CELLS)
    transitions = np.zeros((states, 2, states))
    transitions[:, _LEFT] = np.eye(states, k=-1)
    transitions[0, _LEFT, 0] = 1.0
    swim = 0.05 * np.eye(states, k=-1) + 0.6 * np.eye(states) + 0.35 * np.eye(states, k=1)
    swim[0, :2] = swim[-1, -2:] = 0.4, 0.6
    transitions[:, _RIGHT] = swim
    rewards = np.zeros((states, 2))
    rewards[0, _LEFT], rewards[-1, _RIGHT] = 0.005, 1.0
    start, horizon = np.eye(states)[0], as_count(horizon, "horizon")
    return TabularMDP(transitions, rewards, start, horizon=horizon, action_names=("left", "right"))


def combination_lock(
    horizon: int, actions: int = 2, *, code: ArrayLike | None = None, rng: Seed = None
) -> TabularMDP:
    """A lock that pays 1 for one sequence of actions, which random play finds once in ``A^H``.

    One wrong action jams it for the rest of the episode. ``code`` has one action a step, and is
    drawn from ``rng`` if left out.

    Parameters
    ----------
    horizon, actions
        The sizes H and A.
    code
        The action that opens each step.
    rng
        A seed or a generator.

    Examples
    --------
    >>> combination_lock(3, code=[1, 0, 1]).optimal_policy[:, 0].tolist()
    [1, 0, 1]
    """
    horizon, actions = as_count(horizon, "horizon", high=MAX_HORIZON), as_count(actions, "actions")
    check_size((horizon, 2, actions, 2), "The transitions", MAX_CELLS)
    if code is None:
        code = as_rng(rng).integers(actions, size=horizon)
    secret = as_indices(code, "code", ("steps",), actions, "action")
    if len(secret) != horizon:
        raise InputError(f"code has {len(secret)} actions; give one for each of {horizon} steps.")
    transitions, rewards = np.zeros((horizon, 2, actions, 2)), np.zeros((horizon, 2, actions))
    transitions[..., 1] = 1.0
    transitions[np.arange(horizon), 0, secret] = 1.0, 0.0
    rewards[-1, 0, secret[-1]] = 1.0
    return TabularMDP(transitions, rewards, [1, 0], state_names=("open", "jammed"))


def _lift(needles: int, gamma: float) -> float:
    """Return the hardest needle's height at this gamma, which must keep a chance below 1."""
    if as_number(gamma, "gamma", strict=True) < needles - 1:
        raise InputError(
            f"gamma is {gamma:g}, which would lift a chance above 1. With {needles:,} models give "
            f"at least {needles - 1:,}."
        )
    return (needles - 1) / (2 * gamma)
