"""The upper bound by simulation: tune an agent's prior, then measure its regret on fresh runs."""

import heapq
import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from decopt.classes.finite.model_class import FiniteClass
from decopt.core.arrays import Floats, Ints
from decopt.core.deadline import Deadline, now
from decopt.core.program import End
from decopt.numerics.jit import SMALL
from decopt.online.agents.posterior import InformationDirectedSampling, ThompsonSampling
from decopt.online.simulation.compiled import Loop
from decopt.risk.method import Guarantee, Method, Question
from decopt.risk.setting import finite_outcomes, largest_gaps

#: The shares of its capital that each gambler stakes, and the share that each starts with.
_STAKES = np.array([1.0, 0.9, 0.7, 0.45, 0.2, 0.07, 0.02])
_CAPITALS = np.array([0.4, 0.15, 0.15, 0.1, 0.1, 0.05, 0.05])


def upper_confidence(draws: Floats, delta: float) -> float:
    """Bound the mean of independent draws in [0, 1], with probability ``1 - delta``.

    A stake of ``b`` against the mean ``m`` grows by the factor ``1 - b + b (1 - x) / (1 - m)`` at
    each draw ``x``. The bound is the least ``m`` at which the total has reached ``1 / delta``.

    >>> round(upper_confidence(np.zeros(100), 0.01), 3)
    0.051
    """
    from scipy.optimize import brentq

    def surplus(mean: float) -> float:
        factors = 1 - _STAKES[:, None] + np.outer(_STAKES / (1 - mean), 1 - draws)
        with np.errstate(divide="ignore"):
            logs = np.log(factors).sum(axis=1) + np.log(_CAPITALS)
        return float(np.logaddexp.reduce(logs)) + math.log(delta) - 1e-6

    if surplus(1 - 1e-9) <= 0:
        return 1.0
    root = float(brentq(surplus, 0.0, 1 - 1e-9, xtol=1e-15, rtol=1e-5))
    return min(root * (1 + 2e-5) + 2e-15, 1.0)


MAX_ROUNDS = 10**7
#: The most runs of one member, in tuning and then in the measurement.
_MOST_TUNING_RUNS, _MOST_RUNS = 1200, 200_000
#: The rounds of the run that is timed, and the most runs by which two agents are compared.
_TIMED_ROUNDS, _MOST_TRIAL_RUNS = 200, 600
#: About the least time of a round's term, and of a round that is not compiled.
_SECONDS_A_TERM, _SECONDS_IN_PYTHON = 2e-10, 1e-5
#: No member's prior falls below this share of a uniform one.
_LEAST_PRIOR = 0.02

Policy: TypeAlias = Literal["thompson", "directed"]
_Generator: TypeAlias = "np.random.Generator"
_AGENTS: dict[Policy, tuple[type[ThompsonSampling | InformationDirectedSampling], str]] = {
    "directed": (InformationDirectedSampling, "information-directed sampling"),
    "thompson": (ThompsonSampling, "Thompson sampling"),
}


class _Trial(NamedTuple):
    """The bound that an agent is likely to get, and the seconds of one of its runs."""

    hope: float
    seconds: float
    policy: Policy


