import math
import pickle
import re
from functools import partial

import numpy as np
import pytest

from decopt import (
    AccuracyError,
    FiniteClass,
    InputError,
    LinearClass,
    Mixture,
    PolytopeClass,
    Randomized,
    StepSolver,
    dec,
)
from decopt.classes.base import ModelClass
from decopt.online import E2D, ExponentialWeights, GradientDescent, simulate
from decopt.programs import GameProgram
from tests.campaigns.online import check_pathwise

MEANS = 0.3 + 0.4 * np.eye(3)
NEEDLES = FiniteClass.bernoulli(MEANS)
outside_the_class = pytest.mark.filterwarnings("ignore:The outcomes fit no model")


def play(agent, draw, rounds):
    choices = []
    for _ in range(rounds):
        choices.append(agent.act())
        agent.update(choices[-1], draw(choices[-1].decision))
    return choices


def coin(means, seed=99):
    rng = np.random.default_rng(seed)
    return lambda decision: int(rng.random() < means[decision])


@pytest.mark.parametrize("seed", range(40))
def test_the_pathwise_inequality_holds(seed):
    check_pathwise(seed)


def test_a_choice_carries_the_step_that_was_solved():
    for choice in play(E2D(NEEDLES, rounds=100, rng=0), coin(MEANS[1]), 8):
        step = StepSolver(NEEDLES, solver="highs").solve(
            choice.gamma, reference=choice.reference, penalties=choice.penalties
        )
        assert choice.dec == pytest.approx(step.value, abs=1e-6)
    assert (choice.round, choice.name) == (8, str(choice.decision))
    assert "Round 8: play" in repr(choice)


def test_decisions_are_drawn_by_p():
    agent = E2D(FiniteClass([[0.9, 0.0], [0.0, 0.1]]), gamma=0, rng=0)
    share = np.mean([agent.act().decision for _ in range(1000)])
    assert agent.act().p == pytest.approx([0.9, 0.1])
    assert share == pytest.approx(0.1, abs=0.03)


def test_gamma_is_a_number_or_a_schedule():
    for gamma, expected in [(7, [7, 7, 7]), (lambda t: t * t, [1, 4, 9])]:
        choices = play(E2D(NEEDLES, gamma=gamma), coin(MEANS[0]), 3)
        assert [choice.gamma for choice in choices] == expected


def test_a_given_gamma_plays_the_plain_minimiser():
    for choice in play(E2D(NEEDLES, gamma=9, rng=0), coin(MEANS[1]), 8):
        assert choice.dec == pytest.approx(dec(NEEDLES, 9, reference=choice.reference).value)


@pytest.mark.parametrize("planned", [True, False])
def test_the_default_certificate_grows_as_a_root(planned):
    bounds = []
    for rounds in (100, 1600):
        models = FiniteClass.bernoulli(0.5 + np.eye(3) / rounds**0.5)
        agent = E2D(models, rounds=rounds if planned else None, rng=0)
        choices = play(agent, coin(models.means[0]), rounds)
        certificate = agent.certificate()
        assert sum(choice.penalties[0] for choice in choices) < certificate.penalties
        assert sum(choice.p @ models.gaps[0] for choice in choices) < certificate.bound
        bounds.append(certificate.bound)
    assert 3 < bounds[1] / bounds[0] < 5.5


def test_the_default_buys_costly_information_when_the_run_is_long_enough():
    models = FiniteClass.bernoulli([[0.55, 0.45, 0.4], [0.45, 0.55, 0.6]])
    blind = FiniteClass(
        [[0.5, 0.5, 0.4], [0.5, 0.5, 0.6]], noise="bernoulli", rewards=models.means * [1, 1, 0]
    )
    assert E2D(blind, rounds=100).act().p[2] == 0
    assert E2D(blind, rounds=10_000).act().p[2] > 0


def test_separate_rewards_may_have_any_unit():
    chances = np.random.default_rng(0).uniform(0.3, 0.7, (6, 3))
    first, second = (
        play(
            E2D(FiniteClass(chances, noise="bernoulli", rewards=chances * unit), rng=0),
            coin(chances[0]),
            20,
        )
        for unit in (1, 128)
    )
    assert np.array([c.p for c in first]) == pytest.approx(
        np.array([c.p for c in second]), abs=1e-6
    )


