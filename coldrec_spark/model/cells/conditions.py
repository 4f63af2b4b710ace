"""What a SQL condition sees of each column.

A text file has no types, so `stock > reserved` would compare text. A condition is therefore
*bound*: where it compares a column or calculates with it, it gets a *view*, which is that column's
typed values. Where it asks for text, as `LIKE` does, it gets the text as it was written. Spark and
the Scorer both judge the bound condition, each with views of its own making.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from coldrec_spark.errors import InputError
from coldrec_spark.model.cells import moments, numbers, types
from coldrec_spark.model.cells.types import (
    NUMERIC,
    TEMPORAL,
    ColumnType,
    Evidence,
    Types,
    ValueKind,
)
from coldrec_spark.settings.moments import local_time, now, zone_of
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.settings.source import Source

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
_NOW = {"current_date": "date", "curdate": "date", "current_timestamp": "moment", "now": "moment"}
_CANNOT_BE = {
    "number": ("no_number", "a number"),
    "moment": ("no_moment", "a date"),
    "flag": ("no_truth", "true or false"),
}


class View(NamedTuple):
    column: str
    """In lower case. A dot reaches into a nested object."""
    kind: ValueKind
    """A `moment` is the time on the clocks of the config's `timezone`."""

    @property
    def name(self) -> str:
        return f"_{self.kind}_x{self.column.encode().hex()}"


@dataclass(frozen=True)
class Bound:
    sql: str
    """In Spark's dialect, with each view's name in its column's place."""
    views: list[View]


@cache
def _tokens(condition: str) -> list[Any]:
    """None of a condition that does not scan: Spark will say what is wrong with it."""
    try:
        return sqlglot.tokenize(condition, "spark")
    except sqlglot.TokenError:
        return []


@cache
def _references(condition: str) -> list[exp.Column]:
    try:
        return list(sqlglot.parse_one(condition, "spark").find_all(exp.Column))
    except sqlglot.errors.SqlglotError:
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


def of_rules(rules: RuleSettings) -> dict[str, str]:
    """The conditions by their keys in the config."""
    found = {"rules.eligible": rules.eligible} if rules.eligible else {}
    return found | {f"rules.boosts.{at}": boost.where for at, boost in enumerate(rules.boosts)}


def boost_bit(key: str) -> int:
    """The bit among an item's `boosts` of the condition with this key."""
    return 1 << int(key.rpartition(".")[2])


def columns_in(condition: str) -> list[str]:
    return list(dict.fromkeys(map(_path, _references(condition))))


def without_quoted(conditions: Iterable[str], stored: Types) -> Types:
    """Without the text columns that are only compared with quoted values.

    A typed format has declared those to be text, and can skip files by such a comparison.
    """
    others = {
        _path(reference)
        for condition in conditions
        for reference in _references(condition)
        if not all(peer.is_string for peer in _place(reference)[1] or [reference])
    }
    return {path: own for path, own in stored.items() if path in others or not own.is_written}


def guards(conditions: Iterable[str], stored: Types, also: Iterable[str] = ()) -> dict[str, str]:
    """Each text column whose values decide what a condition sees, and the rows in which they do.

    `in_stock = 'yes'` needs no values, and `kind = 'book' AND pages > 99` only those of books.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for condition in conditions:
        needs = {part: _needing_values(part, stored) for part in conjuncts(condition)}
        easy = [f"coalesce({part}\n, true)" for part, paths in needs.items() if not paths]
        for path in set().union(*needs.values()):
            found[path].add(" AND ".join(easy) or "true")
    found |= {path: {"true"} for path in also if path in stored and stored[path].is_written}
    return {path: " OR ".join(sorted(rows)) for path, rows in sorted(found.items())}


def _needing_values(condition: str, stored: Types) -> set[str]:
    supposed: list[ValueKind] = ["number", "date", "flag"]
    return {
        path
        for reference in _references(condition)
        if (path := _path(reference)) in stored and stored[path].is_written
        for kind in supposed
        if _seen_as(reference, {**stored, path: ColumnType(kind)}) != "text"
    }


def settled(
    conditions: Mapping[str, str],
    stored: Types,
    evidence: Mapping[str, Evidence],
    source: Source,
    ids: Collection[str] = (),
) -> dict[str, ColumnType]:
    """The type of each column, once the values of those in `evidence` are known.

    `conditions` go by their keys in the config. A cell that one of them cannot read is an error,
    unless that condition also tests the column's text, as `price != 'ask' AND price > 5` does.
    """
    found = dict(stored)
    for path in evidence.keys() - ids:
        has_commas = "," in evidence[path] and "." not in evidence[path]
        decimal = source.decimal or ("," if has_commas else None)
        found[path] = replace(stored[path], kind=types.kind_of(evidence[path]), decimal=decimal)
    for key, condition in conditions.items():
        uses = {(_path(column), _seen_as(column, found)) for column in _references(condition)}
        for path, kind in sorted(use for use in uses if use[0] in evidence and use[1] != "text"):
            seen, name = evidence[path], source.theirs(path)
            finding = _CANNOT_BE[_family(kind)][0]
            if kind in TEMPORAL and source.date_format and finding in seen:
                found[path] = replace(found[path], date_format=source.date_format)
                if moments.as_iso(seen[finding], pattern=source.date_format):
                    seen = {}
            if finding in seen and (path, "text") not in uses:
                raise unreadable(key, name, kind, seen[finding])
            if kind in NUMERIC:
                found[path] = types.as_numbers(found[path], seen, source, name)
            elif kind in TEMPORAL:
                found[path] = types.as_moments(found[path], seen, source, name)
    return found


def at_present(condition: str, zone: str) -> str:
    """With the zone's date and time in place of `current_date()` and `now()`."""
    return _edited(condition, dict(_present(condition, zone)))


