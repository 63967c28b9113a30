"""A finite class in intervals, evaluated on demand from its saved numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import Claim, require, weights
from decopt.checking.rounding import UP
from decopt.core.arrays import Ints


class Law(NamedTuple):
    """An array of distributions.

    ``given`` is their means as the file has them, and ``None`` for a mixture. ``chances`` has the
    outcomes along a further axis, where those are listed.
    """

    mean: Interval
    given: Any = None
    chances: Interval | None = None
    sigma: Any = None


def hellinger_terms(p: Interval, q: Interval) -> Interval:
    """Return ``(sqrt p - sqrt q)^2``, which is exactly 0 where p is q."""
    same = (p.low == q.high) & (p.high == q.low)
    return p.iv.where(same, 0.0, (p.sqrt() - q.sqrt()).square())


def kl_terms(p: Interval, q: Interval) -> Interval:
    """Return ``p log(p / q) - p + q``, which is never negative. These sum to KL."""
    return (p * (p / q).clip(0.0, UP).log() + (q - p)).clip(0.0, UP)


TERMS = {"hellinger": hellinger_terms, "kl": kl_terms}


def coin(chance: Interval) -> Interval:
    """Return the chances of 0 and of 1, along a new last axis."""
    return chance.iv.stack([1 - chance, chance], -1).clip(0.0, 1.0)


def listed_chances(iv: Arithmetic, noise: Claim, means: Any) -> Interval | None:
    """Return the chance of each outcome at the given means, if the noise has finitely many."""
    if noise["noise"] == "bernoulli":
        return coin(iv(means))
    if noise["noise"] == "own" and "probabilities" in noise["tables"]:
        rows = noise["tables"]["probabilities"]
        return iv(rows[_found(rows[:, 0], means), 1:]).normalised()
    if noise["noise"] == "binomial" and (trials := noise["trials"]) <= 256:
        success, failure = iv(means) / trials, (trials - iv(means)) / trials
        rising, falling = [iv(np.ones(np.shape(means)))], [iv(np.ones(np.shape(means)))]
        for count in range(trials):  # The first of these has the binomial coefficient.
            rising.append(rising[-1] * success * (trials - count) / (count + 1))
            falling.append(falling[-1] * failure)
        return (iv.stack(rising, -1) * iv.stack(falling[::-1], -1)).clip(0.0, 1.0)
    return None


def divergence(noise: Claim, name: str, first: Law, second: Law) -> Interval:
    """Return ``D(first, second)``, entry by entry."""
    iv, kind, a, b = first.mean.iv, noise["noise"], first.mean, second.mean
    if name == "squared":
        if first.chances is not None and kind == "categorical" and "mean_rewards" in noise:
            return (first.chances - second.chances).square().sum()
        return (a - b).square()
    terms = TERMS[name]
    if kind == "bernoulli" and first.given is not None and second.given is not None:
        return terms(a, b) + terms(1 - a, 1 - b)
    if kind in ("means", "categorical") or first.given is None or second.given is None:
        p, q = (x.chances or listed_chances(iv, noise, x.given) for x in (first, second))
        if p is None or q is None:
            raise ValueError(f"the class and the reference do not settle the divergence {name}")
        return terms(p, q).sum()
    if kind == "binomial":
        trials = iv(noise["trials"])
        one = (terms(a, b) + terms(*((trials - x).clip(0.0, UP) for x in (a, b)))) / trials
        return trials * one if name == "kl" else -2 * (trials * (-one / 2).log1p()).expm1()
    if kind == "poisson":
        return terms(a, b) if name == "kl" else -2 * (-terms(a, b) / 2).expm1()
    if kind == "exponential":
        return terms(b, a) / b if name == "kl" else 2 * terms(a, b) / (a + b)
    if kind == "gaussian":
        return _gaussian(name, (a - b).square(), iv(first.sigma), iv(second.sigma))
    rows = noise["tables"][name]
    return iv(rows[_found(rows[:, 0] + 1j * rows[:, 1], first.given + 1j * second.given), 2])


def _gaussian(name: str, shift: Interval, s: Interval, t: Interval) -> Interval:
    """Compare Gaussians of deviations s and t, whose means' squared distance is ``shift``."""
    if name == "kl":
        excess = ((s - t) * (s + t) / t.square()).clip(-1.0, UP)  # This is s^2 / t^2 - 1.
        return ((excess - excess.log1p() + shift / t.square()) / 2).clip(0.0, UP)
    spread = s.square() + t.square()
    log_affinity = (-(s - t).square() / spread).log1p() / 2 - shift / (4 * spread)
    return (-2 * log_affinity.expm1()).clip(0.0, 2.0)