def test_unknown_noise_gives_no_bound_and_a_given_one_is_printed():
    models = FiniteClass([[1, 0], [0, 1]])
    unknown, given = E2D(models, gamma=2), E2D(models, gamma=2, sigma=20)
    for agent in (unknown, given):
        play(agent, lambda decision: 20.0, 1)
    assert unknown.certificate().bound == ExponentialWeights(models).error_bound(0.1) == math.inf
    assert "Give sigma" in repr(unknown.certificate())
    assert "scale at most 20.0" in repr(given.certificate())


def test_a_certificate_is_true_as_printed():
    agent = E2D(NEEDLES, gamma=4.0000049, rng=0)
    play(agent, coin(MEANS[0]), 3)
    certificate = agent.certificate(1e-7)
    bound, chance = re.search(r"at most (\S+), with probability (\S+)", repr(certificate)).groups()
    assert float(bound) >= certificate.bound
    assert 1 - 1.001e-7 < float(chance) <= 1 - 1e-7
    assert "4.00001" in repr(certificate)


@pytest.mark.parametrize(("level", "unit"), [(100, 1), (0, 1 / 64)])
def test_means_alone_may_have_any_level_and_unit(level, unit):
    def totals(level, unit):
        rng = np.random.default_rng(1)
        agent = E2D(FiniteClass(level + unit * MEANS), rounds=60, rng=0)
        choices = play(agent, lambda at: level + unit * (MEANS[1, at] + rng.normal()), 60)
        return sum(choice.p for choice in choices)

    assert totals(level, unit) == pytest.approx(totals(0, 1), abs=1e-5)


def test_a_discount_follows_a_change():
    truths = [0] * 300 + [2] * 300
    agents = {"plain": E2D, "discounted": partial(E2D, discount=0.97)}
    plain, discounted = simulate(
        NEEDLES, agents, 600, 3, truths=truths, against="each", rng=0
    ).totals
    assert discounted.mean() < plain.mean() / 2


def test_a_context_of_a_finite_class_solves_that_contexts_actions():
    cells = np.random.default_rng(0).uniform(0.2, 0.8, (5, 2, 3))
    models = FiniteClass.contextual(cells, [0.5, 0.5], [[0, 0], [1, 2]], noise="bernoulli")
    agent, likelihood = E2D(models, gamma=8, rng=0), np.ones(5)
    for context in (0, 1, 1, 0):
        choice = agent.act(context)
        at_context = FiniteClass.bernoulli(cells[:, context])
        expected = dec(at_context, 8, reference=Mixture(likelihood / likelihood.sum()))
        assert (len(choice.p), choice.dec) == (3, pytest.approx(expected.value))
        agent.update(choice, 1)
        likelihood *= cells[:, context, choice.decision]
    assert len(agent.act().p) == 2
    with pytest.raises(InputError, match="has none"):
        E2D(NEEDLES).act(0)


@pytest.mark.parametrize("delta", [None, 0.1])
def test_a_settled_estimate_is_not_solved_again_and_can_still_change(delta, monkeypatch):
    monkeypatch.setattr("decopt.online.fit.misfit.LIMIT", math.inf)  # The truth will switch.
    models = FiniteClass.bernoulli([[0.9, 0.1], [0.1, 0.9]])
    agent = E2D(models, gamma=lambda t: 0.1 if t == 40 else 5, delta=delta, rng=0)
    choices = play(agent, coin([1, 0]), 40) + play(agent, coin([0, 1]), 100)
    assert choices[30].p is choices[31].p
    assert choices[30].reference.weights.tolist() == [1, 0]
    assert choices[-1].reference.weights.tolist() == [0, 1]
    for choice in choices:
        step = StepSolver(models).solve(choice.gamma, reference=choice.reference, kept=choice.kept)
        assert choice.dec == pytest.approx(step.value, abs=1e-9)


