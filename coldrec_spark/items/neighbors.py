"""Each item's nearest in the co-view graph."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.settings import NeighborSettings
from coldrec_spark.engine import paths
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Rows, stage
from coldrec_spark.features.co_use import both_ways
from coldrec_spark.items import duration
from coldrec_spark.items.data import Items


def neighbors_of(items: Items, prefers_pregel: bool) -> DataFrame | None:
    pairs, settings = items.pairs, items.settings.neighbors
    if pairs is not None and settings.per_coexistence and items.data.is_dated:
        for end in ("a", "b"):
            days = items.catalog.terms.select("item_id", "_day").toDF(f"item_{end}", f"day_{end}")
            pairs = pairs.join(days, f"item_{end}", "inner")
        together = duration.horizon(items) - F.greatest("day_a", "day_b")
        pairs = pairs.withColumn("count", F.col("count") / F.greatest(together, F.lit(1)))
    return pairs and nearest_neighbors(items.engine, pairs, settings, prefers_pregel).frame


@stage("neighbours")
def nearest_neighbors(
    engine: Engine, pairs: DataFrame, settings: NeighborSettings, prefers_pregel: bool
) -> Rows:
    """`item_a, item_b, count` to `item_id, rank, neighbor_id, distance, hops`."""
    largest, count = totals(pairs, largest=F.max("count"))["largest"] or 0.0, F.col("count")
    cost = largest - count + 1 if settings.cost == "paper" else -F.log(count / (largest + 1))
    edges = both_ways(pairs).select("src", "dst", cost.cast("double").alias("cost"))
    limit = settings.max_distance or float("inf")
    return paths.nearest(engine, edges, settings.k, limit, prefers_pregel, settings.max_iterations)
