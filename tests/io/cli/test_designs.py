import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from decopt import InputError, read_log
from tests.pac.test_logs import split


def renamed(heading):
    Path("other.csv").write_text(Path("offers.csv").read_text().replace("probability", heading))


def test_a_column_of_chances_by_any_name(run):
    renamed("Probabilities")
    assert "4818.19" in run("design other.csv policies.csv --save rho.json")
    run("verify rho.json")
    renamed("Anteil")
    assert '--probability "Anteil"' in run("design other.csv policies.csv", 2)
    assert "4818.19" in run("design other.csv policies.csv --probability anteil")
    offers = pd.read_csv("offers.csv", index_col=0)
    shares = offers.pop("probability")
    for heading, scale in (("share", 1), ("Share (%)", 100), ("count", 2000)):
        offers.assign(**{heading: scale * shares}).rename(str.upper).to_csv("other.csv")
        assert "4818.19" in run("design other.csv policies.csv")
    offers.assign(share=0.9 * shares).to_csv("other.csv")
    assert "its sum is 0.9" in run("design other.csv policies.csv", 2)
    pd.read_csv("offers.csv").drop(columns="probability").to_csv("other.csv", index=False)
    assert "all equally likely" in run("design other.csv policies.csv")


def test_design_counts_samples_for_the_noise_that_there_is(run):
    Path("means.csv").write_text("segment,mail,share\nall,0.02,0.025\n")
    Path("rules.csv").write_text("policy,all,Notes\nsend,mail,\nspread,Share,new\n")
    answer = json.loads(run("design means.csv rules.csv --json"))
    assert answer["samples"] is None
    # A fixed test with power one half takes 2 (p q + p' q') (1.645 / gap)^2 = 9,500 samples.
    assert 9_500 < answer["estimated_samples"] < 5 * 9_500
    answer = json.loads(run("design means.csv rules.csv --json --sigma 0.15"))
    assert answer["samples"] == pytest.approx((2 * 0.15 / 0.005) ** 2 * np.log(1 / 0.12), rel=1e-5)


def decided(run, options=""):
    return json.loads(run(f"decide log.csv --epsilon 0.1 --json {options}"))


@pytest.mark.parametrize(
    "codes",
    [["007", "042"], ["1.1", "1.10"], [2**53, 2**53 + 1], [101, 102, "web"], ["13.03.2024", ""]],
)
def test_decide_keeps_contexts_as_typed(run, codes):
    split(codes).assign(chance=0.5).rename(columns=str.title).to_csv("log.csv")
    answer = decided(run)
    names = [str(code) or "(blank)" for code in codes]
    assert answer["policy"] == dict(zip(names, ["mail", "call", "mail"], strict=False))
    assert answer["regret_bound"] < 1
    assert read_log("log.csv").Context.nunique(dropna=False) == len(codes)


def test_decide_uses_the_logs_columns_or_asks(run):
    log = split(["new", "old"]).rename(columns={"context": "segment"})
    log.assign(visit=range(len(log)), notes="").to_csv("log.csv", index=False)
    assert decided(run)["policy"] == {"new": "mail", "old": "call"}
    assert [*decided(run, "--no-context")["policy"]] == ["everyone"]
    log.assign(reward=np.where(log.reward, "Yes", "No")).to_csv("log.csv", index=False)
    assert decided(run)["policy"] == {"new": "mail", "old": "call"}
    log.rename(columns={"segment": "town"}).to_csv("log.csv", index=False)
    assert 'it has "town"' in run("decide log.csv --epsilon 0.1", 2)


def test_decide_cuts_numbers_when_asked(run):
    split(range(20)).to_csv("log.csv", index=False)
    assert len(decided(run)["policy"]) == 20
    assert decided(run, "--thresholds context=4,9")["thresholds"] == {"context": [4, 9]}
    assert len(decided(run, "--thresholds 3")["policy"]) == 4
    assert "such as age=" in run("decide log.csv --epsilon 0.1 --thresholds 4,9", 2)


def test_decide_on_a_short_log_with_totals(run):
    rows = split(["new", "old"], 5).to_csv(index=False)
    Path("log.csv").write_text(f"{rows}Total,,10\nAverage,,0.5\n")
    answer = decided(run, "--propensity 0.5")
    assert (answer["policy"], answer["regret_bound"]) == ({"new": "mail", "old": "call"}, 1)
    Path("log.csv").write_text(rows + rows)
    assert "header stands again" in run("decide log.csv --epsilon 0.1", 2)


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
    assert "Nothing is proved" in run(f"{line} --columns age,action,reward")
    answer = json.loads(run(f"{line} --json"))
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
    line = "decide log.csv --epsilon 0.02 --action page --no-context --json --reward"
    answer = json.loads(run(f"{line} sold --propensity 0.5"))
    assert (answer["policy"], answer["done"]) == ({"everyone": "new"}, True)
    assert answer["rule"] == "always new"
    assert answer == json.loads(run(f"{line} sold --propensity chance"))
    assert "says otherwise" in run(f"{line} sold --propensity 25%", 2)
    assert "does not fit" in run(f"{line} sold --propensity 25% --columns page,sold", 2)
    assert "0 to 20. Give --reward-range" in run(f"{line} paid", 2)
    assert "(--action)" in run("decide log.csv --epsilon 0.02", 2)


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


def test_decide_shows_values_and_lifts(run):
    split(["new", "old"]).to_csv("log.csv", index=False)
    assert all(row["value"] is None for row in decided(run)["estimates"])
    answer = decided(run, "--propensity 0.5 --baseline mail")
    best = answer["estimates"][-1]
    assert (answer["baseline"], best["policy"]) == ("always mail", "by context")
    assert 0 < best["lift_lower"] < best["lift"] == pytest.approx(0.5, abs=0.02)
    assert 'Lift is over "always call"' in run("decide log.csv --epsilon 0.1 --propensity 0.5")
