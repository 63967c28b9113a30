"""The lower bound from one reference. Every reference is valid, so the search cannot err."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, frozen
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.names import Position
from decopt.core.program import Bracket, End
from decopt.core.references import Mixture, Randomized, ReferenceLike, snapshot
from decopt.risk.bounds import RegretLowerBound
from decopt.risk.change_of_measure import ChangeOfMeasure
from decopt.risk.method import Method, Question

#: Members are tried, and each climb goes on, until their tables have held this many cells.
_MEMBER_CELLS = 2_000_000
_FEWEST_MEMBERS, _MOST_MEMBERS = 4, 200
_STARTS = 3
_MAX_CLIMBS = 30
#: Candidates are compared to this share of their value.
_COARSE = 1e-4


class _Candidate(NamedTuple):
    reference: ReferenceLike
    found: Bracket


def compile_program(table: FiniteClass, rounds: int, reference: ReferenceLike) -> ChangeOfMeasure:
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


def best_reference(
    table: FiniteClass, rounds: int, deadline: Deadline
) -> tuple[ReferenceLike, str]:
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
        floor = leaders[-1].found.upper if len(leaders) == _STARTS else 0.0
        start = leaders[0].found.high.witness if leaders else None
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
    weights = leader.found.low.witness[0].copy()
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
        value, start, weights = found.lower, found.high.witness, found.low.witness[0]


def change_of_measure(
    models: ModelClass,
    table: FiniteClass,
    rounds: int,
    deadline: Deadline,
    reference: ReferenceLike = None,
    tolerance: float | None = None,
) -> tuple[RegretLowerBound, float]:
    """Return the bound from one reference, closed or not, and the tolerance that it aimed at."""
    notes: tuple[str, ...] = ()
    if reference is None:
        reference, tried = best_reference(table, rounds, deadline)
        notes = (tried,)
    program = checked_program(table, rounds, reference)
    found = program.solve(tolerance=tolerance)
    prior, multipliers = found.low.witness
    if dropped := program.infinitely_far:
        notes += (
            f"KL(reference || model) is infinite for {dropped:,} of the models: they drop out.",
        )
    result = RegretLowerBound(
        value=found.lower,
        lower=found.lower,
        upper=math.inf,
        ceiling=found.upper,
        converged=found.closed,
        notes=notes,
        rounds=rounds,
        method="change-of-measure",
        reference=snapshot(reference),
        p=frozen(found.high.witness),
        prior=frozen(prior),
        multipliers=frozen(multipliers),
        decisions=table.decision_names,
        models=models,
    )
    return result, found.tolerance


def checked_program(table: FiniteClass, rounds: int, reference: ReferenceLike) -> ChangeOfMeasure:
    """Build the program at a reference that a user gave."""
    if isinstance(reference, Randomized):
        raise InputError(
            "reference is a Randomized, but a change of measure starts from one model. Give a "
            "member or a model, or None to search."
        )
    is_mixed = isinstance(reference, Mixture) and np.count_nonzero(reference.weights) > 1
    if is_mixed and not table.distributions.mixes:
        reference.over(table.model_names)
        raise InputError(
            "reference is a Mixture, and this class has no closed-form KL from one. Give a "
            "member or a model, or None to search."
        )
    return compile_program(table, rounds, reference)


class OneReference(Method):
    """A change of measure from the best reference found."""

    name, side, words, share = "change-of-measure", "lower", "a change of measure", 1.5

    def refusal(self, question: Question) -> str | None:
        return None if "kl" in question.table.distributions.divergence_names else "needs KL"

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        table, note, reference, parameters, _ = question.members
        models = question.models if question.models.is_finite else table
        bound = change_of_measure(models, table, question.rounds, deadline, reference)[0]
        notes = (*bound.notes, note) if note else bound.notes
        yield End(bound.lower, replace(bound, parameters=parameters, notes=notes))
