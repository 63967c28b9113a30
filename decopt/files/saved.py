"""Saved results: a JSON file that holds a class, a claim about it, and the witnesses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from decopt.arrays import Floats, Mask, frozen
from decopt.bounds.results import RegretLowerBound
from decopt.bounds.setting import MAX_ROUNDS
from decopt.checking.claims import COMMON, FIELDS, MAX_NUMBERS, Plain, claim_of
from decopt.display import DIVERGENCES
from decopt.errors import InputError
from decopt.inputs import as_choice, as_count, as_distributions, as_floats, check_size
from decopt.models.finite.contextual import Contextual
from decopt.models.finite.model_class import FiniteClass
from decopt.noise.categorical import Lotteries
from decopt.noise.distributions import Distributions
from decopt.references import Mixture, Randomized, Reference
from decopt.results import DecResult
from decopt.storage import FilePath, read_json, write_json

FORMAT = "decopt-result"
VERSION = 1

_NOISES = ("means", "bernoulli", "gaussian", "categorical")
_REFERENCES = ("member", "outside", "mixture", "randomized")


def save(result: DecResult | RegretLowerBound, path: FilePath) -> None:
    """Write a result as JSON, with its class and its witnesses, for anyone to :func:`verify`.

    ``result`` comes from ``dec`` or ``regret_lower_bound`` on a ``FiniteClass``. A save
    that fails leaves any earlier file whole.

    >>> import pathlib, tempfile
    >>> from decopt import dec
    >>> result = dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0, reference=[0.5, 0.5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(result, pathlib.Path(folder, "dec.json"))
    ...     load(pathlib.Path(folder, "dec.json")).value == result.value
    True
    """
    document = {"format": FORMAT, "version": VERSION, **claim_of(result)}
    try:
        write_json(path, document)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"result holds a value that JSON cannot ({error}). Save a result as it was returned."
        ) from error


def load(path: FilePath) -> DecResult | RegretLowerBound:
    """Read a result that :func:`save` wrote. No code runs, and no number changes.

    Loading checks the file's form, not its claim: that is for :func:`verify`.

    Raises
    ------
    InputError
        If the file is damaged, or was written by a newer release.
    """
    document = read_json(path, FORMAT, VERSION)
    try:
        return _result(document)
    except InputError as error:
        raise InputError(f'"{path}" is damaged: {error}') from error


def _result(document: Plain) -> DecResult | RegretLowerBound:
    kind = as_choice(document.get("claim"), "claim", tuple(FIELDS))
    models = _class(_typed(document, "class", dict))
    count, decisions = models.means.shape
    readers: dict[str, Callable[[], Any]] = {
        "converged": lambda: _typed(document, "converged", bool),
        "notes": lambda: tuple(_list_of(document, "notes", str)),
        "p": lambda: _numbers(document, "p", (decisions,)),
        "prior": lambda: _numbers(document, "prior", (count,)),
        "multipliers": lambda: _numbers(document, "multipliers", (count,)),
        "responses": lambda: _numbers(document, "responses", (count, decisions)),
        "active": lambda: _mask(document, count),
        "rounds": lambda: as_count(document.get("rounds"), "rounds", high=MAX_ROUNDS),
        "divergence": lambda: as_choice(document.get("divergence"), "divergence", [*DIVERGENCES]),
    }
    fields: Plain = {}
    for name in (*COMMON, *FIELDS[kind]):
        if kind != "dec" or name not in ("active", "responses") or document.get(name) is not None:
            fields[name] = readers[name]() if name in readers else _number(document, name)
    fields["reference"] = _reference(_typed(document, "reference", dict), models)
    fields |= {"models": models, "decisions": models.decision_names}
    if kind == "dec":
        return DecResult(model_names=models.model_names, **fields)
    return RegretLowerBound(method=kind, **fields)


def _class(raw: Plain) -> FiniteClass:
    """Build the class through its constructor's checks, and keep the file's own probabilities.

    The constructors divide probabilities by their sum, which could move their last digit.
    """
    noise = as_choice(raw.get("noise"), "noise", _NOISES)
    names: Plain = {axis: _list_of(raw, axis, str) for axis in ("model_names", "decision_names")}
    if noise == "categorical" and "policies" not in raw:
        probabilities = _numbers(raw, "probabilities", (None,) * 3)
        rewards = _numbers(raw, "rewards", probabilities.shape[1:])
        built = FiniteClass.categorical(probabilities, rewards, **names)
        return _with(built, Lotteries(probabilities, rewards))
    means = _numbers(raw, "means", (None,) * (3 if "policies" in raw else 2))
    sigma = _numbers(raw, "sigma", (None, *means.shape[1:])) if noise == "gaussian" else 1.0
    if "policies" in raw:
        chances = _numbers(raw, "context_probabilities", (None,))
        policies = _numbers(raw, "policies", (None, None))
        check_size((len(means), len(policies)), "The table of models by policies", MAX_NUMBERS)
        names["noise"] = None if noise == "means" else noise
        built = FiniteClass.contextual(means, chances, policies, sigma=sigma, **names)
        parts: Any = built.distributions
        return _with(built, Contextual(parts.by_cell, chances, parts.policies))
    if noise == "gaussian":
        return FiniteClass.gaussian(means, sigma, **names)
    return (FiniteClass.bernoulli if noise == "bernoulli" else FiniteClass)(means, **names)


def _with(models: FiniteClass, distributions: Distributions) -> FiniteClass:
    return FiniteClass.from_distributions(distributions, models.model_names, models.decision_names)


def _reference(raw: Plain, models: FiniteClass) -> Reference:
    count = len(models.means)
    if len(raw) != 1:
        raise InputError(f'reference has {len(raw)} keys; give one, such as "member".')
    kind = as_choice(next(iter(raw)), "The key of reference", _REFERENCES)
    if kind == "member":
        return models.model_names[as_count(raw[kind], "member", low=0, high=count - 1)]
    if kind == "outside":
        axes = len(models.distributions.reference_layout)
        model = _numbers(raw, kind, (None,) * axes)
        models.model(model)
        return model
    weights = _numbers(raw, kind, (count,))
    reference = (Mixture if kind == "mixture" else Randomized)(
        as_distributions(weights, kind, ("models",))
    )
    object.__setattr__(reference, "weights", weights)  # The file's own, to the last digit.
    return reference


def _typed(raw: Plain, name: str, *kinds: type) -> Any:
    if type(value := raw.get(name)) not in kinds:
        found = "missing" if value is None else f"a {type(value).__name__}"
        raise InputError(f"{name} is {found}; give a {kinds[0].__name__}.")
    return value


def _list_of(raw: Plain, name: str, kind: type) -> list[Any]:
    items: list[Any] = _typed(raw, name, list)
    if any(type(item) is not kind for item in items):
        raise InputError(f"{name} has an entry of the wrong type; give a {kind.__name__} for each.")
    return items


def _mask(raw: Plain, count: int) -> Mask:
    marks = _list_of(raw, "active", bool)
    if len(marks) != count:
        raise InputError(f"active has {len(marks)} entries; give one for each of {count} models.")
    return frozen(np.array(marks))


def _number(raw: Plain, name: str) -> float:
    value = _typed(raw, name, float, int)
    if not abs(value) <= float(np.finfo(float).max):
        raise InputError(f"{name} is not a finite float; give one.")
    return float(value)


def _numbers(raw: Plain, name: str, shape: tuple[int | None, ...]) -> Floats:
    """Read nested lists of JSON numbers. ``None`` in the shape stands for any size."""
    level = [_typed(raw, name, list)]
    # numpy alone would take "0.5" and true for numbers.
    for depth in range(len(shape), 0, -1):
        level = [item for items in level for item in items]
        if not {*map(type, level)} <= ({list} if depth > 1 else {float, int}):
            raise InputError(f"{name} is not {len(shape)}-D, or not all numbers; give it so.")
    array = as_floats(raw[name], name, [str(size or "any size") for size in shape])
    if any(size not in (None, found) for size, found in zip(shape, array.shape, strict=True)):
        wanted = ", ".join(str(size or "any size") for size in shape)
        raise InputError(f"{name} has shape {array.shape}; give one of shape ({wanted}).")
    return array
