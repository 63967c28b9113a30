"""The results of the two regret bounds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.display import DIVERGENCES, Rows, assumes, at_least, at_most, counted, heaviest
from decopt.core.experiment import PLAIN, Terms
from decopt.core.frames import FrameLayout, Tabular, coordinates
from decopt.core.names import Names
from decopt.core.references import ReferenceLike, describe
from decopt.core.results import COLD, Record, Result
from decopt.risk.region import StatedRegion, class_words
from decopt.risk.setting import regret_wording


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificate(Record):
    """What proves a lower bound beside its prior, on the ``members`` at these positions."""

    members: Ints

    def _rows(self) -> Rows:
        return []


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TallyCertificate(Certificate):
    """What settles an exact Bayes risk: the ``rounds`` of the recursion over tallies."""

    rounds: int

    def _title(self) -> str:
        return f"{counted(len(self.members), 'model')}, over {counted(self.rounds, 'round')}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PairCertificate(Certificate):
    """The two ``members`` of a two-point bound."""

    def _title(self) -> str:
        return "2 models"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StagedCertificate(Certificate):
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
        The certificate's lambda. A final choice is one more stage, here and in ``tests``.
    tests : (pairs, decisions, stages)
        Its phi, which lies in [0, 1] for a coupled pair. There is a row for each decision or for
        each choice, whichever are more.
    """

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BayesCertificate(Certificate):
    """What settles a Bayes bound. The recursion on its lattice is the proof.

    Attributes
    ----------
    members
        The positions of the members that take part.
    steps
        The lattice's weights are ``(k / steps)^3``.
    rounds
        The rounds of the recursion. For regret they may be fewer than those of the claim.
    edges : (decisions, edges)
        Where outcomes are not listed, the bins of the finer experiment that stands for them.
    """

    steps: int
    rounds: int
    edges: Floats | None = None

    def _title(self) -> str:
        return f"{counted(len(self.members), 'model')}, on a lattice of {self.steps:,} steps"


class Proof(NamedTuple):
    """A lower bound, with its certificate and the prior on that certificate's members."""

    lower: float
    weights: Floats
    certificate: Certificate


_LOCALIZED = (
    "means lie in [0, 1], and the reference is a member",
    "Theorem 3.2 of Foster, Kakade, Qian and Rakhlin",
)
#: The methods that choose their own members and references.
SEARCHES = ("staged", "bayes", "tally", "two-point")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RiskLowerBound(Result, Tabular):
    """Every algorithm has a risk of at least ``value`` on some model.

    ``value`` is ``lower``. ``upper`` is the regret of playing ``p`` in every round where that was
    computed, and otherwise infinite. :func:`minimax_regret` gives a tight one.

    Attributes
    ----------
    rounds, method, reference, models
        What was solved. A reference that was searched for is a member's name, or a model.
    p, decisions
        The average play that shows ``ceiling``, or else ``upper``, and the names of its entries.
    ceiling
        For a method with one reference, the most that it could prove there. This is no bound on
        regret. ``converged`` says whether ``lower`` has reached it.
    prior
        The weight of each member in the certificate that proves ``lower``.
    multipliers
        For change of measure, the certificate's lambda for each member.
    gamma, kept
        For the localized bound, the best gamma, and the members within its radius.
    certificate
        For the staged and the Bayes bound, the rest of what proves ``lower``.
    terms
        The ``loss``, ``cohort`` and ``allowed`` that the bound is for.
    bayes
        Whether ``prior`` was given, so that the bound is on its average.
    parameters, region
        For some members of an infinite class, their (models, coordinates) parameters, and that
        class's ``label`` with any box's ``parameter_names`` and ``bounds``.
    assumptions
        What the bound rests on, in words.
    """

    rounds: int
    method: str
    reference: ReferenceLike
    p: Floats
    prior: Floats
    decisions: Names
    models: ModelClass = field(metadata={"json": False})
    terms: Terms = field(default=PLAIN, metadata={"json": False})
    bayes: bool = False
    parameters: Floats | None = None
    region: StatedRegion | None = field(default=None, metadata={"json": False})
    ceiling: float | None = None
    multipliers: Floats | None = None
    gamma: float | None = None
    kept: Mask | None = None
    certificate: Certificate | None = field(default=None, metadata={"json": False})
    assumptions: tuple[str, ...] = field(init=False)

    _tables = (FrameLayout("model", None, lambda bound: bound.hard_columns()),)

    def __post_init__(self) -> None:
        super().__post_init__()
        assumptions = regret_wording(self.models).assumptions
        object.__setattr__(
            self, "assumptions", assumptions + _LOCALIZED * (self.method == "localized")
        )

    def hard_models(self) -> tuple[Names, Floats]:
        """List the members that carry the proof.

        Returns
        -------
        names, weights
            Their names and their shares, the largest first.
        """
        order, weights = self._hard()
        return tuple(self.models.model_names[int(member)] for member in order), weights

    def _hard(self) -> tuple[Ints, Floats]:
        # A member as the reference takes nearly all the prior, at a multiplier near 0.
        pull = self.prior if self.multipliers is None else self.prior * self.multipliers
        order = np.argsort(-pull, kind="stable")[: np.count_nonzero(pull)]
        return order, pull[order] / (pull.sum() or 1.0)

    def hard_columns(self) -> dict[str, Any]:
        """Return the columns of the frame of hard models.

        :meta private:
        """
        names, weights = self.hard_models()
        points = None if self.parameters is None else self.parameters[self._hard()[0]]
        columns = coordinates(points, self.region and self.region.parameter_names)
        return {"model": names, "weight": weights, **columns}

    def hard_words(self, most: int = 6) -> str:
        """List the hard models in a sentence, if the bound rests on a choice of them.

        :meta private:
        """
        if self.bayes or not self.lower > 0:
            return ""
        order, weights = self._hard()
        shown = zip(order[:most].tolist(), weights, strict=False)
        parts = [f"{self._member_words(at)} with weight {weight:.3g}" for at, weight in shown]
        rest = f"; and {len(order) - most:,} more" * (len(order) > most)
        return f"The hard models are {'; '.join(parts)}{rest}."

    def _member_words(self, at: int) -> str:
        """Give a member by its name or parameters or, if it has neither, by its means."""
        table = finite_table(self.models, "A statement")
        if self.parameters is not None and not (self.region and self.region.parameter_names):
            return f"parameters {_listed(self.parameters[at])}"
        if (name := table.model_names[at]) != str(at):
            return name
        seen = None if table.sees_rewards else table.distributions.observed_means()[at]
        means = table.means[at] if seen is None or seen.shape[1] > 1 else seen[:, 0]
        return f"means {_listed(means)}"

    def statement(self) -> str:
        """State the claim, its assumptions, the class and its hard models, as for a paper."""
        wording = regret_wording(self.models)
        claim = wording.claim(self.rounds, at_least(self.value), self.terms, bayes=self.bayes)
        about = f"{class_words(self.models, self.region)} {self.hard_words()}".rstrip()
        return f"{claim} This assumes that {'; '.join(self.assumptions)}. {about}"

    def _title(self) -> str:
        who = "any algorithm" + regret_wording(self.models).restriction
        what = f"{self.terms.loss.words} in {counted(self.rounds, 'round')}{self.terms.rules}"
        return f"{what[0].upper()}{what[1:]}: at least {at_least(self.value)}, for {who}"

    def _rows(self) -> Rows:
        notes = (*self.notes, COLD) if self.cold else self.notes
        return [*self._details(), *(("note", note) for note in notes)]

    def _details(self) -> Rows:
        names = self.models.model_names
        rows = [("method", self.method)]
        if self.reference is not None:
            rows.append(("reference", describe(self.reference, names)))
        elif self.certificate is not None:
            rows.append(("certificate", repr(self.certificate)))
        if self.gamma is not None and self.kept is not None:
            kept = f"{self.kept.sum():,} of {counted(len(names), 'model')}"
            rows.append(("gamma", f"{self.gamma:.6g}, whose radius keeps {kept}"))
        if self.value > 0:
            rows.append(("hard models", heaviest(*self.hard_models())))
        return rows + assumes(self.assumptions)


