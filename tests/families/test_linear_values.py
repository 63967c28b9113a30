import numpy as np
import pytest
from scipy.linalg import hadamard

from decopt import InputError, families

#: Twenty unit vectors in 16 dimensions, whose products are 0 or 1/4 in size.
CROWDED = np.vstack([np.eye(16), hadamard(16)[1:5] / 4])


@pytest.mark.parametrize(
    "make",
    [
        lambda: families.linear_q(CROWDED, 4),
        lambda: families.linear_q(CROWDED[12:], 1, overlap=0.3),
        lambda: families.linear_q(np.eye(4), 3, overlap=0.05),
        lambda: families.deterministic_linear_q(1),
        lambda: families.deterministic_linear_q(4),
    ],
)
def test_the_optimal_values_are_linear_in_the_features(make):
    family = make()
    for mdp, weights in zip(family.models.mdps, family.weights, strict=True):
        linear = np.einsum("hsad,hd->hsa", family.features, weights)
        assert mdp.q_values == pytest.approx(linear, abs=1e-14)
    assert np.linalg.norm(family.features, axis=-1).max() <= 1


def test_each_model_has_its_own_best_action_by_a_margin():
    for model, mdp in enumerate(families.linear_q(CROWDED, 3).models.mdps):
        gaps = mdp.gaps[0, 0]
        assert np.flatnonzero(gaps < 1 / 16 - 1e-12).tolist() == [model]


def test_the_tree_is_deterministic_and_each_policy_finds_one_leaf():
    models = families.deterministic_linear_q(3).models
    assert np.array_equal(models.finite().means, np.eye(8))
    assert np.isin(models.mdps[0].transitions, (0, 1)).all()


@pytest.mark.parametrize("vectors", [np.ones((3, 1)), 2 * np.eye(3), [[1.0]], np.eye(900)])
def test_vectors_that_overlap_or_are_too_many_are_refused(vectors):
    with pytest.raises(InputError):
        families.linear_q(vectors, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda noise: families.hard_bandits(4, 50.0, noise=noise),
        lambda noise: families.gap_bandits(4, 0.1, 50.0, noise=noise),
        lambda noise: families.cheating_code(4, 50.0, noise=noise),
        lambda noise: families.lipschitz(1, 50.0, noise=noise),
        lambda noise: families.relu(3, 5.0, noise=noise),
        lambda noise: families.hard_linear(2, 50.0, noise=noise),
    ],
)
def test_noise_leaves_the_known_dec_as_it_is(make):
    family = make("gaussian")
    assert family.models.has_likelihood
    assert family.solve().value == pytest.approx(family.value)
