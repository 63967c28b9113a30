"""The boundary: whatever a caller gives as ``models`` becomes a class that declares itself.

This is the one module that looks for the members of a class that inherits nothing.
"""

import inspect
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np

from decopt.classes.base import Environment, Extent, LinearFeedback, ModelClass, Sampled
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.display import DIVERGENCES
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_floats, as_number, as_vector
from decopt.core.names import Names, Position, Positions, as_names, is_labelled, position
from decopt.core.program import Program
from decopt.core.references import Mixture, Randomized, ReferenceLike, Weighted, is_member
from decopt.noise.distributions import Distributions, Model
from decopt.numerics.games.program import GameProgram

#: What an agent may be built on: a class, a number of decisions, or their names.
Decisions: TypeAlias = ModelClass | int | Iterable[str | float]

MAX_DECISIONS = 10**7


def declared(models: object) -> ModelClass:
    """Return a class as it is, wrap one that inherits nothing, and refuse what is no class."""
    if isinstance(models, ModelClass):
        return models
    if not hasattr(models, "program"):
        is_table = isinstance(models, (list, tuple, np.ndarray)) or is_labelled(models)
        remedy = "Wrap the table as FiniteClass(means)." if is_table else "Give a model class."
        raise InputError(f"models is a {type(models).__name__}, not a model class. {remedy}")
    return _Adapter(models)


def decision_set(models: Decisions) -> ModelClass:
    """Do as :func:`declared` does, but let a count or a list of names stand in for the class."""
    if isinstance(models, ModelClass):
        return models
    if hasattr(models, "decision_names"):
        return _Adapter(models)
    if isinstance(models, Integral):
        return _BareDecisions(
            as_names(None, as_count(models, "models", high=MAX_DECISIONS), "models")
        )
    if isinstance(models, Iterable) and not isinstance(models, str) and not is_labelled(models):
        given = list(models)
        if given and all(isinstance(name, (str, Real)) for name in given):
            return _BareDecisions(as_names(given, len(given), "models"))
    raise InputError(
        f"models is a {type(models).__name__}; give a model class such as FiniteClass(means), "
        "the number of decisions, or a list of their names."
    )


def divergence_of(models: ModelClass, divergence: str | None) -> str:
    """Check a class and a divergence, and fill in the class's default."""
    known = declared(models)
    if divergence is None:
        return known.default_divergence
    return as_choice(divergence, "divergence", tuple(DIVERGENCES))


def reference_of(models: object, reference: ReferenceLike) -> ReferenceLike:
    """Resolve a number or weights. A name and an outside model stay as a result shows them."""
    if isinstance(reference, (tuple, list, np.ndarray)) and declared(models).joins_references:
        return declared(models).resolve(reference)
    is_listed = isinstance(reference, (Weighted, int, np.integer))
    if not is_listed or (names := declared(models).member_names) is None:
        return reference
    if isinstance(reference, Weighted):
        return reference.among(names)
    return position(reference, names, "reference")


def tabulated(models: object, purpose: str) -> ModelClass:
    """Return a class that has finitely many members, or refuse it."""
    known = declared(models)
    if not known.is_finite:
        raise InputError(
            f"{purpose} needs finitely many models, and a {known.label} is not such a class. Give "
            "a FiniteClass, an MDPClass, or a class that has model_names. For an infinite class, "
            "regret_lower_bound picks hard members itself, and keeps them as its result's models."
        )
    return known


def finite_table(models: object, purpose: str) -> FiniteClass:
    """Return the class as a table of members by decisions."""
    table: FiniteClass = tabulated(models, purpose).finite()
    return table


class _BareDecisions(ModelClass):
    """Decisions of which nothing is known."""

    has_models = False

    def __init__(self, names: Names) -> None:
        self.decision_names = names

    def program(self, *question: Any, **options: Any) -> Program:
        raise InputError("This needs a model class, and only decisions were given. Give a class.")


