"""What the learner counts as evidence, and what it refuses."""

import numpy as np
import pytest

from decopt import DecoptWarning, InputError, pac
from decopt.pac.designs.search import Budget, Search
from decopt.pac.learning.judges import Envelope
from decopt.pac.learning.samples import SampleBatch
from decopt.pac.learning.tally import RewardScale, SampleTally
from tests.campaigns import learners

ARMS = pac.ContextualBandit([1], [[0.7, 0.8]], [[0], [1]])
SEGMENTS = pac.ContextualBandit([0.5, 0.5], [[0.7, 0.8], [0.9, 0.1]], [[0, 0], [1, 0], [1, 1]])


def skewed(problem, size=20_000, chances=(0.9, 0.1), contexts=None):
    rng = np.random.default_rng(0)
    arrived = rng.choice(problem.shape[0], size, p=contexts)
    actions = rng.choice(2, size, p=chances)
    return arrived, actions, rng.binomial(1, problem.rewards[arrived, actions])


@pytest.mark.parametrize("seed", range(16))
def test_bets_are_fair(seed):
    learners.check_fair_bets(seed)


@pytest.mark.parametrize("linear", [False, True])
def test_least_squares_stays_within_its_bound(linear):
    features = np.array([[[1.0, 0], [1, 1], [1, 2]]]) if linear else None
    problem = pac.ContextualBandit([1], [[5, 6, 7]], [[0], [1]], features=features)
    rng, worst = np.random.default_rng(0), []
    for _ in range(100):
        tally, share = (
            SampleTally.empty(problem, RewardScale(0, 1, 2.0)).opened(problem.uniform),
            0.0,
        )
        for size in (30, 30, 100, 300):
            cells = rng.permutation(np.arange(size) % 3)
            tally = tally.added(SampleBatch(cells, rng.normal(5 + cells, 2), np.ones(size)))
            bound = tally.linear_errors(np.eye(3), 0.1) if linear else tally.cell_errors(0.1)
            share = max(share, (np.abs(tally.means - problem.rewards) / bound).max())
        worst.append(share)
    assert 0.4 < np.quantile(worst, 0.9) <= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_search_finds_the_largest_bound_of_any_policy(seed):
    rng = np.random.default_rng(seed)
    table = np.vstack([np.zeros(6, dtype=int), rng.integers(3, size=(40, 6))])
    problem = pac.ContextualBandit(None, np.zeros((6, 3)), pac.TableOracle(table))
    gaps, costs = (rng.random((2, 6, 3)) - [[[0.1]], [[0]]]) * [0, 1, 1]
    slopes, heights = 3 / 1.6 ** np.arange(8), rng.uniform(0.1, 0.2, 8) * 1.6 ** np.arange(8)
    search = Search(problem, gaps, costs, Envelope(slopes, heights), Budget())
    rivals = (np.arange(6), table[table.any(axis=1)])
    top = (costs[rivals].sum(1)[:, None] * slopes + heights).min(1) - gaps[rivals].sum(1)
    assert search.bound >= top.max()
    search.refine(0.0)
    assert search.bound == pytest.approx(top.max())


@pytest.mark.parametrize("sigma", [None, 0.5])
def test_data_that_does_not_fit_the_plan_needs_its_own_propensities(sigma):
    learner, data = pac.PACLearner(ARMS, 0.01, 0.05, sigma=sigma), skewed(ARMS)
    with pytest.raises(InputError, match='does not fit the plan: action "0" has 18,040'):
        learner.tell(learner.ask(), *data)
    with pytest.raises(InputError, match="does not fit its propensities"):
        learner.tell(None, *data, propensities=0.5)
    assert learner.samples == 0
    learner.tell(None, *data, propensities=np.array([0.9, 0.1])[data[1]])
    assert (learner.done, learner.policy_name) == (True, "1")


def test_actions_that_fit_overall_but_not_in_each_context():
    learner, contexts = pac.PACLearner(SEGMENTS, 0.01, 0.05), np.arange(1000) % 2
    with pytest.raises(InputError, match='in context "0"'):
        learner.tell(learner.ask(), contexts, contexts, contexts)


