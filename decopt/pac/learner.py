"""The PAC algorithm, as ask and tell."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Ints, frozen
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.pac.estimates import Round
from decopt.pac.oracles import Oracle
from decopt.pac.plan import Plan, Stage
from decopt.pac.problem import ContextualBandit
from decopt.pac.rivals import best_policy
from decopt.pac.saving import load_state, save_state
from decopt.pac.state import State
from decopt.storage import FilePath


class PACLearner(Printable):
    """Finds a policy within ``epsilon`` of the best, with probability at least ``1 - delta``.

    Each round samples from the design that best tells the leading policy from its rivals, and
    estimates every gap afresh by inverse propensities. The learner stops once those estimates
    prove a policy good enough. It holds no randomness: the same data give the same run.

    Parameters
    ----------
    problem
        The contexts, the policies and any features. Its rewards are never read.
    epsilon, delta
        The regret to accept, and the chance of exceeding it. At an epsilon of 0 the learner
        stops only if one policy is strictly best.
    reward_range
        The least and the most that one reward can be.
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
    ) -> None:
        self._state = State(problem, epsilon, delta, reward_range, sampling)
        self._state.policy = frozen(np.array(best_policy(self.problem)))
        if first := self._planned(self.estimate, self.policy, 0):
            self._state.stages.append(first)
        else:
            self._state.done, self._state.regret_bound = True, 0.0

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
        return self._state.reward_range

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
        return self._state.policy

    @property
    def regret_bound(self) -> float:
        """How far from the best ``policy`` can be."""
        return self._state.regret_bound

    @property
    def estimate(self) -> Floats:
        """The last finished round's unbiased estimate of the mean rewards."""
        return self._state.estimate

    @property
    def policy_name(self) -> str:
        """The name of the policy recommended so far."""
        return self.problem.name_of(self.policy)

    @property
    def samples(self) -> int:
        """How many samples have been told."""
        return len(self._state.rewards)

    @property
    def rounds(self) -> int:
        """How many rounds are finished."""
        return len(self._state.stages) - (not self.done)

    def ask(self) -> Plan:
        """Return the current round's design and size. Asking changes nothing."""
        if self.done:
            raise InputError("The learner is done, and needs no more data. Read its .policy.")
        stage = self._state.stages[-1]
        remaining = stage.start + stage.size - self.samples
        return Plan(
            number=len(self._state.stages),
            p=stage.p,
            size=stage.size,
            remaining=remaining,
            problem=self.problem,
        )

    def tell(self, plan: Plan, contexts: ArrayLike, actions: ArrayLike, rewards: ArrayLike) -> None:
        """Take samples whose actions were drawn from ``plan``, in one batch or in many.

        Contexts and actions are names or positions. The batch that fills the round ends it, and
        any samples over its size count too, so choose a batch's size without looking at its
        rewards. A call that fails changes nothing.
        """
        current = self.ask()
        if not isinstance(plan, Plan):
            raise InputError(f"plan is a {type(plan).__name__}; give what ask() returned.")
        if plan.number != current.number or not np.array_equal(plan.p, current.p):
            raise InputError(
                f"plan is not the design of round {current.number}, which is now open, so these "
                "samples have other propensities. Leave them out, and call ask() again."
            )
        cells, values = self._state.checked(contexts, actions, rewards)
        if len(cells) >= current.remaining:
            self._close_round(cells, values)
        self._state.record(cells, values)

    def log(self) -> Any:
        """Return a pandas frame of each sample's round, context, action, reward and propensity."""
        import pandas as pd

        cells = np.array(self._state.cells, dtype=np.int64)
        contexts, actions = np.divmod(cells, self.problem.shape[1])
        starts = [stage.start for stage in self._state.stages]
        numbers = np.searchsorted(starts, np.arange(len(cells)), side="right")
        designs = np.reshape([stage.p for stage in self._state.stages], (-1, *self.problem.shape))
        columns = {
            "round": numbers,
            "context": pd.Categorical.from_codes(contexts, list(self.problem.context_names)),
            "action": pd.Categorical.from_codes(actions, list(self.problem.action_names)),
            "reward": np.array(self._state.rewards),
            "propensity": designs[numbers - 1, contexts, actions],
        }
        return pd.DataFrame(columns)

    def save(self, path: FilePath) -> None:
        """Write the learner and its data as JSON, atomically. Later releases can open it."""
        save_state(self._state, path)

    @classmethod
    def load(cls, path: FilePath, *, oracle: Oracle | None = None) -> "PACLearner":
        """Open a saved learner. No code is stored, so an oracle of your own is given again."""
        learner = cls.__new__(cls)
        learner._state = load_state(path, oracle)
        return learner

    def _close_round(self, cells: Ints, values: Floats) -> None:
        stage = self._state.stages[-1]
        cells = np.concatenate([np.array(self._state.cells[stage.start :], dtype=np.int64), cells])
        values = np.concatenate([self._state.rewards[stage.start :], values])
        ending = self._round(self.estimate, stage.baseline, len(self._state.stages))
        estimate = ending.estimate(stage.p, cells, values)
        leader, policy, bound = ending.conclude(stage.p, len(cells), estimate)
        following = None
        if bound > self.epsilon:
            following = self._planned(estimate, leader, stage.start + len(cells))
        # Only now, so that an oracle that fails or a Ctrl-C leaves the learner as it was.
        self._state.stages += [following] if following else []
        self._state.estimate, self._state.done = frozen(estimate), following is None
        if bound <= self.regret_bound:
            self._state.policy, self._state.regret_bound = frozen(np.array(policy)), bound

    def _planned(self, estimate: Floats, baseline: Ints, start: int) -> Stage | None:
        coming = self._round(estimate, baseline, len(self._state.stages) + 1)
        plan = coming.plan(self.sampling == "uniform")
        return None if plan is None else Stage(frozen(plan[0]), plan[1], start, baseline)

    def _round(self, estimate: Floats, baseline: Ints, number: int) -> Round:
        problem = self.problem.with_rewards(estimate)
        return Round(problem, baseline, number, self.epsilon, self.delta, self.reward_range)

    def _title(self) -> str:
        state = "done" if self.done else f"in round {len(self._state.stages)}"
        return f"PAC learner at epsilon {self.epsilon:g} and delta {self.delta:g}: {state}"

    def _rows(self) -> Rows:
        return [
            ("policy", self.policy_name),
            ("regret", f"at most {self.regret_bound:.3g}"),
            (
                "data",
                f"{counted(self.samples, 'sample')}, {counted(self.rounds, 'finished round')}",
            ),
        ]
