"""An agent's random numbers, the ids of its choices, and its memory of those that came back.

An id is a hexadecimal number. Choices are numbered in blocks of 1,024, and a block is named after
the random draw of its first choice. So agents that draw apart never share an id, and a seeded agent
repeats its ids with its draws.
"""

import os
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from decopt.core.arrays import Seed
from decopt.core.errors import InputError
from decopt.core.inputs import as_decision_rng
from decopt.online.choice import Choice
from decopt.online.state import State, generator_of

_BLOCK = 1024
_FULL = 2**_BLOCK - 1
#: The most blocks that are remembered, which take under 3 MB.
MAX_BLOCKS = 8192


class Draws:
    """A generator and the next id. Without a seed, each copy and each fork has its own of both."""

    def __init__(self, rng: Seed) -> None:
        self.seeded = rng is not None
        self.generator = as_decision_rng(rng)
        self._next = 0
        if not self.seeded:
            _UNSEEDED.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return (Draws, (self.generator,), vars(self)) if self.seeded else (Draws, (None,))

    def next(self, played: int) -> tuple[float, str]:
        """Return a uniform number, and the id of the choice that it decides."""
        draw, number = self.generator.random(), self._next
        if not number % _BLOCK:  # The leading 1 gives all ids one length.
            number = (2**54 + (int(draw * 2**53) + played) % 2**53) * _BLOCK
        self._next = number + 1
        return draw, hex(number)[2:]

    def leave_block(self) -> None:
        """Number the next choice in a new block, as a copy may have used the rest of this one."""
        self._next = 0

    def state(self) -> dict[str, Any]:
        """Return what a seeded agent resumes from. Without a seed there is nothing to resume."""
        if not self.seeded:
            return {"rng": None, "next_id": "0"}
        return {"rng": self.generator.bit_generator.state, "next_id": f"{self._next:x}"}

    def restore(self, state: State) -> None:
        """Take back what :meth:`state` returned."""
        if state.value("rng") is not None:
            self.generator = generator_of(state.value("rng", dict), self.generator)
            self.seeded, self._next = True, abs(int(state.value("next_id", str), 16))
            _UNSEEDED.discard(self)


_UNSEEDED: "WeakSet[Draws]" = WeakSet()


def _reseed() -> None:
    for draws in _UNSEEDED:
        draws.generator, draws._next = np.random.default_rng(), 0


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_reseed)


class Returned:
    """The choices whose outcomes have come: one bit each, in the latest ``MAX_BLOCKS`` blocks."""

    def __init__(self) -> None:
        #: A full block is -1, which has every bit set and takes no room.
        self._blocks: dict[int, int] = {}

    def check(self, choice: Choice) -> int | None:
        """Refuse a choice that has come back before. Return its id as a number, for ``add``."""
        if choice.id is None:
            return None
        number = int(choice.id, 16)
        if self._blocks.get(number // _BLOCK, 0) >> number % _BLOCK & 1:
            raise InputError(
                f"The outcome of choice {choice.id} (round {choice.round:,}) was already given. "
                "Give each choice once. Copies of a seeded agent repeat each other's choices, so "
                "give each worker its own seed, or none."
            )
        return number

    def check_all(self, choices: Sequence[Choice]) -> list[int | None]:
        """Check a batch, which must not hold a choice twice either."""
        numbers, batch = [*map(self.check, choices)], Returned()
        for choice in choices if len(set(numbers)) < len(numbers) else ():
            batch.add(batch.check(choice))
        return numbers

    def add(self, number: int | None) -> None:
        """Note that a checked choice has come back."""
        if number is not None:
            blocks, block = self._blocks, number // _BLOCK
            marks = blocks.get(block, 0) | 1 << number % _BLOCK
            blocks[block] = -1 if marks == _FULL else marks
            if len(blocks) > MAX_BLOCKS:
                del blocks[next(iter(blocks))]

    def merge(self, other: "Returned") -> None:
        """Note the choices that have come back to another agent."""
        for block, marks in other._blocks.items():
            self._blocks[block] = self._blocks.get(block, 0) | marks
        self._blocks = dict([*self._blocks.items()][-MAX_BLOCKS:])

    def state(self) -> list[str]:
        """Return each block's name and bits in hexadecimal, oldest first."""
        return [f"{block:x} {marks:x}" for block, marks in self._blocks.items()]

    def restore(self, blocks: list[str]) -> None:
        """Take back what :meth:`state` returned."""
        self._blocks = {int(name, 16): int(marks, 16) for name, marks in map(str.split, blocks)}
