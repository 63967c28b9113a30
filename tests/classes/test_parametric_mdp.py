from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import decopt
from decopt import InputError, MDPClass, ParametricMDPClass, TabularMDP, dec, families, verify
from decopt.online import E2D, ParticleFilter, ThompsonSampling, simulate

BOUNDS = {"arrival": (0.1, 0.7), "service": (0.2, 0.9)}
GRID = [*product(np.linspace(0.1, 0.7, 13), np.linspace(0.2, 0.9, 13))]


def queue(theta, horizon=3):
    arrival = theta["arrival"]
    moves, rewards = np.zeros((3, 2, 3)), np.zeros((3, 2))
    for length, (action, rate) in product(range(3), enumerate([0.3, theta["service"]])):
        served = rate * (length > 0)
        moves[length, action, min(length + 1, 2)] += arrival * (1 - served)
        moves[length, action, max(length - 1, 0)] += (1 - arrival) * served
        moves[length, action, length] += arrival * served + (1 - arrival) * (1 - served)
        rewards[length, action] = 1 - 0.4 * length - 0.1 * action * (length > 0)
    return TabularMDP(moves, rewards, [0, 1, 0], horizon=horizon)


def coins(theta):
    return TabularMDP([[[1], [1]]], [[theta[0], 0.5]], [1], horizon=1)


def restless(theta):
    """It changes with the step, and so do its start and its rewards, which follow the move."""
    chances = np.array([[theta[0], 0.5], [theta[1], theta[0] * theta[1]]])
    step = np.stack([chances, 1 - chances], axis=-1)
    moves = np.stack([step, step[::-1]])
    return TabularMDP(moves, moves[::-1] * 0.9, [theta[1], 1 - theta[1]])


def paid_by_move(theta):
    chances = np.array([[theta[0], 0.5], [theta[1], 0.4]])
    moves = np.stack([chances, 1 - chances], axis=-1)
    return TabularMDP(moves, [[[3, -1], [3, -1]], [[2, 2], [0, 4]]], [1, 0], horizon=2)


@pytest.fixture(scope="module")
def queues():
    return ParametricMDPClass(queue, BOUNDS, time_limit=100)


@pytest.mark.parametrize("divergence", ["hellinger", "kl", "squared"])
@pytest.mark.parametrize("function", [queue, restless, paid_by_move])
def test_enclosures_hold_and_are_tight_on_small_boxes(function, divergence):
    models = ParametricMDPClass(function, BOUNDS)
    assert models.fault is None
    reference, rng = models.at([0.4, 0.5]), np.random.default_rng(0)
    landscape = models.program(1.0, reference, divergence).landscape
    widths = np.repeat([1e-7, 0.02, 0.2], 5)[:, None]
    lows = rng.uniform([0.1, 0.2], [0.5, 0.7], (15, 2))
    members = models.members(lows + widths * rng.random((15, 2)))
    with np.errstate(all="ignore"):
        values, _, _, roots = landscape.enclose(
            lows, lows + widths, np.arange(len(models.policies))
        )
    means, apart = members.finite().means.T, members.divergences(reference, divergence).T
    assert (values.low <= means).all()
    assert (means <= values.high).all()
    least = np.square(np.maximum(np.maximum(roots.low, -roots.high), 0)).sum(axis=1)
    assert (least <= apart).all()
    assert least[:, :5] == pytest.approx(apart[:, :5], abs=1e-4)


def test_the_bracket_holds_a_grids_dec_and_its_lower_end_verifies(queues, tmp_path):
    reference = queues.at([0.4, 0.5])
    result = dec(queues, 1.0, reference=reference, tolerance=1e-3)
    assert result.proved
    assert result.converged
    grid = MDPClass(map(queues.at, GRID))
    assert result.lower - 0.01 < dec(grid, 1.0, reference=reference).lower <= result.upper
    assert decopt.score(grid, 1.0, result, reference=reference).lower <= result.upper
    assert "arrival=0.4, service=0.5" in repr(result)
    decopt.save(result, tmp_path / "dec.json")
    assert verify(loaded := decopt.load(tmp_path / "dec.json"))
    assert not verify(replace(loaded, lower=loaded.upper))


