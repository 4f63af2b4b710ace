"""Metrics on Spark, with 95% intervals.

Each metric is first a frame of *marks*, `method, unit, metric, segment, gain, out_of`, where a
unit is a query or a user, and then the ratio of the sums. A query with no list has a gain of 0.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.core.columns import FROM_MODEL

CUT = 10
GRADED = f"graded NDCG@{CUT}"
MARP_CUTS = (5, 10, 15, 20, 25, 30)
ERRORS = ("RMSE", "MAE")
EVERYONE = "all"
FEW_EVENTS = 9
_LIST = ["method", "query_id"]


@dataclass(frozen=True)
class Estimate:
    metric: str
    segment: str
    value: float
    low: float | None
    high: float | None
    units: int


def list_marks(
    lists: DataFrame, truth: DataFrame, k: int, extra: Sequence[str] = (), as_shown: bool = False
) -> DataFrame:
    """Recall and NDCG at k, and MARp or GRADED if `extra` names them.

    `truth` is `query_id, item_id, count`. Unless lists count `as_shown`, a row in a tie takes the
    tie's last place, so that ties earn nothing; they then need one row more than the deepest cut.
    """
    hit = F.when(F.col("place").isNotNull(), F.struct("place", "count"))
    queries = (
        _placed(lists, truth, as_shown)
        .groupBy(*_LIST)
        .agg(
            F.sort_array(F.collect_list("count"), asc=False).alias("counts"),
            F.collect_list(hit).alias("hits"),
        )
    )
    true, places = F.array_size("counts"), F.filter("hits.place", lambda place: place <= k)
    ideal = _discounted(F.sequence(F.lit(1), F.least(true, F.lit(k))))
    found = F.transform(
        "hits", lambda one: F.when(one["place"] <= CUT, one["count"] / F.log2(one["place"] + 1))
    )
    possible = F.transform(F.slice("counts", 1, CUT), lambda count, at: count / F.log2(at + 2))
    others = {
        "MARp": sum((_r_precision(z) for z in MARP_CUTS), F.lit(0)) / len(MARP_CUTS),
        GRADED: _sum(found) / _sum(possible),
    }
    marks = {f"recall@{k}": F.array_size(places) / true, f"NDCG@{k}": _discounted(places) / ideal}
    return _marks(
        queries, "query_id", {**marks, **{name: others[name] for name in extra}}, F.lit(1)
    )


def captured_marks(lists: DataFrame, truth: DataFrame, users: DataFrame, k: int) -> DataFrame:
    """The share of the truth's counts in the first k rows, by the candidate's own `users`."""
    own = F.coalesce("users", F.lit(0))
    segment = F.when(own == 0, "0 events").when(own <= FEW_EVENTS, f"1-{FEW_EVENTS} events")
    return (
        _placed(lists, truth, as_shown=True)
        .join(users.select("item_id", "users"), "item_id", "left")
        .select(
            "method",
            F.col("query_id").alias("unit"),
            F.lit(f"captured@{k}").alias("metric"),
            segment.otherwise(f"{FEW_EVENTS + 1}+ events").alias("segment"),
            F.when(F.col("place") <= k, F.col("count")).otherwise(0.0).alias("gain"),
            F.col("count").alias("out_of"),
        )
    )


def sampled_marks(scores: DataFrame, truth: DataFrame, k: int) -> DataFrame:
    """Rank each true row against its query's other scored items. The mean is over rows."""
    pair = ["query_id", "item_id"]
    truth = truth.select(*pair).distinct()
    rivals = scores.join(truth, pair, "left_anti").groupBy(*_LIST)
    own = scores.join(truth, pair, "left_semi").dropDuplicates(["method", *pair])
    rows = _for_each_method(truth, scores).join(own, ["method", *pair], "left")
    rows = rows.join(rivals.agg(F.collect_list("score").alias("rivals")), _LIST, "left")
    place = 1 + F.array_size(F.filter("rivals", lambda rival: rival >= F.col("score")))
    place = F.when(F.col("score").isNotNull() & (place <= k), place)
    queries = rows.select(*_LIST, place.alias("place")).groupBy(*_LIST)
    marks = {f"HR@{k}": F.array_size("places"), f"NDCG@{k}": _discounted(F.col("places"))}
    found = queries.agg(F.collect_list("place").alias("places"), F.count("*").alias("rows"))
    return _marks(found, "query_id", marks, F.col("rows"))


def rating_marks(predictions: DataFrame, truth: DataFrame) -> DataFrame:
    """`truth` is `user_id, item_id, rating`, and each method has predicted each of its pairs."""
    truth = truth.groupBy("user_id", "item_id").agg(F.mean("rating").alias("rating"))
    error = F.col("prediction") - F.col("rating")
    users = (
        truth.join(predictions, ["user_id", "item_id"], "inner")
        .groupBy("method", "user_id")
        .agg(
            F.sum(error * error).alias("RMSE"),
            F.sum(F.abs(error)).alias("MAE"),
            F.count("*").alias("rows"),
        )
    )
    return _marks(users, "user_id", {name: F.col(name) for name in ERRORS}, F.col("rows"))


