"""Where names are numbers, an integer with two readings is refused, and no other is."""

import numpy as np
import pandas as pd
import pytest

import decopt
from decopt import InputError, Position, online, structure
from decopt.core.names import Positions, aligned, positions
from decopt.risk.lower import lower_bound_program

MEANS = [[0.6, 0.4, 0.5], [0.4, 0.6, 0.5], [0.4, 0.5, 0.7]]
MODELS = decopt.FiniteClass.bernoulli(MEANS, model_names=[1, 2, 3], decision_names=[1, 2, 3])

AT_A_REFERENCE = [
    lambda **at: decopt.dec(MODELS, 2, **at),
    lambda **at: decopt.dec_curve(MODELS, [1, 2], **at),
    lambda **at: decopt.dec_program(MODELS, 2, **at),
    lambda **at: decopt.score(MODELS, 2, [0, 1, 0], **at),
    lambda **at: decopt.localized_dec(MODELS, 2, 0.1, **at),
    lambda **at: decopt.constrained_dec(MODELS, 0.1, **at),
    lambda **at: decopt.constrained_dec(MODELS, 0.1, kind="average", **at),
    lambda **at: decopt.optimistic_bound(MODELS, 2, **at),
    lambda **at: decopt.worst_information_ratio(MODELS, **at),
    lambda **at: decopt.regret_lower_bound(MODELS, 5, **at),
    lambda **at: lower_bound_program(MODELS, 5, **at),
    lambda **at: structure.graves_lai(MODELS, **at),
    lambda **at: structure.modulus_of_continuity(MODELS, 0.1, **at),
    lambda reference: MODELS.sample(reference, "1"),
    lambda reference: MODELS.sample("1", reference),
    lambda reference: MODELS.log_likelihood(reference, 1),
    lambda reference: online.simulate(MODELS, {"a": online.UCB}, 2, 1, truth=reference),
]


@pytest.mark.parametrize("call", AT_A_REFERENCE)
def test_two_readings_are_both_named(call):
    with pytest.raises(InputError, match=r'ambiguous.*named "1".*named "2"'):
        call(reference=1)
    call(reference=Position(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda models: decopt.dec(models, 2),
        lambda models: decopt.dec_curve(models, [1, 2]),
        lambda models: decopt.localized_dec(models, 2, 0.1),
        lambda models: decopt.constrained_dec(models, 0.1),
        lambda models: decopt.mixture_dec(models, 2),
        lambda models: decopt.regret_lower_bound(models, 5),
        lambda models: decopt.regret_lower_bound(models, 5, method="localized"),
        lambda models: decopt.constrained_dec(models, 0.1, kind="pac"),
        lambda models: decopt.regret_upper_bound(models, 5),
    ],
)
def test_our_own_positions_are_never_taken_for_names(call):
    np.testing.assert_allclose(call(MODELS).value, call(decopt.FiniteClass.bernoulli(MEANS)).value)


def test_nor_are_an_agents():
    names = ["E2D", "ExO", "Exp3", "SquareCB", "AdaCB", "UCB", "ThompsonSampling"]
    agents = [getattr(online, name)(MODELS, rounds=9, rng=0) for name in names]
    agents += [online.InformationDirectedSampling(MODELS), decopt.minimax_regret(MODELS, 9).agent()]
    for agent in agents:
        for seed in range(9):
            choice = agent.act()
            agent.update(choice, MODELS.sample("3", choice.decision, rng=seed))
        assert choice.round == 9
    found = online.simulate(MODELS, {name: getattr(online, name) for name in names}, 5, 4, rng=0)
    assert found.rounds == 5


@pytest.mark.parametrize(
    ("names", "given", "expected"),
    [
        ("123", [3, 1], [2, 0]),
        ("123", np.array([0, 2]), [0, 2]),
        ("123", Positions.of([1, 2]), [1, 2]),
        ("123", Positions.of([1, 2]).tolist(), [1, 2]),
        ("123", ["2", Position(2)], [1, 2]),
        ("012", [1, 2.0], [1, 2]),
        (["0.5", "4.0"], pd.Series([4, 0.5]), [1, 0]),
        (["True", "False"], [False, True], [1, 0]),
        (["2024-03-01 00:00:00"], pd.Series(pd.to_datetime(["2024-03-01"])), [0]),
    ],
)
def test_labels_with_one_reading(names, given, expected):
    assert positions(given, tuple(names), "x").tolist() == expected


@pytest.mark.parametrize(
    ("names", "given", "cause"),
    [
        ("123", [1, 2], "ambiguous"),
        ("10", np.array([0, 1]), "ambiguous"),
        ("123", [0, 3], "3, which is a name, and 0"),
        ("ab", [True], "give a name"),
        ("ab", [np.nan], "give a name"),
        ("ab", ["c"], 'names are "a", "b"'),
    ],
)
def test_labels_with_two_readings_or_none(names, given, cause):
    with pytest.raises(InputError, match=cause):
        positions(given, tuple(names), "x")


def test_labelled_input_is_aligned():
    first = pd.Series([1, 2, 3], index=[7, 8, 9])
    assert aligned(x=first, y=-first[::-1], z=None)[1].tolist() == [-1, -2, -3]
    with pytest.raises(InputError, match="cannot be paired"):
        aligned(x=first, y=first.reset_index(drop=True))
    by_name = decopt.dec(MODELS, 2, reference=decopt.Mixture({3: 0.7, 1: 0.1, 2: 0.2}))
    assert by_name.value == decopt.dec(MODELS, 2, reference=decopt.Mixture([0.1, 0.2, 0.7])).value
    means = pd.DataFrame([[0, 1], [1, 0]], columns=["a", "b"])
    turned = decopt.FiniteClass.gaussian(means, pd.Series({"b": 5, "a": 1}))
    assert turned.divergences(0, "kl")[1] == pytest.approx([1 / 2, 1 / 50])


def test_sigma_needs_gaussian_noise():
    with pytest.raises(InputError, match="sigma"):
        decopt.FiniteClass.contextual([[[1, 2]]], [1], [[0], [1]], noise="poisson", sigma=2)
