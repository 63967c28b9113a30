"""``ModelClass``, by which every class of models declares what it can do, and what it hands out."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from decopt.classes.finite.distributions import Contextual
from decopt.core.arrays import Floats, Ints, Mask, StaysFrozen
from decopt.core.deadline import Deadline
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, as_vector
from decopt.core.names import Names, Position, position
from decopt.core.program import Program
from decopt.core.references import Foreign, Reference, ReferenceLike, Weighted, is_member
from decopt.noise.distributions import Model

#: A ``FiniteClass``, which is built on this module and so cannot be named in it.
Table: TypeAlias = Any
#: Draws the outcome of a decision.
Sampler: TypeAlias = Callable[[int, "np.random.Generator"], Any]


class LinearFeedback(NamedTuple):
    """What a regression may use. With none of these, each decision shows its own reward."""

    #: The (decisions, d) features that the mean rewards are linear in.
    features: Floats | None = None
    #: The chance that each decision reveals each one's reward.
    graph: Floats | None = None
    #: For each decision, the (k, d) rows that it reads.
    observations: Sequence[Floats] | None = None


class Environment(Protocol):
    """One true model."""

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        """Return the outcome of a decision, or in an MDP of any ``policy``, and its gap."""


class Sampled:
    """A model with one mean reward for each decision."""

    def __init__(self, means: Floats, sampler: Sampler) -> None:
        self.gaps: list[float] = (means.max() - means).tolist()
        self.sampler = sampler

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        return self.sampler(decision, rng), self.gaps[decision]


class AtOneContext(NamedTuple):
    """The true model in a round whose context is set before it."""

    context: Any
    there: Environment

    def play(
        self, decision: int, policy: Ints | None, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        return self.there.play(decision, policy, rng)


class WithContexts(Sampled):
    """A contextual model. An agent that sees the context is measured against the best policy."""

    def __init__(self, contexts: Contextual, model: Model) -> None:
        super().__init__(model.means, lambda policy, rng: contexts.sample(model, policy, rng))
        self.contexts, self._cells = contexts, model.parameters
        self._best_actions = contexts.policies[np.argmin(self.gaps)]
        means = self._cells.means.reshape(-1, contexts.actions)
        gaps = means[np.arange(len(means)), self._best_actions, None] - means
        #: The least and the largest gap of an action at any context.
        self.gap_range = float(gaps.min()), float(gaps.max())

    def play_action(
        self, context: int, action: int, rng: "np.random.Generator"
    ) -> tuple[Any, float]:
        """Return the reward of an action at a context, and its gap."""
        first = context * self.contexts.actions
        means = self._cells.means[first:]
        gap = float(means[self._best_actions[context]] - means[action])
        return self.contexts.by_cell.sample(self._cells, first + action, rng), gap


def linear_readings(feedback: LinearFeedback, means: Floats, sigma: float) -> Sampler:
    """Return a sampler of what the least model with these means shows, under Gaussian noise."""
    features, graph, observations = feedback
    if features is None or (graph is None and observations is None):
        return lambda decision, rng: float(means[decision] + sigma * rng.standard_normal())
    theta = means if graph is not None else np.linalg.lstsq(features, means)[0]

    def sample(decision: int, rng: "np.random.Generator") -> Any:
        readings = theta if observations is None else observations[decision] @ theta
        readings = readings + sigma * rng.standard_normal(len(readings))
        if graph is None:
            return readings
        return np.where(rng.random(len(means)) < graph[decision], readings, np.nan)

    return sample


class Chart(NamedTuple):
    """Coordinates for a class's members, in which an average of members is one too."""

    #: (starts, coordinates), some members to begin the search at, the most central first.
    starts: Floats
    #: At a reference and a gamma, the DEC and the points of its hard models, heaviest first. Gamma
    #: prices Hellinger distance, or what approximates it for near models.
    hard: Callable[[Floats, float, Deadline], tuple[float, Floats]]
    #: The ``FiniteClass`` of some points, with a noise.
    table: Callable[[Floats], Table]
    #: The scale of the Gaussian noise that stands in where the class has none.
    sigma: float | None = None
    #: Whether the table holds only the divergences from the first start, which it lists first.
    from_start_alone: bool = False
    #: Moves any points into the class, and leaves members as they are. Without it, none is moved.
    inside: Callable[[Floats], Floats] | None = None


