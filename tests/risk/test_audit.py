"""Audits against closed forms, every path written out, and plain simulation."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import decopt
from decopt import FiniteClass, InputError, ParametricClass, audit, no_skipping, online
from decopt.numerics.jit import NotReady
from decopt.online import FromCurrent, TallyAgent, designs
from decopt.risk.audit import betting, exact, simulated

RISKS = np.array([[0.25, 0.4, 0.55], [0.1, 0.25, 0.4], [0.0, 0.1, 0.25]])
TRIAL = FiniteClass(
    RISKS, noise="bernoulli", rewards=-abs(RISKS - 0.25), decision_names=["1", "2", "3"]
)
ARMS = FiniteClass.bernoulli([[0.7, 0.4], [0.45, 0.6]], model_names=["left", "right"])
#: Each simulated audit stops at its ratio, long before this.
PATIENT = {"time_limit": 600, "rng": 0}


def toxicity(theta):
    return expit(theta["slope"] * (np.array([-1.0, 0.0, 1.0]) - theta["middle"]))


BOX = ParametricClass(
    toxicity,
    {"middle": (-1, 2), "slope": (0.5, 3)},
    noise="bernoulli",
    rewards=lambda theta: -abs(toxicity(theta) - 0.3),
)


def three_plus_three(q):
    """Return the chance of each choice and of none, and the expected pulls."""
    passes = (1 - q) ** 3 + 3 * q * (1 - q) ** 5
    reaches = np.append(1, passes.cumprod())
    ends = reaches * np.append(1 - passes, 1)
    return np.roll(ends, -1), reaches[:-1] * (3 + 9 * q * (1 - q) ** 2)


@pytest.mark.parametrize("rounds", [18, 10**9])
def test_three_plus_three_has_its_closed_form(rounds):
    found = audit(designs.three_plus_three, TRIAL, rounds, loss="error", allowed=no_skipping)
    choices, pulls = map(np.array, zip(*map(three_plus_three, RISKS), strict=True))
    np.testing.assert_allclose(found.choices, choices, atol=1e-13)
    np.testing.assert_allclose(found.pulls, pulls)
    worst = 1 - choices.diagonal().min()
    assert found.lower <= worst <= found.upper <= found.lower * (1 + 1e-6)
    assert (found.exact, found.covered, found.delta, found.terms.cohort) == (True, True, None, 3)
    assert found.hard_model == str(choices.diagonal().argmin())


@pytest.mark.parametrize(
    "design",
    [
        partial(designs.boin, target=0.25, cohort=1),
        partial(designs.crm, target=0.25, cohort=1),
        partial(designs.explore_then_commit, target=0.25),
    ],
)
def test_the_pass_agrees_with_the_agent_on_every_sequence_of_outcomes(design):
    rounds, pulls, choices = 7, np.zeros((3, 3)), np.zeros((3, 4))
    for outcomes in product((0, 1), repeat=rounds):
        agent, chances = design(TRIAL, rounds=rounds), np.ones(3)
        for outcome in outcomes:
            if agent.stopped:
                chances /= 2
                continue
            agent.update(choice := agent.act(), outcome)
            chances *= RISKS[:, choice.decision] if outcome else 1 - RISKS[:, choice.decision]
        pulls += np.outer(chances, agent.pulls)
        choices[:, ["1", "2", "3", None].index(agent.recommend())] += chances
    found = audit(design, TRIAL, rounds)
    np.testing.assert_allclose(found.pulls, pulls, atol=1e-12)
    np.testing.assert_allclose(found.choices, choices, atol=1e-12)
    np.testing.assert_allclose(found.risks, (pulls * TRIAL.gaps).sum(axis=1))


def test_boin_has_its_published_boundaries_and_needs_the_current_dose():
    agent = designs.boin(3, 0.3)
    moves = [agent.distribution([3, 9, 0], [0, y, 0], 1).argmax() for y in range(6)]
    assert moves == [2, 2, 2, 1, 0, 0]  # The interval is from 0.236 to 0.358.
    assert agent.distribution([6, 9, 0], [0, 5, 0], 0).argmax() == 0  # The second is dropped.
    assert [agent.distribution([6, 6, 0], [1, 3, 0], at).argmax() for at in (0, 1)] == [1, 0]
    agent.fit([0] * 3 + [1] * 3, [0] * 6)
    assert agent.act().name == "2"


def test_a_random_design_with_three_outcomes_agrees_with_plain_simulation():
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], (2, 2))
    models = FiniteClass.categorical(chances, [0, 1, 0.2])
    agent = TallyAgent(
        models,
        lambda pulls, totals: None if totals[0] > 4 else (totals + 1) / (totals + 1).sum(),
        lambda pulls, totals: ["go", None, "stop"][int(totals.sum()) % 3],
    )
    loss = pytest.importorskip("pandas").DataFrame([[0, 2], [1, 0.5]], columns=["go", "stop"])
    terms = {"loss": loss, "cohort": 2}
    found = audit(agent, models, 5, **terms)
    runs = online.simulate(models, {"it": agent}, 5, 600, truth=1, rng=0, **terms)
    assert abs(runs.risks[0] - found.risks[1]) < 4 * runs.risk_errors[0]
    np.testing.assert_allclose(runs.choices[0], found.choices[1], atol=0.07)
    np.testing.assert_allclose(runs.pulls[0], found.pulls[1], atol=0.25)
    assert agent.played == 0


@pytest.mark.parametrize(
    ("models", "terms"),
    [
        (TRIAL, {"cohort": 2, "allowed": no_skipping}),
        (TRIAL, {"loss": "error", "allowed": lambda pulls, totals: totals < 2}),
        (ARMS, {"loss": [[0, 1, 0.3], [1, 0, 0.3]]}),
        (FiniteClass.categorical(np.eye(3)[[[0, 1], [2, 0]]] * 0.4 + 0.2, [0, 1, 3]), {}),
    ],
)
def test_the_minimax_design_has_its_upper_end(models, terms):
    best = decopt.minimax_risk(models, 7, method="tally", time_limit=600, **terms)
    found = audit(best.agent(), models, 7, **terms)
    assert found.exact
    assert found.upper == pytest.approx(best.upper, rel=1e-6)


def test_simulate_takes_the_minimax_designs_final_choice():
    agent = decopt.minimax_risk(ARMS, 3, loss="error", method="tally", time_limit=600).agent()
    assert online.simulate(ARMS, {"it": agent}, 3, 5, loss="error", rng=0).choices[0, -1] == 0


def test_a_box_is_covered():
    found = audit(designs.three_plus_three, BOX, 18, loss="simple", time_limit=600)

    def risk(theta):
        gaps = abs((q := toxicity(dict(zip(("middle", "slope"), theta, strict=True)))) - 0.3)
        return three_plus_three(q)[0] @ (np.append(gaps, gaps.max()) - gaps.min())

    worst = max(map(risk, product(np.linspace(-1, 2, 47), np.linspace(0.5, 3, 23))))
    assert worst <= found.upper <= 1.0101 * found.lower
    assert risk(found.hard_model.theta) == pytest.approx(found.lower)
    assert found.covered
    assert [*found.to_frame()][:3] == ["middle", "slope", "risk"]


def test_a_box_that_is_only_searched_says_so_and_keeps_a_true_upper_end():
    def spiked(theta):
        return [0.5, 1.0 if abs(theta[0] - 0.123456) < 1e-9 else 0.6]

    box = ParametricClass(spiked, [(0, 1)], noise="bernoulli")
    found = audit(TallyAgent(2, lambda pulls, totals: 0), box, 4, **PATIENT)
    assert (found.exact, found.covered, found.upper) == (True, False, math.inf)
    assert found.estimate == pytest.approx(0.4)
    line = ParametricClass(lambda theta: theta * [1, -1], [(-1, 1)])
    found = audit(online.UCB, line, 4, time_limit=0.1, rng=0)
    assert (found.exact, found.covered, found.upper) == (False, False, pytest.approx(8))


def test_a_design_with_too_many_states_is_simulated(monkeypatch):
    known = audit(designs.explore_then_commit, ARMS, 8)
    monkeypatch.setattr(exact, "MAX_STATES", 5)
    found = audit(designs.explore_then_commit, ARMS, 8, ratio=1.4, **PATIENT)
    assert (found.exact, found.delta, found.converged) == (False, 0.01, True)
    assert found.lower <= known.lower <= known.upper <= found.upper
    with pytest.raises(InputError, match="over 5 states"):
        audit(designs.explore_then_commit, ARMS, 8, delta=None)


@pytest.mark.parametrize(
    ("kind", "models", "rounds"),
    [
        (online.UCB, ARMS, 12),
        (online.UCB, FiniteClass.gaussian([[0.7, 0.4]], [0.5, 2.0]), 12),
        (online.ThompsonSampling, ARMS, 200),
    ],
)
def test_the_fast_runs_agree_with_plain_simulation(kind, models, rounds):
    found = audit(kind, models, rounds, ratio=1.5, **PATIENT)
    runs = online.simulate(models, {"it": kind}, rounds, 150, truth=found.hard_model, rng=1)
    error = math.hypot(runs.risk_errors[0], found.risk_errors[found.hardest])
    assert abs(runs.risks[0] - found.estimate) < 4 * error
    np.testing.assert_allclose(found.choices[found.hardest], runs.choices[0], atol=0.2)
    assert found.pulls[found.hardest].sum() == pytest.approx(rounds)


def test_the_agent_plays_while_its_loop_compiles(monkeypatch):
    def cold(*arguments, **options):
        raise NotReady

    monkeypatch.setattr("decopt.online.simulation.kernels.thompson", cold)
    found = audit(online.ThompsonSampling, ARMS, 200, tolerance=59, **PATIENT)
    assert found.cold
    assert np.nansum(found.pulls, axis=1)[found.hardest] == 200
    monkeypatch.setattr(simulated, "simulate", cold)
    found = audit(online.ThompsonSampling, ARMS, 200, **PATIENT)
    assert (found.exact, found.cold, found.runs, found.lower) == (False, True, 0, 0)


def test_numpy_and_the_kernels_weigh_the_endings_alike(monkeypatch):
    design = partial(designs.boin, target=0.25)
    plain = audit(design, TRIAL, 9)
    monkeypatch.setattr(exact, "_NUMPY_SIZE", 1)
    monkeypatch.setattr(exact, "ready", lambda *kernels: True)
    np.testing.assert_allclose(audit(design, TRIAL, 9).to_frame(), plain.to_frame(), atol=1e-13)


@pytest.mark.parametrize("mean", [0.02, 0.4, 0.97])
def test_each_confidence_bound_fails_as_rarely_as_it_says(mean):
    ones = np.arange(41)
    ends = np.array(
        [betting.bounds(betting.histogram(1.0 * (ones[:-1] < k)), 0.1, 0.1) for k in ones]
    )
    chances = binom.pmf(ones, 40, mean)
    assert chances @ (ends[:, 0] > mean) <= 0.1
    assert chances @ (ends[:, 1] < mean) <= 0.1
    assert chances @ np.ptp(ends, axis=1) < 0.45


class Stubborn:
    def act(self, available=None):
        return online.UCB(3).act(available=["2"])

    def update(self, choice, outcome):
        pass


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (
            TallyAgent(TRIAL, lambda n, y: "3" if y[0] else "1"),
            r'"3" at pulls \[1, 0, 0\] and totals \[1,',
        ),
        (TallyAgent(TRIAL, lambda n, y: "x" if n[0] else "1"), r"'x' at pulls \[1, 0, 0\]"),
        (TallyAgent(TRIAL, lambda n, y: [math.nan, 1, 0]), r"at pulls \[0, 0, 0\]"),
        (TallyAgent(TRIAL, FromCurrent(lambda n, y, at: 1 / at)), r"ZeroDivision.*pulls \[0,"),
        (TallyAgent(TRIAL, lambda n, y: "1", lambda n, y: 7), r"recommend.*pulls \[3, 0, 0\]"),
        (Stubborn(), r'"3" at pulls \[0, 0, 0\].*not allowed'),
        (designs.boin, "give an agent, or a factory"),
        (designs.equal_split(2), "2 other decisions"),
    ],
)
def test_a_faulty_design_is_told_where(agent, cause):
    with pytest.raises(InputError, match=cause):
        audit(agent, TRIAL, 3, allowed=no_skipping)


def test_the_words_give_the_best_design_and_an_early_stop():
    found = audit(TallyAgent(ARMS, lambda n, y: None if n.any() else 0), ARMS, 6)
    assert found.upper < found.minimax.lower
    for text in (repr(found), found.statement(), found._repr_html_()):
        assert all(part in text for part in ("right", "best design", "stop early", "0.1501"))
    assert found.to_frame().loc["right"].tolist() == pytest.approx([0.15, 0, 0, 1, 1, 0])


@pytest.mark.parametrize(
    "models", [TRIAL, BOX, ParametricClass(lambda t: t * [1, 0.5], [(0, 1)], noise="bernoulli")]
)
def test_the_plot_marks_the_hard_model(models):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    found = audit(designs.equal_split, models, 3, loss="simple", time_limit=0.3)
    ax = decopt.plots.plot_audit(found, ax=figure.subplots())
    star = next(line for line in ax.lines if line.get_marker() == "*").get_xydata()[0]
    place = [found.hardest] if models.is_finite else [*found.hard_model.theta]
    assert star.tolist() == [*place, found.estimate][:2]
