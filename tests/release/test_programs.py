"""Code that a user of release 0.1.0 wrote, from its manual, runs and gives what it gave.

``PoissonClass`` and ``Averages`` are the manual's, verbatim. The other classes have only the
members that the manual asks for. The figures were recorded at commit 6266181.
"""

from functools import partial
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import decopt
from decopt import online, pac
from decopt.online import E2D, simulate
from decopt.programs import GameProgram, Solution


class PoissonClass:
    default_divergence = "hellinger"

    def __init__(self, means):
        self.means = np.array(means, dtype=float)
        self.model_names = [f"model {row}" for row in range(self.means.shape[0])]
        self.decision_names = [f"arm {column}" for column in range(self.means.shape[1])]

    def program(self, gamma, reference, divergence):
        if divergence != "hellinger":
            raise decopt.InputError("A PoissonClass has Hellinger alone.")
        if isinstance(reference, str):
            reference = self.model_names.index(reference)
        if isinstance(reference, int):
            weights = np.eye(len(self.means))[reference]
        elif isinstance(reference, decopt.Randomized):
            weights = reference.weights
        else:
            raise decopt.InputError("Give a member or a Randomized as the reference.")
        roots = np.sqrt(self.means)
        pairs = -2 * np.expm1(-((roots[:, None] - roots) ** 2) / 2)
        gaps = self.means.max(axis=1, keepdims=True) - self.means
        return GameProgram.from_tables(gaps, np.einsum("r,mra->ma", weights, pairs), gamma)

    def log_likelihood(self, decision, outcome):
        if outcome < 0 or outcome % 1:
            raise decopt.InputError(f"outcome is {outcome}; give a count.")
        return outcome * np.log(self.means[:, decision]) - self.means[:, decision]

    def sample(self, model, decision, *, rng=None):
        return int(np.random.default_rng(rng).poisson(self.means[model, decision]))


class Averages:
    def __init__(self, decisions):
        self.wins, self.pulls = np.ones(decisions), np.full(decisions, 2.0)

    def predict(self, context=None):
        return self.wins / self.pulls

    def update(self, decision, outcome, context=None):
        self.wins[decision] += outcome
        self.pulls[decision] += 1


class BareClass:
    """No members to name, and nothing to learn from."""

    decision_names = ("left", "middle", "right")
    default_divergence = "squared"

    def program(self, gamma, reference, divergence):
        gaps = MEANS.max(axis=1, keepdims=True) - MEANS
        return GameProgram.from_tables(gaps, (MEANS - np.asarray(reference)) ** 2, gamma)


class TwoArms:
    """Every pair of real means, with a program of its own."""

    decision_names = ("left", "right")
    default_divergence = "squared"

    def program(self, gamma, reference, divergence):
        return TwoArmProgram(gamma, np.asarray(reference, dtype=float))


class TwoArmProgram:
    """The adversary makes arm b best, and gets ``p.(r_b - r) + (1 / p_b - 1) / (4 gamma)``."""

    def __init__(self, gamma, reference):
        self.gamma, self.reference = gamma, reference

    def solve(self, *, solver="auto", tolerance=None, warm=None, cutoff=-np.inf):
        lead = 4 * self.gamma * (self.reference[0] - self.reference[1])
        right = 2 / (2 + lead + np.hypot(2, lead))
        p = np.array([1 - right, right])
        return Solution(*self.bracket(p, p), p, p, tolerance or 1e-9, witness=self._models(p))

    def bracket(self, p, prior):
        payoffs = self._payoffs(p)
        return float((prior @ payoffs).min()) - 1e-12, float((payoffs @ p).max()) + 1e-12

    def worst_case(self, p):
        values = self._payoffs(p) @ p
        top, prior = float(values.max()), np.eye(2)[values.argmax()]
        return Solution(top - 1e-12, top + 1e-12, p, prior, 1e-9, witness=self._models(p))

    def to_cvxpy(self):
        p = cp.Variable(2, name="p", nonneg=True)
        values = self.reference - self.reference @ p + (cp.inv_pos(p) - 1) / (4 * self.gamma)
        return cp.Problem(cp.Minimize(cp.max(values)), [cp.sum(p) == 1])

    def _models(self, p):
        return self.reference + (np.diag(1 / p) - 1) / (2 * self.gamma)

    def _payoffs(self, p):
        means = self._models(p)
        return np.diag(means)[:, None] - means - self.gamma * (means - self.reference) ** 2


