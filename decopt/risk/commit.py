"""A fixed split of the rounds and then one choice: for regret, explore and then commit."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline
from decopt.core.experiment import no_skipping
from decopt.core.inputs import as_floats, as_indices
from decopt.core.program import End
from decopt.online.state import State, stored_as
from decopt.risk.design import Design, rule_options, unknown_rule
from decopt.risk.index import nets, paid
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.outline import MARGIN, MOST_NUMBERS, Measurements, reading

_STEPS = 30
#: The largest value of z times the tail beyond z, for Gaussian and for sub-Gaussian noise.
_NORMAL_PEAK, _LIGHT_PEAK = 0.169972, 0.606531
#: Below this exponent, rounding may decide between two Gaussian likelihoods.
_LEAST_EXPONENT = 1e-6


@stored_as("ExploreThenCommit")
class ExploreThenCommit(Design):
    """Plays each decision ``counts`` times, and then the answer of the best-scored candidate.

    With ``weights``, of shape (candidates, decisions, readings), a candidate's score is its
    ``offsets`` entry plus its weights times each outcome's readings, which are unit vectors if
    ``symbols``. Without, the candidates are the members, by likelihood, or if there are no
    ``answers`` the decisions, by mean reward.
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        counts: Any,
        answers: Any = None,
        weights: Any = None,
        offsets: Any = None,
        symbols: bool = False,
        **terms: Any,
    ) -> None:
        super().__init__(models, **terms)
        self._choices = len(self.choices or self.decision_names)
        self._counts = as_indices(counts, "counts", ["decisions"], 2**53, "count")
        self._ends, self._scores = np.cumsum(self._counts), np.where(self._counts, 0.0, -np.inf)
        if answers is not None:
            answers = as_indices(answers, "answers", ["candidates"], self._choices, "choice")
            self._scores = np.zeros(len(answers))
        if weights is not None:
            weights = as_floats(weights, "weights", ("candidates", "decisions", "readings"))
            self._scores = self._scores + (offsets := as_floats(offsets, "offsets", ["candidates"]))
        self._answers = np.arange(self._choices) if answers is None else answers
        self._own = {"counts": self._counts, "answers": answers, "weights": weights}
        self._own |= {"offsets": offsets, "symbols": bool(symbols)}
        self._used = np.zeros_like(self._counts)

    def state(self) -> dict[str, Any]:
        return super().state() | {"scores": self._scores, "used": self._used}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._scores = state.array("scores", like=self._scores)
        self._used = state.array("used", like=self._used)

    def _decide(self, available: Mask | None) -> Floats:
        decision = int(self._ends.searchsorted(self.played, "right"))
        if decision == len(self._ends):
            decision = int(self._expected_losses().argmin()) if self.choices is None else 0
        return self._only(decision, available)

    def _expected_losses(self) -> Floats:
        places = np.full(self._choices, float(len(self._scores)))
        order = np.argsort(-self._scores, kind="stable")
        np.minimum.at(places, self._answers[order], np.arange(len(order)))
        return places

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        if (weights := self._own["weights"]) is not None:
            seen = reading(self._class, decision, outcome, weights.shape[2], self._own["symbols"])
            gains = weights[:, decision] @ seen
        elif self._own["answers"] is not None:
            gains = self._class.log_likelihood(decision, outcome)
        else:
            share = paid(self._class, decision, outcome) / max(self._counts[decision], 1)
            gains = self._only(decision) * share
        if self._used[decision] < self._counts[decision]:
            self._scores = self._scores + gains
            self._used[decision] += 1


class _Split(NamedTuple):
    """Some counts, with a bound on the choice's loss for each row of the class's outline."""

    counts: Ints
    losses: Any
    options: dict[str, Any]


#: Splits this many rounds, if it can.
_Splitter: TypeAlias = Callable[[int], _Split | None]


