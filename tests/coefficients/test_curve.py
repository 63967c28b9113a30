import numpy as np
import pytest

from decopt import FiniteClass, InputError, dec_curve

NEEDLES = 0.5 + 0.125 * np.eye(4)  # The DEC from 1/2 is 3/32 - gamma/256, which is 0 at 24.


def test_a_curve_knows_where_it_turns_zero_and_negative():
    curve = dec_curve(FiniteClass(NEEDLES), [48, 6, 24, 12], reference=[0.5] * 4)
    assert curve.value == pytest.approx(3 / 32 - curve.gammas / 256, abs=1e-14)
    assert curve.signs.tolist() == [-1, 1, 0, 1]
    assert (curve.zero_from, curve.negative_from, curve.rate) == (24, 48, None)
    assert "zero from gamma 24 and negative from gamma 48" in str(curve)


def test_a_member_reference_stops_at_zero():
    curve = dec_curve(FiniteClass(NEEDLES), [1, 100, 1e4])
    assert (curve.zero_from, curve.negative_from, curve.rate) == (100, None, None)


def test_a_tail_on_c_over_gamma_has_rate_minus_one():
    models, gammas = FiniteClass([[0.5, 0.4], [0.5, 0.6]]), np.geomspace(1, 1e8, 9)
    curve = dec_curve(models, gammas, reference=0)
    assert curve.rate == pytest.approx(-1, abs=1e-3)
    assert (dec_curve(models, gammas, reference=0, n_jobs=2).value == curve.value).all()


def test_one_gamma_has_no_rate():
    assert dec_curve(FiniteClass(NEEDLES), [1]).rate is None


@pytest.mark.parametrize("gammas", [[], [1, -1], [np.nan], 3.0])
def test_bad_gammas_are_refused(gammas):
    with pytest.raises(InputError, match="gammas"):
        dec_curve(FiniteClass(NEEDLES), gammas)
