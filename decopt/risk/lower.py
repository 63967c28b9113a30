"""What a class proves about the regret of every algorithm."""

import math
from dataclasses import replace

from decopt.classes.adapter import declared, reference_of
from decopt.classes.base import ModelClass
from decopt.core.deadline import Deadline
from decopt.core.errors import AccuracyError, InputError
from decopt.core.inputs import as_choice, as_count, as_tolerance
from decopt.core.references import ReferenceLike
from decopt.risk.bounds import RegretLowerBound
from decopt.risk.change_of_measure import ChangeOfMeasure
from decopt.risk.localized import localized_bound
from decopt.risk.method import Question
from decopt.risk.methods import METHODS, require
from decopt.risk.one_reference import change_of_measure, checked_program
from decopt.risk.setting import MAX_ROUNDS, checked
from decopt.risk.subfamily import subfamily

_LOWER = [name for name in METHODS if METHODS[name].side == "lower"]
#: What ``method`` may be. The localized bound proves too little to be tried unasked.
LOWER_METHODS = (*_LOWER, "localized")


def regret_lower_bound(
    models: ModelClass,
    rounds: int,
    *,
    reference: ReferenceLike = None,
    method: str | None = None,
    tolerance: float | None = None,
    sigma: float | None = None,
) -> RegretLowerBound:
    """Bound from below the worst expected regret of every algorithm after ``rounds`` rounds.

    :func:`minimax_regret` bounds the regret from above too. This call has no clock, so it gives
    the same answer each time.

    Parameters
    ----------
    models
        A class with distributions. From an infinite one, some members that are hard for T rounds
        are picked, and the result's ``models`` is that finite class.
    rounds
        T.
    reference
        For the first two methods, one model, given as in :func:`dec`. Each gives a valid bound,
        and ``None`` searches.
    method
        ``None`` runs each that takes the class, and keeps the largest bound. With a ``reference``
        or a ``tolerance`` it is the first below.
        ``"change-of-measure"`` gives ``T r`` for the least ``r`` at which some ``p`` has
        ``kl(p.gap_M / B_M, r / B_M) <= T p.KL(reference || M)`` for each model whose first argument
        is the larger. ``B_M`` is its largest gap, and ``kl`` is the Bernoulli KL.
        ``"localized"`` is ``T / 6`` times the Hellinger DEC near a member, by Theorem 3.2 of
        Foster, Kakade, Qian and Rakhlin. It needs means in [0, 1], and is far smaller.
        ``"staged"`` changes measure in each stage of the run, among many pairs of models, and
        usually proves the most. ``"bayes"`` is the Bayes regret of up to four members. It needs
        finitely many outcomes, and is nearly exact on so few. These two choose their own models,
        and take some seconds.
    tolerance
        For change of measure, the widest bracket to accept. ``None`` is 1e-7 of the value, plus
        2e-9 of the largest gap, plus rounding.
    sigma
        For an infinite class with no noise, the standard deviation of Gaussian noise. It is 1 by
        default.

    Returns
    -------
    RegretLowerBound
        Its ``value`` is the bound.

    Raises
    ------
    InputError
        If an assumption of the method fails.
    AccuracyError
        If the bracket does not close. The result that it carries is still a valid bound.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.52, 0.5], [0.5, 0.52]])
    >>> round(regret_lower_bound(needles, 1000).value, 1)
    6.8
    >>> round(regret_lower_bound(needles, 1000, method="change-of-measure").value, 2)
    4.26
    """
    reference = reference_of(models, reference)
    if method is not None:
        method = as_choice(method, "method", LOWER_METHODS)
    elif reference is not None or tolerance is not None:
        method = "change-of-measure"
    tolerance = as_tolerance(tolerance)
    part = subfamily(declared(models), as_count(rounds, "rounds", high=MAX_ROUNDS), sigma)
    if part is not None:
        if reference is not None:
            raise InputError("An infinite class's bound chooses its reference. Leave it out.")
        if part.reference is not None and method not in (None, "change-of-measure"):
            raise InputError(
                'A linear class with observations or a graph takes method="change-of-measure".'
            )
        found = regret_lower_bound(
            part.table, rounds, reference=part.reference, method=method, tolerance=tolerance
        )
        # What is best on some members is no bound on the whole class from above.
        converged = found.converged and found.ceiling is not None
        return replace(found, upper=math.inf, converged=converged, notes=(*found.notes, part.note))
    divergence = "kl" if method == "change-of-measure" else "hellinger"
    table, rounds = checked(models, rounds, "regret_lower_bound", divergence)
    if tolerance is not None and method != "change-of-measure":
        raise InputError('tolerance is for method="change-of-measure"; leave it out.')
    if method == "localized":
        return localized_bound(models, table, rounds, reference)
    if method != "change-of-measure":
        if reference is not None:
            raise InputError(f'method="{method}" chooses its own references; leave reference out.')
        question = Question(declared(models), rounds)
        if method is not None:
            require(method, question)
        fitting = [name for name in _LOWER if not METHODS[name].declines(question)]
        return _best(question, [method] if method else fitting)

    result, tolerance = change_of_measure(models, table, rounds, Deadline(), reference, tolerance)
    if not result.converged:
        raise AccuracyError(
            f"The bound {result.lower:.17g} holds, but is not within {tolerance:.3g} of the most "
            "that this reference could prove. Widen tolerance.",
            result,
        )
    return result


def _best(question: Question, names: list[str]) -> RegretLowerBound:
    """Run some methods with no clock, so with a fixed amount of work."""
    question.offer(question.proved(names[0] if len(names) == 1 else "staged", None))
    for name in names if question.rivals.conflict else ():
        for end in METHODS[name].run(question, question.deadline):
            question.offer(end)
    bound: RegretLowerBound = question.low.witness
    if not question.rivals.conflict:
        return replace(bound, notes=("One decision is best for every model.",))
    return bound


def lower_bound_program(
    models: ModelClass, rounds: int, *, reference: ReferenceLike
) -> ChangeOfMeasure:
    """Compile the program that :func:`regret_lower_bound` solves, to state it in cvxpy.

    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.52, 0.5], [0.5, 0.52]])
    >>> problem = lower_bound_program(needles, 1000, reference=[0.51, 0.51]).to_cvxpy()
    >>> round(float(problem.solve(solver="CLARABEL")), 2)
    4.26
    """
    reference = reference_of(models, reference)
    return checked_program(*checked(models, rounds, "lower_bound_program", "kl"), reference)
