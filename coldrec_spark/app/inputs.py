"""Each job's inputs: the columns that it wants, read from files or from a user's DataFrames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.app.log_catalog import filled, items_of, log_shape
from coldrec_spark.core.columns import column_name
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import ConfigError, InputError
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.core.terms import load_models
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, Rows, stage, warn
from coldrec_spark.features.likes import without_zeros
from coldrec_spark.features.rules import RuleTables
from coldrec_spark.inputs.conditions import mentions
from coldrec_spark.inputs.reading import Input, Period, read_input
from coldrec_spark.inputs.source import Kind, Shape, Source
from coldrec_spark.items.data import ItemData

Given = Source | DataFrame
ITEM: dict[str, Kind] = {"item_id": "id"}
CATALOG_EXTRAS: dict[str, Kind] = {"published": "date", "expires": "date", "title": "any"}
EVENTS = Shape({"user_id": "user", **ITEM}, {"time": "time", "weight": "count"})
BASKETS = Shape({"basket_id": "user", **ITEM}, EVENTS.optional)
DOMAIN = Shape(EVENTS.required, {**EVENTS.optional, "rating": "number"})
COVIEWS = Shape({"item_a": "id", "item_b": "id"}, {"count": "count"})


@dataclass(frozen=True)
class _Read(Noted):
    found: Input


@dataclass
class Inputs:
    """Reads inputs for one run, and remembers what it saw."""

    engine: Engine
    as_of: date
    lookback_days: int | None = None
    seen: dict[str, Input] = field(default_factory=dict)
    mentioned: str = ""
    """Text that names more of the catalog's columns, such as the SQL of `rules.eligible`."""
    _items: DataFrame | None = None
    _unmatched: dict[str, int] = field(default_factory=dict)
    _versions: dict[str, int] = field(default_factory=dict)

    def read(self, name: str, given: Given, shape: Shape, by: str | None = None) -> DataFrame:
        """`by` names the column that says when a row came to exist."""
        end = epoch(self.as_of) + DAY
        start = end - self.lookback_days * DAY if self.lookback_days and by == "time" else None
        start = None if name == "catalog" else start  # an item's first event may be long ago
        period = Period(by, end, start) if by else None
        read = stage(f"reading {name}")(_read)(
            self.engine, name, given, shape, period, self._versions
        )
        self.seen[name] = read.found
        return read.found.frame

    def optional(self, name: str, given: Given | None, shape: Shape) -> DataFrame | None:
        return None if given is None else self.read(name, given, shape)

    def described(self) -> dict[str, dict[str, Any]]:
        return {
            n: {"rows": i.rows, "version": i.version, "latest": i.latest}
            for n, i in self.seen.items()
        }

    def item_data(
        self,
        settings: ItemSettings,
        given: Mapping[str, Given | None],
        side_tables: Mapping[str, Given],
    ) -> ItemData:
        """`given` holds `catalog`, and maybe `coviews`, `events`, `queries` and rules' tables."""
        load_models(settings.fields.values())
        wanted: dict[str, dict[str, Kind]] = {
            name: {settings.column_of(name): "vector" if own.kind == "vector" else "any"}
            for name, own in settings.fields.items()
        }
        own_columns = {
            c: kind
            for name in wanted
            if name not in side_tables
            for c, kind in wanted[name].items()
        }
        catalog = self.catalog(
            given["catalog"], {**dict.fromkeys(settings.rules.columns, "any"), **own_columns}
        )
        if settings.new_since and "published" not in catalog.columns:
            warn("new_since has no effect: the catalog has no `published` column.")
        coviews = self.optional("coviews", given.get("coviews"), COVIEWS)
        if coviews is not None and "count" not in coviews.columns:
            coviews = coviews.withColumn("count", F.lit(1.0))
        events = given.get("events")
        events = None if events is None else self._item_events(events)
        frames = {
            name: self.read(f"fields.{name}", side, Shape({**ITEM, **wanted[name]}))
            for name, side in side_tables.items()
        }
        queries = self.optional("queries", given.get("queries"), Shape(ITEM))
        return ItemData(
            catalog, frames, coviews, events, queries, self.rule_tables(given, "query_id")
        )

    def _item_events(self, given: Given) -> DataFrame:
        """Where the config names baskets, they stand in for the users."""
        if not (isinstance(given, Source) and given.columns.get("basket_id") is not None):
            return self.read("events", given, EVENTS, "time")
        baskets = self.read("events", given, BASKETS, "time")
        return baskets.withColumn("user_id", F.col("basket_id"))

    def cross_domain_data(
        self,
        settings: CrossDomainSettings,
        given: Mapping[str, Given | None],
        domains: Mapping[str, Given],
        scoring: bool = False,
    ) -> CrossDomainData:
        """`given` holds any of `users`, `predict`, `catalog` and the rules' tables.

        A saved model stands alone, so for `scoring` a domain may be empty or absent.
        """
        rules, shape = settings.rules, replace(DOMAIN, may_be_empty=scoring)
        if not domains or not (scoring or (settings.target in domains and len(domains) > 1)):
            raise ConfigError(f"domains must hold the target, '{settings.target}', and a source.")
        if (rules.columns or rules.eligible) and given.get("catalog") is None:
            raise ConfigError("rules.eligible, rules.same and rules.group need a `catalog`.")
        if rules.same and given.get("users") is None:
            raise ConfigError("rules.same needs `users`, with a column of that name.")
        frames = {
            name: without_zeros(
                self.read(f"domains.{name}", domains[name], shape, "time"),
                settings.ratings.zero_is_unrated,
            )
            for name in sorted(domains)
        }
        rows = sum(self.seen[f"domains.{name}"].rows for name in domains)
        if given.get("predict") and not scoring and "rating" not in frames[settings.target].columns:
            raise InputError(
                f"`predict` needs ratings, and domains.{settings.target} has no column 'rating'."
            )
        catalog = given.get("catalog")
        catalog = (
            None if catalog is None else self.catalog(catalog, dict.fromkeys(rules.columns, "any"))
        )
        same: dict[str, Kind] = {column_name(rules.same): "any"} if rules.same else {}
        users = self.optional("users", given.get("users"), Shape({"user_id": "id", **same}))
        pairs = self.optional("predict", given.get("predict"), Shape({"user_id": "id", **ITEM}))
        return CrossDomainData(
            frames, users, pairs, catalog, self.rule_tables(given, "user_id"), rows
        )

    def catalog(self, given: Given | None, columns: Mapping[str, Kind]) -> DataFrame:
        """One row for each id."""
        assert given is not None
        if isinstance(given, Source) and given.from_log:
            log = self.read("catalog", given, log_shape(given, columns), "time")
            named = [name for name in log.columns if mentions(self.mentioned, [name])]
            items = items_of(log, (*columns, *named))
            found = replace(self.seen["catalog"], frame=items.frame, is_kept=True)
            self.seen["catalog"] = replace(found, rows=items.counts["items_from_log"])
        else:
            self.read("catalog", given, Shape({**columns, **ITEM}, CATALOG_EXTRAS), "published")
        self._items = _distinct(self.seen["catalog"], "catalog", "item_id", tuple(columns)).frame
        return self._items

    def users(self, given: Given, columns: Mapping[str, Kind]) -> DataFrame:
        """One row for each id."""
        self.read("users", given, Shape({**columns, "user_id": "id"}))
        return _distinct(self.seen["users"], "user", "user_id", tuple(columns)).frame

    def unmatched(self, name: str) -> int:
        """The rows of an input whose `item_id` is not in the catalog."""
        if name not in self._unmatched and self._items is not None:
            strays = self.seen[name].frame.join(self._items, "item_id", "left_anti")
            self._unmatched[name] = strays.count()
        return self._unmatched.get(name, 0)

    def rule_tables(self, given: Mapping[str, Given | None], key: str) -> RuleTables:
        ids, pairs = Shape(ITEM, may_be_empty=True), Shape({key: "id", **ITEM}, may_be_empty=True)
        shapes = {"eligible_items": ids, "blocked": ids, "exclusions": pairs}
        return RuleTables(
            **{n: self.optional(f"rules.{n}", given.get(n), s) for n, s in shapes.items()}
        )


