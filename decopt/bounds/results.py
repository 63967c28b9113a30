"""The results of the two regret bounds."""

from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

from decopt.arrays import Floats, Mask
from decopt.display import DIVERGENCES, Rows, counted, heaviest, rounded
from decopt.names import Names
from decopt.references import describe
from decopt.results import Result

_LOWER_ASSUMPTIONS = {
    "change-of-measure": ("each outcome is a fresh draw from the model at the decision played",),
    "localized": (
        "means lie in [0, 1], and the reference is a member",
        "Theorem 3.2 of Foster, Kakade, Qian and Rakhlin, with its constants as transcribed",
    ),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegretLowerBound(Result):
    """Every algorithm has an expected regret of at least ``value`` on some model.

    ``value`` is ``lower``. ``upper`` is the most that the method could prove at this reference
    (and gamma), and is no upper bound on regret.

    Attributes
    ----------
    rounds, method, reference
        What was solved. A reference that was searched for is a member's name, or a model.
    p
        The average play over ``decisions`` that achieves ``upper``.
    prior
        The weight of each member in the certificate that proves ``lower``.
    multipliers
        For change of measure, the certificate's lambda for each member.
    gamma, active
        For the localized bound, the best gamma, and the members within its radius.
    assumptions
        What the bound rests on, in words.
    """

    rounds: int
    method: str
    reference: Any
    p: Floats
    prior: Floats
    decisions: Names
    models: Any = field(metadata={"json": False})
    multipliers: Floats | None = None
    gamma: float | None = None
    active: Mask | None = None
    assumptions: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "assumptions", _LOWER_ASSUMPTIONS.get(self.method, ()))

    def _title(self) -> str:
        least = rounded(self.value, ROUND_FLOOR)
        return f"Regret in {counted(self.rounds, 'round')}: at least {least}, for any algorithm"

    def _details(self) -> Rows:
        names = self.models.model_names
        rows = [("", "on the best bound that this method gives at this reference")]
        rows += [("method", self.method), ("reference", describe(self.reference, names))]
        if self.gamma is not None and self.active is not None:
            kept = f"{self.active.sum():,} of {counted(len(names), 'model')}"
            rows.append(("gamma", f"{self.gamma:.6g}, whose radius keeps {kept}"))
        # A member as the reference takes nearly all the prior, at a multiplier near 0.
        pull = self.prior if self.multipliers is None else self.prior * self.multipliers
        if self.value > 0 and pull.sum() > 0:
            rows.append(("hard models", heaviest(names, pull / pull.sum())))
        return [*rows, *(("assumes", assumption) for assumption in self.assumptions)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegretUpperBound(Result):
    """E2D at ``gamma`` has an expected regret of at most ``value`` on every model.

    ``value`` is ``upper``, which is ``rounds * dec + gamma * estimation_error``. ``lower`` is
    the least that the method could prove at any gamma, and is no lower bound on regret.

    Attributes
    ----------
    gamma, divergence, estimator
        How to run E2D.
    reference
        The references that ``dec`` covers, in words.
    dec
        An upper bound on the DEC at ``gamma``, for every one of those references.
    estimation_error
        An upper bound on the estimator's expected divergence, summed over all rounds.
    assumptions
        What the bound rests on, in words.
    """

    rounds: int
    gamma: float
    dec: float
    estimation_error: float
    estimator: str
    reference: str
    models: Any = field(metadata={"json": False})
    method: str = "E2D"
    divergence: str = "hellinger"
    assumptions: tuple[str, ...] = (
        "the truth is a member, and each outcome is a fresh draw from it",
        "E2D plays each round's exact minimiser",
    )

    def _title(self) -> str:
        most = rounded(self.value, ROUND_CEILING)
        return f"Regret in {counted(self.rounds, 'round')}: at most {most}, for E2D"

    def _details(self) -> Rows:
        return [
            ("", "on the best bound that this method gives at any gamma"),
            ("gamma", f"{self.gamma:.6g}"),
            ("divergence", DIVERGENCES[self.divergence]),
            ("estimator", f"{self.estimator}, with error at most {self.estimation_error:.4g}"),
            ("DEC", f"at most {rounded(self.dec, ROUND_CEILING)}, at {self.reference}"),
            *(("assumes", assumption) for assumption in self.assumptions),
        ]
