"""Agents for an adversary who changes the model at will: Exp3, Exp4 and ExO."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from decopt.classes.adapter import Decisions, decision_set
from decopt.classes.base import ModelClass
from decopt.classes.convex.partial_monitoring import PartialMonitoring
from decopt.classes.finite.distributions import unseen_rewards
from decopt.coefficients.exploration import LEAST_WEIGHT, as_eta, exploration_program, members_of
from decopt.core.arrays import Floats, Mask, Seed, sum_error
from decopt.core.display import Rows, assumes, at_most, confidence, counted
from decopt.core.errors import InputError
from decopt.core.experiment import Allowed, as_allowed
from decopt.core.frames import Tabular
from decopt.core.inputs import MAX_MAGNITUDE, as_number, as_range
from decopt.core.results import Record
from decopt.online.agents.base import Agent, Choice
from decopt.online.agents.estimating import Refutable
from decopt.online.estimators.base import RuledOut
from decopt.online.estimators.summary import MeanRewards
from decopt.online.setting import decision_names_of
from decopt.online.state import State, stored_as

#: A step is solved to this share of its value. The certificate sums upper ends, so it stays true.
_TOLERANCE = 1e-2
#: The default eta lets the steps' values add up to this many times ``log(A) / eta``. A share of 1
#: has the least bound; 2 raises that by 6%, and has less regret on most sequences.
_SHARE = 2.0
_WARM_UP, _MAX_ATTEMPTS = 8, 230


@stored_as("Exp3")
class Exp3(Agent):
    """Plays ``p`` proportional to ``exp(-eta L)``, where L sums each ``loss / p`` that was seen.

    A loss is the reward's shortfall from the top of its range, scaled to [0, 1]. Given ``rounds``,
    expected regret to the best fixed decision is at most ``sqrt(2 A T log A)`` times that range.

    Parameters
    ----------
    models
        A class, the number of decisions, or their names.
    rounds
        The length of run to tune for. By default, each round is taken for the last.
    eta
        The learning rate. By default it is ``sqrt(2 log(A) / (A T))``.
    reward_range
        The least and the largest reward.
    allowed
        As in :class:`E2D`.
    rng
        A seed or a generator.

    Examples
    --------
    >>> agent = Exp3(["left", "right"], eta=0.5, rng=0)
    >>> agent.update(agent.act(), 0.0)
    >>> agent.act().p.round(3).tolist()
    [0.731, 0.269]
    """

    def __init__(
        self,
        models: Decisions,
        *,
        rounds: int | None = None,
        eta: float | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        self.models, self._declared = models, decision_set(models)
        if not self._declared.sees_rewards:
            raise unseen_rewards()
        super().__init__(decision_names_of(self._declared), rounds, rng)
        self.eta = None if eta is None else as_number(eta, "eta", high=MAX_MAGNITUDE)
        self.reward_range = as_range(reward_range, "reward_range")
        self._losses = np.zeros(len(self.decision_names))
        self._arms = self._count_arms()

    def options(self) -> dict[str, Any]:
        options = {"models": self.models, "eta": self.eta, "reward_range": self.reward_range}
        return super().options() | options

    def state(self) -> dict[str, Any]:
        return super().state() | {"losses": self._losses}

    def restore(self, state: State) -> None:
        super().restore(state)
        # An added decision starts level with the leader.
        least = state.value("losses", np.ndarray).min()
        self._losses = state.array("losses", like=np.full(len(self.decision_names), least))

    def _count_arms(self) -> int:
        """Count the arms that the variance of the estimates grows with."""
        return len(self.decision_names)

    def _act(self, context: Any, available: Mask | None) -> Choice:
        eta, rounds = self.eta, max(self.rounds or 0, self.played + 1)
        if eta is None:
            eta = math.sqrt(2 * math.log(len(self._losses)) / (self._arms * rounds))
        kept = slice(None) if available is None else available
        p = np.zeros(len(self._losses))
        p[kept] = np.exp(eta * (self._losses[kept].min() - self._losses[kept]))
        return self._choose(p / p.sum())

    def _learn(self, choice: Choice, outcome: Any) -> None:
        (low, high), reward = self.reward_range, self._declared.reward(choice.decision, outcome)
        if not low <= reward <= high:
            raise InputError(
                f"The reward is {reward:g}, outside [{low:g}, {high:g}]. Give the agent a wider "
                "reward_range."
            )
        shares = self._shares(choice, outcome)
        self._losses += shares * ((high - reward) / (high - low))

    def _shares(self, choice: Choice, outcome: Any) -> Floats:
        """Return one over the chance of seeing this loss, for each decision that had it."""
        shares = np.zeros(len(self._losses))
        shares[choice.decision] = 1 / choice.probability
        return shares


@stored_as("Exp4")
class Exp4(Exp3):
    """Exp3 on policies, where all that take the same action at the round's context share its loss.

    With N policies and A actions, the bound is ``sqrt(2 A T log N)``.

    Parameters
    ----------
    models
        A ``FiniteClass.contextual``. An outcome is ``(context, reward)``.
    rounds, eta, reward_range, allowed, rng
        As in :class:`Exp3`, with ``log N`` in the default eta.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> policies = [[0, 0], [0, 1], [1, 1]]
    >>> models = FiniteClass.contextual(np.eye(2)[None], [0.5, 0.5], policies, noise="bernoulli")
    >>> agent = Exp4(models, eta=1.0, rng=0)
    >>> agent.update(agent.act(), (0, 0))
    >>> agent.act().p.round(2).tolist()
    [0.15, 0.15, 0.69]
    """

    def _count_arms(self) -> int:
        if (contexts := self._declared.contexts) is None:
            raise InputError("models has no policies. Give a FiniteClass.contextual, or use Exp3.")
        self._policies = contexts.policies
        return min(contexts.actions, len(self.decision_names))

    def _shares(self, choice: Choice, outcome: Any) -> Floats:
        actions = self._policies[:, int(outcome[0])]
        agree = actions == actions[choice.decision]
        shares: Floats = agree / (choice.p @ agree[: len(choice.p)])
        return shares


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AdversarialCertificate(Record, Tabular):
    """What a run of ``ExO`` has proved about ``max_b sum_t f_t(b) - p_t.f_t``.

    If decisions were unavailable, the sum for b is over the rounds in which b was available.

    Attributes
    ----------
    bound, delta
        That regret is at most ``bound``, with probability ``1 - delta``. It is infinite where the
        proof does not apply, and ``notes`` then says why.
    rounds, step_sum
        The number of rounds, and the sum of their certified values.
    eta
        The last learning rate, which is the least.
    refuted
        Whether the outcomes fit no sequence of members. The bound is then infinite.
    notes
        What else a reader should know.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> ExO(FiniteClass.bernoulli([[1, 0], [0, 1]]), eta=0.5).certificate().rounds
    0
    """

    bound: float
    delta: float
    rounds: int
    step_sum: float
    eta: float
    notes: tuple[str, ...] = ()
    refuted: bool = False

    def _title(self) -> str:
        start = f"Regret to the best fixed decision after {counted(self.rounds, 'round')}"
        if self.bound == math.inf:
            return f"{start}: no bound"
        return f"{start}: at most {at_most(self.bound)}, with probability {confidence(self.delta)}"

    def _rows(self) -> Rows:
        return [
            ("sum of steps", at_most(self.step_sum)),
            ("last eta", f"{self.eta:.6g}"),
            *assumes(["each round's model is a member of the class, or a mixture of members"]),
            *(("note", note) for note in self.notes),
        ]


@stored_as("ExO")
class ExO(Refutable):
    """Keeps exponential weights on the decisions, and each round plays their optimal step.

    The model may change every round, and may depend on the past. Expected regret to the best fixed
    decision is at most the sum of the steps' values plus ``log(A) / eta``, however many models
    there are. A choice's ``dec`` is its step's value, and its ``gamma`` is ``1 / eta``.

    Parameters
    ----------
    models
        As in ``exploration_by_optimization``.
    rounds
        The length of run to tune for. Without it, eta starts large and falls.
    eta
        The learning rate. By default it is ``2 log(A)`` over the sum of the steps' values, as
        predicted for ``rounds`` or as seen so far. This finds an easy or a hard game's own rate.
    allowed
        As in :class:`E2D`.
    rng
        A seed or a generator.

    Attributes
    ----------
    weights
        The weights of the decisions.

    Examples
    --------
    >>> from decopt import FiniteClass
    >>> agent = ExO(FiniteClass.bernoulli([[0, 0], [0, 1], [1, 0], [1, 1]]), rng=0)
    >>> for _ in range(20):
    ...     choice = agent.act()
    ...     agent.update(choice, choice.decision)
    >>> int(agent.weights.argmax())
    1
    """

    def __init__(
        self,
        models: ModelClass,
        *,
        rounds: int | None = None,
        eta: float | None = None,
        allowed: Allowed | None = None,
        rng: Seed = None,
    ) -> None:
        self.allowed = as_allowed(allowed)
        self.models, self._members = models, members_of(models)
        super().__init__(self._members.decision_names, rounds, rng)
        self._program = exploration_program(self._members)
        self._watch(models, changing=True)
        self.eta = None if eta is None else as_eta(eta, self._program.max_gap)
        count = len(self.decision_names)
        self._log_weights = np.full(count, -math.log(count))
        self._step_sum, self._positive_sum, self._on_time = 0.0, 0.0, True
        self._first_eta = self._last_eta = self.eta or self._tuned_eta()

    @property
    def weights(self) -> Floats:
        return _normalised(self._log_weights)

    def recommend(self, context: Any = None, *, available: Any = None) -> str | None:
        """Name the decision that has paid most or, where rewards are hidden, the heaviest."""
        if self._known.sees_rewards:
            return super().recommend(context, available=available)
        marks = self._available(context, available)
        leader = MeanRewards(self.weights).leader(marks) if self.updates else None
        return None if leader is None else self.decision_names[leader]

    def certificate(self, delta: float = 0.05) -> AdversarialCertificate:
        """Bound the regret so far, at all rounds at once, but for a chance of ``delta``."""
        delta = as_number(delta, "delta", high=1.0, strict=True)
        nats = 2 * math.log(len(self.decision_names)) - math.log(delta)
        nats += math.log(2 * self._first_eta / self._last_eta)
        # Each round's weights are rounded, by far less than this.
        nats += 1e3 * self.played * sum_error(len(self.decision_names))
        bound, notes = self._step_sum + nats / self._last_eta, []
        if not self._on_time:
            bound = math.inf
            notes.append("The proof needs each outcome before the next round, and fixed decisions.")
        if reason := self._refutation():
            bound, notes = math.inf, [reason]
        return AdversarialCertificate(
            bound=bound,
            delta=delta,
            rounds=self.played,
            step_sum=self._step_sum,
            eta=self._last_eta,
            notes=tuple(notes),
            refuted=reason is not None,
        )

    def options(self) -> dict[str, Any]:
        return super().options() | {"models": self.models, "eta": self.eta}

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "log_weights": self._log_weights,
            "step_sum": self._step_sum,
            "positive_sum": self._positive_sum,
            "first_eta": self._first_eta,
            "last_eta": self._last_eta,
            "on_time": self._on_time,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        count = len(self.decision_names)
        self._log_weights = state.array("log_weights", like=np.full(count, -math.log(count)))
        self._step_sum, self._positive_sum = state.number("step_sum"), state.number("positive_sum")
        self._first_eta, self._last_eta = state.number("first_eta"), state.number("last_eta")
        self._on_time = state.flag("on_time") and not state.growing

    def _eta_after(self, spent: float) -> float:
        """Return the default rate once the steps' values have added up to ``spent``."""
        nats = math.log(max(len(self.decision_names), 2))
        return nats / ((self._program.max_gap or 1.0) + max(spent, 0.0) / _SHARE)

    def _tuned_eta(self) -> float:
        """Lower the rate until it would stay the default over ``rounds`` hard steps.

        The hardest weights are sought by taking the adversary's own from each step.
        """
        eta, weights, rounds = self._eta_after(0.0), self.weights, min(self.rounds or 0, 10**9)
        for attempt in range(_MAX_ATTEMPTS if rounds else 0):
            step = self._program.solve(eta, weights, _TOLERANCE)
            weights = _normalised(np.log(step.low.witness.sum(axis=0)))
            if attempt >= _WARM_UP:
                if eta <= self._eta_after(rounds * step.upper):
                    break
                eta /= 1.1
        return eta

    def _act(self, context: Any, available: Mask | None) -> Choice:
        eta = self.eta or min(self._last_eta, self._eta_after(self._positive_sum))
        log_weights = self._log_weights * (eta / self._last_eta)
        program, kept = self._program, np.arange(len(log_weights))
        if available is not None:
            program, kept = exploration_program(self._members, available), kept[available]
        step = program.solve(eta, _normalised(log_weights[kept]), _TOLERANCE)
        # A decision that sat this round out has no share in a negative value.
        value = step.upper if available is None else max(step.upper, 0.0)
        self._step_sum = math.nextafter(self._step_sum + value, math.inf)
        self._positive_sum += max(value, 0.0)
        self._on_time &= self.updates == self.played and eta <= self._last_eta
        self._log_weights, self._last_eta = log_weights - np.logaddexp.reduce(log_weights), eta
        chances, exponents = step.high.witness
        p, memo = np.zeros(len(log_weights)), np.zeros((exponents.shape[1], len(log_weights)))
        p[kept] = chances
        choice = self._choose(p, gamma=1 / eta, dec=step.upper, dec_lower=step.lower, memo=memo)
        memo[:, kept] = exponents[kept.searchsorted(choice.decision)]
        memo.setflags(write=False)
        return choice

    def _learn(self, choice: Choice, outcome: Any) -> None:
        if choice.memo is None or choice.memo.shape[0] != self._program.cell_of.shape[1]:
            raise InputError("choice holds no estimates; give a Choice that this agent returned.")
        try:
            exponents = choice.memo[self._position(choice.decision, outcome)]
        except RuledOut as error:
            self._refute_by(outcome, error)
        else:
            self._log_weights[: len(exponents)] += exponents

    def _position(self, decision: int, outcome: Any) -> int:
        """Find an outcome by its likelihoods, whose ratios alone settle the estimates."""
        if isinstance(self.models, PartialMonitoring):
            outcome = self.models.signal(decision, outcome)
        logs = self._members.log_likelihood(decision, outcome)
        if logs.max() == -math.inf:
            raise RuledOut(
                f"outcome is {outcome!r:.60}, which no model allows at decision "
                f'"{self.decision_names[decision]}". Check it, or use a class that allows it.'
            )
        cells = self._program.cell_of[decision]
        possible = np.flatnonzero(cells >= 0)
        columns = self._program.chances[:, cells[possible]]
        differences = columns / columns.max(axis=0) - np.exp(logs - logs.max())[:, None]
        return int(possible[np.abs(differences).max(axis=0).argmin()])


def _normalised(log_weights: Floats) -> Floats:
    weights: Floats = np.maximum(np.exp(log_weights - log_weights.max()), LEAST_WEIGHT)
    return weights / float(weights.sum())
