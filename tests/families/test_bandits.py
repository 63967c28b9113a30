import numpy as np
import pytest

from decopt import FiniteClass, InputError, dec
from decopt.families import bandits, linear_bandits

GAMMAS = [1e-2, 1.0, 9.0, 10.0, 300.0, 1e6]

FINITE = [
    *((bandits.hard_bandits, (arms,)) for arms in (2, 5, 40)),
    *((bandits.gap_bandits, size) for size in ((2, 0.25), (7, 0.1), (60, 0.003))),
    *((bandits.structure_in_noise, size) for size in ((2, 0.5), (9, 0.1), (40, 0.01))),
    *((bandits.cheating_code, (arms,)) for arms in (2, 8, 128)),
    *((bandits.relu, (dimension,)) for dimension in (1, 3, 6)),
    *((linear_bandits.hard_linear, (dimension,)) for dimension in (1, 3, 12)),
]
CONTINUOUS = [
    *((linear_bandits.all_bandits, (arms,)) for arms in (1, 2, 7, 30)),
    *((linear_bandits.full_information, (arms,)) for arms in (1, 2, 7, 30)),
    *((linear_bandits.linear, size) for size in ((3, 1), (5, 5), (40, 6))),
    *((linear_bandits.symmetric_linear, size) for size in ((1, 1), (5, 5), (100, 4))),
    *((linear_bandits.affine, size) for size in ((2, 1), (6, 5), (40, 6), (300, 3))),
]


def assert_known(family, rounding=1e-9):
    """The formula lies in the solved bracket, but for the rounding of the class's own means."""
    result = family.solve()
    slack = rounding * abs(family.value) + 1e-15
    assert result.lower <= family.value + slack
    if family.relation == "equals":
        assert family.value <= result.upper + slack


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(("make", "size"), FINITE)
def test_finite_families_have_their_known_value(make, size, gamma):
    assert_known(make(*size, gamma))


@pytest.mark.parametrize("gamma", [1e-2, 10.0, 1e6])
@pytest.mark.parametrize(("make", "size"), CONTINUOUS)
def test_linear_families_have_their_known_value(make, size, gamma):
    assert_known(make(*size, gamma), rounding=0)


@pytest.mark.parametrize("divergence", ["squared", "hellinger", "kl"])
@pytest.mark.parametrize(("arms", "gap"), [(2, 0.49), (5, 0.1), (30, 1e-4)])
@pytest.mark.parametrize("gamma", [0.0, 3.0, 1e6])
def test_needles(arms, gap, gamma, divergence):
    assert_known(bandits.needles(arms, gap, gamma, divergence=divergence))


@pytest.mark.parametrize(
    ("dimension", "gammas"), [(1, (1e2, 1e4)), (2, (1e2, 1e3)), (3, (3e2, 3e3))]
)
def test_lipschitz_rate(dimension, gammas):
    families = [bandits.lipschitz(dimension, gamma) for gamma in gammas]
    for family in families:
        assert_known(family)
    slope = np.log(families[1].value / families[0].value) / np.log(gammas[1] / gammas[0])
    assert slope == pytest.approx(-1 / (dimension + 1), abs=0.03)


def test_points_between_the_cones_tips_do_not_help():
    family = bandits.lipschitz(1, 30.0, cells=5)
    tips, points = (np.arange(5) + 0.5) / 5, np.linspace(0, 1, 101)
    cones = FiniteClass(np.maximum(0.1 - np.abs(tips[:, None] - points), 0))
    assert dec(cones, 30.0, reference=np.zeros(101)).value == pytest.approx(family.value)


def test_relu_stays_hard_until_gamma_is_exponential():
    for dimension in (3, 5, 7):
        turn = dimension * (2**dimension - 1) / 2
        assert bandits.relu(dimension, turn / 2).solve().lower > 0.8 / dimension
        assert bandits.relu(dimension, turn * 1.01).solve().upper < 0


def test_the_code_turns_arms_into_their_logarithm():
    gamma = 1e5
    coded = bandits.cheating_code(256, gamma)
    assert coded.relation == "equals"
    assert coded.solve().value == pytest.approx(3 / 16 * 8 / gamma, rel=1e-4)
    plain = bandits.cheating_code(64, gamma, code=False)
    assert plain.solve().value == pytest.approx(63 / (4 * gamma), rel=1e-4)


def test_every_gap_bandit_has_the_gap():
    means = np.sort(bandits.gap_bandits(6, 0.05, 1.0).models.means)
    np.testing.assert_allclose(means[:, -1] - means[:, -2], 0.05)


@pytest.mark.parametrize(
    ("make", "arguments", "message"),
    [
        (bandits.hard_bandits, (5, 0), "gamma is 0"),
        (bandits.needles, (5, 0.7, 1), "gap is 0.7"),
        (bandits.gap_bandits, (10**6, 0.1, 1), "arms is 1000000"),
        (bandits.cheating_code, (12, 1), "8 or 16"),
        (bandits.relu, (40, 1), "from 1 to 10"),
        (bandits.lipschitz, (3, 1e9), "more than 1,024 cones"),
        (linear_bandits.linear, (3, 5, 1), "arms is 3"),
    ],
)
def test_refuses_bad_sizes(make, arguments, message):
    with pytest.raises(InputError, match=message):
        make(*arguments)
