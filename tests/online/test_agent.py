"""What every agent promises: checkpoints, safe failures and flat memory."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor

from decopt import FiniteClass, InputError
from decopt.online import (
    E2D,
    UCB,
    GradientDescent,
    InformationDirectedSampling,
    LinUCB,
    SklearnRegressor,
    SquareCB,
    ThompsonSampling,
)

MODELS = FiniteClass.bernoulli(np.random.default_rng(0).random((12, 4)))
AGENTS = {
    "E2D": lambda: E2D(MODELS, rng=0),
    "confident E2D": lambda: E2D(MODELS, rounds=30, delta=0.4, rng=0),
    "SquareCB": lambda: SquareCB(MODELS, rng=0),
    "gradient": lambda: SquareCB(4, estimator=GradientDescent(4), rng=0),
    "sklearn": lambda: SquareCB(
        4, estimator=SklearnRegressor(4, SGDRegressor(random_state=0)), rng=0
    ),
    "UCB": lambda: UCB(MODELS, rng=0),
    "LinUCB": lambda: LinUCB(4, rng=0),
    "Thompson": lambda: ThompsonSampling(MODELS, rng=0),
    "Gaussian Thompson": lambda: ThompsonSampling(4, rng=0),
    "IDS": lambda: InformationDirectedSampling(MODELS, gain="mutual", rng=0),
}
every_agent = pytest.mark.parametrize("make", AGENTS.values(), ids=AGENTS)


def trace(agent, rounds):
    seen = []
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, (choice.round * 7 + choice.decision) % 3 // 2)
        seen.append((choice.round, choice.decision, choice.p.tolist(), choice.dec))
    return seen


@every_agent
def test_a_checkpoint_resumes_exactly(make):
    agent = make()
    start = trace(agent, 5)
    assert start + trace(pickle.loads(pickle.dumps(agent)), 15) == trace(make(), 20)


@every_agent
@pytest.mark.parametrize("outcome", [np.nan, "win", None, [1, 0]])
def test_an_invalid_outcome_changes_nothing(make, outcome):
    agent = make()
    choice = agent.act()
    before = pickle.dumps(agent)
    with pytest.raises(InputError, match="outcome is"):
        agent.update(choice, outcome)
    assert pickle.dumps(agent) == before


@every_agent
def test_a_batch_may_come_back_in_any_order(make):
    agent = make()
    choices = [agent.act() for _ in range(6)]
    assert "6 outcomes" in repr(agent)
    for choice in reversed(choices):
        assert choice.p.sum() == pytest.approx(1)
        assert choice.probability == choice.p[choice.decision]
        agent.update(choice, 1)
    assert (agent.played, agent.updates, agent.act().round) == (6, 6, 7)


def test_only_a_choice_among_the_same_decisions_is_taken():
    with pytest.raises(InputError, match="give the Choice"):
        UCB(2).update(0, 1.0)
    with pytest.raises(InputError, match="other decisions"):
        UCB(2).update(UCB(3).act(), 1.0)


@pytest.mark.parametrize("models", [np.eye(2), "ab", 0, [], ["a", "a"], 10**12])
def test_decisions_must_be_a_class_a_count_or_names(models):
    with pytest.raises(InputError, match="models"):
        UCB(models)


@pytest.mark.filterwarnings("ignore:The outcomes fit no model")
def test_memory_is_flat():
    agent = E2D(FiniteClass.bernoulli(0.4 + 0.2 * np.eye(3)), rng=0)
    trace(agent, 100)
    tracemalloc.start()
    try:
        held = []
        for _ in range(2):
            trace(agent, 1000)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] - held[0] < 4000  # Keeping one pointer a round would take 8,000 bytes.