def test_a_cover_is_scored_over_the_whole_box(queues):
    reference = queues.at([0.4, 0.5])
    cover = decopt.policy_cover(reference, 100.0)
    box, grid = (
        decopt.score(models, 0.5, cover, reference=reference)
        for models in (queues, MDPClass(map(queues.at, GRID)))
    )
    assert box.lower - 0.01 < grid.lower <= box.upper


def test_one_step_has_the_dec_of_a_parametric_bandit():
    mdps = ParametricMDPClass(coins, [(0.1, 0.9)])
    arms = decopt.ParametricClass(lambda it: [it[0], 0.5], [(0.1, 0.9)], noise="bernoulli")
    ours, theirs = (dec(each, 20.0, reference=each.at(0.45)) for each in (mdps, arms))
    assert max(ours.lower, theirs.lower) <= min(ours.upper, theirs.upper) < 1.01 * ours.lower


def test_an_action_that_differs_only_between_the_samples_is_listed():
    def spike(theta):
        lift = np.maximum(0.4 - 4000 * abs(theta[0] - 0.31234), 0)
        return TabularMDP([[[1], [1]]], [[0.5, 0.5 + lift]], [1], horizon=1)

    models = ParametricMDPClass(spike, [(0, 1)])
    assert len(models.policies) == 2
    assert decopt.score(models, 0.0, [1, 0], reference=models.at(0)).lower > 0.39


def test_actions_with_equal_enclosures_are_not_taken_for_one():
    def spikes(theta):
        lifts = [np.maximum(0.4 - 4000 * abs(theta[0] - at), 0) for at in (0.31234, 0.68766)]
        return TabularMDP(
            [[[1], [1]]], [[0.5 + np.minimum(it, 0.3) for it in lifts]], [1], horizon=1
        )

    models = ParametricMDPClass(spikes, [(0, 1)])
    assert len(models.policies) == 2


def test_a_list_that_is_read_from_a_sample_proves_no_end():
    def window(theta):
        second = 0.9 if 0.3123 < theta[0] < 0.3124 else 0.5
        return TabularMDP([[[1], [1]]], [[0.5, second]], [1], horizon=1)

    models = ParametricMDPClass(window, [(0, 1)])
    assert dec(models, 0.0, reference=models.at(0)).upper >= 0.4
    assert models.episode_bounds()[0].min() >= 0.4
    with pytest.raises(InputError, match="tells apart policies"):
        models.at(0.31235)


def test_a_branch_on_theta_gives_an_estimate():
    models = ParametricMDPClass(lambda it: coins(it if it[0] > 0 else -it), [(0.1, 0.9)])
    result = dec(models, 20.0, reference=models.at(0.45))
    assert "greater" in models.fault
    assert not result.proved
    assert result.lower <= result.estimate < 1.01 * result.lower < result.upper <= 1 + 1e-9


def test_generated_policies_reach_the_listed_value(queues, monkeypatch):
    monkeypatch.setattr("decopt.classes.parametric_mdp.model_class.MAX_CELLS", 8)
    models = ParametricMDPClass(queue, BOUNDS, time_limit=100)
    result = dec(models, 1.0, reference=models.at([0.4, 0.5]))
    listed = dec(queues, 1.0, reference=queues.at([0.4, 0.5]), tolerance=1e-3)
    assert not result.proved
    assert 0.98 * listed.lower < result.lower <= listed.upper
    assert result.estimate == pytest.approx(listed.value, rel=0.02)
    assert verify(result)
    with pytest.raises(InputError, match="policies="):
        decopt.regret_lower_bound(models, 100)


