import json
from pathlib import Path

import numpy as np
import pytest

from decopt import DecoptWarning, InputError
from decopt.pac import ContextualBandit, PACLearner, run_learner
from tests.pac.test_learner import CHANCES, PROBLEMS, REWARDS, feed

SAMPLE, SECOND, LATEST = (Path(__file__).parent / f"learner-v{number}.json" for number in (1, 2, 3))


@pytest.mark.parametrize("sigma", [None, 0.5])
@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_saved_run_equals_an_unbroken_one(kind, sigma, tmp_path):
    logs = []
    for saving in (False, True):
        learner, rng = PACLearner(PROBLEMS[kind], 0.08, 0.1, sigma=sigma), np.random.default_rng(1)
        while not learner.done:
            feed(learner, rng, min(150, learner.ask().remaining))
            if saving:
                learner.save(tmp_path / "a.json")
                learner = PACLearner.load(tmp_path / "a.json")
        logs.append((learner.log().to_dict("list"), learner.regret_bound, repr(learner)))
    assert logs[0] == logs[1]


def test_an_oracle_of_ones_own_is_given_again(tmp_path):
    def oracle(scores):
        return scores.argmax(axis=1)

    learner = PACLearner(ContextualBandit(CHANCES, REWARDS, oracle), 0.1, 0.1)
    learner.save(tmp_path / "a.json")
    with pytest.raises(InputError, match="oracle="):
        PACLearner.load(tmp_path / "a.json")
    assert (PACLearner.load(tmp_path / "a.json", oracle=oracle).ask().p == learner.ask().p).all()


def test_a_file_of_version_1_opens_and_goes_on():
    learner, stored = PACLearner.load(SAMPLE), json.loads(SAMPLE.read_text())
    plan = learner.ask()
    assert (plan.number, plan.size - plan.remaining) == (2, 10)
    assert plan.p.tolist() == stored["rounds"][1]["p"]
    assert learner.log().reward.tolist() == stored["rewards"]
    truth = ContextualBandit(None, [[0.2, 0.9], [0.7, 0.3]], [[0, 0]])
    assert run_learner(learner, truth, rng=0).policy_name == "targeted"


def test_version_1_leaves_the_delta_that_its_rounds_did_not_use(tmp_path):
    PACLearner.load(SAMPLE).save(tmp_path / "a.json")
    spent = sum(1 / (2 * number**2) for number in range(1, 10**5))
    assert json.loads((tmp_path / "a.json").read_text())["unspent"] + spent <= 1
    assert PACLearner.load(tmp_path / "a.json").regret_bound == 0.2697478228809047


def test_a_claim_of_version_1_from_data_that_did_not_fit_is_withdrawn(tmp_path):
    stored = json.loads(SAMPLE.read_text())
    stored["actions"][:132] = [0] * 132
    (tmp_path / "a.json").write_text(json.dumps(stored))
    with pytest.warns(DecoptWarning, match="Round 1 does not fit"):
        learner = PACLearner.load(tmp_path / "a.json")
    assert (learner.regret_bound, learner.samples) == (1, 142)


def test_a_file_of_version_2_opens_and_goes_on():
    learner, stored = PACLearner.load(SECOND), json.loads(SECOND.read_text())
    assert learner.ask().p.tolist() == stored["rounds"][-1]["p"]
    assert learner.log()["round"].value_counts().to_dict() == {0: 120, 1: 7}
    truth = ContextualBandit(None, [[0.2, 0.9]] * 2 + [[0.7, 0.3]] * 2, [[0] * 4])
    rule = run_learner(learner, truth, rng=0).rule
    assert rule.predict({"age": [20, 90], "segment": ["new", "new"]}).tolist() == ["email", "call"]


def test_a_file_of_version_3_keeps_its_claim():
    learner, stored = PACLearner.load(LATEST), json.loads(LATEST.read_text())
    assert (learner.policy_name, learner.regret_bound) == ("first", stored["regret_bound"])
    assert learner.log().propensity.tolist() == stored["logged"]["propensities"]


def test_a_claim_of_version_2_from_an_unweighed_log_is_judged_afresh(tmp_path):
    stored = json.loads(LATEST.read_text())
    claim = {"version": 2, "policy": [1], "kept": [1], "regret_bound": 0.0, "done": True}
    (tmp_path / "a.json").write_text(json.dumps(stored | claim))
    learner = PACLearner.load(tmp_path / "a.json")
    assert (learner.policy_name, learner.done, learner.samples) == ("first", False, 200)
    assert learner.regret_bound == pytest.approx(stored["regret_bound"])


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({**json.loads(SAMPLE.read_text()), "version": 4}))
    with pytest.raises(InputError, match="Upgrade decopt"):
        PACLearner.load(tmp_path / "a.json")


@pytest.mark.parametrize(
    "junk", ["missing", "x", -1, [], {}, [[None]], True, pytest.param(10**400, id="huge")]
)
@pytest.mark.parametrize("sample", [SAMPLE, SECOND])
def test_a_damaged_field_is_an_input_error(sample, junk, tmp_path):
    stored = json.loads(sample.read_text())
    # The learner works these out again, or has no use for them.
    for field in stored.keys() - {"estimate", "kept"}:
        damaged = {**stored, field: junk}
        if junk == "missing":
            del damaged[field]
        (tmp_path / "a.json").write_text(json.dumps(damaged))
        with pytest.raises(InputError, match=r"a\.json"):
            PACLearner.load(tmp_path / "a.json")
