"""What a class proves about the regret of every algorithm."""

import math
from dataclasses import replace

import numpy as np

from decopt.classes.adapter import declared, reference_of
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import frozen
from decopt.core.deadline import Deadline
from decopt.core.errors import AccuracyError, InputError
from decopt.core.inputs import as_choice, as_count, as_tolerance
from decopt.core.references import Mixture, Randomized, Reference, snapshot
from decopt.risk.bounds import SEARCHES, RegretLowerBound
from decopt.risk.change_of_measure import ChangeOfMeasure
from decopt.risk.localized import localized_bound
from decopt.risk.one_reference import best_reference, compile_program
from decopt.risk.searches import fitting, searched_bound
from decopt.risk.setting import MAX_ROUNDS, checked
from decopt.risk.subfamily import subfamily

METHODS = ("change-of-measure", "localized", *SEARCHES)


def regret_lower_bound(
    models: ModelClass,
    rounds: int,
    *,
    reference: Reference = None,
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
        method = as_choice(method, "method", METHODS)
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
    if method is None:
        return _best(models, *checked(models, rounds, "regret_lower_bound", "hellinger"))
    divergence = "kl" if method == "change-of-measure" else "hellinger"
    table, rounds = checked(models, rounds, "regret_lower_bound", divergence)
    if tolerance is not None and method != "change-of-measure":
        raise InputError('tolerance is for method="change-of-measure"; leave it out.')
    if method in SEARCHES:
        if reference is not None:
            raise InputError(f'method="{method}" chooses its own references; leave reference out.')
        return searched_bound(models, table, rounds, method)
    if method == "localized":
        return localized_bound(models, table, rounds, reference)

    result, tolerance = change_of_measure(models, table, rounds, Deadline(), reference, tolerance)
    if not result.converged:
        raise AccuracyError(
            f"The bound {result.lower:.17g} holds, but is not within {tolerance:.3g} of the most "
            "that this reference could prove. Widen tolerance.",
            result,
        )
    return result


def _best(models: ModelClass, table: FiniteClass, rounds: int) -> RegretLowerBound:
    found = [searched_bound(models, table, rounds, method) for method in fitting(table)]
    if not found or "kl" in table.distributions.divergence_names:
        found.insert(0, change_of_measure(models, table, rounds, Deadline())[0])
    return max(found, key=lambda bound: bound.lower)


def change_of_measure(
    models: ModelClass,
    table: FiniteClass,
    rounds: int,
    deadline: Deadline,
    reference: Reference = None,
    tolerance: float | None = None,
) -> tuple[RegretLowerBound, float]:
    """Return the bound from one reference, closed or not, and the tolerance that it aimed at."""
    notes: tuple[str, ...] = ()
    if reference is None:
        reference, tried = best_reference(table, rounds, deadline)
        notes = (tried,)
    program = _program(table, rounds, reference)
    found = program.solve(tolerance=tolerance)
    if dropped := program.infinitely_far:
        notes += (
            f"KL(reference || model) is infinite for {dropped:,} of the models: they drop out.",
        )
    result = RegretLowerBound(
        value=found.lower,
        lower=found.lower,
        upper=math.inf,
        ceiling=found.ceiling,
        converged=found.ceiling - found.lower <= found.tolerance,
        notes=notes,
        rounds=rounds,
        method="change-of-measure",
        reference=snapshot(reference),
        p=frozen(found.p),
        prior=frozen(found.prior),
        multipliers=frozen(found.multipliers),
        decisions=table.decision_names,
        models=models,
    )
    return result, found.tolerance


def lower_bound_program(
    models: ModelClass, rounds: int, *, reference: Reference
) -> ChangeOfMeasure:
    """Compile the program that :func:`regret_lower_bound` solves, to state it in cvxpy.

    >>> from decopt import FiniteClass
    >>> needles = FiniteClass.bernoulli([[0.52, 0.5], [0.5, 0.52]])
    >>> problem = lower_bound_program(needles, 1000, reference=[0.51, 0.51]).to_cvxpy()
    >>> round(float(problem.solve(solver="CLARABEL")), 2)
    4.26
    """
    reference = reference_of(models, reference)
    return _program(*checked(models, rounds, "lower_bound_program", "kl"), reference)


def _program(table: FiniteClass, rounds: int, reference: Reference) -> ChangeOfMeasure:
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
