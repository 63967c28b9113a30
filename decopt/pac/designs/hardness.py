"""The complexity rho of finding the best policy, and the design that achieves it."""

import math
from dataclasses import dataclass

import numpy as np

from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, at_least, exactly
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.pac.designs import results
from decopt.pac.designs.results import DesignProgram, DesignResult
from decopt.pac.designs.search import (
    Budget,
    DesignSearch,
    best_policy,
    cell_gaps,
    rivals_of,
)
from decopt.pac.problem import ContextualBandit, check_problem
from decopt.pac.programs.contrasts import Span, totals
from decopt.pac.programs.program import RivalSet, SampleRatio, worst_score

_ACCURACY = 1e-6
#: With an oracle, the share of the time that goes to scoring uniform sampling.
_UNIFORM_SHARE = 0.1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComplexityResult(DesignResult):
    """rho, with its design. The baseline is the best policy.

    Attributes
    ----------
    epsilon, delta
        What was asked.
    uniform
        The objective under uniform sampling. With an oracle, the largest score found there.
    saving
        ``uniform / upper``: how many times fewer samples the design needs.
    samples
        ``sample_lower_bound(delta)``, in units of the noise's variance.
    """

    epsilon: float
    delta: float
    uniform: float
    saving: float
    samples: float

    def sample_lower_bound(self, delta: float, *, sigma: float = 1.0) -> float:
        """Return ``sigma^2 rho log(1 / (2.4 delta))``.

        Under Gaussian noise of deviation ``sigma``, no method that finds the very best policy
        with probability ``1 - delta`` needs fewer samples on average. At a positive epsilon rho is
        smaller, so this still holds; it does not bound methods that settle for an epsilon-good one.

        Examples
        --------
        >>> rho = complexity(ContextualBandit([1.0], [[0.6, 0.5]], [[0], [1]]), 0.0)
        >>> round(rho.sample_lower_bound(0.05, sigma=0.5))
        212
        """
        sigma = as_number(sigma, "sigma", high=1e50, strict=True)
        return sigma**2 * _samples(self.lower, as_number(delta, "delta", high=1, strict=True))

    def _title(self) -> str:
        return f"PAC complexity rho at epsilon {exactly(self.epsilon)}: {self.value:.6g}"

    def _details(self) -> Rows:
        least = at_least(self.samples)
        if self.samples < 1e15:
            least = f"{math.floor(self.samples):,}"
        return [
            ("best policy", self.baseline_name),
            ("samples", f"at least {least} sigma^2 on average, at delta {exactly(self.delta)}"),
            ("saving", f"about {self.saving:.3g} times fewer samples than uniform sampling"),
            *results.result_rows(
                self, "Gaussian noise of standard deviation sigma", "these mean rewards"
            ),
        ]


def complexity(
    problem: ContextualBandit,
    epsilon: float,
    *,
    delta: float = 0.05,
    tolerance: float | None = None,
    time_limit: float = 10.0,
) -> ComplexityResult:
    """Compute ``rho = min_p max_pi V_pi(p) / max(gap_pi, epsilon)^2``.

    ``V_pi(p)`` is ``|phi_pi - phi_best|^2`` in ``A(p)^-1``: the variance, for one sample with unit
    noise, of the estimated difference between pi and the best policy. With features, the bracket's
    padding for rounding is a first-order estimate.

    Parameters
    ----------
    problem
        The contexts, the mean rewards and the policies.
    epsilon
        The shortfall from the best value that does not matter. At 0 the best must be unique.
    delta
        The chance of error in the lower bound on samples. It does not change rho.
    tolerance
        The widest bracket to accept. ``None`` is 1e-6 of the value.
    time_limit
        Seconds to spend with an oracle. After that the bracket is returned open, with a warning.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], [[0.6, 0.5, 0.5, 0.5, 0.5]], [[0], [1], [2], [3], [4]])
    >>> result = complexity(arms, 0.0)
    >>> round(result.value), result.p.round(3)
    (900, array([[0.333, 0.167, 0.167, 0.167, 0.167]]))
    """
    check_problem(problem)
    delta = as_number(delta, "delta", high=1, strict=True)
    time_limit = as_number(time_limit, "time_limit", strict=True)
    best, budget = best_policy(problem), Budget(seconds=(1 - _UNIFORM_SHARE) * time_limit)
    objective = _objective(problem, best, epsilon, budget)
    solved = results.solve_within(problem, best, objective, _ACCURACY, tolerance, budget)
    equal = problem.uniform
    uniform = worst_score(objective, solved.rivals, equal)
    if problem.oracle is not None:
        extra = Budget(seconds=_UNIFORM_SHARE * time_limit)
        search = DesignSearch(problem, best, objective, equal, extra)
        search.refine(1e-4 * abs(search.found))
        uniform = max(uniform, search.found)
        budget.calls += extra.calls
    result = ComplexityResult(
        **results.result_fields(problem, best, solved, budget),
        notes=_notes(problem, solved.rivals),
        epsilon=objective.floor,
        delta=delta,
        uniform=uniform,
        saving=max(uniform / solved.design.upper, 1.0),
        samples=_samples(solved.design.lower, delta),
    )
    results.check_closed(result, solved.design.tolerance)
    return result


