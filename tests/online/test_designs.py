"""Rules, protocols, final answers, and their rehearsal by ``simulate``."""

from functools import partial

import numpy as np
import pytest

from decopt import FiniteClass, InputError, LinearClass, ParametricClass, no_skipping, online
from decopt.online import E2D, UCB, TallyAgent, ThompsonSampling, simulate
from tests.online.test_saved_agents import FOLDER

MEANS = np.array([[0.6, 0.4, 0.2], [0.3, 0.6, 0.4], [0.2, 0.4, 0.7]])
COINS = FiniteClass.bernoulli(MEANS, decision_names=["low", "mid", "high"])
RULED = [E2D, UCB, ThompsonSampling, online.InformationDirectedSampling, online.SquareCB]
RULED += [online.AdaCB, online.LinUCB, online.Exp3, online.ExO]


def capped(pulls, totals):
    return no_skipping(pulls, totals) & (pulls < 4)


def climb(pulls, totals):
    """Go up after a cohort of two with no success, and stop after any other."""
    return None if totals.any() or pulls[-1] else int(np.count_nonzero(pulls))


def first_success(pulls, totals):
    return int(totals.argmax()) if totals.any() else None


@pytest.mark.parametrize("kind", RULED)
def test_an_agent_obeys_its_rule_until_nothing_is_allowed(kind):
    agent = kind(COINS, allowed=capped, rng=0)
    assert [choice.name for choice in agent.act_many(2)] == ["low"] * 2  # None has come back.
    while not agent.stopped:
        choice = agent.act()
        assert not choice.p[~capped(agent.pulls, agent.totals)].any()
        agent.update(choice, choice.decision % 2)
    assert (agent.pulls.tolist(), agent.totals.tolist()) == ([4, 4, 4], [0, 4, 0])
    with pytest.raises(InputError, match=r"allowed at pulls \[4, 4, 4\].*2 outcomes still out"):
        agent.act()
    assert agent.recommend() == "mid"


def test_a_built_in_rule_is_saved_and_another_is_given_again(tmp_path):
    E2D(COINS, allowed=no_skipping).save(path := tmp_path / "agent.json")
    assert online.load(path).allowed is no_skipping
    E2D(COINS, allowed=capped).save(path)
    with pytest.raises(InputError, match="allowed="):
        online.load(path)
    assert online.load(path, allowed=capped).act().name == "low"


def test_totals_sum_symbols_and_the_posterior_is_of_rewards():
    models = FiniteClass.categorical(np.full((1, 2, 3), 1 / 3), [5.0, 0.0, -1.0])
    (agent := UCB(models)).fit([0, 0, 1], [2, 2, 0])
    assert (agent.totals.tolist(), agent.posterior()["mean"].tolist()) == ([4, 0], [-1, 5])


def test_a_cohort_is_drawn_once_even_across_a_save(tmp_path):
    def play(pulls, totals):
        return [0.5, 0.25, 0.25]

    agent = TallyAgent(COINS, play, cohort=3, rng=0)
    choices = agent.act_many(31)
    agent.save(tmp_path / "agent.json")
    choices += online.load(tmp_path / "agent.json", play=play).act_many(29)
    cohorts = np.reshape([choice.decision for choice in choices], (-1, 3))
    assert (cohorts == cohorts[:, :1]).all()
    assert set(cohorts[:, 0]) == {0, 1, 2}
    assert {choice.probability for choice in choices} == {0.5, 0.25}
    assert len({choice.id for choice in choices}) == 60


@pytest.mark.parametrize("answer", [3, -1, "top", 0.5, True, [1, 1], [0.5, 0.2, 0.1], [np.nan] * 3])
def test_nonsense_from_a_protocol_names_the_state(answer):
    agent = TallyAgent(COINS, lambda *_: answer, lambda *_: answer)
    agent.fit(["mid"], [1])
    for call in (agent.act, agent.recommend):
        with pytest.raises(InputError, match=r"pulls \[0, 1, 0\] and totals \[0, 1, 0\]"):
            call()


