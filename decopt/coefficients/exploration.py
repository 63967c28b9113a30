"""One step of exploration by optimisation, the DEC's counterpart against an adversary."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.checking import exploration
from decopt.checking.proving import Claim
from decopt.classes import forms
from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.convex.hull import ConvexHull
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.finite.table import MemberTable
from decopt.coefficients.exploration_program import ExplorationProgram
from decopt.core.arrays import Floats, Mask
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.inputs import as_number, as_tolerance, as_weights, check_size, refuse_where
from decopt.core.names import Names
from decopt.core.results import Result, report_open
from decopt.noise.tabulated import probability_rows
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

#: The least weight of a decision.
LEAST_WEIGHT = 1e-200
#: The range of eta times the largest gap.
_LEAST_RATE, _MOST_RATE = 1e-9, 1e6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExplorationStep(Result):
    """One step of exploration by optimisation.

    Attributes
    ----------
    p
        The distribution over ``decisions`` to play.
    estimates : (decisions, outcomes, decisions)
        ``estimates[a, o, c]`` is ``e(c; a, o)``. With ``p``, it achieves ``upper``. It is scaled
        so that ``weights * exp(estimates[a, o] / p[a])``, the next weights, sums to 1.
    prior : (models, decisions)
        The adversary's distribution over pairs ``(M, b)``, which achieves ``lower``.
    eta, weights
        What was solved.
    models, model_names, decisions
        The finite class, and the names of its members and decisions.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> step = exploration_by_optimization(FiniteClass.bernoulli([[1, 0], [0, 1]]), 0.1)
    >>> (step.weights * np.exp(step.estimates[0, 1] / step.p[0])).round(3).tolist()
    [0.525, 0.475]
    """

    p: Floats
    estimates: Floats
    prior: Floats
    eta: float
    weights: Floats
    decisions: Names
    model_names: Names
    models: Any = field(metadata={"json": False})

    def to_cvxpy(self) -> Any:
        """State the program that was solved.

        Returns
        -------
        cvxpy.Problem
            A second-order cone program, with a variable named ``p``.
        """
        return exploration_program(self.models).to_cvxpy(self.eta, self.weights)

    def _title(self) -> str:
        return f"Exploration by optimisation at eta {exactly(self.eta)}: {self.value:.6g}"

    def _details(self) -> Rows:
        return [
            ("weights", heaviest(self.decisions, self.weights)),
            ("play", heaviest(self.decisions, self.p)),
            ("hard models", heaviest(self.model_names, self.prior.sum(axis=1))),
        ]


def exploration_by_optimization(
    models: ModelClass,
    eta: float,
    *,
    weights: ArrayLike | None = None,
    tolerance: float | None = None,
) -> ExplorationStep:
    """Choose what to play, and how to estimate every decision's reward, against an adversary.

    With ``q`` the weights, and ``e(c; a, o)`` the estimate for c when a shows the outcome o::

        min_{p,e} max_{M,b}  f_M(b) - p.f_M
            + E_{a~p, o~M(a), c~q} [exp((e(c; a, o) - e(b; a, o)) / p(a)) - 1] / eta

    Parameters
    ----------
    models
        A finite class with finitely many outcomes, its convex hull, which has the same step, or a
        ``PartialMonitoring``.
    eta
        The learning rate. Times the largest gap, it lies from 1e-9 to 1e6.
    weights
        A positive distribution over the decisions, in order or by name. By default it is uniform.
    tolerance
        The widest bracket to accept. By default it is 1e-6 of the value, plus 1e-8 of the largest
        gap and the rounding error.

    Returns
    -------
    ExplorationStep
        The bracket, ``p`` and the estimates. A bracket that stays open raises ``AccuracyError``.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> rewards = FiniteClass.bernoulli([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> round(exploration_by_optimization(rewards, 0.01).value, 5)
    0.0025
    """
    members = members_of(models)
    program, names = exploration_program(members), members.decision_names
    eta = as_eta(eta, program.max_gap)
    weights = np.full(len(names), 1 / len(names)) if weights is None else weights
    weights = as_weights(weights, "weights", "decision", names)
    remedy = f"give each at least {LEAST_WEIGHT:g}, as the step competes with every decision."
    refuse_where(weights < LEAST_WEIGHT, weights, "weights", remedy, [("decision", names)])
    step = program.solve(eta, weights, tolerance=as_tolerance(tolerance))
    p, exponents = step.high.witness
    result = ExplorationStep(
        value=step.upper,
        lower=step.lower,
        upper=step.upper,
        converged=step.closed,
        p=p,
        estimates=exponents * p[:, None, None],
        prior=step.low.witness,
        eta=eta,
        weights=weights,
        decisions=names,
        model_names=members.model_names,
        models=members,
    )
    if not step.closed:
        report_open(result, step.tolerance, "Give a larger tolerance.")
    return result


def members_of(models: ModelClass) -> MemberTable:
    """Return the finitely many models that an adversary picks from, or mixes."""
    if isinstance(models, ConvexHull):
        return models.members
    return finite_table(models, "Exploration by optimisation")


def exploration_program(members: MemberTable, available: Mask | None = None) -> ExplorationProgram:
    """Compile the step, for all decisions or for some."""
    distributions = members.distributions
    if (probabilities := distributions.outcome_probabilities()) is None:
        raise InputError(
            f"Exploration by optimisation needs finitely many outcomes, and this class is "
            f'"{distributions.kind}". Use Bernoulli, binomial or categorical noise.'
        )
    _, decisions, outcomes = probabilities.shape
    check_size((decisions, outcomes, decisions), "The table of estimates")
    kept = slice(None) if available is None else available
    # A contextual class's chances are products, which its rounding covers.
    error = distributions.probability_error + distributions.rounding
    return ExplorationProgram(
        members.means[:, kept], probabilities[:, kept], distributions.mean_error, error
    )


def as_eta(eta: Any, max_gap: float) -> float:
    """Check a learning rate against the scale of the rewards."""
    scale = max_gap or 1.0
    return as_number(eta, "eta", low=_LEAST_RATE / scale, high=_MOST_RATE / scale)


def _write(result: ExplorationStep) -> Claim:
    saved = forms.write_table(result.models, "squared", [])
    if saved.get("noise") == "own" and not saved["tables"]:
        saved["tables"]["probabilities"] = probability_rows(result.models.noise, saved["means"])
    return {
        "class": saved,
        **write_bracket(result),
        "eta": result.eta,
        "weights": result.weights,
        "p": result.p,
        "estimates": result.estimates,
        "prior": result.prior,
    }


def _read(fields: Fields) -> ExplorationStep:
    if not isinstance(models := forms.read_table(fields), FiniteClass):
        raise InputError("class is an MDPClass; this claim needs listed outcomes.")
    count, size = models.means.shape
    return ExplorationStep(
        **read_bracket(fields),
        eta=fields.number("eta"),
        weights=fields.numbers("weights", size),
        p=fields.numbers("p", size),
        estimates=fields.numbers("estimates", size, None, size),
        prior=fields.numbers("prior", count, size),
        decisions=models.decision_names,
        model_names=models.model_names,
        models=models,
    )


ClaimForm(
    RESULTS,
    "exploration-step",
    ExplorationStep,
    _write,
    _read,
    exploration.state,
    exploration.check,
    when=lambda result: isinstance(result.models, FiniteClass),
)
