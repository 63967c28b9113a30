"""The ``decopt`` program: how a function becomes a command, and what commands share."""

import dataclasses
import inspect
import io
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer import Argument, Option

from decopt import __version__
from decopt.classes.finite.model_class import FiniteClass
from decopt.core.display import plain
from decopt.core.errors import AccuracyError, DecoptWarning, InputError, require
from decopt.core.experiment import no_skipping
from decopt.core.inputs import as_choice, as_number
from decopt.core.spelling import composed
from decopt.io.tables.cells import Layout
from decopt.io.tables.classes import read_class
from decopt.plots.canvas import FIGURE
from decopt.store.files import check_writable, write_bytes

FALSE_CLAIM, BAD_INPUT, NOT_CLOSED = 1, 2, 3
#: What a shell reports of a program whose reader has gone.
CLOSED_PIPE = 141
#: The options that name a file to write.
_WRITTEN = ("save", "plot")

app = typer.Typer(
    help="Certified Decision-Estimation Coefficients, regret bounds, covers and designs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Gamma = Annotated[float, Option(help="The price of information.", metavar="G")]
Rounds = Annotated[int, Option(help="The number of rounds.", metavar="T")]
Divergence = Annotated[
    str | None,
    Option(help="squared, hellinger or kl. By default, hellinger if there is noise.", metavar="D"),
]
Solver = Annotated[str, Option(help="auto, highs, clarabel, scs or ecos.", metavar="NAME")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Plot = Annotated[
    Path | None, Option(help="Draw the result in a .png, .svg or .pdf file.", metavar="FILE")
]
Save = Annotated[
    Path | None, Option(help="Write a certificate for `decopt verify`.", metavar="PATH")
]
_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def name_option(help: str) -> Any:
    """Make an option that names something in a table, so its accents are composed as those are."""
    return Option(help=help, metavar="NAME", parser=composed)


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


@dataclass(frozen=True, kw_only=True)
class LayoutOptions(Layout):
    """A table's layout, with the help for each of its options."""

    header: Annotated[
        bool | None, Option(help="Whether the first row is labels; needed if it is all numbers.")
    ] = None
    names: Annotated[
        bool | None, Option(help="Whether the first column is labels; needed if it is all numbers.")
    ] = None
    columns: Annotated[
        str | None, Option(help="The columns to read, that of the names first.", metavar="A,B,C")
    ] = None
    separator: Annotated[
        str | None, Option(help="By default, a comma, semicolon, tab or bar.", metavar="CHAR")
    ] = None
    decimal: Annotated[str | None, Option(help="The decimal mark.", metavar="CHAR")] = None
    thousands: Annotated[
        str | None, Option(help="The mark between groups of digits.", metavar="CHAR")
    ] = None
    skip_rows: Annotated[int, Option(help="Lines above the header.", metavar="N")] = 0
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.", metavar="NAME")] = None
    encoding: Annotated[str, Option(help="The text's encoding.", metavar="NAME")] = Layout.encoding


@dataclass(kw_only=True)
class ClassFile:
    """A finite class, given as a table."""

    file: Annotated[
        Path,
        Argument(help="Mean rewards: a header of decisions, and a row for each named model."),
    ]
    noise: Annotated[
        str | None,
        Option(
            help="bernoulli, gaussian, poisson, exponential or binomial. By default, means alone.",
            metavar="KIND",
        ),
    ] = None
    sigma: Annotated[
        float | None, Option(help="The standard deviation, for gaussian noise.", metavar="S")
    ] = None
    trials: Annotated[int | None, Option(help="The binomials' trials.", metavar="N")] = None
    rewards: Annotated[
        Path | None,
        Option(help="A table of mean rewards, if they are not the outcomes.", metavar="FILE"),
    ] = None
    target: Annotated[
        float | None,
        Option(help="Read chances of toxicity; the best dose is nearest to this.", metavar="P"),
    ] = None

    def read(self, layout: Layout) -> FiniteClass:
        """Read the class."""
        given = dict(vars(self))
        if given.pop("target") is None:
            return read_class(given.pop("file"), **given, **vars(layout))
        if self.rewards is not None or (self.noise or "bernoulli").lower() != "bernoulli":
            raise InputError("--target is for a table of chances. Leave out --noise and --rewards.")
        target = as_number(self.target, "--target", high=1.0)
        given["noise"] = "bernoulli"
        table = read_class(given.pop("file"), **given, **vars(layout))
        return FiniteClass(
            table.means,
            noise="bernoulli",
            rewards=-np.abs(table.means - target),
            model_names=table.model_names,
            decision_names=table.decision_names,
        )


@dataclass(kw_only=True)
class Experiment:
    """The loss and the rules."""

    loss: Annotated[str, Option(help="regret, simple or error.", metavar="NAME")] = "regret"
    epsilon: Annotated[
        float | None,
        Option(help="For --loss error, the largest gap that is no error.", metavar="E"),
    ] = None
    cohort: Annotated[
        int | None, Option(help="Rounds in a row that share a decision.", metavar="N")
    ] = None
    no_skipping: Annotated[
        bool, Option("--no-skipping", help="Allow a decision only after the one to its left.")
    ] = False

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of ``minimax_risk`` that were given."""
        allowed = no_skipping if self.no_skipping else None
        given = {"epsilon": self.epsilon, "cohort": self.cohort, "allowed": allowed}
        return {"loss": self.loss.lower()} | {
            key: it for key, it in given.items() if it is not None
        }


@dataclass(kw_only=True)
class Output:
    """Where a result goes. A figure that could not be written is refused before any work."""

    as_json: Json = False
    plot: Plot = None

    def __post_init__(self) -> None:
        if self.plot is not None:
            as_choice(self.plot.suffix.lower(), "The ending of --plot", _FIGURE_SUFFIXES)
            require("matplotlib", "plot")

    def show(self, result: Any, *, text: str | None = None, **more: Any) -> None:
        """Print a result (or ``text``) for a reader, or as one JSON object with ``more`` added."""
        if self.as_json:
            typer.echo(json.dumps({**_data(result), **_data(more)}))
        else:
            typer.echo(text or str(result))

    def draw(self, plot: Callable[..., Any], result: Any) -> None:
        """Write the result's figure, if one was asked for."""
        if self.plot is not None:
            figure = require("matplotlib.figure", "plot").Figure(**FIGURE)
            plot(result, ax=figure.subplots())
            figure.savefig(picture := io.BytesIO(), format=self.plot.suffix[1:].lower())
            write_bytes(self.plot, picture.getvalue())


def _data(value: Any) -> Any:
    """Convert to JSON's types. It has no infinity, so that is written as the text "inf"."""
    if dataclasses.is_dataclass(value):
        fields = (field for field in dataclasses.fields(value) if field.metadata.get("json", True))
        value = {field.name: getattr(value, field.name) for field in fields}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _data(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_data(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
