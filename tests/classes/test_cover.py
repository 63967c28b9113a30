import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from decopt import AccuracyError, InputError, TabularMDP
from decopt.classes.mdp import cover_routes
from decopt.classes.mdp.cover import occupancy_program, policy_cover
from decopt.classes.mdp.cover_routes import OccupancyProgram
from decopt.families.mdps import combination_lock, river_swim
from tests.campaigns.mdp import (
    assert_best_ratios,
    assert_routes_agree,
    check_cover,
    check_cover_routes,
)
from tests.oracles.mdp import random_mdp


@pytest.mark.parametrize("seed", range(40))
def test_cover_matches_brute_force(seed):
    check_cover(seed)


@pytest.mark.parametrize("seed", range(10))
def test_routes_agree_on_hard_mdps(seed):
    check_cover_routes(seed)


@pytest.mark.parametrize(
    ("at", "check"), [(0, assert_best_ratios), (1, assert_routes_agree), (2, assert_routes_agree)]
)
def test_cases_that_once_failed(at, check):
    case = json.loads((Path(__file__).parents[1] / "data" / "hard-covers.json").read_text())[at]
    check(TabularMDP(*case["tables"]), case["gamma"], case["rule"])


@pytest.mark.parametrize("rule", ["paper", "tutorial"])
def test_without_ties_the_routes_give_the_same_cover(rule):
    mdp = random_mdp(0, 4, 3, 3)
    planned, solved = (policy_cover(mdp, 3e3, rule=rule, solver=way) for way in ("auto", "lp"))
    assert (planned.policies == solved.policies).all()
    assert (planned.index == solved.index).all()
    assert planned.p == pytest.approx(solved.p, rel=1e-9)


def test_a_wrong_policy_from_the_linear_program_is_caught(monkeypatch):
    monkeypatch.setattr(OccupancyProgram, "propose", lambda *_: np.zeros((3, 2), int))
    with pytest.raises(AccuracyError, match="short of") as caught:
        policy_cover(combination_lock(3, code=[1, 1, 1]), 10, solver="lp")
    assert caught.value.result.bound is None


def test_the_constants_of_each_rule():
    mdp = combination_lock(4, 3, rng=0)
    paper, tutorial = policy_cover(mdp, 672), policy_cover(mdp, 672, rule="tutorial")
    assert (paper.offset, paper.eta, paper.bound) == (48, 2, 95 * 4**3 * 6 / 672)
    assert (tutorial.offset, tutorial.eta, tutorial.bound) == (1, 672, None)
    # A jammed lock has lost the whole prize.
    assert paper.ratios[2, 1] == pytest.approx(1 / (48 + 2))


def test_the_stated_program_has_the_ratio_as_its_value():
    mdp = river_swim(3, 4)
    ratios = policy_cover(mdp, 500).ratios
    for step, state in [(0, 0), (1, 2), (2, 2), (3, 1)]:
        problem = occupancy_program(mdp, 500, step, state, "left").to_cvxpy()
        assert problem.solve(solver="CLARABEL") == pytest.approx(ratios[step, state, 0], abs=1e-7)


def test_unreachable_triples_are_reported():
    cover = policy_cover(river_swim(3, 4), 10)
    assert np.argwhere(cover.unreachable[..., 0]).tolist() == [[0, 1], [0, 2], [1, 2]]
    assert not cover.index[cover.unreachable].any()
    assert "6 of 24 triples" in repr(cover)


def test_the_bound_follows_what_an_episode_can_pay_and_not_the_mean():
    coins = TabularMDP([[[1], [1]]], [[0.1, 0.05]], [1], horizon=10)
    withheld = policy_cover(coins, 100)
    assert withheld.bound is None
    assert "from 0 to 10. Give span=10" in repr(withheld)
    assert policy_cover(coins, 100, span=10).bound == 95 * 1000 * 2 * 100 / 100
    fixed = TabularMDP([[[1], [1]]], [[0.1, 0.0]], [1], horizon=10, noise="fixed")
    assert policy_cover(fixed, 100).bound == 95 * 1000 * 2 / 100


def test_span_gives_the_cover_of_the_rescaled_mdp():
    lock = combination_lock(3, rng=0)
    scaled = TabularMDP(lock.transitions, 50 * lock.rewards - 7, lock.initial)
    unit, large = policy_cover(lock, 1e3), policy_cover(scaled, 50e3, span=50)
    assert large.p == pytest.approx(unit.p)
    assert large.bound == pytest.approx(50 * unit.bound)


def test_sparse_tables_and_small_blocks_change_nothing(monkeypatch):
    mdp = TabularMDP.from_gymnasium("FrozenLake8x8-v1", 16)
    sparse = policy_cover(mdp, 1e4, rule="tutorial")
    monkeypatch.setattr(cover_routes, "_SPARSE_STATES", 1000)
    monkeypatch.setattr(cover_routes, "_BLOCK_CELLS", 1)
    assert policy_cover(mdp, 1e4, rule="tutorial").ratios == pytest.approx(sparse.ratios, rel=1e-10)


def test_more_actions_than_a_byte_holds():
    mdp = random_mdp(0, 2, 2, 200)
    cover = policy_cover(mdp, 10)
    assert cover.policies[cover.index[1, 0, 199]][1, 0] == 199
    assert cover.gaps[-1] == pytest.approx(mdp.optimal_value - mdp.value(cover.policies[-1]))


def test_sampled_episodes_visit_as_the_occupancy_says():
    cover, rng = (
        pickle.loads(pickle.dumps(policy_cover(river_swim(3, 3), 300))),
        np.random.default_rng(0),
    )
    visits = np.zeros(cover.mdp.shape)
    for _ in range(2000):
        states, actions, _ = cover.mdp.sample(cover.sample(rng=rng), rng=rng)
        visits[np.arange(3), states, actions] += 1 / 2000
    assert visits == pytest.approx(cover.occupancy, abs=0.04)
    assert cover.regret == pytest.approx(
        cover.mdp.optimal_value - (cover.occupancy * cover.mdp.rewards).sum()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": -30}, "gamma is -30"),
        ({"gamma": 0}, "gamma is 0"),
        ({"gamma": np.nan}, "gamma is nan"),
        ({"gamma": 1e100, "span": 1e-140}, "smaller gamma"),
        ({"rule": "exact"}, "rule is 'exact'"),
        ({"solver": "highs"}, "solver is 'highs'"),
        ({"span": 0}, "span is 0"),
        ({"mdp": np.zeros((2, 2, 2))}, "give a TabularMDP"),
        ({"mdp": river_swim(6, 5000)}, "shorter horizon"),
        ({"mdp": river_swim(6, 500), "solver": "lp"}, "linear programs"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        policy_cover(**({"mdp": river_swim(), "gamma": 1.0} | change))


@pytest.mark.parametrize(
    ("triple", "message"), [((20, 0, 0), "step"), ((0, -1, 0), "state"), ((0, 0, "up"), "action")]
)
def test_a_triple_out_of_range(triple, message):
    with pytest.raises(InputError, match=message):
        occupancy_program(river_swim(), 1.0, *triple)
