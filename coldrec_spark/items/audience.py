"""The co-views that audiences are made of."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.kernels.edges import Edges
from coldrec_spark.core.kernels.vectors import lists, lookup, single
from coldrec_spark.engine.frames import Columns, from_columns, keep, seeded_hash
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.co_use import Pairs, largest_co_views
from coldrec_spark.items.data import Items


@stage("audiences")
def fit_audiences(pairs: Pairs, lenders: int, size: int, seed: int) -> tuple[pa.Array, DataFrame]:
    """The most co-viewed items' ids, and `item_id, seen_with, counts` with those."""
    totals = pairs.by_item.emit(_totals, "item_id string, coviews double")
    most_viewed = totals.orderBy(F.desc("coviews"), seeded_hash(seed, "item_id"))
    ids = single(most_viewed.limit(lenders).select("item_id").toArrow()[0]).sort()
    schema = "item_id string, seen_with array<int>, counts array<float>"
    return ids, keep(pairs.by_item.emit(_with_warm, schema, ids, size), eager=False)


def _totals(block: Edges) -> Columns:
    return {"item_id": block.sources, "coviews": block.totals()}


def _with_warm(block: Edges, warm: pa.Array, size: int) -> Columns:
    places = lookup(block.targets, warm)
    ids, offsets, edges = block.largest(places >= 0, size)
    seen_with = lists(offsets, places[block.columns[edges]])
    return {"item_id": ids, "seen_with": seen_with, "counts": lists(offsets, block.counts[edges])}


@stage("audiences")
def fit_tail(pairs: Pairs, warm: pa.Array, size: int) -> DataFrame | None:
    """`item_id, tail_ids, tail_counts`: each item's largest co-views with those beyond `warm`."""
    tail = largest_co_views(pairs.by_item, size, without=warm)
    tail = keep(tail.toDF("item_id", "tail_ids", "tail_counts"))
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
    if items.co_views is None:
        return None, None
    hybrid = items.settings.hybrid
    ids, audiences = fit_audiences(
        items.co_views, hybrid.warm_items, hybrid.audience_size, items.settings.seed
    )
    return (collect_warm(ids, audiences), audiences) if len(ids) else (None, None)


def tail_of(items: Items, warm: WarmItems) -> DataFrame | None:
    hybrid = items.settings.hybrid
    if items.co_views and hybrid.long_tail and len(warm.ids) == hybrid.warm_items:
        return fit_tail(items.co_views, warm.ids, hybrid.audience_size)
    return None
