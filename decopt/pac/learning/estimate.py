"""How many samples a learner will take."""

import math

import numpy as np

from decopt.core.inputs import refuse_where
from decopt.pac.learning import bets
from decopt.pac.learning.state import State
from decopt.pac.learning.tally import Stage, Tally
from decopt.pac.problem import ContextualBandit

#: The planner is shown this many samples, so that it knows the rewards.
_CERTAINTY = 1e13
#: About the log wealth that is lost by not knowing the gaps in advance.
_OVERHEAD = 2.0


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
    often take half or twice as many.

    Parameters
    ----------
    problem
        Its rewards are taken as the true means. Their variances are the log's if it came from
        one, or else those of rewards at the two ends of the range.
    epsilon, delta, reward_range, sigma, sampling
        As for the learner.

    Returns
    -------
    float
        The samples, to two digits. It is infinite if the best policies tie and epsilon is 0.

    Examples
    --------
    >>> estimate_samples(ContextualBandit([1], [[0.020, 0.024]], [[0], [1]]), 0.001, 0.05)
    37000.0
    """
    state = State(problem, epsilon, delta, reward_range, sampling, sigma)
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
    tally = Tally(state.problem, state.scale, totals, (stage,))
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
