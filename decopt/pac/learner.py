"""The PAC algorithm, as ask and tell."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decopt.arrays import Floats, Ints, frozen
from decopt.display import Printable, Rows, counted
from decopt.errors import InputError
from decopt.inputs import as_choice, as_floats, as_number, refuse_where
from decopt.pac.estimates import Round
from decopt.pac.labelled import as_positions
from decopt.pac.oracles import Oracle
from decopt.pac.plan import Plan, Stage, listed
from decopt.pac.problem import ContextualBandit, check_problem
from decopt.pac.rivals import best_policy
from decopt.pac.saving import load_learner, save_learner
from decopt.storage import FilePath

_SAMPLES = ("samples",)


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

    Attributes
    ----------
    done
        Whether ``policy`` is proved good enough.
    policy, regret_bound
        The actions of the policy recommended so far, and how far from the best it can be.
    estimate
        The last finished round's estimate of the mean rewards. It is unbiased, and may leave the
        range in cells that were seldom sampled.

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
        self._configure(problem, epsilon, delta, reward_range, sampling)
        self.policy = frozen(np.array(best_policy(self.problem)))
        if first := self._planned(self.estimate, self.policy, 0):
            self._stages.append(first)
        else:
            self.done, self.regret_bound = True, 0.0

    def _configure(
        self, problem: Any, epsilon: Any, delta: Any, reward_range: Any, sampling: Any
    ) -> None:
        """Check the settings, and start with no round planned."""
        self.problem = check_problem(problem).with_rewards(np.zeros(problem.shape))
        self.epsilon = as_number(epsilon, "epsilon")
        self.delta = as_number(delta, "delta", high=1, strict=True)
        self.reward_range = _as_range(reward_range)
        self.sampling = as_choice(sampling, "sampling", ("optimal", "uniform"))
        self.estimate = self.problem.rewards
        self.done, self.regret_bound = False, self.reward_range[1] - self.reward_range[0]
        self._stages: list[Stage] = []
        # Arrays that grow in place, so that telling one sample at a time stays cheap.
        self._cells, self._rewards = array("q"), array("d")

    @property
    def policy_name(self) -> str:
        """The name of the policy recommended so far."""
        return self.problem.name_of(self.policy)

    @property
    def samples(self) -> int:
        """How many samples have been told."""
        return len(self._rewards)

    @property
    def rounds(self) -> int:
        """How many rounds are finished."""
        return len(self._stages) - (not self.done)

    def ask(self) -> Plan:
        """Return the current round's design and size. Asking changes nothing."""
        if self.done:
            raise InputError("The learner is done, and needs no more data. Read its .policy.")
        stage = self._stages[-1]
        remaining = stage.start + stage.size - self.samples
        return Plan(
            number=len(self._stages),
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
        cells, values = self._checked(listed(contexts), listed(actions), listed(rewards))
        if len(cells) >= current.remaining:
            self._close_round(cells, values)
        self._record(cells, values)

    def log(self) -> Any:
        """Return a pandas frame of each sample's round, context, action, reward and propensity."""
        import pandas as pd

        cells = np.array(self._cells, dtype=np.int64)
        contexts, actions = np.divmod(cells, self.problem.shape[1])
        starts = [stage.start for stage in self._stages]
        numbers = np.searchsorted(starts, np.arange(len(cells)), side="right")
        designs = np.reshape([stage.p for stage in self._stages], (-1, *self.problem.shape))
        columns = {
            "round": numbers,
            "context": pd.Categorical.from_codes(contexts, list(self.problem.context_names)),
            "action": pd.Categorical.from_codes(actions, list(self.problem.action_names)),
            "reward": np.array(self._rewards),
            "propensity": designs[numbers - 1, contexts, actions],
        }
        return pd.DataFrame(columns)

    def save(self, path: FilePath) -> None:
        """Write the learner and its data as JSON, atomically. Later releases can open it."""
        save_learner(self, path)

    @classmethod
    def load(cls, path: FilePath, *, oracle: Oracle | None = None) -> "PACLearner":
        """Open a saved learner. No code is stored, so an oracle of your own is given again."""
        return load_learner(cls.__new__(cls), path, oracle)

    def _checked(self, contexts: Any, actions: Any, rewards: Any) -> tuple[Ints, Floats]:
        problem, (low, high) = self.problem, self.reward_range
        arrived = as_positions(contexts, "contexts", _SAMPLES, "context", problem.context_names)
        played = as_positions(actions, "actions", _SAMPLES, "action", problem.action_names)
        values = as_floats(rewards, "rewards", _SAMPLES)
        if not len(arrived) == len(played) == len(values):
            raise InputError(
                f"contexts, actions and rewards have {len(arrived)}, {len(played)} and "
                f"{len(values)} entries; give one of each for every sample."
            )
        remedy = (
            f"reward_range is ({low:g}, {high:g}). Clip the rewards, or start with a wider one."
        )
        refuse_where((values < low) | (values > high), values, "rewards", remedy)
        remedy = "that context has probability 0. Leave it out, or start with other probabilities."
        refuse_where(problem.context_probabilities[arrived] == 0, arrived, "contexts", remedy)
        return arrived * problem.shape[1] + played, values

    def _record(self, cells: Ints, values: Floats) -> None:
        self._cells.frombytes(cells.tobytes())
        self._rewards.frombytes(values.tobytes())

    def _close_round(self, cells: Ints, values: Floats) -> None:
        stage = self._stages[-1]
        cells = np.concatenate([np.array(self._cells[stage.start :], dtype=np.int64), cells])
        values = np.concatenate([self._rewards[stage.start :], values])
        ending = self._round(self.estimate, stage.baseline, len(self._stages))
        estimate = ending.estimate(stage.p, cells, values)
        leader, policy, bound = ending.conclude(stage.p, len(cells), estimate)
        following = None
        if bound > self.epsilon:
            following = self._planned(estimate, leader, stage.start + len(cells))
        # Only now, so that an oracle that fails or a Ctrl-C leaves the learner as it was.
        self._stages += [following] if following else []
        self.estimate, self.done = frozen(estimate), following is None
        if bound <= self.regret_bound:
            self.policy, self.regret_bound = frozen(np.array(policy)), bound

    def _planned(self, estimate: Floats, baseline: Ints, start: int) -> Stage | None:
        coming = self._round(estimate, baseline, len(self._stages) + 1)
        plan = coming.plan(self.sampling == "uniform")
        return None if plan is None else Stage(frozen(plan[0]), plan[1], start, baseline)

    def _round(self, estimate: Floats, baseline: Ints, number: int) -> Round:
        problem = self.problem.with_rewards(estimate)
        return Round(problem, baseline, number, self.epsilon, self.delta, self.reward_range)

    def _title(self) -> str:
        state = "done" if self.done else f"in round {len(self._stages)}"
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


def _as_range(reward_range: Any) -> tuple[float, float]:
    ends = as_floats(reward_range, "reward_range", ("2",)).tolist()
    if len(ends) != 2 or not 1e-50 <= ends[1] - ends[0] <= 1e50:
        raise InputError(
            f"reward_range is {ends}; give the least and the most that a reward can be, in that "
            "order, from 1e-50 to 1e50 apart."
        )
    return ends[0], ends[1]
