import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest

from decopt import DecoptWarning, InputError
from decopt.pac import (
    AllMapsOracle,
    ContextualBandit,
    PACLearner,
    StumpOracle,
    TableOracle,
    TreeOracle,
    estimate_samples,
    run_learner,
)
from tests.campaigns import learners

CHANCES = [0.5, 0.3, 0.2, 0.0]
FEATURES = np.random.default_rng(0).dirichlet(np.full(3, 0.5), (4, 3))
REWARDS = FEATURES @ [0.0, 0.4, 1.0]
TABLE = np.array([*itertools.product(range(3), repeat=4)])[::4]
PROBLEMS = {
    "table": ContextualBandit(CHANCES, REWARDS, TABLE),
    "linear": ContextualBandit(CHANCES, REWARDS, TABLE, features=FEATURES),
    "table oracle": ContextualBandit(CHANCES, REWARDS, TableOracle(TABLE)),
    "stumps": ContextualBandit(CHANCES, REWARDS, StumpOracle([[0], [1], [2], [3]])),
    "trees": ContextualBandit(CHANCES, REWARDS, TreeOracle([[0], [1], [2], [3]])),
    "all maps": ContextualBandit(CHANCES, REWARDS, AllMapsOracle()),
}


def feed(learner, rng, count=None, rewards=REWARDS):
    plan = learner.ask()
    contexts = rng.choice(
        len(rewards), count or plan.remaining, p=plan.problem.context_probabilities
    )
    actions = plan.assign(contexts, rng=rng)
    learner.tell(plan, contexts, actions, rng.binomial(1, rewards[contexts, actions]))


@pytest.mark.parametrize("seed", range(12))
def test_the_regret_bound_holds_at_every_look(seed):
    learners.check_regret_bound(seed)


def test_an_ab_test_pays_for_the_variance_and_not_the_range():
    problem = ContextualBandit([1], [[0.02, 0.024]], [[0], [1]])
    runs = [run_learner(PACLearner(problem, 0.001, 0.05), problem, rng=seed) for seed in range(9)]
    median = np.median([learner.samples for learner in runs])
    assert {learner.policy_name for learner in runs} == {"1"}
    assert median < 100_000
    assert 0.4 < estimate_samples(problem, 0.001, 0.05) / median < 2.5


def test_gaussian_rewards_far_from_zero_on_arms_that_are_never_played():
    features = np.array([[[1.0, 0, 1], [0, 1, 1], [0, 0, 1], [3, 3, 1], [3, 3.1, 1]]])
    problem = ContextualBandit(
        [1], features @ [1, 0.5, 1e6], [[3], [4]], features=features, playable=[0, 1, 2]
    )
    learner = run_learner(PACLearner(problem, 0, 0.05, sigma=2), problem, rng=0)
    assert (learner.policy_name, learner.regret_bound) == ("1", 0)
    assert set(learner.log().action) == {"0", "1", "2"}
    assert learner.samples < 3_000


def test_the_error_rate_for_a_user_who_looks_after_every_sample():
    problem, wrong = ContextualBandit([1], [[0.5, 0.71]], [[0], [1]]), 0
    for seed in range(20):
        learner, rng = PACLearner(problem, 0.2, 0.3), np.random.default_rng(seed)
        while not learner.done:
            feed(learner, rng, 1, problem.rewards)
        wrong += learner.policy_name == "0"
    assert wrong <= 0.3 * 20


def test_an_estimate_of_samples_at_the_edges():
    assert estimate_samples(ContextualBandit([1], [[0.5, 0.5]], [[0], [1]]), 0, 0.1) == math.inf
    assert estimate_samples(ContextualBandit([1], [[0.5, 0.1]], [[0]]), 0, 0.1) == 0


def test_the_true_rewards_are_never_read():
    blind = ContextualBandit(CHANCES, None, TABLE, action_names=range(3))
    runs = [
        run_learner(PACLearner(problem, 0.1, 0.1), PROBLEMS["table"], rng=0)
        for problem in (blind, PROBLEMS["table"])
    ]
    assert runs[0].log().equals(runs[1].log())


