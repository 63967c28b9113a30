"""The commands on a class of models: its coefficients, its regret, and saved claims."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Exit, Option

from decopt import online
from decopt.classes.mdp.cover import policy_cover
from decopt.classes.mdp.tabular import TabularMDP
from decopt.coefficients.curve import dec_curve
from decopt.coefficients.offset import dec
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_count, as_number
from decopt.families.published import catalogue
from decopt.families.rates import reproduce
from decopt.io.cli.application import (
    FALSE_CLAIM,
    ClassFile,
    Divergence,
    Experiment,
    Gamma,
    Json,
    LayoutOptions,
    Output,
    Rounds,
    Save,
    Solver,
    command,
    name_option,
)
from decopt.io.tables.mdps import read_mdp
from decopt.numerics import jit
from decopt.plots import (
    plot_bounds,
    plot_cover,
    plot_curve,
    plot_rates,
    plot_regret,
    plot_strategies,
)
from decopt.risk.e2d import regret_upper_bound
from decopt.risk.lower import LOWER_METHODS, regret_lower_bound
from decopt.risk.minimax import minimax_risk
from decopt.store.claims import RESULTS, verify

_PLOTTED_HORIZONS = 7
AGENTS = {
    "e2d": ("E2D", online.E2D),
    "thompson": ("Thompson sampling", online.ThompsonSampling),
    "ucb": ("UCB", online.UCB),
    "ids": ("information-directed", online.InformationDirectedSampling),
}
Reference = Annotated[str | None, name_option("A model's name. By default, the worst.")]
Progress = Annotated[bool | None, Option(help="Show a progress bar. By default, on a terminal.")]


@command("dec")
def dec_command(
    *,
    source: ClassFile,
    gamma: Gamma,
    reference: Reference = None,
    divergence: Divergence = None,
    solver: Solver = "auto",
    save: Save = None,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Compute the DEC of a table of models."""
    models = source.read(layout)
    result = dec(models, gamma, reference=reference, divergence=divergence, solver=solver)
    if save:
        RESULTS.save(result, save)
    output.show(result, models=models.model_names)
    output.draw(plot_strategies, result)


