"""From a table of samples to contexts, mean rewards and a class of policies."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from decopt.arrays import Floats
from decopt.errors import InputError, warn
from decopt.inputs import as_choice, as_count, as_floats, check_size
from decopt.names import is_labelled, listing
from decopt.pac.columns import Column, encode, feature_names, quantile_edges, tests
from decopt.pac.oracles import AllMapsOracle, Oracle
from decopt.pac.rules import ContextTable
from decopt.pac.trees import StumpOracle, TreeOracle

#: The most different values in a column of text, or of actions.
MAX_LEVELS = 1_000
_CLASSES = ("all", "stumps", "trees")

Thresholds = int | Mapping[str, Sequence[float]]


class Summary(NamedTuple):
    """A log, summed by context and action."""

    table: ContextTable
    actions: list[str]
    probabilities: Floats
    means: Floats
    variances: Floats


def summarise(log: Any, context: Any, action: str, reward: str, thresholds: Thresholds) -> Summary:
    """Sum a log. A cell with no sample takes its action's mean."""
    if not is_labelled(log) or log.ndim != 2:
        raise InputError(
            f"log is a {type(log).__name__}; give a pandas frame. decopt.read_log reads a file."
        )
    names: list[Any] = [context] if np.isscalar(context) else list(context)
    for name in (*names, action, reward):
        if name not in list(log.columns):
            remedy = " With no context, give context=[]." * (name == "context")
            raise InputError(
                f'The log has no column "{name}"; name one of '
                f"{listing([*map(str, log.columns)], 30)}.{remedy}"
            )
        if list(log.columns).count(name) > 1 or [*names, action, reward].count(name) > 1:
            raise InputError(f'The column "{name}" must stand once in the log and have one role.')
        if (empty := log[name].isna().to_numpy()).any():
            raise InputError(
                f'"{name}" is empty in row {empty.argmax() + 1}. Fill or drop the row.'
            )
    rewards = as_floats(log[reward], f'The column "{reward}"', ("samples",))
    columns = [_column(log[name], thresholds) for name in names]
    check_size((len(log), len(feature_names(columns))), "The log's contexts")
    signs = np.array([-1.0 if level else 1.0 for _, level in tests(columns)])  # First levels first.
    features, contexts = np.unique(encode(columns, log) * signs, axis=0, return_inverse=True)
    actions = _levels(log[action])
    played = log[action].astype(str).map({name: at for at, name in enumerate(actions)}).to_numpy()
    check_size(shape := (len(features), len(actions)), "The table of rewards")
    cells = contexts.ravel() * len(actions) + played

    def total(weights: Floats | None) -> Floats:
        return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(float)

    counts, sums = total(None), total(rewards)
    overall = sums.sum(axis=0) / counts.sum(axis=0)
    means = np.where(counts > 0, sums / counts.clip(1), overall)
    spread = total((rewards - overall[played]) ** 2).sum(axis=0) / counts.sum(axis=0)
    variances = (total((rewards - means.take(cells)) ** 2) + 10 * spread) / (counts + 9)
    if (share := counts.sum(axis=1) @ (counts == 0).mean(axis=1) / len(log)) > 0.1:
        warn(
            f"{share:.0%} of the contexts' actions have no sample, so the problem's rewards are a "
            "poor guess. A learner does not read them. Or use fewer columns or thresholds."
        )
    table = ContextTable(columns, features * signs)
    return Summary(table, actions, counts.sum(axis=1) / len(log), means, variances)


def oracle_for(policies: str, table: ContextTable) -> Oracle:
    """Make the oracle of a class that is given by name."""
    if as_choice(policies, "policies", _CLASSES) == "all":
        return AllMapsOracle()
    kind = StumpOracle if policies == "stumps" else TreeOracle
    return kind(table.features, feature_names=feature_names(table.columns))


def _column(values: Any, thresholds: Thresholds) -> Column:
    name = str(values.name)
    if values.dtype.kind not in "iuf":
        return Column(name, _levels(values))
    numbers = as_floats(values, f'The column "{name}"', ("samples",))
    if not isinstance(thresholds, Mapping):
        edges = quantile_edges(numbers, as_count(thresholds, "thresholds"))
        return Column(name, edges=edges if len(edges) < len(np.unique(numbers)) else ())
    if name not in thresholds:
        raise InputError(
            f'thresholds has none for "{name}". Give a list for each column of numbers.'
        )
    edges = np.unique(
        as_floats(thresholds[name], f'thresholds["{name}"]', ("thresholds",))
    ).tolist()
    return Column(name, edges=[*edges, edges[-1] + abs(edges[-1]) + 1])


def _levels(values: Any) -> list[str]:
    levels = list(dict.fromkeys(values.drop_duplicates().sort_values(key=_sortable).astype(str)))
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f'The column "{values.name}" has {len(levels):,} different values, and the limit is '
            f"{MAX_LEVELS:,}. Group them, or leave the column out."
        )
    spellings: dict[str, str] = {}
    for level in levels if values.dtype.kind not in "iuf" else ():
        plain = unicodedata.normalize("NFKC", level).casefold().strip(" .")
        if (other := spellings.setdefault(plain, level)) != level:
            warn(f'The column "{values.name}" has "{other}" and "{level}", which count as two.')
    return levels


def _sortable(values: Any) -> Any:
    return values if values.dtype.kind in "iuf" else values.astype(str)