def test_a_rehearsal_matches_a_protocols_closed_form():
    agent = TallyAgent(COINS, climb, first_success, cohort=2)
    result = simulate(COINS, {"it": agent}, 20, 1000, truth=2, loss="simple", delay=0, rng=0)
    reached = np.append(1, np.cumprod((1 - MEANS[2]) ** 2))
    chances = np.append(-np.diff(reached), reached[-1])
    np.testing.assert_allclose(result.choices[0], chances, atol=0.05)
    np.testing.assert_allclose(result.pulls[0], 2 * reached[:-1], atol=0.1)
    assert result.risks[0] == pytest.approx(result.choices[0] @ [0.5, 0.3, 0, 0.5])
    assert result.regret[0, -1] == pytest.approx(result.pulls[0] @ [0.5, 0.3, 0])
    for loss, options, costs in [
        ("error", {"epsilon": 0.3}, [1, 0, 0, 1]),
        (np.arange(12).reshape(3, 4), {}, [8, 9, 10, 11, 11]),
    ]:
        result = simulate(COINS, {"it": agent}, 20, 30, truth=2, loss=loss, rng=0, **options)
        assert result.risks[0] == pytest.approx(result.choices[0] @ costs)


@pytest.mark.parametrize(("cohort", "delay"), [(1, 0), (1, 4), (3, 0), (3, 4)])
def test_outcomes_come_by_cohort_and_late(cohort, delay):
    known = []
    agent = TallyAgent(3, lambda pulls, totals: known.append(int(pulls.sum())) or 0)
    simulate(COINS, {"it": agent}, 11, 1, cohort=cohort, delay=delay)
    assert known == [max(at - delay, 0) // cohort * cohort for at in range(0, 11, cohort)]


def test_a_rehearsal_holds_every_agent_to_the_rules():
    result = simulate(COINS, {"E2D": E2D, "UCB": UCB}, 50, 3, cohort=2, allowed=capped, rng=0)
    assert (result.pulls == 4).all()
    with pytest.raises(InputError, match=r'"high" at pulls \[0, 0, 0\].*not allowed'):
        simulate(COINS, {"it": TallyAgent(COINS, lambda *_: 2)}, 5, 1, allowed=no_skipping)


@pytest.mark.parametrize("kind", [E2D, ThompsonSampling])
def test_a_compiled_run_ends_as_the_agent_would(kind):
    models = FiniteClass.bernoulli(0.5 + np.random.default_rng(0).random((6, 3)) / 30)
    run = partial(simulate, models, {"it": kind}, 200, 6, loss="simple", rng=1)
    compiled, by_hand = run(), run(allowed=lambda pulls, totals: pulls >= 0)
    np.testing.assert_array_equal(compiled.losses, by_hand.losses)
    np.testing.assert_array_equal(compiled.pulls, by_hand.pulls)


FEATURES = np.array([[1, 0], [0.7, 0.7], [0, 1.0]])
LINE = LinearClass(FEATURES)
GRID = np.random.default_rng(0).random((200, 3))
BOX = ParametricClass(lambda theta: FEATURES @ theta, [(0, 0.7)] * 2, noise="bernoulli")


def clicks(mean, rng):
    return int(rng.random() < mean)


def normal(mean, rng):
    return rng.normal(mean, 0.5)


#: An agent, a draw from what it takes the prior to be, and the noise.
BELIEVERS = {
    "finite": (partial(E2D, FiniteClass.gaussian(GRID, 0.5)), lambda rng: rng.choice(GRID), normal),
    "box": (partial(ThompsonSampling, BOX), lambda rng: FEATURES @ rng.uniform(0, 0.7, 2), clicks),
    "linear": (partial(online.LinUCB, LINE), lambda rng: FEATURES @ rng.normal(size=2), normal),
    "clicks": (partial(UCB, 3), lambda rng: rng.random(3), clicks),
    "numbers": (partial(UCB, 3), lambda rng: rng.random(3), normal),
}


def coverage(name, runs, rounds):
    """Return the share of 90% intervals that cover, and the leader's stated and true chance."""
    (make, truth_of, noise), rng, rows = BELIEVERS[name], np.random.default_rng(0), []
    for run in range(runs):
        agent, truth = make(rng=run), truth_of(rng)
        for _ in range(rounds):
            choice = agent.act()
            agent.update(choice, noise(truth[choice.decision], rng))
        frame = agent.posterior(delta=0.1)
        missed = (frame["lower"] > truth) | (truth > frame["upper"])
        best = frame["chance_best"].to_numpy()
        rows.append((1 - missed.mean(), best.max(), best.argmax() == truth.argmax()))
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("name", BELIEVERS)
def test_intervals_cover_after_adaptive_play(name):
    covered, stated, right = coverage(name, 50, 20)
    assert 0.8 < covered < 0.99
    assert stated == pytest.approx(right, abs=0.15)


def test_the_posterior_is_bayes_whatever_the_rate_and_marks_what_is_untested():
    agent = E2D(COINS, estimator=online.ExponentialWeights(COINS, rate=0.25))
    agent.fit_totals([40, 2, 0], [15, 1, 0])
    weights = MEANS[:, 0] ** 15 * (1 - MEANS[:, 0]) ** 25 * MEANS[:, 1] * (1 - MEANS[:, 1])
    frame = agent.posterior()
    np.testing.assert_allclose(frame["chance_best"], weights / weights.sum())
    np.testing.assert_allclose(frame["mean"], weights @ MEANS / weights.sum())
    assert frame["untested"].tolist() == [False, True, True]
    assert agent.recommend(available=["low", "high"]) == "high"


def test_means_from_different_contexts_are_not_compared():
    agent, signs = online.SquareCB(["up", "down"], rng=0), np.tile([[1.0], [-1.0]], (40, 1))
    agent.fit([0] * 40 + [1] * 40, signs[:, 0] * np.repeat([1, -1], 40), signs)
    before = repr(agent.state())
    assert [agent.recommend(it) for it in ([1.0], [-1.0], None)] == ["up", "down", None]
    assert agent.posterior([1.0])["chance_best"].tolist() == pytest.approx([1, 0])
    assert agent.posterior()["chance_best"].isna().all()
    assert repr(agent.state()) == before


def test_a_batch_with_a_bad_round_begins_none():
    trial = TallyAgent(COINS, climb, cohort=2)
    trial.update(trial.act(), 1)
    for agent, contexts in [
        (trial, 2),
        (E2D(LINE), [FEATURES, np.eye(3)]),
        (online.LinUCB(2), [[1.0], [1.0, 2.0]]),
    ]:
        before = repr(agent.state())
        with pytest.raises(InputError):
            agent.act_many(contexts)
        assert repr(agent.state()) == before


def test_a_trial_counts_toxicities_and_a_graph_its_own_node():
    doses = FiniteClass(MEANS, noise="bernoulli", rewards=-abs(MEANS - 0.4))
    (agent := E2D(doses, allowed=no_skipping)).fit_totals([90, 0, 0], [27, 0, 0])
    assert (agent.totals.tolist(), agent.recommend()) == ([27, 0, 0], "2")
    assert agent.act().p[2] == 0
    (agent := E2D(LinearClass.from_graph(np.ones((2, 2))))).fit([0, 1], [[0.1, 0.5], {0: 0.2}])
    assert (agent.pulls.tolist(), agent.totals.tolist()) == ([1, 1], [0.1, 0])


@pytest.mark.parametrize("name", ["e2d", "e2d-linear", "thompson-arms", "ucb"])
def test_an_agent_from_an_old_file_answers_from_what_it_had_learned(name):
    agent = online.load(FOLDER.with_name("version2") / f"{name}.json")
    assert agent.recommend() == agent.decision_names[0]
    assert agent.posterior()["chance_best"].iloc[0] > 0.8
