"""What a sample is, and which of its columns is which: by their names, checked on their values."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from coldrec_spark.columns import loosely
from coldrec_spark.commands.init import values
from coldrec_spark.commands.init.sampling import FileSample
from coldrec_spark.commands.init.values import Value, mostly
from coldrec_spark.settings.source import EVENT_TYPE

_KEY = "(id|no|nr|num|number|code|key|ref)"
_PERSON = "(user|customer|cust|client|member|visitor|account|reviewer|buyer|shopper|reader)"
_THING = "(item|product|article|stock|movie|film|book|track|song|video|game)"
# For each role, patterns of its names, the likeliest first.
_NAMES = {
    "user_id": [
        f"{_PERSON}({_KEY}|name|token)?|uid",
        rf"{_PERSON}\w*id|anonymousid",
        "(applicant|candidate|jobseeker|student|learner|subscriber|listener|viewer|patron)id",
        r"(customer)?email",
    ],
    "basket_id": [
        f"(invoice|order|basket|cart|transaction|receipt|session|visit){_KEY}|invoice|basket"
    ],
    "item_id": [
        "itemid|item|handle",
        f"{_THING}{_KEY}",
        r"parentasin|\w*sku|asin|isbn\d*|product",
    ],
    # In a catalog these may as well name what an item belongs to, so they count only in a log.
    "logged_item": ["(job|vacancy|course|listing|recipe|episode|content|story|object)id"],
    "any_id": ["id", rf"\w+{_KEY}"],
    "item_a": [r"\w*[^\W\d](a|1)", r"(from|source|left)\w*"],
    "item_b": [r"\w*[^\W\d](b|2)", r"(to|target|right)\w*"],
    "rating": ["rating|stars?|score|overall", r"\w+rating|rating\w+"],
    "remark": ["tags?|keywords?|labels?|comment|review|text"],
    "title": [r"(product|item|book|movie)?(title|name)", "description"],
    "expires": [r"expir\w*|validuntil|validto|enddate|until"],
    "variants": [
        r"(item|product|variant)group(id|code)?|groupid",
        r"(parent|master|style|family)(item|product)?(id|sku|asin|code|no|number)|parent",
        "handle|productid",
    ],
    "count": ["count|frequency|freq|n|coviews|views|weight"],
    "quantity": [r"\w*quantity|qty|units"],
    "type": [EVENT_TYPE],
    "verdict": [
        r"(is|would|do)?(recommend|like)(s|d|ed|ation)?|votedup|thumbs?(up)?|(is)?positive"
    ],
    "number": [r"age|(unit|list)?price"],
    "time": [r"\w*timestamp|time|ts|datetime", r"\w*(time|date|edat)\w*|day"],
    "published": [r"\w*(publi|release)\w*|pub\w*", r"(creat|added|launch)\w*|\w*date\w*|year"],
}
MOST_VARIANTS = 30
"""With more items than this for each value, a column holds categories."""
Role = Literal["catalog", "log", "coviews", "side", "users", "queries"]


@dataclass(frozen=True, eq=False)
class InputTable:
    sample: FileSample
    known_user: str | None = None
    """A column that the other files show to be the user, whatever its name."""

    def named(self, role: str, among: Iterable[str] | None = None) -> list[str]:
        """The columns whose names fit, the likeliest first. `a.b` and `b:type` count as `b` too."""
        names = list(self.sample.columns if among is None else among)
        spellings = {
            n: {loosely(n), loosely(n.rpartition(".")[2].partition(":")[0])} for n in names
        }
        fits = (
            n for p in _NAMES[role] for n in names if any(re.fullmatch(p, s) for s in spellings[n])
        )
        return list(dict.fromkeys(fits))

    @cached_property
    def filled(self) -> dict[str, list[Value]]:
        return {n: [v for v in cells if v is not None] for n, cells in self.sample.columns.items()}

    @cached_property
    def counts(self) -> dict[str, Counter[Value]]:
        return {name: Counter(cells) for name, cells in self.filled.items()}

    @property
    def has_header(self) -> bool:
        return "names" not in self.sample.settings

    @cached_property
    def dated(self) -> list[str]:
        """A number is a date only under a date's name, since ids look like epoch seconds too."""
        by_name = {*self.named("time"), *self.named("published"), *self.named("expires")}
        return [
            name
            for name, cells in self.filled.items()
            if mostly(cells, values.is_date, 0.5 if name in by_name else 0.95)
            and (name in by_name or not self.has_header or not mostly(cells, values.is_number))
        ]

    @cached_property
    def ids(self) -> list[str]:
        """The columns that could hold ids, the likeliest as an item's first."""
        taken = {
            *self.dated,
            *self.named("user_id"),
            self.known_user,
            *self.named("basket_id"),
            self.rating,
            self.type,
        }
        free = [n for n, cells in self.filled.items() if n not in taken and cells]
        shaped = [name for name in free if mostly(self.filled[name], values.is_id)]
        return list(
            dict.fromkeys([*self.named("item_id", free), *self.named("any_id", shaped), *shaped])
        )

    @cached_property
    def key(self) -> str | None:
        """The column with one value for each item. Rows without a title are variants of others."""
        titles = self.named("title")[:1]
        rows = [at for at, v in enumerate(self.sample.columns[titles[0]]) if v] if titles else []
        rows = rows or list(range(self.sample.rows))
        named = self.named("item_id", self.ids)
        first = [name for name in list(self.sample.columns)[:1] if name in self.ids]
        for name in [*named, *self.named("any_id", self.ids), *first]:
            cells = self.sample.columns[name]
            if len({cells[at] for at in rows} - {None}) > 0.9 * len(rows):
                return name
        return None

    @cached_property
    def user(self) -> str | None:
        """Analytics exports leave `user_id` empty for visitors, and fill another column."""
        named = [name for name in self.named("user_id") if self.filled[name]]
        full = [name for name in named if len(self.filled[name]) >= self.sample.rows / 2]
        return next(iter(full or named), self.known_user)

    @cached_property
    def basket(self) -> str | None:
        """In a log of views and orders, most rows have no order."""
        least = 0.9 * self.sample.rows if self.user else 1
        return next((n for n in self.named("basket_id") if len(self.filled[n]) >= least), None)

    @cached_property
    def type(self) -> str | None:
        """The column that says what happened.

        A product's type has the same name, and other values.
        """
        few = (name for name in self.named("type") if len(self.counts[name]) <= 50)
        meant = (name for name in few if any(map(values.meaning_of, self.counts[name])))
        is_full = self.verdict and len(self.filled[self.verdict]) == self.sample.rows
        return next(meant, self.verdict if is_full else None)

    @cached_property
    def verdict(self) -> str | None:
        """The column that says, by yes or no, whether the user liked the item."""
        for name in self.named("verdict"):
            if self.counts[name] and all(map(values.meaning_of_verdict, self.counts[name])):
                return name
        return None

    @cached_property
    def rating(self) -> str | None:
        numeric = [name for name, cells in self.filled.items() if mostly(cells, values.is_number)]
        if self.has_header:
            return next(iter(self.named("rating", numeric)), None)
        return next((name for name in numeric[2:] if 1 < len(self.counts[name]) <= 11), None)

    @cached_property
    def time(self) -> str | None:
        return next(iter([*self.named("time", self.dated), *self.dated]), None)

    @cached_property
    def expires(self) -> str | None:
        """It may be empty today, and not tomorrow."""
        empty = [name for name, cells in self.filled.items() if not cells]
        return next(iter(self.named("expires", [*self.dated, *empty])), None)

    @cached_property
    def published(self) -> str | None:
        dated = [name for name in self.dated if name != self.expires]
        years = [n for n in self.named("published") if mostly(self.filled[n], values.is_year)]
        unnamed = [name for name in dated if not re.search("(?i)updat|modif", name)]
        return next(iter([*self.named("published", unnamed), *years, *unnamed]), None)

    @cached_property
    def role(self) -> Role:
        width = len(self.sample.columns)
        if width == 1:
            return "users" if self.user else "queries"
        ends = [self.named(end)[:1] for end in ("item_a", "item_b")]
        if self.has_header and width <= 3 and all(ends) and ends[0] != ends[1]:
            return "coviews"
        if self.user or self.basket:
            is_one_each = self.user and len(self.counts[self.user]) == self.sample.rows
            if is_one_each and not (self.named("item_id") or self.rating or self.basket):
                return "users"
            is_item_each = self.key and self.key in self.named("item_id")
            is_judged = self.rating or self.verdict
            if is_item_each and self.named("title") and not (is_judged or self.basket):
                return "catalog"
            return "side" if self.named("remark") and not is_judged and width <= 4 else "log"
        items = self.named("item_id")
        if self.key and (self.key in items or not (items and self.time)):  # else it numbers events
            return "catalog"
        return "log" if self.dated or self.rating or not self.fields(self.ids[:1]) else "side"

    def variants(self, key: str) -> str | None:
        """The column that says which items are one product, by its name and its few repeats."""
        for name in self.named("variants"):
            pairs = zip(self.sample.columns[name], self.sample.columns[key], strict=True)
            sizes = Counter(product for product, _ in {*pairs} if product is not None)
            if name != key and len(sizes) < sizes.total() <= MOST_VARIANTS * len(sizes):
                return name
        return None

    def fields(self, without: Sequence[str | None]) -> dict[str, dict[str, object]]:
        """The fields of a table that has a row or more for each item.

        In a log, only remarks describe the item.
        """
        is_log = self.user and self.role == "side"
        names = self.named("remark")[:1] if is_log else list(self.sample.columns)
        guessed = {n: values.field_of(self.filled[n]) for n in names if n not in without}
        numbers = [
            n for n in self.named("number", guessed) if mostly(self.filled[n], values.is_number)
        ]
        return self._with_titles(guessed | {name: {"kind": "number"} for name in numbers})

    def _with_titles(self, guessed: dict[str, dict[str, object]]) -> dict[str, dict[str, object]]:
        """A title is text, however short."""
        titles = {name: {"kind": "text"} for name in self.named("title")}
        return {name: {**titles.get(name, field)} for name, field in guessed.items() if field}

    def item_fields(self, item: str) -> dict[str, dict[str, object]]:
        """The columns of a log that the item decides, such as its name."""
        found = {}
        for name in self.sample.columns:
            if (
                name in (item, self.user, self.basket, self.type, *self.dated)
                or len(self.counts[name]) < 2
            ):
                continue
            by_item: dict[Value, Counter[Value]] = defaultdict(Counter)
            for key, value in zip(
                self.sample.columns[item], self.sample.columns[name], strict=True
            ):
                if value is not None:
                    by_item[key][value] += 1
            commonest = [counts.most_common(1)[0] for counts in by_item.values()]
            repeats = len(self.filled[name]) - len(by_item)
            agreeing = sum(count - 1 for _, count in commonest) / max(1, repeats)
            by_chance = self.counts[name].most_common(1)[0][1] / len(self.filled[name])
            if agreeing - by_chance > 0.7 * (1 - by_chance):
                found[name] = values.field_of([value for value, _ in commonest])
        return self._with_titles(found)

    def share_in(self, name: str, other: InputTable, theirs: str) -> float:
        """The share of a column's values that the other table's column holds too."""
        known = other.counts[theirs]
        found = sum(count for value, count in self.counts[name].items() if value in known)
        return found / max(1, len(self.filled[name]))


