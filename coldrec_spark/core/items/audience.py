"""Inherited behaviour: an item takes on the audiences of the warm items that it resembles.

With Y the co-view matrix (log counts, unit rows) and A each item's most similar warm items,

    inherited(q, t) = (Y[q] + unit(A[q] Y) / 2 - common) . A[t]

A best seller is in every audience, so whatever resembled it would lead every list. `common` is
the part of a warm item's weight that it has in a quarter of all audiences, beyond what others have.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.kernels.vectors import (
    Array,
    largest_per_row,
    lookup,
    only_entries,
    scale_rows,
    sparse_rows,
    unit_rows,
)

AUDIENCE_KEYS = 1000 << 32


@dataclass(frozen=True, eq=False)
class WarmItems:
    """The items that lend audiences. Bound: hybrid.warm_items x hybrid.audience_size."""

    ids: pa.Array
    """Ascending."""
    counts: sp.csr_matrix
    """Their co-views with each other."""

    @staticmethod
    def of(ids: pa.Array, rows: pa.Table) -> WarmItems:
        """`rows` is `item_id, seen_with, counts`, where `seen_with` holds positions in `ids`."""
        found = lookup(ids, rows["item_id"].combine_chunks())
        rows = rows.take(pa.array(found, mask=found < 0))
        return WarmItems(ids, sparse_rows(rows["seen_with"], rows["counts"], ids))

    @cached_property
    def keys(self) -> Array:
        return AUDIENCE_KEYS + np.arange(len(self.ids))

    @cached_property
    def y(self) -> sp.csr_matrix:
        return unit_rows(self.counts.log1p())

    @cached_property
    def common(self) -> Array:
        """In the units of an audience, whose own and borrowed parts add up to 1.5 rows of Y."""
        columns, levels = self.y.tocsc(), np.zeros(len(self.ids), np.float32)
        for column in np.flatnonzero(np.diff(columns.indptr) > len(self.ids) / 4):
            levels[column] = np.quantile(columns[:, column].toarray(), 0.75)
        return np.asarray(1.5 * np.maximum(levels - levels.sum() / max(len(levels), 1), 0))


def onto_itself(
    similar: sp.csr_matrix, ids: pa.ChunkedArray, warm: WarmItems, size: int
) -> sp.csr_matrix:
    """A[t] in format 1: a warm candidate moves up to half of it onto itself."""
    own = lookup(ids, warm.ids)
    rows = np.flatnonzero(own >= 0)
    known = np.diff(warm.counts.indptr)[own] * (own >= 0)
    share = known / (known + size)
    moved = (share * (similar @ np.ones(similar.shape[1])))[rows]
    itself = sp.csr_matrix((moved, (rows, own[rows])), similar.shape, np.float32)
    return scale_rows(similar, 1 - share) + itself


def inherit(
    own: sp.csr_matrix, similar: sp.csr_matrix, warm: WarmItems, size: int, discount: float
) -> sp.csr_matrix:
    """Y[q] + unit(A[q] Y) / 2, cut to each row's largest entries, less `common` times `discount`.

    Unscaled, the borrowed part would drown the query's own wherever many items are similar.
    """
    rows = largest_per_row(own + unit_rows(similar @ warm.y) / 2, size)
    rows.data -= np.float32(discount) * warm.common[rows.indices]
    return only_entries(rows, rows.data > 0)
