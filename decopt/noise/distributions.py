"""The distribution of each member of a finite class at each decision."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, StaysFrozen, frozen, sum_error
from decopt.core.inputs import Axes, as_vector
from decopt.core.names import Names
from decopt.noise.base import Noise

#: Up to this many numbers (64 MB), the divergences of all pairs of members are kept.
_MAX_PAIR_CELLS = 2**23


class Model(NamedTuple):
    """One model, a member or not."""

    #: Its mean rewards.
    means: Floats
    #: Whatever else fixes its distributions; each kind of :class:`Distributions` has its own form.
    parameters: Any = None
    #: Absolute error of the means, and relative error of the probabilities, if computed.
    mean_error: float = 0.0
    probability_error: float = 0.0


class Cells(NamedTuple):
    """A divergence as a sum over finer columns: ``D(a) = sum_k weights[k, a] D(cell k)``.

    A contextual class has a cell for each (context, action). Where the cells are the decisions,
    ``weights`` is ``None``.
    """

    distributions: "Distributions"
    weights: Floats | None
    #: How many cells one draw could come from, on average.
    choices: float

    def by_decision(self, by_cell: Floats) -> Floats:
        """Sum the last axis over each decision's cells."""
        return by_cell if self.weights is None else by_cell @ self.weights

    def by_cell(self, p: Floats) -> Floats:
        """Return the weight that ``p`` gives each cell."""
        return p if self.weights is None else self.weights @ p


