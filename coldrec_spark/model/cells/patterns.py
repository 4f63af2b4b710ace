"""A `date_format`, in Spark's letters or in strftime's codes, as a regular expression."""

from __future__ import annotations

import re
from functools import cache

from coldrec_spark.errors import ConfigError

_STRFTIME = {
    "Y": "yyyy", "y": "yy", "m": "M", "d": "d", "e": "d", "j": "D", "H": "H", "I": "h", "M": "mm",
    "S": "ss", "f": "SSSSSS", "p": "a", "b": "MMM", "B": "MMMM", "a": "E", "A": "E", "z": "X",
    "Z": "z", "F": "yyyy-MM-dd", "T": "HH:mm:ss",
}  # fmt: skip
_TWO_DIGITS = {
    "M": "month", "L": "month", "d": "day", "H": "hour", "h": "hour", "K": "hour", "k": "hour",
    "m": "minute", "s": "second",
}  # fmt: skip
_OTHERS = {
    "D": r"(?P<day_of_year>\d{1,3})",
    "S": r"\d{1,9}",
    "a": r"(?P<half>[ap]m)",
    "E": r"[^\W\d]+",
    **dict.fromkeys("XxZzVO", r"(?P<zone>[\w/+:-]+)"),
}


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Its groups are named as `moments.as_iso` takes them."""
    letters = re.sub(r"%-?(.)|[A-Za-z]+", _in_letters, pattern) if "%" in pattern else pattern
    parts, seen = [], set[str]()
    for token in re.finditer(r"'([^']*)'|([A-Za-z])\2*|.", letters):
        if token[2]:
            part = _part(token[0], pattern)
            # A group may be named once, though `[XXX][XX]` offers a zone twice.
            parts.append(re.sub(r"\?P<\w+>", "?:", part) if part in seen else part)
            seen.add(part)
        elif token[1] is not None:
            parts.append(re.escape(token[1] or "'"))
        else:
            parts.append({"[": "(?:", "]": ")?"}.get(token[0], re.escape(token[0])))
    try:
        return re.compile("".join(parts), re.IGNORECASE)
    except re.error:
        raise ConfigError(f"date_format: '{pattern}' is no pattern of a date.") from None


def _in_letters(found: re.Match[str]) -> str:
    if not found[1]:
        return f"'{found[0]}'"
    if found[1] not in _STRFTIME:
        raise ConfigError(f"date_format: the code {found[0]} is not known.")
    letters = _STRFTIME[found[1]]
    is_packed = found[1] in "mdHI" and re.search(r"%\w%", found.string)
    return letters * 2 if is_packed else letters


def _part(letters: str, pattern: str) -> str:
    letter = letters[0]
    if letter == "y":
        return r"(?P<year>\d\d)" if len(letters) == 2 else r"(?P<year>\d{4})"
    if letter in "ML" and len(letters) > 2:
        return r"(?P<month>[^\W\d]+)"
    if letter in _TWO_DIGITS:
        return rf"(?P<{_TWO_DIGITS[letter]}>\d{{{min(len(letters), 2)},2}})"
    if letter not in _OTHERS:
        raise ConfigError(f"date_format: the letter '{letter}' in '{pattern}' is not known.")
    return _OTHERS[letter]
