"""How a user states a finite class."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from decopt.classes.base import AtContext
from decopt.classes.convex.hull import ConvexHull
from decopt.classes.finite.distributions import Contextual, SeparateRewards
from decopt.classes.finite.table import MemberTable
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import Axes, as_distributions, as_floats, as_indices, as_shaped, check_size
from decopt.core.names import Labels, Names, along, as_names, is_labelled, labels, listing
from decopt.noise import Bernoulli, Gaussian, Noise, as_noise
from decopt.noise.arms import tabulate
from decopt.noise.categorical import Lotteries

_LAYOUT = ("models", "decisions")


class FiniteClass(MemberTable):
    """Finitely many models, each with a mean reward for each decision. Larger is better.

    Parameters
    ----------
    means : (models, decisions)
        The mean of what each decision shows: an array, nested lists or a pandas frame, whose
        labels become the names. For categorical noise, the (models, decisions, outcomes) chances.
    noise
        ``"bernoulli"``, ``"gaussian"``, ``"poisson"``, ``"exponential"``, ``"categorical"`` or a
        :class:`decopt.noise.Noise`. With none, the class has squared error alone.
    rewards : (models, decisions)
        The mean rewards, where a decision does not pay what it shows. They are never seen, so
        every divergence is that of the outcomes. The attribute ``means`` then holds the rewards.
    model_names, decision_names
        Distinct names; by default the positions, as strings.

    Examples
    --------
    >>> models = FiniteClass([[0.6, 0.5], [0.5, 0.6]], decision_names=["left", "right"])
    >>> models.gaps.round(3).tolist()
    [[0.0, 0.1], [0.1, 0.0]]
    >>> toxicity = np.array([[0.1, 0.3], [0.3, 0.6]])
    >>> doses = FiniteClass(toxicity, noise="bernoulli", rewards=-abs(toxicity - 0.3))
    >>> doses.gaps.round(3).tolist()
    [[0.2, 0.0], [0.0, 0.3]]
    """

    def __init__(
        self,
        means: ArrayLike,
        *,
        noise: Noise | str | None = None,
        rewards: ArrayLike | None = None,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> None:
        noise = as_noise(noise)
        layout = (*_LAYOUT, *noise.layout)
        array = as_shaped(means, "means", layout)
        labelled: Any = means
        if (
            is_labelled(rewards)
            and not is_labelled(means)
            and np.asarray(rewards).shape == array.shape[:2]
        ):
            labelled = rewards
        own = _axes(array.shape, labelled, None, None) if is_labelled(rewards) else ()
        axes = _axes(array.shape, labelled, model_names, decision_names)
        if noise.layout:
            table = as_distributions(array, "means", layout, axes)
        else:
            table = as_floats(array, "means", layout, axes, order="F")
        noise.check_means(table, "means", axes)
        distributions = tabulate(noise, table)
        if rewards is not None:
            distributions = SeparateRewards(distributions, _rewards(rewards, axes, own))
        super().__init__(distributions, axes[0][1], axes[1][1])

    @classmethod
    def bernoulli(
        cls, means: ArrayLike, *, model_names: Labels = None, decision_names: Labels = None
    ) -> Self:
        """Rewards of 0 or 1, given by the (models, decisions) chances of a 1."""
        return cls(means, noise=Bernoulli(), model_names=model_names, decision_names=decision_names)

    @classmethod
    def gaussian(
        cls,
        means: ArrayLike,
        sigma: ArrayLike = 1.0,
        *,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """Gaussian rewards, whose standard deviation ``sigma`` broadcasts against the means."""
        if is_labelled(sigma):
            shape = as_shaped(means, "means", _LAYOUT).shape
            given = (None, None) if is_labelled(means) else (model_names, decision_names)
            axes = _axes(shape, means, *given)[-np.ndim(sigma) :]
            for axis, (what, names) in zip(("index", "columns"), axes, strict=False):
                if is_labelled(means) or given[what == "decision"] is not None:
                    sigma = along(sigma, axis, names, "sigma", what)
        noise = Gaussian(sigma)
        return cls(means, noise=noise, model_names=model_names, decision_names=decision_names)

    @classmethod
    def categorical(
        cls,
        probabilities: ArrayLike,
        payouts: ArrayLike,
        *,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """Finitely many outcomes, which may tell more than their rewards do.

        Parameters
        ----------
        probabilities : (models, decisions, outcomes)
            The chance of each outcome.
        payouts : (outcomes,) or (decisions, outcomes)
            What each outcome pays.
        """
        layout = ("models", "decisions", "outcomes")
        shape = as_shaped(probabilities, "probabilities", layout).shape
        axes = _axes(shape, None, model_names, decision_names)
        probabilities = as_distributions(probabilities, "probabilities", layout, axes)
        by_decision = np.asarray(payouts, dtype=object).ndim > 1
        payouts = as_floats(payouts, "payouts", layout[1:] if by_decision else layout[2:])
        if payouts.shape != shape[-payouts.ndim :]:
            raise InputError(
                f"payouts has shape {payouts.shape}; give (outcomes,) or (decisions, outcomes), "
                f"here {shape[2:]} or {shape[1:]}."
            )
        lotteries = Lotteries(probabilities, np.broadcast_to(payouts, shape[1:]))
        return cls.from_distributions(lotteries, axes[0][1], axes[1][1])

    @classmethod
    def contextual(
        cls,
        means: ArrayLike,
        context_probabilities: ArrayLike,
        policies: ArrayLike,
        *,
        noise: Noise | str | None = None,
        sigma: ArrayLike | None = None,
        model_names: Labels = None,
        decision_names: Labels = None,
    ) -> Self:
        """A contextual bandit whose decisions are the given policies.

        A reference may be a (contexts, actions) table, and an outcome is ``(context, reward)``.

        Parameters
        ----------
        means : (models, contexts, actions)
            The mean rewards.
        context_probabilities : (contexts,)
            The chance of each context.
        policies : (policies, contexts)
            The action that each policy takes.
        noise, sigma
            Any noise but the categorical, and the standard deviation of ``"gaussian"`` (1).
        """
        means = as_floats(means, "means", ("models", "contexts", "actions"))
        count, contexts, actions = means.shape
        chances = as_distributions(context_probabilities, "context_probabilities", ("contexts",))
        if is_labelled(context_probabilities):
            named = as_names(labels(context_probabilities, "index"), len(chances), "contexts")
            policies = along(policies, "columns", named, "policies", "context")
        table = as_indices(policies, "policies", ("policies", "contexts"), actions, "action")
        if not contexts == len(chances) == table.shape[1]:
            raise InputError(
                f"means has {contexts} contexts, context_probabilities {len(chances)} and "
                f"policies {table.shape[1]}; give all three the same contexts."
            )
        check_size((count, len(table)), "The table of models by policies")
        policy_names = labels(policies, "index", decision_names)
        axes = _axes((count, len(table)), None, model_names, policy_names)
        if sigma is not None and noise != Gaussian.kind:
            raise InputError(
                f"sigma is given, but noise is {noise!r}, which takes none. "
                'Give noise="gaussian", or leave sigma out.'
            )
        noise = as_noise(noise) if sigma is None else Gaussian(sigma)
        if noise.layout:
            raise InputError(f"noise is {noise!r}, but a contextual class has one mean a cell.")
        noise.check_means(means, "means", axes[:1])
        distributions = Contextual(tabulate(noise, means), chances, table)
        return cls.from_distributions(distributions, axes[0][1], axes[1][1])

    def at_context(self, context: Any) -> AtContext:
        """At a context's position, the decisions are the columns of that context's actions."""
        if self.contexts is None:
            return super().at_context(context)
        columns, (cells, actions) = self.contexts.columns_at(context), self._cells
        dimension = min(len(actions), len(self.model_names))
        return AtContext(cells, actions, dimension, int(context), None, columns)

    @cached_property
    def _cells(self) -> tuple["FiniteClass", Names]:
        """The class with a decision for each context and action, and the actions' names."""
        assert self.contexts is not None
        cells = self.contexts.by_cell
        names = as_names(None, cells.means.shape[1], "cells")
        actions = as_names(None, self.contexts.actions, "actions")
        return FiniteClass.from_distributions(cells, self.model_names, names), actions

    def convex_hull(self) -> ConvexHull:
        """Return the class of all mixtures of these models.

        It has squared error and, where outcomes are finitely many, Hellinger.

        >>> from decopt import dec
        >>> hull = FiniteClass([[0.6, 0.5], [0.5, 0.6]]).convex_hull()
        >>> round(dec(hull, 100.0, reference=[0.55, 0.55]).value, 6)
        0.0025
        """
        return ConvexHull(self)


