"""The terms of an experiment: what is lost, and the rules that a design must obey."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask
from decopt.core.display import exactly
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_floats, as_number, as_shaped, refuse_where
from decopt.core.names import Names, along, as_names, labels

#: Takes the (..., decisions) rounds played and outcomes summed, and marks what may be played next.
Allowed: TypeAlias = Callable[[Ints, Floats], Any]

LOSSES = ("regret", "simple", "error")


def no_skipping(pulls: Ints, totals: Floats) -> Mask:
    """Allow a decision once the one before it has been played, as in a trial of rising doses.

    Examples
    --------
    >>> no_skipping(np.array([3, 0, 0]), np.array([1, 0, 0])).tolist()
    [True, True, False]
    """
    allowed = np.ones(np.shape(pulls), dtype=bool)
    allowed[..., 1:] = np.asarray(pulls)[..., :-1] > 0
    return allowed


#: The rules that a file can name. It must be given any other again.
NAMED_RULES: dict[str, Allowed] = {"no_skipping": no_skipping}


def as_allowed(allowed: Any) -> Allowed | None:
    """Check the option ``allowed``, which may also name a built-in rule."""
    if isinstance(allowed, str):
        return NAMED_RULES[as_choice(allowed, "allowed", [*NAMED_RULES])]
    if allowed is not None and not callable(allowed):
        raise InputError(
            f"allowed is a {type(allowed).__name__}; give a function of (pulls, totals) that "
            "returns one boolean for each decision."
        )
    function: Allowed | None = allowed
    return function


def rule_name(allowed: Allowed | None) -> Any:
    """Return a built-in rule's name, for a file, and any other rule as it is."""
    return next((name for name, rule in NAMED_RULES.items() if rule is allowed), allowed)


def permitted(allowed: Allowed, pulls: Ints, totals: Floats) -> Mask:
    """Ask a user's rule about some states. It gets copies, and its answer is checked."""
    try:
        marks = np.asarray(allowed(np.array(pulls), np.array(totals, dtype=float)))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"allowed raised {error!r} on pulls and totals of shape {pulls.shape}. It gets many "
            "states at once, so index the decisions as pulls[..., k] and reduce with axis=-1."
        ) from error
    if marks.shape != pulls.shape or not (marks.dtype == bool or np.isin(marks, (0, 1)).all()):
        raise InputError(
            f"allowed returned {marks.dtype} of shape {marks.shape} for pulls of shape "
            f"{pulls.shape}; return one boolean for each entry of pulls."
        )
    return marks.astype(bool, copy=False)


def state_words(pulls: Iterable[Any], totals: Iterable[Any]) -> str:
    """Name a state in a message."""
    shown = (", ".join(f"{value:g}" for value in values) for values in (pulls, totals))
    return "pulls [{}] and totals [{}]".format(*shown)


@dataclass(frozen=True, eq=False)
class Loss:
    """What a run costs: its summed gaps, or a loss of its one final choice.

    ``kind`` is one of ``LOSSES``, or ``"table"`` for a user's own (models, choices) ``table``.
    """

    kind: str = "regret"
    epsilon: float = 0.0
    table: Floats | None = None
    #: The names of the table's columns, unless those are the decisions.
    choices: Names | None = None

    @property
    def is_final(self) -> bool:
        """Whether only the final choice counts."""
        return self.kind != "regret"

    @property
    def words(self) -> str:
        """What the risk is called."""
        if self.kind == "error" and self.epsilon:
            return f"chance of a choice over {exactly(self.epsilon)} from the best"
        names = {"simple": "simple regret", "error": "chance of a wrong choice", "table": "loss"}
        return names.get(self.kind, "regret")

    def of(self, gaps: Floats) -> Floats:
        """Return the (models, choices) losses, given the (models, decisions) gaps."""
        if self.table is not None:
            return self.table
        if self.kind == "error":
            return np.asarray(gaps > self.threshold(gaps.max(axis=-1, keepdims=True)), float)
        return gaps

    def threshold(self, largest_gap: Any) -> Any:
        """Return the gap above which a choice is wrong.

        Gaps that are equal as typed, such as 0.4 - 0.3 and 0.1, differ by rounding alone.
        """
        return self.epsilon + np.minimum(TIE * largest_gap, WIDEST_TIE)


#: A gap counts as epsilon, or as a tie, if it is within this share of the model's largest gap.
TIE = 1e-9
#: No tie is wider, or one ruinous decision would make all the others best.
WIDEST_TIE = 1e-6
REGRET = Loss()


def as_loss(loss: Any, epsilon: Any, model_names: Names, decision_names: Names) -> Loss:
    """Check the options ``loss`` and ``epsilon``. An infinite class has no ``model_names``."""
    if isinstance(loss, Loss):
        return loss
    kind = as_choice(loss, "loss", LOSSES) if isinstance(loss, str) else "table"
    if epsilon is not None and kind != "error":
        raise InputError('epsilon is for loss="error". Give that loss, or leave epsilon out.')
    if kind != "table":
        return Loss(kind, 0.0 if epsilon is None else as_number(epsilon, "epsilon"))
    if not model_names:
        raise InputError(
            "loss is a table, which needs a class with a list of models. Name a loss, and state "
            "what a decision is worth in the class's rewards."
        )
    layout = ("models", "choices")
    loss = along(loss, "index", model_names, "loss", "model")
    rows, columns = as_shaped(loss, "loss", layout).shape
    if rows != len(model_names):
        raise InputError(f"loss has {rows} rows; give one for each of {len(model_names)} models.")
    names = as_names(labels(loss, "columns"), columns, "loss's columns")
    if {*names} == {*decision_names}:
        loss = along(loss, "columns", decision_names, "loss", "decision")
    is_same = columns == len(decision_names) and {*names} in ({*decision_names}, _counting(columns))
    choices = None if is_same else names
    axes = [("model", model_names), ("choice", choices or decision_names)]
    table = as_floats(loss, "loss", layout, axes)
    refuse_where(table < 0, table, "loss", "losses are at least 0. Add a constant to all.", axes)
    return Loss(kind, 0.0, table, choices)


def _counting(size: int) -> set[str]:
    return {*map(str, range(size))}


@dataclass(frozen=True, eq=False)
class Terms:
    """A loss, the rounds in a row that share one decision, and what may be played."""

    loss: Loss = REGRET
    cohort: int = 1
    allowed: Allowed | None = None

    @property
    def has_rules(self) -> bool:
        """Whether any design is ruled out."""
        return self.cohort > 1 or self.allowed is not None

    @property
    def rules(self) -> str:
        """The rules in words, to follow "in 30 rounds"."""
        words = f", in cohorts of {self.cohort:,}" * (self.cohort > 1)
        if self.allowed is None:
            return words
        return words + (
            ", with no skipping" if self.allowed is no_skipping else ", under the rules"
        )


PLAIN = Terms()


def as_terms(
    loss: Any, epsilon: Any, cohort: Any, allowed: Any, model_names: Names, decision_names: Names
) -> Terms:
    """Check the options that state an experiment."""
    checked = as_loss(loss, epsilon, model_names, decision_names)
    return Terms(checked, as_count(cohort, "cohort", high=10**12), as_allowed(allowed))
