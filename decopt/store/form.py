"""What a kind of class declares, so that it can be saved."""

from collections.abc import Callable
from typing import Any, NamedTuple

from decopt.store.fields import Fields

Saved = dict[str, Any]


class Form(NamedTuple):
    """The saved form of one type of class.

    ``write`` gives names, numbers and arrays. ``read`` builds the class from them, with every
    check of its constructor and with no digit changed.
    """

    kind: str
    type: type
    write: Callable[[Any], Saved]
    read: Callable[[Fields], Any]
