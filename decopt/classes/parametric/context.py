"""A context as a user's function takes it, which is the same again after a trip through JSON."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from decopt.core.arrays import frozen
from decopt.core.errors import InputError
from decopt.core.inputs import MAX_MAGNITUDE, as_number
from decopt.core.names import is_labelled


def as_context(context: Any, argument: str = "context") -> Any:
    """Copy a context into numbers, strings, read-only arrays, and dicts of those."""
    if is_labelled(context) and context.ndim == 2 and len(context) == 1:
        context = context.to_dict("records")[0]
    if isinstance(context, Mapping) or (is_labelled(context) and context.ndim == 1):
        if [*context.keys()] != [*range(len(context))]:  # Those are pandas' default labels.
            return {str(key): as_context(it, f"{argument}[{key!r}]") for key, it in context.items()}
        context = [it for _, it in context.items()]
    if isinstance(context, (str, Integral, np.bool_)):
        return str(context) if isinstance(context, str) else int(context)
    if not np.iterable(context):
        return as_number(context, argument, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
    if isinstance(context, np.ndarray) and context.dtype == float and np.isfinite(context).all():
        return frozen(np.array(context))
    if not isinstance(context, (list, tuple, np.ndarray)):
        raise InputError(
            f"{argument} is a {type(context).__name__}; give a number, a string, an array, one row "
            "of a frame, or a dict of those."
        )
    parts = [as_context(it, f"{argument}[{at}]") for at, it in enumerate(context)]
    is_array = not any(isinstance(it, (str, dict, tuple)) for it in parts)
    return frozen(np.array(parts)) if is_array and len({*map(np.shape, parts)}) < 2 else (*parts,)
