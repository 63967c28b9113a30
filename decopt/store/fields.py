"""Reading the keys of a stored object, each with a check of its type and its shape."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_distributions, as_floats, as_indices
from decopt.core.names import listing

_UPGRADE = "If a newer release wrote it, upgrade decopt."


class Fields:
    """A JSON object. Each method returns one key's value, or raises an ``InputError``.

    In a shape, ``None`` stands for any size.
    """

    def __init__(self, stored: Any, name: str = "The record") -> None:
        if not isinstance(stored, Mapping):
            raise InputError(f"{name} is {_described(stored)}; give an object.")
        self._stored, self._read, self._parts = stored, set[str](), list[Fields]()

    def has(self, key: str) -> bool:
        """Tell whether an optional key is there and not null."""
        if (value := self._stored.get(key)) is None:
            self._read.add(key)
        return value is not None

    def typed(self, key: str, *kinds: type) -> Any:
        """Return a value of one of these types."""
        self._read.add(key)
        if type(value := self._stored.get(key)) not in kinds:
            raise InputError(f"{key} is {_described(value)}; give a {kinds[0].__name__}.")
        return value

    def part(self, key: str) -> "Fields":
        """Return an inner object."""
        self._parts.append(Fields(self.typed(key, dict), key))
        return self._parts[-1]

    def parts(self, key: str) -> list["Fields"]:
        """Return a list of inner objects."""
        parts = [Fields(item, key) for item in self.list_of(key, dict)]
        self._parts += parts
        return parts

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """Return one of these names."""
        try:
            return as_choice(self.typed(key, str), key, choices)
        except InputError as error:
            raise InputError(f"{error} {_UPGRADE}") from None

    def count(self, key: str, *, low: int = 1, high: int = 2**53) -> int:
        """Return a whole number."""
        return as_count(self.typed(key, int, float), key, low=low, high=high)

    def number(self, key: str, *, infinite: bool = False) -> float:
        """Return a float. If it may be ``infinite``, that is spelled "inf" or "-inf"."""
        if infinite and self._stored.get(key) in ("inf", "-inf"):
            return float(self.typed(key, str))
        if not abs(value := self.typed(key, float, int)) <= sys.float_info.max:
            raise InputError(f"{key} is not a finite float; give one.")
        return float(value)

    def list_of(self, key: str, kind: type) -> list[Any]:
        """Return a list of one type, such as names."""
        items: list[Any] = self.typed(key, list)
        if any(type(item) is not kind for item in items):
            raise InputError(
                f"{key} has an entry of the wrong type; give a {kind.__name__} for each."
            )
        return items

    def mask(self, key: str, size: int) -> Mask:
        """Return ``size`` booleans."""
        if len(marks := self.list_of(key, bool)) != size:
            raise InputError(f"{key} has {len(marks)} entries; give {size}.")
        return frozen(np.array(marks))

    def numbers(self, key: str, *shape: int | None) -> Floats:
        """Return nested lists of finite numbers as an array."""
        given, sizes = (
            self.typed(key, list, np.ndarray),
            [str(size or "any size") for size in shape],
        )
        level = [given]
        # numpy alone would take "0.5" and true for numbers.
        for depth in range(len(shape), 0, -1) if isinstance(given, list) else ():
            level = [item for items in level for item in items]
            if not {*map(type, level)} <= ({list} if depth > 1 else {float, int}):
                raise InputError(f"{key} is not {len(shape)}-D, or not all numbers; give it so.")
        array = as_floats(given, key, sizes)
        if any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True)):
            raise InputError(
                f"{key} has shape {array.shape}; give one of shape ({', '.join(sizes)})."
            )
        return array

    def chances(self, key: str, *shape: int | None) -> Floats:
        """Return probabilities that sum to about 1 along the last axis, with no digit changed."""
        array = self.numbers(key, *shape)
        as_distributions(array, key, ["any size"] * len(shape))
        return array

    def positions(self, key: str, below: int, *shape: int | None) -> Ints:
        """Return whole numbers from 0 to ``below - 1``."""
        return as_indices(self.numbers(key, *shape), key, ["any size"] * len(shape), below, "entry")

    def refuse_unread(self) -> None:
        """Refuse a key that nothing has read, as it might change what the others mean."""
        if unread := [key for key in self._stored if key not in self._read]:
            raise InputError(f"The key {listing(unread)} is unknown. {_UPGRADE}")
        for part in self._parts:
            part.refuse_unread()


def _described(value: Any) -> str:
    return "missing" if value is None else f"a {type(value).__name__}"
