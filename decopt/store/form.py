"""The one codec: what a stored thing declares, and ``save`` and ``load``.

A ``Format`` is one kind of file. A ``Form`` is how one type is written in it, and creating the
form registers it. Declare it beside the type, or in a ``forms.py`` of the same folder: every such
module is imported before a form is first looked up.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from decopt.core.errors import InputError
from decopt.core.names import listing
from decopt.store.fields import UPGRADE, Fields, Given, Mismatch
from decopt.store.files import FilePath, read_json, write_json

Saved: TypeAlias = dict[str, Any]
#: Turns a record of one version into one of the next.
Migration: TypeAlias = Callable[[Saved], Saved]

#: What reading a damaged record can raise.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Form:
    """How one type is stored. Once released, a tag and its fields keep their meaning.

    ``write`` gives names, numbers and arrays. ``read`` builds the thing from them, with every
    check of its constructor and with no digit changed. To change the fields, add a migration,
    which raises the form's version.
    """

    format: "Format"
    tag: str
    type: type
    write: Callable[[Any], Saved]
    read: Callable[[Fields], Any]
    _: KW_ONLY
    #: Which things of the type this form is for. No two forms of a type may take the same thing.
    when: Callable[[Any], bool] = lambda _: True
    #: Whether the record is all of a thing, with no part that is a user's code.
    whole: Callable[[Any], bool] = lambda _: True
    #: Whether ``read`` takes that part from the keywords of ``load``.
    asks: bool = False
    migrations: Sequence[Migration] = ()

    def __post_init__(self) -> None:
        self.format.register(self)

    def record(self, thing: Any) -> Saved:
        """Return the tag, the version if it is not 1, and the fields."""
        tag = {self.format.key: self.tag} if self.format.key else {}
        version = {"form_version": len(self.migrations) + 1} if self.migrations else {}
        return tag | version | self.write(thing)


class Format:
    """One kind of file, with its forms.

    ``key`` holds a form's tag, and ``default`` is the tag of a record that has none.
    ``migrations`` apply to the whole document, whose "version" stays as it was written.
    """

    ALL: ClassVar[dict[str, "Format"]] = {}

    def __init__(
        self, name: str, key: str = "", default: str = "", migrations: Sequence[Migration] = ()
    ) -> None:
        self.name, self.key, self.default, self.migrations = name, key, default, migrations
        self.version = len(migrations) + 1
        self._by_tag, self._by_type = dict[str, Form](), dict[type, list[Form]]()
        Format.ALL[name] = self

    def register(self, form: Form) -> None:
        """Add a form. A type that is defined again, as in a notebook, takes over its own tag."""
        owner = self._by_tag.get(form.tag, form).type
        if (owner.__module__, owner.__qualname__) != (form.type.__module__, form.type.__qualname__):
            raise InputError(
                f'The tag "{form.tag}" belongs to {owner.__module__}.{owner.__qualname__}. Give '
                "another."
            )
        self._by_tag[form.tag] = form
        self._by_type.setdefault(form.type, []).append(form)

    @property
    def forms(self) -> dict[str, Form]:
        """Every form, by its tag."""
        _import_forms()
        return self._by_tag

    def candidates(self, thing: Any) -> list[Form]:
        """Return the forms of a thing's type, and then those of its bases."""
        _import_forms()
        return [form for kind in type(thing).__mro__ for form in self._by_type.get(kind, ())]

    def find(self, thing: Any) -> Form | None:
        """Return the form that takes a thing, if any does."""
        return next((form for form in self.candidates(thing) if form.when(thing)), None)

    def holds_whole(self, thing: Any) -> bool:
        """Tell whether a record would give a thing back with its own type and nothing lost."""
        form = self.find(thing)
        return form is not None and form.type is type(thing) and form.whole(thing)

    def record(self, thing: Any) -> Saved:
        """Return a thing's record, which may be part of a larger one."""
        if (form := self.find(thing)) is None:
            raise InputError(f"A {type(thing).__name__} has no saved form.")
        return form.record(thing)

    def migrate(self, fields: Fields) -> Form:
        """Return a record's form, and bring the record to that form's version."""
        is_tagged = self.key and (fields.has(self.key) or not self.default)
        form = self.forms[fields.choice(self.key, [*self.forms]) if is_tagged else self.default]
        version = fields.count("form_version") if fields.has("form_version") else 1
        if version > (newest := len(form.migrations) + 1):
            raise Mismatch(f'"{form.tag}" has version {version}, not {newest} or less. {UPGRADE}')
        for migrate in form.migrations[version - 1 :]:
            fields.stored = migrate(dict(fields.stored))
        return form

    def read(self, fields: Fields) -> Any:
        """Rebuild a thing from its record."""
        return self.migrate(fields).read(fields)

    def takes(self, thing: Any) -> bool:
        """Tell whether saving a thing, or saying why it cannot be saved, falls to this format."""
        return bool(self.candidates(thing))

    def to_document(self, thing: Any) -> Saved:
        """Return what a file holds beside its format and version."""
        return self.record(thing)

    def from_document(self, fields: Fields) -> Any:
        """Rebuild the thing that a file holds."""
        return self.read(fields)

    def save(self, thing: Any, path: FilePath) -> None:
        """Write a file of this format."""
        write_json(path, {"format": self.name, "version": self.version} | self.to_document(thing))

    def load(self, path: FilePath, **given: Any) -> Any:
        """Open a file, which must have this format."""
        return _load(path, [self], given)


