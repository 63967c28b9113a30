from dataclasses import replace

import numpy as np
import pytest

import decopt
from decopt import InputError, LQRClass, Mixture, Randomized, dec, verify
from decopt.online import E2D, simulate

SYSTEMS = {
    "light": ([[1, 0.1], [0, 1]], [0, 0.5]),
    "damped": ([[1, 0.2], [0, 0.8]], [0, 0.7]),
    "wired back": ([[1, 0.1], [0, 1.1]], [0, -0.2]),
}
GAINS = [[-0.5, -1], [-0.2, -0.5], [0.3, 1]]


@pytest.fixture(scope="module")
def carts():
    costs = {"state_cost": [[2, 0.5], [0.5, 1]], "action_cost": 0.3}
    return LQRClass(SYSTEMS, GAINS, 4, sigma=0.8, start=[0.5, -0.2], **costs)


def test_closed_forms_agree_with_sampling(carts):
    rng, count = np.random.default_rng(0), 1500
    runs = [carts.sample("light", 1, rng=rng) for _ in range(count)]
    logs = np.array([carts.log_likelihood(1, run) for run in runs])
    ratios = logs - logs[:, :1]
    for draws, exact in (
        (np.array([carts.reward(1, run) for run in runs]), carts.means[0, 1]),
        (-ratios, carts.divergences("light", "kl", reverse=True)[:, 1]),
        (2 - 2 * np.exp(ratios / 2), carts.divergences("light", "hellinger")[:, 1]),
    ):
        assert (np.abs(draws.mean(axis=0) - exact) <= 4 * draws.std(axis=0) / count**0.5).all()


def test_divergences_are_those_of_the_joint_gaussians(carts):
    def law(name):
        a, b = SYSTEMS[name]
        loop = a + np.outer(b, GAINS[0])
        spread = np.linalg.inv(np.eye(8) - np.kron(np.eye(4, k=-1), loop))
        return spread[:, :2] @ loop @ [0.5, -0.2], 0.64 * spread @ spread.T

    (first, one), (second, two) = law("wired back"), law("damped")
    shift, middle = first - second, (one + two) / 2
    kl = (np.trace(np.linalg.solve(two, one)) - 8 + shift @ np.linalg.solve(two, shift)) / 2
    affinity = (np.linalg.det(one) / np.linalg.det(middle)) ** 0.5
    affinity *= np.exp(-shift @ np.linalg.solve(middle, shift) / 8)
    assert carts.divergences("damped", "kl")[2, 0] == pytest.approx(kl, rel=1e-10)
    assert carts.divergences("damped")[2, 0] == pytest.approx(2 - 2 * affinity, rel=1e-10)


@pytest.mark.parametrize(
    ("divergence", "reference"),
    [
        ("hellinger", None),
        ("hellinger", Randomized([0.2, 0.3, 0.5])),
        ("kl", ([[1, 0.1], [0, 0.9]], [0, 0.6])),
        ("squared", Mixture([0.2, 0.3, 0.5])),
    ],
)
def test_a_saved_dec_verifies_and_a_spoiled_one_does_not(carts, divergence, reference, tmp_path):
    decopt.save(dec(carts, 0.3, reference=reference, divergence=divergence), tmp_path / "dec.json")
    result = decopt.load(tmp_path / "dec.json")
    assert verify(result)
    assert (result.models.means == carts.means).all()
    less = result.upper - 1e-6 * (1 + abs(result.upper))
    assert not verify(replace(result, lower=less, upper=less, value=less))


def test_an_unstable_pair_does_not_blur_the_others():
    models = LQRClass([(0.9, 1), (0.5, 1)], [-0.54, -0.27, 1.5], 30)
    result = dec(models, 0.05)
    assert models.means.min() < -1e20
    assert 0 < result.lower <= result.upper < result.lower + 1e-9
    assert verify(result)


def test_a_bracket_that_rounding_swamps_is_not_called_closed():
    models = LQRClass([(0.9, 1), (0.5, 1)], [-0.54, -0.27, 1.5], 30)
    with pytest.raises(decopt.AccuracyError, match="did not close"):
        dec(models, 0.05, divergence="squared")


def test_e2d_learns_and_its_regret_is_bracketed(tmp_path):
    models = LQRClass([(0.3, 1), (0.9, 1)], [-0.1, -0.35], 3)
    bracket = decopt.minimax_regret(models, 50, method=["change-of-measure"])
    blind = 50 * dec(models, 0.0).value
    assert 0 < bracket.lower <= bracket.upper <= blind * (1 + 1e-9)
    assert verify(bracket.lower_bound)
    assert simulate(models, {"E2D": E2D}, 50, 4, rng=0).totals.mean() < blind / 2
    agent = E2D(models, rng=0)
    choice = agent.act()
    agent.update(choice, models.sample(0, choice.decision, rng=0))
    decopt.save(agent, tmp_path / "agent.json")
    assert (decopt.load(tmp_path / "agent.json").act().p == agent.act().p).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: LQRClass([], GAINS, 3), "at least one"),
        (lambda: LQRClass([np.eye(3)], GAINS, 3), "give a pair"),
        (lambda: LQRClass([(np.eye(2), [1, 2, 3])], GAINS, 3), r"B of shape \(3, 1\)"),
        (lambda: LQRClass([(1, 1), SYSTEMS["light"]], [1], 3), "same numbers of states"),
        (lambda: LQRClass(SYSTEMS, [[[1], [2]]], 3), "give 1 x 2"),
        (lambda: LQRClass(SYSTEMS, GAINS, 3, state_cost=-np.eye(2)), "semidefinite"),
        (lambda: LQRClass(SYSTEMS, GAINS, 3, sigma=0), "sigma is 0"),
        (lambda: LQRClass([(3, 1)], [0], 400), "Drop that gain"),
        (lambda: LQRClass([(np.eye(50), np.eye(50))], [np.eye(50)], 200), "the limit"),
        (lambda: LQRClass([(1, 1)], [0], 2).reward(0, [1, 0, 0]), "starts at"),
        (lambda: dec(LQRClass(SYSTEMS, GAINS, 2), 1, reference=Mixture([0.5, 0.5, 0])), "Gaussian"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
