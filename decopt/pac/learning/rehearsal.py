"""Trying an experiment before it is run: a simulation, and a forecast of its samples."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from decopt.core.arrays import Floats, Ints, Seed, frozen
from decopt.core.display import at_most
from decopt.core.errors import InputError, warn
from decopt.core.inputs import as_count, as_rng, refuse_where
from decopt.core.names import Names, Positions
from decopt.pac.learning import bets
from decopt.pac.learning.learner import PACLearner
from decopt.pac.learning.state import LearnerState
from decopt.pac.learning.tally import SampleTally, Stage
from decopt.pac.problem import ContextualBandit

Simulator = Callable[[Ints, Ints, "np.random.Generator"], ArrayLike]

#: The log keeps 16 bytes for each sample.
MAX_SAMPLES = 2 * 10**8
_BATCH = 10**6
#: The planner is shown this many samples, so that it knows the rewards.
_CERTAINTY = 1e13
#: About the log wealth that is lost by not knowing the gaps in advance.
_OVERHEAD = 2.0


def run_learner(
    learner: PACLearner,
    simulator: ContextualBandit | Simulator,
    *,
    max_samples: int = 10**7,
    rng: Seed = None,
) -> PACLearner:
    """Ask and tell until the learner is done, and return it.

    Parameters
    ----------
    learner
        A new learner, or one part-way through. Contexts are drawn by its problem's probabilities.
    simulator
        ``simulator(contexts, actions, rng)`` gives a reward for each pair of positions. A
        ``ContextualBandit`` pays one end or the other of the reward range, with its rewards as
        the means, which is the noisiest case; or adds Gaussian noise, if the learner has a sigma.
    max_samples
        At this total the run ends, with a warning.
    rng
        A seed or a generator.

    Examples
    --------
    >>> arms = ContextualBandit([1.0], [[0.3, 0.6]], [[0], [1]], policy_names=["old", "new"])
    >>> run_learner(PACLearner(arms, 0.1, 0.05), arms, rng=0).policy_name
    'new'
    """
    if not isinstance(learner, PACLearner):
        raise InputError(f"learner is a {type(learner).__name__}; give a PACLearner.")
    max_samples, generator = as_count(max_samples, "max_samples", high=MAX_SAMPLES), as_rng(rng)
    pay = simulator if callable(simulator) else _noisy(simulator, learner)
    probabilities = learner.problem.context_probabilities
    while not learner.done:
        plan = learner.ask()
        if learner.samples >= max_samples:
            warn(
                f"The learner is not done at max_samples, {max_samples:,}. The regret is at most "
                f"{at_most(learner.regret_bound, 3)} so far. Raise max_samples."
            )
            break
        count = min(plan.remaining, max_samples - learner.samples, _BATCH)
        contexts = frozen(
            Positions.of(generator.choice(len(probabilities), count, p=probabilities))
        )
        actions = frozen(plan.assign(contexts, rng=generator))
        learner.tell(plan, contexts, actions, pay(contexts, actions, generator))
    return learner


def _order(theirs: Names, ours: Names) -> Ints:
    """Pair the simulator's items with the learner's: by name if they are the same, or in order."""
    places = {name: at for at, name in enumerate(theirs)}
    return np.array([places[name] for name in ours] if {*ours} == {*theirs} else [*places.values()])


def _noisy(truth: ContextualBandit, learner: PACLearner) -> Simulator:
    if not isinstance(truth, ContextualBandit) or truth.shape != learner.problem.shape:
        raise InputError(
            "simulator must be a function of (contexts, actions, rng), or a ContextualBandit with "
            f"the learner's numbers of contexts and actions, {learner.problem.shape}."
        )
    ours, (low, high) = learner.problem, learner.reward_range
    rows = _order(truth.context_names, ours.context_names)
    means = truth.rewards[rows][:, _order(truth.action_names, ours.action_names)]
    if sigma := learner.sigma:
        return lambda contexts, actions, rng: rng.normal(means[contexts, actions], sigma)
    remedy = f"the learner's reward_range is ({low:g}, {high:g}). Give it a wider one."
    axes = [("context", ours.context_names), ("action", ours.action_names)]
    outside = ((means < low) | (means > high)) & learner.problem.playable
    refuse_where(outside, means, "rewards", remedy, axes)

    def pay(contexts: Ints, actions: Ints, rng: "np.random.Generator") -> Floats:
        return np.where(rng.uniform(low, high, len(contexts)) < means[contexts, actions], high, low)

    return pay


def estimate_samples(
    problem: ContextualBandit,
    epsilon: float,
    delta: float,
    *,
    reward_range: tuple[float, float] = (0.0, 1.0),
    sigma: float | None = None,
    sampling: str = "optimal",
) -> float:
    """Estimate the median number of samples that a new :class:`PACLearner` would take.

    It is a forecast, with no guarantee. It runs low where many policies are close, and single runs
    often take half or twice as many. It has two digits, and is infinite if the best policies tie
    and epsilon is 0.

    Parameters
    ----------
    problem
        Its rewards are taken as the true means. Their variances are the log's if it came from
        one, or else those of rewards at the two ends of the range.
    epsilon, delta, reward_range, sigma, sampling
        As for the learner.

    Examples
    --------
    >>> estimate_samples(ContextualBandit([1], [[0.020, 0.024]], [[0], [1]]), 0.001, 0.05)
    37000.0
    """
    state = LearnerState(problem, epsilon, delta, reward_range, sampling, sigma)
    (low, high, _), means = state.scale, problem.rewards
    variances = np.zeros(problem.shape)
    if sigma is None:
        outside = ((means < low) | (means > high)) & problem.playable
        refuse_where(outside, means, "rewards", f"reward_range is ({low:g}, {high:g}). Widen it.")
        means = means - low
        variances = means * (high - low - means) if problem.variances is None else problem.variances
    counts = _CERTAINTY * problem.context_probabilities[:, None] * problem.uniform
    totals = counts * np.array([np.ones(problem.shape), means, means**2 + variances])
    stage = Stage(problem.uniform, means, variances, 0, int(_CERTAINTY), counts[None])
    tally = SampleTally(state.problem, state.scale, totals, (stage,))
    proof = bets.level(tally, state.delta) + _OVERHEAD
    verdict = state.judge.judge(state.tally, state.kept)
    if verdict.regret == 0:
        return 0.0
    leader = problem.argmax(problem.context_probabilities[:, None] * tally.estimate)
    verdict = verdict._replace(
        leader=leader, regret=math.inf, needs=np.full(len(state.kept), proof)
    )
    samples = state.judge.plan(tally, verdict, sampling == "uniform")[1]
    return float(f"{samples:.2g}") if samples < _CERTAINTY else math.inf
