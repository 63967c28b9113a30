"""The result of ``audit``."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats
from decopt.core.display import Rows, at_least, at_most, confidence, counted, exactly
from decopt.core.errors import InputError
from decopt.core.experiment import Terms
from decopt.core.names import Names
from decopt.core.results import Result
from decopt.risk.region import StatedRegion
from decopt.risk.results import RiskBracket

#: The most members, and the most decisions of each, that are printed.
_MOST_PRINTED = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Audit(Result):
    """A bracket on the worst risk of one design. ``value`` is ``upper``.

    Attributes
    ----------
    rounds, models, terms, sigma
        The experiment. After ``load`` without a box's functions, ``models`` is only ``members``.
    members, region
        The members that were examined, and what a file says of an infinite class.
    exact, states, runs, delta
        Whether the design was followed through all its ``states``. If not, it was run ``runs``
        times, and the two ends hold together with probability ``1 - delta``.
    covered
        Whether the whole class was examined. If not, ``upper`` is only what the worst decision
        costs, which may be infinite.
    hard_model, estimate
        The worst member that was found, as ``simulate`` takes a truth, and its risk. That is no
        bound if it was simulated, and no upper bound unless the class is finite.
    member_names, parameters
        The rows of the tables: a finite class's members, or else those that were examined.
    risks, risk_errors : (members,)
        Each member's risk and its standard error. A member that got no run has NaN.
    pulls : (members, decisions)
        The expected rounds of each of ``decisions``, among the first ``depth``. That is
        ``rounds``, unless a tabled design has settled its final choice sooner.
    choices : (members, choices + 1)
        The chance of each of ``choice_names``, and last of no choice.
    """

    rounds: int
    models: ModelClass = field(metadata={"json": False})
    terms: Terms = field(metadata={"json": False})
    sigma: float | None = field(metadata={"json": False})
    members: ModelClass = field(metadata={"json": False})
    region: StatedRegion | None = field(metadata={"json": False})
    #: For ``verify``: the ``design`` as a table and, on a box, the hard ``point`` and a ``cover``.
    witness: dict[str, Any] = field(metadata={"json": False})
    depth: int
    exact: bool
    states: int
    runs: int
    delta: float | None
    covered: bool
    hard_model: Any = field(metadata={"json": False})
    #: The row of ``hard_model``.
    hardest: int
    estimate: float
    member_names: Names
    parameters: Floats | None
    risks: Floats
    risk_errors: Floats
    decisions: Names
    pulls: Floats
    choice_names: Names
    choices: Floats
    #: Computes ``minimax``.
    best: Callable[[], RiskBracket] = field(metadata={"json": False})

    @cached_property
    def minimax(self) -> RiskBracket:
        """The bracket for the best design. Its first use may take as long as ``time_limit``."""
        return self.best()

    def to_frame(self) -> Any:
        """Return a row for each member: any parameters, its risk, its choices and its pulls."""
        import pandas as pd

        names = (
            self.region.parameter_names if self.region and self.region.bounds is not None else ()
        )
        labels = [*names, "risk", *["standard_error"] * (not self.exact)]
        labels += [*(f"chooses {name}" for name in self.choice_names), "no choice"]
        labels += [f"pulls of {name}" for name in self.decisions]
        parts: list[Any] = [self.parameters] if names else []
        parts += [self.risks, *[self.risk_errors] * (not self.exact), self.choices, self.pulls]
        index = pd.Index(list(self.member_names), name="model")
        return pd.DataFrame(np.column_stack(parts), index, labels)

    def statement(self) -> str:
        """State the claim, as for a paper."""
        region, best = self.region, self.best_known()
        where = f"the {counted(len(self.risks), 'model')}"
        if region:
            where = f"the {region.label}"
        if region and region.bounds is not None:
            ends = zip(region.parameter_names, region.bounds, strict=True)
            where = "the models with " + ", ".join(
                f"{name} in [{exactly(low)}, {exactly(high)}]" for name, (low, high) in ends
            )
        parts = [
            f"In {self._experiment()}, the design's largest expected {self.terms.loss.words} over "
            f"{where} is {_between(self)}, {self._how()}.".replace("expected chance", "chance"),
            f'The worst model found is "{self.member_names[self.hardest]}".',
            *([] if best is None else [f"That of the best design is {_between(best)}."]),
        ]
        return " ".join([*parts, *self._caveats()])

    def best_known(self) -> RiskBracket | None:
        """Return ``minimax``, if the class has one.

        :meta private:
        """
        try:
            return self.minimax
        except InputError:  # Not every class that can be simulated has such a bracket.
            return None

    def _experiment(self) -> str:
        return f"{counted(self.rounds, 'round')}{self.terms.rules}"

    def _how(self) -> str:
        if self.exact:
            return f"by an exact pass over {counted(self.states, 'state')}"
        return f"by {counted(self.runs, 'simulated run')}"

    def _caveats(self) -> list[str]:
        caveats = []
        if not self.covered:
            caveats.append(
                f"Only {counted(len(self.risks), 'member')} of the class were examined, so the "
                "upper end is the most that any design could lose."
            )
        if self.depth < self.rounds:
            caveats.append(
                f"The design's choice is settled after {counted(self.depth, 'round')}, and the "
                "pulls count only those."
            )
        played = self.pulls.sum(axis=1)
        if not self.terms.loss.is_final and (short := played < self.rounds * (1 - 1e-6)).any():
            caveats.append(
                f"The design can stop early, after {played[short].min():.3g} rounds on average "
                "under one model. Later rounds cost nothing, so it may have less regret than the "
                "minimax design, which stops only where the rules do."
            )
        return caveats

    def _title(self) -> str:
        return f"Worst {self.terms.loss.words} in {self._experiment()}: {_between(self)}"

    def _rows(self) -> Rows:
        hard = f"{self.member_names[self.hardest]}, {'at' if self.exact else 'about'}"
        rows = [("found", self._how()), ("hard model", f"{hard} {self.estimate:.4g}")]
        if (best := self.best_known()) is not None:
            times = self.lower / best.upper if best.upper > 0 else 0.0
            worse = f"; this one is at least {at_least(times, 3)} times that" * (times >= 1.01)
            rows.append(("best design", _between(best) + worse))
        worst = np.sort(np.argsort(-self.risks, kind="stable")[:_MOST_PRINTED])
        for at in worst.tolist() if self.region is None else [self.hardest]:
            parts = [f"{self.risks[at]:<9.4g}"]
            if len(self.choice_names) <= _MOST_PRINTED and np.isfinite(self.choices[at]).all():
                *chances, none = (f"{chance:.2f}" for chance in self.choices[at])
                parts.append(f"chooses {' '.join(chances)}, none {none} ")
            if len(self.decisions) <= _MOST_PRINTED and np.isfinite(self.pulls[at]).all():
                width = len(str(self.rounds)) + 2
                parts.append("pulls " + " ".join(f"{n:{width}.1f}" for n in self.pulls[at]))
            label = f"under {self.member_names[at]}" if self.region is None else "there"
            rows.append((label, " ".join(parts)))
        return [*rows, *(("note", note) for note in (*self._caveats(), *self._notes()))]


def _between(result: Audit | RiskBracket) -> str:
    sure = f", with confidence {confidence(result.delta)}" if result.delta else ""
    return f"between {at_least(result.lower, 4)} and {at_most(result.upper, 4)}{sure}"