def test_the_log_holds_the_propensities_that_actions_were_drawn_with():
    learner, rng = PACLearner(PROBLEMS["table"], 0.0, 1e-9), np.random.default_rng(0)
    assert learner.log().empty
    for _ in range(3):
        feed(learner, rng)
    plan = learner.ask()
    feed(learner, rng, 40_000)
    cells = learner.log().query("round == 4").groupby(["context", "action"], observed=True)
    logged, counts = cells.propensity.mean().unstack(), cells.size().unstack()
    assert np.allclose(logged, plan.p[:3])
    assert np.allclose(counts.div(counts.sum(axis=1), axis=0), logged, atol=0.02)


def test_it_stops_within_a_round_and_takes_what_comes_after():
    problem = ContextualBandit([1], None, [[0], [1]], action_names=["old", "new"])
    learner, rng = PACLearner(problem, 0.3, 0.1), np.random.default_rng(0)
    plan, finished = learner.ask(), []
    for action in plan.assign([0] * plan.size, rng=rng):
        learner.tell(plan, "0", ["old", "new"][action], action)
        finished.append(learner.done)
    assert finished == sorted(finished)
    assert 5 < finished.index(True) < plan.size - 1
    assert (learner.policy_name, learner.samples) == ("1", plan.size)


def test_epsilon_zero_stops_on_a_unique_best_and_warns_on_a_tie():
    clear, tied = (ContextualBandit([1], [[0.5, mean]], [[0], [1]]) for mean in (0.6, 0.5))
    assert run_learner(PACLearner(clear, 0, 0.05), clear, rng=0).policy_name == "1"
    with pytest.warns(DecoptWarning, match="max_samples"):
        assert not run_learner(PACLearner(tied, 0, 0.05), tied, max_samples=10**4, rng=0).done


def test_a_simulator_of_ones_own_on_another_scale():
    def pay(contexts, actions, rng):
        return 1e6 * (3 + actions + rng.uniform(-2, 2, len(actions)))

    problem = ContextualBandit([1], None, [[0], [1]], action_names=["old", "new"])
    learner = PACLearner(problem, 1e5, 0.05, reward_range=(1e6, 6e6))
    assert run_learner(learner, pay, rng=0).policy.tolist() == [1]


def test_a_class_of_one_policy_is_done_at_once(tmp_path):
    PACLearner(ContextualBandit([1], [[0, 1]], [[0]]), 0.1, 0.1).save(tmp_path / "a.json")
    learner = PACLearner.load(tmp_path / "a.json")
    assert (learner.done, learner.rounds, len(learner.log())) == (True, 0, 0)
    with pytest.raises(InputError, match="is done"):
        learner.ask()


def test_refused_data_changes_nothing():
    learner = PACLearner(PROBLEMS["table"], 0.01, 0.1)
    stale = learner.ask()
    feed(learner, np.random.default_rng(0))
    plan, before = learner.ask(), pickle.dumps(learner)
    for arguments, message in [
        ((dataclasses.replace(stale, number=7), 0, 0, 1), "other propensities"),
        ((None, 0, 0, 1), "what ask"),
        ((plan, [0, 1], [0, 1], [1, 1.5]), r"rewards\[1\] is 1.5"),
        ((plan, 0, 0, math.nan), "finite"),
        ((plan, [0, 1], [0], [1]), "one of each"),
        ((plan, 3, 0, 1), "probability 0"),
        ((plan, 0, "fax", 1), "the names are"),
    ]:
        with pytest.raises(InputError, match=message):
            learner.tell(*arguments)
    assert pickle.dumps(learner) == before


def test_an_oracle_that_fails_leaves_the_round_open():
    failures = []

    def oracle(scores):
        if failures:
            raise failures.pop()
        return scores.argmax(axis=1)

    learner = PACLearner(ContextualBandit(CHANCES, REWARDS, oracle), 0.01, 0.1)
    failures.append(TimeoutError())
    with pytest.raises(TimeoutError):
        feed(learner, np.random.default_rng(0))
    assert (learner.samples, learner.rounds) == (0, 0)
