"""What each decision reveals about the best one, under a prior."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Mask, sum_error
from decopt.errors import InputError
from decopt.models.finite.model_class import FiniteClass
from decopt.noise.divergences import kl_terms

GAINS = ("variance", "mutual")


class Gains(NamedTuple):
    """Each decision's gain, and what rounding leaves certain of it."""

    values: Floats
    low: Floats
    high: Floats


class Beliefs:
    """A prior, with the members grouped by their best decision. A tie goes to the first."""

    def __init__(
        self, models: FiniteClass, prior: Floats, gain: str, available: Mask | None = None
    ) -> None:
        support = np.flatnonzero(prior)
        means = models.means if available is None else np.where(available, models.means, -np.inf)
        best = means.argmax(axis=1)[support]
        order = best.argsort(kind="stable")
        best, members = best[order], support[order]
        self._starts = np.flatnonzero(np.concatenate([[True], best[1:] != best[:-1]]))
        weights = prior[members]
        #: The decisions that may be best, and the chance that each is.
        self.candidates = best[self._starts]
        self.chances = np.add.reduceat(weights, self._starts)
        self._shares = weights / self.chances[np.searchsorted(self.candidates, best)]
        self._mutual, seen = gain == "mutual", models.distributions
        self._table = (_outcomes(models) if self._mutual else seen.observed_means())[members]
        # Measured from the likeliest member, and later from the likeliest group, a nearly certain
        # prior loses no digits.
        self._offsets = self._table - self._table[weights.argmax()]
        if self._mutual and seen.is_binary:  # 1 - mean was rounded.
            self._offsets[..., 0] = -self._offsets[..., 1]

    def gains(self) -> Floats:
        """Return each decision's gain."""
        return self._total(self._terms(self._shifts()))

    def bracketed_gains(self) -> Gains:
        """Return each decision's gain, with bounds on it."""
        unit = 4 * sum_error(len(self._shares) + self._table.shape[2])
        sizes, likeliest = self._conditional(np.abs(self._offsets)), self.chances.argmax()
        sizes += sizes[likeliest]
        sizes[likeliest] = 0.0
        shifts, errors = self._shifts(), unit * (sizes + self._expected(sizes))
        ends = self._terms(shifts - errors), self._terms(shifts + errors)
        low = np.where(np.abs(shifts) <= errors, 0.0, np.minimum(*ends))
        pad = (16 if self._mutual else 1) * unit
        underflow = np.finfo(float).tiny * self._offsets.any(axis=(0, 2))
        return Gains(
            self._total(self._terms(shifts)),
            self._total(low) * (1 - pad),
            self._total(np.maximum(*ends)) * (1 + pad) + underflow,
        )

    def _shifts(self) -> Floats:
        """Return how far each mean, or outcome's chance, moves on learning the best decision."""
        conditional = self._conditional(self._offsets)
        conditional -= conditional[self.chances.argmax()]
        return conditional - self._expected(conditional)

    def _terms(self, shifts: Floats) -> Floats:
        if not self._mutual:
            return shifts * shifts
        conditional = self._conditional(self._table)
        # An outcome that only a nearly excluded member can emit may underflow in the mixture.
        mixed = np.maximum(self._expected(conditional), np.finfo(float).smallest_subnormal)
        return np.maximum(kl_terms(conditional, mixed, shifts), 0.0)

    def _conditional(self, table: Floats) -> Floats:
        return np.add.reduceat(self._shares[:, None, None] * table, self._starts)

    def _expected(self, by_candidate: Floats) -> Floats:
        mean: Floats = np.einsum("b,bak->ak", self.chances, by_candidate)
        return mean

    def _total(self, terms: Floats) -> Floats:
        total: Floats = np.einsum("b,bak->a", self.chances, terms)
        return total


def _outcomes(models: FiniteClass) -> Floats:
    if (table := models.distributions.outcome_probabilities()) is None:
        raise InputError(
            'gain is "mutual", which needs a table of outcomes, and this '
            f'{models.distributions.kind} class has none. Use gain="variance", or a noise that '
            "gives probabilities()."
        )
    return table
