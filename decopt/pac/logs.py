"""From a table of samples to its columns' roles, and on to contexts, rewards and policies."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError, warn
from decopt.core.inputs import as_choice, as_count, as_floats, check_size
from decopt.core.names import is_labelled, listing
from decopt.core.spelling import SUMMARIES, is_aside, words
from decopt.pac.columns import (
    MAX_LEVELS,
    Column,
    ContextTable,
    encode,
    levels_of,
    quantile_edges,
    spelled,
    tests,
)
from decopt.pac.inputs import as_chances, counts_of
from decopt.pac.oracles import AllMapsOracle, Oracle
from decopt.pac.rules import StumpOracle, TreeOracle

_SYNONYMS = {"action": "actions|arm|treatment|variant", "reward": "rewards", "context": "contexts"}
_PROPENSITY = re.compile(r"(?!inv).*(propensit(y|ies)( ?scores?)?|p ?score)").fullmatch
_CHANCE = re.compile(r"p|ps|(.* )?(prob|probs|proba|probabilit(y|ies)|chances?)( .*)?").fullmatch
_GROUP = re.compile(r"context ?\w+|(\w+ )?(segment|cohort|stratum|audience)").fullmatch
TREES = ("stumps", "trees")
#: How many thresholds a tree may try on a measurement, by default.
_QUANTILES = 15
_SUMMARY = re.compile(rf"(\w+ )?(sub)?totals?( .*)?|({SUMMARIES})( of .*)?")
_COARSER = 'Use fewer columns, or cut numbers with thresholds= (--thresholds), or search "trees".'
Thresholds = int | Mapping[str, Sequence[float]] | None


class Roles(NamedTuple):
    """The headings of the columns that are used."""

    context: list[Any]
    action: Any
    reward: Any
    propensity: Any | None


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


class Summary(NamedTuple):
    """A log, summed by context and action."""

    table: ContextTable
    actions: list[str]
    probabilities: Floats
    means: Floats
    variances: Floats


def summarise(log: Any, roles: Roles, thresholds: Thresholds, policies: str | None) -> Summary:
    """Sum a log, weighing each sample by 1 / propensity. An empty cell takes its action's mean."""
    if policies is not None:
        as_choice(policies, "policies", ("all", *TREES))
    names, action, reward, propensity = roles
    for name in (action, reward, *[propensity] * (propensity is not None)):
        if (empty := (log[name].isna() | (log[name] == "")).to_numpy()).any():
            raise InputError(
                f'"{name}" is empty in row {empty.argmax() + 1}. Fill or drop the row.'
            )
    rewards = as_floats(log[reward], f'The column "{reward}"', ("samples",))
    weights = np.ones(len(log))
    if propensity is not None:
        weights /= as_chances(log[propensity], f'The column "{propensity}"')
    actions = levels_of(log[action])
    if log[action].dtype.kind in "iuf":
        actions.sort(key=float)
    played = Column(str(action), actions).codes(log[action]).astype(np.int64)
    for name in (*names, action):
        _refuse_summaries(log[name], 1 if name == action else len(actions))
    cuts = _cuts(thresholds, [*map(str, names)])
    columns = [_encoded(log[name], cuts[str(name)], policies in TREES) for name in names]
    features, contexts = encode(columns, log)
    check_size(shape := (len(features), len(actions)), "The table of rewards")
    cells = contexts * len(actions) + played
    total = partial(counts_of, cells, shape)
    counts, mass, sums = total(None), total(weights), total(weights * rewards)
    stray = (counts.sum(axis=0) == 1) & (50 * mass.sum(axis=0) < mass.sum(axis=0).max())
    if stray.any():
        raise InputError(
            f'The action "{actions[stray.argmax()]}" has one sample among {len(log):,}, which '
            "cannot tell its reward. Mend its spelling, or drop the row."
        )
    overall = sums.sum(axis=0) / mass.sum(axis=0)
    means = np.where(counts > 0, sums / mass.clip(1), overall)
    spread = total(weights * (rewards - overall[played]) ** 2).sum(axis=0) / mass.sum(axis=0)
    squares = total(weights * (rewards - means.take(cells)) ** 2) * counts / mass.clip(1)
    variances = (squares + 10 * spread) / (counts + 9)
    share = counts.sum(axis=1) @ (counts == 0).mean(axis=1) / len(log)
    if policies == "all" and len(features) > max(len(log) / 2, _QUANTILES + 1):
        raise InputError(
            f"{listing([*map(str, names)])} parts {len(log):,} samples into {len(features):,} "
            f"contexts, too many to learn an action for each. {_COARSER}"
        )
    if share > 0.1:
        warn(
            f"{share:.0%} of the contexts' actions have no sample, so the problem's rewards are a "
            "poor guess. A learner does not read them. Or use fewer columns or thresholds."
        )
    table = ContextTable(columns, features)
    return Summary(table, actions, counts.sum(axis=1) / len(log), means, variances)


