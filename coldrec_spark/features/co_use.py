"""Items that are used together, as pairs: `item_a < item_b, count`, within the catalog.

`hidden` holds pairs to leave out, which evaluation tests on.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.kernels.edges import Edges
from coldrec_spark.core.kernels.vectors import lists, lookup
from coldrec_spark.core.settings import EventSettings
from coldrec_spark.engine.frames import Columns, counts, keep, seeded_hash
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import Noted, stage
from coldrec_spark.engine.topk import first_rows

BYTES_PER_PAIR = 96


@dataclass(frozen=True, eq=False)
class Pairs(Noted):
    engine: Engine
    frame: DataFrame

    @cached_property
    def by_item(self) -> RowBlocks[Edges]:
        """One shuffle serves all who ask for an item's partners."""
        return self._packed(both_ways(self.frame))

    def towards(self, items: DataFrame) -> RowBlocks[Edges]:
        """As `by_item`, with only these as the partners."""
        ends = items.select(F.col("item_id").alias("dst"))
        return self._packed(both_ways(self.frame).join(ends, "dst", "left_semi"))

    def _packed(self, edges: DataFrame) -> RowBlocks[Edges]:
        edges = edges.withColumn("tie", F.xxhash64("src", "dst"))
        size = self.counts["coview_pairs"] * BYTES_PER_PAIR
        return RowBlocks.pack(self.engine, edges, "src", size, Edges.of)


@stage("co-views")
def from_pairs(
    engine: Engine, pairs: DataFrame, items: DataFrame, hidden: DataFrame | None = None
) -> Pairs:
    """A pair given several times, in either direction, keeps its largest count."""
    merged = pairs.groupBy(
        F.least("item_a", "item_b").alias("item_a"), F.greatest("item_a", "item_b").alias("item_b")
    ).agg(F.max("count").alias("count"), F.count("*").alias("rows"))
    for end in ("item_a", "item_b"):
        known = items.select(F.col("item_id").alias(end), F.lit(True).alias(f"knows_{end}"))
        merged = merged.join(known, end, "left")
    is_known = F.col("knows_item_a").isNotNull() & F.col("knows_item_b").isNotNull()
    merged = keep(
        merged.select("item_a", "item_b", "count", "rows", is_known.alias("known")), False
    )
    is_loop = F.col("item_a") == F.col("item_b")
    is_used = F.col("known") & ~is_loop & (F.col("count") > 0)
    found = counts(
        merged,
        coview_pairs=F.count_if(is_used),
        repeated_pairs=F.sum(F.col("rows") - 1),
        self_pairs=F.sum(F.when(is_loop, F.col("rows"))),
        pairs_outside_catalog=F.sum(F.when(~F.col("known"), F.col("rows"))),
    )
    used = merged.where(is_used).select("item_a", "item_b", "count")
    return Pairs(engine, _without(used, hidden), counts=found)


@stage("co-views")
def from_views(
    engine: Engine,
    views: DataFrame,
    settings: EventSettings,
    seed: int,
    hidden: DataFrame | None = None,
) -> Pairs:
    """Each user adds the smaller of their two weights to a pair, once."""
    latest_first = [F.get("times", 0).desc(), seeded_hash(seed, "user_id", "item_id")]
    capped = first_rows(views, "user_id", latest_first, settings.max_items_per_user)
    seen = F.struct("item_id", "weight", *(["times"] if settings.window_hours else []))
    baskets = capped.groupBy("user_id").agg(F.sort_array(F.collect_list(seen)).alias("basket"))
    firsts = baskets.repartition(engine.partitions).select(
        "basket", F.posexplode("basket").alias("at", "a")
    )
    later = F.slice("basket", F.col("at") + 2, settings.max_items_per_user)
    pairs = firsts.select("a", F.explode(later).alias("b"))
    if settings.window_hours:
        window = settings.window_hours * 3600
        pairs = pairs.where(
            F.exists("a.times", lambda x: F.exists("b.times", lambda y: F.abs(x - y) <= window))
        )
    counted = pairs.groupBy(
        F.col("a.item_id").alias("item_a"), F.col("b.item_id").alias("item_b")
    ).agg(F.sum(F.least("a.weight", "b.weight")).alias("count"))
    counted = keep(_without(counted, hidden), eager=False)
    return Pairs(engine, counted, counts=counts(counted, coview_pairs=F.count("*")))


def _without(pairs: DataFrame, hidden: DataFrame | None) -> DataFrame:
    return pairs.join(hidden, ["item_a", "item_b"], "left_anti") if hidden else pairs


def co_used_items(used: DataFrame) -> DataFrame:
    """The `item_id`s in pairs, or in views those that share a user, before any cap or window."""
    if "user_id" not in used.columns:
        return popularity(used).select("item_id")
    busy = used.groupBy("user_id").count().where(F.col("count") > 1)
    return used.join(busy, "user_id", "left_semi").select("item_id")


def popularity(pairs: DataFrame) -> DataFrame:
    """`item_id, coviews`"""
    edges = both_ways(pairs)
    return edges.groupBy(F.col("src").alias("item_id")).agg(F.sum("count").alias("coviews"))


def both_ways(pairs: DataFrame) -> DataFrame:
    """`src, dst, count`, with each pair once in each direction."""
    ends = [("item_a", "item_b"), ("item_b", "item_a")]
    edges = [F.struct(F.col(src).alias("src"), F.col(dst).alias("dst")) for src, dst in ends]
    return pairs.select(F.inline(F.array(*edges)), "count")


def largest_co_views(
    blocks: RowBlocks[Edges], size: int, without: pa.Array | None = None
) -> DataFrame:
    """`item_id, ids, counts`: each item's largest counts, with all partners but those `without`."""
    schema = "item_id string, ids array<string>, counts array<float>"
    return blocks.emit(_largest, schema, size, without)


def _largest(block: Edges, size: int, without: pa.Array | None) -> Columns:
    is_wanted = np.ones(len(block.targets), bool)
    if without is not None:
        is_wanted = lookup(block.targets, without) < 0
    sources, offsets, edges = block.largest(is_wanted, size)
    ids = lists(offsets, block.targets.take(block.columns[edges]))
    return {"item_id": sources, "ids": ids, "counts": lists(offsets, block.counts[edges])}
