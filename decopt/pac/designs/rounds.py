"""The design of one round, from the current estimate of the rewards."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints
from decopt.core.display import Rows, exactly
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number, as_vector, as_weights, refuse_where
from decopt.pac.designs import results
from decopt.pac.designs.results import DesignProgram, DesignResult
from decopt.pac.designs.search import Budget
from decopt.pac.problem import ContextualBandit, check_problem
from decopt.pac.programs.program import MIN_SCALE, Optimism

_ACCURACY = 1e-5
_MOST_SAMPLES = 10**18


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RoundResult(DesignResult):
    """One round's design. The value is how much a rival could still seem to beat the baseline by.

    Attributes
    ----------
    samples, delta
        What was asked.
    gammas
        Each policy's gamma in the dual ``h(weights, gammas)``; 0 for the baseline.
    """

    samples: int
    delta: float
    gammas: Floats

    def _title(self) -> str:
        delta = exactly(self.delta)
        return f"Design for {self.samples:,} samples at delta {delta}: {self.value:.6g}"

    def _details(self) -> Rows:
        return [
            ("baseline", self.baseline_name),
            *results.result_rows(self, "noise of variance 1", "these estimated rewards"),
        ]


def round_design(
    problem: ContextualBandit,
    *,
    baseline: Any,
    samples: int,
    delta: float,
    tolerance: float | None = None,
    time_limit: float = 10.0,
) -> RoundResult:
    """Compute ``min_p max_pi -gap_pi + sqrt(V_pi(p) log(1 / delta) / samples)``.

    Gaps and variances are taken from the baseline, which is left out of the maximum. A negative
    value says that the round is expected to confirm the baseline as the best policy.

    Parameters
    ----------
    problem
        Its rewards are the current estimate.
    baseline
        A policy's name or position, or its action in each context.
    samples, delta
        The size of the round, and the chance of error allowed.
    tolerance
        The widest bracket to accept. ``None`` is 1e-5 of the value or, where the value nearly
        cancels, 1e-7 of the least gap.
    time_limit
        Seconds to spend with an oracle. After that the bracket is returned open, with a warning.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], [[0.6, 0.5]], [[0], [1]])
    >>> round(round_design(arms, baseline=0, samples=100, delta=math.exp(-1)).value, 6)
    0.1
    """
    actions, objective = _checked(problem, baseline, samples, delta)
    budget = Budget(seconds=as_number(time_limit, "time_limit", strict=True))
    solved = results.solve_within(problem, actions, objective, _ACCURACY, tolerance, budget)
    # At the optimum a weighted rival's deviation is its gap plus the value.
    deviations = np.maximum(solved.rivals.gaps + solved.design.lower, MIN_SCALE)
    result = RoundResult(
        **results.result_fields(problem, actions, solved, budget),
        samples=int(samples),
        delta=float(delta),
        gammas=solved.spread(objective.rate / (2 * deviations)),
    )
    results.check_closed(result, solved.design.tolerance)
    return result


class RoundProgram(DesignProgram):
    """One round's program over a table of policies, with its dual."""

    objective: Optimism

    def dual(self, weights: ArrayLike, gammas: ArrayLike) -> float:
        """Evaluate ``h(lambda, gamma)``, whose max over lambda of min over gamma is the value.

        ``h = sum_pi lambda_pi (-gap_pi + L / (4 gamma_pi n)) + E_c (sum_a sqrt(m(c, a)))^2``, with
        ``m = sum_pi lambda_pi gamma_pi t_pi`` and ``L = log(1 / delta)``. Both arguments have an
        entry for each policy.

        The poster of Li and others prints ``h`` without the 4 and with one gamma for all policies,
        and its ``t`` subtracts ``2 * 1{pi(c) = baseline(c)}`` at every action. The forms here are
        those under which the primal and the dual agree.
        """
        if self.problem.features is not None:
            raise InputError(
                "h has a closed form only without features. Use to_cvxpy() or score()."
            )
        names = self.problem.policy_names
        prior = as_weights(weights, "weights", "policy", names)
        prices = as_vector(gammas, "gammas", "policy", names)
        axes, same = [("policy", names)], ~np.isin(np.arange(len(names)), self.rows)
        refuse_where(same & (prior > 0), prior, "weights", "the baseline takes no weight.", axes)
        remedy = "a policy with weight needs a positive gamma."
        refuse_where((prior > 0) & (prices <= 0), prices, "gammas", remedy, axes)
        prior, prices = prior[self.rows], np.where(prior > 0, prices, 1.0)[self.rows]
        variance = self.rivals.contrasts.least_total(prior * prices, np.empty(0))
        return float(prior @ (self.objective.rate / (4 * prices) - self.rivals.gaps) + variance)


def round_program(
    problem: ContextualBandit, *, baseline: Any, samples: int, delta: float
) -> RoundProgram:
    """Compile the program that :func:`round_design` solves: ``score``, ``dual`` and ``to_cvxpy``.

    The policies must be listed.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], [[0.6, 0.5]], [[0], [1]])
    >>> program = round_program(arms, baseline=0, samples=100, delta=math.exp(-1))
    >>> round(program.dual([0, 1], [0, 0.025]), 9), round(program.score([[0.5, 0.5]]), 9)
    (0.1, 0.1)
    """
    return RoundProgram(problem, *_checked(problem, baseline, samples, delta))


def _checked(problem: Any, baseline: Any, samples: Any, delta: Any) -> tuple[Ints, Optimism]:
    actions = check_problem(problem).actions_of(baseline, "baseline")
    level = -math.log(as_number(delta, "delta", high=1, strict=True))
    return actions, Optimism(level / as_count(samples, "samples", high=_MOST_SAMPLES))
