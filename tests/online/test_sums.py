"""Totals, merges and batches teach what the same rounds teach one by one."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest

from decopt import FiniteClass, InputError, LinearClass, ParametricClass, online
from decopt.noise import Binomial
from decopt.online import E2D, UCB, LinUCB, SquareCB, ThompsonSampling, lineage
from tests.online.test_saved_agents import FOLDER, GIVEN, SAMPLES, outcome_of

MEANS = np.array([[0.5, 0.4, 0.3], [0.4, 0.5, 0.3], [0.45, 0.4, 0.5]])
COINS, LINE = FiniteClass.bernoulli(MEANS), LinearClass([[1, 0], [0, 1], [0.5, 0.2]])
NOISES = {"poisson": "poisson", "exponential": "exponential", "binomial": Binomial(4)}
CASES = {
    "coins": (lambda: E2D(COINS), COINS),
    "gaussian": (lambda: E2D(FiniteClass.gaussian(MEANS)), FiniteClass.gaussian(MEANS)),
    "means": (lambda: E2D(FiniteClass(MEANS)), FiniteClass.gaussian(MEANS)),
    "ucb": (lambda: UCB(3), FiniteClass.gaussian(MEANS)),
    "clicks": (lambda: ThompsonSampling(3), COINS),
    "linear": (lambda: LinUCB(LINE, ridge=1.0, sigma=1.0), FiniteClass.gaussian(MEANS)),
} | {
    name: (lambda models=models: ThompsonSampling(models), models)
    for name, models in ((it, FiniteClass(MEANS, noise=NOISES[it])) for it in NOISES)
}


def log_of(models, rounds, seed):
    rng = np.random.default_rng(seed)
    decisions = rng.integers(3, size=rounds)
    return decisions, np.array([models.sample(0, at, rng=rng) for at in decisions.tolist()])


def assert_alike(agent, other):
    assert (agent.played, agent.updates) == (other.played, other.updates)
    np.testing.assert_allclose(agent.totals, other.totals)
    np.testing.assert_allclose(*(it.posterior().astype(float) for it in (agent, other)), atol=0.01)
    np.testing.assert_allclose(*(it.posterior()["mean"] for it in (agent, other)), atol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_totals_teach_what_their_rounds_do(name):
    make, models = CASES[name]
    decisions, outcomes = log_of(models, 300, 0)
    (slow := make()).fit(decisions, outcomes)
    pulls, totals, squares = (np.bincount(decisions, outcomes**power) for power in range(3))
    (quick := make()).fit_totals(pulls, totals, squares=squares)
    assert_alike(quick, slow)
    if name == "ucb":  # Its noise also depends on the range, which sums do not tell.
        np.testing.assert_allclose(quick.state()["spread"][:2], slow.state()["spread"][:2])
    if name == "means":
        assert quick.estimator.sigma == pytest.approx(slow.estimator.sigma)


def test_a_trillion_rounds_find_a_parameter_or_refute_a_class():
    curves = ParametricClass(
        lambda it: it[0] + it[1] * np.arange(3), [(0, 0.4), (0, 0.3)], noise="bernoulli"
    )
    (agent := E2D(curves)).fit_totals([10**12] * 3, [11 * 10**10, 24 * 10**10, 37 * 10**10])
    np.testing.assert_allclose(agent.posterior()["mean"], [0.11, 0.24, 0.37], atol=1e-5)
    assert not agent.refuted
    for models in (COINS, LINE):
        with pytest.warns(match="fit no model"):
            (agent := E2D(models)).fit_totals([10**12] * 3, [10**11, 10**11, 9 * 10**11])
        assert agent.recommend() == "2"


@pytest.mark.parametrize(
    ("agent", "pulls", "totals", "words"),
    [
        (E2D(COINS), [1, 2, 3], [0, 3, 0], r"totals\[1\].*whole numbers in \[0, 1\]"),
        (E2D(COINS), [1, 2.5, 3], [0, 0, 0], r"pulls\[1\]"),
        (UCB(3), [0, 2, 3], [1, 0, 0], "no pulls"),
        (UCB(3), [5, 5, 5], [1.5, 0, 0], "squares="),
        (UCB(3, discount=0.9), [1, 1, 1], [0, 0, 0], "cannot learn from totals"),
        (online.Exp3(3), [1, 1, 1], [0, 0, 0], "cannot learn from totals"),
    ],
)
def test_bad_totals_change_nothing(agent, pulls, totals, words):
    before = repr(agent.state())
    with pytest.raises(InputError, match=words):
        agent.fit_totals(pulls, totals)
    assert repr(agent.state()) == before


@pytest.mark.parametrize("name", CASES)
def test_merges_count_each_outcome_once(name, tmp_path):
    make, models = CASES[name]
    logs = [log_of(models, 60, seed) for seed in range(5)]
    (start := make()).fit(*logs[0])
    start.save(tmp_path / "start.json")
    first, second = online.load(tmp_path / "start.json"), copy.deepcopy(start)
    third = pickle.loads(pickle.dumps(start))
    for worker, log in zip((first, second, third), logs[1:], strict=False):
        worker.fit(*log)
    first.merge(second)
    third.merge(second)
    second.fit(*logs[4])
    third.save(tmp_path / "third.json")
    for other in (online.load(tmp_path / "third.json"), second, second, first, start):
        first.merge(other)
    (whole := make()).fit(*map(np.concatenate, zip(*logs, strict=True)))
    assert_alike(first, whole)


def test_equal_outcomes_of_seeded_copies_both_count_and_a_merged_choice_is_known():
    (first := UCB(1, rng=0)).update(first.act(), 1)
    second = copy.deepcopy(first)
    first.update(first.act(), 1)
    second.update_many(choices := second.act_many(2), [1, 1])
    first.merge(second)
    first.update(first.act(), 0)
    assert (first.pulls.tolist(), first.totals.tolist()) == ([5], [4])
    with pytest.raises(InputError, match="already given"):
        first.update(choices[1], 1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_shares_its_start(tmp_path):
    (agent := UCB(2)).fit([0, 1], [1, 0])
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: (agent.fit([0], [1]), agent.save(tmp_path / "worker.json"))
    )
    worker.start()
    worker.join()
    agent.merge(online.load(tmp_path / "worker.json"))
    assert agent.pulls.tolist() == [2, 1]


def test_old_files_and_long_lives_merge_or_say_why_not(monkeypatch):
    first, second = (online.load(FOLDER.with_name("version3") / "e2d.json") for _ in range(2))
    second.fit([0], [1])
    first.merge(second)
    assert first.pulls.sum() == first.updates == 21
    monkeypatch.setattr(lineage, "MAX_STRETCHES", 3)
    stale = copy.deepcopy(agent := UCB(1))
    for _ in range(8):
        (worker := copy.deepcopy(agent)).fit([0], [0.3])
        agent.merge(worker)
    assert agent.pulls.tolist() == [8]
    with pytest.raises(InputError, match="not known which outcomes"):
        agent.merge(stale)


def test_an_agent_that_cannot_merge_says_so():
    (seen := SquareCB(2)).fit([0], [1], [[1.0]])
    other = E2D(FiniteClass.bernoulli(MEANS / 2))
    for agent, given in [
        (seen, SquareCB(2)),
        (online.Exp3(2),) * 2,
        (E2D(COINS), other),
        (UCB(2), 3),
    ]:
        with pytest.raises(InputError, match=r"cannot merge|same class"):
            agent.merge(given)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "minimax"])
def test_a_batch_is_taken_whole_or_not_at_all(name, tmp_path):
    agent, rng = SAMPLES[name](), np.random.default_rng(0)
    for _ in range(2):
        choices = agent.act_many(4)
        outcomes = [outcome_of(choice, name, rng) for choice in choices]
        agent.save(tmp_path / "agent.json")
        twin, before = (
            online.load(tmp_path / "agent.json", **GIVEN.get(name, {})),
            repr(agent.state()),
        )
        with pytest.raises(InputError, match="row 3"):
            agent.update_many(choices, [*outcomes[:3], "no outcome"])
        assert repr(agent.state()) == before
        agent.update_many(choices, outcomes)
        for pair in zip(choices, outcomes, strict=True):
            twin.update(*pair)
        assert agent.updates == twin.updates
        np.testing.assert_array_equal(agent.totals, twin.totals)
        np.testing.assert_allclose(agent.act().p, twin.act().p, atol=1e-6)


@pytest.mark.parametrize("name", ["e2d", "squarecb", "e2d-linear", "posterior-sampling"])
def test_a_batch_copies_no_state(name, monkeypatch):
    agent, rng = SAMPLES[name](), np.random.default_rng(0)
    agent.update(first := agent.act(), outcome_of(first, name, rng))
    choices = agent.act_many(3)
    monkeypatch.setattr(type(agent), "state", None)
    agent.update_many(choices, [outcome_of(choice, name, rng) for choice in choices])
    assert agent.updates == 4
