"""Checks at the boundary. What passes is a read-only float64 copy, and is trusted inside."""

import math
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from math import hypot
from numbers import Integral, Real
from typing import Any, Literal, cast

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, Seed, frozen
from decopt.core.errors import InputError
from decopt.core.names import Names, arrangement, is_keyed, listing

#: The most numbers in any one array, given or derived: 8 GB.
MAX_CELLS = 10**9
#: The largest magnitude of any number, so that squares stay finite.
MAX_MAGNITUDE = 1e150
#: How far probabilities may sum from 1. Rows rounded to float32 pass.
SUM_TOLERANCE = 1e-6
#: The child of a seed that decisions are drawn from, far past any that a caller spawns.
_DECISION_STREAM = 2**31 + 19801

#: For each leading axis of an array, what it lists and the names: ("model", model_names).
Axes = Sequence[tuple[str, Names]]


def as_number(
    value: Any, argument: str, *, low: float = 0.0, high: float = math.inf, strict: bool = False
) -> float:
    """Check a finite number from ``low`` to ``high``; ``strict`` leaves the ends out."""
    # The kinds are tried in order, and the abstract one takes far the longest.
    if isinstance(value, (float, int, Real, Decimal)) and type(value) is not bool:
        try:
            number = float(value)
        except (OverflowError, ValueError):  # Past the largest float, or a signalling NaN.
            number = math.nan
        if low < number < high or (not strict and number in (low, high) and math.isfinite(number)):
            return number
    wanted = "a finite number"
    if -low == high == MAX_MAGNITUDE:
        wanted += f", at most {high:g} in size"
        low, high = -math.inf, math.inf
    if low > -math.inf:
        wanted += f" above {low:g}" if strict else f" of at least {low:g}"
    if high < math.inf:
        wanted += f" and below {high:g}" if strict else f" and at most {high:g}"
    raise InputError(f"{argument} is {_shown(value)}; give {wanted}.")


def as_range(values: Any, argument: str) -> tuple[float, float]:
    """Check a pair ``(low, high)``."""
    pair = as_floats(values, argument, ("low and high",)).tolist()
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise InputError(f"{argument} is {values!r}; give (low, high), with low below high.")
    return pair[0], pair[1]


def as_tolerance(tolerance: Any) -> float | None:
    """Check the widest bracket to accept. ``None`` leaves it to the solver."""
    return None if tolerance is None else as_number(tolerance, "tolerance", strict=True)


def as_count(value: Any, argument: str, *, low: int = 1, high: float = math.inf) -> int:
    """Check a whole number from ``low`` to ``high``. A float such as 1e4 passes."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and not isinstance(value, bool) and low <= value <= high:
        return int(value)
    span = f"of at least {low}" if high == math.inf else f"from {low} to {int(high):,}"
    raise InputError(f"{argument} is {_shown(value)}; give a whole number {span}.")


def as_choice(value: Any, argument: str, choices: Sequence[str]) -> str:
    """Check that an option is one of its choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{argument} is {_shown(value)}; choose from {listing(choices)}.")


def as_rng(rng: Seed) -> "np.random.Generator":
    """Turn the keyword ``rng`` into a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng is {rng!r}; give a whole number of at least 0, or a numpy Generator."
        ) from error


def as_decision_rng(rng: Seed) -> "np.random.Generator":
    """Turn ``rng`` into the generator that decisions are drawn with.

    A seed gives another stream than ``default_rng`` makes of it. Otherwise a decision would
    foretell an outcome that is drawn under the same seed. A generator is used as it is.
    """
    generator = as_rng(rng)
    if isinstance(rng, (np.random.Generator, np.random.BitGenerator, np.random.RandomState)):
        return generator
    seed = cast(np.random.SeedSequence, generator.bit_generator.seed_seq)
    key = (*seed.spawn_key, _DECISION_STREAM)
    return np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=key))


def as_jobs(n_jobs: Any) -> int | None:
    """Check joblib's count of workers."""
    if n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0):
        return None if n_jobs is None else int(n_jobs)
    raise InputError(f"n_jobs is {n_jobs!r}; give a number of workers, or -1 for every core.")