def heavy(points: Floats, prior: Floats) -> Floats:
    """Sort a witness by its prior, and drop the points that have next to no weight."""
    order = np.argsort(-prior, kind="stable")
    return np.asarray(points[order[prior[order] > 1e-5 * prior.max()]])


class AtContext(NamedTuple):
    """A class in one round: the program to solve there, and the context as it was checked."""

    models: "ModelClass"
    #: The round's decisions, and the ``d`` in its ``dec ~ d / (4 gamma)``.
    names: Names
    dimension: float
    #: What the choice keeps, and what an estimator predicts at.
    context: Any = None
    shown: Any = None
    #: Which of the decisions of ``models`` are the round's, unless all are.
    columns: slice | None = None


class Enclosing(Protocol):
    """Models at the points of a unit cube, whose means can be bounded on boxes of it."""

    @property
    def bounds(self) -> Floats:
        """The (coordinates, 2) range that each side of the cube stands for."""

    @property
    def fault(self) -> str | None:
        """Why ``enclosed`` may not be called, if it may not."""

    def shown_at(self, shares: Floats) -> Floats:
        """Return the (points, decisions, readings) means that some points show."""

    def enclosed(self, lows: Floats, highs: Floats) -> list[Floats]:
        """Bound those means from below and from above, on each of some boxes."""


class Extent(NamedTuple):
    """Which models a class holds, as its test of fit needs them. An empty one means no test."""

    #: The members. Beside a ``box`` they are some of its points, which show the noise.
    table: Table | None = None
    #: For MDPs, in place of a table, the ``Laws`` of the members' episodes.
    laws: Any = None
    #: Whether every mixture of those members is a model too.
    mixes: bool = False
    box: Enclosing | None = None
    #: The ``(matrix, bound)`` for which the models are all means with ``matrix @ means <= bound``.
    inequalities: tuple[Floats, Floats] | None = None
    #: The largest norm, perhaps infinite, of a parameter in which ``feedback`` is linear.
    radius: float | None = None


