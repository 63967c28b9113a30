"""Stored data: JSON that names its format and version, written whole or not at all."""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from decopt.core.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 2 * 10**9
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_writable(path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the job's inputs by any name."""
    given = _as_path(path)
    if not os.path.exists(given):
        if not os.path.isdir(os.path.dirname(os.path.realpath(given))):
            raise InputError(f'Cannot write "{given}". Give a path in a folder that exists.')
        return
    if not given.is_file():
        raise InputError(f'"{given}" is not a regular file. Give the path of a file.')
    if any(os.path.exists(other) and given.samefile(other) for other in map(_as_path, inputs)):
        raise InputError(f'"{given}" is also an input, and would be lost. Give another path.')
    # A rename would replace a read-only file, and the superuser may write to any.
    if not (given.stat().st_mode & _WRITE_BITS and os.access(given, os.W_OK)):
        raise InputError(f'"{given}" is read-only. Give another path, or make it writable.')


def write_bytes(path: FilePath, content: bytes) -> None:
    """Write a file, so that a crash or a full disk leaves any earlier file as it was."""
    given = _as_path(path)
    check_writable(given)
    try:
        # Resolved, so that a link is written through and not replaced.
        _replace(Path(os.path.realpath(given)), content)
    except OSError as error:
        raise InputError(
            f'Cannot write "{given}": {error.strerror}. Give a path in a folder that exists, is '
            "writable and has room."
        ) from error


def write_json(path: FilePath, document: Mapping[str, Any]) -> None:
    """Write a document that has the keys "format" and "version". Arrays become nested lists.

    JSON has no NaN and no infinity, so the caller spells those out.
    """
    try:
        text = json.dumps(document, allow_nan=False, default=_as_lists) + "\n"
    except (ValueError, TypeError) as error:
        raise InputError(
            f'"{path}" would hold a value that JSON cannot ({error}). Save a result as it was '
            "returned."
        ) from error
    if len(text) > MAX_BYTES:
        raise InputError(f'"{path}" would be over {MAX_BYTES // 10**9} GB. Save a smaller problem.')
    write_bytes(path, text.encode())


def read_json(path: FilePath, newest: Mapping[str, int]) -> dict[str, Any]:
    """Read a document of one of these formats, in any version from 1 to that format's newest.

    No code runs. The fields other than "format" and "version" are the caller's to check.
    """
    given = _as_path(path)
    if os.path.isfile(given) and os.path.getsize(given) > MAX_BYTES:
        raise InputError(f'"{given}" is over {MAX_BYTES // 10**9} GB, which decopt never saves.')
    try:
        document = json.loads(given.read_bytes())
    except OSError as error:
        raise InputError(f'Cannot read "{given}": {error.strerror}. Check the path.') from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'"{given}" is not JSON, or is damaged: {error}. Give a file that decopt saved.'
        ) from error
    found = document.get("format") if isinstance(document, dict) else None
    if not (isinstance(found, str) and found in newest):
        held = f"has the format {found[:60]!r}" if isinstance(found, str) else "names no format"
        is_ours = len(newest) == 1 and str(found).startswith("decopt-")
        raise InputError(
            f'"{given}" {held}; give a file whose format is {" or ".join(map(repr, newest))}.'
            + " Open this one with decopt.load." * is_ours
        )
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f'"{given}" is damaged: its version is {version!r:.60}. Save it again.')
    if version > newest[found]:
        raise InputError(
            f'"{given}" is version {version} of {found!r}, and this release reads up to version '
            f"{newest[found]}. Upgrade decopt to open it."
        )
    return dict(document)


def _as_lists(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _as_path(path: Any) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"path is {path!r:.60}; give the path of a file.")
    return Path(os.path.expanduser(text))


def _replace(target: Path, content: bytes) -> None:
    # Not tempfile, whose files ignore the umask and can be read by their owner alone.
    draft = target.with_name(f".decopt-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