def check_size(shape: Sequence[int], what: str, limit: int = MAX_CELLS) -> None:
    """Refuse, before it is allocated, an array that is too large."""
    cells = math.prod(map(int, shape))
    if cells > limit:
        raise InputError(
            f"{what} would hold {' x '.join(f'{size:,}' for size in shape)} numbers, which is too "
            f"large: the limit is {limit:,} numbers. Use a smaller problem."
        )


def is_sparse(value: Any) -> bool:
    """Tell whether a value is one of scipy's sparse matrices, without importing scipy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def as_shaped(values: Any, argument: str, layout: Sequence[str]) -> Any:
    """View the input as a non-empty array with one axis for each word in ``layout``.

    A dense array is neither copied nor read, so names can be settled before :func:`as_floats`.
    """
    wanted = f"({', '.join(layout)})"
    if np.ma.is_masked(values):
        raise InputError(f"{argument} has masked entries; fill them, or drop their rows.")
    if is_sparse(values):
        check_size(values.shape, argument)
        values = values.toarray()
    elif isinstance(values, (list, tuple)) and values and is_sparse(values[0]):
        raise InputError(
            f"{argument} is a list of sparse matrices. Give numpy.stack([each.toarray() for each "
            f"in {argument}], axis=k), where k is the place in {wanted}, counted from 0, of what "
            "the list runs over."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{_ragged(values, argument)}; give a full {wanted} array.") from error
    if array.size == 0:
        raise InputError(f"{argument} is empty; give an array of shape {wanted}.")
    if array.ndim != len(layout):
        found = f"has shape {array.shape}" if array.ndim else f"is {_shown(values)}"
        raise InputError(f"{argument} {found}; give an array of shape {wanted}.")
    check_size(array.shape, argument)
    return array


def as_floats(
    values: Any,
    argument: str,
    layout: Sequence[str],
    axes: Axes = (),
    *,
    order: Literal["C", "F"] = "C",
) -> Floats:
    """Copy an array of finite numbers laid out as ``layout``, such as ("models", "decisions")."""
    array = as_shaped(values, argument, layout)
    if array.dtype.kind not in "fiub":
        array = _numbers_of(array, argument, axes)
    try:
        copy = np.empty(array.shape, order=order)
    except MemoryError as error:
        raise InputError(
            f"{argument} has shape {array.shape}, too large for the memory that is free. "
            "Use a smaller problem."
        ) from error
    # By blocks, so that a change of order and the check both work within the cache.
    step = max(64, 2**15 * len(array) // array.size)
    for start in range(0, len(array), step):
        block = array[start : start + step]
        copy[start : start + step] = block
        if not -MAX_MAGNITUDE <= float(block.min()) <= float(block.max()) <= MAX_MAGNITUDE:
            bad = ~(np.abs(copy[: start + step]) <= MAX_MAGNITUDE)
            remedy = f"give a finite number, at most {MAX_MAGNITUDE:g} in size."
            refuse_where(bad, copy, argument, remedy, axes)
    return frozen(copy)


def as_indices(values: Any, argument: str, layout: Sequence[str], size: int, what: str) -> Ints:
    """Copy an array of positions from 0 to ``size - 1``, each of which picks a ``what``."""
    array = as_shaped(values, argument, layout)
    if array.dtype.kind not in "iu":
        array = as_floats(array, argument, layout)
    remedy = f"each {what} is a whole number from 0 to {size - 1}."
    refuse_where((array < 0) | (array >= size) | (array % 1 != 0), array, argument, remedy)
    return frozen(np.array(array, dtype=np.int64, order="C"))


def as_distributions(values: Any, argument: str, layout: Sequence[str], axes: Axes = ()) -> Floats:
    """Copy probabilities that sum to 1 along the last axis, and divide out the sums' rounding."""
    array = as_floats(values, argument, layout, axes)
    refuse_where(array < 0, array, argument, "probabilities lie in [0, 1].", axes)
    sums = array.sum(axis=-1)
    if (bad := np.abs(sums - 1) > SUM_TOLERANCE).any():
        index = _first(bad)
        raise InputError(
            f"{cell(argument, index, axes)} sums to {sums[index]:.9g}; probabilities sum to 1. "
            "Divide them by their sum."
        )
    normalised: Floats = array / sums[..., None]
    return frozen(normalised)


