import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import linprog

import decopt
from decopt.numerics.games import engine as games
from decopt.numerics.games import simplex
from decopt.numerics.games.engine import ExactSimplex, OutOfWork
from decopt.numerics.games.payoff import Payoff
from decopt.programs import GameProgram
from tests.campaigns import games as campaign
from tests.campaigns import saved
from tests.campaigns.regressions import each_saved, solve_again
from tests.oracles import games as exact

HARD = json.loads((Path(__file__).parents[1] / "data" / "hard-games.json").read_text())
by_name = pytest.mark.parametrize("case", HARD, ids=lambda case: case["name"])


def solve_case(case, **options):
    models = campaign.build(case["means"], case["noise"])
    settings = {"reference": case["reference"], "divergence": case["divergence"], **options}
    return decopt.dec(models, case["gamma"], **settings)


@pytest.fixture
def no_pivots(monkeypatch):
    """Make the compiled simplex give up at once, with the first row and the first column."""

    def useless(*arguments):
        game, start = Payoff(*arguments[:-6]), arguments[-5]
        p, prior = np.eye(len(game.means))[0], np.eye(len(game.best))[0]
        return False, *games.bracket(game, p, prior), 0.0, p, prior, start

    monkeypatch.setattr(simplex, "solve", useless)


@by_name
def test_hard_games_keep_the_promise(case):
    result = solve_case(case)
    assert result.lower <= case["value"] <= result.upper
    campaign.assert_promise(result, np.array(case["means"]), case["reference"], case["noise"])


@by_name
def test_the_exact_route_alone_keeps_the_promise(case, no_pivots):
    campaign.assert_promise(
        solve_case(case), np.array(case["means"]), case["reference"], case["noise"]
    )


@by_name
@pytest.mark.parametrize("solver", ["highs", "clarabel", "scs", "ecos"])
def test_a_named_solver_is_right_or_raises(case, solver):
    try:
        result = solve_case(case, solver=solver)
        widest = 1.01e-6 * np.ptp(case["means"], axis=1).max() + 1e-9 * abs(case["value"])
        assert result.upper - result.lower <= widest
    except decopt.AccuracyError as error:
        result = error.result
        assert not result.converged
    assert result.lower <= case["value"] <= result.upper


def test_when_every_route_fails_the_error_carries_a_true_bracket(no_pivots, monkeypatch):
    monkeypatch.setattr(games, "_EXACT_ALLOWANCE", 0)
    with pytest.raises(decopt.AccuracyError, match="did not close") as caught:
        solve_case(HARD[4])
    assert caught.value.result.lower < HARD[4]["value"] < caught.value.result.upper


@pytest.mark.parametrize("block", range(6))
@pytest.mark.slow
def test_seeded_hard_games(block):
    for seed in range(100 * block, 100 * block + 100):
        campaign.check_game(seed)


@pytest.mark.slow
def test_seeded_warm_steps():
    for seed in range(60):
        campaign.check_warm_steps(seed)


def test_seeded_steps_under_rules():
    for seed in range(60):
        campaign.check_rules(seed)


@each_saved("game")
def test_a_value_below_the_rounding_of_a_mixture_still_closes(path):
    saved.assert_honest(solve_again(path))


def test_the_bracket_holds_the_rational_value():
    for seed in range(60):
        means, reference, gamma, _, _ = campaign.hard_game(seed, (7, 5))
        result = decopt.dec(decopt.FiniteClass(means), gamma, reference=reference)
        value = exact.value(exact.payoff(means.tolist(), reference.tolist(), gamma))
        assert Fraction(result.lower) <= value <= Fraction(result.upper)


@pytest.mark.parametrize("shape", [(400, 30), (20, 900), (90, 90), (3000, 7)])
@pytest.mark.parametrize("gamma", [0.0, 3.0, 300.0])
@pytest.mark.slow
def test_larger_games_agree_with_highs(shape, gamma):
    means = np.random.default_rng(1).random(shape)
    payoff = means.max(axis=1, keepdims=True) - means - gamma * (means - 0.5) ** 2
    shift = 1 - payoff.min()
    peer = linprog(-np.ones(shape[1]), A_ub=payoff + shift, b_ub=np.ones(shape[0]))
    result = decopt.dec(decopt.FiniteClass(means), gamma, reference=np.full(shape[1], 0.5))
    assert result.value == pytest.approx(-1 / peer.fun - shift, abs=1e-7)


