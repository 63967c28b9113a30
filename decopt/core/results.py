"""The base of every result, and the offset DEC's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.display import DIVERGENCES, Printable, Rows, at_least, exactly, heaviest, interval
from decopt.core.errors import AccuracyError, warn
from decopt.core.frames import PLAY, FrameLayout, Tabular
from decopt.core.names import Names, as_names
from decopt.core.references import describe

COLD = "Kernels were still compiling, so a second run will be tighter. See decopt.compile."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Record(Printable):
    """Frozen data that owns its arrays and prints by name."""

    def __post_init__(self) -> None:
        for name, value in self.__dict__.items():
            if type(value) is np.ndarray and value.flags.writeable:
                self.__dict__[name] = frozen(value.copy())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Freeze the arrays again, as numpy's pickles and copies are writable."""
        if "active" in state:  # The name of ``kept`` in the first pickles.
            state["kept"] = state.pop("active")
        self.__dict__.update(state)
        _freeze(state)

    @classmethod
    def owning(cls, fields: dict[str, Any]) -> Self:
        """Make a record of arrays that are frozen already. The constructor costs a small solve.

        :meta private:
        """
        record = object.__new__(cls)
        object.__setattr__(record, "__dict__", fields)
        return record


def _freeze(value: Any) -> None:
    if isinstance(value, np.ndarray):
        frozen(value)
    elif isinstance(value, (tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            _freeze(item)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Record):
    """A number with the bracket that holds it.

    Attributes
    ----------
    value
        For a minimisation ``upper``, which the witness achieves; for a regret bound, the
        certified number.
    lower, upper
        The bracket, recomputed from witnesses and padded for rounding.
    converged
        Whether the bracket closed to its tolerance.
    searched
        Whether an end rests on a search, such as a branching tree, and not on a witness.
    cold
        Whether a search spent much of its time without compiled kernels, so that a later run
        will be tighter.
    notes
        What else a reader should know.
    """

    value: float
    lower: float
    upper: float
    converged: bool
    searched: bool = False
    cold: bool = field(default=False, metadata={"json": False})
    notes: tuple[str, ...] = ()
    #: Whether the order of the ends needs no check. ``load`` sets it and ``dataclasses.replace``
    #: copies it, so that a false claim can be stated, for ``verify`` to reject.
    admitted: bool = field(default=False, metadata={"json": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.admitted:
            self._check_order()

    @classmethod
    def owning(cls, fields: dict[str, Any]) -> Self:
        """Make a result of arrays that are frozen already.

        :meta private:
        """
        result = object.__new__(cls)
        object.__setattr__(result, "__dict__", fields)
        result._check_order()
        return result

    def _check_order(self) -> None:
        """Refuse crossed ends. Every result that decopt computes passes through here."""
        if not self.lower <= self.upper:
            raise AccuracyError(
                f"The lower end of a {type(self).__name__}, {self.lower:.17g}, is not at most its "
                f"upper end, {self.upper:.17g}, so neither can be trusted. An oracle, noise or "
                "class of your own may not be exact; if you gave none, this is a fault of decopt."
            )
        self.__dict__["admitted"] = True

    def _details(self) -> Rows:
        """Return the rows that this kind prints between its bracket and its notes."""
        return []

    def _notes(self) -> list[str]:
        return [*self.notes, COLD] if self.cold and not self.converged else [*self.notes]

    def _rows(self) -> Rows:
        bracket = interval(self.lower, self.upper) + ("" if self.converged else ", not closed")
        notes = self._notes()
        if not self.lower <= self.upper:
            notes.append("The ends of the bracket are crossed, so this claim is false.")
        if self.searched:
            notes.append("One end of the bracket rests on a search, not on a witness.")
        return [("bracket", bracket), *self._details(), *(("note", note) for note in notes)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DecResult(Result, Tabular):
    """The offset DEC at one gamma.

    Attributes
    ----------
    p
        The distribution over ``decisions`` that achieves ``upper``.
    prior
        The adversary's distribution, which achieves ``lower``. It weighs the members of a
        finite class, and the rows of ``witness`` otherwise.
    decisions
        The names of the entries of ``p``.
    gamma, divergence, reference
        What was solved. When the worst member was asked for, ``reference`` is its name.
    models
        The class.
    witness
        For a continuous class, the mean rewards of the finitely many worst models.
    policies
        For MDPs, the (N, H, S) actions of the policies that ``p`` weighs.
    kept
        The mask that kept some members only, if one was given.
    responses
        For the worst member, one ``p`` for each member as the reference. None of them scores
        above ``upper``.
    model_names
        The names of the class's members, if it has any.
    penalties, available, floor
        The rules of a step, if ``StepSolver.solve`` was given any. The bracket is that of the
        changed program.
    certificate
        For a continuous class, the further arrays by which ``verify`` proves the bracket.
    hardest, estimate
        Whether ``reference`` is the hardest of infinitely many members that a search found. If so,
        ``upper`` bounds the DEC at every member and ``value`` is ``lower``. ``estimate`` is what
        ``p`` achieves at ``reference``: the supremum if the search missed nothing, and no bound.
    """

    p: Floats
    prior: Floats
    decisions: Names
    gamma: float
    divergence: str
    reference: Any
    models: Any = field(metadata={"json": False})
    witness: Floats | None = None
    policies: Ints | None = None
    kept: Mask | None = None
    responses: Floats | None = field(default=None, metadata={"json": False})
    model_names: Names | None = field(default=None, metadata={"json": False})
    penalties: Floats | None = field(default=None, metadata={"json": False})
    available: Mask | None = field(default=None, metadata={"json": False})
    floor: float = field(default=0.0, metadata={"json": False})
    certificate: Mapping[str, Floats] | None = field(default=None, metadata={"json": False})
    hardest: bool = field(default=False, metadata={"json": False})
    estimate: float | None = field(default=None, metadata={"json": False})

    _tables = (PLAY, FrameLayout("model", None, lambda result: result._hard_columns()))

    def hard_models(self) -> tuple[Names, Floats]:
        """Return the prior's names and weights. A witness is named by its best decision."""
        if self.witness is None:
            return self.model_names or as_names(None, len(self.prior), "models"), self.prior
        weights = np.bincount(self.witness.argmax(axis=1), self.prior, len(self.decisions))
        return [f"best at {name}" for name in self.decisions], weights.astype(float)

    def _hard_columns(self) -> dict[str, Any]:
        return dict(zip(("model", "prior"), map(list, self.hard_models()), strict=True))

    def _title(self) -> str:
        is_floor = self.hardest and not self.converged
        value = f"at least {at_least(self.value)}" if is_floor else f"{self.value:.6g}"
        return f"DEC at gamma {exactly(self.gamma)}: {value}"

    def _details(self) -> Rows:
        rows = setting(self.model_names, self.reference, self.divergence)
        if self.responses is not None:
            rows[-1] = ("reference", f"{rows[-1][1]}, the worst member")
        if self.hardest:
            rows[-1] = ("reference", f"{rows[-1][1]}, the hardest that a search found")
            rows.append(("estimate", f"{self.estimate:.6g} there; the bracket is over all members"))
        rows += [("restricted", rule) for rule in self._rules()]
        rows.append(("play", heaviest(self.decisions, self.p)))
        rows.append(("hard models", heaviest(*self.hard_models())))
        if self.upper < 0 and self.penalties is None:
            rows.append(("negative", _NEGATIVE))
        return rows

    def _rules(self) -> list[str]:
        rules = [
            f"{mask.sum():,} of the {len(mask):,} {what}"
            for mask, what in (
                (self.kept, "models are kept"),
                (self.available, "decisions are available"),
            )
            if mask is not None
        ]
        if self.penalties is not None:
            rules.append("each model's payoff is less its penalty")
        if self.floor:
            rules.append(f"p is at least {exactly(self.floor)} on each available decision")
        return rules


_NEGATIVE = (
    "The reference lies outside the class: under p, every model reveals more than it costs in "
    "regret. A member as the reference gives 0 or more."
)


def setting(model_names: Names | None, reference: Any, divergence: str) -> Rows:
    """Return the rows that say which divergence and which reference a result used."""
    return [
        ("divergence", DIVERGENCES.get(divergence, divergence)),
        ("reference", describe(reference, model_names)),
    ]


def report_open(result: Result, tolerance: float, remedy: str) -> None:
    """Deal with a bracket that did not close: a search warns, and a convex program raises."""
    message = (
        f"The bracket {interval(result.lower, result.upper)} holds the value, but did not close "
        f"to {tolerance:.3g}. {remedy}"
    )
    if not result.searched:
        raise AccuracyError(message, result)
    warn(message)
