"""The least worst risk, as a game between the Bayes designs found so far and the models.

Each prior's Bayes risk is a lower end. The best mixture of the designs gives an upper end, and its
worst prior the next one to answer. That is averaged with the best prior so far, or the loop crawls.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import spread
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.deadline import Deadline, now
from decopt.core.display import counted
from decopt.core.experiment import Loss
from decopt.core.program import End
from decopt.numerics.games.program import GameProgram
from decopt.numerics.jit import ready
from decopt.risk.bounds import Proof, TallyCertificate
from decopt.risk.covering import Covering
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.setting import finite_outcomes, rounded_losses, sample_of
from decopt.risk.subfamily import Subfamily
from decopt.risk.tally import kernels
from decopt.risk.tally.counts import Endings
from decopt.risk.tally.design import TabledDesign, mixed, table_of, whole_table
from decopt.risk.tally.space import MAX_MOVES, MAX_STATES, Space, Steps

#: The share of the best prior in the next one, and the least weight that a model keeps.
_SMOOTHING, _LEAST_WEIGHT = 0.5, 1e-4
#: About the seconds of a pass for each state and decision, and the fewest passes of a useful game.
_SECONDS_A_MOVE, _FEWEST_PASSES = 4e-9, 25
#: The most states in a game, whose designs are all kept, and in a table that lists its states.
MAX_GAME_STATES = 25 * 10**6
_MOST_LISTED, _MOST_KEPT_STEPS = 5 * 10**6, 6 * 10**7
#: The models that a game starts with, those that join it at a time, and the passes in between.
_FIRST_MODELS, _NEWCOMERS, _PASSES = 64, 24, 12
_MOST_PASSES, _MANY_MODELS = 5000, 1000
_WORTH_COMPILING = 10**5
#: Covers the flows that underflow.
_TINY = 1e-200


class _Models(NamedTuple):
    """Some members: their positions or parameters, chances, and losses rounded down and up."""

    labels: Any
    chances: Floats
    least: Floats
    most: Floats

    def take(self, rows: Ints) -> "_Models":
        return _Models(*(part[rows] for part in self))

    def then(self, others: "_Models") -> "_Models":
        return _Models(*map(np.concatenate, zip(self, others, strict=True)))


class Tallies(Method):
    """The exact recursion over the counts of each outcome at each decision."""

    name, side, words = "tally", "both", "the exact Bayes risk of a prior"
    takes_final = obeys_rules = takes_prior = takes_infinite = True

    def refusal(self, question: Question) -> str | None:
        models, loss = question.models, question.terms.loss
        table = models.finite() if models.is_finite else models.extent().table
        if table is None or table.contexts or finite_outcomes(table) is None:
            return "needs a list of the outcomes, as Bernoulli or categorical noise has"
        choices = len(loss.choices or models.decision_names) if loss.is_final else 1
        if len(models.decision_names) + choices > MAX_MOVES:
            return f"has a limit of {MAX_MOVES} decisions and choices together"
        return None

    def time(self, question: Question, later: list[Method]) -> float:
        return 0.9 if later else 1.0

    def advice(self, question: Question) -> str | None:
        if self.declines(question) or question.high.witness.method == self.name:
            return None
        return (
            "Fewer rounds or larger cohorts may let the exact recursion fit, and close the bracket."
        )

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        covering = None if question.models.is_finite else Covering.of(question.models)
        if covering is None and not question.models.is_finite:
            return
        chances = finite_outcomes(sample_of(question.models))
        assert chances is not None
        is_box = not (question.models.is_finite or question.models.extent().mixes)
        space = _space(question, np.asarray((chances > 0).any(axis=0) | is_box), deadline)
        if not space.layers:
            return
        if space.states > _WORTH_COMPILING:  # Asked for together, these are compiled side by side.
            ready(kernels.step_back, kernels.add_losses, kernels.step_forward, kernels.add_endings)
        is_whole = space.rounds == question.rounds
        if is_whole or space.stops:
            question.may_stop = space.stops
        game = _Game(question, space, covering)
        if question.prior is not None:
            yield from game.bayes(question.prior)
        else:
            yield from game.play(deadline if is_whole else deadline.share(0.3))


def _space(question: Question, possible: Mask, deadline: Deadline) -> Space:
    """Lay out as many rounds as the time allows, if those are enough to be worth it.

    Regret rises with the rounds, so fewer give a lower end. A final choice's risk falls, so there
    they give an upper end.
    """
    terms, is_game = question.terms, question.prior is None
    cohort = min(terms.cohort, question.rounds, 10**4)
    outcomes = min(math.comb(cohort + int(possible.sum(axis=1).max()) - 1, cohort), 10**9)
    passes = 0.8 if not is_game else _FEWEST_PASSES if question.target is None else 6
    seconds = _SECONDS_A_MOVE * len(possible) * outcomes / 2 * passes
    most = min(max(deadline.left / seconds, 1e4), MAX_GAME_STATES if is_game else MAX_STATES)
    # Without rules, the staged bound proves as much as the regret of most of the rounds.
    part = 0.3 if terms.loss.is_final else 0.9 if terms.allowed is None else 0.5
    fewest = math.ceil(question.rounds * part)
    if terms.loss.is_final and terms.allowed is not None and question.delta is None:
        fewest = 1  # No other proof keeps to every rule, so any rounds are better than none.
    lay_out = partial(Space, possible, question.rounds, terms, most)
    space = lay_out(fewest, Deadline(deadline.left / 2 + 0.1))
    if space.layers or terms.loss.is_final or not question.may_stop:
        return space
    # No other lower end holds where the rules can stop a run.
    return lay_out(1, Deadline(deadline.left / 2 + 0.1))


def _on_table(endings: Endings, loss: Loss, error: float, table: FiniteClass) -> Floats:
    """Bound a design's risk on each member. A run that leaves its table gets the largest loss."""
    chances, losses = finite_outcomes(table), rounded_losses(table, loss)[1]
    assert chances is not None
    counts, rounds = endings.bound(chances, loss.is_final, error), endings.counts.rounds
    strays = rounds * (chances * ~endings.counts.possible).sum(axis=2).max(axis=1)
    strays *= losses.max(axis=1) * (1 if loss.is_final else rounds)
    return np.asarray((counts[:, : losses.shape[1]] * losses).sum(axis=1) + strays)