class Distributions(StaysFrozen, ABC):
    """What the members of a finite class show and pay.

    ``means`` is the (models, decisions) mean rewards, in Fortran order, as the engine scans it.
    """

    #: The name that is printed, and the noise that it is made of, if any.
    kind: str
    noise: Noise | None = None
    divergence_names: tuple[str, ...] = ("squared", "hellinger", "kl")
    has_likelihood = True
    #: Whether a mixture of members has those divergences, and not squared error alone.
    mixes = False
    #: Whether an outcome tells its reward, and whether squared error is that of ``means``.
    sees_rewards = True
    compares_means = True
    #: Whether the outcomes are 0 and 1, and the chance of 1 was given exactly.
    is_binary = False
    #: The axes of a reference that the user spells out.
    reference_layout: tuple[str, ...] = ("decisions",)
    #: Absolute error of ``means``, relative error of the members' probabilities, and relative
    #: error of a divergence beyond a dozen epsilons.
    mean_error = 0.0
    probability_error = 0.0
    rounding = 0.0

    def __init__(self, means: Floats) -> None:
        self.means = frozen(np.asfortranarray(means))
        #: Each model's best mean, the largest gap, and the least and the largest mean.
        self.best_means: Floats = frozen(self.means.max(axis=1))
        worst_means = self.means.min(axis=1)
        self.max_gap = float((self.best_means - worst_means).max())
        self.mean_range = float(worst_means.min()), float(self.best_means.max())
        self.largest_mean = max(map(abs, self.mean_range))
        self._pairs: dict[str, tuple[Floats, Mask]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_pairs": {}}

    @property
    @abstractmethod
    def hellinger_constant(self) -> float | None:
        """A ``c`` with squared error at most ``c H2``, for members and their mixtures, if known."""

    @property
    def scale(self) -> float | None:
        """The outcomes' sub-Gaussian scale, if known. This one is right for bounded outcomes."""
        return None if self.hellinger_constant is None else self.hellinger_constant**0.5 / 2

    @cached_property
    def largest_squared_error(self) -> float:
        """A bound on the squared error between any two members."""
        return (self.mean_range[1] - self.mean_range[0]) ** 2

    @abstractmethod
    def take(self, rows: Ints) -> Self:
        """Keep some members."""

    @abstractmethod
    def member(self, index: int) -> Model:
        """Return one member."""

    @abstractmethod
    def outside(self, reference: Any, decision_names: Names) -> Model:
        """Check a model that the user spelled out."""

    @abstractmethod
    def mix(self, weights: Floats) -> Model:
        """Return the mixture of the members. Unless it ``mixes``, that has means alone."""

    @abstractmethod
    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        """Return Hellinger or KL, as :meth:`divergences` does."""

    @abstractmethod
    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        """Return each member's log-likelihood of an outcome; refuse an invalid one."""

    def reward(self, decision: int, outcome: Any) -> float:
        """Return the reward that an outcome pays, by default itself; refuse an invalid one."""
        assert self.noise is not None
        return self.noise.check_outcome(outcome)

    @abstractmethod
    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Any:
        """Draw the outcome of a decision."""

    def divergences(self, model: Model, divergence: str, reverse: bool = False) -> Floats:
        """Return ``D(member, model)``, or if ``reverse`` ``D(model, member)``, by decision."""
        if divergence == "squared":
            return self.squared_errors(model)
        return self.distances(model, divergence, reverse)

    def squared_errors(self, model: Model) -> Floats:
        """Return the squared error between each member and a model."""
        return np.square(self.means - model.means)

    def averaged_divergences(self, weights: Floats, divergence: str, reverse: bool) -> Floats:
        """Average :meth:`divergences` over the members as ``model``."""
        used, shape = np.flatnonzero(weights), self.means.shape
        if divergence == "squared" or reverse or shape[0] * self.means.size > _MAX_PAIR_CELLS:
            total = np.zeros(shape, order="F")
            for index in used.tolist():
                total += weights[index] * self.divergences(self.member(index), divergence, reverse)
            return total
        # An agent asks for this every round, so each member's table is computed once.
        if divergence not in self._pairs:
            self._pairs[divergence] = np.empty((shape[0], *shape[::-1])), np.zeros(shape[0], bool)
        tables, known = self._pairs[divergence]
        for index in used[~known[used]].tolist():
            tables[index] = self.distances(self.member(index), divergence, False).T
            known[index] = True
        if len(used) < shape[0]:  # A weight of 0 must not meet an infinite KL.
            weights, tables = weights[used], tables[used]
        by_decision: Floats = weights.dot(tables.reshape(len(used), -1)).reshape(shape[::-1])
        return by_decision.T

    def require(self, divergence: str) -> None:
        """Refuse a divergence that these distributions lack."""
        if divergence not in self.divergence_names and self.noise is not None:
            raise self.noise.refusal(divergence)

    def drift(self, model: Model, divergence: str) -> float:
        """Bound what rounding in the members and in ``model`` does to a divergence's root."""
        if divergence == "squared":
            return self.mean_error + model.mean_error
        # For KL, a relative error e in the first argument moves it by e (KL + sqrt(2 KL)).
        return 2 * (self.probability_error + model.probability_error)

    def with_rewards(self, model: Model) -> Model:
        """Return a model whose own mean rewards count, or refuse one that leaves them open."""
        return model

    def square_loss(self, decision: int, outcome: Any) -> Floats:
        """Return the square of how far an outcome is from what each member expects."""
        return np.square(self.means[:, decision] - self.reward(decision, outcome))

    def observed_means(self) -> Floats:
        """Return the (models, decisions, readings) mean of what is seen."""
        return self.means[:, :, None]

    def outcome_probabilities(self) -> Floats | None:
        """Return the (models, decisions, outcomes) table, where outcomes are finitely many."""
        return None

    def chances_below(self, edges: Floats) -> Floats | None:
        """Return each member's chance of an outcome of at most each (decisions, edges) entry."""
        return None

    def probabilities_of(self, model: Model) -> Floats | None:
        """Return one model's row of :meth:`outcome_probabilities`."""
        return None

    def geometric_mean(self, weights: Floats) -> Floats | None:
        """Spell out the ``R`` that minimises ``sum_M weights[M] KL(R || M)``, if that can be."""
        return None

    def cells(self, divergence: str) -> Cells:
        """Split a divergence into cells."""
        return Cells(self, None, self.means.shape[1])

    def cell_model(self, model: Model, divergence: str) -> Model:
        """Return a model as a model of those cells."""
        return model

    def unpaid(self) -> "Distributions":
        """Return these distributions for outcomes that are seen, but are not the reward."""
        return self

    def saved(self) -> dict[str, Any] | None:
        """Return the names and arrays that a saved file holds, if there is such a form."""
        return None

    def averaged_means(self, weights: Floats) -> Model:
        """Return a mixture's mean rewards, as a model that has nothing else."""
        error = self.mean_error + sum_error(len(weights)) * self.largest_mean
        return Model(weights.dot(self.means), None, error)


class Tabulating(Noise, ABC):
    """A noise with its own :class:`Distributions`, which is quicker or holds more than means."""

    @abstractmethod
    def tabulate(self, means: Floats) -> Distributions:
        """Lay out checked means, with one row for each member.

        :meta private:
        """


def given_means(noise: Noise, reference: Any, decision_names: Names) -> Floats:
    """Check a reference that is one mean for each decision."""
    means = as_vector(reference, "reference", "decision", decision_names)
    axes: Axes = [("decision", decision_names)]
    noise.check_means(means, "reference", axes)
    return means
