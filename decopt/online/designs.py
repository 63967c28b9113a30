"""The usual designs, as baselines for ``audit`` and as examples of ``TallyAgent``.

Each takes a class, a number of decisions or their names, and ``TallyAgent``'s ``cohort``,
``rounds`` and ``rng``. In the three for dose finding, the doses rise and a toxicity is a 1.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.core.arrays import Floats, Ints
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number, as_vector
from decopt.core.names import Position
from decopt.online.agents.tally import FromCurrent, TallyAgent
from decopt.online.setting import decision_names_of

__all__ = ["boin", "crm", "equal_split", "explore_then_commit", "three_plus_three"]


def equal_split(decisions: Decisions, *, target: float | None = None, **options: Any) -> TallyAgent:
    """Play the decisions in turn, and choose the highest average, or that nearest to ``target``.

    Examples
    --------
    >>> equal_split(["old", "new"]).act().name
    'old'
    """
    return TallyAgent(decisions, _in_turn, partial(_leader, _optional(target)), **options)


def explore_then_commit(
    decisions: Decisions, explore: int | None = None, *, target: float | None = None, **options: Any
) -> TallyAgent:
    """Split equally until each decision has ``explore`` rounds, and then keep to the leader.

    By default ``explore`` is ``(rounds / decisions)^(2/3)``, rounded up.

    Examples
    --------
    >>> agent = explore_then_commit(["old", "new"], 1)
    >>> agent.fit(["old", "new"], [0, 1])
    >>> agent.act().name
    'new'
    """
    if explore is None:
        if options.get("rounds") is None:
            raise InputError("explore_then_commit needs explore or rounds. Give one of them.")
        size = len(decision_names_of(decision_set(decisions)))
        explore = math.ceil((as_count(options["rounds"], "rounds") / size) ** (2 / 3))
    rule = partial(_committed, as_count(explore, "explore"), _optional(target))
    return TallyAgent(decisions, rule, rule, **options)


def three_plus_three(decisions: Decisions, *, cohort: int = 3, **options: Any) -> TallyAgent:
    """Pass a dose on no toxicity in 3 or at most one in 6, and stop at two. It never goes back.

    It chooses the highest dose that was passed, if any was.

    Examples
    --------
    >>> agent = three_plus_three(["5 mg", "10 mg"])
    >>> agent.update_many(agent.act_many(3), [0, 0, 0])
    >>> agent.act().name, agent.recommend()
    ('10 mg', '5 mg')
    """
    return TallyAgent(decisions, _next_of_three, _last_passed, cohort=cohort, **options)


def boin(decisions: Decisions, target: float, *, cohort: int = 3, **options: Any) -> TallyAgent:
    """Step up or down when the current dose's toxicity rate leaves an interval around ``target``.

    This is the Bayesian optimal interval design, whose ends tell ``target`` from 0.6 and 1.4 times
    it. A dose with 3 outcomes, and all above it, are dropped if under a uniform prior it exceeds
    ``target`` with chance over 0.95. The choice is nearest to ``target`` after isotonic regression.

    Examples
    --------
    >>> agent = boin(["5 mg", "10 mg"], 0.25)
    >>> agent.update_many(agent.act_many(3), [1, 1, 1])
    >>> agent.stopped, agent.recommend()
    (True, None)
    """
    target = as_number(target, "target", high=0.7, strict=True)
    low, high = [
        math.log((1 - other) / (1 - target)) / math.log(target * (1 - other) / other / (1 - target))
        for other in (0.6 * target, 1.4 * target)
    ]
    play = FromCurrent(partial(_interval_step, target, low, high))
    return TallyAgent(decisions, play, partial(_isotonic_choice, target), cohort=cohort, **options)


def crm(
    decisions: Decisions, target: float, *, skeleton: Any = None, cohort: int = 3, **options: Any
) -> TallyAgent:
    """Play the dose whose fitted toxicity is nearest to ``target``, skipping no untried dose.

    This is the continual reassessment method. The fit is ``skeleton ** exp(a)`` at the posterior
    mean of ``a``, whose prior is normal with variance 1.34. By default the skeleton has ``target``
    in the middle, and the dose changes where the fit is a fifth of ``target`` away from it.

    Examples
    --------
    >>> agent = crm(["5 mg", "10 mg", "20 mg"], 0.25)
    >>> agent.update_many(agent.act_many(3), [0, 0, 0])
    >>> agent.act().name
    '10 mg'
    """
    target = as_number(target, "target", high=0.8, strict=True)
    names = decision_names_of(decision_set(decisions))
    if skeleton is None:
        step = math.log(1.2 * target) / math.log(0.8 * target)
        logs = math.log(target) * step ** (np.arange(len(names)) - (len(names) - 1) // 2)
    else:
        skeleton = as_vector(skeleton, "skeleton", "decision", names)
        if (np.diff(skeleton, prepend=0, append=1) <= 0).any():
            raise InputError("skeleton must rise with the dose, and lie strictly between 0 and 1.")
        logs = np.log(skeleton)
    rule = _PowerModel(logs, target)
    return TallyAgent(decisions, rule, rule, cohort=cohort, **options)


def _optional(target: float | None) -> float | None:
    return None if target is None else as_number(target, "target", low=-math.inf)


def _in_turn(pulls: Ints, totals: Floats) -> Position:
    return Position(pulls.argmin())


def _leader(target: float | None, pulls: Ints, totals: Floats) -> Position:
    averages = totals / np.maximum(pulls, 1)
    scores = averages if target is None else -np.abs(averages - target).round(12)
    return Position(np.where(pulls > 0, scores, -np.inf).argmax())


def _committed(explore: int, target: float | None, pulls: Ints, totals: Floats) -> Position:
    if pulls.min() < explore:
        return _in_turn(pulls, totals)
    return Position(pulls.argmax()) if pulls.max() > pulls.min() else _leader(target, pulls, totals)


def _passed(pulls: Ints, totals: Floats) -> int:
    return int((((pulls >= 3) & (totals == 0)) | ((pulls >= 6) & (totals <= 1))).cumprod().sum())


def _next_of_three(pulls: Ints, totals: Floats) -> Position | None:
    dose = _passed(pulls, totals)
    return None if dose == len(pulls) or totals[dose] > 1 else Position(dose)


def _last_passed(pulls: Ints, totals: Floats) -> Position | None:
    return Position(count - 1) if (count := _passed(pulls, totals)) else None


def _kept(target: float, pulls: Ints, totals: Floats) -> int:
    """Count the doses below the first that is too toxic."""
    from scipy.special import betainc

    is_toxic = (pulls >= 3) & (betainc(1 + totals, 1 + pulls - totals, target) < 0.05)
    return int(is_toxic.argmax()) if is_toxic.any() else len(pulls)


def _interval_step(
    target: float, low: float, high: float, pulls: Ints, totals: Floats, current: int
) -> Position | None:
    rate = float(totals[current] / pulls[current]) if pulls[current] else target
    kept = _kept(target, pulls, totals)
    return (
        Position(min(max(current + (rate <= low) - (rate >= high), 0), kept - 1)) if kept else None
    )


def _isotonic_choice(target: float, pulls: Ints, totals: Floats) -> Position | None:
    from scipy.optimize import isotonic_regression

    if not len(doses := np.flatnonzero(pulls[: _kept(target, pulls, totals)])):
        return None
    fit = isotonic_regression(totals[doses] / pulls[doses], weights=pulls[doses]).x
    # The tilt gives a tie below the target to its highest dose, and one above to its lowest.
    return Position(doses[np.abs(fit + 1e-9 * (doses + 1) - target).argmin()])


class _PowerModel:
    def __init__(self, logs: Floats, target: float) -> None:
        self._logs, self._target, self._grid = logs, target, np.linspace(-7, 7, 281)
        self._toxic = np.exp(self._grid)[:, None] * logs
        self._safe, self._prior = np.log(-np.expm1(self._toxic)), -(self._grid**2) / (2 * 1.34)

    def __call__(self, pulls: Ints, totals: Floats) -> Position:
        logs = self._prior + self._toxic @ totals + self._safe @ (pulls - totals)
        weights = np.exp(logs - logs.max())
        fit = np.exp(self._logs * math.exp(weights @ self._grid / weights.sum()))
        return Position(np.abs(fit[: np.count_nonzero(pulls) + 1] - self._target).argmin())
