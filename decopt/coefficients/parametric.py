"""The DEC of a parametric class, with its hard parameters by name."""

from dataclasses import dataclass, field

from decopt.arrays import Floats
from decopt.models.finite.model_class import FiniteClass
from decopt.names import Names
from decopt.results import DecResult


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ParametricResult(DecResult):
    """The offset DEC of a :class:`ParametricClass`.

    Attributes
    ----------
    parameters
        The (models, parameters) points that ``prior`` weighs.
    members
        Those models as a ``FiniteClass``, whose own DEC is the lower end.
    proved
        Whether the upper end holds over the whole box. If not, it is the most that a search found.

    Examples
    --------
    >>> from decopt import ParametricClass, dec
    >>> tilt = ParametricClass(lambda theta: theta * [-1, 1], {"tilt": (-1, 1)})
    >>> sorted(dec(tilt, 0.1, reference=tilt.at(0)).hard_models()[0])
    ['tilt=-1', 'tilt=1']
    """

    parameters: Floats
    members: FiniteClass = field(metadata={"json": False})
    proved: bool

    def hard_models(self) -> tuple[Names, Floats]:
        return self.members.model_names, self.prior

    def _title(self) -> str:
        return super()._title() + ("" if self.proved else ", not proved")