def test_a_bad_schedule_leaves_the_round_unplayed():
    agent = E2D(NEEDLES, gamma=lambda t: -1.0)
    with pytest.raises(InputError, match=r"gamma\(1\) is -1.0"):
        agent.act()
    assert agent.played == agent.certificate().rounds == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": math.nan}, "gamma is nan"),
        ({"rounds": 0}, "rounds is 0"),
        ({"delta": 1}, "delta is 1"),
        ({"estimator": ExponentialWeights}, "give an object with predict"),
        ({"estimator": ExponentialWeights(FiniteClass([[0, 1, 0]]))}, "the same class"),
        ({"estimator": GradientDescent(3), "delta": 0.1}, "active"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        E2D(NEEDLES, **options)


def test_the_certificate_adds_up_and_holds():
    agent = E2D(NEEDLES, gamma=20, rng=0)
    choices = play(agent, coin(MEANS[2]), 100)
    certificate = agent.certificate(0.1)
    assert certificate.dec_sum == pytest.approx(sum(choice.dec for choice in choices))
    assert certificate.bound == pytest.approx(certificate.dec_sum + 20 * math.log(3 / 0.1**2))
    assert sum(choice.p @ NEEDLES.gaps[2] for choice in choices) < certificate.bound
    assert "with probability 0.9" in repr(certificate)


def test_late_feedback_teaches_the_same_and_withholds_the_bound():
    agent = E2D(NEEDLES, rounds=50, rng=0)
    choices = [agent.act() for _ in range(9)]
    estimator = ExponentialWeights(NEEDLES)
    for choice in choices:
        estimator.update(choice.decision, choice.round % 2)
    for choice in reversed(choices):
        agent.update(pickle.loads(pickle.dumps(choice)), choice.round % 2)
    assert agent.estimator.weights == pytest.approx(estimator.weights)
    assert agent.certificate().bound == math.inf
    assert "came late" in repr(agent.certificate())


def test_an_open_bracket_is_played_and_counted():
    agent = E2D(NEEDLES, gamma=3, tolerance=1e-300, rng=0)
    with pytest.raises(AccuracyError):
        StepSolver(NEEDLES, tolerance=1e-300).solve(3, reference=Mixture([1 / 3] * 3))
    assert agent.act().p == pytest.approx([1 / 3] * 3)
    assert agent.certificate().misses == 1


def test_an_outcome_that_every_model_rules_out_changes_nothing_under_a_discount():
    agent = E2D(FiniteClass.bernoulli([[1.0], [1.0]]), discount=0.9, rng=0)
    agent.update(agent.act(), 1)
    choice = agent.act()
    before = pickle.dumps(agent)
    with pytest.raises(InputError, match="every model rules out"):
        agent.update(choice, 0)
    assert pickle.dumps(agent) == before


@pytest.mark.parametrize("options", [{}, {"delta": 0.1}, {"divergence": "kl"}])
def test_a_truth_outside_the_class_keeps_it_running(options, monkeypatch):
    monkeypatch.setattr("decopt.online.fit.misfit.LIMIT", math.inf)
    models = FiniteClass.bernoulli([[1e-9, 0.2], [0.9, 1e-9], [1e-200, 1e-200]])
    choices = play(E2D(models, rng=0, **options), coin([0.5, 0.5]), 300)
    assert all(math.isfinite(choice.dec) for choice in choices)


def test_a_confidence_set_stops_exploring_for_unlikely_models():
    means = [[0.5, 0.4], [0.5, 0.9]]
    models = FiniteClass.bernoulli(means)
    whole = play(E2D(models, gamma=1, rng=0), coin(means[0]), 200)[-1]
    shrunk = play(E2D(models, gamma=1, delta=0.05, rng=0), coin(means[0]), 200)[-1]
    assert whole.p[1] > 0.3
    assert (shrunk.p[1], shrunk.kept.tolist()) == (0, [True, False])


def test_a_certificate_with_no_chance_attached_assumes_that_the_set_kept_the_truth():
    means = np.array([[0.5, 0.4], [0.5, 0.9]])
    agent = E2D(FiniteClass.bernoulli(means), gamma=0, delta=0.5, discount=0.999, rng=0)
    agent.fit([1] * 3, [0] * 3)  # Bad luck for the second model, which is the truth.
    regret = sum(choice.p[0] * 0.4 for choice in play(agent, coin(means[1]), 20))
    certificate = agent.certificate()
    assert regret > 7 > certificate.dec_sum
    assert "the confidence set never lost it" in repr(certificate)


def test_each_kind_of_finite_class_gets_an_estimator_that_suits_it():
    gaussian = FiniteClass.gaussian(MEANS, 0.5)
    for models, options, kind, loss in [
        (NEEDLES, {}, Mixture, "log"),
        (gaussian, {}, Randomized, "log"),
        (gaussian, {"divergence": "squared"}, Mixture, "log"),
        (FiniteClass(MEANS), {"sigma": 0.5}, Mixture, "square"),
    ]:
        agent = E2D(models, rounds=300, rng=0, **options)
        last = play(agent, coin(MEANS[1]), 300)[-1]
        assert (type(last.reference), agent.estimator.loss) == (kind, loss)
        assert last.p[1] > 0.9
        assert agent.certificate().bound < math.inf


def test_it_reads_the_code_arms_that_are_never_best():
    bits = (np.arange(16)[:, None] >> np.arange(4)) & 1
    models = FiniteClass.bernoulli(np.hstack([0.5 + 0.1 * np.eye(16), np.where(bits, 0.4, 0.05)]))
    assert E2D(models, rounds=2000).act().p[16:].sum() > 0.9


def test_it_learns_a_polytope():
    models = PolytopeClass.lipschitz([0, 0.5, 1], 4.0, bounds=(0, 2))
    result = simulate(models, {"E2D": E2D}, 40, 1, truth=[0.0, 2.0, 0.5], sigma=0.2, rng=0)
    assert result.regret[0, -1] - result.regret[0, 19] < 0.25 * 20 * 3.5 / 3


def test_it_plays_a_hull_whose_reference_is_its_means():
    assert play(E2D(NEEDLES.convex_hull(), rng=0), coin(MEANS[0]), 2)[-1].dec < math.inf
    with pytest.raises(InputError, match="Give an estimator"):
        E2D(FiniteClass.categorical([[[0.5, 0.5]]], [0, 1]).convex_hull())


class Poisson:
    """A class written to the protocols alone, which takes only a member as the reference."""

    default_divergence = "hellinger"
    model_names = decision_names = ("north", "south", "west")
    means = 1 + 2 * np.eye(3)

    def program(self, gamma, reference, divergence):
        roots = np.sqrt(self.means)
        distances = -2 * np.expm1(-((roots - roots[reference]) ** 2) / 2)
        return GameProgram.from_tables(3 - self.means, distances, gamma)

    def log_likelihood(self, decision, outcome):
        return outcome * np.log(self.means[:, decision]) - self.means[:, decision]

    def sample(self, model, decision, *, rng=None):
        return np.random.default_rng(rng).poisson(self.means[model, decision])


def test_a_class_that_a_user_wrote_works():
    agent = E2D(Poisson(), rounds=100, rng=0)
    rng = np.random.default_rng(0)
    last = play(agent, lambda decision: Poisson().sample(2, decision, rng=rng), 60)[-1]
    assert (last.reference.weights.tolist(), last.name) == ([0, 0, 1], "west")
    assert agent.certificate().bound < math.inf  # Its table gives it a Randomized reference.
    assert simulate(Poisson(), {"E2D": E2D}, 100, 3, rng=0).regret[0, -1] < 25
    with pytest.raises(InputError, match="a Poisson cannot"):
        E2D(Poisson(), delta=0.1)


def test_an_estimator_that_a_user_wrote_works():
    class Averages:
        def __init__(self):
            self.wins, self.pulls = np.ones(3), np.full(3, 2.0)

        def predict(self, context=None):
            return self.wins / self.pulls

        def update(self, decision, outcome, context=None):
            self.wins[decision] += outcome
            self.pulls[decision] += 1

    choices = play(E2D(NEEDLES, rounds=300, estimator=Averages(), rng=0), coin(MEANS[0]), 300)
    assert np.mean([choice.decision == 0 for choice in choices]) > 0.6


def test_anytime_e2d_balances_the_dec_against_the_error_so_far():
    # Unrelated arms have dec = (A - 1) / (4 gamma), so the best gamma is known.
    agent = E2D(LinearClass.bandit(3), gamma="anytime", sigma=1.0, rng=0)
    for choice in play(agent, coin(MEANS[0]), 7):
        error = agent.estimator.typical_error(choice.round) / choice.round
        least = 2 * math.sqrt(error / 2)
        assert least <= choice.dec + choice.gamma * error <= 1.02 * least


class Mirrored(ModelClass):
    """A new kind of class, which knows nothing of agents."""

    default_divergence, can_mask = "hellinger", True

    def __init__(self, gap):
        self.table = FiniteClass.bernoulli([[0.5 + gap, 0.5], [0.5, 0.5 + gap]])
        self.model_names, self.decision_names = self.table.model_names, self.table.decision_names

    def program(self, gamma, reference, divergence, *, kept=None):
        return self.table.program(gamma, reference, divergence, kept=kept)

    def finite(self):
        return self.table


def test_a_new_kind_of_class_is_played_and_simulated_as_its_table_is():
    models = Mirrored(0.3)
    ours, theirs = (simulate(it, {"E2D": E2D}, 30, runs=3, rng=0) for it in (models, models.table))
    assert ours.totals.any()
    assert ours.totals.tolist() == theirs.totals.tolist()
    agent = E2D(models, rounds=30, rng=0)
    agent.update(agent.act(), 1)
    assert agent.act().penalties.any()
    assert agent.certificate().bound < np.inf