class ModelClass(StaysFrozen, ABC):
    """A class of models. Every call of decopt sees a class through these members alone.

    A subclass sets ``decision_names`` and defines ``program``. One with finitely many members also
    sets ``model_names`` and defines ``finite``, from which it is then learned and simulated. Its
    ``program`` accepts the keyword ``kept``, which is ``None`` unless it sets ``can_mask``.

    A class of your own need inherit nothing, and may then set these too.

    - ``divergences``: those that ``program`` gives, by default ``default_divergence`` alone. Lower
      bounds on regret need ``"kl"``.
    - ``references``: which of ``"mixture"`` and ``"randomized"`` ``program`` takes, by default
      neither. ``E2D`` prefers them to a member, in that order. Given ``means``, decopt itself
      averages Hellinger or KL over a ``Randomized``.
    - ``scale``: the outcomes' sub-Gaussian scale, for the test of fit. By default it is guessed
      generously from the outcomes so far.
    - ``sees_rewards``: ``False`` if an outcome is not the reward. There is then no test of fit.

    Examples
    --------
    >>> from decopt import LinearClass
    >>> arms = LinearClass.bandit(2)
    >>> arms.is_finite, arms.resolve([0.6, 0.5])
    (False, array([0.6, 0.5]))
    """

    #: One name for each decision.
    decision_names: Names = ()
    #: One name for each member, where they are finitely many.
    model_names: Names = ()
    #: What ``divergence=None`` means.
    default_divergence: str = "squared"
    #: False where a count or a list of decisions stands in for a class, which some agents allow.
    has_models = True
    #: Whether ``program`` takes ``kept``, which holds the adversary to some members.
    can_mask = False
    #: Whether E2D may charge the adversary for unlikely members, if ``program`` takes ``Rules``.
    takes_penalties = True
    #: Whether the means are linear in a parameter, so that a round may bring its own features.
    is_linear = False
    #: Whether an outcome tells its reward.
    sees_rewards = True
    #: Whether an outside model is given in parts, which ``outside`` joins into one array.
    joins_references = False
    #: The contexts and actions, where each decision is a policy.
    contexts: Contextual | None = None
    #: Whether the members give their means only at a context, which each round must then bring.
    needs_context = False
    #: The dimension of the cube whose uniform point gives a member, by ``table_at``; 0 if none.
    coordinates = 0
    #: The names of the parameters, where a result gives its hard models by theirs.
    parameter_names: Names = ()

    @abstractmethod
    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Program:
        """Compile the offset DEC. The class checks ``reference``; the rest is checked already."""

    def resolve(self, reference: ReferenceLike, argument: str = "reference") -> Reference:
        """Turn a reference as a user gives it into one of the few types that decopt works with.

        A member becomes its ``Position``, and weights are put in the members' order. Any other
        model goes to ``outside``. What is resolved already resolves to the same.
        """
        if (names := self.member_names) is not None:
            if isinstance(reference, Weighted):
                return reference.among(names)
            if is_member(reference):
                return position(reference, names, argument)
        return self.outside(reference, argument)

    def outside(self, reference: ReferenceLike, argument: str) -> Floats | Foreign:
        """Check a model that is not given by the members' names: by default, as its means."""
        if np.isscalar(reference) or isinstance(reference, Weighted):
            raise InputError(
                f"{argument} is {reference!r}, but a {self.label} has no list of members. Give the "
                "mean of each decision."
            )
        return as_vector(reference, argument, "decision", self.decision_names)

    def finite(self) -> Table:
        """Return the class as a ``FiniteClass``, the table of its members by its decisions."""
        raise InputError(
            f"This needs a table of members by decisions, and a {self.label} has none. Give a "
            "FiniteClass, or a class that defines finite()."
        )

    def at_context(self, context: Any) -> AtContext:
        """Check a context that is not ``None``, and give the class as it is in that round."""
        raise InputError(
            f"A context was given, but this {self.label} has none. Leave it out, or use a "
            "LinearClass, FiniteClass.contextual or SquareCB."
        )

    def given(self, context: Any) -> "ModelClass":
        """Return the class as it is at one context, for any call that takes none."""
        if (at := self.at_context(context)).columns is not None:
            raise InputError(
                "A context was given, but this class's decisions are policies, which span all "
                "contexts. Leave it out, or list that context's means in a FiniteClass."
            )
        return at.models

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        """Set up a run against a truth. Where a class has no noise, it is Gaussian of ``sigma``."""
        if self.is_finite:
            environment: Environment = self.finite().environment(truth, sigma, rng)
            return environment
        means = self.true_means(truth)
        return Sampled(means, linear_readings(self.feedback, means, sigma))

    # What is known of the class as a whole.

    @property
    def label(self) -> str:
        """What a message calls the class."""
        return type(self).__name__

    @property
    def is_finite(self) -> bool:
        """Whether the members are finitely many, so that an estimator can weigh them."""
        return len(self.model_names) > 0

    @property
    def listed_policies(self) -> Ints | None:
        """For MDPs, the (decisions, H, S) policies that the decisions stand for.

        :meta private:
        """
        return None

    @property
    def member_names(self) -> Names | None:
        """The members that a reference may name or weigh. A convex hull has some too."""
        return self.model_names or None

    @property
    def dimension(self) -> float:
        """A ``d`` for which the squared-error DEC is about ``d / (4 gamma)`` at most."""
        # Generated policies have no names yet.
        sizes = len(self.decision_names), len(self.model_names), self.coordinates
        return min(size or math.inf for size in sizes)

    @property
    def hellinger_constant(self) -> float | None:
        """A ``c`` with squared error at most ``c H2``, for members and mixtures, if known."""
        return None

    @property
    def scale(self) -> float | None:
        """The outcomes' sub-Gaussian scale, if known."""
        return None

    @property
    def feedback(self) -> LinearFeedback:
        """What a regression may use."""
        return LinearFeedback()

    # What an estimator learns by.

    @property
    def default_estimator(self) -> Literal["weights", "regression"] | None:
        """How an agent learns by default: by exponential weights, least squares, or not at all."""
        return "weights" if self.is_finite else "regression"

    @property
    def has_likelihood(self) -> bool:
        """Whether ``log_likelihood`` may be called."""
        return self.is_finite and bool(self.finite().has_likelihood)

    def references(self, divergence: str) -> tuple[str, ...]:
        """List which of "mixture", "randomized" and "member" it takes, in that order."""
        return tuple(self.finite().references(divergence)) if self.is_finite else ()

    def log_likelihood(self, decision: Any, outcome: Any) -> Floats:
        """Return each member's log-likelihood of the outcome; refuse an invalid outcome."""
        return np.asarray(self.finite().log_likelihood(decision, outcome))

    def square_loss(self, decision: Any, outcome: Any) -> Floats:
        """Return the square of how far an outcome is from what each member expects."""
        return np.asarray(self.finite().square_loss(decision, outcome))

    def reward(self, decision: Any, outcome: Any) -> float:
        """Return the reward that an outcome pays; refuse an invalid one."""
        return as_number(outcome, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)

    def is_truncated(self, outcome: Any) -> bool:
        """Tell whether a valid outcome is only the start of what the divergences compare.

        :meta private:
        """
        return False

    def signal(self, decision: Any, symbol: Any) -> Any:
        """Turn what a decision showed into an outcome of the class's tables.

        :meta private:
        """
        return symbol

    def visits(self, decision: Any, outcome: Any) -> list[tuple[int, float]]:
        """Split an episode into the cells and rewards whose chances ``Laws.log_chances`` gives.

        :meta private:
        """
        raise InputError(f"This needs episodes, and a {self.label} has none.")

    def table_at(self, shares: Floats) -> Table:
        """List the members at some (members, coordinates) points of the cube.

        :meta private:
        """
        raise InputError(f"This needs a class with parameters, and a {self.label} has none.")

    def blank_table(self) -> Table:
        """Give a table with the class's noise and decisions, whose means stand for nothing.

        :meta private:
        """
        return self.table_at(np.full((1, self.coordinates), 0.5))

    def extent(self) -> Extent:
        """Say which models a test of fit compares the outcomes with.

        :meta private:
        """
        return Extent(self.finite() if self.is_finite else None)

    # What a search for hard models starts from.

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        """Give each member as the reference a decision and its worst case, where that is cheap.

        :meta private:
        """
        return None

    def hard_reference(self, gamma: float, divergence: str) -> Reference | None:
        """Search infinitely many members for one whose DEC is large, or return ``None``.

        :meta private:
        """
        return None

    def dec_ceiling(self, gamma: float, divergence: str) -> float:
        """Prove a bound on the DEC that holds with every member as the reference.

        :meta private:
        """
        return math.inf

    def episode_bounds(self) -> tuple[Floats, float] | None:
        """For MDPs, give rows of which some one bounds each model's gaps, and a total's range.

        :meta private:
        """
        return None

    def chart(self, sigma: float) -> Chart | None:
        """Say how to pick a finite sub-family. With no noise, it is Gaussian of ``sigma``.

        :meta private:
        """
        return None

    def program_over(
        self, policies: Any, gamma: float, reference: ReferenceLike, divergence: str
    ) -> tuple[Program, Names]:
        """Compile the program that scores a ``p``, and name what that ``p`` must weigh.

        :meta private:
        """
        if policies is not None:
            raise InputError(
                f"p weighs policies of an MDP, and models is a {self.label}. Give an MDPClass, or "
                "one probability for each decision."
            )
        return self.program(gamma, reference, divergence), self.decision_names

    def true_member(self, truth: Any, rng: "np.random.Generator") -> Any:
        """Draw a member if there is no truth, and turn a name into a position.

        :meta private:
        """
        if truth is None:
            return Position(rng.integers(len(self.model_names)))
        return position(truth, self.model_names, "truth") if is_member(truth) else truth

    def true_means(self, truth: Any) -> Floats:
        """Check a truth that is given as the mean of each decision.

        :meta private:
        """
        if truth is None:
            raise InputError(
                f"truth is None, but a {self.label} has no members to draw from. Give the mean of "
                "each decision, or a function that draws them from a generator."
            )
        return as_vector(truth, "truth", "decision", self.decision_names)