def _found(keys: Any, wanted: Any) -> Any:
    """Return where each wanted key stands in a sorted table of a user's own noise."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    if (keys[places] != wanted).any():
        raise ValueError("the noise's tables lack an entry")
    return places


#: One model, or an array of members, in whatever form its table uses.
Model = Any


class Table(ABC):
    """Members by decisions. Arrays of members and of decisions broadcast against each other."""

    def __init__(self, saved: Claim, decisions: int, width: int) -> None:
        self.saved, self.models, self.decisions = saved, len(saved["model_names"]), decisions
        #: How many decisions the claim's weights list, and about how many terms an entry takes.
        self.listed, self.width = decisions, width
        self._known: dict[tuple[Arithmetic, bytes], tuple[Interval, Interval]] = {}

    @abstractmethod
    def members(self, iv: Arithmetic, members: Any) -> Model:
        """Return the members at these positions."""

    @abstractmethod
    def outside(self, iv: Arithmetic, given: Any) -> Model:
        """Return a model that the claim spells out."""

    @abstractmethod
    def mixture(self, iv: Arithmetic, members: Ints, shares: Interval) -> Model:
        """Return a mixture of some members."""

    @abstractmethod
    def means(self, iv: Arithmetic, members: Any, decisions: Any) -> Interval:
        """Return the members' mean rewards."""

    @abstractmethod
    def divergence(self, name: str, first: Model, second: Model, decisions: Any) -> Interval:
        """Return ``D(first(decision), second(decision))``."""

    def largest_ratio(self, iv: Arithmetic) -> Interval:
        """Bound the likelihood ratio of any two members from above."""
        return iv(UP)

    def model(self, iv: Arithmetic, reference: Claim) -> Model:
        """Return a saved reference that is one model."""
        ((kind, given),) = reference.items()
        require(kind != "randomized", "The reference is not one model.")
        if kind == "outside":
            return self.outside(iv, given)
        members, shares = self.drawn(iv, reference)
        return (
            self.mixture(iv, members, shares) if len(members) > 1 else self.members(iv, members[0])
        )

    def drawn(self, iv: Arithmetic, reference: Claim) -> tuple[Ints, Interval]:
        """Return the members that a reference weighs, and their shares."""
        ((kind, given),) = reference.items()
        if kind == "member":
            require(0 <= given < self.models, "The reference is not a member.")
            return np.array([given]), iv([1.0])
        return support(iv, weights(given, "reference", self.models))

    def gaps(self, iv: Arithmetic, members: Any, decisions: Any) -> Interval:
        """Return the shortfalls from each member's best decision."""
        best = self.extremes(iv, members)[1]
        return (best - self.means(iv, members, decisions)).clip(0.0, UP)

    def extremes(self, iv: Arithmetic, members: Any) -> tuple[Interval, Interval]:
        """Return each member's least and best mean reward."""
        distinct, places = np.unique(members, return_inverse=True)
        if (key := (iv, distinct.tobytes())) not in self._known:
            means = self.means(iv, distinct[:, None], np.arange(self.decisions))
            self._known[key] = means.min(), means.max()
        least, best = self._known[key]
        return least[places.reshape(np.shape(members))], best[places.reshape(np.shape(members))]

    def model_name(self, member: int) -> str:
        """Name a member in a reason."""
        return f'model "{self.saved["model_names"][member]}"'

    def decision_name(self, decision: int) -> str:
        """Name a decision in a reason."""
        return f'decision "{self.saved["decision_names"][decision]}"'


def support(iv: Arithmetic, given: Any) -> tuple[Ints, Interval]:
    """Return the places with a positive weight, and their shares of the sum."""
    used = np.flatnonzero(given)
    return used, iv(given[used]).normalised()


