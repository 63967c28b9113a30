"""Finitely many members of an infinite class that are hard to learn in a given number of rounds.

Risk over some members bounds risk over the class from below, so the choice cannot err. Pairs of
members are moved to where they are hardest to serve together. The DEC's own hard models join them,
at references where decisions tie, and at the gammas at which the whole run just fails to tell them
from the reference.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decopt.classes.base import Chart, ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.display import exactly
from decopt.core.errors import InputError
from decopt.core.experiment import REGRET, Loss
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.risk.rivals import pair_risks
from decopt.risk.setting import rounded_losses

#: The Hellinger distance that the whole run may gather against a hard model.
_BUDGETS = (0.25, 0.08, 0.7)
_MOVES = 4
#: The most hard models that are kept from one solve.
_MOST_HARD = 64
#: The pairs that are kept, the new pairs that each has in a generation, and the generations.
_PAIRS, _OFFSPRING, _GENERATIONS = 6, 4, 40
#: The cells of divergences that all the generations may take.
_MOST_CELLS = 2 * 10**8
#: The most directions that a climb tries for each coordinate of each member.
_STEPS = 12
_GAIN = 1 + 1e-5
#: Each pair is also offered stretched by these factors, as its estimate is rough.
_STRETCHES = (0.7, 1.0, 1.3, 1.8)


class Subfamily(NamedTuple):
    """Some members as a finite class, what to say of them, and any reference that must be used."""

    table: FiniteClass
    note: str
    reference: int | None
    #: The members' coordinates in the class's chart.
    parameters: Floats | None = None
    #: The chart, if the members can be moved in it.
    chart: Chart | None = None


def subfamily(
    models: ModelClass,
    rounds: int,
    sigma: float | None,
    loss: Loss = REGRET,
    deadline: Deadline = Deadline(),  # noqa: B008
) -> Subfamily | None:
    """Pick the members, if the class says how."""
    scale = 1.0 if sigma is None else as_number(sigma, "sigma", low=1e-100, high=1e100)
    chart = models.chart(scale)
    if sigma is not None and (chart is None or chart.sigma is None):
        raise InputError("sigma is for an infinite class that has no noise. Leave it out.")
    if chart is None:
        return None
    parts = [chart.starts[:1]]
    if len(chart.starts) == 1:
        parts += _by_dec(chart, chart.starts[0], rounds, _MOVES, deadline.share(0.4))
    if chart.inside is not None:
        seeds = np.vstack([*parts, chart.starts])
        pairs = _hardest_pairs(chart, seeds, rounds, loss, deadline.share(0.7))
        middles = pairs.mean(axis=1, keepdims=True)
        for stretch in _STRETCHES:
            parts.append(chart.inside(np.vstack(middles + stretch * (pairs - middles))))
        parts += _by_dec(chart, middles[0, 0], rounds, 2, deadline)
    points = np.vstack(parts)
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    table = chart.table(points)
    note = (
        f"The bound is proved on some members of the {models.label}, as floating point gives "
        "them, and so holds for the whole class"
    )
    if chart.sigma is not None:
        note += f" under Gaussian noise of standard deviation {exactly(chart.sigma)}"
    if chart.from_start_alone:
        note += (
            ". Each decision's readings stand as one number, with the same KL from the reference"
        )
    reference, movable = 0 if chart.from_start_alone else None, chart if chart.inside else None
    is_charted = len(points) == len(table.means)  # A hull's own members may stand in for it.
    return Subfamily(table, f"{note}.", reference, points if is_charted else None, movable)


def climbed(
    chart: Chart, points: Floats, value: Callable[[Floats], float], goes_on: Callable[[], bool]
) -> Floats:
    """Move a few members while that raises a value. A step that gains is tried again."""
    assert chart.inside is not None
    rng, best, scale = np.random.default_rng(0), value(points), 0.5
    step = 0.2 * (points - points.mean(axis=0))
    for tried in range(_STEPS * points.size):
        for sign in (1, -1):
            start = best
            while goes_on():
                if (found := value(moved := chart.inside(points + sign * step))) <= best * _GAIN:
                    break
                points, best, step = moved, found, step * 1.3
            if best > start:
                break
        if not goes_on():
            break
        scale = min(max(scale * (1.3 if best > start else 0.85), 0.05), 1.0)
        # By turns the whole family shifts, one member moves, and each coordinate is stretched.
        spread = points - points.mean(axis=0)
        sizes = spread if tried % 3 == 2 else np.abs(spread).max(axis=0)
        step = rng.normal(0, scale, points.shape[1]) * sizes
        if tried % 3 == 1:
            step = np.outer(np.arange(len(points)) == rng.integers(len(points)), step)
    return points


def _by_dec(
    chart: Chart, center: Floats, rounds: int, moves: int, deadline: Deadline
) -> list[Floats]:
    """Return the DEC's hard models at a few gammas, after moving the reference towards a tie."""
    gamma, parts = math.sqrt(rounds) * (chart.sigma or 1.0), []
    for _ in range(moves):
        value, points = chart.hard(center, gamma, deadline)
        if deadline.passed:
            return [points[:_MOST_HARD]]
        gamma = _suited(gamma, value, rounds / _BUDGETS[0])
        # A hard model mirrors the reference across a tie, so their average is nearer to one.
        center = center if chart.from_start_alone else points[:_MOST_HARD].mean(axis=0)
    for budget in _BUDGETS:
        points = chart.hard(center, gamma * math.sqrt(_BUDGETS[0] / budget), deadline)[1]
        parts.append(points[:_MOST_HARD])
        if deadline.passed:
            break
    return parts