def _counts(question: Question, p: Floats, rounds: int) -> Ints | None:
    """Share out whole cohorts. Where none may be skipped, each decision up to the last gets one."""
    cohort, first = question.terms.cohort, np.zeros(len(p), np.int64)
    first[: (np.flatnonzero(p).max() + 1) * (question.terms.allowed is no_skipping)] = 1
    if (free := rounds // cohort - first.sum()) < 0:
        return None
    ends = np.floor(np.cumsum(p) / np.cumsum(p)[-1] * free + 0.5).astype(np.int64)
    counts: Ints = (first + np.diff(ends, prepend=0)) * cohort
    return counts if counts.any() else None


def _steps(losses: Floats, order: Ints) -> Floats:
    """Return by how much each row's sorted losses fall, down to 0."""
    return -np.diff(np.take_along_axis(losses, order, axis=1), axis=1, append=0.0)


def _by_likelihood(question: Question, deadline: Deadline) -> _Splitter:
    """A member is likelier than the truth with at most the product of their affinities.

    Under Gaussian noise that product gives the chance exactly.
    """
    from scipy.special import erfc

    table, losses = question.table, question.losses[1]
    own, answers = table.distributions, losses.argmin(axis=1)
    members = [own.member(at) for at in range(len(losses))]
    roots = [
        np.sqrt(own.distances(it, "hellinger", False)) - own.drift(it, "hellinger")
        for it in members
    ]
    least = np.minimum(np.square(np.maximum(roots, 0.0)), 2.0) / (2 * MARGIN * (1 + own.rounding))
    rates, costs = -np.log1p(-least), losses[:, answers]
    order = np.argsort(-costs, axis=1)
    steps, p = _steps(costs, order), np.ones(table.means.shape[1])

    def split(rounds: int) -> _Split | None:
        best, shares = (math.inf, None), p / p.sum()
        for step in range(_STEPS):
            if (counts := _counts(question, shares, rounds)) is None:
                return None
            exponents = rates @ counts
            apart = np.minimum(np.take_along_axis(exponents, order, axis=1), 600)
            if question.outline.is_normal:
                chances = np.where(apart > _LEAST_EXPONENT, erfc(np.sqrt(apart)) / 2, 1.0)
            else:
                chances = np.exp(-apart)
            risks = (np.minimum(chances.cumsum(axis=1), 1.0) * steps).sum(axis=1)
            if (risk := question.overall(risks)) < best[0]:
                best = risk, _Split(counts, risks, {"answers": answers})  # type: ignore[assignment]
            if deadline.passed or risk == 0:
                break
            # Move the rounds toward the decisions that part the pairs which cost the most.
            blame = np.where(costs > costs.min(axis=1, keepdims=True), exponents, 1e300)
            blame = costs * np.exp(blame.min() - blame)
            worth = (risks / risks.max()) ** 4 if question.prior is None else question.prior
            gains = np.tensordot(blame * worth[:, None], rates, 2) + 1e-300
            shares = shares * (gains / gains.max() + 0.05) ** (2 / (2 + step))
            shares /= shares.sum()
        return best[1]

    return split


def _choice_loss(
    question: Question, bias: float, deviation: float, rivals: int, light: bool
) -> float:
    """Bound the loss of the best estimate, where each difference has this bias and deviation."""
    loss, is_normal = question.terms.loss, question.outline.is_normal
    if loss.kind != "error":
        if not light:
            return bias + deviation * math.sqrt(rivals)
        each = _NORMAL_PEAK if is_normal else _LIGHT_PEAK
        return bias + deviation * min(math.sqrt(2 * math.log(rivals + 1)), rivals * each)
    if not loss.epsilon > bias:
        return 1.0
    score = min((loss.epsilon - bias) / (deviation + 1e-300), 30.0 if light else 1e100)
    if is_normal:
        return rivals * math.erfc(score / math.sqrt(2)) / 2
    return rivals * (math.exp(-score * score / 2) if light else 1 / (1 + score * score))


def _by_means(question: Question, scale: float) -> _Splitter:
    """Play some of the decisions equally, and trust their mean rewards."""
    gaps, _, light, *_ = question.outline
    subsets = list(nets(gaps))

    def split(rounds: int) -> _Split | None:
        found = []
        for arms, miss in subsets:
            counts = _counts(question, np.isin(range(gaps.shape[1]), arms).astype(float), rounds)
            if counts is not None and counts[arms].all():
                deviation = scale * math.sqrt(2 / counts[counts > 0].min())
                loss = _choice_loss(question, miss, deviation, len(counts[counts > 0]) - 1, light)
                found.append(_Split(counts, loss, {}))
        return min(found, key=lambda it: it.losses, default=None)

    return split


def _by_least_squares(question: Question, readings: Measurements) -> _Splitter:
    """Estimate the differences of the rewards linearly, on a design that lowers their variances."""
    kind, shown, rewards, radius, sigma = readings
    rewards, p = rewards - rewards[0], np.full(len(shown), 1 / len(shown))

    def fitted(counts: Floats) -> Floats:
        """Return each decision's weights on the (decisions, readings) of one round."""
        roots = np.sqrt(counts)[:, None, None]
        inverse = np.linalg.pinv((shown * roots).reshape(-1, shown.shape[2]), 1e-10)
        weights = (rewards @ inverse).reshape(-1, *shown.shape[:2])
        return np.asarray(weights / np.where(roots, roots, np.inf)[:, 0])

    for _ in range(_STEPS):
        weights = fitted(p)
        weights -= weights.mean(axis=0)
        weights -= weights.mean(axis=2, keepdims=True) * (sigma is None)
        p = p * np.sqrt(np.square(weights).sum(axis=(0, 2))) + 1e-300
        p = np.maximum(p / p.sum(), 1e-8)

    def split(rounds: int) -> _Split | None:
        if (counts := _counts(question, p, rounds)) is None:
            return None
        weights, bias, variance = fitted(counts.astype(float)), 0.0, 0.0
        misses = np.tensordot(weights * counts[:, None], shown, 2) - rewards
        for own, miss in zip(weights, misses, strict=True):
            apart, off = weights - own, misses - miss
            spans = (
                np.ptp(apart, axis=2) / 2
                if sigma is None
                else sigma * np.linalg.norm(apart, axis=2)
            )
            variance = max(variance, float((np.square(spans) @ counts).max()))
            bias = max(bias, float((np.linalg.norm(off, axis=1) if kind == "ball" else off).max()))
        size = float(np.abs(rewards).max()) * 1e-9
        bias = (0.0 if bias <= size else math.inf) if radius == math.inf else (bias + size) * radius
        loss = _choice_loss(question, bias, math.sqrt(variance), len(weights) - 1, True)
        options = {"answers": np.arange(len(weights)), "offsets": np.zeros(len(weights))}
        return _Split(counts, loss, options | {"weights": weights, "symbols": sigma is None})

    return split


def _by_nearest_cell(question: Question, readings: Measurements) -> _Splitter:
    """Answer as the cell whose center is nearest to the mean readings."""
    from scipy.spatial.distance import cdist

    _, centers, gaps, radii, sigma = readings
    flat, answers, loss = (
        centers.reshape(len(centers), -1),
        gaps.argmin(axis=1),
        question.terms.loss,
    )
    losses, apart = (
        (gaps > loss.epsilon).astype(float) if loss.kind == "error" else gaps,
        cdist(flat, flat),
    )
    # The noise that it takes to reach each answer from each cell, the worst answer first.
    needed = np.array(
        [apart[:, answers == at].min(axis=1, initial=np.inf) for at in range(gaps.shape[1])]
    )
    order = np.argsort(-losses, axis=1)
    needed = np.take_along_axis(needed.T / (2 * MARGIN) - radii[:, None], order, axis=1)
    steps = _steps(losses, order)

    def split(rounds: int) -> _Split | None:
        counts = _counts(question, np.ones(gaps.shape[1]), rounds)
        if counts is None or not counts.all():
            return None
        scores = needed * math.sqrt(counts.min()) / (sigma or math.sqrt(0.5)) - math.sqrt(
            flat.shape[1]
        )
        chances = np.exp(-np.square(scores.clip(0.0, 30.0)) / 2)
        risks = (np.maximum.accumulate(chances, axis=1) * steps).sum(axis=1)
        options = {
            "weights": centers / counts[:, None],
            "offsets": -np.square(flat).sum(axis=1) / 2,
        }
        options |= {"answers": answers, "symbols": sigma is None}
        return _Split(counts, float(risks.max()), options)

    return split


def _splitters(question: Question, deadline: Deadline) -> Iterator[tuple[str, _Splitter]]:
    gaps, scale, _, readings, *_ = question.outline
    if scale is not None and question.terms.loss.table is None:
        yield "mean reward", _by_means(question, scale)
    if question.models.is_finite:
        most = MOST_NUMBERS / 200 if deadline.passed else MOST_NUMBERS
        if len(gaps) * gaps.size <= most and question.table.has_likelihood:
            yield "likelihood", _by_likelihood(question, deadline)
    elif readings is not None and readings.kind == "cells":
        if np.isfinite(readings.paid).all():
            yield "nearest cell", _by_nearest_cell(question, readings)
    elif (
        readings
        and len(gaps) * max(readings.shown.shape) * readings.shown[..., 0].size <= MOST_NUMBERS
    ):
        yield "least squares", _by_least_squares(question, readings)


class Commit(Method):
    """A fixed split of the rounds, with a tail bound on the choice that follows."""

    name, side, share = "split", "upper", 0.5
    takes_final = obeys_rules = takes_infinite = is_formula = True

    def refusal(self, question: Question) -> str | None:
        return unknown_rule(question.terms)

    def advice(self, question: Question) -> str | None:
        loss, is_finite = question.terms.loss, question.models.is_finite
        if unknown_rule(question.terms) and question.high.witness.method == "blind":
            return "No formula holds under a rule of your own. Fewer rounds may allow exact work."
        if not is_finite and loss.kind == "error" and not loss.epsilon:
            return "Where decisions tie, no design can find the best. Give an epsilon above 0."
        if question.high.value == math.inf:
            return "No bound on the gaps is known. Give the class a radius or finite ranges."
        return None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        rounds, terms, gaps = question.rounds, question.terms, question.outline.gaps
        if not terms.loss.is_final and np.isinf(gaps).any(axis=0).all():
            return
        for rule, split in _splitters(question, deadline):
            explored, best = rounds, math.inf
            while explored and (found := split(explored)) is not None:
                counts, risks = found.counts, np.broadcast_to(found.losses, len(gaps))
                if not (terms.loss.is_final or np.isinf(risks).any()):
                    risks = (
                        gaps[:, counts > 0] @ counts[counts > 0] + (rounds - counts.sum()) * risks
                    )
                    risks += terms.cohort * (
                        gaps[:, counts == 0].sum(axis=1) if terms.allowed else 0
                    )
                upper = question.overall(risks) * MARGIN
                yield Guarantee(
                    upper=upper,
                    method=self.name,
                    words=f"a fixed split of {counts.sum():,} rounds and a choice by {rule}",
                    kind=ExploreThenCommit,
                    options={"counts": counts, **found.options, **rule_options(terms)},
                    assumptions=question.outline.assumptions,
                ).end
                if terms.loss.is_final or not upper < 1.5 * best:
                    break
                explored, best = int(explored * (0.3 if deadline.passed else 0.7)), min(best, upper)
