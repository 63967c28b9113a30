"""``sample_size``: the fewest rounds in which some design's risk is at most a target."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from decopt.classes.base import ModelClass
from decopt.core.arrays import Seed
from decopt.core.display import Rows, at_least, at_most, confidence, counted, exactly
from decopt.core.errors import InputError
from decopt.core.experiment import Terms
from decopt.core.inputs import as_number
from decopt.core.results import Result
from decopt.online.agents.base import Agent
from decopt.risk.minimax import ask, plan_of, search
from decopt.risk.results import RiskBracket
from decopt.risk.setting import MAX_ROUNDS

#: The most brackets that are computed. They share the chance that a simulated end is false.
_MOST_TRIES = 64


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SampleSize(Result):
    """A bracket on the fewest rounds, at least one, in which a design's worst risk meets a target.

    ``value`` is ``upper``, which is infinite if no number of rounds was shown to be enough.

    Attributes
    ----------
    risk, terms
        The target, and the loss and rules.
    too_few, enough
        The ``minimax_risk`` at ``lower - 1`` rounds, and at ``upper``. ``verify`` checks each.
    delta
        The chance that a simulated ``upper`` is false, or ``None`` if it is proved.
    """

    risk: float
    terms: Terms = field(metadata={"json": False})
    too_few: RiskBracket | None
    enough: RiskBracket | None
    delta: float | None

    def agent(self, *, rng: Seed = None) -> Agent:
        """Build a design that meets the target in ``upper`` rounds."""
        if self.enough is None:
            raise InputError("No design was found that meets the risk. Give a longer time_limit.")
        return self.enough.agent(rng=rng)

    def _title(self) -> str:
        size = f"between {self.lower:,} and {self.upper:,}"
        if self.upper in (self.lower, math.inf):
            size = f"{'at least ' * (self.upper == math.inf)}{self.lower:,}"
        sure = f", with confidence {confidence(self.delta)}" if self.delta else ""
        target = f"{self.terms.loss.words} of at most {exactly(self.risk)}{self.terms.rules}"
        return f"Rounds for a {target}: {size}{sure}"

    def _rows(self) -> Rows:
        rows = []
        if few := self.too_few:
            least = f"every design has at least {at_least(few.lower, 4)}"
            rows.append(("too few", f"in {counted(few.rounds, 'round')}, {least}"))
        if enough := self.enough:
            most = f"{enough.guarantee.words} has at most {at_most(enough.upper, 4)}"
            rows.append(("enough", f"in {counted(enough.rounds, 'round')}, {most}"))
        return rows + [("note", note) for note in self.notes]


def sample_size(
    models: ModelClass,
    risk: float,
    *,
    loss: Any = "error",
    time_limit: float = 30.0,
    **options: Any,
) -> SampleSize:
    """Bracket the fewest rounds in which some design has at most this risk on every model.

    Parameters
    ----------
    risk
        The target, such as 0.1 for one wrong choice in ten.
    models, loss, time_limit, **options
        As in :func:`minimax_risk`. The loss is that of a final choice, whose risk falls with the
        rounds.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> sample_size(FiniteClass.bernoulli([[0.8, 0.2], [0.2, 0.8]]), 0.15).value
    3
    """
    risk = as_number(risk, "risk", strict=True)
    method, progress = options.pop("method", None), options.pop("progress", None)
    options.setdefault("ratio", 1.0005)
    whole = ask(models, 1, loss=loss, time_limit=time_limit, **options)
    if not whole.terms.loss.is_final:
        raise InputError('Regret only grows with the rounds. Give loss="error" or "simple".')
    plan, delta = plan_of(method, whole.delta), whole.delta and whole.delta / _MOST_TRIES
    too_few: RiskBracket | None = None
    enough: RiskBracket | None = None
    undecided, advice = list[int](), tuple[str, ...]()
    for _ in range(_MOST_TRIES):
        lower, upper = too_few.rounds + 1 if too_few else 1, enough.rounds if enough else math.inf
        rounds = _next(lower, upper, [each for each in undecided if lower <= each < upper])
        if rounds is None or (whole.deadline.passed and (too_few or enough or undecided)):
            break
        deadline = whole.deadline.share(1 / 3 if upper - lower < 8 else 1 / 6)
        question = replace(whole, rounds=rounds, deadline=deadline, delta=delta, target=risk)
        if (found := search(question, plan, progress)).lower > risk:
            too_few = found
        elif found.upper <= risk:
            enough = found
        else:
            undecided.append(rounds)
            advice = found.notes
    lower, upper = too_few.rounds + 1 if too_few else 1, enough.rounds if enough else math.inf
    notes: tuple[str, ...] = ()
    if lower > MAX_ROUNDS:
        notes = ("No design can tell the hard models apart. Allow an epsilon, or a larger risk.",)
    elif upper > 1.25 * lower:
        notes = advice
    return SampleSize(
        value=upper,
        lower=lower,
        upper=upper,
        converged=lower == upper,
        searched=True,
        notes=notes,
        risk=risk,
        terms=whole.terms,
        too_few=too_few,
        enough=enough,
        delta=whole.delta if enough and enough.delta else None,
    )


def _next(lower: int, upper: float, undecided: list[int]) -> int | None:
    """Choose the rounds to try: more, or else halfway across the widest unexplored stretch."""
    if upper == math.inf and (tried := max([lower - 1, *undecided])) < MAX_ROUNDS:
        if len(undecided) < 4:
            return min(max(tried * (2 if tried < 64 else 4), 1), MAX_ROUNDS)
        upper = tried
    stretches = [(lower, min([*undecided, upper])), (max([*undecided, lower - 1]) + 1, upper)]
    start, end = max(
        (each for each in stretches if each[1] < math.inf),
        key=lambda it: it[1] / it[0],
        default=(1, 1),
    )
    return None if end <= start * 1.002 else min(int(math.sqrt(start * end)), int(end) - 1)
