"""Events and ratings, as what each user has seen or liked."""

from __future__ import annotations

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import counts, keep
from coldrec_spark.engine.stages import Rows, stage

MAX_VIEWS_PER_ITEM = 20


@stage("views")
def distinct_views(events: DataFrame, items: DataFrame) -> Rows:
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
    found = counts(
        views,
        repeated_events=F.sum(F.col("rows") - 1),
        events_outside_catalog=F.sum(F.when(F.col("known").isNull(), F.col("rows"))),
    )
    used = views.where(F.col("known") & (F.col("weight") > 0)).drop("rows", "known")
    return Rows(used, counts=found)


def without_zeros(rows: DataFrame, zero_is_unrated: bool) -> DataFrame:
    """A weight of 0 is no event. A rating of 0 is a rating, unless the settings say otherwise."""
    if "rating" in rows.columns:
        return rows.where("rating != 0") if zero_is_unrated else rows
    return rows.where("weight != 0") if "weight" in rows.columns else rows


def latest_rows(rows: DataFrame) -> DataFrame:
    """Of a user's repeated ratings of an item, those that count."""
    if not {"rating", "time"} <= set(rows.columns):
        return rows
    place = F.rank().over(Window.partitionBy("user_id", "item_id").orderBy(F.desc("time")))
    return rows.withColumn("_place", place).where("_place = 1").drop("_place")
