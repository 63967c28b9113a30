"""A class that the outcomes refute voids the certificate, and a right one is left alone."""

import math
import threading

import numpy as np
import pytest
from scipy import integrate, optimize, stats

from decopt import (
    DecoptWarning,
    FiniteClass,
    InputError,
    LinearClass,
    MDPClass,
    ParametricClass,
    PartialMonitoring,
    PolytopeClass,
    Position,
    TabularMDP,
)
from decopt.classes.base import Extent, ModelClass
from decopt.noise import Binomial, Exponential, Poisson
from decopt.online import (
    E2D,
    AdaCB,
    ExO,
    ExponentialWeights,
    InformationDirectedSampling,
    LeastSquares,
    LinUCB,
    SquareCB,
    ThompsonSampling,
    load,
    simulate,
)
from decopt.online.fit import evidence
from decopt.online.fit.evidence import Errors, Frequencies, Rates, excess_scatter
from decopt.online.state import State

MEANS = np.array([[0.6, 0.5], [0.3, 0.6]])
COINS = FiniteClass.bernoulli(MEANS, decision_names=["a", "b"])
RIGHT, WRONG = MEANS[0], np.array([0.9, 0.9])
refutes = lambda: pytest.warns(DecoptWarning, match="fit no model")  # noqa: E731


class Stubborn:
    """An estimator that learns nothing, and claims a small error."""

    def predict(self, context=None):
        return RIGHT

    def update(self, decision, outcome, context=None):
        pass

    def error_bound(self, delta):
        return 1.0


def line(theta):
    return theta * [-0.3, 0.1] + RIGHT


def branching(theta):
    return line(theta) if theta[0] > 0.5 else line(theta * theta)


def coin(mean, rng):
    return int(rng.random() < mean)


def normal(mean, rng):
    return rng.normal(mean, 0.3)


