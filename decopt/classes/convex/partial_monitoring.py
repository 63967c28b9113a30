"""Finite partial monitoring: a table of losses, and a table of the symbols that are seen."""

import math
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import Environment, Sampled
from decopt.classes.convex.hull import MAX_DECISIONS, ConvexHull
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints, Mask, frozen, sum_error
from decopt.core.display import Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_shaped, as_weights, cell
from decopt.core.names import (
    Labels,
    Names,
    Position,
    as_names,
    is_labelled,
    labels,
    listing,
    position,
)
from decopt.core.references import Foreign, Mixture, ReferenceLike
from decopt.numerics.games.program import GameProgram

#: Losses that differ by less than this share of the largest gap are tied.
TIE = 1e-9
MAX_OUTCOMES = 256
#: The search for a hard reference starts from this many faces, and makes this many moves.
_MOST_FACES, _MOST_MOVES = 8, 10
_LAYOUT = ("decisions", "outcomes")
_REASONS = {
    "hopeless": "no decision tells {} from {}, so regret grows as T",
    "hard": "telling {} from {} takes a decision that is worse than both, so regret grows as "
    "T^(2/3)",
    "easy": "neighbours, such as {} and {}, are told apart at no extra loss, so regret grows as "
    "sqrt(T)",
}


class GameKind(NamedTuple):
    """A game's kind, and the neighbours that decide it. A trivial game has none."""

    kind: str
    pair: tuple[int, int] | None


class _Geometry:
    """For each decision, the distributions over outcomes under which it is optimal.

    ``losses`` and ``signals`` are (decisions, outcomes), and a signal numbers the symbol shown.
    """

    def __init__(self, losses: Floats, signals: Ints) -> None:
        gaps = losses - losses.min(axis=0)
        self._gaps, self._signals = gaps / (gaps.max() or 1.0), signals

    @cached_property
    def full(self) -> list[int]:
        """The decisions whose cells have full dimension, with the first of any duplicates."""
        distinct: list[int] = []
        for at, row in enumerate(self._gaps):
            if (np.abs(self._gaps[distinct] - row).max(axis=1) > TIE).all():
                distinct.append(at)
        # One at a time, so that two near twins cannot rule each other out.
        for at in distinct[::-1]:
            others = [other for other in distinct if other != at]
            if _deepest(self._gaps[others] - self._gaps[at]) is None:
                distinct.remove(at)
        return distinct

    @cached_property
    def verdict(self) -> GameKind:
        """Classify the game. Only a pair that fails a test is checked for being neighbours."""
        if len(self.full) == 1:
            return GameKind("trivial", None)
        pairs = list(combinations(self.full, 2))
        everything = self._span(np.ones(len(self._gaps), dtype=bool))
        for pair in pairs:
            if not self._reveals(everything, pair) and self.border(pair) is not None:
                return GameKind("hopeless", pair)
        for pair in pairs:
            local = self._span(self._tied_with(pair))
            if not self._reveals(local, pair) and self.border(pair) is not None:
                return GameKind("hard", pair)
        return GameKind("easy", next(self.neighbours())[0])

    def neighbours(self) -> Iterator[tuple[tuple[int, int], Floats]]:
        """Yield each pair of neighbours, with a distribution inside the face that they share."""
        for pair in combinations(self.full, 2):
            if (inside := self.border(pair)) is not None:
                yield pair, inside

    def border(self, pair: tuple[int, int]) -> Floats | None:
        """Return a distribution inside the face that two full cells share, if they share one."""
        difference = self._difference(pair)
        # The distributions that tie the two are the mixtures of these, on two outcomes or one.
        above, below = np.flatnonzero(difference > 0), np.flatnonzero(difference < 0)
        level = np.flatnonzero(difference == 0)
        first = np.concatenate([np.repeat(above, len(below)), level])
        second = np.concatenate([np.tile(below, len(above)), level])
        spans = difference[first] - difference[second]
        shares = np.divide(difference[first], spans, out=np.zeros(len(spans)), where=spans > 0)

        tied = self._tied_with(pair)
        leads = self._gaps[[at for at in self.full if not tied[at]]] - self._gaps[pair[0]]
        leads = leads[:, first] * (1 - shares) + leads[:, second] * shares
        if (weights := _deepest(leads)) is None:
            return None
        size = len(difference)
        inside = np.bincount(first, weights * (1 - shares), size)
        return np.asarray(inside + np.bincount(second, weights * shares, size), dtype=float)

    def _difference(self, pair: tuple[int, int]) -> Floats:
        difference: Floats = self._gaps[pair[1]] - self._gaps[pair[0]]
        return difference

    def _tied_with(self, pair: tuple[int, int]) -> Mask:
        """Mark the decisions that tie with a pair wherever the two tie with each other."""
        difference, offsets = self._difference(pair), self._gaps - self._gaps[pair[0]]
        along = np.outer(offsets @ difference / (difference @ difference), difference)
        return np.asarray(np.abs(offsets - along).max(axis=1) <= TIE)

    def _span(self, decisions: Mask) -> Floats:
        """Return orthonormal columns that span the rows of these decisions' signal matrices."""
        from scipy.linalg import orth

        rows = [row == np.arange(row.max() + 1)[:, None] for row in self._signals[decisions]]
        return np.asarray(orth(np.concatenate(rows, dtype=float).T))

    def _reveals(self, span: Floats, pair: tuple[int, int]) -> bool:
        difference = self._difference(pair)
        return bool(np.abs(difference - span @ (difference @ span)).max() <= TIE)


