"""What a model class offers.

``ModelClass`` and ``LearnableClass`` are for a class that inherits nothing, and ``adapter`` wraps
such a class once. All other code sees the bases below, by which a class declares what it can do.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from decopt.classes.finite.contextual import Contextual
from decopt.core.arrays import Floats, Ints, Mask, Seed, StaysFrozen
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number, as_vector
from decopt.core.names import Names, Position, position
from decopt.core.program import Program
from decopt.core.references import Reference, is_member
from decopt.noise.distributions import Model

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


class WithContexts(Sampled):
    """A contextual model. An agent that sees the context is measured against the best policy."""

    def __init__(self, contexts: Contextual, model: Model) -> None:
        super().__init__(model.means, lambda policy, rng: contexts.sample(model, policy, rng))
        self.contexts, self._cells = contexts, model.parameters
        self._best_actions = contexts.policies[np.argmin(self.gaps)]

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

    #: (starts, coordinates), the references to begin the search at, given a gamma.
    starts: Callable[[float], Floats]
    #: At a reference and a gamma, the DEC and the points of its hard models, heaviest first. Gamma
    #: prices Hellinger distance, or what approximates it for near models.
    hard: Callable[[Floats, float], tuple[float, Floats]]
    #: The ``FiniteClass`` of some points, with a noise.
    table: Callable[[Floats], Any]
    #: The scale of the Gaussian noise that stands in where the class has none.
    sigma: float | None = None
    #: Whether the table holds only the divergences from the first start, which it lists first.
    from_start_alone: bool = False


def heavy(points: Floats, prior: Floats) -> Floats:
    """Sort a witness by its prior, and drop the points that have next to no weight."""
    order = np.argsort(-prior, kind="stable")
    return np.asarray(points[order[prior[order] > 1e-5 * prior.max()]])


class ModelClass(Protocol):
    """A class of models that compiles to a minimax program.

    A class with finitely many members also has ``model_names``. It then takes a member's
    position as the reference, and a keyword ``active`` in ``program`` if it can mask members.
    """

    @property
    def decision_names(self) -> Names:
        """One name for each decision."""

    @property
    def default_divergence(self) -> str:
        """What ``divergence=None`` means."""

    def program(self, gamma: float, reference: Reference, divergence: str) -> Program:
        """Compile the offset DEC. The class checks ``reference``; the rest is checked already."""


class LearnableClass(ModelClass, Protocol):
    """A finite class that an agent can learn by likelihood, and that a simulation can play."""

    @property
    def model_names(self) -> Names:
        """One name for each member."""

    def log_likelihood(self, decision: Any, outcome: Any) -> Floats:
        """Return each member's log-likelihood of the outcome; refuse an invalid outcome."""

    def sample(self, model: Any, decision: Any, *, rng: Seed = None) -> Any:
        """Draw the outcome of a decision under one member."""


class DecisionSet(StaysFrozen, ABC):
    """Named decisions, and what is known of their outcomes. An agent may need no more."""

    #: The contexts and actions, where each decision is a policy.
    contexts: Contextual | None = None
    #: Whether an outcome tells its reward.
    sees_rewards = True
    #: How an agent learns by default: by exponential weights, by least squares, or not at all.
    default_estimator: Literal["weights", "regression"] | None = "regression"

    @property
    @abstractmethod
    def decision_names(self) -> Names:
        """One name for each decision."""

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

    def reward(self, decision: Any, outcome: Any) -> float:
        """Return the reward that an outcome pays; refuse an invalid one."""
        return as_number(outcome, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)


class Declared(DecisionSet):
    """A class of models, finitely many or not."""

    @property
    @abstractmethod
    def default_divergence(self) -> str:
        """What ``divergence=None`` means."""

    @abstractmethod
    def program(self, gamma: float, reference: Reference, divergence: str) -> Program:
        """Compile the offset DEC. The class checks ``reference``; the rest is checked already."""

    @property
    def label(self) -> str:
        """What a message calls the class."""
        return type(self).__name__

    @property
    def member_names(self) -> Names | None:
        """The members that a reference may name or weigh."""
        return None

    @property
    def dimension(self) -> float:
        """A ``d`` for which the squared-error DEC is about ``d / (4 gamma)`` at most."""
        return len(self.decision_names)

    def hard_reference(self, gamma: float, divergence: str) -> Reference:
        """Search infinitely many members for one whose DEC is large, or return ``None``.

        :meta private:
        """
        return None

    def chart(self, sigma: float) -> Chart | None:
        """Say how to pick a finite sub-family. With no noise, it is Gaussian of ``sigma``.

        :meta private:
        """
        return None

    def program_over(
        self, policies: Any, gamma: float, reference: Reference, divergence: str
    ) -> tuple[Program, Names]:
        """Compile the program that scores a ``p``, and name what that ``p`` must weigh."""
        if policies is not None:
            raise InputError(
                f"p weighs policies of an MDP, and models is a {self.label}. Give an MDPClass, or "
                "one probability for each decision."
            )
        return self.program(gamma, reference, divergence), self.decision_names

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        """Set up a run against a truth. Where a class has no noise, it is Gaussian of ``sigma``."""
        means = self.true_means(truth)
        return Sampled(means, linear_readings(self.feedback, means, sigma))

    def true_means(self, truth: Any) -> Floats:
        """Check a truth that is given as the mean of each decision."""
        if truth is None:
            raise InputError(
                f"truth is None, but a {self.label} has no members to draw from. Give the mean of "
                "each decision, or a function that draws them from a generator."
            )
        return as_vector(truth, "truth", "decision", self.decision_names)


class Finite(Declared):
    """A class with finitely many members, each of which may be the reference."""

    model_names: Names
    #: Whether ``program`` takes ``active``, which holds the adversary to some members.
    can_mask = True

    @abstractmethod
    def program(
        self, gamma: float, reference: Reference, divergence: str, *, active: Mask | None = None
    ) -> Program:
        """Compile the offset DEC. The class checks ``reference``; the rest is checked already."""

    @property
    def member_names(self) -> Names:
        return self.model_names

    @property
    def dimension(self) -> float:
        # Generated policies have no names yet.
        return min(len(self.decision_names) or math.inf, len(self.model_names))

    def member_bounds(self, gamma: float, divergence: str) -> tuple[Ints, Floats] | None:
        """Give each member as the reference a decision and its worst case, where that is cheap."""
        return None

    def true_member(self, truth: Any, rng: "np.random.Generator") -> Reference:
        """Draw a member if there is no truth, and turn a name into a position."""
        if truth is None:
            return Position(rng.integers(len(self.model_names)))
        return position(truth, self.model_names, "truth") if is_member(truth) else truth


class Learnable(Finite):
    """A finite class whose members an estimator can weigh."""

    default_estimator = "weights"

    @property
    @abstractmethod
    def has_likelihood(self) -> bool:
        """Whether ``log_likelihood`` may be called."""

    @abstractmethod
    def references(self, divergence: str) -> tuple[str, ...]:
        """List which of "mixture", "randomized" and "member" it takes, in that order."""

    @abstractmethod
    def log_likelihood(self, decision: Any, outcome: Any) -> Floats:
        """Return each member's log-likelihood of the outcome; refuse an invalid outcome."""

    @abstractmethod
    def square_loss(self, decision: Any, outcome: Any) -> Floats:
        """Return the square of how far an outcome is from what each member expects."""

    def is_truncated(self, outcome: Any) -> bool:
        """Tell whether a valid outcome is only the start of what the divergences compare.

        :meta private:
        """
        return False
