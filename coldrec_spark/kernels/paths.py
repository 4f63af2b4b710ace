"""Each vertex's nearest others, by a Dijkstra search that stops at the k-th."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.switch import compiled_if_used
from coldrec_spark.kernels.vectors import Array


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
