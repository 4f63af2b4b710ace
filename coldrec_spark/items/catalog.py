"""The catalog as it stands on `as_of`: which items are new, and for how long they have existed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.items.settings import ItemSettings
from coldrec_spark.ranking.rules import RuleTables


@dataclass(frozen=True)
class ItemData:
    """The job's inputs, checked and typed, without what is later than `as_of`."""

    catalog: DataFrame
    """`item_id` (distinct), the fields' columns, and optionally `published`."""
    sides: Mapping[str, DataFrame] = field(default_factory=dict)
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

    @property
    def is_dated(self) -> bool:
        return "published" in self.catalog.columns

    @property
    def has_behaviour(self) -> bool:
        return self.coviews is not None or self.events is not None


def day_published(catalog: DataFrame) -> Column:
    """Days since 1970, or null."""
    if "published" not in catalog.columns:
        return F.lit(None).cast("long")
    return F.floor(F.unix_seconds("published") / DAY)


def mark_new(
    items: DataFrame, data: ItemData, coviewed: DataFrame | None, settings: ItemSettings
) -> DataFrame:
    """Adds `_day` and `_new`. Without dates, new means that an item is not among `coviewed`."""
    items = items.withColumn("_day", day_published(items))
    listed = coviewed if data.new_items is None else data.new_items
    if listed is None:
        is_recent = F.col("_day") >= epoch(settings.first_new_day) // DAY
        return items.withColumn("_new", F.coalesce(is_recent, F.lit(not data.is_dated)))
    items = items.join(listed.select("item_id", F.lit(True).alias("_listed")), "item_id", "left")
    is_listed = F.col("_listed").isNotNull()
    return items.withColumn("_new", ~is_listed if data.new_items is None else is_listed)


def days_alive(day: Column, settings: ItemSettings) -> Column:
    return epoch(settings.as_of) // DAY - day + settings.duration.horizon_days


def duration_factor(longest: float, power: float, settings: ItemSettings) -> Column:
    """An item's age over the longest coexistence. A pair's duration is the smaller of its two."""
    if longest <= 0:
        return F.lit(1.0)
    return F.pow(F.least(days_alive(F.col("_day"), settings) / longest, F.lit(1.0)), F.lit(power))
