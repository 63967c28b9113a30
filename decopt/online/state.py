"""How an agent or an estimator gives what it has learned, and takes it back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from decopt.core.errors import InputError

_Array = TypeVar("_Array", bound=NDArray[Any])
_Kind = TypeVar("_Kind", bound="type[Stateful]")


class State:
    """What ``Stateful.state`` gave, read back with checks, as it may come from a damaged file.

    Parameters
    ----------
    fields
        The values by name.
    growing
        Whether decisions were added since, so that an array may have fewer rows than it needs.

    Examples
    --------
    >>> State({"counts": np.array([3.0])}, growing=True).array("counts", like=np.zeros(2))
    array([3., 0.])
    """

    def __init__(self, fields: Mapping[str, Any], growing: bool = False) -> None:
        self.fields, self.growing = fields, growing

    def has(self, name: str) -> bool:
        """Tell whether a value is there and is not ``None``.

        Parameters
        ----------
        name
            The value's key.

        Examples
        --------
        >>> State({"seen": None}).has("seen")
        False
        """
        return self.fields.get(name) is not None

    def value(self, name: str, kind: type | tuple[type, ...] = object) -> Any:
        """Read a value as it was given.

        Parameters
        ----------
        name
            The value's key.
        kind
            The type or types that it must have.

        Examples
        --------
        >>> State({"labels": ["x"]}).value("labels", list)
        ['x']
        """
        if name not in self.fields:
            raise InputError(f"The state has no {name}.")
        if not isinstance(found := self.fields[name], kind):
            raise InputError(f"The state's {name} is {found!r:.40}, which has the wrong type.")
        return found

    def number(self, name: str) -> float:
        """Read a number, which may be infinite.

        Parameters
        ----------
        name
            The value's key.

        Examples
        --------
        >>> State({"total": 2}).number("total")
        2.0
        """
        number = float(self.value(name, (int, float, np.number)))
        if np.isnan(number):
            raise InputError(f"The state's {name} is NaN.")
        return number

    def count(self, name: str) -> int:
        """Read a whole number of at least 0.

        Parameters
        ----------
        name
            The value's key.

        Examples
        --------
        >>> State({"seen": 2}).count("seen")
        2
        """
        if not 0 <= (count := int(self.value(name, (int, np.integer)))) < 2**63:
            raise InputError(f"The state's {name} is {count}, which is no count.")
        return count

    def flag(self, name: str) -> bool:
        """Read a boolean.

        Parameters
        ----------
        name
            The value's key.

        Examples
        --------
        >>> State({"late": True}).flag("late")
        True
        """
        return bool(self.value(name, (bool, np.bool_)))

    def part(self, name: str) -> "State":
        """Read the state of a part.

        Parameters
        ----------
        name
            The value's key.

        Examples
        --------
        >>> State({"inner": {"seen": 2}}).part("inner").count("seen")
        2
        """
        return State(self.value(name, dict), self.growing)

    def array(self, name: str, like: _Array) -> _Array:
        """Read an array into a new, writable one.

        Parameters
        ----------
        name
            The value's key.
        like
            An array of the shape and type that is needed. It fills the rows of added decisions.

        Examples
        --------
        >>> State({"sums": np.ones(2)}).array("sums", like=np.zeros(2))
        array([1., 1.])
        """
        found = self.value(name, np.ndarray)
        shorter = self.growing and found.shape[1:] == like.shape[1:] and len(found) < len(like)
        if found.dtype.kind != like.dtype.kind or not (shorter or found.shape == like.shape):
            raise InputError(
                f"The state's {name} has shape {found.shape} and type {found.dtype}, where "
                f"{like.shape} and {like.dtype} are needed."
            )
        if np.isnan(found).any():
            raise InputError(f"The state's {name} holds NaN.")
        array = like.copy(order="K")
        array[tuple(map(slice, found.shape))] = found
        return array


class Stateful(ABC):
    """An agent or an estimator that can be saved.

    ``type(it)(**it.options())`` builds one that has learned nothing, and
    ``restore(State(it.state()))`` then makes that behave as the first does. If your own estimator
    derives from this class, the agent's file holds its state too.

    Examples
    --------
    >>> from decopt.online import UCB
    >>> agent = UCB(2)
    >>> agent.fit([0, 1], [1.0, 0.0])
    >>> twin = UCB(**agent.options())
    >>> twin.restore(State(agent.state()))
    >>> twin.act().decision
    0
    """

    #: The built-in kinds by name. A file can build these and nothing else.
    KINDS: ClassVar[dict[str, type["Stateful"]]] = {}

    #: Whether ``state`` holds all that learning changes, so that ``restore`` undoes it.
    state_is_whole = True

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Return the constructor's arguments.

        Returns
        -------
        dict
            The arguments by keyword.

        Examples
        --------
        >>> from decopt.online import UCB
        >>> UCB(2, rounds=9).options()["rounds"]
        9
        """

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return what has been learned.

        Returns
        -------
        dict
            Numbers, strings, ``None``, numeric arrays, and lists and dicts of these. The arrays
            need not be copies.

        Examples
        --------
        >>> from decopt.online import UCB
        >>> UCB(2).state()["played"]
        0
        """

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take back what ``state`` returned, in place of all that has been learned.

        Parameters
        ----------
        state
            The state of an object with the same options.

        Examples
        --------
        >>> from decopt.online import UCB
        >>> UCB(2).restore(State(UCB(2).state()))
        """


def stored_as(tag: str) -> Callable[[_Kind], _Kind]:
    """Declare the tag by which files name an agent or an estimator."""

    def declare(kind: _Kind) -> _Kind:
        Stateful.KINDS[tag] = kind
        return kind

    return declare
