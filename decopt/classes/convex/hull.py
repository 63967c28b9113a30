"""The convex hull of a finite class: every mixture of its members."""

from functools import partial
from typing import Any, Literal

import numpy as np

from decopt.classes.base import Chart, Environment, Extent, ModelClass, Sampled, heavy
from decopt.classes.convex.hull_program import Hellinger, HullProgram, HullTables, Squared
from decopt.classes.finite.distributions import SeparateRewards
from decopt.classes.finite.table import MemberTable
from decopt.core.arrays import EPS, Floats, Mask, sum_error
from decopt.core.deadline import Deadline
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import check_size
from decopt.core.names import Names, Position, as_names, listing
from decopt.core.references import Foreign, Mixture, Randomized, ReferenceLike
from decopt.noise import Categorical, Gaussian
from decopt.noise.distributions import Distributions
from decopt.numerics.games.program import check_scale

#: A step of the solver takes about decisions^4 operations.
MAX_DECISIONS = 128
#: The most models x features, where a feature is a cell's mean or an outcome's probability.
MAX_CELLS = 10**7
#: The most decisions^2 x features.
MAX_WORKING_CELLS = 10**7


class ConvexHull(Printable, ModelClass):
    """Every mixture of a finite class's members, as ``finite.convex_hull()`` gives it.

    It has squared error and, where outcomes are finitely many, Hellinger. A reference is given
    as for the finite class, which is kept as ``members``.

    >>> from decopt import FiniteClass, dec
    >>> needles = FiniteClass([[0.6, 0.5], [0.5, 0.6]])
    >>> round(dec(ConvexHull(needles), 100.0, reference=[0.55, 0.55]).value, 7)
    0.0025
    """

    def __init__(self, finite: MemberTable) -> None:
        if not isinstance(finite, MemberTable):
            raise InputError(f"finite is a {type(finite).__name__}, not a FiniteClass. Give one.")
        self.members = finite
        self.decision_names = self.members.decision_names
        if len(self.decision_names) > MAX_DECISIONS:
            raise InputError(
                f"The class has {len(self.decision_names):,} decisions; a convex hull takes at "
                f"most {MAX_DECISIONS}."
            )
        distributions = finite.distributions
        self._cells = cells = distributions.cells("hellinger")
        check_size(cells.distributions.means.shape, "The hull's table of members", MAX_CELLS)
        self._probabilities = cells.distributions.outcome_probabilities()
        self.default_divergence = "squared" if self._probabilities is None else "hellinger"
        self.sees_rewards = finite.sees_rewards
        #: Whether the members are coins, so that means in [0, 1] settle a mixture of them.
        self.is_binary = distributions.is_binary and finite.sees_rewards

    @property
    def default_estimator(self) -> Literal["regression"] | None:
        members = self.members.distributions
        by_means = members.compares_means and len(members.reference_layout) == 1
        return "regression" if by_means else None

    def extent(self) -> Extent:
        return self.members.extent()._replace(mixes=True)

    def outside(self, reference: ReferenceLike, argument: str) -> Floats | Foreign:
        return self.members.outside(reference, argument)

    @property
    def member_names(self) -> Names:
        return self.members.model_names

    def reward(self, decision: Any, outcome: Any) -> float:
        is_number = not self.is_binary and self.default_estimator is not None
        pay = super().reward if is_number else self.members.reward
        return pay(decision, outcome)

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        if isinstance(truth, Mixture):
            weights = self.resolve(truth, "truth").weights  # type: ignore[union-attr]

            def sample(decision: int, rng: "np.random.Generator") -> Any:
                member = Position(rng.choice(len(weights), p=weights))
                return self.members.sample(member, Position(decision), rng=rng)

            return Sampled(weights @ self.members.means, sample)
        if not self.is_binary:
            if self.default_estimator is None:
                raise InputError(
                    "Mean rewards do not settle this hull's outcomes. Give truth as a Mixture."
                )
            return super().environment(truth, sigma, rng)
        means = self.true_means(truth)
        return Sampled(means, lambda decision, rng: self.members.sample(means, decision, rng=rng))

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> HullProgram:
        if divergence not in ("squared", self.default_divergence):
            raise InputError(
                f'divergence is "{divergence}", but a convex hull has only "squared" and, for '
                'a noise that gives probabilities(), such as Bernoulli, "hellinger". '
                f'Use "{self.default_divergence}".'
            )
        distributions, decisions = self.members.distributions, len(self.decision_names)
        table = self._probabilities if divergence == "hellinger" else None
        cells = distributions.cells(divergence) if table is None else self._cells
        features = cells.distributions.means if table is None else table.reshape(len(table), -1)
        check_size(features.shape, "The hull's table of members", MAX_CELLS)
        check_size(
            (decisions, decisions, features.shape[1]), "The hull's slopes", MAX_WORKING_CELLS
        )
        weights = np.eye(decisions) if cells.weights is None else cells.weights
        if table is not None:
            weights = np.repeat(weights, table.shape[2], axis=0)

        if isinstance(reference := self.resolve(reference), Randomized):
            # An averaged squared distance is the distance to the average, plus the spread.
            shares = reference.weights
            places = features if table is None else np.sqrt(features)
            middle = shares @ places
            spread = shares @ np.square(places - middle) @ weights
            center = middle if table is None else middle * middle
            size = float(np.abs(places).max()) if table is None else 1.0
            drift = (
                2 * distributions.drift(distributions.member(0), divergence)
                + 4 * sum_error(len(shares)) * size
            )
        else:
            model = self.members.model(reference)
            inner = distributions.cell_model(model, divergence)
            given = inner.means if table is None else cells.distributions.probabilities_of(inner)
            center = np.ravel(np.asarray(given))
            spread, drift = np.zeros(decisions), distributions.drift(model, divergence)
        if table is None:
            check_scale(gamma, float(np.abs(features - center).max()) ** 2)
        else:
            check_scale(gamma, 2.0)
            drift += 2 * EPS
        used = weights.any(axis=1)
        penalty = (Squared if table is None else Hellinger)(center[used])
        tables = HullTables(
            distributions.means,
            features[:, used],
            weights[used],
            penalty,
            spread,
            distributions.mean_error,
            drift,
        )
        return HullProgram(tables, gamma)

    def chart(self, sigma: float) -> Chart:
        members = self.members
        even = np.full((1, len(members.means)), 1 / len(members.means))
        is_listed = members.distributions.outcome_probabilities() is not None
        is_bare = members.noise is None and members.sees_rewards and members.contexts is None
        if not (is_listed or is_bare):
            # Mixtures leave the noise's family, so the members stand in.
            return Chart(even, lambda *_: (0.0, even), lambda _: members)
        divergence, unit = ("hellinger", 1.0) if is_listed else ("squared", 1 / (4 * sigma**2))

        def inside(weights: Floats) -> Floats:
            kept = np.maximum(weights, 0.0) + (weights.max(axis=1, keepdims=True) <= 0)
            return np.asarray(kept / kept.sum(axis=1, keepdims=True))

        def hard(weights: Floats, gamma: float, deadline: Deadline) -> tuple[float, Floats]:
            found = self.program(unit * gamma, Mixture(weights), divergence).solve()
            if found.certificate is None:
                return found.lower, weights[None]
            return found.lower, heavy(found.certificate["mixtures"], found.prior)

        starts = np.vstack([even, np.eye(min(even.size, 32), even.size)])
        table = partial(self.table_of, sigma=sigma)
        return Chart(starts, hard, table, None if is_listed else sigma, inside=inside)

    def table_of(self, mixtures: Floats, sigma: float = 1.0) -> Any:
        """List some mixtures as a finite class. With no listed outcomes, the noise is Gaussian.

        :meta private:
        """
        members, means = self.members, mixtures @ self.members.means
        table: Distributions = Gaussian(sigma).tabulate(means)
        if (chances := members.distributions.outcome_probabilities()) is not None:
            mixed = np.tensordot(mixtures, chances, 1)
            shown = Categorical().tabulate(mixed / mixed.sum(axis=2, keepdims=True))
            table = SeparateRewards(shown, means)
        names = as_names(None, len(means), "models")
        return members.from_distributions(table, names, self.decision_names)

    def _title(self) -> str:
        count, decisions = self.members.means.shape
        return f"Convex hull of {counted(count, 'model')} x {counted(decisions, 'decision')}"

    def _rows(self) -> Rows:
        names = self.members.model_names
        return [("models", listing(names)), ("decisions", listing(self.decision_names))]
