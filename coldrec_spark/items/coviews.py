"""Co-views as pairs: `item_a < item_b, count`, within the catalog, one row for each pair."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import keep, seeded_hash, totals
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.engine.work import Work
from coldrec_spark.items.settings import EventSettings

MAX_VIEWS_PER_ITEM = 20


def from_pairs(work: Work, pairs: DataFrame, items: DataFrame) -> DataFrame:
    """A pair given several times, in either direction, keeps its largest count."""
    merged = pairs.groupBy(
        F.least("item_a", "item_b").alias("item_a"), F.greatest("item_a", "item_b").alias("item_b")
    ).agg(F.max("count").alias("count"), F.count("*").alias("rows"))
    for end in ("item_a", "item_b"):
        known = items.select(F.col("item_id").alias(end), F.lit(True).alias(f"knows_{end}"))
        merged = merged.join(known, end, "left")
    is_known = F.col("knows_item_a").isNotNull() & F.col("knows_item_b").isNotNull()
    merged = keep(
        merged.select("item_a", "item_b", "count", "rows", is_known.alias("known")), False
    )
    is_loop = F.col("item_a") == F.col("item_b")
    is_used = F.col("known") & ~is_loop & (F.col("count") > 0)
    found = totals(
        merged,
        coview_pairs=F.count_if(is_used),
        repeated_pairs=F.sum(F.col("rows") - 1),
        self_pairs=F.sum(F.when(is_loop, F.col("rows"))),
        pairs_outside_catalog=F.sum(F.when(~F.col("known"), F.col("rows"))),
    )
    work.counts.update({name: count or 0 for name, count in found.items()})
    return merged.where(is_used).select("item_a", "item_b", "count")


def distinct_views(work: Work, events: DataFrame, items: DataFrame) -> DataFrame:
    """One row for each user and catalog item: `user_id, item_id, weight, times` (latest first)."""
    time = F.unix_seconds("time") if "time" in events.columns else F.lit(None).cast("long")
    weight = F.col("weight") if "weight" in events.columns else F.lit(1.0)
    views = events.groupBy("user_id", "item_id").agg(
        F.max(weight).alias("weight"),
        F.slice(F.sort_array(F.collect_set(time), asc=False), 1, MAX_VIEWS_PER_ITEM).alias("times"),
        F.count("*").alias("rows"),
    )
    known = items.select("item_id", F.lit(True).alias("known"))
    views = keep(views.join(known, "item_id", "left"), eager=False)
    found = totals(
        views,
        repeated_events=F.sum(F.col("rows") - 1),
        events_outside_catalog=F.sum(F.when(F.col("known").isNull(), F.col("rows"))),
    )
    work.counts.update({name: count or 0 for name, count in found.items()})
    return views.where(F.col("known") & (F.col("weight") > 0)).drop("rows", "known")


def from_views(work: Work, views: DataFrame, settings: EventSettings, seed: int) -> DataFrame:
    """Each user adds the smaller of their two weights to a pair, once."""
    latest_first = [F.get("times", 0).desc(), seeded_hash(seed, "user_id", "item_id")]
    capped = first_rows(views, "user_id", latest_first, settings.max_items_per_user)
    seen = F.struct("item_id", "weight", *(["times"] if settings.window_hours else []))
    baskets = capped.groupBy("user_id").agg(F.sort_array(F.collect_list(seen)).alias("basket"))
    firsts = baskets.repartition(work.partitions).select(
        "basket", F.posexplode("basket").alias("at", "a")
    )
    later = F.slice("basket", F.col("at") + 2, settings.max_items_per_user)
    pairs = firsts.select("a", F.explode(later).alias("b"))
    if settings.window_hours:
        window = settings.window_hours * 3600
        pairs = pairs.where(
            F.exists("a.times", lambda x: F.exists("b.times", lambda y: F.abs(x - y) <= window))
        )
    counted = pairs.groupBy(
        F.col("a.item_id").alias("item_a"), F.col("b.item_id").alias("item_b")
    ).agg(F.sum(F.least("a.weight", "b.weight")).alias("count"))
    counted = keep(counted, eager=False)
    work.counts.update(totals(counted, coview_pairs=F.count("*")))
    return counted


def coviewed_items(views: DataFrame) -> DataFrame:
    """The `item_id`s that share a user with another item, before any cap or window."""
    busy = views.groupBy("user_id").count().where(F.col("count") > 1)
    return views.join(busy, "user_id", "left_semi").select("item_id").distinct()


def both_ways(pairs: DataFrame) -> DataFrame:
    """`src, dst, count`, with each pair once in each direction."""
    ends = [("item_a", "item_b"), ("item_b", "item_a")]
    edges = [F.struct(F.col(src).alias("src"), F.col(dst).alias("dst")) for src, dst in ends]
    return pairs.select(F.inline(F.array(*edges)), "count")
