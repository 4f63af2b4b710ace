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
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.features.co_use import both_ways, popularity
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
    largest = first_rows(edges, "src", [F.desc("count"), F.xxhash64("src", "at")], size)
    entries = F.collect_list(F.struct("at", F.col("count").cast("float").alias("count")))
    rows = largest.groupBy(F.col("src").alias("item_id")).agg(entries.alias("entries"))
    rows = rows.select(
        "item_id", F.col("entries.at").alias("seen_with"), F.col("entries.count").alias("counts")
    )
    return ids, keep(rows)


def only(frame: DataFrame, ids: pa.Array) -> DataFrame:
    listed = from_columns(frame.sparkSession, {"item_id": ids}, "item_id string")
    return frame.join(F.broadcast(listed), "item_id", "left_semi")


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
