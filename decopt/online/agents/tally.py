"""A design that is written as its protocol words it: rules on the pulls and the totals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.errors import InputError
from decopt.core.experiment import state_words
from decopt.core.inputs import MAX_MAGNITUDE, as_count, as_number, as_weights
from decopt.core.names import Names, Position, position
from decopt.online.agents.base import Agent, Stopped
from decopt.online.choice import Choice
from decopt.online.estimators.regression import storable
from decopt.online.setting import decision_names_of
from decopt.online.state import State, stored_as
from decopt.online.totals import Repeated

Rule: TypeAlias = Callable[[Ints, Floats], Any]


@dataclass(frozen=True)
class FromCurrent:
    """Marks a ``play`` that takes a third argument: the position of the current decision.

    That is the one played last, or 0 at the start. A rule that steps up or down from it needs this,
    as the pulls and the totals do not tell it.

    Examples
    --------
    >>> TallyAgent(2, FromCurrent(lambda pulls, totals, current: 1 - current)).act().name
    '1'
    """

    rule: Callable[[Ints, Floats, int], Any]

    def __call__(self, pulls: Ints, totals: Floats, current: int = 0) -> Any:
        return self.rule(pulls, totals, current)


def barred_error(name: str, pulls: Ints, totals: Floats) -> InputError:
    """Return the error for a decision that breaks the rules."""
    return InputError(
        f'The design plays "{name}" at {state_words(pulls, totals)}, where it is not allowed. '
        "Change the design or the rules."
    )


@stored_as("TallyAgent")
class TallyAgent(Agent):
    """Follows a protocol, given as functions of each decision's ``pulls`` and ``totals``.

    Each call gets the two vectors of one state, and must depend on nothing else. A file holds
    neither function, so give them again to ``load``.

    Parameters
    ----------
    decisions
        A class, the number of decisions, or their names.
    play
        Returns a decision's position or name, a probability for each, or ``None`` to stop.
        Wrapped in :class:`FromCurrent`, it also gets the decision that was played last.
    recommend
        Returns the final choice's position or name, or ``None`` for no choice. Without it, no
        choice is made.
    cohort
        So many rounds in a row share one decision, which is drawn once.
    rounds, rng
        As for every agent.

    Examples
    --------
    >>> def play(pulls, totals):
    ...     return None if totals.sum() >= 2 else min(pulls.sum() // 3, 2)
    >>> agent = TallyAgent(["5 mg", "10 mg", "20 mg"], play, cohort=3)
    >>> agent.update_many(agent.act_many(3), [0, 1, 0])
    >>> agent.act().name
    '10 mg'
    """

    def __init__(
        self,
        decisions: Decisions,
        play: Rule,
        recommend: Rule | None = None,
        *,
        cohort: int = 1,
        rounds: int | None = None,
        rng: Seed = None,
    ) -> None:
        known = decision_set(decisions)
        super().__init__(decision_names_of(known), rounds, rng)
        for argument, rule in (
            ("play", play),
            ("recommend", play if recommend is None else recommend),
        ):
            if not callable(rule):
                raise InputError(f"{argument} is {rule!r:.40}; give a function of (pulls, totals).")
        self.models, self.play, self._recommend = storable(decisions, known), play, recommend
        self.cohort, self.has_choice_rule = as_count(cohort, "cohort"), recommend is not None
        #: The rounds left in this cohort, its decision, and what that was drawn from.
        self._left, self._decision, self._p = 0, 0, frozen(np.zeros(len(self.decision_names)))

    def distribution(
        self, pulls: Ints, totals: Floats, current: int | None = None
    ) -> Floats | None:
        """Return each decision's chance of being played in a state, or ``None`` if it stops."""
        names, play = self.decision_names, self.play
        if isinstance(play, FromCurrent):
            play = partial(play, current=self._decision if current is None else current)

        def checked(answer: Any) -> Floats:
            if np.isscalar(answer) or not (np.ndim(answer) or np.iterable(answer)):
                return np.eye(1, len(names), position(answer, names, "its answer")).ravel()
            return as_weights(answer, "its answer", "decision", names)

        p: Floats | None = _asked(play, "play", pulls, totals, checked)
        return p

    def choice(self, pulls: Ints, totals: Floats, choices: Names | None = None) -> int | None:
        """Return the final choice in a state: a position in ``choices``, or among the decisions."""
        if self._recommend is None:
            return None
        check = partial(position, names=choices or self.decision_names, argument="its answer")
        found: int | None = _asked(
            self._recommend,
            "recommend",
            pulls,
            totals,
            check,
        )
        return found

    def recommend(self, context: Any = None, *, available: Any = None) -> str | None:
        """Name the choice of the protocol's ``recommend``, if it makes one that is available."""
        marks, at = self._available(context, available), self.choice(*self._tallies())
        return None if at is None or not (marks is None or marks[at]) else self.decision_names[at]

    def options(self) -> dict[str, Any]:
        rules = {"play": self.play, "recommend": self._recommend, "cohort": self.cohort}
        return super().options() | {"decisions": self.models} | rules

    def state(self) -> dict[str, Any]:
        return super().state() | {"left": self._left, "decision": self._decision, "p": self._p}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._left = state.count("left", high=self.cohort - 1)
        self._decision = state.count("decision", high=len(self.decision_names) - 1)
        self._p = frozen(state.array("p", like=np.zeros(len(self.decision_names))))

    def add_decisions(self, new: Any) -> None:
        raise InputError("A protocol is written for its own decisions. Build a new TallyAgent.")

    def repeat(self, choice: Choice) -> Choice:
        self._left = max(self._left - 1, 0)
        return super().repeat(choice)

    def _fit(self, decisions: list[Any], outcomes: list[Any], contexts: list[Any]) -> None:
        super()._fit(decisions, outcomes, contexts)
        if decisions and not self._left:
            self._decision = int(position(decisions[-1], self.decision_names, "decision"))

    def _has_stopped(self) -> bool:
        return not self._left and self.distribution(*self._tallies()) is None

    def _learns_from_sums(self) -> bool:
        return True

    def _observe_again(self, rows: list[Repeated]) -> None:
        """Leave it to the sums that every agent keeps."""

    def _act_many(self, contexts: list[Any], available: Any) -> list[Choice]:
        # A later cohort may stop, or be barred. The state is a few numbers, so it is put back.
        choices: list[Choice] = []
        act = super()._act_many
        self._all_or_none(lambda _: choices.extend(act(contexts, available)))
        return choices

    def _act(self, context: Any, available: Mask | None) -> Choice:
        counts, sure = self._tallies(), np.eye(1, len(self._p), self._decision)[0]
        if (p := sure if self._left else self.distribution(*counts)) is None:
            raise Stopped(f"play stops at {state_words(*counts)}. Call recommend().")
        if available is not None and (barred := (p > 0) & ~available).any():
            raise barred_error(self.decision_names[int(barred.argmax())], *counts)
        choice = self._choose(p)
        if self._left:
            self._left -= 1
            return replace(choice, p=self._p, probability=self._p.item(self._decision))
        self._left, self._decision, self._p = self.cohort - 1, int(choice.decision), choice.p
        return choice

    def _observe(self, decision: Position, outcome: Any, context: Any) -> None:
        models = self._known
        shown = models.signal(position(decision, self.decision_names, "decision"), outcome)
        if models.sees_rewards:
            models.reward(decision, outcome)
        elif not models.is_finite:
            as_number(shown, "outcome", low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        else:
            models.square_loss(decision, shown)


def _asked(rule: Rule, name: str, pulls: Ints, totals: Floats, check: Callable[[Any], Any]) -> Any:
    """Call a protocol's function on copies, and check any answer but ``None``."""
    try:
        answer = rule(np.array(pulls), np.array(totals, dtype=float))
    except Exception as error:
        raise InputError(f"{name} raised {error!r} at {state_words(pulls, totals)}.") from error
    try:
        return None if answer is None else check(answer)
    except InputError as error:
        raise InputError(
            f"{name} returned {answer!r:.60} at {state_words(pulls, totals)}: {error}"
        ) from None
