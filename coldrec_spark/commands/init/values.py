"""What a column's values look like: dates, numbers, ids, or a field of some kind."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import date

import numpy as np
import pandas as pd

from coldrec_spark.kernels.text import listed
from coldrec_spark.model.cells.numbers import number_of

Value = str | tuple[str | float, ...] | None
_EPOCH = r"([89]\d{8}|1\d{9})(\d{3}){0,3}(\.\d+)?"
_DATE = re.compile(
    r"\d{1,4}([./-])\d{1,2}\1\d{1,4}([ T,].*)?|(\w+,? )?\d{1,2}[ -][^\W\d]{3,9}[ -]\d{2,4}.*"
    rf"|(\w+,? )?[^\W\d]{{3,9}} \d{{1,2}},? (\d{{4}}|\d\d:).*|(19|20)\d\d[01]\d[0-3]\d|{_EPOCH}"
)
# Patterns that the reader must be told.
_DATE_FORMATS = {
    r"\w{3} \w{3} \d\d [\d:]{8} [+-]\d{4} \d{4}": "EEE MMM dd HH:mm:ss Z yyyy",
    r"[\d-]{10} [\d:.]+ \+0000 UTC": "yyyy-MM-dd HH:mm:ss[.SSSSSSSSS] Z 'UTC'",
}
_LOOKED_AT = 2000
PURCHASE = 5
"""The weight of the strongest kind of like."""
# The first pattern that an event type's name holds gives its meaning.
_MEANINGS: dict[str, str | int] = {
    r"dislike|thumbs?.?down|not.?interested|^hide|dismiss": "dislike",
    r"refund|return|cancel": "undo",
    r"impression|shown|served|item.?list": "shown",
    r"heartbeat|scroll|search": "ignore",
    r"cart|basket|wish|checkout|save|bookmark|fav|follow|subscri": 3,
    r"purchase|buy|bought|order|transaction|sale|conver(sion|t)": PURCHASE,
    r"^(job.?)?appl(y|ied|ication)$|^enrol": PURCHASE,
    r"like|thumbs?.?up|share|complete|finish": 3,
    r"view|click|visit|play|watch|read|listen|open|rat(e|ing)|^pv$": 1,
}
_REMOVAL = re.compile(
    r"(?i)remov|delet|^undo|^un.?(save|bookmark|fav|follow|subscri|dislike|like|hide)"
)
_REMOVABLE = re.compile(
    r"(?i)cart|basket|wish|save|bookmark|fav|follow|subscri|dislike|like|hide|thumbs?.?(up|down)"
)


def meaning_of(name: Value) -> str | int | None:
    """What an event type's name suggests: a like's weight, or a word of `event_types`."""
    if _REMOVAL.search(str(name)):
        return "ignore"
    fitting = (meaning for words, meaning in _MEANINGS.items() if re.search(words, str(name), re.I))
    return next(fitting, None)


def undone_by(name: str, others: Iterable[str]) -> list[str]:
    """The types that this one takes back, as `remove_from_cart` does `add_to_cart`."""

    def subject(text: str) -> str | None:
        return found[0].lower() if (found := _REMOVABLE.search(text)) else None

    if not _REMOVAL.search(name) or not subject(name):
        return []
    return [other for other in others if subject(other) == subject(name)]


def meaning_of_verdict(value: Value) -> str | int | None:
    if re.fullmatch(r"(?i)true|t|yes|y|1|recommended|up", str(value)):
        return 1
    return (
        "dislike" if re.fullmatch(r"(?i)false|f|no|n|0|not.recommended|down", str(value)) else None
    )


def mostly(values: Sequence[Value], test: Callable[[str], object], share: float = 0.95) -> bool:
    """Nearly all: a guess should survive a stray value."""
    some = values[:: 1 + len(values) // _LOOKED_AT]
    passing = sum(isinstance(value, str) and bool(test(value)) for value in some)
    return bool(some) and passing >= share * len(some)


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(0|[12]\d{3})(\.0)?", text))


def is_number(text: str) -> bool:
    """With either decimal sign, and perhaps a currency."""
    return number_of(text, ".") is not None or number_of(text, ",") is not None


def is_id(text: str) -> bool:
    return (
        len(text) <= 100 and " " not in text and not re.fullmatch(r"-?\d{1,6}[.,]\d*[1-9]0*", text)
    )


def date_format(values: Sequence[Value]) -> str | None:
    fitting = (
        f for shape, f in _DATE_FORMATS.items() if mostly(values, re.compile(shape).fullmatch)
    )
    return next(fitting, None)


def last_day(values: Sequence[Value]) -> date | None:
    texts = pd.Series(list(dict.fromkeys(values)), dtype=str)
    if mostly(values, re.compile(_EPOCH).fullmatch, 0.5):
        number = float(pd.to_numeric(texts, errors="coerce").max())
        seconds = number / 1000 ** max(0, (len(f"{number:.0f}") - 10) // 3)
        return date.fromisoformat(str(np.datetime64(int(seconds), "s"))[:10])
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on each order that it tries
        readings = [
            pd.to_datetime(texts, errors="coerce", dayfirst=first, utc=True)
            for first in (False, True)
        ]
    best = max(readings, key=lambda reading: reading.count())
    return best.max().date() if best.count() >= 0.95 * len(texts) else None


def field_of(values: Sequence[Value]) -> dict[str, object]:
    """The settings of a field with these values, one for each item. Empty if they are no field."""
    values = values[:: 1 + len(values) // _LOOKED_AT]
    lists = [value for value in values if isinstance(value, tuple)]
    if lists and all(isinstance(part, float) for cell in lists for part in cell):
        return {"kind": "vector"}
    if lists:
        return {
            "kind": "category" if _are_short([str(p) for cell in lists for p in cell]) else "text"
        }
    is_flag = re.compile(r"(?i)yes|no|y|n|true|false").fullmatch  # a flag is for rules
    others = (is_date, is_number, is_flag, lambda text: "://" in text[:9] or text.startswith("{"))
    if not values or any(mostly(values, test) for test in others):
        return {}
    if mostly(values, re.compile(r"\[[-+\d.eE,\s]*\.[-+\d.eE,\s]*\]").fullmatch):
        return {"kind": "vector"}
    if mostly(values, lambda text: listed(text) is not None):
        return {"kind": "category"}
    texts = [str(value) for value in values]
    for separator in "|;,":
        parts = [part.strip() for text in texts for part in text.split(separator)]
        repeats = separator == "|" or len(set(parts)) <= 0.75 * len(parts)
        if len(parts) > 1.1 * len(texts) and _are_short(parts) and repeats:
            return {"kind": "category", "separator": separator}
    if _are_short(texts) and len(set(texts)) <= 0.6 * len(texts):
        return {"kind": "category"}
    is_code = mostly(values, re.compile(r"[!-~]*[\d_-][!-~]*").fullmatch)
    return {} if is_code and len(set(texts)) == len(texts) else {"kind": "text"}


def _are_short(texts: Sequence[str]) -> bool:
    words = sum(len(text.split()) for text in texts)
    return words < 2.75 * len(texts) and sum(map(len, texts)) < 30 * len(texts)
