"""The ``decopt`` program: how a function becomes a command, and how a failure ends it."""

import dataclasses
import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from decopt import __version__
from decopt.core.display import plain
from decopt.core.errors import AccuracyError, DecoptWarning, InputError
from decopt.store.files import check_writable

FALSE_CLAIM, BAD_INPUT, NOT_CLOSED = 1, 2, 3
#: What a shell reports of a program whose reader has gone.
CLOSED_PIPE = 141
#: The options that name a file to write.
_WRITTEN = ("save", "plot", "out")

app = typer.Typer(
    help="Certified Decision-Estimation Coefficients, regret bounds, covers and designs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"decopt {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version)
    ] = False,
) -> None:
    pass


def command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command. A parameter that is a dataclass stands for all its fields' options."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        groups = {}
        parameters: list[inspect.Parameter] = []
        for parameter in inspect.signature(function).parameters.values():
            if dataclasses.is_dataclass(parameter.annotation):
                group: Any = parameter.annotation
                groups[parameter.name] = group
                parameters += inspect.signature(group).parameters.values()
            else:
                parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

        def run(**options: Any) -> None:
            with _reporting():
                _guard_files(options)
                for key, group in groups.items():
                    names = [field.name for field in dataclasses.fields(group)]
                    options[key] = group(**{name: options.pop(name) for name in names})
                function(**options)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name, help=function.__doc__)(run)
        return function

    return register


def _guard_files(options: dict[str, Any]) -> None:
    """Before any work, refuse to write over an input, a read-only file or another output."""
    written = [Path(options[name]) for name in _WRITTEN if options.get(name)]
    read = [value for name, value in options.items() if name not in _WRITTEN and value]
    for path in written:
        check_writable(path, inputs=[value for value in read if isinstance(value, (Path, str))])
    if len({os.path.realpath(path) for path in written}) < len(written):
        raise InputError(f'"{written[-1]}" is given for two outputs. Give each its own path.')


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be outside the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="decopt")


@contextmanager
def _reporting() -> Iterator[None]:
    """Turn a warning or an error into one line on the standard error."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", DecoptWarning)
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            yield
        except BrokenPipeError as error:
            # Python flushes the standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(CLOSED_PIPE) from error
        except (InputError, OSError) as error:
            _say("error", error)
            raise typer.Exit(BAD_INPUT) from error
        except AccuracyError as error:
            _say("error", error)
            raise typer.Exit(NOT_CLOSED) from error


def _say(kind: str, message: object) -> None:
    typer.echo(f"{kind}: {plain(str(message))}", err=True)
