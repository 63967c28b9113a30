"""Figures of regret: as simulated, and as bounded."""

from collections.abc import Sequence

import numpy as np

from decopt.bounds.results import RegretLowerBound, RegretUpperBound
from decopt.errors import InputError
from decopt.online.simulation.runs import Simulation
from decopt.plots.canvas import BLUE, ORANGE, Axes, axes, legend

_MOST_POINTS = 1000


def plot_regret(simulation: Simulation, *, ax: "Axes | None" = None) -> Axes:
    """Draw each agent's mean regret, in a band of two standard errors."""
    ax = axes(ax, simulation, Simulation, "simulate")
    shown = np.unique(np.linspace(0, simulation.rounds - 1, _MOST_POINTS).astype(int))
    lines = []
    for mean, error in zip(
        simulation.regret[:, shown], simulation.standard_error[:, shown], strict=True
    ):
        lines += ax.plot(shown + 1, mean)
        band = mean - 2 * error, mean + 2 * error
        ax.fill_between(shown + 1, *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="round", ylabel="mean regret, with two standard errors")
    legend(ax, lines, simulation.agents)
    return ax


def plot_bounds(
    bounds: Sequence[RegretLowerBound | RegretUpperBound], *, ax: "Axes | None" = None
) -> Axes:
    """Draw lower and upper bounds on regret, given as one list in any order, against T."""
    if not isinstance(bounds, Sequence) or not bounds:
        raise InputError("bounds is not a list of results; give one bound for each T.")
    for bound in bounds:
        ax = axes(
            ax,
            bound,
            (RegretLowerBound, RegretUpperBound),
            "regret_lower_bound or regret_upper_bound",
        )
    assert ax is not None
    for method in dict.fromkeys(bound.method for bound in bounds):
        points = sorted((bound.rounds, bound.value) for bound in bounds if bound.method == method)
        is_upper = method == RegretUpperBound.method
        name = "upper bound, for E2D" if is_upper else f"lower bound, for any algorithm ({method})"
        style = {"color": ORANGE if is_upper else BLUE, "label": name}
        ax.plot(*np.transpose(points), "v-" if is_upper else "^-", **style)  # type: ignore[arg-type]
    positive = all(bound.value > 0 for bound in bounds)
    ax.set(xscale="log", yscale="log" if positive else "linear")
    ax.set(xlabel="rounds, T", ylabel="worst expected regret")
    ax.legend(frameon=False)
    return ax
