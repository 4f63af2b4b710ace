"""What an edge of the co-view graph costs, in the search for each item's nearest neighbours."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from coldrec_spark.kernels.arrays import Array, lookup
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.settings.items import NeighborSettings


def without_loops(block: Edges) -> Edges:
    return block.only(lookup(block.targets, block.sources)[block.counts.indices] != block.rows)


def edge_costs(graph: Passes, settings: NeighborSettings) -> tuple[int, Callable[[Array], Array]]:
    """The number of the graph's vertices, and the function from its counts to their costs."""
    (blocks,) = graph.sum_once(_size_and_largest) or ([],)
    largest = float(max((most for _, most in blocks), default=0))
    return sum(size for size, _ in blocks), partial(_costs, settings.cost, largest)


def _size_and_largest(block: Edges) -> tuple[list[tuple[int, float]]]:
    return ([(len(block.sources), block.counts.data.max(initial=0))],)


def _costs(kind: str, largest: float, counts: Array) -> Array:
    if kind == "paper":
        return largest - counts + 1
    return np.asarray(-np.log(counts / (largest + 1)))