class BoundedAverages(Averages):
    """Adds the three optional methods."""

    def typical_error(self, rounds):
        return 2.0

    def error_bound(self, delta):
        return 3.0 - np.log(delta)

    def active(self, delta):
        return np.array([True, True, False])


class RoundRobin:
    """An agent that inherits nothing, and whose choice is not a ``Choice``."""

    def __init__(self, models, *, rounds=None, rng=None):
        self.arms, self.seen = len(models.decision_names), 0

    def act(self):
        return SimpleNamespace(decision=self.seen % self.arms)

    def update(self, choice, outcome):
        self.seen += 1


class RoundRobinWithChoices(RoundRobin):
    def act(self):
        at = self.seen % self.arms
        return online.Choice(
            decision=at, probability=1.0, p=np.eye(3)[at], decisions="abc", round=self.seen + 1
        )


MEANS = np.array([[0.7, 0.4, 0.3], [0.45, 0.65, 0.35], [0.4, 0.5, 0.8]])
POLICIES = np.array([[0, 0], [1, 0], [1, 1]])
REWARDS = [[0.5, 0.7, 0.3], [0.6, 0.55, 0.4]]


def oracle(scores):
    return POLICIES[scores[np.arange(2), POLICIES].sum(axis=1).argmax()]


def sized_oracle(scores):
    return oracle(scores)


sized_oracle.log_size = lambda contexts, actions: np.log(len(POLICIES))


def near(expected):
    return pytest.approx(np.array(expected), rel=1e-5, abs=1e-6)


def unleveled(models):
    """The release's least squares, which took the rewards' level to be 0 and their noise 1."""
    return online.LeastSquares(models, ridge=1.0, level=0.0, sigma=1.0)


def play(agent, outcome, rounds=12):
    decisions = []
    for _ in range(rounds):
        choice = agent.act()
        agent.update(choice, outcome(choice.decision))
        decisions.append(choice.decision)
    return decisions


@pytest.fixture
def poisson():
    return PoissonClass([[3, 2, 2], [3, 4, 2], [3, 2, 4]])


def test_poisson_dec(poisson):
    result = decopt.dec(poisson, 5)
    assert result.converged
    assert result.reference == "model 0"
    assert [result.lower, result.upper] == near([0.5591885, 0.5591885])
    assert result.p == near([0.4408115, 0.2795943, 0.2795943])
    assert result.prior == near([0.4408115, 0.2795943, 0.2795943])
    assert "model 0, the worst member" in str(result)
    assert decopt.dec(poisson, 5, reference="model 1").value == near(0.2116944)


def test_poisson_refusals_reach_the_caller(poisson):
    with pytest.raises(decopt.InputError, match="Hellinger alone"):
        decopt.dec(poisson, 5, divergence="kl")
    agent = E2D(poisson, rounds=10, rng=0)
    with pytest.raises(decopt.InputError, match="give a count"):
        agent.update(agent.act(), 0.5)
    assert agent.updates == 0


def test_poisson_curve_and_score(poisson):
    assert decopt.dec_curve(poisson, [1, 5, 25]).value == near([0.8638106, 0.5591885, 0.2023666])
    assert decopt.score(poisson, 5, [0.5, 0.3, 0.2], reference=0).value == near(0.7846778)


