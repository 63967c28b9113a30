"""How results print: a few labelled lines in a terminal, a table in a notebook."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from html import escape

import numpy as np

from decopt.core.arrays import Floats
from decopt.core.names import Names

Rows = list[tuple[str, str]]

DIVERGENCES = {
    "squared": "squared error of the means",
    "hellinger": "squared Hellinger distance, in [0, 2]",
    "kl": "KL(model || reference)",
}


class Printable:
    """Something that prints as a title over labelled rows. Subclasses supply those two."""

    def _title(self) -> str:
        raise NotImplementedError

    def _rows(self) -> Rows:
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = [(plain(label), plain(text)) for label, text in self._rows()]
        width = max((len(label) for label, _ in rows), default=0)
        lines = [f"  {label:<{width}}  {text}".rstrip() for label, text in rows]
        return "\n".join([plain(self._title()), *lines])

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        # Some rows line up their columns by spaces.
        cell = 'style="text-align:left;white-space:pre-wrap;font-family:monospace"'
        body = "".join(
            f"<tr><th {left}>{escape(label)}</th><td {cell}>{escape(text)}</td></tr>"
            for label, text in self._rows()
        )
        # The class stops MathJax from typesetting a name that holds dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption {left}>{escape(self._title())}</caption>{body}</table>"
        )


def plain(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def interval(lower: float, upper: float, digits: int = 10) -> str:
    """Write a bracket rounded outward, so that the printed one holds too."""
    return f"[{at_least(lower, digits)}, {at_most(upper, digits)}]"


def at_least(bound: float, digits: int = 6) -> str:
    """Write a lower bound, rounded down.

    >>> at_least(0.08047, 3), at_most(0.08043, 3)
    ('0.0804', '0.0805')
    """
    return rounded(bound, ROUND_FLOOR, digits)


def at_most(bound: float, digits: int = 6) -> str:
    """Write an upper bound, rounded up."""
    return rounded(bound, ROUND_CEILING, digits)


def exactly(number: float) -> str:
    """Write a parameter of a claim, such as gamma, with the digits that give the same float back.

    >>> exactly(4.0), exactly(4.0000049), exactly(1e6)
    ('4', '4.0000049', '1e+06')
    """
    short = f"{number:g}"
    return short if float(short) == number else repr(float(number))


def confidence(delta: float) -> str:
    """Write ``1 - delta`` without rounding it up. Delta stands for the decimal that was typed.

    >>> confidence(0.05), confidence(1e-7), confidence(1 / 3), confidence(1e-30)
    ('0.95', '0.9999999', '0.6666666666', '1 - 1e-30')
    """
    if 0 < delta < 1e-8:
        return f"1 - {exactly(delta)}"
    context = Context(10, ROUND_FLOOR)
    return f"{context.subtract(1, Decimal(repr(float(delta)))).copy_abs().normalize(context):f}"


def assumes(assumptions: Iterable[str]) -> Rows:
    """Return the rows in which a guarantee lists what it rests on."""
    return [("assumes", assumption) for assumption in assumptions]


def rounded(number: float, rounding: str, digits: int = 6) -> str:
    """Write a bound, rounded the way that keeps it true: ``decimal``'s floor or ceiling."""
    kept = float(Context(digits, rounding, traps=[]).create_decimal(float(number)))
    return f"{kept + 0.0:.{digits}g}"


def heaviest(names: Names, weights: Floats, most: int = 6) -> str:
    """List the items of largest weight by name, and sum up the rest."""
    support = np.flatnonzero(weights)
    order = support[np.argsort(-weights[support], kind="stable")]
    parts = [f"{names[int(at)]} ({weights[at]:.3g})" for at in order[:most]]
    if len(order) > most:
        parts.append(f"and {len(order) - most:,} more ({weights[order[most:]].sum():.3g})")
    return ", ".join(parts)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write "1 model" or "1,000 models"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
