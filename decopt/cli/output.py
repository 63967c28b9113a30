"""What a command does with its result."""

import dataclasses
import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import typer

from decopt.cli import options
from decopt.errors import require
from decopt.inputs import as_choice
from decopt.plots.canvas import FIGURE
from decopt.storage import write_bytes

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


@dataclasses.dataclass(kw_only=True)
class Output:
    """Where a result goes. A figure that could not be written is refused before any work."""

    as_json: options.Json = False
    plot: options.Plot = None

    def __post_init__(self) -> None:
        if self.plot is not None:
            as_choice(self.plot.suffix.lower(), "The ending of --plot", _FIGURE_SUFFIXES)
            require("matplotlib", "plot")

    def show(self, result: Any, *, text: str | None = None, **more: Any) -> None:
        """Print a result (or ``text``) for a reader, or as one JSON object with ``more`` added."""
        if self.as_json:
            typer.echo(json.dumps({**_data(result), **_data(more)}))
        else:
            typer.echo(text or str(result))

    def draw(self, plot: Callable[..., Any], result: Any) -> None:
        """Write the result's figure, if one was asked for."""
        if self.plot is not None:
            figure = require("matplotlib.figure", "plot").Figure(**FIGURE)
            plot(result, ax=figure.subplots())
            figure.savefig(picture := io.BytesIO(), format=self.plot.suffix[1:].lower())
            write_bytes(self.plot, picture.getvalue())


def _data(value: Any) -> Any:
    """Convert to JSON's types. It has no infinity, so that is written as the text "inf"."""
    if dataclasses.is_dataclass(value):
        fields = (field for field in dataclasses.fields(value) if field.metadata.get("json", True))
        value = {field.name: getattr(value, field.name) for field in fields}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _data(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_data(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
