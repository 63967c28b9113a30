import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from decopt import DecoptWarning, InputError, read_log
from decopt.files.cells import Layout
from decopt.files.designs import read_bandit


def renamed(heading):
    Path("other.csv").write_text(Path("offers.csv").read_text().replace("probability", heading))


def test_a_column_of_chances_by_any_name(run):
    renamed("Probabilities")
    assert "4818.19" in run("design other.csv policies.csv --save rho.json")
    run("verify rho.json")
    renamed("share")
    assert "4818.19" in run("design other.csv policies.csv --probability share")
    with pytest.warns(DecoptWarning, match='--probability "share"'):
        read_bandit(Path("other.csv"), Path("policies.csv"), Layout())
    pd.read_csv("offers.csv").drop(columns="probability").to_csv("other.csv", index=False)
    assert "all equally likely" in run("design other.csv policies.csv")


def test_allocate_finds_the_half_fraction(run):
    corners = pd.DataFrame(itertools.product((10, 20), repeat=4), columns=[*"abcd"])
    corners.to_csv("corners.csv", index=False)
    answer = json.loads(run("allocate corners.csv --runs 8 --no-names --json"))
    assert answer["variance"] == pytest.approx(5 / 8)
    corners.assign(made=answer["counts"]).to_csv("corners.csv", index=False)
    line = "allocate corners.csv --runs 8 --no-names --earlier made --model interactions --json"
    more = json.loads(run(f"{line} --no-repeats"))
    assert (np.add(answer["counts"], more["counts"]) == 1).all()
    assert more["variance"] == pytest.approx(11 / 16)


def test_allocate_for_a_target(run):
    Path("line.csv").write_text("name,x\nlow,-1\nmiddle,0\nhigh,1\n")
    Path("far.csv").write_text("name,x\nfar,2\n")
    lines = run("allocate line.csv --runs 8 --targets far.csv").splitlines()
    assert [line.split() for line in lines[1:3]] == [["low", "-1", "2"], ["high", "1", "6"]]
    assert "at least 3" in run("allocate line.csv --runs 2 --model quadratic", 2)


def test_decide_proves_a_policy_from_a_log(run):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"age": rng.integers(3, size=4000), "action": rng.choice([1, 0], 4000)})
    log["reward"] = rng.binomial(1, 0.2 + 0.5 * (log.action == (log.age > 0)))
    log.assign(chance=0.5).to_csv("log.csv", sep=";", decimal=",", index=False)
    line = "decide log.csv --epsilon 0.02 --context age --policies stumps --decimal ,"
    assert "Nothing is proved" in run(line)
    answer = json.loads(run(f"{line} --propensity chance --json"))
    assert (answer["rule"], answer["done"]) == ("0 if age <= 0 else 1", True)


def test_a_log_with_a_cell_that_is_no_number(tmp_path):
    (tmp_path / "log.csv").write_text("code,reward\n01,1\n02,n/a\n1,0\n")
    with pytest.raises(InputError, match='sample 2, "reward"'):
        read_log(tmp_path / "log.csv")
    assert read_log(tmp_path / "log.csv", text=["code", "reward"]).code.tolist() == [
        "01",
        "02",
        "1",
    ]


def test_decide_reads_an_ordinary_export_of_a_split_test(run):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"page": rng.choice(["old", "new"], 2000), "age": 30.0})
    log["sold"] = rng.random(2000) < 0.1 + 0.3 * (log.page == "new")
    log.loc[5, "age"] = np.nan
    log.assign(paid=20 * log.sold, chance=0.5).to_csv("log.csv")
    line = "decide log.csv --epsilon 0.02 --action page --json --reward"
    answer = json.loads(run(f"{line} sold --propensity 0.5"))
    assert (answer["policy"], answer["done"]) == ({"everyone": "new"}, True)
    assert answer["rule"] == "always new"
    assert answer == json.loads(run(f"{line} sold --propensity chance"))
    assert "does not fit" in run(f"{line} sold --propensity 25%", 2)
    assert "0 to 20. Give --reward-range" in run(f"{line} paid", 2)
    assert "--action is" in run("decide log.csv --epsilon 0.02", 2)


def test_allocate_takes_factors_of_words(run):
    grid = pd.DataFrame(itertools.product("ABC", (10, 20, 30)), columns=["catalyst", "heat"])
    grid.to_csv("grid.csv", index=False)
    # A line for each catalyst: one run at each end of each, where the variance is then 1.
    answer = json.loads(run("allocate grid.csv --runs 6 --model interactions --json"))
    assert (answer["counts"], answer["variance"]) == ([1, 0, 1] * 3, pytest.approx(1))
    assert "7 terms" in run("allocate grid.csv --runs 9 --model quadratic")
    Path("aim.csv").write_text("catalyst,heat\nC,10\nC,30\n")
    answer = json.loads(run("allocate grid.csv --runs 4 --targets aim.csv --json"))
    assert answer["counts"] == [0] * 6 + [2, 0, 2]
    Path("aim.csv").write_text("catalyst,heat\nD,10\nD,30\n")
    assert '"D"; give one of' in run("allocate grid.csv --runs 4 --targets aim.csv", 2)
    grid.assign(code=[*"abcdefghi"]).to_csv("grid.csv", index=False)
    assert "no factor" in run("allocate grid.csv --runs 9", 2)
