"""Upper bounds on ``z' V^-1 z``, where ``V = sum_i weight_i row_i row_i'``.

Plain floats guess which columns are independent, a change of basis that brings V near I, and
``V^-1 z``. The bounds hold whatever the guesses are.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.proving import FLOATS, prove
from decopt.checking.rounding import UP
from decopt.core.arrays import Floats, Ints

#: A direction this much weaker than the strongest is taken for rounding, and the claim says so.
_RANK_TOLERANCE = 1e-12
_SPAN_TOLERANCE = 1e-9


class Information:
    """V, on as many columns as the rows with weight have rank."""

    def __init__(self, rows: Floats, weights: Callable[[Arithmetic], Interval]) -> None:
        from scipy.linalg import qr, solve_triangular

        rough = weights(FLOATS).high
        seen = np.flatnonzero(rough * rows.any(axis=1))
        self.rows, self._weights, self._seen = rows[seen], weights, seen
        self.gram, size = cache(self._gram), rows.shape[1]

        units = np.abs(self.rows).max(axis=0, initial=0.0)
        level = self.rows / np.where(units > 0, units, 1.0)
        triangle, order = qr(level / np.abs(level).max(axis=1)[:, None], mode="r", pivoting=True)
        strengths = np.abs(triangle.diagonal())
        self.rank = rank = int((strengths > _RANK_TOLERANCE * strengths.max(initial=0.0)).sum())
        self.kept, self.others = order[:rank], order[rank:]
        #: How each other column is made of the kept ones.
        self.recipe = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
        self.recipe *= units[self.others] / units[self.kept, None]

        weighted = np.sqrt(rough[seen])[:, None] * level[:, self.kept]
        heaviest_first = np.argsort(-np.abs(weighted).sum(axis=1))
        triangle, order = qr(weighted[heaviest_first], mode="r", pivoting=True)
        #: The change of basis. Its rows for the other columns are 0.
        self.basis = np.zeros((size, rank))
        self.basis[self.kept[order]] = solve_triangular(triangle[:rank], np.eye(rank))
        self.basis[self.kept] /= units[self.kept, None]

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What the bounds assume where V is singular."""
        words = (
            f"what p observes has rank {self.rank}, and spans what it must estimate: each other "
            f"column is a combination of {self.rank} to within {_SPAN_TOLERANCE:g} of its size"
        )
        return (words,) if self.rows[:, self.others].any() else ()

    def check(
        self, vectors: Callable[[Arithmetic, Ints], Interval], count: int, sizes: Floats
    ) -> None:
        """Check that V is invertible on the kept columns, and that those span the vectors.

        ``sizes`` is the largest entry of each column, in the numbers that make the vectors.
        """
        singular = "What p observes is too near to singular, or does not span all that matters."
        prove(lambda iv, _: (self.gram(iv)[1][None], 1.0), 1, singular, strict=True)
        observed = np.abs(self.rows).max(axis=0, initial=0.0)
        allowed = (_SPAN_TOLERANCE * np.maximum(sizes, observed) * (observed > 0))[
            None, self.others
        ]

        def misses(given: Interval) -> tuple[Interval, Floats]:
            return abs(given[:, self.others] - given[:, self.kept] @ self.recipe), allowed

        if len(self.others):
            cost = len(sizes)
            prove(lambda iv, rows: misses(iv(self.rows[rows])), len(self.rows), singular, cost=cost)
            prove(lambda iv, rows: misses(vectors(iv, rows)), count, singular, cost=cost)

    def guess(self, moved: Interval) -> Floats:
        """Guess ``V^-1 z`` for each row. Both are in the new basis."""
        gram = self.gram(moved.iv)[0].low.astype(float)
        return np.asarray(np.linalg.solve(gram, moved.low.astype(float).T).T)

    def variances(self, vectors: Interval) -> Interval:
        """Return, for each row z, a number that is at least ``z' V^-1 z``.

        For any u and ``r = z - V u``, that is ``u.z + u.r + r' V^-1 r``.
        """
        moved, (gram, defect) = vectors @ self.basis, self.gram(vectors.iv)
        guess = self.guess(moved)
        residual = moved - guess @ gram
        return ((moved + residual) * guess).sum() + residual.square().sum() / (1 - defect).clip(
            0, UP
        )

    def _gram(self, iv: Arithmetic) -> tuple[Interval, Interval]:
        """Return V in the new basis, and a bound on how far its eigenvalues are from 1."""
        moved = iv(self.rows) @ self.basis
        gram = (moved.T * self._weights(iv)[self._seen]) @ moved
        return gram, abs(gram - np.eye(self.rank)).sum().max() if self.rank else iv(0.0)
