"""The figure of an audit."""

from typing import Any

import numpy as np

from decopt.core.errors import InputError
from decopt.plots.canvas import AS_TEXT, BLUE, GREY, ORANGE, Axes, axes, label, legend, name_ticks
from decopt.risk.audit.results import Audit

_STAR: dict[str, Any] = {"marker": "*", "color": ORANGE, "ms": 13, "ls": "", "clip_on": False}


def plot_audit(result: Audit, *, ax: "Axes | None" = None) -> Axes:
    """Draw a design's risk over a box of one or two parameters, or else member by member.

    Simulated risks have bars of two standard errors. Except over two parameters, a band shows the
    worst risk of the best design.

    Examples
    --------
    >>> from decopt import FiniteClass, audit
    >>> from decopt.online.designs import equal_split
    >>> plot_audit(audit(equal_split, FiniteClass.bernoulli([[0.7, 0.5]]), 4)).get_ylabel()
    'regret'
    """
    ax = axes(ax, result, Audit, "audit")
    region, risks, words = result.region, result.risks, result.terms.loss.words
    box = None if region is None else region.bounds
    free = [] if box is None else np.flatnonzero(box[:, 0] < box[:, 1]).tolist()
    if len(free) > 2:
        raise InputError(f"The box has {len(free)} parameters. Audit a slice of one or two.")
    points: Any = np.arange(len(risks))[:, None]
    if region and free and result.parameters is not None:
        points = result.parameters[:, free]
        for axis, at in zip((ax.xaxis, ax.yaxis), free, strict=False):
            axis.set_label_text(label(region.parameter_names[at]), **AS_TEXT)
    handles: list[Any]
    if len(free) == 2:
        if result.exact:
            shading: Any = ax.tricontourf(
                points[:, 0], points[:, 1], risks, levels=14, cmap="Blues"
            )
        else:
            shading = ax.scatter(points[:, 0], points[:, 1], c=risks, cmap="Blues", edgecolors=GREY)
        ax.figure.colorbar(shading, ax=ax, label=words)
        handles, names = ax.plot(*points[result.hardest], **_STAR, zorder=3), ["hard model"]
    else:
        errors = None if result.exact else 2 * result.risk_errors
        if free:
            style = "-" if result.exact else "o"
            own: Any = ax.errorbar(points[:, 0], risks, errors, fmt=style, color=BLUE)
        else:
            own = ax.bar(points[:, 0], risks, yerr=errors, color=BLUE)
            name_ticks(ax.xaxis, result.member_names)
        handles = [own, *ax.plot(points[result.hardest], result.estimate, **_STAR, zorder=3)]
        names, best = ["this design", "hard model"], result.best_known()
        if best is not None and np.isfinite(best.upper):
            handles.append(ax.axhspan(best.lower, best.upper, color=GREY, alpha=0.5, linewidth=1.5))
            names.append("best design's worst")
        ax.set(ylabel=words, ylim=(0, None))
    legend(ax, handles, names, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
