"""``sample_size``, ``risk_curve``, a sampled prior, and the words for a paper."""

import json

import numpy as np
import pytest
from scipy.stats import binom

import decopt
from decopt import FiniteClass, InputError, ParametricClass, verify
from decopt.plots import plot_bounds

EXACT = {"method": "tally", "time_limit": 1e4}
COINS = FiniteClass.bernoulli([[0.7, 0.3], [0.3, 0.7]])
ARMS = ParametricClass(lambda theta: theta, {"a": (0, 1), "b": (0, 1)}, noise="bernoulli")


def majority_error(rounds):
    """Either arm of COINS tosses one coin, so the best choice is by majority."""
    return binom.cdf((rounds - 1) // 2, rounds, 0.7) + binom.pmf(rounds / 2, rounds, 0.7) / 2


@pytest.mark.parametrize("risk", [0.4, 0.25, 0.09])
def test_the_sample_size_is_that_of_a_majority_vote(risk):
    found = decopt.sample_size(COINS, risk, **EXACT)
    least = next(rounds for rounds in range(1, 99) if majority_error(rounds) <= risk)
    assert (found.lower, found.upper, found.converged) == (least, least, True)
    assert f": {least}\n" in repr(found)
    assert verify(found.enough)
    assert found.agent().rounds == least
    assert least == 1 or (verify(found.too_few) and found.too_few.lower > risk)


def test_no_rounds_are_enough_for_models_that_look_alike():
    alike = FiniteClass([[0.5, 0.5]] * 2, noise="bernoulli", rewards=np.eye(2))
    found = decopt.sample_size(alike, 0.1, time_limit=0.5)
    assert found.upper == np.inf
    with pytest.raises(InputError, match="No design"):
        found.agent()
    with pytest.raises(InputError, match="only grows"):
        decopt.sample_size(COINS, 0.1, loss="regret")


def test_a_curve_holds_the_exact_risks_and_their_slope():
    rounds = [9, 1, 3]
    curve = decopt.risk_curve(COINS, rounds, loss="error", **EXACT)
    frame, exact = curve.to_frame(), np.array([*map(majority_error, rounds)])
    assert [*frame.columns] == ["rounds", "lower", "upper"]
    assert ((frame.lower <= exact) & (exact <= frame.upper)).all()
    least, most = curve.exponent_range
    assert least <= np.polyfit(np.log(rounds), np.log(exact), 1)[0] <= most < least + 0.02
    assert plot_bounds(curve).get_ylabel() == "worst chance of a wrong choice"


def test_a_curve_over_sizes():
    def blind(arms):  # No outcome tells anything, so the best choice is a guess.
        return FiniteClass(np.full((arms, arms), 0.5), noise="bernoulli", rewards=np.eye(arms))

    curve = decopt.risk_curve(blind, 1, sizes=[2, 4], loss="error", **EXACT)
    assert curve.upper == pytest.approx([1 / 2, 3 / 4], rel=0.011)
    assert "size 4, 1 round" in repr(curve)
    with pytest.raises(InputError, match="function that takes a size"):
        decopt.risk_curve(COINS, 1, sizes=[2, 4])


def test_a_sampled_prior_brackets_the_closed_form(monkeypatch):
    # Two rounds earn 13/12, and the better of two uniform arms pays 2/3 a round.
    monkeypatch.setattr("decopt.risk.priors._MOST", 3000)
    found = decopt.bayes_risk(ARMS, 2, lambda rng: rng.random(2), rng=0, **EXACT)
    assert 0.2 < found.lower <= 4 / 3 - 13 / 12 <= found.upper < 0.28
    assert "confidence 0.99" in repr(found)
    assert "proved" not in repr(found)
    with pytest.raises(InputError, match="search"):
        verify(found)
    with pytest.raises(InputError, match="outside its bounds"):
        decopt.bayes_risk(ARMS, 2, lambda rng: rng.normal(size=2) + 9)


def test_a_statement_names_the_box_the_rules_and_the_hard_parameters(tmp_path):
    result = decopt.minimax_risk(ARMS, 2, loss="simple", cohort=2, ratio=1.1, **EXACT)
    words, frame = result.statement(), result.to_frame()
    for part in ("a in [0, 1], b in [0, 1]", "in cohorts of 2", "simple regret", "are a="):
        assert part in words
    assert frame.weight.sum() == pytest.approx(1)
    assert {*map(tuple, frame[["a", "b"]].to_numpy())} == {*map(tuple, result.parameters)}
    decopt.save(result, tmp_path / "risk.json")
    assert decopt.load(tmp_path / "risk.json").statement() == words
    assert json.loads((tmp_path / "risk.json").read_text())["region"]["bounds"] == [[0, 1], [0, 1]]
    assert "means (0.7, 0.3) with weight" in decopt.minimax_risk(COINS, 2, **EXACT).statement()
