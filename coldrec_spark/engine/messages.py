"""Spark's and Delta's messages, without what only their developers need."""

from __future__ import annotations

import re

_FOR_DEVELOPERS = re.compile(
    r"\[[A-Z][A-Z0-9_]{3,}(\.[A-Z0-9_]+)*\]\s*|\[_LEGACY\w+\]\s*"
    r"|\s*SQLSTATE: \w{5};?"
    r"|\(?\b(org\.apache\.spark|io\.delta|pyspark)(\.[\w$]+)+(Exception|Error)[:)]?\s*"
)


def without_error_classes(message: object) -> str:
    """The message's first line, without its error class, SQLSTATE and Spark's exception names."""
    return _FOR_DEVELOPERS.sub("", str(message).strip().partition("\n")[0]).strip()
