import io
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import decopt
from decopt import plots
from decopt.online import UCB, simulate
from decopt.pac import ContextualBandit, complexity

AWKWARD = ["_first", r"$\oops$ and $5"]
NEEDLES = decopt.FiniteClass(0.5 + 0.125 * np.eye(4))


@pytest.fixture
def ax():
    return Figure().subplots()


def rendered(ax):
    """Draw the figure, which fails on a name taken for mathematics, and list its texts."""
    ax.figure.savefig(io.BytesIO())
    texts = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    return [text.get_text() for text in texts + (ax.get_legend().texts if ax.get_legend() else [])]


def test_a_curve_shades_only_where_it_is_zero_or_negative(ax):
    curve = decopt.dec_curve(NEEDLES, [96, 0, 6, 12, 24, 48], reference=[0.5] * 4)
    assert plots.plot_curve(curve, ax=ax) is ax
    spans = {patch.get_label(): (patch.get_x(), patch.get_width()) for patch in ax.patches}
    assert spans == {"zero": (24, 0), "negative": (48, 48)}
    gammas, values = ax.lines[0].get_data()
    assert values == pytest.approx(3 / 32 - gammas / 256)
    assert "negative" in rendered(ax)


def test_strategies_show_both_distributions_by_name(ax):
    models = decopt.FiniteClass([[1, 0], [0, 3]], model_names=AWKWARD, decision_names=AWKWARD)
    plots.plot_strategies(decopt.dec(models, 0), ax=ax)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([0.25, 0.75, 0.75, 0.25])
    assert rendered(ax)[:4] == AWKWARD * 2


def test_long_lists_keep_their_whole_weight(ax):
    plots.plot_strategies(decopt.dec(decopt.LinearClass.bandit(40), 9, reference=[0] * 40), ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(2)
    assert "28 more" in rendered(ax)


def test_regret_has_a_line_and_a_band_for_each_agent(ax):
    models = decopt.FiniteClass.bernoulli(NEEDLES.means)
    simulation = simulate(models, dict.fromkeys(AWKWARD, UCB), 20, 3, rng=0)
    plots.plot_regret(simulation, ax=ax)
    assert (ax.lines[1].get_ydata() == simulation.regret[1]).all()
    assert (len(ax.collections), rendered(ax)[-2:]) == (2, AWKWARD)


def test_bounds_are_sorted_into_one_line_each(ax):
    models = decopt.FiniteClass.bernoulli(NEEDLES.means)
    lower = [
        decopt.regret_lower_bound(models, rounds, method="change-of-measure")
        for rounds in (100, 10)
    ]
    plots.plot_bounds([lower[0], decopt.regret_upper_bound(models, 10), lower[1]], ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[10, lower[1].value], [100, lower[0].value]]
    assert len(ax.lines) == 2


def test_a_design_is_a_heat_map_of_p(ax):
    problem = ContextualBandit(None, np.eye(2), [[0, 1], [1, 1]], action_names=AWKWARD)
    design = complexity(problem, 0)
    plots.plot_design(design, ax=ax)
    assert (ax.images[0].get_array() == design.p).all()
    assert rendered(ax)[:2] == AWKWARD


def test_a_cover_masks_what_is_out_of_reach(ax):
    plots.plot_cover(decopt.policy_cover(decopt.families.river_swim(4, 5), 10), ax=ax)
    visits = ax.images[0].get_array()
    assert (visits.mask == np.greater.outer(range(4), range(5))).all()
    assert visits.sum(axis=0).tolist() == pytest.approx([1] * 5)


def test_the_wrong_result_or_no_matplotlib_is_explained(monkeypatch):
    with pytest.raises(decopt.InputError, match="dec_curve"):
        plots.plot_curve(decopt.dec(NEEDLES, 1))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(decopt.InputError, match="pip install matplotlib"):
        plots.plot_strategies(decopt.dec(NEEDLES, 1))
