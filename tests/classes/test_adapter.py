"""A class that inherits nothing works as far as its members allow."""

import pytest

import decopt
from decopt import FiniteClass, InputError, online
from tests.noise.test_noises import CALLS, MEANS
from tests.release.test_programs import PoissonClass

NEEDS = {"kl": "Hellinger alone", "lower": 'divergence "kl"', "graves-lai": 'divergence "kl"'}


@pytest.mark.parametrize("call", [name for name in CALLS if name != "hull"])
def test_the_released_class_gives_what_its_noise_does(call):
    if call in NEEDS:
        with pytest.raises(InputError, match=NEEDS[call]):
            CALLS[call](PoissonClass(MEANS))
    else:
        found, right = (
            CALLS[call](each) for each in (PoissonClass(MEANS), FiniteClass(MEANS, noise="poisson"))
        )
        assert found.value == pytest.approx(right.value, rel=1e-6)
        assert repr(found)


def test_a_reference_of_the_wrong_length_is_called_a_reference():
    with pytest.raises(InputError, match="reference has 9 entries"):
        decopt.constrained_dec(PoissonClass(MEANS), 0.1, reference=[0.5] * 9)


def test_it_has_an_upper_bound_and_every_agent():
    models = PoissonClass(MEANS)
    bound = decopt.regret_upper_bound(models, 200, time_limit=0.05)
    agents = {
        "E2D": online.E2D(models, gamma=bound.gamma),
        "IDS": online.InformationDirectedSampling,
    }
    assert (online.simulate(models, agents, 200, 3, rng=0).regret[:, -1] < bound.value).all()
    assert bound.value < 200 * decopt.dec(models, 0).value


def test_a_missing_member_is_named():
    class Bare:
        def __init__(self, full):
            self.default_divergence, self.program = full.default_divergence, full.program
            self.model_names, self.decision_names = full.model_names, full.decision_names

    models = Bare(PoissonClass(MEANS))
    assert decopt.dec(models, 5).models is models
    with pytest.raises(InputError, match="class's means, and a Bare has none"):
        decopt.mixture_dec(models, 5)


def test_gaps_that_are_not_those_of_the_means_are_refused():
    class Other(PoissonClass):
        def program(self, gamma, reference, divergence):
            return PoissonClass(self.means[:, ::-1]).program(gamma, reference, divergence)

    with pytest.raises(InputError, match="not those of its means"):
        decopt.localized_dec(Other(MEANS), 5, 1.0)
