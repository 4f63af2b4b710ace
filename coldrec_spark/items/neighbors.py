"""Each item's nearest in the co-view graph."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.settings import NeighborSettings
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.engine import paths
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.stages import Rows, stage
from coldrec_spark.features.co_use import Pairs
from coldrec_spark.items import duration
from coldrec_spark.items.data import Items


def neighbors_of(items: Items, prefers_pregel: bool) -> DataFrame | None:
    co_views, settings = items.co_views, items.settings.neighbors
    if co_views is None:
        return None
    if settings.per_coexistence and items.data.is_dated:
        pairs = co_views.frame
        for end in ("a", "b"):
            days = items.catalog.terms.select("item_id", "_day").toDF(f"item_{end}", f"day_{end}")
            pairs = pairs.join(days, f"item_{end}", "inner")
        together = duration.horizon(items) - F.greatest("day_a", "day_b")
        pairs = pairs.withColumn("count", F.col("count") / F.greatest(together, F.lit(1)))
        co_views = replace(co_views, frame=pairs)
    return nearest_neighbors(co_views, settings, prefers_pregel).frame


@stage("neighbours")
def nearest_neighbors(pairs: Pairs, settings: NeighborSettings, prefers_pregel: bool) -> Rows:
    """`item_id, rank, neighbor_id, distance, hops`"""
    largest = totals(pairs.frame, largest=F.max("count"))["largest"] or 0.0
    cost, limit = partial(_costs, settings.cost, largest), settings.max_distance or float("inf")
    vertices = paths.cheapest_edges(pairs.by_item, cost, settings.k, limit)
    return paths.nearest(
        pairs.engine, vertices, settings.k, limit, prefers_pregel, settings.max_iterations
    )


def _costs(kind: str, largest: float, counts: Array) -> Array:
    if kind == "paper":
        return largest - counts + 1
    return np.asarray(-np.log(counts / (largest + 1)))
