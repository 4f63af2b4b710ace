"""Each item's nearest in the co-view graph."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine import paths
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import Columns, map_batches
from coldrec_spark.kernels.arrays import entry_rows, flatten, places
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
    schema = "item_id string, rank int, neighbor_id string, distance double, hops int"
    return map_batches(neighbors, _one_by_one, schema)


def _one_by_one(neighbors: pa.Table) -> Columns:
    offsets, ids = flatten(neighbors["neighbor_ids"])
    row = entry_rows(offsets)
    return {
        "item_id": neighbors["item_id"].take(row),
        "rank": places(row) + 1,
        "neighbor_id": ids,
        "distance": flatten(neighbors["distances"])[1],
        "hops": flatten(neighbors["hops"])[1],
    }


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
