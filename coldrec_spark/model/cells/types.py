"""A column's one type, from the setting that uses it or from all of its values.

A column is read one way throughout. Where a spelling has two readings, as 01/02/2024 and 1,234
do, the column's other values are the evidence, and without any the user is asked.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, cast

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import InputError
from coldrec_spark.model.cells import moments, numbers
from coldrec_spark.model.cells.numbers import Decimal
from coldrec_spark.settings.source import Source
from coldrec_spark.storable import storable

ValueKind = Literal["text", "integer", "number", "flag", "date", "moment", "list", "other"]
NUMERIC, TEMPORAL = ("integer", "number"), ("date", "moment")
Evidence = Mapping[str, str]
"""What a column's texts show, such as `no_number` or `day_first`, each with an example."""
BLANK = r"(?i)^\s*(|null|none|na|n/a|nat|nan|\\n|0000-00-00.*)\s*$"
"""What stands for no value among numbers, dates or flags."""
BLANK_IN_A_CATALOG = rf"{BLANK}|^\s*0(\.0)?\s*$"
"""Catalogs write 0 for a date that nobody knows."""
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_BLANK = re.compile(BLANK)
# Texts that match one of these all show the same, so a single one of them is looked at.
_ALIKE = (
    r"^[01]$",
    r"^-?[1-9][0-9]{0,17}$",
    r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$",
    r"^-?[0-9]{1,18}\.[0-9]{1,18}$",
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}Z?$",
)
_EXAMPLE_LENGTH = 60


@storable
@dataclass(frozen=True)
class ColumnType:
    kind: ValueKind = "text"
    is_written: bool = True
    """The input holds the column as text, whatever its kind."""
    is_spelled: bool = False
    """Some of its numbers or dates are not as programs write them."""
    is_whole: bool = False
    """All of its numbers are integers, as in ids and codes too."""
    decimal: Decimal | None = None
    month_first: bool | None = None
    """None where nothing has settled the order."""
    date_format: str | None = None
    takes_small: bool = False
    """It is a column of times that holds positions, such as 1, 2, 3."""
    leans_to: ValueKind = "text"
    """Of a text column, what it would be without its stray words and its codes."""
    element: ValueKind = "text"
    """The kind of a list's values."""

    def spelling(self, zone: str, takes_years: bool = False) -> moments.Spelling:
        return moments.Spelling(
            zone, bool(self.month_first), self.date_format, takes_years, self.takes_small
        )


Types = Mapping[str, ColumnType]


def is_blank(text: str) -> bool:
    return _BLANK.match(text) is not None


def evidence_in(texts: pa.Array) -> dict[str, str]:
    left = pc.utf8_trim_whitespace(texts.drop_null().unique())
    left = left.filter(pc.invert(pc.match_substring_regex(left, BLANK)))
    chosen = []
    for pattern in _ALIKE:
        matches = pc.match_substring_regex(left, pattern)
        chosen.append(pc.min(left.filter(matches)).as_py())
        left = left.filter(pc.invert(matches))
    return merged(
        (finding, text[:_EXAMPLE_LENGTH])
        for text in [*filter(None, chosen), *left.to_pylist()]
        for finding in findings_of(text)
    )


def findings_of(text: str) -> list[str]:
    found = numbers.evidence_of(text) + moments.evidence_of(text)
    found.append("flag" if text.lower() in ("true", "false") else "no_flag")
    return found if text.lower() in FLAGS else [*found, "no_truth"]


def merged(findings: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The least example of each finding, so that the rows' order does not matter."""
    found: dict[str, str] = {}
    for finding, example in findings:
        found[finding] = min(example, found.get(finding, example))
    return found


def kind_of(evidence: Evidence) -> ValueKind:
    """What all values of a column are. One code, such as 0042, keeps all of them text."""
    if "flag" in evidence and "no_flag" not in evidence:
        return "flag"
    if "number" in evidence and not {"no_number", "code"} & {*evidence}:
        return "number" if "no_integer" in evidence else "integer"
    if {"date", "moment"} & {*evidence} and "no_moment" not in evidence:
        return "moment" if "moment" in evidence else "date"
    return "text"


def of_values(evidence: Evidence, source: Source) -> ColumnType:
    """The type of a text column that no setting has typed."""
    has_commas = "," in evidence and "." not in evidence
    leans_to: ValueKind = "text"
    if "spelled_moment" in evidence:  # dates in ISO 8601 are in order as text too
        leans_to = "moment"
    elif "number" in evidence or not evidence:
        leans_to = "number"
    decimal = source.decimal or ("," if has_commas else None)
    return ColumnType(kind_of(evidence), decimal=decimal, leans_to=leans_to)


def as_numbers(
    column: ColumnType,
    evidence: Evidence,
    source: Source,
    name: str,
    is_count: bool = False,
    counts_units: bool = False,
) -> ColumnType:
    """Read the column as numbers, with its decimal sign.

    A rating of 3.500 is three and a half, but a count may be 3500.
    """
    doubts = ["comma_or_not", "point_or_not"] if is_count else ["comma_or_not"]
    if counts_units:  # 1,000 is a thousand unless a value says otherwise, as 0,500 does
        doubts = []
    decimal = source.decimal or _proved(evidence, name, "decimal", (",", "."), doubts)
    return replace(
        column,
        is_spelled="spelled_number" in evidence or decimal == ",",
        is_whole="no_integer" not in evidence,
        decimal=cast("Decimal | None", decimal),
    )


def as_moments(column: ColumnType, evidence: Evidence, source: Source, name: str) -> ColumnType:
    """Read the column as moments, with the order of its days and months."""
    orders = ("day_first", "month_first")
    order = source.date_order or _proved(evidence, name, "date_order", orders, ["either_order"])
    return replace(
        column,
        is_spelled="spelled_moment" in evidence or column.date_format is not None,
        month_first=None if order is None else order == "month_first",
    )


def _proved(
    evidence: Evidence, name: str, setting: str, choices: tuple[str, str], doubts: list[str]
) -> str | None:
    proved = [choice for choice in choices if choice in evidence]
    shown = proved or [doubt for doubt in doubts if doubt in evidence][:1]
    if len(proved) == 1 or not shown:
        return proved[0] if proved else None
    raise InputError(
        f"column '{name}' {'is written' if proved else 'can be read'} in two ways. Set "
        f"`{setting}` on this input to '{choices[0]}' or '{choices[1]}'.\n"
        f"  For example: {' and '.join(evidence[finding] for finding in shown)}"
    )


def stored_type(stored: pa.DataType) -> ColumnType:
    """The type that a typed format has given a column."""
    if pa.types.is_list(stored) or pa.types.is_large_list(stored):
        return ColumnType("list", False, element=stored_type(stored.value_type).kind)
    kinds: dict[ValueKind, bool] = {
        "text": stored in (pa.string(), pa.large_string(), pa.null()),
        "integer": pa.types.is_integer(stored),
        "number": pa.types.is_floating(stored) or pa.types.is_decimal(stored),
        "flag": pa.types.is_boolean(stored),
        "date": pa.types.is_date(stored),
        "moment": pa.types.is_timestamp(stored),
        "other": True,
    }
    kind = next(kind for kind, fits in kinds.items() if fits)
    return ColumnType(kind, is_written=kind == "text")