def also_by_segment(marks: DataFrame, segments: DataFrame) -> DataFrame:
    """`segments` is `unit, segment`."""
    both = F.explode(F.array("segment", "own"))
    return (
        marks.join(segments.toDF("unit", "own"), "unit", "inner")
        .withColumn("segment", both)
        .drop("own")
    )


def estimates(marks: DataFrame) -> dict[str, list[Estimate]]:
    """By method."""

    def bounded(one: Estimate) -> Estimate:
        shape = math.sqrt if one.metric == "RMSE" else float
        low, high = (
            (None, None)
            if one.low is None or one.high is None
            else (shape(max(one.low, 0)), shape(one.high))
        )
        return replace(one, value=shape(one.value), low=low, high=high)

    return {method: list(map(bounded, found)) for method, found in _ratios(marks).items()}


def leads(
    marks: DataFrame, method: str, values: Mapping[str, Sequence[Estimate]]
) -> dict[str, list[Estimate]]:
    """By rival: how much better the method is, unit by unit. A lower error is a lead."""
    key = ["unit", "metric", "segment"]
    units = _by_unit(marks.where(F.col("segment") == EVERYONE))
    ours = units.where(F.col("method") == method).select(*key, F.col("gain").alias("ours"))
    pairs = units.where(F.col("method") != method).join(ours, key, "inner")

    def scaled(rival: str, one: Estimate) -> Estimate:
        scale = -1.0 if one.metric in ERRORS else 1.0
        if one.metric == "RMSE":  # a² - b² = (a - b)(a + b)
            both = (*values[method], *values[rival])
            scale /= sum(e.value for e in both if (e.metric, e.segment) == ("RMSE", EVERYONE)) or 1
        ends = sorted(scale * end for end in (one.low, one.high) if end is not None)
        low, high = ends or (None, None)
        return replace(one, value=scale * one.value, low=low, high=high)

    found = _ratios(pairs.withColumn("gain", F.col("ours") - F.col("gain")))
    return {rival: [scaled(rival, one) for one in own] for rival, own in found.items()}


def _by_unit(marks: DataFrame) -> DataFrame:
    """Units are the sample. A query that is tested on several days is still one."""
    sums = (F.sum(name).alias(name) for name in ("gain", "out_of"))
    return marks.groupBy("method", "unit", "metric", "segment").agg(*sums)


def _ratios(marks: DataFrame) -> dict[str, list[Estimate]]:
    gain, out_of = F.col("gain"), F.col("out_of")
    moments = (F.sum(x) for x in (gain, out_of, gain * gain, gain * out_of, out_of * out_of))
    sums = _by_unit(marks).groupBy("method", "metric", "segment").agg(F.count("*"), *moments)
    found: dict[str, list[Estimate]] = {}
    for method, metric, segment, units, gains, rows, gg, go, oo in sorted(sums.collect()):
        value = gains / rows
        spread = max(gg - 2 * value * go + value**2 * oo, 0) * units / max(units - 1, 1)
        margin = 1.96 * math.sqrt(spread) / rows
        low, high = (value - margin, value + margin) if units > 1 else (None, None)
        found.setdefault(method, []).append(Estimate(metric, segment, value, low, high, units))
    return found


def _placed(lists: DataFrame, truth: DataFrame, as_shown: bool) -> DataFrame:
    """Each true pair with each method, and its `place` in that method's list or null."""
    order = [F.desc("score"), F.when(F.col("origin") != FROM_MODEL, F.col("prior")).desc()]
    ties = Window.partitionBy(*_LIST).orderBy(*order).rangeBetween(Window.unboundedPreceding, 0)
    place = F.col("rank") if as_shown else F.count("*").over(ties)
    truth = truth.groupBy("query_id", "item_id").agg(F.max("count").alias("count"))
    placed = lists.select(*_LIST, "item_id", place.alias("place"))
    return _for_each_method(truth, lists).join(placed, [*_LIST, "item_id"], "left")


def _for_each_method(truth: DataFrame, rows: DataFrame) -> DataFrame:
    methods = [row[0] for row in rows.select("method").distinct().collect()]
    return truth.withColumn("method", F.explode(F.lit(methods).cast("array<string>")))


def _r_precision(z: int) -> Column:
    wanted = F.least(F.array_size("counts"), F.lit(z))
    least_count = F.get("counts", wanted - 1)
    hits = F.filter("hits", lambda hit: (hit["place"] <= z) & (hit["count"] >= least_count))
    return F.array_size(hits) / wanted


def _sum(values: Column) -> Column:
    return F.aggregate(F.array_compact(values), F.lit(0.0), lambda total, value: total + value)


def _discounted(places: Column) -> Column:
    return _sum(F.transform(places, lambda place: 1 / F.log2(place + 1)))


def _marks(units: DataFrame, key: str, gains: Mapping[str, Column], out_of: Column) -> DataFrame:
    rows = [
        F.struct(F.lit(n).alias("metric"), g.cast("double").alias("gain")) for n, g in gains.items()
    ]
    return units.select(
        "method",
        F.col(key).alias("unit"),
        F.inline(F.array(*rows)),
        F.lit(EVERYONE).alias("segment"),
        out_of.cast("double").alias("out_of"),
    )
