from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from decopt import InputError, PartialMonitoring, dec, dec_curve, families, load, save, verify
from tests.campaigns.partial_monitoring import check_kind

TEXTBOOK = [
    (families.apple_tasting(), "easy"),
    (families.bandit_game(3), "easy"),
    (families.bandit_game(2, full_information=True), "easy"),
    (families.label_efficient(), "hard"),
    (families.dynamic_pricing(3), "hard"),
    (families.blind_pennies(), "hopeless"),
    (PartialMonitoring([[0, 0], [1, 0]], [[0, 0], [0, 0]]), "trivial"),
]


@pytest.mark.parametrize(("game", "kind"), TEXTBOOK)
def test_the_textbook_games_have_their_kinds(game, kind):
    assert game.kind == kind
    assert f"{kind}: " in repr(game)


@pytest.mark.parametrize(("game", "kind"), TEXTBOOK)
def test_the_dec_has_the_rate_of_the_kind(game, kind):
    curve = dec_curve(game, [1e5, 1e7])
    if kind == "trivial":
        assert curve.upper.max() < 1e-9
    else:
        assert curve.rate == pytest.approx(
            {"easy": -1, "hard": -0.5, "hopeless": 0}[kind], abs=0.02
        )
    assert (curve.value == curve.lower).all()
    assert (curve.estimate <= curve.upper + 1e-6).all()
    if kind == "hard":
        assert curve.upper[1] == pytest.approx(curve.upper[0] / 10)
    assert "hardest that a search found" in str(curve.results[0])


@pytest.mark.parametrize("seed", range(4))
def test_the_upper_end_with_no_reference_holds_at_every_reference(seed):
    rng = np.random.default_rng(seed)
    game = PartialMonitoring(rng.random((3, 3)), rng.integers(2, size=(3, 3)))
    for gamma in (1.0, 1e3):
        upper = dec(game, gamma).upper
        for chances in rng.dirichlet(np.ones(3), 5):
            assert dec(game, gamma, reference=game.at(chances)).lower <= upper


def test_a_dec_over_all_references_is_saved_and_verified(tmp_path):
    found = dec(families.label_efficient(), 100)
    save(found, tmp_path / "dec.json")
    again = load(tmp_path / "dec.json")
    assert (again.hardest, again.value, again.upper) == (True, found.lower, found.upper)
    assert again.estimate == found.estimate
    assert verify(again)
    assert not verify(replace(again, estimate=0.99 * found.estimate))
    assert not verify(replace(again, value=found.estimate * 1.01, lower=found.estimate * 1.01))
    assert dec(families.blind_pennies(), 100).converged


def test_kinds_agree_with_the_definition():
    assert {check_kind(seed) for seed in range(25)} == {"trivial", "easy", "hard", "hopeless"}


def test_a_degenerate_decision_helps_and_a_dominated_one_does_not():
    assert [families.label_efficient(c).kind for c in (0.4, 0.5, 0.51)] == ["easy", "easy", "hard"]
    assert families.label_efficient().pair == ("block", "deliver")


def test_the_dec_of_blind_pennies_is_a_half():
    game = families.blind_pennies()
    result = dec(game, 1e3, reference=game.at([0.3, 0.7]))
    assert result.value == pytest.approx(0.5)
    assert verify(result)


def test_frames_are_matched_by_label_and_an_empty_cell_is_a_symbol():
    losses = pd.DataFrame([[0, 1], [1, 0]], index=["sell", "taste"], columns=["good", "bad"])
    feedback = pd.DataFrame(
        [[1, 0], [np.nan] * 2], index=["taste", "sell"], columns=["bad", "good"]
    )
    game = PartialMonitoring(losses, feedback)
    assert game.symbols == ((None,), (0, 1))
    assert game.at({"bad": 0.2, "good": 0.8}).weights.tolist() == [0.8, 0.2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PartialMonitoring([[0, 1]], [[0, 1, 2]]), r"feedback has shape \(1, 3\)"),
        (lambda: PartialMonitoring([[0, 1]], [[0, {}]]), r"feedback\[0, 1\].* is a dict"),
        (lambda: PartialMonitoring(np.zeros((2, 257)), 0), "256 outcomes"),
        (lambda: families.apple_tasting().at([0.5, 0.6]), "sums to 1.1"),
        (lambda: dec(families.apple_tasting(), 1, reference=[0.5, 0.5]), "give game.at"),
        (lambda: families.apple_tasting().signal("sell", "good"), 'decision "sell" shows'),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
