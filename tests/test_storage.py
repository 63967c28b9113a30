import errno
import os

import pytest

from decopt import InputError
from decopt.storage import read_json, write_json

DOCUMENT = {"format": "notes", "version": 1, "numbers": [0.1, 5e-324], "name": "dose \u00b5g"}


def test_a_document_comes_back_unchanged(tmp_path):
    write_json(tmp_path / "a.json", DOCUMENT)
    assert read_json(str(tmp_path / "a.json"), "notes", 2) == DOCUMENT


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, monkeypatch):
    write_json(tmp_path / "a.json", DOCUMENT)

    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_json(tmp_path / "a.json", {**DOCUMENT, "name": "new"})
    assert read_json(tmp_path / "a.json", "notes", 1) == DOCUMENT
    assert os.listdir(tmp_path) == ["a.json"]


@pytest.mark.skipif(os.name != "posix", reason="links and modes")
def test_overwriting_keeps_a_link_and_the_mode(tmp_path):
    (tmp_path / "a.json").touch(mode=0o600)
    (tmp_path / "link.json").symlink_to("a.json")
    write_json(tmp_path / "link.json", DOCUMENT)
    assert read_json(tmp_path / "a.json", "notes", 1) == DOCUMENT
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
        read_json(tmp_path / "a.json", "notes", 2)


def test_bad_paths_are_an_input_error(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "a.json", "", None):
        with pytest.raises(InputError, match="path"):
            write_json(path, DOCUMENT)
        with pytest.raises(InputError, match="path"):
            read_json(path, "notes", 1)
