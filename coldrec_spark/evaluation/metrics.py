"""Metrics on Spark, with 95% intervals.

Each metric is first a frame of *marks*, `unit, metric, gain, out_of`, with one row for each
query or user, and then the ratio of the sums. A query with no list has a gain of 0, and a row
in a tie takes the tie's last place, so that ties earn nothing.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FROM_MODEL

MARP_CUTS = (5, 10, 15, 20, 25, 30)
ERRORS = ("RMSE", "MAE")
EVERYONE = "all"


@dataclass(frozen=True)
class Estimate:
    metric: str
    segment: str
    value: float
    low: float | None
    high: float | None
    units: int


def list_marks(lists: DataFrame, truth: DataFrame, k: int, marp: bool) -> DataFrame:
    """`truth` is `query_id, item_id, count`. Lists need one row more than the deepest cut."""
    order = [F.desc("score"), F.when(F.col("origin") != FROM_MODEL, F.col("prior")).desc()]
    up_to_ties = (
        Window.partitionBy("query_id").orderBy(*order).rangeBetween(Window.unboundedPreceding, 0)
    )
    placed = lists.select("query_id", "item_id", F.count("*").over(up_to_ties).alias("place"))
    truth = truth.groupBy("query_id", "item_id").agg(F.max("count").alias("count"))
    queries = (
        truth.join(placed, ["query_id", "item_id"], "left")
        .groupBy("query_id")
        .agg(
            F.sort_array(F.collect_list("count"), asc=False).alias("counts"),
            F.collect_list(F.when(F.col("place").isNotNull(), F.struct("place", "count"))).alias(
                "hits"
            ),
        )
    )
    true = F.array_size("counts")
    places = F.filter("hits.place", lambda place: place <= k)
    ideal = _discounted(F.sequence(F.lit(1), F.least(true, F.lit(k))))
    marks = {f"recall@{k}": F.array_size(places) / true, f"NDCG@{k}": _discounted(places) / ideal}
    if marp:
        marks = {
            "MARp": sum((_r_precision(z) for z in MARP_CUTS), F.lit(0)) / len(MARP_CUTS),
            **marks,
        }
    return _marks(queries, "query_id", marks, F.lit(1))


def sampled_marks(scores: DataFrame, truth: DataFrame, k: int) -> DataFrame:
    """Rank each true row against its query's other scored items. The mean is over rows."""
    truth, pair = truth.select("query_id", "item_id").distinct(), ["query_id", "item_id"]
    rivals = (
        scores.join(truth, pair, "left_anti")
        .groupBy("query_id")
        .agg(F.collect_list("score").alias("rivals"))
    )
    own = scores.join(truth, pair, "left_semi").dropDuplicates(pair)
    rows = truth.join(own, pair, "left").join(rivals, "query_id", "left")
    place = 1 + F.array_size(F.filter("rivals", lambda rival: rival >= F.col("score")))
    rows = rows.select(
        "query_id", F.when(F.col("score").isNotNull() & (place <= k), place).alias("place")
    )
    queries = rows.groupBy("query_id").agg(
        F.collect_list("place").alias("places"), F.count("*").alias("rows")
    )
    marks = {f"HR@{k}": F.array_size("places"), f"NDCG@{k}": _discounted(F.col("places"))}
    return _marks(queries, "query_id", marks, F.col("rows"))


def rating_marks(predictions: DataFrame, truth: DataFrame) -> DataFrame:
    """`truth` is `user_id, item_id, rating`, and `predictions` has a row for each of its pairs."""
    truth = truth.groupBy("user_id", "item_id").agg(F.mean("rating").alias("rating"))
    error = F.col("prediction") - F.col("rating")
    users = (
        truth.join(predictions, ["user_id", "item_id"], "inner")
        .groupBy("user_id")
        .agg(
            F.sum(error * error).alias("RMSE"),
            F.sum(F.abs(error)).alias("MAE"),
            F.count("*").alias("rows"),
        )
    )
    return _marks(users, "user_id", {name: F.col(name) for name in ERRORS}, F.col("rows"))


def estimate(marks: DataFrame) -> list[Estimate]:
    """Overall, and by the `segment` column if there is one. Units are the sample, not rows."""
    segments = [F.lit(EVERYONE), *([F.col("segment")] if "segment" in marks.columns else [])]
    gain, out_of = F.col("gain"), F.col("out_of")
    sums = (
        marks.withColumn("part", F.explode(F.array(*segments)))
        .groupBy("metric", "part")
        .agg(
            F.count("*"),
            *(F.sum(x) for x in (gain, out_of, gain * gain, gain * out_of, out_of * out_of)),
        )
    )
    found = []
    for metric, segment, units, gains, rows, gg, go, oo in sorted(sums.collect()):
        value = gains / rows
        spread = max(gg - 2 * value * go + value**2 * oo, 0) * units / max(units - 1, 1)
        margin = 1.96 * math.sqrt(spread) / rows
        figures = [value, max(value - margin, 0.0), value + margin]
        value, low, high = map(math.sqrt, figures) if metric == "RMSE" else figures
        is_known = units > 1
        found.append(
            Estimate(
                metric, segment, value, low if is_known else None, high if is_known else None, units
            )
        )
    return found


def _r_precision(z: int) -> Column:
    wanted = F.least(F.array_size("counts"), F.lit(z))
    least_count = F.get("counts", wanted - 1)
    hits = F.filter("hits", lambda hit: (hit["place"] <= z) & (hit["count"] >= least_count))
    return F.array_size(hits) / wanted


def _discounted(places: Column) -> Column:
    return F.aggregate(places, F.lit(0.0), lambda total, place: total + 1 / F.log2(place + 1))


def _marks(units: DataFrame, key: str, gains: Mapping[str, Column], out_of: Column) -> DataFrame:
    rows = [
        F.struct(F.lit(n).alias("metric"), g.cast("double").alias("gain")) for n, g in gains.items()
    ]
    return units.select(
        F.col(key).alias("unit"), F.inline(F.array(*rows)), out_of.cast("double").alias("out_of")
    )
