"""What one way to bound a risk is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats
from decopt.core.deadline import Deadline
from decopt.core.display import Rows, at_most
from decopt.core.experiment import PLAIN, Terms, no_skipping, permitted
from decopt.core.program import End
from decopt.core.results import Record
from decopt.online.agents.base import Agent
from decopt.risk.bounds import Proof, lower_bound_type
from decopt.risk.outline import Outline, outline
from decopt.risk.region import StatedRegion
from decopt.risk.rivals import Rivals
from decopt.risk.setting import finite_outcomes, rounded_losses
from decopt.risk.subfamily import Subfamily, subfamily

#: The random runs, and the cohorts of each stretch, on which a user's rules are tried for a stop.
_PROBES, _PROBED_COHORTS = 256, 200
#: An upper end below this is only the allowance for underflow.
_UNDERFLOW = 1e-180


@dataclass(eq=False)
class Question:
    """An experiment, with the best ends that the methods have found so far."""

    models: ModelClass
    rounds: int
    terms: Terms = PLAIN
    #: For a Bayes risk, the weight of each member.
    prior: Floats | None = None
    #: The scale of the Gaussian noise of a class that has none, if that was given.
    sigma: float | None = None
    #: The clock of the whole search, and how near the ends must come for it to stop.
    deadline: Deadline = field(default_factory=Deadline)
    ratio: float = 1.0
    tolerance: float = 0.0
    #: The chance that a simulated end may be false, if one is allowed.
    delta: float | None = None
    rng: "np.random.Generator" = field(default_factory=np.random.default_rng)
    #: Whether ``models`` has only some of the class's decisions, each member's best among them.
    is_cut: bool = False
    #: A risk such that it is enough to know on which side of it the answer lies.
    target: float | None = None
    #: The witness of the first is a ``RiskLowerBound``, and of the second a ``Guarantee``.
    low: End = field(default=End(0.0), init=False)
    high: End = field(default=End(np.inf), init=False)
    #: The proved upper ends on which a simulated agent may fall back.
    proofs: list["Guarantee"] = field(default_factory=list, init=False)

    @cached_property
    def members(self) -> Subfamily:
        """A finite class itself, or else some hard members, which can take seconds to find."""
        if self.models.is_finite:
            return Subfamily(self.models.finite(), "", None)
        found = subfamily(
            self.models, self.rounds, self.sigma, self.terms.loss, self.deadline.share(0.35)
        )
        return found or Subfamily(finite_table(self.models, "A bound on risk"), "", None)

    @property
    def table(self) -> FiniteClass:
        """Those members by the decisions. Only a finite class's table gives upper ends."""
        return self.members.table

    @cached_property
    def losses(self) -> tuple[Floats, Floats]:
        """The table's (models, choices) losses, rounded down and rounded up."""
        return rounded_losses(self.table, self.terms.loss)

    @cached_property
    def outline(self) -> Outline:
        """What is known of the whole class, finite or not."""
        return outline(self.models, self.sigma)

    def overall(self, risks: Floats) -> float:
        """Return the worst of the members' risks, or their average over the prior."""
        return float(np.max(risks) if self.prior is None else self.prior @ risks)

    @cached_property
    def rivals(self) -> Rivals:
        """Which members are hard to serve together."""
        return Rivals(self.table, self.rounds, self.deadline.share(0.1), self.terms, self.prior)

    @cached_property
    def chances(self) -> Floats | None:
        """The table's (models, decisions, outcomes) chances, if the outcomes are listed."""
        return finite_outcomes(self.table)

    @cached_property
    def may_stop(self) -> bool:
        """Whether the rules were seen to allow nothing. A method that knows better sets this."""
        allowed, cohort = self.terms.allowed, self.terms.cohort
        if allowed is None or allowed is no_skipping:
            return False
        rng, shown = np.random.default_rng(0), self.table.distributions.observed_means()
        means = shown[:, :, 0] if shown.shape[2] == 1 else shown @ np.arange(shown.shape[2])
        pulls, runs = np.zeros((_PROBES, means.shape[1]), np.int64), np.arange(_PROBES)
        # Each run's outcomes keep to one mean at each decision, from far below the class to above.
        means = means[rng.integers(len(means), size=_PROBES)]
        if self.chances is None:
            far = rng.standard_cauchy(means.shape) * (1 + np.abs(means).max())
        else:
            far = rng.integers(2, size=means.shape) * (self.chances.shape[2] - 1.0)
        means = np.where(rng.random(means.shape) < 0.5, means, far)
        habits, last = rng.random(means.shape) ** 4, (self.rounds - 1) // cohort
        # The first cohorts are taken one by one, and the rest in strides that reach the last.
        strides = np.geomspace(min(_PROBED_COHORTS, last + 1), last + 1, _PROBED_COHORTS).round()
        starts = np.union1d(np.arange(min(_PROBED_COHORTS, last + 1)), strides.astype(np.int64) - 1)
        for step in np.diff(starts, append=last) * cohort:
            marks = permitted(allowed, pulls, np.round(pulls * means))
            if not marks.any(axis=1).all():
                return True
            pulls[runs, (marks * (habits * rng.random(means.shape) + 1e-9)).argmax(axis=1)] += step
        return False

    @property
    def closed(self) -> bool:
        """Whether there is no more to find out."""
        is_settled = self.target is not None and not self.low.value <= self.target < self.high.value
        return is_settled or self.is_narrow

    @property
    def is_narrow(self) -> bool:
        """Whether the ends are within the tolerance."""
        return self.high.value <= self.ratio * self.low.value + self.tolerance + _UNDERFLOW

    def offer(self, end: End) -> None:
        """Keep an end if it is the best of its side."""
        if isinstance(end.witness, Guarantee) and end.witness.method in ("elimination", "index"):
            self.proofs.append(end.witness)
        if not isinstance(end.witness, Guarantee):
            if self.low.witness is None or end.value > self.low.value:
                self.low = end
        # A simulated bound below a proved lower one is false, as happens with chance delta at most.
        elif self.high.witness is None or (
            end.value < self.high.value and (end.delta is None or end.value >= self.low.value)
        ):
            self.high = end

    def proved(
        self,
        method: str,
        proof: Proof | None,
        *,
        terms: Terms | None = None,
        members: Subfamily | None = None,
    ) -> End:
        """Make a lower end of a proof, which is 0 if there is none.

        By default the proof is on ``table``, and holds for designs that obey no rules.
        """
        terms, members = terms or Terms(self.terms.loss), members or self.members
        count, decisions = members.table.means.shape
        prior, p, upper = np.full(count, 1 / count), np.full(decisions, 1 / decisions), np.inf
        if self.models.is_finite and not (terms.loss.is_final or terms.has_rules):
            blind = self.rivals.blind
            prior, p, upper = blind.prior, blind.p, self.rivals.blind_regret()
        if proof is not None:
            prior = np.bincount(proof.certificate.members, proof.weights, count).astype(float)
        lower = 0.0 if proof is None else proof.lower
        bound = lower_bound_type(terms)(
            value=lower,
            lower=lower,
            upper=upper,
            converged=upper <= lower * (1 + 1e-6),
            notes=(members.note,) if members.note else (),
            rounds=self.rounds,
            terms=terms,
            bayes=self.prior is not None,
            method=method,
            reference=None,
            p=p,
            prior=prior if self.prior is None else self.prior,
            certificate=None if proof is None else proof.certificate,
            decisions=members.table.decision_names,
            models=self.models if self.models.is_finite else members.table,
            parameters=members.parameters,
            region=StatedRegion.bare(self.models),
        )
        return End(lower, bound)


