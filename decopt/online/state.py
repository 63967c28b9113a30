"""How an agent or an estimator gives what it has learned and takes it back, and its file.

The file holds the constructor's arguments and the state. JSON's own values stand for themselves.
Any other is an object with the key "$", which is "float", "array", "dict", "object" (an agent or
an estimator that has a form), "class", "same" (the agent's own class) or "given" (what ``load``
must be given again).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from decopt.classes.forms import CLASSES, class_from_dict
from decopt.core.errors import InputError
from decopt.core.names import listing
from decopt.store.fields import UPGRADE, Fields, Withheld
from decopt.store.files import FilePath
from decopt.store.form import Form, Format, Migration, Saved

_Array = TypeVar("_Array", bound=NDArray[Any])
_Kind = TypeVar("_Kind", bound="type[Stateful]")

#: What a state of version 1 may lack at any depth, and what only the agent's own part may lack.
_ADDED = ("next_id", "returned", "values", "repeats", "tau_sum")
_ADDED_TO_AGENTS = (*_ADDED, "spread", "steps")
_TYPES = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64"}
_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class State(Fields):
    """What ``Stateful.state`` gave, read back with checks, as it may come from a damaged file.

    Read it by key with ``has``, ``value``, ``flag``, ``count``, ``number``, ``array`` and ``part``.

    Parameters
    ----------
    fields
        The values by name.
    growing
        Whether decisions were added since, so that an array may have fewer rows than it needs.

    Examples
    --------
    >>> State({"counts": np.array([3.0])}, growing=True).array("counts", like=np.zeros(2))
    array([3., 0.])
    """

    def __init__(self, fields: Mapping[str, Any], growing: bool = False) -> None:
        super().__init__(fields, "The state")
        self.growing = growing

    def _refusal(self, key: str, kind: type) -> str:
        if key not in self.stored:
            return f"The state has no {key}."
        return f"The state's {key} is {self.stored[key]!r:.40}, which has the wrong type."

    def number(self, key: str, *, infinite: bool = True) -> float:
        """Read a number, which by default may be infinite."""
        number = float(self.value(key, (int, float, np.number)))
        if math.isnan(number) or (math.isinf(number) and not infinite):
            raise InputError(f"The state's {key} is {str(number).replace('nan', 'NaN')}.")
        return number

    def count(self, key: str, *, low: int = 0, high: int = 2**63 - 1) -> int:
        """Read a whole number, by default of at least 0."""
        return super().count(key, low=low, high=high)

    def part(self, key: str) -> "State":
        """Read the state of a part."""
        return State(self.value(key, dict), self.growing)

    def array(self, key: str, like: _Array) -> _Array:
        """Read a new array of the shape and type of ``like``, which fills any added rows."""
        found = self.value(key, np.ndarray)
        shorter = self.growing and found.shape[1:] == like.shape[1:] and len(found) < len(like)
        if found.dtype.kind != like.dtype.kind or not (shorter or found.shape == like.shape):
            raise InputError(
                f"The state's {key} has shape {found.shape} and type {found.dtype}, where "
                f"{like.shape} and {like.dtype} are needed."
            )
        if np.isnan(found).any():
            raise InputError(f"The state's {key} holds NaN.")
        array = like.copy(order="K")
        array[tuple(map(slice, found.shape))] = found
        return array


class Stateful(ABC):
    """An agent or an estimator that can be saved.

    ``type(it)(**it.options())`` builds one that has learned nothing, and
    ``restore(State(it.state()))`` then makes that behave as the first does. If your own estimator
    derives from this class, the agent's file holds its state too. With :func:`stored_as`, the file
    rebuilds it as well.

    Examples
    --------
    >>> from decopt.online import UCB
    >>> agent = UCB(2)
    >>> agent.fit([0, 1], [1.0, 0.0])
    >>> twin = UCB(**agent.options())
    >>> twin.restore(State(agent.state()))
    >>> twin.act().decision
    0
    """

    #: Whether ``state`` holds all that learning changes, so that ``restore`` undoes it.
    state_is_whole = True

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """Return the constructor's arguments by keyword."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return what was learned, as numbers, strings, ``None``, arrays, lists and dicts.

        The arrays are numeric, and need not be copies.
        """

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take the state of an object with the same options, in place of all that was learned."""

    def _forget(self) -> None:  # noqa: B027
        """Drop what is kept only for speed."""

    def _origins(self) -> dict[str, Any] | None:
        """Say where its data came from. A file holds that beside the state, which seeds repeat."""
        return None

    def _take_origins(self, state: State | None) -> None:  # noqa: B027
        """Take that back after ``restore``, if the file has it."""