def log(means, draw, rounds=400):
    rng = np.random.default_rng(0)
    return [0, 1] * (rounds // 2), [draw(means[at % 2], rng) for at in range(rounds)]


CHANCES = np.stack([1 - MEANS, MEANS / 2, MEANS / 2], axis=-1)
SYMBOLS = FiniteClass.categorical(CHANCES, [0, 1, 2])
KINDS = {
    "bernoulli": (COINS, coin),
    "means": (FiniteClass(MEANS), normal),
    "gaussian": (FiniteClass.gaussian(MEANS, 0.3), normal),
    "own sigmas": (FiniteClass.gaussian(MEANS, [[0.3, 0.3], [0.1, 0.2]]), normal),
    "poisson": (FiniteClass(9 * MEANS, noise=Poisson()), lambda m, rng: rng.poisson(9 * m)),
    "exponential": (FiniteClass(MEANS, noise=Exponential()), lambda m, rng: rng.exponential(m)),
    "binomial": (FiniteClass(5 * MEANS, noise=Binomial(5)), lambda m, rng: rng.binomial(5, m)),
    "categorical": (SYMBOLS, lambda m, rng: coin(m, rng) * rng.integers(1, 3)),
    "unseen rewards": (FiniteClass(MEANS, noise="bernoulli", rewards=-MEANS), coin),
    "hull": (COINS.convex_hull(), coin),
    "hull of means": (FiniteClass(MEANS).convex_hull(), coin),
    "polytope": (PolytopeClass.box([0, 0], [0.6, 0.6]), coin),
    "linear": (LinearClass([[0.6], [-0.5]]), None),
    "ball": (LinearClass(np.eye(2), radius=0.8), coin),
    "parametric": (ParametricClass(line, [(0, 1)], noise="bernoulli"), coin),
    "parametric means": (ParametricClass(line, [(0, 1)]), coin),
    "untraceable": (ParametricClass(branching, [(0, 1)], noise="bernoulli"), coin),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_class_is_refuted_only_when_wrong(kind, tmp_path):
    (models, draw), right = KINDS[kind], RIGHT
    if draw is None:
        draw, right = normal, [0.6, -0.5]
    agent = E2D(models, rng=0)
    agent.fit(*log(right, draw))
    assert not agent.refuted
    assert not agent.certificate().refuted
    agent = E2D(models, rng=0)
    with refutes() as caught:
        agent.fit(*log(WRONG + 0.3 * (draw is normal), draw, 600))
    certificate = agent.certificate()
    assert (agent.refuted, certificate.refuted, certificate.bound) == (True, True, math.inf)
    assert "refute the class" in str(certificate)
    assert "where the nearest model" in str(certificate)
    assert ("a search found" in str(caught[0].message)) == (kind == "untraceable")
    agent.save(tmp_path / "agent.json")
    given = {"models": models} if isinstance(models, ParametricClass) else {}
    assert load(tmp_path / "agent.json", **given).certificate().notes == certificate.notes
    assert agent.handed_over == certificate.handed_over == (kind != "unseen rewards")
    assert ("Thompson" in str(agent)) == ("Thompson" in str(certificate)) == agent.handed_over
    agent.fit(*log([0.05, 0.95], draw, 200))
    agent.save(tmp_path / "agent.json")
    p = agent.act().p
    assert p[1] > 0.99 or not agent.handed_over
    assert agent.recommend() == (agent.decision_names[1] if agent.handed_over else None)
    assert load(tmp_path / "agent.json", **given).act().p.tolist() == p.tolist()


@pytest.mark.parametrize(
    "build",
    [
        lambda: E2D(COINS, rounds=600, rng=0),
        lambda: E2D(COINS, estimator=Stubborn(), rng=0),
        lambda: SquareCB(COINS, rng=0),
        lambda: AdaCB(COINS, rng=0),
        lambda: ExO(COINS, eta=0.01, rng=0),
    ],
)
def test_every_certificate_is_voided_in_play(build):
    agent, rng = build(), np.random.default_rng(0)
    agent.warns = False
    agent.update(agent.act(), 1)
    assert agent.certificate().bound < math.inf
    for _ in range(150):
        agent.update(agent.act(), coin(0.95, rng))
    assert agent.certificate().bound == math.inf
    assert agent.certificate().refuted


LINE = LinearClass([[1.0], [0.5], [0.2]])
FALLING = FiniteClass.bernoulli([[0.5, 0.2, 0.1], [0.6, 0.3, 0.1]])


@pytest.mark.parametrize(
    ("kind", "models"),
    [(kind, FALLING) for kind in (InformationDirectedSampling, ThompsonSampling, E2D, AdaCB)]
    + [(kind, LINE) for kind in (ThompsonSampling, E2D, SquareCB, LinUCB)],
)
def test_a_refuted_agent_plays_the_chance_of_being_best(kind, models):
    agent, wins = kind(models, floor=0.01, rng=0), np.array([60, 150, 156])
    with refutes():
        agent.fit(np.repeat([0, 1, 2], 300), (np.arange(300) < wins[:, None]).ravel())
    draws = np.random.default_rng(0).beta(wins + 0.5, 300.5 - wins, (20000, 3))
    chances = np.bincount(draws.argmax(axis=1)) / 20000
    assert agent.act().p == pytest.approx(0.01 + 0.97 * chances, abs=0.015)
    assert agent.act_many(2)[1].p == pytest.approx(0.01 + 0.97 * chances, abs=0.015)
    assert agent.posterior().chance_best.tolist() == pytest.approx(chances, abs=0.02)
    assert agent.act(available=[True, True, False]).p == pytest.approx([0.01, 0.99, 0])
    agent.allowed = lambda pulls, totals: totals != 150
    assert agent.act().p == pytest.approx([0.01, 0, 0.99])


@pytest.mark.parametrize(
    "models",
    [
        FiniteClass.bernoulli([[0, 0.5], [0, 0.6]]),
        FiniteClass([[0, 0.5], [0, 0.6]], noise="poisson"),
        FiniteClass.categorical([[[1, 0], [0.5, 0.5]]], [0, 1]),
        ParametricClass(lambda theta: theta * [0, 1], [(0, 1)], noise="bernoulli"),
    ],
)
def test_an_outcome_that_only_the_models_rule_out_refutes(models):
    agent = E2D(models, rng=0)
    with pytest.raises(InputError, match="row 1"):
        agent.fit([0, 0], [1, -1])
    assert not agent.refuted
    with refutes():
        agent.fit([0], [1])
    agent.fit([0, 1] * 20, [1, 0, 1, 1] * 10)
    assert agent.act().p[0] > 0.95


def test_after_a_hand_over_each_context_has_its_own_best_action():
    cells = np.full((1, 2, 2), 0.5)
    models = FiniteClass.contextual(cells, [0.5, 0.5], [[0, 0], [1, 0]], noise="bernoulli")
    for agent in SquareCB(models), E2D(models):
        with refutes():
            agent.fit([0, 1, 0, 1] * 30, [0, 1, 1, 0] * 30, [0, 0, 1, 1] * 30)
        assert min(agent.act(0).p[1], agent.act(1).p[0]) > 0.99
        assert [agent.recommend(0), agent.recommend(1)] == ["1", "0"]
        with pytest.raises(InputError, match="context"):
            agent.act(2)
    assert agent.act().p[1] > 0.99


@pytest.mark.parametrize("models", [COINS, KINDS["gaussian"][0], KINDS["exponential"][0]])
@pytest.mark.parametrize("truth", [[0.15, 0.05], [0.59, 0.51]])
def test_a_simulation_outside_the_class_is_the_agents_own(models, truth):
    class Uncompiled(ThompsonSampling):
        pass

    agents = {"compiled": ThompsonSampling, "own": Uncompiled}
    regret = simulate(models, agents, 200, 2, truth=truth, rng=0).regret
    np.testing.assert_array_equal(*regret)


def test_it_warns_once_and_bulk_learning_counts():
    for agent in ThompsonSampling(COINS), SquareCB(COINS, estimator=LeastSquares(COINS)):
        with refutes():
            agent.fit(["a", "b"] * 50, [1] * 100)
        agent.fit(["a", "b"] * 200, [1] * 400)
        assert agent.refuted


@pytest.mark.parametrize("kind", ["bernoulli", "binomial", "categorical"])
def test_an_adversary_may_switch_between_members_but_not_leave_them(kind):
    (models, draw), rng = KINDS[kind], np.random.default_rng(0)
    agent, twin = ExO(models, eta=0.01, rng=0), ExO(models, eta=0.01, rng=0)
    twin.warns = False
    for at in range(120):
        choice = agent.act()
        agent.update(choice, draw(MEANS[at // 40 % 2, choice.decision], rng))
        twin.update(twin.act(), 0)
    assert agent.certificate().bound < math.inf == twin.certificate().bound


def test_an_outcome_that_no_model_gives_refutes_under_a_careless_estimator():
    agent = E2D(COINS, estimator=Stubborn())
    with refutes():
        agent.update(agent.act(), 7.0)
    assert agent.certificate().bound == math.inf


def test_noise_wider_than_the_class_says():
    agent = E2D(FiniteClass.gaussian(MEANS, 0.1))
    with pytest.warns(DecoptWarning, match="scatter 3 times"):
        agent.fit([0] * 100, [0.3, 0.9] * 50)


def test_rare_rewards_lift_a_verdict_that_guessed_the_noise():
    agent = E2D(FiniteClass([[1.0, 0.5]]))
    with refutes():
        agent.fit([0] * 100, [0.0, 0.1] * 50)
    assert agent.act().dec == math.inf
    agent.fit([0], [100.0])
    assert not agent.refuted
    assert agent.act().dec < math.inf == agent.certificate().dec_sum


def test_contexts():
    cells = np.array([MEANS, MEANS[::-1]])
    models = FiniteClass.contextual(cells, [0.5, 0.5], [[0, 0], [1, 0]], noise="bernoulli")
    for kind in E2D, SquareCB, lambda it: SquareCB(2, estimator=ExponentialWeights(it)):
        with pytest.warns(DecoptWarning, match="action 1 at context 1"):
            kind(models).fit([1] * 100, [1] * 100, [1] * 100)
    with pytest.warns(DecoptWarning, match="Context . has come"):
        E2D(models).fit([1] * 100, [(0, 0), (0, 1)] * 50)
    E2D(models).fit([1] * 100, [0, 1] * 50, [0] * 100)


def test_a_game():
    game = PartialMonitoring([[0, 1], [1, 0]], [["x", "y"], ["x", "y"]])
    E2D(game).fit([0, 0, 1, 1] * 25, ["x", "y"] * 50)
    with refutes():
        E2D(game).fit([0, 1] * 50, ["x", "y"] * 50)


def test_linear_readings_and_a_rounds_own_features():
    models = LinearClass(np.eye(2), observations=[np.eye(2), [[1, 1]]])
    E2D(models, sigma=0.1).fit([0, 1] * 20, [[1, 2], [3]] * 20)
    with refutes():
        E2D(models, sigma=0.1).fit([0, 1] * 20, [[1, 2], [2]] * 20)
    tables, plane = np.random.default_rng(0).normal(size=(80, 3, 2)), LinearClass(np.eye(2))
    E2D(plane, sigma=0.1).fit([2] * 80, tables[:, 2] @ [1, 2], tables)
    with refutes():
        E2D(plane, sigma=0.1).fit([2] * 80, tables[:, 2, 0] ** 2, tables)


def test_mdps_that_differ_only_in_their_moves():
    def chain(stay):
        moves = np.broadcast_to([[[stay, 1 - stay]], [[0.5, 0.5]]], (2, 2, 2))
        return TabularMDP(moves, np.full((2, 2), 0.5), [1, 0], horizon=2)

    models, policy = MDPClass([chain(0.5), chain(0.3)]), np.zeros((2, 2), dtype=int)
    rng = np.random.default_rng(0)
    right, wrong = ([chain(it).sample(policy, rng=rng) for _ in range(150)] for it in (0.5, 0.9))
    E2D(models).fit([policy] * 150, right)
    with pytest.warns(DecoptWarning, match="step 0, state 0, action 0"):
        E2D(models).fit([policy] * 150, wrong)
    cut = [[(it[0], it[1][:1], it[2][:1], False, True) for it in each] for each in (right, wrong)]
    E2D(models).fit([policy] * 150, cut[0])
    with refutes():
        E2D(models).fit([policy] * 150, cut[1])


def test_the_certificate_names_what_was_hardly_played():
    agent = E2D(COINS)
    agent.fit(["a"] * 40, [0, 1] * 20)
    assert agent.certificate().untested == ("b",)


def test_sums_of_the_first_file_format_still_refute():
    agent = E2D(COINS)
    sums = {"sums": np.array([[200.0, 0, 0], [0, 0, 0]]), "origin": 1.0, "low": 0.0, "high": 0.0}
    state = agent.state()
    state["estimator"]["misfit"] = sums | {"next": math.inf}
    agent.restore(State(state))
    assert '"a" has averaged 1 over 200 rounds' in agent.certificate().notes[0]


def test_a_simulation_silences_only_its_own_agents():
    begun, ended = threading.Event(), threading.Event()

    class Waiting(Stubborn):
        def update(self, decision, outcome, context=None):
            begun.set()
            ended.wait(120)

    agents, results = {"it": lambda models, **_: E2D(models, estimator=Waiting())}, []
    run = lambda: results.append(simulate(COINS, agents, 99, 1, truth=[1.0, 1.0], rng=0))  # noqa: E731
    (thread := threading.Thread(target=run)).start()
    try:
        assert begun.wait(120)
        with refutes():
            E2D(COINS).fit([0] * 99, [1] * 99)
    finally:
        ended.set()
        thread.join()
    assert results


def test_the_evidence_is_a_likelihood_ratio():
    def ratio(seen, mean):
        return math.exp(seen.total(seen.columns(np.array([[mean]]))))

    flips = [Frequencies(np.array([[6.0 - wins, wins]]), 1) for wins in range(7)]
    chances = stats.binom.pmf(range(7), 6, 0.3)
    assert chances @ [ratio(seen, 0.3) for seen in flips] == pytest.approx(1)
    one = np.ones((1, 1))
    counts = [Rates(Poisson(), 3 * one, total / 3 * one, one) for total in range(110)]
    chances = stats.poisson.pmf(range(110), 6)
    assert chances @ [ratio(seen, 2.0) for seen in counts] == pytest.approx(1)

    def waits(total):
        seen = Rates(Exponential(), 3 * one, total / 3 * one, one)
        return ratio(seen, 2.0) * stats.gamma.pdf(total, 3, scale=2)

    # The mixture's total, over one more than itself, is Beta(3, 1).
    assert integrate.quad(waits, 0, 99)[0] == pytest.approx(0.99**3)
    errors = lambda x: ratio(Errors(4 * one, x * one, 2.0), 0.0) * stats.norm.pdf(x)  # noqa: E731
    assert integrate.quad(errors, -20, 20)[0] == pytest.approx(1)
    squares = lambda x: math.exp(excess_scatter(x, 3) + stats.chi2.logpdf(x, 3))  # noqa: E731
    assert integrate.quad(squares, 0, 600)[0] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_the_least_evidence_matches_another_solver(seed):
    rng = np.random.default_rng(seed)
    seen = Errors(rng.integers(5, 500, (3, 1)).astype(float), rng.normal(2, 1, (3, 1)), 1.0)

    def least(means_of, slack, size, evidence=seen):
        cost = lambda x: evidence.total(means_of(x)) / 100  # noqa: E731
        kept = {"type": "ineq", "fun": slack}
        return pytest.approx(
            100 * optimize.minimize(cost, np.full(size, 0.1), constraints=kept, tol=1e-11).fun,
            rel=1e-3,
        )

    rows, matrix = rng.normal(size=(3, 2)), np.vstack([rng.normal(size=(6, 4)), np.eye(4)[0]])
    for radius in None, 0.3:
        ball = least(lambda x: rows @ x[:, None], lambda x, r=radius or 99: r * r - x @ x, 2)
        assert evidence.in_span(seen, rows, radius).evidence == ball
    polytope = least(lambda x: x[:3, None], lambda x: 0.2 - matrix @ x, 4)
    assert evidence.in_polytope(seen, np.arange(3), matrix, np.full(7, 0.2)).evidence == polytope
    means, simplex = rng.uniform(0.2, 0.6, (4, 3, 1)), lambda x: np.append(x, 1 - x.sum())
    hull = least(lambda x: np.tensordot(simplex(x), means, 1), simplex, 3)
    assert evidence.in_hull(seen, means, 0.0).evidence == hull
    flips = Frequencies(rng.integers([1, 300], [99, 900], (3, 2)).astype(float), 1)
    chances = flips.columns(means)
    hull = least(lambda x: np.tensordot(simplex(x), chances, 1).clip(1e-9), simplex, 3, flips)
    assert -1 < evidence.in_hull(flips, chances, 0.0).evidence - hull.expected < 1e-6


def test_a_narrow_spike_that_fits_is_found():
    def spike(theta):
        return np.exp(-(((theta - 0.7391) / 1e-4) ** 2)) * [0.4, 0.4] + 0.5

    agent = E2D(ParametricClass(spike, [(0, 1)], noise="bernoulli"), estimator=Stubborn())
    agent.fit(*log(WRONG, coin))
    assert not agent.refuted


@pytest.mark.parametrize("argument", ["truth", "truths"])
def test_a_truth_is_found_by_the_label_rule(argument):
    models = FiniteClass.bernoulli([[1, 0], [0, 1]], model_names=[1, 0])
    agents = {"first": lambda models, **_: E2D(FiniteClass.bernoulli([[0.6, 0.5]]))}

    def regret(truth):
        given = {argument: truth if argument == "truth" else [truth] * 3}
        return simulate(models, agents, 3, 1, **given).totals.item()

    assert [regret(it) for it in ("1", "0", Position(0), Position(1))] == [0, 3, 0, 3]
    with pytest.raises(InputError, match="in the order"):
        simulate(COINS, {"swapped": ThompsonSampling(["b", "a"])}, 1, 1)
    with pytest.raises(InputError, match="ambiguous"):
        regret(1)


def test_a_new_kind_of_class_is_tested_by_the_extent_that_it_declares():
    class Ordered(ModelClass):
        decision_names = ("a", "b")

        def program(self, *question, **options):
            raise NotImplementedError

        def extent(self):
            return Extent(inequalities=(np.array([[1.0, -1.0]]), np.zeros(1)))

    right, wrong = (SquareCB(Ordered(), sigma=0.1) for _ in range(2))
    right.fit([0, 1] * 20, [0.0, 1.0] * 20)
    with refutes():
        wrong.fit([0, 1] * 20, [1.0, 0.0] * 20)
    assert wrong.refuted
    assert not right.refuted


def test_coins_give_the_evidence_of_their_frequencies():
    counts, wins, means = np.array([[1, 7, 400], [0, 7, 130], [0.2, 0.999, 0.4]])
    seen = evidence.Frequencies(np.column_stack([counts - wins, wins]), 1)
    total = sum(map(evidence.against_coin, counts, wins, means))
    assert total == pytest.approx(seen.total(seen.columns(means[:, None])), abs=1e-10)
