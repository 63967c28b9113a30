"""An audit comes back whole from its file, and an exact one is checked without the solver."""

import json
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import decopt
from decopt import FiniteClass, InputError, audit, load, no_skipping, online, save, verify
from decopt.classes.convex.hull import ConvexHull
from decopt.online import TallyAgent, designs
from tests.risk.test_audit import ARMS, BOX, TRIAL

SAMPLE = Path(__file__).parents[1] / "store/version3/audit.json"
BOIN = partial(designs.boin, target=0.25, cohort=1)
DICE = FiniteClass.categorical(np.eye(3)[[[0, 1], [2, 0]]] * 0.4 + 0.2, [0, 1, 3])
RANDOM = TallyAgent(2, lambda n, y: None if y[0] > 2 else (y + 1) / (y + 1).sum())
FUNCTIONS = {"function": BOX.function, "rewards": BOX.rewards}


def reloaded(result, folder, **given):
    save(result, folder / "audit.json")
    again = load(folder / "audit.json", **given)
    for name in (it.name for it in fields(result) if it.metadata.get("json", True)):
        np.testing.assert_equal(getattr(again, name), getattr(result, name), name)
    assert again.to_frame().equals(result.to_frame())
    return again


@pytest.mark.parametrize(
    ("design", "models", "rounds", "terms"),
    [
        (designs.three_plus_three, TRIAL, 10**9, {"loss": "error", "allowed": no_skipping}),
        (BOIN, TRIAL, 13, {}),
        (RANDOM, DICE, 5, {"cohort": 2}),
        (designs.equal_split, ARMS, 4, {"loss": [[0, 1, 0.3], [1, 0, 0.3]]}),
        (designs.three_plus_three, BOX, 12, {"loss": "simple", "ratio": 1.3}),
        (designs.explore_then_commit, ConvexHull(ARMS), 4, {"ratio": 1.3}),
    ],
)
def test_an_exact_audit_is_verified_and_no_narrower_one(design, models, rounds, terms, tmp_path):
    found = audit(design, models, rounds, time_limit=600, **terms)
    again = reloaded(found, tmp_path, **(FUNCTIONS if models is BOX else {}))
    assert repr(again.hard_model) == repr(found.hard_model)
    for report in (verify(found), verify(again)):
        assert report
        assert "nowhere above upper" in report.reason
        assert "the saved table is what the audited design does" in report.assumptions
    less, more = found.upper * (1 - 1e-4), found.lower * (1 + 1e-4)
    assert "exceeds" in verify(replace(again, lower=0.0, upper=less, value=less)).reason
    assert "short" in verify(replace(again, lower=more, upper=1e9, value=1e9)).reason


def test_a_box_opens_without_its_functions(tmp_path):
    found = audit(designs.three_plus_three, BOX, 6, ratio=1.5, time_limit=600)
    again = reloaded(found, tmp_path)
    assert "middle in [-1, 2]" in again.statement()
    assert "best design" not in repr(again)
    with pytest.raises(InputError, match="Give it again"):
        verify(again)
    assert verify(again, **FUNCTIONS)
    assert "outside" in verify(replace(found, witness=found.witness | {"point": [9, 1]})).reason
    bare = {key: found.witness[key] for key in ("design", "point")}
    assert "upper end has no witness" in verify(replace(found, witness=bare)).reason


@pytest.mark.parametrize("models", [ARMS, BOX, decopt.LinearClass(np.eye(2))])
def test_a_simulated_audit_is_kept_but_not_verified(models, tmp_path):
    found = audit(online.ThompsonSampling, models, 3, time_limit=1e-3, rng=0)
    again = reloaded(found, tmp_path, **(FUNCTIONS if models is BOX else {}))
    with pytest.raises(InputError, match="simulated"):
        verify(again)


def test_the_sample_file_is_verified():
    found = load(SAMPLE)
    assert verify(found)
    assert found.upper == pytest.approx(audit(BOIN, TRIAL, 5, allowed=no_skipping).upper)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda it: it["design"]["moves"].__setitem__(0, 2), "breaks the rules"),
        (lambda it: it["design"]["moves"].__setitem__(0, 6), "falls short"),
        (lambda it: it["design"]["moves"].__setitem__(-1, 0), "too many rounds"),
        (lambda it: it["design"]["chances"].__setitem__(-1, 0), "does not list"),
        (lambda it: it["design"]["chances"].__setitem__(1, -1), "negative"),
        (lambda it: it.update(hardest=(it["hardest"] + 1) % 3), "falls short"),
    ],
)
def test_a_spoiled_file_is_rejected(spoil, reason, tmp_path):
    spoil(saved := json.loads(SAMPLE.read_text()))
    (tmp_path / "bad.json").write_text(json.dumps(saved))
    report = verify(load(tmp_path / "bad.json"))
    assert not report
    assert reason in report.reason


def test_a_table_that_is_shorter_than_the_rounds_gives_its_pulls():
    best = decopt.minimax_risk(ARMS, 3, loss="error", method="tally", time_limit=600)
    agent = best.agent()
    found = audit(type(agent)(**agent.options() | {"rounds": 9}), ARMS, 9, loss="error")
    assert (found.depth, found.upper) == (3, pytest.approx(best.upper, rel=1e-6))
    np.testing.assert_allclose(found.pulls.sum(axis=1), 3)
    assert verify(found)
    # One that was built for three rounds goes on learning when it is given more.
    found = audit(agent, ARMS, 9, loss="error")
    np.testing.assert_allclose(found.pulls.sum(axis=1), 9)
    runs = online.simulate(ARMS, {"it": agent}, 9, 100, truth="left", loss="error", rng=0)
    assert abs(runs.risks[0] - found.risks[0]) < 0.1 < best.upper - found.risks[0] - 0.05
