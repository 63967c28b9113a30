"""A class whose members can be sampled, as it maps a unit cube onto them."""

from abc import abstractmethod
from typing import Any

from decopt.arrays import Floats
from decopt.models.finite.model_class import FiniteClass
from decopt.models.protocol import Declared


class Parameterised(Declared):
    """A uniform point of the cube gives a member drawn from the class's natural prior."""

    @property
    @abstractmethod
    def coordinates(self) -> int:
        """The cube's dimension.

        :meta private:
        """

    @abstractmethod
    def table_at(self, shares: Floats) -> FiniteClass:
        """List the members at some (members, coordinates) points of the cube.

        :meta private:
        """

    def signal(self, decision: int | str, symbol: Any) -> Any:
        """Turn what a decision showed into an outcome of those tables.

        :meta private:
        """
        return symbol
