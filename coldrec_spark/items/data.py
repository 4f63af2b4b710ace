"""The item job's inputs, and what every method makes of them first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.settings import RuleSettings, day_number
from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.engine.frames import counts, keep, totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, Rows, stage
from coldrec_spark.features import co_use, rules
from coldrec_spark.features.catalog import day_published, is_listed
from coldrec_spark.features.content import count_terms, vocabulary_of
from coldrec_spark.features.likes import distinct_views
from coldrec_spark.features.rules import RuleTables
from coldrec_spark.items import warmup


@dataclass(frozen=True, eq=False)
class ItemData:
    """Checked and typed, and without what is later than `as_of`."""

    catalog: DataFrame
    """`item_id` (distinct), the fields' columns, and optionally `published`."""
    side_tables: Mapping[str, DataFrame] = field(default_factory=dict)
    """By field name: `item_id` and the field's column."""
    coviews: DataFrame | None = None
    """`item_a, item_b, count`"""
    events: DataFrame | None = None
    """`user_id, item_id`, and optionally `time` and `weight`."""
    queries: DataFrame | None = None
    """`item_id`"""
    rules: RuleTables = field(default_factory=RuleTables)
    new_items: DataFrame | None = None
    """`item_id`: the new items, whatever the dates say. Evaluation holds items out with it."""
    hidden_pairs: DataFrame | None = None
    """`item_a < item_b`: co-views that evaluation keeps out of training."""

    @cached_property
    def is_dated(self) -> bool:
        return "published" in self.catalog.columns


@dataclass(frozen=True, eq=False)
class Catalog(Noted):
    terms: DataFrame
    """`item_id, _day, _new, _candidate, _match, _group`, and the fields' terms."""
    in_scope: DataFrame
    """The candidates before any rule, so that a rule never changes a score."""
    size: int
    candidates: int
    first_day: int | None
    """That of the oldest item that may be a candidate. No pair has coexisted for longer."""


@dataclass(frozen=True)
class Items:
    """One day's items. Each property is computed once, at its first use."""

    engine: Engine
    data: ItemData
    settings: ItemSettings

    @property
    def all_to_all(self) -> bool:
        data = self.data
        has_no_newness = not (data.is_dated or data.events or data.coviews)
        return data.new_items is None and (self.settings.scope == "all" or has_no_newness)

    @cached_property
    def views(self) -> DataFrame | None:
        return self.data.events and distinct_views(self.data.events, self.data.catalog).frame

    @cached_property
    def co_views(self) -> co_use.Pairs | None:
        data, settings, hidden = self.data, self.settings, self.data.hidden_pairs
        if self.views is not None:
            sessions, seed = settings.sessions, settings.seed
            return co_use.from_views(self.engine, self.views, sessions, seed, hidden)
        if data.coviews is None:
            return None
        return co_use.from_pairs(self.engine, data.coviews, data.catalog, hidden)

    @property
    def pairs(self) -> DataFrame | None:
        """`item_a, item_b, count`"""
        return self.co_views.frame if self.co_views else None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.settings.fields, self.settings.text, self.settings.explains)

    @cached_property
    def catalog(self) -> Catalog:
        data, settings, coviewed = self.data, self.settings, None
        if not data.is_dated and data.new_items is None:
            coviewed = self.views if self.views and data.hidden_pairs is None else self.pairs
        newness = (settings.as_of, settings.first_new_day, self.all_to_all, coviewed)
        return describe(self.engine, data, self.vocabulary, settings.rules, *newness)

    @cached_property
    def queries(self) -> DataFrame:
        """The terms of each query. One that is not in the catalog has none."""
        terms = self.catalog.terms
        if self.data.queries is not None:
            return look_up(self.engine, self.data.queries, terms).frame
        return terms if self.all_to_all else terms.where(~F.col("_new"))

    @cached_property
    def activity(self) -> warmup.Activity | None:
        today, size = day_number(self.settings.as_of), self.settings.hybrid.audience_size
        if self.co_views is None:
            return None
        return warmup.activity(self.co_views, self.views, self.catalog.in_scope, today, size)

    @property
    def candidates(self) -> DataFrame:
        return self.catalog.terms.where("_candidate")


@stage("terms")
def describe(
    engine: Engine,
    data: ItemData,
    vocabulary: Vocabulary,
    rule_settings: RuleSettings,
    as_of: date,
    first_new_day: date,
    all_to_all: bool,
    coviewed: DataFrame | None,
) -> Catalog:
    """Without dates, an item is new unless it is in the views or pairs that are `coviewed`."""
    items = rules.annotate(data.catalog, rule_settings, data.rules, as_of)
    items = items.withColumn("_day", day_published(items))
    if data.new_items is not None:
        items = is_listed(items, data.new_items, "_new")
    elif coviewed is not None:
        items = is_listed(items, co_use.co_used_items(coviewed), "_new")
        items = items.withColumn("_new", ~F.col("_new"))
    else:
        is_recent = F.col("_day") >= day_number(first_new_day)
        items = items.withColumn("_new", F.coalesce(is_recent, F.lit(not data.is_dated)))
    in_scope = F.col("_new") | F.lit(all_to_all)
    items = items.withColumn("_candidate", F.col("_eligible") & in_scope)
    carried = ("item_id", "_day", "_new", "_candidate", "_match", "_group")
    terms = count_terms(engine, items, data.side_tables, vocabulary, carried)
    found = totals(
        terms,
        items=F.count("*"),
        new_items=F.count_if("_new"),
        eligible_candidates=F.count_if("_candidate"),
        first_day=F.min(F.when(in_scope, F.col("_day"))),
    )
    first_day = found.pop("first_day")
    size, candidates = found["items"], found["eligible_candidates"]
    return Catalog(terms, terms.where(in_scope), size, candidates, first_day, counts=found)


@stage("queries")
def look_up(engine: Engine, queries: DataFrame, terms: DataFrame) -> Rows:
    given = queries.select("item_id").distinct().join(terms, "item_id", "left")
    found = keep(given.repartition(engine.partitions), eager=False)
    unknown = F.count_if(F.col("_new").isNull())
    return Rows(found, counts=counts(found, queries_outside_catalog=unknown))