class FiniteTable(Table):
    """A ``FiniteClass``. A model is a function from an array of cells to their laws.

    A cell is an arm, or a (context, action) pair. A decision plays one cell in each context, and a
    class without contexts has one context.
    """

    def __init__(self, saved: Claim) -> None:
        self.has_outcomes = saved["noise"] == "categorical"
        self.entries = self._by_cell(saved["probabilities" if self.has_outcomes else "means"])
        self.sigma = self._by_cell(saved["sigma"]) if saved["noise"] == "gaussian" else None
        #: The chance of each context, and the (decisions, contexts) cells that are played.
        self.contexts, self.plays = np.ones(1), np.arange(self.entries.shape[1])[:, None]
        if "policies" in saved:
            used, actions = np.flatnonzero(saved["context_probabilities"]), saved["means"].shape[2]
            self.contexts = saved["context_probabilities"][used]
            self.plays = saved["policies"][:, used] + actions * used
        outcomes = self.entries.shape[2] if self.has_outcomes else 1
        super().__init__(saved, len(self.plays), len(self.contexts) * outcomes)
        #: The mean rewards, where the file gives them.
        is_plain = not self.has_outcomes and "policies" not in saved
        self.given = saved.get("mean_rewards", self.entries if is_plain else None)
        self._ends = None if self.given is None else (self.given.min(1), self.given.max(1))

    def members(self, iv: Arithmetic, members: Any) -> Callable[[Any], Law]:
        rows, sigma = np.asarray(members)[..., None], self.sigma
        return lambda cells: self._law(
            iv,
            self.entries[rows, cells],
            cells,
            None if sigma is None else sigma[rows % len(sigma), cells],
        )

    def outside(self, iv: Arithmetic, given: Any) -> Callable[[Any], Law]:
        entries = np.reshape(given, self.entries.shape[1:])
        shared = self.sigma[0] if self.sigma is not None and len(self.sigma) == 1 else None
        return lambda cells: self._law(
            iv, entries[cells], cells, None if shared is None else shared[cells]
        )

    def mixture(self, iv: Arithmetic, members: Ints, shares: Interval) -> Callable[[Any], Law]:
        def law(cells: Any) -> Law:
            parts = self.members(iv, members)(cells.ravel())
            mean = (shares[:, None] * parts.mean).sum(0)
            chances = self.chances(parts)
            mixed = chances and (shares[:, None, None] * chances).sum(0)
            places = np.arange(cells.size).reshape(cells.shape)
            return Law(mean[places], chances=mixed and mixed[places])

        return law

    def chances(self, law: Law) -> Interval | None:
        """Return the chance of each outcome, if there are finitely many."""
        return law.chances or listed_chances(law.mean.iv, self.saved, law.given)

    def means(self, iv: Arithmetic, members: Any, decisions: Any) -> Interval:
        if self.given is not None:
            return iv(self.given[members, decisions])
        paid = self.saved["rewards"] if self.has_outcomes else self.entries
        means = self.over_contexts(self.members(iv, members)(self.plays[decisions]).mean)
        return means.clip(paid.min(), paid.max())

    def extremes(self, iv: Arithmetic, members: Any) -> tuple[Interval, Interval]:
        if self._ends is None:
            return super().extremes(iv, members)
        return iv(self._ends[0][members]), iv(self._ends[1][members])

    def divergence(self, name: str, first: Model, second: Model, decisions: Any) -> Interval:
        cells = self.plays[decisions]
        return self.over_contexts(divergence(self.saved, name, first(cells), second(cells)))

    def over_contexts(self, by_cell: Interval) -> Interval:
        """Average the last axis."""
        if len(self.contexts) == 1:
            return by_cell[..., 0]
        return (by_cell * by_cell.iv(self.contexts).normalised()).sum()

    def largest_ratio(self, iv: Arithmetic) -> Interval:
        chances = self.chances(self.members(iv, np.arange(self.models))(np.unique(self.plays)))
        return iv(UP) if chances is None else (chances.max(0) / chances.min(0)).max().max()

    def _law(self, iv: Arithmetic, given: Any, cells: Any, sigma: Any) -> Law:
        if not self.has_outcomes:
            return Law(iv(given), given, sigma=sigma)
        chances = iv(given).normalised()
        return Law((chances * self.saved["rewards"][cells]).sum(), chances=chances)

    def _by_cell(self, table: Any) -> Any:
        return table if self.has_outcomes else table.reshape(len(table), -1)
