"""Each item's nearest in the co-view graph."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine import paths
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.learning.neighbors import edge_costs, without_loops
from coldrec_spark.pipeline.co_views import BYTES_PER_PAIR
from coldrec_spark.progress import stage
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.moments import DAY


@stage("neighbours")
def nearest_neighbors(graph: Blocks[Edges], items: DataFrame, settings: ItemSettings) -> DataFrame:
    """`item_id, neighbor_ids, distances, hops`. `items` has `published`."""
    graph, own = graph.map(without_loops), settings.neighbors
    if own.per_coexistence:
        graph = _per_coexistence(graph, items, settings)
    size, cost = edge_costs(graph, own)
    limit = own.max_distance or float("inf")
    return paths.nearest(
        graph, cost, own.k, limit, size, settings.method == "paper", own.max_iterations
    )


def one_by_one(neighbors: DataFrame) -> DataFrame:
    """`item_id, rank, neighbor_id, distance, hops`"""
    each = neighbors.select(
        "item_id", F.posexplode(F.arrays_zip("neighbor_ids", "distances", "hops"))
    )
    return each.select("item_id", F.col("pos") + 1, "col.*").toDF(
        "item_id", "rank", "neighbor_id", "distance", "hops"
    )


def _per_coexistence(
    graph: Blocks[Edges], items: DataFrame, settings: ItemSettings
) -> Blocks[Edges]:
    edges = graph.emit(Edges.columns, "src string, dst string, count double")
    days = items.select("item_id", F.floor(F.col("published") / DAY))
    for end in ("src", "dst"):
        edges = edges.join(days.toDF(end, f"{end}_day"), end)
    together = (
        settings.moment // DAY + settings.duration.horizon_days - F.greatest("src_day", "dst_day")
    )
    edges = edges.select(
        "src", "dst", (F.col("count") / F.greatest(together, F.lit(1))).alias("count")
    )
    return Blocks.pack(graph.engine, edges, "src", graph.count * BYTES_PER_PAIR << 17, Edges.of)