def _hardest_pairs(
    chart: Chart, seeds: Floats, rounds: int, loss: Loss, deadline: Deadline
) -> Floats:
    """Return (pairs, 2, coordinates) members, the hardest first, by a seeded random search.

    A step shifts, stretches and turns a pair, along differences of the seeds. The horizon grows to
    ``rounds``, so that pairs roam while they are wide, and close in on a tie later.
    """
    assert chart.inside is not None
    rng, points = (
        np.random.default_rng(0),
        seeds[np.unique(np.linspace(0, len(seeds) - 1, 96, dtype=int))],
    )
    cells = chart.table(points[:1]).means.size * (2 * _PAIRS * (_OFFSPRING + 1)) ** 2
    generations = min(max(_MOST_CELLS // cells, 2), _GENERATIONS)
    for progress in np.linspace(0.25, 2, generations).tolist():
        pairs = _fittest(chart.table(points), points, rounds ** min(progress, 1.0), loss)
        if deadline.passed:
            break
        parents = pairs[(len(pairs) * rng.random(_PAIRS * _OFFSPRING) ** 2).astype(int)]
        middles, halves = parents.mean(axis=1), (parents[:, 0] - parents[:, 1]) / 2
        size, spread = (2, len(parents), 1), seeds.std(axis=0) + 1e-300
        ways = np.subtract(*seeds[rng.integers(len(seeds), size=(2, *size[:2]))])
        ways *= rng.random(ways.shape) < 0.6 + (rng.random(size) < 0.5)
        widths = np.sqrt(np.square(halves / spread).mean(axis=1, keepdims=True))
        scales = np.where(rng.random(size) < 0.2, 1.0, widths) * np.exp(rng.uniform(-4, 1, size))
        middles = middles + ways[0] * scales[0]
        halves = halves * np.exp(rng.normal(0, 0.3, size[1:])) + ways[1] * scales[1] / 2
        moved = chart.inside(np.vstack([middles + halves, middles - halves]))
        points = np.vstack([*pairs, moved])
    return pairs


def _fittest(table: FiniteClass, points: Floats, rounds: float, loss: Loss) -> Floats:
    """Keep the hardest pairs of some points, and first one for each two best decisions."""
    own, losses = table.distributions, rounded_losses(table, loss)[0]
    information = np.vstack(
        [own.distances(own.member(at), "hellinger", False) for at in range(len(points))]
    )
    sums = (losses[:, None] + losses).reshape(len(information), -1)
    risks = np.triu(
        pair_risks(sums, information, rounds, loss.is_final).reshape(len(points), -1), 1
    )
    ends = np.column_stack(
        np.unravel_index(np.argsort(-risks, axis=None, kind="stable"), risks.shape)
    )
    ends = ends[: max(np.count_nonzero(risks > 0.3 * risks.max()), _PAIRS)]
    firsts = np.unique(
        np.sort(losses.argmin(axis=1)[ends]) @ [losses.shape[1], 1], return_index=True
    )[1]
    kept = [*dict.fromkeys([*np.sort(firsts)[: _PAIRS - 1].tolist(), *range(len(ends))])]
    return points[ends[kept[:_PAIRS]]]


def _suited(gamma: float, value: float, rounds: float) -> float:
    """Step towards ``value / gamma = 1 / rounds``, which is about a hard model's divergence."""
    suited = math.sqrt(gamma * value * rounds) if 0 < value < math.inf else gamma / 8
    return min(max(suited, 1 / MAX_MAGNITUDE), MAX_MAGNITUDE)
