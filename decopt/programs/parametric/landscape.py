"""What the program needs of a parametric class, at one reference and divergence."""

from typing import NamedTuple, Protocol

import numpy as np

from decopt.arrays import Floats, Ints
from decopt.programs.finite.game import GameProgram
from decopt.solvers.parametric.forms import Form


class Rows(NamedTuple):
    """Some members, one to a row."""

    #: (members, parameters)
    points: Floats
    #: (members, decisions)
    rewards: Floats
    #: (members, decisions, parts), smooth in the parameters. Their squares sum to the divergence.
    roots: Floats

    @property
    def divergences(self) -> Floats:
        return np.asarray(np.einsum("mak,mak->ma", self.roots, self.roots))

    def payoffs(self, p: Floats, gamma: float) -> Floats:
        """Return ``reward(b) - p.rewards - gamma p.divergences`` for each member and ``b``."""
        leads = self.rewards - self.rewards[:, p.argmax(), None]
        return np.asarray(leads - ((leads + gamma * self.divergences) @ p)[:, None])

    def take(self, places: Ints) -> "Rows":
        return Rows(*(part[places] for part in self))

    def joined(self, other: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(self, other, strict=True)))


class Enclosure(NamedTuple):
    """On some boxes, a played decision's divergence is at least ``offset + weight sum roots^2``."""

    #: (decisions,)
    rewards: Form
    #: (played,)
    offsets: Form
    #: (played, boxes)
    weights: Floats
    #: (played, parts)
    roots: Form


class Landscape(Protocol):
    """The rewards and divergences as functions on the box from ``low`` to ``high``."""

    low: Floats
    high: Floats
    #: The seconds that a solve may take.
    time_limit: float
    #: A bound on every gap that needs no enclosure. It may be infinite.
    widest_gap: float

    @property
    def fault(self) -> str | None:
        """Why ``enclose`` may not be called, if it may not."""

    @property
    def sample(self) -> Rows:
        """Members spread over the box, with the reference if it is one."""

    def rows(self, points: Floats) -> Rows:
        """Evaluate the members at some points."""

    def enclose(self, lows: Floats, highs: Floats, played: Ints) -> Enclosure:
        """Enclose the members in each of some boxes."""

    def game(self, points: Floats, gamma: float) -> GameProgram:
        """Return the game of these members alone, padded for rounding."""
