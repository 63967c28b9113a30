"""What a named family gives: a class, a reference, and what is known of their DEC."""

from dataclasses import dataclass
from typing import Literal

from decopt.classes.base import ModelClass
from decopt.coefficients.offset import dec
from decopt.core.display import Rows, exactly
from decopt.core.references import ReferenceLike
from decopt.core.results import DecResult, Record, setting


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Family(Record):
    """A model class and a reference whose DEC is known at ``gamma``.

    Attributes
    ----------
    name, models, reference, divergence, gamma
        What the family is called, and the arguments of ``dec``.
    value, relation, formula
        The DEC "equals", is "at most", is "at least" or is "about" ``value``, which is
        ``formula`` at this size and gamma. It comes from theory, never from a solver.

    Examples
    --------
    >>> from decopt import families
    >>> family = families.hard_bandits(5, 100.0)
    >>> family.relation, family.value, round(family.solve().value, 9)
    ('equals', 0.01, 0.01)
    """

    name: str
    models: ModelClass
    reference: ReferenceLike
    divergence: str = "squared"
    gamma: float
    value: float
    relation: Literal["equals", "at most", "at least", "about"] = "equals"
    formula: str

    def solve(self) -> DecResult:
        """Compute the DEC, to set beside ``value``."""
        return dec(self.models, self.gamma, reference=self.reference, divergence=self.divergence)

    def _title(self) -> str:
        return f"{self.name} at gamma {exactly(self.gamma)}"

    def _rows(self) -> Rows:
        known = f"{self.relation} {self.formula} = {self.value:.6g}"
        names = self.models.member_names
        return [("known DEC", known), *setting(names, self.reference, self.divergence)]
