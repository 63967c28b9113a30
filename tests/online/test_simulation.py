import pickle
from functools import partial

import joblib
import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from decopt import FiniteClass, InputError, PolytopeClass
from decopt.online import E2D, UCB, SklearnRegressor, SquareCB, ThompsonSampling, simulate

MODELS = FiniteClass.bernoulli(0.3 + 0.4 * np.eye(3), model_names=["x", "y", "z"])
AGENTS = {"E2D": E2D, "UCB": partial(UCB, sigma=0.2), "Thompson": ThompsonSampling(MODELS)}
run = partial(simulate, MODELS, rounds=30, runs=6, rng=5)


class Stubborn:
    """An agent that owes nothing to decopt, and always plays the first decision."""

    decision = 0

    def act(self):
        return self

    def update(self, choice, outcome):
        pass


def test_regret_is_the_sum_of_gaps_under_the_truth():
    assert run({"first": Stubborn()}, truth="y").regret[0] == pytest.approx(0.4 * np.arange(1, 31))
    assert run({"first": Stubborn()}, truth=[0.1, 0.2, 0.9]).totals[0] == pytest.approx([24] * 6)
    drawn = run({"first": Stubborn()}, runs=150).totals[0]
    assert np.mean(drawn == 0) == pytest.approx(1 / 3, abs=0.1)


def test_the_summary_is_the_mean_and_its_standard_error():
    result = run(AGENTS)
    assert result.regret[:, -1] == pytest.approx(result.totals.mean(axis=1))
    assert result.standard_error[:, -1] == pytest.approx(result.totals.std(axis=1, ddof=1) / 6**0.5)
    last = result.to_frame().query("agent == 'UCB' and round == 30")
    assert last.regret.item() == result.regret[1, -1]
    assert "standard error" in repr(pickle.loads(pickle.dumps(result)))
    assert "standard error" not in repr(run(AGENTS, runs=1))


def test_seeds_are_paired_and_ignore_the_other_agents():
    given = ThompsonSampling(MODELS, rng=99)
    twins = run({"factory": ThompsonSampling, "agent": given}).totals
    assert twins[0].tolist() == twins[1].tolist() == run(AGENTS).totals[2].tolist()
    assert twins[0].tolist() != run(AGENTS, rng=6).totals[2].tolist()
    assert given.played == 0


def test_workers_give_the_same_numbers():
    serial, parallel = run(AGENTS), run(AGENTS, n_jobs=2)
    assert np.array_equal(serial.regret, parallel.regret)
    assert np.array_equal(serial.standard_error, parallel.standard_error)


def test_a_dask_cluster_gives_the_same_numbers():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        remote = run(AGENTS)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    assert np.array_equal(remote.regret, run(AGENTS).regret)


def test_progress_shows_only_when_asked_or_on_a_terminal(capsys):
    run({"UCB": UCB})
    assert capsys.readouterr().err == ""
    run({"UCB": UCB}, progress=True)
    assert "/6" in capsys.readouterr().err


def test_a_continuous_class_needs_a_truth_which_may_be_drawn():
    box = PolytopeClass.box(0, [1, 1])
    with pytest.raises(InputError, match="no members to draw from"):
        simulate(box, {"UCB": UCB}, 5)
    drawn = simulate(box, {"first": Stubborn()}, 1, 400, truth=lambda rng: rng.random(2), rng=0)
    assert drawn.regret[0, 0] == pytest.approx(1 / 6, abs=0.04)


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        ([E2D], {}, "give a dict"),
        ({}, {}, "empty"),
        ({"a": "E2D"}, {}, "give an agent"),
        ({"a": UCB(5)}, {}, "other decisions"),
        ({"a": lambda: UCB(3)}, {}, "rounds="),
        (AGENTS, {"runs": 0}, "runs is 0"),
        (AGENTS, {"rounds": 10**12}, "too large"),
        (AGENTS, {"truth": "w"}, 'truth is "w"'),
        (AGENTS, {"n_jobs": 0}, "n_jobs is 0"),
    ],
)
def test_bad_input_is_named(agents, options, message):
    with pytest.raises(InputError, match=message):
        run(agents, **options)


def test_means_alone_cannot_be_sampled():
    with pytest.raises(InputError, match="means alone"):
        simulate(FiniteClass([[0, 1]]), {"UCB": UCB}, 5)


def test_a_sequence_of_truths_is_measured_against_a_fixed_decision_or_each_best():
    play = partial(simulate, MODELS, {"first": Stubborn()}, 4, 2, truths=["y", "z", "z", "x"])
    assert play().regret[0] == pytest.approx([0.4, 0.4, 0.8, 0.4])
    assert play(against="each").regret[0] == pytest.approx([0.4, 0.8, 1.2, 1.2])
    with pytest.raises(InputError, match="one for each of 4 rounds"):
        play(truths=lambda rng: rng.integers(3, size=5))


def test_the_multiprocessing_back_end_gives_the_same_figures():
    agents = {"UCB": lambda models, rounds, rng: UCB(models, rng=rng)}
    with joblib.parallel_config(backend="multiprocessing"):
        assert (run(agents, runs=40, n_jobs=2).regret == run(agents, runs=40).regret).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_unseeded_regressor_gives_the_same_figures():
    def network(models, rounds, rng):
        return SquareCB(
            models,
            estimator=SklearnRegressor(models, MLPRegressor(hidden_layer_sizes=[3])),
            rng=rng,
        )

    first, second = (run({"network": network}, runs=2).regret for _ in range(2))
    assert (first == second).all()
