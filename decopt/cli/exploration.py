"""The command that says how to explore an MDP: ``cover``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from decopt.cli import options
from decopt.cli.application import command
from decopt.cli.output import Output
from decopt.errors import InputError
from decopt.files.cells import Layout
from decopt.files.mdps import read_mdp
from decopt.models.mdp.tabular import TabularMDP
from decopt.plots import plot_cover
from decopt.strategies.cover import policy_cover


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
