"""The tutorial's table of lower bounds on regret: for each row, a hard class and its sizes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.errors import AccuracyError
from decopt.families import bandits, linear_bandits, mdps, nonlinear_bandits
from decopt.families.linear_values import deterministic_linear_q, linear_q
from decopt.risk.lower import regret_lower_bound
from decopt.store.claims import verify

#: A class, and the rounds to bound its regret in.
Problem = tuple[ModelClass, int]


class Row(NamedTuple):
    """One row of the table."""

    #: Takes the factors' values, in their order.
    problem: Callable[..., Problem]
    #: The claimed exponent of each factor, and the factors' values in each case.
    claimed: dict[str, float]
    cases: list[tuple[float, ...]]
    note: str = ""


def _lift(needles: int, rounds: int) -> float:
    """Return about the hardest lift of one fair coin among many."""
    return 0.5 * math.sqrt(needles / rounds)


def _gamma(needles: int, rounds: int) -> float:
    """Return the gamma at which a family of MDPs has that lift."""
    return (needles - 1) / (2 * _lift(needles, rounds))


def _bandit(arms: int, rounds: int) -> Problem:
    return bandits.needles(arms, _lift(arms, rounds), 0).models, rounds


def _gap(arms: int, gap: float) -> Problem:
    return bandits.gap_bandits(arms, gap, 0, noise="bernoulli").models, round(arms / gap**2)


def _linear(dimension: int, rounds: int) -> Problem:
    return linear_bandits.hypercube(dimension, 0.7 * dimension / math.sqrt(rounds)), rounds


def _lipschitz(dimension: int, rounds: int) -> Problem:
    cells = round((rounds / 4) ** (1 / (dimension + 2)))
    return nonlinear_bandits.lipschitz(dimension, 0, cells=cells, noise="gaussian").models, rounds


def _relu(corners: int) -> Problem:
    dimension = corners.bit_length() - 1
    return nonlinear_bandits.relu(dimension, 0, noise="gaussian").models, corners * dimension**2


def _tabular(steps: int, leaves: int, arms: int, rounds: int) -> Problem:
    gamma = _gamma(steps * leaves * arms, rounds)
    return mdps.tree(leaves.bit_length() - 1, arms, steps, gamma).models, rounds


def _linear_mdp(rank: int, rounds: int) -> Problem:
    return mdps.low_rank(rank, 2, rank + 4, _gamma(rank, rounds)).models, rounds


def _linear_q(count: int) -> Problem:
    return linear_q(np.eye(count + 1), 2).models, 2 * count


def _deterministic(leaves: int) -> Problem:
    return deterministic_linear_q(leaves.bit_length() - 1).models, leaves


_FEW, _MANY = 10**4, 10**6
ROWS = {
    "bandit": Row(_bandit, {"A": 0.5, "T": 0.5}, [(16, _FEW), (32, _FEW), (16, _MANY)]),
    "gap": Row(_gap, {"A": 1, "gap": -1}, [(16, 0.04), (32, 0.04), (16, 0.01)]),
    "linear": Row(
        _linear,
        {"d": 1, "T": 0.5},
        [(2, _FEW), (3, _FEW), (4, _FEW), (2, _MANY)],
        "the tutorial's DEC gives d^0.5, which it marks as not tight; this is the tight rate",
    ),
    "Lipschitz, d = 1": Row(
        lambda rounds: _lipschitz(1, rounds), {"T": 2 / 3}, [(4 * 16**3,), (4 * 32**3,)]
    ),
    "Lipschitz, d = 2": Row(
        lambda rounds: _lipschitz(2, rounds), {"T": 3 / 4}, [(4 * 4**4,), (4 * 6**4,)]
    ),
    "ReLU": Row(_relu, {"(2^d)": 1}, [(8,), (16,), (32,)], "the claim leaves out a factor of d"),
    "tabular": Row(
        _tabular,
        {"H": 0.5, "S": 0.5, "A": 0.5, "T": 0.5},
        [(2, 4, 2, _FEW), (4, 4, 2, _FEW), (2, 8, 2, _FEW), (2, 4, 4, _FEW), (2, 4, 2, _MANY)],
        "H counts the steps at a leaf, S the leaves and A their arms",
    ),
    "linear MDP": Row(
        _linear_mdp,
        {"d": 0.5, "T": 0.5},
        [(16, _FEW), (32, _FEW), (16, _MANY)],
        "the tutorial marks this as not tight, and this family is no harder",
    ),
    "linear Q*": Row(
        _linear_q,
        {"m": 1},
        [(4,), (6,), (9,)],
        "the claim is 2^d. This shows growth with the number m of nearly orthogonal features, "
        "which can be exponential in d, but not at sizes that can be computed: here d = m + 1",
    ),
    "deterministic linear Q*": Row(_deterministic, {"d": 1}, [(8,), (16,), (32,)]),
}


def verified_bound(models: ModelClass, rounds: int) -> float:
    """Return the staged lower bound, once ``verify`` has checked its certificate."""
    bound = regret_lower_bound(models, rounds, method="staged")
    if not (verdict := verify(bound)):
        raise AccuracyError(f"A bound did not pass its check. {verdict.reason}", bound)
    return bound.value
