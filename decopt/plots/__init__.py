"""Figures, as functions of a result. Each takes ``ax=`` and returns it; they need matplotlib."""

from decopt.plots.audits import plot_audit
from decopt.plots.figures import (
    plot_bounds,
    plot_cover,
    plot_curve,
    plot_design,
    plot_rates,
    plot_regret,
    plot_strategies,
)

__all__ = [
    "plot_audit",
    "plot_bounds",
    "plot_cover",
    "plot_curve",
    "plot_design",
    "plot_rates",
    "plot_regret",
    "plot_strategies",
]
