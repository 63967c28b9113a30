import errno
import os

import pytest
from typer.testing import CliRunner

from decopt import InputError
from decopt.io.cli.application import app
from decopt.store.files import check_writable, read_json, write_json

DOCUMENT = {"format": "notes", "version": 1, "numbers": [0.1, 5e-324], "name": "dose \u00b5g"}


def test_a_document_comes_back_unchanged(tmp_path):
    write_json(tmp_path / "a.json", DOCUMENT)
    assert read_json(str(tmp_path / "a.json"), {"notes": 2}) == DOCUMENT


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, monkeypatch):
    write_json(tmp_path / "a.json", DOCUMENT)

    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_json(tmp_path / "a.json", {**DOCUMENT, "name": "new"})
    assert read_json(tmp_path / "a.json", {"notes": 1}) == DOCUMENT
    assert os.listdir(tmp_path) == ["a.json"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_overwriting_keeps_a_link_and_the_mode(tmp_path):
    (tmp_path / "a.json").touch(mode=0o600)
    (tmp_path / "link.json").symlink_to("a.json")
    write_json(tmp_path / "link.json", DOCUMENT)
    assert read_json(tmp_path / "a.json", {"notes": 1}) == DOCUMENT
    assert (tmp_path / "a.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b'{"format": "notes", "vers', "not JSON"),
        (b"\x80\x04\x95\xff", "not JSON"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
        (b"[1]", "names no format"),
        (b'{"format": "other", "version": 1}', "has the format 'other'"),
        (b'{"format": "notes", "version": "1"}', "damaged"),
        (b'{"format": "notes", "version": 3}', "up to version 2. Upgrade decopt"),
    ],
)
def test_bad_bytes_are_an_input_error(tmp_path, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_json(tmp_path / "a.json", {"notes": 2})


def test_bad_paths_are_an_input_error(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "a.json", "", None):
        with pytest.raises(InputError, match="path"):
            write_json(path, DOCUMENT)
        with pytest.raises(InputError, match="path"):
            read_json(path, {"notes": 1})


def test_a_read_only_file_is_kept(tmp_path):
    (tmp_path / "a.json").write_text("mine")
    (tmp_path / "a.json").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        write_json(tmp_path / "a.json", DOCUMENT)
    assert (tmp_path / "a.json").read_text() == "mine"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_known_by_any_name(tmp_path, link):
    (tmp_path / "mine.csv").write_text("mine")
    link(tmp_path / "mine.csv", tmp_path / "other.json")
    check_writable(tmp_path / "other.json", inputs=[tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="also an input"):
        check_writable(tmp_path / "other.json", inputs=[tmp_path / "mine.csv"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("dec mine.csv --gamma 1 --save mine.csv", "also an input"),
        ("dec mine.csv --gamma 1 --rewards paid.svg --plot paid.svg", "also an input"),
        ("bounds mine.csv --rounds 9 --noise bernoulli --save ./mine.csv", "also an input"),
        ("curve mine.csv --plot kept.png", "read-only"),
        ("dec mine.csv --gamma 1 --save new.png --plot new.png", "two outputs"),
    ],
)
def test_no_command_writes_over_what_it_must_keep(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    table, names = "model,a,b\nx,0.6,0.5\ny,0.5,0.6\n", ["kept.png", "mine.csv", "paid.svg"]
    for name in names:
        (tmp_path / name).write_text(table)
    (tmp_path / "kept.png").chmod(0o444)
    outcome = CliRunner().invoke(app, options.split())
    assert (outcome.exit_code, message in outcome.output) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, table
    )
