"""What a command does with its result."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import typer


def show(result: Any, as_json: bool, **more: Any) -> None:
    """Print a result for a reader, or as one JSON object with ``more`` added."""
    typer.echo(json.dumps({**_data(result), **_data(more)}) if as_json else str(result))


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
