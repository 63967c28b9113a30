"""The commands ``bounds`` and ``verify``."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Exit, Option

from decopt.io import saved
from decopt.io.cli import options
from decopt.io.cli.application import FALSE_CLAIM, command
from decopt.io.cli.options import Output
from decopt.plots import plot_bounds
from decopt.risk.e2d import regret_upper_bound
from decopt.risk.lower import LOWER_METHODS, regret_lower_bound
from decopt.risk.minimax import minimax_regret
from decopt.verification import verify

_PLOTTED_HORIZONS = 7


@command("bounds")
def bounds_command(
    *,
    source: options.ClassFile,
    rounds: options.Rounds,
    delta: Annotated[
        float | None, Option(help="Let the upper end rest on simulation, with this risk.")
    ] = None,
    time_limit: Annotated[float, Option(help="About how many seconds to spend.")] = 10.0,
    seed: Annotated[int | None, Option(help="The simulation's.")] = None,
    reference: Annotated[
        str | None, Option(help="Take the lower bound from this reference.", metavar="NAME")
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help=f"Take the lower bound by one of {', '.join(LOWER_METHODS)}.",
            metavar="NAME",
            show_default="the best; change-of-measure with --reference",
        ),
    ] = None,
    save: options.Save = None,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Bracket the minimax regret after T rounds. --save writes the lower bound."""
    models, is_named = source.read(layout), reference is not None or method is not None

    def bounds(rounds: int, seconds: float) -> list[Any]:
        """Return the lower bound that was asked for by name, if any, and then the bracket."""
        named = []
        if is_named:
            named.append(regret_lower_bound(models, rounds, reference=reference, method=method))
        return [*named, minimax_regret(models, rounds, delta=delta, time_limit=seconds, rng=seed)]

    found = bounds(rounds, time_limit)
    bracket = found[-1]
    lower = found[0] if len(found) > 1 else bracket.lower_bound
    if save:
        saved.save(lower, save)
    data = {
        "lower": lower.value,
        "upper": bracket.upper,
        "delta": bracket.delta,
        "lower_bound": lower,
    }
    if output.as_json:
        data |= {"upper_bound": regret_upper_bound(models, rounds), "minimax": bracket}
    output.show(data, text="\n".join(map(str, found)))
    if output.plot:
        for fewer in np.unique(np.geomspace(1, rounds, _PLOTTED_HORIZONS).round())[:-1].tolist():
            found += bounds(fewer, time_limit / 4)
        output.draw(plot_bounds, found)


@command("verify")
def verify_command(
    *,
    path: Annotated[Path, Argument(help="A file that --save wrote.")],
    as_json: options.Json = False,
) -> None:
    """Check a saved claim again. Exits with 1 if it is false."""
    report = verify(saved.load(path))
    Output(as_json=as_json).show(report)
    if not report:
        raise Exit(FALSE_CLAIM)
