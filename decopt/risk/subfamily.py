"""Finitely many members of an infinite class that are hard to learn in a given number of rounds.

Regret over some members bounds regret over the class from below, so the choice cannot err. The
members are the DEC's own hard models, at references where decisions tie, and at the gammas at which
the whole run just fails to tell them from the reference.
"""

import math
from typing import NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.display import counted, exactly
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number

#: The Hellinger distance that the whole run may gather against a hard model.
_BUDGETS = (0.25, 0.08, 0.7)
_MOVES = 4
#: The most hard models that are kept from one solve.
_MOST_HARD = 64


class Subfamily(NamedTuple):
    """Some members as a finite class, what to say of them, and any reference that must be used."""

    table: FiniteClass
    note: str
    reference: int | None
    #: The members' coordinates in the class's chart.
    parameters: Floats | None = None


def subfamily(models: ModelClass, rounds: int, sigma: float | None) -> Subfamily | None:
    """Pick the members, if the class says how."""
    scale = 1.0 if sigma is None else as_number(sigma, "sigma", low=1e-100, high=1e100)
    chart = models.chart(scale)
    if sigma is not None and (chart is None or chart.sigma is None):
        raise InputError("sigma is for an infinite class that has no noise. Leave it out.")
    if chart is None:
        return None
    first = math.sqrt(rounds) * (chart.sigma or 1.0)
    starts = chart.starts(first)
    parts = [starts[:1]] * chart.from_start_alone
    for center in starts:
        gamma = first
        for _ in range(_MOVES):
            value, points = chart.hard(center, gamma)
            gamma = _suited(gamma, value, rounds / _BUDGETS[0])
            # A hard model mirrors the reference across a tie, so their average is nearer to one.
            center = center if chart.from_start_alone else points[:_MOST_HARD].mean(axis=0)
        for budget in _BUDGETS:
            parts.append(
                chart.hard(center, gamma * math.sqrt(_BUDGETS[0] / budget))[1][:_MOST_HARD]
            )
    points = np.vstack(parts)
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    table = chart.table(points)
    note = (
        f"The bound is proved on {counted(len(table.means), 'member')} of the {models.label}, as "
        "floating point gives them, and so holds for the whole class"
    )
    if chart.sigma is not None:
        note += f" under Gaussian noise of standard deviation {exactly(chart.sigma)}"
    if chart.from_start_alone:
        note += (
            ". Each decision's readings stand as one number, with the same KL from the reference"
        )
    return Subfamily(table, f"{note}.", 0 if chart.from_start_alone else None, points)


def _suited(gamma: float, value: float, rounds: float) -> float:
    """Step towards ``value / gamma = 1 / rounds``, which is about a hard model's divergence."""
    suited = math.sqrt(gamma * value * rounds) if 0 < value < math.inf else gamma / 8
    return min(max(suited, 1 / MAX_MAGNITUDE), MAX_MAGNITUDE)
