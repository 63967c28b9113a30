"""The array types used throughout, and the unit of rounding."""

import sys
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Seed: TypeAlias = "int | np.random.SeedSequence | np.random.Generator | None"

EPS = sys.float_info.epsilon
#: A weight that is not zero stays above e^this. Subnormal numbers would slow every product.
LEAST_LOG_WEIGHT = -500.0

_Array = TypeVar("_Array", bound=NDArray[Any])
#: Makes a named tuple from a tuple of all its fields, in a third of its constructor's time.
packed = tuple.__new__


def frozen(array: _Array) -> _Array:
    """Make an array that nobody else holds read-only, in place."""
    array.setflags(False)  # type: ignore[call-arg]  # The keyword form takes twice as long.
    return array


class StaysFrozen:
    """Keeps an object's read-only arrays so through a pickle or a copy, which numpy does not."""

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self)
        arrays = (name for name, value in state.items() if isinstance(value, np.ndarray))
        return {**state, "_frozen": [name for name in arrays if not state[name].flags.writeable]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in vars(self).pop("_frozen", ()):
            frozen(state[name])


def sum_error(terms: int) -> float:
    """Bound the relative error of an average over ``terms`` weights that were normalised."""
    return (terms + 2) * EPS
