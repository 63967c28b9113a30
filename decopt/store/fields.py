"""Reading the keys of a stored object, each with a check of its type and its shape."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_distributions, as_floats, as_indices
from decopt.core.names import listing

UPGRADE = "If a newer release wrote it, upgrade decopt."


class Mismatch(InputError):
    """What the caller gave, or has not given, is at fault, and not the file."""


@dataclass(frozen=True)
class Withheld:
    """Stands for a user's object, which no file can hold, until it is given again by ``name``."""

    name: str
    type: str

    def record(self) -> dict[str, str]:
        """Return what a file holds in the object's place."""
        return {"$": "given", "type": self.type}

    def refusal(self, call: str = "") -> Mismatch:
        """Return the error that asks for the object."""
        return Mismatch(
            f"{self.name} was a {self.type:.40}, which no file can hold. Give it again, as "
            f"{call or f'load(path, {self.name}=...)'}."
        )

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self.refusal()


class Given:
    """The keywords of ``load`` or ``verify``. Each must be taken by something."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values, self.unused = values, set(values)

    def take(self, name: str, otherwise: Any = None) -> Any:
        """Return what was given under a name."""
        self.unused.discard(name)
        return self.values.get(name, otherwise)

    def refuse_unused(self, call: str, thing: Any) -> None:
        """Refuse a keyword that nothing took."""
        if self.unused:
            raise Mismatch(
                f"{call} was given {listing(sorted(self.unused))}, which a {type(thing).__name__} "
                "does not take. Leave it out."
            )


class Fields:
    """A stored object. Each method returns one key's value, or raises an ``InputError``.

    In a shape, ``None`` stands for any size.
    """

    def __init__(self, stored: Any, name: str = "The record", given: Given | None = None) -> None:
        if not isinstance(stored, Mapping):
            raise InputError(f"{name} is {_described(stored)}; give an object.")
        self.stored, self.given = stored, given or Given({})
        self._read, self._parts = set[str](), list[Fields]()

    def has(self, key: str) -> bool:
        """Tell whether an optional key is there and not ``None``."""
        if (value := self.stored.get(key)) is None:
            self._read.add(key)
        return value is not None

    def value(self, key: str, kind: type | tuple[type, ...] = object) -> Any:
        """Return a value of this type, or of one of these. A boolean is no ``int`` here."""
        self._read.add(key)
        value, kinds = self.stored.get(key), kind if isinstance(kind, tuple) else (kind,)
        is_flag = type(value) is bool and bool not in kinds and object not in kinds
        if is_flag or key not in self.stored or not isinstance(value, kinds):
            raise InputError(self._refusal(key, kinds[0]))
        return value

    def _refusal(self, key: str, kind: type) -> str:
        return f"{key} is {_described(self.stored.get(key))}; give a {kind.__name__}."

    def function(self, key: str) -> Any:
        """Return a user's function as it was given again, or else a ``Withheld`` in its place."""
        part = self.part(key)
        part.choice("$", ["given"])
        return self.given.take(key, Withheld(key, part.value("type", str)))

    def part(self, key: str) -> "Fields":
        """Return an inner object."""
        self._parts.append(Fields(self.value(key, dict), key, self.given))
        return self._parts[-1]

    def parts(self, key: str) -> list["Fields"]:
        """Return a list of inner objects."""
        parts = [Fields(item, key, self.given) for item in self.list_of(key, dict)]
        self._parts += parts
        return parts

    def flag(self, key: str) -> bool:
        """Return a boolean."""
        return bool(self.value(key, (bool, np.bool_)))

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """Return one of these names."""
        try:
            return as_choice(self.value(key, str), key, choices)
        except InputError as error:
            raise InputError(f"{error} {UPGRADE}") from None

    def count(self, key: str, *, low: int = 1, high: int = 2**53) -> int:
        """Return a whole number."""
        return as_count(self.value(key, (int, float, np.integer)), key, low=low, high=high)

    def number(self, key: str, *, infinite: bool = False) -> float:
        """Return a float. If it may be ``infinite``, that is spelled "inf" or "-inf"."""
        if infinite and self.stored.get(key) in ("inf", "-inf"):
            return float(self.value(key, str))
        if not abs(value := self.value(key, (float, int))) <= sys.float_info.max:
            raise InputError(f"{key} is not a finite float; give one.")
        return float(value)

    def list_of(self, key: str, kind: type) -> list[Any]:
        """Return a list of one type, such as names."""
        items: list[Any] = self.value(key, list)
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
        given = self.value(key, (list, np.ndarray))
        level, sizes = [given], [str(size or "any size") for size in shape]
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
        if unread := [key for key in self.stored if key not in self._read]:
            raise InputError(f"The key {listing(unread)} is unknown. {UPGRADE}")
        for part in self._parts:
            part.refuse_unread()


def _described(value: Any) -> str:
    return "missing" if value is None else f"a {type(value).__name__}"