def unreadable(key: str, column: str, kind: ValueKind, example: str) -> InputError:
    return InputError(
        f"{key} needs {_CANNOT_BE[_family(kind)][1]} in column '{column}', and a cell holds "
        f"something else. Mend it, or leave it empty.\n  For example: {example!r}"
    )


def with_column_names(message: str) -> str:
    """An engine's message, with each column's name in its view's place."""
    return re.sub(r"_[a-z]+_x([0-9a-f]+)", lambda view: bytes.fromhex(view[1]).decode(), message)


def bound(condition: str, known: Types, zone: str, keeps: Callable[[View], bool]) -> Bound:
    """`keeps` says of a view whether the engine's own column will do in its place."""
    edits, views = dict(_present(condition, zone)), []
    for reference in _references(condition):
        if (path := _path(reference)) not in known:
            continue
        view = View(path, _seen_as(reference, known))
        if keeps(view):
            continue
        views.append(view)
        edits[reference.parts[0].meta["start"], reference.parts[-1].meta["end"]] = view.name
        for peer in _place(reference)[1]:
            if peer.is_string and (constant := _constant(peer.name, view.kind, zone)):
                edits[peer.meta["start"], peer.meta["end"]] = constant
    return Bound(_edited(condition, edits), list(dict.fromkeys(views)))


def _edited(condition: str, edits: Mapping[tuple[int, int], str]) -> str:
    """`edits` go by the first and the last character that each replaces."""
    for (start, end), text in sorted(edits.items(), reverse=True):
        condition = condition[:start] + text + condition[end + 1 :]
    return condition


def _path(reference: exp.Column) -> str:
    return ".".join(part.name for part in reference.parts).lower()


def _family(kind: str) -> str:
    return "number" if kind in NUMERIC else "moment" if kind in TEMPORAL else kind


def _place(reference: exp.Column) -> tuple[Any, list[Any]]:
    """What takes the column's value, past `coalesce` and its like, and what stands beside it."""
    node: Any = reference
    peers: list[Any] = []
    while isinstance(node.parent, _CHOICES):
        peers += [other for other in node.parent.iter_expressions() if other is not node]
        node = node.parent
    if isinstance(node.parent, (*_COMPARISONS, exp.Add, exp.Sub)):
        peers += [other for other in node.parent.iter_expressions() if other is not node]
    return node, [peer for peer in peers if not isinstance(peer, exp.Null)]


def _seen_as(reference: exp.Column, known: Types) -> ValueKind:
    column = known.get(_path(reference), ColumnType("other", False))
    node, peers = _place(reference)
    if not column.is_written:
        is_instant = column.kind == "moment" and _counts_seconds(node.parent)
        return "other" if is_instant else column.kind
    wanted = _wanted(node, peers, column.kind, known)
    if wanted in NUMERIC:
        return "integer" if column.is_whole else "number"
    return column.kind if _family(wanted) == _family(column.kind) else wanted


def _counts_seconds(node: Any) -> bool:
    """Whether it takes a moment as seconds since 1970, which no zone changes."""
    if isinstance(node, exp.Cast):
        return _kind_of_type(node.to) == "number"
    return isinstance(node, exp.Func) and "unix" in node.sql("spark").lower().partition("(")[0]


def _wanted(node: Any, peers: list[Any], own: ValueKind, known: Types) -> ValueKind:
    """The kind that its place asks of a text column whose values are of the kind `own`."""
    parent = node.parent
    is_test = isinstance(parent, exp.If) and node is parent.this
    if parent is None or is_test or isinstance(parent, exp.Connector | exp.Not):
        return "flag"
    if isinstance(parent, exp.Cast):
        target = _kind_of_type(parent.to)
        may_fail = parent.args.get("safe") and _family(target) != _family(own)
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
    return _compared(peers, own, known, isinstance(parent, _ORDERINGS))


def _compared(peers: list[Any], own: ValueKind, known: Types, is_ordered: bool) -> ValueKind:
    for peer in peers:
        if peer.is_string:
            continue
        other = known.get(_path(peer)) if isinstance(peer, exp.Column) else None
        kind = other.kind if other else _kind_of_expression(peer)
        if other and other.is_written and _family(kind) != _family(own):
            # Two text columns are equal as text, but a stray word must not make 9 exceed 10.
            if not is_ordered:
                return "text"
            return own if kind == "text" else kind
        if kind != "other":
            return "number" if kind in NUMERIC else kind
    is_readable = all(_constant(peer.name, own, "UTC") for peer in peers if peer.is_string)
    return own if is_readable else "text"


def _kind_of_expression(node: Any) -> ValueKind:
    if isinstance(node, exp.Anonymous) and node.name.lower() in _NOW:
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


def _constant(text: str, kind: ValueKind, zone: str) -> str | None:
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
            return _wall_time(local_time(moment.seconds, zone))
    return None


def _wall_time(moment: datetime) -> str:
    return f"CAST('{moment.replace(tzinfo=None).isoformat(' ')}' AS TIMESTAMP_NTZ)"


def _present(condition: str, zone: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Each `current_date()` and `now()`, by its place, as the clocks of the zone have it."""
    tokens, present = _tokens(condition), now().astimezone(zone_of(zone))
    words = [condition[token.start : token.end + 1].lower() for token in tokens]
    for at, word in enumerate(words):
        is_called = words[at + 1 : at + 3] == ["(", ")"]
        is_counted = at > 1 and "unix" in words[at - 2] and words[at - 1] == "("
        if word in _NOW and (is_called or word.startswith("current_")) and not is_counted:
            value = f"DATE '{present.date()}'" if _NOW[word] == "date" else _wall_time(present)
            yield (tokens[at].start, tokens[at + 2 if is_called else at].end), value