def test_poisson_steps(poisson):
    solver = decopt.StepSolver(poisson)
    references = [0, decopt.Randomized([0.5, 0.3, 0.2]), decopt.Randomized([0.1, 0.2, 0.7]), 2]
    values = [solver.solve(5, reference=reference).value for reference in references]
    assert values == near([0.5591885, 0.4327494, 0.2116944, 0.2116944])


def test_poisson_e2d(poisson):
    agent, rng = E2D(poisson, rounds=50, rng=0), np.random.default_rng(1)
    decisions = play(agent, lambda decision: poisson.sample(1, decision, rng=rng))
    assert decisions == [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    assert agent.estimator.weights == near([0.0048039, 0.9903923, 0.0048039])
    certificate = agent.certificate()
    assert [certificate.dec_sum, certificate.gamma, certificate.bound] == near(
        [-9.2794445, 16.5248833, 126.1731402]
    )
    choice = agent.act()
    assert isinstance(choice.reference, decopt.Randomized)
    assert choice.p == near([0.0, 1.0, 0.0])


def test_poisson_simulation(poisson):
    names = ["E2D", "UCB", "LinUCB", "ThompsonSampling", "SquareCB"]
    agents = {name: getattr(online, name) for name in names}
    # The release took the rewards' level to be 0 and their noise 1.
    agents["UCB"] = partial(online.UCB, sigma=1.0)
    agents["LinUCB"] = partial(online.LinUCB, ridge=1.0, sigma=1.0, level=0.0)
    result = simulate(poisson, agents, rounds=30, runs=3, rng=0)
    assert result.totals == near(
        [
            [18.0, 2.0, 2.0],
            [24.0, 27.0, 15.0],
            [27.0, 30.0, 31.0],
            [10.0, 7.0, 7.0],
            [1.0, 29.0, 23.0],
        ]
    )


def test_a_bare_class():
    models, reference = BareClass(), [0.5, 0.5, 0.45]
    result = decopt.dec(models, 4, reference=reference)
    assert tuple(result.decisions) == models.decision_names
    assert result.value == near(decopt.dec(decopt.FiniteClass(MEANS), 4, reference=reference).value)
    assert result.p == near([0.3852459, 0.3469945, 0.2677596])
    assert decopt.StepSolver(models).solve(4, reference=reference).value == near(0.1115847)
    assert decopt.dec_curve(models, [1, 4], reference=reference).value == near(
        [0.1836383, 0.1115847]
    )
    assert decopt.score(models, 4, [0.5, 0.3, 0.2], reference=reference).value == near(0.172)


def test_agents_on_a_bare_class():
    agent = E2D(
        BareClass(), rounds=50, estimator=unleveled(BareClass()), rng=np.random.default_rng(0)
    )
    assert play(agent, MEANS[1].item) == [1, 0, 0, 0, 2, 2, 1, 1, 1, 2, 1, 0]
    assert agent.estimator.predict() == near([0.36, 0.5416667, 0.2625])
    agent = E2D(BareClass(), rounds=20, estimator=unleveled(BareClass()))
    result = simulate(
        BareClass(), {"E2D": agent}, 20, 2, truth=MEANS[1], sigma=0.2, rng=np.random.default_rng(0)
    )
    assert result.totals == near([[2.2, 1.8]])


def test_a_program_of_ones_own():
    """With two free arms the DEC is ``1 / (4 gamma)`` at every reference."""
    models, reference = TwoArms(), [0.6, 0.4]
    result = decopt.dec(models, 5, reference=reference)
    assert [result.lower, result.upper] == near([0.05, 0.05])
    assert result.p == near([0.809017, 0.190983])
    assert result.witness == near([[0.6236068, 0.3], [0.5, 0.8236068]])
    assert "left (0.809)" in str(result)
    assert decopt.dec_curve(models, [1, 5], reference=reference).value == near([0.25, 0.05])
    assert decopt.score(models, 5, [0.5, 0.5], reference=reference).value == near(0.15)
    solver = decopt.StepSolver(models, tolerance=1e-6)
    assert [solver.solve(gamma, reference=reference).value for gamma in (1, 5)] == near(
        [0.25, 0.05]
    )
    problem = decopt.dec_program(models, 5, reference=reference).to_cvxpy()
    assert problem.solve(solver="CLARABEL") == near(0.05)


def test_an_open_bracket_of_ones_own_is_reported():
    with pytest.raises(decopt.AccuracyError) as caught:
        decopt.dec(TwoArms(), 5, reference=[0.6, 0.4], tolerance=1e-13)
    assert caught.value.result.value == near(0.05)


def test_e2d_on_a_program_of_ones_own():
    agent = E2D(TwoArms(), gamma=5, estimator=unleveled(TwoArms()), rng=np.random.default_rng(0))
    assert play(agent, [0.3, 0.6].__getitem__) == [1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0]
    assert agent.certificate().dec_sum == near(12 * 0.05)
    assert agent.act().p == near([0.1341396, 0.8658604])


def test_an_estimator_of_ones_own():
    models, estimator = decopt.FiniteClass.bernoulli(MEANS), Averages(3)
    agent = E2D(models, rounds=200, estimator=estimator, rng=np.random.default_rng(0))
    assert play(agent, lambda decision: int(decision == 1)) == [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
    assert estimator.predict() == near([0.5, 0.9285714, 0.5])
    assert [agent.certificate().dec_sum, agent.certificate().gamma] == near([-9.222122, 12.2820736])
    assert agent.certificate().bound == np.inf
    agent = online.SquareCB(3, rounds=200, estimator=Averages(3), rng=np.random.default_rng(0))
    assert play(agent, lambda decision: int(decision == 1)) == [1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 0]


def test_an_estimators_optional_methods_are_used():
    models = decopt.FiniteClass.bernoulli(MEANS)
    agent = E2D(models, rounds=200, estimator=BoundedAverages(3), delta=0.1, rng=0)
    assert play(agent, lambda decision: int(decision == 1)) == [2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    certificate = agent.certificate(0.05)
    assert certificate.estimation_error == near(3 - np.log(0.05))
    assert [certificate.gamma, certificate.bound, certificate.delta] == near(
        [34.6410162, 167.0644471, 0.15]
    )
    assert agent.act().kept.tolist() == [True, True, False]


@pytest.mark.parametrize("kind", [RoundRobin, RoundRobinWithChoices])
def test_an_agent_of_ones_own(kind):
    models = decopt.FiniteClass.bernoulli(MEANS)
    agent = kind(models)
    result = simulate(models, {"factory": kind, "agent": agent}, 6, 2, truth=1, rng=0)
    assert result.regret == near([np.cumsum([0.2, 0, 0.3] * 2)] * 2)
    assert agent.seen == 0


def test_an_oracle_of_ones_own():
    result = pac.complexity(pac.ContextualBandit([0.25, 0.75], REWARDS, oracle), 0.01)
    assert result.converged
    assert result.oracle_calls > 0
    assert result.lower <= 6400 / 3 <= result.upper
    assert result.value == pytest.approx(6400 / 3, rel=1e-2)


def test_a_learner_with_an_oracle_of_ones_own(tmp_path):
    sizes = []
    for search in (oracle, sized_oracle):
        problem = pac.ContextualBandit([0.25, 0.75], REWARDS, search)
        learner = pac.PACLearner(problem, epsilon=0.1, delta=0.05, reward_range=(0, 1))
        learner.save(tmp_path / "trial.json")
        learner = pac.PACLearner.load(tmp_path / "trial.json", oracle=search)
        assert problem.value(pac.run_learner(learner, problem, rng=0).policy) >= 0.525
        sizes.append(pac.estimate_samples(problem, 0.1, 0.05))
    assert sizes[1] < sizes[0]  # An oracle that knows its size pays for fewer policies.
