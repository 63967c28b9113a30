"""A finite class in interval arithmetic, from its raw numbers and the textbook formulas.

A cell is an arm, or a (context, action) pair. A decision plays one cell, or for a policy one in
each context. An interval's ``.a`` and ``.b`` are its ends, and only ends are ever ordered.
``x == 0`` holds only if both ends are 0.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from decopt.checking.claims import Plain

Interval: TypeAlias = Any


class Law(NamedTuple):
    """The distribution at one cell: its mean, and its outcomes' chances or its sigma if known."""

    mean: Interval
    chances: Sequence[Interval] = ()
    sigma: Interval = None


#: A model gives the law at each cell. A reference is a list of models, each with its weight.
Model: TypeAlias = Callable[[int], Law]
Weights: TypeAlias = list[tuple[int, Interval]]


class IntervalClass:
    """The class of a claim, evaluated on demand with ``bits`` of precision."""

    def __init__(self, raw: Plain, bits: int) -> None:
        from mpmath.ctx_iv import MPIntervalContext

        # A context of our own, as the precision of mpmath.iv belongs to the whole process.
        self.iv = iv = MPIntervalContext()
        iv.prec = bits
        self.raw, self.noise = raw, raw["noise"]
        self.models, self.decisions = len(raw["model_names"]), len(raw["decision_names"])
        # mpmath rounds exp and log from a few guard digits, so their results are widened.
        self._margin = 1 + iv.mpf([-1, 1]) / 2 ** (bits - 8)
        self.member, self.gap = cache(self._member), cache(self._gap)
        self._extremes = cache(self._least_and_best)
        #: For each decision, the cells that it plays and their chances.
        self.plays: list[Weights] = [[(cell, iv.one)] for cell in range(self.decisions)]
        if "policies" in raw:
            actions = len(raw["means"][0][0])
            contexts = self.normalised(raw["context_probabilities"])
            self.plays = [
                [(context * actions + policy[context], chance) for context, chance in contexts]
                for policy in raw["policies"]
            ]

    def total(self, terms: Iterable[Interval]) -> Interval:
        return sum(terms, self.iv.zero)

    def largest(self, terms: Sequence[Interval]) -> Interval:
        return self.iv.mpf([max(term.a for term in terms), max(term.b for term in terms)])

    def log(self, x: Interval) -> Interval:
        return self.iv.ln(x) * self._margin

    def exp(self, x: Interval) -> Interval:
        return self.iv.one if x == 0 else self.iv.exp(x) * self._margin

    def normalised(self, weights: Sequence[float]) -> Weights:
        """Return the places with a positive weight, each with its share of the sum."""
        used = [(at, self.iv.mpf(weight)) for at, weight in enumerate(weights) if weight]
        total = self.total(weight for _, weight in used)
        return [(at, weight / total) for at, weight in used]

    def reference(self, given: Plain) -> list[tuple[Model, Interval]]:
        """Return the models that divergences are taken from, each with its weight."""
        ((kind, value),) = given.items()
        if kind == "randomized":
            return [(self.member(at), weight) for at, weight in self.normalised(value)]
        if kind == "member":
            return [(self.member(value), self.iv.one)]
        if kind == "mixture":
            return [(self._mixture(self.normalised(value)), self.iv.one)]
        shared = self.raw.get("sigma", ())
        return [(self._model(value, shared[0] if len(shared) == 1 else None), self.iv.one)]

    def mean(self, member: int, decision: int) -> Interval:
        """Return a member's mean reward for a decision."""
        return self._over_cells(decision, lambda cell: self.member(member)(cell).mean)

    def span(self, member: int) -> Interval:
        """Return a member's largest gap."""
        least, best = self._extremes(member)
        return best - least

    def divergence(self, name: str, first: Model, second: Model, decision: int) -> Interval:
        """Return ``D(first(decision), second(decision))``."""
        return self._over_cells(
            decision, lambda cell: self._between(name, first(cell), second(cell))
        )

    def kl(self, first: Sequence[Interval], second: Sequence[Interval]) -> Interval:
        """Return ``sum P log(P / Q)`` over outcomes."""
        pairs = [(p, q) for p, q in zip(first, second, strict=True) if p != 0]
        if any(q == 0 for _, q in pairs):
            return self.iv.inf
        return self.total(p * self.log(p / q) for p, q in pairs)

    def _between(self, name: str, first: Law, second: Law) -> Interval:
        sqrt = self.iv.sqrt
        if name == "squared":
            return (first.mean - second.mean) ** 2
        if first.chances and name == "kl":
            return self.kl(first.chances, second.chances)
        if first.chances:
            # (sqrt P - sqrt Q)^2, in a form that is exactly 0 where P is Q.
            pairs = [
                (p, q) for p, q in zip(first.chances, second.chances, strict=True) if p + q != 0
            ]
            return self.total(((p - q) / (sqrt(p) + sqrt(q))) ** 2 for p, q in pairs)
        s, t, shift = first.sigma, second.sigma, (first.mean - second.mean) ** 2
        if s is None or t is None:
            raise ValueError(f"the class and the reference do not settle the divergence {name}")
        if name == "kl":
            return self.log(t / s) + (s**2 - t**2 + shift) / (2 * t**2)
        return 2 - 2 * sqrt(2 * s * t / (s**2 + t**2)) * self.exp(-shift / (4 * (s**2 + t**2)))

    def _over_cells(self, decision: int, term: Callable[[int], Interval]) -> Interval:
        play = self.plays[decision]
        return term(play[0][0]) if len(play) == 1 else self.total(w * term(at) for at, w in play)

    def _gap(self, member: int, decision: int) -> Interval:
        return self._extremes(member)[1] - self.mean(member, decision)

    def _least_and_best(self, member: int) -> tuple[Interval, Interval]:
        if self.noise != "categorical" and "policies" not in self.raw:
            given = self.raw["means"][member]
            return self.iv.mpf(min(given)), self.iv.mpf(max(given))
        means = [self.mean(member, decision) for decision in range(self.decisions)]
        return -self.largest([-mean for mean in means]), self.largest(means)

    def _member(self, member: int) -> Model:
        table = self.raw["probabilities" if self.noise == "categorical" else "means"]
        sigma = self.raw.get("sigma", [None])
        return self._model(table[member], sigma[member % len(sigma)])

    def _model(self, entries: Any, sigma: Any) -> Model:
        number = self.iv.mpf
        if "policies" in self.raw:
            entries = [entry for context in entries for entry in context]
            sigma = sigma and [entry for context in sigma for entry in context]

        @cache
        def law(cell: int) -> Law:
            if self.noise == "categorical":
                total = self.total(map(number, entries[cell]))
                chances = [number(chance) / total for chance in entries[cell]]
                paid = zip(chances, self.raw["rewards"][cell], strict=True)
                return Law(self.total(chance * reward for chance, reward in paid), chances)
            mean = number(entries[cell])
            if self.noise == "bernoulli":
                return Law(mean, (1 - mean, mean))
            return Law(mean, sigma=sigma and number(sigma[cell]))

        return law

    def _mixture(self, weights: Weights) -> Model:
        if len(weights) == 1:
            return self.member(weights[0][0])

        @cache
        def law(cell: int) -> Law:
            parts = [(self.member(at)(cell), weight) for at, weight in weights]
            outcomes = range(len(parts[0][0].chances))
            chances = [self.total(w * part.chances[k] for part, w in parts) for k in outcomes]
            return Law(self.total(w * part.mean for part, w in parts), chances)

        return law
