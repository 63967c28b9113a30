"""The running bound on an E2D agent's regret."""

import math
from dataclasses import dataclass

from decopt.display import Rows, counted
from decopt.online.state import State
from decopt.results import Record


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegretCertificate(Record):
    """What a run has proved so far, if the truth lies in the class.

    On every path, ``sum_t p_t.gaps <= dec_sum + gamma * sum_t p_t.D(truth, reference_t)``.

    Attributes
    ----------
    bound
        That regret is at most this, with probability ``1 - delta``. It is infinite where the
        last sum has no bound, and ``notes`` then says why.
    dec_sum
        The sum of each round's certified DEC.
    gamma
        The largest gamma used.
    estimation_error
        The estimator's bound on the last sum.
    misses
        The rounds whose bracket did not close. Their upper ends still hold, and are summed.
    """

    bound: float
    delta: float
    rounds: int
    dec_sum: float
    gamma: float
    estimation_error: float
    misses: int
    notes: tuple[str, ...] = ()

    def _title(self) -> str:
        start = f"Regret after {counted(self.rounds, 'round')}: at most"
        if self.bound == math.inf:
            return f"{start} {self.dec_sum:.6g} + {self.gamma:.6g} x the estimation error"
        return f"{start} {self.bound:.6g}, with probability {1 - self.delta:.6g}"

    def _rows(self) -> Rows:
        rows = [("sum of DECs", f"{self.dec_sum:.6g}"), ("largest gamma", f"{self.gamma:.6g}")]
        if self.estimation_error < math.inf:
            rows.append(("estimation error", f"at most {self.estimation_error:.6g}"))
        if self.misses:
            rows.append(("open brackets", counted(self.misses, "round")))
        return [*rows, *(("note", note) for note in self.notes)]


class Ledger:
    """The few running totals that a certificate is made from."""

    def __init__(self) -> None:
        self.rounds = 0
        self.dec_sum = 0.0
        self.gamma = 0.0
        self.misses = 0
        self.on_time = True

    def restore(self, state: State) -> None:
        """Take back the totals that ``vars`` gave."""
        self.rounds, self.misses = state.count("rounds"), state.count("misses")
        self.dec_sum, self.gamma = state.number("dec_sum"), state.number("gamma")
        self.on_time = state.flag("on_time")

    def add(self, dec: float, gamma: float, closed: bool, on_time: bool) -> None:
        """Enter a round, which is ``on_time`` if every earlier outcome had come."""
        self.on_time &= on_time
        self.rounds += 1
        if dec:
            self.dec_sum = math.nextafter(self.dec_sum + dec, math.inf)
        self.gamma = max(self.gamma, gamma)
        self.misses += not closed

    def certificate(self, estimation_error: float, delta: float) -> RegretCertificate:
        """Complete the totals with a bound that assumed each outcome came before the next round."""
        notes: tuple[str, ...] = ()
        if estimation_error == math.inf:
            notes = ("This estimator gives no bound on its error in this divergence.",)
        elif not self.on_time:
            estimation_error = math.inf
            notes = ("Feedback came late, and the estimator's bound needs it on time.",)
        price = self.gamma * estimation_error if self.gamma else 0.0
        return RegretCertificate(
            bound=self.dec_sum + price,
            delta=delta,
            rounds=self.rounds,
            dec_sum=self.dec_sum,
            gamma=self.gamma,
            estimation_error=estimation_error,
            misses=self.misses,
            notes=notes,
        )
