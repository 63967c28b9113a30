"""Finite classes of bandits whose DEC is known: unrelated arms, and smooth or nonlinear ones."""

import itertools
import math
from typing import Literal

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints
from decopt.core.display import DIVERGENCES
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_number
from decopt.families.family import Family
from decopt.noise import Noise

#: These games are square and every decision is played, so the work grows as the cube.
MAX_ARMS = 1_024


def hard_bandits(arms: int, gamma: float, *, noise: Noise | str | None = None) -> Family:
    """The A models ``1/2 + (A e_i - 1) / (2 gamma)``, which are as hard as all of R^A.

    Examples
    --------
    >>> family = hard_bandits(5, 100.0)
    >>> family.value, round(family.solve().value, 9)
    (0.01, 0.01)
    """
    arms, gamma = _arms(arms), as_number(gamma, "gamma", strict=True)
    return Family(
        name=f"Hardest bandits on {arms} arms",
        models=FiniteClass(0.5 + (arms * np.eye(arms) - 1) / (2 * gamma), noise=noise),
        reference=np.full(arms, 0.5),
        gamma=gamma,
        value=(arms - 1) / (4 * gamma),
        formula="(A - 1) / (4 gamma)",
    )


def needles(arms: int, gap: float, gamma: float, *, divergence: str = "squared") -> Family:
    """Bernoulli arms at 1/2, of which each model lifts one by ``gap``. The reference lifts none.

    Parameters
    ----------
    gap
        The best arm's lead, at most 1/2.
    divergence
        ``"squared"``, ``"hellinger"`` or ``"kl"``.

    Examples
    --------
    >>> round(needles(2, 0.1, 4.0).value, 9)
    0.03
    """
    arms, gamma = _arms(arms), as_number(gamma, "gamma")
    gap = as_number(gap, "gap", high=0.5, strict=True)
    divergence = as_choice(divergence, "divergence", tuple(DIVERGENCES))
    # Each is D(Bernoulli(1/2 + gap), Bernoulli(1/2)), in a form where a small gap does not cancel.
    distance = {
        "squared": gap**2,
        "hellinger": sum(
            2 * (gap / (1 + math.sqrt(1 + step))) ** 2 for step in (2 * gap, -2 * gap)
        ),
        "kl": 2 * gap * math.atanh(2 * gap) + math.log1p(-4 * gap**2) / 2,
    }[divergence]
    return Family(
        name=f"{arms} needles of gap {gap:g}",
        models=FiniteClass.bernoulli(0.5 + gap * np.eye(arms)),
        reference=np.full(arms, 0.5),
        divergence=divergence,
        gamma=gamma,
        value=needle_value(arms, gap, distance, gamma),
        formula="gap (1 - 1/A) - gamma D / A",
    )


def gap_bandits(arms: int, gap: float, gamma: float, *, noise: Noise | str | None = None) -> Family:
    """Bandits in which the best arm always leads by ``gap``.

    In the reference, a member, arm 0 pays ``1/2 + gap`` and the others 1/2. Model j > 0 lifts arm
    j to ``1/2 + 2 gap``. Playing each other arm with chance ``1 / (2 + 4 gamma gap)`` evens out
    the models, and the same prior evens out the arms. If that is more than there is to give, arm
    0 alone is optimal. So the DEC stays at ``gap`` until gamma is about ``A / (4 gap)``, which is
    the order of the regret.

    Parameters
    ----------
    gap
        The best arm's lead, at most 1/2.

    Examples
    --------
    >>> [round(gap_bandits(11, 0.1, gamma).solve().value, 9) for gamma in (1, 20, 45)]
    [0.1, 0.1, 0.05]
    """
    arms, gamma = _arms(arms), as_number(gamma, "gamma")
    gap = as_number(gap, "gap", high=0.5, strict=True)
    return Family(
        name=f"Bandits on {arms} arms with gap {gap:g}",
        models=FiniteClass(_overtaking(arms, gap), noise=noise),
        reference=0,
        gamma=gamma,
        value=gap * min(1, (arms - 1) / (2 + 4 * gamma * gap)),
        formula="gap min(1, (A - 1) / (2 + 4 gamma gap))",
    )


