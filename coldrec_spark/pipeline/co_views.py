"""Co-views that are given as pairs, as a graph in blocks."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.arrays import single
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.learning.given_pairs import (
    count_given,
    edges_of_marked,
    edges_of_numbered,
    numbered,
)
from coldrec_spark.progress import stage

BYTES_PER_PAIR, BYTES_PER_ID = 64, 128


@stage("co-views")
def from_pairs(
    engine: Engine, pairs: DataFrame, size: int, items: DataFrame, catalog_size: int
) -> Blocks[Edges]:
    """Where the catalog's ids fit a broadcast, each pair travels once, and then as numbers."""
    ids = items.select("item_id")
    if engine.can_broadcast(BYTES_PER_ID * catalog_size):
        blocks, known = engine.blocks(size * BYTES_PER_PAIR), single(ids.toArrow()[0]).sort()
        pairs = pairs.select(
            [name for name in ("item_a", "item_b", "count") if name in pairs.columns]
        )
        graph = Blocks.dealt(engine, pairs, blocks, numbered, edges_of_numbered, known)
    else:
        marked = _marked_both_ways(pairs, ids)
        graph = Blocks.pack(engine, marked, "src", size * BYTES_PER_PAIR, edges_of_marked)
    count_given(graph)
    return graph


def _marked_both_ways(pairs: DataFrame, known: DataFrame) -> DataFrame:
    for end in ("a", "b"):
        is_same = F.col(f"item_{end}") == F.col(f"known_{end}")
        pairs = pairs.join(known.select(F.col("item_id").alias(f"known_{end}")), is_same, "left")
    weight = F.col("count") if "count" in pairs.columns else F.lit(1.0)
    weight = F.when(F.expr("known_a IS NULL OR known_b IS NULL"), -1.0).otherwise(weight)
    ends = [
        F.struct(F.col(f"item_{src}").alias("src"), F.col(f"item_{dst}").alias("dst"))
        for src, dst in ("ab", "ba")
    ]
    return pairs.select(F.inline(F.array(*ends)), weight.alias("count"))