def test_contexts_that_do_not_fit_their_probabilities():
    learner = pac.PACLearner(SEGMENTS, 0.01, 0.05)
    with pytest.raises(InputError, match="where its probability is"):
        learner.tell(learner.ask(), *skewed(SEGMENTS, chances=None, contexts=[0.9, 0.1]))
    with pytest.raises(InputError, match="where its probability is"):
        learner.tell(None, *skewed(SEGMENTS, chances=None, contexts=[0.9, 0.1]), propensities=0.5)


OPPOSED = pac.ContextualBandit([0.5, 0.5], [[0.95, 0.05], [0.08, 0.92]], [[0, 0], [1, 1]])


@pytest.mark.parametrize("policies", [OPPOSED.policies, pac.TableOracle(OPPOSED.policies)])
def test_bounded_rewards_follow_the_contexts_as_they_come(policies):
    """The stated probabilities favour the first policy by 0.03, and the true ones the second."""
    learner = pac.PACLearner(pac.ContextualBandit(None, OPPOSED.rewards, policies), 0.01, 0.05)
    learner.tell(None, *skewed(OPPOSED, 100_000, None, [0.46, 0.54]), propensities=0.5)
    assert (learner.done, learner.policy.tolist()) == (True, [1, 1])


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("logged", [False, True])
def test_drift_is_refused_where_the_bound_rests_on_the_probabilities(linear, logged):
    features = np.eye(4).reshape(2, 2, 4) if linear else None
    problem = pac.ContextualBandit(None, OPPOSED.rewards, OPPOSED.policies, features=features)
    learner = pac.PACLearner(problem, 0.01, 0.05, sigma=None if linear else 0.5)
    data = skewed(problem, 40_000, None, [0.46, 0.54])
    with pytest.raises(InputError, match="contexts do not fit"):
        learner.tell(learner.ask(), *data, propensities=0.5 if logged else None)
    assert learner.samples == 0


@pytest.mark.parametrize(("first", "done"), [(20_000, True), (19_500, False)])
def test_drift_too_small_to_refuse_holds_back_a_claim_that_it_would_overturn(first, done):
    rng = np.random.default_rng(0)
    contexts, actions = rng.permutation(40_000) >= first, rng.integers(2, size=40_000)
    rewards = rng.normal(OPPOSED.rewards[1 * contexts, actions], 0.1)
    learner = pac.PACLearner(OPPOSED, 0.001, 0.05, sigma=0.1)
    learner.tell(None, contexts, actions, rewards, propensities=0.5)
    assert learner.done == done
    assert done or learner.regret_bound == np.inf


@pytest.mark.parametrize("kind", ["table", "oracle", "linear", "sigma"])
def test_a_confounded_log_is_weighed_by_its_propensities(kind):
    """The logger favoured the second action among those who buy anyway."""
    rng, size = np.random.default_rng(0), 30_000
    keen = rng.random(size) < 0.5
    second = np.where(keen, 0.9, 0.1)
    actions = rng.binomial(1, second)
    rewards = rng.binomial(1, 0.2 + 0.5 * keen - 0.1 * actions)
    problem = pac.ContextualBandit(
        [1],
        [[0, 0]],
        pac.AllMapsOracle() if kind == "oracle" else [[0], [1]],
        features=np.eye(2)[None] if kind == "linear" else None,
    )
    learner = pac.PACLearner(problem, 0.01, 0.05, sigma=0.5 if kind == "sigma" else None)
    chances = np.where(actions, second, 1 - second)
    learner.tell(None, 0 * actions, actions, rewards, propensities=chances)
    assert learner.estimate[0] == pytest.approx([0.45, 0.35], abs=0.02)
    assert (learner.done, learner.policy.tolist()) == (True, [0])


