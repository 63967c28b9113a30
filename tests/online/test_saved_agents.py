"""A file of each agent, in each version of the format, still opens with all that it held.

``python -m tests.online.test_saved_agents`` writes the samples that are missing.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from decopt import (
    FiniteClass,
    InputError,
    LinearClass,
    TabularMDP,
    families,
    minimax_regret,
    minimax_risk,
    online,
)
from decopt.online.state import AGENTS
from decopt.risk.blind import FixedPlay
from decopt.risk.commit import ExploreThenCommit
from decopt.risk.elimination import Elimination
from decopt.risk.index import IndexPolicy
from decopt.risk.simulation.batched import BatchedPosterior, Planner

FOLDER = Path(__file__).with_name("version4")
FILES = sorted(FOLDER.parent.glob("version*/*.json"))
MEANS = np.array([[0.7, 0.4], [0.4, 0.6]])
COINS = FiniteClass.bernoulli(MEANS, decision_names=["left", "right"])
POLICIES = FiniteClass.contextual(
    [MEANS, MEANS[::-1]], [0.5, 0.5], [[0, 1], [1, 0]], noise="bernoulli"
)
MDP = TabularMDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0, 0], [1, 0]], [1, 0], horizon=2)
GAME = families.apple_tasting()
GIVEN = {
    "tally": {"play": lambda pulls, totals: (totals + 1) / (totals + 1).sum()},
    "squarecb-tree": {"regressor": DecisionTreeRegressor()},
}
WITH_CONTEXTS = ("squarecb", "squarecb-tree", "adacb", "linucb")
PLAN = {"style": "directed", "greed": 1.0, "growth": 0.5, "first": 1, "pooled": False}
SAMPLES = {
    "e2d": lambda: online.E2D(COINS, rounds=50, floor=0.01, rng=0),
    "e2d-anytime": lambda: online.E2D(COINS, gamma="anytime", rng=0),
    "e2d-linear": lambda: online.E2D(LinearClass(MEANS), rng=0),
    "e2d-means": lambda: online.E2D(FiniteClass(MEANS), discount=0.99, rng=0),
    "e2d-particles": lambda: online.E2D(
        GAME, estimator=online.ParticleFilter(GAME, particles=20), rng=0
    ),
    "squarecb": lambda: online.SquareCB(["left", "right"], rng=0),
    "squarecb-gradient": lambda: online.SquareCB(2, estimator=online.GradientDescent(2), rng=0),
    "squarecb-tree": lambda: online.SquareCB(
        2, estimator=online.SklearnRegressor(2, **GIVEN["squarecb-tree"]), rng=0
    ),
    "adacb": lambda: online.AdaCB(2, rng=0),
    "ucb": lambda: online.UCB(2, rng=0),
    "linucb": lambda: online.LinUCB(2, rng=0),
    "thompson": lambda: online.ThompsonSampling(COINS, rng=0),
    "thompson-arms": lambda: online.ThompsonSampling(2, rng=0),
    "information-directed": lambda: online.InformationDirectedSampling(COINS, rng=0),
    "exo": lambda: online.ExO(COINS, rounds=50, rng=0),
    "tally": lambda: online.TallyAgent(COINS, cohort=3, rng=0, **GIVEN["tally"]),
    "exp3": lambda: online.Exp3(2, rng=0),
    "exp4": lambda: online.Exp4(POLICIES, rng=0),
    "tabular-e2d": lambda: online.TabularE2D(MDP.shape, rng=0),
    "posterior-sampling": lambda: online.PosteriorSampling(MDP.shape, rng=0),
    "lsvi-ucb": lambda: online.LSVIUCB(np.eye(4).reshape(2, 2, 4), 2, rng=0),
    "olive": lambda: online.OLIVE([MDP.q_values, 2 - MDP.q_values], kind="v", rng=0),
    "minimax": lambda: minimax_regret(COINS, 50, time_limit=1.0, rng=0).agent(rng=0),
    "tabled": lambda: minimax_risk(COINS, 24, cohort=4, method="tally").agent(rng=0),
    "fixed-play": lambda: FixedPlay(COINS, p=[0.3, 0.7], final=[0.5, 0.5], cohort=3, rng=0),
    "elimination": lambda: Elimination(COINS, threshold=2.0, caution=0.1, rng=0),
    "index": lambda: IndexPolicy(COINS, bonus=2.5, arms=[0, 1], rng=0),
    "commit": lambda: ExploreThenCommit(COINS, counts=[15, 15], answers=[0, 1], rng=0),
    "batched": lambda: BatchedPosterior(
        COINS,
        plan=Planner(COINS, COINS.gaps, [0.5, 0.5], **PLAN).options(),
        cap=5.0,
        fallback={"threshold": 2.0},
        rounds=50,
        rng=0,
    ),
}


def outcome_of(choice, name, rng):
    if choice.policy is not None:
        return MDP.sample(choice.policy, rng=rng)
    if name == "e2d-particles":
        return GAME.symbols[choice.decision][0]
    return (POLICIES if name == "exp4" else COINS).sample(0, choice.decision, rng=rng)


def play(agent, name, rounds):
    rng, records = np.random.default_rng(1), []
    for _ in range(rounds):
        context = {"age": rng.normal()} if name in WITH_CONTEXTS else None
        choice = agent.act(context)
        agent.update(choice, outcome_of(choice, name, rng))
        records.append(choice.to_dict())
    return records


def cut_to(state, sample):
    """Leave out what later versions added."""
    if not (isinstance(state, dict) and isinstance(sample, dict)):
        return state
    return {name: cut_to(state[name], sample[name]) for name in sample}


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_sample_opens_whole_and_resumes_exactly(file, tmp_path):
    given = GIVEN.get(name := file.stem, {})
    agent = online.load(file, **given)
    agent.save(path := tmp_path / "again.json")
    sample = json.loads(file.read_text())
    for part in filter(None, map(sample["state"].get, ("estimator", "steps"))):
        if moved := part.pop("misfit", None):  # Version 2 keeps these sums in the agent.
            counts = np.array(moved["sums"]["entries"][::3])
            kept = agent.state()["fit"]["tally"]["sums"]
            assert kept[::3].tolist() == counts[counts > 0].tolist()
    assert cut_to(json.loads(path.read_text())["state"], sample["state"]) == sample["state"]
    assert (type(agent).__name__, agent.played) == (sample["kind"], 20)
    play(agent, name, 5)
    agent.save(path)
    assert play(online.load(path, **given), name, 10) == play(agent, name, 10)


def test_an_old_file_that_has_lost_what_it_learned_is_refused(tmp_path):
    text = (FOLDER.with_name("version1") / "ucb.json").read_text()
    (path := tmp_path / "agent.json").write_text(text.replace('"counts"', '"other"'))
    with pytest.raises(InputError, match="has no counts"):
        online.load(path)


@pytest.mark.parametrize("name", ["e2d", "sq", "ts", "ucb"])
def test_the_earliest_files_of_version_1_open_once_given_their_class(name):
    path = FOLDER.with_name("early") / f"{name}.json"
    with pytest.raises(InputError, match=r"models=\.\.\."):
        online.load(path)
    agent = online.load(path, models=["a", "b"] if name == "sq" else FiniteClass.bernoulli(MEANS))
    learned, stored = agent.state(), json.loads(path.read_text())["state"]
    if name != "ucb":
        learned, stored = learned["estimator"], stored["estimator"]
    key = {"ucb": "totals", "sq": "fits"}.get(name, "weights")
    assert learned[key].ravel().tolist() == stored[key]["entries"]
    assert agent.act().round == 9


def test_every_agent_has_a_sample():
    kinds = {json.loads(path.read_text())["kind"] for path in FILES}
    public = [getattr(online, name) for name in online.__all__]
    agents = {kind for kind in public if isinstance(kind, type) and issubclass(kind, online.Agent)}
    assert agents - {AGENTS.forms[tag].type for tag in kinds} == {online.Agent}


def test_every_stored_agent_and_estimator_has_a_sample():
    text = "".join(path.read_text() for path in FILES)
    own = [tag for tag, form in AGENTS.forms.items() if form.type.__module__.startswith("decopt.")]
    assert [tag for tag in own if f'"kind": "{tag}"' not in text] == []


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in SAMPLES.items():
        if not (path := FOLDER / f"{name}.json").exists():
            play(agent := make(), name, 20)
            agent.save(path)
