"""What a model class offers. Anything with these members works in ``dec`` and the agents."""

import inspect
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from decopt.arrays import Floats, Seed
from decopt.display import DIVERGENCES
from decopt.errors import InputError
from decopt.inputs import as_choice
from decopt.names import Names
from decopt.programs import Program
from decopt.references import Reference

if TYPE_CHECKING:
    from decopt.models.finite.table import FiniteClass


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


def check_class(models: Any) -> None:
    """Refuse what is not a model class, such as a bare table."""
    if not hasattr(models, "program"):
        is_table = isinstance(models, (list, tuple, np.ndarray)) or hasattr(models, "iloc")
        remedy = "Wrap the table as FiniteClass(means)." if is_table else "Give a model class."
        raise InputError(f"models is a {type(models).__name__}, not a model class. {remedy}")


def divergence_of(models: ModelClass, divergence: str | None) -> str:
    """Check a class and a divergence, and fill in the class's default."""
    check_class(models)
    if divergence is None:
        return models.default_divergence
    return as_choice(divergence, "divergence", tuple(DIVERGENCES))


def can_mask(models: ModelClass) -> bool:
    """Tell whether the class's ``program`` takes ``active``."""
    return "active" in inspect.signature(models.program).parameters


def finite_table(models: Any, purpose: str) -> "FiniteClass":
    """Return the class as a table of members by decisions, through its ``finite()`` method."""
    check_class(models)
    if not hasattr(models, "finite"):
        raise InputError(
            f"{purpose} needs finitely many models, and a {type(models).__name__} is not such a "
            "class. Give a FiniteClass or an MDPClass."
        )
    table: FiniteClass = models.finite()
    return table
