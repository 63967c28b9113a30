import tracemalloc

import numpy as np
import pytest

from decopt import InputError, LinearClass, StepSolver, dec, dec_program, score
from tests.campaigns.ball import check_closes, check_small

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(7, 3))
MEANS = FEATURES @ [0.3, -0.2, 0.1]
POINTS = np.linspace(0, 1, 12)
GRAM = np.exp(-np.square(POINTS[:, None] - POINTS) / 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_ball_agrees_with_the_adversarys_program(seed):
    check_small(seed)
    check_closes(seed)


@pytest.mark.parametrize("rules", [{}, {"floor": 0.05}, {"available": np.arange(7) % 3 > 0}])
def test_a_wide_ball_is_the_unbounded_class(rules):
    bounded, free = (
        StepSolver(LinearClass(FEATURES, radius=radius)).solve(50, reference=MEANS, **rules)
        for radius in (100, None)
    )
    assert bounded.value == pytest.approx(free.value, rel=3e-6)
    assert free.p.min() >= rules.get("floor", 0)
    assert free.witness.shape[1] == 7


def test_an_interval_has_its_closed_form():
    # Two opposite arms and an even p: the adversary gets theta - gamma theta^2, up to the radius.
    arms = LinearClass([[1.0], [-1.0]], radius=0.1)
    assert dec(arms, 2.0, reference=[0, 0]).value == pytest.approx(0.1 - 2 * 0.01)
    assert dec(arms, 20.0, reference=[0, 0]).value == pytest.approx(1 / 80)


def test_a_kernel_is_the_ball_of_any_root():
    reference = 0.5 * GRAM[3]
    kernel, root = LinearClass.from_kernel(GRAM, 2), LinearClass(np.linalg.cholesky(GRAM), radius=2)
    result = dec(kernel, 30, reference=reference)
    assert result.value == pytest.approx(dec(root, 30, reference=reference).value, rel=2e-6)
    assert score(kernel, 30, result, reference=reference).value == pytest.approx(result.value)
    program = dec_program(kernel, 30, reference=reference)
    assert program.to_cvxpy().solve("CLARABEL") == pytest.approx(result.value, rel=1e-5)
    assert program.solve(solver="clarabel").closed
    found = program.solve()
    assert program.bracket(found.p, found.prior) == pytest.approx([result.value] * 2, rel=2e-6)


def test_variances_score_a_p_at_any_reference():
    models, p = LinearClass(FEATURES), np.arange(7) / 21
    variances = dec_program(models, 1, reference=np.zeros(7)).variances(p)
    expected = score(models, 5, p, reference=MEANS).value
    assert (MEANS - p @ MEANS + variances / 20).max() == pytest.approx(expected)


def test_memory_is_linear_in_the_decisions():
    models = LinearClass(RNG.normal(size=(6000, 3)))
    dec(LinearClass(models.features[:200]), 10, reference=np.zeros(200))
    tracemalloc.start()
    result = dec(models, 10, reference=np.zeros(6000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2
    assert result.witness.shape == (len(result.prior), 6000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearClass(FEATURES, radius=0), "radius is 0"),
        (lambda: LinearClass(np.ones((401, 51)), radius=1), "400 decisions or 50"),
        (lambda: LinearClass.from_kernel(FEATURES), r"gram has shape \(7, 3\)"),
        (lambda: LinearClass.from_kernel([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: LinearClass.from_kernel([[0, 1], [1, 0]]), "not distances"),
        (lambda: LinearClass.from_kernel(GRAM, None), "radius is None"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
