import numpy as np
import pytest
from scipy.special import expit

from decopt import InputError, LinearClass, ParametricClass, families, noise, online
from decopt.online import E2D, ParticleFilter, ThompsonSampling, simulate

X = np.linspace(-1, 1, 5)


class Laplace(noise.Noise):
    def hellinger(self, first, second):
        half = np.abs(first - second) / 2
        return 2 * (-np.expm1(-half) - half * np.exp(-half))

    def log_likelihood(self, means, outcome):
        return -np.abs(outcome - means)

    def sample(self, mean, rng):
        return rng.laplace(mean)


def line(theta):
    return 3 + theta[0] + theta[1] * X


def test_the_posterior_narrows_past_the_first_sample():
    models, rng = ParametricClass(line, [(-50, 50)] * 2, noise="gaussian"), np.random.default_rng(0)
    estimator, decisions = ParticleFilter(models), np.arange(2000) % 5
    outcomes = rng.normal(line([7.0, -3.0])[decisions])
    for decision, outcome in zip(decisions.tolist(), outcomes.tolist(), strict=True):
        estimator.update(decision, outcome)
    # Under a flat prior the posterior is Gaussian, around the least-squares line.
    exact = np.polyval(np.polyfit(X[decisions], outcomes, 1), X)
    assert estimator.predict() == pytest.approx(exact, abs=0.015)
    variance = estimator.weights @ np.square(estimator.table.means[:, 2] - exact[2])
    assert variance == pytest.approx(1 / 2000, rel=0.4)


@pytest.mark.parametrize("kind", [None, "poisson", "exponential", Laplace()])
@pytest.mark.parametrize("discount", [1.0, 0.99])
def test_moved_particles_are_weighed_by_all_the_data(kind, discount):
    models, rng = ParametricClass(line, [(0, 40), (-2, 2)], noise=kind), np.random.default_rng(1)
    estimator = ParticleFilter(models, particles=100, discount=discount)
    first, data = estimator.table, [(at % 5, float(rng.poisson(4) + 1)) for at in range(250)]
    for decision, outcome in data:
        estimator.update(decision, outcome)
    table, logs = estimator.table, 0.0
    assert table is not first
    for decision, outcome in data:
        if kind is None:
            logs = discount * logs - table.square_loss(decision, outcome) / 2 / estimator.sigma**2
        else:
            logs = discount * logs + table.log_likelihood(decision, outcome)
    assert estimator.log_weights == pytest.approx(np.maximum(logs - logs.max(), -500), abs=1e-8)


def demand(theta):
    return expit(theta[0] - theta[1] * (X + 2))


PRICING = ParametricClass(
    demand, [(1, 6), (0.5, 3)], noise="bernoulli", rewards=lambda theta: (X + 2) * demand(theta)
)
KERNEL = LinearClass.from_kernel(np.exp(-np.square(X[:, None] - X)), 3)


@pytest.mark.parametrize(
    ("models", "rounds"),
    [
        (PRICING, 400),
        (families.apple_tasting(), 400),
        (families.label_efficient(), 400),
        (KERNEL, 60),
    ],
)
def test_e2d_learns_every_new_class(models, rounds):
    blind = E2D(models, floor=1 / len(models.decision_names))
    totals = simulate(models, {"E2D": E2D, "blind": blind}, rounds, runs=3, sigma=0.3, rng=0).totals
    assert totals[0].sum() < totals[1].sum() / 2


def test_thompson_sampling_learns_but_never_pays_to_ask():
    agents = {"TS": ThompsonSampling}
    assert simulate(PRICING, agents, 600, runs=2, rng=0).regret[0, -1] < 40
    assert ThompsonSampling(families.label_efficient()).act().p == pytest.approx(
        [0.5, 0.5, 0], abs=0.01
    )


@pytest.mark.parametrize("models", [PRICING, families.dynamic_pricing()])
def test_a_saved_agent_goes_on_as_before(models, tmp_path):
    agent, rng = E2D(models, rounds=300, rng=0), np.random.default_rng(0)
    world = models.environment(None, 1.0, rng)

    def play(agent, rng):
        choice = agent.act()
        agent.update(choice, world.play(choice.decision, None, rng)[0])
        return choice.decision

    for _ in range(100):
        play(agent, rng)
    agent.save(tmp_path / "agent.json")
    twin = online.load(tmp_path / "agent.json", **({"models": models} if models is PRICING else {}))
    first, second = np.random.default_rng(1), np.random.default_rng(1)
    assert [play(agent, first) for _ in range(100)] == [play(twin, second) for _ in range(100)]
    assert agent.certificate().dec_sum == np.inf


def test_a_wrong_outcome_changes_nothing():
    estimator = ParticleFilter(families.apple_tasting())
    with pytest.raises(InputError, match="shows one of"):
        estimator.update("sell", "rotten")
    estimator.update("taste", "rotten")
    assert estimator.predict()[1] == pytest.approx([1 / 3, 2 / 3], abs=0.01)
    with pytest.raises(InputError, match="ExponentialWeights"):
        ParticleFilter(KERNEL)


def test_a_certificate_says_plainly_that_it_has_no_bound():
    models = ParametricClass(
        lambda theta: theta * np.ones(2),
        [(0.1, 0.9)],
        noise="bernoulli",
        rewards=lambda theta: theta * [1, 2],
    )
    agent = E2D(models, rng=0)
    agent.act()
    assert "1 round: no bound" in str(agent.certificate())
