"""A choice counts once, and random draws repeat only where a seed asks for that."""

import copy
import json
import os
import pickle

import numpy as np
import pytest

from decopt import FiniteClass, InputError, online, pac
from decopt.online import UCB, Choice, SquareCB, ThompsonSampling, draws
from tests.online.test_saved_agents import FOLDER, outcome_of


def reloaded(agent, folder, **given):
    agent.save(folder / "agent.json")
    return online.load(folder / "agent.json", **given)


def sent(choice):
    return Choice.from_dict(json.loads(json.dumps(choice.to_dict())))


def decisions(agent):
    return bytes(agent.act().decision for _ in range(40))


@pytest.mark.parametrize(
    "name", sorted(file.stem for file in FOLDER.with_name("version1").glob("*.json"))
)
def test_every_agent_counts_a_choice_once(name, tmp_path):
    agent = online.load(FOLDER.with_name("version1") / f"{name}.json")
    context = {"age": 1.0} if name in ("squarecb", "adacb", "linucb") else None
    first, late = agent.act(context), agent.act(context)
    outcomes = [outcome_of(each, name, np.random.default_rng(0)) for each in (first, late)]
    agent.update(first, outcomes[0])
    for each in (reloaded(agent, tmp_path), agent):
        with pytest.raises(InputError, match="already"):
            each.update(sent(first), outcomes[0])
        each.update(sent(late), outcomes[1])
        assert each.updates == 22


def test_a_refused_outcome_may_be_given_again():
    agent = UCB(2)
    with pytest.raises(InputError, match="outcome is"):
        agent.update(choice := agent.act(), np.nan)
    agent.update(choice, 1.0)
    agent.add_decisions(["new"])
    with pytest.raises(InputError, match="already"):
        agent.update(choice, 1.0)


def test_a_batch_with_a_repeat_is_refused_whole():
    agent = SquareCB([1, 0])
    a, b, c = agent.act_many([[0.0], [1.0], [2.0]])
    agent.update(a, 1.0)
    for batch, outcomes in [([b, a], [0, 1]), ([b, sent(b)], [0, 1]), ([b, c], [0, np.nan])]:
        with pytest.raises(InputError, match=r"already|row 1"):
            agent.update_many(batch, outcomes)
    agent.update_many([sent(b), c], [0, 1])
    with pytest.raises(InputError, match="already"):
        agent.update(c, 1.0)
    assert (agent.played, agent.updates) == (3, 3)


def test_the_same_round_of_several_workers_counts_once_for_each(tmp_path):
    agent, shared = UCB(1), np.random.default_rng(0)
    workers = [agent, copy.deepcopy(agent), reloaded(agent, tmp_path), reloaded(agent, tmp_path)]
    workers += [reloaded(UCB(1, rng=0), tmp_path, rng=seed) for seed in (1, 2)]
    workers += [UCB(1, rng=shared), UCB(1, rng=shared)]
    choices = [sent(worker.act()) for worker in workers]
    for choice in choices:
        agent.update(choice, 1.0)
    for choice in choices:
        with pytest.raises(InputError, match="already"):
            agent.update(choice, 1.0)
    assert agent.updates == 8


def test_the_memory_of_choices_is_bounded(monkeypatch):
    monkeypatch.setattr(draws, "MAX_BLOCKS", 2)
    agent = online.Exp3(2, rng=0)
    choices = [agent.act() for _ in range(4096)]
    assert agent.state()["returned"] == []
    for choice in choices[1:3072] + choices[3072::2]:
        agent.update(choice, 1.0)
    assert len("".join(agent.state()["returned"])) < 300
    agent.update(choices[0], 1.0)  # However late it is, a first outcome is taken.
    with pytest.raises(InputError, match="already"):
        agent.update(choices[-2], 1.0)


@pytest.mark.parametrize("version", [1, 2])
def test_a_record_of_each_version_opens(version):
    record = {"version": version, "round": 3, "decision": 1, "name": "b", "probability": 0.75}
    record |= {"decisions": ["a", "b"], "p": [0.25, 0.75]}
    record |= {"choice_id": "15329b1e4c07d2402"} if version > 1 else {}
    choice = Choice.from_dict(record | {"id": "the caller's own"})
    assert choice.to_dict() == record | {"version": 2}
    UCB(["a", "b"]).update(choice, 1.0)
    with pytest.raises(InputError, match="choice_id"):
        Choice.from_dict(record | {"choice_id": 7})


@pytest.mark.parametrize("seed", [None, 3])
def test_copies_draw_alike_only_under_a_seed(seed, tmp_path):
    agent = ThompsonSampling(3, rng=seed)
    agent.add_decisions(["new"])
    agent = reloaded(agent, tmp_path)
    copies = [reloaded(agent, tmp_path), reloaded(agent, tmp_path), copy.deepcopy(agent)]
    copies += [pickle.loads(pickle.dumps(agent)), agent]
    assert len({*map(decisions, copies)}) == (1 if seed else 5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork.")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_fork_draws_alike_only_under_a_seed():
    unseeded, seeded, (source, sink) = UCB(4), UCB(4, rng=0), os.pipe()
    if not (child := os.fork()):
        try:
            os.write(sink, decisions(unseeded) + decisions(seeded))
        finally:
            os._exit(0)
    os.close(sink)
    with open(source, "rb") as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert theirs[:40] != decisions(unseeded)
    assert theirs[40:] == decisions(seeded)


@pytest.mark.parametrize("form", [int, np.random.SeedSequence])
def test_a_decision_does_not_foretell_an_outcome_under_the_same_seed(form):
    coins, seeds = FiniteClass.bernoulli([[0.5, 0.5]]), [*map(form, range(200))]
    plan = pac.PACLearner(pac.ContextualBandit([1.0], [[0.5, 0.5]], [[0], [1]]), 0.1, 0.05).ask()
    outcomes = [coins.sample(0, 0, rng=seed) for seed in seeds]
    played = [UCB(2, rng=seed).act().decision for seed in seeds]
    assigned = [int(plan.assign([0], rng=seed)[0]) for seed in seeds]
    assert abs(np.corrcoef([outcomes, played, assigned])[0, 1:]).max() < 0.25
