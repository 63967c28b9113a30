"""The commands ``simulate`` and ``reproduce``."""

from typing import Annotated

from typer import Argument, Option

from decopt import online
from decopt.core.inputs import as_choice
from decopt.families.rates import reproduce
from decopt.io.cli import options
from decopt.io.cli.application import command
from decopt.io.cli.options import Output
from decopt.plots import plot_rates, plot_regret

_AGENTS = {
    "e2d": ("E2D", online.E2D),
    "thompson": ("Thompson sampling", online.ThompsonSampling),
    "ucb": ("UCB", online.UCB),
    "ids": ("information-directed", online.InformationDirectedSampling),
}

Progress = Annotated[bool | None, Option(help="Show a progress bar. By default, on a terminal.")]


@command("simulate")
def simulate_command(
    *,
    source: options.ClassFile,
    rounds: options.Rounds = 1000,
    runs: Annotated[int, Option(help="The number of runs.", metavar="N")] = 100,
    agent: Annotated[
        list[str] | None,
        Option(
            help="e2d, thompson, ucb or ids. By default, the first three.",
            metavar="NAME",
        ),
    ] = None,
    truth: Annotated[
        str | None, Option(help="The true model. By default, drawn for each run.", metavar="NAME")
    ] = None,
    seed: Annotated[int, Option(help="The seed of all runs.", metavar="N")] = 0,
    jobs: Annotated[int, Option(help="Worker processes; -1 is every core.", metavar="N")] = 1,
    progress: Progress = None,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Measure the regret of E2D and the baselines on a table."""
    chosen = [as_choice(name.lower(), "--agent", [*_AGENTS]) for name in agent or [*_AGENTS][:3]]
    models, agents = source.read(layout), dict(_AGENTS[name] for name in chosen)
    result = online.simulate(
        models, agents, rounds, runs, truth=truth, n_jobs=jobs, progress=progress, rng=seed
    )
    output.show(result)
    output.draw(plot_regret, result)


@command("reproduce")
def reproduce_command(
    *,
    settings: Annotated[
        list[str] | None, Argument(help="Some rows' names. By default, all.")
    ] = None,
    regret: Annotated[
        bool, Option("--regret", help="Give the table of lower bounds on regret, each verified.")
    ] = False,
    progress: Progress = True,
    output: Output,
) -> None:
    """Set the tutorial's claimed rates beside computed ones."""
    table = reproduce(settings, regret=regret, progress=progress)
    output.show(table)
    output.draw(plot_rates, table)
