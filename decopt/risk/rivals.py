"""How far apart the members of a class are, and which are hard to serve together."""

from functools import lru_cache

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import EPS, Floats
from decopt.core.deadline import Deadline
from decopt.core.experiment import PLAIN, Terms
from decopt.core.names import Position
from decopt.noise.distributions import Model
from decopt.numerics.games.program import GameProgram
from decopt.risk.setting import rounded_losses

#: Members are compared with all the others until their tables have held this many cells.
_SCANNED_CELLS = 10**7
_FEWEST_SCANS, _MOST_SCANS = 4, 1024
#: Room for ``verify``, whose formulas for KL cancel.
_LEAST_KL = 1e-15


class Divergences:
    """The (models, decisions) divergences from a member, kept if all of them fit in memory."""

    def __init__(self, table: FiniteClass) -> None:
        self._own = table.distributions
        self.are_kept = len(table.means) <= 256 and len(table.means) * table.means.size <= 10**7
        size = None if self.are_kept else 0
        self.hellinger, self.kl = lru_cache(size)(self._hellinger), lru_cache(size)(self._kl)

    def kl_from(self, model: Model) -> Floats:
        """Bound ``KL(model || member)`` from above."""
        own = self._own
        if "kl" not in own.divergence_names:
            return np.where(own.distances(model, "hellinger", False) > 0, np.inf, 0.0)
        roots = np.sqrt(own.distances(model, "kl", True)) + own.drift(model, "kl")
        return np.square(roots) * (1 + own.rounding + 32 * EPS) + _LEAST_KL

    def _hellinger(self, member: int) -> Floats:
        return self._own.distances(self._own.member(member), "hellinger", False)

    def _kl(self, member: int) -> Floats:
        return self.kl_from(self._own.member(member))


class Rivals:
    """Which members of a class are hard to serve together, under some terms and any prior."""

    def __init__(
        self,
        table: FiniteClass,
        rounds: int,
        deadline: Deadline,
        terms: Terms = PLAIN,
        prior: Floats | None = None,
    ) -> None:
        self.table, self.rounds, self.terms = table, rounds, terms
        self.prior = None if prior is None else prior / prior.sum()
        #: The (models, choices) losses, rounded down.
        self.losses = rounded_losses(table, terms.loss)[0]
        self.divergences = Divergences(table)
        #: The best play that ignores the outcomes, and the members that answer it, heaviest first.
        if terms.loss.is_final:
            self.blind = GameProgram.from_payoff(self.losses).solve()
        else:
            self.blind = table.program(0.0, Position(0), "squared").solve()
        order = np.argsort(-self.blind.prior, kind="stable")
        self.core: list[int] = order[: max(np.count_nonzero(self.blind.prior), 2)].tolist()
        self._rows: dict[int, Floats] = {}
        count = len(table.means)
        scans = min(max(_SCANNED_CELLS // table.means.size, _FEWEST_SCANS), _MOST_SCANS, count)
        # Steps of the golden ratio spread over the class, however early they stop.
        spread = np.argsort(np.arange(scans) * 0.6180339887 % 1) * count // scans
        found = {}
        for member in dict.fromkeys([*self.core[:2], *spread.tolist()]):
            row = self._row(member)
            rival = int(row.argmax())
            found[min(member, rival), max(member, rival)] = float(row[rival])
            if deadline.passed:
                break
        #: Each scanned member with its hardest rival, hardest pair first.
        self.pairs = sorted((pair for pair in found if found[pair] > 0), key=lambda p: -found[p])

    @property
    def conflict(self) -> bool:
        """Whether no decision is best for every member."""
        return self.blind.lower > 0

    def widened(self, columns: Floats) -> Floats:
        """Repeat the last decision or choice of an array, until there are as many of each."""
        extra = max(self.losses.shape[1], self.table.means.shape[1]) - columns.shape[-1]
        return np.pad(columns, [(0, 0), (0, extra)], mode="edge") if extra else columns

    def blind_regret(self) -> float:
        """Bound from above the regret of playing ``blind.p`` in every round."""
        return max(self.blind.upper, 0.0) * self.rounds * (1 + 4 * EPS)

    def of(self, member: int) -> Floats:
        """Return the estimate for one member with each member."""
        if member not in self._rows:
            if len(self._rows) * len(self.table.means) > _SCANNED_CELLS:
                self._rows.clear()
            self._rows[member] = self._row(member)
        return self._rows[member]

    def patience(self) -> float:
        """Return the rounds in which the hardest pair's best compromise loses its estimate."""
        if not self.pairs:
            rate = self.divergences.hellinger(self.core[0])[self.core[1]].max()
            return 1 / max(float(rate), 1 / self.rounds)
        first, second = self.pairs[0]
        least = (self.losses[first] + self.losses[second]).min() / 2
        return float(self.of(first)[second] / least)

    def newcomers(self, family: list[int]) -> Floats:
        """Score each member by how hard it is against every best decision of a family.

        Those in the family score -1.
        """
        answers = self.losses.argmin(axis=1)
        hardest: dict[int, Floats] = {}
        for member in family:
            answer, row = int(answers[member]), self.of(member)
            hardest[answer] = np.maximum(hardest.get(answer, row), row)
        alike = np.bincount(answers[family], minlength=self.losses.shape[1])[answers]
        scores: Floats = np.sum(list(hardest.values()), axis=0) / np.sqrt(1 + alike)
        scores[family] = -1.0
        return scores

    def _row(self, member: int) -> Floats:
        information, final = self.divergences.hellinger(member), self.terms.loss.is_final
        risks = pair_risks(self.losses + self.losses[member], information, self.rounds, final)
        risks[member] = 0.0  # In a table of losses, even its best choice may cost something.
        return risks


def pair_risks(sums: Floats, information: Floats, rounds: float, final: bool) -> Floats:
    """Estimate the risk on pairs of models, from their summed losses and their Hellinger distances.

    A learner either plays the best compromise throughout, or pays to tell the two apart where
    information is cheapest, and the regret is about the harmonic sum of those costs. Before a final
    choice information is free. This only guides the choice of members, and no bound rests on it.
    """
    least = sums.min(axis=1) / 2
    rivals, risks = least > 1e-200, np.zeros(len(sums))
    if final:
        return np.asarray(least * np.exp(-np.sqrt(1.7 * rounds * information.max(1)).clip(0, 300)))
    cheapest = (information[rivals] / sums[rivals]).max(axis=1)
    risks[rivals] = 1 / (1 / (rounds * least[rivals]) + 2 * cheapest)
    return risks
