"""Saved results: a JSON file that holds a class, a claim about it, and the witnesses."""

import math
from typing import Any

from decopt.core.errors import InputError
from decopt.core.results import Result
from decopt.store.fields import Fields
from decopt.store.files import FilePath, read_json, write_json
from decopt.verification import KINDS, kind_of

FORMAT = "decopt-result"
#: A new kind of claim or of class, or a new key, needs no new version: an older reader refuses it.
VERSION = 3

#: All that version 1 gave a meaning to. It ignored other keys, which must not gain one now.
_VERSION_1 = {
    *("format", "version", "claim", "class", "reference", "value", "lower", "upper", "converged"),
    *("notes", "p", "prior", "gamma", "divergence", "active", "responses", "rounds", "multipliers"),
}
_VERSION_1_CLASS = {
    *("noise", "means", "sigma", "probabilities", "rewards", "context_probabilities", "policies"),
    *("model_names", "decision_names"),
}


def save(result: Result, path: FilePath) -> None:
    """Write a result as JSON, with its class and its witnesses, for anyone to :func:`verify`.

    A save that fails leaves any earlier file whole.

    Parameters
    ----------
    result
        Any result that :func:`verify` takes.
    path
        The file to write. One that is read-only is refused.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from decopt import FiniteClass, dec
    >>> result = dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0, reference=[0.5, 0.5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(result, pathlib.Path(folder, "dec.json"))
    ...     load(pathlib.Path(folder, "dec.json")).value == result.value
    True
    """
    kind = kind_of(result)
    document = {"format": FORMAT, "version": VERSION, "claim": kind.name, **kind.write(result)}
    for claim in (document, document.get("lower_bound", {})):
        for name in ("value", "lower", "upper", "ceiling", "estimate"):
            if claim.get(name) in (-math.inf, math.inf):
                claim[name] = str(claim[name])
    try:
        write_json(path, document)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"result holds a value that JSON cannot ({error}). Save a result as it was returned."
        ) from error


def load(path: FilePath) -> Any:
    """Read a result that :func:`save` wrote. No code runs, and no number changes.

    Loading checks the file's form, not its claim: that is for :func:`verify`.

    Parameters
    ----------
    path
        The file to read.

    Returns
    -------
    Result
        The result, of the type that was saved, with its class rebuilt.

    Raises
    ------
    InputError
        If the file is damaged, or was written by a newer release.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from decopt import FiniteClass, dec
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0), pathlib.Path(folder, "dec.json"))
    ...     load(pathlib.Path(folder, "dec.json")).models.means.tolist()
    [[0.6, 0.5], [0.5, 0.6]]
    """
    document = read_json(path, FORMAT, VERSION)
    for migrate in (_from_version_1, _from_version_2)[document["version"] - 1 :]:
        document = migrate(document)
    fields = Fields(document)
    try:
        fields.typed("format", str)
        result = KINDS[fields.choice("claim", [*KINDS])].read(fields)
        if fields.count("version") > 1:
            fields.refuse_unread()
    except InputError as error:
        raise InputError(f'"{path}" is damaged: {error}') from error
    return result


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Drop from a file of version 1 what that version ignored. The rest is valid in version 2."""
    kept = {key: value for key, value in document.items() if key in _VERSION_1}
    if isinstance(saved := kept.get("class"), dict):
        kept["class"] = {key: value for key, value in saved.items() if key in _VERSION_1_CLASS}
    return kept


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Rename the ``upper`` of a lower bound from one reference, which was no bound on regret."""
    if isinstance(inner := document.get("lower_bound"), dict):
        return document | {"lower_bound": _from_version_2(inner)}
    if document.get("claim") in ("change-of-measure", "localized") and "upper" in document:
        return document | {"ceiling": document["upper"], "upper": "inf"}
    return document