class _Adapter(ModelClass):
    """A user's class that inherits nothing. The manual lists the members that it may have."""

    takes_penalties = False

    def __init__(self, given: Any) -> None:
        self._wrapped, self.model_names = given, tuple(getattr(given, "model_names", ()))
        self.sees_rewards = bool(getattr(given, "sees_rewards", True))
        self._has_table = self.is_finite and (hasattr(given, "means") or hasattr(given, "finite"))
        if self.is_finite:
            self.can_mask = "kept" in inspect.signature(self.needed("program")).parameters

    def needed(self, member: str) -> Any:
        """Return a member of the user's class, or say that it is missing."""
        if not hasattr(self._wrapped, member):
            raise InputError(
                f"This needs the class's {member}, and a {self.label} has none. Add that member, "
                "or state the class as FiniteClass(means, noise=...)."
            )
        return getattr(self._wrapped, member)

    @property
    def label(self) -> str:
        return type(self._wrapped).__name__

    @property
    def decision_names(self) -> Any:  # type: ignore[override]
        return self.needed("decision_names")

    @property
    def default_divergence(self) -> str:  # type: ignore[override]
        return str(self.needed("default_divergence"))

    @property
    def dimension(self) -> float:
        return min(super().dimension, max(getattr(self._wrapped, "rank", np.inf), 1))

    @property
    def hellinger_constant(self) -> float | None:
        return getattr(self._wrapped, "hellinger_constant", None)

    @property
    def scale(self) -> float | None:
        scale = getattr(self._wrapped, "scale", None)
        return as_number(scale, "scale", strict=True) if isinstance(scale, Real) else None

    @property
    def feedback(self) -> LinearFeedback:
        return LinearFeedback(
            *(getattr(self._wrapped, name, None) for name in LinearFeedback._fields)
        )

    @property
    def has_likelihood(self) -> bool:
        return hasattr(self._wrapped, "log_likelihood")

    def listed(self, member: str, choices: Sequence[str], always: str) -> tuple[str, ...]:
        """Return those of ``choices`` that the class lists as ``member``, and ``always``."""
        given = getattr(self._wrapped, member, ())
        # A class that passes on a FiniteClass's members has methods of these names.
        names = [given] if isinstance(given, str) else given if isinstance(given, Iterable) else ()
        found = {always, *(as_choice(name, member, choices) for name in names)}
        return tuple(name for name in choices if name in found)

    @cached_property
    def _references(self) -> tuple[str, ...]:
        return self.listed("references", ("mixture", "randomized", "member"), "member")

    def _averages(self, divergence: str) -> bool:
        """Tell whether the table stands in for ``program`` at a ``Randomized`` reference."""
        return self._has_table and divergence != "squared" and "randomized" not in self._references

    def references(self, divergence: str) -> tuple[str, ...]:
        *mixture, member = self._references
        return (*mixture, *["randomized"] * self._averages(divergence), member)

    def outside(self, reference: ReferenceLike, argument: str) -> Any:
        return reference  # The class checks it.

    def program(
        self, gamma: float, reference: ReferenceLike, divergence: str, *, kept: Mask | None = None
    ) -> Program:
        reference = self.resolve(reference)
        is_tabled = isinstance(reference, Randomized) and self._averages(divergence)
        if is_tabled and divergence in self.finite().distributions.divergence_names:
            return self._table.program(gamma, reference, divergence, kept=kept)
        mask = {} if kept is None else {"kept": kept}
        program: Program = self.needed("program")(gamma, reference, divergence, **mask)
        return program

    def reward(self, decision: Any, outcome: Any) -> float:
        return float(getattr(self._wrapped, "reward", super().reward)(decision, outcome))

    def log_likelihood(self, decision: Any, outcome: Any) -> Floats:
        return np.asarray(self.needed("log_likelihood")(decision, outcome), dtype=float)

    def environment(self, truth: Any, sigma: float, rng: "np.random.Generator") -> Environment:
        if not self.is_finite:
            return super().environment(truth, sigma, rng)
        if not is_member(truth := self.true_member(truth, rng)):
            raise InputError(f"simulate on a {self.label} needs a member as the truth.")
        sample = self.needed("sample")
        return Sampled(self.finite().means[truth], lambda at, rng: sample(truth, at, rng=rng))

    def extent(self) -> Extent:
        return Extent(self.finite() if self._has_table and self.sees_rewards else None)

    def finite(self) -> FiniteClass:
        return self._table

    @cached_property
    def _table(self) -> FiniteClass:
        if hasattr(self._wrapped, "finite"):
            return finite_table(self._wrapped.finite(), "finite()")
        means = as_floats(self.needed("means"), "means", ("models", "decisions"))
        models = as_names(self.model_names, len(means), "model_names")
        decisions = as_names(self.decision_names, means.shape[1], "decision_names")
        distributions = _Compiled(self, means, np.arange(len(means)))
        return FiniteClass.from_distributions(distributions, models, decisions)


