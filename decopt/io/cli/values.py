"""The commands that compute one quantity: ``dec``, ``curve`` and ``cover``."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from decopt.classes.mdp.cover import policy_cover
from decopt.classes.mdp.tabular import TabularMDP
from decopt.coefficients.curve import dec_curve
from decopt.coefficients.offset import dec
from decopt.core.errors import InputError
from decopt.core.inputs import as_count, as_number
from decopt.io import saved
from decopt.io.cli import options
from decopt.io.cli.application import command
from decopt.io.cli.options import Output
from decopt.io.tables.cells import Layout
from decopt.io.tables.mdps import read_mdp
from decopt.plots import plot_cover, plot_curve, plot_strategies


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


@command("cover")
def cover_command(
    *,
    mdp: Annotated[
        str,
        Argument(
            help="A table of state, action, next state, probability and reward; an .npz file of "
            "transitions, rewards and initial; or a Gymnasium name."
        ),
    ],
    gamma: options.Gamma,
    horizon: Annotated[
        int | None, Option(help="The number of steps, for a stationary MDP.", metavar="H")
    ] = None,
    start: Annotated[
        str | None, Option(help="The first state, for a table.", metavar="NAME")
    ] = None,
    terminal: Annotated[
        list[str] | None,
        Option(help="A table's state that ends the episode. Repeat for more.", metavar="NAME"),
    ] = None,
    rule: Annotated[str, Option(help="paper or tutorial.", metavar="NAME")] = "paper",
    span: Annotated[
        float, Option(help="How far apart episodes' total rewards can lie.", metavar="L")
    ] = 1.0,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Compute a tabular MDP's PC-IGW policy cover."""
    if mdp.lower().endswith((".npz", ".csv", ".xlsx")) or Path(mdp).is_file():
        model = read_mdp(Path(mdp), horizon, start, Layout(**vars(layout)), terminal or ())
    elif horizon is None:
        raise InputError(f'"{mdp}" is no file. If it is a Gymnasium name, give --horizon too.')
    elif start is not None or terminal:
        raise InputError(f'--start and --terminal are for tables, not "{mdp}". Leave them out.')
    else:
        model = TabularMDP.from_gymnasium(mdp, horizon)
    cover = policy_cover(model, gamma, rule=rule, span=span)
    output.show(cover, policies=cover.policies, optimal_value=model.optimal_value)
    output.draw(plot_cover, cover)
