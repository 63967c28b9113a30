"""Named MDPs, and classes of MDPs that are known to be hard."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import MAX_HORIZON, TabularMDP, size_of
from decopt.classes.mdp.trajectories import MAX_CELLS
from decopt.core.arrays import Floats, Seed
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_floats, as_indices, as_number, as_rng, check_size
from decopt.core.results import Record
from decopt.families.bandits import needle_value
from decopt.families.family import Family

_LEFT, _RIGHT = 0, 1
_ROUNDING = 1e-9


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
    actions
        A, at least the rank.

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
        formula="lift (1 - 1/d) - gamma H2 / d",
    )


def random_low_rank(
    horizon: int, states: int, actions: int, rank: int, *, rng: Seed = None
) -> TabularMDP:
    """Draw an MDP with ``P(s' | s, a) = <phi(s, a), mu(s')>`` and rewards linear in ``phi``.

    ``phi`` has ``rank`` entries, and is drawn afresh for each step. Only the last step pays.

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinearQFamily(Record):
    """MDPs with ``Q*[h, s, a] = features[h, s, a] . weights[model, h]``.

    Attributes
    ----------
    name, models
        What it is called, and the ``MDPClass``.
    features : (H, S, A, d)
        The features, which all models share.
    weights : (models, H, d)
        Each model's weights at each step.

    Examples
    --------
    >>> family = deterministic_linear_q(2)
    >>> (family.features[1] @ family.weights[2, 1]).tolist()
    [[0.0, 0.0], [1.0, 0.0]]
    """

    name: str
    models: MDPClass = field(metadata={"json": False})
    features: Floats
    weights: Floats

    def _title(self) -> str:
        return f"{self.name} in dimension {self.features.shape[-1]:,}"

    def _rows(self) -> Rows:
        mdps = self.models.mdps
        return [("class", f"{counted(len(mdps), 'model')} of {size_of(mdps[0])}")]


def linear_q(vectors: ArrayLike, horizon: int, *, overlap: float = 0.25) -> LinearQFamily:
    """Wang, Wang and Kakade's MDPs, in which a learner must try actions one by one.

    State i and action j have ``u = v_i.v_j + 2c`` and the features ``u v_j``. In model k, action k
    pays u and ends the episode. Another action moves to state j with chance u, and else ends it. It
    pays ``-2 c u``, or ``u v_j.v_k`` at the last step, which is rarely reached. So the weights are
    ``v_k``. Action i in state i ends the episode and pays 0.

    Parameters
    ----------
    vectors : (m + 1, d)
        Unit vectors whose products are at most c in size. The first is the start's, and each other
        has a state, an action and a model. m can be exponential in d.
    horizon
        The number of steps. There are about ``m^horizon`` distinct policies.
    overlap
        c, which is below 1/3.

    Examples
    --------
    >>> family = linear_q(np.eye(4), 2)
    >>> family.models.mdps[0].q_values[0, 0].tolist()
    [0.5, 0.0, 0.0]
    """
    vectors = as_floats(vectors, "vectors", ("vectors", "dimensions"))
    horizon = as_count(horizon, "horizon", high=MAX_HORIZON)
    overlap = as_number(overlap, "overlap", high=1 / 3, strict=True)
    count, states = len(vectors) - 1, len(vectors) + 1  # The last state is the end.
    check_size((count, horizon, states, count, states), "The class", MAX_CELLS)
    check_size((states, count, vectors.shape[1]), "The features", MAX_CELLS)
    products, same = vectors @ vectors.T, np.eye(len(vectors))
    if not count or (np.abs(products - same) > overlap * (1 - same) + _ROUNDING).any():
        raise InputError(
            f"vectors must hold two or more unit vectors, whose products lie within overlap = "
            f"{overlap:g} of 0. The rows of an identity matrix do."
        )
    chances = np.zeros((states, count))
    chances[:-1] = ((products + 2 * overlap) * (1 - same))[:, 1:]
    actions, mdps = np.arange(count), []
    for model in range(count):
        going_on = chances * (actions != model)
        transitions = np.zeros((horizon, states, count, states))
        transitions[:, :, actions, actions + 1], transitions[..., -1] = going_on, 1 - going_on
        rewards = np.tile(chances - (1 + 2 * overlap) * going_on, (horizon, 1, 1))
        rewards[-1] = chances * products[1:, model + 1]
        mdps.append(TabularMDP(transitions, rewards, np.eye(states)[0], noise="fixed"))
    features = chances[..., None] * vectors[1:]
    return LinearQFamily(
        name="Linear Q*",
        models=MDPClass(mdps),
        features=np.broadcast_to(features, (horizon, *features.shape)),
        weights=np.repeat(vectors[1:, None], horizon, axis=1),
    )


def deterministic_linear_q(depth: int) -> LinearQFamily:
    """A binary tree, in which each model pays 1 at one of the ``d = 2^depth`` leaves.

    An action's features mark the child that it leads to. An episode sees one leaf, so the minimax
    regret is ``(d - 1) / 2`` from d episodes on.

    Examples
    --------
    >>> deterministic_linear_q(3)
    Deterministic linear Q* in dimension 8
      class  8 models of 3 steps, 4 states, 2 actions
    """
    depth = as_count(depth, "depth", high=20)
    leaves, states, steps = 2**depth, 2 ** (depth - 1), np.arange(depth)
    check_size((leaves, depth, states, 2, states), "The class", MAX_CELLS)
    children = np.arange(leaves).reshape(states, 2) % 2 ** (steps + 1)[:, None, None]
    transitions, features = np.eye(states)[children % states], np.eye(leaves)[children]
    weights = np.eye(leaves)[np.arange(leaves)[:, None] >> steps[::-1]]
    is_last = (steps == depth - 1)[:, None, None]
    mdps = [
        TabularMDP(transitions, features[..., leaf] * is_last, np.eye(states)[0], noise="fixed")
        for leaf in range(leaves)
    ]
    return LinearQFamily(
        name="Deterministic linear Q*", models=MDPClass(mdps), features=features, weights=weights
    )
