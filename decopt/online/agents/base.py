"""What all agents share: the choice that ``act`` returns, and the drawing of it."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from decopt.arrays import Floats, Ints, Seed, frozen
from decopt.display import Printable, Rows, counted, heaviest, interval
from decopt.errors import InputError
from decopt.inputs import as_count, as_rng
from decopt.names import Names
from decopt.results import Record

#: A number, a function of the round (counted from 1), or ``None`` for the agent's own rule.
Gamma: TypeAlias = float | Callable[[int], float] | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Choice(Record):
    """One round's decision, with all that ``update`` needs, however late it is called.

    Attributes
    ----------
    decision
        The position in ``decisions`` of what to play. ``name`` is its name.
    probability, p
        The propensity ``p[decision]``, and the whole distribution that was drawn from.
    round
        The round, counted from 1.
    context
        What ``act`` was given.
    gamma, reference, active
        The step that was solved, where the agent solves one. ``active`` is ``None`` when every
        model took part.
    dec, dec_lower
        That step's certified DEC, which ``p`` achieves, and the lower end of its bracket.
    policy
        For MDPs, the (H, S) actions to follow.
    """

    decision: int
    probability: float
    p: Floats
    decisions: Names
    round: int
    context: Any = None
    gamma: float | None = None
    reference: Any = None
    active: Any = None
    dec: float | None = None
    dec_lower: float | None = None
    policy: Ints | None = None

    @property
    def name(self) -> str:
        """The name of the decision."""
        return self.decisions[self.decision]

    def _title(self) -> str:
        return f"Round {self.round:,}: play {self.name}"

    def _rows(self) -> Rows:
        rows = [("probability", f"{self.probability:.3g}"), ("p", heaviest(self.decisions, self.p))]
        if self.gamma is not None:
            rows.append(("gamma", f"{self.gamma:.6g}"))
        if self.dec is not None and self.dec_lower is not None:
            rows.append(("DEC", interval(self.dec_lower, self.dec, 6)))
        elif self.dec is not None:
            rows.append(("DEC", f"at most {self.dec:.6g}"))
        return rows


class Agent(Printable):
    """The base of the agents. A subclass supplies ``act`` and ``_learn``.

    An agent keeps state, so give each thread its own. It pickles, and then resumes exactly.

    Attributes
    ----------
    played, updates
        How many times ``act`` and ``update`` have succeeded.
    rng
        The generator that decisions are drawn with.
    """

    #: Whether ``act`` takes a context.
    contextual = False

    def __init__(self, decision_names: Names, rounds: int | None, rng: Seed) -> None:
        self.decision_names = decision_names
        self.rounds = None if rounds is None else as_count(rounds, "rounds", high=1e18)
        self.rng = as_rng(rng)
        self.played = 0
        self.updates = 0

    def update(self, choice: Choice, outcome: Any) -> None:
        """Learn from the outcome of an earlier choice. Choices may come back in any order.

        An outcome that is invalid, or that every model rules out, raises ``InputError`` and
        leaves the agent as it was.
        """
        if not isinstance(choice, Choice):
            raise InputError(
                f"choice is a {type(choice).__name__}; give the Choice that act() returned."
            )
        names = self.decision_names
        if choice.policy is None and choice.decisions is not names and choice.decisions != names:
            raise InputError(
                "choice was made among other decisions than this agent's; give a Choice that "
                "this agent's act() returned."
            )
        self._learn(choice, outcome)
        self.updates += 1

    def _learn(self, choice: Choice, outcome: Any) -> None:
        raise NotImplementedError

    def _choose(
        self,
        p: Floats,
        decisions: Names | None = None,
        policies: Ints | None = None,
        **details: Any,
    ) -> Choice:
        """Draw from ``p`` and start the next round."""
        totals = np.add.accumulate(p)
        decision = bisect_right(totals.data, self.rng.random() * totals.item(-1))
        self.played += 1
        details["decision"], details["probability"] = decision, p.item(decision)
        details["p"], details["decisions"] = frozen(p), decisions or self.decision_names
        details["round"] = self.played
        if policies is not None:
            details["policy"] = frozen(policies[decision].astype(np.int64))
        return Choice.owning(details)

    def _planned(self) -> int:
        """Return the length of run to tune for: ``rounds``, or about this round if that is later.

        It moves in steps of an eighth at most, so that a settled step stays the same in between.
        """
        if self.rounds is not None and self.played < self.rounds:
            return self.rounds
        shift = max(self.played.bit_length() - 4, 0)
        return ((self.played >> shift) + 1) << shift

    def _title(self) -> str:
        return f"{type(self).__name__} after {counted(self.played, 'round')}"

    def _rows(self) -> Rows:
        return [("awaiting", counted(max(self.played - self.updates, 0), "outcome"))]
