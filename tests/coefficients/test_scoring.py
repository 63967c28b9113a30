import pickle

import numpy as np
import pytest

from decopt import FiniteClass, InputError, Randomized, dec, score
from decopt.classes.mdp.cover import policy_cover
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from decopt.families.mdps import tree
from tests.campaigns.mdp import check_cover_bound

GAMMA = 1e4
TREE = tree(1, 2, 2, GAMMA)
MODELS, FLAT = TREE.models, TREE.reference
COVER = policy_cover(FLAT, GAMMA)


@pytest.mark.parametrize("seed", range(20))
def test_no_class_beats_the_proved_bound(seed):
    check_cover_bound(seed)


@pytest.mark.parametrize("divergence", ["hellinger", "kl"])
def test_the_cover_lies_between_the_dec_and_its_bound(divergence):
    options = {"reference": FLAT, "divergence": divergence}
    result = score(MODELS, GAMMA, pickle.loads(pickle.dumps(COVER)), **options)
    assert dec(MODELS, GAMMA, **options).value < result.value < result.bound == COVER.bound
    assert "proved bound" in repr(result)


@pytest.mark.parametrize("max_policies", [0, 100])
def test_any_policies_are_scored_with_the_gaps_of_the_whole_class(max_policies):
    policies = np.random.default_rng(0).integers(3, size=(3, *FLAT.shape[:2]))
    p = np.array([0.2, 0.3, 0.5])
    gaps = np.array([[m.optimal_value - m.value(one) for one in policies] for m in MODELS.mdps])
    distances = MDPClass(MODELS.mdps, policies=policies).divergences(FLAT)
    models = MDPClass(MODELS.mdps, max_policies=max_policies)
    result = score(models, GAMMA, p, reference=FLAT, policies=policies)
    assert result.value == pytest.approx(((gaps - GAMMA * distances) @ p).max())
    assert (result.policies == policies).all()
    assert result.bound is None


@pytest.mark.parametrize("models", [MODELS, MODELS.finite(), FiniteClass(np.eye(3))])
def test_a_result_or_its_p_scores_its_own_value(models):
    result = dec(models, 0.5, reference=0)
    for p in (result, result.p):
        scored = score(models, 0.5, p, reference=0)
        assert scored.value == pytest.approx(result.value, abs=1e-11)
        assert scored.decisions == result.decisions


RICH = TabularMDP(FLAT.transitions, np.full(FLAT.shape, 0.5), FLAT.initial)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"divergence": "squared"}, "Hellinger or KL"),
        ({"gamma": GAMMA / 2}, "gamma of at least"),
        ({"reference": 0}, "own MDP"),
        ({"reference": Randomized(np.full(8, 1 / 8))}, "own MDP"),
        ({"models": MDPClass([RICH])}, "span=3"),
        ({"p": policy_cover(FLAT, GAMMA, rule="tutorial")}, "no bound"),
    ],
)
def test_the_bound_is_withheld_where_its_proof_does_not_reach(change, reason):
    result = score(**({"models": MODELS, "gamma": GAMMA, "p": COVER, "reference": FLAT} | change))
    assert result.bound is None
    assert reason in repr(result)


def test_a_listed_class_takes_only_its_own_policies():
    own = MDPClass(MODELS.mdps, policies=COVER.policies[::-1])
    expected = score(own, GAMMA, COVER.p[::-1], reference=FLAT).value
    assert score(own, GAMMA, COVER, reference=FLAT).value == pytest.approx(expected)
    table = MDPClass(MODELS.mdps, policies=COVER.policies).finite()
    assert score(table, GAMMA, COVER, reference=FLAT).value == pytest.approx(expected)
    with pytest.raises(InputError, match=r"policies\[0\] is not among"):
        score(MDPClass(MODELS.mdps, policies=COVER.policies[1:]), GAMMA, COVER, reference=FLAT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": FiniteClass(np.eye(2)), "reference": 0}, "Give an MDPClass"),
        ({"models": MODELS.finite()}, "other policies"),
        ({"reference": None}, "reference is None"),
        ({"p": [1.0], "policies": COVER.policies}, "p has 1 entries"),
        ({"p": policy_cover(tree(2, 2, 2, GAMMA).reference, 1)}, "policies has shape"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        score(**({"models": MODELS, "gamma": GAMMA, "p": COVER, "reference": FLAT} | change))
