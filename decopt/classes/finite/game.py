"""How a finite class and a reference compile to a matrix game."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from decopt.core.arrays import EPS, Floats, Ints, Mask, packed, sum_error
from decopt.core.errors import InputError
from decopt.core.names import Names
from decopt.core.references import Mixture, Randomized, ReferenceLike
from decopt.noise.distributions import Distributions, Model
from decopt.numerics import hellinger
from decopt.numerics.games.payoff import ALL_KEPT, NO_TABLE, NO_VECTOR, Payoff
from decopt.numerics.games.program import GameProgram, check_scale

Resolve = Callable[[ReferenceLike], Model]

_BLOCK_CELLS = 2**14
_BY_MEANS = ("decisions",)


class GameCompiler:
    """Builds a class's games. An agent asks for one every round, so what they share is kept.

    It holds no reference to the class, so that dropping a class frees its table at once.
    """

    def __init__(self, members: Distributions, names: tuple[Names, Names]) -> None:
        self._members, self._names = members, names
        self._gap_error = 2 * members.mean_error
        # No reference within the class's range of means is farther than this from a member.
        self._width = members.mean_range[1] - members.mean_range[0]
        self._vector = members.means.shape[1:] if members.reference_layout == _BY_MEANS else None
        self._mixing_error = sum_error(len(members.means)) * members.largest_mean

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "roots"}

    def compile(
        self,
        gamma: float,
        reference: ReferenceLike,
        divergence: str,
        kept: Mask | None,
        resolve: Resolve,
    ) -> GameProgram:
        """Build the game at a reference.

        ``resolve`` turns any reference but ``Randomized`` into one model.
        Squared error of means needs no table: the engine computes it as it scans.
        """
        members, center, spread, table = self._members, NO_VECTOR, NO_VECTOR, NO_TABLE
        rounding, by_means = members.rounding, divergence == "squared" and members.compares_means
        if isinstance(reference, Randomized):
            weights = reference.over(self._names[0])
            rounding += sum_error(len(weights))
            if by_means:
                model = members.averaged_means(weights)
                center, spread = model.means, weights.dot(members.squared_errors(model))
                check_scale(gamma, self._width**2)
            else:  # Any member stands for all in the rounding.
                model = members.member(0)
                averaged = members.averaged_divergences(weights, divergence, False)
                table = self._finite(averaged, gamma, divergence, kept)
            drift = 2 * members.drift(model, divergence)
        elif by_means:
            center, drift, reach = self._center(reference, resolve)
            check_scale(gamma, reach * reach)
        elif divergence == "hellinger" and members.is_binary and self._is_blend(reference):
            table, drift = hellinger.from_mixture(self.roots, reference.weights), self.blend_drift
            check_scale(gamma, 2.0)
        else:
            model = resolve(reference)
            table = self._finite(members.divergences(model, divergence), gamma, divergence, kept)
            drift = members.drift(model, divergence)
        mask = ALL_KEPT if kept is None else kept.view()
        parts = (
            members.means.T, members.best_means, center, spread, table, mask, float(gamma),
            members.max_gap, rounding, self._gap_error, drift, NO_VECTOR,
        )  # fmt: skip
        return GameProgram(packed(Payoff, parts))

    @cached_property
    def roots(self) -> Floats:
        """The (outcomes, decisions, models) roots of the chances, where there is such a table."""
        roots: Floats = np.sqrt(np.asarray(self._members.outcome_probabilities()).T, order="C")
        return roots

    @cached_property
    def blend_drift(self) -> float:
        """What rounding can do to the Hellinger distance from a mixture."""
        count = len(self._members.means)
        return self._members.drift(self._members.mix(np.full(count, 1 / count)), "hellinger")

    def _is_blend(self, reference: ReferenceLike) -> bool:
        """Tell whether a reference mixes several members. One member has no rounding."""
        if type(reference) is not Mixture:
            return False
        weights = reference.among(self._names[0]).weights
        return weights.item(0) not in (0.0, 1.0) or int(np.count_nonzero(weights)) > 1

    def _center(self, reference: ReferenceLike, resolve: Resolve) -> tuple[Floats, float, float]:
        """Return a reference's means, their drift, and the farthest that a member can be."""
        members = self._members
        if type(reference) is np.ndarray:
            if reference.shape == self._vector and reference.dtype.char == "d":
                # Means within the class's own range need no further check.
                means, (low, high) = reference.tolist(), members.mean_range
                if low <= min(means) and max(means) <= high and not math.isnan(sum(means)):
                    return reference.copy(), members.mean_error, self._width
        elif self._is_blend(reference):
            drift = self._gap_error + self._mixing_error
            return reference.weights.dot(members.means), drift, self._width
        model = members.with_rewards(resolve(reference))
        reach = members.largest_mean + math.hypot(*model.means.tolist())
        return model.means, members.drift(model, "squared"), reach

    def _finite(self, table: Floats, gamma: float, divergence: str, kept: Mask | None) -> Floats:
        """Lay out divergences by decision, and refuse an infinite one that would count."""
        table = np.ascontiguousarray(table.T)
        largest = 2.0 if divergence == "hellinger" else float(table.max())
        if largest == np.inf:
            counts = gamma > 0 if kept is None else kept & (gamma > 0)
            table = np.where(counts, table, 0.0)
            decision, model = map(int, np.unravel_index(table.argmax(), table.shape))
            if (largest := float(table[decision, model])) == np.inf:
                raise InputError(
                    f'KL is infinite for model "{self._names[0][model]}" at decision '
                    f'"{self._names[1][decision]}": it has an outcome that the reference rules '
                    'out, so no p attains the DEC. Use divergence="hellinger", or a reference that '
                    "gives every outcome some chance."
                )
        check_scale(gamma, largest)
        return table


def greedy_bounds(members: Distributions, gamma: float) -> tuple[Ints, Floats]:
    """Return each member's best decision, and its worst case with that member as the reference."""
    greedy, bounds = members.means.argmax(axis=1), np.empty(len(members.means))
    step = max(1, _BLOCK_CELLS // len(bounds))
    for decision in np.unique(greedy):
        means, rows = members.means[:, decision], np.flatnonzero(greedy == decision)
        gaps = (members.best_means - means) * (1 + 4 * EPS)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            scores = means - means[some, None]
            scores *= scores * (-gamma * (1 - 8 * EPS))
            scores += gaps
            bounds[some] = scores.max(axis=1)
    return greedy, bounds