def in_order(values: Any, argument: str, what: str, names: Names) -> Any:
    """List a dict or a labelled Series in the order of the names. Leave anything else as it is."""
    if not is_keyed(values):
        return values
    keys, entries = [key for key, _ in values.items()], [entry for _, entry in values.items()]
    series = not isinstance(values, Mapping)
    order = arrangement(keys, names, argument, what, default_is_unlabelled=series)
    return values if order is None else [entries[at] for at in order]


def as_vector(values: Any, argument: str, what: str, names: Names) -> Floats:
    """Copy one number for each name. A dict or a labelled Series is matched by name."""
    # An agent passes one of these every round, so a short valid array takes the short way.
    is_array = type(values) is np.ndarray and values.dtype.char == "d" and values.ndim == 1
    if is_array and len(values) == len(names) < 200 and hypot(*values.tolist()) <= MAX_MAGNITUDE:
        copy: Floats = values.copy()
        return frozen(copy)
    array = as_shaped(in_order(values, argument, what, names), argument, (f"{what}s",))
    if len(array) != len(names):
        raise InputError(
            f"{argument} has {len(array)} entries; give one for each of the {len(names)} {what}s."
        )
    return as_floats(array, argument, (f"{what}s",), [(what, names)])


def as_weights(values: Any, argument: str, what: str, names: Names) -> Floats:
    """Copy a distribution over the named items."""
    vector = as_vector(values, argument, what, names)
    return as_distributions(vector, argument, (f"{what}s",), [(what, names)])


def as_prior(values: Any, argument: str, what: str, names: Names) -> Floats:
    """Copy weights on the named items, in any unit, and scale them to sum to 1."""
    weights = as_vector(values, argument, what, names)
    refuse_where(weights < 0, weights, argument, "weights are at least 0.", [(what, names)])
    if not weights.any():
        raise InputError(f"{argument} is 0 everywhere; give some {what} a weight above 0.")
    normalised: Floats = weights / weights.sum()
    return frozen(normalised)


def refuse_where(bad: Mask, array: Any, argument: str, remedy: str, axes: Axes = ()) -> None:
    """Raise on the first entry that ``bad`` marks, with its place, its value and the remedy."""
    if bad.any():
        index = _first(bad)
        raise InputError(f"{cell(argument, index, axes)} is {_shown(array[index])}; {remedy}")


def cell(argument: str, index: Sequence[int], axes: Axes = ()) -> str:
    """Name one entry, as in ``means[2, 0] (model "steep", decision "10 mg")``."""
    place = f"{argument}[{', '.join(map(str, index))}]" if index else argument
    named = [f'{what} "{names[at]}"' for (what, names), at in zip(axes, index, strict=False)]
    return f"{place} ({', '.join(named)})" if named else place


def _first(marks: Mask) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(marks), marks.shape)))


def _shown(value: Any) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 and "\n" not in text else f"a {type(value).__name__}"


def _numbers_of(array: Any, argument: str, axes: Axes) -> Floats:
    """Convert an array of objects or strings one entry at a time, to name the one that fails."""
    numbers = np.empty(array.shape)
    for index, value in np.ndenumerate(array.astype(object)):
        try:
            numbers[index] = value
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{cell(argument, index, axes)} is {_shown(value)}; give a real number."
            ) from None
    return numbers


def _ragged(values: Any, argument: str) -> str:
    """Say where nested lists stop being a rectangle."""
    shapes = []
    for at, row in enumerate(values):
        try:
            shapes.append(np.shape(row))
        except ValueError:
            return _ragged(row, f"{argument}[{at}]")
        if shapes[at] != shapes[0]:
            return f"{argument}[{at}] has shape {shapes[at]} but {argument}[0] has {shapes[0]}"
    return f"{argument} is ragged"
