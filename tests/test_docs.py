"""Runs the code of the README and of every page in docs/, each page in an empty folder.

With DECOPT_FIGURES set, the figures that a page saves replace those beside it.
"""

import doctest
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_console(block):
    """`$ cat FILE` writes the file that it shows; `$ decopt ...` must print what it shows."""
    from typer.testing import CliRunner

    from decopt.io.cli import app

    for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        program, *arguments = shlex.split(command)
        if program == "cat":
            Path(arguments[0]).write_text(shown, encoding="utf-8")
            continue
        assert program == "decopt", "commands that the tests cannot run go in a `sh` block"
        outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
        printed = outcome.stdout or outcome.stderr
        assert doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: f"{page.parent.name}-{page.stem}",
)
def test_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "console":
            run_console(block)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, page.name, page.name, 0)
            outcome = doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False)
            assert not outcome.failed
            names = test.globs
    for figure in tmp_path.glob("*.png"):
        assert (page.parent / figure.name).exists(), "run `make figures`"
        if os.environ.get("DECOPT_FIGURES"):
            shutil.copy(figure, page.parent)
