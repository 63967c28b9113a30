import numpy as np
import pytest

from decopt.families import reproduce

AS_CLAIMED = [
    "bandit",
    "gap",
    "linear",
    "Lipschitz, d = 1",
    "Lipschitz, d = 2",
    "cheating code",
    "tabular",
    "low-rank",
]


@pytest.mark.parametrize("setting", AS_CLAIMED)
def test_computed_exponents_are_the_claimed_ones(setting):
    (rate,) = reproduce([setting]).rates
    assert rate.computed == pytest.approx(rate.claimed, abs=0.06)


def test_two_claims_leave_out_a_factor():
    relu, noise = reproduce(["ReLU", "structure in noise"]).rates
    corners = relu.points[:, 0]
    assert relu.values == pytest.approx(np.log2(corners) * (corners - 1) / 4, rel=1e-5)
    arms, gap = noise.points.T
    assert noise.values == pytest.approx(gap * (arms - 1) / 4, rel=1e-5)
