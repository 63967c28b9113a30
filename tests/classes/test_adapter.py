"""A class that inherits nothing works as far as its members allow."""

import numpy as np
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


def test_a_context_is_refused_in_words():
    with pytest.raises(InputError, match="this PoissonClass has none"):
        decopt.dec(PoissonClass(MEANS), 1.0, reference=0, context=[1.0])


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


class Counts(PoissonClass):
    """It takes members alone, and fails in its own way on anything else."""

    def program(self, gamma, reference, divergence):
        assert isinstance(reference, int)
        return FiniteClass(self.means, noise="poisson").program(gamma, reference, divergence)


def test_a_divergence_is_used_once_it_is_listed():
    models = Counts(MEANS)
    with pytest.raises(InputError, match="attribute divergences"):
        decopt.structure.graves_lai(models, reference=0)
    models.divergences = ("hellinger", "kl")
    right = decopt.structure.graves_lai(FiniteClass(MEANS, noise="poisson"), reference=0)
    assert decopt.structure.graves_lai(models, reference=0).value == pytest.approx(right.value)
    models.divergences = ("chi",)
    with pytest.raises(InputError, match="divergences is"):
        decopt.structure.graves_lai(models, reference=0)


def test_a_randomized_reference_is_averaged_from_the_members():
    reference = decopt.Randomized(np.full(len(MEANS), 1 / len(MEANS)))
    right = decopt.dec(FiniteClass(MEANS, noise="poisson"), 5, reference=reference)
    assert decopt.dec(Counts(MEANS), 5, reference=reference).value == pytest.approx(right.value)


def test_a_subclass_is_learned_and_simulated_from_its_table():
    table = FiniteClass(MEANS, noise="poisson")

    class Own(decopt.ModelClass):
        model_names, decision_names = table.model_names, table.decision_names
        default_divergence = "hellinger"

        def program(self, gamma, reference, divergence, *, kept=None):
            return table.program(gamma, reference, divergence)

        def finite(self):
            return table

    assert decopt.dec(Own(), 5).value == pytest.approx(decopt.dec(table, 5).value)
    found, right = (
        online.simulate(each, {"E2D": online.E2D(each, gamma=5)}, 20, 1, rng=0).regret
        for each in (Own(), table)
    )
    assert found == pytest.approx(right)


def test_a_reference_resolves_to_one_of_a_few_types():
    models = FiniteClass([[0.6, 0.5], [0.5, 0.6]], model_names=["a", "b"])
    assert type(models.resolve("b")) is decopt.Position
    assert models.resolve("b") == 1
    assert models.resolve(decopt.Mixture({"b": 0.75, "a": 0.25})).weights.tolist() == [0.25, 0.75]
    assert models.resolve({"1": 0.2, "0": 0.1}).tolist() == [0.1, 0.2]
    assert decopt.dec(models, 1, reference="b").reference == "b"


@pytest.mark.parametrize(("shift", "refuted"), [(0, False), (30, True)])
def test_a_class_with_means_is_tested_for_fit(shift, refuted):
    models, rng = PoissonClass(MEANS), np.random.default_rng(0)
    agent = online.E2D(models, gamma=5, rng=0)
    agent.warns = False
    for _ in range(150):
        choice = agent.act()
        agent.update(choice, int(rng.poisson(models.means[0, choice.decision] + shift)))
    assert bool(agent.refuted) is refuted
    assert np.isinf(agent.certificate().bound) or not refuted
