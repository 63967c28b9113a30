"""Linear classes whose DEC is known, and a finite class that is as hard."""

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.linear.inputs import MAX_DECISIONS, MAX_FEATURES
from decopt.classes.linear.model_class import LinearClass
from decopt.core.arrays import Floats, Seed
from decopt.core.inputs import as_count, as_number, as_rng
from decopt.families.bandits import corners
from decopt.families.family import Family
from decopt.noise import Noise


def all_bandits(arms: int, gamma: float) -> Family:
    """Every mean vector in R^A. The DEC is the same at any reference; this one falls from 1 to 0.

    Examples
    --------
    >>> family = all_bandits(5, 100.0)
    >>> family.value, round(family.solve().value, 7)
    (0.01, 0.01)
    """
    arms, gamma = as_count(arms, "arms", high=MAX_FEATURES), _positive(gamma)
    return Family(
        name=f"All bandits on {arms} arms",
        models=LinearClass.bandit(arms),
        reference=np.linspace(1.0, 0.0, arms),
        gamma=gamma,
        value=(arms - 1) / (4 * gamma),
        formula="(A - 1) / (4 gamma)",
    )


def full_information(arms: int, gamma: float) -> Family:
    """Every mean vector in R^A, where each arm reveals them all, against a flat reference.

    Examples
    --------
    >>> round(full_information(5, 10.0).solve().value, 7)
    0.02
    """
    arms, gamma = as_count(arms, "arms", high=MAX_FEATURES), _positive(gamma)
    return Family(
        name=f"Full information on {arms} arms",
        models=LinearClass.from_graph(np.ones((arms, arms))),
        reference=np.full(arms, 0.5),
        gamma=gamma,
        value=(1 - 1 / arms) / (4 * gamma),
        formula="(1 - 1/A) / (4 gamma)",
    )


def linear(arms: int, dimension: int, gamma: float, *, rng: Seed = 0) -> Family:
    """A linear bandit whose arms, and the reference's theta, are random unit vectors.

    Examples
    --------
    >>> family = linear(20, 4, 10.0)
    >>> family.solve().upper <= family.value
    True
    """
    dimension, gamma = as_count(dimension, "dimension", high=MAX_FEATURES), _positive(gamma)
    arms = as_count(arms, "arms", low=dimension, high=MAX_DECISIONS)
    points = _on_sphere(arms + 1, dimension, rng)
    return Family(
        name=f"Linear bandits on {arms} arms in dimension {dimension}",
        models=LinearClass(points[1:]),
        reference=points[1:] @ points[0],
        gamma=gamma,
        value=dimension / (4 * gamma),
        relation="at most",
        formula="d / (4 gamma)",
    )


def symmetric_linear(pairs: int, dimension: int, gamma: float, *, rng: Seed = 0) -> Family:
    """A linear bandit on random unit vectors and their negatives, against the reference 0.

    Parameters
    ----------
    pairs
        The number of random vectors.

    Examples
    --------
    >>> round(symmetric_linear(10, 4, 10.0).solve().value, 6)
    0.1
    """
    dimension, gamma = as_count(dimension, "dimension", high=MAX_FEATURES), _positive(gamma)
    pairs = as_count(pairs, "pairs", low=dimension, high=MAX_DECISIONS // 2)
    points = _on_sphere(pairs, dimension, rng)
    return Family(
        name=f"Linear bandits on {pairs} opposite pairs in dimension {dimension}",
        models=LinearClass(np.vstack([points, -points])),
        reference=np.zeros(2 * pairs),
        gamma=gamma,
        value=dimension / (4 * gamma),
        formula="d / (4 gamma)",
    )


def affine(arms: int, dimension: int, gamma: float, *, rng: Seed = 0) -> Family:
    """A linear bandit on random points, with a constant feature beside their ``dimension``.

    The DEC is the same at any reference; this one is random.

    Examples
    --------
    >>> round(affine(20, 4, 10.0).solve().value, 6)
    0.1
    """
    dimension, gamma = as_count(dimension, "dimension", high=MAX_FEATURES - 1), _positive(gamma)
    arms = as_count(arms, "arms", low=dimension + 1, high=MAX_DECISIONS)
    # The sphere's shadow, as its own points would be just two in dimension 1.
    points = _on_sphere(arms + 1, dimension + 1, rng)
    points[1:, 0] = 1.0
    return Family(
        name=f"Affine bandits on {arms} arms in dimension {dimension}",
        models=LinearClass(points[1:]),
        reference=points[1:] @ points[0],
        gamma=gamma,
        value=dimension / (4 * gamma),
        formula="d / (4 gamma)",
    )


def hard_linear(dimension: int, gamma: float, *, noise: Noise | str | None = None) -> Family:
    """The 2d models ``+-(d / 2 gamma) e_i`` on the arms ``+-e_i``, as hard as all linear ones.

    Examples
    --------
    >>> round(hard_linear(4, 10.0).solve().value, 9)
    0.1
    """
    dimension, gamma = as_count(dimension, "dimension", high=MAX_FEATURES // 2), _positive(gamma)
    axes = np.vstack([np.eye(dimension), -np.eye(dimension)])
    names = [f"{sign}e{at}" for sign in "+-" for at in range(dimension)]
    means = dimension / (2 * gamma) * axes @ axes.T
    return Family(
        name=f"Hardest linear bandits in dimension {dimension}",
        models=FiniteClass(means, noise=noise, model_names=names, decision_names=names),
        reference=np.zeros(2 * dimension),
        gamma=gamma,
        value=dimension / (4 * gamma),
        formula="d / (4 gamma)",
    )


def hypercube(dimension: int, radius: float, *, noise: Noise | str = "gaussian") -> FiniteClass:
    """The linear bandit behind ``d sqrt(T)``: arms and parameters at the corners of a cube.

    Each coordinate is a problem of its own with two arms. Under unit Gaussian noise, about the
    hardest radius for T rounds is ``0.7 d / sqrt(T)``.

    Parameters
    ----------
    dimension
        d, at most 10. The arms are the unit vectors ``{+-1 / sqrt d}^d``.
    radius
        The length of theta, which is ``radius`` times an arm.

    Examples
    --------
    >>> hypercube(2, 0.5).means[0].tolist()
    [0.5, 0.0, 0.0, -0.5]
    """
    signs, names = corners(dimension)
    means = as_number(radius, "radius", strict=True) * (signs @ signs.T) / signs.shape[1]
    return FiniteClass(means, noise=noise, model_names=names, decision_names=names)


def _positive(gamma: float) -> float:
    return as_number(gamma, "gamma", strict=True)


def _on_sphere(count: int, dimension: int, rng: Seed) -> Floats:
    points = as_rng(rng).standard_normal((count, dimension))
    unit: Floats = points / np.linalg.norm(points, axis=1, keepdims=True)
    return unit
