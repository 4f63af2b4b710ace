"""Each vertex's nearest others, by a Dijkstra search that stops at the k-th."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import (
    Array,
    ends_of,
    is_among_largest,
    lists,
    offsets_of,
    ranked_ids,
)
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.sparse import with_data
from coldrec_spark.kernels.switch import compiled_if_used


class Graph(NamedTuple):
    """CSR with positive costs. Vertices are in id order, so that the smaller one wins a tie."""

    offsets: Array
    targets: Array
    costs: Array


def nearest(graph: Graph, sources: Array, k: int, limit: float) -> tuple[Array, Array, Array]:
    """Sources x k: the vertices (or -1), their distances, and the fewest hops at that distance."""
    vertices, hops = np.full((2, len(sources), k), -1, np.int32)
    distances = np.zeros(vertices.shape)
    kinds = (np.int64, np.int32, np.float64, np.int64)
    given = (
        np.require(array, kind, ["C", "W"])
        for array, kind in zip((*graph, sources), kinds, strict=True)
    )
    _search(*given, float(limit), vertices, distances, hops)
    return vertices, distances, hops


@compiled_if_used
def _search(
    offsets: Array,
    targets: Array,
    costs: Array,
    sources: Array,
    limit: float,
    vertices: Array,
    distances: Array,
    hops: Array,
) -> None:
    settled_for = np.full(len(offsets) - 1, -1, np.int32)
    for row, source in enumerate(sources):
        heap, count = [(0.0, source, 0)], -1
        while heap and count < vertices.shape[1]:
            distance, vertex, steps = heapq.heappop(heap)
            if settled_for[vertex] == row:
                continue
            settled_for[vertex] = row
            if count >= 0:
                vertices[row, count], distances[row, count] = vertex, distance
                hops[row, count] = steps
            count += 1
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                if distance + costs[edge] <= limit and settled_for[targets[edge]] != row:
                    heapq.heappush(
                        heap, (distance + costs[edge], np.int64(targets[edge]), steps + 1)
                    )


# Costs are multiples of this, so that a path's sum is exact from whichever end it is added up.
COST_STEP = 2.0**-28


def cheapest(block: Edges, cost: Callable[[Array], Array], size: int, limit: float) -> Edges:
    """Each vertex's `size` cheapest edges within the limit, with costs in the place of counts."""
    exact = cost(block.counts.data.astype(np.float64))
    costs = with_data(block.counts, np.maximum(np.rint(exact / COST_STEP), 1) * COST_STEP)
    block = replace(block, counts=costs).only(exact <= limit)
    return block.only(is_among_largest(block.counts.indptr, -block.counts.data, size)).trimmed()


def whole_graph(blocks: Sequence[Edges]) -> tuple[pa.Array, Graph]:
    """The blocks of costs as one graph, with its vertices' ids."""
    ends = [ids for block in blocks for ids in (block.sources, block.targets)]
    ids, places = ranked_ids(pa.concat_arrays(ends))
    where = np.split(places, np.cumsum([len(own) for own in ends]))
    rows = np.concatenate([where[2 * at][block.rows] for at, block in enumerate(blocks)])
    targets = np.concatenate(
        [where[2 * at + 1][block.counts.indices] for at, block in enumerate(blocks)]
    )
    order, costs = np.argsort(rows, kind="stable"), np.concatenate([b.counts.data for b in blocks])
    return ids, Graph(offsets_of(rows[order], len(ids)), targets[order], costs[order])


def neighbors_of(ids: pa.Array, graph: Graph, sources: Array, k: int, limit: float) -> pa.Table:
    """`item_id, neighbor_ids, distances, hops`, for those of these vertices that have an edge."""
    sources = sources[np.diff(graph.offsets)[sources] > 0]
    found, distances, hops = nearest(graph, sources, k, limit)
    is_there = found >= 0
    offsets = ends_of(is_there.sum(axis=1))
    return pa.table(
        {
            "item_id": ids.take(sources),
            "neighbor_ids": lists(offsets, ids.take(found[is_there])),
            "distances": lists(offsets, distances[is_there]),
            "hops": lists(offsets, hops[is_there]),
        }
    )
