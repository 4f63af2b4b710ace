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
from functools import cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from coldrec_spark.errors import InputError
from coldrec_spark.model.cells import moments, places, types
from coldrec_spark.model.cells.types import (
    NUMERIC,
    TEMPORAL,
    ColumnType,
    Evidence,
    Types,
    ValueKind,
)
from coldrec_spark.settings.moments import now, zone_of
from coldrec_spark.settings.source import Source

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


def boost_bit(key: str) -> int:
    """The bit among an item's `boosts` of the condition with this key."""
    return 1 << int(key.rpartition(".")[2])


def columns_in(condition: str) -> list[str]:
    return list(dict.fromkeys(map(places.path_of, _references(condition))))


def without_quoted(conditions: Iterable[str], stored: Types) -> Types:
    """Without the text columns that are only compared with quoted values.

    A typed format has declared those to be text, and can skip files by such a comparison.
    """
    others = {
        places.path_of(reference)
        for condition in conditions
        for reference in _references(condition)
        if not all(peer.is_string for peer in places.place_of(reference)[1] or [reference])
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
        if (path := places.path_of(reference)) in stored and stored[path].is_written
        for kind in supposed
        if places.seen_as(reference, {**stored, path: ColumnType(kind)}) != "text"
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
        found[path] = types.of_values(evidence[path], source)
    for key, condition in conditions.items():
        uses = {
            (places.path_of(column), places.seen_as(column, found))
            for column in _references(condition)
        }
        for path, kind in sorted(use for use in uses if use[0] in evidence and use[1] != "text"):
            seen, name = evidence[path], source.theirs(path)
            finding = _CANNOT_BE[places.family(kind)][0]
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
    """Put the zone's date and time in place of `current_date()` and `now()`."""
    return _edited(condition, dict(_present(condition, zone)))


def unreadable(key: str, column: str, kind: ValueKind, example: str) -> InputError:
    return InputError(
        f"{key} needs {_CANNOT_BE[places.family(kind)][1]} in column '{column}', and a cell holds "
        f"something else. Mend it, or leave it empty.\n  For example: {example!r}"
    )


def with_column_names(message: str) -> str:
    """An engine's message, with each column's name in its view's place."""
    return re.sub(r"_[a-z]+_x([0-9a-f]+)", lambda view: bytes.fromhex(view[1]).decode(), message)


def bound(condition: str, known: Types, zone: str, keeps: Callable[[View], bool]) -> Bound:
    """`keeps` says of a view whether the engine's own column will do in its place."""
    edits, views = dict(_present(condition, zone)), []
    for reference in _references(condition):
        if (path := places.path_of(reference)) not in known:
            continue
        view = View(path, places.seen_as(reference, known))
        if keeps(view):
            continue
        views.append(view)
        edits[reference.parts[0].meta["start"], reference.parts[-1].meta["end"]] = view.name
        for peer in places.place_of(reference)[1]:
            if peer.is_string and (constant := places.constant(peer.name, view.kind, zone)):
                edits[peer.meta["start"], peer.meta["end"]] = constant
    return Bound(_edited(condition, edits), list(dict.fromkeys(views)))


def _edited(condition: str, edits: Mapping[tuple[int, int], str]) -> str:
    """`edits` go by the first and the last character that each replaces."""
    for (start, end), text in sorted(edits.items(), reverse=True):
        condition = condition[:start] + text + condition[end + 1 :]
    return condition


def _present(condition: str, zone: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Each `current_date()` and `now()`, by its place, as the clocks of the zone have it."""
    tokens, present = _tokens(condition), now().astimezone(zone_of(zone))
    words = [condition[token.start : token.end + 1].lower() for token in tokens]
    for at, word in enumerate(words):
        is_called = words[at + 1 : at + 3] == ["(", ")"]
        is_counted = at > 1 and "unix" in words[at - 2] and words[at - 1] == "("
        if word in places.NOW and (is_called or word.startswith("current_")) and not is_counted:
            value = (
                f"DATE '{present.date()}'"
                if places.NOW[word] == "date"
                else places.wall_time(present)
            )
            yield (tokens[at].start, tokens[at + 2 if is_called else at].end), value
