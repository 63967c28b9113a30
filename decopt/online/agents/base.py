"""What all agents share: acting, learning from live or logged outcomes, growing and saving."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.inputs import as_count
from decopt.core.names import (
    Names,
    Position,
    aligned,
    is_labelled,
    listing,
    named,
    position,
    positions,
)
from decopt.online.choice import Choice as Choice
from decopt.online.draws import Draws, Returned
from decopt.online.setting import as_available, as_rows, enlarged
from decopt.online.state import AGENTS, State, Stateful
from decopt.store.files import FilePath

#: A number, a function of the round (counted from 1), or ``None`` for the agent's own rule.
Gamma: TypeAlias = float | Callable[[int], float] | None
_BOOLEANS = frozenset((bool, np.bool_))


class Agent(Printable, Stateful):
    """The base of the agents. A subclass supplies ``_act`` and ``_observe``, and adds its state.

    An agent keeps state, so give each thread its own. A call that raises ``InputError`` leaves it
    as it was.

    Parameters
    ----------
    decision_names, rounds, rng
        The decisions, the planned length of the run, and a seed or a generator.

    Attributes
    ----------
    played, updates
        How many rounds have begun, and how many outcomes have come. Logged rounds count as both.
    rng
        The generator that decisions are drawn with. Assign a seed, a generator or ``None`` to
        replace it. Copies of a seeded agent repeat its draws, and other copies make their own.

    Examples
    --------
    >>> from decopt.online import UCB
    >>> isinstance(UCB(2), Agent)
    True
    """

    #: Whether ``act`` takes a context.
    contextual = False
    #: What the agent learns with, if that is an object of its own.
    estimator: Any = None

    def __init__(self, decision_names: Names, rounds: int | None, rng: Seed) -> None:
        self.decision_names = decision_names
        self.rounds = None if rounds is None else as_count(rounds, "rounds", high=1e18)
        self._draws, self._returned = Draws(rng), Returned()
        self.played = 0
        self.updates = 0

    @property
    def rng(self) -> "np.random.Generator":
        return self._draws.generator

    @rng.setter
    def rng(self, rng: Seed) -> None:
        self._draws = Draws(rng)

    def act(self, context: Any = None, *, available: Iterable[Any] | None = None) -> Choice:
        """Draw this round's decision.

        Parameters
        ----------
        context
            What is known of this round, for an agent that takes a context.
        available
            The decisions that may be played: their names, or one boolean for each decision. By
            default all may.

        Returns
        -------
        Choice
            The decision and its probability. Give it back to :meth:`update` with the outcome.

        Examples
        --------
        >>> from decopt.online import UCB
        >>> UCB(["a", "b", "c"]).act(available=["a", "c"]).p
        array([0.5, 0. , 0.5])
        """
        if context is not None:
            self._check_context()
        if available is None:
            return self._act(context, None)
        return self._act(context, as_available(available, self._names_at(context)))

    def update(self, choice: Choice, outcome: Any) -> None:
        """Learn from the outcome of an earlier choice. Choices may come back in any order.

        Parameters
        ----------
        choice
            What :meth:`act` returned, or ``Choice.from_dict`` of its record. One that has come
            back before is refused.
        outcome
            What the decision showed, which is usually its reward. One that is invalid, or that
            every model rules out, is refused.
        """
        if type(choice) is not Choice or choice.decisions is not self.decision_names:
            self._check_choice(choice)
        number = self._returned.check(choice)
        outcome = int(outcome) if type(outcome) in _BOOLEANS else outcome
        self._learn(choice, outcome)
        self._returned.add(number)
        self.updates += 1
        self._learned(((choice.decision, outcome, choice.context),))

    def fit(self, decisions: Any, outcomes: Any, contexts: Any = None) -> None:
        """Learn from logged rounds, as if they had been played. One bad row refuses them all.

        Series and frames are paired by their index.

        Parameters
        ----------
        decisions
            Each round's decision, by name or position. For an MDP, its policy.
        outcomes
            Each round's outcome.
        contexts
            Each round's context, for an agent that takes one: a list, or the rows of an array,
            a frame or a sparse matrix.
        """
        decisions, outcomes, contexts = aligned(
            decisions=decisions, outcomes=outcomes, contexts=contexts
        )
        if getattr(decisions, "shape", ())[1:] == (1,):
            decisions = decisions.iloc[:, 0] if is_labelled(decisions) else decisions[:, 0]
        decisions = as_rows(decisions, "decisions")
        outcomes = as_rows(outcomes, "outcomes", len(decisions))
        outcomes = [int(each) if type(each) in _BOOLEANS else each for each in outcomes]
        if contexts is None:
            contexts = [None] * len(decisions)
        else:
            self._check_context()
            contexts = as_rows(contexts, "contexts", len(decisions))
        decisions = self._resolved(decisions, contexts)
        if not self._rolls_back():
            deepcopy(self)._fit(decisions, outcomes, contexts)  # A trial, which may refuse a row.
        before = deepcopy(self.state())
        try:
            self._fit(decisions, outcomes, contexts)
        except BaseException:
            self.restore(State(before))
            raise
        self.played += len(decisions)
        self.updates += len(decisions)
        self._learned(zip(decisions, outcomes, contexts, strict=True))

    def add_decisions(self, new: Any) -> None:
        """Add decisions, and keep all that was learned. Choices that are still out stay valid.

        ``new`` is their names or, for an agent that was built on a class, the same class with the
        new decisions at its end.
        """
        options = self.options()
        options["models"] = models = enlarged(options.get("models"), self.decision_names, new)
        if isinstance(given := options.get("estimator"), Stateful):
            options["estimator"] = type(given)(**given.options() | {"models": models})
        elif given is not None:
            raise InputError(
                f"The estimator is a {type(given).__name__}, which cannot be told of new "
                "decisions. Derive it from online.Stateful, or give it to a new agent."
            )
        larger = type(self)(**options)
        larger.restore(State(self.state(), growing=True))
        larger._draws = self._draws
        self.__dict__ = larger.__dict__

    def save(self, path: FilePath) -> None:
        """Write the agent as JSON, for ``online.load``. A failure leaves any earlier file whole."""
        AGENTS.save(self, path)

    def options(self) -> dict[str, Any]:
        return {"rounds": self.rounds}

    def state(self) -> dict[str, Any]:
        state = {"decisions": self.decision_names, "played": self.played, "updates": self.updates}
        learned = self.estimator.state() if isinstance(self.estimator, Stateful) else None
        state |= self._draws.state()
        return state | {"returned": self._returned.state(), "estimator": learned}

    def restore(self, state: State) -> None:
        theirs = list(state.value("decisions"))
        if theirs != list(self.decision_names)[: len(theirs) if state.growing else None]:
            raise InputError(
                f"The state is of the decisions {listing(theirs)}, and the agent has "
                f"{listing(self.decision_names)}."
            )
        self.played, self.updates = state.count("played"), state.count("updates")
        self._draws.restore(state)
        self._returned.restore(state.value("returned", list))
        if isinstance(self.estimator, Stateful) and state.has("estimator"):
            self.estimator.restore(state.part("estimator"))
        self._forget()

    def _act(self, context: Any, available: Mask | None) -> Choice:
        """Find this round's ``p``, and end with ``_choose``. ``None`` has all available."""
        raise NotImplementedError

    def _observe(self, decision: Any, outcome: Any, context: Any) -> None:
        """Learn from one outcome, or refuse it before anything changes."""
        if self.estimator is None:
            raise InputError(
                f"{type(self).__name__} learns only from its own choices, as it needs the chance "
                "that each was made with. Use act() and update()."
            )
        self.estimator.update(decision, outcome, context)

    def _check_choice(self, choice: Choice) -> None:
        if not isinstance(choice, Choice):
            raise InputError(
                f"choice is a {type(choice).__name__}; give the Choice that act() returned, or "
                "Choice.from_dict(record)."
            )
        theirs = choice.decisions
        if choice.policy is None and theirs is not self.decision_names:
            ours = self._names_at(choice.context)
            if tuple(ours[: len(theirs)]) != tuple(theirs):  # Decisions may have been added.
                raise InputError(
                    "choice was made among other decisions than this agent's; give a Choice that "
                    "this agent's act() returned."
                )

    def _update_many(self, choices: Any, outcomes: Any) -> None:
        """Learn from many choices as from a log, or from none of them."""
        choices, outcomes = aligned(choices=choices, outcomes=outcomes)
        choices = as_rows(choices, "choices")
        for choice in choices:
            self._check_choice(choice)
        numbers = self._returned.check_all(choices)
        decisions = [Position(choice.decision) for choice in choices]
        self.fit(decisions, outcomes, [choice.context for choice in choices])
        self.played -= len(choices)
        for number in numbers:
            self._returned.add(number)

    def _learn(self, choice: Choice, outcome: Any) -> None:
        decision = choice.decision if choice.policy is None else choice.policy
        self._observe(decision, outcome, choice.context)

    def _resolved(self, decisions: list[Any], contexts: list[Any]) -> list[Any]:
        """Find a log's decisions, all together among the same names. A policy stays as it is."""
        groups: dict[tuple[str, ...] | None, list[int]] = {}
        for row, decision in enumerate(decisions):
            if type(decision) is not Position and (np.isscalar(decision) or not np.ndim(decision)):
                try:
                    names = self._names_at(contexts[row])
                except InputError as error:
                    raise _in_row(row, error) from error
                key = None if names is self.decision_names else tuple(names)
                groups.setdefault(key, []).append(row)
        resolved = list(decisions)
        for key, rows in groups.items():
            if names := key or self.decision_names:
                found = _logged([decisions[row] for row in rows], rows, names)
                for row, at in zip(rows, found, strict=True):
                    resolved[row] = at
        return resolved

    def _fit(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> None:
        for row, (decision, context) in enumerate(zip(decisions, contexts, strict=True)):
            try:
                if type(decision) is Position and (names := self._names_at(context)):
                    position(decision, names, "decision")
                self._observe(decision, outcomes[row], context)
            except InputError as error:
                raise _in_row(row, error) from error

    def _learned(self, rounds: Iterable[tuple[Any, Any, Any]]) -> None:
        """See the decision, the outcome and the context of rounds that were taken."""

    def _rolls_back(self) -> bool:
        """Tell whether ``state`` holds all that ``_fit`` changes."""
        return self.estimator is None or (
            isinstance(self.estimator, Stateful) and self.estimator.state_is_whole
        )

    def _names_at(self, context: Any) -> Names:
        """Name the decisions of a round with this context."""
        return self.decision_names

    def _check_context(self) -> None:
        if not self.contextual:
            raise InputError(
                f"A context was given, but {type(self).__name__} takes none. Leave it out, or use "
                "E2D or SquareCB."
            )

    def _choose(
        self,
        p: Floats,
        decisions: Names | None = None,
        policies: Ints | None = None,
        **details: Any,
    ) -> Choice:
        """Draw from ``p`` and start the next round."""
        totals = np.add.accumulate(p)
        draw, details["id"] = self._draws.next(self.played)
        decision = bisect_right(totals.data, draw * totals.item(-1))
        self.played += 1
        details["decision"], details["probability"] = Position(decision), p.item(decision)
        details["p"], details["decisions"] = frozen(p), decisions or self.decision_names
        details["round"] = self.played
        if policies is not None:
            details["policy"] = frozen(policies[decision].astype(np.int64))
        return Choice.owning(details)

    def _planned(self, round: int | None = None) -> int:
        """Return the length of run to tune for: ``rounds``, or about this round if that is later.

        It moves in steps of an eighth at most, so that a settled step stays the same in between.
        """
        played = self.played if round is None else round - 1
        if self.rounds is not None and played < self.rounds:
            return self.rounds
        shift = max(played.bit_length() - 4, 0)
        return ((played >> shift) + 1) << shift

    def _title(self) -> str:
        return f"{type(self).__name__} after {counted(self.played, 'round')}"

    def _rows(self) -> Rows:
        return [("awaiting", counted(max(self.played - self.updates, 0), "outcome"))]


def _in_row(row: int, error: InputError) -> InputError:
    return InputError(f"In row {row} of the log, {error} No row was used.")


def _logged(labels: list[Any], rows: list[int], names: Names) -> list[Position]:
    """Find the decisions of some rows. A label that fits no decision is refused with its row."""
    try:
        return list(positions(labels, names, "decisions").tolist())
    except InputError:
        for row, label in zip(rows, labels, strict=True):
            try:
                if named(label, names) is None:
                    position(label, names, "decision")
            except InputError as error:
                raise _in_row(row, error) from None
        raise
