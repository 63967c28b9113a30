"""What the results of ``complexity`` and ``round_design`` share, and the program behind both."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints, frozen
from decopt.core.display import Rows, assumes, heaviest
from decopt.core.errors import InputError
from decopt.core.inputs import as_distributions, as_tolerance
from decopt.core.names import Names, Positions, along
from decopt.core.results import Result, report_open
from decopt.pac.designs import search
from decopt.pac.designs.search import Budget, PolicyDesign, rivals_of
from decopt.pac.problem import ContextualBandit
from decopt.pac.programs.program import Objective, worst_score

_CONTEXTS_SHOWN = 6
#: The accuracy of a first solve that shows the value's size, and the finest of a second.
_ROUGH, _FINEST = 0.01, 1e-12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DesignResult(Result):
    """A way to assign actions, with the policies that make it hard.

    Attributes
    ----------
    p
        (contexts, actions): the chance of each action in each context. It achieves ``upper``.
    weights
        The dual distribution over ``policies``, which achieves ``lower``.
    policies, policy_names, gaps
        The problem's table, or the few policies that an oracle found; their names; and how much
        less than the baseline each is worth.
    baseline, baseline_name
        The actions and the name of the policy that the others are compared with.
    oracle_calls
        How many times the oracle was called; 0 for a table.
    problem, context_names, action_names
        What was solved.
    """

    p: Floats
    weights: Floats
    policies: Ints = field(metadata={"json": False})
    policy_names: Names
    gaps: Floats
    baseline: Ints
    baseline_name: str
    context_names: Names
    action_names: Names
    oracle_calls: int
    problem: ContextualBandit = field(metadata={"json": False})

    def to_frame(self) -> Any:
        """Return ``p`` as a pandas frame, with contexts in rows and actions in columns."""
        return design_frame(self.p, self.context_names, self.action_names)


def result_rows(result: DesignResult, *assumed: str) -> Rows:
    """Print a result's design, the policies that make it hard, and what it assumes."""
    rows = design_rows(result.p, result.problem)
    if result.weights.any():
        rows.append(("hard policies", heaviest(result.policy_names, result.weights)))
    rows += [("oracle calls", f"{result.oracle_calls:,}")] * (result.oracle_calls > 0)
    return [*rows, *assumes([*assumed, *assumptions(result.problem)])]


def assumptions(problem: ContextualBandit, *, as_they_come: bool = False) -> list[str]:
    """List what any claim about a problem takes on trust."""
    equal = np.ptp(problem.context_probabilities) == 0
    chances = "all equally likely" if equal else "with the probabilities given"
    chances = "as frequent as they have been" if as_they_come else chances
    return [
        *[f"independent contexts, {chances}"] * (problem.shape[0] > 1),
        *["mean rewards linear in the features"] * (problem.features is not None),
        *["an exact oracle"] * (problem.oracle is not None),
        *(problem.context_table.limits if problem.context_table else ()),
    ]


def design_frame(p: Floats, context_names: Names, action_names: Names) -> Any:
    """Label a design."""
    import pandas as pd

    return pd.DataFrame(p, index=list(context_names), columns=list(action_names), copy=True)


def design_rows(p: Floats, problem: ContextualBandit) -> Rows:
    """Print a design in its likeliest contexts."""
    likeliest = np.argsort(-problem.context_probabilities, kind="stable")[:_CONTEXTS_SHOWN]
    rows = [
        (f"in context {problem.context_names[at]}", heaviest(problem.action_names, p[at]))
        for at in sorted(likeliest.tolist())
    ]
    return rows + [(f"in {len(p) - len(rows):,} more", "see p")] * (len(p) > len(rows))


def solve_within(
    problem: ContextualBandit,
    baseline: Ints,
    objective: Objective,
    accuracy: float,
    tolerance: float | None,
    budget: Budget,
) -> PolicyDesign:
    """Solve to an absolute ``tolerance`` or, if that is ``None``, to a relative ``accuracy``."""
    tolerance = as_tolerance(tolerance)
    solved = search.solve(problem, baseline, objective, _ROUGH if tolerance else accuracy, budget)
    if solved is None:
        raise _no_rival(problem.name_of(baseline))
    if tolerance is None:
        return solved
    if solved.design.closed and solved.design.upper - solved.design.lower > tolerance:
        accuracy = max(_ROUGH * tolerance / solved.design.tolerance / 2, _FINEST)
        finer = search.solve(problem, baseline, objective, accuracy, budget) or solved
        solved = min(solved, finer, key=lambda one: one.design.upper - one.design.lower)
    return solved._replace(design=solved.design.but(tolerance=tolerance))


def result_fields(
    problem: ContextualBandit, baseline: Ints, solved: PolicyDesign, budget: Budget
) -> dict[str, Any]:
    """Fill the fields of a :class:`DesignResult`."""
    listed = problem.policies is not None
    names = problem.policy_names if listed else tuple(map(problem.name_of, solved.policies))
    return {
        "value": solved.design.upper,
        "lower": solved.design.lower,
        "upper": solved.design.upper,
        "converged": solved.design.closed,
        "searched": not listed,
        "p": solved.design.p,
        "weights": solved.spread(solved.design.prior),
        "policies": frozen(Positions.of(np.array(solved.policies))),
        "policy_names": names,
        "gaps": solved.spread(solved.rivals.gaps),
        "baseline": frozen(Positions.of(np.array(baseline))),
        "baseline_name": problem.name_of(baseline),
        "context_names": problem.context_names,
        "action_names": problem.action_names,
        "oracle_calls": budget.calls,
        "problem": problem,
    }


def check_closed(result: DesignResult, tolerance: float) -> None:
    """Report a bracket that did not close."""
    if not result.converged:
        longer = "" if result.problem.oracle is None else ", or a longer time_limit"
        report_open(result, tolerance, f"Give a wider tolerance{longer}.")


def _no_rival(baseline_name: str) -> InputError:
    """Make the error for a class in which there is nothing to tell apart."""
    return InputError(
        f'No policy differs from "{baseline_name}" in a context that can arrive, so there is '
        "nothing to learn. Give at least two different policies."
    )


class DesignProgram:
    """``min_p max_policy score(variance, gap)`` over a table, to inspect or to state in cvxpy."""

    def __init__(self, problem: ContextualBandit, baseline: Ints, objective: Objective) -> None:
        if problem.policies is None:
            raise InputError(
                "A program has a constraint for each policy, and an oracle lists none. Give "
                "policies as a table, such as the .policies of a result."
            )
        rows, rivals = rivals_of(problem, problem.policies, baseline)
        if rivals is None:
            raise _no_rival(problem.name_of(baseline))
        self.problem, self.objective, self.rows = problem, objective, rows
        self.rivals = rivals

    def score(self, p: ArrayLike) -> float:
        """Return the objective at a (contexts, actions) design, which may be infinite."""
        p = along(p, "index", self.problem.context_names, "p", "context")
        p = along(p, "columns", self.problem.action_names, "p", "action")
        design = as_distributions(p, "p", ("contexts", "actions"))
        if design.shape != self.problem.shape:
            raise InputError(f"p has shape {design.shape}; give {self.problem.shape}.")
        return worst_score(self.objective, self.rivals, design)

    def to_cvxpy(self) -> Any:
        """State the primal as a second-order cone program, with a variable named ``p``."""
        return self.objective.to_cvxpy(self.rivals)