def complexity_program(problem: ContextualBandit, epsilon: float) -> DesignProgram:
    """Compile the program that :func:`complexity` solves, with ``score(p)`` and ``to_cvxpy()``.

    The policies must be listed.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], [[0.6, 0.5]], [[0], [1]])
    >>> program = complexity_program(arms, 0.0)
    >>> round(program.to_cvxpy().solve(solver="CLARABEL")), round(program.score([[0.2, 0.8]]))
    (400, 625)
    """
    best = best_policy(check_problem(problem))
    return DesignProgram(problem, best, _objective(problem, best, epsilon, Budget()))


def _objective(
    problem: ContextualBandit, best: Ints, epsilon: float, budget: Budget
) -> SampleRatio:
    """Check epsilon, which may be 0 only if no other policy is as good as the best."""
    epsilon = as_number(epsilon, "epsilon", high=MAX_MAGNITUDE)
    if epsilon > 0:
        return SampleRatio(floor=epsilon)
    cells, chances = cell_gaps(problem, best), problem.context_probabilities[:, None]
    policies = problem.policies
    if policies is None:
        # A nudge, far above rounding, toward whatever leaves the best policy.
        leaves = (np.arange(problem.shape[1]) != best[:, None]) * chances
        policies = problem.argmax(1e-12 * (np.abs(cells).max() or 1.0) * leaves - cells)[None]
        budget.calls += 1
    gaps, errors = totals(cells, policies)
    # Rewards such as 0.1 + 0.2 and 0.3 tie on paper and differ in their last digits.
    played = np.abs(problem.rewards) * chances * (cells != 0)
    tied = policies[gaps <= errors + totals(played, policies)[1] / 4]
    if len(rows := rivals_of(problem, tied, best)[0]):
        raise InputError(
            f'The policies "{problem.name_of(best)}" and "{problem.name_of(tied[rows[0]])}" are '
            "both optimal, so rho is infinite at epsilon 0. Give a positive epsilon."
        )
    return SampleRatio()


def _samples(rho: float, delta: float) -> float:
    return rho * max(-math.log(2.4 * delta), 0.0)


def _notes(problem: ContextualBandit, rivals: RivalSet) -> tuple[str, ...]:
    notes = []
    if (rivals.gaps <= rivals.errors).any():
        notes.append("Several policies are optimal; rho is measured from the one named.")
    if problem.features is not None and not _is_linear(problem, problem.features):
        notes.append("The rewards are not linear in the features, which rho assumes.")
    return tuple(notes)


def _is_linear(problem: ContextualBandit, features: Floats) -> bool:
    possible = problem.context_probabilities > 0
    rows, rewards = features[possible].reshape(-1, features.shape[2]), problem.rewards[possible]
    basis = Span.of(rows).coordinates(rows)
    residual = rewards.ravel() - basis @ (rewards.ravel() @ basis)
    return bool(np.abs(residual).max() <= 1e-6 * np.abs(rewards).max())
