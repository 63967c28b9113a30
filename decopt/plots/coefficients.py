"""Figures of the DEC: against gamma, its two strategies, and the rates."""

import numpy as np

from decopt.coefficients.curve import DecCurve
from decopt.core.arrays import Floats
from decopt.core.errors import InputError
from decopt.core.inputs import as_number
from decopt.core.names import Names
from decopt.core.results import DecResult
from decopt.families.rate_table import RateTable
from decopt.plots.canvas import AS_TEXT, BLUE, GREY, ORANGE, Axes, axes, label, legend

_MOST_BARS = 12


def plot_curve(curve: DecCurve, *, rate: float | None = -1.0, ax: "Axes | None" = None) -> Axes:
    """Draw the DEC against gamma with its bracket, and shade where it is zero or negative.

    Parameters
    ----------
    curve
        The result of ``dec_curve``.
    rate
        The exponent of a dashed line through the last positive value. ``None`` is no line.
    ax
        The axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> from decopt import FiniteClass, dec_curve
    >>> plot_curve(dec_curve(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), [1, 2, 4])).get_xscale()
    'log'
    """
    ax = axes(ax, curve, DecCurve, "dec_curve")
    order = np.argsort(curve.gammas)
    order = order[np.isfinite(curve.estimate[order])]
    if not len(order):
        raise InputError("The DEC is infinite at every gamma, so there is nothing to draw.")
    gammas, lower, upper, signs = (
        a[order] for a in (curve.gammas, curve.lower, curve.upper, curve.signs)
    )
    values = np.where((signs == 0) & curve.converged, 0.0, curve.estimate[order])
    if gammas[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=gammas[gammas > 0].min(initial=1.0))
    if (signs > 0).all():
        ax.set_yscale("log")
    elif signs.any():
        ax.set_yscale(
            "symlog", linthresh=10 ** np.floor(np.log10(np.abs(values[signs != 0]).min()))
        )
    ax.fill_between(gammas, lower, upper, color=BLUE, alpha=0.25, linewidth=0)
    label = "DEC, in its bracket" if (curve.estimate == curve.value).all() else "DEC, by search"
    ax.plot(gammas, values, "o-", color=BLUE, markersize=4, label=label)
    for sign, name, colour in ((0, "zero", GREY), (-1, "negative", ORANGE)):
        if (signs == sign).any():
            ax.axvspan(
                *gammas[signs == sign][[0, -1]], color=colour, alpha=0.2, linewidth=2, label=name
            )
    if (signs <= 0).any():
        ax.axhline(0, color=GREY, linewidth=0.6)
    positive = (signs > 0) & (gammas > 0)
    if rate is not None and positive.sum() > 1:
        rate = as_number(rate, "rate", low=-10, high=10)
        line = values[positive][-1] * (gammas[positive] / gammas[positive][-1]) ** rate
        limits = ax.get_ylim()
        ax.plot(gammas[positive], line, "--", color=GREY, label=rf"$\gamma^{{{rate:.2g}}}$")
        ax.set_ylim(limits)
    ax.set(xlabel=r"$\gamma$", ylabel=f"DEC ({curve.divergence})")
    ax.legend(frameon=False)
    return ax


def plot_strategies(result: DecResult, *, ax: "Axes | None" = None) -> Axes:
    """Draw the decisions to play beside the models that make the problem hard.

    Parameters
    ----------
    result
        The result of ``dec``.
    ax
        The axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> from decopt import FiniteClass, dec
    >>> plot_strategies(dec(FiniteClass([[0.6, 0.5], [0.5, 0.6]]), 5)).get_title()
    'DEC 0.025 at gamma 5'
    """
    ax = axes(ax, result, DecResult, "dec")
    groups = [_bars(result.decisions, result.p), _bars(*result.hard_models())]
    start, handles = 0, []
    places: list[int] = []
    for (_, weights), colour in zip(groups, (BLUE, ORANGE), strict=True):
        places += range(start, start + len(weights))
        handles.append(ax.bar(places[-len(weights) :], weights, color=colour))
        ax.bar_label(handles[-1], fmt="%.2g", fontsize="x-small")
        start = places[-1] + 2
    names = [label(name) for group, _ in groups for name in group]
    ax.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor", **AS_TEXT)
    ax.set(ylabel="probability", title=f"DEC {result.value:.4g} at gamma {result.gamma:g}")
    ax.margins(y=0.22)
    legend(
        ax, handles, ["p, over decisions", "worst prior, over models"], ncols=2, loc="upper center"
    )
    return ax


def plot_rates(table: RateTable, *, ax: "Axes | None" = None) -> Axes:
    """Draw each claimed exponent beside the computed one.

    Parameters
    ----------
    table
        The result of ``families.reproduce``.
    ax
        The axes to draw on. By default, those of a new figure.

    Examples
    --------
    >>> from decopt.families import reproduce
    >>> plot_rates(reproduce(["bandit"], progress=False)).get_xlabel()
    'exponent'
    """
    ax = axes(ax, table, RateTable, "reproduce")
    for at, rate in enumerate(table.rates):
        rows = np.full(len(rate.claimed), at)
        ax.hlines(rows, [*rate.claimed.values()], [*rate.computed.values()], GREY, ":")
        claimed = ax.scatter([*rate.claimed.values()], rows, 110, "none", edgecolors=GREY)
        computed = ax.scatter([*rate.computed.values()], rows, 22, BLUE)
        for exponent in dict.fromkeys(round(power, 1) for power in rate.computed.values()):
            factors = [name for name, power in rate.computed.items() if round(power, 1) == exponent]
            place = (max(rate.computed[name] for name in factors), at)
            ax.annotate(
                ", ".join(factors), place, (9, -3), textcoords="offset points", size="small"
            )
    ax.set_yticks(range(len(table.rates)), [rate.setting for rate in table.rates])
    ax.set(xlabel="exponent", xlim=(-1.2, 1.6), ylim=(len(table.rates) - 0.4, -1.5))
    legend(ax, [claimed, computed], ["claimed", "computed"], ncols=2, loc="upper center")
    return ax


def _bars(names: Names, weights: Floats) -> tuple[list[str], Floats]:
    """Keep every item of a short list; of a long one, the heaviest and one bar for the rest."""
    if len(weights) <= _MOST_BARS:
        return list(names), weights
    support = np.flatnonzero(weights)
    order = support[np.argsort(-weights[support], kind="stable")]
    kept, rest = np.sort(order[:_MOST_BARS]), order[_MOST_BARS:]
    shown = [names[at] for at in kept.tolist()]
    if not len(rest):
        return shown, weights[kept]
    return [*shown, f"{len(rest):,} more"], np.append(weights[kept], weights[rest].sum())
