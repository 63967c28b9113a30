import numpy as np
import pytest

from decopt.families import reproduce
from decopt.families.rates import ROWS, verified_bound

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


def test_the_regret_table_has_the_tutorials_nine_rows():
    assert len({name.partition(",")[0] for name in ROWS}) == 9
    for row in ROWS.values():
        assert np.linalg.matrix_rank(np.log(row.cases) - np.log(row.cases[0])) == len(row.claimed)
        models, rounds = row.problem(*row.cases[0])
        assert models.has_likelihood
        assert rounds > 1


def test_the_linear_bandit_has_d_times_the_root_of_t(monkeypatch):
    cases = [(1, 10**4), (3, 10**4), (2, 10**6)]
    monkeypatch.setitem(ROWS, "linear", ROWS["linear"]._replace(cases=cases))
    table = reproduce(["linear"], regret=True)
    (rate,) = table.rates
    assert rate.computed == pytest.approx({"d": 1, "T": 0.5}, abs=0.02)
    assert (
        0.35 < rate.constant <= (rate.values / [d * t**0.5 for d, t in cases]).min() * (1 + 1e-12)
    )
    assert "d T^(1/2)" in repr(table)


def test_a_deterministic_tree_is_bounded_at_its_true_regret():
    assert 3.45 < verified_bound(*ROWS["deterministic linear Q*"].problem(8)) <= 3.5
