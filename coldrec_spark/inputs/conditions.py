"""Take a `where` apart, so that each part can be applied as early as its columns allow."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any


@cache
def _tokens(condition: str) -> list[Any]:
    """None of a condition that does not scan: Spark will say what is wrong with it."""
    from sqlglot import TokenError, tokenize

    try:
        return tokenize(condition, "spark")
    except TokenError:
        return []


def conjuncts(condition: str | None) -> list[str]:
    """Conditions that all hold exactly where this one does: `a AND (b OR c)` has two."""
    if not condition:
        return []
    parts, start, opened, in_between = [], 0, [], False
    for token in _tokens(condition):
        word = condition[token.start : token.end + 1].lower()
        if word in ("(", "case"):
            opened.append(word)
        elif opened:
            if (opened[-1], word) in (("(", ")"), ("case", "end")):
                opened.pop()
        elif word == "or":
            return [condition]
        elif word == "and" and not in_between:
            parts.append(condition[start : token.start].strip())
            start = token.end + 1
        elif word in ("and", "between"):
            in_between = word == "between"
    return [condition] if opened else [*parts, condition[start:].strip()]


def mentions(condition: str, names: Iterable[str]) -> bool:
    tokens = _tokens(condition) if condition else []
    words = {token.text.lower() for token in tokens if token.token_type.name != "STRING"}
    return any(name.lower() in words for name in names)
