"""The PAC DEC, against scipy's linear program, the offset DEC and its own checker."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import decopt
from decopt import FiniteClass, InputError, Mixture, Randomized, dec, families, verify

MODELS = FiniteClass.bernoulli(np.random.default_rng(0).uniform(0.1, 0.9, (6, 4)))
TABLE = pd.DataFrame(np.random.default_rng(1).random((6, 2)), columns=["stop", "go"])
LOSSES = [{}, {"losses": "error", "epsilon": 0.1}, {"losses": TABLE}]


def by_scipy(losses, prices):
    sizes = [losses.shape[1], prices.shape[1], 1]
    rows = np.hstack([losses, -prices, -np.ones((len(losses), 1))])
    sums = np.eye(3).repeat(sizes, axis=1)
    bounds = [(0, None)] * (sum(sizes) - 1) + [(None, None)]
    return linprog(sums[2], rows, np.zeros(len(rows)), sums[:2], [1, 1], bounds).fun


@pytest.mark.parametrize("seed", range(18))
def test_it_is_the_linear_program_and_at_most_the_offset_dec(seed):
    rng = np.random.default_rng(seed)
    count, size = rng.integers(1, 9, 2)
    models = FiniteClass.bernoulli(rng.integers(1, 10, (count, size)) / 10)
    weights, gamma = rng.dirichlet(np.ones(count)), rng.choice([0, 0.3, 3, 30, 1e4])
    reference = [0, Mixture(weights), Randomized(weights), rng.uniform(0.1, 0.9, size)][seed % 4]
    setting = {"reference": reference, "divergence": ["squared", "hellinger", "kl"][seed % 3]}
    prices, own = gamma * models.divergences(**setting), rng.random((count, 3))
    for losses, table in (("error", models.gaps > 1e-9), (own, own), (None, models.gaps)):
        result = dec(models, gamma, kind="pac", losses=losses, **setting)
        assert result.value == pytest.approx(by_scipy(1.0 * table, prices), abs=1e-7)
        assert (table @ result.p - prices @ result.q).max() <= result.upper
        assert result.converged
        assert verify(result)
    assert result.lower <= dec(models, gamma, **setting).upper


@pytest.mark.parametrize("divergence", ["squared", "hellinger"])
@pytest.mark.parametrize("options", LOSSES)
def test_the_worst_member_saves_and_a_spoiled_claim_is_rejected(options, divergence, tmp_path):
    options = {"kind": "pac", "divergence": divergence, **options}
    result = dec(MODELS, 1.0, **options)
    each = [dec(MODELS, 1.0, reference=at, **options) for at in range(6)]
    assert result.value == pytest.approx(max(one.value for one in each))
    decopt.save(result, tmp_path / "pac.json")
    loaded = decopt.load(tmp_path / "pac.json")
    assert str(loaded) == str(result)
    assert verify(loaded)
    less = result.upper - 1e-6
    assert not verify(replace(loaded, lower=result.lower + 1e-6))
    assert not verify(replace(loaded, value=less, upper=less))
    assert not verify(replace(loaded, responses=np.ones_like(result.responses)))


def test_exploring_is_free_where_a_costly_decision_reveals_the_model():
    models = FiniteClass([[0.6, 0.5, -1], [0.5, 0.6, -2]])
    result = dec(models, 0.1, reference=[0.55, 0.55, -1.5], kind="pac")
    assert result.value == pytest.approx(0.05 - 0.1 / 4)
    assert [*result.p, *result.q] == pytest.approx([0.5, 0.5, 0, 0, 0, 1])


@pytest.mark.parametrize("losses", ["simple", "error"])
def test_a_class_of_mdps_has_one(losses, tmp_path):
    family = families.low_rank(3, 2, 3, gamma=20.0)
    result = dec(family.models, 20.0, reference=family.reference, kind="pac", losses=losses)
    extra = (1 - 2 / 40) * 2 / 3 if losses == "error" else 0
    assert result.value == pytest.approx(family.value + extra)
    decopt.save(result, tmp_path / "pac.json")
    assert verify(decopt.load(tmp_path / "pac.json"))


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (MODELS, {"losses": "error"}, 'Give kind="pac"'),
        (MODELS, {"kind": "pac", "losses": "regret"}, "no loss of a final choice"),
        (MODELS, {"kind": "pac", "losses": np.ones((2, 2))}, "2 rows"),
        (decopt.LinearClass.bandit(2), {"kind": "pac"}, "PAC DEC needs finitely many"),
    ],
)
def test_bad_options_are_refused(models, options, message):
    with pytest.raises(InputError, match=message):
        dec(models, 1.0, **options)


def test_a_ruinous_choice_leaves_the_pac_dec_as_it_is():
    classes = [FiniteClass.gaussian([[0, -0.3, -big], [-0.3, 0, -big]]) for big in (50, 1e22)]
    mild, ruinous = (dec(it, 1.0, kind="pac") for it in classes)
    assert (ruinous.lower, ruinous.upper) == pytest.approx((mild.lower, mild.upper))
