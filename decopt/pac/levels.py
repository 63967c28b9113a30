"""The values of a log's column as labels: blanks, dates, and two spellings of one word."""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import combinations
from typing import Any

import numpy as np

from decopt.core.arrays import Ints
from decopt.core.errors import InputError
from decopt.core.names import Names, is_labelled

#: The label of a cell that holds nothing.
BLANK = "(blank)"
#: The most different values in a column of labels.
MAX_LEVELS = 1_000
_IDLE_ZEROS = re.compile(r"^(-?\d+)\.0$|^(\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$")
_DATE_LIKE = re.compile(r"\b\d{4}\b|\d/\d+/\d|\d-[A-Za-z]{3}-\d")
_ORDERS = ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
_DATES = ("%Y %m %d", *(f"{order} {year}" for order in _ORDERS for year in ("%Y", "%y")))


def spelled(values: Any, names: Names = ()) -> tuple[list[str], Ints]:
    """Return the distinct values as text, and the place of each entry among them.

    A value that is another spelling of one of the ``names`` is given as that name.
    """
    import pandas as pd

    places, distinct = pd.factorize(pd.Series(values), use_na_sentinel=False)
    texts, known = ["" if pd.isna(each) else str(each) for each in distinct], set(names)
    if not known.issuperset(texts):
        keys = {_key(_tidy(name)): name for name in names}
        texts = [text if text in known else _tidy(text) for text in texts]
        texts = [
            keys.get(_key(text), text) if keys and text not in known else text for text in texts
        ]
    return texts, places


def levels_of(values: Any) -> list[str]:
    """List a Series' labels in order. Of several spellings of one, the commonest is kept."""
    texts, places = spelled(values)
    if len(texts) > MAX_LEVELS:
        raise InputError(
            f'The column "{values.name}" has {len(texts):,} different values, and the limit is '
            f"{MAX_LEVELS:,}. Group them, leave the column out, or cut numbers with thresholds= "
            "(--thresholds)."
        )
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
        counts[text] += count
    alike = defaultdict(list)
    kept: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (text not in _days(text), -counts[text], text)):
        kept.setdefault(_key(text), text)
        for reading in _days(text) or {text.casefold()}:
            alike[reading].append(text)
    for one, other in (pair for group in alike.values() for pair in combinations(group, 2)):
        # 01/02/2024 and 02/01/2024 are two days, whichever part is the month.
        if _key(one) != _key(other) and not len(_days(one)) == len(_days(other)) == 2:
            raise InputError(
                f'The column "{values.name}" has "{one}" and "{other}", which may be one value or '
                "two. Spell them alike, or give them clearly different names."
            )
    return sorted(kept.values())


def respelled(values: Any, names: Names) -> Any:
    """Spell a vector of words or dates as ``names`` does. Numbers are left as they are."""
    import pandas as pd

    is_vector = isinstance(values, (list, tuple)) or np.ndim(values) == 1
    if not is_vector or not pd.api.types.infer_dtype(values).startswith(("str", "date", "categ")):
        return values
    texts, places = spelled(values, names)
    found = np.array(texts, dtype=object)[places]
    return pd.Series(found, values.index) if is_labelled(values) else found


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return _IDLE_ZEROS.sub(r"\1\2", text) or BLANK


def _key(text: str) -> str:
    """Return what all spellings of a label share. In "Aa" or "x7Kq", case may carry meaning."""
    text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", text)))
    text = re.sub(r"(?<=[^\W\d])\.$", "", text)
    if days := _days(text):
        return min(days) if len(days) == 1 else str([*map(int, re.findall(r"\d+", text))])
    if re.match(r"\d{4}-\d\d-\d\d[ T]", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).isoformat()
    found = re.findall(r"[^\W_]+", text)
    usual = all(word[1:] in (word[1:].lower(), word[1:].upper()) for word in found)
    return text.casefold() if usual and any(w.isalpha() and len(w) > 2 for w in found) else text


def _days(text: str) -> set[str]:
    """Return the days that a text may stand for."""
    days = set()
    for form in _DATES if _DATE_LIKE.search(text) else ():
        with suppress(ValueError):
            days.add(datetime.strptime(re.sub(r"[-/., ]+", " ", text), form).date().isoformat())
    return days