def cheating_code(
    arms: int, gamma: float, *, code: bool = True, noise: Noise | str | None = None
) -> Family:
    """Bandits with a gap of 1/4, and ``log2 A`` bad arms that spell out which arm is best.

    In model j, code arm i pays minus bit i of j. The learner plays each code arm with chance
    ``1 / (4 (gamma - 1))``, and a prior on the models with one bit shows that to be optimal from
    ``gamma = max(10, 1 + 3/4 log2 A)`` on. ``code=False`` leaves the code arms out.

    Parameters
    ----------
    arms
        A, a power of 2.
    code
        Whether the code arms are there.

    Examples
    --------
    >>> round(cheating_code(64, 101.0).solve().value, 9)
    0.01125
    """
    arms, gamma = _arms(arms), as_number(gamma, "gamma")
    bits = arms.bit_length() - 1
    if arms != 2**bits:
        raise InputError(f"arms is {arms}; give a power of 2, such as {2**bits} or {2 * 2**bits}.")
    if not code:
        return gap_bandits(arms, 0.25, gamma, noise=noise)
    digits = (np.arange(arms)[:, None] >> np.arange(bits)) & 1
    names = [*map(str, range(arms)), *(f"bit {at}" for at in range(bits))]
    coded = 3 * bits / (16 * (gamma - 1)) if gamma > 1 else math.inf
    exact = gamma >= 10 and coded <= 0.25
    relation: Literal["equals", "at most"] = "equals" if exact else "at most"
    return Family(
        name=f"Cheating code on {arms} arms",
        models=FiniteClass(
            np.hstack([_overtaking(arms, 0.25), -digits]), noise=noise, decision_names=names
        ),
        reference=0,
        gamma=gamma,
        value=min(coded, 0.25),
        relation=relation,
        formula="(3/16) log2(A) / (gamma - 1)" if coded <= 0.25 else "1/4",
    )


def structure_in_noise(arms: int, gap: float, gamma: float) -> Family:
    """The best arm is ``Bernoulli(1/2 + gap)`` and the rest ``N(1/2, 1)``, so one pull tells.

    The outcomes are 0, 1 and "any other number", which loses nothing in Hellinger distance. The
    reference is all Gaussian, and the DEC is 0 at ``gamma = gap (A - 1) / 2``.

    Parameters
    ----------
    gap
        The best arm's lead, at most 1/2.

    Examples
    --------
    >>> round(structure_in_noise(10, 0.25, 0.5).solve().value, 9)
    0.125
    """
    arms, gamma = _arms(arms), as_number(gamma, "gamma")
    gap = as_number(gap, "gap", high=0.5)
    gaussian = np.tile([0.0, 0.0, 1.0], (arms, 1))
    probabilities = np.where(np.eye(arms)[:, :, None], [0.5 - gap, 0.5 + gap, 0.0], gaussian)
    return Family(
        name=f"Structure in noise on {arms} arms",
        models=FiniteClass.categorical(probabilities, [0.0, 1.0, 0.5]),
        reference=gaussian,
        divergence="hellinger",
        gamma=gamma,
        value=needle_value(arms, gap, 2.0, gamma),
        formula="gap (1 - 1/A) - 2 gamma / A",
    )


def _arms(arms: int) -> int:
    return as_count(arms, "arms", low=2, high=MAX_ARMS)


def needle_value(count: int, height: float, distance: float, gamma: float) -> float:
    """Return the payoff of uniform play, which symmetry makes optimal, against one raised arm."""
    return height * (1 - 1 / count) - gamma * distance / count


def _overtaking(arms: int, gap: float) -> Floats:
    """Return means in which arm 0 leads by ``gap``, but in model j > 0 arm j overtakes it."""
    means = 0.5 + 2 * gap * np.eye(arms)
    means[:, 0] = 0.5 + gap
    return means


def lipschitz(
    dimension: int, gamma: float, *, cells: int | None = None, noise: Noise | str | None = None
) -> Family:
    """Disjoint cones on the unit cube, each 1-Lipschitz in the largest coordinate.

    There is one cone of height ``h = 1 / (2 cells)`` in each of ``N = cells^dimension`` cubes,
    and the decisions are their tips, as no other point serves the learner better. By default
    ``cells`` is the hardest for this gamma, and the DEC is of order ``gamma^(-1/(dimension + 1))``.

    Parameters
    ----------
    cells
        The number of cones along each side.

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
        gamma=gamma,
        value=value(cells),
        formula="h (1 - 1/N) - gamma h^2 / N",
    )


def relu(dimension: int, gamma: float, *, noise: Noise | str | None = None) -> Family:
    """``relu(theta.x - 1 + 2/d)``, with theta and x among the corners ``{+-1/sqrt d}^d``.

    A neighbouring corner has ``theta.x = 1 - 2/d``, so the class is ``2^d`` needles of height
    ``2/d``. Against the reference 0, the DEC is positive until ``gamma = d (2^d - 1) / 2``.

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
        gamma=gamma,
        value=needle_value(len(signs), 2 / dimension, (2 / dimension) ** 2, gamma),
        formula="(2/d) (1 - 2^-d) - gamma (2/d)^2 2^-d",
    )


def corners(dimension: int) -> tuple[Ints, list[str]]:
    """List the vectors of signs, and their names."""
    dimension = as_count(dimension, "dimension", high=math.log2(MAX_ARMS))
    names = ["".join(corner) for corner in itertools.product("+-", repeat=dimension)]
    return np.array([*itertools.product((1, -1), repeat=dimension)]), names
