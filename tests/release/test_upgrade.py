"""The release's pickles become today's agents, with all that they had learned."""

import json
import pickle

import numpy as np
import pytest

from decopt import InputError, online
from tests.release.make_pickles import FOLDER, act, resume, state

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
every_pickle = pytest.mark.parametrize("name", EXPECTED)


def numbers(tree):
    if isinstance(tree, dict):
        return [number for each in tree.values() for number in numbers(each)]
    return np.ravel(tree).astype(float).tolist()


def learned(found):
    return numbers([found["played"], found["updates"]]) + numbers(
        found.get("weights", found.get("prediction", []))
    )


@every_pickle
def test_it_knows_what_the_release_knew(name):
    agent, entry = online.upgrade(FOLDER / f"{name}.pickle"), EXPECTED[name]
    found = state(agent, entry["steps"][0]["context"])
    assert type(agent).__name__ == entry["agent"]
    assert learned(found) == pytest.approx(learned(entry["state"]), abs=1e-10)
    for key, value in entry["state"].get("certificate", {}).items():
        if name == "e2d_means" and key in ("bound", "estimation_error"):
            value = "inf"  # The release guessed the noise's scale.
        assert float(found["certificate"][key]) == pytest.approx(float(value), rel=1e-9)


@every_pickle
def test_it_goes_on_learning_as_the_release_did(name):
    agent, entry = online.upgrade(FOLDER / f"{name}.pickle"), EXPECTED[name]
    steps = entry["steps"]
    contexts = None if steps[0]["context"] is None else [each["context"] for each in steps]
    decisions = [each["policy"] or each["name"] for each in steps]
    agent.fit(decisions, [each["outcome"] for each in steps], contexts)
    found = learned(state(agent, steps[0]["context"]))
    # Thompson sampling fits its prior to the data, where the release had a fixed one.
    assert found == pytest.approx(
        learned(entry["final"]), abs=0.05 if name == "thompson_linear" else 1e-9
    )


@pytest.mark.parametrize("name", ["e2d_confidence", "thompson_finite", "information_directed"])
def test_where_the_rule_is_the_same_it_makes_the_same_decisions(name):
    entry = EXPECTED[name]
    found = resume(online.upgrade(FOLDER / f"{name}.pickle"), entry)
    for ours, theirs in zip(found["steps"], entry["steps"], strict=True):
        assert (ours["decision"], ours["p"]) == (
            theirs["decision"],
            pytest.approx(theirs["p"], abs=1e-8),
        )


@every_pickle
def test_it_can_be_saved_and_loaded(name, tmp_path):
    agent, context = (
        online.upgrade(FOLDER / f"{name}.pickle"),
        EXPECTED[name]["steps"][0]["context"],
    )
    agent.save(tmp_path / "agent.json")
    given = agent.estimator.options() if name == "squarecb_sklearn" else {}
    twin = online.load(
        tmp_path / "agent.json", **{key: given[key] for key in given if "regressor" in key}
    )
    assert act(twin, context).to_dict() == act(agent, context).to_dict()


def test_a_users_own_code_is_imported_only_if_trusted(tmp_path):
    released = (FOLDER / "squarecb_plain.pickle").read_bytes()
    own = b"cmath\nsqrt\n"  # The function math.sqrt, in place of the None after "gamma".
    edited = released[:2] + released[11:].replace(b"gamma\x94N", b"gamma\x94" + own, 1)
    (path := tmp_path / "agent.pickle").write_bytes(edited)
    with pytest.raises(InputError, match="trusted=True"):
        online.upgrade(path)
    assert online.upgrade(path, trusted=True).act().gamma == pytest.approx(37**0.5)


def test_an_agent_that_can_save_itself_is_not_half_converted(tmp_path):
    (path := tmp_path / "agent.pickle").write_bytes(pickle.dumps(online.Exp3(2, rng=0)))
    with pytest.raises(InputError, match=r"call save\(path\)"):
        online.upgrade(path)


@pytest.mark.parametrize(
    "content", [b"", b"{}", pickle.dumps([1]), (FOLDER / "ucb.pickle").read_bytes()[:900]]
)
def test_what_is_no_agent_is_refused(content, tmp_path):
    (path := tmp_path / "agent.pickle").write_bytes(content)
    with pytest.raises(InputError, match="of release"):
        online.upgrade(path)