@command("curve")
def curve_command(
    *,
    source: ClassFile,
    gamma: Annotated[
        list[float] | None, Option(help="One gamma; repeat it in place of a range.", metavar="G")
    ] = None,
    low: Annotated[float, Option("--from", help="The least gamma.", metavar="G")] = 0.1,
    high: Annotated[float, Option("--to", help="The largest gamma.", metavar="G")] = 1e4,
    points: Annotated[int, Option(help="How many, on a log scale.", metavar="N")] = 11,
    reference: Reference = None,
    divergence: Divergence = None,
    solver: Solver = "auto",
    output: Output,
    layout: LayoutOptions,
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
    gamma: Gamma,
    horizon: Annotated[
        int | None, Option(help="The number of steps, for a stationary MDP.", metavar="H")
    ] = None,
    start: Annotated[str | None, name_option("The first state, for a table.")] = None,
    terminal: Annotated[
        list[str] | None, name_option("A table's state that ends the episode. Repeat for more.")
    ] = None,
    rule: Annotated[str, Option(help="paper or tutorial.", metavar="NAME")] = "paper",
    span: Annotated[
        float, Option(help="How far apart episodes' total rewards can lie.", metavar="L")
    ] = 1.0,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Compute a tabular MDP's PC-IGW policy cover."""
    if mdp.lower().endswith((".npz", ".csv", ".xlsx")) or Path(mdp).is_file():
        model = read_mdp(Path(mdp), horizon, start, layout, terminal or ())
    elif horizon is None:
        raise InputError(f'"{mdp}" is no file. If it is a Gymnasium name, give --horizon too.')
    elif start is not None or terminal:
        raise InputError(f'--start and --terminal are for tables, not "{mdp}". Leave them out.')
    else:
        model = TabularMDP.from_gymnasium(mdp, horizon)
    cover = policy_cover(model, gamma, rule=rule, span=span)
    output.show(cover, policies=cover.policies, optimal_value=model.optimal_value)
    output.draw(plot_cover, cover)


@command("bounds")
def bounds_command(
    *,
    source: ClassFile,
    rounds: Rounds,
    experiment: Experiment,
    delta: Annotated[
        float | None,
        Option(help="Let the upper end rest on simulation, with this chance of error."),
    ] = None,
    time_limit: Annotated[float, Option(help="About how many seconds to spend.")] = 10.0,
    seed: Annotated[int | None, Option(help="The simulation's.")] = None,
    reference: Annotated[
        str | None, name_option("Take the lower bound from this reference.")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help=f"Take the lower bound by one of {', '.join(LOWER_METHODS)}.",
            metavar="NAME",
            show_default="the best; change-of-measure with --reference",
        ),
    ] = None,
    save: Save = None,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Bracket the least worst risk of any design in T rounds."""
    models, is_named = source.read(layout), reference is not None or method is not None
    options: dict[str, Any] = experiment.options | {"delta": delta, "rng": seed}
    is_plain = experiment == Experiment()
    if is_named and not is_plain:
        raise InputError("--method and --reference are for regret with no rules. Leave them out.")

    def bounds(rounds: int, seconds: float) -> list[Any]:
        """Return the lower bound that was asked for by name, if any, and then the bracket."""
        named = []
        if is_named:
            named.append(regret_lower_bound(models, rounds, reference=reference, method=method))
        return [*named, minimax_risk(models, rounds, time_limit=seconds, **options)]

    found = bounds(rounds, time_limit)
    bracket = found[-1]
    lower = found[0] if len(found) > 1 else bracket.lower_bound
    if save:
        RESULTS.save(lower if is_plain else bracket, save)
    data = {
        "lower": lower.value,
        "upper": bracket.upper,
        "delta": bracket.delta,
        "lower_bound": lower,
    }
    if output.as_json:
        data |= {
            "upper_bound": regret_upper_bound(models, rounds) if is_plain else None,
            "minimax": bracket,
        }
    output.show(data, text="\n".join(map(str, found)))
    if output.plot:
        for fewer in np.unique(np.geomspace(1, rounds, _PLOTTED_HORIZONS).round())[:-1].tolist():
            found += bounds(fewer, time_limit / 4)
        output.draw(plot_bounds, found)


@command("verify")
def verify_command(
    *,
    path: Annotated[Path, Argument(help="A file that --save wrote.")],
    as_json: Json = False,
) -> None:
    """Check a saved claim again. Exits with 1 if it is false."""
    report = verify(RESULTS.load(path))
    Output(as_json=as_json).show(report)
    if not report:
        raise Exit(FALSE_CLAIM)


@command("simulate")
def simulate_command(
    *,
    source: ClassFile,
    rounds: Rounds = 1000,
    runs: Annotated[int, Option(help="The number of runs.", metavar="N")] = 100,
    agent: Annotated[
        list[str] | None,
        Option(help="e2d, thompson, ucb or ids. By default, the first three.", metavar="NAME"),
    ] = None,
    truth: Annotated[
        str | None, name_option("The true model. By default, drawn for each run.")
    ] = None,
    seed: Annotated[int, Option(help="The seed of all runs.", metavar="N")] = 0,
    jobs: Annotated[int, Option(help="Worker processes; -1 is every core.", metavar="N")] = 1,
    progress: Progress = None,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Measure the regret of E2D and the baselines on a table."""
    chosen = [as_choice(name.lower(), "--agent", [*AGENTS]) for name in agent or [*AGENTS][:3]]
    models, agents = source.read(layout), dict(AGENTS[name] for name in chosen)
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
    published: Annotated[
        bool, Option("--published", help="Give published values of small experiments instead.")
    ] = False,
    progress: Progress = True,
    output: Output,
) -> None:
    """Set the tutorial's claimed rates, or published values, beside computed ones."""
    if published:
        if regret or output.plot is not None:
            raise InputError("--published takes neither --regret nor --plot. Leave that out.")
        output.show(catalogue(settings, progress=progress))
        return
    table = reproduce(settings, regret=regret, progress=progress)
    output.show(table)
    output.draw(plot_rates, table)


@command("compile")
def compile_command() -> None:
    """Compile every kernel into the cache now, as when building an image."""
    jit.compile()
