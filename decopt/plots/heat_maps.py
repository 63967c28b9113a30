"""Heat maps of where samples go: a design, and a policy cover."""

import numpy as np

from decopt.classes.mdp.cover import PolicyCover
from decopt.pac.designs import DesignResult
from decopt.plots.canvas import Axes, axes, name_ticks

#: Occupancies below this share of the largest get the palest colour.
_FAINTEST = 1e-8


def plot_design(design: DesignResult, *, ax: "Axes | None" = None) -> Axes:
    """Draw the chance of each action in each context.

    Parameters
    ----------
    design
        The result of ``pac.complexity`` or ``pac.round_design``.
    ax
        The axes to draw on. By default, those of a new figure.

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
    """Draw the chance of each state at each step, on a log scale. Grey is out of reach.

    Parameters
    ----------
    cover
        The result of ``policy_cover``.
    ax
        The axes to draw on. By default, those of a new figure.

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
