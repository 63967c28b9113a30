"""Classes of smooth or nonlinear rewards that hide many needles."""

import itertools
import math

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number
from decopt.families.bandits import MAX_ARMS, needle_value
from decopt.families.family import Family
from decopt.noise import Noise


def lipschitz(
    dimension: int, gamma: float, *, cells: int | None = None, noise: Noise | str | None = None
) -> Family:
    """Disjoint cones on the unit cube, each 1-Lipschitz in the largest coordinate.

    There is one cone of height ``h = 1 / (2 cells)`` in each of ``N = cells^dimension`` cubes,
    and the decisions are their tips, as no other point serves the learner better. By default
    ``cells`` is the hardest for this gamma, and the DEC is of order ``gamma^(-1/(dimension + 1))``.

    Parameters
    ----------
    dimension
        The dimension d.
    gamma
        The price of information at which ``value`` is stated.
    cells
        The number of cones along each side.
    noise
        As in ``FiniteClass``. Bounds on regret and agents need one; the known DEC does not.

    Examples
    --------
    >>> family = lipschitz(1, 100.0)
    >>> len(family.models.model_names), round(family.solve().value, 6)
    (13, 0.024124)
    """
    dimension = as_count(dimension, "dimension", high=math.log2(MAX_ARMS))
    gamma = as_number(gamma, "gamma")
    most = int(MAX_ARMS ** (1 / dimension) + 1e-9)

    def value(count: int) -> float:
        return needle_value(count**dimension, 1 / (2 * count), 1 / (2 * count) ** 2, gamma)

    if cells is None:
        cells = max(range(2, most + 2), key=value)
        if cells > most:
            raise InputError(
                f"gamma is {gamma:g}, whose hardest class in dimension {dimension} has more than "
                f"{MAX_ARMS:,} cones. Use a smaller gamma or dimension, or give cells."
            )
    cells = as_count(cells, "cells", low=2, high=most)
    cubes = np.array([*itertools.product(range(cells), repeat=dimension)])
    distances = np.abs(cubes[:, None] - cubes).max(axis=2) / cells
    return Family(
        name=f"Lipschitz bandits in dimension {dimension}, on {len(cubes):,} cones",
        models=FiniteClass(np.maximum(1 / (2 * cells) - distances, 0.0), noise=noise),
        reference=np.zeros(len(cubes)),
        divergence="squared",
        gamma=gamma,
        value=value(cells),
        relation="equals",
        formula="h (1 - 1/N) - gamma h^2 / N",
    )


def relu(dimension: int, gamma: float, *, noise: Noise | str | None = None) -> Family:
    """``relu(theta.x - 1 + 2/d)``, with theta and x among the corners ``{+-1/sqrt d}^d``.

    A neighbouring corner has ``theta.x = 1 - 2/d``, so the class is ``2^d`` needles of height
    ``2/d``. Against the reference 0, the DEC is positive until ``gamma = d (2^d - 1) / 2``.

    Parameters
    ----------
    dimension
        The dimension d.
    gamma
        The price of information at which ``value`` is stated.
    noise
        As in ``FiniteClass``. Bounds on regret and agents need one; the known DEC does not.

    Examples
    --------
    >>> round(relu(4, 14.0).solve().value, 9)
    0.25
    """
    (signs, names), gamma = corners(dimension), as_number(gamma, "gamma")
    dimension = signs.shape[1]
    # In whole numbers, so that rounding cannot lift a neighbour above 0.
    means = np.maximum(signs @ signs.T - dimension + 2, 0) / dimension
    return Family(
        name=f"ReLU bandits in dimension {dimension}",
        models=FiniteClass(means, noise=noise, model_names=names, decision_names=names),
        reference=np.zeros(len(signs)),
        divergence="squared",
        gamma=gamma,
        value=needle_value(len(signs), 2 / dimension, (2 / dimension) ** 2, gamma),
        relation="equals",
        formula="(2/d) (1 - 2^-d) - gamma (2/d)^2 2^-d",
    )


def corners(dimension: int) -> tuple[Ints, list[str]]:
    """List the vectors of signs, and their names."""
    dimension = as_count(dimension, "dimension", high=math.log2(MAX_ARMS))
    names = ["".join(corner) for corner in itertools.product("+-", repeat=dimension)]
    return np.array([*itertools.product((1, -1), repeat=dimension)]), names
