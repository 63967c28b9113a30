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

from decopt.arrays import Seed
from decopt.errors import InputError
from decopt.inputs import as_decision_rng
from decopt.online.choice import Choice
from decopt.online.saving import generator_of
from decopt.online.state import State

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
        if not number % _BLOCK:
            number = (int(draw * 2**53) + played) * _BLOCK
        self._next = number + 1
        return draw, f"{number:016x}"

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

    def check(self, choice: Choice) -> None:
        """Refuse a choice that has come back before."""
        if choice.id is not None:
            block, bit = divmod(int(choice.id, 16), _BLOCK)
            if self._blocks.get(block, 0) >> bit & 1:
                raise InputError(
                    f"The outcome of choice {choice.id} (round {choice.round:,}) was already "
                    "given. Give each choice once. Copies of a seeded agent repeat each other's "
                    "choices, so give each worker its own seed, or none."
                )

    def check_all(self, choices: Sequence[Choice]) -> None:
        """Refuse a batch with a choice that has come back before, or that it holds twice."""
        batch = Returned()
        for choice in choices:
            self.check(choice)
            batch.check(choice)
            batch.add(choice)

    def add(self, choice: Choice) -> None:
        """Note that a choice has come back."""
        if choice.id is not None:
            block, bit = divmod(int(choice.id, 16), _BLOCK)
            marks = self._blocks.get(block, 0) | 1 << bit
            self._blocks[block] = -1 if marks == _FULL else marks
            if len(self._blocks) > MAX_BLOCKS:
                del self._blocks[next(iter(self._blocks))]

    def state(self) -> list[str]:
        """Return each block's name and bits in hexadecimal, oldest first."""
        return [f"{block:x} {marks:x}" for block, marks in self._blocks.items()]

    def restore(self, blocks: list[str]) -> None:
        """Take back what :meth:`state` returned."""
        self._blocks = {int(name, 16): int(marks, 16) for name, marks in map(str.split, blocks)}
