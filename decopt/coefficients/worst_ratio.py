"""The information ratios that bound the DEC."""

import math
from dataclasses import dataclass, field
from typing import Any

from decopt.arrays import EPS, Floats
from decopt.coefficients.offset import dec_program
from decopt.coefficients.tables import divergence_bounds
from decopt.display import Rows, at_most, heaviest
from decopt.errors import InputError
from decopt.inputs import as_choice, as_number
from decopt.models.adapter import divergence_of, finite_table, reference_of
from decopt.models.protocol import ModelClass
from decopt.names import Names
from decopt.programs.finite import ratio
from decopt.programs.finite.two_point import RATIO_TOLERANCE
from decopt.references import Reference, snapshot
from decopt.results import Result, report_open, setting

_KINDS = {"bayes": ratio.bayesian, "frequentist": ratio.frequentist}
#: The most models x decisions, and the most models.
MAX_CELLS, MAX_MODELS = 2_000_000, 100_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WorstRatio(Result):
    """The worst information ratio against a reference. It may be infinite.

    Attributes
    ----------
    p
        Frequentist: the distribution over ``decisions`` that achieves ``upper``. Bayesian: the
        best reply to ``prior``, on two decisions at most.
    prior
        Bayesian: the prior that achieves ``lower``. Frequentist: the weights of the hard models.
    gamma
        Bayesian: a gamma at which ``4 gamma dec`` is at least ``lower``. It is very large if
        the supremum is reached only in the limit.
    kind, divergence, reference
        What was solved.
    decisions, models
        The names that ``p`` weighs, and the class.
    """

    p: Floats
    prior: Floats
    gamma: float | None
    decisions: Names
    kind: str
    divergence: str
    reference: Any
    models: Any = field(metadata={"json": False})

    def dec_upper_bound(self, gamma: float) -> float:
        """Return ``upper / (4 gamma)``, which the DEC at this reference never exceeds.

        Parameters
        ----------
        gamma
            The price of information.

        Returns
        -------
        float
        """
        bound = self.upper / (4 * as_number(gamma, "gamma", strict=True))
        return float(bound * (1 + 2 * EPS) + 4 * self.models.distributions.mean_error)

    def _title(self) -> str:
        return f"Worst information ratio ({self.kind}): {self.value:.6g}"

    def _details(self) -> Rows:
        rows = setting(self.models.model_names, self.reference, self.divergence)
        hard = ("hard models", heaviest(self.models.model_names, self.prior))
        if self.lower == math.inf:
            return [*rows, hard, ("infinite", "Every p costs some model regret and hides it.")]
        bound = f"at most {at_most(self.upper / 4)} / gamma"
        return [*rows, ("play", heaviest(self.decisions, self.p)), hard, ("DEC", bound)]


def worst_information_ratio(
    models: ModelClass,
    *,
    reference: Reference,
    divergence: str | None = None,
    kind: str = "bayes",
) -> WorstRatio:
    """Compute the worst ``(E_p gap_M)^2 / E_p D(M, reference)``, where 0/0 is 0.

    Either kind gives ``dec <= ratio / (4 gamma)`` for every gamma. The bracket closes to 1e-6 of
    the value. A gap or a divergence that rounding cannot tell from 0 counts as 0. In a
    categorical, contextual or MDP class, a ``Mixture`` that all but equals a member can blur the
    divergences by more than that, which raises ``AccuracyError`` with the wider bracket.

    Parameters
    ----------
    models
        A class with finitely many members.
    reference, divergence
        As in :func:`dec`, for one reference.
    kind
        ``"bayes"`` is ``max_prior min_p``, with both expectations taken over the prior too. It
        equals ``sup_gamma 4 gamma dec``. ``"frequentist"`` is ``min_p max_M``, which is at least
        as large and may be infinite.

    Returns
    -------
    WorstRatio
        The bracket and its witnesses. The Bayesian upper end covers every gamma, not a grid.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> result = worst_information_ratio(needles, reference=[0.5, 0.5])
    >>> round(result.value, 5), round(result.dec_upper_bound(5.0), 5)
    (0.5, 0.025)
    """
    reference = reference_of(models, reference)
    table = finite_table(models, "worst_information_ratio")
    divergence = divergence_of(table, divergence)
    solve = _KINDS[as_choice(kind, "kind", tuple(_KINDS))]
    count, decisions = table.means.shape
    if count * decisions > MAX_CELLS or count > MAX_MODELS:
        raise InputError(
            f"The class has {count:,} models x {decisions:,} decisions; the worst information "
            f"ratio takes at most {MAX_CELLS:,} cells and {MAX_MODELS:,} models. Use a smaller "
            "class, or read 4 gamma dec off dec_curve."
        )
    dec_program(table, 1e-3, reference=reference, divergence=divergence)  # Refuses an infinite KL.
    # The frequentist ratio is infinite at the least hidden gap, so rounding must not make one.
    gaps = table.gaps * (table.gaps > 2 * table.distributions.mean_error)
    found = solve(ratio.Tables(gaps, *divergence_bounds(table, reference, divergence)))
    result = WorstRatio(
        value=found.upper,
        lower=found.lower,
        upper=found.upper,
        converged=found.upper <= found.lower * (1 + RATIO_TOLERANCE),
        p=found.p,
        prior=found.prior,
        gamma=found.gamma,
        decisions=table.decision_names,
        kind=kind,
        divergence=divergence,
        reference=snapshot(reference),
        models=table,
    )
    if not result.converged:
        remedy = "Some divergences may be lost in rounding; try a member as the reference."
        report_open(result, RATIO_TOLERANCE * found.lower, remedy)
    return result
