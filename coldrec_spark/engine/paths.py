"""Each vertex's k nearest by weighted shortest paths, on either of two exact engines.

A vertex's k nearest are all reached through its k + 1 cheapest edges, so the others are dropped
first, which also tames hubs. Both engines order by (distance, id), and count the fewest hops.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, keep, map_batches
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.session import has_graphframes
from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels import paths
from coldrec_spark.kernels.arrays import Array, lists
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.progress import warn

NEIGHBORS = "item_id string, neighbor_ids array<string>, distances array<double>, hops array<int>"
BYTES_PER_EDGE = 12


def nearest(
    graph: Blocks[Edges],
    cost: Callable[[Array], Array],
    k: int,
    limit: float,
    size: int,
    prefers_pregel: bool,
    max_iterations: int | None = None,
) -> DataFrame:
    """NEIGHBORS, the nearest first. The graph has `size` vertices, and each edge both ways.

    `cost` is of the edges' counts.
    """
    engine, pruned = graph.engine, graph.map(paths.cheapest, cost, k + 1, limit)
    faults = _faults(engine, size * (k + 2) * BYTES_PER_EDGE)
    order = ["graphframes", "compiled"] if prefers_pregel else ["compiled", "graphframes"]
    order = order if engine.settings.neighbors == "auto" else [engine.settings.neighbors]
    if not (usable := [name for name in order if name not in faults]):
        raise ConfigError(
            f"The neighbour search cannot run. {' '.join(map(faults.__getitem__, order))}"
        )
    if usable[0] == "graphframes":
        from coldrec_spark.engine import pregel

        schema = "id string, direct array<struct<distance: double, id: string, hops: int>>"
        vertices = keep(pruned.emit(_as_vertices, schema), eager=False)
        return keep(pregel.nearest(vertices, k, limit, max_iterations))
    if usable != order and prefers_pregel:
        warn("Spark has no GraphFrames here, so the compiled search finds the same neighbours.")
    return _compiled(pruned, k, limit)


def _as_vertices(block: Edges) -> Columns:
    costs, has_any = block.counts, np.diff(block.counts.indptr) > 0
    edges = np.lexsort((costs.data, block.rows))
    parts = [costs.data[edges], block.targets.take(costs.indices[edges]), np.ones(len(edges), "i4")]
    direct = lists(costs.indptr, pa.StructArray.from_arrays(parts, ["distance", "id", "hops"]))
    return {"id": block.sources.filter(has_any), "direct": direct.filter(has_any)}


def _faults(engine: Engine, size: int) -> dict[str, str]:
    """Why an engine cannot run, for each that cannot."""
    faults = {}
    if not (has_graphframes(engine.spark) and find_spec("graphframes")):
        faults["graphframes"] = "GraphFrames needs classic Spark, with its jar and its package."
    if not engine.can_broadcast(size):
        faults["compiled"] = f"The compiled search needs engine.broadcast_mb: {(size >> 20) + 1}."
    return faults


def _compiled(pruned: Blocks[Edges], k: int, limit: float) -> DataFrame:
    blocks, spark = pruned.collect(), pruned.engine.spark  # bound: engine.broadcast_mb
    if not blocks:
        return spark.createDataFrame([], NEIGHBORS)
    ids, graph = paths.whole_graph(blocks)
    sent = broadcast(spark, (ids, graph))

    def search(batch: pa.Table) -> pa.Table:
        return paths.neighbors_of(*sent.value, np.asarray(batch["id"]), k, limit)

    numbers = spark.range(0, len(ids), 1, pruned.engine.tasks(len(ids) * k * 64))
    return keep(map_batches(numbers, search, NEIGHBORS), eager=False)
