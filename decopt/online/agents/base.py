"""What all agents share: acting, learning from live or logged outcomes, growing and saving."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from decopt.classes.adapter import decision_set
from decopt.classes.base import ModelClass
from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.display import Printable, Rows, counted
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, permitted, rule_name, state_words
from decopt.core.inputs import as_count, as_number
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
from decopt.online.estimators.base import EstimatorBase
from decopt.online.estimators.regression import Regression
from decopt.online.estimators.summary import MeanRewards
from decopt.online.lineage import Lineage
from decopt.online.seen import Seen
from decopt.online.setting import as_available, as_rows, description, enlarged
from decopt.online.state import AGENTS, State, Stateful
from decopt.online.totals import Repeated, Scale, as_sums, repeated_outcomes, scale_of
from decopt.store.files import FilePath

#: A number, a function of the round (counted from 1), or ``None`` for the agent's own rule.
Gamma: TypeAlias = float | Callable[[int], float] | None
#: The most choices that ``act_many`` draws from a count.
MAX_BATCH = 10**7
#: Up to this many chances, Python sums them sooner than numpy has begun.
_SHORT = 64
_BOOLEANS = frozenset((bool, np.bool_))
_Value = TypeVar("_Value")


class Stopped(InputError):
    """``act`` was called when an agent's rules leave nothing to play."""


