import json
from pathlib import Path

import pytest

AUDIT = "audit doses.csv --rounds 12 --loss error --no-skipping --design"


@pytest.fixture(autouse=True)
def doses(run):
    Path("doses.csv").write_text("scenario,low,high\ntoxic,25%,50%\nsafe,10%,25%\n")


@pytest.mark.parametrize("design", ["3+3", "BOIN", "crm", "equal-split", "explore_then_commit"])
def test_no_design_beats_the_best(run, design):
    found = json.loads(run(f"{AUDIT} {design} --target 0.25 --cohort 3 --json"))
    assert found["exact"]
    assert found["minimax"]["lower"] <= found["upper"] == pytest.approx(max(found["risks"]))
    if design == "3+3":
        passes = 0.75**3 + 0.75**6
        assert found["choices"][0][-1] == pytest.approx(1 - passes)


def test_a_design_for_doses_asks_for_the_target(run):
    assert "--target" in run(f"{AUDIT} boin --noise bernoulli", 2)
    assert "--noise" in run(f"{AUDIT} boin --target 0.25 --noise poisson", 2)
