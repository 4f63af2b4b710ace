"""Co-views that are given as pairs, as a graph in blocks."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.learning.co_use import count_given, given_edges
from coldrec_spark.progress import stage

BYTES_PER_PAIR = 64


@stage("co-views")
def from_pairs(
    engine: Engine, pairs: DataFrame, size: int, items: DataFrame, catalog_size: int
) -> Blocks[Edges]:
    """A pair given several times, in either direction, keeps its largest count."""
    known = engine.small_side(items.select("item_id"), 32 * catalog_size)
    for end in ("a", "b"):
        is_same = F.col(f"item_{end}") == F.col(f"known_{end}")
        pairs = pairs.join(known.select(F.col("item_id").alias(f"known_{end}")), is_same, "left")
    weight = F.col("count") if "count" in pairs.columns else F.lit(1.0)
    weight = F.when(F.expr("known_a IS NULL OR known_b IS NULL"), -1.0).otherwise(weight)
    ends = [
        F.struct(F.col(f"item_{src}").alias("src"), F.col(f"item_{dst}").alias("dst"))
        for src, dst in ("ab", "ba")
    ]
    both_ways = pairs.select(F.inline(F.array(*ends)), weight.alias("count"))
    graph = Blocks.pack(engine, both_ways, "src", size * BYTES_PER_PAIR, given_edges)
    count_given(graph)
    return graph
