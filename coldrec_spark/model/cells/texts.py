"""Cells as the text by which they are compared."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from coldrec_spark.model.cells.numbers import number_of, plain_text

DISPUTED = "\x1e"
"""Starts the value of `rules.same` where repeated rows disagree. It matches nothing."""
BETWEEN_COLUMNS = "\x1f"
WHOLE = r"^(-?[0-9]+)\.0+$"
"""pandas gives 2.0 for 2 in a column that has blanks."""


def as_text(value: object) -> str:
    """A text stays as it was written. A flag is `true` or `false`, and the number 2.0 is 2."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return re.sub(WHOLE, r"\1", str(value))


def rule_value(text: str | None) -> str | None:
    """A value of `rules.same` or `rules.group`, to which case and outer spaces do not matter."""
    return re.sub(WHOLE, r"\1", (text or "").strip(" ")).upper().lower() or None


def joint_value(values: Iterable[str | None]) -> str | None:
    """The `rule_value`s of several columns as one. It is None only if all of them are."""
    parts = [value or "" for value in values]
    return BETWEEN_COLUMNS.join(parts) if any(parts) else None


def with_point(text: str | None) -> str | None:
    """A cell of a column that has decimal commas, as programs write it. Other text stays."""
    number = number_of(text, ",") if text and re.search("[.,]", text) else None
    return text if number is None else plain_text(number)


def flag_spellings(event_types: Iterable[str]) -> dict[str, str]:
    """The config's spellings of the types `true` and `false`, which match in any case."""
    return {name.lower(): name for name in event_types if name.lower() in ("true", "false")}