@dataclass(frozen=True)
class Link:
    """A column of a table that names a catalog's items."""

    column: str
    key: str
    share: float
    """Of the table's rows, those whose item is in the catalog."""


def with_role(tables: Sequence[InputTable], role: Role) -> list[InputTable]:
    return [table for table in tables if table.role == role]


def link(table: InputTable, catalog: InputTable, key: str | None = None) -> Link | None:
    """Small whole numbers overlap by chance, so a name or a clear lead must decide between them."""
    unique = [n for n in catalog.ids if len(catalog.counts[n]) > 0.9 * catalog.sample.rows]
    keys = [key] if key else list(dict.fromkeys([str(catalog.key), *unique]))
    found = [Link(n, key, table.share_in(n, catalog, key)) for key in keys for n in table.ids]
    least = 0.2 if catalog.sample.is_whole else 0.001
    found = [pair for pair in found if pair.share >= max(least, 0.5 * max(f.share for f in found))]
    named = {*table.named("item_id"), *table.named("any_id")}
    same = [
        pair for pair in found if table.has_header and loosely(pair.column) == loosely(pair.key)
    ]
    same = [pair for pair in same if loosely(pair.key) != "id"]
    if chosen := same or [pair for pair in found if pair.column in table.named("item_id")]:
        return chosen[0]

    def covered(pair: Link) -> float:
        return catalog.share_in(pair.key, table, pair.column)

    found = [pair for pair in found if pair.column in named] or found
    found.sort(key=covered, reverse=True)
    is_clear = len(found) == 1 or (found and covered(found[0]) > 1.5 * covered(found[1]))
    return found[0] if is_clear else None
