import itertools
import json
import math

import numpy as np
import pytest

from decopt import DecoptWarning, FiniteClass, InputError, exploration_by_optimization, families
from decopt.online import Choice, ExO, Exp3, Exp4, load, simulate

VECTORS = np.array(list(itertools.product((0, 1), repeat=3)))
BANDIT = FiniteClass.bernoulli(VECTORS, decision_names=[*"abc"])
POLICIES = list(itertools.product(range(2), repeat=2))
TABLES = np.reshape(list(itertools.product((0, 1), repeat=4)), (16, 2, 2))
CONTEXTUAL = FiniteClass.contextual(TABLES, [0.3, 0.7], POLICIES, noise="bernoulli")


def trace(agent, rounds):
    seen = []
    for _ in range(rounds):
        seen.append((choice := agent.act()).to_dict())
        record = Choice.from_dict(json.loads(json.dumps(seen[-1])))
        agent.update(record, (choice.round + choice.decision) % 3 // 2)
    return seen


@pytest.mark.parametrize("options", [{}, {"rounds": 200}, {"eta": 0.1}])
def test_the_proof_holds_against_an_adversary_who_watches(options):
    """Each round pays only where p is least. The steps and the weights account for all regret."""
    agent, regrets = ExO(BANDIT, rng=0, **options), np.zeros(3)
    for _ in range(200):
        choice = agent.act()
        rewards = (choice.p == choice.p.min()).astype(int)
        regrets += rewards - choice.p @ rewards
        agent.update(choice, rewards[choice.decision])
    certificate = agent.certificate()
    assert regrets.max() <= certificate.bound < 130
    assert certificate.step_sum < 2 * math.sqrt(2 * 200 * math.log(3))
    assert "best fixed decision" in repr(certificate)


@pytest.mark.parametrize(
    ("models", "outcome", "position"),
    [(BANDIT, 1, 1), (CONTEXTUAL, (1, 0), 2), (families.bandit_game(), 0, 0)],
)
def test_an_update_is_the_steps_own(models, outcome, position):
    agent, step = ExO(models, eta=0.2, rng=0), exploration_by_optimization(models, 0.2)
    choice = agent.act()
    agent.update(choice, outcome)
    factors = np.exp(step.estimates[choice.decision, position] / step.p[choice.decision])
    assert choice.dec_lower <= step.lower <= step.upper <= choice.dec
    assert agent.weights == pytest.approx(step.weights * factors, rel=0.01)
    assert np.ptp(factors) > 0.1


def test_the_rate_does_not_depend_on_the_number_of_models_or_the_unit():
    means = np.vstack([VECTORS, np.random.default_rng(0).random((200, 3))])
    crowded = FiniteClass(means, noise="bernoulli", rewards=50 * means)
    first, second = (ExO(models, rounds=1000).act().gamma for models in (BANDIT, crowded))
    assert second == pytest.approx(50 * first, rel=0.03)
    assert 1 / first == pytest.approx(math.sqrt(8 * math.log(3) / (2 * 1000)), rel=0.1)


def test_a_hard_game_gets_its_own_rate_and_is_learned():
    game = families.label_efficient()
    short, long = (ExO(game, rounds=rounds).act().gamma for rounds in (10**4, 10**7))
    assert math.log(long / short, 1000) == pytest.approx(2 / 3, abs=0.02)
    assert simulate(game, {"ExO": ExO}, 300, 1, truth=game.at([0.9, 0.1]), rng=0).totals < 60


@pytest.mark.parametrize("kind", [ExO, Exp3])
def test_a_file_resumes_exactly(kind, tmp_path):
    agent = kind(BANDIT, rng=0)
    trace(agent, 10)
    agent.save(tmp_path / "agent.json")
    assert trace(load(tmp_path / "agent.json", models=BANDIT), 10) == trace(agent, 10)


@pytest.mark.parametrize("kind", [ExO, Exp3])
def test_bad_input_changes_nothing(kind):
    agent, twin = kind(BANDIT, rng=0), kind(BANDIT, rng=0)
    choice, _ = agent.act(), twin.act()
    for outcome in (2, 0.5, "x", None):
        with pytest.raises(InputError):
            agent.update(choice, outcome)
    with pytest.raises(InputError, match="own choices"):
        agent.fit(["a"], [1])
    assert trace(agent, 3) == trace(twin, 3)


def test_an_impossible_outcome_refutes_the_class():
    agent = ExO(FiniteClass.bernoulli([[0, 0]]), rng=0)
    with pytest.warns(DecoptWarning, match="rules out the outcome 1"):
        agent.update(agent.act(), 1)
    assert (agent.certificate().refuted, agent.handed_over) == (True, False)


def test_an_unavailable_decision_keeps_its_weight():
    agent = ExO(BANDIT, eta=0.3, rng=0)
    choice = agent.act(available=["a", "c"])
    agent.update(choice, 1)
    assert choice.p[1] == 0
    assert agent.weights[1] == pytest.approx(1 / 3)
    assert agent.weights.argmax() == choice.decision
    assert agent.certificate().bound < math.inf
    assert Exp3(BANDIT).act(available=["b"]).p.tolist() == [0, 1, 0]


def test_late_outcomes_and_new_decisions_withhold_the_bound():
    agent = ExO(BANDIT, rng=0)
    for choice in [agent.act(), agent.act()]:
        agent.update(choice, 1)
    assert agent.certificate().bound == math.inf
    agent = ExO(FiniteClass.bernoulli(VECTORS[:, :2], decision_names=[*"ab"]), rng=0)
    late = agent.act()
    agent.add_decisions(BANDIT)
    agent.update(late, 1)
    assert len(agent.act().p) == 3
    assert "no bound" in repr(agent.certificate())


def test_exp3_follows_its_formula():
    agent = Exp3(3, rounds=50, reward_range=(10, 20), rng=0)
    agent.update(choice := agent.act(), 12.5)
    weights = np.exp(-math.sqrt(2 * math.log(3) / 150) * 0.75 * 3 * np.eye(3)[choice.decision])
    assert agent.act().p == pytest.approx(weights / weights.sum())


def test_exp4_charges_every_policy_that_agrees():
    agent = Exp4(CONTEXTUAL, eta=0.5, rng=0)
    agent.update(choice := agent.act(), (1, 0))
    agree = np.array(POLICIES)[:, 1] == POLICIES[choice.decision][1]
    assert agent.act().p == pytest.approx(np.exp(-1.0 * agree) / (2 + 2 / math.e))
    with pytest.raises(InputError, match="no policies"):
        Exp4(BANDIT)