class Simulator:
    """Runs the posterior agents on a class."""

    def __init__(self, table: FiniteClass, rounds: int, rng: _Generator) -> None:
        self.table, self.rounds, self.rng = table, rounds, rng
        self._loops: dict[Policy, Loop | None] = dict.fromkeys(_AGENTS, Loop.of(table))
        if self._loops["thompson"] is None and (chances := finite_outcomes(table)) is not None:
            # Thompson sampling uses nothing of a class but its likelihoods and its best decisions.
            listed = FiniteClass(chances, noise="categorical", rewards=table.means)
            self._loops["thompson"] = Loop.of(listed)
        self._uniform = np.full(len(table.means), 1 / len(table.means))
        #: The most regret that a run can have under each member.
        self._ranges = largest_gaps(table).max(axis=1) * rounds * (1 + 1e-6) + 1e-300

    def bound(
        self, delta: float, to_beat: float, ratio: float, deadline: Deadline
    ) -> Guarantee | None:
        """Return a bound that holds with probability ``1 - delta``, unless there is no time."""
        trials = [self._trial(policy, delta, deadline) for policy in _AGENTS]
        if (best := min(trials)).hope > 2 * to_beat:
            return None
        prior = self._tuned(best, deadline.share(0.35))
        # Nothing is tuned from here on, so the runs of each member are independent and alike.
        upper, runs = self._measured(best, prior, delta, ratio, deadline)
        kind, name = _AGENTS[best.policy]
        return Guarantee(
            upper=upper,
            method="simulation",
            words=f"{name} with a tuned prior, by {runs:,} runs",
            kind=kind,
            options={"prior": prior},
            delta=delta,
        )

    def regrets(self, policy: Policy, prior: Floats, members: Ints, rounds: int) -> Floats:
        """Play one run against each listed member, and return its ``sum_t p_t.gaps``."""
        if (loop := self._loops[policy]) is not None:
            return loop.regrets(policy, prior, members, rounds, self.rng)
        regrets = np.zeros(len(members))
        for run, member in enumerate(members.tolist()):
            agent = _AGENTS[policy][0](self.table, prior=prior, rng=self.rng)
            truth = self.table.distributions.member(member)
            for _ in range(rounds):
                choice = agent.act()
                agent.update(
                    choice, self.table.distributions.sample(truth, choice.decision, self.rng)
                )
                regrets[run] += choice.p @ self.table.gaps[member]
        return regrets

    def _trial(self, policy: Policy, delta: float, deadline: Deadline) -> _Trial:
        """Guess an agent's bound: the regret on the harder members, and the cost of few runs."""
        count, short = len(self._uniform), min(self.rounds, _TIMED_ROUNDS)
        decisions = len(self.table.decision_names)
        terms = decisions * (count + decisions) if policy == "directed" else count + decisions
        least = _SECONDS_A_TERM * terms + _SECONDS_IN_PYTHON * (self._loops[policy] is None)
        if least * max(4 * count * self.rounds, 30 * _TIMED_ROUNDS) > deadline.left:
            return _Trial(math.inf, math.inf, policy)
        if (
            self._loops[policy] is not None
        ):  # A run this long is compiled, as the later ones will be.
            short = _TIMED_ROUNDS + 32 * SMALL // self.table.means.size
        first = np.zeros(1, np.int64)
        timings = [_timed(lambda: self.regrets(policy, self._uniform, first, short)) for _ in "123"]
        seconds = min(timings) * self.rounds / short
        if 4 * count * seconds > deadline.left:
            return _Trial(math.inf, seconds, policy)
        runs = int(np.clip(0.03 * deadline.left / seconds, 2, _MOST_TRIAL_RUNS))
        start, members = now(), np.arange(runs) * count // runs
        regrets = self.regrets(policy, self._uniform, members, self.rounds)
        seconds = (now() - start) / runs + 1e-7
        each = min(0.6 * deadline.left / (seconds * count) + 1e-9, _MOST_RUNS)
        doubt = -math.expm1(math.log(delta / 2) / each) * float(self._ranges.mean())
        return _Trial(1.3 * float(regrets.mean()) + doubt, seconds, policy)

    def _tuned(self, trial: _Trial, deadline: Deadline) -> Floats:
        """Raise the prior of the members that suffer most, by multiplicative weights."""
        count = len(self._uniform)
        affordable = min(deadline.left / (trial.seconds * count), _MOST_TUNING_RUNS)
        if affordable < 3:
            return self._uniform
        each, steps = math.ceil(affordable / 30), min(int(affordable), 30)
        prior, members = self._uniform, np.arange(count).repeat(each)
        for step in range(steps):
            regrets = self.regrets(trial.policy, prior, members, self.rounds).reshape(count, each)
            excess = regrets.mean(axis=1) / (prior @ regrets.mean(axis=1) + 1e-300) - 1
            # Few runs give a noisy excess, and so earn a short step.
            rate = min(0.3 * math.sqrt(each), 1.0) / math.sqrt(1 + step / 3)
            prior = prior * np.exp(rate * np.minimum(excess, 3.0))
            prior = np.maximum(prior / prior.sum(), _LEAST_PRIOR / count)
            prior /= prior.sum()
            if deadline.passed:
                break
        return prior

    def _measured(
        self, trial: _Trial, prior: Floats, delta: float, ratio: float, deadline: Deadline
    ) -> tuple[float, int]:
        """Keep running the member whose bound is largest. Return that bound, and the runs."""
        draws = [np.empty(0)] * len(prior)
        queue = sorted((-bound, member) for member, bound in enumerate(self._ranges.tolist()))
        fewest = int(np.clip(deadline.left / (4 * trial.seconds * len(prior)), 1, 32))
        while True:
            (bound, member), left = queue[0], deadline.left
            seen, most = draws[member], float(self._ranges[member])
            settled = len(seen) and -bound <= ratio * seen.mean() * most
            runs = int(min(max(len(seen) // 5, fewest), left / trial.seconds))
            if settled or len(seen) >= _MOST_RUNS or runs < 1:
                return -bound, sum(map(len, draws))
            regrets = self.regrets(trial.policy, prior, np.full(runs, member), self.rounds)
            draws[member] = np.append(seen, regrets / most)
            newer = upper_confidence(draws[member], delta) * most
            heapq.heapreplace(queue, (max(bound, -newer), member))


def _timed(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start + 1e-7


class Simulate(Method):
    """The measured regret of a posterior agent whose prior is tuned."""

    name, side, share = "simulation", "upper", 9.0

    def refusal(self, question: Question) -> str | None:
        noise = question.table.distributions.noise
        if question.delta is None:
            return "needs delta, such as 0.01"
        if not question.table.has_likelihood or (noise is not None and noise.sample is None):
            return "needs a likelihood and a way to sample"
        return f"has a limit of {MAX_ROUNDS:,} rounds" if question.rounds > MAX_ROUNDS else None

    def run(self, question: Question, deadline: Deadline) -> Iterator[End]:
        assert question.delta is not None
        simulator = Simulator(question.table, question.rounds, question.rng)
        to_beat = question.high.value
        if found := simulator.bound(question.delta, to_beat, question.ratio, deadline):
            yield found.end
