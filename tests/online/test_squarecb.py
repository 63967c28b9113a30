import itertools
import math

import numpy as np
import pytest

from decopt import FiniteClass, InputError
from decopt.online import GradientDescent, LeastSquares, SquareCB, simulate


class Fixed:
    def __init__(self, means):
        self.means = means

    def predict(self, context=None):
        return self.means

    def update(self, decision, outcome, context=None):
        self.last = context


def contextual(seed):
    means = np.random.default_rng(seed).random((10, 3, 3))
    policies = list(itertools.product(range(3), repeat=3))
    return means, FiniteClass.contextual(means, [1 / 3] * 3, policies, noise="bernoulli")


def test_its_squarecb_rule_gives_what_vowpal_wabbit_does():
    estimator = Fixed([-0.289983, -0.435238, -0.460615])
    choice = SquareCB(3, gamma=20, rule="squarecb", estimator=estimator).act()
    assert choice.p == pytest.approx([0.674713, 0.169345, 0.155942], abs=1e-6)


def test_the_exact_rule_attains_the_bandit_dec_and_the_others_do_not():
    options = {"gamma": 10, "estimator": Fixed([0.9, 0.5, 0.1, 0.1])}
    assert 3 / 40 <= SquareCB(4, **options).act().dec <= 3 / 40 * (1 + 1e-9)
    assert SquareCB(4, rule="tutorial", **options).act().dec > 3 / 40 * 1.5
    assert SquareCB(4, gamma=0).act().dec == math.inf


@pytest.mark.parametrize("rule", ["exact", "tutorial", "squarecb"])
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_each_step_holds_for_every_model_still_in_the_class(rule, confidence):
    means, models = contextual(0)
    agent, rng = SquareCB(models, rule=rule, confidence=confidence, rng=0), np.random.default_rng(0)
    for context in rng.integers(3, size=120):
        choice = agent.act(context)
        rewards = means[:, context] if confidence is None else means[choice.active, context]
        gaps = rewards.max(axis=1, keepdims=True) - rewards
        payoff = gaps - choice.gamma * (rewards - choice.reference) ** 2
        assert (payoff @ choice.p).max() <= choice.dec + 1e-12
        agent.update(choice, int(rng.random() < means[3, context, choice.decision]))
    assert np.count_nonzero(choice.p) == (3 if confidence is None else 1)
    assert choice.p.argmax() == means[3, context].argmax()
    assert agent.certificate().bound < math.inf


@pytest.mark.parametrize("kind", [LeastSquares, GradientDescent])
def test_it_learns_a_linear_contextual_bandit(kind):
    rng = np.random.default_rng(0)
    truth, regrets = rng.normal(size=(3, 4)), []
    agent = SquareCB(3, rounds=400, estimator=kind(3), rng=0)
    for context in rng.normal(size=(400, 4)):
        choice, means = agent.act(context), truth @ context
        agent.update(choice, means[choice.decision] + 0.3 * rng.normal())
        regrets.append([means.max() - means[choice.decision], means.max() - means.mean()])
    ours, uniform = np.sum(regrets[200:], axis=0)
    assert ours < 0.1 * uniform


def test_a_choice_keeps_its_context_when_the_caller_reuses_the_buffer():
    agent, buffer = SquareCB(2, estimator=Fixed([0, 0])), {"words": ["red"]}
    choice = agent.act(buffer)
    buffer["words"].append("blue")
    agent.update(choice, 1.0)
    assert agent.estimator.last == {"words": ["red"]}


def test_simulate_shows_it_the_context():
    models = contextual(1)[1]
    agents = {"weights": SquareCB, "regression": SquareCB(models, estimator=LeastSquares(models))}
    uniform = 300 * models.gaps[0].mean()
    assert (simulate(models, agents, 300, 2, truth=0, rng=0).regret[:, -1] < uniform / 2).all()


def test_bad_contexts_and_predictions_are_named():
    agent = SquareCB(contextual(0)[1])
    for context in (None, 3, [0.5]):
        with pytest.raises(InputError, match="context is"):
            agent.act(context)
    with pytest.raises(InputError, match=r"prediction\[1\].*nan"):
        SquareCB(2, estimator=Fixed([0, np.nan])).act()
    with pytest.raises(InputError, match="this class has none"):
        SquareCB(FiniteClass([[0, 1]])).act([1.0])
