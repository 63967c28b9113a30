"""The exact recursion, the design behind its upper end, and their saved forms."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import decopt
from decopt import FiniteClass, InputError, bayes_risk, minimax_risk, no_skipping, verify
from decopt.core.experiment import REGRET
from decopt.noise import Binomial, Gaussian
from decopt.risk.covering import Covering
from decopt.risk.region import StatedRegion
from decopt.risk.tally import kernels, stand_ins
from tests.campaigns import tallies as campaigns

EXACT = {"method": "tally", "time_limit": 1e4}
TOXICITY = np.array([[0.25, 0.45, 0.6], [0.1, 0.25, 0.45], [0.05, 0.1, 0.25]])
DOSES = FiniteClass(
    TOXICITY, noise="bernoulli", rewards=-abs(TOXICITY - 0.25), decision_names=["5", "10", "20"]
)
COINS = FiniteClass.bernoulli([[0.7, 0.4], [0.4, 0.7]])


def tilted(theta):
    return 0.5 + theta * [1, -1]


def test_a_cell_that_was_halved_to_a_point_has_that_models_gaps():
    covering = Covering.of(decopt.ParametricClass(tilted, [(0, 0.25)], noise="bernoulli"))
    point = np.array([[0.25]])
    _, gaps, _ = covering.corners(point, point, REGRET, 3)
    assert gaps[0] == pytest.approx(np.array([[0, 0.5]] * 2))


@pytest.mark.parametrize("seed", range(48))
def test_the_exact_risk_is_in_the_bracket(seed):
    campaigns.check_exact_risk(seed)


@pytest.mark.parametrize("seed", range(48, 72))
def test_the_numpy_stand_ins_give_it_too(seed, monkeypatch):
    for name in ("fill_chances", "add_losses", "step_back", "step_forward", "add_endings"):
        monkeypatch.setattr(kernels, name, getattr(stand_ins, name))
    campaigns.check_exact_risk(seed)


@pytest.mark.parametrize("seed", range(4))
def test_the_upper_end_holds_on_the_whole_box(seed):
    campaigns.check_box(seed)


def test_two_arms_under_uniform_priors_have_the_known_value():
    # Two pulls win 1/2, and then 2/3 after a win or 1/2 after a loss: 13/12 in all.
    nodes, weights = np.polynomial.legendre.leggauss(3)
    means = np.array([(a, b) for a in nodes for b in nodes]) / 2 + 0.5
    prior = np.outer(weights, weights).ravel() / 4
    result = bayes_risk(FiniteClass.bernoulli(means), 2, prior, **EXACT)
    assert 2 * prior @ means.max(axis=1) - result.value == pytest.approx(13 / 12)


def test_a_table_of_every_state_is_verified_too(monkeypatch):
    monkeypatch.setattr("decopt.risk.tally.game._MOST_LISTED", 0)
    result = bayes_risk(DOSES, 6, [1, 2, 3], loss="error", cohort=2, allowed=no_skipping, **EXACT)
    assert result.guarantee.options["states"] is None
    assert verify(result)
    assert result.agent().act().name == "5"


def test_threads_change_no_digit(monkeypatch):
    alone = minimax_risk(DOSES, 9, loss="simple", **EXACT)
    monkeypatch.setattr("decopt.risk.tally.counts._LEAST_SHARED_WORK", 0)
    shared = minimax_risk(DOSES, 9, loss="simple", **EXACT)
    assert (shared.lower, shared.upper) == (alone.lower, alone.upper)


def test_the_agent_obeys_the_rules_and_has_its_risk():
    result = minimax_risk(DOSES, 6, loss="error", cohort=2, allowed=no_skipping, **EXACT)
    rng, truth, wrong = np.random.default_rng(0), int(result.prior.argmax()), []
    for _ in range(300):
        agent, played = result.agent(rng=rng), []
        for _ in range(3):
            choices = [agent.act(), agent.act()]
            assert choices[0].decision == choices[1].decision <= max(played, default=-1) + 1
            played.append(choices[0].decision)
            for choice in choices:
                agent.update(choice, int(rng.random() < TOXICITY[truth, choice.decision]))
        wrong.append(agent.recommend() != DOSES.decision_names[truth])
        assert wrong[-1] == (agent.recommend() != DOSES.decision_names[truth])
    assert np.mean(wrong) == pytest.approx(result.upper, abs=3 * 0.5 / 300**0.5)


def test_the_protocol_alone_gives_the_same_risk():
    result = minimax_risk(DOSES, 4, loss="error", cohort=2, allowed=no_skipping, **EXACT)
    frame, names = result.agent().to_frame(), list(DOSES.decision_names)
    columns = [f"{what} of {name}" for what in ("pulls", "total") for name in names]

    def risk(truth, state):
        total = 0.0
        for _, row in frame[(frame[columns] == state).all(axis=1)].iterrows():
            if isinstance(row["recommend"], str):
                total += row["chance"] * (row["recommend"] != names[truth])
                continue
            dose = names.index(row["play"])
            q, one = TOXICITY[truth, dose], np.eye(3, dtype=int)[dose]
            for toxic, chance in enumerate([(1 - q) ** 2, 2 * q * (1 - q), q * q]):
                after = state + np.append(2 * one, toxic * one)
                total += row["chance"] * chance * risk(truth, after)
        return total

    worst = max(risk(truth, np.zeros(6, int)) for truth in range(3))
    assert worst == pytest.approx(result.upper, rel=1e-6)


def test_the_agent_saves_and_goes_on_outside_its_table(tmp_path):
    agent = minimax_risk(COINS, 4, cohort=2, **EXACT).agent(rng=0)
    agent.update(agent.act(), 1)
    agent.save(tmp_path / "agent.json")
    twin = decopt.load(tmp_path / "agent.json")
    assert twin.act().decision == agent.act().decision
    twin.fit([1] * 9, [1] * 9)
    assert (twin.act().name, twin.recommend()) == ("1", "1")
    with pytest.raises(InputError, match="0 or 1"):
        agent.fit([0], [0.5])


def test_a_users_rule_and_function_are_given_again(tmp_path):
    box = decopt.ParametricClass(tilted, {"tilt": (-0.4, 0.4)}, noise="bernoulli")
    rule, path = campaigns.stop_at_two, tmp_path / "risk.json"
    result = minimax_risk(box, 4, loss="simple", allowed=rule, ratio=1.05, **EXACT)
    decopt.save(result, path)
    loaded = decopt.load(path)
    assert repr(loaded) == repr(result)
    np.testing.assert_array_equal(loaded.parameters, result.parameters)
    with pytest.raises(InputError, match="Give it again"):
        verify(loaded)
    assert verify(loaded, function=tilted, allowed=rule)
    assert verify(decopt.load(path, function=tilted, allowed=rule))
    assert not verify(loaded, function=lambda theta: tilted(theta / 2), allowed=rule)
    assert not verify(loaded, function=tilted, allowed=lambda pulls, totals: pulls < 1)


@pytest.mark.parametrize(
    "models",
    [
        decopt.families.apple_tasting(),
        COINS.convex_hull(),
        decopt.ParametricClass(lambda t: 2 * tilted(t), [(-0.5, 0.5)], noise=Binomial(2)),
    ],
    ids=["game", "hull", "binomial"],
)
def test_other_infinite_classes_close(models):
    result = minimax_risk(models, 4, ratio=1.05, **EXACT)
    assert result.converged
    assert verify(result)
    assert result.agent(rng=0).act().round == 1


def test_rules_that_stop_the_run_are_not_dropped_for_a_lower_end():
    def two_rounds(pulls, totals):
        return np.broadcast_to(pulls.sum(axis=-1, keepdims=True) < 2, pulls.shape)

    result = minimax_risk(COINS, 500, allowed=two_rounds)
    assert result.value == pytest.approx(minimax_risk(COINS, 2).value, rel=0.02)
    assert repr(pickle.loads(pickle.dumps(minimax_risk(COINS, 2)))).startswith("Minimax regret")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "wrong"}, "choose from"),
        ({"loss": "simple", "epsilon": 0.1}, "epsilon is for"),
        ({"loss": [[0, 1]]}, "1 rows"),
        ({"loss": [[0, 1], [-1, 0]]}, "at least 0"),
        ({"cohort": 0}, "cohort is 0"),
        ({"allowed": [True, False]}, "function of"),
        ({"allowed": lambda pulls, totals: [True, True]}, "one boolean for each"),
        ({"allowed": lambda pulls, totals: pulls[5]}, "many states at once"),
        ({"sigma": 1}, "sigma is for"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        minimax_risk(COINS, 3, **options)


def test_a_ruinous_decision_does_not_turn_the_others_into_ties():
    means = [[0.7, 0.4, 0.5], [0.4, 0.7, 0.5]]
    models = FiniteClass(means, noise="bernoulli", rewards=np.add(means, [0, 0, -1e12]))
    result = minimax_risk(models, 1, loss="error", **EXACT)
    assert result.lower == pytest.approx((0.3 + 0.4) / 2)
    assert verify(result)
    chosen = decopt.dec(models, 0.0, reference=0, kind="pac", losses="error")
    assert chosen.value == pytest.approx(0.5)
    assert verify(chosen)


def stop_late(pulls, totals):
    return np.broadcast_to(pulls.sum(axis=-1, keepdims=True) < 300, pulls.shape)


def stop_after_losses(pulls, totals):
    return np.broadcast_to(totals.sum(axis=-1, keepdims=True) > -3, pulls.shape)


@pytest.mark.parametrize("rule", [stop_late, stop_after_losses])
def test_a_stop_is_found_late_in_the_run_and_far_from_the_means(rule):
    models = FiniteClass.gaussian([[0.01, 0], [0, 0.01]], 1.0)
    result = minimax_risk(models, 10**5, allowed=rule, method="change-of-measure", time_limit=1e4)
    assert result.lower == 0  # The method ignores the rules, so it must decline.


def test_a_rule_for_single_rounds_proves_nothing_of_cohorts():
    def once(pulls, totals):
        return pulls < 1

    single = minimax_risk(COINS, 6, loss="error", allowed=once, **EXACT)
    triple = minimax_risk(COINS, 6, loss="error", allowed=once, cohort=3, **EXACT)
    assert triple.upper < single.lower
    false = replace(single, terms=triple.terms, upper=np.inf, value=np.inf)
    assert "another experiment" in verify(false).reason


def test_the_hard_models_must_have_the_noise_of_the_box():
    loud, quiet = (
        decopt.ParametricClass(tilted, [(-0.4, 0.4)], noise=Gaussian(sigma)) for sigma in (9, 0.1)
    )
    result = minimax_risk(loud, 20, method="change-of-measure", time_limit=1e4)
    assert verify(result)
    assert "hard models" in verify(replace(result, region=StatedRegion.of(quiet))).reason
    bare = decopt.ParametricClass(tilted, [(-0.4, 0.4)])
    assert verify(minimax_risk(bare, 20, sigma=9, method="change-of-measure", time_limit=1e4))


def test_a_table_may_not_choose_before_its_agent_would():
    result = minimax_risk(COINS, 1, loss="error", **EXACT)
    early = {"blocks": [[0, 0], [1, 0]], "lengths": [2, 1], "states": [0, 0, 0], "moves": [2, 3, 2]}
    options = result.guarantee.options | {"chances": None} | early
    edited = replace(result, upper=0.6, value=0.6)
    edited = replace(edited, guarantee=replace(result.guarantee, options=options))
    assert "breaks the rules" in verify(edited).reason
