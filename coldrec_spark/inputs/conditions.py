"""Take a `where` apart, so that each part can be applied as early as its columns allow."""

from __future__ import annotations

import re
from collections.abc import Iterable

_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/|[()]|[\w.]+""", re.DOTALL
)


def conjuncts(condition: str | None) -> list[str]:
    """Conditions that all hold exactly where this one does: `a AND (b OR c)` has two."""
    if not condition:
        return []
    parts, start, opened, in_between = [], 0, [], False
    for token in _TOKEN.finditer(condition):
        word = token[0].lower()
        if word in ("(", "case"):
            opened.append(word)
        elif opened:
            if (opened[-1], word) in (("(", ")"), ("case", "end")):
                opened.pop()
        elif word == "or":
            return [condition]
        elif word == "and" and not in_between:
            parts.append(condition[start : token.start()].strip())
            start = token.end()
        elif word in ("and", "between"):
            in_between = word == "between"
    return [condition] if opened else [*parts, condition[start:].strip()]


def mentions(condition: str, names: Iterable[str]) -> bool:
    words = {token.strip("`").lower() for token in _TOKEN.findall(condition)}
    return any(name.lower() in words for name in names)
