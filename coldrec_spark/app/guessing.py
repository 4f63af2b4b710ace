"""`coldrec init`: guess a config from the first rows of a user's files. It needs no Spark."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import InputError
from coldrec_spark.inputs.header import SEPARATORS, read_rows
from coldrec_spark.inputs.naming import loosely
from coldrec_spark.inputs.source import Source
from coldrec_spark.inputs.text import decoded

SAMPLE_ROWS = 2000
SAMPLE_BYTES = 1 << 21
_NAMES = {
    "user_id": r"(user|customer|member|visitor|account|reviewer|session)(id|key|name)?|uid",
    "item_a": r"\w*[^\W\d](a|1)|from\w*|source\w*|left\w*",
    "item_b": r"\w*[^\W\d](b|2)|to\w*|target\w*|right\w*",
    "item_id": r"itemid|item|id|sku|asin|isbn|product|\w+id",
    "rating": r"rating|stars?|score|overall|\w+rating|rating\w+",
    "description": r"tags?|keywords?|labels?|comment|review|text",
    "expires": r"expir\w*|validuntil|validto|enddate|until",
    "count": r"count|frequency|freq|n|coviews|views|weight",
    "time": r"time|timestamp|ts|date|datetime|\w+(time|date|edat)",
    "published": r"pub\w*|release\w*|created\w*|added\w*|date|\w+date",
}
_DATE = re.compile(r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4}.*|\d{1,2} \w{3,9} \d{4}.*|\d{10}|\d{13}")


@dataclass(frozen=True)
class Sample:
    path: Path
    columns: dict[str, list[Any]]

    def named(self, role: str, among: Iterable[str] | None = None) -> str | None:
        """The column that a role's earliest pattern matches."""
        patterns = re.split(r"\|(?![^(]*\))", _NAMES[role])
        names = list(self.columns if among is None else among)
        return next((n for p in patterns for n in names if re.fullmatch(p, loosely(n))), None)

    def values(self, name: str) -> list[Any]:
        return [value for value in self.columns[name] if value not in (None, "")]

    def distinct(self, name: str) -> set[str]:
        return set(map(str, self.values(name)))

    def is_unique(self, name: str) -> bool:
        return len(self.distinct(name)) > 0.9 * len(self.columns[name])

    @property
    def user(self) -> str | None:
        return self.named("user_id")

    @property
    def item(self) -> str:
        free = [name for name in self.columns if name != self.user]
        if not self.user and self.is_unique(free[0]) and " " not in "".join(self.distinct(free[0])):
            free = [name for name in free if self.is_unique(name)]  # the others are foreign keys
        return self.named("item_id", free) or free[0]

    @property
    def role(self) -> str:
        if len(self.columns) == 1:
            return "users" if self.user else "queries"
        ends = [self.named(end) for end in ("item_a", "item_b")]
        if len(self.columns) <= 3 and all(ends) and ends[0] != ends[1]:
            return "coviews"
        if self.user:
            return "side" if self.named("description") and not self.named("rating") else "events"
        return "catalog" if self.is_unique(self.item) else "side"

    def date(self, role: str) -> str | None:
        dated = [n for n in self.columns if n != self.item and _all(self.values(n), _is_date)]
        expires = self.named("expires", dated)
        if role == "expires":
            return expires
        dated = [name for name in dated if name != expires]
        return self.named(role, dated) or next(iter(dated), None)

    def fields(self) -> dict[str, dict[str, str]]:
        """In a log, only what users wrote describes the item."""
        names = [self.named("description")] if self.user else self.columns
        guessed = {name: _field(self.values(name)) for name in names if name and name != self.item}
        return {name: kind for name, kind in guessed.items() if kind}


