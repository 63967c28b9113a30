"""Which of a log's columns hold the context, the action, the reward and the propensity."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from decopt.core.errors import InputError
from decopt.core.names import is_labelled, listing

_SYNONYMS = {"action": "actions|arm|treatment|variant", "reward": "rewards", "context": "contexts"}
_PROPENSITY = re.compile(r"(?!inv).*(propensit(y|ies)( ?scores?)?|p ?score)").fullmatch
_CHANCE = re.compile(r"p|ps|(.* )?(prob|probs|proba|probabilit(y|ies)|chances?)( .*)?").fullmatch
_GROUP = re.compile(r"context ?\w+|(\w+ )?(segment|cohort|stratum|audience)").fullmatch
_ASIDE = re.compile(r"|unnamed \d+|(note|remark|comment|description)s?").fullmatch


class Roles(NamedTuple):
    """The headings of the columns that are used."""

    context: list[Any]
    action: Any
    reward: Any
    propensity: Any | None


def words(heading: object) -> str:
    """Return a heading without its capitals and punctuation."""
    text = unicodedata.normalize("NFC", str(heading)).casefold()
    return " ".join(re.findall(r"[^\W_]+|%", text))


def is_aside(heading: object) -> bool:
    """Tell whether a heading is that of remarks, or of the row numbers that pandas writes."""
    return bool(_ASIDE(words(heading)))


def headed(name: Any, headings: Iterable[Any]) -> list[Any]:
    """Find the headings that a name stands for: itself, or else other spellings of it."""
    given, synonyms = list(headings), _SYNONYMS.get(name, "").split("|")
    return (
        [each for each in given if str(each) == str(name)]
        or [each for each in given if words(each) == words(name)]
        or [each for each in given if words(each) in filter(None, synonyms)]
    )


def find_roles(log: Any, context: Any, action: Any, reward: Any, propensity: Any) -> Roles:
    """Find the columns that were named, and those that were not. Where it is unclear, ask."""
    if not is_labelled(log) or log.ndim != 2:
        raise InputError(
            f"log is a {type(log).__name__}; give a pandas frame. decopt.read_log reads a file."
        )
    if not log.columns.is_unique:
        twice = log.columns[log.columns.duplicated()][0]
        raise InputError(f'The column "{twice}" must stand once in the log. Rename the other.')
    action, reward = _column(log, action, "action"), _column(log, reward, "reward")
    given = [] if context is None else [context] if np.isscalar(context) else list(context)
    names = [_column(log, name, "context") for name in given]
    rest = [name for name in log if name not in (*names, action, reward)]
    if isinstance(propensity, str):
        column = _column(log, propensity, "propensity")
    else:
        column = _propensities(log, rest, log[action].nunique(), propensity)
    if context is None:
        names = _contexts(log, [name for name in rest if name != column])
    for name in (used := [*names, action, reward, column]):
        if used.count(name) > 1:
            raise InputError(f'The column "{name}" is named twice. Give it one role.')
    return Roles(names, action, reward, column)


def _column(log: Any, name: Any, role: str) -> Any:
    if len(found := headed(name, log)) != 1:
        raise InputError(
            f'The log has {"more than one" if found else "no"} column "{name}". Give {role}= '
            f"(--{role}) with one of {listing([*map(str, found or log)], 30)}."
        )
    return found[0]


def _propensities(log: Any, rest: list[Any], actions: int, constant: float | None) -> Any:
    """Find the column of propensities. It must agree with one chance that was given for all."""
    chances = [name for name in rest if log[name].dtype.kind in "iuf"]
    chances = [name for name in chances if log[name].dropna().between(0, 1, "right").all()]
    # The mean of 1 / propensity estimates the number of actions.
    fitting = [name for name in chances if 0.75 < (1 / log[name]).mean() / actions < 1.33]
    found = [name for name in rest if _PROPENSITY(words(name))]
    found = found or [name for name in fitting if _CHANCE(words(name))]
    if constant is not None:
        for name in found:
            if name in chances and not np.allclose(log[name].dropna(), constant, rtol=0.02):
                raise InputError(
                    f'The propensity is given as {constant:g}, but the log\'s column "{name}" says '
                    "otherwise. Name that column, or leave it out of the log."
                )
    elif len(found) != 1:
        varied = [name for name in fitting if log[name].nunique() > 1]
        if found := found or [name for name in rest if _CHANCE(words(name))] or varied:
            raise InputError(
                f"{listing([*map(str, found)])} may hold the chance that each action had. Give "
                "propensity= (--propensity) with the column that does, or with one chance for all."
            )
    return next(iter(found), None)


def _contexts(log: Any, rest: list[Any]) -> list[Any]:
    """Choose the context's columns. Any other could be an outcome, so none is used on a guess."""
    if headed("context", rest):
        return [_column(log[rest], "context", "context")]
    counts = {name: log[name].nunique(dropna=False) for name in rest if not is_aside(name)}
    # A constant says nothing, and nor does an id or a time that differs in every row.
    found = [
        name
        for name, count in counts.items()
        if count > 1 and (count < len(log) or log[name].dtype.kind == "f")
    ]
    if not all(_GROUP(words(name)) for name in found):
        raise InputError(
            f'The log has no column "context", but it has {listing([*map(str, found)], 30)}. Give '
            "context= (--context) with those that were known before the action, or context=[] "
            "(--no-context) to choose one action for everyone."
        )
    return found