def test_a_round_may_be_told_one_action_at_a_time():
    learner = pac.PACLearner(ARMS, 0.0, 0.05)
    while learner.ask().size < 300:
        learner.tell(learner.ask(), [0] * 100, [0, 1] * 50, [0, 0, 1, 1] * 25)
    plan, bound = learner.ask(), learner.regret_bound
    half = plan.remaining // 2 + 1
    learner.tell(plan, [0] * half, [0] * half, [1] * half)
    assert learner.regret_bound == bound
    assert f"{half} not counted yet" in repr(learner)
    learner.tell(plan, [0] * half, [1] * half, [0] * half)
    assert "not counted" not in repr(learner)


@pytest.mark.parametrize(
    "problem",
    [
        pac.ContextualBandit([1], [[0.04, 0.02]], [[0], [1]]),
        pac.ContextualBandit([0.5, 0.5], [[0.9, 0.1], [0, 1]], [[0, 0], [1, 1]]),
    ],
    ids=["by action", "by context"],
)
def test_a_small_round_told_in_groups_does_not_drop_the_best_policy(problem):
    """The first group alone favours the worse policy, and is too small to fail a test of fit."""
    best, failures = int(problem.shape[0] > 1), 0
    for seed in range(20):
        learner, rng = pac.PACLearner(problem, 0.005, 0.05), np.random.default_rng(seed)
        plan = learner.ask()
        contexts = rng.choice(problem.shape[0], plan.size)
        actions = plan.assign(contexts, rng=rng)
        rewards = rng.binomial(1, problem.rewards[contexts, actions])
        groups = contexts if best else actions
        for rows in (groups == 0, groups == 1):
            learner.tell(plan, contexts[rows], actions[rows], rewards[rows])
        assert "not counted" not in repr(learner)
        failures += learner.done and learner.policy[0] != best
    assert failures <= 1


def test_late_rewards_count():
    learner = pac.PACLearner(SEGMENTS, 0.01, 0.05)
    first = learner.ask()
    learner.tell(first, *skewed(SEGMENTS, 300, None))
    assert learner.ask().number == 2
    learner.tell(first, *skewed(SEGMENTS, chances=None))
    assert (learner.done, learner.policy_name) == (True, "1")


@pytest.mark.parametrize("policies", [[[0], [1], [2]], pac.AllMapsOracle()])
def test_a_log_proves_nothing_of_an_action_that_it_never_played(policies):
    problem = pac.ContextualBandit([1], [[0.7, 0.8, 0.9]], policies)
    learner = pac.PACLearner(problem, 0.01, 0.05)
    learner.tell(None, *skewed(problem, chances=None), propensities=0.5)
    assert learner.regret_bound == 1
    assert pac.run_learner(learner, problem, rng=0).policy.tolist() == [2]


def test_a_logger_with_no_choice_in_one_context():
    contexts, actions, rewards = skewed(SEGMENTS, chances=None)
    learner = pac.PACLearner(SEGMENTS, 0.01, 0.05)
    with pytest.warns(DecoptWarning, match='no chance of "0"'):
        learner.tell(None, contexts, actions | contexts, rewards, propensities=(1 + contexts) / 2)
    assert learner.regret_bound == 1


def test_a_log_whose_propensities_change_must_be_in_order():
    rng = np.random.default_rng(0)
    second = np.linspace(0.5, 0.9, 8_000)
    actions = rng.binomial(1, second)
    log = np.array([actions, rng.binomial(1, 0.7 + 0.1 * actions)])
    chances, rows = np.where(actions, second, 1 - second), actions.argsort()
    learner = pac.PACLearner(ARMS, 0.01, 0.05)
    with pytest.raises(InputError, match="order in which"):
        learner.tell(None, 0 * actions, *log[:, rows], propensities=chances[rows])
    learner.tell(None, 0 * actions, *log, propensities=chances)
    assert (learner.done, learner.policy_name) == (True, "1")


@pytest.mark.parametrize("chances", [0, 1.5, [0.5] * 3, np.nan])
def test_bad_propensities(chances):
    with pytest.raises(InputError, match="propensities"):
        pac.PACLearner(ARMS, 0.1, 0.1).tell(None, [0, 0], [0, 1], [0, 1], propensities=chances)
