"""The search for a reference that proves much. Every reference is valid, so it cannot err."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.names import Position
from decopt.core.references import Reference
from decopt.risk.change_of_measure import Certificate, ChangeOfMeasure

#: Members are tried, and each climb goes on, until their tables have held this many cells.
_MEMBER_CELLS = 2_000_000
_FEWEST_MEMBERS, _MOST_MEMBERS = 4, 200
_STARTS = 3
_MAX_CLIMBS = 30
#: Candidates are compared to this share of their value.
_COARSE = 1e-4


class _Candidate(NamedTuple):
    reference: Reference
    found: Certificate


def compile_program(table: FiniteClass, rounds: int, reference: Reference) -> ChangeOfMeasure:
    """Build the change-of-measure program of a class at one reference."""
    distributions, model = table.distributions, table.model(reference)
    return ChangeOfMeasure(
        table.gaps,
        distributions.divergences(model, "kl", reverse=True),
        rounds,
        gap_error=2 * distributions.mean_error,
        rounding=distributions.rounding,
        drift=distributions.drift(model, "kl"),
    )


def best_reference(table: FiniteClass, rounds: int, deadline: Deadline) -> tuple[Reference, str]:
    """Return the best reference found, and a sentence on what was tried.

    Members come first. Then, from the whole class and from the best few members, the search
    alternates between the certificate and the reference that suits it best.
    """
    count = len(table.means)
    budget = min(max(_MEMBER_CELLS // table.means.size, _FEWEST_MEMBERS), _MOST_MEMBERS, count)
    leaders: list[_Candidate] = []
    members = np.linspace(0, count - 1, budget).round().astype(int).tolist()
    for done, member in enumerate(members):
        if done and deadline.passed:
            budget = done
            break
        floor = leaders[-1].found.ceiling if len(leaders) == _STARTS else 0.0
        start = leaders[0].found.p if leaders else None
        program = compile_program(table, rounds, Position(member))
        found = program.solve(relative=_COARSE, start=start, cutoff=floor)
        leaders = sorted([*leaders, _Candidate(member, found)], key=_rank)[:_STARTS]

    starts = [np.full(count, 1 / count), *(_with_rivals(leader) for leader in leaders)]
    blends = [step for weights in starts for step in _climb(table, rounds, weights, deadline)]
    reference = min([*leaders, *blends], key=_rank).reference
    tried = "every member" if budget == count else f"{budget} of the {count:,} members"
    tried += f" and {len(blends)} blends of members" if blends else ""
    name = table.model_names[reference] if isinstance(reference, int) else reference
    return name, f"The reference is the best of {tried}; another may prove more."


def _rank(candidate: _Candidate) -> float:
    return -candidate.found.lower


def _with_rivals(leader: _Candidate) -> Floats:
    """Weigh a member and its hard models equally: its own prior would never leave it."""
    weights = leader.found.prior.copy()
    weights[leader.reference] = 0.0
    weights[leader.reference] = weights.sum() or 1.0
    shares: Floats = weights / weights.sum()
    return shares


def _climb(
    table: FiniteClass, rounds: int, weights: Floats, deadline: Deadline
) -> Iterator[_Candidate]:
    """Alternate while the bound rises. The old certificate holds at each new reference."""
    value, start = 0.0, None
    for _ in range(min(max(_MEMBER_CELLS // table.means.size, 2), _MAX_CLIMBS)):
        if deadline.passed or (reference := table.distributions.geometric_mean(weights)) is None:
            return
        found = compile_program(table, rounds, reference).solve(relative=_COARSE, start=start)
        yield _Candidate(reference, found)
        if found.lower <= value * (1 + _COARSE):
            return
        value, start, weights = found.lower, found.p, found.prior
