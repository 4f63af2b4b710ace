"""How long two items have coexisted: the longer, the more they could be viewed together."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FROM_MODEL
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.frames import keep
from coldrec_spark.engine.stages import stage
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.items.data import Items


def horizon(items: Items) -> float:
    """The day up to which coexistence is counted."""
    return day_number(items.settings.as_of) + items.settings.duration.horizon_days


def factor(items: Items, power: float | None) -> Column | None:
    """An item's age over the longest coexistence. A pair's duration is the smaller of its two.

    `power` is None where the items' pace says more than their age.
    """
    duration, first = items.settings.duration, items.catalog.first_day
    power = power if duration.power is None else duration.power
    if power is None or not (items.data.is_dated and duration.enabled):
        return None
    if first is None or horizon(items) <= first:
        return F.lit(1.0)
    age = (horizon(items) - F.col("_day")) / (horizon(items) - first)
    return F.pow(F.least(age, F.lit(1.0)), F.lit(power))


@stage("rerank")
def rerank(lists: DataFrame, terms: DataFrame, duration: Column, k: int) -> DataFrame:
    """The first k of a shortlist, by its cosines times the duration."""
    for key in ("query_id", "item_id"):
        factors = terms.select(F.col("item_id").alias(key), duration.alias(f"{key}_factor"))
        lists = lists.join(factors, key, "left")
    lists = lists.withColumn("score", F.col("score") * F.least("query_id_factor", "item_id_factor"))
    fallback_rank = F.when(F.col("origin") != FROM_MODEL, F.col("rank"))
    order = [fallback_rank.asc_nulls_first(), F.desc("score"), F.asc("item_id")]
    return keep(first_rows(lists, "query_id", order, k).drop("query_id_factor", "item_id_factor"))
