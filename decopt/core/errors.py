"""The exceptions and the warning that decopt raises."""

import inspect
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any


class DecoptError(Exception):
    """Base of every error that decopt raises on purpose."""


class InputError(DecoptError, ValueError):
    """An argument or a file is wrong. The message names the culprit and the remedy."""


class AccuracyError(DecoptError):
    """A bracket did not close. ``result`` is the best one found, and it is still valid."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class DecoptWarning(UserWarning):
    """A search stopped with its bracket open, or an input can be read in two ways."""


def warn(message: str) -> None:
    """Issue a ``DecoptWarning`` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("decopt."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DecoptWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(
            f"This needs {package}, which is not installed. Run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in a clone of decopt.'
        ) from error
