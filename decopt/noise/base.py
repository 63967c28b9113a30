"""What a noise may give."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, Axes, as_number, refuse_where


class Noise:
    """The distribution of what a decision shows, as a function of its mean.

    A subclass defines the methods that it can. The rest stay ``None``, and a call that needs one
    is refused with its name. Arrays of means broadcast against each other.

    Attributes
    ----------
    hellinger(first, second)
        ``sum (sqrt P - sqrt Q)^2``, in [0, 2], between the distributions with these means.
    kl(first, second)
        ``KL(P || Q)``, which may be infinite. Lower bounds on regret need it.
    log_likelihood(means, outcome)
        The log-likelihood of one outcome under each mean. Agents need it.
    sample(mean, rng)
        One outcome, drawn with a numpy generator. ``simulate`` needs it.
    probabilities(means)
        Where the outcomes are 0, 1, ..., K - 1, their chances, along a new last axis. These give
        mixtures, the convex hull under Hellinger, and mutual information.
    cdf(means, outcome)
        The chance of at most that outcome, to within 1e-13. With it, ``minimax_regret`` builds a
        controller for outcomes that are not listed.
    variance(means)
        The outcome's variance, which bounds squared error by Hellinger at mixtures.
    scale(means)
        One sub-Gaussian scale that holds at all these means.
    geometric_mean(means, weights)
        The means of the normalised ``prod P^weight`` over the first axis, which is a good
        reference for a lower bound.
    saved()
        For a built-in noise, its name and parameters as a saved file holds them.
    mean_range
        The least and the largest mean that is valid. By default, any is.
    rounding
        The relative error of the divergences and probabilities, beyond a dozen epsilons.
        Brackets are padded by it, so write formulas that do not cancel.

    Examples
    --------
    >>> from decopt import FiniteClass, dec
    >>> class Laplace(Noise):
    ...     def hellinger(self, first, second):
    ...         half = np.abs(first - second) / 2
    ...         return 2 * (-np.expm1(-half) - half * np.exp(-half))
    >>> round(dec(FiniteClass([[1, 0], [1, 2]], noise=Laplace()), 10.0).value, 4)
    0.1373
    """

    #: The name that is printed. A subclass that sets none gets its own.
    kind = "noise"
    #: The axes of one decision's entry in ``means``, if that is more than a number.
    layout: tuple[str, ...] = ()
    mean_range = (-math.inf, math.inf)
    rounding = 0.0

    hellinger: Callable[[Floats, Floats], Floats] | None = None
    kl: Callable[[Floats, Floats], Floats] | None = None
    log_likelihood: Callable[[Floats, float], Floats] | None = None
    sample: "Callable[[Any, np.random.Generator], Any] | None" = None
    probabilities: Callable[[Floats], Floats] | None = None
    cdf: Callable[[Floats, Floats], Floats] | None = None
    variance: Callable[[Floats], Floats] | None = None
    scale: Callable[[Floats], float] | None = None
    geometric_mean: Callable[[Floats, Floats], Floats] | None = None
    saved: Callable[[], dict[str, Any]] | None = None

    def __init_subclass__(cls) -> None:
        for base in cls.__bases__:
            if issubclass(base, Noise) and base.saved is not None:
                raise InputError(
                    f"{cls.__name__} would inherit {base.__name__}'s formulas, which may be wrong "
                    "for it. Derive it from Noise, and define what it gives."
                )
        cls.kind = vars(cls).get("kind", cls.__name__)

    def __repr__(self) -> str:
        given = {} if self.saved is None else self.saved()
        parameters = [f"{name}={value!r:.40}" for name, value in given.items() if name != "noise"]
        return f"{type(self).__name__}({', '.join(parameters)})"

    def check_outcome(self, outcome: Any) -> float:
        """Return an outcome as a number, or refuse it. By default any finite number passes."""
        return as_number(outcome, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)

    def check_means(self, means: Floats, argument: str, axes: Axes = ()) -> None:
        """Refuse means outside ``mean_range``.

        :meta private:
        """
        low, high = self.mean_range
        if (low > -math.inf and means.min() < low) or (high < math.inf and means.max() > high):
            remedy = (
                f"{type(self).__name__} means lie in [{low:g}, {high:g}]. Use Gaussian noise for "
                "unbounded rewards."
            )
            refuse_where((means < low) | (means > high), means, argument, remedy, axes)

    def refusal(self, member: str) -> InputError:
        """Say that a call needs a member which this noise does not give.

        :meta private:
        """
        return InputError(
            f"This needs the noise's {member}(), which {self!r} does not give. "
            "help(decopt.noise.Noise) says how to define it."
        )


class MeansAlone(Noise):
    """The noise of a class that was given none."""

    kind = "means"

    def saved(self) -> dict[str, Any]:
        return {"noise": self.kind}

    def refusal(self, member: str) -> InputError:
        return InputError(
            "This class has means alone, so it has squared error and nothing else: no Hellinger, "
            "KL, likelihood or sampling. Build it with FiniteClass.bernoulli, or with noise= "
            "(on the command line, give --noise)."
        )
