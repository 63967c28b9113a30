import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from decopt.io.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a folder that holds the examples, and check how it exits."""
    shutil.copytree(Path(__file__).parents[3] / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0):
        outcome = CliRunner().invoke(app, line, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome.stderr if status > 1 else outcome.stdout

    return invoke