def _read(
    engine: Engine,
    name: str,
    given: Given,
    shape: Shape,
    period: Period | None,
    versions: dict[str, int],
) -> _Read:
    found = read_input(engine.spark, name, given, shape, period, versions)
    warnings = list(found.warnings)
    if period and period.start is not None and "time" not in found.frame.columns:
        warnings.append(f"lookback_days does not limit {name}, which has no `time` column.")
    if bad := found.skipped.get("bad"):
        warnings.append(f"{bad:,} bad rows of {name} are left out, and kept in rejected_rows.")
    skipped = {f"{name}.{why}": count for why, count in found.skipped.items()}
    return _Read(found, counts=skipped, warnings=warnings)


@stage("distinct ids")
def _distinct(found: Input, what: str, key: str, columns: Sequence[str]) -> Rows:
    """Of a repeated id: a row with any of the `columns`, then the latest, then the fullest."""
    rows = found.frame if found.is_kept else keep(found.frame, eager=False)
    has = {field.name: filled(field).isNotNull() for field in rows.schema}
    facts = totals(rows, _ids=F.count_distinct(key), **{n: F.count_if(has[n]) for n in columns})
    if repeats := found.rows - facts["_ids"]:
        is_filled = F.array_contains(F.array(F.lit(False), *(has[n] for n in columns)), True)
        latest = [F.desc("published")] if "published" in has else []
        fullness = F.array_size(F.array_remove(F.array(*has.values()), False))
        content = F.xxhash64(F.to_json(F.struct(*sorted(has))))
        order = Window.partitionBy(key).orderBy(is_filled.desc(), *latest, fullness.desc(), content)
        rows = keep(rows.withColumn("_at", F.row_number().over(order)).where("_at = 1").drop("_at"))
    warnings = [
        f"The {what} column '{name}' is empty in every row, so it tells nothing. Name another "
        "with the field's `column`, or remove the field."
        for name in columns
        if not facts[name] and found.rows
    ]
    return Rows(rows, counts={f"repeated_{what}_ids": repeats}, warnings=warnings)