def guess_config(paths: list[Path], folder: Path, encoding: str) -> str:
    """A commented config whose paths start at `folder`."""
    by_role: dict[str, list[Sample]] = {}
    for sample in (_sample(path, encoding) for path in paths):
        by_role.setdefault(sample.role, []).append(sample)

    def source(sample: Sample, **roles: str | None) -> str:
        spec: dict[str, Any] = {"path": os.path.relpath(sample.path, folder)}
        renamed = {
            ours: theirs
            for ours, theirs in roles.items()
            if theirs and loosely(theirs) != loosely(ours)
        }
        spec |= {"columns": renamed} if renamed else {}
        spec |= {"encoding": encoding} if encoding != "utf-8" else {}
        return _yaml(spec if len(spec) > 1 else spec["path"])

    def events(log: Sample, **more: str | None) -> str:
        return source(log, user_id=log.user, item_id=log.item, time=log.date("time"), **more)

    lines = ["# Guessed from the first rows of each file: read it, then run `coldrec check` on it."]
    logs, catalogs = by_role.get("events", []), by_role.get("catalog", [])
    # Logs without ratings that all name the catalog's items are parts of one log, not domains.
    known = catalogs[0].distinct(catalogs[0].item) if catalogs else set()
    is_one_log = all(log.distinct(log.item) & known and not log.named("rating") for log in logs)
    if len(logs) > 1 and not is_one_log:
        names = [column_name(log.path.name.partition(".")[0]) for log in logs]
        names = [
            name if names.count(name) == 1 else f"{name}_{at}" for at, name in enumerate(names, 1)
        ]
        lines += [
            "job: cross_domain",
            "output: out/cross_domain",
            "domains:",
        ]
        lines += [
            f"  {_yaml(n)}: {events(log, rating=log.named('rating'))}"
            f"  # {'ratings' if log.named('rating') else 'no rating column: a row means liking'}"
            for n, log in zip(names, logs, strict=True)
        ]
        lines.append(
            f"target: {_yaml(names[-1])}  # the domain to recommend in; the last file was taken"
        )
        lines += [
            f"catalog: {source(one, item_id=one.item)}  # the target's items"
            for one in catalogs[:1]
        ]
        lines += [f"users: {source(one, user_id=one.user)}" for one in by_role.get("users", [])[:1]]
        return "\n".join([*lines, "k: 30", ""])
    if not catalogs:
        raise InputError(
            "No file looks like a catalog (one row for each item), nor do two look "
            "like ratings (a user and an item in each row)."
        )
    catalog, published = catalogs[0], catalogs[0].date("published")
    dates = {"published": published, "expires": catalog.date("expires")}
    lines += [
        "job: items",
        "output: out/items",
        f"catalog: {source(catalog, item_id=catalog.item, **dates)}",
    ]
    lines.append("fields:  # kind: text, category or vector; each may take a weight")
    if not (fields := catalog.fields()):
        raise InputError(
            f"{catalog.path} has no column that looks like text, a category or a vector."
        )
    lines += [f"  {_yaml(column_name(name))}: {_yaml(kind)}" for name, kind in fields.items()]
    for side in [*catalogs[1:], *by_role.get("side", [])]:
        for name, kind in side.fields().items():
            key = column_name(f"{side.path.stem} {name}" if name in fields else name)
            lines += [f"  {_yaml(key)}:", *(f"    {k}: {_yaml(v)}" for k, v in kind.items())]
            lines += [f"    column: {_yaml(name)}"] if column_name(name) != key else []
            lines.append(f"    source: {source(side, item_id=side.item)}")
    for pairs in by_role.get("coviews", [])[:1]:
        roles = {role: pairs.named(role) for role in ("item_a", "item_b", "count")}
        lines.append(f"coviews: {source(pairs, **roles)}")
    lines += [f"{'# ' * ('coviews' in by_role)}events: {events(log)}" for log in logs[:1]]
    if len(logs) > 1:
        lines.append("# Only the first log is named: to read them all, make its path a glob.")
    lines += [f"queries: {source(one, item_id=one.item)}" for one in by_role.get("queries", [])[:1]]
    if published:
        lines.append(
            "new_within_days: 30  # or new_since: 2024-01-31. The "
            "run's date is `as_of`, by default today"
        )
    else:
        lines.append("# No date column was found, so an item is new if it has no co-views.")
    return "\n".join(
        [*lines, "# scope: all  # makes every item a query and a candidate", "k: 30", ""]
    )


