"""What the figures share: their axes, their colours, and names drawn as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from decopt.core.display import plain
from decopt.core.errors import InputError, require
from decopt.core.names import Names

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"

BLUE, ORANGE, GREY = "#0b6fb0", "#d1600f", "#707070"
FIGURE: dict[str, Any] = {"figsize": (7, 4.2), "dpi": 130, "layout": "constrained"}
#: Without this, matplotlib would typeset a name with two dollar signs as mathematics.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_TICKS, _LONGEST_NAME = 24, 28


def axes(ax: "Axes | None", result: Any, kinds: type | tuple[type, ...], source: str) -> Axes:
    """Check that the result is of the right kind, and return ``ax`` or the axes of a new figure."""
    if not isinstance(result, kinds):
        raise InputError(
            f"This figure draws the result of {source}, not a {type(result).__name__}."
        )
    chosen: Axes = ax or require("matplotlib.pyplot", "plot").subplots(**FIGURE)[1]
    chosen.spines[["top", "right"]].set_visible(False)
    return chosen


def label(name: str) -> str:
    """Shorten a name to fit a figure."""
    name = plain(name)
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."


def name_ticks(axis: Any, names: Names) -> None:
    """Label an axis by name, thinning the labels where there are many."""
    shown = range(0, len(names), -(-len(names) // _MOST_TICKS))
    texts = [label(names[at]) for at in shown]
    crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 60
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(shown, texts, **AS_TEXT, **slant)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Add a legend. The names are set afterwards, as matplotlib drops any that start with "_"."""
    box = ax.legend(handles, ["-"] * len(handles), frameon=False, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=label(name), **AS_TEXT)
