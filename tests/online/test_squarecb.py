import itertools
import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from decopt import FiniteClass, InputError
from decopt.online import (
    AdaCB,
    ExponentialWeights,
    GradientDescent,
    LeastSquares,
    SquareCB,
    simulate,
)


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
@pytest.mark.parametrize(("kind", "delta"), [(SquareCB, None), (SquareCB, 0.1), (AdaCB, 0.1)])
def test_each_step_holds_for_every_model_still_in_the_class(rule, kind, delta):
    means, models = contextual(0)
    agent, rng = kind(models, rule=rule, delta=delta, rng=0), np.random.default_rng(0)
    for context in rng.integers(3, size=120):
        choice = agent.act(context)
        rewards = means[:, context] if delta is None else means[choice.kept, context]
        gaps = rewards.max(axis=1, keepdims=True) - rewards
        payoff = gaps - choice.gamma * (rewards - choice.reference) ** 2
        assert (payoff @ choice.p).max() <= choice.dec + 1e-12
        agent.update(choice, int(rng.random() < means[3, context, choice.decision]))
    assert np.count_nonzero(choice.p) == (3 if delta is None else 1)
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


@pytest.mark.parametrize("rule", ["exact", "squarecb"])
def test_a_step_holds_with_a_floor_and_unavailable_actions(rule):
    rng = np.random.default_rng(2)
    means = rng.random((8, 5))
    agent = AdaCB(FiniteClass.bernoulli(means), rule=rule, floor=0.05, rng=0)
    for _ in range(150):
        available = rng.permutation(5) < 3
        choice = agent.act(available=available)
        rewards = means[choice.kept]
        gaps = rewards[:, available].max(axis=1, keepdims=True) - rewards
        payoff = gaps - choice.gamma * (rewards - choice.reference) ** 2
        assert (payoff @ choice.p).max() <= choice.dec + 1e-12
        assert choice.p[available].sum() == pytest.approx(1)
        agent.update(choice, rng.random() < means[0, choice.decision])
    assert sorted(choice.p) == pytest.approx([0, 0, 0.05, 0.05, 0.9])


def test_a_floor_gives_the_least_worst_case_that_respects_it():
    means, p = np.array([0.9, 0.7, 0.1, 0.0]), cp.Variable(4)
    worst = cp.max(means - means @ p + (cp.inv_pos(p) - 1) / 40)
    least = cp.Problem(cp.Minimize(worst), [cp.sum(p) == 1, p >= 0.06]).solve("CLARABEL")
    choice = SquareCB(4, gamma=10, estimator=Fixed(means), floor=0.06).act()
    assert choice.dec == pytest.approx(least, abs=1e-6)


def test_adacb_adds_its_own_delta_to_the_certificates_in_decimals():
    assert AdaCB(FiniteClass.bernoulli(np.eye(2)), delta=0.05).certificate().delta == 0.1


def test_adacb_eliminates_by_context_and_sets_gamma_from_what_is_left():
    rng, agent, fresh = np.random.default_rng(3), AdaCB(3, rng=0), AdaCB(3)
    log = []
    for context in rng.uniform(-1, 1, (400, 1)):
        choice = agent.act(context)
        log.append(
            (
                choice.decision,
                [1, -1, 0][choice.decision] * context[0]
                - (choice.decision > 1)
                + 0.1 * rng.normal(),
                context,
            )
        )
        agent.update(choice, log[-1][1])
    fresh.fit(*zip(*log, strict=True))
    assert agent.act([0.8]).p.tolist() == [1, 0, 0]
    assert agent.act([-0.8]).p.tolist() == [0, 1, 0]
    assert np.flatnonzero(agent.act([0.0]).p).tolist() == [0, 1]
    assert agent.act([0.0]).gamma < fresh.act([0.0]).gamma / 3
    with pytest.raises(InputError, match="no confidence set"):
        AdaCB(3, estimator=GradientDescent(3))


@pytest.mark.parametrize("kind", [SquareCB, AdaCB])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_batch_is_its_rounds_with_late_outcomes(kind, form):
    rng, batched, single = np.random.default_rng(4), *(kind(3, gamma=9.0, rng=0) for _ in "ab")
    for contexts in rng.normal(size=(3, 12, 2)):
        choices, twins = batched.act_many(form(contexts)), list(map(single.act, contexts))
        for choice, twin in zip(choices, twins, strict=True):
            assert (choice.round, choice.decision) == (twin.round, twin.decision)
            assert [choice.dec, *choice.p] == pytest.approx([twin.dec, *twin.p])
            single.update(twin, twin.context[0] * twin.decision)
        with pytest.raises(InputError, match="row 11"):
            batched.update_many(choices, [0.0] * 11 + [np.nan])
        batched.update_many(choices, contexts[:, 0] * [twin.decision for twin in twins])
    with pytest.raises(InputError, match="nan"):
        batched.act_many(form([[0.0, 1.0], [np.nan, 0.0]]))
    assert (batched.played, batched.updates) == (36, 36)


def test_a_bare_regressor_is_wrapped_and_learns_what_no_line_can():
    rng, agent = np.random.default_rng(5), SquareCB(2, estimator=DecisionTreeRegressor(), rng=0)
    right = []
    for x in rng.uniform(-1, 1, 300):
        choice = agent.act([x])
        right.append(choice.decision == (abs(x) > 0.5))
        agent.update(choice, right[-1])
    assert np.mean(right[-100:]) > 0.85


@pytest.mark.parametrize("kind", [SquareCB, AdaCB])
def test_a_count_of_actions_takes_its_members_from_the_estimator(kind):
    models = FiniteClass.bernoulli([[0.7, 0.2], [0.3, 0.6], [0.5, 0.4]])
    counted = kind(2, estimator=ExponentialWeights(models), gamma=9.0, rng=0)
    classed = kind(models, estimator=ExponentialWeights(models), gamma=9.0, rng=0)
    for agent in (counted, classed):
        agent.fit([0, 1, 0], [1, 0, 1])
    assert counted.act().p.tolist() == classed.act().p.tolist()
