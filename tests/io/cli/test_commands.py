import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import decopt

DOSES = "doses.csv --noise bernoulli"


@pytest.mark.parametrize(
    "line", [f"dec {DOSES} --gamma 10", f"bounds {DOSES} --rounds 500 --time-limit 0.2"]
)
def test_a_saved_claim_verifies_until_it_is_spoiled(run, line):
    run(f"{line} --save claim.json")
    assert run("verify claim.json").startswith("Verified")
    document = json.loads(Path("claim.json").read_text())
    for end in ("value", "lower", "upper"):
        document[end] *= 1.5
    Path("claim.json").write_text(json.dumps(document))
    assert json.loads(run("verify claim.json --json", 1))["valid"] is False


def test_bounds_gives_the_minimax_bracket_under_its_old_keys(run):
    Path("coins.csv").write_text("model,a,b\nleft,0.7,0.5\nright,0.5,0.7\n")
    answer = json.loads(
        run("bounds coins.csv --noise bernoulli --rounds 20 --time-limit 1e4 --json")
    )
    assert answer["lower"] < answer["upper"] < 1.01 * answer["lower"]
    assert answer["lower_bound"]["value"] == answer["lower"] == answer["minimax"]["lower"]
    assert answer["upper"] < answer["upper_bound"]["value"]
    assert (answer["minimax"]["upper_method"], answer["delta"]) == ("tally", None)
    line = "bounds coins.csv --noise bernoulli --rounds 20 --method change-of-measure --json"
    assert json.loads(run(line))["lower_bound"]["method"] == "change-of-measure"


def test_bounds_takes_a_loss_and_rules(run):
    Path("coins.csv").write_text("model,a,b\nleft,0.7,0.3\nright,0.3,0.7\n")
    line = "bounds coins.csv --noise bernoulli --rounds 3 --loss error --cohort 3 --no-skipping"
    answer = json.loads(run(f"{line} --save risk.json --json"))
    assert answer["lower"] <= 0.3**3 + 3 * 0.7 * 0.3**2 <= answer["upper"] < 0.22
    assert "with no skipping" in run("verify risk.json")


def test_bounds_are_in_order_and_match_the_library(run):
    answer = json.loads(
        run(f"bounds {DOSES} --rounds 500 --time-limit 0.2 --reference plateau --json")
    )
    models = decopt.read_class("doses.csv", noise="bernoulli")
    assert answer["lower"] == decopt.regret_lower_bound(models, 500, reference="plateau").value
    assert 0 < answer["lower"] < answer["upper"] < 500 * models.max_gap


def test_cover_reads_an_archive_or_a_gymnasium_name(run):
    swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    np.savez("swap.npz", transitions=swap, rewards=[[0, 0], [0.5, 0]], initial=[1, 0], horizon=3)
    answer = json.loads(run("cover swap.npz --gamma 100 --json"))
    assert (answer["optimal_value"], sum(answer["p"])) == (1, pytest.approx(1))
    assert np.shape(answer["policies"]) == (len(answer["p"]), 3, 2)
    assert "optimal value -13" in run("cover CliffWalking-v1 --horizon 20 --gamma 100")
    np.savez("other.npz", P=swap)
    assert "numpy.savez" in run("cover other.npz --gamma 1", 2)


def test_design_matches_the_closed_form(run):
    Path("arms.csv").write_text("context,a,b,c,d,e\nall,0.6,0.5,0.5,0.5,0.5\n")
    for cells in ("abcde", "01234"):
        Path("each.csv").write_text("policy,all\n" + "".join(f"play {c},{c}\n" for c in cells))
        answer = json.loads(run("design arms.csv each.csv --json"))
        assert answer["value"] == pytest.approx((1 + 2) ** 2 / 0.1**2)
    np.save("arms.npy", [[0.6, 0.5, 0.5, 0.5, 0.5]])
    np.save("each.npy", np.arange(5.0)[:, None])
    assert json.loads(run("design arms.npy each.npy --json"))["value"] == pytest.approx(900)


