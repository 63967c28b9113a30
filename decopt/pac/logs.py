"""From a table of samples to contexts, mean rewards and a class of policies."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.errors import InputError, warn
from decopt.core.inputs import as_choice, as_count, as_floats, check_size, refuse_where
from decopt.core.names import listing
from decopt.pac.columns import Column, encode, feature_names, quantile_edges
from decopt.pac.levels import MAX_LEVELS, levels_of, spelled
from decopt.pac.oracles import AllMapsOracle, Oracle
from decopt.pac.roles import Roles, words
from decopt.pac.rules import ContextTable
from decopt.pac.trees import StumpOracle, TreeOracle

TREES = ("stumps", "trees")
#: How many thresholds a tree may try on a measurement, by default.
_QUANTILES = 15
_SUMMARY = re.compile(r"(\w+ )?(sub)?totals?( .*)?|(sum|average|avg|mean|overall|all)( of .*)?")
_COARSER = 'Use fewer columns, or cut numbers with thresholds= (--thresholds), or search "trees".'

Thresholds = int | Mapping[str, Sequence[float]] | None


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
        chances = as_floats(log[propensity], argument := f'The column "{propensity}"', ("samples",))
        remedy = "give the chance that the sample's action had, from 1e-12 to 1."
        refuse_where((chances < 1e-12) | (chances > 1), chances, argument, remedy)
        weights /= chances
    actions = levels_of(log[action])
    if log[action].dtype.kind in "iuf":
        actions.sort(key=float)
    played = Column(str(action), actions).codes(log[action]).astype(np.int64)
    for name in (*names, action):
        _refuse_summaries(log[name], 1 if name == action else len(actions))
    cuts = _cuts(thresholds, [*map(str, names)])
    columns = [_column(log[name], cuts[str(name)], policies in TREES) for name in names]
    features, contexts = encode(columns, log)
    check_size(shape := (len(features), len(actions)), "The table of rewards")
    cells = contexts * len(actions) + played

    def total(values: Floats | None) -> Floats:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(float)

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
    return kind(table.features, feature_names=feature_names(table.columns))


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
        return dict.fromkeys(
            names, None if thresholds is None else as_count(thresholds, "thresholds")
        )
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


def _column(values: Any, cuts: Any, for_trees: bool) -> Column:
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
