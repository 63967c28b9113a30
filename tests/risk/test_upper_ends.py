"""Each upper end, under any terms and on any class, covers the plain runs of its own agent."""

from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from decopt import (
    FiniteClass,
    LinearClass,
    LQRClass,
    MDPClass,
    ParametricClass,
    PartialMonitoring,
    PolytopeClass,
    TabularMDP,
    bayes_risk,
    load,
    minimax_risk,
    no_skipping,
    online,
    save,
    verify,
)
from decopt.core import deadline
from decopt.core.deadline import Deadline
from decopt.noise import Exponential, Poisson
from decopt.risk.methods import METHODS
from decopt.risk.minimax import ask, search
from decopt.risk.simulation import mesh, runs
from decopt.risk.simulation.batched import BatchedPosterior, Planner
from decopt.risk.simulation.measuring import Means
from tests.campaigns import risks as campaigns
from tests.campaigns.minimax import Coin

MEANS = np.array([[0.8, 0.3, 0.1], [0.4, 0.9, 0.3], [0.1, 0.4, 0.8]])
COINS = FiniteClass.bernoulli(MEANS)
APPLES = PartialMonitoring([[0, 1], [1, 0]], [[None, None], ["good", "bad"]])
BALL = LinearClass([[1, 0], [0, 1], [-0.6, -0.6]], radius=1.0)
WATCHED = LinearClass(np.eye(2), observations=[np.zeros((0, 2)), np.eye(2)], radius=1.0)
SEESAW = ParametricClass(lambda t: 0.5 + t[0] * np.array([1, -1]), [(-0.4, 0.4)], noise="bernoulli")
WAVE = ParametricClass(lambda t: np.sin(t[0] + np.array([0, 3.0])), [(-1, 1)])
DOSES = ParametricClass(
    lambda t: t[0] * np.array([0.6, 1.0]),
    [(0.1, 0.9)],
    noise="bernoulli",
    rewards=lambda t: -np.abs(t[0] * np.array([0.6, 1.0]) - 0.4),
)
RNG = np.random.default_rng(0)
MDPS = [
    TabularMDP(RNG.dirichlet([1, 1], (2, 2, 2)), RNG.random((2, 2, 2)), [0.5, 0.5]) for _ in "abc"
]
RULES = {"cohort": 3, "allowed": no_skipping}


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """Leave every search to end by its count of work, so that each machine does the same."""
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: 0.0))


def cautious(pulls, totals):
    """Close a decision once it has failed twice, which may stop the run."""
    return pulls - totals < 2


def bracket(models, rounds, method, **options):
    """Run one method."""
    return search(ask(models, rounds, **options), [METHODS[method]], False)


def played(agent, models, truth, rounds, rng, sigma=1.0):
    """Return the gaps of a run, in which the rules are checked here."""
    world, gaps = models.environment(truth, sigma, rng), []
    while len(gaps) < rounds and not agent.stopped:
        marks = agent.allowed and agent.allowed(agent.pulls, agent.totals)
        cohort = [agent.act() for _ in range(min(agent.cohort, rounds - len(gaps)))]
        assert len({choice.decision for choice in cohort}) == 1
        assert marks is None or marks[cohort[0].decision]
        for choice in cohort:
            outcome, gap = world.play(choice.decision, choice.policy, rng)
            agent.update(choice, outcome)
            gaps.append(gap)
    return gaps, world


def losses(build, models, truth, rounds, loss, count, sigma=1.0):
    rng, found = np.random.default_rng(0), []
    for _ in range(count):
        gaps, world = played(agent := build(rng=rng), models, truth, rounds, rng, sigma)
        if loss.is_final:
            final = world.play(agent.decision_names.index(agent.recommend()), None, rng)[1]
            gaps = [final > loss.epsilon if loss.kind == "error" else final]
        found.append(sum(gaps))
    return np.array(found, float)


