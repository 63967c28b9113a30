"""The staged and the Bayes bound, against exact minimax regrets and known rates."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from decopt import FiniteClass, InputError, families, load, regret_lower_bound, save, verify
from decopt.core.deadline import Deadline
from decopt.risk.finer import finer
from decopt.risk.methods import METHODS
from decopt.risk.minimax import ask
from tests.oracles.minimax_regret import minimax_regret

TRIAL = np.array([[0.48, 0.42, 0.33], [0.38, 0.52, 0.43], [0.33, 0.41, 0.54], [0.48, 0.52, 0.54]])


def staged(models, rounds):
    return regret_lower_bound(models, rounds, method="staged").value


@pytest.mark.parametrize("seed", range(6))
def test_neither_bound_exceeds_the_exact_regret_and_the_lattice_nears_it(seed):
    rng = np.random.default_rng(seed)
    means = rng.choice([0, 0.2, 0.5, 0.7, 1], (3, 2)) if seed % 2 else rng.random((3, 2))
    means[0], means[1] = np.sort(means[0]), np.sort(means[1])[::-1]
    means[:2] += 0.1 - 0.2 * np.eye(2)
    models = FiniteClass.bernoulli(means.clip(0, 1))
    exact = minimax_regret(models.distributions.outcome_probabilities(), models.gaps, 6)
    assert 0.5 * exact <= staged(models, 6) <= exact + 1e-9
    assert 0.98 * exact <= regret_lower_bound(models, 6, method="bayes").value <= exact + 1e-9


def proved(method, models, rounds, prior=None, **options):
    """Run one method with no clock."""
    question = ask(models, rounds, prior, **options)
    question.deadline = Deadline()
    assert not METHODS[method].declines(question)
    return max(METHODS[method].run(question, Deadline()), key=lambda end: end.value).witness


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("loss", ["regret", "simple", "error", 2, 4])
def test_each_loss_and_prior_stays_below_the_exact_risk(loss, given, monkeypatch):
    monkeypatch.setattr("decopt.risk.bayes.DEFAULT_WORK", 2e8)
    models = FiniteClass.bernoulli([[0.6, 0.3, 0.5], [0.3, 0.7, 0.1], [0.4, 0.5, 0.6]])
    losses = models.gaps
    if loss == "error":
        losses = 1.0 * (losses > 0)
    elif not isinstance(loss, str):
        loss = losses = np.array([[0, 1, 0.4, 2], [1, 0, 0.4, 2], [0.1, 2, 0.4, 0]])[:, :loss]
    prior, final = np.array([0.5, 0.3, 0.2]) if given else None, str(loss) != "regret"
    chances = models.distributions.outcome_probabilities()
    exact = minimax_regret(chances, losses, 3, final=final, prior=prior)
    for method, share in ("staged", 0.35), ("bayes", 0.97):
        bound = proved(method, models, 3, prior, loss=loss)
        assert share * exact <= bound.value <= exact + 1e-9
        assert verify(bound)
        assert not verify(replace(bound, value=1.01 * bound.value, lower=1.01 * bound.value))


def test_a_prior_on_many_models_counts_them_all():
    models, prior = FiniteClass.bernoulli(0.5 + 0.1 * np.eye(8)), np.ones(8) / 8
    bound = proved("staged", models, 100, prior)
    assert 0.95 * staged(models, 100) < bound.value < 0.1 * 100 * 7 / 8
    assert verify(bound)
    few = proved("bayes", models, 2, prior)
    assert few.value < 0.5 * 0.1 * 2 * 3 / 4
    assert verify(few)


def test_the_first_cohort_is_blind():
    models = FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]])
    bound = proved("staged", models, 25, cohort=10)
    assert 0.98 * 4 < bound.value < 4.02
    assert verify(bound)


@pytest.mark.parametrize("method", ["staged", "bayes"])
def test_a_claim_for_another_experiment_is_rejected(method, tmp_path, monkeypatch):
    monkeypatch.setattr("decopt.risk.bayes.DEFAULT_WORK", 1e7)
    models = FiniteClass.gaussian([[0.3, 0], [0, 0.3]])
    save(proved(method, models, 10, np.array([0.5, 0.5]), loss="error"), tmp_path / "bound.json")
    claim = json.loads((tmp_path / "bound.json").read_text())
    assert verify(load(tmp_path / "bound.json"))
    terms = [claim["terms"] | it for it in ({"epsilon": 0.5}, {"allowed": "no_skipping"})]
    for change in {"rounds": 11}, {"prior": [0.1, 0.9]}, *({"terms": it} for it in terms):
        (tmp_path / "bound.json").write_text(json.dumps(claim | change))
        assert not verify(load(tmp_path / "bound.json"))


@pytest.mark.parametrize(
    ("noise", "means"),
    [
        ("gaussian", [0.4, 0, 0.1]),
        ("gaussian", [0, 1e-9, 40]),
        ("poisson", [3, 5, 3]),
        ("poisson", [0, 0.5, 1]),
        ("poisson", [420, 400, 410]),
        ("exponential", [2, 1, 1.5]),
    ],
)
def test_the_finer_experiment_tells_a_little_more_than_the_outcome(noise, means, monkeypatch):
    monkeypatch.setattr("decopt.risk.bayes.DEFAULT_WORK", 2e7)
    means = np.array(means, dtype=float)[:, None]
    models, prior = FiniteClass(means, noise=noise), np.array([0.3, 0.4, 0.3])
    if noise == "poisson":
        masses = stats.poisson.pmf(np.arange(600), means)
    else:
        law = stats.norm(means) if noise == "gaussian" else stats.expon(scale=means)
        masses = np.diff(law.cdf(np.linspace(-10, 60, 70_001)))
    chances = finer(models, [0, 1, 2], 32)[0][:, 0]
    assert chances.sum(axis=1) == pytest.approx(1, abs=1e-12)
    exact, near = (1 - (prior[:, None] * it).max(axis=0).sum() for it in (masses, chances))
    assert (0.99 * exact if np.ptp(means) < 30 and means[0] else 0) <= near <= exact + 1e-9
    bound = proved("bayes", models, 1, prior, loss=1 - np.eye(3))
    assert bound.value <= exact + 1e-9
    assert verify(bound)


def test_two_gaussian_models_have_their_known_risks(monkeypatch):
    monkeypatch.setattr("decopt.risk.bayes.DEFAULT_WORK", 1e8)
    # Both arms tell the same, so the best design follows the likelier model.
    models, wrong = (
        FiniteClass.gaussian(0.3 * np.eye(2)),
        stats.norm.sf(0.15 * np.arange(101) ** 0.5),
    )
    assert 0.97 < proved("bayes", models, 100).value / (0.3 * wrong[:-1].sum()) <= 1
    assert 0.95 < proved("bayes", models, 100, loss="error").value / wrong[-1] <= 1


def test_sigma_gives_noise_to_a_table_of_means():
    bound = regret_lower_bound(FiniteClass(TRIAL), 50, sigma=2, method="staged")
    assert bound.value == staged(FiniteClass.gaussian(TRIAL, 2), 50)


def test_with_no_time_a_bound_is_still_valid():
    bound = regret_lower_bound(families.apple_tasting(), 1000, time_limit=1e-6)
    assert verify(bound)
    with pytest.raises(InputError, match="time_limit"):
        regret_lower_bound(families.apple_tasting(), 1000, time_limit=0)


def test_a_useless_arm_changes_nothing():
    needles = 0.5 + 0.03 * np.eye(8)
    plain = staged(FiniteClass.bernoulli(needles), 2000)
    assert plain > 33
    assert staged(FiniteClass.bernoulli(np.c_[needles, np.zeros(8)]), 2000) > 0.99 * plain


def test_noiseless_needles_cost_half_the_arms():
    assert 0.9 * 5.5 < staged(FiniteClass.bernoulli(np.eye(12)), 1000) <= 5.5


def test_the_hypercube_has_assouads_rate():
    arms = np.array(list(product([-1.0, 1.0], repeat=3)))
    assert staged(FiniteClass.gaussian(arms @ arms.T * 0.7 / 100), 10_000) > 0.33 * 3 * 100


@pytest.mark.parametrize("rounds", [10**4, 10**6])
def test_an_uninformative_price_costs_the_root_of_the_rounds(rounds):
    prices, slopes = np.linspace(0.5, 1.5, 41), np.array([[0.5], [0.5 + 1.5 * rounds**-0.25]])
    demand = 0.5 + slopes - slopes * prices
    models = FiniteClass(demand, noise="bernoulli", rewards=demand * prices)
    assert staged(models, rounds) > 0.1 * rounds**0.5


@pytest.mark.parametrize("rounds", [10**3, 10**5])
def test_the_tree_costs_the_root_of_its_triples_and_rounds(rounds):
    lift = 0.3 * (8 / rounds) ** 0.5
    models = families.tree(1, 2, 2, gamma=7 / (2 * lift)).models
    assert models.finite().means.max(axis=0).min() == 0  # Some policy never pulls.
    assert staged(models, rounds) > 0.2 * (8 * rounds) ** 0.5


def test_more_rounds_never_prove_less():
    bounds = [staged(FiniteClass.bernoulli(TRIAL), 10**power) for power in (0, 1, 3, 5, 8, 12)]
    assert bounds == sorted(bounds)


@pytest.mark.parametrize("method", ["staged", "bayes"])
def test_three_models_may_conflict_where_no_two_do(method):
    models = FiniteClass(np.full((3, 3), 0.5), noise="bernoulli", rewards=1 - np.eye(3))
    assert 0.99 * 10 <= regret_lower_bound(models, 30, method=method).value <= 10


@pytest.mark.parametrize("method", ["staged", "bayes"])
def test_a_decision_that_is_best_for_all_leaves_no_regret(method):
    for means in [[0.6, 0.5], [0.9, 0.1]], [[0.5]]:
        result = regret_lower_bound(FiniteClass.bernoulli(means), 100, method=method)
        assert result.value == 0
        assert "best for every model" in repr(result)


def test_a_statement_names_the_algorithms_that_it_covers():
    means = [[[0.6, 0.4], [0.4, 0.6]], [[0.4, 0.6], [0.6, 0.4]]]
    models = FiniteClass.contextual(means, [0.7, 0.3], [[0, 0], [1, 1]], noise="bernoulli")
    result = regret_lower_bound(models, 50, method="staged")
    assert "one of the 2 listed policies before it sees the context" in result.statement()
    assert "before it sees the context" in repr(result)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (
            FiniteClass.gaussian(TRIAL, 1 + TRIAL),
            {"method": "bayes"},
            "needs a list of the outcomes",
        ),
        (FiniteClass.bernoulli(np.eye(2, 1001)), {"method": "bayes"}, "limit of 2,000"),
        (FiniteClass.bernoulli(np.eye(2, 20_001)), {"method": "staged"}, "limit of 20,000"),
        (FiniteClass.bernoulli(TRIAL), {"method": "staged", "reference": 0}, "leave reference"),
        (FiniteClass.bernoulli(TRIAL), {"method": "bayes", "tolerance": 1}, "leave it out"),
        (FiniteClass(TRIAL), {"method": "staged"}, "means alone"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(InputError, match=message):
        regret_lower_bound(models, 10, **options)
