"""The worst member as the reference, by bounding and skipping the others."""

import math
from typing import TYPE_CHECKING

import numpy as np

from decopt.arrays import Floats, Mask, frozen
from decopt.errors import InputError
from decopt.programs import Solution

if TYPE_CHECKING:
    from decopt.coefficients.offset import StepSolver

#: The work grows as members^2 x decisions.
MAX_MEMBERS = 50_000


def worst_member(
    step: "StepSolver", gamma: float, active: Mask | None
) -> tuple[str, Solution, Floats | None]:
    """Return the worst member's name, its solution, and a ``p`` for every member.

    The worst member is the one whose ``p`` scores highest, so its bracket also holds the largest
    DEC over members. A member is left as soon as some ``p`` shows that it cannot beat the worst
    so far.
    """
    models = step.models
    names = getattr(models, "model_names", None)
    if names is None:
        raise InputError(
            f"reference is None, which takes the worst member, but a {type(models).__name__} has "
            "infinitely many. Give a reference, such as the mean reward of each decision."
        )
    if len(names) > MAX_MEMBERS:
        raise InputError(
            f"reference is None, which compares every pair of the {len(names):,} members; the "
            f"limit is {MAX_MEMBERS:,} members. Give a reference."
        )
    members = np.arange(len(names)) if active is None else np.flatnonzero(active)
    step.program(gamma, int(members[0]), active)  # A bad setting is refused before any work.
    screen = getattr(models, "member_bounds", None)
    unknown = np.zeros(len(names), dtype=int), np.full(len(names), math.inf)
    decisions, bounds = (screen and screen(gamma, step.divergence)) or unknown

    solved: dict[int, Floats] = {}
    warm, last = None, np.empty(0)
    worst, floor, upper, searched, generated = None, -math.inf, -math.inf, False, False
    for member in members[np.argsort(-bounds[members], kind="stable")].tolist():
        if bounds[member] <= floor:
            break
        solution = step.program(gamma, member, active).solve(
            solver=step.solver, tolerance=step.tolerance, warm=warm, cutoff=floor
        )
        # At small gamma the members' answers are alike, and each is a good start for the next.
        alike = len(last) == len(solution.p) and 2 * last.dot(solution.p) > last.dot(last) > 0
        warm = solution.warm if alike else None
        last = solved[member] = solution.p
        searched |= solution.searched
        generated |= solution.decisions is not None
        floor = max(floor, solution.lower)
        if worst is None or solution.upper > upper:
            worst, upper = (member, solution), solution.upper
    assert worst is not None
    member, solution = worst
    solution = solution._replace(searched=searched)
    if generated or active is not None:
        return names[member], solution, None
    responses = np.zeros((len(names), len(solution.p)))
    responses[members, decisions] = 1.0
    responses[list(solved)] = list(solved.values())
    return names[member], solution, frozen(responses)
