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
    found = []
    for arms, miss in nets(gaps):
        others = len(arms) - 1
        firsts = others * terms.cohort * largest[arms].max() if others else 0.0
        regret = scale * math.sqrt(2 * others * rounds) + others * overshoot + firsts
        found.append((regret + rounds * miss, arms))
    regret, arms = min(found)
    return Guarantee(
        upper=float(regret + detours(terms, gaps).max()) * MARGIN,
        method="index",
        words=f"an optimistic index on {len(arms):,} of the decisions",
        kind=IndexPolicy,
        options={
            "bonus": scale * math.sqrt(rounds / (2 * max(len(arms) - 1, 1))),
            "arms": np.array(arms),
            **rule_options(terms),
        },
        assumptions=question.outline.assumptions,
    )


class ByIndex(Method):
    """An optimistic index on unrelated decisions."""

    name, side, share = "index", "upper", 0.1
    obeys_rules = takes_infinite = is_formula = True

    def refusal(self, question: Question) -> str | None:
        return unknown_rule(question.terms)

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        if found := index_bound(question):
            yield found.end
