"""The result of ``minimax_regret``."""

from dataclasses import dataclass, field
from typing import Any

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Seed
from decopt.core.display import Rows, assumes, at_least, at_most, confidence, counted, heaviest
from decopt.core.names import Names
from decopt.core.results import Result
from decopt.online.agents.base import Agent
from decopt.risk.bounds import RegretLowerBound
from decopt.risk.method import Guarantee
from decopt.risk.methods import METHODS
from decopt.risk.setting import regret_wording


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MinimaxRegret(Result):
    """A bracket on the least expected regret that an algorithm can promise on every model.

    ``value`` is ``upper``, which :meth:`agent` achieves. ``converged`` says whether the two ends
    are within the tolerance; an open bracket is valid too.

    Attributes
    ----------
    rounds, models
        What was solved.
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
    assumptions
        What the bracket rests on, in words.
    """

    rounds: int
    models: ModelClass = field(metadata={"json": False})
    lower_bound: RegretLowerBound = field(metadata={"json": False})
    guarantee: Guarantee = field(metadata={"json": False})
    lower_method: str = field(init=False)
    upper_method: str = field(init=False)
    delta: float | None = field(init=False)
    prior: Floats = field(init=False)
    assumptions: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        lower, upper = self.lower_bound, self.guarantee
        in_turn = "the agent sees each outcome before it acts again"
        assumptions = (*lower.assumptions, in_turn, *upper.assumptions)
        vars(self).update(lower_method=lower.method, upper_method=upper.method, delta=upper.delta)
        vars(self).update(prior=lower.prior, assumptions=assumptions)

    def agent(self, *, rng: Seed = None) -> Agent:
        """Build a new agent whose expected regret is at most ``upper`` on every model.

        Parameters
        ----------
        rng
            A seed or a generator.

        Returns
        -------
        Agent
            It acts, updates and saves as every agent of ``decopt.online`` does.
        """
        build: Any = self.guarantee.kind
        agent: Agent = build(self.models, rounds=self.rounds, rng=rng, **self.guarantee.options)
        return agent

    def hard_models(self) -> tuple[Names, Floats]:
        """List the members that carry the lower end.

        Returns
        -------
        names, weights
            Their names and their shares, the largest first.
        """
        return self.lower_bound.hard_models()

    def statement(self) -> str:
        """State the claim and its assumptions, as for a paper.

        Returns
        -------
        str
            Three sentences.
        """
        claim = regret_wording(self.models).claim(self.rounds, at_least(self.lower))
        sure = f"With confidence {confidence(self.delta)} from simulation, t" if self.delta else "T"
        agent = (
            f"{sure}he expected regret of {self.guarantee.words} is at most {at_most(self.upper)}"
        )
        return f"{claim} {agent} on every model. This assumes that {'; '.join(self.assumptions)}."

    def _title(self) -> str:
        ends = f"between {at_least(self.lower, 4)} and {at_most(self.upper, 4)}"
        sure = f", with confidence {confidence(self.delta)}" if self.delta else ""
        return f"Minimax regret in {counted(self.rounds, 'round')}: {ends}{sure}"

    def _rows(self) -> Rows:
        who = f"any algorithm{regret_wording(self.models).restriction}"
        how = f"simulated, with confidence {confidence(self.delta)}" if self.delta else "proved"
        rows = [
            ("lower", f"proved for {who}, by {METHODS[self.lower_method].words}"),
            ("upper", f"{how}{',' if self.delta else ''} for {self.guarantee.words}"),
        ]
        if self.lower > 0:
            rows.append(("hard models", heaviest(*self.hard_models())))
        return [*rows, *assumes(self.assumptions), *(("note", note) for note in self.notes)]
