import itertools
import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from decopt import DecoptWarning, InputError
from decopt.pac import (
    AllMapsOracle,
    ContextualBandit,
    PACLearner,
    StumpOracle,
    TableOracle,
    run_learner,
)
from decopt.pac.estimates import Round
from tests.oracles.designs import cell_variances, needs

SAMPLE = Path(__file__).parent / "learner-v1.json"
CHANCES = [0.5, 0.3, 0.2, 0.0]
FEATURES = np.random.default_rng(0).dirichlet(np.full(3, 0.5), (4, 3))
REWARDS = FEATURES @ [0.0, 0.4, 1.0]
TABLE = np.array([*itertools.product(range(3), repeat=4)])[::4]
PROBLEMS = {
    "table": ContextualBandit(CHANCES, REWARDS, TABLE),
    "linear": ContextualBandit(CHANCES, REWARDS, TABLE, features=FEATURES),
    "table oracle": ContextualBandit(CHANCES, REWARDS, TableOracle(TABLE)),
    "stumps": ContextualBandit(CHANCES, REWARDS, StumpOracle([[0], [1], [2], [3]])),
    "all maps": ContextualBandit(CHANCES, REWARDS, AllMapsOracle()),
}


def feed(learner, rng, count=None, rewards=REWARDS):
    plan = learner.ask()
    contexts = rng.choice(
        len(rewards), count or plan.remaining, p=plan.problem.context_probabilities
    )
    actions = plan.assign(contexts, rng=rng)
    learner.tell(plan, contexts, actions, rng.binomial(1, rewards[contexts, actions]))


@pytest.mark.parametrize("sampling", ["optimal", "uniform"])
@pytest.mark.parametrize("kind", PROBLEMS)
def test_the_regret_bound_holds_in_every_round(kind, sampling):
    problem = PROBLEMS[kind]
    best = problem.value(problem.argmax(REWARDS * np.array(CHANCES)[:, None]))
    for seed in range(4):
        learner, rng = (
            PACLearner(problem, 0.03, 0.01, sampling=sampling),
            np.random.default_rng(seed),
        )
        while not learner.done:
            feed(learner, rng)
            assert best - problem.value(learner.policy) <= learner.regret_bound + 1e-12
        assert learner.regret_bound <= 0.03


@pytest.mark.parametrize("kind", ["table", "linear"])
def test_the_estimate_is_unbiased(kind):
    counts = np.array([[10, 15, 25], [3, 9, 18], [12, 4, 4], [0, 0, 0]])
    p = np.vstack([counts[:3] / counts[:3].sum(axis=1, keepdims=True), np.full(3, 1 / 3)])
    cells = np.repeat(np.arange(12), counts.ravel())
    # The estimate is linear in the data, so on the expected data it gives its own expectation.
    setting = Round(PROBLEMS[kind], TABLE[0], 1, 0.1, 0.1, (-1.0, 4.0))
    assert np.allclose(setting.estimate(p, cells, REWARDS.ravel()[cells])[:3], REWARDS[:3])


@pytest.mark.parametrize("baseline", range(0, len(TABLE), 3))
def test_the_stopping_rule_is_bernsteins_bound(baseline):
    problem, size = PROBLEMS["table"], 3_000
    p = np.random.default_rng(baseline).dirichlet(np.full(3, 5), 4)
    setting = Round(problem, TABLE[baseline], 3, 0.1, 0.1, (-1.0, 2.0))
    leader, policy, bound = setting.conclude(p, size, REWARDS.copy())
    confidence = math.log(2 * 3**2 * len(TABLE) / 0.1)
    variances = cell_variances(problem, TABLE, TABLE[baseline], p)
    weights = (needs(problem, TABLE, TABLE[baseline]) / p).max(axis=(1, 2))
    widths = np.sqrt(2 * variances * confidence / size) + weights * confidence / (3 * size)
    values, widths = np.array([*map(problem.value, TABLE)]), 1.5 * widths
    assert problem.value(leader) == values.max()
    top = values.argmax()
    assured = max(values[baseline], values[top] - widths[top])
    assert bound == pytest.approx((values + widths).max() - assured)
    assert (policy == (leader if assured > values[baseline] else TABLE[baseline])).all()