def save(thing: Any, path: FilePath) -> None:
    """Write JSON for :func:`load`. A save that fails leaves any earlier file whole.

    Parameters
    ----------
    thing
        A result that :func:`verify` takes, which is written with its class and its witnesses; a
        class; an agent or an estimator; a choice; or a PAC learner.
    path
        The file to write. One that is read-only is refused.
    """
    _import_forms()
    for format in [*Format.ALL.values()]:
        if format.takes(thing):
            return format.save(thing, path)
    remedy = "Give one result, class, agent, estimator, choice or PAC learner."
    if isinstance(thing, (str, PathLike)):
        remedy = "The calls are save(result, path) and verify(load(path))."
    raise InputError(f"A {type(thing).__name__} has no saved form. {remedy}")


def load(path: FilePath, **given: Any) -> Any:
    """Open any file that decopt saved. No code from the file runs, and no number changes.

    A damaged file, or one from a newer release, raises ``InputError``. A result's claim is not
    checked: that is for :func:`verify`.

    Parameters
    ----------
    **given
        What no file can hold, by the keyword that it was first given with: a function as
        ``gamma``, or your own ``estimator``, ``regressor``, ``models`` or ``oracle``. An error
        names any that is missing. An agent's other options, and its ``rng``, may be replaced too.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from decopt import FiniteClass, dec
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 4.0), pathlib.Path(folder, "dec.json"))
    ...     load(pathlib.Path(folder, "dec.json")).models.means.tolist()
    [[0.6, 0.5], [0.5, 0.6]]
    """
    _import_forms()
    return _load(path, [*Format.ALL.values()], given)


def _load(path: FilePath, formats: Sequence[Format], values: dict[str, Any]) -> Any:
    document = read_json(path, {format.name: format.version for format in formats})
    format, given = Format.ALL[document.pop("format")], Given(values)
    try:
        for migrate in format.migrations[document["version"] - 1 :]:
            document = migrate(document)
        thing = format.from_document(Fields(document, given=given))
        given.refuse_unused("load", thing)
    except Mismatch as error:
        raise InputError(f'To load "{path}": {error}') from None
    except _DAMAGE as error:
        taken = [name for name in values if name not in given.unused]
        fault = f"does not fit the {listing(taken)} given" if taken else "is damaged"
        reason = error if isinstance(error, InputError) else repr(error)
        raise InputError(f'"{path}" {fault}: {reason}') from error
    return thing


@cache
def _import_forms() -> None:
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("forms.py")):
        import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
