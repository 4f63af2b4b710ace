"""What kind of value a place in a SQL condition asks of the column that stands in it."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from coldrec_spark.model.cells import moments, numbers, types
from coldrec_spark.model.cells.types import (
    NUMERIC,
    TEMPORAL,
    ColumnType,
    Types,
    ValueKind,
)
from coldrec_spark.settings.moments import local_time

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_COMPARISONS = (*_ORDERINGS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_CHOICES = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least)
_ARITHMETIC = (
    exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Round,
    exp.Floor, exp.Ceil, exp.Pow, exp.Sqrt, exp.Ln, exp.Log,
)  # fmt: skip
_CALENDAR = (
    exp.TsOrDsToDate, exp.TsOrDsAdd, exp.DateDiff, exp.AddMonths, exp.MonthsBetween, exp.Extract,
    exp.Hour, exp.Minute, exp.Quarter, exp.DayOfWeek, exp.TimestampTrunc, exp.DateTrunc,
    exp.TimeStrToTime,
)  # fmt: skip
NOW = {"current_date": "date", "curdate": "date", "current_timestamp": "moment", "now": "moment"}


def path_of(reference: exp.Column) -> str:
    """The column's name in lower case, with dots before the parts of a nested object."""
    return ".".join(part.name for part in reference.parts).lower()


def family(kind: ValueKind) -> ValueKind:
    return "number" if kind in NUMERIC else "moment" if kind in TEMPORAL else kind


def place_of(reference: exp.Column) -> tuple[Any, list[Any]]:
    """What takes the column's value, past `coalesce` and its like, and what stands beside it."""
    node: Any = reference
    peers: list[Any] = []
    while isinstance(node.parent, _CHOICES):
        peers += [other for other in node.parent.iter_expressions() if other is not node]
        node = node.parent
    if isinstance(node.parent, (*_COMPARISONS, exp.Add, exp.Sub)):
        peers += [other for other in node.parent.iter_expressions() if other is not node]
    return node, [peer for peer in peers if not isinstance(peer, exp.Null)]


def seen_as(reference: exp.Column, known: Types) -> ValueKind:
    """The kind of the view that this use of a column gets. `other` leaves a value as it is."""
    column = known.get(path_of(reference), ColumnType("other", False))
    node, peers = place_of(reference)
    if not column.is_written:
        is_instant = column.kind == "moment" and _counts_seconds(node.parent)
        return "other" if is_instant else column.kind
    wanted = _wanted(node, peers, column, known)
    if wanted in NUMERIC:
        return "integer" if column.is_whole else "number"
    return column.kind if family(wanted) == family(column.kind) else wanted


def _counts_seconds(node: Any) -> bool:
    """Whether it takes a moment as seconds since 1970, which no zone changes."""
    if isinstance(node, exp.Cast):
        return _kind_of_type(node.to) == "number"
    return isinstance(node, exp.Func) and "unix" in node.sql("spark").lower().partition("(")[0]


def _wanted(node: Any, peers: list[Any], column: ColumnType, known: Types) -> ValueKind:
    """The kind that its place asks of a column that is written as text."""
    parent, own = node.parent, column.kind
    is_test = isinstance(parent, exp.If) and node is parent.this
    if parent is None or is_test or isinstance(parent, exp.Connector | exp.Not):
        return "flag"
    if isinstance(parent, exp.Cast):
        target = _kind_of_type(parent.to)
        may_fail = parent.args.get("safe") and family(target) != family(own)
        return "text" if may_fail or target == "other" else target
    if isinstance(parent, _CALENDAR):
        is_date = own in TEMPORAL and not parent.args.get("format")
        return own if is_date else "text"
    if isinstance(parent, exp.Is):
        return "flag" if isinstance(parent.expression, exp.Boolean) else own
    if isinstance(parent, _ARITHMETIC):
        has_interval = any(isinstance(peer, exp.Interval) for peer in peers)
        return "moment" if own in TEMPORAL or has_interval else "number"
    if isinstance(parent, exp.If | exp.Case) and node.arg_key in ("true", "false", "default"):
        return own if own in NUMERIC else "text"
    if not isinstance(parent, _COMPARISONS):
        return "text"
    return _compared(peers, column, known, isinstance(parent, _ORDERINGS))


def _compared(peers: list[Any], column: ColumnType, known: Types, is_ordered: bool) -> ValueKind:
    """Text is equal to text as it stands, but a stray word must not make 9 exceed 10."""
    written = []
    for peer in (peer for peer in peers if not peer.is_string):
        other = known.get(path_of(peer)) if isinstance(peer, exp.Column) else None
        if other and other.is_written:
            written.append(other)
        elif (kind := other.kind if other else _kind_of_expression(peer)) not in ("list", "other"):
            return kind
    if written:
        kinds = {family(own.kind) for own in (column, *written)}
        if is_ordered and kinds == {"text"}:
            kinds = {own.leans_to for own in (column, *written)}
        elif is_ordered:
            kinds -= {"text"}
        return kinds.pop() if len(kinds) == 1 else "text"
    is_dated = is_ordered and column.kind == "text" and column.leans_to == "moment"
    kind = "moment" if is_dated else column.kind
    is_readable = all(constant(peer.name, kind, "UTC") for peer in peers if peer.is_string)
    return kind if is_readable else "text"


def _kind_of_expression(node: Any) -> ValueKind:
    if isinstance(node, exp.Anonymous) and node.name.lower() in NOW:
        return "moment"
    return _kind_of_type(annotate_types(node.copy(), dialect="spark").type)


def _kind_of_type(sql_type: Any) -> ValueKind:
    kinds: dict[ValueKind, Collection[Any]] = {
        "text": exp.DataType.TEXT_TYPES,
        "number": exp.DataType.NUMERIC_TYPES,
        "flag": ["boolean"],
        "moment": exp.DataType.TEMPORAL_TYPES,
    }
    fitting = (kind for kind, names in kinds.items() if sql_type and sql_type.is_type(*names))
    return next(fitting, "other")


def constant(text: str, kind: ValueKind, zone: str) -> str | None:
    """A quoted value in SQL of this kind, if it can be read as one."""
    findings = types.findings_of(text.strip())
    if kind in NUMERIC and "code" not in findings:
        number = numbers.number_of(text)
        if number is not None and abs(number) < 1e30:
            return f"({text if 'no_integer' not in findings else f'{number!r}D'})"
    if kind == "flag" and "flag" in findings:
        return text
    if kind in TEMPORAL and "no_moment" not in findings and "either_order" not in findings:
        spelling = moments.Spelling(zone, "month_first" in findings)
        if moment := moments.moment_of_text(text, spelling):
            return wall_time(local_time(moment.seconds, zone))
    return None


def wall_time(moment: datetime) -> str:
    return f"CAST('{moment.replace(tzinfo=None).isoformat(' ')}' AS TIMESTAMP_NTZ)"
