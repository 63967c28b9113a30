"""Runs a user's function of one theta on many at once, which an agent needs at every context."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from decopt.core.names import Names


class Batch(NDArrayOperatorsMixin):
    """Stands for one array, and holds its value at each theta along a last axis.

    Whatever it cannot do raises, and the caller then takes the thetas one at a time.
    """

    def __init__(self, values: Any, names: Names = ()) -> None:
        self.values, self._names = values, names
        self.shape, self.ndim = values.shape[:-1], values.ndim - 1

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Batch"]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key: Any) -> "Batch":
        key = self._names.index(key) if isinstance(key, str) else key
        return Batch(self.values[(*(key if isinstance(key, tuple) else [key]), slice(None))])

    def __bool__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A batch has no one value.")

    __array__ = __bool__

    def sum(self, axis: int | None = None) -> "Batch":
        axes = range(self.ndim) if axis is None else [axis % self.ndim]
        return Batch(self.values.sum(axis=tuple(axes)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        arrays = [*map(_values, inputs)]
        if ufunc is not np.matmul:
            return Batch(ufunc(*arrays))
        left, right = {2: "", 3: "i"}[arrays[0].ndim], {2: "", 3: "k"}[arrays[1].ndim]
        return Batch(np.einsum(f"{left}j...,j{right}...->{left}{right}...", *arrays))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in (np.clip, np.where):
            return Batch(function(*map(_values, args), **options))
        if function is np.stack and len(args) == 1:
            parts = np.broadcast_arrays(*map(_values, args[0]))
            return Batch(np.stack(parts, options.get("axis", 0) % parts[0].ndim))
        known: dict[Any, Any] = {np.sum: Batch.sum, np.dot: np.matmul}
        return known[function](*args, **options)


def _values(operand: Any) -> Any:
    return operand.values if isinstance(operand, Batch) else np.asarray(operand)[..., None]
