"""The PAC algorithm, as ask and tell."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints, Seed, frozen
from decopt.core.display import Printable, Rows, assumes, at_most, confidence, counted, exactly
from decopt.core.errors import InputError
from decopt.core.inputs import as_decision_rng
from decopt.core.names import Positions, aligned
from decopt.core.results import Record
from decopt.pac.designs.results import assumptions, design_frame, design_rows
from decopt.pac.learning.estimates import estimates
from decopt.pac.learning.samples import PlannedRound
from decopt.pac.learning.saving import LEARNERS, read_learner, write_learner
from decopt.pac.learning.state import LearnerState, as_propensities
from decopt.pac.oracles import Oracle
from decopt.pac.problem import ContextualBandit
from decopt.pac.rules import Rule
from decopt.store.fields import Fields
from decopt.store.files import FilePath
from decopt.store.form import Form


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Plan(Record):
    """One round of an experiment.

    Attributes
    ----------
    number
        The round, from 1.
    p
        (contexts, actions): the chance with which to play each action, which is its propensity.
    size, remaining
        How many samples the round needs, and how many of those are still to be told.
    problem
        The learner's problem.
    """

    number: int
    p: Floats
    size: int
    remaining: int
    problem: ContextualBandit = field(metadata={"json": False})

    def assign(self, contexts: ArrayLike, *, rng: Seed = None) -> Ints:
        """Draw an action for each context, as positions that ``tell`` never reads as names.

        Parameters
        ----------
        contexts
            Names or positions; or, for a problem from a log, a frame of its context columns.
        rng
            A generator, or a seed. A seed gives other draws for each plan as the run goes on,
            and never those of ``numpy.random.default_rng(seed)``, which may be making the rewards.

        Examples
        --------
        >>> from decopt.pac import PACLearner
        >>> plan = PACLearner(ContextualBandit([1], [[0, 0]], [[0], [1]]), 0.1, 0.05).ask()
        >>> plan.assign([0, 0, 0], rng=0)
        array([1, 0, 0])
        """
        arrived = self.problem.contexts_of(contexts)
        generator = as_decision_rng(rng)
        if isinstance(rng, (int, np.integer)):
            seed = [int(generator.integers(2**63)), self.number, self.remaining]
            generator = np.random.default_rng(seed)
        draws, actions = generator.random(len(arrived)), np.zeros(len(arrived), dtype=np.int64)
        sums = self.p.cumsum(axis=1)
        for threshold in (sums / sums[:, -1:]).T[:-1]:
            actions += draws >= threshold[arrived]
        return Positions.of(actions)

    def to_frame(self) -> Any:
        """Return ``p`` as a pandas frame, with contexts in rows and actions in columns."""
        return design_frame(self.p, self.problem.context_names, self.problem.action_names)

    def _title(self) -> str:
        return f"Round {self.number}: {counted(self.size, 'sample')}, {self.remaining:,} to go"

    def _rows(self) -> Rows:
        return design_rows(self.p, self.problem)


class PACLearner(Printable):
    """Finds a policy within ``epsilon`` of the best, with probability at least ``1 - delta``.

    Each round samples from the design that best tells the leading policy from its rivals. All the
    data so far bounds the leader's regret, at every moment at once, so you may look at any time
    and the learner may stop after any batch. The same batches give the same run.

    Parameters
    ----------
    problem
        The contexts, the policies and any features. Its rewards are never read.
    epsilon, delta
        The regret to accept, and the chance of exceeding it. At an epsilon of 0 the learner
        stops only if one policy is strictly best.
    reward_range
        The least and the most that one reward can be.
    sigma
        In place of a range: the noise's standard deviation if it is Gaussian, or its sub-Gaussian
        scale.
    sampling
        ``"optimal"``, or ``"uniform"`` for the same rounds and stopping rule with no design.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], None, [["old"], ["new"]], action_names=["old", "new"])
    >>> learner, rng = PACLearner(arms, 0.1, 0.05), np.random.default_rng(0)
    >>> while not learner.done:
    ...     plan = learner.ask()
    ...     contexts = np.zeros(plan.remaining, dtype=int)
    ...     actions = plan.assign(contexts, rng=rng)
    ...     learner.tell(plan, contexts, actions, rng.binomial(1, np.array([0.3, 0.6])[actions]))
    >>> learner.policy
    array([1])
    """

    def __init__(
        self,
        problem: ContextualBandit,
        epsilon: float,
        delta: float,
        *,
        reward_range: tuple[float, float] = (0.0, 1.0),
        sampling: str = "optimal",
        sigma: float | None = None,
    ) -> None:
        self._state = LearnerState(problem, epsilon, delta, reward_range, sampling, sigma)
        self._state.look(self._state.tally, 0, plan=True)

    @property
    def problem(self) -> ContextualBandit:
        """The problem, without its rewards."""
        return self._state.problem

    @property
    def epsilon(self) -> float:
        """The regret to accept."""
        return self._state.epsilon

    @property
    def delta(self) -> float:
        """The chance of exceeding it."""
        return self._state.delta

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the most that one reward can be."""
        return self._state.scale.low, self._state.scale.high

    @property
    def sigma(self) -> float | None:
        """The noise's scale, if it was given in place of a range."""
        return self._state.scale.sigma

    @property
    def sampling(self) -> str:
        """How actions are drawn."""
        return self._state.sampling

    @property
    def done(self) -> bool:
        """Whether ``policy`` is proved good enough."""
        return self._state.done

    @property
    def policy(self) -> Ints:
        """The actions of the policy recommended so far."""
        return Positions.of(self._state.policy)

    @property
    def regret_bound(self) -> float:
        """How far from the best ``policy`` can be."""
        return self._state.regret_bound

    @property
    def estimate(self) -> Floats:
        """The (contexts, actions) mean rewards, with logged samples weighed by propensity."""
        return frozen(self._state.tally.estimate.copy())

    @property
    def policy_name(self) -> str:
        """The name of the policy recommended so far."""
        return self.problem.name_of(self.policy)

    @property
    def rule(self) -> Rule:
        """That policy, in a form that prints in words and acts on new contexts."""
        return self.problem.rule(self.policy)

    @property
    def samples(self) -> int:
        """How many samples have been told."""
        return self._state.size

    @property
    def rounds(self) -> int:
        """How many rounds are finished."""
        return len(self._state.rounds) - (not self.done)

    def ask(self) -> Plan:
        """Return the current round's design and size. Asking changes nothing."""
        if self.done:
            raise InputError("The learner is done, and needs no more data. Read its .policy.")
        rounds, remaining = self._state.rounds, self._state.remaining
        return Plan(
            number=len(rounds),
            p=rounds[-1].p,
            size=rounds[-1].size,
            remaining=remaining,
            problem=self.problem,
        )

    def tell(
        self,
        plan: Plan | None,
        contexts: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        *,
        propensities: ArrayLike | None = None,
    ) -> None:
        """Take samples, in one batch or in many. A call that fails changes nothing.

        When a sample is told must not depend on its reward: wait equally long for a sale and for
        none. Tell samples as they come, or a whole round in any order: part of a round is counted
        once it is large enough to show that no action or context is missing. Data that contradicts
        its plan or its propensities is refused, and so are samples that were plainly told before.
        Series and frames are paired by their index.

        A repeat is noticed if it is a whole round, or overlaps recent samples for too long and too
        irregularly to be chance. Short, sorted or periodic batches can be equal honestly, so they
        count each time. With ``sigma`` or features, contexts that contradict their probabilities
        are refused. If the data does not fit, start a learner with the true probabilities, and
        tell it this one's :meth:`log` with the true propensities.

        Parameters
        ----------
        plan
            The plan that the actions were drawn from, even if later ones have been made since.
            It is not read if there are ``propensities``.
        contexts, actions
            Names or positions. For a problem from a log, ``contexts`` may be a frame.
        rewards
            One for each sample.
        propensities
            For logged data, the chance that each sample's action had. If those changed over time,
            give the samples in order. They count once there are 100.

        Examples
        --------
        >>> learner = PACLearner(ContextualBandit([1], [[0, 0]], [[0], [1]]), 0.1, 0.05)
        >>> actions = np.repeat([0, 1], [900, 100])
        >>> learner.tell(None, [0] * 1000, actions, actions, propensities=0.9 - 0.8 * actions)
        >>> learner.done, learner.policy_name
        (True, '1')
        """
        source = self._source(plan) if propensities is None else None
        contexts, actions, rewards, propensities = aligned(
            contexts=contexts, actions=actions, rewards=rewards, propensities=propensities
        )
        cells, values = self._state.checked(contexts, actions, rewards)
        chances = np.zeros(0) if source else as_propensities(propensities, len(cells))
        self._state.take(source, cells, values, chances)

    def estimates(self, baseline: Any = None) -> Any:
        """Return a pandas frame of each policy's value and its lift over a baseline.

        With probability ``1 - delta``, all the intervals hold, whenever and however often you
        look. With an oracle, the rows are each action for everyone, and the recommended policy.

        Parameters
        ----------
        baseline
            A policy that was chosen without looking at the rewards: its name, or its action in
            each context. With an oracle, an action stands for playing it always. By default it is
            the first row. The frame's ``attrs["baseline"]`` names it.

        Returns
        -------
        pandas.DataFrame
            The columns ``value`` and ``lift``, each followed by its ``_lower`` and ``_upper`` end.
            An estimate is NaN where the samples counted so far do not measure it.

        Examples
        --------
        >>> learner = PACLearner(ContextualBandit([1], [[0, 0]], [[0], [1]]), 0.1, 0.05)
        >>> actions = np.tile([0, 1], 500)
        >>> learner.tell(None, [0] * 1000, actions, actions, propensities=0.5)
        >>> learner.estimates().lift.round(2).tolist()
        [0.0, 1.0]
        """
        return estimates(self._state.tally, np.asarray(self._state.policy), baseline, self.delta)

    def log(self) -> Any:
        """Return a pandas frame of each sample's round, context, action, reward and propensity.

        The samples are in order of round. Logged ones come first, as round 0.
        """
        import pandas as pd

        state = self._state
        parts = [state.logged, *(each.samples for each in state.rounds)]
        chances = [each.p.take(np.array(each.samples.cells)) for each in state.rounds]
        cells = np.concatenate([part.cells for part in parts])
        contexts, actions = np.divmod(cells, self.problem.shape[1])
        columns = {
            "round": np.repeat(np.arange(len(parts)), [len(part) for part in parts]),
            "context": pd.Categorical.from_codes(contexts, list(self.problem.context_names)),
            "action": pd.Categorical.from_codes(actions, list(self.problem.action_names)),
            "reward": np.concatenate([part.rewards for part in parts]),
            "propensity": np.concatenate([state.logged.propensities, *chances]),
        }
        return pd.DataFrame(columns)

    def save(self, path: FilePath) -> None:
        """Write the learner and its data as JSON, atomically. Later releases can open it."""
        LEARNERS.save(self, path)

    @classmethod
    def load(cls, path: FilePath, *, oracle: Oracle | None = None) -> "PACLearner":
        """Open a file that :meth:`save` wrote, in this release or an earlier one.

        An ``oracle`` of your own is given again, as no code is stored.

        Examples
        --------
        >>> import tempfile
        >>> learner = PACLearner(ContextualBandit([1], [[0, 0]], [[0], [1]]), 0.1, 0.05)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     learner.save(f"{folder}/trial.json")
        ...     PACLearner.load(f"{folder}/trial.json").epsilon
        0.1
        """
        learner = cls.__new__(cls)
        learner._state = LEARNERS.load(path, **{} if oracle is None else {"oracle": oracle})._state
        return learner

    def _source(self, plan: Any) -> PlannedRound:
        if not isinstance(plan, Plan):
            raise InputError(
                f"plan is a {type(plan).__name__}; give what ask() returned, or propensities."
            )
        rounds = self._state.rounds
        if not 0 < plan.number <= len(rounds) or not (
            plan.p is (ours := rounds[plan.number - 1].p) or np.array_equal(plan.p, ours)
        ):
            raise InputError(
                f"plan is not this learner's round {plan.number}, so these samples have other "
                "propensities. Give them as propensities=."
            )
        return rounds[plan.number - 1]

    def _title(self) -> str:
        state = "done" if self.done else f"in round {len(self._state.rounds)}"
        settings = f"epsilon {exactly(self.epsilon)} and delta {exactly(self.delta)}"
        return f"PAC learner at {settings}: {state}"

    def _rows(self) -> Rows:
        state, (low, high, sigma) = self._state, self._state.scale
        bound = (
            f"at most {at_most(self.regret_bound, 3)}, with probability {confidence(self.delta)}"
        )
        data = f"{counted(self.samples, 'sample')}, {counted(self.rounds, 'finished round')}"
        waiting = self.samples - state.tally.size
        noise = f"rewards in [{exactly(low)}, {exactly(high)}]"
        if sigma:
            noise = f"sub-Gaussian noise of scale {exactly(sigma)}"
        assumed = [
            f"{noise}, with fixed means",
            "actions drawn as stated, and samples told whatever their actions and rewards",
            *["a logger that always gave each action its least logged chance"] * bool(state.logged),
            *["policies that were fixed before the samples"] * bool(self.problem.context_table),
            *assumptions(self.problem, as_they_come=state.tally.follows_arrivals),
        ]
        return [
            ("policy", self.policy_name),
            ("regret", bound if self.regret_bound < np.inf else "not bounded yet"),
            ("data", data + f", {waiting:,} not counted yet" * (waiting > 0)),
            *assumes(assumed),
        ]


def _read(fields: Fields) -> PACLearner:
    learner = PACLearner.__new__(PACLearner)
    learner._state = read_learner(fields)
    return learner


Form(LEARNERS, "", PACLearner, lambda learner: write_learner(learner._state), _read)
