"""What a ranker needs of a block's candidates, whatever its weights are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, ends_of, found_or, spans
from coldrec_spark.kernels.links import Links
from coldrec_spark.kernels.signals import FIRST_CONTENT, Targets, channel_bounds
from coldrec_spark.kernels.sparse import csr, entries_at
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.content.vectors import CHANNEL
from coldrec_spark.storable import WithoutCaches, storable


@storable
@dataclass(frozen=True, eq=False)
class Traits(WithoutCaches):
    """The three arrays of `links` go by `offsets`, and most others have a row for a candidate."""

    content: Vectors
    """With the taste as its last dense columns."""
    offsets: Array
    linked: Array
    values: Array
    lenders: Array
    signals: Array
    """Candidates x ITEM_SIGNALS."""
    warmth: Array
    """From 0, for an item that shares no user, towards 1."""
    standing: Array
    """Candidates x 3, in logarithms: the item's own part of a score, its usual score, and its
    penalty."""
    frequent_keys: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    """The model's most frequent terms. The join's sums have one order in all blocks by them."""

    @property
    def links(self) -> Links:
        return Links(self.offsets, self.linked, self.values, self.lenders)

    def take(self, rows: Array) -> Traits:
        entries, offsets = spans(self.offsets, rows)
        by_entry = (part[entries] for part in (self.linked, self.values, self.lenders))
        by_row = (part[rows] for part in (self.signals, self.warmth, self.standing))
        taken = Traits(self.content.take(rows), offsets, *by_entry, *by_row)
        return replace(taken, frequent_keys=self.frequent_keys)

    @staticmethod
    def stacked(parts: Sequence[Traits]) -> Traits:
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        names = ("linked", "values", "lenders", "signals", "warmth", "standing")
        stacked = Traits(
            Vectors.stacked([part.content for part in parts]),
            ends_of(lengths),
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names),
        )
        return replace(stacked, frequent_keys=parts[0].frequent_keys)

    def targets(self, ranges: Array) -> Targets:
        """For the signals' kernel. `ranges` are those of the dense channels."""
        if (key := ranges.tobytes()) not in self._targets:
            sparse, dense = self.content.sparse, self.content.dense
            channels = channel_bounds(sparse, FIRST_CONTENT + self.content.keys // CHANNEL)
            self._targets[key] = Targets(sparse, dense, *channels, ranges, *self._postings())
        return self._targets[key]

    @cached_property
    def _targets(self) -> dict[bytes, Targets]:
        return {}

    def _postings(self) -> tuple[sp.csr_matrix, Array]:
        """Known items x candidates, and the links' values in that order."""
        numbers = np.arange(len(self.linked), dtype=np.int32)
        width = int(self.linked.max(initial=-1)) + 1
        by_item = csr(numbers, self.linked, self.offsets, width).T.tocsr()
        return by_item, self.values.take(by_item.data, axis=0)

    def lender_of(self, candidate: Array, known: Array) -> Array:
        """The lookalike that gives each candidate most of its link to the known item beside it."""
        return found_or(self.lenders, entries_at(self.offsets, self.linked, candidate, known), -1)
