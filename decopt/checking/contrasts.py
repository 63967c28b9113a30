"""The variances ``V_j(p)`` of what a design estimates, and the least total that any design has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from decopt.arrays import Floats, Ints, Mask
from decopt.checking.intervals import Arithmetic, Interval
from decopt.checking.variances import Information


class Contrasts(ABC):
    """Some contrasts, under a design p that has one distribution for each context."""

    assumptions: tuple[str, ...] = ()

    def __init__(self, contexts: Floats, playable: Mask, p: Floats) -> None:
        self.contexts, self.playable, self.p = contexts, playable, p

    def check(self) -> None:
        """Check what ``variances`` takes for granted."""
        return

    @abstractmethod
    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        """Bound some contrasts' variances from above."""

    @abstractmethod
    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """Bound ``min_q sum_j mass_j V_j(q)`` from below, over some contrasts."""

    def played(self, iv: Arithmetic, p: Floats) -> Interval:
        """Return a design's chances. An action that is not playable measures nothing."""
        return iv.where(self.playable, iv(p).normalised(), 0.0)


class CellContrasts(Contrasts):
    """``V_j(p) = E_c sum_a t_j(c, a) / p(c, a)``: t marks what just one of two policies plays."""

    def __init__(
        self, contexts: Floats, playable: Mask, p: Floats, policies: Ints, baseline: Ints
    ) -> None:
        super().__init__(contexts, playable, p)
        self.policies, self.baseline = policies, baseline

    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        costs = iv(self.contexts).normalised()[:, None] / self.played(iv, self.p)
        at, own = np.arange(len(self.contexts)), self.policies[rows]
        return iv.where(own != self.baseline, costs[at, own] + costs[at, self.baseline], 0.0).sum()

    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """By Cauchy-Schwarz, it is ``E_c (sum_a sqrt(sum_j mass_j t_j(c, a)))^2``."""
        iv, own, actions = mass.iv, self.policies[rows], range(self.p.shape[1])
        roots = [(mass @ ((own == a) != (self.baseline == a))).sqrt() for a in actions]
        return (iv.stack(roots, -1).sum().square() * iv(self.contexts).normalised()).sum()


class FeatureContrasts(Contrasts):
    """``V_j(p) = z_j' A(p)^-1 z_j``, with ``A(p) = E_c sum_a p(c, a) x(c, a) x(c, a)'``.

    ``targets(iv, rows)`` gives the z. ``guess`` is any design near the best, to aim the bound.
    """

    def __init__(
        self,
        contexts: Floats,
        playable: Mask,
        p: Floats,
        features: Floats,
        targets: Callable[[Arithmetic, Ints], Interval],
        count: int,
        sizes: Floats,
        guess: Floats,
    ) -> None:
        super().__init__(contexts, playable, p)
        self.rows, self.targets, self.count = features.reshape(p.size, -1), targets, count
        self.sizes, self.guess, self.information = sizes, guess, self._information(p)
        self.assumptions = self.information.assumptions

    def check(self) -> None:
        self.information.check(self.targets, self.count, self.sizes)

    def variances(self, iv: Arithmetic, rows: Ints) -> Interval:
        return self.information.variances(self.targets(iv, rows))

    def least_total(self, rows: Ints, mass: Interval) -> Interval:
        """For any u, ``z' A^-1 z >= 2 t u.z - t^2 u' A u``. Sum these, and take the best t."""
        iv, aim = mass.iv, self._information(self.guess)
        targets, cells = self.targets(iv, rows) @ aim.basis, iv(self.rows) @ aim.basis
        u = aim.guess(targets)
        seen = ((cells @ ((mass * u.T) @ u)) * cells).sum()
        by_context = iv.where(
            self.playable, seen.rearranged(lambda end: end.reshape(self.p.shape)), 0.0
        )
        most = (by_context.max() * iv(self.contexts).normalised()).sum()
        return (mass * (targets * u).sum()).sum().square() / most

    def _information(self, p: Floats) -> Information:
        @cache
        def rates(iv: Arithmetic) -> Interval:
            return (iv(self.contexts).normalised()[:, None] * self.played(iv, p)).rearranged(
                np.ravel
            )

        return Information(self.rows, rates)
