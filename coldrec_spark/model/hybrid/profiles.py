"""A batch of queries, as the shortlist and the ranker see them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldrec_spark.kernels.arrays import Array, entry_rows
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.hybrid.known import KnownItems


@dataclass(frozen=True)
class History:
    """What each query consists of: some *sources*, each with a weight in every view.

    A user's sources are their items, the terms of their fields and their own words. An item
    page's are its item, that item's neighbours and its lookalikes.
    """

    offsets: Array
    """Of each query's entries."""
    rows: Array
    """For each entry, its source."""
    weights: Array
    """Entries x views."""
    sources: Vectors
    """Their content and taste."""
    known: Array
    """For each source, its place among the known items, or -1."""

    @cached_property
    def has_view(self) -> Array:
        """For each view, whether some entry has a weight in it."""
        return np.asarray(self.weights.any(axis=0))

    @staticmethod
    def of_known(known: KnownItems, offsets: Array, position: Array, weights: Array) -> History:
        """Entries go by their place, so that the order of a history decides no tie."""
        order = (entry_rows(offsets).astype(np.int64) * len(known) + position).argsort()
        position, weights = position[order], weights.take(order, axis=0).astype(np.float32)
        distinct, rows = position, np.arange(len(position))
        if len(offsets) > 2:
            distinct, rows = np.unique(position, return_inverse=True)
        return History(offsets, rows, weights, known.sources(distinct), distinct)

    def with_sources(self, query: Array, sources: Vectors, known: Array, weights: Array) -> History:
        """With one more entry for each of these sources, in the query beside it."""
        owner = np.append(np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets)), query)
        order, ours = np.argsort(owner, kind="stable"), self.sources
        is_few = ours.sparse.nnz < len(ours.keys)
        return History(
            offsets=np.searchsorted(owner[order], np.arange(len(self.offsets))),
            rows=np.append(self.rows, len(self.sources) + np.arange(len(sources)))[order],
            weights=np.vstack([self.weights, weights], dtype=np.float32)[order],
            sources=Vectors.stacked([ours.trimmed() if is_few else ours, sources]),
            known=np.append(self.known, known),
        )