def _listed(numbers: Floats, most: int = 12) -> str:
    """Write a vector. A long one is given by its commonest entry, if few differ from that."""
    values, counts = np.unique(numbers, return_counts=True)
    others = np.flatnonzero(numbers != (usual := values[counts.argmax()]))
    if len(numbers) > most >= len(others):
        parts = [f"{numbers[at]:.4g} at position {at}" for at in others]
        return f"({', '.join([*parts, f'{usual:.4g} elsewhere' if parts else f'all {usual:.4g}'])})"
    return f"({', '.join(f'{it:.4g}' for it in numbers[:most])}{', ...' * (len(numbers) > most)})"


class RegretLowerBound(RiskLowerBound):
    """A :class:`RiskLowerBound` on the regret."""


def lower_bound_type(terms: Terms) -> type[RiskLowerBound]:
    """Return the class of a lower bound under these terms."""
    return RiskLowerBound if terms.loss.is_final else RegretLowerBound


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegretUpperBound(Result, Tabular):
    """E2D at ``gamma`` has an expected regret of at most ``value`` on every model.

    ``value`` is ``upper``, which is ``rounds * dec + gamma * estimation_error``. ``lower`` is
    0: :func:`minimax_regret` bounds the regret from both sides.

    Attributes
    ----------
    rounds, models, method
        What was solved.
    floor
        The least that the method could prove at any gamma. This is no bound on regret.
        ``converged`` says whether ``upper`` has come down to it.
    gamma, divergence, estimator
        How to run E2D.
    reference
        The references that ``dec`` covers, in words.
    dec
        An upper bound on the DEC at ``gamma``, for every one of those references.
    estimation_error
        An upper bound on the estimator's expected divergence, summed over all rounds.
    assumptions
        What the bound rests on, in words.
    """

    rounds: int
    floor: float
    gamma: float
    dec: float
    estimation_error: float
    estimator: str
    reference: str
    models: ModelClass = field(metadata={"json": False})
    method: str = "E2D"
    divergence: str = "hellinger"
    assumptions: tuple[str, ...] = (
        "the truth is a member, and each outcome is a fresh draw from it",
        "E2D plays each round's exact minimiser",
    )

    def _title(self) -> str:
        most = at_most(self.value)
        return f"Regret in {counted(self.rounds, 'round')}: at most {most}, for E2D"

    def _rows(self) -> Rows:
        return [
            ("gamma", f"{self.gamma:.6g}"),
            ("divergence", DIVERGENCES[self.divergence]),
            (
                "estimator",
                f"{self.estimator}, with error at most {at_most(self.estimation_error, 4)}",
            ),
            ("DEC", f"at most {at_most(self.dec)}, at {self.reference}"),
            *assumes(self.assumptions),
            *(("note", note) for note in self._notes()),
        ]
