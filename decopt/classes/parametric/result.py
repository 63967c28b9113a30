"""The DEC of a parametric class, with its hard parameters by name."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.display import Rows, exactly, interval
from decopt.core.frames import coordinates
from decopt.core.names import Names
from decopt.core.results import DecResult

_SHOWN = 4


def estimated(value: float) -> str:
    """Write what a search found, so that it is not taken for a bound."""
    return f"about {value:.6g} by search, not proved"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ParametricResult(DecResult):
    """The offset DEC of a :class:`ParametricClass` or a :class:`ParametricMDPClass`.

    Attributes
    ----------
    parameters
        The (models, parameters) points that ``prior`` weighs.
    members
        Those models as a ``FiniteClass`` or an ``MDPClass``, whose own DEC is the lower end.
    proved
        Whether the function could be run on intervals, for a proof over the whole box. If not,
        ``upper`` and ``value`` are the crude bound that the noise's range gives, or infinite.
    estimate
        The most that any model which the search met earns against its own ``p``. It is the DEC if
        the search missed nothing, and is no bound.

    Examples
    --------
    >>> from decopt import ParametricClass, dec
    >>> tilt = ParametricClass(lambda theta: theta * [-1, 1], {"tilt": (-1, 1)})
    >>> sorted(dec(tilt, 0.1, reference=tilt.at(0)).hard_models()[0])
    ['tilt=-1', 'tilt=1']
    """

    parameters: Floats
    members: Any = field(metadata={"json": False})
    proved: bool
    estimate: float = field()

    @classmethod
    def owning(cls, fields: dict[str, Any]) -> Self:
        """Complete the fields of a ``DecResult``.

        :meta private:
        """
        points = fields["certificate"]["parameters"]
        members = fields["models"].members(points)
        return super().owning(fields | {"parameters": points, "members": members})

    def hard_models(self) -> tuple[Names, Floats]:
        return self.members.model_names, self.prior

    def _hard_columns(self) -> dict[str, Any]:
        return super()._hard_columns() | coordinates(self.parameters, self.models.parameter_names)

    def _title(self) -> str:
        if self.proved or self.hardest:
            return super()._title()
        return f"DEC at gamma {exactly(self.gamma)}: {estimated(self.estimate)}"

    def _rows(self) -> Rows:
        branched = self.proved and not self.hardest
        proof = [("proof", "by branch and bound over the whole box")] * branched
        bracket = interval(self.lower, self.upper) + ("" if self.converged else ", not closed")
        if branched and not self.converged:
            proof.append(("estimate", estimated(self.estimate)))
        notes = [("note", note) for note in self._notes()]
        return [("bracket", bracket), *proof, *self._details(), *notes]

    def _details(self) -> Rows:
        order = np.argsort(-self.prior, kind="stable").tolist()
        hard = [f"{self.members.model_names[at]} ({self.prior[at]:.3g})" for at in order[:_SHOWN]]
        if len(order) > _SHOWN:
            hard.append(f"and {len(order) - _SHOWN} more ({self.prior[order[_SHOWN:]].sum():.3g})")
        rows = [row for row in super()._details() if row[0] != "hard models"]
        return [*rows, *(("" if at else "hard models", text) for at, text in enumerate(hard))]