class _Game:
    def __init__(self, question: Question, space: Space, covering: Covering | None) -> None:
        self.question, self.space, self.covering = question, space, covering
        self.loss = loss = question.terms.loss
        self.options = len(loss.choices or range(space.decisions)) * loss.is_final
        self.error = space.counts.error(len(space.layers))
        is_whole = space.rounds == question.rounds
        self.has_lower, self.has_upper = is_whole or not loss.is_final, is_whole or loss.is_final
        if covering is None:
            table, assured = question.table, question.chances
            assert assured is not None
            self.error += 4 * space.rounds * table.distributions.probability_error
            self.everyone = _Models(np.arange(len(assured)), assured, *question.losses)
        else:
            self.has_upper &= covering.can_prove
            self.error += 1e-13 * space.rounds
            shares = spread(1024, len(covering.low))
            # Hard models often lie on the faces of the box.
            shares = np.vstack([shares[:512], np.clip(1.3 * shares[512:] - 0.15, 0.0, 1.0)])
            self.everyone = self._at(covering.low + shares * (covering.high - covering.low))
        self.designs: list[tuple[list[Steps], Endings]] = []
        self._rng = np.random.default_rng(0)

    def bayes(self, prior: Floats) -> Iterator[End]:
        """Answer one prior."""
        used = np.flatnonzero(prior)
        _, chances, least, most = self.everyone.take(used)
        value, moves = self.space.best(chances, prior[used, None] * most)
        steps = 1 if self.loss.is_final else self.space.rounds
        rounding = steps * float(prior[used] @ (most - least).max(axis=1))
        error = self.error + 4 * len(used) * np.finfo(float).eps
        if self.has_lower:
            yield self._lower(
                max(value * (1 - error) - rounding * (1 + error), 0.0), used, prior[used]
            )
        if self.has_upper:
            upper = value * (1 + error) + _TINY * steps * most.max()
            if self.space.states > _MOST_LISTED and len(used) < _MANY_MODELS:
                yield self._upper(upper, whole_table(self.space, moves))
                return
            design = self.space.follow(moves)
            risks = partial(_on_table, self.space.endings(design, self.options), self.loss, error)
            yield self._upper(upper, table_of(self.space, design), risks=risks)

    def play(self, deadline: Deadline) -> Iterator[End]:
        """Yield both ends, once they meet or the time is nearly up."""
        question, everyone = self.question, self.everyone
        count = min(len(everyone.labels), _FIRST_MODELS)
        models = everyone.take(np.linspace(0, len(everyone.labels) - 1, count).round().astype(int))
        best = prior = np.full(count, 1 / count)
        risks, lower, seconds = np.empty((count, 0)), -1.0, 0.0
        # On a box, the proof of the upper end needs some of the slack and some of the time.
        is_covered = self.covering is not None and self.has_upper
        slack, searching = (
            (0.4, deadline.share(0.55)) if is_covered else (0.999, deadline.share(0.9))
        )
        top: tuple[float, list[Steps], Endings] | None = None
        for passes in range(1, _MOST_PASSES + 1):
            start = now()
            if (value := self._answer(models, prior)) > lower:
                lower, best = value, prior
            risks = np.column_stack([risks, self._risks(self.designs[-1][1], models)])
            game = GameProgram.from_payoff(risks).solve()
            enough = lower + slack * ((question.ratio - 1) * lower + question.tolerance)
            enough = max(
                enough, lower * (1 + 8 * self.error) + 2 * _TINY * everyone.most.sum(axis=1).max()
            )
            if question.target is not None:
                enough = (
                    math.inf
                    if lower > question.target
                    else max(enough, lower + slack * (question.target - lower))
                )
            seconds = now() - start
            is_over = searching.left < 2 * seconds or passes == _MOST_PASSES
            worst = game.prior
            is_due = passes % _PASSES == 0 and len(models.labels) < len(everyone.labels)
            if game.upper <= enough or is_over or is_due:
                design = mixed([steps for steps, _ in self.designs], game.p)
                endings = self.space.endings(design, self.options)
                upper, harder = self._hardest(endings, models.take(np.flatnonzero(best + worst)))
                if top is None or upper <= top[0] or is_covered:
                    top = upper, design, endings
                if upper <= enough or is_over or (game.upper <= enough and not len(harder.labels)):
                    break
                kept = np.flatnonzero((best + worst > 0) | (risks @ game.p > 0.98 * game.upper))
                models = models.take(kept).then(harder)
                best = np.append(best[kept], np.zeros(len(harder.labels)))
                self._forget(game.p, 40)
                risks = np.column_stack([self._risks(ends, models) for _, ends in self.designs])
                worst = GameProgram.from_payoff(risks).solve().prior
            elif len(self.designs) > 4 * len(risks) + 40 or self._size() > _MOST_KEPT_STEPS:
                risks = risks[:, self._forget(game.p, 0 if self._size() > _MOST_KEPT_STEPS else 40)]
            prior = _SMOOTHING * best + (1 - _SMOOTHING) * worst
            prior = prior * (
                prior >= _LEAST_WEIGHT * min((question.ratio - 1) * 100, 1) * prior.max()
            )
            prior /= prior.sum()
        if self.has_lower:
            yield self._lower(lower, models.labels[best > 0], best[best > 0])
        if self.has_upper and top is not None:
            yield self._proved(*top, lower, deadline)

    def _answer(self, models: _Models, prior: Floats) -> float:
        """Add a prior's Bayes design, and return a lower bound on its risk."""
        used = np.flatnonzero(prior)
        value, moves = self.space.best(models.chances[used], prior[used, None] * models.least[used])
        design = self.space.follow(moves)
        self.designs.append((design, self.space.endings(design, self.options)))
        return max(value * (1 - self.error) - _TINY * float(models.least.max()), 0.0)

    def _size(self) -> int:
        return sum(len(steps.states) for design, _ in self.designs for steps in design)

    def _forget(self, weights: Floats, latest: int) -> Ints:
        """Drop the designs with no weight, but for the latest. Return the places of the rest."""
        kept = np.flatnonzero((weights > 0) | (np.arange(len(weights)) >= len(weights) - latest))
        self.designs = [self.designs[at] for at in kept]
        return kept

    def _risks(self, endings: Endings, models: _Models) -> Floats:
        counts = endings.bound(models.chances, self.loss.is_final, self.error)
        risks: Floats = ((counts[:, : models.most.shape[1]] + _TINY) * models.most).sum(axis=1)
        return risks

    def _hardest(self, endings: Endings, hard: _Models) -> tuple[float, _Models]:
        """Return a design's worst risk, and the models that are worse for it than the hard ones."""
        models, risks = self.everyone, self._risks(endings, self.everyone)
        known = float(self._risks(endings, hard).max())
        if (covering := self.covering) is not None:
            # Climb from the hard models and the worst others, in ever smaller random steps.
            points = np.vstack([hard.labels, models.labels[np.argsort(-risks)[:16]]])[-64:]
            models = self._at(points)
            risks = self._risks(endings, models)
            for step in (0.06, 0.02, 0.006):
                moves = step * self._rng.standard_normal((4, *points.shape))
                tried = models.labels + moves * (covering.high - covering.low)
                near = self._at(tried.reshape(-1, points.shape[1]))
                models = models.then(near)
                risks = np.append(risks, self._risks(endings, near))
                rows = risks.reshape(5, -1).argmax(axis=0) * len(points) + np.arange(len(points))
                models, risks = models.take(rows), risks[rows]
        worse = np.flatnonzero(risks > known * (1 + 1e-9))
        worse = worse[np.argsort(-risks[worse])]
        # The very worst lie close together, so take some from all down the list.
        picks = np.unique(np.geomspace(1, max(len(worse), 1), _NEWCOMERS).astype(int) - 1)
        is_few = covering is not None or len(worse) <= _NEWCOMERS
        return max(float(risks.max()), known), models.take(worse[:48] if is_few else worse[picks])

    def _at(self, points: Floats) -> _Models:
        assert self.covering is not None
        points = np.clip(points, self.covering.low, self.covering.high)
        table = self.covering.box.table_of(points)
        chances = finite_outcomes(table)
        assert chances is not None
        return _Models(points, chances, *rounded_losses(table, self.loss))

    def _proved(
        self, upper: float, design: list[Steps], endings: Endings, lower: float, deadline: Deadline
    ) -> End:
        """Make the upper end of a design, which on a box takes a cover."""
        table, question = table_of(self.space, design), self.question
        if self.covering is None:
            return self._upper(upper, table)
        target = max(question.ratio * lower + question.tolerance, upper * 1.002)
        if question.target is not None:
            target = question.target if upper < question.target else math.inf
        cover = self.covering.cover(
            lambda chances: endings.bound(chances, self.loss.is_final, self.error) + _TINY,
            self.loss,
            self.space.rounds,
            target,
            deadline,
        )
        return self._upper(cover.upper, table, proof={"parents": cover.parents, "axes": cover.axes})

    def _lower(self, lower: float, labels: Any, weights: Floats) -> End:
        members: Subfamily | None = None
        if self.covering is not None:
            members, labels = self.covering.members(labels), np.arange(len(labels))
        certificate = TallyCertificate(members=labels.astype(np.int64), rounds=self.space.rounds)
        proof, terms = Proof(lower, weights, certificate), self.question.terms
        return self.question.proved(Tallies.name, proof, terms=terms, members=members)

    def _upper(self, upper: float, table: dict[str, object], **rest: Any) -> End:
        words = f"a design that is tabled over {counted(self.space.rounds, 'round')}"
        return Guarantee(
            upper=float(upper),
            method=Tallies.name,
            words=words,
            kind=TabledDesign,
            options=table,
            **rest,
        ).end
