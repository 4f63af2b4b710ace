"""Each vertex's k nearest by weighted shortest paths, on either of two exact engines.

A vertex's k nearest are all reached through its k + 1 cheapest edges, so the others are dropped
first, which also tames hubs. Both engines order by (distance, id), and count the fewest hops.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.kernels.edges import Edges
from coldrec_spark.core.kernels.vectors import Array, flatten, lists, lookup, single
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, keep, map_batches, totals
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.session import has_graphframes
from coldrec_spark.engine.stages import Rows

NEIGHBORS = "item_id string, rank int, neighbor_id string, distance double, hops int"
BYTES_PER_EDGE = 12
# Costs are multiples of this, so that a path's sum is exact from whichever end it is added up.
COST_STEP = 2.0**-28


def cheapest_edges(
    graph: RowBlocks[Edges], cost: Callable[[Array], Array], k: int, limit: float
) -> DataFrame:
    """`id, direct`. The graph has each edge in both directions, and `cost` is of their counts."""
    schema = "id string, direct array<struct<distance: double, id: string, hops: int>>"
    return keep(graph.emit(_cheapest, schema, cost, k + 1, limit), eager=False)


def _cheapest(block: Edges, cost: Callable[[Array], Array], size: int, limit: float) -> Columns:
    exact = cost(block.counts)
    costs = np.maximum(np.rint(exact / COST_STEP), 1) * COST_STEP
    ids, offsets, edges = block.first(exact <= limit, size, costs)
    edges = edges[np.lexsort((costs[edges], block.rows[edges]))]
    parts = [costs[edges], block.targets.take(block.columns[edges]), np.ones(len(edges), np.int32)]
    direct = pa.StructArray.from_arrays(parts, ["distance", "id", "hops"])
    return {"id": ids, "direct": lists(offsets, direct)}


def nearest(
    engine: Engine,
    vertices: DataFrame,
    k: int,
    limit: float,
    prefers_pregel: bool,
    max_iterations: int | None = None,
) -> Rows:
    """From `cheapest_edges` to NEIGHBORS."""
    size = totals(vertices, size=F.sum(F.array_size("direct") * BYTES_PER_EDGE + F.length("id")))
    faults = _faults(engine, size["size"] or 0)
    order = ["graphframes", "compiled"] if prefers_pregel else ["compiled", "graphframes"]
    order = order if engine.settings.neighbors == "auto" else [engine.settings.neighbors]
    if not (usable := [name for name in order if name not in faults]):
        raise ConfigError(
            f"The neighbour search cannot run. {' '.join(map(faults.__getitem__, order))}"
        )
    if usable[0] == "graphframes":
        from coldrec_spark.engine import pregel

        return Rows(keep(pregel.nearest(vertices, k, limit, max_iterations)))
    note = "Spark has no GraphFrames here, so the compiled search finds the same neighbours."
    return Rows(
        keep(_compiled(engine, vertices, k, limit)),
        warnings=[note] * (usable != order and prefers_pregel),
    )


def _faults(engine: Engine, size: int) -> dict[str, str]:
    """Why an engine cannot run, for each that cannot."""
    faults = {}
    if not (has_graphframes(engine.spark) and find_spec("graphframes")):
        faults["graphframes"] = "GraphFrames needs classic Spark, with its jar and its package."
    if engine.settings.kernel != "numba":
        faults["compiled"] = "The compiled search needs engine.kernel: numba."
    elif size > engine.settings.broadcast_mb * 2**20:
        faults["compiled"] = f"The compiled search needs engine.broadcast_mb: {(size >> 20) + 1}."
    return faults


def _compiled(engine: Engine, vertices: DataFrame, k: int, limit: float) -> DataFrame:
    from coldrec_spark.core.kernels import paths

    # Bound: engine.broadcast_mb, and on the driver the edges' ids as well.
    table = vertices.select("id", F.col("direct.id").alias("to"), "direct.distance").toArrow()
    table = table.take(pc.sort_indices(table["id"]))
    ids, (offsets, targets) = single(table["id"]), flatten(table["to"])
    graph = paths.Graph(offsets, lookup(targets, ids), np.array(flatten(table["distance"])[1]))
    sent = broadcast(engine.spark, (ids, graph))

    def search(batch: pa.Table) -> Columns:
        (names, whole), sources = sent.value, np.asarray(batch["id"])
        found, distances, hops = paths.nearest(whole, sources, k, limit)
        row, place = np.nonzero(found >= 0)
        return {
            "item_id": names.take(sources[row]),
            "rank": place + 1,
            "neighbor_id": names.take(found[row, place]),
            "distance": distances[row, place],
            "hops": hops[row, place],
        }

    numbers = engine.spark.range(0, len(ids), 1, engine.partitions)
    return map_batches(numbers, search, NEIGHBORS)