def _deepest(leads: Floats) -> Floats | None:
    """Weigh the columns so that every row is positive, as evenly as leaves half the best margin."""
    even = np.full(leads.shape[1], 1 / leads.shape[1])
    if not len(leads):
        return even
    game = GameProgram.from_payoff(-leads).solve()
    margin, at_even = -game.upper, float((leads @ even).min())
    if margin <= TIE:
        return None
    share = 1.0 if 2 * at_even >= margin else margin / 2 / (margin - at_even)
    return np.asarray(share * even + (1 - share) * game.p)


class PartialMonitoring(ConvexHull):
    """A game in which decision a and outcome x cost ``losses[a, x]``, and show ``feedback[a, x]``.

    A model is a distribution over the outcomes, and the reward is minus the loss, which is not
    seen. So the class is the convex hull of the outcomes, with Hellinger or squared error between
    the chances of the symbols.

    Parameters
    ----------
    losses : (decisions, outcomes)
        An array, nested lists or a pandas frame, whose labels become the names.
    feedback : (decisions, outcomes)
        The symbols: strings, numbers or ``None``. Only their equality within a row matters.
    decision_names, outcome_names
        Distinct names; by default the positions, as strings.

    Attributes
    ----------
    symbols
        For each decision, the distinct symbols that it can show.
    signals
        The (decisions, outcomes) positions in ``symbols``.
    members
        The ``FiniteClass`` with one model for each outcome. Its outcomes are those positions.

    Examples
    --------
    >>> apples = PartialMonitoring(
    ...     [[0, 1], [1, 0]], [[None, None], ["good", "bad"]], decision_names=["sell", "taste"]
    ... )
    >>> apples.kind, apples.pair
    ('easy', ('sell', 'taste'))
    """

    members: FiniteClass

    def __init__(
        self,
        losses: ArrayLike,
        feedback: Any,
        *,
        decision_names: Labels = None,
        outcome_names: Labels = None,
    ) -> None:
        size, count = as_shaped(losses, "losses", _LAYOUT).shape
        if size > MAX_DECISIONS or count > MAX_OUTCOMES:
            raise InputError(
                f"losses has shape ({size:,}, {count:,}); the limits are {MAX_DECISIONS} decisions "
                f"and {MAX_OUTCOMES} outcomes. Use a smaller game."
            )
        labelled = losses if is_labelled(losses) else feedback
        shown = _symbols(feedback, losses, (size, count))
        decisions = as_names(labels(labelled, "index", decision_names), size, "decision_names")
        outcomes = as_names(labels(labelled, "columns", outcome_names), count, "outcome_names")
        self.outcome_names: Names = outcomes
        axes = [("decision", decisions), ("outcome", outcomes)]
        self.losses: Floats = as_floats(losses, "losses", _LAYOUT, axes)
        for index, symbol in np.ndenumerate(shown):
            if not isinstance(symbol, Hashable):
                raise InputError(
                    f"{cell('feedback', index, axes)} is a {type(symbol).__name__}; give a string, "
                    "a number or None."
                )
        rows = [[_plain(symbol) for symbol in row] for row in shown]
        self.symbols: tuple[tuple[Any, ...], ...] = tuple(tuple(dict.fromkeys(row)) for row in rows)
        places = [list(map(own.index, row)) for own, row in zip(self.symbols, rows, strict=True)]
        self.signals: Ints = frozen(np.array(places, dtype=np.int64))
        members = FiniteClass(
            np.eye(self.signals.max() + 1)[self.signals.T],
            noise="categorical",
            rewards=-self.losses.T,
            model_names=outcomes,
            decision_names=decisions,
        )
        super().__init__(members)

    @cached_property
    def _geometry(self) -> _Geometry:
        return _Geometry(self.losses, self.signals)

    @property
    def kind(self) -> str:
        """``"trivial"``, ``"easy"``, ``"hard"`` or ``"hopeless"``.

        Minimax regret is 0, or of order ``sqrt(T)``, ``T^(2/3)`` or ``T``. Losses within 1e-9 of
        the largest gap count as tied.
        """
        return self._geometry.verdict.kind

    @property
    def pair(self) -> tuple[str, str] | None:
        """The neighbouring decisions that decide ``kind``, or ``None`` in a trivial game."""
        pair, names = self._geometry.verdict.pair, self.decision_names
        return None if pair is None else (names[pair[0]], names[pair[1]])

    def at(self, outcome_probabilities: Any) -> Mixture:
        """Pick the model that draws outcomes with these chances, as a reference or a truth.

        Parameters
        ----------
        outcome_probabilities
            One chance for each outcome, in order or in a dict by name.

        Examples
        --------
        >>> PartialMonitoring([[0, 1], [1, 0]], [[0, 0], [0, 1]]).at([0.25, 0.75]).weights
        array([0.25, 0.75])
        """
        names = self.outcome_names
        return Mixture(as_weights(outcome_probabilities, "outcome_probabilities", "outcome", names))

    def signal(self, decision: int | str, symbol: Any) -> int:
        """Find a symbol among those that a decision can show, and refuse any other.

        :meta private:
        """
        at = position(decision, self.decision_names, "decision")
        if isinstance(symbol, Hashable) and _plain(symbol) in self.symbols[at]:
            return self.symbols[at].index(_plain(symbol))
        raise InputError(
            f'outcome is {symbol!r:.60}, but decision "{self.decision_names[at]}" shows one of '
            f"{self.symbols[at]!r:.200}. Give the symbol that was seen."
        )

    @property
    def coordinates(self) -> int:  # type: ignore[override]
        return max(len(self.outcome_names) - 1, 1)

    def outside(self, reference: ReferenceLike, argument: str) -> Floats | Foreign:
        """Refuse a bare vector, which could be taken for the decisions' means."""
        if np.asarray(reference, object).ndim < 2:
            raise InputError(
                f"{argument} is {reference!r:.60}; give game.at(outcome_probabilities), or one "
                "outcome."
            )
        return super().outside(reference, argument)

    def table_at(self, shares: Floats) -> FiniteClass:
        # Each outcome takes a share of what is left, which makes the simplex uniform.
        later = np.arange(len(self.outcome_names) - 1, 0, -1)
        left = np.cumprod(shares[:, : len(later)] ** (1 / later), axis=1)
        table: FiniteClass = self.table_of(np.abs(np.diff(left, prepend=1.0, append=0.0)))
        return table

    def hard_reference(self, gamma: float, divergence: str) -> Mixture:
        # Start on the faces between cells, and move to the adversary's own mixture.
        geometry, count = self._geometry, len(self.outcome_names)
        starts = [inside for _, inside in islice(geometry.neighbours(), _MOST_FACES)]
        if (pair := geometry.verdict.pair) is not None:
            starts.append(np.asarray(geometry.border(pair)))

        def tried(chances: Floats) -> tuple[float, Floats, Floats]:
            solution = self.program(gamma, Mixture(chances), divergence).solve()
            if solution.certificate is None:
                return solution.lower, chances, chances
            return solution.lower, chances, solution.prior @ solution.certificate["mixtures"]

        best = max(map(tried, [np.full(count, 1 / count), *starts]), key=lambda each: each[0])
        for _ in range(_MOST_MOVES):
            if not (moved := tried(best[2]))[0] > 1.001 * best[0]:
                break
            best = moved
        return Mixture(best[1])

    def dec_ceiling(self, gamma: float, divergence: str) -> float:
        """Take the value of learning nothing or, if less, of exploring beside the greedy decision.

        Write the losses as sums of scores of the decisions' symbols, plus a residual. A difference
        of losses then moves from the reference by at most ``sum_c R_c H_c`` and the residual's
        range, where ``R_c`` is the range of c's scores. Exploring c with chance ``e R_c / R`` costs
        ``e G + R^2 / (4 gamma e)``, for the largest gap G. At the best e that is ``R sqrt(G /
        gamma)``, which exceeds the first bound whenever e exceeds 1.

        :meta private:
        """
        blind = self.members.program(0.0, Position(0), "squared").solve().upper
        if divergence != "hellinger" or not gamma:
            return blind
        blocks = [np.eye(row.max() + 1)[:, row] for row in self.signals]
        shown, losses = np.vstack(blocks), self.losses - self.losses[0]
        scores = np.linalg.lstsq(shown.T, losses.T)[0].T

        def spread(table: Floats) -> float:
            return float(np.ptp(table[:, None] - table, axis=2).max())

        by_decision = np.split(scores, np.cumsum([*map(len, blocks)])[:-1], axis=1)
        explored = sum(map(spread, by_decision)) * math.sqrt(self.members.max_gap / gamma)
        size = float(np.abs(scores).sum(axis=1).max() + np.abs(self.losses).max()) + explored
        rounding = 8 * sum_error(len(shown) + 8) * size
        return min(blind, explored + spread(losses - scores @ shown) + rounding)

    def reward(self, decision: Any, outcome: Any) -> float:
        raise InputError(
            "This needs the reward of each outcome, and a partial-monitoring game shows only a "
            "symbol. E2D and ExO learn from the symbols alone."
        )

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        if truth is None:
            truth = Mixture(rng.dirichlet(np.ones(len(self.outcome_names))))
        model = self.members.rewarded_model(self.resolve(truth, "truth"))

        def sample(decision: int, rng: "np.random.Generator") -> Any:
            return self.symbols[decision][self.members.distributions.sample(model, decision, rng)]

        return Sampled(model.means, sample)

    def _title(self) -> str:
        size, count = self.losses.shape
        return f"PartialMonitoring: {counted(size, 'decision')} x {counted(count, 'outcome')}"

    def _rows(self) -> Rows:
        if self.pair is None:
            reason = f'"{self.decision_names[self._geometry.full[0]]}" is always optimal'
        else:
            reason = _REASONS[self.kind].format(*(f'"{name}"' for name in self.pair))
        return [
            ("decisions", listing(self.decision_names)),
            ("outcomes", listing(self.outcome_names)),
            ("kind", f"{self.kind}: {reason}"),
        ]


def _symbols(feedback: Any, losses: Any, shape: tuple[int, int]) -> Any:
    """Lay the symbols out as the losses are. Two frames are matched by label."""
    if is_labelled(feedback) and is_labelled(losses) and feedback.shape == shape:
        if {*feedback.index} != {*losses.index} or {*feedback.columns} != {*losses.columns}:
            raise InputError(
                "feedback and losses have different labels. Label both alike, or give an array."
            )
        feedback = feedback.loc[losses.index, losses.columns]
    table = np.asarray(feedback, dtype=object)
    if table.shape != shape:
        raise InputError(
            f"feedback has shape {table.shape}; give one symbol for each decision and outcome, "
            f"here {shape}."
        )
    return table


def _plain(symbol: Any) -> Any:
    """Read NaN, which is how a frame holds an empty cell and equals nothing, as ``None``."""
    return None if isinstance(symbol, (float, np.floating)) and np.isnan(symbol) else symbol
