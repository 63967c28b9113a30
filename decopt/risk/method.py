"""What one way to bound a risk is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, at_most
from decopt.core.program import End
from decopt.core.results import Record
from decopt.online.agents.base import Agent
from decopt.risk.bounds import Proof, RegretLowerBound
from decopt.risk.rivals import Rivals
from decopt.risk.setting import finite_outcomes


@dataclass(eq=False)
class Question:
    """A class and its rounds, with the best ends that the methods have found so far."""

    models: ModelClass
    table: FiniteClass
    rounds: int
    #: The clock of the whole search, and how near the ends must come for it to stop.
    deadline: Deadline = field(default_factory=Deadline)
    ratio: float = 1.0
    tolerance: float = 0.0
    #: The chance that a simulated end may be false, if one is allowed.
    delta: float | None = None
    rng: "np.random.Generator" = field(default_factory=np.random.default_rng)
    #: The witness of the first is a ``RegretLowerBound``, and of the second a ``Guarantee``.
    low: End = field(default=End(0.0), init=False)
    high: End = field(default=End(np.inf), init=False)

    @cached_property
    def rivals(self) -> Rivals:
        """Which members are hard to serve together."""
        return Rivals(self.table, self.rounds, self.deadline.share(0.1))

    @cached_property
    def chances(self) -> Floats | None:
        """The (models, decisions, outcomes) chances, if the outcomes are listed."""
        return finite_outcomes(self.table)

    @property
    def closed(self) -> bool:
        """Whether the ends are within the tolerance."""
        enough = self.ratio * self.low.value + self.tolerance
        return self.high.value <= enough or not self.rivals.conflict

    def offer(self, end: End) -> None:
        """Keep an end if it is the best of its side."""
        if not isinstance(end.witness, Guarantee):
            if self.low.witness is None or end.value > self.low.value:
                self.low = end
        # A simulated bound below a proved lower one is false, as happens with chance delta at most.
        elif end.value < self.high.value and (end.delta is None or end.value >= self.low.value):
            self.high = end

    def proved(self, method: str, proof: Proof | None) -> End:
        """Make a lower end of a proof on some members. With none, it is 0."""
        rivals = self.rivals
        lower, prior, upper = 0.0, rivals.blind.prior, rivals.blind_regret()
        if proof is not None:
            lower, prior = proof.lower, np.zeros(len(prior))
            prior[proof.certificate.members] = proof.weights
        bound = RegretLowerBound(
            value=lower,
            lower=lower,
            upper=upper,
            converged=upper <= lower * (1 + 1e-6),
            notes=() if rivals.conflict else ("One decision is best for every model.",),
            rounds=self.rounds,
            method=method,
            reference=None,
            p=rivals.blind.p,
            prior=prior,
            certificate=None if proof is None else proof.certificate,
            decisions=self.table.decision_names,
            models=self.models,
        )
        return End(lower, bound)


class Method(ABC):
    """One way to bound a risk. To add one, derive from this and list it in ``methods.py``."""

    name: ClassVar[str]
    #: The end that it gives, and what a result says that a lower end was proved by.
    side: ClassVar[Literal["lower", "upper"]]
    words: ClassVar[str] = ""
    #: Its share of the time, beside the other methods'. What it leaves goes to those that follow.
    share: ClassVar[float] = 1.0

    def refusal(self, question: Question) -> str | None:
        """Say why the method does not take a question, or return ``None`` if it does."""
        return None

    @abstractmethod
    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        """Yield ends, each of them valid, until the time or the ideas run out."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Guarantee(Record):
    """``kind(models, rounds=rounds, **options)`` has at most ``upper`` regret on every member.

    ``method`` names the proof, and ``words`` describes the agent. ``delta`` is the chance
    that a simulated bound is false, and ``None`` for a proved one.
    """

    upper: float
    method: str
    words: str
    kind: type[Agent] = field(metadata={"json": False})
    options: dict[str, Any] = field(metadata={"json": False})
    delta: float | None = None
    assumptions: tuple[str, ...] = ()

    @property
    def end(self) -> End:
        """The upper end that this shows."""
        return End(self.upper, self, self.delta)

    def _title(self) -> str:
        return f"At most {at_most(self.upper)}, for {self.words}"

    def _rows(self) -> Rows:
        return []
