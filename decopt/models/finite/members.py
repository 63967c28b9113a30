"""What the members of a finite class emit. The base is a class of means alone."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from decopt.arrays import EPS, Floats, Ints, frozen
from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_number, as_vector
from decopt.names import Names


class Model(NamedTuple):
    """One model, a member or not, as its noise understands it."""

    means: Floats
    #: Whatever else fixes its distributions; each noise has its own form.
    parameters: Any = None
    #: Absolute error of the means, and relative error of the probabilities, if computed.
    mean_error: float = 0.0
    probability_error: float = 0.0


class Noise:
    """The members' mean rewards, with no distribution around them.

    A subclass adds distributions, and with them Hellinger, KL, likelihoods and sampling.
    ``means`` is (models, decisions) in Fortran order, which is how the engine scans it.
    """

    kind = "means"
    divergence_names: tuple[str, ...] = ("squared",)
    #: Whether squared error compares the decisions' means, and not finer ones.
    compares_means = True
    #: Absolute error of ``means``, relative error of the members' probabilities, and relative
    #: error of a divergence beyond a dozen epsilons.
    mean_error = 0.0
    probability_error = 0.0
    rounding = 0.0

    def __init__(self, means: Floats) -> None:
        self.means = frozen(np.asfortranarray(means))

    @cached_property
    def mean_range(self) -> tuple[float, float]:
        """The least and the largest mean."""
        return float(self.means.min()), float(self.means.max())

    @cached_property
    def largest_mean(self) -> float:
        """The largest size of a mean."""
        return max(map(abs, self.mean_range))

    @property
    def hellinger_constant(self) -> float:
        """A ``c`` with ``(f - r)^2 <= c H2``, for members and their mixtures."""
        raise self._no_distributions()

    def take(self, rows: Ints) -> Self:
        """Keep some members."""
        return type(self)(self.means[rows])

    def member(self, index: int) -> Model:
        """Return one member."""
        return Model(self.means[index].copy(), None, self.mean_error)

    def outside(self, reference: Any, decision_names: Names) -> Model:
        """Check a model that the user spelled out."""
        return Model(as_vector(reference, "reference", "decision", decision_names))

    def mix(self, weights: Floats) -> Model:
        """Return the mixture of the members."""
        error = self.mean_error + sum_error(len(weights)) * self.largest_mean
        return Model(weights.dot(self.means), None, error)

    def divergences(self, model: Model, divergence: str, reverse: bool = False) -> Floats:
        """Return ``D(member, model)``, or if ``reverse`` ``D(model, member)``, by decision."""
        if divergence == "squared":
            return np.square(self.means - model.means)
        return self._distances(model, divergence, reverse)

    def averaged_divergences(self, weights: Floats, divergence: str, reverse: bool) -> Floats:
        """Average :meth:`divergences` over the members as ``model``."""
        total = np.zeros(self.means.shape, order="F")
        for index in np.flatnonzero(weights).tolist():
            total += weights[index] * self.divergences(self.member(index), divergence, reverse)
        return total

    def drift(self, model: Model, divergence: str) -> float:
        """Bound what rounding in the members and in ``model`` does to a divergence's root."""
        if divergence == "squared":
            return self.mean_error + model.mean_error
        # For KL, a relative error e in the first argument moves it by e (KL + sqrt(2 KL)).
        return 2 * (self.probability_error + model.probability_error)

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        """Return each member's log-likelihood of an outcome; refuse an invalid one."""
        raise self._no_distributions()

    def reward(self, decision: int, outcome: Any) -> float:
        """Return the reward that an outcome pays; refuse an invalid one."""
        return as_number(outcome, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Any:
        """Draw the outcome of a decision."""
        raise self._no_distributions()

    def outcome_probabilities(self) -> Floats | None:
        """Return the (models, decisions, outcomes) table, where outcomes are finitely many."""
        return None

    def _distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        """Return Hellinger or KL, as :meth:`divergences` does."""
        raise self._no_distributions()

    def _no_distributions(self) -> InputError:
        return InputError(
            "This class has means alone, so it has squared error and nothing else: no Hellinger, "
            "KL, likelihood or sampling. Build it with FiniteClass.bernoulli or "
            "FiniteClass.gaussian (on the command line, give --noise)."
        )


def sum_error(terms: int) -> float:
    """Bound the relative error of an average over ``terms`` weights that were normalised."""
    return (terms + 2) * EPS
