"""What a class proves about the regret of every algorithm."""

import math
from dataclasses import replace

from decopt.classes.adapter import declared, reference_of
from decopt.classes.base import ModelClass
from decopt.core.deadline import Deadline
from decopt.core.errors import AccuracyError, InputError
from decopt.core.inputs import as_choice, as_count, as_number, as_tolerance
from decopt.core.references import ReferenceLike
from decopt.numerics.jit import NotReady, limited
from decopt.risk.bounds import RegretLowerBound
from decopt.risk.change_of_measure import ChangeOfMeasure
from decopt.risk.localized import localized_bound
from decopt.risk.method import Method, Question
from decopt.risk.methods import METHODS, require
from decopt.risk.one_reference import change_of_measure, checked_program
from decopt.risk.region import StatedRegion
from decopt.risk.setting import MAX_ROUNDS, checked, with_noise

_LOWER = [name for name in METHODS if METHODS[name].side == "lower" and not METHODS[name].takes_cut]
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
    time_limit: float | None = None,
) -> RegretLowerBound:
    """Bound from below the worst expected regret of every algorithm after ``rounds`` rounds.

    :func:`minimax_regret` bounds the regret from above too. By default this call has no clock, so
    it gives the same answer each time.

    Parameters
    ----------
    models
        A class with distributions. From an infinite one, some members that are hard for T rounds
        are picked, and the result's ``models`` is that finite class, with its ``parameters``.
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
        usually proves the most. ``"bayes"`` is the Bayes regret of up to four members. It is nearly
        exact on so few, and needs finitely many outcomes, or Gaussian, Poisson or exponential
        ones. These two choose their own models.
    tolerance
        For change of measure, the widest bracket to accept. ``None`` is 1e-7 of the value, plus
        2e-9 of the largest gap, plus rounding.
    sigma
        For a class with no noise of its own, the standard deviation of Gaussian noise. For an
        infinite class it is 1 by default.
    time_limit
        The most seconds to search for, roughly. The default is a fixed amount of work, which takes
        a few seconds at most on ordinary classes. A longer search may prove more.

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
    if tolerance is not None and method != "change-of-measure":
        raise InputError('tolerance is for method="change-of-measure"; leave it out.')
    deadline = (
        Deadline()
        if time_limit is None
        else Deadline(as_number(time_limit, "time_limit", strict=True))
    )
    known, sigma = with_noise(given := declared(models), sigma)
    rounds = as_count(rounds, "rounds", high=MAX_ROUNDS)
    if reference is not None and not known.is_finite:
        raise InputError("An infinite class's bound chooses its reference. Leave it out.")
    question = Question(known, rounds, sigma=sigma, deadline=deadline)
    if not known.is_finite:
        models, note, reference, parameters, _ = question.members
        if reference is not None and method not in (None, "change-of-measure"):
            raise InputError(
                'A linear class with observations or a graph takes method="change-of-measure".'
            )
        method = method if reference is None else "change-of-measure"
    elif known is not given:
        models = known
    divergence = "kl" if method == "change-of-measure" else "hellinger"
    table, rounds = checked(models, rounds, "regret_lower_bound", divergence)
    if method == "localized":
        result = localized_bound(models, table, rounds, reference)
    elif method == "change-of-measure":
        result, tolerance = change_of_measure(models, table, rounds, deadline, reference, tolerance)
        if not result.converged:
            raise AccuracyError(
                f"The bound {result.lower:.17g} holds, but is not within {tolerance:.3g} of the "
                "most that this reference could prove. Widen tolerance.",
                result,
            )
    elif reference is not None:
        raise InputError(f'method="{method}" chooses its own references; leave reference out.')
    elif method is not None:
        require(method, question)
        return _best(question, [METHODS[method]])
    else:
        return _best(question, [METHODS[name] for name in _LOWER])
    if known.is_finite:
        return result
    notes = (*result.notes, note)
    return replace(result, parameters=parameters, region=StatedRegion.bare(known), notes=notes)


def _best(question: Question, plan: list[Method]) -> RegretLowerBound:
    """Run the methods that fit. With no clock, each does a fixed amount of work."""
    question.offer(question.proved(plan[0].name, None))
    skipped = False
    for at, method in enumerate(plan if question.rivals.conflict else ()):
        if not (method.declines(question) or (question.deadline.passed and question.low.value)):
            deadline = question.deadline.share(method.time(question, plan[at + 1 :]))
            try:
                with limited(deadline):
                    for end in method.run(question, deadline):
                        question.offer(end)
            except NotReady:
                skipped = True
    cold = question.deadline.left < math.inf and (skipped or question.deadline.cold)
    bound: RegretLowerBound = replace(question.low.witness, cold=cold)
    if not question.rivals.conflict:
        found = "" if question.models.is_finite else " that was found"
        return replace(bound, notes=(f"One decision is best for every model{found}.", *bound.notes))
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