@pytest.mark.parametrize("shape", [(300, 120), (110, 400), (150, 150)])
@pytest.mark.slow
def test_a_guess_finds_most_of_the_support_and_leaves_the_answer_as_it_was(shape, monkeypatch):
    rng = np.random.default_rng(5)
    models, kept = decopt.FiniteClass(rng.random(shape)), rng.random(shape[0]) < 0.9
    options = {"reference": np.full(shape[1], 0.5), "kept": kept}
    options["penalties"] = rng.random(shape[0]) / 100
    guess, guesses = games._guess, []
    monkeypatch.setattr(games, "_guess", lambda *it: guesses.append(guess(*it)) or guesses[-1])
    result = decopt.StepSolver(models).solve(3, **options)
    monkeypatch.setattr(games, "_GUESS_FROM", 10**6)
    assert result.p == pytest.approx(decopt.StepSolver(models).solve(3, **options).p, abs=1e-9)
    (basis,) = guesses
    played = basis[1:].reshape(2, -1)[int(shape[1] > 2 * shape[0])]
    assert result.p[played].sum() > 0.95


@pytest.mark.parametrize("twins", [0, 1, 40])
@pytest.mark.slow
def test_a_large_basis_is_entered_at_the_first_try_even_if_singular(twins):
    rng = np.random.default_rng(6)
    payoff = rng.random((620, 600))
    first = GameProgram.from_payoff(payoff).solve()
    played = rng.permutation(np.flatnonzero(first.p))
    assert len(played) > simplex._BLOCK_FROM
    payoff += rng.random(payoff.shape) / 1000
    payoff[:, played[:twins]] = payoff[:, played[twins : 2 * twins]]
    game = GameProgram.from_payoff(payoff).payoff
    *_, p, prior, _ = simplex.solve(
        *game, False, first.warm[1], -1.0, -np.inf, games.CANCELLATION, games.MAX_SHORT_SIDE
    )
    assert (payoff @ p).max() - (prior @ payoff).min() < 1e-12


@pytest.mark.slow
def test_larger_hard_games_close():
    for seed in range(150):
        campaign.check_dense_game(seed, (300, 40))


@pytest.mark.parametrize("noise", ["means", "bernoulli"])
@pytest.mark.slow
def test_very_tall_games_by_pools_match_the_direct_route(noise, monkeypatch):
    rng = np.random.default_rng(2)
    models = campaign.build(rng.random((40_000, 6)), noise)
    steps = [(rng.random(6), rng.random(40_000) < share) for share in (1, 1, 0.9, 0.001, 1)]
    steps.append((rng.random(6), np.arange(40_000) == 7))
    direct = [decopt.StepSolver(models).solve(5, reference=r, kept=a) for r, a in steps]
    monkeypatch.setattr(games, "_LARGE", 1000)
    step_solver = decopt.StepSolver(models)
    for (reference, kept), expected in zip(steps, direct, strict=True):
        result = step_solver.solve(5, reference=reference, kept=kept)
        assert result.value == pytest.approx(expected.value, rel=1e-9)
        assert result.prior == pytest.approx(expected.prior, abs=1e-9)


def test_a_basis_from_another_shape_is_ignored():
    rng = np.random.default_rng(3)
    warm = GameProgram.from_payoff(rng.normal(size=(60, 9))).solve().warm
    assert GameProgram.from_payoff(np.eye(2)).solve(warm=warm).upper == pytest.approx(0.5)


def test_the_integer_simplex_matches_fractions_and_heeds_its_allowance():
    rng = np.random.default_rng(4)
    for _ in range(30):
        payoff = rng.integers(-2, 3, size=rng.integers(1, 7, size=2)) / 4
        p, prior = ExactSimplex(1e9).solve(payoff)
        value = float(exact.value([[*map(Fraction, row)] for row in payoff.tolist()]))
        assert [(prior @ payoff).min(), (payoff @ p).max()] == pytest.approx([value] * 2, abs=1e-15)
    with pytest.raises(OutOfWork):
        ExactSimplex(10).solve(rng.random((9, 9)))


@pytest.mark.parametrize("gamma", [0.0, 0.05, 1.0])
def test_a_ruinous_decision_does_not_widen_the_tolerance(gamma):
    gaps, divergences = [[0, 9, 1e22], [7, 0, 2e22]], [[0, 0, 0], [2, 1, 0]]
    found = GameProgram.from_tables(gaps, divergences, gamma).solve()
    value = 9 * (7 - 2 * gamma) / (16 - gamma)
    assert found.lower <= value <= found.upper
    assert found.upper - found.lower <= found.tolerance < 1e-8
    assert GameProgram.from_tables(gaps, divergences, gamma).solve(solver="highs").tolerance < 0.1
