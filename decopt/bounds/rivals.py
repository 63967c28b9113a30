"""Which members of a class are hard to serve together. This only guides the choice of models."""

import numpy as np

from decopt.arrays import Floats
from decopt.deadline import Deadline
from decopt.models.finite.model_class import FiniteClass

#: Members are compared with all the others until their tables have held this many cells.
_SCANNED_CELLS = 10**7
_FEWEST_SCANS, _MOST_SCANS = 4, 1024


class Rivals:
    """A rough regret for each pair of members, over ``rounds`` rounds.

    A learner either plays the best compromise throughout, or pays to tell the two apart at the
    decision where information is cheapest. The estimate is the harmonic sum of those two costs.
    """

    def __init__(self, table: FiniteClass, rounds: int, deadline: Deadline) -> None:
        self.table, self.rounds = table, rounds
        self._rows: dict[int, Floats] = {}
        count = len(table.means)
        scans = min(max(_SCANNED_CELLS // table.means.size, _FEWEST_SCANS), _MOST_SCANS, count)
        # Steps of the golden ratio spread over the class, however early they stop.
        spread = np.argsort(np.arange(scans) * 0.6180339887 % 1) * count // scans
        found = {}
        for member in spread.tolist():
            row = self._row(member)
            rival = int(row.argmax())
            found[min(member, rival), max(member, rival)] = float(row[rival])
            if deadline.passed and max(found.values()) > 0:
                break
        #: Each scanned member with its hardest rival, hardest pair first.
        self.pairs = sorted((pair for pair in found if found[pair] > 0), key=lambda p: -found[p])

    def of(self, member: int) -> Floats:
        """Return the estimate for one member with each member."""
        if member not in self._rows:
            if len(self._rows) * len(self.table.means) > _SCANNED_CELLS:
                self._rows.clear()
            self._rows[member] = self._row(member)
        return self._rows[member]

    def newcomers(self, family: list[int]) -> Floats:
        """Score each member by how hard it is against every best decision of a family.

        Those in the family score -1.
        """
        answers = self.table.gaps.argmin(axis=1)
        hardest: dict[int, Floats] = {}
        for member in family:
            answer, row = int(answers[member]), self.of(member)
            hardest[answer] = np.maximum(hardest.get(answer, row), row)
        alike = np.bincount(answers[family], minlength=self.table.gaps.shape[1])[answers]
        scores: Floats = np.sum(list(hardest.values()), axis=0) / np.sqrt(1 + alike)
        scores[family] = -1.0
        return scores

    def _row(self, member: int) -> Floats:
        distributions = self.table.distributions
        information = distributions.distances(distributions.member(member), "hellinger", False)
        gaps = (self.table.gaps + self.table.gaps[member]) / (2 * self.table.max_gap or 1.0)
        least = gaps.min(axis=1)
        rivals = least > 4 * distributions.mean_error / (self.table.max_gap or 1.0) + 1e-200
        row = np.zeros(len(gaps))
        cheapest = (information[rivals] / gaps[rivals]).max(axis=1)
        row[rivals] = 1 / (1 / (self.rounds * least[rivals]) + cheapest)
        return row
