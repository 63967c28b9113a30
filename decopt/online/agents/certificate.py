"""The running bound on an E2D agent's regret."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

from decopt.core.arrays import EPS
from decopt.core.display import Rows, assumes, at_most, counted
from decopt.core.frames import Tabular
from decopt.core.names import listing
from decopt.core.results import Record
from decopt.online.estimators.base import ErrorBound
from decopt.online.state import State


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegretCertificate(Record, Tabular):
    """What a run has proved of its regret, ``sum_t p_t.gaps``, if the truth lies in the class.

    On every path that regret is at most ``dec_sum``, plus the truth's penalties, plus
    ``gamma * sum_t p_t.D(truth, reference_t)``, unless a confidence set lost the truth. A gap is
    measured from the round's best available decision.

    Attributes
    ----------
    bound
        The regret is at most this, with probability ``1 - delta``. It is infinite where the
        class is refuted or the last sum has no bound, and ``notes`` then says why.
    refuted
        Whether the outcomes fit no model of the class.
    handed_over
        Whether the agent has left the class for Thompson sampling on unrelated decisions.
    untested
        The decisions with fewer than 30 outcomes, at which a wrong class would hardly show.
    dec_sum
        The sum of each round's certified DEC.
    penalties
        The most that the truth's penalties add up to. It is 0 where gamma was given.
    gamma
        The largest gamma used.
    estimation_error
        The estimator's bound on the last sum.
    misses
        The rounds whose bracket did not close. Their upper ends still hold, and are summed.
    assumptions
        What the bound takes for granted.
    delta, rounds, notes
        The chance that the bound fails, the rounds that it covers, and any remarks.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> from decopt.online import E2D
    >>> agent = E2D(FiniteClass.bernoulli([[1, 0], [0, 1]]), gamma=1.0, rng=0)
    >>> agent.update(agent.act(), 1)
    >>> round(agent.certificate().bound, 2)
    6.6
    """

    bound: float
    delta: float
    rounds: int
    dec_sum: float
    gamma: float
    estimation_error: float
    misses: int
    notes: tuple[str, ...] = ()
    penalties: float = 0.0
    assumptions: tuple[str, ...] = ()
    refuted: bool = False
    handed_over: bool = False
    untested: tuple[str, ...] = ()

    def _title(self) -> str:
        start = f"Regret after {counted(self.rounds, 'round')}: at most"
        if self.bound < math.inf:
            return f"{start} {at_most(self.bound)}, with probability {_complement(self.delta)}"
        if self.refuted:
            return f"{start.removesuffix('at most')}no bound, as the outcomes refute the class"
        if self.dec_sum == math.inf:
            return f"{start.removesuffix('at most')}no bound, as its steps' DECs are not proved"
        title = f"{start} {at_most(self.dec_sum)} + {at_most(self.gamma)} x the estimation error"
        return title + (" + the truth's penalties" if self.penalties else "")

    def _rows(self) -> Rows:
        if self.refuted:
            return list(zip(("reason", "since then"), self.notes, strict=False))
        rows = [("sum of DECs", at_most(self.dec_sum)), ("largest gamma", at_most(self.gamma))]
        if self.estimation_error < math.inf:
            rows.append(("estimation error", f"at most {at_most(self.estimation_error)}"))
        if 0 < self.penalties < math.inf:
            rows.append(("penalties", f"at most {at_most(self.penalties)}"))
        if self.misses:
            rows.append(("open brackets", counted(self.misses, "round")))
        if self.untested:
            rows.append(("class untested at", listing(self.untested)))
        rows += assumes(self.assumptions)
        return [*rows, *(("note", note) for note in self.notes)]


class Ledger:
    """The few running totals that a certificate is made from."""

    def __init__(self) -> None:
        self.rounds = 0
        self.dec_sum = 0.0
        self.gamma = 0.0
        #: The sum of what each round's adversary paid for one unit of log-weight.
        self.tau_sum = 0.0
        self.misses = 0
        self.on_time = True

    def restore(self, state: State) -> None:
        """Take back the totals that ``vars`` gave."""
        self.rounds, self.misses = state.count("rounds"), state.count("misses")
        self.dec_sum, self.gamma, self.tau_sum = map(state.number, ("dec_sum", "gamma", "tau_sum"))
        self.on_time = state.flag("on_time")

    def add(
        self, dec: float, gamma: float, on_time: bool, closed: bool = True, tau: float = 0.0
    ) -> None:
        """Enter a round, which is ``on_time`` if every earlier outcome had come."""
        self.on_time &= on_time
        self.rounds += 1
        if dec:
            self.dec_sum = math.nextafter(self.dec_sum + dec, math.inf)
        if tau:
            self.tau_sum = math.nextafter(self.tau_sum + tau, math.inf)
        if gamma > self.gamma:
            self.gamma = gamma
        self.misses += not closed

    def certificate(self, proved: ErrorBound, delta: float, trusted: str) -> RegretCertificate:
        """Complete the totals with bounds that assumed each outcome came before the next round.

        ``trusted`` is what even the sum of the DECs assumes.
        """
        error, note, surprise, assumptions, _ = proved
        if error < math.inf and not self.on_time:
            error = math.inf
            note = "Feedback came late, and the estimator's bound needs it on time."
        price = self.gamma * error if self.gamma else 0.0
        penalties = self.tau_sum and (self.tau_sum * surprise if error < math.inf else math.inf)
        return RegretCertificate(
            bound=self.dec_sum + (price + penalties) * (1 + 16 * EPS),
            delta=delta,
            rounds=self.rounds,
            dec_sum=self.dec_sum,
            penalties=penalties,
            gamma=self.gamma,
            estimation_error=error,
            misses=self.misses,
            assumptions=(trusted, *assumptions) if error < math.inf else (trusted,),
            notes=() if error < math.inf else (note,),
        )


def _complement(delta: float) -> str:
    """Write ``1 - delta`` rounded down, with enough digits to show delta."""
    chance = Decimal(repr(delta))
    digits = Context(min(4 - chance.adjusted(), 20), ROUND_FLOOR)
    return f"{abs(digits.subtract(1, chance)).normalize():f}"