def stored_as(tag: str, *, migrations: Sequence[Migration] = ()) -> Callable[[_Kind], _Kind]:
    """Declare the form of an agent or an estimator, so that it can be saved and loaded.

    A file holds the tag, ``options()`` and ``state()``. Loading builds the class that has declared
    this tag, so import it first. A subclass declares a tag of its own.

    Parameters
    ----------
    tag
        The name that files use, which stays when the class is renamed.
    migrations
        One function for each change to the options or the state, oldest first. Each takes a dict
        with the keys "options" and "state", and returns it as the next version would write it.

    Notes
    -----
    An estimator that derives from ``Stateful`` declares a tag in the same way. Without one, its
    state is stored, and you give the estimator again to ``load``.

    Examples
    --------
    >>> import numpy as np
    >>> from decopt import online
    >>> @online.stored_as("my-lab/leader")
    ... class Leader(online.Agent):
    ...     def __init__(self, names, rounds=None, rng=None):
    ...         super().__init__(tuple(names), rounds, rng)
    ...         self.wins = np.zeros(len(names))
    ...
    ...     def _act(self, context, available):
    ...         wins = np.where(True if available is None else available, self.wins, -np.inf)
    ...         return self._choose(np.eye(len(wins))[wins.argmax()])
    ...
    ...     def _observe(self, decision, outcome, context):
    ...         self.wins[decision] += outcome
    ...
    ...     def options(self):
    ...         return super().options() | {"names": self.decision_names}
    ...
    ...     def state(self):
    ...         return super().state() | {"wins": self.wins}
    ...
    ...     def restore(self, state):
    ...         super().restore(state)
    ...         self.wins = state.array("wins", self.wins)
    >>> agent = Leader(["old", "new"])
    >>> agent.fit(["new"], [1.0])
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     agent.save(f"{folder}/agent.json")
    ...     online.load(f"{folder}/agent.json").act().name
    'new'

    Examples
    --------
    >>> from decopt.online import UCB
    >>> @stored_as("my-lab/ucb")
    ... class Tuned(UCB):
    ...     pass
    """
    if not (isinstance(tag, str) and tag):
        raise InputError(f'tag is {tag!r:.40}; give a name, as in @stored_as("my-lab/greedy").')

    def declare(kind: _Kind) -> _Kind:
        if not (isinstance(kind, type) and issubclass(kind, Stateful)):
            raise InputError(f"{kind!r:.60} has no state to store. Derive it from online.Stateful.")

        def read(fields: Fields) -> Stateful:
            return kind(**_read_options(fields))

        Form(AGENTS, tag, kind, _write_options, read, migrations=tuple(migrations))
        return kind

    return declare


def load(path: FilePath, **given: Any) -> Any:
    """Open a saved agent or estimator as :func:`decopt.load` does, and refuse any other file.

    A seeded agent resumes its random draws, and any other makes new ones.
    """
    return AGENTS.load(path, **given)


class _AgentFormat(Format):
    def takes(self, thing: Any) -> bool:
        return isinstance(thing, Stateful)

    def to_document(self, thing: Any) -> Saved:
        if not self.holds_whole(thing):
            raise InputError(
                f"A {type(thing).__name__} is not one of decopt's own agents, so no file can "
                'rebuild it. Declare its form with @online.stored_as("a tag").'
            )
        try:
            return self.record(thing) | {
                "state": _encoded(thing.state()),
                "origins": thing._origins(),
            }
        except _NotStored as error:
            raise InputError(f"The agent's state holds a {error}, which no file can.") from None

    def save(self, thing: Any, path: FilePath) -> None:
        super().save(thing, path)
        # What no file holds, such as a solver's last basis, goes, so that the two play alike.
        thing._forget()

    def migrate(self, fields: Fields) -> Form:
        if (tag := fields.value("kind", str)) not in self.forms:
            raise InputError(
                f"its kind is {tag!r:.40}, which nothing has declared. If the class is your own, "
                f"import it first. {UPGRADE}"
            )
        return super().migrate(fields)

    def from_document(self, fields: Fields) -> Any:
        fields.stored, version = _decoded(fields.stored), fields.count("version")
        agent, state = self.read(fields), fields.value("state", dict)
        agent.restore(State(_filled(state, agent.state()) if version == 1 else state))
        origins = fields.stored.get("origins")
        agent._take_origins(None if origins is None else State(fields.value("origins", dict)))
        if "rng" in fields.given.values and "rng" in state:
            agent.rng = fields.given.take("rng")
        return agent


