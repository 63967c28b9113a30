"""Figures, as functions of a result. Each takes ``ax=`` and returns it; they need matplotlib."""

from decopt.plots.coefficients import plot_curve, plot_rates, plot_strategies
from decopt.plots.heat_maps import plot_cover, plot_design
from decopt.plots.regret import plot_bounds, plot_regret

__all__ = [
    "plot_bounds",
    "plot_cover",
    "plot_curve",
    "plot_design",
    "plot_rates",
    "plot_regret",
    "plot_strategies",
]
