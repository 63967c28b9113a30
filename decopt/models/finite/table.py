"""A finite class: a table of models by decisions."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.inputs import (
    Axes,
    as_choice,
    as_distributions,
    as_floats,
    as_indices,
    as_number,
    as_rng,
    as_shaped,
    check_size,
)
from decopt.models.finite.bernoulli import Bernoulli, check_means
from decopt.models.finite.categorical import Categorical
from decopt.models.finite.contextual import Contextual
from decopt.models.finite.game import compile_game, greedy_bounds
from decopt.models.finite.gaussian import Gaussian, as_sigma
from decopt.models.finite.hull import ConvexHull
from decopt.models.finite.members import Model, Noise
from decopt.models.finite.steps import COVERED, WarmSteps
from decopt.models.protocol import divergence_of
from decopt.names import Labels, Names, as_names, labels, listing, position
from decopt.programs import GameProgram
from decopt.references import Mixture, Randomized, Reference, is_member


class FiniteClass(Printable):
    """Finitely many models, each with a mean reward for each decision. Larger is better.

    The constructor takes means alone, which allows squared error only. The class methods add
    distributions, and with them Hellinger and KL.

    Parameters
    ----------
    means : (models, decisions)
        An array, nested lists or a pandas frame, whose labels become the names.
    model_names, decision_names
        Distinct names; by default the positions, as strings.

    Examples
    --------
    >>> models = FiniteClass([[0.6, 0.5], [0.5, 0.6]], decision_names=["left", "right"])
    >>> models.gaps.round(3).tolist()
    [[0.0, 0.1], [0.1, 0.0]]
    """

    noise: Noise
    model_names: Names
    decision_names: Names

    def __init__(
        self, means: ArrayLike, *, model_names: Labels = None, decision_names: Labels = None
    ) -> None:
        table, axes = _table(means, model_names, decision_names)
        self._adopt(Noise(table), axes[0][1], axes[1][1])

    @classmethod
    def bernoulli(
        cls, means: ArrayLike, *, model_names: Labels = None, decision_names: Labels = None
    ) -> Self:
        """Rewards of 0 or 1, with the given (models, decisions) means."""
        table, axes = _table(means, model_names, decision_names)
        check_means(table, "means", axes)
        return cls.from_noise(Bernoulli(table), axes[0][1], axes[1][1])

    @classmethod
    def gaussian(
        cls,
        means: ArrayLike,
        sigma: ArrayLike = 1.0,
        *,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """Gaussian rewards. ``sigma`` broadcasts against the (models, decisions) means."""
        table, axes = _table(means, model_names, decision_names)
        return cls.from_noise(Gaussian(table, as_sigma(sigma, table.shape)), axes[0][1], axes[1][1])

    @classmethod
    def categorical(
        cls,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        *,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """Finitely many outcomes, which may tell more than their rewards do.

        ``probabilities`` is (models, decisions, outcomes), and ``rewards`` is (outcomes,) or
        (decisions, outcomes).
        """
        layout = ("models", "decisions", "outcomes")
        shape = as_shaped(probabilities, "probabilities", layout).shape
        axes = _axes(shape, model_names, decision_names)
        probabilities = as_distributions(probabilities, "probabilities", layout, axes)
        by_decision = np.asarray(rewards, dtype=object).ndim > 1
        rewards = as_floats(rewards, "rewards", layout[1:] if by_decision else layout[2:])
        if rewards.shape != shape[-rewards.ndim :]:
            raise InputError(
                f"rewards has shape {rewards.shape}; give (outcomes,) or (decisions, outcomes), "
                f"here {shape[2:]} or {shape[1:]}."
            )
        noise = Categorical(probabilities, np.broadcast_to(rewards, shape[1:]))
        return cls.from_noise(noise, axes[0][1], axes[1][1])

    @classmethod
    def contextual(
        cls,
        means: ArrayLike,
        context_probabilities: ArrayLike,
        policies: ArrayLike,
        *,
        noise: str | None = None,
        sigma: ArrayLike = 1.0,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """A contextual bandit whose decisions are the given policies.

        ``means`` is (models, contexts, actions), and ``policies`` is (policies, contexts), of
        actions. ``noise`` is ``None``, ``"bernoulli"`` or ``"gaussian"``. An outside reference is
        a (contexts, actions) table, and an outcome is ``(context, reward)``.
        """
        means = as_floats(means, "means", ("models", "contexts", "actions"))
        count, contexts, actions = means.shape
        chances = as_distributions(context_probabilities, "context_probabilities", ("contexts",))
        table = as_indices(policies, "policies", ("policies", "contexts"), actions, "action")
        if not contexts == len(chances) == table.shape[1]:
            raise InputError(
                f"means has {contexts} contexts, context_probabilities {len(chances)} and "
                f"policies {table.shape[1]}; give all three the same contexts."
            )
        check_size((count, len(table)), "The table of models by policies")
        axes = _axes((count, len(table)), model_names, labels(policies, "index", decision_names))
        flat = means.reshape(count, -1)
        if noise is None:
            cells = Noise(flat)
        elif as_choice(noise, "noise", ("bernoulli", "gaussian")) == "bernoulli":
            check_means(means, "means", axes[:1])
            cells = Bernoulli(flat)
        else:
            cells = Gaussian(flat, as_sigma(sigma, means.shape).reshape(flat.shape))
        return cls.from_noise(Contextual(cells, chances, table), axes[0][1], axes[1][1])

    @classmethod
    def from_noise(cls, noise: Noise, model_names: Names, decision_names: Names) -> Self:
        """Wrap parts that are already checked.

        :meta private:
        """
        models = cls.__new__(cls)
        models._adopt(noise, model_names, decision_names)
        return models

    def _adopt(self, noise: Noise, model_names: Names, decision_names: Names) -> None:
        self.noise, self.model_names, self.decision_names = noise, model_names, decision_names
        #: The (models, decisions) mean rewards.
        self.means: Floats = noise.means
        #: Each model's best mean, and the largest gap in the class.
        self.best_means: Floats = frozen(self.means.max(axis=1))
        worst_means = self.means.min(axis=1)
        self.max_gap = float((self.best_means - worst_means).max())
        noise.mean_range = float(worst_means.min()), float(self.best_means.max())

    @cached_property
    def gaps(self) -> Floats:
        """The (models, decisions) shortfall from each model's best mean."""
        return frozen(self.best_means[:, None] - self.means)

    @property
    def default_divergence(self) -> str:
        """Hellinger where the class has distributions, and squared error otherwise."""
        return "hellinger" if "hellinger" in self.noise.divergence_names else "squared"

    def finite(self) -> Self:
        """Return the class as a table of members by decisions, which it already is."""
        return self

    def model(self, reference: Reference) -> Model:
        """Resolve any reference but ``Randomized`` to one model.

        :meta private:
        """
        if type(reference) is np.ndarray and reference.ndim:
            return self.noise.outside(reference, self.decision_names)
        if isinstance(reference, Mixture):
            weights = reference.over(self.model_names)
            if weights.item(0) in (0.0, 1.0) and np.count_nonzero(weights) == 1:
                return self.noise.member(int(weights.argmax()))
            return self.noise.mix(weights)
        if is_member(reference):
            return self.noise.member(position(reference, self.model_names, "reference"))
        if isinstance(reference, Randomized):
            raise InputError(
                "This needs one model as the reference, and Randomized is not one. Give a member, "
                "a Mixture or the means."
            )
        if reference is None or np.isscalar(reference):
            raise InputError(
                f"reference is {reference!r}; give a member's position or name, the mean of each "
                "decision, a Mixture or a Randomized."
            )
        return self.noise.outside(reference, self.decision_names)

    def divergences(
        self, reference: Reference, divergence: str | None = None, *, reverse: bool = False
    ) -> Floats:
        """Return the (models, decisions) table ``D(model, reference)``. KL may be infinite.

        With ``reverse`` it is ``D(reference, model)``, which differs for KL alone.
        """
        divergence = divergence_of(self, divergence)
        if not isinstance(reference, Randomized):
            return self.noise.divergences(self.model(reference), divergence, reverse)
        weights = reference.over(self.model_names)
        return self.noise.averaged_divergences(weights, divergence, reverse)

    def program(
        self, gamma: float, reference: Reference, divergence: str, *, active: Mask | None = None
    ) -> GameProgram:
        """Compile the offset DEC to a matrix game. ``dec_program`` is the checked way in."""
        return compile_game(self, gamma, reference, divergence, active)

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        """Give each member as the reference a decision and its worst case, where that is cheap.

        :meta private:
        """
        if divergence != "squared" or not self.noise.compares_means or self.noise.mean_error:
            return None
        return greedy_bounds(self, gamma)

    def warm_steps(self, divergence: str) -> WarmSteps | None:
        """Give a quicker way through a run of warm steps, where there is one.

        :meta private:
        """
        return WarmSteps(self, divergence) if (self.noise.kind, divergence) in COVERED else None

    def log_likelihood(self, decision: int | str, outcome: Any) -> Floats:
        """Return each member's log-likelihood of the outcome of a decision."""
        return self.noise.log_likelihood(self._decision(decision), outcome)

    def reward(self, decision: int | str, outcome: Any) -> float:
        """Return the reward that an outcome pays."""
        return self.noise.reward(self._decision(decision), outcome)

    def sample(self, model: Reference, decision: int | str, *, rng: Seed = None) -> Any:
        """Draw the outcome of a decision under a model, which is given as a reference is."""
        return self.noise.sample(self.model(model), self._decision(decision), as_rng(rng))

    def localize(self, reference: Reference, radius: float, *, kind: str = "value") -> Self:
        """Keep the models near a reference, under their names.

        ``"value"`` keeps those whose best mean is at most the reference's plus ``radius``.
        ``"gap"`` keeps those whose gaps are all within ``radius`` of the reference's. A model on
        the boundary, to within rounding, is kept.

        >>> models = FiniteClass([[0.5, 0.4], [0.5, 0.6], [0.5, 0.9]])
        >>> models.localize(0, 0.1).model_names
        ('0', '1')
        """
        return self.take(np.flatnonzero(self.near(reference, radius, kind)))

    def convex_hull(self) -> ConvexHull:
        """Return the class of all mixtures of these models.

        It has squared error and, where outcomes are finitely many, Hellinger.

        >>> from decopt import dec
        >>> hull = FiniteClass([[0.6, 0.5], [0.5, 0.6]]).convex_hull()
        >>> round(dec(hull, 100.0, reference=[0.55, 0.55]).value, 6)
        0.0025
        """
        return ConvexHull(self)

    def near(self, reference: Reference, radius: float, kind: str) -> Mask:
        """Mark the models that :meth:`localize` keeps.

        :meta private:
        """
        radius = as_number(radius, "radius")
        means = self.model(reference).means
        if as_choice(kind, "kind", ("value", "gap")) == "value":
            distances = self.best_means - means.max()
        else:
            distances = np.abs(self.gaps - (means.max() - means)).max(axis=1)
        rounding = 4 * np.spacing(max(self.noise.largest_mean, np.abs(means).max()))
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
        return self.from_noise(self.noise.take(rows), names, self.decision_names)

    def _decision(self, decision: int | str) -> int:
        return position(decision, self.decision_names, "decision")

    def _title(self) -> str:
        count, decisions = self.means.shape
        size = f"{counted(count, 'model')} x {counted(decisions, 'decision')}"
        return f"FiniteClass ({self.noise.kind}): {size}"

    def _rows(self) -> Rows:
        return [("models", listing(self.model_names)), ("decisions", listing(self.decision_names))]


def _axes(shape: tuple[int, ...], model_names: Labels, decision_names: Labels) -> Axes:
    return [
        ("model", as_names(model_names, shape[0], "model_names")),
        ("decision", as_names(decision_names, shape[1], "decision_names")),
    ]


def _table(means: Any, model_names: Labels, decision_names: Labels) -> tuple[Floats, Axes]:
    layout = ("models", "decisions")
    array = as_shaped(means, "means", layout)
    axes = _axes(
        array.shape, labels(means, "index", model_names), labels(means, "columns", decision_names)
    )
    return as_floats(array, "means", layout, axes, order="F"), axes