def test_the_true_rewards_are_never_read():
    blind = ContextualBandit(CHANCES, None, TABLE, action_names=range(3))
    runs = [
        run_learner(PACLearner(problem, 0.1, 0.1), PROBLEMS["table"], rng=0)
        for problem in (blind, PROBLEMS["table"])
    ]
    assert runs[0].log().equals(runs[1].log())


def test_the_log_holds_the_propensities_that_actions_were_drawn_with():
    learner, rng = PACLearner(PROBLEMS["table"], 0.001, 0.1), np.random.default_rng(0)
    assert learner.log().empty
    for _ in range(3):
        feed(learner, rng)
    plan = learner.ask()
    feed(learner, rng, 40_000)
    cells = learner.log().query("round == 4").groupby(["context", "action"], observed=True)
    logged, counts = cells.propensity.mean().unstack(), cells.size().unstack()
    assert np.allclose(logged, plan.p[:3])
    assert np.allclose(counts.div(counts.sum(axis=1), axis=0), logged, atol=0.02)


def test_one_sample_at_a_time_by_name_equals_a_batch():
    whole = run_learner(PACLearner(PROBLEMS["table"], 0.3, 0.1), PROBLEMS["table"], rng=0)
    single = PACLearner(PROBLEMS["table"], 0.3, 0.1)
    for row in whole.log().itertuples():
        single.tell(single.ask(), row.context, row.action, row.reward)
    assert single.done
    assert single.regret_bound == whole.regret_bound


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
        ((stale, 0, 0, 1), "other propensities"),
        ((None, 0, 0, 1), "what ask"),
        ((plan, [0, 1], [0, 1], [1, 1.5]), r"rewards\[1\] is 1.5"),
        ((plan, 0, 0, math.nan), "finite"),
        ((plan, [0, 1], [0], [1]), "one of each"),
        ((plan, 3, 0, 1), "probability 0"),
        ((plan, 0, "fax", 1), "the actions are"),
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


@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_saved_run_equals_an_unbroken_one(kind, tmp_path):
    logs = []
    for saving in (False, True):
        learner, rng = PACLearner(PROBLEMS[kind], 0.08, 0.1), np.random.default_rng(1)
        while not learner.done:
            feed(learner, rng, min(500, learner.ask().remaining))
            if saving:
                learner.save(tmp_path / "a.json")
                learner = PACLearner.load(tmp_path / "a.json")
        logs.append((learner.log().to_dict("list"), learner.regret_bound, repr(learner)))
    assert logs[0] == logs[1]


def test_an_oracle_of_ones_own_is_given_again(tmp_path):
    def oracle(scores):
        return scores.argmax(axis=1)

    learner = PACLearner(ContextualBandit(CHANCES, REWARDS, oracle), 0.1, 0.1)
    learner.save(tmp_path / "a.json")
    with pytest.raises(InputError, match="oracle="):
        PACLearner.load(tmp_path / "a.json")
    assert (PACLearner.load(tmp_path / "a.json", oracle=oracle).ask().p == learner.ask().p).all()


def test_a_file_of_version_1_opens_and_goes_on():
    learner, stored = PACLearner.load(SAMPLE), json.loads(SAMPLE.read_text())
    plan = learner.ask()
    assert (plan.number, plan.size - plan.remaining) == (2, 10)
    assert plan.p.tolist() == stored["rounds"][1]["p"]
    assert learner.log().reward.tolist() == stored["rewards"]
    truth = ContextualBandit(None, [[0.2, 0.9], [0.7, 0.3]], [[0, 0]])
    assert run_learner(learner, truth, rng=0).policy_name == "targeted"


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({**json.loads(SAMPLE.read_text()), "version": 2}))
    with pytest.raises(InputError, match="Upgrade decopt"):
        PACLearner.load(tmp_path / "a.json")


@pytest.mark.parametrize(
    "junk", ["missing", "x", -1, [], {}, [[None]], True, pytest.param(10**400, id="huge")]
)
def test_a_damaged_field_is_an_input_error(junk, tmp_path):
    stored = json.loads(SAMPLE.read_text())
    for field in stored:
        damaged = {**stored, field: junk}
        if junk == "missing":
            del damaged[field]
        (tmp_path / "a.json").write_text(json.dumps(damaged))
        with pytest.raises(InputError, match=r"a\.json"):
            PACLearner.load(tmp_path / "a.json")
