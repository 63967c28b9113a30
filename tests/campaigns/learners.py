"""Seeded checks of the PAC learner's bound, and of the bets behind it."""

import itertools

import numpy as np

from decopt import pac
from decopt.pac.learning.bets import Wealth, pairs_of
from decopt.pac.learning.samples import SampleBatch
from decopt.pac.learning.tally import RewardScale, SampleTally


def some_problem(rng, kinds=("table", "linear", "transductive", "oracle")):
    """Rare contexts, rare rewards, and ties. Return the problem and its policies' table."""
    kind, contexts, actions = rng.choice(kinds), rng.integers(1, 4), rng.integers(3, 5)
    features = rng.dirichlet([0.5, 0.5], (contexts, actions))
    linear = kind in ("linear", "transductive")
    rewards = features @ rng.random(2) if linear else rng.random((contexts, actions)).round(1)
    table = rng.integers(actions, size=(6, contexts))
    table[:2, 0] = 0, 1
    problem = pac.ContextualBandit(
        rng.dirichlet(np.full(contexts, 0.7)),
        rewards * rng.choice([1, 1, 0.1]),
        pac.TableOracle(table) if kind == "oracle" else table,
        features=features if linear else None,
        playable=range(actions - (kind == "transductive")),
    )
    return problem, table


def check_regret_bound(seed):
    """Batches come late, sorted, or from another logger. No bound may be below the regret."""
    rng = np.random.default_rng(seed)
    problem, table = some_problem(rng)
    sigma, best = rng.choice([None, 0.5]), max(map(problem.value, table))
    learner, late = pac.PACLearner(problem, 0.04, 1e-4, sigma=sigma), []
    while not learner.done and learner.samples < 30_000:
        plan, way = learner.ask(), rng.choice(["now", "now", "late", "logged"])
        size = int(plan.size * rng.uniform(0.1, 1.5))
        contexts = rng.choice(problem.shape[0], size, p=problem.context_probabilities)
        actions, chances = plan.assign(contexts, rng=rng), None
        if way == "logged":
            p = problem.uniform[0] * (1 + np.arange(problem.shape[1]))
            actions = rng.choice(len(p), size, p=p / p.sum())
            chances = p[actions] / p.sum()
        means = problem.rewards[contexts, actions]
        rewards = rng.normal(means, sigma) if sigma else rng.binomial(1, means)
        rows = np.lexsort([rewards, actions])
        late.append((plan, contexts[rows], actions[rows], rewards[rows]))
        if chances is not None:
            learner.tell(*late.pop(), propensities=chances[rows])
        elif way == "now":
            learner.tell(*late.pop(rng.integers(len(late))))
        assert best - problem.value(learner.policy) <= learner.regret_bound + 1e-12


def check_fair_bets(seed):
    """Against the true gap, the mean over all outcomes of one sample's wealth is at most 1."""
    rng = np.random.default_rng(seed)
    problem, table = some_problem(rng, ("table", "linear", "transductive"))
    table = np.array([table[0], *(row for row in table if (row != table[0]).any())])
    sigma = rng.choice([None, 0.5])
    true = (rng.dirichlet(np.ones(problem.shape[1]), problem.shape[0]) + 0.01) * problem.playable
    true /= true.sum(axis=1, keepdims=True)
    p = true * rng.choice([1, 0.5], true.shape) if seed % 2 else true
    # A few samples that have nothing to do with the truth, for a model that is wrong.
    cells = rng.choice(np.flatnonzero(p), 9)
    tally = SampleTally.empty(problem, RewardScale(0.0, 1.0, sigma)).opened(p)
    tally = tally.added(SampleBatch(cells, rng.random(9).round(), np.ones(9))).opened(p)
    pairs = pairs_of(problem, table[0], table[1:])
    gaps = problem.value(table[0]) - np.array([*map(problem.value, table[1:])])
    start, mean = Wealth.start(pairs, tally, 0.0), 0.0
    nodes, masses = np.polynomial.hermite_e.hermegauss(20)
    for context, action in itertools.product(*map(range, problem.shape)):
        if not (chance := problem.context_probabilities[context] * true[context, action]):
            continue
        centre, cell = problem.rewards[context, action], context * problem.shape[1] + action
        outcomes = [(0.0, 1 - centre), (1.0, centre)]
        if sigma:
            outcomes = zip(centre + sigma * nodes, masses / masses.sum(), strict=True)
        for reward, mass in outcomes:
            share = p[context, action] / true[context, action]
            after = tally.added(
                SampleBatch(np.array([cell]), np.array([reward]), np.array([share]))
            )
            wealth = start.after(pairs, after, after.stages[-1])
            missed = (wealth.shortfall * pairs.at(problem.rewards)).sum(axis=1) / wealth.information
            logs = wealth.gains - start.gains - wealth.stakes * (gaps - missed)[:, None]
            mean += chance * mass * np.exp(logs)
    # Quadrature can only fall short of a Gaussian's mean, which is 1 exactly.
    assert mean.max() <= 1 + 1e-9
    assert mean[:, -1].min() >= 1 - 1e-6
