"""Text as people type it: when two spellings are one, and the words that head no data."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

#: Patterns of the words for a row or a column that sums up the others.
SUMS = r"(sub)?totals?|sums?|summe|gesamt|totale|totaal|somme|suma|合計|合计|总计|итого"
MEANS = r"averages?|avg|means?|median|mittelwert|durchschnitt|moyenne|promedio|平均"
POOLED = r"overall|all|pooled|margins?|summary"
SUMMARIES = f"{SUMS}|{MEANS}|{POOLED}"
#: The pattern of the words for a column of remarks.
REMARKS = r"remarks?|(foot)?notes?|comments?|descriptions?|memo|details"

_DATE_LIKE = re.compile(r"\b\d{4}\b|\d/\d+/\d|\d-[A-Za-z]{3}-\d")
_ORDERS = ("%d %m", "%m %d", "%d %b", "%b %d", "%d %B", "%B %d")
_DATES = ("%Y %m %d", *(f"{order} {year}" for order in _ORDERS for year in ("%Y", "%y")))


def composed(text: str) -> str:
    """Join each accent to its letter (Unicode's NFC), so that texts that look equal are equal."""
    return unicodedata.normalize("NFC", text)


def words(heading: object) -> str:
    """Return a heading without its capitals and punctuation."""
    return " ".join(re.findall(r"[^\W_]+|%", composed(str(heading)).casefold()))


def is_aside(heading: object) -> bool:
    """Tell whether a heading is that of remarks, or of the row numbers that pandas writes."""
    return bool(re.fullmatch(rf"|unnamed \d+|{REMARKS}", words(heading)))


def folded(text: str) -> str:
    """Drop what a slip in typing adds: case, width, spaces, unseen marks and a full stop."""
    return _visible(text).casefold().rstrip(".,;")


def label_key(text: str) -> str:
    """Return what all spellings of a label share. In "Aa" or "x7Kq", case may carry meaning."""
    text = re.sub(r"(?<=[^\W\d])\.$", "", _visible(text))
    if days := days_in(text):
        return min(days) if len(days) == 1 else str([*map(int, re.findall(r"\d+", text))])
    if re.match(r"\d{4}-\d\d-\d\d[ T]", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).isoformat()
    found = re.findall(r"[^\W_]+", text)
    usual = all(word[1:] in (word[1:].lower(), word[1:].upper()) for word in found)
    return text.casefold() if usual and any(w.isalpha() and len(w) > 2 for w in found) else text


def days_in(text: str) -> set[str]:
    """Return the days that a text may stand for."""
    days = set()
    for form in _DATES if _DATE_LIKE.search(text) else ():
        with suppress(ValueError):
            days.add(datetime.strptime(re.sub(r"[-/., ]+", " ", text), form).date().isoformat())
    return days


def _visible(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFKC", text).split())))