@pytest.mark.parametrize(
    ("models", "truth", "method", "options"),
    [
        (COINS, 2, "blind", {"loss": "error"}),
        (COINS, 2, "blind", RULES),
        (COINS, 2, "blind", {"allowed": cautious}),
        (COINS, 2, "elimination", RULES),
        (COINS, 2, "index", RULES),
        (COINS, 1, "split", RULES),
        (COINS, 1, "split", {"loss": "error", **RULES}),
        (FiniteClass(9 * MEANS, noise=Poisson()), 1, "index", {}),
        (APPLES, APPLES.at([0.4, 0.6]), "split", {}),
        (APPLES, APPLES.at([0.4, 0.6]), "split", {"loss": "error", "epsilon": 0.19}),
        (BALL, [0.1, 0.2, -0.18], "index", {"cohort": 2}),
        (WATCHED, [0.1, 0.2], "split", {"loss": "simple"}),
        (LinearClass.bandit(2), [0.1, 0.2], "split", {"loss": "simple"}),
        (PolytopeClass.lipschitz([0, 0.01, 1]), [0.3, 0.31, 0.6], "index", {"sigma": 0.5}),
        (SEESAW, SEESAW.at([0.05]), "index", {}),
        (DOSES, DOSES.at([0.45]), "split", {"loss": "simple"}),
    ],
)
def test_a_formula_covers_its_agent_and_is_checked(models, truth, method, options, tmp_path):
    rounds, count = (20, 20) if method == "blind" else (1000, 1) if models is DOSES else (200, 2)
    result = bracket(models, rounds, "controller" if method == "blind" else method, **options)
    assert (result.upper_method, result.delta) == (method, None)
    seen = losses(
        result.agent, models, truth, rounds, result.terms.loss, count, options.get("sigma", 1)
    )
    assert seen.mean() - seen.std() <= result.upper < np.inf
    assert "computed again" in verify(result).reason
    assert not verify(replace(result, upper=0.99 * result.upper, value=0.99 * result.upper))
    if options.get("allowed") is not cautious and not isinstance(models, ParametricClass):
        save(result, tmp_path / "result.json")
        loaded = load(tmp_path / "result.json")
        assert verify(loaded)
        resumes(loaded.agent(rng=0), models, truth, tmp_path)


def resumes(agent, models, truth, tmp_path):
    played(agent, models, truth, 6, np.random.default_rng(0))
    agent.save(tmp_path / "agent.json")
    twins = agent, online.load(tmp_path / "agent.json", models=agent.models)
    first, second = (played(it, models, truth, 24, np.random.default_rng(1))[0] for it in twins)
    assert (first, twins[0].recommend()) == (second, twins[1].recommend())


def test_formulas_have_their_closed_forms():
    arms = PolytopeClass.box(0, [1, 1, 1])
    assert bracket(arms, 10**10, "index").upper == pytest.approx(2e5, rel=1e-3)
    coins = FiniteClass.bernoulli([[0.8, 0.2], [0.2, 0.8]])
    assert bracket(coins, 40, "split", loss="error").upper == pytest.approx(0.8**40, rel=1e-5)
    assert bracket(LinearClass.bandit(2), 100, "split").upper == np.inf


@pytest.mark.parametrize("seed", range(15))
def test_a_formula_covers_the_exact_risk_of_its_agent(seed):
    campaigns.check_agents(seed)


@pytest.mark.parametrize(("seed", "method"), [(9, "staged"), (44, "bayes"), (1039, "tally")])
def test_a_method_holds_the_exact_risk(seed, method):
    """In the first two, every choice has a loss. The last saves an agent with named choices."""
    campaigns.check_every_method(seed, [method])


@pytest.mark.parametrize(
    ("models", "means"),
    [(PolytopeClass.box(0, [1, 1]), [0, 0.15]), (None, [0, 0.15]), (None, [0, 0, 0.1, 0.3])],
)
def test_the_index_bound_is_near_the_regret_of_its_agent(models, means):
    models = models or FiniteClass.gaussian([np.roll(means, at) for at in range(len(means))])
    result = bracket(models, 1000, "index")
    rng, runs, means = np.random.default_rng(0), np.arange(400), np.array(means)
    pulls = np.ones((len(runs), len(means)))
    sums = rng.normal(means, 1, pulls.shape) + result.guarantee.options["bonus"]
    for _ in range(1000 - len(means)):
        arms = (sums / pulls).argmax(axis=1)
        pulls[runs, arms] += 1
        sums[runs, arms] += rng.normal(means[arms])
    regret = (pulls @ (means.max() - means)).mean()
    assert regret < result.upper < 2.5 * regret
    assert verify(result)
    assert not verify(replace(result, upper=0.99 * result.upper, value=0.99 * result.upper))


