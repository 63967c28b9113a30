"""The commands ``bounds`` and ``verify``."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Exit, Option

from decopt.bounds.lower import regret_lower_bound
from decopt.bounds.upper import regret_upper_bound
from decopt.claims.kinds import verify
from decopt.cli import options
from decopt.cli.application import FALSE_CLAIM, command
from decopt.cli.output import Output
from decopt.files import saved
from decopt.plots import plot_bounds

_PLOTTED_HORIZONS = 7


@command("bounds")
def bounds_command(
    *,
    source: options.ClassFile,
    rounds: options.Rounds,
    reference: Annotated[
        str | None, Option(help="The lower bound's. By default, searched for.", metavar="NAME")
    ] = None,
    method: Annotated[
        str, Option(help="The lower bound's: change-of-measure or localized.", metavar="NAME")
    ] = "change-of-measure",
    save: options.Save = None,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Bound the regret after T rounds, from below and from above."""
    models = source.read(layout)
    lower = regret_lower_bound(models, rounds, reference=reference, method=method)
    upper = regret_upper_bound(models, rounds)
    if save:
        saved.save(lower, save)
    data = {"lower": lower.value, "upper": upper.value, "lower_bound": lower, "upper_bound": upper}
    output.show(data, text=f"{lower}\n{upper}")
    if output.plot:
        bounds = [lower, upper]
        for fewer in np.unique(np.geomspace(1, rounds, _PLOTTED_HORIZONS).round())[:-1].tolist():
            bounds.append(regret_lower_bound(models, fewer, reference=reference, method=method))
            bounds.append(regret_upper_bound(models, fewer))
        output.draw(plot_bounds, bounds)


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
