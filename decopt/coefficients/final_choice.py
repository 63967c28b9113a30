"""The PAC DEC, in which one distribution explores for nothing and another makes a final choice."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats, Ints, Mask
from decopt.core.display import Rows, exactly, heaviest
from decopt.core.errors import InputError
from decopt.core.experiment import Loss, as_loss
from decopt.core.frames import PLAY, PRIOR, FrameLayout, Tabular
from decopt.core.names import Names
from decopt.core.program import Solution
from decopt.core.references import ReferenceLike
from decopt.core.results import Result, setting
from decopt.numerics.backends import to_distribution
from decopt.numerics.games import engine
from decopt.numerics.games.payoff import Payoff
from decopt.numerics.games.program import GameProgram


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PacDecResult(Result, Tabular):
    """The PAC DEC at one gamma.

    Attributes
    ----------
    p, q
        The final choice among ``choices``, and the exploration of ``decisions``. Together they
        achieve ``upper``.
    prior
        The adversary's distribution over the members, which achieves ``lower``.
    choices, decisions
        The names that ``p`` and ``q`` weigh. They differ only under a table of your own losses.
    gamma, loss, divergence, reference, models
        What was solved. When the worst member was asked for, ``reference`` is its name.
    responses
        For the worst member, ``p`` and then ``q`` in one row for each member as the reference.
    """

    p: Floats
    q: Floats
    prior: Floats
    choices: Names
    decisions: Names
    gamma: float
    loss: Loss = field(metadata={"json": False})
    divergence: str
    reference: ReferenceLike
    models: FiniteClass = field(metadata={"json": False})
    responses: Floats | None = field(default=None, metadata={"json": False})

    _tables = (PLAY._replace(columns=("q",)), FrameLayout("choice", "choices", ("p",)), PRIOR)

    def _title(self) -> str:
        return f"PAC DEC at gamma {exactly(self.gamma)}: {self.value:.6g}"

    def _details(self) -> Rows:
        rows = setting(self.models.model_names, self.reference, self.divergence)
        if self.responses is not None:
            rows[-1] = ("reference", f"{rows[-1][1]}, the worst member")
        return [
            ("loss", self.loss.words if self.loss.table is None else "your table"),
            *rows,
            ("explore", heaviest(self.decisions, self.q)),
            ("choose", heaviest(self.choices, self.p)),
            ("hard models", heaviest(self.models.model_names, self.prior)),
        ]


def tie_slack(table: FiniteClass) -> float:
    """Return by how much rounding may part two computed means that are equal."""
    return 4 * table.distributions.mean_error


def losses_of(table: FiniteClass, loss: Loss) -> Floats:
    """Return the (models, choices) losses. A gap that rounding could explain is no error."""
    if loss.kind != "error":
        return loss.of(table.gaps)
    limits = loss.threshold(table.gaps.max(axis=1, keepdims=True)) + tie_slack(table)
    return np.asarray(table.gaps > limits, dtype=float)


class FinalChoice(ModelClass):
    """A table whose program is the PAC DEC. Its solutions hold ``p`` and then ``q`` as one."""

    def __init__(self, table: FiniteClass, losses: Any, epsilon: Any) -> None:
        self.table, self.model_names = table, table.model_names
        names = table.model_names, table.decision_names
        self.loss = as_loss("simple" if losses is None else losses, epsilon, *names)
        if not self.loss.is_final:
            raise InputError(
                'losses is "regret", which is no loss of a final choice. Give "simple", "error" or '
                "a table, or leave out kind for the offset DEC."
            )
        error = 2 * table.distributions.mean_error if self.loss.kind == "simple" else 0.0
        self._losses = losses_of(table, self.loss)
        game = GameProgram.from_payoff(self._losses).payoff
        self._choosing = game._replace(gap_error=error, rounding=0.0)

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        # With q = p, the payoff is that of the offset DEC.
        return self.table.member_bounds(gamma, divergence) if self.loss.kind == "simple" else None

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Any:
        game = self.table.program(gamma, reference, divergence).payoff
        table = game.table
        if not table.size:
            table = np.square(game.means - game.center[:, None])
            table += game.spread[:, None] if game.spread.size else 0.0
        exploring = game._replace(
            means=np.zeros(table.shape),
            best=np.zeros(len(game.best)),
            table=table,
            spread=game.spread[:0],
            gap_error=0.0,
        )
        return _TwoPlays(self._choosing, exploring)

    def result(self, solution: Solution, responses: Floats | None, **asked: Any) -> PacDecResult:
        """Part ``p`` from ``q``. A response with no ``q`` came from ``member_bounds``."""
        count, decisions = self._losses.shape[1], self.table.decision_names
        if responses is not None and (bounded := ~responses[:, count:].any(axis=1)).any():
            responses = responses.copy()
            responses[bounded, count:] = responses[bounded, :count]
        return PacDecResult(
            value=solution.upper,
            lower=solution.lower,
            upper=solution.upper,
            converged=solution.closed,
            p=solution.p[:count],
            q=solution.p[count:],
            prior=solution.prior,
            choices=self.loss.choices or decisions,
            decisions=decisions,
            loss=self.loss,
            models=self.table,
            responses=responses,
            **asked,
        )


class _TwoPlays:
    """``min_{p,q} max(L p + G q)``, where ``L`` holds losses and ``G`` is ``-gamma D``.

    It is solved as one game in ``(p, q) / 2``. A second copy of each row charges a price for weight
    that moves from ``p`` to ``q``, and the price is above any that the dual can need.
    """

    def __init__(self, choosing: Payoff, exploring: Payoff) -> None:
        self._parts = choosing, exploring
        losses, gains = -choosing.means.T, exploring.gamma * exploring.table.T
        # The multiplier is twice the prior's least loss, less the value. That least loss is at most
        # the safest choice's worst.
        safest = float(losses.max(axis=0).min()) or choosing.max_gap
        self._price = 3 * safest + 2 * float(gains.max(axis=1).min())
        rows = 2 * np.hstack([losses, -gains])
        signs = np.repeat([-1.0, 1.0], [losses.shape[1], gains.shape[1]])
        self._game = GameProgram.from_payoff(np.vstack([rows, rows + self._price * signs]))

    def solve(
        self, *, solver: str, tolerance: float | None, warm: Any = None, cutoff: float = -math.inf
    ) -> Solution:
        found = self._game.solve(solver=solver, warm=warm, cutoff=cutoff)
        choosing, exploring = self._parts
        p, q = (to_distribution(x, len(x)) for x in np.split(found.p, [len(choosing.means)]))
        prior = found.prior.reshape(2, -1).sum(axis=0)
        loss, gain = engine.row_bounds(choosing, p, 1.0), engine.row_bounds(exploring, q, 1.0)
        upper = float((loss + gain + EPS * (np.abs(loss) + np.abs(gain))).max())
        ends = engine.bracket(choosing, p, prior)[0], engine.bracket(exploring, q, prior)[0]
        lower = sum(ends) - EPS * sum(map(abs, ends))
        errors = exploring._replace(max_gap=self._price, gap_error=choosing.gap_error)
        width = tolerance or 2 * found.tolerance + engine.default_tolerance(errors, lower, upper)
        if upper > cutoff >= found.upper:  # Short of the optimum, the two halves may not balance.
            return self.solve(solver=solver, tolerance=tolerance, warm=found.warm)
        return Solution(lower, upper, np.concatenate([p, q]), prior, width, found.warm)
