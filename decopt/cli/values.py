"""The commands ``dec`` and ``curve``."""

from typing import Annotated

import numpy as np
from typer import Option

from decopt.cli import options
from decopt.cli.application import command
from decopt.cli.output import Output
from decopt.coefficients.curve import dec_curve
from decopt.coefficients.offset import dec
from decopt.files import saved
from decopt.inputs import as_count, as_number
from decopt.plots import plot_curve, plot_strategies


@command("dec")
def dec_command(
    *,
    source: options.ClassFile,
    gamma: options.Gamma,
    reference: options.Reference = None,
    divergence: options.Divergence = None,
    solver: options.Solver = "auto",
    save: options.Save = None,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Compute the DEC of a table of models."""
    models = source.read(layout)
    result = dec(models, gamma, reference=reference, divergence=divergence, solver=solver)
    if save:
        saved.save(result, save)
    output.show(result, models=models.model_names)
    output.draw(plot_strategies, result)


@command("curve")
def curve_command(
    *,
    source: options.ClassFile,
    gamma: Annotated[
        list[float] | None, Option(help="One gamma; repeat it in place of a range.", metavar="G")
    ] = None,
    low: Annotated[float, Option("--from", help="The least gamma.", metavar="G")] = 0.1,
    high: Annotated[float, Option("--to", help="The largest gamma.", metavar="G")] = 1e4,
    points: Annotated[int, Option(help="How many, on a log scale.", metavar="N")] = 11,
    reference: options.Reference = None,
    divergence: options.Divergence = None,
    solver: options.Solver = "auto",
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Compute the DEC over a range of gamma, and say how it falls."""
    gammas = gamma or np.geomspace(
        as_number(low, "--from", strict=True),
        as_number(high, "--to", low=low),
        as_count(points, "--points", high=10_000),
    )
    models = source.read(layout)
    curve = dec_curve(models, gammas, reference=reference, divergence=divergence, solver=solver)
    output.show(curve)
    output.draw(plot_curve, curve)
