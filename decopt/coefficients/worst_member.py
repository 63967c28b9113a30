"""The worst member as the reference, by bounding and skipping the others."""

import math

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.names import Position
from decopt.core.program import Solution, is_closed

#: The work grows as members^2 x decisions.
MAX_MEMBERS = 50_000


def worst_member(
    models: ModelClass,
    gamma: float,
    divergence: str,
    kept: Mask | None,
    solver: str,
    tolerance: float | None,
) -> tuple[str, Solution, Floats | None]:
    """Return the worst member's name, its solution, and a ``p`` for every member.

    The bracket also holds the largest DEC over members. Of members that tie within its tolerance,
    the first is named. A member is left as soon as some ``p`` shows that it cannot be that one.
    """
    if not models.is_finite:
        raise InputError(
            f"reference is None, which takes the worst member, but a {models.label} has "
            "infinitely many. Give a reference, such as the mean reward of each decision."
        )
    if len(names := models.model_names) > MAX_MEMBERS:
        raise InputError(
            f"reference is None, which compares every pair of the {len(names):,} members; the "
            f"limit is {MAX_MEMBERS:,} members. Give a reference."
        )
    members = np.arange(len(names)) if kept is None else np.flatnonzero(kept)
    # A bad setting is refused before any work.
    models.program(gamma, Position(members[0]), divergence, kept=kept)
    unknown = np.zeros(len(names), dtype=int), np.full(len(names), math.inf)
    decisions, bounds = models.member_bounds(gamma, divergence) or unknown

    solved: dict[int, Floats] = {}
    warm, last = None, np.empty(0)
    worst: tuple[int, Solution] | None = None
    floor, upper, searched, generated = -math.inf, -math.inf, False, False
    for member in members[np.argsort(-bounds[members], kind="stable")].tolist():
        cutoff = floor - worst[1].tolerance if worst and member < worst[0] else floor
        if bounds[member] <= cutoff:
            continue
        solution = models.program(gamma, Position(member), divergence, kept=kept).solve(
            solver=solver, tolerance=tolerance, warm=warm, cutoff=cutoff
        )
        # At small gamma the members' answers are alike, and each is a good start for the next.
        alike = len(last) == len(solution.p) and 2 * last.dot(solution.p) > last.dot(last) > 0
        warm = solution.warm if alike else None
        last = solved[member] = solution.p
        searched |= solution.searched
        generated |= "decisions" in solution.details
        floor, upper = max(floor, solution.lower), max(upper, solution.upper)
        worst = _worse(worst or (member, solution), (member, solution), upper)
    assert worst is not None
    member, solution = worst
    solution = solution.but(upper=upper, searched=searched)
    if generated or kept is not None:
        return names[member], solution, None
    responses = np.zeros((len(names), len(solution.p)))
    responses[members, decisions] = 1.0
    responses[list(solved)] = list(solved.values())
    return names[member], solution, frozen(responses)


def _worse(
    old: tuple[int, Solution], new: tuple[int, Solution], upper: float
) -> tuple[int, Solution]:
    """Take the first member whose bracket stays closed up to ``upper``, or else the higher."""
    tied = [each for each in (old, new) if is_closed(each[1].lower, upper, each[1].tolerance)]
    if tied:
        return min(tied, key=lambda each: each[0])
    return new if new[1].upper > old[1].upper else old