def test_design_matches_contexts_by_name_and_reads_every_format(run):
    expected = json.loads(run("design offers.csv policies.csv --json"))["value"]
    policies, offers = (pd.read_csv(f"{name}.csv", index_col=0) for name in ("policies", "offers"))
    policies.iloc[:, ::-1].to_excel("policies.xlsx")
    offers.to_csv("offers.txt", sep=";", decimal=",")
    answer = json.loads(run("design offers.txt policies.xlsx --decimal , --json"))
    assert answer["value"] == pytest.approx(expected)
    policies.replace("email", "mail").to_csv("policies.csv")
    assert '"mail"' in run("design offers.csv policies.csv", 2)


def test_simulate_is_seeded(run):
    line = f"simulate {DOSES} --rounds 30 --runs 3 --agent e2d --agent ids --json --seed"
    first, again, other = (json.loads(run(f"{line} {seed}")) for seed in (1, 1, 2))
    assert first == again != other
    assert np.shape(first["regret"]) == (2, 30)


@pytest.mark.parametrize(
    "line",
    [
        f"dec {DOSES} --gamma 10",
        "curve doses.csv",
        f"bounds {DOSES} --rounds 3 --time-limit 0.2",
        f"simulate {DOSES} --rounds 20 --runs 2",
        "cover FrozenLake-v1 --horizon 5 --gamma 10",
        "design offers.csv policies.csv",
        "reproduce linear",
    ],
    ids=lambda line: line.split()[0],
)
def test_every_result_is_drawn_and_is_strict_json(run, line):
    json.loads(run(f"{line} --json --plot figure.png"), parse_constant=pytest.fail)
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("dec", "Missing argument"),
        ("dec doses.csv", "Missing option"),
        ("bounds doses.csv --rounds 10", "--noise"),
        (f"bounds {DOSES} --rounds 0", "rounds is 0"),
        ("dec doses.csv --gamma 1 --noise gaussian", "--sigma"),
        ("verify doses.csv", "not JSON"),
        ("simulate doses.csv", "--noise"),
        (f"simulate {DOSES} --agent exp3", "thompson"),
        ("cover FrozenLake-v1 --gamma 1", "--horizon"),
        ("cover Nowhere-v0 --gamma 1 --horizon 3", "Nowhere"),
        ("cover doses.csv --gamma 1", "a table of transitions"),
        ("dec doses.csv --gamma 1 --plot figure.doc", ".png"),
        ("dec doses.csv --gamma 1 --plot absent/figure.png", "folder"),
        ("dec doses.csv --gamma 1 --save absent/claim.json", "folder"),
        ("reproduce chess", "ReLU"),
        ("reproduce --published chess", "one-armed"),
        ("reproduce --published --regret", "--regret"),
    ],
)
def test_bad_input_names_its_cause(run, line, cause):
    assert cause in run(line, 2)


def test_published_values_stand_beside_brackets_that_agree(run):
    table = json.loads(run("reproduce --published bayes-60 3+3 simple --json"))
    assert table["is_limit"] == [False, False, True]
    for at, width in enumerate((1e-6, 1e-6, 2e-3)):
        known, lower, upper = (table[key][at] for key in ("published", "lower", "upper"))
        assert known - width < lower <= upper < known + width
        assert table["is_limit"][at] or lower <= known <= upper
    assert "0.494263" in run("reproduce --published 3+3")


def test_a_plot_that_fails_leaves_the_old_picture(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("figure.svg").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in run("dec doses.csv --gamma 1 --plot figure.svg", 2)
    assert Path("figure.svg").read_text() == "old"


def test_a_closed_pipe_ends_the_program_quietly(run):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "decopt", "dec", "doses.csv", "--gamma", "1"]
    ended = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")