@pytest.mark.parametrize(
    "models",
    [
        FiniteClass.gaussian([[0.1, 0, -1], [0, 0.1, -1], [0, 0, 1]], [[1, 1, 1e-9]] * 3),
        FiniteClass(1e12 + 1e4 * np.eye(2), noise="poisson"),
    ],
)
def test_likelihoods_that_rounding_would_spoil_are_not_simulated(models):
    assert "rounding" in METHODS["simulation"].declines(ask(models, 1000, delta=0.01))


def test_a_risk_as_small_as_the_rounding_of_the_means_is_verified():
    result = bracket(
        LQRClass([(0.3, 1), (0.9, 1)], [-0.1, -0.35], 3), 10**5, "split", loss="simple"
    )
    assert result.upper < 1e-12
    assert verify(result)


@pytest.mark.parametrize("method", ["elimination", "split"])
def test_a_formula_is_verified_under_a_noise_of_ones_own(method, tmp_path):
    result = bracket(FiniteClass(MEANS, noise=Coin()), 1000, method)
    save(result, tmp_path / "result.json")
    assert result.upper_method == method
    assert "computed again" in verify(load(tmp_path / "result.json")).reason


def test_a_table_of_losses_and_a_prior_name_their_own_choices():
    table = np.array([[0, 1.0], [0, 1], [1, 0]])
    result = bayes_risk(COINS, 30, [1, 1, 2], loss=table, method="split")
    played(agent := result.agent(rng=0), COINS, 2, 30, np.random.default_rng(0))
    assert (agent.recommend(), result.upper < 0.01) == ("1", True)
    assert verify(result)


@pytest.mark.parametrize("mean", [0.02, 0.3])
def test_the_betting_bound_covers_a_mean_however_one_stops(mean):
    means, bounds = Means(np.ones(400), 0.2), 1.0
    for draws in np.random.default_rng(0).random((16, 400, 10)) < mean:
        means.add(draws)
        bounds = np.minimum(bounds, means.upper())
    assert (bounds < mean).mean() <= 0.2
    assert np.median(bounds) < mean + 4 * (mean * (1 - mean) / 160) ** 0.5


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (COINS, RULES),
        (COINS, {"allowed": cautious}),
        (COINS, {"loss": "simple", "cohort": 2}),
        (FiniteClass.gaussian(MEANS, [[0.3] * 3, [0.6] * 3, [1.0] * 3]), {}),
        (FiniteClass(2 * MEANS, noise=Poisson()), {}),
        (FiniteClass(MEANS, noise=Exponential()), {}),
        (
            FiniteClass(
                np.stack([MEANS, 1 - MEANS, MEANS], -1) / (1 + MEANS[..., None]),
                noise="categorical",
                rewards=MEANS,
            ),
            {},
        ),
        (MDPClass(MDPS).finite(), {}),
    ],
)
def test_weighed_runs_have_the_risk_of_the_agent_itself(models, options):
    question = ask(models, 8, rng=0, **options)
    simulator = runs.Simulator(question, models, question.losses[1], Deadline())
    style = "informative" if "loss" in options else "directed"
    plan = {"style": style, "greed": 1.0, "growth": 0.5, "first": 1, "pooled": False}
    plan["growth"] *= options.get("allowed") is not cautious
    planner = Planner(models, question.losses[1], [0.25, 0.5, 0.25], **plan)
    rules = {key: options[key] for key in options.keys() & RULES.keys()}

    def build(rng):
        return BatchedPosterior(models, plan=planner.options(), rounds=8, rng=rng, **rules)

    seen = losses(build, models, 2, 8, question.terms.loss, 120)
    risk = simulator.risks(planner, 20_000)[2].mean()
    assert risk == pytest.approx(seen.mean(), abs=3.5 * seen.std() / 120**0.5)