def test_agents_learn_the_parameters_and_resume(queues, tmp_path):
    truth, rng = queues.at([0.6, 0.8]), np.random.default_rng(0)
    agent = E2D(queues, rounds=150, estimator=ParticleFilter(queues, particles=60), rng=0)
    for _ in range(150):
        choice = agent.act()
        agent.update(choice, truth.sample(choice.policy, rng=rng))
    assert truth.value(choice.policy) == pytest.approx(truth.optimal_value)
    assert agent.estimator.predict() == pytest.approx([*map(truth.value, queues.policies)], abs=0.1)
    decopt.save(agent, tmp_path / "agent.json")
    assert (decopt.load(tmp_path / "agent.json", models=queues).act().p == agent.act().p).all()


@pytest.mark.parametrize("is_box", [True, False])
def test_thompson_sampling_gives_the_policy_to_play(queues, is_box):
    truth = queues.at([0.6, 0.8])
    models = queues if is_box else MDPClass([truth, queues.at([0.2, 0.3])])
    agent = ThompsonSampling(models, rng=0)
    for seed in range(3):
        choice = agent.act()
        assert (choice.policy == models.policies[choice.decision]).all()
        agent.update(choice, truth.sample(choice.policy, rng=seed))


def test_regret_is_bracketed_over_the_whole_box():
    models, rounds = ParametricMDPClass(coins, [(0.1, 0.9)]), 300
    bracket = decopt.minimax_regret(models, rounds, time_limit=0.3)
    assert verify(bracket)
    assert 0 < bracket.lower <= bracket.upper < rounds * 0.2 / 2  # Half of a blind design's.
    agents = {"its": lambda models, rounds, rng: bracket.agent(rng=rng)}
    runs = simulate(models, agents, rounds, 3, truth=models.at(0.6), rng=0)
    assert runs.totals.mean() < bracket.upper


def test_a_class_loads_with_its_function_and_no_other(queues, tmp_path):
    decopt.save(queues, path := tmp_path / "class.json")
    assert (decopt.load(path, function=queue).policies == queues.policies).all()
    with pytest.raises(InputError, match="function="):
        decopt.load(path)
    with pytest.raises(InputError, match="does not fit"):
        decopt.load(path, function=lambda it: queue({**BOUNDS, "arrival": 0.2, "service": it[1]}))


def test_the_families_have_their_kernels_and_can_be_proved():
    rng = np.random.default_rng(0)
    kernels = rng.dirichlet([1, 1], (3, 2, 2))
    mixtures = families.linear_mixture(kernels, rng.random((2, 2)), [1, 0], 2)
    mixed = np.tensordot([0.2, 0.6, 0.2], kernels, 1)
    assert mixtures.at([0.2, 0.75]).transitions[0] == pytest.approx(mixed)
    bits = families.factored([[], [0]], rng.random((4, 2)), [1, 0, 0, 0], 2)
    moves = bits.at([0.1, 0.2, 0.3, 0.4, 0.5, 0.6]).transitions[0]
    assert moves[2, 1] == pytest.approx(np.kron([0.8, 0.2], [0.4, 0.6]))
    assert mixtures.fault is bits.fault is None


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ([coins([0.5])], "is an MDPClass"),
        (lambda it: it, "is a ndarray"),
        (lambda it: it[3], "raised IndexError"),
        (lambda it: TabularMDP([[[it[0]]]], [[0]], [1], horizon=1), r"theta\[0\]=0.5 is no MDP"),
        (lambda it: coins(it + 0.2), "other amounts"),
        (lambda it: coins(np.random.default_rng().random(1)), "theta alone"),
        (lambda it: TabularMDP([[[1]]], [[0]], [1], horizon=1 + int(it[0] > 0.7)), "same size"),
    ],
)
def test_a_bad_function_is_refused_with_its_cause(function, cause):
    with pytest.raises(InputError, match=cause):
        ParametricMDPClass(function, [(0, 1)])


def test_some_row_of_the_cells_bounds_each_members_gaps_closely(queues):
    rows, span = queues.episode_bounds()
    excess = rows - queues.members(GRID).finite().gaps[:, None]
    least = np.where((excess >= 0).all(axis=2), excess.max(axis=2), np.inf).min(axis=1)
    assert least.max() < 0.05
    assert span == 3
