"""The reference of a DEC: a member, weights on the members, or one model from outside."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np

from decopt.core.arrays import Floats, StaysFrozen, frozen
from decopt.core.display import heaviest
from decopt.core.errors import InputError
from decopt.core.inputs import SUM_TOLERANCE, as_distributions
from decopt.core.names import Names, Position, arrangement, is_keyed, is_labelled

#: A reference as a user gives it, which ``ModelClass.resolve`` turns into a ``Reference``.
ReferenceLike: TypeAlias = Any


class Foreign:
    """The base of a model of a class's own kind, such as an MDP. Only that class reads it."""

    __slots__ = ()
    #: What a result calls it, if it has a name.
    words: str | None = None


@dataclass(frozen=True, eq=False, init=False)
class Weighted(StaysFrozen):
    """A distribution over the members of a class, in the class's order."""

    weights: Floats
    #: The labels of a dict or a Series, by which the weights are put in the class's order.
    _labels: tuple[Any, ...] | None = field(default=None, repr=False)

    def __init__(self, weights: Any) -> None:
        if is_keyed(weights):
            object.__setattr__(self, "_labels", tuple(label for label, _ in weights.items()))
            weights = [weight for _, weight in weights.items()]
        object.__setattr__(self, "weights", _distribution(weights))

    @classmethod
    def owning(cls, weights: Floats) -> Self:
        """Wrap frozen weights that were just normalised, as an estimator does every round.

        :meta private:
        """
        reference = object.__new__(cls)
        reference.__dict__["weights"] = weights
        return reference

    def among(self, model_names: Names) -> Self:
        """Check that there is one weight for each member, and put them in the members' order.

        :meta private:
        """
        if self._labels is not None:
            order = arrangement(
                self._labels, model_names, "reference", "model", default_is_unlabelled=True
            )
            weights = self.weights if order is None else frozen(self.weights[order])
            return self.owning(weights).among(model_names)
        if len(self.weights) != len(model_names):
            raise InputError(
                f"reference has {len(self.weights)} weights; give one for each of the "
                f"{len(model_names)} models."
            )
        return self

    def over(self, model_names: Names) -> Floats:
        """Return the weights, as :meth:`among` orders them.

        :meta private:
        """
        return self.among(model_names).weights


class Mixture(Weighted):
    """The mixed distribution ``sum_M weights[M] M`` as the reference.

    Give one probability for each member: in the class's order, or in a dict or Series by name.

    Examples
    --------
    >>> Mixture([0.25, 0.75]).weights
    array([0.25, 0.75])
    """


class Randomized(Weighted):
    """A member drawn by ``weights`` as the reference: the divergence is averaged over members.

    Give one probability for each member: in the class's order, or in a dict or Series by name.

    Examples
    --------
    >>> Randomized([0.25, 0.75]).weights
    array([0.25, 0.75])
    """


@dataclass(frozen=True, eq=False, repr=False)
class Point(StaysFrozen, Foreign):
    """One member of a parametric class. As an array, it is its ``means``.

    Attributes
    ----------
    theta, names
        The parameters, and their names.
    means, rewards
        What each decision shows on average, and what it pays.

    Examples
    --------
    >>> from decopt import ParametricClass
    >>> ParametricClass(lambda theta: theta * [1, 2], {"slope": (0, 1)}).at(0.25)
    Point(slope=0.25)
    """

    theta: Floats
    names: Names
    means: Floats
    rewards: Floats

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.means, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Point({spelled(self.names, self.theta)})"


#: A resolved reference: a member, weights on the members, means, or a model of the class's kind.
Reference: TypeAlias = Position | Weighted | Floats | Foreign


def spelled(names: Names, theta: Floats, digits: int = 6) -> str:
    """Write parameters by name."""
    return ", ".join(f"{name}={value:.{digits}g}" for name, value in zip(names, theta, strict=True))


def is_member(reference: ReferenceLike) -> bool:
    """Tell whether a reference is a member's position or name."""
    return isinstance(reference, (str, int, np.integer))


def snapshot(reference: ReferenceLike) -> ReferenceLike:
    """Copy a reference that its caller could change later, so that a result can keep it."""
    if isinstance(reference, (Weighted, int, str)):
        return reference
    if isinstance(reference, (np.ndarray, list, tuple)):
        return frozen(np.array(reference, float))
    return reference.copy() if isinstance(reference, dict) or is_labelled(reference) else reference


def describe(reference: ReferenceLike, model_names: Names | None) -> str:
    """Say what a reference is, in a few words."""
    if isinstance(reference, str):
        return reference
    if isinstance(reference, Point):
        return spelled(reference.names, reference.theta)
    if isinstance(reference, Foreign) and reference.words:
        return reference.words
    if model_names is not None:
        if isinstance(reference, Integral):
            return model_names[int(reference)]
        if isinstance(reference, Weighted):
            kind = "mixture of" if isinstance(reference, Mixture) else "drawn from"
            return f"{kind} {heaviest(model_names, reference.weights, 4)}"
    if isinstance(reference, Mapping):
        return "the given means"
    if np.ndim(reference) != 1:
        return "the given model"
    means = [f"{mean:.4g}" for mean in np.asarray(reference, dtype=float)[:7]]
    return f"means ({', '.join(means if len(means) < 7 else [*means[:6], '...'])})"


def _distribution(weights: Any) -> Floats:
    # An agent makes one of these every round, so a valid vector takes the short way.
    is_vector = type(weights) is np.ndarray and weights.ndim == 1 and weights.dtype.char == "d"
    sums_to_one = is_vector and abs((total := float(np.add.reduce(weights))) - 1) <= SUM_TOLERANCE
    if sums_to_one and weights.item(weights.argmin()) >= 0:
        normalised: Floats = weights / total
        return frozen(normalised)
    return as_distributions(weights, "weights", ("models",))
