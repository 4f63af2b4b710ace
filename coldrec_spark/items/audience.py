"""The co-views that audiences are made of."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.kernels.vectors import single
from coldrec_spark.engine.frames import from_columns, keep, seeded_hash
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.co_use import both_ways, largest_co_views, popularity
from coldrec_spark.items.data import Items


@stage("audiences")
def fit_audiences(
    pairs: DataFrame, lenders: int, size: int, seed: int
) -> tuple[pa.Array, DataFrame]:
    """The most co-viewed items' ids, and `item_id, seen_with, counts` with those."""
    most_viewed = popularity(pairs).orderBy(F.desc("coviews"), seeded_hash(seed, "item_id"))
    ids = single(most_viewed.limit(lenders).select("item_id").toArrow()[0]).sort()
    numbered = {"dst": ids, "at": np.arange(len(ids))}
    warm = from_columns(pairs.sparkSession, numbered, "dst string, at int")
    edges = both_ways(pairs).join(F.broadcast(warm), "dst", "inner").drop("dst")
    rows = largest_co_views(edges.withColumnRenamed("at", "dst"), size)
    return ids, keep(rows.toDF("item_id", "seen_with", "counts"))


@stage("audiences")
def fit_tail(pairs: DataFrame, warm: pa.Array, size: int) -> DataFrame | None:
    """`item_id, tail_ids, tail_counts`: each item's largest co-views with those beyond `warm`."""
    edges = both_ways(pairs).join(_listed(pairs, warm).toDF("dst"), "dst", "left_anti")
    tail = keep(largest_co_views(edges, size).toDF("item_id", "tail_ids", "tail_counts"))
    return None if tail.isEmpty() else tail


def only(frame: DataFrame, ids: pa.Array) -> DataFrame:
    return frame.join(_listed(frame, ids), "item_id", "left_semi")


def without(frame: DataFrame, ids: pa.Array) -> DataFrame:
    return frame.join(_listed(frame, ids), "item_id", "left_anti")


def _listed(beside: DataFrame, ids: pa.Array) -> DataFrame:
    return F.broadcast(from_columns(beside.sparkSession, {"item_id": ids}, "item_id string"))


@stage("warm items")
def collect_warm(ids: pa.Array, audiences: DataFrame) -> WarmItems:
    return WarmItems.of(ids, only(audiences, ids).toArrow())


def audiences_of(items: Items) -> tuple[WarmItems | None, DataFrame | None]:
    if items.pairs is None:
        return None, None
    hybrid = items.settings.hybrid
    ids, audiences = fit_audiences(
        items.pairs, hybrid.warm_items, hybrid.audience_size, items.settings.seed
    )
    return (collect_warm(ids, audiences), audiences) if len(ids) else (None, None)


def tail_of(items: Items, warm: WarmItems) -> DataFrame | None:
    hybrid = items.settings.hybrid
    if items.pairs and hybrid.long_tail and len(warm.ids) == hybrid.warm_items:
        return fit_tail(items.pairs, warm.ids, hybrid.audience_size)
    return None