def _from_version_1(document: Saved) -> Saved:
    """Ask for the class where none was written. ``_filled`` does the rest, from a new agent."""
    document["options"].setdefault("models", Withheld("models", "class").record())
    return document


def _from_version_2(document: Saved) -> Saved:
    """Turn the option ``confidence`` into ``delta``, in decimals: 0.95 gives 0.05."""
    if "confidence" in (options := document["options"]):
        level = options.pop("confidence")
        options["delta"] = None if level is None else float(1 - Decimal(repr(level)))
    return document


#: Version 4 only adds to the state, and ``restore`` does without what an older file lacks.
AGENTS = _AgentFormat("decopt-agent", "kind", migrations=[_from_version_1, _from_version_2, dict])


def generator_of(state: Mapping[str, Any], current: "np.random.Generator") -> "np.random.Generator":
    """Return a generator in a saved state, which is ``current`` if that is in it already."""
    if _encoded(current.bit_generator.state) == _encoded(state):
        return current
    if state.get("bit_generator") not in _GENERATORS:
        raise InputError(f"The state's rng is none of {listing(_GENERATORS)}.")
    bits = vars(np.random)[state["bit_generator"]](0)
    bits.state = state
    return np.random.Generator(bits)


def _filled(state: Saved, fresh: Saved, added: Sequence[str] = _ADDED_TO_AGENTS) -> Saved:
    """Give a state of version 1 what version 2 added, from the state of a new agent."""
    filled = {name: fresh[name] for name in added if name in fresh} | state
    for name, part in state.items():
        if isinstance(part, dict) and isinstance(fresh.get(name), dict):
            filled[name] = _filled(part, fresh[name], _ADDED)
    return filled


def _write_options(built: Stateful) -> Saved:
    """State how to build an agent or an estimator that has learned nothing."""
    given = built.options()
    options: Saved = {}
    for name, value in given.items():
        if AGENTS.holds_whole(value):
            options[name] = {"$": "object", **AGENTS.record(value)}
            if value.options().get("models", value) is given.get("models"):
                options[name]["options"]["models"] = {"$": "same"}
        elif CLASSES.holds_whole(value):
            options[name] = {"$": "class", "form": CLASSES.record(value)}
        else:
            try:
                options[name] = _encoded(value)
            except _NotStored:
                options[name] = Withheld(name, type(value).__name__).record()
    return {"options": options}


def _read_options(fields: Fields) -> dict[str, Any]:
    """Read the options. A keyword goes to the outermost that takes it, and to any that needs it."""
    given, state = fields.given, fields.stored.get("state") or {}
    options: dict[str, Any] = {}
    stored = fields.value("options", dict)
    for name, value in sorted(stored.items(), key=lambda item: item[0] != "models"):
        mark = value.get("$") if isinstance(value, dict) else None
        if mark == "object":
            # The agent holds its estimator's state, which migrates with the estimator's options.
            inner = Fields(value | {"state": state.get(name)}, name, given)
            form = AGENTS.migrate(inner)
            if name in state:
                state[name] = inner.stored["state"]
        if name in (given.values if mark == "given" else given.unused):
            options[name] = given.take(name)
        elif mark == "given":
            raise Withheld(name, str(value["type"])).refusal()
        elif mark == "object":
            inner.stored = {**inner.stored, "outer": options.get("models")}
            options[name] = form.read(inner)
        elif mark == "class":
            options[name] = class_from_dict(value["form"])
        else:
            options[name] = fields.stored.get("outer") if mark == "same" else value
    return options


class _NotStored(Exception):
    """A value that no file can hold."""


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
        case "object":
            return value | {"options": _decoded(value["options"])}
        case "class" | "same" | "given":
            return value
    raise InputError(f"it holds {value!r:.40}, which is no value.")
