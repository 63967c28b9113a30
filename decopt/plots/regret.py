"""Figures of regret: as simulated, and as bounded."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from decopt.core.display import confidence
from decopt.core.errors import InputError
from decopt.online.simulation.runs import Simulation
from decopt.plots.canvas import BLUE, GREY, ORANGE, Axes, axes, legend
from decopt.risk.bounds import RegretLowerBound, RegretUpperBound
from decopt.risk.results import MinimaxRegret

_MOST_POINTS = 1000


def plot_regret(simulation: Simulation, *, ax: "Axes | None" = None) -> Axes:
    """Draw each agent's mean regret, in a band of two standard errors.

    Parameters
    ----------
    simulation
        What ``online.simulate`` returned.
    ax
        The axes to draw on; by default, those of a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from decopt import FiniteClass, online
    >>> coins = FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]])
    >>> runs = online.simulate(coins, {"UCB": online.UCB}, rounds=20, runs=2, rng=0)
    >>> plot_regret(runs, ax=Figure().subplots()).get_xlabel()
    'round'
    """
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
    bounds: Sequence[MinimaxRegret | RegretLowerBound | RegretUpperBound],
    *,
    ax: "Axes | None" = None,
) -> Axes:
    """Draw bounds on regret against T. The minimax regret lies in the shaded band.

    Parameters
    ----------
    bounds
        Results of ``minimax_regret``, ``regret_lower_bound`` or ``regret_upper_bound``, as one list
        in any order.
    ax
        The axes to draw on; by default, those of a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from decopt import FiniteClass, minimax_regret
    >>> coins = FiniteClass.bernoulli([[0.7, 0.5], [0.5, 0.7]])
    >>> brackets = [minimax_regret(coins, rounds) for rounds in (1, 10)]
    >>> len(plot_bounds(brackets, ax=Figure().subplots()).lines)
    2
    """
    if not isinstance(bounds, Sequence) or not bounds:
        raise InputError("bounds is not a list of results; give one bound for each T.")
    kinds = MinimaxRegret, RegretLowerBound, RegretUpperBound
    for bound in bounds:
        ax = axes(ax, bound, kinds, "minimax_regret, regret_lower_bound or regret_upper_bound")
    assert ax is not None
    brackets = [bound for bound in bounds if isinstance(bound, MinimaxRegret)]
    others = [bound for bound in bounds if not isinstance(bound, MinimaxRegret)]
    if brackets:
        rounds, lower, upper = np.transpose(sorted((b.rounds, b.lower, b.upper) for b in brackets))
        risk = max(bracket.delta or 0.0 for bracket in brackets)
        sure = f", each with confidence {confidence(risk)}" if risk else ""
        ax.plot(
            rounds, upper, "v-", color=ORANGE, label=f"upper bound, for the best agent found{sure}"
        )
        ax.plot(rounds, lower, "^-", color=BLUE, label="lower bound, for any algorithm")
        ax.fill_between(rounds, lower, upper, color=GREY, alpha=0.15, linewidth=0)
    dashes = cycle(["--", ":", "-."] if brackets else ["-", "--", ":", "-."])
    for method, dash in zip(dict.fromkeys(bound.method for bound in others), dashes, strict=False):
        points = sorted((bound.rounds, bound.value) for bound in others if bound.method == method)
        is_upper = method == RegretUpperBound.method
        name = "upper bound, for E2D" if is_upper else f"lower bound, for any algorithm ({method})"
        marker, color = ("v", ORANGE) if is_upper else ("^", BLUE)
        ax.plot(*np.transpose(points), marker=marker, linestyle=dash, color=color, label=name)
    least = [bracket.lower for bracket in brackets] + [bound.value for bound in others]
    ax.set(xscale="log", yscale="log" if min(least) > 0 else "linear")
    ax.set(xlabel="rounds, T", ylabel="worst expected regret")
    ax.legend(frameon=False)
    return ax
