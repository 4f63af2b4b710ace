"""A row block of a graph: some vertices, each with its edges."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import (
    Array,
    entry_rows,
    lookup,
    offsets_of,
    ranked_ids,
    single,
    used_ids,
)
from coldrec_spark.kernels.sparse import csr, only_entries


@dataclass(frozen=True)
class Edges:
    sources: pa.Array
    targets: pa.Array
    """Ascending."""
    counts: sp.csr_matrix
    """Sources x targets, with sorted indices."""
    skipped: tuple[int, ...] = ()

    @staticmethod
    def of(rows: pa.Table) -> Edges:
        """From `src, dst, count`. An edge that is given several times keeps its largest count."""
        sources, row = ranked_ids(single(rows["src"]))
        targets, column = ranked_ids(single(rows["dst"]))
        return Edges.between(sources, targets, row, column, np.asarray(rows["count"], np.float64))

    @staticmethod
    def between(
        sources: pa.Array, targets: pa.Array, row: Array, column: Array, counts: Array
    ) -> Edges:
        """The same from each edge's places among the sources and the targets."""
        cell = row.astype(np.int64) * len(targets) + column
        order = np.argsort(cell)
        firsts = np.flatnonzero(np.diff(cell[order], prepend=-1))
        largest, kept = np.maximum.reduceat(counts[order], firsts), order[firsts]
        matrix = csr(largest, column[kept], offsets_of(row[kept], len(sources)), len(targets))
        return Edges(sources, targets, matrix)

    @property
    def rows(self) -> Array:
        return entry_rows(self.counts.indptr)

    def only(self, is_kept: Array) -> Edges:
        return replace(self, counts=only_entries(self.counts, is_kept))

    def trimmed(self) -> Edges:
        """With only the targets that some edge has."""
        targets, columns = used_ids(self.targets, self.counts.indices)
        counts = csr(self.counts.data, columns, self.counts.indptr, len(targets))
        return replace(self, targets=targets, counts=counts)

    def without(self, pairs: pa.Table) -> Edges:
        """Less the edges between the ids in two columns, in both directions."""
        width, cells = len(self.targets), []
        for source, other in (pairs.columns, pairs.columns[::-1]):
            row, column = lookup(source, self.sources), lookup(other, self.targets)
            cells.append((row.astype(np.int64) * width + column)[(row >= 0) & (column >= 0)])
        own = self.rows.astype(np.int64) * width + self.counts.indices
        return self.only(~np.isin(own, np.concatenate(cells)))

    def columns(self) -> dict[str, pa.Array | Array]:
        """`src, dst, count`"""
        ends = {"src": self.sources.take(self.rows), "dst": self.targets.take(self.counts.indices)}
        return {**ends, "count": self.counts.data}
