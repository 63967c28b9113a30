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
from decopt.coefficients import exploration_solver
from decopt.core.arrays import Floats, Ints, Mask, sum_error
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.frames import PLAY, FrameLayout, Tabular
from decopt.core.inputs import as_number, as_tolerance, as_weights, check_size, refuse_where
from decopt.core.names import Names
from decopt.core.program import Bracket, End
from decopt.core.results import Result, report_open
from decopt.noise.tabulated import probability_rows
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket
from decopt.store.fields import Fields

#: The most operations in one of the solver's steps: A (A + K)^2 (M + K), for K distinct cells.
MAX_WORK = 10**10
#: The default tolerance: this share of the value, and this share of the largest gap.
RELATIVE, OF_GAP = 1e-6, 1e-8
#: The solver's ``shrink`` and ``damping``, in the order in which they are tried.
_SETTINGS = ((0.6, 1e-10), (0.4, 1e-9), (0.5, 1e-11), (0.25, 1e-8), (0.5, 1e-13), (0.15, 1e-12))
#: The least weight of a decision.
LEAST_WEIGHT = 1e-200
#: The range of eta times the largest gap.
_LEAST_RATE, _MOST_RATE = 1e-9, 1e6


class ExplorationProgram:
    """The step's program for one class, at any eta and weights.

    Outcomes that every model gives the same chance, of one decision or of two, have the same best
    estimate. They are merged into one cell, so that policies cost little more than their actions.

    Parameters
    ----------
    means, probabilities
        The (models, decisions) mean rewards, and the (models, decisions, outcomes) chances.
    mean_error, probability_error
        The absolute error of the first, and the relative error of the second.
    """

    def __init__(
        self, means: Floats, probabilities: Floats, mean_error: float, probability_error: float
    ) -> None:
        models, decisions, outcomes = probabilities.shape
        columns = np.ascontiguousarray(probabilities.reshape(models, -1).T)
        found = {bytes(8 * models): -1}  # An outcome that cannot occur has no cell.
        cell_of = [found.setdefault(column.tobytes(), len(found) - 1) for column in columns]
        cells = len(found) - 1
        if decisions * (decisions + cells) ** 2 * (models + cells) > MAX_WORK:
            raise InputError(
                f"The class has M = {models:,} models, A = {decisions:,} decisions and K = "
                f"{cells:,} distinct outcomes of them; the limit on A (A + K)^2 (M + K) is "
                f"{MAX_WORK:,}. Use a smaller class."
            )
        self.cell_of: Ints = np.reshape(cell_of, (decisions, outcomes))
        self.chances = np.frombuffer(b"".join(found)).reshape(-1, models)[1:].T.copy()
        counts = np.zeros((decisions, cells + 1))
        np.add.at(counts, (np.arange(decisions)[:, None], self.cell_of), 1.0)
        self.shown = counts[:, :cells].copy()
        self.gaps = np.ascontiguousarray(means.max(axis=1, keepdims=True) - means)
        self.max_gap, self._mean_error = float(self.gaps.max()), mean_error
        terms = models + 2 * decisions + outcomes + cells + 16
        self._rounding = 2 * (sum_error(terms) + probability_error)

    def solve(
        self,
        eta: float,
        weights: Floats,
        relative: float = RELATIVE,
        tolerance: float | None = None,
    ) -> Bracket:
        """Return the best bracket found. ``tolerance``, if given, is an absolute width.

        The upper end's witness is ``p`` with the (decisions, outcomes, decisions) exponents
        ``e(c; a, o) / p(a)``. The lower end's is the (models, decisions) prior on pairs of a model
        and a decision to compete with.
        """
        absolute = OF_GAP * self.max_gap + 16 * self._rounding / eta + 8 * self._mean_error
        if tolerance is not None:
            relative, absolute = 0.0, tolerance
        tables, uppers, lowers = (eta * self.gaps, self.chances, self.shown, weights), [], []
        for settings in _SETTINGS:
            p, prior = exploration_solver.solve(
                *tables, relative / 2, eta * absolute / 2, *settings
            )
            roots = np.sqrt(weights)[:, None] * np.sqrt(prior @ self.chances)
            exponents = np.log(roots / roots.sum(axis=0)) - np.log(weights)[:, None]
            uppers.append((self._upper(eta, weights, p, exponents), p, exponents))
            lowers.append((self._lower(eta, prior, roots), prior))
            upper, p, exponents = min(uppers, key=lambda end: end[0])
            lower, prior = max(lowers, key=lambda end: end[0])
            if upper - lower <= (width := relative * abs(upper) + absolute):
                break
        by_outcome = np.vstack([exponents.T, np.zeros(len(p))])[self.cell_of]
        return Bracket(End(lower, prior.T), End(upper, (p, by_outcome)), width)

    def to_cvxpy(self, eta: float, weights: Floats) -> Any:
        """State the step as a cone program, with a variable named ``p``.

        Scale each estimate so that the new weights ``q'`` need no normalising. The exponential
        term is then ``q(b) / q'(b) - 1``, and ``updated`` is ``q'`` times its cell's weight.
        """
        import cvxpy as cp

        shape = self.shown.shape
        p, value = cp.Variable(shape[0], name="p", nonneg=True), cp.Variable(name="value")
        updated, prices = cp.Variable(shape, name="updated"), cp.Variable(shape, name="prices")
        played = p @ self.shown
        sides = [2 * cp.outer(np.sqrt(weights), played), prices - updated]
        cones = cp.vstack([cp.vec(side, order="C") for side in sides])
        regrets = cp.outer(self.gaps @ p, np.ones(shape[0])) - self.gaps
        constraints = [
            cp.sum(p) == 1,
            cp.sum(updated, axis=0) == played,
            cp.SOC(cp.vec(prices + updated, order="C"), cones),
            regrets + (self.chances @ prices.T - 1) / eta <= value,
        ]
        return cp.Problem(cp.Minimize(value), constraints)

    def _upper(self, eta: float, weights: Floats, p: Floats, exponents: Floats) -> float:
        """Return the worst pair's payoff against ``p`` and an estimator, by cell."""
        totals = (np.exp(exponents) * weights[:, None]).sum(axis=0)
        prices = self.chances @ (np.exp(-exponents) * (totals * (p @ self.shown))).T
        payoffs = (self.gaps @ p)[:, None] - self.gaps + (prices - 1) / eta
        # An exponent is rounded again when it is multiplied by p, and exp magnifies that.
        sizes = 1 + np.abs(exponents).max() / 16
        return float(payoffs.max()) + self._padding(eta, sizes * prices.max())

    def _lower(self, eta: float, prior: Floats, roots: Floats) -> float:
        """Return the least that a (decisions, models) prior earns."""
        regrets = prior.sum(axis=0) @ self.gaps - (prior * self.gaps.T).sum(axis=1).sum()
        learned = self.shown @ np.square(roots.sum(axis=0))
        total = prior.sum(axis=1).sum()
        return float((regrets + (learned - total) / eta).min() / total) - self._padding(eta, 1.0)

    def _padding(self, eta: float, price: float) -> float:
        rounded = self._rounding * (2 * self.max_gap + (1 + price) / eta)
        return float(rounded + 2 * self._mean_error)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExplorationStep(Result, Tabular):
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
    models: MemberTable = field(metadata={"json": False})

    _tables = (
        PLAY._replace(columns=("p", "weights")),
        FrameLayout("model", "model_names", lambda step: {"prior": step.prior.sum(axis=1)}),
    )

    def to_cvxpy(self) -> Any:
        """State what was solved as a cvxpy second-order cone program, with a variable ``p``."""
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
        gap and the rounding error. A bracket that stays open raises ``AccuracyError``.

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
        assert result.models.noise is not None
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
