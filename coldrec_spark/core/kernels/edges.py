"""A row block of a graph: some vertices, each with all of its edges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core.kernels.vectors import Array, single


class Chosen(NamedTuple):
    """Edges in lists, for each source that has any."""

    sources: pa.Array
    offsets: Array
    edges: Array


@dataclass(frozen=True)
class Edges:
    sources: pa.Array
    targets: pa.Array
    """Ascending."""
    rows: Array
    columns: Array
    """Each edge's places among the sources and the targets. Edges ascend by these two."""
    counts: Array
    ties: Array
    """What decides between equal counts."""

    @staticmethod
    def of(rows: pa.Table) -> Edges:
        """From `src, dst, count, tie`."""
        sources, targets = (pc.dictionary_encode(single(rows[name])) for name in ("src", "dst"))
        by_id = np.asarray(pc.sort_indices(targets.dictionary))
        row = np.asarray(sources.indices)
        column = np.argsort(by_id).astype(np.int32)[np.asarray(targets.indices)]
        order = np.argsort(row.astype(np.int64) * len(by_id) + column)
        per_edge = (row, column, np.asarray(rows["count"], np.float64), np.asarray(rows["tie"]))
        ids = (sources.dictionary, targets.dictionary.take(by_id))
        return Edges(*ids, *(values[order] for values in per_edge))

    def totals(self) -> Array:
        """The sum of each source's counts."""
        return np.bincount(self.rows, self.counts)

    def largest(self, is_wanted: Array, size: int) -> Chosen:
        """Each source's edges with the largest counts, to the targets that are wanted."""
        return self.first(is_wanted[self.columns], size, -self.counts, self.ties)

    def first(self, is_allowed: Array, size: int, *keys: Array) -> Chosen:
        """Each source's first allowed edges by the keys, and then by target. They stay unsorted."""
        edges = np.flatnonzero(is_allowed)
        lengths = np.bincount(self.rows[edges], minlength=len(self.sources))
        crowded, too_many = edges[lengths[self.rows[edges]] > size], lengths[lengths > size]
        order = np.lexsort([key[crowded] for key in (*keys[::-1], self.rows)])
        place = np.arange(len(order)) - np.repeat(np.cumsum(too_many) - too_many, too_many)
        is_kept = is_allowed.copy()
        is_kept[crowded[order[place >= size]]] = False
        offsets = np.append(0, np.cumsum(np.minimum(lengths[lengths > 0], size)))
        return Chosen(self.sources.filter(lengths > 0), offsets, np.flatnonzero(is_kept))
