"""The variants of the Bellman rank and the fractional covering number, and how they order DECs."""

from itertools import permutations

import numpy as np
import pytest

from decopt import FiniteClass, InputError, MDPClass, dec, families, structure

MDP = families.random_low_rank(3, 5, 3, rank=2, rng=0)
GUESSES = np.random.default_rng(0).random((5, *MDP.shape))


def test_q_type_residuals_average_over_the_policy_s_own_actions():
    ahead = np.pad(GUESSES.max(axis=-1)[:, 1:], [(0, 0), (0, 1), (0, 0)])
    errors = GUESSES - MDP.rewards - np.einsum("hsat,nht->nhsa", MDP.transitions, ahead)
    visits = [MDP.occupancy(q.argmax(axis=-1)) for q in GUESSES]
    found = structure.bellman_rank(MDP, GUESSES, kind="q").residuals
    assert found == pytest.approx(np.einsum("phsa,nhsa->hpn", visits, errors))


def test_the_witness_rank_of_a_low_rank_mdp_is_its_rank():
    others = [families.random_low_rank(3, 5, 3, rank=4, rng=seed) for seed in range(1, 9)]
    result = structure.witness_rank(MDPClass(others), reference=MDP)
    assert result.ranks.tolist() == [1, 2, 2]
    apart = np.abs(others[0].transitions[1] - MDP.transitions[1]).sum(axis=-1) / 2
    states = MDP.occupancy(others[3].optimal_policy)[1].sum(axis=-1)
    misfit = states @ apart[range(5), others[0].optimal_policy[1]]
    assert result.residuals[1, 3, 0] == pytest.approx(misfit)
    assert structure.witness_rank(MDPClass([MDP]), reference=0).value == 0
    with pytest.raises(InputError, match="give an MDPClass"):
        structure.witness_rank(MDP, reference=0)


@pytest.mark.parametrize("kind", ["v", "q"])
@pytest.mark.parametrize("epsilon", [0.02, 0.1, 0.3, 5.0])
def test_the_bellman_eluder_dimension_is_that_of_brute_force(kind, epsilon):
    residuals = structure.bellman_rank(MDP, GUESSES, kind=kind).residuals

    def surprises(rows):
        before = np.cumsum(rows**2, axis=0) - rows**2
        return ((np.abs(rows) > epsilon) & (before <= epsilon**2)).any(axis=1).all()

    orders = [list(order) for size in range(6) for order in permutations(range(5), size)]
    longest = max(len(order) for rows in residuals for order in orders if surprises(rows[order]))
    result = structure.bellman_eluder_dimension(MDP, GUESSES, epsilon, kind=kind)
    assert result.lower == result.upper == longest
    assert surprises(residuals[result.step, list(result.sequence)])


@pytest.mark.parametrize(("rank", "states", "actions"), [(2, 8, 6), (3, 2, 3), (5, 4, 7)])
def test_each_measure_sets_the_dec_whatever_the_states_and_actions(rank, states, actions):
    family = families.low_rank(rank, states, actions, gamma=100.0)
    truth, guesses = family.reference, [mdp.q_values for mdp in family.models.mdps]
    measures = [
        structure.bellman_rank(truth, guesses, kind="q"),
        structure.witness_rank(family.models, reference=truth, kind="q"),
        structure.bellman_eluder_dimension(truth, guesses, 1e-4, kind="q"),
        structure.fractional_covering(MDPClass(family.models.mdps), 0.0),
    ]
    assert [each.value for each in measures] == pytest.approx([rank] * 4)
    assert rank / 17 <= 100 * family.solve().value <= rank / 4


def test_the_fractional_covering_number_is_the_pac_dec_with_no_information():
    models = FiniteClass(np.random.default_rng(0).random((9, 6)))
    result = structure.fractional_covering(models, 0.1)
    error = dec(models, 0.0, reference=0, kind="pac", losses="error", epsilon=0.1).value
    assert result.value == pytest.approx(1 / (1 - error))
    assert 1 / ((models.gaps <= 0.1) @ result.p).min() <= result.upper
    assert structure.fractional_covering(FiniteClass([[0.4, 0.3], [0.3, 0.4]]), 0.1).lower == 1