class _Compiled(Distributions):
    """Some ``rows`` of a user's class, with the divergences read off the games that it compiles.

    A model's ``parameters`` are the reference to hand to the class.
    """

    def __init__(self, source: _Adapter, means: Floats, rows: Ints) -> None:
        super().__init__(means)
        self._source, self._rows = source, rows
        self.kind, self.has_likelihood = source.label, source.has_likelihood
        listed = source.listed("divergences", tuple(DIVERGENCES), source.default_divergence)
        self.divergence_names = tuple(dict.fromkeys(("squared", *listed)))
        self.mixes = len(self.divergence_names) > 1 and "mixture" in source.references("squared")

    @property
    def hellinger_constant(self) -> float | None:
        return self._source.hellinger_constant

    @property
    def scale(self) -> float | None:
        return self._source.scale

    def take(self, rows: Ints) -> Self:
        return type(self)(self._source, self.means[rows], self._rows[rows])

    def member(self, index: int) -> Model:
        return Model(self.means[index].copy(), Position(self._rows[index]))

    def outside(self, reference: Any, decision_names: Names) -> Model:
        means = as_vector(reference, "reference", "decision", decision_names)
        return Model(means, means)

    def mix(self, weights: Floats) -> Model:
        every = np.bincount(self._rows, weights, len(self._source.model_names))
        return self.averaged_means(weights)._replace(parameters=Mixture(every))

    def require(self, divergence: str) -> None:
        if divergence not in self.divergence_names:
            raise InputError(
                f'This needs the divergence "{divergence}", which a {self.kind} does not list in '
                "its attribute divergences. If its program() gives that one, list it there. "
                "Otherwise state the class as FiniteClass(means, noise=...)."
            )

    def distances(self, model: Model, divergence: str, reverse: bool) -> Floats:
        self.require(divergence)
        if not reverse or divergence == "hellinger":
            return self._compiled(model.parameters, divergence)[self._rows]
        if not is_member(model.parameters):
            raise InputError(
                f"The program() of a {self.kind} gives KL from its members alone, and this needs "
                "it from the reference. Give a member as the reference."
            )
        rows = Positions.of(self._rows).tolist()
        return np.array([self._compiled(row, divergence)[model.parameters] for row in rows])

    def log_likelihood(self, decision: int, outcome: Any) -> Floats:
        return self._source.log_likelihood(decision, outcome)[self._rows]

    def reward(self, decision: int, outcome: Any) -> float:
        return self._source.reward(decision, outcome)

    def sample(self, model: Model, decision: int, rng: "np.random.Generator") -> Any:
        return self._source.needed("sample")(model.parameters, decision, rng=rng)

    def _compiled(self, reference: ReferenceLike, divergence: str) -> Floats:
        program = self._source.program(1.0, reference, divergence)
        if not isinstance(program, GameProgram) or not program.payoff.table.size:
            raise InputError(
                f"This needs a table of divergences, and the program() of a {self.kind} holds "
                "none. Have it return GameProgram.from_tables(gaps, divergences, gamma)."
            )
        game = program.payoff
        gaps = (game.best - game.means).T[self._rows]
        if not np.allclose(gaps, self.best_means[:, None] - self.means, 0, 1e-9 * self.max_gap):
            raise InputError(
                f"The gaps in the program() of a {self.kind} are not those of its means. State "
                "the class as FiniteClass(means, noise=..., rewards=...)."
            )
        return game.table.T
