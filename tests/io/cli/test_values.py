import json
import subprocess
import sys
from pathlib import Path

import pytest

import decopt

NEEDLES = "model,left,right\nwest,0.6,0.5\neast,0.5,0.6\n"


def test_dec_prints_one_json_object(run):
    Path("needles.csv").write_text(NEEDLES + "flat,0.5,0.5\n")
    answer = json.loads(run("dec needles.csv --gamma 4 --reference flat --json"))
    assert answer["lower"] <= 0.03 <= answer["upper"] + 1e-16
    assert answer["value"] == pytest.approx(0.03)
    assert dict(zip(answer["decisions"], answer["p"], strict=True)) == pytest.approx(
        {"left": 0.5, "right": 0.5}
    )
    assert (answer["divergence"], answer["models"]) == ("squared", ["west", "east", "flat"])


def test_noise_changes_the_default_divergence(run):
    assert "Hellinger" in run("dec doses.csv --gamma 10 --noise bernoulli")
    assert "KL" in run("dec doses.csv --gamma 10 --noise gaussian --sigma 0.5 --divergence kl")


def test_curve_takes_a_range_or_a_list(run):
    Path("needles.csv").write_text(NEEDLES)
    assert "zero from gamma 10" in run("curve needles.csv --from 1 --to 100 --points 3")
    assert json.loads(run("curve needles.csv --gamma 2 --gamma 5 --json"))["gammas"] == [2, 5]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("dec doses.csv --gamma -30", "gamma is -30"),
        ("dec doses.csv --gamma nan", "gamma is nan"),
        ("dec doses.csv --gamma 1 --reference 0", '"no effect"'),
        ("dec doses.csv --gamma 1 --divergence kl", "--noise"),
        ("dec doses.csv --gamma 1 --noise cauchy", "bernoulli"),
        ("dec doses.csv --gamma 1 --sigma 2", "not gaussian"),
        ("dec absent.csv --gamma 1", "absent.csv"),
        ("curve doses.csv --from 0", "--from"),
    ],
)
def test_bad_input_is_one_message_and_status_2(run, line, cause):
    message = run(line, 2)
    assert cause in message
    assert message.count("\n") == 1


def test_help_and_import_load_no_heavy_package():
    heavy = ("cvxpy", "matplotlib", "mpmath", "networkx", "numba", "pandas", "scipy", "joblib")
    outcome = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "decopt", "--help"],
        capture_output=True,
        text=True,
        check=True,
        cwd=Path(__file__).parents[3],
    )
    assert "curve" in outcome.stdout
    assert not {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()} & {*heavy}


def test_version(run):
    assert run("--version") == f"decopt {decopt.__version__}\n"


@pytest.mark.parametrize(
    "line",
    [
        "dec needles.csv --gamma 4 --json --reference",
        "simulate needles.csv --noise bernoulli --agent ucb --rounds 5 --runs 2 --truth",
    ],
)
def test_a_name_is_found_however_its_accents_were_typed(run, line):
    Path("needles.csv").write_text(NEEDLES.replace("east", "e\u0301st"), encoding="utf-8")
    assert run(f"{line} e\u0301st") == run(f"{line} \u00e9st")
