"""One save and one load for everything, and forms that are declared outside the package."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import decopt
from decopt import FiniteClass, InputError, Result, dec, load, online, pac, save, verify
from decopt.checking.proving import Statement, require
from decopt.classes.forms import CLASSES
from decopt.core.names import Positions
from decopt.noise import Noise
from decopt.online.state import AGENTS
from decopt.store.claims import RESULTS, ClaimForm, read_bracket, write_bracket

SAMPLES = Path(__file__).with_name("formats")
COINS = FiniteClass.bernoulli([[0.7, 0.4], [0.4, 0.6]], decision_names=["left", "right"])
PROBLEM = pac.ContextualBandit([1], [[0.6, 0.3]], [[0], [1]])
THINGS = {
    "result": lambda: dec(COINS, 4.0),
    "class": lambda: COINS,
    "agent": lambda: online.E2D(COINS, rng=0),
    "estimator": lambda: online.ExponentialWeights(COINS),
    "choice": lambda: online.UCB(2, rng=0).act(),
    "learner": lambda: pac.PACLearner(PROBLEM, 0.1, 0.05),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A file to write. What a test declares is forgotten after it."""
    for format in (AGENTS, RESULTS):
        monkeypatch.setattr(format, "_by_tag", dict(format.forms))
    return tmp_path / "thing.json"


@pytest.mark.parametrize("make", THINGS.values(), ids=THINGS)
def test_everything_comes_back_as_it_was_saved(make, path):
    save(thing := make(), path)
    first, loaded = path.read_text(), load(path)
    save(loaded, path)
    assert (type(loaded), path.read_text()) == (type(thing), first)
    with pytest.raises(InputError, match="does not take"):
        load(path, colour="red")


def test_the_samples_of_a_class_and_of_a_choice_open():
    assert load(SAMPLES / "class-1.json").means.tolist() == COINS.means.tolist()
    assert load(SAMPLES / "choice-2.json").p.tolist() == [0.5, 0.5]


def test_the_samples_of_an_mdp_and_of_a_table_of_policies_open():
    mdp = decopt.TabularMDP(
        [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 0], [1, 0]], [1, 0], horizon=2
    )
    assert load(SAMPLES / "tabular-mdp.json").q_values.tolist() == mdp.q_values.tolist()
    table = decopt.MDPClass([mdp]).finite()
    assert load(SAMPLES / "mdp-table.json").means.tolist() == table.means.tolist()


def test_every_kind_of_class_is_in_a_sample():
    text = "".join(path.read_text() for path in SAMPLES.parents[1].rglob("*.json"))
    assert [tag for tag in CLASSES.forms if f'"kind": "{tag}"' not in text] == []


def test_what_a_file_would_lose_is_refused(path):
    class Noisy(Noise):
        def hellinger(self, first, second):
            return (first - second) ** 2

    class Mine(online.UCB):
        pass

    own = FiniteClass(COINS.means, noise=Noisy())
    for thing, message in [(own, "code of your own"), (Mine(2), "stored_as"), ([], "Give one")]:
        with pytest.raises(InputError, match=message):
            save(thing, path)
    assert not path.exists()


def test_the_tags_of_agents_and_estimators_are_fixed():
    assert AGENTS.forms.keys() >= {
        *("AdaCB", "Controller", "E2D", "Elimination", "EpisodeCounts", "ExO", "Exp3", "Exp4"),
        *("ExponentialWeights", "FixedPlay", "GradientDescent", "InformationDirectedSampling"),
        *("LeastSquares", "LinUCB", "ParticleFilter", "PosteriorSampling", "SklearnRegressor"),
        *("SquareCB", "TabularE2D", "ThompsonSampling", "UCB"),
    }
    with pytest.raises(InputError, match="belongs to"):
        online.stored_as("UCB")(type("Mine", (online.UCB,), {}))


def declared_estimator(key, migrations):
    @online.stored_as("counting", migrations=migrations)
    class Counting(online.ExponentialWeights):
        count = 7

        def state(self):
            return super().state() | {key: self.count}

        def restore(self, state):
            super().restore(state)
            self.count = state.count(key)

    return Counting


def test_an_own_estimator_migrates_inside_an_agent(path):
    def doubled(record):
        return record | {"state": record["state"] | {"halves": 2 * record["state"]["wholes"]}}

    save(online.E2D(COINS, estimator=declared_estimator("wholes", [])(COINS)), path)
    newer = declared_estimator("halves", [doubled])
    agent = load(path)
    assert (type(agent.estimator), agent.estimator.count) == (newer, 14)
    assert load(path, estimator=newer(COINS)).estimator.count == 14
    save(agent, path)
    assert load(path).estimator.count == 14
    declared_estimator("wholes", [])
    with pytest.raises(InputError, match="has version 2"):
        load(path)


def test_a_tag_that_nothing_declared_imports_nothing(path):
    save(online.UCB(2), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"kind": "os.system"}))
    with pytest.raises(InputError, match="import it first"):
        load(path)


def test_a_claim_takes_its_function_again(path):
    @dataclass(frozen=True, kw_only=True, eq=False, repr=False)
    class Height(Result):
        height: object

    def check(claim):
        require(claim["height"](-2) <= claim["upper"], "Too high.")
        return "Low enough."

    ClaimForm(
        RESULTS,
        "height",
        Height,
        lambda result: {**write_bracket(result), "height": result.height},
        lambda fields: Height(**read_bracket(fields), height=fields.function("height")),
        lambda claim: Statement("It is low."),
        check,
    )
    result = Height(value=2.0, lower=2.0, upper=2.0, converged=True, height=abs)
    save(result, path)
    first, bare = path.read_text(), load(path)
    assert all([verify(result), verify(load(path, height=abs)), verify(bare, height=abs)])
    assert not verify(bare, height=np.square)
    with pytest.raises(InputError, match=r"verify\(result, height=\.\.\.\)"):
        verify(bare)
    with pytest.raises(InputError, match="does not take"):
        verify(result, width=abs)
    save(bare, path)
    assert path.read_text() == first


def test_a_loaded_design_holds_positions(path):
    save(pac.complexity(PROBLEM, 0.1), path)
    loaded = load(path)
    assert type(loaded.baseline) is type(loaded.policies) is Positions


def test_the_samples_of_a_regulator_and_of_mdps_on_a_box_open():
    def coins(theta):
        return decopt.TabularMDP([[[1], [1]]], [[theta["chance"], 0.5]], [1], horizon=1)

    assert decopt.verify(load(SAMPLES / "lqr-dec.json"))
    assert load(SAMPLES / "parametric-mdp.json", function=coins).at(0.7).optimal_value == 0.7
