from dataclasses import replace

import numpy as np
import pytest

from decopt import (
    FiniteClass,
    MDPClass,
    Randomized,
    TabularMDP,
    dec,
    load,
    minimax_risk,
    regret_lower_bound,
    regret_upper_bound,
    save,
    verify,
)
from tests.oracles.histories import least_risk
from tests.oracles.minimax_regret import minimax_regret


def bandit(means):
    """One state and one step, so that a policy is an arm."""
    return TabularMDP(np.ones((1, len(means), 1)), [means], [1.0], horizon=1)


def random_class(seed):
    rng = np.random.default_rng(seed)
    return MDPClass(
        TabularMDP(rng.dirichlet([9, 9], (2, 2)), rng.uniform(0.3, 0.7, (2, 2)), [1, 0], horizon=2)
        for _ in range(3)
    )


def episode_chances(mdp, policy):
    """List the chance of each (first reward, second state, second reward), from state 0."""
    first = policy[0, 0]
    paid = mdp.rewards[0, 0, first]
    later = mdp.rewards[1, [0, 1], policy[1]]
    moved = mdp.transitions[0, 0, first]
    return np.einsum("i,s,js->isj", [1 - paid, paid], moved, [1 - later, later]).ravel()


@pytest.mark.parametrize("method", ["change-of-measure", "localized"])
def test_one_step_mdps_are_bandits(method):
    means = [[0.5, 0.5], [0.5001, 0.5], [0.5, 0.5001]]
    values = [
        regret_lower_bound(models, 1, reference=0, method=method).value
        for models in (MDPClass([bandit(row) for row in means]), FiniteClass.bernoulli(means))
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-6)
    assert values[0] > 0


def test_an_outside_mdp_serves_as_the_reference():
    means = [[0.6, 0.5], [0.5, 0.6]]
    result = regret_lower_bound(MDPClass(map(bandit, means)), 50, reference=bandit([0.55, 0.55]))
    same = regret_lower_bound(FiniteClass.bernoulli(means), 50, reference=[0.55, 0.55])
    assert result.value == pytest.approx(same.value, rel=1e-6)
    assert "the given model" in repr(result)


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_minimax_regret_lies_between_the_bounds(seed):
    models = random_class(seed)
    table = models.finite()
    chances = [
        [episode_chances(mdp, pi) for pi in table.distributions.policies] for mdp in models.mdps
    ]
    exact = minimax_regret(np.array(chances), table.gaps, 2)
    assert regret_lower_bound(models, 2, method="change-of-measure").value <= exact + 1e-8
    assert exact - 1e-8 <= regret_upper_bound(models, 2).value


@pytest.mark.parametrize("seed", range(4))
def test_the_upper_bound_covers_randomized_references(seed):
    models = random_class(seed)
    result = regret_upper_bound(models, 10**4, time_limit=0.05)
    assert "Randomized" in result.reference
    for weights in np.random.default_rng(seed).dirichlet(np.ones(3), 10):
        assert dec(models, result.gamma, reference=Randomized(weights)).lower <= result.dec


def test_claims_about_mdps_are_saved_and_verified(tmp_path):
    models = random_class(0)
    for result in (
        regret_lower_bound(models, 10, method="change-of-measure"),
        dec(models.finite(), 1.0, reference=0),
    ):
        save(result, tmp_path / "bound.json")
        assert verify(load(tmp_path / "bound.json"))


@pytest.mark.parametrize("seed", range(9))
def test_two_members_bound_the_risk_of_policies_that_are_not_listed(seed):
    models, loss = random_class(seed), ("regret", "simple", "error")[seed % 3]
    chances = np.array([[episode_chances(m, it) for it in models.policies] for m in models.mdps])
    gaps, rounds = models.finite().gaps, 2 if loss == "regret" else 1
    losses = 1.0 * (gaps > 1e-9) if loss == "error" else gaps
    exact = least_risk(chances, losses, rounds, final=loss != "regret")
    unlisted = MDPClass(models.mdps, max_policies=0)
    result = minimax_risk(unlisted, rounds, loss=loss, method="two-point", time_limit=1e4)
    assert exact / 5 <= result.lower <= exact + 1e-9
    assert verify(result)
    above = replace(result.lower_bound, lower=10 * exact + 1, value=10 * exact + 1)
    assert not verify(above)
