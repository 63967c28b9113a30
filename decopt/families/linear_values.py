"""Classes of MDPs whose optimal action values are linear in known features, and yet hard."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import MAX_HORIZON, TabularMDP, size_of
from decopt.classes.mdp.trajectories import MAX_CELLS
from decopt.core.arrays import Floats
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_floats, as_number, check_size
from decopt.core.results import Record

_ROUNDING = 1e-9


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

    Parameters
    ----------
    depth
        The number of steps.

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
