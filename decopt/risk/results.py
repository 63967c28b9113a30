"""The results of ``minimax_risk`` and ``bayes_risk``."""

import math
from dataclasses import dataclass, field
from typing import Any

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Seed
from decopt.core.display import Rows, assumes, at_least, at_most, confidence, counted, heaviest
from decopt.core.experiment import PLAIN, Terms, no_skipping
from decopt.core.frames import FrameLayout, Tabular
from decopt.core.names import Names
from decopt.core.results import Result
from decopt.online.agents.base import Agent
from decopt.risk.bounds import RiskLowerBound
from decopt.risk.method import Guarantee
from decopt.risk.methods import METHODS
from decopt.risk.region import StatedRegion, class_words
from decopt.risk.setting import regret_wording


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RiskBracket(Result, Tabular):
    """A bracket on the least risk of any design.

    ``value`` is ``upper``, which :meth:`agent` achieves. ``converged`` says whether the two ends
    are within the tolerance; an open bracket is valid too.

    Attributes
    ----------
    rounds, models, terms
        What was solved. ``terms`` has the ``loss``, ``cohort`` and ``allowed``.
    lower_bound
        The lower end as a result of its own, which can always be saved and verified.
    guarantee
        The upper end, with the kind of agent and its options.
    lower_method, upper_method
        The method behind each end.
    delta
        The chance that a simulated upper end is false. It is ``None`` if both ends are proved.
    prior
        The least favourable prior that was found: each member's weight in the lower end's proof.
        For a Bayes risk it is the given one.
    members, parameters
        What ``prior`` weighs: the class or, if that is infinite, some members and their parameters.
    assumptions
        What the bracket rests on, in words.
    """

    rounds: int
    models: ModelClass = field(metadata={"json": False})
    terms: Terms = field(default=PLAIN, metadata={"json": False})
    region: StatedRegion | None = field(default=None, metadata={"json": False})
    lower_bound: RiskLowerBound = field(metadata={"json": False})
    guarantee: Guarantee = field(metadata={"json": False})
    #: For a prior that was sampled, the number of its draws. Then neither end is proved.
    draws: int = 0
    lower_method: str = field(init=False)
    upper_method: str = field(init=False)
    delta: float | None = field(init=False)
    prior: Floats = field(init=False)
    assumptions: tuple[str, ...] = field(init=False)

    _tables = (FrameLayout("model", None, lambda result: result.lower_bound.hard_columns()),)

    def __post_init__(self) -> None:
        super().__post_init__()
        lower, upper = self.lower_bound, self.guarantee
        seen = "each cohort's outcomes" if self.terms.cohort > 1 else "each outcome"
        assumptions = (*lower.assumptions, f"the agent sees {seen} before it acts again")
        if lower.terms.allowed is None and self.terms.allowed not in (None, no_skipping):
            assumptions += ("the rules always allow some decision",) * (
                not self.terms.loss.is_final
            )
        assumptions += upper.assumptions
        vars(self).update(lower_method=lower.method, upper_method=upper.method, delta=upper.delta)
        vars(self).update(prior=lower.prior, assumptions=assumptions)

    @property
    def members(self) -> ModelClass:
        return self.lower_bound.models

    @property
    def parameters(self) -> Floats | None:
        return self.lower_bound.parameters

    def agent(self, *, rng: Seed = None) -> Agent:
        """Build a new agent whose risk is at most ``upper``. It obeys the rules.

        It acts, updates, recommends and saves as every agent of ``decopt.online`` does.
        """
        build: Any = self.guarantee.kind
        rules = {"allowed": self.terms.allowed} if self.terms.allowed is not None else {}
        agent: Agent = build(
            self.models, rounds=self.rounds, rng=rng, **rules, **self.guarantee.options
        )
        return agent

    def hard_models(self) -> tuple[Names, Floats]:
        """Name the members that carry the lower end, with their shares, the largest first."""
        return self.lower_bound.hard_models()

    def statement(self) -> str:
        """State the class, the claim, its hard models and its assumptions, as for a paper."""
        bayes, wording = self.lower_bound.bayes, regret_wording(self.members)
        claim = wording.claim(self.rounds, at_least(self.lower), self.terms, bayes=bayes)
        sure = f"With confidence {confidence(self.delta)} from simulation, t" if self.delta else "T"
        where = "on that average" if bayes else "on every model"
        agent = f"{sure}hat of {self.guarantee.words} is at most {at_most(self.upper)} {where}."
        if self.draws:
            claim = f"With confidence {confidence(self.delta or 0.0)}: {claim}"
        parts = class_words(self.members, self.region), claim, self.lower_bound.hard_words(), agent
        return " ".join([*filter(None, parts), f"This assumes that {'; '.join(self.assumptions)}."])

    def _title(self) -> str:
        what = f"{'Bayes' if self.lower_bound.bayes else 'Minimax'} {self.terms.loss.words}"
        ends = f"between {at_least(self.lower, 4)} and {at_most(self.upper, 4)}"
        sure = f", with confidence {confidence(self.delta)}" if self.delta else ""
        return f"{what} in {counted(self.rounds, 'round')}{self.terms.rules}: {ends}{sure}"

    def _rows(self) -> Rows:
        who = f"any algorithm{regret_wording(self.members).restriction}"
        how = f"simulated, with confidence {confidence(self.delta)}," if self.delta else "proved"
        basis = "sampled" if self.draws else "proved"
        rows = [
            (
                "lower",
                f"{basis} for {who}, by {METHODS[self.lower_method].words}",
            ),
            ("upper", f"{how} for {self.guarantee.words}" if self.upper < math.inf else "none"),
        ]
        if self.lower > 0 and not self.lower_bound.bayes:
            rows.append(("hard models", heaviest(*self.hard_models())))
        return [*rows, *assumes(self.assumptions), *(("note", note) for note in self._notes())]


class MinimaxRisk(RiskBracket):
    """A :class:`RiskBracket` on the least risk that a design can promise on every model."""


class MinimaxRegret(MinimaxRisk):
    """A :class:`MinimaxRisk` whose loss is the regret."""


class BayesRisk(RiskBracket):
    """A :class:`RiskBracket` on the least risk of any design, on average over a prior."""


def result_type(terms: Terms, bayes: bool) -> type[RiskBracket]:
    """Return the class of a bracket."""
    return BayesRisk if bayes else MinimaxRisk if terms.loss.is_final else MinimaxRegret
