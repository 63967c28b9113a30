"""A finite class as a table of members by decisions: its references, programs and outcomes."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from decopt.classes.base import Environment, ModelClass, Sampled, WithContexts
from decopt.classes.finite.distributions import Contextual
from decopt.classes.finite.game import GameCompiler, greedy_bounds
from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.display import DIVERGENCES, Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_number, as_rng, as_vector
from decopt.core.names import Names, Position, listing, position
from decopt.core.references import Foreign, Mixture, Randomized, ReferenceLike
from decopt.noise.base import MeansAlone, Noise
from decopt.noise.distributions import Distributions, Model
from decopt.numerics.games.program import GameProgram


class MemberTable(Printable, ModelClass):
    """All that a ``FiniteClass`` does once it is built."""

    can_mask = True

    @classmethod
    def from_distributions(
        cls, distributions: Distributions, model_names: Names, decision_names: Names
    ) -> Self:
        """Wrap parts that are already checked.

        :meta private:
        """
        models = cls.__new__(cls)
        MemberTable.__init__(models, distributions, model_names, decision_names)
        return models

    def __init__(
        self, distributions: Distributions, model_names: Names, decision_names: Names
    ) -> None:
        self.distributions = distributions
        self.model_names, self.decision_names = model_names, decision_names
        #: The (models, decisions) mean rewards.
        self.means: Floats = distributions.means
        #: Each model's best mean, and the largest gap in the class.
        self.best_means, self.max_gap = distributions.best_means, distributions.max_gap
        has_hellinger = "hellinger" in distributions.divergence_names
        self.default_divergence = "hellinger" if has_hellinger else "squared"
        self.sees_rewards = distributions.sees_rewards
        self.contexts = distributions if isinstance(distributions, Contextual) else None

    @property
    def noise(self) -> Noise | None:
        """The noise that the class was built with, if any."""
        noise = self.distributions.noise
        return None if isinstance(noise, MeansAlone) else noise

    @cached_property
    def gaps(self) -> Floats:
        """The (models, decisions) shortfall from each model's best mean."""
        return frozen(self.best_means[:, None] - self.means)

    @property
    def hellinger_constant(self) -> float | None:
        return self.distributions.hellinger_constant

    @property
    def scale(self) -> float | None:
        return self.distributions.scale

    @property
    def has_likelihood(self) -> bool:
        return self.distributions.has_likelihood

    def references(self, divergence: str) -> tuple[str, ...]:
        mixes = divergence == "squared" or self.distributions.mixes
        return ("mixture", "randomized", "member")[not mixes :]

    def outside(self, reference: ReferenceLike, argument: str) -> Floats | Foreign:
        if isinstance(reference, Foreign) or (type(reference) is np.ndarray and reference.ndim):
            return reference  # The distributions check it when they read it.
        if reference is None or np.isscalar(reference):
            raise InputError(
                f"{argument} is {reference!r}; give a member's position or name, the mean of each "
                "decision, a Mixture or a Randomized."
            )
        self.distributions.outside(reference, self.decision_names)
        if self.distributions.reference_layout != ("decisions",):
            return frozen(np.array(reference, dtype=float))
        return as_vector(reference, argument, "decision", self.decision_names)

    def model(self, reference: ReferenceLike, argument: str = "reference") -> Model:
        """Resolve any reference but ``Randomized`` to one model.

        :meta private:
        """
        match self.resolve(reference, argument):
            case Mixture(weights=weights):
                if weights.item(0) in (0.0, 1.0) and np.count_nonzero(weights) == 1:
                    return self.distributions.member(int(weights.argmax()))
                return self.distributions.mix(weights)
            case Position() as member:
                return self.distributions.member(member)
            case Randomized():
                raise InputError(
                    "This needs one model as the reference, and Randomized is not one. Give a "
                    "member, a Mixture or the means."
                )
            case outside:
                return self.distributions.outside(outside, self.decision_names)

    def rewarded_model(self, reference: ReferenceLike) -> Model:
        """Resolve a reference whose own mean rewards count, and not only its divergences.

        :meta private:
        """
        return self.distributions.with_rewards(self.model(reference))

    def divergences(
        self, reference: ReferenceLike, divergence: str | None = None, *, reverse: bool = False
    ) -> Floats:
        """Return the (models, decisions) table ``D(model, reference)``. KL may be infinite.

        Parameters
        ----------
        reference, divergence
            As in ``dec``.
        reverse
            Whether to give ``D(reference, model)``, which differs for KL alone.
        """
        given = self.default_divergence if divergence is None else divergence
        divergence = as_choice(given, "divergence", tuple(DIVERGENCES))
        if not isinstance(reference, Randomized):
            return self.distributions.divergences(self.model(reference), divergence, reverse)
        weights = reference.over(self.model_names)
        return self.distributions.averaged_divergences(weights, divergence, reverse)

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> GameProgram:
        """Compile the offset DEC to a matrix game. ``dec_program`` is the checked way in.

        :meta private:
        """
        return self.games.compile(gamma, reference, divergence, kept, self.model)

    @cached_property
    def games(self) -> GameCompiler:
        """What builds the class's games.

        :meta private:
        """
        return GameCompiler(self.distributions, (self.model_names, self.decision_names))

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        exact = self.distributions.compares_means and not self.distributions.mean_error
        return (
            greedy_bounds(self.distributions, gamma) if exact and divergence == "squared" else None
        )

    def log_likelihood(self, decision: int | str, outcome: Any) -> Floats:
        """Return each member's log-likelihood of the outcome of a decision, by position or name."""
        return self.distributions.log_likelihood(self._decision(decision), outcome)

    def square_loss(self, decision: int | str, outcome: Any) -> Floats:
        return self.distributions.square_loss(self._decision(decision), outcome)

    def reward(self, decision: int | str, outcome: Any) -> float:
        """Return the reward that the outcome of a decision pays."""
        return self.distributions.reward(self._decision(decision), outcome)

    def sample(self, model: ReferenceLike, decision: int | str, *, rng: Seed = None) -> Any:
        """Draw the outcome of a decision under a model.

        Parameters
        ----------
        model
            A member, or any one model that ``dec`` takes as a reference.

        Returns
        -------
        outcome
            A number or, in a contextual class, ``(context, reward)``.
        """
        return self.distributions.sample(
            self.model(model, "model"), self._decision(decision), as_rng(rng)
        )

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        model = self.rewarded_model(self.true_member(truth, rng))
        if self.contexts is not None:
            return WithContexts(self.contexts, model)
        return OneModel(self, model)

    def finite(self) -> Self:
        """Return the class as a table of members by decisions, which it already is."""
        return self

    def localize(self, reference: ReferenceLike, radius: float, *, kind: str = "value") -> Self:
        """Keep the models near a reference, under their names.

        A model on the boundary, to within rounding, is kept.

        Parameters
        ----------
        reference, radius, kind
            As in ``localized_dec``.

        Examples
        --------
        >>> from decopt import FiniteClass
        >>> models = FiniteClass([[0.5, 0.4], [0.5, 0.6], [0.5, 0.9]])
        >>> models.localize(0, 0.1).model_names
        ('0', '1')
        """
        return self.take(np.flatnonzero(self.near(reference, radius, kind)))

    def near(self, reference: ReferenceLike, radius: float, kind: str) -> Mask:
        """Mark the models that :meth:`localize` keeps.

        :meta private:
        """
        radius = as_number(radius, "radius")
        means = self.rewarded_model(reference).means
        if as_choice(kind, "kind", ("value", "gap")) == "value":
            distances = self.best_means - means.max()
        else:
            distances = np.abs(self.gaps - (means.max() - means)).max(axis=1)
        rounding = 4 * np.spacing(max(self.distributions.largest_mean, np.abs(means).max()))
        kept: Mask = distances <= radius + rounding
        if not kept.any():
            raise InputError(
                f"radius is {radius:g}, which keeps no model; the nearest needs "
                f"{distances.min():.6g}. Use a larger radius, or a member as the reference."
            )
        return kept

    def take(self, rows: Ints) -> Self:
        """Keep the members at the given positions.

        :meta private:
        """
        names = tuple(self.model_names[int(row)] for row in rows)
        return self.from_distributions(self.distributions.take(rows), names, self.decision_names)

    def _decision(self, decision: int | str) -> int:
        return position(decision, self.decision_names, "decision")

    def _title(self) -> str:
        count, decisions = self.means.shape
        size = f"{counted(count, 'model')} x {counted(decisions, 'decision')}"
        return f"FiniteClass ({self.distributions.kind}): {size}"

    def _rows(self) -> Rows:
        return [("models", listing(self.model_names)), ("decisions", listing(self.decision_names))]


class OneModel(Sampled):
    """A finite class's noise at one true model, which need not be a member."""

    def __init__(self, models: MemberTable, model: Model) -> None:
        super().__init__(model.means, partial(models.distributions.sample, model))
        self.models, self.model = models, model