class _Derived(Generic[_Value]):
    """A property whose name a user's subclass may take for an attribute of its own."""

    def __init__(self, get: Callable[["Agent"], _Value]) -> None:
        self._get = get

    def __get__(self, agent: "Agent | None", kind: type) -> _Value:
        return self if agent is None else self._get(agent)  # type: ignore[return-value]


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
    pulls, totals
        Each decision's number of outcomes, and their sum. A symbol counts as its position, and an
        outcome that is no number as its reward.
    stopped
        Whether its rules leave nothing to play. Outcomes that are still out may change that.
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
    #: The class or the decisions that it was built on, and the rule that it obeys, if it has these.
    models: Any = None
    allowed: Allowed | None = None
    pulls = _Derived(lambda agent: agent._tallies()[0])
    totals = _Derived(lambda agent: agent._tallies()[1])
    stopped = _Derived(lambda agent: agent._has_stopped())
    #: Whether a test of fit reads the tally of ``_observed``, and stores it.
    _shares_tally = False

    def __init__(self, decision_names: Names, rounds: int | None, rng: Seed) -> None:
        self.decision_names = decision_names
        self.rounds = None if rounds is None else as_count(rounds, "rounds", high=1e18)
        self._draws, self._returned = Draws(rng), Returned()
        self._observed = Seen()
        self._lineage = Lineage(self._observed, 0)
        self.played = 0
        self.updates = 0
        _ALIVE[id(self)] = self

    def __getstate__(self) -> dict[str, Any]:
        self._close_stretch()
        return self.__dict__

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
        _ALIVE[id(self)] = self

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
        if available is None and self.allowed is None:
            return self._act(context, None)
        return self._act(context, self._playable(context, available))

    def act_many(self, contexts: Any, *, available: Iterable[Any] | None = None) -> list[Choice]:
        """Draw the decisions of many rounds, each on its own, before any of their outcomes.

        ``contexts`` is a number of rounds or, for an agent that takes contexts, a list of those or
        the rows of an array, a frame or a sparse matrix.

        Examples
        --------
        >>> from decopt.online import SquareCB
        >>> choices = SquareCB(["email", "call"], rng=0).act_many([[30.0], [41.0], [52.0]])
        >>> [choice.name for choice in choices]
        ['call', 'email', 'email']
        """
        if np.isscalar(contexts) and not isinstance(contexts, str):
            contexts = [None] * as_count(contexts, "contexts", low=0, high=MAX_BATCH)
        contexts = as_rows(contexts, "contexts")
        if any(context is not None for context in contexts):
            self._check_context()
        available = list(available) if isinstance(available, Iterator) else available
        return self._act_many(contexts, available)

    def repeat(self, choice: Choice) -> Choice:
        """Begin another round with the decision of the last, as in a cohort.

        :meta private:
        """
        _, name = self._draws.next(self.played)
        self.played += 1
        return replace(choice, id=name, round=self.played)

    def update(self, choice: Choice, outcome: Any) -> None:
        """Learn from the outcome of an earlier choice. Choices may come back in any order.

        Parameters
        ----------
        choice
            What :meth:`act` returned, or ``Choice.from_dict`` of its record. One that has come
            back before is refused.
        outcome
            What the decision showed, which is usually its reward. One that is invalid is refused.
        """
        if type(choice) is not Choice or choice.decisions is not self.decision_names:
            self._check_choice(choice)
        number = self._returned.check(choice)
        outcome = int(outcome) if type(outcome) in _BOOLEANS else outcome
        self._learn(choice, outcome)
        self._returned.add(number)
        self.updates += 1
        if choice.context is None and choice.decisions is self.decision_names:
            self._observed.add(self._known, choice.decision, outcome)
        else:
            self._see(choice.decision, outcome, choice.context)
        self._learned(((choice.decision, outcome, choice.context),))

    def update_many(self, choices: Any, outcomes: Any) -> None:
        """Learn from one outcome for each of many choices. One that is bad refuses them all."""
        choices, outcomes = aligned(choices=choices, outcomes=outcomes)
        choices = as_rows(choices, "choices")
        for choice in choices:
            self._check_choice(choice)
        numbers, outcomes = self._returned.check_all(choices), _as_outcomes(outcomes, len(choices))
        decisions = [Position(it.decision) if it.policy is None else it.policy for it in choices]
        log = decisions, outcomes, [it.context for it in choices]
        if isinstance(self.estimator, EstimatorBase) and self.estimator.accepts(*log):
            self._learn_many(choices, outcomes)
        else:
            self._all_or_none(lambda agent: agent._learn_many(choices, outcomes))
        for number in numbers:
            self._returned.add(number)
        self._take_in([choice.decision for choice in choices], *log[1:])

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
        outcomes = _as_outcomes(outcomes, len(decisions))
        if contexts is None:
            contexts = [None] * len(decisions)
        else:
            self._check_context()
            contexts = as_rows(contexts, "contexts", len(decisions))
        decisions = self._resolved(decisions, contexts)
        self._all_or_none(lambda agent: agent._fit(decisions, outcomes, contexts))
        self.played += len(decisions)
        self._take_in(decisions, outcomes, contexts)

    def fit_totals(self, pulls: Any, totals: Any, *, squares: Any = None) -> None:
        """Learn from each decision's count and sum of outcomes, in time that ignores the counts.

        An agent refuses if sums do not hold all that it learns from: under contexts, a discount or
        more than two symbols, or if it needs each choice's probability.

        Parameters
        ----------
        pulls, totals
            One number for each decision, in order or by name.
        squares
            The sums of the squared outcomes, which are needed if the noise is unknown. Without
            them, whole totals from 0 to the pulls are then taken to count clicks.

        Examples
        --------
        >>> from decopt.online import ThompsonSampling
        >>> agent = ThompsonSampling(["old", "new"])
        >>> agent.fit_totals([10**9, 10**9], [41_000_000, 42_000_000])
        >>> agent.recommend()
        'new'
        """
        scale = self._outcome_scale("learn from totals")
        sums = as_sums(pulls, totals, squares, self.decision_names, scale)
        self._fit_sums(sums, scale, int(sums[0].sum()))

    def merge(self, other: "Agent") -> None:
        """Learn all that another agent of the same kind and class has, and this one has not.

        What both got from one agent, by ``save``, a copy, a fork or an earlier merge, counts once.
        The other is left as it was. An agent that refuses :meth:`fit_totals` refuses this too.
        """
        scale = self._outcome_scale("merge")
        if not (
            type(other) is type(self)
            and tuple(other.decision_names) == tuple(self.decision_names)
            and type(other._known) is type(self._known)
            and np.array_equal(description(other._known), description(self._known))
            and other._outcome_scale("merge")[:3] == scale[:3]
        ):
            raise InputError(
                f"other is a {type(other).__name__}; give a {type(self).__name__} that was built "
                f"on the same class, with the decisions {listing(self.decision_names)}."
            )
        if self._observed.with_context or other._observed.with_context:
            raise InputError("Agents that saw contexts cannot merge. Give the log to fit().")
        self._close_stretch()
        other._close_stretch()
        untallied = [agent.updates - agent._tallies()[0].sum() for agent in (self, other)]
        if untallied[0] != untallied[1]:
            raise InputError(
                "One agent has outcomes from a file of an earlier release, which kept no totals, "
                "so it cannot merge with one of another start. Give the log to fit()."
            )
        stretches, played, sums = self._lineage.lacking(other._lineage, len(self.decision_names))
        if not stretches:
            return

        def note() -> None:
            self._returned.merge(other._returned)
            self._draws.leave_block()
            self._lineage.extend(stretches, self._observed, self.played)

        self._fit_sums(sums, scale, played, note)

    def recommend(
        self, context: Any = None, *, available: Iterable[Any] | None = None
    ) -> str | None:
        """Name the decision whose mean in :meth:`posterior` is highest, or ``None`` if none is.

        ``context`` and ``available`` are as in :meth:`act`. The rule ``allowed`` says what may be
        played next, and does not bind this choice.

        Examples
        --------
        >>> from decopt.online import UCB
        >>> agent = UCB(["old", "new"])
        >>> agent.fit(["old", "new"], [0, 1])
        >>> agent.recommend()
        'new'
        """
        marks = self._available(context, available)
        leader = self._mean_rewards(context).leader(marks)
        return None if leader is None else self._names_at(context)[leader]

    def posterior(self, context: Any = None, *, delta: float = 0.05) -> Any:
        """Return a frame of what is known of each decision's mean reward, at a context if given.

        An agent with a class gives Bayes' posterior within it. One with none, or whose class is
        refuted, treats the decisions as unrelated. If it learned from contexts and is given none,
        each mean is over the rounds in which that decision was played, so none is called best.

        Returns
        -------
        pandas.DataFrame
            ``pulls``; the ``mean``; ``lower`` and ``upper``, which hold it with a posterior chance
            of ``1 - delta``; ``chance_best``; and ``untested``, which marks the rows that rest on
            the class and have too few outcomes to check it. What is not known is NaN.
        """
        delta = as_number(delta, "delta", high=1.0, strict=True)
        self._available(context, None)
        found, names = self._mean_rewards(context), self._names_at(context)
        counts = self._tallies()[0]
        places = (self._place(at, context) for at in range(len(names)))
        pulls = np.array([0 if at is None else counts[at] for at in places], dtype=np.int64)
        return found.to_frame(names, pulls, self._untested(pulls), delta)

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
        larger._draws, larger._lineage = self._draws, self._lineage
        self.__dict__ = larger.__dict__

    def save(self, path: FilePath) -> None:
        """Write the agent as JSON, for ``online.load``. A failure leaves any earlier file whole."""
        AGENTS.save(self, path)

    def options(self) -> dict[str, Any]:
        rule = {} if self.allowed is None else {"allowed": rule_name(self.allowed)}
        return {"rounds": self.rounds} | rule

    def state(self) -> dict[str, Any]:
        state = {"decisions": self.decision_names, "played": self.played, "updates": self.updates}
        learned = self.estimator.state() if isinstance(self.estimator, Stateful) else None
        state |= self._draws.state() | {"observed": self._observed.state(self._shares_tally)}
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
        if state.has("observed"):
            self._observed.restore(state.part("observed"), len(self.decision_names))
        self._lineage = Lineage(self._observed, self.played)
        if isinstance(self.estimator, Stateful) and state.has("estimator"):
            self.estimator.restore(state.part("estimator"))
        self._forget()

    @cached_property
    def _known(self) -> ModelClass:
        """The class that outcomes are read by."""
        try:
            return decision_set(self.models)
        except InputError:  # It has none, or a user's agent keeps something else by that name.
            return decision_set(len(self.decision_names) or 1)

    @property
    def seen_so_far(self) -> Seen:
        """The running record of the outcomes.

        :meta private:
        """
        return self._observed

    def _tallies(self) -> tuple[Ints, Floats]:
        return self._observed.counts(len(self.decision_names))

    def _place(self, decision: int, context: Any) -> int | None:
        """Find a round's decision among the agent's own, which a context may have replaced."""
        ours = self.decision_names
        if context is None:
            return decision if ours and isinstance(decision, (int, np.integer)) else None
        if self._known.contexts is not None and not self.contextual:  # An action is no policy.
            return None
        names = self._names_at(context)
        return decision if names is ours else named(names[decision], ours)

    def _see(self, decision: Any, outcome: Any, context: Any) -> None:
        self._observed.with_context += context is not None
        if (at := self._place(decision, context)) is not None:
            self._observed.add(self._known, at, outcome)

    def _available(self, context: Any, available: Any) -> Mask | None:
        if context is not None:
            self._check_context()
        return None if available is None else as_available(available, self._names_at(context))

    def _playable(self, context: Any, available: Any) -> Mask | None:
        """Mark the decisions that are both available and allowed. ``None`` stands for all."""
        marks = self._available(context, available)
        if self.allowed is None:
            return marks
        allowed = permitted(self.allowed, *(counts := self._tallies()))
        if context is not None:
            places: Any = [self._place(at, context) for at in range(len(self._names_at(context)))]
            if None in places:
                raise InputError(
                    f"allowed is a rule on {listing(self.decision_names)}, and this context has "
                    "other decisions. Leave it out, and give available= in each round."
                )
            allowed = allowed[places]
        if not (marks := allowed if marks is None else allowed & marks).any():
            out = self.played - self.updates
            wait = f", or wait for the {counted(out, 'outcome')} still out" if out > 0 else ""
            raise Stopped(
                f"No {'available ' * bool(allowed.any())}decision is allowed at "
                f"{state_words(*counts)}. Call recommend(){wait}."
            )
        return None if marks.all() else frozen(marks)

    def _has_stopped(self) -> bool:
        return self.allowed is not None and not permitted(self.allowed, *self._tallies()).any()

    def _act_many(self, contexts: list[Any], available: Any) -> list[Choice]:
        self._check_contexts(contexts)
        marks = [self._playable(context, available) for context in contexts]
        return list(map(self._act, contexts, marks))

    def _check_contexts(self, contexts: list[Any]) -> None:
        """Refuse a batch of contexts before any round of it begins."""
        if isinstance(self.estimator, Regression) and self._known.feedback.graph is None:
            self.estimator.check(contexts)
        elif self._known.has_models:
            for context in contexts:
                if context is not None:
                    self._known.at_context(context)
                elif self._known.needs_context:
                    raise InputError("contexts holds None, and this class needs one in each round.")

    def _mean_rewards(self, context: Any) -> MeanRewards:
        """Ask the estimator, or else judge each decision by its own rewards."""
        # A policy's mean needs no context, and an action's does.
        needed = self.contextual if self._known.contexts else self._observed.with_context > 0
        blind = needed and context is None
        estimator = self.estimator
        asks = isinstance(estimator, EstimatorBase) and bool(self.decision_names)
        if context is None and isinstance(estimator, Regression) and estimator.discount == 1:
            # With no features it has only averages, which the tally judges better if it has all.
            asks = estimator.feedback.table is not None or self._tallies()[0].sum() < self.updates
        found = estimator.mean_rewards(context, blind) if asks else None
        return self._unrelated(context) if found is None else found

    def _unrelated(self, context: Any) -> MeanRewards:
        names = self._names_at(context)
        if not self._known.sees_rewards or tuple(names) != tuple(self.decision_names):
            return MeanRewards(np.full(len(names), np.nan))
        found = MeanRewards.unrelated(self._observed.moments(len(names)))
        return found._replace(comparable=not self._observed.with_context)

    def _untested(self, pulls: Ints) -> Mask:
        """Mark the decisions at which the agent trusts a class that outcomes have not checked."""
        return np.zeros(len(pulls), dtype=bool)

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

    def _all_or_none(self, learn: Callable[["Agent"], None]) -> None:
        """Learn, and undo that if it fails. The choices that came back have no part in it."""
        if not self._rolls_back():
            learn(deepcopy(self))  # A trial, which may refuse a row.
        kept, self._returned = (self._returned, self._lineage), Returned()
        try:
            before = deepcopy(self.state())
            try:
                learn(self)
            except BaseException:
                self.restore(State(before))
                raise
        finally:
            self._returned, self._lineage = kept

    def _take_in(self, *log: list[Any]) -> None:
        """Count the decisions, the outcomes and the contexts that were learned from."""
        self.updates += len(log[0])
        for row in zip(*log, strict=True):
            self._see(*row)
        self._learned(zip(*log, strict=True))

    def _outcome_scale(self, job: str) -> Scale:
        """Describe the outcomes, or refuse if their sums do not hold all that the agent learns."""
        sigma = self.options().get("sigma") or getattr(self.estimator, "stated_sigma", None)
        scale = scale_of(self._known, sigma) if self._learns_from_sums() else None
        if scale is None:
            raise InputError(
                f"This {type(self).__name__} cannot {job}, as it learns from more than each "
                "decision's count and sum of outcomes. Give it the rounds, by fit() or update()."
            )
        return scale

    def _learns_from_sums(self) -> bool:
        """Tell whether ``_observe_again`` may be called."""
        estimator = self.estimator
        return (
            isinstance(estimator, EstimatorBase)
            and estimator.takes_repeats
            and estimator.discount == 1
        )

    def _observe_again(self, rows: list[Repeated]) -> None:
        """Learn from more of some outcomes, each of which ``_observe`` has just taken."""
        with suppress(InputError):  # The class rules one out, which ``_observe`` has dealt with.
            self.estimator.update_again(rows)

    def _learned_again(self, rows: list[Repeated]) -> None:
        """See such repeats, before ``_learned`` sees each outcome once."""

    def _fit_sums(
        self, sums: Floats, scale: Scale, played: int, note: Callable[[], None] = lambda: None
    ) -> None:
        """Learn from checked sums, and call ``note`` before anything can warn."""
        rows, (_, before) = repeated_outcomes(sums, scale), self._tallies()
        again = [(decision, outcome, count - 1) for decision, outcome, count in rows if count > 1]

        def learn(agent: Agent) -> None:
            for decision, outcome, _ in rows:
                agent._observe(decision, outcome, None)
            agent._observe_again(again)

        self._all_or_none(learn)
        for decision, outcome, count in rows:
            self._observed.add(self._known, decision, outcome, count)
            self._observed.sums[decision][1] = float(before[decision] + sums[1, decision])
        self.played, self.updates = self.played + played, self.updates + int(sums[0].sum())
        note()
        self._learned_again(again)
        self._learned((decision, outcome, None) for decision, outcome, _ in rows)

    def _close_stretch(self) -> None:
        if self.decision_names and not self._observed.with_context:
            self._lineage.close(self._observed, self.played)

    def _origins(self) -> dict[str, Any] | None:
        self._close_stretch()
        return self._lineage.state()

    def _take_origins(self, state: State | None) -> None:
        self._lineage = Lineage(self._observed, self.played)
        if state is not None:
            self._lineage.restore(state, len(self.decision_names))

    def _learn_many(self, choices: list[Choice], outcomes: list[Any]) -> None:
        for row, choice in enumerate(choices):
            try:
                self._learn(choice, outcomes[row])
            except InputError as error:
                raise _in_row(row, error) from error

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
        totals = [*accumulate(p.tolist())] if len(p) <= _SHORT else np.add.accumulate(p).data
        draw, details["id"] = self._draws.next(self.played)
        decision = bisect_right(totals, draw * totals[-1])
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


_ALIVE: "WeakValueDictionary[int, Agent]" = WeakValueDictionary()


def _before_fork() -> None:
    for agent in list(_ALIVE.values()):
        agent._close_stretch()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_before_fork)


def _as_outcomes(outcomes: Any, count: int) -> list[Any]:
    rows = as_rows(outcomes, "outcomes", count)
    return [int(each) if type(each) in _BOOLEANS else each for each in rows]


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
