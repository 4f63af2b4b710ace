"""Each vertex's k nearest by weighted shortest paths, on either of two exact engines.

A vertex's k nearest are all reached through its k + 1 cheapest edges, so the others are dropped
first, which also tames hubs. Both engines order by (distance, id), and count the fewest hops.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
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
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.vectors import (
    Array,
    is_among_largest,
    lists,
    lookup,
    offsets_of,
    with_data,
)
from coldrec_spark.progress import warn

NEIGHBORS = "item_id string, neighbor_ids array<string>, distances array<double>, hops array<int>"
BYTES_PER_EDGE = 12
# Costs are multiples of this, so that a path's sum is exact from whichever end it is added up.
COST_STEP = 2.0**-28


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
    engine, pruned = graph.engine, graph.map(_cheapest, cost, k + 1, limit)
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


def _cheapest(block: Edges, cost: Callable[[Array], Array], size: int, limit: float) -> Edges:
    """With costs in the place of counts."""
    exact = cost(block.counts.data.astype(np.float64))
    costs = with_data(block.counts, np.maximum(np.rint(exact / COST_STEP), 1) * COST_STEP)
    block = replace(block, counts=costs).only(exact <= limit)
    return block.only(is_among_largest(block.counts.indptr, -block.counts.data, size))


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
    ends = pa.concat_arrays([ids for one in blocks for ids in (one.sources, one.targets)])
    ids = ends.unique().sort()
    where = np.split(
        lookup(ends, ids), np.cumsum([len(i) for b in blocks for i in (b.sources, b.targets)])
    )
    rows = np.concatenate([where[2 * at][one.rows] for at, one in enumerate(blocks)])
    targets = np.concatenate(
        [where[2 * at + 1][one.counts.indices] for at, one in enumerate(blocks)]
    )
    order, costs = np.argsort(rows, kind="stable"), np.concatenate([b.counts.data for b in blocks])
    graph = paths.Graph(offsets_of(rows[order], len(ids)), targets[order], costs[order])
    sent = broadcast(spark, (ids, graph))

    def search(batch: pa.Table) -> Columns:
        (names, whole), sources = sent.value, np.asarray(batch["id"])
        sources = sources[np.diff(whole.offsets)[sources] > 0]
        found, distances, hops = paths.nearest(whole, sources, k, limit)
        is_there = found >= 0
        offsets = np.append(0, np.cumsum(is_there.sum(axis=1)))
        return {
            "item_id": names.take(sources),
            "neighbor_ids": lists(offsets, names.take(found[is_there])),
            "distances": lists(offsets, distances[is_there]),
            "hops": lists(offsets, hops[is_there]),
        }

    numbers = spark.range(0, len(ids), 1, pruned.engine.tasks(len(ids) * k * 64))
    return keep(map_batches(numbers, search, NEIGHBORS), eager=False)
