"""The witnesses of the staged and the Bayes lower bounds."""

from dataclasses import dataclass
from typing import NamedTuple

from decopt.arrays import Floats, Ints, Mask
from decopt.display import Rows, counted
from decopt.results import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StagedCertificate(Record):
    """What proves a staged bound.

    Its nodes are the ``members``, then the ``blend`` if there is one, then the ``patchworks``.

    Attributes
    ----------
    members
        The positions of the members that take part.
    blend
        A model outside the class, given as a reference is, or ``None``.
    patchworks : (nodes, decisions)
        Each row is a model that follows, at each decision, the member node that it names.
    lengths : (stages,)
        The rounds in each stage.
    pairs : (pairs, 2)
        The source and the target node of each constraint.
    coupled : (pairs,)
        Whether a pair is held by total variation, and not by KL.
    multipliers : (pairs, stages)
        The certificate's lambda.
    tests : (pairs, decisions, stages)
        Its phi, which lies in [0, 1] for a coupled pair.
    """

    members: Ints
    blend: Floats | None
    patchworks: Ints
    lengths: Ints
    pairs: Ints
    coupled: Mask
    multipliers: Floats
    tests: Floats

    def _title(self) -> str:
        sizes = (self.members, "model"), (self.pairs, "pair"), (self.lengths, "stage")
        return ", ".join(counted(len(items), noun) for items, noun in sizes)

    def _rows(self) -> Rows:
        return []


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BayesCertificate(Record):
    """What settles a Bayes bound. The recursion on its lattice is the proof.

    Attributes
    ----------
    members
        The positions of the members that take part.
    steps
        The lattice's weights are ``(k / steps)^3``.
    rounds
        The rounds of the recursion, which may be fewer than those of the claim.
    """

    members: Ints
    steps: int
    rounds: int

    def _title(self) -> str:
        return f"{counted(len(self.members), 'model')}, on a lattice of {self.steps:,} steps"

    def _rows(self) -> Rows:
        return []


class Proof(NamedTuple):
    """A lower bound, with its certificate and the prior on that certificate's members."""

    lower: float
    weights: Floats
    certificate: StagedCertificate | BayesCertificate
