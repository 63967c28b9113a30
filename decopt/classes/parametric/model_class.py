"""How a user states a class as a function of a few parameters."""

import copy
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from decopt.classes.base import (
    AtContext,
    Chart,
    Environment,
    Extent,
    ModelClass,
    Sampled,
    heavy,
    linear_readings,
)
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.parametric.box import Box, spread
from decopt.classes.parametric.context import as_context
from decopt.classes.parametric.members import AtReference, Members, highest
from decopt.classes.parametric.program import ParametricProgram
from decopt.core.arrays import EPS, Floats, Mask, frozen
from decopt.core.deadline import Deadline
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_floats, as_number, as_vector
from decopt.core.names import Labels, as_names, listing
from decopt.core.references import Point, ReferenceLike, Weighted
from decopt.noise import Bernoulli, Binomial, Categorical, Gaussian, Noise, as_noise
from decopt.noise.base import MeansAlone
from decopt.numerics.games.program import check_scale
from decopt.numerics.intervals.affine import Affine
from decopt.numerics.intervals.tracing import Traced

#: The share of the value to which references are compared.
_ROUGH = 0.01


class ParametricClass(Printable, ModelClass):
    """Every model ``function(theta)``, for theta in a box.

    The DEC's bracket is proved over the whole box, by running the functions on intervals. They may
    use arithmetic, powers, ``@``, indexing, sums, numpy's ``exp``, ``log``, ``sqrt``, ``abs``,
    ``maximum``, ``minimum``, ``clip``, ``tanh``, ``sin`` and ``cos``, and scipy's ``expit`` and
    ``ndtr``. Anything else, such as an ``if`` on theta, stops the proof: the upper end is then
    crude or infinite, and a result's ``estimate`` is what a search found.

    Parameters
    ----------
    function
        Takes theta, and returns the mean of what each decision shows. For categorical noise, it
        returns the (decisions, outcomes) chances.
    bounds
        A ``(low, high)`` for each parameter, or a dict of them by name. Theta is an array in that
        order, and with a dict it also takes ``theta["name"]``.
    noise
        As in :class:`FiniteClass`. With none, the class has squared error alone.
    rewards
        Takes theta, and returns the mean rewards, where a decision does not pay what it shows.
    time_limit
        The seconds that one solve may take. After that its bracket is open, and still holds. The
        search for a reference may take as long again.
    decision_names
        Distinct names; by default the positions, as strings.
    contextual
        Whether both functions take ``(theta, context)``. ``decision_names`` is then needed. Agents
        take a context each round, and :meth:`given` is the class at one context.

    Attributes
    ----------
    parameter_names, bounds
        The names of the parameters, and their (parameters, 2) ranges.

    Examples
    --------
    >>> from decopt import dec
    >>> arms = ParametricClass(lambda theta: theta, [(0, 1), (0, 1)])
    >>> round(dec(arms, 10.0, reference=arms.at([0.6, 0.5])).value, 4)
    0.025
    """

    def __init__(
        self,
        function: Callable[..., Any],
        bounds: Any,
        *,
        noise: Noise | str | None = None,
        rewards: Callable[..., Any] | None = None,
        time_limit: float = 10.0,
        decision_names: Labels = None,
        contextual: bool = False,
    ) -> None:
        self.time_limit = as_number(time_limit, "time_limit", strict=True)
        self._box = box = Box(bounds)
        self.function, self.rewards, self._noise = function, rewards, as_noise(noise)
        self.parameter_names, self.bounds = box.names, frozen(np.column_stack([box.low, box.high]))
        self.needs_context, self.coordinates = bool(contextual), len(self.bounds)
        self._context: Any = None
        if contextual:
            self._blank = _blank_table(function, self._noise, rewards, decision_names)
        else:
            self._members = Members(function, box, self._noise, rewards, decision_names)
            self._blank = self._table
        self.noise, self.decision_names = self._blank.noise, self._blank.decision_names
        self.default_divergence = self._blank.default_divergence
        self.sees_rewards = self._blank.sees_rewards

    @property
    def fault(self) -> str | None:
        """Why upper ends cannot be proved, or ``None`` if they can."""
        return self._members.fault

    def given(self, context: Any) -> "ParametricClass":
        """Return a contextual class as it is at one context, for any call that takes none.

        Parameters
        ----------
        context
            A number, a string, an array, or a dict of those. The functions get a list as an
            array, and a row of pandas as a dict.

        Examples
        --------
        >>> lines = ParametricClass(np.multiply, (0, 1), decision_names=[1, 2], contextual=True)
        >>> lines.given([1, 2]).at(0.25).means
        array([0.25, 0.5 ])
        """
        return cast(ParametricClass, super().given(context))

    def at_context(self, context: Any) -> AtContext:
        """Check a context. The box is surveyed there only when a proof needs it.

        :meta private:
        """
        if not self.needs_context:
            raise InputError(
                "A context was given, but this class has none. Leave it out, or build the class "
                "with contextual=True."
            )
        there = copy.copy(self)
        there.needs_context, there._context = False, (context := as_context(context))
        return AtContext(there, self.decision_names, self.dimension, context, context)

    def blank_table(self) -> FiniteClass:
        return self._blank

    @cached_property
    def _members(self) -> Members:
        return self._at_context(batched=False)

    @cached_property
    def _batched(self) -> Members:
        """The members, for their values alone."""
        return self._members if self._context is None else self._at_context(batched=True)

    @property
    def _table(self) -> FiniteClass:
        return self._members.table

    def _at_context(self, batched: bool) -> Members:
        if self.needs_context:
            raise InputError(
                "This class is contextual, and no context was given. Give one to act, fit, dec or "
                "simulate, or use models.given(context), which is the class at one context."
            )
        stated = (self.function, self._box, self._noise, self.rewards, self.decision_names)
        return Members(*stated, self._context, batched)

    def at(self, theta: Any) -> Point:
        """Pick one member, to use as a reference or a truth.

        Parameters
        ----------
        theta
            One value for each parameter, in order or in a dict by name.

        Examples
        --------
        >>> lines = ParametricClass(lambda theta: theta * [1, 2], {"slope": (0, 1)})
        >>> lines.at({"slope": 0.25}).means
        array([0.25, 0.5 ])
        """
        point = self._box.checked(theta)
        if self.needs_context:  # Its means wait for a context.
            return Point(point, self.parameter_names, *frozen(np.zeros((2, 0))))
        means, rewards = self._batched.values(point[None])
        return Point(point, self.parameter_names, frozen(means[0]), frozen(rewards[0]))

    def members(self, thetas: Any) -> FiniteClass:
        """List some members as a finite class, for a call that takes only those.

        Parameters
        ----------
        thetas
            Some points of the box, each as :meth:`at` takes it.

        Returns
        -------
        FiniteClass
            With this class's noise and rewards, and the parameters as the models' names.

        Examples
        --------
        >>> lines = ParametricClass(lambda theta: theta * [1, 2], {"slope": (0, 1)})
        >>> lines.members([0.25, 0.5]).model_names
        ('slope=0.25', 'slope=0.5')
        """
        return self._members.named(self._box.checked_list(thetas))

    def table_at(self, shares: Floats) -> FiniteClass:
        return self.table_of(self._box.at(shares))

    def extent(self) -> Extent:
        if self.needs_context:
            return Extent()
        return Extent(self.table_at(spread(16, self.coordinates)), box=self)

    def shown_at(self, shares: Floats) -> Floats:
        """Return the (points, decisions, readings) means that some points of the cube show.

        :meta private:
        """
        return np.atleast_3d(self._members.shown.values(self._box.at(shares)))

    def enclosed(self, lows: Floats, highs: Floats) -> list[Floats]:
        """Bound those means from below and above on boxes of the cube, if there is no ``fault``.

        :meta private:
        """
        theta = Traced.of_boxes(self._box.at(lows), self._box.at(highs), self._box.names)
        form = self._members.shown.enclose(theta).form
        return [np.atleast_3d(np.moveaxis(end, -1, 0)) for end in (form.low, form.high)]

    def point_of(self, theta: Any) -> Floats:
        """Check a point of the box.

        :meta private:
        """
        return self._box.checked(theta)

    def largest_gap(self) -> float:
        """Bound every member's gaps from above.

        :meta private:
        """
        low, high = (self.noise or MeansAlone()).mean_range
        crude = high - low if self.sees_rewards else math.inf
        if self.fault is not None:
            return crude
        theta = Traced.of_boxes(self._box.low[None], self._box.high[None], self._box.names)
        with np.errstate(all="ignore"):
            form = self._members.paid.enclose(theta).form
        return float(np.fmin(crude, (form.high.max() - form.low.min()) * (1 + 1e-9)))

    def table_of(self, points: Floats) -> FiniteClass:
        """List the members at some points of the box, with no checks and no names.

        :meta private:
        """
        return self._batched.tabulate(*self._batched.values(points))

    @property
    def encloses_chances(self) -> bool:
        """Whether :meth:`enclose_chances` may be called.

        :meta private:
        """
        return self.fault is None and type(self.noise) in (Bernoulli, Binomial, Categorical)

    def enclose_means(self, lows: Floats, highs: Floats) -> tuple[Affine, Affine]:
        """Enclose the means that are shown, and the rewards, on boxes of parameters.

        :meta private:
        """
        theta, members = Traced.of_boxes(lows, highs, self._box.names), self._members
        return members.shown.enclose(theta).form, members.paid.enclose(theta).form

    def enclose_chances(self, lows: Floats, highs: Floats) -> tuple[Affine, Affine]:
        """Enclose the (decisions, outcomes) chances, and the rewards, on boxes of parameters.

        :meta private:
        """
        theta, members = Traced.of_boxes(lows, highs, self._box.names), self._members
        shown: Any = members.shown.enclose(theta)
        paid = shown if members.paid is members.shown else members.paid.enclose(theta)
        if isinstance(self.noise, Binomial):
            trials, mean = self.noise.trials, shown / self.noise.trials
            ways = [float(math.comb(trials, count)) for count in range(trials + 1)]
            terms = [way * mean**k * (1 - mean) ** (trials - k) for k, way in enumerate(ways)]
            shown = np.stack(terms, axis=-1)
        elif isinstance(self.noise, Bernoulli):
            shown = np.stack([1 - shown, shown], axis=-1)
        else:
            shown = shown / shown.sum(axis=-1)[:, None]
        return shown.form, paid.form

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> ParametricProgram:
        self._table.distributions.require(divergence)
        means, point = self._means(reference, "reference"), self._point(reference)
        landscape = AtReference(self._members, means, point, divergence, self.time_limit)
        check_scale(gamma, float(landscape.sample.divergences.max()))

        def arms() -> tuple[Floats, float]:
            if divergence == "squared":
                return means, gamma
            # An unbounded noise's constant holds between members alone.
            holds = point is not None or self._members.noise.probabilities is not None
            return means, gamma / self._box_constant() if holds else 0.0

        return ParametricProgram(landscape, gamma, arms=arms if self.sees_rewards else None)

    def hard_reference(self, gamma: float, divergence: str) -> Point:
        self._table.distributions.require(divergence)
        deadline, warm = Deadline(self.time_limit), None

        def value(shares: Floats) -> float:
            nonlocal warm
            reference = self.at(self._box.at(shares))
            if (
                divergence == "kl"
                and np.isinf(self._table.divergences(reference.means, "kl")).any()
            ):
                return -math.inf
            found = self.program(gamma, reference, divergence).estimate(_ROUGH, warm, deadline)
            warm = found.warm
            return found.lower

        return self.at(self._box.at(highest(value, len(self.bounds), deadline)))

    def dec_ceiling(self, gamma: float, divergence: str) -> float:
        """Take the value of learning nothing or, if less, inverse gap weighting's.

        Where rewards are seen, the latter is ``c (A - 1) / (4 gamma)`` for a ``c`` with squared
        error at most ``c`` times the divergence. KL is at least Hellinger.

        :meta private:
        """
        constant = 1.0 if divergence == "squared" else self._box_constant()
        if not (gamma and self.sees_rewards and constant < math.inf):
            return self._blind
        weighted = constant * (len(self.decision_names) - 1) / (4 * gamma)
        return min(self._blind, weighted * (1 + 32 * EPS))

    @cached_property
    def _blind(self) -> float:
        """Bound the DEC at gamma 0, where the reference plays no part."""
        program = self.program(0.0, self.at(self.bounds[:, 0]), "squared")
        return program.solve(tolerance=_ROUGH * self._table.max_gap or None).upper

    def _box_constant(self) -> float:
        """Return a ``c`` with squared error at most ``c H2`` between any two members, if proved."""
        noise = self._members.noise
        if noise.saved is None or noise.variance is None:
            return math.inf
        if noise.probabilities is not None:  # Then its means span the range of its outcomes.
            return (noise.mean_range[1] - noise.mean_range[0]) ** 2
        if self.fault is not None:
            return math.inf
        corner = np.zeros((1, len(self.bounds)))
        low, high = (end[:, :, 0] for end in self.enclosed(corner, corner + 1))
        if not np.isfinite(high - low).all():
            return math.inf
        # Cauchy-Schwarz. The variance of an unbounded built-in noise never falls with the mean.
        return 4 * float(np.max(noise.variance(high))) + float((high - low).max()) ** 2

    def chart(self, sigma: float) -> Chart:
        divergence = "squared" if self.noise is None else "hellinger"
        unit, box = 1 / (4 * sigma**2) if self.noise is None else 1.0, self._box

        def inside(points: Floats) -> Floats:
            return np.clip(points, box.low, box.high)

        def hard(point: Floats, gamma: float, deadline: Deadline) -> tuple[float, Floats]:
            program = self.program(unit * gamma, self.at(inside(point)), divergence)
            found = program.estimate(_ROUGH, None, deadline)
            return found.lower, heavy(found.warm, found.prior)

        table = partial(self._members.named, default=Gaussian(sigma))
        starts = np.vstack([(box.low + box.high) / 2, box.sample(48)[:48]])
        return Chart(starts, hard, table, sigma if self.noise is None else None, inside=inside)

    def reward(self, decision: Any, outcome: Any) -> float:
        return self._blank.reward(decision, outcome)

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        truth = self._placed(self.true_member(truth, rng))
        means = self._means(truth, "truth")
        if not (self.sees_rewards or isinstance(truth, Point)):
            raise InputError("truth gives no rewards, which are separate. Give models.at(theta).")
        table = self._batched.tabulate(
            means[None], (means if self.sees_rewards else truth.rewards)[None]
        )
        if self.noise is None:
            return Sampled(table.means[0], linear_readings(self.feedback, means, sigma))
        return table.environment(0, sigma, rng)

    def true_member(self, truth: Any, rng: "np.random.Generator") -> Any:
        if truth is None:
            return self.at(self._box.at(rng.random(len(self.bounds))))
        if self.needs_context and not isinstance(truth, Point):
            raise InputError(f"truth is {truth!r:.60}; give a member, models.at(theta).")
        return self.at(truth.theta) if self.needs_context else truth

    def _placed(self, model: Any) -> Any:
        """Give a member that was picked with no context its means at this one."""
        return self.at(model.theta) if isinstance(model, Point) and not model.means.size else model

    def outside(self, reference: ReferenceLike, argument: str) -> Floats | Point:
        reference = self._placed(reference)
        means = self._means(reference, argument)
        return reference if isinstance(reference, Point) else means

    def _point(self, reference: ReferenceLike) -> Floats | None:
        """Return a reference's parameters, if they are a point of this box."""
        if not isinstance(reference, Point) or len(reference.theta) != len(self.bounds):
            return None
        return np.clip(reference.theta, self._box.low, self._box.high)

    def _means(self, model: ReferenceLike, argument: str) -> Floats:
        """Check what a model shows: a member, or means that need not be a member's."""
        shape, model = self._batched.shown.shape, self._placed(model)
        remedy = f"Give models.at(theta), or the mean of each of the {shape[0]} decisions."
        if isinstance(model, Weighted) or np.isscalar(model):
            raise InputError(
                f"{argument} picks among members, and there is no list of them. {remedy}"
            )
        try:
            if len(shape) == 1:
                means = as_vector(model, argument, "decision", self.decision_names)
            else:
                means = as_floats(model, argument, ("decisions", "outcomes"))
            (self._table if len(shape) > 1 else self._blank).model(means)
        except InputError as error:
            raise InputError(f"{error} For a member, give models.at(theta).") from None
        return means

    def _title(self) -> str:
        parameters = counted(len(self.bounds), "parameter")
        size = f"{parameters} x {counted(len(self.decision_names), 'decision')}"
        return f"ParametricClass ({self._blank.distributions.kind}): {size}"

    def _rows(self) -> Rows:
        ends = zip(self.parameter_names, self.bounds, strict=True)
        rows = [(name, f"from {low:g} to {high:g}") for name, (low, high) in ends]
        rows.append(("decisions", listing(self.decision_names)))
        if self.needs_context:
            return [*rows, ("context", "one each round")]
        return rows if self.fault is None else [*rows, ("not proved", self.fault)]


def _blank_table(function: Any, noise: Noise, rewards: Any, names: Any) -> FiniteClass:
    """Check a contextual class as far as no context is needed, and tabulate its noise."""
    if not (callable(function) and (rewards is None or callable(rewards))):
        raise InputError("function or rewards is no function; give one of theta and the context.")
    if isinstance(names, str) or not np.iterable(names) or not (names := list(names)):
        raise InputError(
            "decision_names is needed, as a contextual class cannot count its decisions before a "
            "context comes. Give their names, or range(count)."
        )
    shape = (1, len(names), *[2] * len(noise.layout))
    return FiniteClass(
        np.full(shape, np.clip(0.5, *noise.mean_range)),
        noise=noise,
        rewards=None if rewards is None else np.zeros(shape[:2]),
        decision_names=as_names(names, len(names), "decision_names"),
    )