def test_weighed_runs_follow_a_prior_and_a_table_of_losses():
    campaigns.check_simulated_agent(39)


@pytest.fixture
def few_runs(monkeypatch):
    for name, most in {"_MOST_TRIAL_RUNS": 20, "_TUNING_STEPS": 2, "_MOST_STEP_RUNS": 30}.items():
        monkeypatch.setattr(runs, name, most)


def test_a_long_run_falls_back_on_a_proved_agent_and_stays_narrow(few_runs, tmp_path):
    methods = {"method": ["staged", "elimination", "simulation"]}
    result = minimax_risk(COINS, 10**9, delta=0.01, ratio=4, rng=0, **methods)
    assert result.upper_method == "simulation"
    assert result.upper <= 4 * result.lower
    save(result, tmp_path / "result.json")
    resumes(load(tmp_path / "result.json").agent(rng=0), COINS, 1, tmp_path)
    early = BatchedPosterior(COINS, rounds=50, **result.guarantee.options | {"cap": 0.0})
    resumes(early, COINS, 1, tmp_path)
    assert early.state()["fallback"] is not None


def test_a_prior_weighs_the_simulated_risks(few_runs):
    options = {"delta": 0.01, "ratio": 1.1, "rng": 0, "method": "simulation"}
    result = bayes_risk(COINS, 4, [0, 1, 1], loss="error", **options)
    seen = np.r_[[losses(result.agent, COINS, at, 4, result.terms.loss, 100) for at in (1, 2)]]
    assert result.upper == pytest.approx(seen.mean(), abs=0.06)


@pytest.mark.parametrize(
    ("models", "truths"),
    [
        (APPLES, [APPLES.at([0.3, 0.7]), APPLES.at([0.7, 0.3])]),
        (WAVE, [WAVE.at([0.4])]),
        (LinearClass([[1.0], [-1.0]], radius=1.0), [[0.4, -0.4]]),
    ],
)
def test_a_mesh_covers_models_that_it_never_ran(models, truths, few_runs, monkeypatch, tmp_path):
    monkeypatch.setattr(mesh, "_MOST_RUNS", 20_000)
    question = ask(models, 12, delta=0.01, rng=0)
    *_, end = islice(mesh.mesh_ends(question, Deadline()), 200)

    def build(rng):
        return BatchedPosterior(models, rounds=12, rng=rng, **end.witness.options)

    risk = max(losses(build, models, it, 12, question.terms.loss, 40).mean() for it in truths)
    assert 0.8 * risk < end.value < 2.5 * risk
    resumes(build(0), models, truths[0], tmp_path)


def test_mdps_with_too_many_policies_get_an_upper_end(few_runs):
    models = MDPClass(MDPS, max_policies=0)
    result = minimax_risk(models, 30, delta=0.01, method="simulation", ratio=1.2, rng=0)
    assert (result.lower, result.upper_method) == (0, "simulation")
    seen = np.array([losses(result.agent, models, at, 30, result.terms.loss, 8) for at in range(3)])
    assert (seen.mean(axis=1) - seen.std(axis=1)).max() <= result.upper


@pytest.mark.parametrize(
    ("models", "options", "truth"),
    [
        (FiniteClass.gaussian([[0.075, -0.075], [-0.075, 0.075]], 1.0), {}, 0.15 * norm.sf(0.75)),
        (LinearClass(np.eye(2)), {}, 0.2 * max(z * norm.sf(z) for z in np.arange(0.7, 0.8, 1e-3))),
        (LinearClass(np.eye(2)), {"loss": "error", "epsilon": 0.3}, norm.sf(1.5)),
    ],
)
def test_an_equal_split_of_two_gaussian_arms_gets_its_exact_risk(models, options, truth):
    found = minimax_risk(models, 100, **{"loss": "simple"} | options, method="split")
    assert truth <= found.upper <= truth * 1.0001
    assert verify(found)
    too_low = replace(found.guarantee, upper=truth * 0.999)
    assert not verify(replace(found, guarantee=too_low, upper=too_low.upper, value=too_low.upper))
