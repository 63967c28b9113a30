"""The commands that say how to explore: ``cover`` and ``design``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from decopt.cli import options
from decopt.cli.application import command
from decopt.cli.output import Output
from decopt.errors import InputError
from decopt.files.cells import Layout
from decopt.files.designs import read_bandit
from decopt.files.mdps import read_mdp
from decopt.models.mdp.tabular import TabularMDP
from decopt.pac import complexity
from decopt.plots import plot_cover, plot_design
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
    rule: Annotated[str, Option(help="paper or tutorial.", metavar="NAME")] = "paper",
    span: Annotated[
        float, Option(help="How far apart episodes' total rewards can lie.", metavar="L")
    ] = 1.0,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Compute a tabular MDP's PC-IGW policy cover."""
    if mdp.lower().endswith((".npz", ".csv", ".xlsx")) or Path(mdp).is_file():
        model = read_mdp(Path(mdp), horizon, start, Layout(**vars(layout)))
    elif horizon is None:
        raise InputError(f'"{mdp}" is no file. If it is a Gymnasium name, give --horizon too.')
    elif start is not None:
        raise InputError(f'--start is "{start}", but "{mdp}" has its own start. Leave it out.')
    else:
        model = TabularMDP.from_gymnasium(mdp, horizon)
    cover = policy_cover(model, gamma, rule=rule, span=span)
    output.show(cover, policies=cover.policies, optimal_value=model.optimal_value)
    output.draw(plot_cover, cover)


@command("design")
def design_command(
    *,
    rewards: Annotated[
        Path,
        Argument(
            help="Mean rewards: a header of actions, and a row for each named context. A column "
            '"probability" gives the contexts\' chances; without it they are equal.'
        ),
    ],
    policies: Annotated[
        Path, Argument(help="A header of contexts, and a row of actions for each named policy.")
    ],
    epsilon: Annotated[
        float, Option(help="The shortfall from the best that does not matter.", metavar="E")
    ] = 0.0,
    delta: Annotated[float, Option(help="The chance of error.", metavar="D")] = 0.05,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Design the experiment that finds the best policy."""
    result = complexity(
        read_bandit(rewards, policies, Layout(**vars(layout))), epsilon, delta=delta
    )
    output.show(result)
    output.draw(plot_design, result)