class Method(ABC):
    """One way to bound a risk. To add one, derive from this and list it in ``methods.py``."""

    name: ClassVar[str]
    #: The end that it gives, and what a result says that a lower end was proved by.
    side: ClassVar[Literal["lower", "upper", "both"]]
    words: ClassVar[str] = ""
    #: Its share of the time, beside the other methods'. What it leaves goes to those that follow.
    share: ClassVar[float] = 1.0
    #: Which losses it takes: the regret, and those of a final choice.
    takes_regret: ClassVar[bool] = True
    takes_final: ClassVar[bool] = False
    #: Whether it takes ``cohort`` and ``allowed`` into account. A lower end may ignore them.
    obeys_rules: ClassVar[bool] = False
    #: Whether its lower end is for a given prior. Every upper end holds for any prior.
    takes_prior: ClassVar[bool] = False
    #: Whether its upper end covers an infinite class, and not only the question's table.
    takes_infinite: ClassVar[bool] = False
    #: Whether its lower end holds for the decisions that a cut class leaves out.
    takes_cut: ClassVar[bool] = False
    #: Whether it is quick enough to run even when the time is up.
    is_formula: ClassVar[bool] = False

    def declines(self, question: Question) -> str | None:
        """Say why the method does not take a question, or return ``None`` if it does."""
        terms, is_upper = question.terms, self.side != "lower"
        if not (self.takes_final if terms.loss.is_final else self.takes_regret):
            return f"does not bound the {terms.loss.words}"
        if question.prior is not None and self.side != "upper" and not self.takes_prior:
            return "chooses its own prior"
        if question.is_cut and self.side != "upper" and not self.takes_cut:
            return "needs a list of all the decisions"
        if is_upper and not (self.takes_infinite or question.models.is_finite):
            return "needs finitely many models"
        if terms.has_rules and not self.obeys_rules:
            if is_upper:
                return "does not keep to cohort or allowed"
            # Rounds after a stop cost nothing, so rules that stop a run can lower its regret.
            if not terms.loss.is_final and question.may_stop:
                return "does not hold where the rules can stop a run"
        return self.refusal(question)

    def refusal(self, question: Question) -> str | None:
        """Give any reason to decline that the declarations above do not."""
        return None

    def time(self, question: Question, later: list["Method"]) -> float:
        """Return its part of the time that is left, given the methods that are still to come."""
        return self.share / (
            self.share + sum(it.share for it in later if not it.declines(question))
        )

    def advice(self, question: Question) -> str | None:
        """Say what change would let the method narrow a wide bracket, if any would."""
        return None

    @abstractmethod
    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        """Yield ends, each of them valid, until the time or the ideas run out."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Guarantee(Record):
    """``kind(models, rounds=rounds, **options)`` has a risk of at most ``upper`` on every model.

    ``method`` names the proof, and ``words`` describes the agent. ``delta`` is the chance
    that a simulated bound is false, and ``None`` for a proved one. ``proof`` holds whatever
    else its check needs. ``risks`` bounds the agent's
    risk on each member of any other table, where that can be computed.
    """

    upper: float
    method: str
    words: str
    kind: type[Agent] = field(metadata={"json": False})
    options: dict[str, Any] = field(metadata={"json": False})
    delta: float | None = None
    assumptions: tuple[str, ...] = ()
    risks: Callable[[FiniteClass], Floats] | None = field(default=None, metadata={"json": False})
    proof: dict[str, Any] = field(default_factory=dict, metadata={"json": False})

    @property
    def end(self) -> End:
        """The upper end that this shows."""
        return End(self.upper, self, self.delta)

    def _title(self) -> str:
        return f"At most {at_most(self.upper)}, for {self.words}"

    def _rows(self) -> Rows:
        return []
