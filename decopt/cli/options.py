"""The options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from decopt.files.cells import Layout
from decopt.files.tables import read_class
from decopt.models.finite.model_class import FiniteClass

Gamma = Annotated[float, Option(help="The price of information.", metavar="G")]
Rounds = Annotated[int, Option(help="The number of rounds.", metavar="T")]
Reference = Annotated[
    str | None, Option(help="A model's name. By default, the worst.", metavar="NAME")
]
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


@dataclass(kw_only=True)
class LayoutOptions:
    """How a table is laid out in its file."""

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

    def read(self, layout: LayoutOptions) -> FiniteClass:
        """Read the class."""
        return read_class(
            self.file,
            noise=self.noise,
            sigma=self.sigma,
            trials=self.trials,
            rewards=self.rewards,
            **vars(layout),
        )
