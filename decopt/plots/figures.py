"""One function for each kind of result. Each draws on ``ax``, or else on a new figure."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from decopt.classes.mdp.cover import PolicyCover
from decopt.coefficients.curve import DecCurve
from decopt.core.arrays import Floats
from decopt.core.display import confidence
from decopt.core.errors import InputError
from decopt.core.experiment import REGRET
from decopt.core.inputs import as_number
from decopt.core.names import Names
from decopt.core.results import DecResult
from decopt.families.rates import RateTable
from decopt.online.simulation.runs import Simulation
from decopt.pac.designs.results import DesignResult
from decopt.plots.canvas import AS_TEXT, BLUE, GREY, ORANGE, Axes, axes, label, legend, name_ticks
from decopt.risk.bounds import RegretUpperBound, RiskLowerBound
from decopt.risk.curve import RiskCurve
from decopt.risk.results import RiskBracket

_MOST_BARS = 12
#: Occupancies below this share of the largest get the palest colour.
_FAINTEST = 1e-8
_MOST_POINTS = 1000


def plot_curve(curve: DecCurve, *, rate: float | None = -1.0, ax: "Axes | None" = None) -> Axes:
    """Draw a ``dec_curve`` with its bracket, and shade where it is zero or negative.

    ``rate`` is the exponent of a dashed line through the last positive value, or ``None`` for no
    line.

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
    """Draw a result of ``dec``: the decisions to play, beside the models that make it hard.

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
    """Draw each claimed exponent beside the one that ``families.reproduce`` computed.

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


def plot_design(design: DesignResult, *, ax: "Axes | None" = None) -> Axes:
    """Draw each action's chance in each context, from ``complexity`` or ``round_design``.

    Examples
    --------
    >>> from decopt.pac import ContextualBandit, complexity
    >>> problem = ContextualBandit([1.0], [[0.6, 0.5]], [[0], [1]])
    >>> plot_design(complexity(problem, 0.0)).get_ylabel()
    'context'
    """
    ax = axes(ax, design, DesignResult, "complexity or round_design")
    image = ax.imshow(design.p, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if max(design.p.shape) <= 12:
        for (context, action), chance in np.ndenumerate(design.p):
            colour = "white" if chance > 0.6 else "black"
            ax.text(action, context, f"{chance:.2f}", ha="center", va="center", color=colour)
    name_ticks(ax.xaxis, design.action_names)
    name_ticks(ax.yaxis, design.context_names)
    ax.set(xlabel="action", ylabel="context")
    ax.figure.colorbar(image, ax=ax, label="chance of the action")
    return ax


def plot_cover(cover: PolicyCover, *, ax: "Axes | None" = None) -> Axes:
    """Draw a ``policy_cover``: the chance of each state at each step, on a log scale.

    Examples
    --------
    >>> from decopt import families, policy_cover
    >>> plot_cover(policy_cover(families.river_swim(3, 4), 100)).get_ylabel()
    'state'
    """
    ax = axes(ax, cover, PolicyCover, "policy_cover")
    visits = np.ma.masked_where(~cover.mdp.reachable, cover.occupancy.sum(axis=2)).T
    least = min(max(visits.min(), _FAINTEST), 0.1)
    ax.set_facecolor("0.85")
    image = ax.imshow(
        np.ma.maximum(visits, least), norm="log", vmin=least, vmax=1, aspect="auto", origin="lower"
    )
    name_ticks(ax.xaxis, [str(step) for step in range(cover.mdp.horizon)])
    name_ticks(ax.yaxis, cover.mdp.state_names)
    ax.set(xlabel="step", ylabel="state")
    ax.figure.colorbar(image, ax=ax, label="chance of a visit (grey: out of reach)")
    return ax


def plot_regret(simulation: Simulation, *, ax: "Axes | None" = None) -> Axes:
    """Draw each agent's mean regret in ``online.simulate``, in a band of two standard errors.

    Examples
    --------
    >>> from decopt import FiniteClass, online
    >>> coins = FiniteClass.bernoulli([[0.6, 0.5], [0.5, 0.6]])
    >>> runs = online.simulate(coins, {"UCB": online.UCB}, rounds=20, runs=2, rng=0)
    >>> plot_regret(runs).get_xlabel()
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
    bounds: RiskCurve | Sequence[RiskBracket | RiskLowerBound | RegretUpperBound],
    *,
    ax: "Axes | None" = None,
) -> Axes:
    """Draw bounds on a risk against T. The minimax risk lies in the shaded band.

    ``bounds`` is a ``risk_curve``, whose fitted exponent is drawn too, or one list of results of
    ``minimax_risk``, ``regret_lower_bound`` or ``regret_upper_bound``.

    Examples
    --------
    >>> from decopt import FiniteClass, minimax_regret
    >>> coins = FiniteClass.bernoulli([[0.7, 0.5], [0.5, 0.7]])
    >>> brackets = [minimax_regret(coins, rounds) for rounds in (1, 10)]
    >>> len(plot_bounds(brackets).lines)
    2
    """
    curve = bounds if isinstance(bounds, RiskCurve) else None
    bounds = bounds.results if isinstance(bounds, RiskCurve) else bounds
    if not isinstance(bounds, Sequence) or not bounds:
        raise InputError("bounds is not a list of results; give one bound for each T.")
    kinds = RiskBracket, RiskLowerBound, RegretUpperBound
    for bound in bounds:
        ax = axes(ax, bound, kinds, "minimax_risk, regret_lower_bound or regret_upper_bound")
    assert ax is not None
    brackets = [bound for bound in bounds if isinstance(bound, RiskBracket)]
    others = [bound for bound in bounds if not isinstance(bound, RiskBracket)]
    if brackets:
        axis = [b.rounds for b in brackets] if curve is None or curve.sizes is None else curve.sizes
        ends = zip(axis, brackets, strict=True)
        rounds, lower, upper = np.transpose(sorted((at, b.lower, b.upper) for at, b in ends))
        if curve is not None and curve.exponent is not None:
            used = (lower > 0) & (upper < np.inf)
            level = np.exp(
                np.log(np.sqrt(lower * upper)[used] / rounds[used] ** curve.exponent).mean()
            )
            slope = f"exponent {curve.exponent:.2f}"
            ax.plot(rounds, level * rounds**curve.exponent, "--", color=GREY, label=slope)
        delta = max(bracket.delta or 0.0 for bracket in brackets)
        sure = f", each with confidence {confidence(delta)}" if delta else ""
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
    loss = brackets[0].terms.loss if brackets else REGRET
    ax.set(xlabel="rounds, T" if curve is None or curve.sizes is None else "size")
    ax.set(ylabel=f"worst {'expected ' * (loss.kind != 'error')}{loss.words}")
    ax.legend(frameon=False)
    return ax
