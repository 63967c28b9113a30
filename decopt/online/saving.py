"""An agent's file: JSON that holds its constructor's arguments and what it has learned.

JSON's own values stand for themselves. Any other is an object with the key "$", which is "float",
"array", "dict", "object" (a built-in agent or estimator), "class", "same" (the agent's own class)
or "given" (what ``load`` must be given again).
"""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from decopt.classes.forms import can_rebuild, class_from_dict, class_to_dict
from decopt.core.errors import InputError
from decopt.core.names import listing
from decopt.online.state import State, Stateful
from decopt.store.files import FilePath, read_json, write_json

FORMAT = "decopt-agent"
VERSION = 2

#: What a state must hold, at any depth, that one of version 1 lacks.
_SINCE_VERSION_2 = ("next_id", "returned", "values")
_TYPES = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64"}
_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class _NotStored(Exception):
    """A value that no file can hold."""


class _Mismatch(InputError):
    """What was given to ``load`` is at fault, and not the file."""


def write_agent(path: FilePath, agent: Stateful) -> None:
    """Write an agent's kind, options and state."""
    if not _is_built_in(agent):
        raise InputError(
            f"A {type(agent).__name__} is not one of decopt's own agents, so no file can rebuild "
            "it. Store its state() yourself, and restore() it."
        )
    try:
        state = _encoded(agent.state())
    except _NotStored as error:
        raise InputError(f"The agent's state holds a {error}, which no file can.") from None
    write_json(path, {"format": FORMAT, "version": VERSION, **_recipe(agent, None), "state": state})


def load(path: FilePath, **given: Any) -> Any:
    """Read an agent that its ``save`` wrote. No code runs.

    Parameters
    ----------
    path
        The file.
    **given
        What no file can hold, by the keyword that it was first given with: a function as
        ``gamma``, or your own ``estimator``, ``regressor`` or ``models``. An error names any that
        is missing. An option that the file does hold, such as ``floor``, may be replaced too.
        So may ``rng``. A seeded agent resumes its random draws, and any other makes new ones.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from decopt.online import UCB
    >>> agent = UCB(["left", "right"], rng=0)
    >>> agent.fit(["left", "right"], [0.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     agent.save(pathlib.Path(folder, "agent.json"))
    ...     load(pathlib.Path(folder, "agent.json")).act().name
    'right'
    """
    document = read_json(path, FORMAT, VERSION)
    rng = [given.pop("rng")] if "rng" in given else []
    unused = set(given)
    try:
        _confidence_as_delta(document["options"])
        agent: Any = _built(document, given, unused, None)
        if unused:
            raise _Mismatch(
                f"load was given {listing(sorted(unused))}, which a {type(agent).__name__} does "
                "not take. Leave it out."
            )
        state = _decoded(document["state"])
        agent.restore(State(_filled(state, agent.state()) if document["version"] == 1 else state))
    except _Mismatch as error:
        raise InputError(f'To load "{path}": {error}') from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        fault = f"does not fit the {listing(list(given))} given" if given else "is damaged"
        reason = error if isinstance(error, InputError) else repr(error)
        raise InputError(f'"{path}" {fault}: {reason}') from error
    if rng:
        agent.rng = rng[0]
    return agent


def generator_of(state: Mapping[str, Any], current: "np.random.Generator") -> "np.random.Generator":
    """Return a generator in a saved state, which is ``current`` if that is in it already."""
    if _encoded(current.bit_generator.state) == _encoded(state):
        return current
    if state.get("bit_generator") not in _GENERATORS:
        raise InputError(f"The state's rng is none of {listing(_GENERATORS)}.")
    bits = vars(np.random)[state["bit_generator"]](0)
    bits.state = state
    return np.random.Generator(bits)


def _confidence_as_delta(options: dict[str, Any]) -> None:
    """Migrate the option ``confidence`` of versions 1 and 2, in decimals: 0.95 gives 0.05."""
    if "confidence" in options:
        level = options.pop("confidence")
        options["delta"] = None if level is None else float(1 - Decimal(repr(level)))


def _filled(state: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
    """Give a state of version 1 what version 2 added, from the state of a new agent."""
    filled = {name: fresh[name] for name in _SINCE_VERSION_2 if name in fresh} | state
    for name, part in state.items():
        if isinstance(part, dict) and isinstance(fresh.get(name), dict):
            filled[name] = _filled(part, fresh[name])
    return filled


def _is_built_in(value: Any) -> bool:
    return type(value) in Stateful.KINDS.values()


def _recipe(built: Stateful, outer_models: Any) -> dict[str, Any]:
    """State how to build an agent or an estimator that has learned nothing."""
    given = built.options()
    options: dict[str, Any] = {}
    for name, value in given.items():
        if name == "models" and value is outer_models:
            options[name] = {"$": "same"}
        elif _is_built_in(value):
            options[name] = {"$": "object", **_recipe(value, given.get("models"))}
        elif can_rebuild(value):
            options[name] = {"$": "class", "form": class_to_dict(value)}
        else:
            try:
                options[name] = _encoded(value)
            except _NotStored:
                options[name] = {"$": "given", "type": type(value).__name__}
    tag = next(tag for tag, kind in Stateful.KINDS.items() if kind is type(built))
    return {"kind": tag, "options": options}


def _built(recipe: Any, given: dict[str, Any], unused: set[str], outer_models: Any) -> Stateful:
    """Follow a recipe. A keyword goes to the outermost that takes it, and to any that needs it."""
    if (kind := Stateful.KINDS.get(recipe["kind"])) is None:
        raise InputError(f"its kind is {recipe['kind']!r:.40}, which this release does not have.")
    options: dict[str, Any] = {}
    for name, value in sorted(recipe["options"].items(), key=lambda item: item[0] != "models"):
        tag = value.get("$") if isinstance(value, dict) else None
        if name in (given if tag == "given" else unused):
            options[name] = given[name]
            unused.discard(name)
        elif tag == "given":
            raise _Mismatch(
                f"{name} was a {value['type']!s:.40}, which no file can hold. Give it again, as "
                f"load(path, {name}=...)."
            )
        elif tag == "object":
            options[name] = _built(value, given, unused, options.get("models"))
        elif tag == "class":
            options[name] = class_from_dict(value["form"])
        else:
            options[name] = outer_models if tag == "same" else _decoded(value)
    return kind(**options)


def _encoded(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": str(value)}
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in _TYPES:
        entries = value.ravel().tolist()
        if not np.isfinite(value).all():
            entries = [entry if math.isfinite(entry) else str(entry) for entry in entries]
        kind = _TYPES[value.dtype.kind]
        return {"$": "array", "type": kind, "shape": value.shape, "entries": entries}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: _encoded(each) for key, each in value.items()}
        return {"$": "dict", "items": _encoded(list(value.items()))}
    if isinstance(value, Sequence):
        return [_encoded(each) for each in value]
    raise _NotStored(type(value).__name__)


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(each) for each in value]
    if not isinstance(value, dict):
        return value
    match value.get("$"):
        case None:
            return {key: _decoded(each) for key, each in value.items()}
        case "float":
            return float(value["value"])
        case "array" if value["type"] in _TYPES.values():
            return np.array(value["entries"], dtype=value["type"]).reshape(value["shape"])
        case "dict":
            return dict(_decoded(value["items"]))
    raise InputError(f"it holds {value!r:.40}, which is no value.")
