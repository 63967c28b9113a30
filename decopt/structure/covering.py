"""The fractional covering number: how many blind draws it takes to hit a good decision."""

from dataclasses import dataclass

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.coefficients.final_choice import losses_of
from decopt.core.arrays import EPS, Floats
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.experiment import Loss
from decopt.core.frames import PLAY, FrameLayout, Tabular
from decopt.core.inputs import as_number
from decopt.core.names import Names
from decopt.core.results import Result, report_open
from decopt.numerics.games.program import GameProgram


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FractionalCovering(Result, Tabular):
    """The fractional covering number.

    Attributes
    ----------
    p, prior
        The weights on ``decisions`` that achieve ``upper``, and those on ``model_names`` that
        achieve ``lower``.
    epsilon, decisions, model_names
        What was solved.
    """

    p: Floats
    prior: Floats
    epsilon: float
    decisions: Names
    model_names: Names

    _tables = (PLAY, FrameLayout("model", "model_names", ("prior",)))

    def _title(self) -> str:
        return f"Fractional covering number at epsilon {exactly(self.epsilon)}: {self.value:.6g}"

    def _details(self) -> Rows:
        hard = heaviest(self.model_names, self.prior)
        return [("play", heaviest(self.decisions, self.p)), ("hard models", hard)]


def fractional_covering(models: ModelClass, epsilon: float) -> FractionalCovering:
    """Compute ``min_p max_M 1 / p({a : gap_M(a) <= epsilon})``.

    Parameters
    ----------
    models
        A class with finitely many members. Only the means are used.
    epsilon
        The largest gap of a good decision. What is within rounding of it counts as equal.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> round(fractional_covering(FiniteClass([[1, 1, 0], [0, 1, 1], [1, 0, 1]]), 0.5).value, 9)
    1.5
    """
    table, epsilon = finite_table(models, "fractional_covering"), as_number(epsilon, "epsilon")
    # The game's value is minus the least chance of a good decision.
    game = GameProgram.from_payoff(losses_of(table, Loss("error", epsilon)) - 1).solve()
    lower = (1 - 2 * EPS) / -game.lower
    upper = (1 + 2 * EPS) / -game.upper if game.upper < 0 else float("inf")
    result = FractionalCovering(
        value=upper,
        lower=max(lower, 1.0),
        upper=upper,
        converged=game.closed,
        p=game.p,
        prior=game.prior,
        epsilon=epsilon,
        decisions=table.decision_names,
        model_names=table.model_names,
    )
    if not result.converged:
        report_open(result, game.tolerance * lower * lower, "Use a smaller class.")
    return result