def _axes(shape: tuple[int, ...], table: Any, model_names: Labels, decision_names: Labels) -> Axes:
    """Settle the names, which a frame gives unless the caller does."""
    return [
        ("model", as_names(labels(table, "index", model_names), shape[0], "model_names")),
        (
            "decision",
            as_names(labels(table, "columns", decision_names), shape[1], "decision_names"),
        ),
    ]


def _rewards(rewards: Any, axes: Axes, own: Axes) -> Floats:
    """Check separate rewards. A frame is matched by label to ``own``, the labels of the means."""
    array, shape = as_shaped(rewards, "rewards", _LAYOUT), tuple(len(names) for _, names in axes)
    if array.shape != shape:
        raise InputError(
            f"rewards has shape {array.shape}; give the mean reward of each model at each "
            f"decision, here {shape}."
        )
    for axis, (what, names) in enumerate(own):
        found = {name: at for at, name in enumerate(_axes(shape, rewards, None, None)[axis][1])}
        if found.keys() != set(names):
            raise InputError(
                f"rewards has the {what}s {listing(list(found))}, but means has {listing(names)}. "
                "Label both alike, or give an array."
            )
        array = array.take([found[name] for name in names], axis)
    return as_floats(array, "rewards", _LAYOUT, axes, order="F")
