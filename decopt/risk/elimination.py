"""Upper bounds that grow like ``log T`` or not at all, for any number of models."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from decopt.classes.adapter import finite_table
from decopt.classes.base import ModelClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.experiment import PLAIN, Terms
from decopt.core.inputs import as_number
from decopt.core.program import End
from decopt.online.state import State, stored_as
from decopt.risk.design import Design, detours, rule_options, unknown_rule
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.rivals import Divergences
from decopt.risk.setting import largest_gaps

#: The most models x models x decisions.
MAX_CELLS = 10**8
_CAUTIONS = (1e-6, 0.03)
#: Covers the rounding of the sums below.
_MARGIN = 1 + 1e-8


@stored_as("Elimination")
class Elimination(Design):
    """Plays the best decision of the most hopeful member that the outcomes leave standing.

    ``minimax_regret`` builds it.

    Parameters
    ----------
    models
        A finite class with a likelihood.
    threshold
        A member stands while its log-likelihood is within this of the largest. At 0 the agent
        follows the likeliest member.
    caution
        A standing rival is hidden if that decision is not its best, and shows less than this share
        of their largest Hellinger distance. The agent then plays where they differ most.
    **terms
        ``cohort``, ``allowed``, ``rounds`` and ``rng``.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        threshold: float,
        caution: float = 0.0,
        **terms: Any,
    ) -> None:
        self._table = finite_table(models, "Elimination")
        super().__init__(models, **terms)
        self.threshold = as_number(threshold, "threshold")
        self.caution = as_number(caution, "caution", high=1.0)
        self._order, self._logs = _by_hope(self._table), np.zeros(len(self._table.means))
        self._divergences = Divergences(self._table)
        self._own = {"threshold": self.threshold, "caution": self.caution}

    def state(self) -> dict[str, Any]:
        return super().state() | {"logs": self._logs}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._logs = state.array("logs", like=self._logs)

    def _decide(self, available: Mask | None) -> Floats:
        standing = self._order[self._logs[self._order] >= -self.threshold]
        leader, gaps = int(standing[0]), self._table.gaps
        decision = int(gaps[leader].argmin())
        if self.caution and len(standing) > 1:
            distances = self._divergences.hellinger(leader)[standing]
            if (hidden := _hidden(distances, gaps[standing], decision, self.caution)).any():
                decision = int(distances[hidden.argmax()].argmax())
        return self._only(decision, available)

    def _expected_losses(self) -> Floats:
        return np.asarray(np.exp(self._logs) @ self._table.gaps)

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        logs = self._logs + self._table.log_likelihood(decision, outcome)
        if logs.max() == -np.inf:
            raise InputError(f"outcome is {outcome!r:.40}, which leaves no model standing.")
        self._logs = logs - logs.max()