def oracle_for(policies: str, table: ContextTable) -> Oracle:
    """Make the oracle of a class that is given by name."""
    if policies == "all":
        return AllMapsOracle()
    kind = StumpOracle if policies == "stumps" else TreeOracle
    return kind(table.features, feature_names=[name for name, _ in tests(table.columns)])


def _refuse_summaries(values: Any, most: int) -> None:
    texts, places = spelled(values) if values.dtype.kind == "O" else ([], np.zeros(0, dtype=int))
    counts = np.bincount(places)
    for text, count in zip(texts, counts, strict=True):
        if count <= most and 4 * count < counts.max() and _SUMMARY.fullmatch(words(text)):
            raise InputError(
                f'The column "{values.name}" has "{text}", which looks like a summary of other '
                "rows. Drop its rows, or rename it if they are samples."
            )


def _cuts(thresholds: Thresholds, names: list[str]) -> dict[str, Any]:
    """Return what was asked for each column: a count of quantiles, a list, or nothing."""
    if not isinstance(thresholds, Mapping):
        count = None if thresholds is None else as_count(thresholds, "thresholds")
        return dict.fromkeys(names, count)
    given = {words(name): edges for name, edges in thresholds.items()}
    if unknown := [str(name) for name in thresholds if words(name) not in map(words, names)]:
        raise InputError(
            f"thresholds has {listing(unknown)}; give only columns of the context, which are "
            f"{listing(names)}."
        )
    lists = {name: given[words(name)] for name in names if words(name) in given}
    return dict.fromkeys(names) | {
        name: as_floats(edges, f'thresholds["{name}"]', ("thresholds",))
        for name, edges in lists.items()
    }


def _encoded(values: Any, cuts: Any, for_trees: bool) -> Column:
    """Keep each value apart, unless cuts were asked for or a tree is to test a measurement."""
    name, values = str(values.name), values.infer_objects()
    ordered, listed = for_trees or cuts is not None, isinstance(cuts, np.ndarray)
    if not listed and (values.dtype.kind not in "iuf" or values.dropna().abs().gt(2**53 - 1).any()):
        return Column(name, levels_of(values))
    if (empty := values.isna().to_numpy()).any():
        if not ordered:
            return Column(name, levels_of(values))
        raise InputError(
            f'"{name}" is empty in row {empty.argmax() + 1}, and no threshold can place a blank '
            "among numbers. Fill it with a number below all the others, or drop the row."
        )
    numbers = as_floats(values, f'The column "{name}"', ("samples",))
    if listed:
        edges = np.unique(cuts).tolist()
        return Column(name, edges=[*edges, edges[-1] + abs(edges[-1]) + 1])
    distinct = np.unique(numbers)
    if cuts is None and for_trees and (len(distinct) > MAX_LEVELS or (distinct % 1).any()):
        cuts = _QUANTILES
    edges = [] if cuts is None else quantile_edges(numbers, cuts)
    return Column(name, edges=edges if len(edges) < len(distinct) else ())
