"""What the candidates' own first events say: with what they were viewed, and how often."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.warmup import HALF_LIFE_DAYS
from coldrec_spark.core.settings import DAY
from coldrec_spark.engine.frames import keep, totals
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.co_use import Pairs, both_ways, largest_co_views


@dataclass(frozen=True, eq=False)
class Activity:
    own: DataFrame
    """`item_id, own_ids, own_counts`: each item's largest co-view counts with the candidates."""
    candidates: DataFrame
    """`item_id, users, recent, first_day`, for those with events. Without times, no `first_day`."""


@dataclass(frozen=True, eq=False)
class Pace:
    candidates: DataFrame
    """`item_id, users, recent, days`, for all of them."""
    usual: float
    """Recent users for each day alive, over all candidates."""
    is_timed: bool


def co_viewed(pairs: Pairs, candidates: DataFrame, size: int) -> DataFrame:
    """`item_id, own_ids, own_counts`"""
    rows = largest_co_views(pairs.towards(candidates), size)
    return rows.toDF("item_id", "own_ids", "own_counts")


@stage("first events")
def activity(
    pairs: Pairs, views: DataFrame | None, candidates: DataFrame, today: int, size: int
) -> Activity | None:
    """None if no candidate has an event. Given co-views count each partner as a user."""
    if views is None:
        seen = both_ways(pairs.frame).select(
            F.col("src").alias("item_id"), F.lit(None).cast("long").alias("day")
        )
    else:
        seen = views.select("item_id", F.floor(F.get("times", 0) / DAY).alias("day"))
    faded = F.coalesce(F.pow(0.5, (today - F.col("day")) / HALF_LIFE_DAYS), F.lit(1.0))
    by_item = seen.join(candidates.select("item_id"), "item_id", "left_semi").groupBy("item_id")
    active = keep(
        by_item.agg(
            F.count("*").alias("users"),
            F.sum(faded).alias("recent"),
            F.min("day").alias("first_day"),
        )
    )
    return (
        None
        if active.isEmpty()
        else Activity(keep(co_viewed(pairs, candidates, size), False), active)
    )


def pace(active: Activity, candidates: DataFrame, today: int) -> Pace:
    """Days fade as events do. Without times, each candidate has had one day."""
    rows = candidates.select("item_id", "_day").join(active.candidates, "item_id", "left")
    age = F.coalesce(today + 1 - F.coalesce("_day", "first_day"), F.lit(10 * HALF_LIFE_DAYS))
    days = (1 - F.pow(0.5, age / HALF_LIFE_DAYS)) / (1 - 0.5 ** (1 / HALF_LIFE_DAYS))
    found = totals(
        rows, recent=F.sum("recent"), days=F.sum(days), all=F.count("*"), timed=F.count("first_day")
    )
    is_timed = found["timed"] > 0
    rows = rows.select(
        "item_id", "users", "recent", (days if is_timed else F.lit(1.0)).alias("days")
    )
    return Pace(
        rows, (found["recent"] or 0.0) / (found["days" if is_timed else "all"] or 1), is_timed
    )