def _sample(path: Path, encoding: str) -> Sample:
    files = (
        sorted(
            f
            for f in path.rglob("*")
            if f.is_file() and not re.search(r"(^|/)[_.]", f.relative_to(path).as_posix())
        )
        if path.is_dir()
        else [path]
    )
    if not files or not files[0].is_file():
        raise InputError(f"{path} does not exist, or is an empty folder.")
    if {".parquet", ".pq"} & {*files[0].suffixes}:
        return Sample(path, pyarrow.dataset.dataset(files[0]).head(SAMPLE_ROWS).to_pydict())
    with pa.input_stream(files[0]) as stream:
        text = decoded(
            stream.read(SAMPLE_BYTES),
            Source(path=str(path), encoding=encoding),
            f"{path} (see --encoding)",
        )
    if text.lstrip().startswith("{"):
        lines = [
            line for line in islice(text.split("\n"), SAMPLE_ROWS) if line.rstrip().endswith("}")
        ]
        try:
            records = [json.loads(line) for line in lines]
        except ValueError as error:
            raise InputError(f"{path} is not JSON Lines: {error}") from None
        return Sample(
            path,
            {name: [r.get(name) for r in records] for name in {n: 0 for r in records for n in r}},
        )
    tables = [
        [row for row in read_rows(text, separator, count=SAMPLE_ROWS) if any(row)]
        for separator in SEPARATORS
    ]
    if not tables[0]:
        raise InputError(f"{path} is empty.")
    shapes = [Counter(map(len, rows)).most_common(1)[0] for rows in tables]
    best = max(
        range(len(tables)),
        key=lambda at: (
            shapes[at][0] > 1,
            round(shapes[at][1] / len(tables[at]), 1),
            shapes[at][0],
        ),
    )
    rows = [row for row in tables[best] if len(row) == shapes[best][0]]
    header, *rows = rows[
        next((at for at, row in enumerate(rows) if sum(map(bool, row)) > len(row) / 2), 0) :
    ]
    if any(map(_is_number, header)):
        raise InputError(f"{path} seems to have no header: write its config by hand, with `names`.")
    return Sample(path, {name: [row[at] for row in rows] for at, name in enumerate(header) if name})


def _field(values: list[Any]) -> dict[str, str]:
    if (
        not values
        or _all(values, _is_date)
        or _all(values, _is_number)
        or _all(values, lambda v: "://" in str(v)[:9])
    ):
        return {}
    if _all(values, lambda v: str(v).lower() in ("yes", "no", "y", "n", "true", "false")):
        return {}  # a flag is for rules
    if isinstance(values[0], list):
        return {
            "kind": "vector"
            if _all(values, lambda v: _all(v, lambda x: isinstance(x, float)))
            else "category"
        }
    texts = [str(value) for value in values]
    if _all(texts, lambda text: re.fullmatch(r"\[[-+\d.eE,\s]+\]", text)):
        return {"kind": "vector"}
    for separator in "|;,":
        parts = [part.strip() for text in texts for part in text.split(separator)]
        is_short = sum(len(part.split()) for part in parts) < 2.5 * len(parts)
        if (
            len(parts) > 1.1 * len(texts)
            and is_short
            and (separator == "|" or len(set(parts)) < len(parts) / 2)
        ):
            return {"kind": "category", "separator": separator}
    is_short = (
        sum(len(text.split()) for text in texts) < 3 * len(texts) and max(map(len, texts)) < 100
    )
    return {"kind": "category" if is_short and len(set(texts)) <= 0.6 * len(texts) else "text"}


def _all(values: list[Any], test: Any) -> bool:
    """Nearly all: a guess should survive a stray value."""
    return bool(values) and sum(bool(test(value)) for value in values) >= 0.95 * len(values)


def _is_date(value: Any) -> bool:
    return bool(_DATE.fullmatch(str(value)))


def _is_number(value: Any) -> bool:
    return bool(re.fullmatch(r"[-+]?\d[\d.,]*", str(value)))


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(inner)}" for key, inner in value.items()) + "}"
    is_plain = re.fullmatch(r"(\.\.?/|[A-Za-z_])[\w./-]*", value) and value.lower() not in (
        "yes",
        "no",
        "on",
        "off",
        "true",
        "false",
        "null",
    )
    return value if is_plain else json.dumps(value, ensure_ascii=False)
