"""Every kind of claim is turned away once its file is spoiled."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from decopt import InputError, LinearClass, MDPClass, dec, load, pac, verify
from decopt.store.claims import RESULTS
from tests.campaigns import saved as campaigns
from tests.oracles.saved_classes import random_mdp

SAMPLES = {path.stem: path for path in campaigns.SAMPLES if path.parent.name != "version1"}


def spoiled(tmp_path, sample, place, change):
    owner = document = json.loads(SAMPLES[sample].read_text())
    *outer, key = place.split(".")
    for step in outer:
        owner = owner[int(step) if step.isdigit() else step]
    owner[key] = np.asarray(change(np.array(owner[key]))).tolist()
    (tmp_path / "spoiled.json").write_text(json.dumps(document))
    return verify(load(tmp_path / "spoiled.json"))


@pytest.mark.parametrize("sample", SAMPLES)
def test_neither_end_can_pass_the_other(sample):
    campaigns.assert_honest(load(SAMPLES[sample]))


@pytest.mark.parametrize(
    ("sample", "place", "change", "reason"),
    [
        ("dec-binomial", "class.trials", lambda n: n + 1, "than"),
        ("dec-rewards", "class.mean_rewards", lambda x: x * 1.01, "more than upper"),
        ("dec-own", "class.tables.hellinger", lambda x: x * [1, 1, 1.01], "less than lower"),
        ("dec-own", "reference.outside", lambda x: x + 0.1, "tables lack an entry"),
        ("dec-mdp-listed", "class.mdps.0.transitions", lambda x: x[..., ::-1], "than"),
        ("dec-mdp-listed", "class.policies", lambda x: 1 - x, "than"),
        ("change-of-measure-mdp", "rounds", lambda n: n + 5, "falls short"),
        ("change-of-measure-contextual", "multipliers", lambda x: 2 * x, "falls short"),
        ("step", "penalties", lambda x: x / 2, "more than upper"),
        ("step", "penalties", lambda x: x * 2, "less than lower"),
        ("step", "floor", lambda x: x / 2, "than"),
        ("step", "available", lambda x: ~x, "breaks the rules"),
        ("staged", "certificate.multipliers", lambda x: 2 * x, "falls short"),
        ("staged", "certificate.tests", lambda x: 2 * x, "leaves [0, 1]"),
        ("staged", "certificate.coupled", lambda x: x & False, "falls short"),
        ("staged", "certificate.lengths", lambda x: x + 1, "do not fit"),
        ("staged-gaussian", "class.sigma", lambda x: x * 0.9, "falls short"),
        ("staged-gaussian", "certificate.blend", lambda x: x + 1, "falls short"),
        ("staged-gaussian", "certificate.pairs", lambda x: x[:, ::-1], "only be the source"),
        ("bayes", "certificate.steps", lambda n: 3, "falls short"),
        ("bayes", "certificate.rounds", lambda n: n + 1, "too long"),
        ("bayes", "prior", lambda x: x * [1, 2], "falls short"),
        ("two-point", "rounds", lambda n: n // 2, "falls short"),
        ("two-point", "certificate.members", lambda x: 0 * x, "not a pair"),
        ("minimax-regret", "agent.decisions", lambda x: 0 * x, "exceeds upper"),
        ("minimax-regret", "agent.lengths", lambda x: x + 1, "do not add up"),
        ("minimax-regret", "lower", lambda x: x * 1.001, "proves less"),
        ("minimax-regret-gaussian", "agent.edges", lambda x: x + 1, "exceeds upper"),
        ("minimax-risk", "agent.moves", lambda x: np.where(x > 1, 5 - x, x), "exceeds upper"),
        ("minimax-risk", "agent.moves", lambda x: np.where(x > 1, x, 1), "breaks the rules"),
        ("minimax-risk", "agent.blocks", lambda x: x[:, ::-1], "exceeds upper"),
        ("minimax-risk", "terms.cohort", lambda n: n + 1, "another experiment"),
        ("tally", "class.means", lambda x: x**1.1 * [[1.1, 1], [1, 1.1]], "falls short"),
        ("tally", "certificate.rounds", lambda n: n - 2, "other rounds"),
        ("pac-dec", "gamma", lambda x: x * 2, "lower"),
        ("localized-mdp-fixed", "class.mdps.0.amounts", lambda x: x + 1, "outside [0, 1]"),
        ("exploration-step", "estimates", lambda x: x * 1.05, "more than upper"),
        ("exploration-step", "prior", lambda x: x + 0.01, "less than lower"),
        ("exploration-step", "estimates", lambda x: x[:, :2], "one row for each outcome"),
        ("hull-dec", "slopes", lambda x: x / 2, "pass upper"),
        ("hull-dec", "mixtures", lambda x: x + 0.1, "less than lower"),
        ("hull-dec", "mixtures", lambda x: x - 0.5, "negative"),
        ("hull-dec-squared", "gamma", lambda x: x * 0.99, "pass upper"),
        ("polytope-dec", "multipliers", lambda x: 0 * x, "pass upper"),
        ("polytope-dec", "multipliers", lambda x: -x, "negative"),
        ("polytope-dec", "class.bound", lambda x: x * 1.01, "pass upper"),
        ("polytope-dec", "class.bound", lambda x: x * 0.9, "less than lower"),
        ("polytope-dec-equation", "witness", lambda x: x[:, ::-1], "less than lower"),
        ("polytope-dec-free", "limits", lambda x: 0 * x, "pass upper"),
        ("linear-dec", "shifts", lambda x: x * 1.1, "less than lower"),
        ("linear-dec", "p", lambda x: x * (x == x.max()), "does not span"),
        ("linear-dec-graph", "class.graph", lambda x: x * 0.99, "pass upper"),
        ("linear-dec-graph", "class.graph", lambda x: x * 1.01, "less than lower"),
        ("linear-dec-observations", "class.observations.0.rows", lambda x: x / 2, "pass upper"),
        ("ball-dec", "class.radius", lambda x: x * 1.01, "pass upper"),
        ("ball-dec", "class.radius", lambda x: x / 2, "outside the ball"),
        ("ball-dec", "residuals", lambda x: x * 1.01, "pass upper"),
        ("ball-dec-observations", "members", lambda x: x * 0.9, "less than lower"),
        ("ball-dec-observations", "readings", lambda x: x + 0.1, "pass upper"),
        ("parametric-dec", "gamma", lambda x: x * 1.01, "less than lower"),
        ("optimal-design", "p", lambda x: x[::-1], "above upper"),
        ("optimal-design", "p", lambda x: [1, 0, 0], "does not span"),
        ("optimal-design", "features", lambda x: x * 1.01, "fall short"),
        ("complexity", "weights", lambda x: x + 1, "fall short"),
        ("complexity", "baseline", lambda x: 0 * x, "better than the baseline"),
        ("complexity", "samples", lambda x: x + 1, "samples is above"),
        ("complexity-features", "p", lambda x: x + 0.1, "above upper"),
        ("audit", "lower", lambda x: x + 1e-8, "falls short of lower"),
        ("audit", "hardest", lambda x: 0 * x, "falls short of lower"),
        ("round-design", "samples", lambda n: n + 1, "fall short"),
        ("round-design", "delta", lambda x: x / 2, "above upper"),
    ],
)
def test_a_spoiled_file_is_rejected(tmp_path, sample, place, change, reason):
    report = spoiled(tmp_path, sample, place, change)
    assert not report
    assert reason in report.reason


def test_every_kind_of_claim_is_spoiled_above():
    (mark,) = test_a_spoiled_file_is_rejected.pytestmark
    assert {json.loads(SAMPLES[row[0]].read_text())["claim"] for row in mark.args[1]} == set(
        RESULTS.forms
    )


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.slow
def test_what_is_verified_after_a_change_is_still_true(seed):
    campaigns.check_changed_file(seed)


def test_a_claim_about_every_policy_is_checked_against_those_that_it_leaves_out():
    rng = np.random.default_rng(1)
    models = MDPClass([random_mdp(rng) for _ in range(3)])
    whole = dec(models, 1.0, reference=0)
    few = models.policies[whole.p == 0][:3]
    part = dec(MDPClass(models.mdps, policies=few), 1.0, reference=0)
    assert "3 listed policies" in verify(part).claim
    assert verify(part)
    assert not verify(replace(part, models=models))


def test_what_cannot_be_checked_is_listed():
    assert "Laplace" in verify(load(SAMPLES["dec-own"])).assumptions[0]
    assert (
        "before it sees the context" in verify(load(SAMPLES["change-of-measure-contextual"])).claim
    )
    report = verify(pac.optimal_design([[1, 2, 3], [1, 0, 1], [2, 2, 4]]))
    assert report
    assert "rank 2" in report.assumptions[0]


def test_an_infinite_dec_is_no_certificate():
    result = dec(LinearClass.from_graph([[1, 0], [1, 0]]), 1.0, reference=[0, 0])
    assert result.lower == math.inf
    with pytest.raises(InputError, match="infinite"):
        verify(result)