def elimination_bound(
    table: FiniteClass,
    divergences: Divergences,
    rounds: int,
    deadline: Deadline,
    terms: Terms = PLAIN,
) -> Guarantee | None:
    """Return the best bound over the agent's settings, unless the time runs out."""
    (count, decisions), gaps = table.means.shape, largest_gaps(table)
    order, answers, own = _by_hope(table), table.gaps.argmin(axis=1), table.distributions
    # For each caution, truth and decision: the least evidence that a play there brings against
    # whatever caused it. ``testing`` is that of the tests of the leaders so far.
    rates = np.full((len(_CAUTIONS), count, decisions), np.inf)
    testing, following = np.full((len(_CAUTIONS), decisions), np.inf), np.zeros(count)
    for place, leader in enumerate(order.tolist()):
        if deadline.passed:
            return None
        distances, answer = divergences.hellinger(leader), int(answers[leader])
        drift = own.drift(own.member(leader), "hellinger")
        least = np.square(np.maximum(np.sqrt(distances) - drift, 0.0))
        least = np.minimum(least, 2.0) / (2 * _MARGIN * (1 + own.rounding))
        following += gaps[:, answer] * (
            1 / np.maximum(least[:, answer], 1 / rounds) + terms.cohort - 1
        )
        later = order[place + 1 :]
        for at, caution in enumerate(_CAUTIONS):
            hidden = _hidden(distances[later], table.gaps[later], answer, caution)
            tests, plain = distances[later[hidden]].argmax(axis=1), later[~hidden]
            np.minimum.at(testing[at], tests, least[later[hidden], tests] / 4)
            evidence = -np.log1p(-least[plain, answer])
            rates[at, plain, answer] = np.minimum(rates[at, plain, answer], evidence)
            rates[at, leader] = np.minimum(rates[at, leader], testing[at])
            rates[at, leader, answer] = 0.0

    found = [(float((following + detours(terms, gaps)).max()), 0.0, 0.0)]
    for caution, own_rates in zip(_CAUTIONS, rates, strict=True):
        for threshold in (math.log(count * rounds) + np.arange(-12.0, 4.0, 2.0)).tolist():
            if threshold > 0:
                found.append(
                    (_regret(gaps, own_rates, threshold, rounds, terms), threshold, caution)
                )
    upper, threshold, caution = min(found)
    return Guarantee(
        upper=upper * _MARGIN,
        method="elimination",
        words="optimism among the likely models" if threshold else "following the likeliest model",
        kind=Elimination,
        options={"threshold": threshold, "caution": caution, **rule_options(terms)},
    )


def leaders(table: FiniteClass, caution: float) -> Iterator[tuple[int, int, Ints, Ints, Ints]]:
    """Yield each leader and its answer, its plain and its hidden rivals, and the latter's tests."""
    order, divergences = _by_hope(table), Divergences(table)
    for place, leader in enumerate(order.tolist()):
        later, answer = order[place + 1 :], int(table.gaps[leader].argmin())
        distances = divergences.hellinger(leader)[later]
        hidden = _hidden(distances, table.gaps[later], answer, caution)
        yield leader, answer, later[~hidden], later[hidden], distances[hidden].argmax(axis=1)


def _by_hope(table: FiniteClass) -> Ints:
    return np.argsort(-table.best_means, kind="stable")


def _hidden(distances: Floats, gaps: Floats, answer: int, caution: float) -> Mask:
    """Mark the rivals for which a leader's best decision is wrong, and shows too little."""
    hidden: Mask = (gaps[:, answer] > 0) & (distances[:, answer] < caution * distances.max(axis=1))
    return hidden


def _regret(gaps: Floats, rates: Floats, threshold: float, rounds: int, terms: Terms) -> float:
    """Spend the rounds on the largest gaps first, up to the plays that each decision can get."""
    with np.errstate(divide="ignore", over="ignore"):
        plays = np.where(rates < np.inf, np.floor(1.5 * threshold / rates) + terms.cohort, 0.0)
    order = np.argsort(-gaps, axis=1)
    totals = np.cumsum(np.take_along_axis(np.minimum(plays, rounds), order, axis=1), axis=1)
    plays = np.diff(np.minimum(totals, rounds), axis=1, prepend=0.0)
    risk = 2 * (len(gaps) - 1) * math.exp(-threshold)
    regrets = (plays * np.take_along_axis(gaps, order, axis=1)).sum(axis=1)
    return float((regrets + detours(terms, gaps) + risk * rounds * gaps.max(axis=1)).max())


class Eliminate(Method):
    """Optimism among the members that the outcomes leave standing."""

    name, side = "elimination", "upper"
    obeys_rules = True

    def refusal(self, question: Question) -> str | None:
        table = question.table
        if len(table.means) * table.means.size > MAX_CELLS:
            return f"has a limit of {MAX_CELLS:,} models x models x decisions"
        return unknown_rule(question.terms) if table.has_likelihood else "needs a likelihood"

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        divergences = question.rivals.divergences
        if found := elimination_bound(
            question.table, divergences, question.rounds, deadline, question.terms
        ):
            yield found.end
