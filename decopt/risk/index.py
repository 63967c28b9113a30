"""Regret of order ``sqrt(A T)`` on any class whose rewards are seen, by an optimistic index."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Mask
from decopt.core.deadline import Deadline
from decopt.core.inputs import as_indices, as_number
from decopt.core.program import End
from decopt.online.state import State, stored_as
from decopt.risk.design import Design, detours, rule_options, unknown_rule
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.outline import MARGIN, MOST_NUMBERS
from decopt.risk.setting import least_gaps

#: How far the best decision's index may fall below its mean, over the average of that. It passes
#: each with a chance of ``exp(-dip)``. The bonuses that are tried are shares of the usual one.
_DIPS = np.append(np.square(np.arange(128) / 20), np.inf)
_BONUSES = np.array([0.3, 0.4, 0.5, 0.62, 0.8, 1.1])


@stored_as("IndexPolicy")
class IndexPolicy(Design):
    """Plays the one of ``arms`` with the largest ``(summed rewards + bonus) / pulls``."""

    def __init__(self, models: ModelClass, *, bonus: float, arms: Any, **terms: Any) -> None:
        super().__init__(models, **terms)
        size = len(self.decision_names)
        arms = as_indices(arms, "arms", ["arms"], size, "decision")
        self._own = {"bonus": as_number(bonus, "bonus"), "arms": arms}
        self._sums = np.zeros((size, 2))

    def state(self) -> dict[str, Any]:
        return super().state() | {"sums": self._sums}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._sums = state.array("sums", like=self._sums)

    def _decide(self, available: Mask | None) -> Floats:
        pulls, rewards = self._sums[self._own["arms"]].T
        indices = np.where(pulls, (rewards + self._own["bonus"]) / np.maximum(pulls, 1), np.inf)
        return self._only(int(self._own["arms"][indices.argmax()]), available)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        self._sums[decision] += 1.0, paid(self._class, decision, outcome)


def paid(models: ModelClass, decision: int, outcome: Any) -> float:
    """Return the reward of an outcome. A hull's is that which its members give it."""
    table = models.extent().table if models.member_names and not models.is_finite else None
    return float((models if table is None else table).reward(decision, outcome))


def nets(gaps: Floats) -> Iterator[tuple[list[int], float]]:
    """Yield ever more decisions, each time with the most that their best can lose."""
    arms: list[int] = []
    least = np.full(len(gaps), np.inf)
    while len(arms) < gaps.shape[1] - 1 and len(arms) * gaps.size <= 10 * MOST_NUMBERS:
        worst = int(least.argmax())
        arm = int(gaps[worst].argmin() if arms else gaps.max(axis=0).argmin())
        if arm in arms:
            break
        arms, least = sorted([*arms, arm]), np.minimum(least, gaps[:, arm])
        yield arms, float(least.max())
    yield list(range(gaps.shape[1])), 0.0


def index_bound(question: Question) -> Guarantee | None:
    """Return the bound on the best subset of the decisions, if the rewards' tails are known."""
    (gaps, scale, *_), terms = question.outline, question.terms
    if scale is None:
        return None
    rounds, largest = question.rounds, gaps.max(axis=0)
    overshoot = scale * math.sqrt(2 * terms.cohort * math.log(rounds / terms.cohort + 2))
    overshoot, found = min(overshoot, terms.cohort * question.outline.span), []
    for arms, miss in nets(gaps):
        others = len(arms) - 1
        firsts = others * terms.cohort * largest[arms].max() if others else 0.0
        regret = scale * math.sqrt(2 * others * rounds) + others * overshoot + firsts
        found.append((regret + rounds * miss, arms, scale * math.sqrt(rounds / 2 / (others or 1))))
    if (ranges := _gap_ranges(question, scale)) is not None:
        (least, most), (_, arms, bonus) = ranges, found[-1]
        order = np.argsort(-most, axis=1)
        least, most = (np.take_along_axis(it, order, axis=1)[..., None] for it in (least, most))
        steps, chances = -np.diff(most, axis=1, append=0.0), -np.diff(np.exp(-_DIPS))
        for own in (bonus * _BONUSES).tolist():
            with np.errstate(divide="ignore", over="ignore"):
                plays = (own + overshoot) / np.maximum(least - scale**2 / (2 * own) * _DIPS[1:], 0)
            regrets = np.minimum((plays + terms.cohort).cumsum(axis=1), rounds) * steps
            found.append(((regrets.sum(axis=1) @ chances).max(), arms, own))
    regret, arms, bonus = min(found)
    return Guarantee(
        upper=float(regret + detours(terms, gaps).max()) * MARGIN,
        method="index",
        words=f"an optimistic index on {len(arms):,} of the decisions",
        kind=IndexPolicy,
        options={"bonus": bonus, "arms": np.array(arms), **rule_options(terms)},
        assumptions=question.outline.assumptions,
    )


def _gap_ranges(question: Question, scale: float) -> tuple[Floats, Floats] | None:
    """Return two tables such that each model's gaps, in some order, lie between a row of each."""
    gaps = question.outline.gaps
    if question.models.is_finite:
        fits = gaps.size * len(_DIPS) * len(_BONUSES) <= MOST_NUMBERS
        return (least_gaps(question.table), gaps) if fits and scale > 0 else None
    if gaps.shape[1] != 2 or not 0 < gaps.max() < math.inf:
        return None
    edges = np.outer(np.append(0.0, gaps.max() * 1.01 ** np.arange(-1600, 1)), [1.0, 0.0])
    return edges[:-1], edges[1:]


class ByIndex(Method):
    """An optimistic index on unrelated decisions."""

    name, side, share = "index", "upper", 0.1
    obeys_rules = takes_infinite = is_formula = True

    def refusal(self, question: Question) -> str | None:
        return unknown_rule(question.terms)

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        if found := index_bound(question):
            yield found.end
