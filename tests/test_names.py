"""Where names are numbers, an integer with two readings draws one warning, and no other does."""

import numpy as np
import pytest

import decopt
from decopt import DecoptWarning, online, structure
from decopt.bounds.lower import lower_bound_program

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
    with pytest.warns(DecoptWarning, match='named "2".*named "1"') as caught:
        call(reference=1)
    assert len(caught) == 1
    call(reference="2")  # pytest makes a warning an error.


@pytest.mark.parametrize(
    "call",
    [
        lambda models: decopt.dec(models, 2),
        lambda models: decopt.dec_curve(models, [1, 2]),
        lambda models: decopt.localized_dec(models, 2, 0.1),
        lambda models: decopt.constrained_dec(models, 0.1),
        lambda models: decopt.mixture_dec(models, 2),
        lambda models: decopt.regret_lower_bound(models, 5),
        lambda models: decopt.regret_lower_bound(models, 5, method="staged"),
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
